"""The one population loop. It knows nothing of what it evolves.

Each job draws from a generator seeded by the run's seed, the generation and the job's number, and results are gathered
in order. So the outcome does not depend on where jobs run, on what is cached, or on a resumption.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from knotwork import effort
from knotwork.search.evolution.checkpoint import Checkpoint, Progress
from knotwork.search.evolution.species import UNFIT, Genome, Individual, Merit, Species, pick, safely
from knotwork.search.evolution.strategies import Bacterial, Genetic
from knotwork.search.memo import Memo
from knotwork.search.workers import Workers
from knotwork.values import Array

REMEMBERED_SCORES = 20_000
TOURNAMENT = 4


class Evolved(NamedTuple):
    best: Individual
    """Its merit is infinite if no candidate could be scored."""
    front: tuple[Individual, ...]
    """Smallest first, each with less error than all before it."""
    history: tuple[float, ...]
    """The best value at the start and after each generation."""


class Front(dict[int, Individual]):
    """The individual with the least error at each size."""

    def offer(self, individual: Individual) -> None:
        known = self.get(individual.merit.size)
        if individual.merit.error < (known.merit.error if known else math.inf):
            self[individual.merit.size] = individual

    def steps(self) -> tuple[Individual, ...]:
        kept: list[Individual] = []
        for size in sorted(self):
            if not kept or self[size].merit.error < kept[-1].merit.error:
                kept.append(self[size])
        return tuple(kept)


class Colony:
    """What every job of a run needs."""

    def __init__(self, species: Species, settings: Bacterial | Genetic, seed: int) -> None:
        self.species, self.settings, self.seed = species, settings, seed
        self.merits: Memo[Merit] = Memo(REMEMBERED_SCORES)

    def rng(self, generation: int, job: int) -> Generator:
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(generation, job)))

    def judge(self, genome: Genome, front: Front) -> Individual:
        expressed = self.species.express(genome)
        if (merit := self.merits.get(expressed)) is None:
            merit = self.merits.put(expressed, safely(self.species.score, expressed))
        front.offer(individual := Individual(genome, merit))
        return individual


def run_population(
    species: Species,
    settings: Bacterial | Genetic,
    seed: int = 0,
    n_jobs: int | None = None,
    starts: Sequence[Genome] = (),
) -> Evolved:
    """Evolve a population whose first members are `starts`, and whose others are random."""
    colony, front = Colony(species, settings, seed), Front()
    with effort.limited() as spent, Workers(colony, n_jobs, settings.scheduler, spent) as workers:
        population = [colony.judge(genome, front) for genome in starts]
        for number in range(len(starts), settings.population):
            if not (effort.exhausted() and any(each.merit is not UNFIT for each in population)):
                population.append(colony.judge(species.random(colony.rng(0, number)), front))
        population = _ranked(population)[: settings.population]
        history = [population[0].merit.value]
        folder = settings.checkpoint
        checkpoint = Checkpoint(folder, settings, seed, species.identity, population) if folder else None
        if checkpoint and (saved := checkpoint.read()):
            front = Front()
            for genome in saved.front:
                colony.judge(genome, front)
            population = [colony.judge(genome, front) for genome in saved.population]
            history = [math.inf if value is None else value for value in saved.history]

        while (generation := len(history)) <= settings.generations and not effort.exhausted():
            population = _next_generation(colony, population, generation, workers, front)
            best = population[0].merit
            history.append(best.value)
            size = f" with {best.size} rules" if best.size else ""
            # A generation that was cut short is not the one that an unbroken run would have.
            if checkpoint and not effort.exhausted():
                checkpoint.write(Progress(_genomes(population), _genomes(front.values()), tuple(history)))
            effort.report(f"generation {generation} of {settings.generations}: best score {best.value:.5g}{size}")
    return Evolved(population[0], front.steps(), tuple(history))


def _next_generation(
    colony: Colony, population: list[Individual], generation: int, workers: Workers, front: Front
) -> list[Individual]:
    settings, rng = colony.settings, colony.rng(generation, len(population))

    def gather(function: Any, arguments: Iterable[Any]) -> list[Individual]:
        jobs = [(generation, number, argument) for number, argument in enumerate(arguments)]
        results = workers.map(function, jobs, settings.generations - generation + 1)
        for _, found in results:
            for individual in found:
                front.offer(individual)
        return [individual for individual, _ in results]

    if isinstance(settings, Genetic):
        chances = selection_chances([each.merit.value for each in population], settings.selection)
        pairs = rng.choice(len(population), (len(population), 2), p=chances)
        children = gather(_breed, ((population[first], population[second].genome) for first, second in pairs))
        return _survivors(population + children, len(population))

    population, half = _ranked(gather(_divide, population)), len(population) // 2
    for _ in range(settings.infections if half and not effort.exhausted() else 0):
        source, target = pick(population[:half], rng), pick(range(half, len(population)), rng)
        infected = colony.species.transfer(source.genome, population[target].genome, rng)
        population[target] = colony.judge(infected, front)
        population = _ranked(population)
    return population


def _divide(colony: Colony, job: tuple[int, int, Individual]) -> tuple[Individual, tuple[Individual, ...]]:
    """Bacterial mutation of one bacterium, then its local search."""
    species, settings, front = colony.species, colony.settings, Front()
    assert isinstance(settings, Bacterial)
    rng, best = colony.rng(*job[:2]), job[2]
    for part in species.parts(best.genome, rng):
        parent = best.genome
        for _ in range(settings.clones):
            if effort.exhausted():
                return best, front.steps()
            best = min(best, colony.judge(species.mutate(parent, part, rng), front), key=_value)
    if settings.local_steps and math.isfinite(best.merit.value) and not effort.exhausted():
        best = min(best, colony.judge(species.improve(best.genome, settings.local_steps), front), key=_value)
        best = min(best, colony.judge(species.leap(best.genome, settings.local_steps, rng), front), key=_value)
    return best, front.steps()


def _breed(
    colony: Colony, job: tuple[int, int, tuple[Individual, Genome]]
) -> tuple[Individual, tuple[Individual, ...]]:
    """One child of two parents."""
    species, settings, front = colony.species, colony.settings, Front()
    assert isinstance(settings, Genetic)
    rng, (parent, mate) = colony.rng(*job[:2]), job[2]
    if effort.exhausted():
        return parent, ()
    genome = species.transfer(mate, parent.genome, rng) if rng.random() < settings.crossover else parent.genome
    if rng.random() < settings.mutation:
        genome = species.mutate(genome, species.parts(genome, rng)[0], rng)
    return colony.judge(genome, front), front.steps()


def selection_chances(values: Sequence[float], selection: str) -> Array:
    """The chance that each member becomes a parent, given values in rising order."""
    places, scores = np.arange(len(values), 0, -1.0), np.array(values)
    finite = np.isfinite(scores)
    if selection == "tournament":
        chances = places**TOURNAMENT - (places - 1) ** TOURNAMENT
    elif selection == "proportional" and finite.any() and np.ptp(scores[finite]) > 0:
        # Scores may have either sign, so fitness is the lead over the worst.
        chances = np.where(finite, scores[finite].max() - scores + np.ptp(scores[finite]) / len(scores), 0)
    else:
        chances = places
    return chances / chances.sum()


def _survivors(candidates: list[Individual], count: int) -> list[Individual]:
    """The best, with equals only where there is nobody else, so that copies of one member cannot take over."""
    ranked = _ranked(candidates)
    repeats = [at > 0 and ranked[at].merit == ranked[at - 1].merit for at in range(len(ranked))]
    return _ranked(ranked[at] for at in sorted(range(len(ranked)), key=repeats.__getitem__)[:count])


def _value(individual: Individual) -> float:
    return individual.merit.value


def _ranked(population: Iterable[Individual]) -> list[Individual]:
    return sorted(population, key=_value)


def _genomes(population: Iterable[Individual]) -> tuple[Genome, ...]:
    return tuple(each.genome for each in population)
