"""B-spline networks: sums of tensor-product terms, each on a few of the inputs."""

import functools
import itertools
import math
from collections.abc import Container, Mapping, Sequence
from typing import Self

import numpy as np
from scipy import linalg, sparse

from knotwork import limits
from knotwork.graph.axis import Axis, Extrapolation, banded
from knotwork.graph.compiled import kernel
from knotwork.graph.operations import Builder, Spline, require
from knotwork.models.merges import MERGED_WEIGHTS, Box, fits, local_products, merge_ties
from knotwork.models.network import Network, Separable
from knotwork.models.rules import FuzzySet, RuleBlock
from knotwork.values import Array, Frozen, joined
from knotwork.words import counted

SMALLEST_SPAN = 1e-6
"""Trained knots stay this share of their axis apart."""


def category_axis(n_levels: int) -> Axis:
    """One basis function for each code 0, 1, ..."""
    return Axis(np.arange(n_levels + 1) - 0.5, 0, "hold")


def along(shape: Sequence[int], position: int, matrix: Array) -> Array:
    """A map of one axis's weights, as a map of all the weights of a term of this shape."""
    before, after = math.prod(shape[:position]), math.prod(shape[position + 1 :])
    return np.kron(np.eye(before), np.kron(matrix, np.eye(after)))


def spread_axis(x: Array, interior: int, degree: int, extrapolation: Extrapolation = "linear") -> Axis:
    """An axis over the range of x, with interior knots at even quantiles of its distinct values."""
    limits.require_within("the number of knots on an axis", interior + 2, limits.KNOTS)
    distinct = np.unique(x)
    if len(distinct) == 1:
        return Axis(distinct + max(abs(distinct[0]), 1.0) * np.array([-0.5, 0.5]), 0, "hold")
    knots = np.interp(np.linspace(0, len(distinct) - 1, interior + 2), np.arange(len(distinct)), distinct)
    return Axis(np.unique(knots), degree, extrapolation)


class Submodel(Frozen, frozen=True):
    """One term: a weight for each product of one basis function an axis, row-major. With no axes, a constant."""

    inputs: tuple[int, ...]
    axes: tuple[Axis, ...]
    weights: Array
    merges: tuple[Box, ...] = ()

    def __post_init__(self) -> None:
        require(len(set(self.inputs)) == len(self.inputs) == len(self.axes), "a term needs one axis for each input")
        require(self.weights.shape == (math.prod(self.shape),), "a term's weights do not match its knots")
        if self.merges:
            limits.require_within("the number of weights in a term with merges", self.weights.size, MERGED_WEIGHTS)
            require(all(fits(box, self.axes) for box in self.merges), "a merge does not fit its term's grid")

    @staticmethod
    def blank(inputs: Sequence[int], axes: Sequence[Axis]) -> "Submodel":
        size = math.prod(axis.size for axis in axes)
        limits.require_within("the number of inputs in a term", len(axes), limits.TERM_INPUTS)
        limits.require_within("the number of weights in a term", size, limits.STORED_WEIGHTS)
        return Submodel(tuple(inputs), tuple(axes), np.zeros(size))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.size for axis in self.axes)

    @property
    def n_active(self) -> int:
        """How many basis functions are non-zero at any one point."""
        return math.prod(axis.degree + 1 for axis in self.axes)

    def axis_on(self, index: int) -> Axis:
        """The axis along one of the network's inputs."""
        return self.axes[self.inputs.index(index)]

    def held(self, inputs: Container[int]) -> "Submodel":
        """The term that stays level beyond its knots along these inputs."""
        pairs = zip(self.inputs, self.axes, strict=True)
        return self.replace(axes=tuple(axis.held() if index in inputs else axis for index, axis in pairs))

    def with_axis(self, position: int, axis: Axis) -> "Submodel":
        """A blank term with one axis replaced."""
        return Submodel.blank(self.inputs, (*self.axes[:position], axis, *self.axes[position + 1 :]))

    @functools.cached_property
    def ties(self) -> Array:
        return merge_ties(self.axes, self.merges)

    @functools.cached_property
    def free(self) -> Array:
        """Orthonormal columns that span the weights which the merges allow."""
        return linalg.null_space(self.ties, rcond=1e-12) if len(self.ties) else np.eye(self.weights.size)

    @property
    def n_free(self) -> int:
        return self.free.shape[1] if self.merges else self.weights.size

    @functools.cached_property
    def reading(self) -> tuple[RuleBlock, Array | None]:
        """The term's rules and, if merges have made them fewer, their premises as weights on the full grid."""
        if self.merges:
            shares, premises = local_products(self.axes, self.merges)
            constants, _, rank, _ = np.linalg.lstsq(premises, self.weights)
            exact = np.abs(premises @ constants - self.weights).max() <= 1e-9 * np.abs(self.weights).max()
            if exact and rank == len(shares) == self.n_free:
                used = [sorted(set(along)) for along in zip(*shares, strict=True)]
                sets = tuple(
                    tuple(FuzzySet("spline", tuple(axis.knots[list(knots)].tolist())) for knots in along)
                    for axis, along in zip(self.axes, used, strict=True)
                )
                choices = np.array([list(map(list.index, used, bump)) for bump in shares])
                unity = np.allclose(list(shares.values()), 1, rtol=0, atol=1e-12)
                block = RuleBlock(self.inputs, sets, choices, constants, inference="average" if unity else "sum")
                return block, premises
        choices = np.indices(self.shape).reshape(len(self.axes), self.weights.size).T
        return RuleBlock(self.inputs, tuple(map(_fuzzy_sets, self.axes)), choices, self.weights), None


class SplineNetwork(Frozen, Separable, frozen=True):
    """A sum of terms. The nonlinear parameters are the interior knots of all axes of degree 1 or more."""

    n_inputs: int
    terms: tuple[Submodel, ...]

    def __post_init__(self) -> None:
        require(self.terms, "a spline network needs a term")
        known = all(0 <= index < self.n_inputs for term in self.terms for index in term.inputs)
        require(known, "a term uses an input that the network does not have")

    def lower(self, builder: Builder, inputs: tuple[int, ...]) -> int:
        slots: list[int] = []
        for term in self.terms:
            if term.axes:
                slots += builder.add(Spline(tuple(inputs[index] for index in term.inputs), term.axes, term.weights))
            else:
                slots += builder.constants(term.weights)
        return builder.total(slots)

    def trainable(self) -> tuple[Array, ...]:
        return tuple(term.weights for term in self.terms)

    def describe(self) -> str:
        count = sum(bool(inputs) for inputs in self.parts())
        merged = f" with merged cells ({self.n_rules} of {len(self.linear)} weights are free)"
        return f"B-spline network of {counted(count, 'term')}{merged * (self.n_rules < len(self.linear))}"

    def parts(self) -> dict[tuple[int, ...], Network]:
        groups: dict[tuple[int, ...], list[Submodel]] = {}
        for term in self.terms:
            groups.setdefault(tuple(sorted(term.inputs)), []).append(term)
        return {inputs: SplineNetwork(self.n_inputs, tuple(terms)) for inputs, terms in groups.items()}

    def rule_blocks(self) -> tuple[RuleBlock, ...]:
        return tuple(term.reading[0] for term in self.terms)

    def support(self, X: Array, row_weights: Array) -> Array:
        sums = zip(self.terms, np.split(row_weights @ self.design(X), self.starts[1:-1]), strict=True)
        return np.concatenate(
            [part @ term.reading[1] if term.merges and term.reading[1] is not None else part for term, part in sums]
        )

    @property
    def n_rules(self) -> int:
        """The number of free weights."""
        return sum(term.n_free for term in self.terms)

    def ties(self) -> Array:
        if not any(term.merges for term in self.terms):
            return np.zeros((0, self.starts[-1]))
        return linalg.block_diag(*(term.ties for term in self.terms))

    @functools.cached_property
    def starts(self) -> Array:
        """Where each term's weights begin in `linear`, and where the last end."""
        return np.array([0, *itertools.accumulate(term.weights.size for term in self.terms)])

    @functools.cached_property
    def linear(self) -> Array:
        return np.concatenate(self.trainable())

    @functools.cached_property
    def nonlinear(self) -> Array:
        interiors = (axis.knots[1:-1] for term in self.terms for axis in term.axes if axis.degree)
        return joined(interiors)

    def held(self, inputs: Container[int] | None = None) -> Self:
        """The network that stays level beyond its knots along these inputs, or along all."""
        return self.replace(terms=tuple(term.held(term.inputs if inputs is None else inputs) for term in self.terms))

    def with_linear(self, weights: Array) -> Self:
        spans = zip(self.terms, self.starts[:-1], self.starts[1:], strict=True)
        return self.replace(terms=tuple(term.replace(weights=weights[low:high].copy()) for term, low, high in spans))

    def with_nonlinear(self, parameters: Array) -> Self:
        terms, start = [], 0
        for term in self.terms:
            axes = []
            for axis in term.axes:
                count = len(axis.knots) - 2 if axis.degree else 0
                axes.append(_with_interior(axis, parameters[start : start + count]) if count else axis)
                start += count
            terms.append(term.replace(axes=tuple(axes)))
        return self.replace(terms=tuple(terms))

    def design(self, X: Array, derivatives: Mapping[int, int] | None = None) -> sparse.csr_array:
        """Φ, or with `derivatives={input: order}` its partial derivative."""
        orders = derivatives or {}
        width = sum(term.n_active for term in self.terms)
        columns, values, place = np.empty((len(X), width), np.int32), np.empty((len(X), width)), 0
        for term, start in zip(self.terms, self.starts, strict=False):
            columns[:, place] = start
            values[:, place] = all(index in term.inputs for index, order in orders.items() if order)
            filled, stride = 1, term.weights.size
            for index, axis in zip(term.inputs, term.axes, strict=True):
                stride //= axis.size
                _multiply_out(columns, values, place, filled, stride, *axis.active(X[:, index], orders.get(index, 0)))
                filled *= axis.degree + 1
            place += filled
        return banded(columns, values, int(self.starts[-1]))

    def sensitivity(self, X: Array) -> Array:
        blocks = [np.zeros((len(X), 0))]
        for term in self.terms:
            for position, axis in enumerate(term.axes):
                if axis.degree == 0 or len(axis.knots) == 2:
                    continue
                # Summing over the other axes leaves each row with the weights of a curve along this one.
                curves = np.moveaxis(term.weights.reshape(term.shape), position, -1).reshape(-1, axis.size)
                if len(term.axes) > 1:
                    others = [other for other in range(len(term.axes)) if other != position]
                    rest = Submodel.blank(
                        [term.inputs[other] for other in others], [term.axes[other] for other in others]
                    )
                    curves = SplineNetwork(self.n_inputs, (rest,)).design(X) @ curves
                blocks.append(axis.knot_derivatives(X[:, term.inputs[position]], curves))
        return np.hstack(blocks)

    def roughness(self) -> sparse.csr_array:
        """Differences of neighbouring weights, so that an empty cell follows its neighbours."""
        lower, upper = [np.zeros(0, int)], [np.zeros(0, int)]
        for term, start in zip(self.terms, self.starts, strict=False):
            numbers = start + np.arange(term.weights.size).reshape(term.shape)
            for position in range(len(term.axes)):
                along = numbers.swapaxes(0, position)
                lower.append(along[:-1].ravel())
                upper.append(along[1:].ravel())
        pairs = np.column_stack([np.concatenate(lower), np.concatenate(upper)])
        return banded(pairs, np.tile([-1.0, 1.0], (len(pairs), 1)), int(self.starts[-1]))


def _fuzzy_sets(axis: Axis) -> tuple[FuzzySet, ...]:
    knots = axis.padded.tolist()
    return tuple(FuzzySet("spline", tuple(knots[start : start + axis.degree + 2])) for start in range(axis.size))


def _with_interior(axis: Axis, interior: Array) -> Axis:
    """Knots that have crossed change places. One that would pass an end goes halfway there, so it can come back."""
    low, high = axis.knots[0], axis.knots[-1]
    interior = np.where(interior <= low, (low + axis.knots[1:-1]) / 2, interior)
    knots = np.sort(np.where(interior >= high, (high + axis.knots[1:-1]) / 2, interior))
    knots = np.concatenate([[low], knots, [high]])
    gap = max(SMALLEST_SPAN * (high - low), 8 * np.spacing(max(abs(low), abs(high))))
    if (knots[1:] - knots[:-1]).min() < gap:
        steps = gap * np.arange(len(knots))
        knots = np.minimum(np.maximum.accumulate(knots - steps), high - steps[-1]) + steps
        knots[[0, -1]] = low, high
    return axis.replace(knots=knots) if (knots[1:] > knots[:-1]).all() else axis


@kernel
def _multiply_out(
    columns: Array, values: Array, place: int, filled: int, stride: int, first: Array, factors: Array
) -> None:
    """Multiply each row's `filled` entries from `place` on by the active basis functions of one more axis."""
    order = factors.shape[1]
    for row in range(len(first)):
        for entry in range(filled - 1, -1, -1):
            column, value = columns[row, np.uint64(place + entry)], values[row, np.uint64(place + entry)]
            for function in range(order):
                target = np.uint64(place + entry * order + function)
                columns[row, target] = column + (first[row] + function) * stride
                values[row, target] = value * factors[row, function]
