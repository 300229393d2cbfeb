"""Premises made of fuzzy sets that the rules of a grid share."""

import functools
import itertools
from collections.abc import Sequence
from typing import Literal, Self

import numpy as np
from scipy.special import expit

from knotwork.errors import require_choice
from knotwork.graph.operations import Builder, Gaussians, Trapezoids, require
from knotwork.models.rules import ANY, POINTS, FuzzySet, RuleBlock
from knotwork.values import Array, Frozen, joined

FAINTEST_FIRING = 1e-150
"""A smaller total counts as no rule firing, since dividing by its square would overflow."""


class SetGroup(Frozen, frozen=True):
    """Sets of one shape on one input. Set i has the points `points[corners[i]]`, so neighbours can share some.

    Training moves the points listed in `free`. The points of a group of trapezoids stay in increasing order.
    """

    input: int
    shape: Literal["trapezoid", "gaussian", "bell"]
    points: Array
    corners: tuple[tuple[int, ...], ...]
    free: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        require_choice("shape", self.shape, POINTS)
        places = [*self.free, *itertools.chain(*self.corners)]
        fits = self.points.ndim == 1 and all(0 <= place < self.points.size for place in places)
        fits = fits and {len(corners) for corners in self.corners} == {POINTS[self.shape]}
        require(fits, f"a {self.shape} set has the wrong number of points")
        require(np.isfinite(self.points).all(), "the points of a set must be finite")
        if self.shape == "trapezoid":
            require((np.diff(self.table) >= 0).all(), "the points of a trapezoid must be in increasing order")
        else:
            require((self.points[self._positive] > 0).all(), f"the width of a {self.shape} set must be positive")

    @functools.cached_property
    def table(self) -> Array:
        """[set, point]."""
        return self.points[np.array(self.corners)]

    @property
    def _positive(self) -> Array:
        return np.array(self.corners)[:, [1] if self.shape == "gaussian" else [0, 1]].ravel()

    def moved(self, values: Array) -> Self:
        """With other free points. A width that would not be positive, or a point past a fixed one, goes halfway."""
        points, free = self.points.copy(), np.array(self.free, int)
        points[free] = values
        if self.shape == "trapezoid":
            fixed = np.r_[-np.inf, np.delete(self.points, free), np.inf]
            before = free - np.arange(len(free))
            low, high, old = fixed[before], fixed[before + 1], self.points[free]
            points[free] = np.where(values < low, (low + old) / 2, np.where(values > high, (high + old) / 2, values))
            points.sort()
        else:
            positive = self._positive
            points[positive] = np.where(points[positive] > 0, points[positive], self.points[positive] / 2)
        return self.replace(points=points)

    def memberships(self, x: Array) -> tuple[Array, Array]:
        """[set, row], and the derivatives of their logarithms in each set's points, [set, point, row]."""
        points = self.table.T[:, :, None]
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            if self.shape == "gaussian":
                distance = (x - points[0]) / points[1]
                values, slopes = np.exp(-0.5 * distance**2), [distance / points[1], distance**2 / points[1]]
            elif self.shape == "bell":
                a, b, c = points
                logarithm = np.log(np.abs((x - c) / a))
                values, rest = expit(-2 * b * logarithm), 2 * expit(2 * b * logarithm)
                slopes = [rest * b / a, -rest * logarithm, rest * b / (x - c)]
            else:
                a, b, c, d = points
                rising, falling = (a < x) & (x < b), (c < x) & (x < d)
                values = np.select([rising, falling], [(x - a) / (b - a), (d - x) / (d - c)], (b <= x) & (x <= c))
                up, down = rising / (b - a), falling / (d - c)
                slopes = [up - rising / (x - a), -up, down, falling / (d - x) - down]
        return values, np.nan_to_num(np.stack(slopes, axis=1), posinf=0.0, neginf=0.0)

    def lower(self, builder: Builder, x: int) -> tuple[int, ...]:
        if self.shape == "trapezoid":
            return builder.add(Trapezoids((x,) * len(self.table), self.table))
        if self.shape == "gaussian":
            return builder.add(Gaussians((x,), self.table[:, :1].copy(), self.table[:, 1:].copy()))
        one, slots = builder.constant(1.0), []
        for a, b, c in self.table.tolist():
            distance = builder.apply("abs", *builder.affine([x], np.array([1 / a]), np.array([-c / a])))
            power = builder.apply("power", distance, builder.constant(2 * b))
            slots.append(builder.apply("divide", one, builder.apply("add", one, power)))
        return tuple(slots)

    def sets(self) -> list[FuzzySet]:
        return [FuzzySet(self.shape, tuple(row)) for row in self.table.tolist()]


class SetPremises(Frozen, frozen=True):
    """Each rule lists its sets, which are numbered through all the groups. Firing strengths are normalised."""

    groups: tuple[SetGroup, ...]
    rules: tuple[tuple[int, ...], ...]

    def __post_init__(self) -> None:
        owners = self._owners
        require(
            self.rules and all(0 <= at < len(owners) for rule in self.rules for at in rule), "a rule has no such set"
        )
        require(all(len({owners[at] for at in rule}) == len(rule) for rule in self.rules), "a rule repeats an input")

    @property
    def _owners(self) -> list[int]:
        return [group.input for group in self.groups for _ in group.corners]

    @property
    def inputs(self) -> tuple[int, ...]:
        return tuple(dict.fromkeys(group.input for group in self.groups))

    @property
    def size(self) -> int:
        return len(self.rules)

    @property
    def parameters(self) -> Array:
        return joined(group.points[list(group.free)] for group in self.groups)

    def with_parameters(self, parameters: Array) -> Self:
        pieces = np.split(parameters, np.cumsum([len(group.free) for group in self.groups], dtype=int)[:-1])
        return self.replace(groups=tuple(map(SetGroup.moved, self.groups, pieces)))

    @functools.cached_property
    def _padded(self) -> Array:
        """[place, rule]. Short rules are filled with -1, which stands for a membership of one."""
        return np.array([[-1] * self.size, *itertools.zip_longest(*self.rules, fillvalue=-1)])

    def _memberships(self, X: Array) -> tuple[Array, list[Array]]:
        found = [group.memberships(X[:, group.input]) for group in self.groups]
        return np.vstack([*(values for values, _ in found), np.ones(len(X))]), [slopes for _, slopes in found]

    def firing(self, X: Array) -> Array:
        """[rule, row]; all zero where no rule fires."""
        values = self._memberships(X)[0]
        strengths = functools.reduce(np.multiply, (values[place] for place in self._padded))
        total = strengths.sum(axis=0)
        return strengths / np.where(total > FAINTEST_FIRING, total, np.inf)

    def pull_back(self, X: Array, by_log_firing: Array) -> Array:
        """[parameter, row]: the derivatives of a quantity, from those in the logarithm of each rule's strength."""
        values, slopes = self._memberships(X)
        by_set = np.zeros_like(values)
        for place in self._padded:
            by_set += np.eye(len(values))[:, place] @ by_log_firing
        blocks, start = [np.zeros((0, len(X)))], 0
        for group, by_corner in zip(self.groups, slopes, strict=True):
            shares = by_corner * by_set[start : start + len(by_corner), None]
            blocks.append(np.equal.outer(group.free, np.ravel(group.corners)) @ np.vstack(list(shares)))
            start += len(by_corner)
        return np.vstack(blocks)

    def lower(self, builder: Builder, inputs: Sequence[int]) -> tuple[int, ...]:
        values = [slot for group in self.groups for slot in group.lower(builder, inputs[group.input])]
        strengths = [
            builder.fold("multiply", [values[at] for at in rule]) if rule else builder.constant(1.0)
            for rule in self.rules
        ]
        # Where no rule fires, `fired` is zero, and so is every share.
        total, faintest = builder.total(strengths), builder.constant(FAINTEST_FIRING)
        floored = builder.apply("maximum", total, faintest)
        fired = builder.apply("sign", builder.apply("subtract", floored, faintest))
        factor = builder.apply("divide", fired, floored)
        return tuple(builder.apply("multiply", strength, factor) for strength in strengths)

    def block(self, constants: Array) -> RuleBlock:
        sets: dict[int, list[FuzzySet]] = {index: [] for index in self.inputs}
        places = []
        for group in self.groups:
            for fuzzy in group.sets():
                places.append((list(sets).index(group.input), len(sets[group.input])))
                sets[group.input].append(fuzzy)
        premises = np.full((self.size, len(sets)), ANY)
        for row, rule in zip(premises, self.rules, strict=True):
            for column, choice in (places[at] for at in rule):
                row[column] = choice
        return RuleBlock(tuple(sets), tuple(map(tuple, sets.values())), premises, constants)
