"""Takagi-Sugeno models: the average of constant or linear consequents, weighted by how well each premise fits."""

import dataclasses
import functools
from typing import Self

import numpy as np

from knotwork.graph.operations import Builder, require
from knotwork.models.clusters import Clusters
from knotwork.models.coding import Coding, level_points
from knotwork.models.network import Network, Separable
from knotwork.models.premises import SetPremises
from knotwork.models.rules import FuzzySet, RuleBlock
from knotwork.values import Array, Frozen, clipped, joined
from knotwork.words import counted

NO_INPUTS = Coding.numeric(())


class TakagiSugenoNetwork(Frozen, Separable, frozen=True):
    """Rule r concludes `constants[r] + slopes[r] @ features of consequents`.

    Each level of the `categories` adds its entry of `shifts`. With a `box` [low or high, input], the premises see the
    inputs clipped to it. Beyond it the mix of rules then stays as it is at the edge, and the consequents go on as
    planes, or with `hold` stay level.
    """

    n_inputs: int
    premises: Clusters | SetPremises
    consequents: Coding
    categories: Coding
    constants: Array
    slopes: Array
    shifts: Array
    box: Array | None = None
    hold: bool = False

    def __post_init__(self) -> None:
        count = self.premises.size
        used = self._used
        require(not used or 0 <= used[0] <= used[-1] < self.n_inputs, "a rule uses an input that the model lacks")
        fits = self.constants.shape == (count,) and self.slopes.shape == (count, self.consequents.width)
        fits = fits and self.shifts.shape == (self.categories.width,)
        require(fits, "the consequents do not match the rules")
        require(all(self.categories.levels) and not any(self.consequents.levels), "only numbers can have slopes")
        require(self.box is None or self.box.shape == (2, self.n_inputs), "the ranges do not match the inputs")
        require(getattr(self.premises, "normalised", True), "Takagi-Sugeno premises must be normalised")

    @staticmethod
    def blank(
        n_inputs: int,
        premises: Clusters | SetPremises,
        consequents: Coding = NO_INPUTS,
        categories: Coding = NO_INPUTS,
        box: Array | None = None,
        hold: bool = False,
    ) -> "TakagiSugenoNetwork":
        """A network of zero weights, for premises that cover every input."""
        constants, shifts = np.zeros(premises.size), np.zeros(categories.width)
        slopes = np.zeros((premises.size, consequents.width))
        return TakagiSugenoNetwork(n_inputs, premises, consequents, categories, constants, slopes, shifts, box, hold)

    @property
    def _used(self) -> tuple[int, ...]:
        return tuple(sorted({*self.premises.inputs, *self.consequents.inputs, *self.categories.inputs}))

    def clipped(self, X: Array) -> Array:
        """The inputs as the premises see them."""
        return X if self.box is None else clipped(X, self.box[0], self.box[1])

    def lower(self, builder: Builder, inputs: tuple[int, ...]) -> int:
        clipped = list(inputs)
        for index in self._used if self.hold else self.premises.inputs:
            if self.box is not None:
                clipped[index] = builder.clip(inputs[index], *self.box[:, index])
        firing = self.premises.lower(builder, clipped)
        if self.consequents.width:
            features = self.consequents.lower(builder, clipped if self.hold else inputs)
            planes = builder.affine(features, self.slopes, self.constants)
            terms = [builder.apply("multiply", *pair) for pair in zip(firing, planes, strict=True)]
        else:
            terms = list(builder.affine(firing, self.constants, np.zeros(1)))
        if self.shifts.size:
            terms += builder.affine(self.categories.lower(builder, inputs), self.shifts, np.zeros(1))
        return builder.total(terms)

    def trainable(self) -> tuple[Array, ...]:
        return self.constants, self.slopes, self.shifts

    def describe(self) -> str:
        kind, count = "linear" if self.slopes.size else "constant", self.premises.size
        shifts = f", and {self.shifts.size} for the levels of categories" if self.shifts.size else ""
        return f"Takagi-Sugeno model of {counted(count, f'{kind} rule')}{shifts}"

    def parts(self) -> dict[tuple[int, ...], Network]:
        return {self._used: self}

    def rule_blocks(self) -> tuple[RuleBlock, ...]:
        gains, slopes = self.slopes / self.consequents.scales, np.zeros((self.premises.size, self.n_inputs))
        slopes[:, list(self.consequents.inputs)] = gains
        block = self.premises.block(self.constants - gains @ self.consequents.origins)
        default = float(self.constants.mean())
        blocks = [dataclasses.replace(block, slopes=slopes if gains.size else None, default=default)]
        for index, shifts in zip(self.categories.inputs, self._by_category(self.shifts), strict=False):
            sets = tuple(FuzzySet("trapezoid", tuple(points)) for points in level_points(len(shifts)).tolist())
            blocks.append(RuleBlock((index,), (sets,), np.arange(len(shifts))[:, None], shifts))
        return tuple(blocks)

    def _by_category(self, values: Array) -> list[Array]:
        return np.split(values, self.categories.starts[1:])[:-1]

    def support(self, X: Array, row_weights: Array) -> Array:
        return np.vstack([self.premises.firing(self.clipped(X)), self.categories.features(X)]) @ row_weights

    @property
    def n_rules(self) -> int:
        return self.premises.size + self.shifts.size

    @functools.cached_property
    def linear(self) -> Array:
        return joined(self.trainable())

    @functools.cached_property
    def nonlinear(self) -> Array:
        return self.premises.parameters

    @property
    def level(self) -> Array:
        """The weights that give a constant one."""
        return np.repeat([1.0, 0.0, 0.0], [array.size for array in self.trainable()])

    def with_linear(self, weights: Array) -> Self:
        first, last = self.constants.size, len(weights) - self.shifts.size
        constants, slopes, shifts = weights[:first].copy(), weights[first:last].copy(), weights[last:].copy()
        return self.replace(constants=constants, slopes=slopes.reshape(self.slopes.shape), shifts=shifts)

    def with_nonlinear(self, parameters: Array) -> Self:
        return self.replace(premises=self.premises.with_parameters(parameters))

    def _layers(self, X: Array) -> tuple[Array, Array, Array]:
        clipped = self.clipped(X)
        return clipped, self.premises.firing(clipped), self.consequents.features(clipped if self.hold else X)

    def design(self, X: Array) -> Array:
        _, firing, features = self._layers(X)
        sloped = (firing[:, None] * features).reshape(self.slopes.size, len(X))
        return np.concatenate([firing, sloped, self.categories.features(X)]).T

    def sensitivity(self, X: Array) -> Array:
        clipped, firing, features = self._layers(X)
        planes = self.constants[:, None] + self.slopes @ features
        return self.premises.pull_back(clipped, firing * (planes - (firing * planes).sum(axis=0))).T

    def roughness(self) -> Array:
        """How far each constant lies from the mean of all, then the slopes and the shifts."""
        level = self.level
        return np.eye(len(level)) - np.outer(level, level) / level.sum()
