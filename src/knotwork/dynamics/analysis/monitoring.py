"""Whether a model still fits new records: a generalised likelihood ratio test for a change at an unknown row.

From some row on, the errors are regressed on the signals that a change would add to the output, behind the model's
noise filter. An offset adds a constant, a gain adds the response to its input, and the dynamics add the response's
quick parts. Three things are allowed for and raise no alarm: each piece's initial state, the model's own uncertainty,
and a change too small to matter, which a long record would otherwise always show.

That test counts whatever its best change leaves as noise, so a misfit of another shape could hide itself. The size of
the errors is therefore tested too, over every stretch of rows.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.special import chdtri, logsumexp

from knotwork.dynamics.analysis.replay import Replay
from knotwork.dynamics.estimate.dead_time import first_order
from knotwork.dynamics.estimate.priors import inverse
from knotwork.dynamics.records import turning_time
from knotwork.dynamics.structures.noise import Whitener, coefficients, fit_noise, white_noise
from knotwork.errors import SimulationError
from knotwork.training.correlation import correlation_time
from knotwork.values import Array

CHANCE = 2e-4
"""That one hypothesis at one row passes its threshold on an unchanged plant."""
GAIN_CHANCE = 0.04
"""That the test of the gains alone does so, over all rows. It gets most false alarms, as a gain upsets a loop."""
SMALL_SHARE, SMALL_OFFSET = 0.02, 0.5
"""A share of the response, and a multiple of the free run's error. Two to four times these can raise an alarm."""
NOISIER = 2.0
"""Errors that no such change explains raise an alarm at this many times their size in training."""
SIMPLER = 0.8
"""The simplest cause is named that explains this share of what the fullest does."""
WILD = 6.0
"""A lone measurement that lies so many deviations from its neighbours says nothing of the plant."""
_LAGS = np.array([1, 1 / 4])
"""Of the time in which the output turns. The response's quick parts are what these lags would take off it."""
_GRID, _LEAST_ROWS, _SHORTEST_STRETCH = 24, 8, 40


class Change(NamedTuple):
    """The likeliest change in one output, whether or not it is more than chance."""

    cause: str
    """"offset", "gain", "dynamics" or "noise"."""
    row: int
    """Among the replay's rows."""
    size: float
    """The offset in the output's unit, the gain's relative change, or else the errors' size over that in training."""
    source: int | None
    """The input whose gain it is."""
    score: float
    """The test statistic over its threshold."""
    last: int | None = None
    """The last row of a misfit that has ended."""


class _Fit(NamedTuple):
    explained: float
    coefficients: Array
    covariance: Array
    """For errors of the size that they had in training."""

    def statistic(self, small: Array, variance: float, first: int = 0) -> float:
        """The coefficients from `first` on, against their covariance plus that of a change too small to matter."""
        allowed, tested = variance * self.covariance + np.diag(small**2), self.coefficients[first:]
        return float(tested @ np.linalg.solve(allowed[first:, first:], tested))


class _Hypothesis(NamedTuple):
    cause: str
    columns: list[int]
    source: int | None = None

    def score(self, fit: _Fit, small: Array, variance: float) -> float:
        return fit.statistic(small[self.columns], variance) / chdtri(len(self.columns), CHANCE)


def changes_in(replay: Replay) -> list[Change]:
    """One for each output."""
    model, form = replay.model, replay.form
    outputs = replay.fit.outputs
    if not np.abs(outputs).max() < 1e100:
        raise SimulationError("the model overflows on these records, so it does not fit them")
    count = model.form.n_trainable
    factor = np.zeros((0, count)) if model.uncertainty is None else model.uncertainty.factor
    free = np.append(factor.any(axis=0), np.zeros(form.n_trainable - count, bool))
    loss, width = replay.loss(replay.fit.with_noise(0), np.ones(len(model.outputs)), free), int(free.sum())
    slopes = np.concatenate(
        [
            np.concatenate([part[:, :, :width] @ factor[:, free[:count]].T, part[:, :, width:]], axis=2)
            for _, _, part in loss.jacobians(loss.start)
        ]
    )
    responses = [outputs - _with_input_held(replay, at) for at in range(len(model.inputs))]
    offsets, changes = _offset_errors(replay, outputs), []
    for at in range(len(model.outputs)):
        test = _Test(replay, at, outputs[:, at], *np.hsplit(slopes[:, at], [len(factor)]))
        changes.append(test.likeliest(offsets[:, at], [each[:, at] for each in responses]))
    return changes


def _offset_errors(replay: Replay, outputs: Array) -> Array:
    """What an offset of one adds to the errors. A predictor follows the measurements, and so a part of it."""
    data, step = replay.data, replay.deviations
    if not replay.is_predictor:
        return np.ones(outputs.shape)
    raised = replace(data, experiments=tuple(replace(each, y=each.y + step) for each in data.experiments))
    return 1 - (replace(replay.fit, data=raised).outputs - outputs) / step


def _with_input_held(replay: Replay, source: int) -> Array:
    data = replay.data
    held = np.arange(data.u.shape[1]) == source
    experiments = tuple(replace(each, u=np.where(held, data.u.mean(axis=0), each.u)) for each in data.experiments)
    return replace(replay.fit, data=replace(data, experiments=experiments)).outputs


class _Test:
    """One output's errors, with their slopes along the model's uncertainty and along each piece's initial state."""

    def __init__(self, replay: Replay, output: int, level: Array, uncertain: Array, initial: Array) -> None:
        model, data = replay.model, replay.data
        self.data, self.error, errors = data, float(model.noise[output]), data.y[:, output] - level
        self._level = level
        self.known = _without_wild(data.measured[:, output], errors, level, self.error)
        rows, own = (self.known[:, None].copy(), data.fresh), replay.noise
        if own is None and not replay.is_predictor:
            # The record's own errors must serve, though that takes a part of any change for noise.
            levels = np.column_stack([self.known, initial])
            left = errors * self.known - levels @ np.linalg.lstsq(levels, errors * self.known)[0]
            noise = fit_noise(left[:, None], *rows, 1)
        else:
            noise = white_noise(1) if own is None else own[[output]]
        self._whitener, self._scale = Whitener(noise, *rows), 1.0
        self._scale = replay.deviations[output] * self._inflation(noise)
        self._deviation = replay.deviations[output]
        self._unfiltered = errors / self._deviation
        edges = np.append(data.starts, len(data))
        self._pieces = list(map(slice, edges[:-1], edges[1:]))
        white = self._white(initial)
        self._bases = [_basis(white[piece]) for piece in self._pieces]
        self._uncertain = self._clean(uncertain)
        self._shrinking = np.linalg.inv(self._uncertain.T @ self._uncertain + np.eye(uncertain.shape[1]))
        self.errors = self._clean(errors[:, None])[:, 0]

    def _inflation(self, noise: Array) -> float:
        """The factor that the whitener adds for the sake of the likelihood. It shows in the first measured row."""
        _, _, h1, h2, variance, covariance = coefficients(noise)[0]
        first = self._white(np.ones((len(self.data), 1)))[self.known.argmax(), 0]
        return float(first * math.sqrt(1 + (h1 * h1 + h2 * h2) * variance + 2 * h1 * h2 * covariance))

    def _white(self, signals: Array) -> Array:
        return self._whitener(signals[:, None])[:, 0] / self._scale if signals.size else signals

    def _clean(self, signals: Array) -> Array:
        """[row, signal]: whitened, and less what the initial states could explain."""
        white = self._white(signals)
        for piece, basis in zip(self._pieces, self._bases, strict=True):
            white[piece] -= basis @ (basis.T @ white[piece])
        return white

    def _sums(self, signals: Array, row: int) -> tuple[Array, Array]:
        """The signals from a row on with the errors last, and their products once the model has had its share."""
        columns = np.column_stack([self._clean(signals * (np.arange(len(signals)) >= row)[:, None]), self.errors])
        shared = self._uncertain.T @ columns
        return columns, columns.T @ columns - shared.T @ self._shrinking @ shared

    def likeliest(self, offset: Array, responses: list[Array]) -> Change:
        signals, small, hypotheses = self._signals(self._level, offset, responses)
        fits: dict[int, list[_Fit]] = {}

        def search(rows: Array) -> None:
            for row in set(rows.astype(int).tolist()) - set(fits):
                sums = self._sums(signals, row)[1]
                fits[row] = [_fitted(sums, each.columns) for each in hypotheses]

        def best(place: int) -> int:
            return max(fits, key=lambda row: fits[row][place].explained)

        measured = np.flatnonzero(self.known)
        last = int(measured[-min(_LEAST_ROWS, len(measured) // 3)])
        # Under a drifting disturbance a step shows in one row alone, which a grid would miss.
        search(np.append(np.linspace(0, last, _GRID), np.argsort(-np.abs(self.errors[: last + 1]))[:3]))
        spacing = last / (_GRID - 1)
        while spacing > 1:
            spacing /= 3
            search(np.clip(best(-1) + spacing * np.arange(-2, 3), 0, last).round())
        tops = [fits[best(place)][place] for place in range(len(hypotheses))]
        left = self._left(signals, best(-1), tops[-1].coefficients)
        # The test trusts the errors no more than in training, and less if they are larger or correlated.
        size = max(np.mean(left**2), np.mean(left[measured >= best(-1)] ** 2))
        variance = max(float(size) * correlation_time(left), 1.0)
        score = max(
            each.score(fit, small, variance) for row in fits.values() for each, fit in zip(hypotheses, row, strict=True)
        )
        misfit = self._largest_misfit(signals, small)
        if misfit.score > 1 and (passing := self._passing(misfit, signals, tops[-1].explained, left)):
            return passing
        score = max(score, misfit.score, _gain_score(hypotheses, fits, small, variance))
        if score <= 1 and (noisier := _noisier(left, self._unfiltered[measured], measured)).score > 1:
            return noisier
        place = _simplest(hypotheses, tops, small, variance)
        cause, _, source = hypotheses[place]
        # The first rows also set the state, so they say little of whether the change was there already.
        row = 0 if fits[0][place].explained > tops[place].explained - variance * chdtri(1, 0.01) else best(place)
        later = self.errors[measured[measured >= row]]
        size = math.sqrt(np.mean(later**2)) if cause == "dynamics" else float(fits[row][place].coefficients[-1])
        return Change(cause, row, size, source, float(score))

    def _signals(self, level: Array, offset: Array, responses: list[Array]) -> tuple[Array, Array, list[_Hypothesis]]:
        """What each change would add, the coefficients that are too small to matter, and which go together."""
        fresh = self.data.fresh
        lag = turning_time(level, 0.6, max(self.data.longest // 8, 1))
        rate = lag * np.where(fresh, 0.0, np.diff(level, prepend=0.0))
        quick = level - first_order(level, lag * _LAGS, fresh)
        acting = [at for at, each in enumerate(responses) if np.isfinite(each).all() and each.any()]
        gains = [responses[at] for at in acting] or [level - level.mean()]
        signals = np.column_stack([offset, *gains, rate, *quick])
        small = np.append(SMALL_OFFSET * self.error, np.full(signals.shape[1] - 1, SMALL_SHARE))
        hypotheses = [_Hypothesis("gain", [0, 1 + place], at) for place, at in enumerate(acting)]
        if acting[1:]:
            hypotheses.append(_Hypothesis("gain", list(range(1 + len(acting)))))
        return signals, small, [_Hypothesis("offset", [0]), *hypotheses, _Hypothesis("dynamics", [*range(len(small))])]

    def _largest_misfit(self, signals: Array, small: Array) -> Change:
        """The stretch whose errors most exceed the noise plus all the changes that are too small to matter."""
        rows, shift = np.flatnonzero(self.known), self._shrinking @ (self._uncertain.T @ self.errors)
        # Large errors would pull the model far beyond its uncertainty, and so spread to the rows that fit.
        reach = math.sqrt(chdtri(max(len(shift), 1), CHANCE))
        errors = (self.errors - self._uncertain @ shift * reach / max(np.linalg.norm(shift), reach))[rows]
        slight = 4 * small * signals
        squares = []
        for each, allowed in ((errors, self._white(slight)), (self._unfiltered[rows], slight / self._deviation)):
            squares.append(each**2 / (NOISIER**2 + (allowed[rows] ** 2).sum(axis=1)))
        # A noise model that makes the errors larger is itself at fault. The cap keeps a few rows from counting.
        width = min(_SHORTEST_STRETCH, len(rows))
        means = [np.convolve(np.minimum(each, 9.0), np.ones(width) / width, "valid") for each in squares]
        score = math.sqrt(np.min(means, axis=0).max()) / (1 + 1 / math.sqrt(width))
        start, stop = _heaviest_run(np.minimum(squares[0], 9.0) - 1)
        last = int(rows[stop - 1]) if len(rows) - stop >= width else None
        return Change("noise", int(rows[start]), math.sqrt(np.mean(errors[start:stop] ** 2)), None, score, last)

    def _passing(self, misfit: Change, signals: Array, explained: float, left: Array) -> Change | None:
        """The misfit as it stands, or as an offset that has ended, unless a lasting change explains it better."""
        half = (explained + float(left @ left) - len(left)) / 2  # Of what the errors hold beyond the noise.
        if misfit.last is not None:
            offset = signals[:, :1] * (np.arange(len(signals)) <= misfit.last)[:, None]
            fit = _fitted(self._sums(offset, misfit.row)[1], [0])
            if fit.explained > max(explained, half):
                return misfit._replace(cause="offset", size=float(fit.coefficients[0]))
        return misfit if explained < half else None

    def _left(self, signals: Array, row: int, coefficients: Array) -> Array:
        """The measured rows' errors that neither a change nor the model's uncertainty explains."""
        left = self._sums(signals, row)[0] @ np.append(-coefficients, 1.0)
        return (left - self._uncertain @ (self._shrinking @ (self._uncertain.T @ left)))[self.known]


def _gain_score(hypotheses: list[_Hypothesis], fits: dict[int, list[_Fit]], small: Array, variance: float) -> float:
    """The test of each gain alone, whose offset only places its pivot.

    The likelihood ratio is averaged over the rows. Its peak would be highest by chance where the fewest rows are left.
    """
    rows, scores = sorted(fits), [0.0]
    widths = np.diff(rows, append=rows[-1] + 1) + np.diff(rows, prepend=rows[0] - 1)
    gains = [(place, each.columns) for place, each in enumerate(hypotheses) if each.cause == "gain"]
    for place, columns in gains:
        statistics = np.array([fits[row][place].statistic(small[columns], variance, 1) for row in rows])
        mean = 2 * logsumexp(statistics / 2, b=widths / widths.sum())
        scores.append(mean / chdtri(len(columns) - 1, GAIN_CHANCE / len(gains)))
    return float(max(scores))


def _without_wild(known: Array, errors: Array, level: Array, deviation: float) -> Array:
    """The measured rows but for lone spikes. Where the model's output moves, as large an error may be one of timing."""
    rows = np.flatnonzero(known)
    gaps = np.abs(errors[rows] - ndimage.median_filter(errors[rows], 5, mode="mirror"))
    moves = ndimage.maximum_filter1d(level, 7) - ndimage.minimum_filter1d(level, 7)
    kept = known.copy()
    kept[rows] = gaps <= WILD * max(deviation, float(np.median(gaps)) / 0.6745) + moves[rows]
    return kept


def _heaviest_run(values: Array) -> tuple[int, int]:
    """The start and the stop of the run with the largest sum."""
    sums = np.append(0.0, np.cumsum(values))
    stop = 1 + int((sums[1:] - np.minimum.accumulate(sums[:-1])).argmax())
    return int(sums[:stop].argmin()), stop


def _noisier(errors: Array, unfiltered: Array, rows: Array) -> Change:
    """The last stretch whose errors are the likeliest to be larger. A median keeps a few spikes from counting."""
    squares = np.minimum(errors**2, 25.0)[::-1]
    counts = np.arange(1, len(squares) + 1)
    means = np.maximum(np.cumsum(squares) / counts, 1.0)
    count = max(int((counts * (means - 1 - np.log(means))).argmax()) + 1, min(50, len(squares)))
    # A noise model that makes the errors larger is itself at fault.
    size = float(np.median(np.abs([errors[-count:], unfiltered[-count:]]), axis=1).min() / 0.6745)
    return Change("noise", int(rows[-count]), size, None, size / NOISIER / (1 + 3 / math.sqrt(count)))


def _simplest(hypotheses: list[_Hypothesis], tops: list[_Fit], small: Array, variance: float) -> int:
    """The fullest gains something by chance, and by following a change on its way through the lags."""
    fullest = tops[-1].explained
    enough = min(SIMPLER * fullest, fullest - variance * chdtri(len(hypotheses[-1].columns), 0.01))
    passing = [place for place, top in enumerate(tops) if top.explained >= enough]
    # A gain that changes far from its pivot is mostly an offset.
    is_gain = any(
        top.statistic(small[each.columns], variance, 1) > chdtri(len(each.columns) - 1, CHANCE)
        for each, top in zip(hypotheses, tops, strict=True)
        if each.cause == "gain"
    )
    if is_gain or hypotheses[0].score(tops[0], small, variance) <= 1:
        passing = [place for place in passing if hypotheses[place].cause != "offset"]
    return min(passing, key=lambda place: (len(hypotheses[place].columns), -tops[place].explained))


def _basis(columns: Array) -> Array:
    """Orthonormal columns with the same span."""
    sizes = np.linalg.norm(columns, axis=0)
    vectors, values, _ = np.linalg.svd(columns[:, sizes > 0] / sizes[sizes > 0], full_matrices=False)
    return vectors[:, values > 1e-8]


def _fitted(sums: Array, columns: list[int]) -> _Fit:
    covariance, moments = inverse(sums[np.ix_(columns, columns)]), sums[columns, -1]
    coefficients = covariance @ moments
    return _Fit(float(coefficients @ moments), coefficients, covariance)
