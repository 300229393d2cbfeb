"""The graph's operations as formulas without branches or loops, for ONNX and CasADi alike.

A comparison gives 0 or 1, so choosing a spline's piece is a product with a vector that holds a single 1.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from knotwork.export.blueprint import curve_pieces, matrix_of, needed_slots
from knotwork.export.symbolic.centroid import centroid
from knotwork.export.symbolic.vector import Vector
from knotwork.graph.axis import Axis
from knotwork.graph.operations import Affine, Arithmetic, Centroid, Gaussians, Graph, Operation, Spline, Trapezoids
from knotwork.values import Array


def trace(graph: Graph, inputs: Vector, zero: Vector) -> Vector:
    """The graph's outputs in terms of its inputs. `zero` is a single 0."""
    slots = [(inputs, index) for index in range(graph.n_inputs)]
    needed = needed_slots(graph, graph.outputs)
    bases: dict[tuple[int, int, bytes], Vector] = {}

    def gather(wanted: Sequence[int]) -> Vector:
        parts = []
        for vector, run in itertools.groupby((slots[slot] for slot in wanted), lambda place: place[0]):
            positions = [position for _, position in run]
            parts.append(vector if positions == list(range(vector.width)) else vector.take(positions))
        return parts[0].join(*parts[1:]) if parts[1:] else parts[0] if parts else zero

    def tensor(spline: Spline) -> Vector:
        value = None
        for slot, axis in zip(spline.inputs, spline.axes, strict=True):
            key = slot, axis.degree, axis.table.tobytes()
            if key not in bases:
                bases[key] = _basis(axis, gather([slot]), zero)
            value = bases[key] @ spline.weights.reshape(axis.size, -1) if value is None else bases[key].mix(value)
        return value or zero

    for operation in graph.operations:
        if needed.isdisjoint(range(len(slots), len(slots) + operation.width)):
            slots += [(zero, 0)] * operation.width
            continue
        if isinstance(operation, Spline) and len(operation.axes) > 1:
            result = tensor(operation)
        elif isinstance(operation, Arithmetic):
            result = zero.apply(operation.function, *(gather([slot]) for slot in operation.inputs))
        else:
            result = _formula(operation, gather(operation.inputs), zero)
        slots += [(result, index) for index in range(operation.width)]
    return gather(graph.outputs)


def _formula(operation: Operation, x: Vector, zero: Vector) -> Vector:
    match operation:
        case Affine(inputs, _, offset):
            return (x @ matrix_of(operation).T if inputs else zero) + offset.ravel()
        case Spline(_, (axis,)):
            piece = _piece_holding(axis, x, zero) @ curve_pieces(operation)
            return _polynomials(piece, x, 1, axis.degree + 1)
        case Gaussians(inputs, centres, widths, normalised):
            squares = zero + np.zeros(len(centres))
            for column in range(len(inputs)):
                distance = (x.take([column]) - centres[:, column]) / widths[:, column]
                squares += distance * distance
            values = x.apply("exp", ((squares.smallest() if normalised else zero) - squares) * 0.5)
            return values / values.total() if normalised else values
        case Trapezoids(_, points):
            a, b, c, d = points.reshape(-1, 4).T
            rising = (x - a) * _inverse(b - a) + (1 - (x < b))
            falling = (d - x) * _inverse(d - c) + (1 - (x > c))
            return rising.at_most(falling).at_least(0.0).at_most(1.0)
    assert isinstance(operation, Centroid)
    return centroid(operation, x, zero)


def _inverse(runs: Array) -> Array:
    """An upright side has no slope to follow."""
    return np.divide(1, runs, out=np.zeros(len(runs)), where=runs > 0)


def _piece_holding(axis: Axis, x: Vector, zero: Vector) -> Vector:
    passed = (1 - (x < axis.knots[:-1])).join(x > axis.knots[-1:])
    return (zero + 1.0).join(passed) - passed.join(zero)


def _polynomials(piece: Vector, x: Vector, count: int, order: int) -> Vector:
    """`piece` holds an origin, an inverse width and the coefficients of `count` polynomials."""
    local, starts = (x - piece.take([0])) * piece.take([1]), 2 + order * np.arange(count)
    values = piece.take(starts + order - 1)
    for power in range(order - 2, -1, -1):
        values = values * local + piece.take(starts + power)
    return values


def _basis(axis: Axis, x: Vector, zero: Vector) -> Vector:
    """All the B-splines on an axis."""
    holding, order, count = _piece_holding(axis, x, zero), axis.degree + 1, len(axis.knots)
    active = _polynomials(holding @ axis.table[count:].reshape(count + 1, -1), x, order, order)
    passed = (zero + 1.0).join(*([1 - (x < axis.knots[1:-1])] if count > 2 else []), zero)
    cell = (passed.take(range(count - 1)) - passed.take(range(1, count))).join(zero)
    values = zero
    for function in range(order):
        first = np.arange(axis.size) - function
        values += cell.take(np.where((first >= 0) & (first < count - 1), first, count - 1)) * active.take([function])
    return values
