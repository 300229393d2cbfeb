"""Which noise model a candidate gets: its order, and whether it has a trend."""

import functools

import numpy as np

from knotwork.dynamics.estimate.pem import CHANCE, STAGE, Candidate, advantage, estimate, price
from knotwork.dynamics.structures.noise import white_noise
from knotwork.dynamics.structures.predictor import Predictor
from knotwork.values import Array


def with_best_noise(candidate: Candidate) -> Candidate:
    """With white errors or a noise model of order 1 or 2, whichever its errors call for."""
    orders = (0, 1) if candidate.redundancy == 1 and len(candidate.data) < 100 else (0, 1, 2)
    options = [candidate if order == candidate.noise_order else candidate.with_noise(order) for order in orders]
    best = functools.reduce(lambda best, each: each if advantage(each, best) > 0 else best, options)
    return best if best is candidate else estimate(best)


def with_best_trend(candidate: Candidate) -> Candidate:
    """With a trend in the disturbance only if that is better by more than chance. An integrator's bias is one."""
    if candidate.is_exact.all() or (candidate.form.integrating.any() and not candidate.has_trend):
        return candidate
    other = estimate(candidate.with_trend(not candidate.has_trend), STAGE)
    return estimate(other) if advantage(other, candidate) > (-CHANCE if candidate.has_trend else CHANCE) else candidate


def disturbance_of(candidate: Candidate) -> tuple[Array, Array]:
    """The noise model that predicts, and its errors' deviations. An output is white unless it is clearly not."""
    parameters = white_noise(len(candidate.errors))
    if candidate.has_trend:  # A prediction follows a trend as it does any drift, by a pole near one.
        candidate = candidate.with_trend(False).with_noise(candidate.noise_order)
    noisy = candidate if candidate.noise_order or isinstance(candidate.form, Predictor) else candidate.with_noise(2)
    if noisy.noise is None:
        return parameters, noisy.deviations
    gains = noisy.data.counts * np.log(noisy.errors / noisy.deviations)
    is_coloured = gains > 2 * noisy.noise_order * price(noisy.data)
    parameters[is_coloured] = noisy.noise[is_coloured]
    return parameters, np.where(is_coloured, noisy.deviations, noisy.errors)
