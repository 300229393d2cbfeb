"""The same numbers for a search, whatever units the data came in.

Training a basis is chaotic: a change in the last digit of a row can grow until another model wins. So each column is
put on the range from 0 to 1 and rounded to a grid far coarser than the digits that a change of units disturbs.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from knotwork.knowledge.items import Bounded
from knotwork.knowledge.points import Exact
from knotwork.knowledge.resolve import Fact
from knotwork.models.columns import Column
from knotwork.search.rare import sample_with_rare
from knotwork.search.task import Task
from knotwork.training.samples import Samples
from knotwork.values import Array

STEP, COARSEST = 2.0**-27, 2.0**-12
"""The grid's step in standard deviations, for each number in the table and at most.

An offset of a million deviations moves a number by 5e-11 of one, so it changes the rounding in under 1% of tables.
"""
HIDDEN = 20
"""An error of this many steps hides the rounding."""


@dataclass(frozen=True, eq=False)
class Units:
    """The user's values that stand for 0 and for 1: of each input, then of the target."""

    lows: Array
    highs: Array

    @property
    def spans(self) -> Array:
        return self.highs - self.lows

    def standard(self, rows: Samples) -> Samples:
        lows, spans = self.lows, self.spans
        return Samples((rows.X - lows[:-1]) / spans[:-1], (rows.y - lows[-1]) / spans[-1], rows.weights)

    def restored(self, values: Array, columns: Array | int) -> Array:
        """Values on some columns, in the user's units. The ends of the range come back exactly."""
        return np.where(values == 1, self.highs[columns], self.lows[columns] + self.spans[columns] * values)


@dataclass(frozen=True, eq=False, kw_only=True)
class StandardTask(Task):
    """Some rows of the `given` task, in standard units."""

    given: Task
    units: Units

    def more_rows(self, count: int, mean_square: float) -> Samples:
        """About `count` of the given rows. More rows need a coarser grid, and get it if the fit's error hides it."""
        if len(self.samples) == len(self.given.samples):
            return self.samples
        rows = self.units.standard(_drawn(self.given, count))
        step = STEP * (rows.X.size + len(rows))
        hidden = self.training.stop != "absolute" and (HIDDEN * step) ** 2 * self.samples.variance < mean_square
        return _rounded(rows, self.columns, step) if hidden else rows


def standardised(task: Task, most_rows: int, has_level: bool = True) -> StandardTask:
    """A network that has no level cannot take up a shift of the target, which is then only scaled."""
    rows, y = _drawn(task, most_rows), task.samples.y
    ends = [(0.0, 1.0) if column.levels else (column.low, column.high) for column in task.columns]
    lows, highs = np.array([*ends, (y.min(), y.max()) if has_level else (0.0, np.abs(y).max())]).T
    # A set point that was computed in two ways differs in its last digits, and is still a constant.
    varies = highs - lows > 1e-14 * np.maximum(np.abs(lows), np.abs(highs))
    if task.training.stop == "absolute":  # Its tests are meant in the user's units.
        units, inner = Units(np.zeros(len(lows)), np.ones(len(lows))), replace(task, samples=rows)
    else:
        units = Units(lows, np.where(varies, highs, lows + np.abs(lows) / 2 + (lows == 0)))
        pairs = zip(task.columns, varies.tolist(), strict=False)
        columns = tuple(each if each.levels else each.replace(low=0.0, high=float(high)) for each, high in pairs)
        facts = tuple((statement, _standard_fact(fact, units)) for statement, fact in task.knowledge.facts)
        knowledge = replace(task.knowledge, facts=facts, columns=columns)
        rows = _rounded(units.standard(rows), columns, min(STEP * (rows.X.size + len(rows)), COARSEST))
        inner = replace(task, samples=rows, columns=columns, knowledge=knowledge)
    return StandardTask(**vars(inner), given=task, units=units)


def _drawn(task: Task, count: int) -> Samples:
    return sample_with_rare(task.samples, dict(enumerate(task.columns)), count, task.seed)


def _standard_fact(fact: Fact, units: Units) -> Fact:
    """Points and values are rounded too. The final weights are solved under the knowledge as it was given."""

    def standard(value: float, column: int = -1) -> float:
        return float((value - units.lows[column]) / units.spans[column])

    if isinstance(fact, Bounded):
        lower, upper = (None if limit is None else standard(limit) for limit in (fact.lower, fact.upper))
        return fact.replace(lower=lower, upper=upper)
    if not isinstance(fact, Exact):
        return fact
    value = standard(fact.value) if fact.along is None else fact.value / units.spans[-1] * units.spans[fact.along]
    return Exact({at: _shortened(standard(x, at)) for at, x in fact.at.items()}, fact.along, _shortened(value))


def _shortened(value: float) -> float:
    fraction, exponent = math.frexp(value)
    return math.ldexp(round(fraction * 2**22), exponent - 22)


def _rounded(rows: Samples, columns: tuple[Column, ...], step: float) -> Samples:
    """An input whose values crowd gets a finer grid. Steps are powers of two, so rounding adds no error of its own."""
    table = np.column_stack([rows.X, rows.y])
    scales = np.r_[np.ones(len(columns)), rows.y.std() or 1.0]
    for at, (column, x) in enumerate(zip(columns, rows.X.T, strict=True)):
        if column.high and len(values := np.unique(x)) > 1:
            scales[at] = min(x.std(), 8 * narrowest(values, 0.1)[1])
    steps = 2.0 ** np.round(np.log2(np.maximum(step * scales, 1e-100)))
    table = np.round(table / steps) * steps
    return Samples(table[:, :-1].copy(), table[:, -1].copy(), rows.weights)


def narrowest(values: Array, share: float) -> tuple[float, float]:
    """The middle value and the width of the narrowest stretch that holds this share of some sorted values."""
    count = max(int(share * len(values)), 1)
    widths = values[count:] - values[:-count]
    at = int(widths.argmin())
    return values[at + count // 2], widths[at]
