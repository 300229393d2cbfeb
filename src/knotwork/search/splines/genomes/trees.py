"""Expression trees over spline terminals, for genetic and bacterial programming.

A tree is a terminal, or (function, left, right). "+" adds its branches' terms, "*" multiplies them out, and "/" splits
them into terms of one input each.
"""

import functools
from collections.abc import Iterator
from typing import Any, TypeAlias

from numpy.random import Generator

from knotwork import effort, limits
from knotwork.search.evolution.species import UNFIT, Individual, Merit, Species, pick, safely, shuffled
from knotwork.search.evolution.strategies import Bacterial, Evolution
from knotwork.search.splines.genomes.terminals import Terminals, apart
from knotwork.search.splines.scoring import Scorer
from knotwork.search.splines.structure import Product, Structure, n_weights, network_of, structure_of

Tree: TypeAlias = Any
Path: TypeAlias = tuple[int, ...]

FUNCTIONS = ("+", "+", "+", "+", "*", "*", "*", "/")
"""Repeated by how often each is drawn."""
MOST_WEIGHTS = 300
"""The size beyond which no structure evolves, whatever `max_rules` is."""
MOST_NODES = 95
MOST_TERMS = 64
LEAP_TRIALS = 24
OVERSHOOT = 1.6
VISITS, MEMETIC_VISITS = 16, 5
"""The most nodes that one bacterial mutation visits. With local steps, the time is better spent on leaps."""


class Trees(Species):
    def __init__(self, scorer: Scorer, settings: Evolution) -> None:
        self.scorer, self.identity, task = scorer, scorer.identity, scorer.task
        self.terminals, self.n_rows = Terminals(task, settings), scorer.count
        self.cap = min(task.max_rules or MOST_WEIGHTS, MOST_WEIGHTS, self.n_rows - 1)
        self.visits = MEMETIC_VISITS if isinstance(settings, Bacterial) and settings.local_steps else VISITS
        self.depth = min(len(self.terminals.inputs).bit_length() + 1, 4)

    def random(self, rng: Generator) -> Tree:
        return self._within_cap(self._grow(self.depth, rng), rng)

    def express(self, genome: Tree) -> Structure:
        return expand(genome)

    def score(self, expressed: Structure) -> Merit:
        return self.scorer.score(expressed) if self.allows(expressed) else UNFIT

    def allows(self, structure: Structure) -> bool:
        return 0 < self.scorer.n_rules(structure) <= self.cap

    def parts(self, genome: Tree, rng: Generator) -> list[Path]:
        return shuffled(paths(genome), rng)[: self.visits]

    def mutate(self, genome: Tree, part: Path, rng: Generator) -> Tree:
        return self._within_cap(self._varied(genome, part, rng), rng)

    def _varied(self, tree: Tree, path: Path, rng: Generator) -> Tree:
        node, chance = subtree(tree, path), rng.random()
        changed: Tree
        if not _is_function(node) and chance < 0.8:
            changed = self.terminals.mutate(node, rng)
        elif not _is_function(node):
            changed = pick("*+*", rng), node, self._grow(0, rng)
        elif chance < 0.45:
            changed = pick("+++*", rng), node, self._grow(pick((0, 1), rng), rng)
        elif chance < 0.6:
            changed = self._grow(2, rng)
        elif chance < 0.75:
            changed = pick([each for each in "+*/" if each != node[0]], rng), *node[1:]
        else:
            changed = pick(node[1:], rng)
        return grafted(tree, path, changed)

    def transfer(self, source: Tree, target: Tree, rng: Generator) -> Tree:
        piece = subtree(source, pick(paths(source), rng))
        if rng.random() < 0.5:
            return self._within_cap(("+", piece, target), rng)
        return self._within_cap(grafted(target, pick(paths(target), rng), piece), rng)

    def improve(self, genome: Tree, steps: int) -> Tree:
        return tree_of(structure_of(self.scorer.train(network_of(expand(genome), self.scorer.task), steps)))

    def leap(self, genome: Tree, steps: int, rng: Generator) -> Tree:
        """Grow by the best few of many mutations, even past the cap, then cut back what matters least.

        A better structure often lies beyond several changes of which each alone is worse or too large.
        """
        grown = self._trial(genome)
        size = grown.merit.size
        for _ in range(pick((0, 0, 1, 2, 3), rng)):
            places = paths(grown.genome)
            trials = [self._trial(self._varied(grown.genome, pick(places, rng), rng)) for _ in range(LEAP_TRIALS)]
            grown = _steepest(grown, [each for each in trials if each.merit.size > grown.merit.size]) or grown
        if grown.merit.size == size:
            return genome
        grown = self._trial(self.improve(grown.genome, 2))
        while (cut := self.cut(grown)) and (grown.merit.size > self.cap or cut.merit.value < grown.merit.value):
            grown = cut
        return self.improve(grown.genome, steps) if self.allows(expand(grown.genome)) else genome

    def cut(self, individual: Individual) -> Individual | None:
        """The smaller tree that loses least for each weight it saves."""
        tree, size = individual.genome, individual.merit.size
        trials = [self._trial(cut) for path in paths(tree) for cut in self.smaller(tree, path)]
        return _steepest(individual, [each for each in trials if 0 < each.merit.size < size])

    def _trial(self, tree: Tree) -> Individual:
        structure = expand(tree)
        if effort.exhausted() or not 0 < self.scorer.n_rules(structure) <= min(OVERSHOOT * self.cap, self.n_rows - 1):
            return Individual(tree, UNFIT)
        return Individual(tree, safely(self.scorer.score, structure))

    def smaller(self, tree: Tree, path: Path) -> Iterator[Tree]:
        """The trees with one node cut back."""
        node = subtree(tree, path)
        for changed in node[1:] if _is_function(node) else self.terminals.smaller(node):
            yield grafted(tree, path, changed)

    def _grow(self, depth: int, rng: Generator) -> Tree:
        if depth == 0 or (depth < self.depth and rng.random() < 0.15):
            return self.terminals.plain(rng) if rng.random() < 0.4 else self.terminals.random(rng)
        function = pick(FUNCTIONS if depth < 3 else "+++/", rng)
        return function, self._grow(depth - 1, rng), self._grow(depth - 1, rng)

    def _within_cap(self, tree: Tree, rng: Generator) -> Tree:
        """Cut a tree back at random until it is small enough. At the cap, growth in one place thus costs another."""
        while True:
            places = paths(tree)
            if len(places) <= MOST_NODES and self.allows(expand(tree)):
                return tree
            # A cut near the root of a large tree would throw away half of it, so those come last.
            order = sorted(shuffled(places, rng), key=lambda path: len(path) < 2 and len(places) >= 8)
            if not (choices := next(filter(None, (list(self.smaller(tree, path)) for path in order)), None)):
                return tree
            tree = pick(choices, rng)


def _steepest(start: Individual, others: list[Individual]) -> Individual | None:
    """The one whose score falls most, or rises least, for each weight gained or lost."""
    value, _, size = start.merit
    return min(others, key=lambda each: (each.merit.value - value) / abs(each.merit.size - size), default=None)


@functools.lru_cache(maxsize=2048)
def expand(tree: Tree) -> Structure:
    """The sum of products that a tree stands for, in a canonical order; empty if it is far too large."""
    if not _is_function(tree):
        return ((tree,),)
    left, right = expand(tree[1]), expand(tree[2])
    if not (left and right) or (tree[0] == "*" and len(left) * len(right) > MOST_TERMS):
        return ()
    terms = [_multiply(first, second) for first in left for second in right] if tree[0] == "*" else [*left, *right]
    if tree[0] == "/":
        terms = [(terminal,) for term in terms for terminal in term]
    # Of two terms on the same inputs, the larger stays.
    by_inputs: dict[tuple[int, ...], Product] = {}
    for term in terms:
        known = by_inputs.setdefault(inputs := tuple([terminal[0] for terminal in term]), term)
        if known is not term and n_weights((term,)) > n_weights((known,)):
            by_inputs[inputs] = term
    return tuple(sorted(by_inputs.values())) if max(map(len, by_inputs)) <= limits.TERM_INPUTS else ()


def _multiply(first: Product, second: Product) -> Product:
    """An input that both have takes the knots of both."""
    factors = {terminal[0]: terminal for terminal in first}
    for index, degree, knots in second:
        if known := factors.get(index):
            degree, knots = max(degree, known[1]), apart([*knots, *known[2]])
        factors[index] = index, degree, knots
    return tuple(sorted(factors.values()))


def tree_of(structure: Structure) -> Tree:
    """A tree for a structure with at least one input. A constant term is dropped, since all others span it."""
    return _joined("+", [_joined("*", term) for term in structure if term])


def _joined(function: str, branches: Any) -> Tree:
    half = len(branches) // 2
    return (function, _joined(function, branches[:half]), _joined(function, branches[half:])) if half else branches[0]


def _is_function(node: Tree) -> bool:
    return type(node[0]) is str


def paths(tree: Tree) -> list[Path]:
    """The way to each node, as the branches to take from the root."""
    found: list[tuple[Path, Tree]] = [((), tree)]
    for path, node in found:
        if type(node[0]) is str:
            found += ((*path, 1), node[1]), ((*path, 2), node[2])
    return [path for path, _ in found]


def subtree(tree: Tree, path: Path) -> Tree:
    """The node at a path, or the terminal at which the tree ends sooner."""
    for branch in path:
        tree = tree[branch] if _is_function(tree) else tree
    return tree


def grafted(tree: Tree, path: Path, node: Tree) -> Tree:
    if not (path and _is_function(tree)):
        return node
    function, left, right = tree
    if path[0] == 1:
        return function, grafted(left, path[1:], node), right
    return function, left, grafted(right, path[1:], node)
