"""The terminals of expression trees: B-splines along one input, with the thesis's six mutations."""

import bisect
import itertools
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.random import Generator

from knotwork.models.spline import SMALLEST_SPAN
from knotwork.search.evolution.species import pick
from knotwork.search.evolution.strategies import Evolution
from knotwork.search.splines.structure import Terminal, category_terminal
from knotwork.search.task import Task

DEGREES = (1, 2, 3)
QUANTILES = 257


class Terminals:
    """Draws and mutates terminals. New knots follow the quantiles of each input's distinct values."""

    def __init__(self, task: Task, settings: Evolution) -> None:
        self.degrees = DEGREES if task.degree is None else (int(task.degree),)
        self.new_knots, self.rates = settings.new_knots, list(itertools.accumulate(settings.terminal_rates))
        self.inputs = [index for index, column in enumerate(task.columns) if column.high > column.low]
        self.categories: dict[int, Terminal] = {}
        self.quantiles: dict[int, list[float]] = {}
        self.distinct: dict[int, int] = {}
        for index, column in enumerate(task.columns):
            if column.levels:
                self.categories[index] = category_terminal(index, column)
            values = np.unique(np.r_[task.samples.X[:, index], column.low, column.high])
            self.quantiles[index] = _resampled(values.tolist(), QUANTILES)
            self.distinct[index] = len(values)

    def random(self, rng: Generator, index: int | None = None) -> Terminal:
        index = pick(self.inputs, rng) if index is None else index
        room = self.distinct[index] - 1
        degree = pick([degree for degree in self.degrees if degree <= room] or self.degrees, rng)
        # Few knots are likelier, since a product multiplies their number.
        count = int(rng.random() ** 2 * (min(self.new_knots, max(room - degree, 0)) + 1))
        return self._with(index, degree, self._spread(index, count, rng))

    def plain(self, rng: Generator) -> Terminal:
        """The smallest terminal on a random input."""
        index = pick(self.inputs, rng)
        return self._with(index, self.degrees[0], _resampled(self.quantiles[index], 2 if self.degrees[0] else 3))

    def mutate(self, terminal: Terminal, rng: Generator) -> Terminal:
        index, degree, knots = terminal
        kind = bisect.bisect(self.rates, rng.random() * self.rates[-1])
        if kind == 0 or index in self.categories or index not in self.inputs:
            return self.random(rng)
        if kind == 1 and len(self.inputs) > 1:
            other = pick([each for each in self.inputs if each != index], rng)
            return self._with(other, degree, self._spread(other, len(knots) - 2, rng))
        if kind == 2 and (others := [each for each in self.degrees if each != degree]):
            return index, pick(others, rng), knots
        if kind == 4 or len(knots) == 2:
            return self._with(index, degree, self._grown(index, knots, rng))
        if kind == 5:
            if rng.random() < 0.3:
                return self._with(index, degree, _resampled(knots, len(knots) - 1))
            at = pick(range(1, len(knots) - 1), rng)
            return self._with(index, degree, _without(knots, at, rng.random() < 0.5))
        return self.move_knot(terminal, rng)

    def move_knot(self, terminal: Terminal, rng: Generator) -> Terminal:
        """Shift one interior knot towards a neighbour, or now and then to anywhere."""
        index, degree, knots = terminal
        at = pick(range(1, len(knots) - 1), rng)
        if rng.random() < 0.2:
            place = _along(self.quantiles[index], rng.random())
        else:
            place = knots[at] + rng.random() ** 2 * (knots[at + pick((-1, 1), rng)] - knots[at])
        if not knots[0] < place < knots[-1]:
            return terminal
        moved = self._with(index, degree, [*knots[:at], place, *knots[at + 1 :]])
        return moved if len(moved[2]) == len(knots) else terminal

    def scatter(self, terminal: Terminal, rng: Generator) -> Terminal:
        """As many interior knots, anywhere between the same ends."""
        index, degree, knots = terminal
        guide = [knots[0], *(each for each in self.quantiles[index] if knots[0] < each < knots[-1]), knots[-1]]
        drawn = apart([knots[0], *(_along(guide, rng.random()) for _ in knots[2:]), knots[-1]])
        return (index, degree, drawn) if len(drawn) == len(knots) else terminal

    def smaller(self, terminal: Terminal) -> Iterator[Terminal]:
        """Every terminal with one basis function fewer."""
        index, degree, knots = terminal
        if index not in self.categories:
            yield from ((index, degree, _without(knots, at, False)) for at in range(1, len(knots) - 1))
            if degree - 1 in self.degrees:
                yield index, degree - 1, knots

    def _spread(self, index: int, count: int, rng: Generator) -> list[float]:
        quantiles = self.quantiles[index]
        if rng.random() < 0.5:
            return _resampled(quantiles, count + 2)
        return [quantiles[0], *(_along(quantiles, rng.random()) for _ in range(count)), quantiles[-1]]

    def _grown(self, index: int, knots: Sequence[float], rng: Generator) -> list[float]:
        count, way = 1 + int(3 * rng.random() ** 3), rng.random()
        if way < 0.3:
            return _resampled(knots, len(knots) + count)
        guide = knots if way < 0.7 else self.quantiles[index]
        return [*knots, *(_along(guide, rng.random()) for _ in range(count))]

    def _with(self, index: int, degree: int, knots: Sequence[float]) -> Terminal:
        return self.categories.get(index) or (index, degree, apart(knots))


def apart(knots: Sequence[float]) -> tuple[float, ...]:
    """The knots in order, without those that all but repeat another."""
    first, *rest, last = sorted(knots)
    kept, gap = [first], SMALLEST_SPAN / 2 * (last - first)
    for knot in rest:
        if knot - kept[-1] > gap and last - knot > gap:
            kept.append(knot)
    return (*kept, last)


def _along(values: Sequence[float], share: float) -> float:
    at, rest = divmod(share * (len(values) - 1), 1)
    return values[int(at)] + rest * (values[int(at) + 1] - values[int(at)]) if rest else values[int(at)]


def _resampled(values: Sequence[float], count: int) -> list[float]:
    """Another number of values, as dense or as sparse as these in each place."""
    return [_along(values, number / (count - 1)) for number in range(count)]


def _without(knots: tuple[float, ...], at: int, blend: bool) -> tuple[float, ...]:
    """Drop one knot; with `blend`, it and the next become one between them."""
    if blend and at + 2 < len(knots):
        return (*knots[:at], (knots[at] + knots[at + 1]) / 2, *knots[at + 2 :])
    return (*knots[:at], *knots[at + 1 :])
