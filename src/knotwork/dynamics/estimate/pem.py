"""The prediction-error method: train a candidate, with its noise model and its priors, and measure it.

Training runs in stages. Each stage lays the knots and the basis of the state over the present run, sets the
regularisation weights by the evidence, and takes some steps of Levenberg-Marquardt.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Generic

import numpy as np

from knotwork.dynamics.estimate.data import Dataset
from knotwork.dynamics.estimate.equilibrium import equilibrium_slopes, newton
from knotwork.dynamics.estimate.poles import FilterLimit, PoleLimit, PolePenalty
from knotwork.dynamics.estimate.prediction_error import Kind, Penalty, PredictionError
from knotwork.dynamics.estimate.priors import Prior, evidence_penalty, inverse
from knotwork.dynamics.structures.blocks import BlockDiagram
from knotwork.dynamics.structures.curve import Curve, with_curves
from knotwork.dynamics.structures.form import Form, Lag
from knotwork.dynamics.structures.noise import Whitener, fit_noise, white_noise
from knotwork.dynamics.structures.predictor import Predictor
from knotwork.dynamics.structures.state_space import StateSpace
from knotwork.training.correlation import autocorrelations
from knotwork.training.levenberg_marquardt import Problem, Training
from knotwork.values import Array

LEAST_ERROR = 1e-7
"""Errors below this many standard deviations count as equal."""
EXACT = 1e-4
"""A free run this close, in standard deviations, leaves nothing to explain: the rest is rounding."""
CHANCE = 2.0
"""The log-likelihood by which a larger model must win, beyond the price of its parameters."""
STAGE = 15
"""Steps between two tunings of the basis, the knots and the priors."""
_RUNAWAY = 1e9
"""White states that have grown to this size set no scale: on it, the knots of a curve would fall together."""
MOST_AT_REST = 8
"""Of more pieces than this, none is expected to start at an equilibrium."""


@dataclass(frozen=True, eq=False)
class Candidate(Generic[Kind]):
    """A form on a dataset. Everything that is measured of it is worked out on first use."""

    data: Dataset
    form: Kind
    reads: tuple[Lag, ...]
    """The input and the delay behind each of the form's inputs, unless the form has dead times of its own."""
    states: Array
    """[piece, state]: where each piece starts."""
    noise: Array | None = None
    """The parameters of H, or None for H = 1."""
    noise_order: int = 0
    freedom: float = 0.0
    """The effective number of parameters, at the last training."""
    is_subspace: bool = False
    """Whether it stands as the subspace method gave it, untrained."""
    work: float = 0.0
    """What it took to get here from the last candidate that was counted, in about seconds on one core."""
    objective: "Callable[[Candidate, Sequence[Problem]], PredictionError] | None" = None
    """In place of `loss_of`, for equations or a refit, whose own priors forbid a change of basis or knots."""
    scales: Array | float = 1.0
    """About the standard deviation of each output, where the signals are not standardised."""

    @property
    def taps(self) -> tuple[Lag, ...]:
        own = self.form.taps(self.form.entries)
        return self.reads if own is None else own

    def inputs(self, entries: Array) -> Array:
        """The form's inputs on every row, for other entries."""
        taps = self.form.taps(entries)
        return self.u if taps is None else self.data.inputs(taps)

    @functools.cached_property
    def u(self) -> Array:
        u = self.data.inputs(self.taps)
        return np.hstack([u, self.data.y, self.data.measured]) if isinstance(self.form, Predictor) else u

    @functools.cached_property
    def _run(self) -> tuple[Array, Array] | None:
        run = self.form.program.run(self.u, self.states[0], restarts=(self.data.starts, self.states), keep_states=True)
        is_finite = run.completed == len(self.u) and np.abs(run.outputs).max() + np.abs(run.states).sum() < 1e50
        return (run.outputs, run.states) if is_finite else None

    @property
    def is_finite(self) -> bool:
        return self._run is not None

    @property
    def outputs(self) -> Array:
        return self._run[0] if self._run else self.data.y + np.inf

    @property
    def trajectory(self) -> Array:
        """The state before each row."""
        return self._run[1] if self._run else np.zeros((len(self.data), self.form.sizes[0]))

    @functools.cached_property
    def levels(self) -> Array:
        """What to add to each output. A slow disturbance has no level of its own, so the plant takes the mean."""
        zero = np.zeros(self.data.y.shape[1])
        if self.noise is None or not self.is_finite or self.form.raised(zero) is self.form:
            return zero
        return ((self.data.y - self.outputs) * self.data.trained).sum(axis=0) / np.maximum(self.data.counts, 1)

    @functools.cached_property
    def residuals(self) -> Array:
        """Simulated less measured, [row, output]."""
        return self.outputs + self.levels - self.data.y

    @functools.cached_property
    def errors(self) -> Array:
        """Each output's free-run RMSE on the training rows."""
        return self._size(self.residuals, self.data.trained)

    @functools.cached_property
    def held_errors(self) -> Array:
        return np.where(self.data.held.any(axis=0), self._size(self.residuals, self.data.held), self.errors)

    @property
    def error(self) -> float:
        return float(np.exp(np.log(self.errors).mean()))

    @property
    def held_error(self) -> float:
        return float(np.exp(np.log(self.held_errors).mean()))

    @functools.cached_property
    def block_residuals(self) -> Array:
        """The held-out residuals about the mean of each block.

        A flexible model can follow a drift into a block from the rows around it, and would then seem to explain it.
        """
        parts = []
        for block in self.data.held_blocks:
            errors, known = self.residuals[block], self.data.held[block]
            parts.append((errors - (errors * known).sum(axis=0) / known.sum(axis=0).clip(1)) * known)
        return np.vstack(parts)

    @functools.cached_property
    def block_error(self) -> float:
        if not self.data.held.any():
            return self.error
        return float(np.exp(np.log(np.mean(self.block_residuals**2, axis=0) + LEAST_ERROR**2).mean() / 2))

    def whitened(self, values: Array) -> Array:
        """Any signals [row, output] or [row, output, column] through H^-1, and zero off the training rows."""
        if self.noise is None:
            return (values.T * self.data.trained.T).T
        return Whitener(self.noise, self.data.trained, self.data.fresh)(values)

    @functools.cached_property
    def innovations(self) -> Array:
        """The prediction errors."""
        return self.whitened(self.outputs - self.data.y) if self.is_finite else self.outputs

    @functools.cached_property
    def deviations(self) -> Array:
        return self._size(self.innovations, self.data.trained)

    @functools.cached_property
    def redundancy(self) -> float:
        """How many prediction errors tell as much as one independent one: the rows over the effective sample size."""
        if not self.is_finite or self.is_exact.all():
            return 1.0
        return redundancy((self.innovations / self.deviations)[:, ~self.is_exact])

    @property
    def is_exact(self) -> Array:
        """For each output."""
        return self.detrended_errors < EXACT * self.scales

    @property
    def is_white(self) -> bool:
        return self.redundancy < 1.15

    @property
    def misfit(self) -> float:
        """The negative log-likelihood, but for a constant. Exact fits are all equally likely."""
        return float(self.data.counts @ np.log(np.where(self.is_exact, LEAST_ERROR * self.scales, self.deviations)))

    @property
    def step_work(self) -> float:
        """The work of one training step. No clock is read, so that one seed gives one model."""
        n_states, _, n_outputs = self.form.sizes
        width, pieces = self.form.n_trainable + n_states, len(self.states)
        each_row = 150 + width * (5 + 0.9 * (n_states + n_outputs) + 0.03 * width * n_outputs)
        unknowns = self.form.n_trainable + n_states * pieces
        setting_up = 5e5 * (1 + len(self.form.lowered()) // 3 * isinstance(self.form, BlockDiagram))
        return 1e-9 * (len(self.data) * each_row + setting_up + 6e4 * pieces + 10 * unknowns**2 + 0.02 * unknowns**3)

    def _size(self, values: Array, rows: Array) -> Array:
        if not self.is_finite:
            return np.full(values.shape[1], np.inf)
        squares = np.einsum("no,no->o", values * rows, values)
        return np.maximum(np.sqrt(squares / np.maximum(np.count_nonzero(rows, axis=0), 1)), LEAST_ERROR * self.scales)

    def loss(self, penalties: Sequence[Problem] = ()) -> PredictionError[Kind]:
        return (self.objective or loss_of)(self, penalties)

    def having(self, form: Form, states: Array | None = None) -> "Candidate":
        return replace(self, form=form, states=self.states if states is None else states)  # type: ignore[arg-type]

    def levelled(self) -> "Candidate[Kind]":
        return self.having(self.form.raised(self.levels))

    def with_curves(self, change: Callable[[Curve, Array], Curve]) -> "Candidate[Kind]":
        """With `change(curve, arguments)` in place of each curve."""
        if not self.is_finite or all(curve.fixed for curve in self.form.static_curves()):
            return self
        return self.having(with_curves(self.form, change, self.trajectory, self.u))

    def with_noise(self, order: int) -> "Candidate[Kind]":
        """With the likeliest noise model of an order for its present errors. Order 0 is H = 1."""
        if not order or not self.is_finite:
            saved = 2 * self.noise_order * len(self.errors)
            return replace(self, noise=None, noise_order=0, freedom=max(self.freedom - saved, 0))
        errors = self.residuals if self.noise is None else self.outputs - self.data.y
        noise = fit_noise(errors, self.data.trained, self.data.fresh, order, self.noise)
        added = 2 * len(noise) * (order - self.noise_order)
        return replace(self, noise=noise, noise_order=order, freedom=self.freedom + added)

    @property
    def has_trend(self) -> bool:
        return self.noise is not None and bool(self.noise[:, 4].any())

    @functools.cached_property
    def detrended_errors(self) -> Array:
        """As `errors`, but without the trend."""
        if self.noise is None or not self.has_trend:
            return self.errors
        return replace(self, noise=self.noise * [0, 0, 0, 0, 1]).deviations

    def with_trend(self, present: bool = True) -> "Candidate[Kind]":
        """With or without a trend in the disturbance. A priori it moves an output by one deviation in a piece."""
        noisy = self if self.noise_order else self.with_noise(1)
        if noisy.noise is None:
            return self
        priors = present * self.scales / (noisy.deviations * self.data.longest)
        return replace(noisy, noise=np.column_stack([noisy.noise[:, :4], priors]))


def redundancy(errors: Array) -> float:
    """The sum of the squared autocorrelations over all lags: 1 for white errors, and more the longer they last."""
    count = min(len(errors), 8192)
    correlations = autocorrelations(errors[:count])[: count // 10]
    clear = np.flatnonzero(np.abs(correlations) > 4 / math.sqrt(count))
    return 1 + 2 * float((correlations[: clear.max(initial=-1) + 1] ** 2).sum())


def price(data: Dataset) -> float:
    """What one parameter must gain in log-likelihood: the Bayesian information criterion."""
    return math.log(max(data.counts.max(), 8)) / 2


def advantage(one: Candidate, other: Candidate) -> float:
    """By how much one candidate's penalised log-likelihood exceeds another's, on the same rows."""
    if not (one.is_finite and other.is_finite):
        return math.inf if one.is_finite else -math.inf
    gain = (other.misfit - one.misfit) / (one if one.misfit < other.misfit else other).redundancy
    return gain - price(one.data) * (one.freedom - other.freedom)


def normalised(candidate: Candidate[Kind]) -> Candidate[Kind]:
    """The same model with knots that still cover their arguments, and in state space, with white states."""
    form = candidate.form
    if not candidate.is_finite or candidate.objective:
        return candidate
    if isinstance(form, StateSpace):
        if np.abs(candidate.trajectory).max() > _RUNAWAY:
            return candidate
        white, basis, centre = form.normalised(np.hstack([candidate.trajectory, candidate.u]))
        moved = candidate.having(white, np.linalg.solve(basis, (candidate.states - centre).T).T)
    else:
        moved = candidate.with_curves(Curve.covering)
    return moved if moved.error < 2 * candidate.error else candidate


def loss_of(candidate: Candidate[Kind], penalties: Sequence[Problem] = ()) -> PredictionError[Kind]:
    """Minus the log-likelihood, with the priors at the weights that the evidence gives them here."""
    data, form, free = candidate.data, candidate.form, candidate.form.free()
    is_plain = isinstance(form, BlockDiagram) or (isinstance(form, StateSpace) and form.is_linear)
    at_rest = is_plain and len(data.starts) <= MOST_AT_REST and form.sizes[0] > 0
    equilibria = _equilibria(candidate) if at_rest else candidate.states
    own: list[Problem] = [Penalty(np.eye(len(free)) * (form.step_penalty + 1e-12), form.entries), *penalties]
    if isinstance(form, StateSpace) and form.is_linear:
        # Without a noise model, a slow pole would follow the drift. So it may only creep there, a stage at a time.
        slowest = min(1 - 2 / data.longest, max(form.radius, 0.8) ** 0.5 if candidate.noise is None else 1)
        own.append(PoleLimit(form, max(slowest, form.radius)))
    elif isinstance(form, Predictor) and form.is_linear and form.corrects.any():
        own.append(FilterLimit(form, 1 - 4 / data.longest))
    elif isinstance(form, StateSpace) and any(curve.fixed for curve in form.curves):
        own.append(PolePenalty(form, 1 - 8 / data.longest))
    loss = PredictionError(
        form,
        data.pieces,
        candidate.states,
        np.minimum(candidate.deviations, 1.0) * math.sqrt(candidate.redundancy),
        free=free,
        state_pull=0.0 if at_rest else 0.3,
        state_slopes=equilibrium_slopes(form, equilibria, candidate.u[data.starts], ~form.integrating)
        if at_rest
        else None,
        penalties=own,
        bounds=form.bounds(),
        inputs=candidate.inputs,
        noise=candidate.noise,
        noise_order=candidate.noise_order,
    )
    unknown = np.cumsum(free) - 1
    priors = [
        Prior(unknown[places[free[places]]], matrices[:, free[places]][:, :, free[places]])
        for places, matrices in form.smoothness()
        if free[places].any()
    ]
    if at_rest and (moving := ~form.integrating).any():
        places = np.arange(loss.state_part.start, loss.state_part.stop).reshape(equilibria.shape)
        priors += equilibrium_priors(data, places[:, moving], equilibria[:, moving], _spread(candidate)[moving])
    # A curve that feeds nothing yet shows no evidence of its own, and would be held flat for good.
    is_new = isinstance(form, StateSpace) and not form.feeds.any(axis=0).all()
    loss.prior = evidence_penalty(priors, loss.start, loss.linearise(loss.start), 0 if is_new else 5)
    return loss


def equilibrium_priors(data: Dataset, places: Array, equilibria: Array, spread: Array) -> list[Prior]:
    """A recording leaves its equilibrium only as far as the evidence demands. A piece from within one is freer."""
    precision, priors = np.diag(spread**-2.0)[None], []
    for where, centre, may_rest in zip(places, equilibria, data.opens_recording, strict=True):
        prior = Prior(where, precision, centre, least_spread=1.0)
        priors.append(prior._replace(caution=2 * price(data), least_spread=1e-4) if may_rest else prior)
    return priors


def _spread(candidate: Candidate) -> Array:
    deviations = candidate.trajectory.std(axis=0)
    return np.maximum(deviations, 1e-9 * max(deviations.max(), 1e-9))


def _equilibria(candidate: Candidate) -> Array:
    """The state at rest under each piece's first inputs."""
    form, scale = candidate.form, np.ones(candidate.form.sizes[0])
    return newton(form.program, candidate.states, candidate.u[candidate.data.starts], scale, ~form.integrating)[0]


def at_equilibrium(candidate: Candidate[Kind]) -> Candidate[Kind]:
    return replace(candidate, states=_equilibria(candidate))


def trained_at(candidate: Candidate[Kind], loss: PredictionError[Kind], parameters: Array) -> Candidate[Kind]:
    """The candidate at other values of its loss's unknowns."""
    sums = loss.information()
    freedom = float((inverse(loss.penalised(sums, parameters).matrix) * sums.matrix).sum())
    freedom = freedom if math.isfinite(freedom) else len(parameters)
    moved = candidate.having(loss.form(parameters), loss.states(parameters))
    return replace(moved, noise=loss.noise(parameters), is_subspace=False, freedom=freedom)


def by_output(candidate: Candidate) -> list[Candidate]:
    """The chains of a block diagram share no parameter, so each can be estimated alone. Other forms stay whole."""
    form, noise, parts, end = candidate.form, candidate.noise, [], 0
    if not isinstance(form, BlockDiagram) or len(form.chains) == 1 or candidate.objective:
        return [candidate]
    for output, chain in enumerate(form.chains):
        start, end = end, end + len(chain.state_keys)
        own = (
            form.replace(chains=(chain,)),
            (),
            candidate.states[:, start:end],
            None if noise is None else noise[[output]],
        )
        parts.append(Candidate(candidate.data.of_output(output), *own, candidate.noise_order))
    return parts


def joined(data: Dataset, parts: Sequence[Candidate]) -> Candidate:
    """The reverse of `by_output`."""
    if len(parts) == 1:
        return parts[0]
    form = parts[0].form.replace(chains=tuple(each.form.chains[0] for each in parts))
    noise = np.vstack([white_noise(1) if each.noise is None else each.noise for each in parts])
    states, order = np.hstack([each.states for each in parts]), max(each.noise_order for each in parts)
    freedom, work = sum(each.freedom for each in parts), sum(each.work for each in parts)
    return Candidate(data, form, (), states, noise if order else None, order, freedom, work=work)


def estimate(candidate: Candidate[Kind], steps: int = 3 * STAGE, tolerance: float = 0.0) -> Candidate[Kind]:
    """Train until the steps are used up, or a stage lowers the errors by chance or by under `tolerance` of them."""
    if len(parts := by_output(candidate)) > 1:
        return joined(candidate.data, [estimate(each, steps, tolerance) for each in parts])
    count = candidate.data.counts.sum()
    while steps > 0 and candidate.is_finite:
        before, candidate = candidate.misfit, normalised(candidate)
        candidate = candidate.with_trend() if candidate.has_trend else candidate  # Its prior follows the deviations.
        least = max(tolerance, 2 * candidate.redundancy / count)
        loss = candidate.loss()
        outcome = loss.train(Training(min(STAGE, steps), least / 10, damping=1e-3), patient=False).outcome
        work, steps = candidate.work + (outcome.iterations + 3) * candidate.step_work, steps - outcome.iterations - 2
        candidate = replace(trained_at(candidate, loss, outcome.parameters), work=work)
        if not candidate.misfit < before - least * count:
            break
    return candidate
