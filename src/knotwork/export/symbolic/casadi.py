"""CasADi functions of plain arithmetic. Its own B-splines give zero beyond their knots and cannot be expanded to SX."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from knotwork.errors import require_choice
from knotwork.export.blueprint import Blueprint, extra
from knotwork.export.symbolic.formulas import trace
from knotwork.export.symbolic.vector import Operand, Vector
from knotwork.values import Array

OPERATORS = {"add": "add", "subtract": "sub", "multiply": "mul", "divide": "truediv", "negative": "neg", "less": "lt"}
FUNCTIONS = {"minimum": "fmin", "maximum": "fmax", "abs": "fabs", "arctan": "atan"}
"""The other functions keep their names."""


def casadi_function(blueprint: Blueprint, symbols: str) -> Any:
    """`predict(x) -> y` for a static model, and `step(state, u) -> (next_state, y)` for a dynamic one."""
    require_choice("symbols", symbols, ("SX", "MX"))
    casadi, count = extra("casadi"), blueprint.n_states
    kind = getattr(casadi, symbols)
    state, inputs = kind.sym("state", count), kind.sym("u" if blueprint.dynamic else "x", len(blueprint.inputs))
    traced = trace(blueprint.graph, _Column(casadi, casadi.vertcat(state, inputs)), _Column(casadi, kind.zeros(1)))
    assert isinstance(traced, _Column)
    results = casadi.densify(traced.value)
    if not blueprint.dynamic:
        return casadi.Function("predict", [inputs], [results], ["x"], ["y"])
    parts = casadi.vertsplit(results, [0, count, traced.width])
    return casadi.Function("step", [state, inputs], parts, ["state", "u"], ["next_state", "y"])


class _Column(Vector):
    def __init__(self, casadi: Any, value: Any) -> None:
        self.casadi, self.value, self.width = casadi, value, value.shape[0]

    def _plain(self, operand: Operand) -> Any:
        return operand.value if isinstance(operand, _Column) else self.casadi.DM(np.asarray(operand, float))

    def apply(self, function: str, *operands: Operand) -> Vector:
        if function in OPERATORS:
            call = getattr(operator, OPERATORS[function])
        else:
            call = getattr(self.casadi, FUNCTIONS.get(function, function))
        return _Column(self.casadi, call(*map(self._plain, operands)))

    def take(self, positions: Sequence[int] | Array) -> Vector:
        return _Column(self.casadi, self.value[[int(position) for position in positions], 0])

    def join(self, *others: Vector) -> Vector:
        return _Column(self.casadi, self.casadi.vertcat(self.value, *map(self._plain, others)))

    def __matmul__(self, matrix: Array) -> Vector:
        product = self.casadi.mtimes(self.casadi.sparsify(self._plain(matrix.T)), self.value)
        return _Column(self.casadi, self.casadi.densify(product))

    def mix(self, rows: Vector) -> Vector:
        # CasADi reshapes by columns, which gives the transpose that a column vector needs.
        matrix = self.casadi.reshape(self._plain(rows), rows.width // self.width, self.width)
        return _Column(self.casadi, self.casadi.mtimes(matrix, self.value))

    def smallest(self) -> Vector:
        return _Column(self.casadi, self.casadi.mmin(self.value))
