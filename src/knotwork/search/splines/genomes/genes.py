"""Gene expression programming: strings of fixed length, read level by level as expression trees.

A gene has a head of functions and terminals, and a tail of terminals that is long enough for any head. So every string
is a valid tree, whatever the operators do. The genes of a chromosome add up.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

from numpy.random import Generator

from knotwork.search.evolution.species import Merit, Species, pick, shuffled
from knotwork.search.evolution.strategies import GeneExpression
from knotwork.search.splines.genomes.trees import FUNCTIONS, Tree, Trees, expand
from knotwork.search.splines.scoring import Scorer
from knotwork.search.splines.structure import Structure

Chromosome: TypeAlias = tuple[Any, ...]
TRIES = 6
"""How often an operator is tried again when its result has too many weights."""


class Genes(Species):
    def __init__(self, scorer: Scorer, settings: GeneExpression) -> None:
        self.trees, self.settings, self.identity = Trees(scorer, settings), settings, scorer.identity
        self.length = 2 * settings.head + 1

    def random(self, rng: Generator) -> Chromosome:
        for attempt in range(TRIES + 1):
            functions = 0.8 * (1 - attempt / TRIES)
            genome = tuple(self._symbol(at, functions, rng) for at in range(self.length * self.settings.genes))
            if self.trees.allows(self.express(genome)):
                break
        return genome

    def express(self, genome: Chromosome) -> Structure:
        genes = (read(genome[start : start + self.length]) for start in range(0, len(genome), self.length))
        return expand(functools.reduce(lambda left, right: ("+", left, right), genes))

    def score(self, expressed: Structure) -> Merit:
        return self.trees.score(expressed)

    def parts(self, genome: Chromosome, rng: Generator) -> list[int]:
        """The positions that are expressed."""
        starts = range(0, len(genome), self.length)
        return shuffled([start + at for start in starts for at in range(_frame(genome[start:]))], rng)

    def mutate(self, genome: Chromosome, part: int, rng: Generator) -> Chromosome:
        """Two point mutations, of which the second may be silent, and perhaps a transposition."""

        def attempt() -> Chromosome:
            symbols = list(genome)
            for at in (part, pick(range(len(genome)), rng)):
                varied = not isinstance(symbols[at], str) and rng.random() < 0.75
                symbols[at] = self.trees.terminals.mutate(symbols[at], rng) if varied else self._symbol(at, 0.6, rng)
            return self.transpose(tuple(symbols), rng) if rng.random() < self.settings.transposition else tuple(symbols)

        return self._allowed(attempt, genome)

    def transpose(self, genome: Chromosome, rng: Generator) -> Chromosome:
        """Copy a short sequence into a head or to its root, or move a whole gene to the front."""
        head, start = self.settings.head, pick(range(0, len(genome), self.length), rng)
        kind = pick(("sequence", "root", "gene") if self.settings.genes > 1 else ("sequence", "root"), rng)
        if kind == "gene":
            return genome[start : start + self.length] + genome[:start] + genome[start + self.length :]
        if kind == "root":
            sources, places = [at for at in range(start, start + head) if isinstance(genome[at], str)], range(1)
        else:
            sources, places = list(range(len(genome))), range(1, head)
        if not (sources and places):
            return genome
        source, place = pick(sources, rng), start + pick(places, rng)
        pushed = genome[source : source + pick((1, 2, 3), rng)] + genome[place : start + head]
        return genome[:place] + pushed[: start + head - place] + genome[start + head :]

    def transfer(self, source: Chromosome, target: Chromosome, rng: Generator) -> Chromosome:
        """One-point, two-point or whole-gene recombination."""

        def attempt() -> Chromosome:
            low, high = sorted(pick(range(len(target)), rng) for _ in range(2))
            start = pick(range(0, len(target), self.length), rng)
            cuts = [(high, len(target)), (low, high + 1), (start, start + self.length)]
            low, high = pick(cuts if self.settings.genes > 1 else cuts[:2], rng)
            return target[:low] + source[low:high] + target[high:]

        return self._allowed(attempt, target)

    def _symbol(self, at: int, functions: float, rng: Generator) -> Any:
        in_head = at % self.length < self.settings.head
        return pick(FUNCTIONS, rng) if in_head and rng.random() < functions else self.trees.terminals.random(rng)

    def _allowed(self, attempt: Callable[[], Chromosome], parent: Chromosome) -> Chromosome:
        children = (attempt() for _ in range(TRIES))
        return next((child for child in children if self.trees.allows(self.express(child))), parent)


def _frame(gene: Chromosome) -> int:
    """How many of a gene's symbols are expressed."""
    at, needed = 0, 1
    while at < needed:
        needed += 2 * isinstance(gene[at], str)
        at += 1
    return needed


def read(gene: Chromosome) -> Tree:
    """The tree whose nodes, level by level, are the gene's first symbols."""
    nodes = list(gene[: _frame(gene)])
    for at in reversed(range(len(nodes))):
        if isinstance(gene[at], str):
            right, left = nodes.pop(), nodes.pop()
            nodes[at] = gene[at], left, right
    return nodes[0]
