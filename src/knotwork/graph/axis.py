"""B-splines along one input, held as a table of polynomial pieces.

The pieces come from the Cox-de Boor recurrence run on polynomials. Continuation beyond the knots is one more piece at
each end, so the kernels and the exporters need only find a piece and apply Horner's rule.
"""

import functools
import math
from typing import Literal

import numpy as np
from scipy import sparse

from knotwork import limits
from knotwork.errors import SettingError, require_choice
from knotwork.graph.compiled import inner, kernel
from knotwork.values import Array, Frozen

Extrapolation = Literal["linear", "hold"]


class Axis(Frozen, frozen=True):
    """Clamped B-splines on strictly increasing `knots`, both ends included."""

    knots: Array
    degree: int
    extrapolation: Extrapolation = "linear"

    def __post_init__(self) -> None:
        if not 0 <= self.degree <= limits.DEGREE:
            raise SettingError(f"the degree must lie between 0 and {limits.DEGREE}, not {self.degree}")
        require_choice("extrapolation", self.extrapolation, ("linear", "hold"))
        knots = self.knots
        limits.require_within("the number of knots on an axis", knots.size, limits.KNOTS)
        if not (knots.ndim == 1 and len(knots) > 1 and (knots[1:] > knots[:-1]).all()):
            raise SettingError("an axis needs two or more knots in strictly increasing order")
        if not math.isfinite(float(knots[-1]) - float(knots[0])):
            raise SettingError("knots must be finite")

    @property
    def size(self) -> int:
        """The number of basis functions."""
        return len(self.knots) - 1 + self.degree

    @functools.cached_property
    def padded(self) -> Array:
        """The knots with their ends repeated, as SciPy takes them."""
        return self.knots.take(np.arange(-self.degree, len(self.knots) + self.degree), mode="clip").astype(float)

    @functools.cached_property
    def centres(self) -> Array:
        """Where each basis function sits (Greville's abscissae). As weights, they give the line y = x."""
        span = self.degree or 2
        padded = self.padded[1:-1] if self.degree else self.knots
        return padded[0] + np.convolve(padded - padded[0], np.full(span, 1 / span), "valid")

    @property
    def slopes(self) -> Array:
        """The map from weights to the slopes between neighbouring ones."""
        return np.diff(np.eye(self.size), axis=0) / np.diff(self.centres)[:, None]

    def held(self) -> "Axis":
        return self.replace(extrapolation="hold")

    @functools.cached_property
    def table(self) -> Array:
        """The knots, then for each piece its origin, its inverse width and its coefficients: see `pieces`."""
        table = np.empty(table_size(len(self.knots), self.degree))
        fill_table(self.padded, self.degree, self.extrapolation == "linear", table)
        return table

    @property
    def pieces(self) -> tuple[Array, Array, Array, Array]:
        """For each piece: its first active basis function, origin, inverse width and coefficients[function, power].

        Piece p lies between knots p - 1 and p, so the first and last lie outside. A knot belongs to the piece on its
        right, except for the last. Polynomials are in (x - origin) * inverse width.
        """
        count, order = len(self.knots), self.degree + 1
        rows = self.table[count:].reshape(count + 1, -1)
        first = np.clip(np.arange(count + 1) - 1, 0, count - 2)
        return first, rows[:, 0], rows[:, 1], rows[:, 2:].reshape(-1, order, order)

    def active(self, x: Array, derivative: int = 0) -> tuple[Array, Array]:
        """For each x, its first active basis function, and the values (or derivatives) of the degree + 1 from there."""
        table, count, order = self.table, len(self.knots), self.degree + 1
        if derivative:
            table = table.copy()
            rows = table[count:].reshape(count + 1, -1)
            coefficients = rows[:, 2:].reshape(-1, order, order)
            for _ in range(derivative):
                coefficients[:, :, :-1] = coefficients[:, :, 1:] * np.arange(1, order) * rows[:, 1, None, None]
                coefficients[:, :, -1] = 0.0
        first, values = np.empty(len(x), np.int32), np.empty((len(x), order))
        _evaluate_rows(table, count, order, np.array(x, dtype=float), first, values.reshape(-1))
        return first, values

    def basis(self, x: Array, derivative: int = 0) -> Array:
        """All basis functions (or their derivatives) at each x, as a dense matrix."""
        first, values = self.active(x, derivative)
        dense = np.zeros((len(first), self.size))
        dense[np.arange(len(first))[:, None], first[:, None] + np.arange(self.degree + 1)] = values
        return dense

    def design(self, x: Array) -> sparse.csr_array:
        """The same as a sparse matrix."""
        first, values = self.active(x)
        return banded(first[:, None] + np.arange(self.degree + 1, dtype=np.int32), values, self.size)

    def knot_derivatives(self, x: Array, curves: Array) -> Array:
        """A curve's derivatives in the interior knots at each x. `curves` has one row of weights, or one for each x."""
        derivatives = np.zeros((len(x), len(self.knots) - 2))
        if self.degree:
            doubled, values = np.empty(len(self.padded) + 1), np.empty(self.degree + 1)
            table = np.empty(table_size(len(self.knots) + 1, self.degree))
            data = np.array(x, dtype=float), np.require(curves, float, ("C", "W"))
            _differentiate(self.padded, self.extrapolation == "linear", *data, doubled, table, values, derivatives)
        return derivatives


def banded(columns: Array, values: Array, width: int) -> sparse.csr_array:
    """A sparse matrix with the same number of entries in every row."""
    starts = np.arange(len(columns) + 1, dtype=np.int32) * np.int32(columns.shape[1])
    entries = (values.ravel(), columns.astype(np.int32, copy=False).ravel(), starts)
    return sparse.csr_array(entries, shape=(len(columns), width))


def table_size(count: int, degree: int) -> int:
    return count + (count + 1) * (2 + (degree + 1) ** 2)


@kernel
def fill_table(padded: Array, degree: int, linear: bool, table: Array) -> None:
    count, order = len(padded) - 2 * degree, degree + 1
    stride = 2 + order * order
    for index in range(len(table)):
        table[index] = padded[index + degree] if index < count else 0.0
    for piece in range(1, count):
        span, row = piece - 1 + degree, count + piece * stride + 2
        origin, width = padded[span], padded[span + 1] - padded[span]
        if width == 0:
            continue
        table[row - 2], table[row - 1], table[row] = origin, 1 / width, 1.0
        for level in range(1, order):
            # Each function gives a rising share to its right neighbour and keeps the rest.
            for function in range(level - 1, -1, -1):
                left, right = padded[span + function + 1 - level], padded[span + function + 1]
                constant, slope = (origin - left) / (right - left), width / (right - left)
                here = row + function * order
                for power in range(level, -1, -1):
                    share = constant * table[here + power] + (slope * table[here + power - 1] if power else 0.0)
                    table[here + order + power] += share
                    table[here + power] -= share
    below, above = count + 2, count + count * stride + 2
    table[below - 2], table[below - 1] = table[0], table[below + stride - 1]
    table[above - 2], table[above - 1] = table[count - 1], table[above - stride - 1]
    table[below], table[above + degree * order] = 1.0, 1.0
    if linear and degree:
        table[below + 1], table[below + order + 1] = -degree, degree
        table[above + (degree - 1) * order + 1], table[above + degree * order + 1] = -degree, degree


@inner
def _horner(table: Array, row: int, order: int, local: float, values: Array, at: int) -> None:
    for function in range(order):
        here = row + function * order
        total = table[np.uint64(here + order - 1)]
        for power in range(order - 2, -1, -1):
            total = total * local + table[np.uint64(here + power)]
        values[np.uint64(at + function)] = total


@inner
def find_piece(table: Array, start: int, count: int, x: float) -> int:
    low, size = 0, count - 1
    while size > 1:
        half = size >> 1
        low += half * (table[np.uint64(start + low + half)] <= x)
        size -= half
    return low + (x >= table[np.uint64(start)]) + (x > table[np.uint64(start + count - 1)])


@inner
def evaluate_piece(table: Array, start: int, count: int, order: int, x: float, values: Array, at: int) -> int:
    """Write the active basis functions at x to `values[at:]`, and return the piece that holds x."""
    piece = find_piece(table, start, count, x)
    row = start + count + piece * (2 + order * order)
    local = (x - table[np.uint64(row)]) * table[np.uint64(row + 1)]
    # Literal orders let the compiler unroll the two most common cases.
    if order == 4:
        _horner(table, row + 2, np.int64(4), local, values, at)
    elif order == 2:
        _horner(table, row + 2, np.int64(2), local, values, at)
    else:
        _horner(table, row + 2, order, local, values, at)
    return piece


@kernel
def _evaluate_rows(table: Array, count: int, order: int, x: Array, first: Array, values: Array) -> None:
    for row in range(len(x)):
        piece = evaluate_piece(table, np.int64(0), count, order, x[row], values, row * order)
        first[row] = min(max(piece - 1, 0), count - 2)


@kernel
def _differentiate(
    padded: Array, linear: bool, x: Array, curves: Array, doubled: Array, table: Array, values: Array, out: Array
) -> None:
    """A spline's derivative in a knot is a spline with that knot doubled, whose weights are scaled differences."""
    order = len(values)
    degree, count = order - 1, out.shape[1] + 3
    for knot in range(1, count - 2):
        position = knot + degree
        for index in range(len(doubled)):
            doubled[index] = padded[index - (index > position)]
        fill_table(doubled, degree, linear, table)
        low = padded[knot] if knot > degree else -np.inf
        high = padded[position + degree] if position < count - 2 else np.inf
        for row in range(len(x)):
            if low <= x[row] <= high:
                piece = evaluate_piece(table, np.int64(0), count, order, x[row], values, np.int64(0))
                first, curve = min(max(piece - 1, 0), count - 2), curves[min(row, len(curves) - 1)]
                for index in range(max(first, knot), min(first + degree, position) + 1):
                    width = padded[index + degree] - padded[index]
                    out[row, knot - 1] += values[index - first] * (curve[index - 1] - curve[index]) / width
