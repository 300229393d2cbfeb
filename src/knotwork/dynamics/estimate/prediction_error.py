"""The prediction error e = H^-1 (G(u) - y), as a problem for the one Levenberg-Marquardt loop.

With H = 1 it is the output error: that of a free run. The unknowns are a form's free entries, then the initial state of
each piece of record if those are free, then the parameters of H. Pieces are whole experiments, or windows of them for
multiple shooting. The sums run over chunks of rows, carrying the state and its sensitivity across, so memory follows
the parameters and not the rows.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from knotwork import limits
from knotwork.dynamics.records import Experiment
from knotwork.dynamics.structures import noise as noise_model
from knotwork.dynamics.structures.form import Form
from knotwork.graph.program import Columns
from knotwork.knowledge.linear import Constraints
from knotwork.training.levenberg_marquardt import Outcome, Problem, Quadratic, Training, minimise
from knotwork.values import Array

Kind = TypeVar("Kind", bound=Form)

CHUNK_ENTRIES = 100_000
"""A chunk's Jacobian should stay in the processor's cache."""


class Penalty(Problem):
    """The cost (p - centre)' matrix (p - centre) / 2."""

    def __init__(self, matrix: Array, centre: Array | float = 0.0) -> None:
        self.matrix, self.centre = matrix, centre

    def cost(self, parameters: Array) -> float:
        apart = parameters - self.centre
        return float(apart @ self.matrix @ apart) / 2

    def linearise(self, parameters: Array) -> Quadratic:
        gradient = self.matrix @ (parameters - self.centre)
        return Quadratic(float(gradient @ (parameters - self.centre)) / 2, gradient, self.matrix)


class Trained(NamedTuple, Generic[Kind]):
    form: Kind
    states: Array
    """[piece, state]: the state before each piece's first row."""
    outcome: Outcome


class PredictionError(Problem, Generic[Kind]):
    """Half the sum of (prediction error / scales)**2, plus the penalties.

    `free` is a mask, and `bounds` and each of the `penalties` speak of all the form's entries, whether free or not.
    A penalty is any `Problem` on those entries. `prior`, which may be set later, is one on all the unknowns.
    `free_states` is true, false or a mask over the state. `state_pull` is a matrix, or a weight for each state, that
    draws every initial state towards its guess. With `state_slopes[piece, state, entry]` the initial states also move
    with the entries, as an equilibrium does. `inputs` gives the inputs on all rows for given entries, where dead times
    are among those. `noise` holds the parameters of H, of which the first `2 * noise_order` of each output are trained.
    """

    def __init__(
        self,
        form: Kind,
        pieces: Sequence[Experiment],
        states: Array,
        scales: Array,
        *,
        free: Array | None = None,
        free_states: bool | Array = True,
        state_pull: Array | float = 0.0,
        state_slopes: Array | None = None,
        penalties: Sequence[Problem] = (),
        bounds: tuple[Array, Array] | None = None,
        inputs: Callable[[Array], Array] | None = None,
        noise: Array | None = None,
        noise_order: int = 0,
    ) -> None:
        n_states = form.sizes[0]
        self.original, self.program, self.penalties = form, form.program, penalties
        self.prior: Problem | None = None
        self.constraints: Constraints | None = None
        """Linear constraints on the unknowns, in a subclass whose `repair` keeps them."""
        self.damping = math.inf
        """The most with which training starts."""
        self._places = self.program.locate(form.lowered())
        self._free = np.arange(form.n_trainable) if free is None else np.flatnonzero(free)
        self._loose = np.flatnonzero(np.broadcast_to(free_states, n_states))
        self._guesses = np.array(states, dtype=float).reshape(len(pieces), n_states)
        self._state_slopes = None if state_slopes is None else state_slopes[:, :, self._free]
        own = self._places[self._free[self._free < len(self._places)]]
        self._columns = Columns(own, state=bool(len(self._loose)))
        self._noise, self._noise_count, self._scales = noise, 2 * noise_order, scales
        self.state_part = slice(len(self._free), len(self._free) + len(pieces) * len(self._loose))
        limits.require_within(
            "the number of parameters and initial states", self.state_part.stop, limits.SOLVED_WEIGHTS
        )
        pull = np.asarray(state_pull) if np.ndim(state_pull) == 2 else np.eye(n_states) * state_pull
        self._pull = pull[np.ix_(self._loose, self._loose)]
        self._edges = np.cumsum([0, *map(len, pieces)])
        given = np.concatenate([piece.u for piece in pieces])
        self._inputs: Callable[[Array], Array] = inputs or (lambda _: given)
        self._y = np.nan_to_num(np.concatenate([piece.y for piece in pieces]))
        self._roots = np.sqrt(np.concatenate([piece.weights for piece in pieces])) / scales
        self._rows = self._roots > 0, np.isin(np.arange(len(self._y)), self._edges)
        trained_noise = np.zeros((0, 0)) if noise is None else noise[:, : self._noise_count]
        self.start = np.concatenate([form.entries[self._free], self._guesses[:, self._loose].ravel(), *trained_noise])
        self._first = self.start.copy()
        self._simulated: tuple[bytes, Array, Array, Array] | None = None
        self._latest: tuple[bytes, Quadratic] | None = None
        self.bounds = None
        if bounds is not None or trained_noise.size:
            low, high = bounds or np.outer([-np.inf, np.inf], np.ones(form.n_trainable))
            others = np.full(len(self.start) - len(self._free), np.inf)
            others[len(others) - trained_noise.size :] = np.resize(noise_model.BOUNDS[:2], trained_noise.size)
            self.bounds = np.append(low[self._free], -others), np.append(high[self._free], others)

    def entries(self, parameters: Array) -> Array:
        """All entries of the form's trainable arrays."""
        entries = self.original.entries.copy()
        entries[self._free] = parameters[: len(self._free)]
        return entries

    def by_parameters(self, rows: Array) -> Array:
        """Derivatives in the entries, as derivatives in the unknowns."""
        return np.pad(rows[:, self._free], ((0, 0), (0, len(self.start) - len(self._free))))

    def form(self, parameters: Array) -> Kind:
        return self.original.with_entries(self.entries(parameters))

    def states(self, parameters: Array) -> Array:
        states = self._guesses.copy()
        states[:, self._loose] = parameters[self.state_part].reshape(len(states), -1)
        if self._state_slopes is not None:
            states += self._state_slopes @ (parameters - self._first)[: len(self._free)]
        return states

    def noise(self, parameters: Array) -> Array | None:
        if self._noise is None:
            return None
        trained = parameters[self.state_part.stop :].reshape(len(self._noise), -1)
        return np.hstack([trained, self._noise[:, self._noise_count :]])

    def repair(self, trial: Array, current: Array) -> Array:
        entries = self.original.stepped(self.entries(trial), self.entries(current))
        noise = trial[self.state_part.stop :]
        noise = noise_model.with_static_gain(noise.reshape(self.noise_shape)).ravel() if len(noise) else noise
        return np.concatenate([entries[self._free], trial[self.state_part], noise])

    def _simulate(self, parameters: Array) -> tuple[Array, Array, Array]:
        """The graph's parameters, the inputs, and simulated less measured: infinite if the run overflows."""
        if self._simulated is None or self._simulated[0] != parameters.tobytes():
            entries, states, complete = (
                self.entries(parameters),
                self.states(parameters),
                self.program.parameters.copy(),
            )
            complete[self._places], u = self.original.graph_entries(entries), self._inputs(entries)
            run = self.program.run(u, states[0], parameters=complete, restarts=(self._edges[:-1], states))
            errors = run.outputs - self._y if run.completed == len(u) else self._y + np.inf
            self._simulated = parameters.tobytes(), complete, u, errors
        return self._simulated[1:]

    def residuals(self, parameters: Array) -> Array:
        """The scaled prediction errors, [row, output]. None is finite if the run overflows."""
        errors, noise = self._simulate(parameters)[2], self.noise(parameters)
        if noise is None:
            return np.where(np.isfinite(errors[0]), errors * self._roots, np.inf)
        return noise_model.Whitener(noise, *self._rows, self._scales)(errors)

    @np.errstate(over="ignore", invalid="ignore")
    def cost(self, parameters: Array) -> float:
        errors = self.residuals(parameters).ravel()
        moved = (parameters - self._first)[self.state_part].reshape(len(self._guesses), -1)
        cost = float(errors @ errors + np.vdot(moved @ self._pull, moved)) / 2
        if not math.isfinite(cost):
            return math.inf
        entries = self.entries(parameters)
        cost += self.prior.cost(parameters) if self.prior else 0.0
        return cost + sum(penalty.cost(entries) for penalty in self.penalties)

    @np.errstate(over="ignore", invalid="ignore")
    def best_starts(self, states: Array) -> Array:
        """For a loss on one piece, these initial states in order of cost. They share a run until one overflows."""
        moved, u, done = (states - self._guesses)[:, self._loose], self._inputs(self.original.entries), 0
        costs = (moved @ self._pull * moved).sum(axis=1)
        while done < len(states):
            rest = states[done:]
            run = self.program.run(np.tile(u, (len(rest), 1)), rest[0], restarts=(len(u) * np.arange(len(rest)), rest))
            count = run.completed // len(u)
            errors = (run.outputs[: count * len(u)].reshape(count, *self._y.shape) - self._y) * self._roots
            costs[done : done + count] += np.square(errors).sum(axis=(1, 2))
            costs[done + count : done + count + 1] = np.inf
            done += count + 1
        return states[np.argsort(costs, kind="stable")]

    def information(self, parameters: Array | None = None) -> Quadratic:
        """The sums without the penalties and the prior. By default, those of the latest point."""
        if parameters is not None and (self._latest is None or self._latest[0] != parameters.tobytes()):
            self._latest = parameters.tobytes(), self._sums(parameters)
        return self._latest[1] if self._latest else self.information(self.start)

    @np.errstate(over="ignore", invalid="ignore")
    def linearise(self, parameters: Array) -> Quadratic:
        return self.penalised(self.information(parameters), parameters)

    def penalised(self, sums: Quadratic, parameters: Array) -> Quadratic:
        cost, gradient, matrix = sums.cost, sums.gradient.copy(), sums.matrix.copy()
        count, entries = len(self._free), self.entries(parameters)
        for penalty in self.penalties:
            part = penalty.linearise(entries)
            cost += part.cost
            gradient[:count] += part.gradient[self._free]
            matrix[:count, :count] += part.matrix if count == len(entries) else part.matrix[self._free][:, self._free]
        if self.prior:
            part = self.prior.linearise(parameters)
            cost, gradient, matrix = cost + part.cost, gradient + part.gradient, matrix + part.matrix
        return Quadratic(cost, gradient, matrix)

    @np.errstate(over="ignore", invalid="ignore")
    def _sums(self, parameters: Array) -> Quadratic:
        size, count, loose = len(parameters), len(self._free), len(self._loose)
        errors = self.residuals(parameters)
        cost, gradient, matrix = float(np.vdot(errors, errors)) / 2, np.zeros(size), np.zeros((size, size))
        if not math.isfinite(cost):
            return Quadratic(math.inf, gradient + np.inf, matrix)
        noise, cross = slice(self.state_part.stop, size), np.zeros((size, *self.noise_shape))
        if self._noise_count and (present := self.noise(parameters)) is not None:
            coloured = self._simulate(parameters)[2]
            slopes = noise_model.noise_slopes(present, self._noise_count, coloured, errors, *self._rows, self._scales)
            gradient[noise] = np.einsum("no,nok->ok", errors, slopes).ravel()
            for output, where in enumerate(np.arange(noise.start, size).reshape(self.noise_shape)):
                matrix[where[:, None], where] = slopes[:, output].T @ slopes[:, output]
        for places, rows, jacobian in self.jacobians(parameters):
            flat = jacobian.reshape(-1, count + loose)
            gradient[places] += errors[rows].ravel() @ flat
            counted = self._rows[0][rows].ravel()
            flat = flat if counted.all() else flat[counted]  # Held-out rows are zero, and cost as much as any.
            sums = flat.T @ flat
            if isinstance(places, slice):
                matrix[places, places] += sums
            else:
                own = slice(places[count], places[-1] + 1)
                matrix[:count, :count] += sums[:count, :count]
                matrix[:count, own] += sums[:count, count:]
                matrix[own, :count] += sums[count:, :count]
                matrix[own, own] += sums[count:, count:]
            for output in range(self.noise_shape[0]):
                cross[places, output] += jacobian[:, output].T @ slopes[rows, output]
        mixed = cross[: noise.start].reshape(noise.start, size - noise.start)
        matrix[: noise.start, noise], matrix[noise, : noise.start] = mixed, mixed.T
        for piece in range(len(self._guesses) * bool(self._pull.any())):
            own = slice(count + piece * loose, count + (piece + 1) * loose)
            pull = self._pull @ (parameters - self._first)[own]
            cost += (parameters - self._first)[own] @ pull / 2
            gradient[own] += pull
            matrix[own, own] += self._pull
        return Quadratic(cost, gradient, matrix)

    @property
    def noise_shape(self) -> tuple[int, int]:
        return (self._y.shape[1], self._noise_count) if self._noise_count else (0, 0)

    def jacobians(self, parameters: Array) -> Iterator[tuple[Array | slice, slice, Array]]:
        """Chunks of the prediction errors' derivatives [row, output, unknown], each after its unknowns and its rows."""
        complete, u, _ = self._simulate(parameters)
        states, count, loose = self.states(parameters), len(self._free), len(self._loose)
        columns, slopes = self._columns, self.original.graph_slopes(self.entries(parameters))
        if slopes is not None:
            moving = slopes[:, self._free].any(axis=1)
            columns, slopes = columns._replace(parameters=self._places[moving]), slopes[moving][:, self._free]
        noise = self.noise(parameters)
        whitener = None if noise is None else noise_model.Whitener(noise, *self._rows, self._scales)
        step = max(CHUNK_ENTRIES // max((count + states.shape[1]) * self._y.shape[1], 1), 256)
        for piece in range(len(states) if loose else 1):
            edges = self._edges[piece : piece + 2] if loose else self._edges
            places = (
                np.r_[:count, count + piece * loose : count + (piece + 1) * loose] if piece else slice(count + loose)
            )
            chain = self._chain_rule(piece, slopes)
            state, sensitivity, memory = states[piece], None, np.zeros((3, self._y.shape[1], count + loose))
            if chain is None and self._state_slopes is not None:
                sensitivity = np.hstack([self._state_slopes[piece], np.eye(loose)])
            for start in range(edges[0], edges[-1], step):
                rows = slice(start, min(start + step, edges[-1]))
                inside = slice(*self._edges.searchsorted((max(start, edges[0] + 1), rows.stop)))
                restarts = self._edges[inside] - start, states[inside]
                run = self.program.run(
                    u[rows], state, parameters=complete, columns=columns, sensitivity=sensitivity, restarts=restarts
                )
                state, sensitivity, jacobian = run.state, run.sensitivity, run.jacobian
                if chain is not None:
                    flat = jacobian.reshape(self._y[rows].size, -1)
                    jacobian = (flat @ chain).reshape(*jacobian.shape[:2], count + loose)
                if whitener:
                    whitener.in_place(jacobian, rows, memory)
                else:
                    jacobian *= self._roots[rows, :, None]
                yield places, rows, jacobian

    def _chain_rule(self, piece: int, slopes: Array | None) -> Array | None:
        """From the simulator's columns to a piece's unknowns, unless they are the same."""
        count, n_states = len(self._free), self._guesses.shape[1] * self._columns.state
        if slopes is None and len(self._loose) == n_states:
            return None
        slopes = np.eye(count) if slopes is None else slopes
        chain = np.zeros((len(slopes) + n_states, count + len(self._loose)))
        chain[: len(slopes), :count], chain[len(slopes) :, count:] = slopes, np.eye(n_states)[:, self._loose]
        if self._state_slopes is not None:
            chain[len(slopes) :, :count] = self._state_slopes[piece]
        return chain

    def train(self, settings: Training | None = None, patient: bool = True) -> Trained[Kind]:
        settings = settings or Training()
        settings = settings.replace(damping=min(self.damping, settings.damping))
        outcome = minimise(self, self.start, settings, bounds=self.bounds, patient=patient)
        return Trained(self.form(outcome.parameters), self.states(outcome.parameters), outcome)
