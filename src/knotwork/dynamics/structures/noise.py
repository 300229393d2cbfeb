"""The noise model H: each output's disturbance is an ARMA process of order two at most, and perhaps a trend.

    disturbance[n] = h1 s[n-1] + h2 s[n-2] + e[n] + slope * n,    s[n] = d1 s[n-1] + d2 s[n-2] + e[n]

A Kalman filter from the stationary covariance turns disturbances into white errors. It scales the first few, and those
after a gap, by their true variance, so the likelihood is exact. The parameters are the inverse hyperbolic tangents of
the partial autocorrelations of the two polynomials, which keeps H and its inverse stable. A pole at the bound is a unit
root to all intents: drift, or the error of an integrator's rate.

Each piece of record has a slope of its own, about its middle row, which a second stage of the filter estimates. The
fifth parameter is the deviation of the slope's prior, in deviations of e. It is not trained, and zero means none.
"""

import math

import numpy as np

from knotwork.graph.compiled import kernel
from knotwork.training.levenberg_marquardt import Problem, Quadratic, Training, minimise
from knotwork.values import Array

BOUNDS = np.array([5.5, 4.0, 5.5, 4.0])
"""Of the parameters: autoregressive and moving average at lag one, then at lag two."""
LEAST_STATIC_GAIN = 0.25
_STEP = 1e-4
_STARTS = np.arctanh([[0.3, 0, 0, 0], [0.9, 0.5, 0, 0], [0.98, 0.85, 0, 0], [0.99, 0, 0, 0], [0.999, -0.5, 0, 0]])
_SECOND_STARTS = np.arctanh([[0.9, 0, -0.5, 0], [0.999, 0, -0.9, 0], [0.5, 0, -0.9, 0], [0.999, 0.9, -0.85, -0.4]])


def white_noise(n_outputs: int) -> Array:
    """The parameters of H = 1."""
    return np.zeros((n_outputs, 5))


def coefficients(parameters: Array) -> Array:
    """[output, 6]: d1, d2, h1, h2, then the variance of s and its covariance at lag one."""
    found, partials = np.empty((len(parameters), 6)), np.tanh(parameters[:, :4]).tolist()
    for row, (first, first_average, second, second_average) in zip(found, partials, strict=True):
        d1, variance = first * (1 - second), 1 / ((1 - first**2) * (1 - second**2))
        row[:] = d1, second, d1 - first_average * (1 - second_average), second - second_average, variance, first
    found[:, 5] *= found[:, 4]
    return found


def with_static_gain(parameters: Array) -> Array:
    """[output, 2 or 4]: the parameters, with the first moving average lowered until H(1) is large enough.

    Fitting a level and a gain takes the slowest part out of white errors, which then look differenced. A noise model
    that believed it would sum every later error of the plant's model, and would promise too exact a gain.
    """
    factors = 1 - np.tanh(parameters)
    least = LEAST_STATIC_GAIN * factors[:, ::2].prod(axis=1) / factors[:, 3:].prod(axis=1)
    limited = parameters.copy()
    limited[:, 1] = np.minimum(parameters[:, 1], np.arctanh(1 - np.minimum(least, 1.99)))
    return limited


@kernel
def _fill_gains(model: Array, known: Array, fresh: Array, gains: Array, logarithms: Array) -> None:
    for output in range(len(model)):
        d1, d2, h1, h2 = model[output, 0], model[output, 1], model[output, 2], model[output, 3]
        p11 = p12 = p22 = total = 0.0
        for row in range(len(known)):
            if fresh[row]:
                p11, p12, p22 = model[output, 4], model[output, 5], model[output, 4]
            k1, k2, root = 0.0, 0.0, 0.0
            if known[row, output] and p11 + p22 < 1e-12:
                k1, root = 1.0, 1.0
            else:
                g1, g2 = p11 * h1 + p12 * h2, p12 * h1 + p22 * h2
                variance = max(1 + h1 * g1 + h2 * g2, 1.0)
                if known[row, output]:
                    k1, k2, root = (1 + d1 * g1 + d2 * g2) / variance, g1 / variance, 1 / math.sqrt(variance)
                    total += math.log(variance)
                p11, p12, p22 = (
                    1 + d1 * d1 * p11 + 2 * d1 * d2 * p12 + d2 * d2 * p22 - k1 * k1 * variance,
                    d1 * p11 + d2 * p12 - k1 * k2 * variance,
                    p11 - k2 * k2 * variance,
                )
            gains[row, output, 0], gains[row, output, 1], gains[row, output, 2] = k1, k2, root
        logarithms[output] = total


@kernel
def _whiten(model: Array, gains: Array, fresh: Array, factors: Array, memory: Array, values: Array) -> None:
    for row in range(len(values)):
        for output in range(len(model)):
            d1, d2, h1, h2 = model[output, 0], model[output, 1], model[output, 2], model[output, 3]
            k1, k2, root = gains[row, output, 0], gains[row, output, 1], gains[row, output, 2] * factors[output]
            newer, older, here = memory[0, output], memory[1, output], values[row, output]
            if fresh[row]:
                for column in range(len(here)):
                    newer[column] = older[column] = 0.0
            for column in range(len(here)):
                s1, s2 = newer[column], older[column]
                # The tiny constant keeps a decaying memory from turning subnormal and slow.
                error = here[column] - h1 * s1 - h2 * s2 + 1e-150
                newer[column], older[column] = d1 * s1 + d2 * s2 + k1 * error, s1 + k2 * error
                here[column] = error * root


@kernel
def _fill_trend_gains(ramps: Array, fresh: Array, priors: Array, gains: Array, logarithms: Array) -> None:
    """Recursive least squares on the whitened ramps. `gains` is [row, output, 3]: the ramp, the gain and the scale."""
    for output in range(len(priors)):
        slope_variance = 0.0
        for row in range(len(ramps)):
            if fresh[row]:
                slope_variance = priors[output] ** 2
            ramp = ramps[row, output]
            variance = 1 + ramp * ramp * slope_variance
            slope_variance /= variance
            own = gains[row, output]
            own[0], own[1], own[2] = ramp, ramp * slope_variance, 1 / math.sqrt(variance)
            logarithms[output] += math.log(variance)


@kernel
def _detrend(gains: Array, fresh: Array, slopes: Array, values: Array) -> None:
    for row in range(len(values)):
        for output in range(len(slopes)):
            ramp, gain, root = gains[row, output, 0], gains[row, output, 1], gains[row, output, 2]
            for column in range(values.shape[2]):
                slope = 0.0 if fresh[row] else slopes[output, column]
                error = values[row, output, column] - ramp * slope
                slopes[output, column] = slope + gain * error
                values[row, output, column] = error * root


class Whitener:
    """The filter H^-1 on given rows. `known` is [row, output], and `fresh` marks the rows that start a piece.

    Errors are divided by `scales`, and multiplied by the geometric mean of their deviations. Least squares then
    maximises the exact likelihood.
    """

    def __init__(self, parameters: Array, known: Array, fresh: Array, scales: Array | float = 1.0) -> None:
        self._model, self._fresh = coefficients(parameters), fresh
        self._gains, logarithms = np.empty((*known.shape, 3)), np.empty(len(parameters))
        _fill_gains(self._model, known, fresh, self._gains, logarithms)
        self._factors, self._trend_gains = np.ones(len(parameters)), None
        if parameters[:, 4].any():
            lengths = np.diff(np.flatnonzero(fresh), append=len(fresh))
            times = np.concatenate([np.arange(length) - (length - 1) / 2 for length in lengths])
            ramps = self(np.repeat(times[:, None], len(parameters), axis=1))
            self._trend_gains = np.empty(self._gains.shape)
            _fill_trend_gains(ramps, fresh, parameters[:, 4].copy(), self._trend_gains, logarithms)
        self._factors = np.exp(logarithms / (2 * np.maximum(np.count_nonzero(known, axis=0), 1))) / scales

    def __call__(self, errors: Array) -> Array:
        """For errors [row, output] or [row, output, column] on all rows."""
        values = np.array(errors.reshape(*self._gains.shape[:2], -1), order="C")
        self.in_place(values, slice(None), np.zeros((3, *values.shape[1:])))
        return values.reshape(errors.shape)

    def in_place(self, values: Array, rows: slice, memory: Array) -> None:
        """For one chunk of rows. `memory` is [3, output, column], and carries the filter's state to the next."""
        _whiten(self._model, self._gains[rows], self._fresh[rows], self._factors, memory, values)
        if self._trend_gains is not None:
            _detrend(self._trend_gains[rows], self._fresh[rows], memory[2], values)


def noise_slopes(parameters: Array, count: int, errors: Array, white: Array, *rows: Array) -> Array:
    """[row, output, parameter]: how `white = Whitener(parameters, *rows)(errors)` moves with its first parameters."""
    moved = [Whitener(parameters + step, *rows)(errors) for step in _STEP * np.eye(count, 5)]
    return (np.stack(moved, axis=2) - white[:, :, None]) / _STEP


class _Likelihood(Problem):
    def __init__(self, errors: Array, known: Array, fresh: Array, given: Array) -> None:
        self._errors, self._rows, self._given = errors, (known, fresh), given

    def cost(self, parameters: Array) -> float:
        self._complete = np.append(parameters, self._given[len(parameters) :])[None]
        self._white = Whitener(self._complete, *self._rows)(self._errors)
        return float(np.vdot(self._white, self._white)) / 2

    def linearise(self, parameters: Array) -> Quadratic:
        slopes = noise_slopes(self._complete, len(parameters), self._errors, self._white, *self._rows)
        return Quadratic.of(self._white[:, 0], slopes[:, 0])

    def repair(self, trial: Array, current: Array) -> Array:
        return with_static_gain(trial[None])[0]


def fit_noise(errors: Array, known: Array, fresh: Array, order: int, start: Array | None = None) -> Array:
    """The likeliest parameters of an order for each output's errors. The trends stay as the start has them."""
    found, count = white_noise(errors.shape[1]), 2 * order
    if start is not None:
        found[:, 4] = start[:, 4]
    for output, row in enumerate(found):
        problem = _Likelihood(errors[:, [output]], np.ascontiguousarray(known[:, [output]]), fresh, row)
        starts = [*_STARTS, *(_SECOND_STARTS if order > 1 else ()), *(() if start is None else start[[output]])]
        first = min((each[:count] for each in starts), key=problem.cost)
        settings = Training(max_iterations=15, tolerance=0.2 / len(errors), damping=1e-3)
        row[:count] = minimise(problem, first, settings, bounds=(-BOUNDS[:count], BOUNDS[:count])).parameters
    return found
