"""Exact values and slopes, as linear equalities on the weights of any separable network."""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from knotwork import limits
from knotwork.graph.axis import Axis
from knotwork.knowledge.shapes import alike, common
from knotwork.models.columns import Column
from knotwork.models.network import Separable
from knotwork.models.spline import SplineNetwork
from knotwork.values import Array

EQUALITY_ENTRIES = 100_000_000
"""Equalities times weights."""
_OFFSETS = np.array([-3.0, -2.0, -1.0, 1.0, 2.0, 3.0])
_STENCIL = np.array([-1.0, 9.0, -45.0, 45.0, -9.0, 1.0]) / 60


class Exact(NamedTuple):
    """The output, or its slope `along` an input, is `value` wherever the inputs in `at` have these values."""

    at: dict[int, float]
    along: int | None
    value: float


def all_equalities(network: Separable, exacts: Sequence[Exact], columns: Sequence[Column]) -> tuple[Array, Array]:
    """The equalities of several statements. Knot training asks for them often, so a spline's points go in one call."""
    found, batches = [(np.zeros((0, len(network.linear))), np.zeros(0))], defaultdict(list)
    for exact in exacts:
        if isinstance(network, SplineNetwork) and len(exact.at) == len(columns):
            batches[exact.along].append([*(exact.at[index] for index in range(len(columns))), exact.value])
        else:
            found.append(equalities(network, exact, columns))
    for along, batch in batches.items():
        assert isinstance(network, SplineNetwork)
        table, span = np.array(batch), 1.0 if along is None else columns[along].span
        rows = network.design(table[:, :-1], {} if along is None else {along: 1}).toarray()
        found.append((span * rows, span * table[:, -1]))
    return np.vstack([rows for rows, _ in found]), np.concatenate([sides for _, sides in found])


def equalities(network: Separable, exact: Exact, columns: Sequence[Column]) -> tuple[Array, Array]:
    """Rows and right sides. A slope is taken over the input's range, which gives it the target's unit."""
    points = np.array([[exact.at.get(index, column.low) for index, column in enumerate(columns)]])
    span = 1.0 if exact.along is None else columns[exact.along].span
    if isinstance(network, SplineNetwork):
        derivatives = {} if exact.along is None else {exact.along: 1}
        points = points if len(exact.at) == len(columns) else _witnesses(network, exact, points[0])
        rows = network.design(points, derivatives).toarray()
    elif exact.along is None:
        rows = np.eye(1) @ network.design(points)
    else:
        # Sixth-order differences are exact to about 1e-12, and a power of two adds no rounding to the point.
        step = 2.0 ** math.floor(math.log2(span / 4096))
        points = points + np.outer(step * _OFFSETS, np.arange(len(columns)) == exact.along)
        rows = (_STENCIL / step)[None] @ network.design(points)
    return rows * span, np.full(len(rows), exact.value * span)


def _witnesses(network: SplineNetwork, exact: Exact, anchor: Array) -> Array:
    """Points at which the statement must hold, for it to hold whatever the other inputs are.

    A sum of terms is constant if it is so on each plane through the anchor that some term's inputs span.
    """
    planes: dict[tuple[int, ...], list[dict[int, Axis]]] = {}
    for term in network.terms:
        if exact.along is None or exact.along in term.inputs:
            axes = {index: axis for index, axis in zip(term.inputs, term.axes, strict=True) if index not in exact.at}
            for count in range(1, len(axes) + 1):
                for plane in itertools.combinations(sorted(axes), count):
                    planes.setdefault(plane, []).append(axes)
    grids = {plane: [_nodes([axes[index] for axes in terms]) for index in plane] for plane, terms in planes.items()}
    count = sum(math.prod(map(len, nodes)) for nodes in grids.values())
    limits.require_within("the number of equalities times weights", count * len(network.linear), EQUALITY_ENTRIES)
    points = [anchor[None]]
    for plane, nodes in grids.items():
        points.append(np.tile(anchor, (math.prod(map(len, nodes)), 1)))
        points[-1][:, plane] = list(itertools.product(*nodes))
    return np.vstack(points)


def _nodes(axes: Sequence[Axis]) -> Array:
    """Points whose values determine any sum of curves on these axes, beyond the knots too."""
    knots, degree = common(axes)
    span = knots[-1] - knots[0]
    mixed = len({axis.extrapolation for axis in axes}) > 1
    if alike(axes) and not mixed:
        return axes[0].centres
    inside = knots[:-1, None] + np.diff(knots)[:, None] * (np.arange(degree + 1) + 0.5) / (degree + 1)
    nodes = np.r_[inside.ravel(), knots[0] - span, knots[-1] + span]
    # Elimination with pivoting keeps no more of them than the curves have dimensions.
    values, kept = np.hstack([axis.basis(nodes) for axis in axes]), []
    for column in range(values.shape[1]):
        row = int(np.abs(values[:, column]).round(6).argmax())
        if abs(values[row, column]) > 1e-6:
            kept.append(row)
            values = values - np.outer(values[:, column] / values[row, column], values[row])
    return nodes[sorted(kept)]
