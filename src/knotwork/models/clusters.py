"""Scattered Gaussians: the hidden layer of an RBF network, and the premises of scattered Takagi-Sugeno rules."""

import functools
from collections.abc import Sequence

import numpy as np

from knotwork.graph.compiled import kernel
from knotwork.graph.operations import Builder, Gaussians, require
from knotwork.models.coding import Coding
from knotwork.models.rules import FuzzySet, RuleBlock
from knotwork.values import Array, Frozen, clipped

LOG_WIDTH_LIMIT = 12.0
"""Trained widths stay within this many natural logarithms of their input's scale."""
FAINTEST = -150.0
"""A Gaussian with a lower exponent is zero. Products of subnormal numbers would slow later sums a hundredfold."""


class Clusters(Frozen, frozen=True):
    """Gaussians with a centre and a width for each [unit, feature], in the units of the features."""

    coding: Coding
    centres: Array
    log_widths: Array
    normalised: bool = True

    def __post_init__(self) -> None:
        fits = self.centres.shape == self.log_widths.shape and self.centres.shape[1:] == (self.coding.width,)
        require(fits and len(self.centres), "Gaussians need a centre and a width for each input")
        require(
            np.count_nonzero(np.abs(self.log_widths) < 700) == self.centres.size,
            "a Gaussian's width must be positive and finite",
        )

    @property
    def inputs(self) -> tuple[int, ...]:
        return self.coding.inputs

    @property
    def size(self) -> int:
        return len(self.centres)

    @property
    def parameters(self) -> Array:
        return np.concatenate([self.centres.ravel(), self.log_widths.ravel()])

    def with_parameters(self, parameters: Array) -> "Clusters":
        centres, log_widths = parameters.reshape(2, *self.centres.shape)
        log_widths = clipped(log_widths, -LOG_WIDTH_LIMIT, LOG_WIDTH_LIMIT)
        return Clusters(self.coding, centres.copy(), log_widths, self.normalised)

    @functools.cached_property
    def _shapes(self) -> Array:
        """The centres and the reciprocals of the widths, in one layout for the kernels."""
        return np.array([self.centres, np.exp(-self.log_widths)], order="C")

    def firing(self, X: Array) -> Array:
        """[unit, row]."""
        exponents = np.empty((self.size, len(X)))
        _exponents(self.coding.features(X), self._shapes, bool(self.normalised), np.empty(len(X)), exponents)
        firing = np.exp(exponents) * (exponents > FAINTEST)
        return firing / firing.sum(axis=0) if self.normalised else firing

    def pull_back(self, X: Array, by_log_firing: Array) -> Array:
        """[parameter, row]: the derivatives of a quantity, from those in the logarithm of each unit's Gaussian."""
        result = np.empty((2, *self.centres.shape, len(X)))
        _pull_back(self.coding.features(X), self._shapes, np.ascontiguousarray(by_log_firing), result)
        return result.reshape(2 * self.centres.size, len(X))

    def lower(self, builder: Builder, inputs: Sequence[int]) -> tuple[int, ...]:
        features = self.coding.lower(builder, inputs)
        return builder.add(Gaussians(features, self.centres, np.exp(self.log_widths), self.normalised))

    def block(self, constants: Array) -> RuleBlock:
        """One rule for each unit, with sets in the user's units."""
        coding, widths, sets = self.coding, np.exp(self.log_widths), []
        for origin, scale, levels, at in zip(coding.origins, coding.scales, coding.levels, coding.starts, strict=False):
            if levels:
                units = zip(self.centres[:, at : at + len(levels)], widths[:, at : at + len(levels)], strict=True)
                sets.append(tuple(_graded(levels, *unit) for unit in units))
            else:
                points = np.column_stack([origin + scale * self.centres[:, at], scale * widths[:, at]])
                sets.append(tuple(FuzzySet("gaussian", tuple(pair)) for pair in points.tolist()))
        premises = np.repeat(np.arange(self.size)[:, None], len(sets), axis=1)
        return RuleBlock(
            self.inputs, tuple(sets), premises, constants, inference="average" if self.normalised else "sum"
        )


@kernel
def _exponents(features: Array, shapes: Array, normalised: bool, highest: Array, exponents: Array) -> None:
    """Those of normalised Gaussians are raised until the highest on each row is zero."""
    n_units, n_rows = exponents.shape
    for row in range(n_rows):
        highest[row] = -np.inf if normalised else 0.0
    for unit in range(n_units):
        exponent = exponents[unit]
        for row in range(n_rows):
            exponent[row] = 0.0
        for at in range(len(features)):
            feature, centre, sharpness = features[at], shapes[0, unit, at], shapes[1, unit, at]
            for row in range(n_rows):
                distance = (feature[row] - centre) * sharpness
                exponent[row] -= 0.5 * distance * distance
        for row in range(n_rows):
            highest[row] = max(highest[row], exponent[row])
    for unit in range(n_units):
        for row in range(n_rows):
            exponents[unit, row] = max(exponents[unit, row] - highest[row], FAINTEST)


@kernel
def _pull_back(features: Array, shapes: Array, by_log_firing: Array, result: Array) -> None:
    for unit in range(len(by_log_firing)):
        for at in range(len(features)):
            feature, centre, sharpness = features[at], shapes[0, unit, at], shapes[1, unit, at]
            by_log, by_centre, by_width = by_log_firing[unit], result[0, unit, at], result[1, unit, at]
            for row in range(len(feature)):
                by_centre[row] = (feature[row] - centre) * sharpness * sharpness * by_log[row]
                by_width[row] = (feature[row] - centre) * by_centre[row]


def _graded(levels: tuple[str, ...], centres: Array, widths: Array) -> FuzzySet:
    """A Gaussian over a category's indicators is a membership for each level."""
    absent, present = (centres / widths) ** 2, ((1 - centres) / widths) ** 2
    grades = np.exp(-0.5 * (absent.sum() - absent + present))
    shares = grades / (grades.max() or 1.0)
    best = [at for at in np.argsort(-grades, kind="stable") if shares[at] >= 0.05]
    words = [levels[at] + (f" ({shares[at]:.0%})" if shares[at] < 0.95 else "") for at in best[:4]]
    return FuzzySet("levels", tuple(grades.tolist()), " or ".join(words + ["..."] * (len(best) > 4)))
