"""The covariance of a candidate's parameters, and the band of frequencies that each input excited."""

import numpy as np
from scipy import fft

from knotwork.dynamics.estimate.data import Dataset
from knotwork.dynamics.estimate.pem import Candidate, by_output
from knotwork.dynamics.estimate.prediction_error import PredictionError
from knotwork.dynamics.estimate.priors import inverse
from knotwork.values import Array

MOST_DIRECTIONS = 48
"""A larger factor is cut down to so many random mixes of its rows."""
_BLOCKS = 24
_MEMORY_SHIFTS = np.arange(-2, 5) * np.log(1.8) / 2
"""Of the noise model's first parameter. Each step makes a slow disturbance last 1.8 times as long."""
_NEGLIGIBLE = 12.0


def covariance_factor(candidate: Candidate, is_adequate: bool) -> Array:
    """[direction, entry]: F, where F'F is the covariance of the entries, from the Gauss-Newton matrix.

    That holds only for an adequate model. For any other it is widened wherever the gradients of separate blocks of the
    record scatter more than it expects, which is the sandwich estimate.
    """
    form, parts = candidate.form, by_output(candidate)
    if len(parts) == 1:
        factor = _factor(candidate, is_adequate)
    else:
        # Each chain keeps its own arrays, which tells where its entries lie among the whole's.
        entries = np.eye(form.n_trainable)
        factor = np.vstack(
            [_factor(each, is_adequate) @ entries[form.places(*each.form.trainable())] for each in parts]
        )
    if len(factor) <= MOST_DIRECTIONS:
        return factor
    mixes = np.linalg.qr(np.random.default_rng(0).normal(size=(len(factor), MOST_DIRECTIONS)))[0]
    return np.sqrt(len(factor) / MOST_DIRECTIONS) * mixes.T @ factor


def _factor(candidate: Candidate, is_adequate: bool) -> Array:
    loss = candidate.loss()
    local = loss.linearise(loss.start)
    if not np.isfinite(local.cost + local.matrix.sum()):
        return np.zeros((0, candidate.form.n_trainable))
    factor = _root(_over_memories(candidate, loss) if is_adequate and candidate.noise_order else inverse(local.matrix))
    if not is_adequate:
        errors, gradients = loss.residuals(loss.start), np.zeros((_BLOCKS, len(loss.start)))
        blocks = np.eye(_BLOCKS)[np.arange(len(errors)) * _BLOCKS // len(errors)]
        for places, rows, jacobian in loss.jacobians(loss.start):
            gradients[:, places] += blocks[rows].T @ np.einsum("no,now->nw", errors[rows], jacobian)
        _, sizes, directions = np.linalg.svd(gradients @ factor.T, full_matrices=False)
        factor = factor + directions.T @ (np.maximum(sizes - 1, 0)[:, None] * directions @ factor)
    own = factor[:, : loss.state_part.start]
    return _root(own.T @ own) @ loss.by_parameters(np.eye(candidate.form.n_trainable))[:, : own.shape[1]].T


def _over_memories(candidate: Candidate, loss: PredictionError) -> Array:
    """The covariance, averaged over how long the disturbance may last.

    A fit absorbs the slowest part of a disturbance, which then seems to pass sooner than it does. The restricted
    likelihood allows for that, and weighs each memory here.
    """
    plant, poles = np.arange(loss.state_part.stop), slice(loss.state_part.stop, None, 2 * candidate.noise_order)
    others = np.delete(np.arange(len(loss.start)), poles)
    costs, covariances = [], []
    for shift in _MEMORY_SHIFTS:
        point = loss.start.copy()
        point[poles] += shift
        local, covariance = loss.linearise(point), np.zeros((len(point), len(point)))
        covariance[np.ix_(others, others)] = inverse(local.matrix[np.ix_(others, others)])
        step = covariance @ local.gradient
        volume = np.linalg.slogdet(local.matrix[np.ix_(plant, plant)])[1]
        prior = np.log(np.cosh(point[poles])).sum()  # The arcsine law, which is usual for a pole.
        costs.append(local.cost - local.gradient @ step / 2 + volume / 2 + prior)
        covariances.append(covariance + np.outer(step, step))
        if not costs[-1] < min(costs) + _NEGLIGIBLE:
            break
    weights = np.nan_to_num(np.exp(np.min(costs) - np.array(costs)))
    return np.average(covariances, axis=0, weights=weights) if weights.any() else covariances[-1]


def _root(covariance: Array) -> Array:
    scale = np.sqrt(np.maximum(covariance.diagonal(), 1e-300))
    values, vectors = np.linalg.eigh(covariance / scale / scale[:, None])
    return (vectors * np.sqrt(np.maximum(values, 0))).T * scale


def excited_bands(data: Dataset) -> Array:
    """[input, 2]: the frequencies below which 1% and 99% of each input's power lie, in the longest experiment."""
    u = max(data.experiments, key=len).u[:100_000]
    window = np.hanning(len(u) + 2)[1:-1, None]
    power = np.abs(fft.rfft((u - (u * window).sum(axis=0) / window.sum()) * window, axis=0)) ** 2 + 1e-300
    shares = power.cumsum(axis=0) / power.sum(axis=0)
    return np.array([(shares >= level).argmax(axis=0) for level in (0.01, 0.99)]).T / len(u)
