"""Least squares through the graph, for networks that are not linear in any of their parameters."""

import math
from typing import Generic, TypeVar

import numpy as np

from knotwork import limits
from knotwork.graph.program import Columns
from knotwork.models.network import Network
from knotwork.training.levenberg_marquardt import Outcome, Problem, Quadratic, Training, minimise
from knotwork.training.samples import Samples, gram
from knotwork.values import Array, joined

Family = TypeVar("Family", bound=Network)


class GraphLoss(Problem, Generic[Family]):
    """The squared error as a function of all of `network.trainable()`. `leak` pulls each entry towards `centre`."""

    def __init__(
        self, network: Family, samples: Samples, leak: Array | float = 0.0, centre: Array | None = None
    ) -> None:
        self.original, self.samples, self.program = network, samples, network.program
        self.free = self.program.locate(network.trainable())
        limits.require_within("the number of parameters", len(self.free), limits.SOLVED_WEIGHTS)
        self.start = self.program.parameters[self.free]
        self.leak, self.centre = np.broadcast_to(leak, self.start.shape), self.start if centre is None else centre

    def _all(self, parameters: Array) -> Array:
        complete = self.program.parameters.copy()
        complete[self.free] = parameters
        return complete

    def network(self, parameters: Array) -> Family:
        return self.program.rebuild(self.original, self._all(parameters))

    def repair(self, trial: Array, current: Array) -> Array:
        arrays = self.network(trial).repaired(self.network(current)).trainable()
        return joined(arrays)

    def cost(self, parameters: Array) -> float:
        run = self.program.run(self.samples.X, parameters=self._all(parameters))
        if run.completed < len(self.samples):
            return math.inf
        squares = self.samples.weights @ (run.outputs[:, 0] - self.samples.y) ** 2
        return float(squares + self.leak @ (parameters - self.centre) ** 2) / 2

    def linearise(self, parameters: Array) -> Quadratic:
        gradient, matrix = self.leak * (parameters - self.centre), np.diag(self.leak).astype(float)
        squares, complete = gradient @ (parameters - self.centre), self._all(parameters)
        for chunk in self.samples.chunks(len(parameters)):
            run = self.program.run(chunk.X, parameters=complete, columns=Columns(self.free))
            errors, jacobian = run.outputs[:, 0] - chunk.y, run.jacobian[:, 0]
            squares += chunk.weights @ errors**2
            gradient += (chunk.weights * errors) @ jacobian
            matrix += gram(jacobian, chunk.weights)
        return Quadratic(squares / 2, gradient, matrix)


def train_graph(
    network: Family,
    samples: Samples,
    settings: Training | None = None,
    seed: int = 0,
    leak: Array | float = 0.0,
    centre: Array | None = None,
) -> tuple[Family, Outcome]:
    """Train all of a network's parameters at once."""
    share = settings.early_stopping if settings else 0.0
    kept, held = samples.split(share, seed) if share else (samples, samples)
    problem = GraphLoss(network, kept, leak, centre)
    watch = (lambda point: held.error(problem.network(point))) if share else None
    outcome = minimise(problem, problem.start, settings, held_out=watch)
    return problem.network(outcome.parameters), outcome
