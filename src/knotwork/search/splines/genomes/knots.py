"""The knots of a fixed structure as a genome: bacterial starts for Levenberg-Marquardt (BPLM)."""

import numpy as np
from numpy.random import Generator

from knotwork.models.spline import SplineNetwork
from knotwork.search.evolution.species import Merit, Species, pick, shuffled
from knotwork.search.evolution.strategies import Evolution
from knotwork.search.splines.genomes.terminals import Terminals
from knotwork.search.splines.scoring import Scorer
from knotwork.search.splines.structure import Structure, Terminal, structure_of


class Knots(Species):
    """The genome is the structure itself. A part is the place (term, axis) of a terminal with knots that can move."""

    def __init__(self, network: SplineNetwork, scorer: Scorer, settings: Evolution) -> None:
        self.network, self.scorer, self.terminals = network, scorer, Terminals(scorer.task, settings)
        self.start, self.identity = structure_of(network), scorer.identity
        self.places = [
            (number, position)
            for number, term in enumerate(self.start)
            for position, (_, degree, knots) in enumerate(term)
            if degree and len(knots) > 2
        ]

    def network_of(self, genome: Structure) -> SplineNetwork:
        interiors = [knot for number, position in self.places for knot in genome[number][position][2][1:-1]]
        return self.network.with_nonlinear(np.array(interiors))

    def random(self, rng: Generator) -> Structure:
        genome = self.start
        for number, position in self.places:
            genome = _with(genome, number, position, self.terminals.scatter(genome[number][position], rng))
        return genome

    def score(self, expressed: Structure) -> Merit:
        merged = any(term.merges for term in self.network.terms)
        return self.scorer.score(expressed, self.network_of(expressed) if merged else None)

    def parts(self, genome: Structure, rng: Generator) -> list[tuple[int, int]]:
        return shuffled(self.places, rng)

    def mutate(self, genome: Structure, part: tuple[int, int], rng: Generator) -> Structure:
        return _with(genome, *part, self.terminals.move_knot(genome[part[0]][part[1]], rng))

    def transfer(self, source: Structure, target: Structure, rng: Generator) -> Structure:
        number, position = pick(self.places, rng)
        return _with(target, number, position, source[number][position])

    def improve(self, genome: Structure, steps: int) -> Structure:
        return structure_of(self.scorer.train(self.network_of(genome), steps))


def _with(genome: Structure, number: int, position: int, terminal: Terminal) -> Structure:
    term = (*genome[number][:position], terminal, *genome[number][position + 1 :])
    return (*genome[:number], term, *genome[number + 1 :])
