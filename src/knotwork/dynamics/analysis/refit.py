"""The same structure, trained on new records and leaking towards the old model.

    cost = (prediction errors / their deviation)**2 / 2  +  leak * (entries - old)' C^-1 (entries - old) / 2

C is the old covariance, so a leak of one pools the old rows with the new. After a real change that would stop halfway,
so by default the evidence sets the leak. Whatever the new rows say nothing of stays as it was, at any leak.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from knotwork.dynamics.analysis.initial_state import spread_of
from knotwork.dynamics.analysis.replay import Replay
from knotwork.dynamics.estimate.covariance import covariance_factor, excited_bands
from knotwork.dynamics.estimate.equilibrium import equilibrium_slopes, newton
from knotwork.dynamics.estimate.noise_order import disturbance_of, with_best_noise, with_best_trend
from knotwork.dynamics.estimate.pem import STAGE, Candidate, equilibrium_priors, estimate, price
from knotwork.dynamics.estimate.prediction_error import PredictionError
from knotwork.dynamics.estimate.priors import evidence_penalty, inverse
from knotwork.dynamics.model import Covariance, DynamicModel, NoiseModel
from knotwork.dynamics.structures.form import Form
from knotwork.dynamics.structures.narx import Narx
from knotwork.dynamics.structures.noise import coefficients
from knotwork.dynamics.structures.predictor import without_gains
from knotwork.errors import SimulationError
from knotwork.training.levenberg_marquardt import Problem
from knotwork.values import Array

_LEAKS = np.geomspace(1, 1e-12, 49)
_GUESSED_ERROR = 0.1
"""Without a covariance, each entry is taken to be known to this share of itself."""
_SHRINKAGE = 1e-2
"""A covariance that was cut down to a few directions gets this share of its diagonal, which frees the others."""


@dataclass(frozen=True, eq=False)
class Refit:
    """Makes the loss of a refit, and trains on it."""

    replay: Replay
    free: Array
    precision: Array
    """Of the old model's free entries."""
    asked_leak: float | None
    scales: Array | None = None
    """Of the prediction errors, if they are not to be estimated."""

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
        return Refit(replay, free, precision, leak)

    def __call__(self, fit: Candidate, penalties: Sequence[Problem]) -> PredictionError:
        return self.loss_and_leak(fit, penalties)[0]

    def loss_and_leak(self, fit: Candidate, penalties: Sequence[Problem] = ()) -> tuple[PredictionError, float]:
        replay, moving = self.replay, ~fit.form.integrating
        scales = fit.deviations * math.sqrt(fit.redundancy) if self.scales is None else self.scales
        if replay.model.horizon or not replay.is_bump_test or not (moving & replay.free_states).any():
            loss, priors = replay.loss(fit, scales, self.free), []
        else:
            # A free initial state would absorb an early step.
            u, spread, drawn = fit.u[fit.data.starts], spread_of(replay.typical), moving & replay.free_states
            rests = newton(fit.form.program, fit.states, u, spread, moving)[0]
            loss = replay.loss(fit, scales, self.free, equilibrium_slopes(fit.form, rests, u, moving, spread))
            places = np.arange(loss.state_part.start, loss.state_part.stop).reshape(len(rests), -1)
            priors = equilibrium_priors(fit.data, places[:, drawn[replay.free_states]], rests[:, drawn], spread[drawn])
        loss.prior = prior = evidence_penalty(priors, loss.start, loss.linearise(loss.start))
        own = slice(len(self.precision))
        old = replay.form.entries[self.free][own]
        leak = self.asked_leak or _likeliest_leak(loss, self.precision, old)
        prior.matrix[own, own], prior.centre[own] = leak * self.precision, old  # type: ignore[index]
        loss.penalties, loss.damping = penalties, 1e-6
        return loss, leak

    def trained(self) -> Candidate:
        """First under the old noise model, since a new one would take a change of the plant for a disturbance."""
        fit = replace(self.replay.fit, objective=replace(self, scales=self.replay.deviations))
        if not fit.is_finite:
            raise SimulationError("the model overflows on these records, so it cannot be refitted; identify it afresh")
        fit = estimate(fit, 5 * STAGE)
        fit = replace(fit.levelled().with_noise(0), objective=self)
        if self.replay.is_predictor:
            return estimate(fit, 5 * STAGE)
        noisy = with_best_noise(fit)
        return with_best_trend(estimate(fit) if noisy is fit else noisy)

    def as_output_error(self, fit: Candidate) -> Candidate | None:
        """Trained on the free run alone, if that gains more than chance. Whitening harms a structure that is wrong."""
        if not fit.noise_order or (fit.has_trend and fit.is_white):
            return None
        plain = fit.levelled().with_noise(0)
        loss = plain.loss()
        local = loss.linearise(loss.start)
        covariance = inverse(local.matrix)
        freedom = (covariance * loss.information().matrix).sum()
        gain = local.gradient @ covariance @ local.gradient / 2
        return estimate(plain, 5 * STAGE) if gain > price(fit.data) * freedom else None

    def model(self, fit: Candidate) -> DynamicModel:
        """With its noise model and covariance. The old scores, notes and rivals are gone."""
        old, plant = self.replay.model, without_gains(fit.form)
        parameters, deviations = disturbance_of(fit)
        gains = old.noise_model.gains if old.noise_model and self.replay.is_predictor else None
        factor = covariance_factor(fit, fit.is_white)[:, : plant.n_trainable].copy()
        model = old.perturbed(plant.entries - old.form.entries)
        # Every other typical state is from the new run. The first, which is the most central, stays.
        typical = model.typical_states.copy()
        rows = np.linspace(0, len(fit.data) - 1, len(typical) // 2).astype(int)
        typical[1::2, : plant.sizes[0]] = fit.trajectory[rows]
        return model.replace(
            typical_states=typical,
            noise=fit.errors,
            noise_model=None
            if old.horizon and gains is None
            else NoiseModel(coefficients(parameters), deviations, gains),
            uncertainty=Covariance(factor, excited_bands(fit.data)),
            scores=(),
            comparisons=(),
            notes=(),
        )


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
