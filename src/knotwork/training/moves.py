"""The unknowns by which a rule base is trained.

A trapezoid is trained as a shift of all its points and the gaps between them. Order is then a bound on each gap, and
the loop can slide along a bound where sorting the points would make it stall.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from knotwork.models.mamdani import InputSet, RuleNetwork
from knotwork.models.rules import OPEN
from knotwork.values import Array

NARROWEST = 1e-3
"""A side or a width is not trained below this share of its column's range."""
MARGIN = 1.0
"""How many of the target's ranges a conclusion may lie beyond it."""
ROUNDING = 1e-7
FOUR, FIRST = np.arange(4), np.array([1.0, 0, 0, 0])
FREE = np.full((1, 4, 2), [-np.inf, np.inf])
GAINS = np.array([[1, 1, 1, 1], [-1, 0, 0, 0], [0, 0, 0, 1], [-0.5, -0.5, 0.5, 0.5]])
"""The shift, the rise, the fall and the top. Each gap opens away from the middle, which keeps them nearly apart."""


class Moves(NamedTuple):
    """Unknown m starts at zero, adds its multiple of `gains[m]` to four `entries[m]`, and keeps within `room[m]`.

    A move of one is the whole range of its column.
    """

    entries: Array
    gains: Array
    room: Array

    @staticmethod
    def joined(parts: Iterable["Moves"]) -> "Moves":
        return Moves(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def bounds(self) -> tuple[Array, Array]:
        """A start beyond a bound may stay where it is. One within rounding of it is on it, whatever the units."""
        lower, upper = self.room.T
        return np.where(lower < -ROUNDING, lower, 0.0), np.where(upper > ROUNDING, upper, 0.0)

    def applied(self, origin: Array, amounts: Array) -> Array:
        return origin + np.bincount(self.entries.ravel(), (self.gains * amounts[:, None]).ravel(), len(origin))


def trapezoid_moves(points: Array, starts: Array, units: Array, ends: tuple[float, float] | None = None) -> Moves:
    """Of trapezoids [set, point], whose entries begin at `starts`. Conclusions are given the `ends` of the target."""
    closed = np.abs(points) < OPEN
    gaps = (points[:, 1:] - points[:, :-1])[:, [0, 2, 1]] / units[:, None]
    room = FREE.repeat(len(points), axis=0)
    room[:, 1:, 0] = [NARROWEST, NARROWEST, 0.0] - gaps
    if ends is not None:
        room[:, 0], room[:, 1:, 1] = _shift_room(points, units, ends), 1 - gaps
    rises, falls = closed[:, 0], closed[:, 3]
    sets, kinds = np.array([rises | falls, rises, falls, rises & falls]).T.nonzero()
    return Moves(starts[sets, None] + FOUR, GAINS[kinds] * (closed * units[:, None])[sets], room[sets, kinds])


def scaling_moves(points: Array, starts: Array, units: Array, ends: tuple[float, float]) -> Moves:
    """Of conclusions of which only the centre and the area count: a shift, and a stretch that keeps the shape."""
    bases = (points[:, 3:] - points[:, :1]) / units[:, None]
    stretches = (points - points.sum(axis=1, keepdims=True) / 4) / np.where(bases > 0, bases, 1.0)
    gains = np.concatenate([units[:, None] * GAINS[0], stretches])
    room = np.concatenate([_shift_room(points, units, ends), [NARROWEST, 2.0] - bases])
    return Moves(np.concatenate([starts, starts])[:, None] + FOUR, gains, room)


def _shift_room(points: Array, units: Array, ends: tuple[float, float]) -> Array:
    return (ends - points.sum(axis=1, keepdims=True) / 4) / units[:, None] + [-MARGIN, MARGIN]


def _curve_moves(fuzzy: InputSet, start: int, unit: float) -> Moves:
    """Each number of a Gaussian or a bell by itself."""
    bell = fuzzy.shape == "bell"
    units = np.array([unit, 4.0, unit] if bell else [unit, unit])
    least = [NARROWEST * unit, 0.5, -np.inf] if bell else [-np.inf, NARROWEST * unit]
    room = np.column_stack([(least - fuzzy.points) / units, np.full(len(units), np.inf)])
    return Moves(np.repeat(start + np.arange(len(units))[:, None], 4, axis=1), units[:, None] * FIRST, room)


def _plane_moves(conclusions: Array, start: int, units: Array, middle: Array) -> Moves:
    """Each constant, and each slope that was written. A slope turns about the `middle` of the data."""
    rules, terms = np.column_stack([np.ones(len(conclusions)), conclusions[:, 1:]]).nonzero()
    entries = start + conclusions.shape[1] * rules[:, None] + np.outer(terms, FOUR == 0)
    gains = FIRST - np.outer(np.r_[0.0, middle][terms], FOUR == 1)
    sizes = units[-1] / np.r_[1.0, units[:-1]][terms]
    return Moves(entries, gains * sizes[:, None], np.full((len(rules), 2), [-np.inf, np.inf]))


def moves_of(network: RuleNetwork, units: Array, ends: tuple[float, float], middle: Array) -> Moves:
    """Of the entries of `network.trainable()`. `units` holds the range of each input, then that of the target."""
    parts, trapezoids, start = [], [], 0
    for fuzzy in network.sets:
        if fuzzy.shape == "trapezoid":
            trapezoids.append((fuzzy.points, start, units[fuzzy.input]))
        elif fuzzy.shape != "spline":
            parts.append(_curve_moves(fuzzy, start, units[fuzzy.input]))
        start += len(fuzzy.points) * (fuzzy.shape != "spline")
    if trapezoids:
        points, starts, sizes = map(np.array, zip(*trapezoids, strict=True))
        parts.append(trapezoid_moves(points, starts, sizes))
    rows = network.conclusions
    if not network.mamdani:
        return Moves.joined([*parts, _plane_moves(rows, start, units, middle)])
    concluding = (
        trapezoid_moves if network.inference == "centroid" or network.implication == "minimum" else scaling_moves
    )
    return Moves.joined(
        [*parts, concluding(rows, start + 4 * np.arange(len(rows)), np.full(len(rows), units[-1]), ends)]
    )
