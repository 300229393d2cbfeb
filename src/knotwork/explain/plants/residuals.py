"""Tests of whether a dynamic model's one-step errors still hold something predictable.

Each test correlates the errors with an earlier signal. Beside the usual two come the three higher-order tests of
Billings and Voon, and one on the squared output, which finds a missing nonlinearity in the feedback. The bands are set
for all lags of all tests together, so that a right model fails about one time in twenty at most.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from knotwork.dynamics.model import DynamicModel
from knotwork.dynamics.records import Experiment
from knotwork.errors import DataError, SettingError
from knotwork.values import Array

FALSE_ALARMS = 0.05
FEWEST_ROWS, MOST_LAGS = 30, 1_000
ROUNDING = 1e-9
"""Errors below this share of an output's spread are rounding, whatever their pattern."""


@dataclass(frozen=True, eq=False)
class Correlation:
    """`values[i]` is the correlation with the signal `lags[i]` samples earlier. It passes within ± `band[i]`."""

    output: str
    name: str
    meaning: str
    """What a failure suggests."""
    lags: Array
    values: Array
    band: Array

    @property
    def passed(self) -> bool:
        return bool((np.abs(self.values) <= self.band).all())

    def __str__(self) -> str:
        at = int(np.argmax(np.abs(self.values) / self.band))
        lag = f" at lag {self.lags[at]}" * (len(self.lags) > 1)
        found = f"{self.values[at]:.2g}{lag}, where chance allows {self.band[at]:.2g}"
        return f"{self.name}: {found}." + ("" if self.passed else f" {self.meaning}")


@dataclass(frozen=True, eq=False, repr=False)
class ResidualTests:
    correlations: tuple[Correlation, ...]
    n_rows: int

    @property
    def failures(self) -> list[Correlation]:
        return [each for each in self.correlations if not each.passed]

    @property
    def passed(self) -> bool:
        return not self.failures

    @property
    def curves(self) -> list[Correlation]:
        """The tests over several lags, failures first."""
        return sorted((each for each in self.correlations if len(each.lags) > 1), key=lambda each: each.passed)

    @property
    def verdict(self) -> str:
        if not self.correlations:
            return "The one-step errors are no more than rounding, so there is nothing to test."
        if self.passed:
            return (
                f"The one-step errors look like noise: all {len(self.correlations)} tests pass on {self.n_rows:,} rows."
            )
        largest = max(np.abs(each.values).max() for each in self.failures)
        counts = f"{len(self.failures)} of {len(self.correlations)} tests fail on {self.n_rows:,} rows"
        size = " The patterns are faint: none explains 1% of the errors' variance." * bool(largest < 0.1)
        return f"The one-step errors hold a pattern that the model misses: {counts}.{size}"

    def __repr__(self) -> str:
        return "\n".join([self.verdict, *(f"  {each}" for each in self.failures)])


def tests_of(model: DynamicModel, runs: Sequence[tuple[Experiment, Array]], lags: int = 20) -> ResidualTests:
    """The tests of a model's one-step predictions over some pieces of a record."""
    inputs, outputs = ([column.name for column in side] for side in (model.inputs, model.outputs))
    return residual_tests([(piece.u, piece.y, piece.y - predicted) for piece, predicted in runs], inputs, outputs, lags)


def residual_tests(
    pieces: Sequence[tuple[Array, Array, Array]], inputs: Sequence[str], outputs: Sequence[str], lags: int = 20
) -> ResidualTests:
    """Each piece holds the inputs, the outputs and the one-step errors of an unbroken run, with NaN for the unknown."""
    if not (isinstance(lags, int | np.integer) and 1 <= lags <= MOST_LAGS):
        raise SettingError(f"lags must be a whole number from 1 to {MOST_LAGS:,}, not {lags!r}")
    # Empty rows between the pieces keep any lag from reaching across.
    u, y, errors = (
        np.concatenate([np.pad(part, ((0, lags), (0, 0)), constant_values=np.nan) for part in parts])
        for parts in zip(*pieces, strict=True)
    )
    n_rows = int(np.isfinite(errors).sum(axis=0).min())
    if n_rows < FEWEST_ROWS:
        raise DataError(f"the residual tests need {FEWEST_ROWS} rows after the warm-up, and there are {n_rows}")
    present = np.arange(min(lags, n_rows // 4) + 1)
    past, found = present[1:], []
    for output, measured, error in zip(outputs, y.T, errors.T, strict=True):
        if np.sqrt(np.nanmean(error**2)) <= ROUNDING * np.nanstd(measured) + 8 * np.spacing(
            np.nanmax(np.abs(measured))
        ):
            continue
        e, name = _standard(error), f"Error of {output}"
        uncentred = error / np.sqrt(np.nanmean(error**2))
        tests = [
            (f"{name}, its mean", "The model is off on average.", present[:1], uncentred, np.isfinite(e) * 1.0),
            (f"{name} with its own past", "A past output is missing, or the noise is not white.", past, e, e),
            (
                f"{name} with {output} squared",
                f"A nonlinear effect of {output} is missing.",
                past,
                e,
                _square(measured),
            ),
        ]
        for source, signal in zip(inputs, map(_standard, u.T), strict=True):
            noisy = f"The size of the errors depends on {source}: a nonlinear effect is missing, or the noise varies."
            tests += [
                (f"{name} with {source}", f"A lag of {source} is missing or wrong.", present, e, signal),
                (
                    f"{name} with {source} squared",
                    f"A nonlinear effect of {source} is missing.",
                    present,
                    e,
                    _square(signal),
                ),
                (
                    f"{name} with error times {source}",
                    f"The noise interacts with {source}.",
                    past,
                    e,
                    _standard(e * signal),
                ),
                (f"Squared error of {output} with {source} squared", noisy, present, _square(e), _square(signal)),
            ]
        for title, meaning, shifts, late, early in tests:
            if np.nan_to_num(late).any() and np.nan_to_num(early).any():
                found.append(
                    (output, title, meaning, shifts, *_correlate(late, early, shifts, len(past), late is early))
                )
    quantile = -ndtri(FALSE_ALARMS / 2 / max(1, sum(len(each[3]) for each in found)))
    return ResidualTests(tuple(Correlation(*each[:5], quantile * each[5]) for each in found), n_rows)


def _standard(signal: Array) -> Array:
    """Mean 0 and variance 1, or all zero if the signal never moves."""
    centred, deviation = signal - np.nanmean(signal), np.nanstd(signal)
    return centred / deviation if deviation > 1e-12 * np.nanmax(np.abs(signal)) else 0 * signal


def _square(signal: Array) -> Array:
    return _standard(_standard(signal) ** 2)


def _sums(late: Array, early: Array, lags: Array) -> Array:
    return np.array([late[lag:] @ early[: len(early) - lag] for lag in lags])


def _correlate(late: Array, early: Array, lags: Array, memory: int, is_own: bool) -> tuple[Array, Array]:
    """The correlations, and their standard deviations if there is no connection."""
    pairs = np.maximum(_sums(np.isfinite(late) * 1.0, np.isfinite(early) * 1.0, lags), 1)
    moving = np.nan_to_num(late - np.nanmean(late))
    late, early, near = np.nan_to_num(late), np.nan_to_num(early), np.arange(1, memory + 1)
    # Noise that varies in size widens the band, and so do two signals that both move slowly (Bartlett's formula).
    # The size is taken after removing the correlation itself, or a strong one would widen its own band.
    values, squares = _sums(late, early, lags) / pairs, early**2
    spread = _sums(late**2, squares, lags) - 2 * values * _sums(late, early * squares, lags)
    variance = np.maximum(spread / pairs + values**2 * (squares @ squares) / np.count_nonzero(squares), 1)
    if not is_own:
        shared = _sums(moving, moving, near) / (late @ late) * _sums(early, early, near) / (early @ early)
        variance *= max(1, 1 + 2 * shared.sum())
    return values, np.sqrt(variance / pairs)
