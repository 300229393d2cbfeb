"""A fitted dynamic model. Whatever its form, it lowers to one graph (state, input) -> (next state, output)."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple, Self, TypeVar

import numpy as np

from knotwork.dynamics.records import Experiment
from knotwork.errors import SimulationError
from knotwork.graph.operations import Builder, Graph, Slots, require
from knotwork.graph.program import Columns, Program, Run
from knotwork.models.columns import Column
from knotwork.models.static import Score
from knotwork.values import Array, Frozen

Extra = TypeVar("Extra")
LONGEST_STRIDE = 100_000


class Form:
    """The equations of a plant, in the user's units. A form is `class Kind(Frozen, Form, frozen=True)`."""

    __slots__ = ()

    @property
    def sizes(self) -> tuple[int, int, int]:
        """The numbers of states, inputs and outputs."""
        raise NotImplementedError

    def lower(self, builder: Builder, state: Slots, inputs: Slots) -> tuple[Slots, Slots]:
        """Add one step to a graph, using the form's own arrays. Returns the next state and the present outputs."""
        raise NotImplementedError

    def trainable(self) -> tuple[Array, ...]:
        """The arrays of the lowered graph that training may move."""
        raise NotImplementedError

    @property
    def n_trainable(self) -> int:
        return sum(array.size for array in self.trainable())

    @property
    def needs_repair(self) -> bool:
        """Whether a step can make the form invalid. Rebuilding it after every step is costly."""
        return False

    def repaired(self, previous: Self) -> Self:
        """After a step from `previous`, the nearest valid form."""
        return self

    def describe(self) -> str:
        """The kind and the size, such as "linear model of order 3"."""
        raise NotImplementedError

    def state_names(self, inputs: Sequence[str], outputs: Sequence[str]) -> tuple[str, ...]:
        return tuple(f"z{index + 1}" for index in range(self.sizes[0]))

    @property
    def measured(self) -> tuple[tuple[int, int], ...]:
        """Pairs (state, output) where the state is roughly that output, give or take one sample."""
        return ()

    @property
    def memory(self) -> int:
        """How many earlier rows `read_states` looks at."""
        return 0

    def read_states(self, experiment: Experiment, rows: Array) -> Array:
        """The state before each of the rows, as far as the measurements show it, and NaN elsewhere."""
        states = np.full((len(rows), self.sizes[0]), np.nan)
        for state, output in self.measured:
            states[:, state] = experiment.filled[np.minimum(rows, len(experiment) - 1), output]
        return states

    @functools.cached_property
    def program(self) -> Program:
        n_states, n_inputs, _ = self.sizes
        builder = Builder(n_states + n_inputs)
        following, outputs = self.lower(builder, builder.inputs[:n_states], builder.inputs[n_states:])
        return Program(builder.graph([*following, *outputs]))


class Linearised(NamedTuple):
    """One step at a point, and its derivatives: d(next state) = A d(state) + B d(input), and C, D for the output."""

    following: Array
    output: Array
    A: Array
    B: Array
    C: Array
    D: Array


def linearised(program: Program, state: Array, u: Array) -> Linearised:
    """Everything is NaN if the step overflows."""
    point, count = np.concatenate([state, u]), len(state)
    run = program.run(point[None], columns=Columns(inputs=np.arange(len(point))))
    values, slopes = (
        part[0] if run.completed else np.full_like(part[0], np.nan) for part in (run.outputs, run.jacobian)
    )
    upper, lower = slopes[:count], slopes[count:]
    blocks = upper[:, :count], upper[:, count:], lower[:, :count], lower[:, count:]
    return Linearised(values[:count], values[count:], *blocks)


class Contender(Frozen, frozen=True):
    """A line of the race's table. The error is in standard deviations of the outputs, and absent if it ran away."""

    description: str
    error: float | None
    verdict: str


class DynamicModel(Frozen, frozen=True):
    form: Form
    inputs: tuple[Column, ...]
    outputs: tuple[Column, ...]
    typical_states: Array
    """[example, state]: states met in training, first the most central. They start and steady every state estimate."""
    noise: Array
    """For each output, the free-run RMSE on the training rows."""
    dt: float | None = None
    bounds: tuple[tuple[float | None, float | None], ...] = ()
    """Empty, or for each output the lower and upper value that the graph clips it to."""
    observer: Array | None = None
    """The gains with which `predict` corrects the state from measured outputs."""
    scores: tuple[tuple[Score, ...], ...] = ()
    """Empty, or for each output its errors, free run first."""
    contenders: tuple[Contender, ...] = ()
    notes: tuple[str, ...] = ()
    extras: tuple[object, ...] = ()
    """Further records that belong with the model, such as a grey box's report. See `extra`."""
    named: bool = True
    """Whether the names came with the data, so that frames are matched by them."""
    flat: bool = True
    """Whether the output came as one dimension."""
    horizon: int | None = None
    """Where a free run cannot follow the record, the length of the short runs that the model was trained on."""
    stride: int = 1
    """How many of the caller's rows one step spans. `dt` is the step, in rows if their sample time is unknown."""
    given_dt: float | None = None
    """The sample time of the caller's rows, if it is known and a step spans several."""
    offered: tuple[str, ...] = ()
    """If some inputs were dropped, the names of all that were given."""

    def __post_init__(self) -> None:
        require(1 <= self.stride <= LONGEST_STRIDE, f"a step must span from 1 to {LONGEST_STRIDE:,} rows")
        require(self.stride == 1 or math.isclose(self.dt or 0, self.stride * (self.given_dt or 1)), "a wrong stride")
        require(all(each.name in self.offered for each in self.inputs) or not self.offered, "an input was not offered")
        n_states, n_inputs, n_outputs = self.form.sizes
        require((n_inputs, n_outputs) == (len(self.inputs), len(self.outputs)), "the form does not match the columns")
        typical = self.typical_states
        require(typical.shape[1:] == (n_states,) and len(typical), "the typical states do not match the form")
        each = self.noise.shape == (n_outputs,) and {len(self.bounds), len(self.scores)} <= {0, n_outputs}
        require(each and n_outputs > 0, "the noise, bounds or scores do not match the outputs")
        gains = self.observer
        require(gains is None or gains.shape == (n_states + 2, n_outputs), "the observer does not match the form")
        require((self.noise > 0).all(), "the noise must be positive")
        require(self.dt is None or 0 < self.dt < math.inf, f"dt must be a positive number, not {self.dt!r}")

    @property
    def n_states(self) -> int:
        return self.form.sizes[0]

    @property
    def row_dt(self) -> float | None:
        """The sample time of the caller's rows."""
        return self.dt if self.stride == 1 else self.given_dt

    @property
    def warmup(self) -> int:
        """How many measured rows set the state where the caller does not say."""
        return (self.form.memory + 20) * self.stride

    @property
    def state_names(self) -> tuple[str, ...]:
        return self.form.state_names([each.name for each in self.inputs], [each.name for each in self.outputs])

    @functools.cached_property
    def graph(self) -> Graph:
        builder = Builder(self.n_states + len(self.inputs))
        following, slots = self.form.lower(builder, builder.inputs[: self.n_states], builder.inputs[self.n_states :])
        bounds = self.bounds or ((None, None),) * len(slots)
        outputs = [builder.clip(slot, *limits) for slot, limits in zip(slots, bounds, strict=True)]
        return builder.graph([*following, *outputs])

    @functools.cached_property
    def program(self) -> Program:
        return Program(self.graph)

    def extra(self, kind: type[Extra]) -> Extra | None:
        """The first of the extras of a kind."""
        return next((each for each in self.extras if isinstance(each, kind)), None)

    def at(self, state: Array, u: Array) -> Linearised:
        return linearised(self.program, state, u)

    def run(self, u: Array, state: Array, first_row: int = 0, keep_states: bool = False) -> Run:
        """A free run that is finite throughout. `first_row` only numbers the samples in the error."""
        run = self.program.run(u, state, keep_states=keep_states)
        if run.completed < len(u):
            raise SimulationError(
                f"the simulation overflowed at sample {first_row + run.completed}: "
                "the model is unstable there, or the inputs are too large"
            )
        return run
