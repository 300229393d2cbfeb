"""Where a lookup table's breakpoints go, and where it errs most."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from knotwork.values import Array

Function = Callable[[Array], Array]
PROFILES = 48
"""Lines along an axis, at different values of the other inputs, on which its breakpoints are judged."""
TRIAL_POINTS = 200_000


def grid(axes: Sequence[Array]) -> Array:
    """Every combination, [row, axis], with the last axis running fastest."""
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))


def place(function: Function, candidates: Sequence[Array], position: int, count: int) -> Array:
    """`count` of an axis's candidates, both ends included, whose chords stray least from the function."""
    x, generator = candidates[position], np.random.default_rng(0)
    if len(x) <= count:
        return x
    lines = PROFILES if candidates[1:] else 1
    others = np.column_stack([generator.choice(axis, lines) for axis in candidates])
    others[: lines // 3] = np.column_stack([generator.choice(axis[[0, -1]], lines // 3) for axis in candidates])
    points = np.repeat(others[None], len(x), axis=0)
    points[:, :, position] = x[:, None]
    values = function(points.reshape(-1, len(candidates))).reshape(len(x), lines)
    high = float(np.ptp(values, axis=0).max())
    low, best = 1e-12 * high, [0, len(x) - 1]
    while high > 1.02 * low:
        tolerance = math.sqrt(low) * math.sqrt(high)
        chosen = _walk(x, values, tolerance, count)
        if chosen[-1] == len(x) - 1:
            high, best = tolerance, chosen
        else:
            low = tolerance
    placed = x[best]
    while len(placed) < count:
        widest = int(np.diff(placed).argmax())
        placed = np.insert(placed, widest + 1, placed[widest : widest + 2].mean())
    return placed


def _walk(x: Array, values: Array, tolerance: float, count: int) -> list[int]:
    """From each breakpoint go as far as a chord stays within the tolerance, for which its slope must stay in a cone."""
    chosen, reach = [0], 32 * len(x) // count
    while len(chosen) < count and chosen[-1] < len(x) - 1:
        here = chosen[-1]
        ahead = slice(here + 1, here + 1 + reach)
        runs, rises = (x[ahead] - x[here])[:, None], values[ahead] - values[here]
        floor, ceiling = (
            np.maximum.accumulate((rises - tolerance) / runs),
            np.minimum.accumulate((rises + tolerance) / runs),
        )
        fits = ((floor <= rises / runs) & (rises / runs <= ceiling)).all(axis=1)
        chosen.append(here + 1 + int(np.flatnonzero(fits)[-1]))
    return chosen


def worst(
    error: Function, axes: Sequence[Array], knots: Sequence[Array], discrete: Sequence[bool]
) -> tuple[float, Array]:
    """The largest error found and its place: on a finer grid with the knots, then closing in on the worst points."""
    generator, cells = np.random.default_rng(0), math.prod(map(len, axes))
    parts = 2 * max(1, min(32, int((TRIAL_POINTS / cells) ** (1 / len(axes)) / 2)))
    fine = []
    for axis, own, is_discrete in zip(axes, knots, discrete, strict=True):
        between = np.interp(np.arange((len(axis) - 1) * parts + 1) / parts, np.arange(len(axis)), axis)
        fine.append(axis if is_discrete else np.union1d(between, own[(own > axis[0]) & (own < axis[-1])]))
    if math.prod(map(len, fine)) <= 2 * TRIAL_POINTS:
        points = grid(fine)
    else:
        points = np.column_stack([generator.choice(axis, TRIAL_POINTS) for axis in fine])
    low, high = np.array([axis[[0, -1]] for axis in axes]).T
    reach = np.where(discrete, 0, (high - low) / [len(axis) for axis in axes])
    for _ in range(30):
        points = points[np.argsort(-error(points))[:40]]
        moves = reach * generator.normal(size=(25, *points.shape)) * (generator.random((25, *points.shape)) < 0.6)
        points = np.concatenate([points, np.clip(points + moves, low, high).reshape(-1, len(axes))])
        reach = reach * 0.75
    errors = error(points)
    return float(errors.max()), points[errors.argmax()]
