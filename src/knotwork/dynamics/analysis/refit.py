"""The same structure, trained on new records and leaking towards the old model.

    cost = (prediction errors / their deviation)**2 / 2  +  leak * (entries - old)' C^-1 (entries - old) / 2

C is the old covariance, so a leak of one pools the old rows with the new. After a real change that would stop halfway,
so by default the evidence sets the leak. Whatever the new rows say nothing of stays as it was, at any leak.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from knotwork.dynamics.analysis.initial_state import spread_of
from knotwork.dynamics.analysis.replay import Replay
from knotwork.dynamics.estimate.covariance import excited_bands
from knotwork.dynamics.estimate.equilibrium import equilibrium_slopes, newton
from knotwork.dynamics.estimate.pem import STAGE, equilibrium_priors, price, redundancy
from knotwork.dynamics.estimate.prediction_error import PredictionError
from knotwork.dynamics.estimate.priors import Prior, evidence_penalty, inverse
from knotwork.dynamics.model import Covariance, DynamicModel, NoiseModel
from knotwork.dynamics.structures.form import Form
from knotwork.dynamics.structures.narx import Narx
from knotwork.dynamics.structures.noise import Whitener, coefficients, fit_noise, white_noise
from knotwork.dynamics.structures.predictor import without_gains
from knotwork.errors import SimulationError
from knotwork.training.levenberg_marquardt import Training
from knotwork.values import Array

_LEAKS = np.geomspace(1, 1e-12, 49)
_MOST_STAGES = 5
_GUESSED_ERROR = 0.1
"""Without a covariance, each entry is taken to be known to this share of itself."""
_SHRINKAGE = 1e-2
"""A covariance that was cut down to a few directions gets this share of its diagonal, which frees the others."""


@dataclass(frozen=True, eq=False)
class Refit:
    """A stage of the training."""

    replay: Replay
    form: Form
    states: Array
    noise: Array | None
    free: Array
    precision: Array
    """Of the old model's free entries."""
    asked_leak: float | None
    leak: float = 1.0
    noise_order: int = 0
    loss: PredictionError | None = None
    """The latest, whose `start` is where it ended."""

    @staticmethod
    def of(replay: Replay, leak: float | None, fixed: Array) -> "Refit":
        """`fixed` lists entries that must stay as they are."""
        form, known = replay.form, replay.model.uncertainty
        plant = without_gains(form)
        if known is None or not known.factor.any():
            covariance = np.diag((_GUESSED_ERROR * plant.entries * plant.free()) ** 2)
        else:
            covariance = known.factor.T @ known.factor
            is_cut = len(known.factor) < np.count_nonzero(covariance.diagonal())
            covariance += _SHRINKAGE * is_cut * np.diag(covariance.diagonal())
        for place, column in zip(_levels(plant), replay.model.outputs, strict=False):
            covariance[place, place] += column.span**2
        own = covariance.diagonal() > 0
        own[fixed] = False
        precision = inverse(covariance)[np.ix_(own, own)]
        free = np.append(own, form.free()[len(own) :])
        return Refit(replay, form, replay.states, replay.noise, free, precision, leak)

    @property
    def errors(self) -> Array:
        """Simulated less measured, and zero where nothing was measured."""
        data = self.replay.data
        errors = self.replay.outputs(self.form, self.states) - data.y
        if not np.abs(errors).max() < 1e100:
            raise SimulationError("the model overflows on these records, so it cannot be refitted; identify it afresh")
        return errors * data.measured

    def _size(self, errors: Array) -> Array:
        floor = 1e-7 * np.array([column.span for column in self.replay.model.outputs])
        return np.maximum(np.sqrt((errors**2).sum(axis=0) / self.replay.data.counts), floor)

    def _whitened(self, errors: Array) -> Array:
        data = self.replay.data
        return errors if self.noise is None else Whitener(self.noise, data.measured, data.fresh)(errors)

    def with_noise(self) -> "Refit":
        """With the noise model of the least order that its errors call for. A predictor's gains are its own."""
        if self.replay.is_predictor:
            return self
        data, errors = self.replay.data, self.errors
        best = replace(self, noise=white_noise(errors.shape[1]), noise_order=0)
        for order in (1, 2):
            richer = replace(
                self, noise=fit_noise(errors, data.measured, data.fresh, order, self.noise), noise_order=order
            )
            gain = data.counts @ np.log(self._size(best._whitened(errors)) / self._size(richer._whitened(errors)))
            if gain > 2 * price(data) * (order - best.noise_order):
                best = richer
        return best

    def problem(self, scales: Array | None = None) -> "Refit":
        """With the loss and the leak at its present point. Given `scales`, the noise model is held as it is."""
        order = self.noise_order * (scales is None)
        if scales is None:
            errors = self._whitened(self.errors)
            scales = self._size(errors) * math.sqrt(redundancy(errors / self._size(errors)))
        rests, slopes = self._rests()
        loss = self.replay.loss(self.form, self.states, scales, self.free, self.noise, order, slopes)
        local = loss.linearise(loss.start)
        prior = evidence_penalty(self._rest_priors(loss, rests), loss.start, local)
        loss.prior, own = prior, slice(len(self.precision))
        old = self.replay.form.entries[self.free][own]
        leak = self.asked_leak or _likeliest_leak(loss, self.precision, old)
        prior.matrix[own, own], prior.centre[own] = leak * self.precision, old  # type: ignore[index]
        return replace(self, loss=loss, leak=leak)

    def _rests(self) -> tuple[Array | None, Array | None]:
        """For a bump test, the equilibria under the first inputs and how they move with the entries."""
        replay, form = self.replay, self.form
        if replay.model.horizon or not replay.is_bump_test or not form.sizes[0]:
            return None, None
        u, scale = replay.inputs(form.entries)[replay.data.starts], spread_of(replay.typical)
        rests = newton(form.program, self.states, u, scale, ~form.integrating)[0]
        return rests, equilibrium_slopes(form, rests, u, ~form.integrating, scale)

    def _rest_priors(self, loss: PredictionError, rests: Array | None) -> list[Prior]:
        """A free initial state would absorb an early step."""
        replay, free = self.replay, self.replay.free_states
        if rests is None or not (moving := ~self.form.integrating[free]).any():
            return []
        places = np.arange(loss.state_part.start, loss.state_part.stop).reshape(len(rests), -1)[:, moving]
        return equilibrium_priors(
            replay.data, places, rests[:, free][:, moving], spread_of(replay.typical)[free][moving]
        )

    def at(self, parameters: Array) -> "Refit":
        assert self.loss is not None
        loss = self.loss
        loss.start = parameters
        return replace(self, form=loss.form(parameters), states=loss.states(parameters), noise=loss.noise(parameters))

    def _stage(self, scales: Array | None = None) -> tuple["Refit", float]:
        """Some steps of training, and the log-likelihood that they gained."""
        posed = self.problem(scales)
        assert posed.loss is not None
        before = posed.loss.linearise(posed.loss.start).cost
        outcome = posed.loss.train(Training(STAGE, 0.5 / self.replay.data.counts.sum(), damping=1e-6)).outcome
        return posed.at(outcome.parameters), before - outcome.cost

    def _converged(self, scales: Array | None = None) -> "Refit":
        fit = self
        for _ in range(_MOST_STAGES):
            fit, gain = fit._stage(scales)
            if not gain > max(len(self.precision), 4):
                break
        return fit

    def trained(self) -> "Refit":
        """First under the old noise model, since a new one would take a change of the plant for a disturbance."""
        self.errors  # noqa: B018  (it refuses a run that overflows)
        return self._converged(self.replay.deviations).with_noise()._converged()

    def as_output_error(self) -> "Refit | None":
        """Trained on the free run alone, if that gains more than chance. Whitening harms a structure that is wrong."""
        if not self.noise_order:
            return None
        posed = replace(self.levelled(), noise=None, noise_order=0).problem()
        assert posed.loss is not None
        local = posed.loss.linearise(posed.loss.start)
        covariance = inverse(local.matrix)
        freedom = (covariance * posed.loss.information().matrix).sum()
        gain = local.gradient @ covariance @ local.gradient / 2
        return posed._converged() if gain > price(self.replay.data) * freedom else None

    def levelled(self) -> "Refit":
        """A slow disturbance has no level of its own, so the plant takes the mean."""
        return replace(self, form=self.form.raised(-self.errors.sum(axis=0) / self.replay.data.counts))

    def model(self) -> DynamicModel:
        """With its noise model and covariance. The old scores, notes and rivals are gone."""
        assert self.loss is not None
        old, data, count = self.replay.model, self.replay.data, len(self.precision)
        noisy, plant = self if self.noise is not None else self.with_noise(), without_gains(self.form)
        errors = self.errors
        parameters = white_noise(len(old.outputs)) if noisy.noise is None else noisy.noise
        gains = old.noise_model.gains if old.noise_model and self.replay.is_predictor else None
        noise = NoiseModel(coefficients(parameters), self._size(noisy._whitened(errors)), gains)
        covariance = inverse(self.loss.linearise(self.loss.start).matrix)[:count, :count]
        factor = np.zeros((count, plant.n_trainable))
        jitter = np.diag(1e-12 * covariance.diagonal() + 1e-300)
        factor[:, self.free[: plant.n_trainable]] = np.linalg.cholesky(covariance + jitter).T
        model = old.perturbed(plant.entries - old.form.entries)
        return model.replace(
            typical_states=self._typical(model.typical_states),
            noise=self._size(errors),
            noise_model=None if old.horizon and gains is None else noise,
            uncertainty=Covariance(factor, excited_bands(data)),
            scores=(),
            comparisons=(),
            notes=(),
        )

    def _typical(self, old: Array) -> Array:
        """Every other one is from the new run. The first, which is the most central, stays."""
        u, starts, typical = self.replay.inputs(self.form.entries), self.replay.data.starts, old.copy()
        states = self.form.program.run(u, self.states[0], restarts=(starts, self.states), keep_states=True).states
        typical[1::2, : states.shape[1]] = states[np.linspace(0, len(u) - 1, len(old) // 2).astype(int)]
        return typical


def _levels(form: Form) -> Array:
    """The entry that sets each output's level, if there is one.

    These are left free. An offset is the commonest change, and the old covariance would spread it over the dynamics.
    """
    if isinstance(form, Narx) and form.offset is not None:
        return form.places(form.offset)
    return np.flatnonzero(form.raised(np.ones(form.sizes[2])).entries != form.entries)


def _likeliest_leak(loss: PredictionError, precision: Array, old: Array) -> float:
    """The leak with the highest evidence in the linearised problem, once the states and the noise have adjusted."""
    local, own, rest = loss.linearise(loss.start), slice(len(old)), slice(len(old), None)
    if not (len(old) and np.isfinite(local.matrix.sum())):
        return 1.0
    others = local.matrix[rest, rest]
    through = local.matrix[own, rest] @ (inverse(others) if others.size else others)
    matrix = local.matrix[own, own] - through @ local.matrix[rest, own]
    gradient = local.gradient[own] - through @ local.gradient[rest] + matrix @ (old - loss.start[own])
    root = np.linalg.inv(np.linalg.cholesky(precision + np.diag(1e-12 * precision.diagonal())))
    strengths, directions = np.linalg.eigh(root @ matrix @ root.T)
    strengths, pulls = np.maximum(strengths, 0)[:, None], (directions.T @ root @ gradient)[:, None]
    evidence = (pulls**2 / (strengths + _LEAKS) - np.log1p(strengths / _LEAKS)).sum(axis=0)
    return float(_LEAKS[evidence.argmax()])
