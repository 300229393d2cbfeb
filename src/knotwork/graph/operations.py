"""The graph: a list of coarse operations over numbered slots.

The graph's inputs fill the first slots, and each operation appends `width` more. An operation holds its model's own
arrays, not copies. That is how training finds a model's parameters in the graph, and how two operations share them.
"""

import functools
import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from knotwork import limits
from knotwork.errors import SettingError
from knotwork.graph.axis import Axis
from knotwork.values import Array, Frozen

Slots = tuple[int, ...]

BINARY = ("add", "subtract", "multiply", "divide", "minimum", "maximum", "power")
UNARY = ("negative", "abs", "sign", "sqrt", "exp", "log", "tanh", "sin", "cos", "tan", "arctan")


def require(condition: object, message: str) -> None:
    """Kernels do not check their indices, so every size is checked when a value is made."""
    if not condition:
        raise SettingError(message)


class Affine(Frozen, frozen=True):
    """`matrix @ inputs + offset`, with arrays of any shape of the right size. With no inputs it gives constants."""

    inputs: tuple[int, ...]
    matrix: Array
    offset: Array

    def __post_init__(self) -> None:
        require(self.matrix.size == self.width * len(self.inputs), "an affine map's matrix has the wrong size")

    @property
    def width(self) -> int:
        return self.offset.size


class Spline(Frozen, frozen=True):
    """One tensor-product B-spline, with its weights in row-major order."""

    inputs: tuple[int, ...]
    axes: tuple[Axis, ...]
    weights: Array

    def __post_init__(self) -> None:
        limits.require_within("the number of inputs in a term", len(self.axes), limits.TERM_INPUTS)
        require(0 < len(self.axes) == len(self.inputs), "a spline needs one axis for each input")
        require(self.weights.size == math.prod(axis.size for axis in self.axes), "a spline's weights miss its knots")

    @property
    def width(self) -> int:
        return 1


class Gaussians(Frozen, frozen=True):
    """`exp(-sum(((inputs - centre) / width)**2) / 2)` for each row of the arrays; if normalised, they add up to one."""

    inputs: tuple[int, ...]
    centres: Array
    widths: Array
    normalised: bool = False

    def __post_init__(self) -> None:
        fits = self.centres.shape == self.widths.shape and self.centres.shape[1:] == (len(self.inputs),)
        require(fits, "Gaussians need a centre and a width for each input")

    @property
    def width(self) -> int:
        return len(self.centres)


class Trapezoids(Frozen, frozen=True):
    """The membership of `inputs[i]` in the trapezoid `points[i]` = (a, b, c, d). It is 1 on all of [b, c]."""

    inputs: tuple[int, ...]
    points: Array

    def __post_init__(self) -> None:
        require(self.points.size == 4 * len(self.inputs), "each trapezoid needs four points")

    @property
    def width(self) -> int:
        return len(self.inputs)


class Centroid(Frozen, frozen=True):
    """The exact centroid of trapezoids cut or scaled by their inputs, or `default` where they have no area."""

    inputs: tuple[int, ...]
    points: Array
    implication: Literal["minimum", "product"]
    aggregation: Literal["maximum", "sum"]
    default: float

    def __post_init__(self) -> None:
        require(self.points.size == 4 * len(self.inputs) > 0, "each conclusion needs four points")

    @property
    def width(self) -> int:
        return 1


class Arithmetic(Frozen, frozen=True):
    """One of NumPy's functions in `BINARY` or `UNARY`."""

    inputs: tuple[int, ...]
    function: str

    def __post_init__(self) -> None:
        known = {1: UNARY, 2: BINARY}.get(len(self.inputs), ())
        require(self.function in known, f"there is no function {self.function!r} of {len(self.inputs)} values")

    @property
    def width(self) -> int:
        return 1


Operation = Affine | Spline | Gaussians | Trapezoids | Centroid | Arithmetic


class Graph(Frozen, frozen=True):
    """A function of `n_inputs` numbers. A dynamic model's maps (state, input) to (next state, output)."""

    n_inputs: int
    operations: tuple[Operation, ...]
    outputs: tuple[int, ...]

    def __post_init__(self) -> None:
        require(self.n_inputs >= 0, "a graph cannot have a negative number of inputs")
        filled = self.n_inputs
        for operation in self.operations:
            require(all(0 <= slot < filled for slot in operation.inputs), "an operation reads a slot not yet filled")
            filled += operation.width
        limits.require_within("the number of values in a graph", filled, limits.STORED_WEIGHTS)
        require(all(0 <= slot < filled for slot in self.outputs), "an output is not among the graph's slots")


class Builder:
    """Collects operations into a graph. Methods take and return slots."""

    def __init__(self, n_inputs: int) -> None:
        limits.require_within("the number of values in a graph", n_inputs, limits.STORED_WEIGHTS)
        self.inputs = tuple(range(n_inputs))
        self._operations: list[Operation] = []
        self._filled = n_inputs

    def add(self, operation: Operation) -> tuple[int, ...]:
        self._operations.append(operation)
        self._filled += operation.width
        return tuple(range(self._filled - operation.width, self._filled))

    def affine(self, inputs: Sequence[int], matrix: Array, offset: Array) -> tuple[int, ...]:
        return self.add(Affine(tuple(inputs), matrix, offset))

    def constants(self, values: Array) -> tuple[int, ...]:
        """One slot for each entry of an array, which can then be trained."""
        return self.affine((), np.zeros(0), values)

    def constant(self, value: float) -> int:
        return self.constants(np.array([value], dtype=float))[0]

    def total(self, inputs: Sequence[int]) -> int:
        return inputs[0] if len(inputs) == 1 else self.affine(inputs, np.ones(len(inputs)), np.zeros(1))[0]

    def apply(self, function: str, *inputs: int) -> int:
        return self.add(Arithmetic(inputs, function))[0]

    def fold(self, function: str, inputs: Sequence[int]) -> int:
        """A function of two values, applied from left to right over one or more."""
        return functools.reduce(functools.partial(self.apply, function), inputs)

    def clip(self, slot: int, lower: float | None, upper: float | None) -> int:
        """`None` leaves a side open."""
        for function, bound in (("maximum", lower), ("minimum", upper)):
            if bound is not None:
                slot = self.apply(function, slot, self.constant(bound))
        return slot

    def inline(self, graph: Graph, inputs: Sequence[int]) -> tuple[int, ...]:
        """Add another graph's operations, sharing its arrays."""
        require(len(inputs) == graph.n_inputs, "a graph was given the wrong number of inputs")
        slots = list(inputs)
        for operation in graph.operations:
            slots += self.add(operation.replace(inputs=tuple(slots[slot] for slot in operation.inputs)))
        return tuple(slots[slot] for slot in graph.outputs)

    def graph(self, outputs: Sequence[int]) -> Graph:
        return Graph(len(self.inputs), tuple(self._operations), tuple(outputs))
