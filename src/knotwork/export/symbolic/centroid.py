"""The exact centroid as a formula without branches or sorting.

The aggregate is cut into strips with straight tops. Under the sum, each conclusion is three strips. Under the maximum,
the axis is first cut wherever a conclusion has a corner or two cross, which does not depend on the strengths. In each
stretch the memberships m1 >= m2 >= ... are then lines in a fixed order, and:

- scaled lines each count from where they overtake the last rival to where the first overtakes them;
- cut lines fill layers: max_k min(s_k, m_k) = sum_k min(S_k, m_k) - min(S_(k-1), m_k), with S_k = max(s_1, ..., s_k).
"""

import numpy as np

from knotwork import limits
from knotwork.export.symbolic.vector import Operand, Vector
from knotwork.graph.operations import Centroid
from knotwork.values import Array

CONCLUSIONS = 200
"""Distinct ones under the maximum, where the formula can grow with their fourth power."""
COMPARISONS = 1_000_000


def centroid(operation: Centroid, strengths: Vector, zero: Vector) -> Vector:
    origin = float(operation.points.flat[0])
    points, product = operation.points.reshape(-1, 4) - origin, operation.implication == "product"
    strengths = strengths.at_least(0.0).at_most(1.0)
    if operation.aggregation == "sum":
        a, b, c, d = points.T
        top = zero + 1.0 if product else strengths
        left, right = top * (b - a) + a, top * (c - d) + d
        sums = _strips(zero + a, left, zero, strengths) + _strips(left, right, strengths, strengths)
        sums += _strips(right, zero + d, strengths, zero)
    else:
        points, conclusion_of = np.unique(points, axis=0, return_inverse=True)
        limits.require_within("the number of distinct conclusions", len(points), CONCLUSIONS)
        groups = [np.flatnonzero(conclusion_of == index) for index in range(len(points))]
        strengths = _largest(strengths.join(zero), groups).join(zero)
        sums = (_scaled if product else _cut)(strengths, *_lines(points)) if np.ptp(points, axis=1).any() else zero
    area, moment = sums.take([0]), sums.take([sums.width - 1])
    return moment.over(area) + origin + (1 - (area > 0.0)) * (operation.default - origin)


def _strips(x0: Vector, x1: Operand, h0: Vector, h1: Vector) -> Vector:
    """The total area and moment of strips from (x0, h0) to (x1, h1)."""
    width = x0.apply("abs", x0 - x1)
    moments = width * ((h0 * 2.0 + h1) * x0 + (h1 * 2.0 + h0) * x1) / 6.0
    return (width * (h0 + h1) * 0.5).total().join(moments.total())


def _padded(groups: list[Array], filler: int) -> Array:
    """[rank, group], as long as the longest group."""
    padded = np.full((max(1, *map(len, groups)), len(groups)), filler)
    for column, group in enumerate(groups):
        padded[: len(group), column] = group
    return padded


def _largest(values: Vector, groups: list[Array]) -> Vector:
    """The maximum over each group of positions. The last of the values must be 0."""
    first, *rest = map(values.take, _padded(groups, values.width - 1))
    for other in rest:
        first = first.at_least(other)
    return first


def _lines(points: Array) -> tuple[Array, Array, Array, list[Array]]:
    """For each line: its conclusion, the ends of its stretch, its heights there, and its stretch's lines in order."""
    feet, runs = points[:, [0, 3]].ravel(), (points[:, [1, 2]] - points[:, [0, 3]]).ravel()
    with np.errstate(all="ignore"):
        levels = (feet - feet[:, None]) / (runs[:, None] - runs)
        crossings = (feet[:, None] + levels * runs[:, None])[(levels > 0) & (levels < 1)]
    cuts = np.unique(np.concatenate([points.ravel(), crossings]))
    rules: list[int] = []
    ends, heights, stretches = [], [], []
    for stretch in np.column_stack([cuts[:-1], cuts[1:]]):
        inside = np.flatnonzero((points[:, 0] <= stretch[0]) & (stretch[1] <= points[:, 3]))
        found = np.ones((len(inside), 2))
        for row, (a, b, c, d) in enumerate(points[inside]):
            if stretch[1] <= b or stretch[0] >= c:
                found[row] = (stretch - a) / (b - a) if stretch[1] <= b else (d - stretch) / (d - c)
        order = np.argsort(-found.sum(axis=1), kind="stable")
        stretches += [len(rules) + np.arange(len(inside))] * len(inside)
        rules += inside[order].tolist()
        ends += [stretch] * len(inside)
        heights += found[order].tolist()
    limits.require_within("the size of the centroid's formula", len(rules) * max(map(len, stretches)), COMPARISONS)
    return np.array(rules), np.array(ends).T, np.array(heights).T, stretches


def _cut(strengths: Vector, rules: Array, ends: Array, heights: Array, stretches: list[Array]) -> Vector:
    low, high = heights.min(axis=0), heights.max(axis=0)
    start, end = np.where(heights[0] <= heights[1], ends, ends[::-1])
    pace = np.divide(end - start, high - low, out=np.zeros(len(rules)), where=high > low)

    def under(level: Vector) -> Vector:
        bend = (level.at_least(low).at_most(high) - low) * pace + start
        top = level.at_most(high)
        return _strips(bend, start, top, level.at_most(low)) + _strips(bend, end, top, top)

    below = _largest(strengths, [rules[lines[lines < line]] for line, lines in enumerate(stretches)])
    return under(below.at_least(strengths.take(rules))) - under(below)


def _scaled(strengths: Vector, rules: Array, ends: Array, heights: Array, stretches: list[Array]) -> Vector:
    own = np.arange(len(rules))
    left, right = strengths.take(rules) * heights[0], strengths.take(rules) * heights[1]
    start = stop = left * 0.0
    for rivals in _padded(stretches, -1):
        rivals = np.where(rivals < 0, own, rivals)
        behind_left, behind_right = left.take(rivals) - left, right.take(rivals) - right
        gap = left.apply("abs", behind_left) + left.apply("abs", behind_right)
        late = behind_left.at_least(0.0).over(behind_left.at_least(0.0) - behind_right.at_most(0.0))
        early = behind_right.at_least(0.0).over(behind_right.at_least(0.0) - behind_left.at_most(0.0))
        # Of two equal lines, only the first counts.
        start, stop = start.at_least(late + (1 - (gap > 0.0)) * (1.0 * (rivals < own))), stop.at_least(early)
    stop = (1 - stop).at_least(start)
    x0, x1 = (share * (ends[1] - ends[0]) + ends[0] for share in (start, stop))
    return _strips(x0, x1, start * (right - left) + left, stop * (right - left) + left)
