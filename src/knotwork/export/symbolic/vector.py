"""Symbolic vectors. A format supplies six primitives, and `formulas.py` writes the graph's operations with them."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from knotwork.values import Array

Operand: TypeAlias = "Vector | Array | float"


class Vector:
    """A few symbolic numbers. In `apply`, an operand of length one is repeated."""

    width: int
    __array_ufunc__ = None  # Makes NumPy leave `array * vector` to the vector.

    def apply(self, function: str, *operands: Operand) -> "Vector":
        """One of the graph's arithmetic functions, or "less". Only the operands take part."""
        raise NotImplementedError

    def take(self, positions: Sequence[int] | Array) -> "Vector":
        raise NotImplementedError

    def join(self, *others: "Vector") -> "Vector":
        raise NotImplementedError

    def __matmul__(self, matrix: Array) -> "Vector":
        raise NotImplementedError

    def mix(self, rows: "Vector") -> "Vector":
        """Like `@`, for a symbolic matrix in row-major order."""
        raise NotImplementedError

    def smallest(self) -> "Vector":
        raise NotImplementedError

    def __add__(self, other: Operand) -> "Vector":
        return self.apply("add", self, other)

    def __sub__(self, other: Operand) -> "Vector":
        return self.apply("subtract", self, other)

    def __rsub__(self, other: Operand) -> "Vector":
        return self.apply("subtract", other, self)

    def __mul__(self, other: Operand) -> "Vector":
        return self.apply("multiply", self, other)

    def __truediv__(self, other: Operand) -> "Vector":
        return self.apply("divide", self, other)

    def __lt__(self, other: Array | float) -> "Vector":  # type: ignore[misc]
        return self.apply("less", self, other)

    def __gt__(self, other: Array | float) -> "Vector":  # type: ignore[misc]
        return self.apply("less", other, self)

    def at_least(self, other: Operand) -> "Vector":
        return self.apply("maximum", self, other)

    def at_most(self, other: Operand) -> "Vector":
        return self.apply("minimum", self, other)

    def total(self) -> "Vector":
        return self @ np.ones((self.width, 1))

    def over(self, divisor: "Vector") -> "Vector":
        """The quotient by a divisor that is not negative, with 0 / 0 = 0."""
        return self / (divisor + (1 - (divisor > 0.0)))
