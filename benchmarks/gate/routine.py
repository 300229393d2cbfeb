"""Routine operation: several inputs that nobody stepped, which wander together while a large disturbance acts."""

import numpy as np

from benchmarks.gate.cases import TEST_ROWS, Case, Signals, coloured
from benchmarks.gate.systems import System


def _case(rng: np.random.Generator, n_outputs: int, bend: float, interval: int) -> Case:
    """Gains range from large to none. The outputs are measured every `interval` rows, and joined by lines."""
    n_inputs = int(rng.integers(3, 8))
    memories, mixing = 10 ** rng.uniform(0.7, 2, n_inputs), np.eye(n_inputs) + 0.35 * rng.normal(size=(n_inputs,) * 2)
    gains = rng.normal(size=(n_outputs, n_inputs)) * 0.7 ** rng.permutation(n_inputs)
    gains *= np.arange(n_inputs) != rng.integers(1, n_inputs)
    gains /= np.linalg.norm(gains, axis=1, keepdims=True)
    own, shared = rng.uniform(2, 20, n_inputs), rng.uniform(2, 12, n_outputs)

    def slope(x, v):
        return np.append((v - x[:n_inputs]) / own, (gains @ x[:n_inputs] - x[n_inputs:]) / shared)

    def output(x):
        return x[n_inputs:] + bend * np.hypot(x[n_inputs:], 1) - bend

    system = System(slope, output, n_inputs + n_outputs, rng.uniform(0, 10, n_inputs), range(n_inputs))
    runs = []
    for rows in (int(rng.integers(800, 2_000)), TEST_ROWS):
        sources = np.hstack([coloured(rng, (rows + 100, 1), memory) for memory in memories])
        u = sources @ (mixing / np.linalg.norm(mixing, axis=0))
        runs.append((u[100:], system.simulate(u)[100:]))
    deviation, share, memory, signals = runs[0][1].std(axis=0), rng.uniform(0.2, 0.7), rng.uniform(15, 80), []
    for u, clean in runs:
        y = clean + deviation * (share * coloured(rng, clean.shape, memory) + 0.03 * rng.normal(size=clean.shape))
        rows = np.arange(len(y))
        y = np.column_stack([np.interp(rows, rows[::interval], each[::interval]) for each in y.T])
        signals.append(Signals(u + 0.1 * rng.normal(size=u.shape), y, clean))
    return Case("general", system, *signals)


def unit(rng: np.random.Generator) -> Case:
    return _case(rng, 1, 0.0, 1)


def curved_unit(rng: np.random.Generator) -> Case:
    return _case(rng, 1, rng.uniform(0.2, 0.6), 1)


def analyser(rng: np.random.Generator) -> Case:
    return _case(rng, 1, rng.uniform(0, 0.3), int(rng.integers(3, 9)))


def two_outputs(rng: np.random.Generator) -> Case:
    return _case(rng, 2, rng.uniform(0, 0.3), 1)


KINDS = (unit, curved_unit, analyser, two_outputs)
