"""Mamdani rule bases as bacteria: the thesis's BEA and, with local steps, its BMA.

A genome is a tuple of rules, and a rule is four points for each input followed by four for its conclusion.
"""

import functools
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from knotwork.graph.program import Program
from knotwork.models.mamdani import RuleNetwork
from knotwork.models.rules import OPEN
from knotwork.search.evolution.species import Genome, Merit, Species, pick
from knotwork.search.mamdani.boxes import UNSPOKEN, Tuner, network_of, size_of
from knotwork.search.mamdani.growth import Steps
from knotwork.search.task import Task
from knotwork.values import Array

PREMISES = 2.5
"""How many inputs a fresh rule speaks of, on average."""
UNCOVERED = 1e30
"""The score for each row without a rule, so that any rule base that covers the data beats any that does not."""


@functools.lru_cache(maxsize=64)
def _program(like: RuleNetwork, n_rules: int) -> tuple[Program, Array]:
    """One program serves all genomes of a size. Also gives the place of each gene among its parameters."""
    network = network_of(np.zeros((n_rules, like.n_inputs + 1, 4)), like)
    *premises, conclusions = network.trainable()
    places = [network.program.locate(arrays).reshape(n_rules, -1) for arrays in (premises, [conclusions])]
    return network.program, np.hstack(places)


def points_of(genome: Genome) -> Array:
    return np.reshape(genome, (len(genome), -1, 4))


class RuleLists(Species):
    """Rule bases with the tuner's operators, of at most, or `exactly`, `most` rules."""

    def __init__(self, tuner: Tuner, task: Task, most: int, exactly: bool) -> None:
        like, samples = tuner.like, task.samples
        self.tuner, self.like, self.task, self.most, self.exactly = tuner, like, task, most, exactly
        self.identity = repr((most, exactly, like.conjunction, like.implication, like.inference, task.training))
        self._marked = like.replace(default=OPEN)
        self._points = np.vstack([samples.X, tuner.rows.probes[:64]])
        self._rows = np.column_stack([samples.X, samples.y]).tolist()
        self._lows, self._highs = tuner.rows.lows.tolist(), tuner.rows.highs.tolist()

    def _set(self, index: int, centre: float, rng: Generator) -> tuple[float, ...]:
        """A random trapezoid around a value that occurs in the data."""
        low, high = self._lows[index], self._highs[index]
        span, (left, rise, right, fall, shape) = high - low or abs(high) or 1.0, rng.random(5).tolist()
        b, c = centre - span * left**3 / 2, centre + span * right**3 / 2
        a, d = b - span * (0.02 + rise**2), c + span * (0.02 + fall**2)
        if index == self.like.n_inputs:
            return centre - (d - a) / 2, centre - (c - b) / 2, centre + (c - b) / 2, centre + (d - a) / 2
        if self.task.columns[index].levels:
            a, b, c, d = round(b) - 0.51, round(b) - 0.49, round(c) + 0.49, round(c) + 0.51
        rising = (-OPEN, -OPEN) if b <= low or shape < 0.25 else (a, b)
        return *rising, *((OPEN, OPEN) if c >= high or shape > 0.75 else (c, d))

    def _rule(self, rng: Generator, premises: float = PREMISES) -> tuple[float, ...]:
        row, count, points = pick(self._rows, rng), self.like.n_inputs, list[float]()
        for index, chance in enumerate(rng.random(count).tolist()):
            points += self._set(index, row[index], rng) if chance * count < premises else UNSPOKEN
        return *points, *self._set(count, row[-1], rng)

    def random(self, rng: Generator) -> Genome:
        """The first rule always fires, so that every bacterium starts by covering the data."""
        count = self.most if self.exactly else int(rng.integers(1, self.most + 1))
        return self._rule(rng, 0), *(self._rule(rng) for _ in range(count - 1))

    def score(self, expressed: Genome) -> Merit:
        samples, points = self.task.samples, np.array(expressed)
        program, places = _program(self._marked, len(points))
        parameters = program.parameters.copy()
        parameters[places] = points
        outputs = program(self._points, parameters)[:, 0]
        if missed := int(np.count_nonzero(outputs == OPEN)):
            return Merit(UNCOVERED * missed, size=len(points))
        error = samples.mean_square(outputs[: len(samples)] - samples.y)
        size = size_of(points.reshape(len(points), -1, 4))
        # With the number of rules given, the thesis ranks by the error alone.
        value = self.task.rank(error, 1 if self.exactly else size)
        return Merit(min(value, UNCOVERED * (1 - 1 / (1 + size))), error, len(points))

    def parts(self, genome: Genome, rng: Generator) -> Sequence[int]:
        return rng.permutation(len(genome)).tolist()

    def mutate(self, genome: Genome, part: int, rng: Generator) -> Genome:
        """Add a rule, remove this one, or draw it or one of its sets anew."""
        at, (change, extent) = part % len(genome), rng.random(2)
        if not self.exactly and change < 1 / 3 and len(genome) < self.most:
            return *genome, self._rule(rng)
        if not self.exactly and change > 2 / 3 and len(genome) > 1:
            return genome[:at] + genome[at + 1 :]
        rule = self._rule(rng)
        if extent < 0.75:
            start = 4 * pick(range(self.like.n_inputs + 1), rng)
            rule = genome[at][:start] + rule[start : start + 4] + genome[at][start + 4 :]
        return *genome[:at], rule, *genome[at + 1 :]

    def transfer(self, source: Genome, target: Genome, rng: Generator) -> Genome:
        grows = not self.exactly and len(target) < self.most and rng.random() < 0.5
        at = len(target) if grows else pick(range(len(target)), rng)
        return *target[:at], pick(source, rng), *target[at + 1 :]

    def improve(self, genome: Genome, steps: int) -> Genome:
        """Train it, and also try it with one rule split: beside trained rules, a random new one hardly ever pays."""
        if self.score(genome).value >= UNCOVERED:
            return genome
        settings = self.task.training.replace(max_iterations=steps, early_stopping=0.0, tolerance=1e-3)
        starts = [points_of(genome)]
        if len(genome) < self.most:
            starts += Steps(starts[0], self.tuner, self.task).more_rules()
        trained = (self.tuner.tuned(start, settings)[0] for start in starts)
        genomes = (tuple(map(tuple, points.reshape(len(points), -1).tolist())) for points in trained)
        return min(genomes, key=lambda each: self.score(each).value)
