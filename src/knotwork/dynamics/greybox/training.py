"""The prediction error of a grey box: which of its initial states are free, its priors, and its functions' shapes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from knotwork.dynamics.analysis.initial_state import spread_of
from knotwork.dynamics.estimate.data import Dataset
from knotwork.dynamics.estimate.equilibrium import equilibrium_slopes, newton
from knotwork.dynamics.estimate.pem import LEAST_ERROR, MOST_AT_REST, Candidate, equilibrium_priors
from knotwork.dynamics.estimate.prediction_error import Penalty, PredictionError
from knotwork.dynamics.estimate.priors import Prior, evidence_penalty
from knotwork.dynamics.greybox.contraction import Contraction
from knotwork.dynamics.greybox.form import StandardisedGreyBox
from knotwork.dynamics.greybox.functions import LearnedFunction, SplineFunction
from knotwork.dynamics.greybox.shapes import constraints_on, prepared
from knotwork.errors import KnowledgeError
from knotwork.knowledge.linear import Constraints
from knotwork.knowledge.resolve import Knowledge
from knotwork.training.levenberg_marquardt import LEAST_DAMPING, Problem, Quadratic
from knotwork.training.weights import WeightSolver
from knotwork.values import Array

GreyCandidate = Candidate[StandardisedGreyBox]


def is_whole(data: Dataset) -> bool:
    """Whether each experiment is one free run."""
    return len(data.spans) <= len(data.experiments) and data.longest > 2


def fixed_states(fit: GreyCandidate) -> Array:
    """[piece, state]: the initial values that the equations fix, and NaN elsewhere."""
    is_first = np.array([piece.first_row == 0 for piece in fit.data.pieces])
    return np.where(is_first[:, None], fit.form.initial_state, np.nan)


def resolution(fit: GreyCandidate) -> float:
    """The factor of a signal far from zero acts almost as a constant. The data show the difference this weakly."""
    offsets = np.append(fit.data.u.mean(axis=0), fit.form.output_centres / fit.form.output_scales)
    return 1 / max(np.abs(offsets).max(), 1) ** 2


def with_functions(fit: GreyCandidate, functions: Sequence[LearnedFunction]) -> GreyCandidate:
    """With the nearest functions to these that meet the knowledge."""
    fit = fit.having(fit.form.replace(functions=tuple(functions)))
    if not isinstance(fit.objective, Objective) or not fit.objective.knowledge:
        return fit
    loss = fit.having(prepared(fit.form, fit.objective.knowledge)).loss()
    return fit.having(loss.form(loss.start))


@dataclass(frozen=True, eq=False)
class Objective:
    """Makes the loss of a grey box."""

    knowledge: Mapping[str, Knowledge] = field(default_factory=dict)
    """Of the learned functions."""
    contracts: bool = False
    """Whether it adds the contraction penalty."""

    def __call__(self, fit: GreyCandidate, penalties: Sequence[Problem]) -> "GreyLoss":
        form, data, fixed, spread = fit.form, fit.data, fixed_states(fit), spread_of(fit.trajectory)
        # Past inputs are known exactly. A single step starts from the measurements, which it could else ignore.
        free = np.array([state.name not in form.inputs for state in form.states], bool) & (data.longest > 2)
        moving, first = free & np.isnan(form.initial_state), fit.u[data.starts]
        equilibria, is_settled = fit.states, is_whole(data) and len(first) <= MOST_AT_REST and first.size > 0
        if is_settled:
            equilibria, found = newton(form.program, fit.states, first, spread, moving)
            is_settled = bool(found.all() and moving.any())
        scales = np.minimum(fit.deviations, 1.0) * math.sqrt(fit.redundancy)
        if data.longest <= 2:  # A row from which the state was read has no error, and says nothing of the others'.
            scales *= np.sqrt(data.counts / (np.abs(fit.innovations) > LEAST_ERROR).sum(axis=0).clip(data.counts / 2))
        if self.contracts:
            penalties = [*penalties, Contraction(form, fit.trajectory, fit.u, data.counts @ scales**-2)]
        loss = GreyLoss(
            form,
            data.pieces,
            np.where(np.isnan(fixed), fit.states, fixed),
            scales,
            free_states=free,
            state_slopes=equilibrium_slopes(form, equilibria, first, moving, spread) if is_settled else None,
            penalties=penalties,
            bounds=form.bounds(),
            inputs=fit.inputs,
            noise=fit.noise,
            noise_order=fit.noise_order,
        )
        assert loss.bounds is not None
        places = np.arange(len(loss.start))[loss.state_part].reshape(len(first), -1)
        known = places[np.isfinite(fixed[:, free])]
        loss.bounds[0][known] = loss.bounds[1][known] = loss.start[known]
        # Short runs are nearly linear in splines' weights. Damped steps would stop early, where the offsets decide.
        is_linear = {type(function) for function in form.functions} == {SplineFunction} and not is_whole(data)
        loss.damping = max((1e-6 if is_linear else 1e-3) * resolution(fit), LEAST_DAMPING)
        loss.enforce(self.knowledge)
        # The priors speak of unknowns of a size near one, as a black box has them.
        cost, gradient, matrix = loss.linearise(loss.start)
        priors, units = _smoothness(fit, matrix.diagonal())
        if is_settled:
            units[places[:, moving[free]]] = spread[moving]
            centres = (equilibria / spread)[:, moving]
            priors += equilibrium_priors(data, places[:, moving[free]], centres, np.ones(moving.sum()))
        squares = np.outer(units, units)
        prior = evidence_penalty(priors, loss.start / units, Quadratic(cost, gradient * units, matrix * squares))
        loss.prior = Penalty(prior.matrix / squares, prior.centre * units)
        return loss


def _smoothness(fit: GreyCandidate, information: Array) -> tuple[list[Prior], Array]:
    """The learned functions' priors, and the unit in which they count each unknown."""
    priors, units = [], np.ones(len(information))
    for function in fit.form.functions:
        places, centre = fit.form.places(*function.trainable()), function.level()
        if isinstance(function, SplineFunction):
            # A spline that is still flat takes its unit from what would move the outputs by one deviation.
            visible = fit.data.counts @ fit.deviations**-2 / (information[places].sum() or np.inf)
            units[places] = math.sqrt(max(np.var(fit.form.entries[places] - centre), visible) or 1.0)
        if (matrices := function.roughness()).any():
            priors.append(Prior(places, matrices, centre / units[places]))
    return priors, units


class GreyLoss(PredictionError[StandardisedGreyBox]):
    """Moves each trial to the nearest point that meets the knowledge, as the damped cost measures distance.

    That point is the step of the constrained quadratic model. The plainly nearest one would often lie uphill.
    """

    constraints: Constraints
    _is_shaped = False

    def enforce(self, known: Mapping[str, Knowledge]) -> None:
        """Take on the constraints, and move the start to meet them."""
        own, (low, high) = constraints_on(self.original, known, len(self.start)), self.bounds or ((), ())
        sides = np.concatenate([low, np.negative(high)])
        rows = np.vstack([np.eye(len(self.start)), -np.eye(len(self.start))])[np.isfinite(sides)]
        least = np.concatenate([own.at_least, sides[np.isfinite(sides)]])
        self.constraints, self._is_shaped = (
            own._replace(above=np.vstack([own.above, rows]), at_least=least),
            bool(known),
        )
        weights = np.abs(np.vstack([own.equal, own.above])).any(axis=0)
        try:
            self.start = self._nearest(self.start, np.diag(np.where(weights, 1.0, 1e6))) if known else self.start
        except KnowledgeError as error:
            items = " and ".join(repr(item) for knowledge in known.values() for item in knowledge.statements)
            raise KnowledgeError(f"{items} cannot be met together: {error}") from None

    def linearise(self, parameters: Array) -> Quadratic:
        self._local = super().linearise(parameters)
        return self._local

    def repair(self, trial: Array, current: Array) -> Array:
        if not self._is_shaped:
            return trial
        _, gradient, matrix = self._local
        step, diagonal = trial - current, matrix.diagonal()
        # The step solved (matrix + damping * diagonal) step = -gradient, which tells the damping.
        damping = max(-(gradient + matrix @ step) @ step / max(diagonal @ step**2, 1e-300), 1e-10)
        try:
            return self._nearest(trial, matrix + damping * np.diag(diagonal))
        except (KnowledgeError, np.linalg.LinAlgError):
            return current

    def _nearest(self, point: Array, metric: Array) -> Array:
        step = WeightSolver(metric, np.zeros(len(point)), None, self.constraints, np.eye(len(point)), point).weights
        return np.clip(point + step, *self.bounds) if self.bounds else point + step
