"""The suites of simulated plants. Even seeds are for developing, and odd ones for confirming."""

from dataclasses import replace

import numpy as np

from benchmarks.gate import blocks, drifting, everyday, general, hard, routine
from benchmarks.gate.cases import Case, Generator, random_units

SUITES = {
    "everyday": (everyday.KINDS, 160),
    "hard": (hard.KINDS, 48),
    "drifting": (drifting.KINDS, 144),
    "blocks": (blocks.KINDS, 200),
    "general": (general.KINDS, 80),
    "routine": (routine.KINDS, 64),
}


def seeds_of(suite: str, half: str) -> range:
    return range(half == "confirm", SUITES[suite][1], 1 if half == "both" else 2)


def kind_of(suite: str, seed: int) -> Generator:
    kinds = SUITES[suite][0]
    return kinds[seed // 2 % len(kinds)]


def case_of(suite: str, seed: int) -> Case:
    """Any seed gives a plant, also one beyond the suite's size."""
    rng = np.random.default_rng([seed, *suite.encode()])
    return replace(kind_of(suite, seed)(rng), units=random_units(rng))
