"""Plant tests as engineers make them: one or two lags and a dead time, in 500 to 1,000 rows."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from benchmarks.gate.cases import TEST_ROWS, Case, Signals, closed_loop, coloured, open_loop, steps
from benchmarks.gate.systems import System, chain, lags


def process(rng: np.random.Generator, slowest: float) -> System:
    time_constants = [slowest, slowest * rng.uniform(0.15, 0.5)][: rng.integers(1, 3)]
    return chain(lags(*time_constants), dead_time=rng.uniform(0, 0.4 * slowest))


def _bump_test(rng: np.random.Generator, u: np.ndarray, slowest: float) -> Case:
    """Coloured noise on a coarse sensor."""
    system, memory = process(rng, slowest), rng.uniform(5, 100)
    white, slow, resolution = rng.uniform(0.003, 0.015, 3)

    def measured(u: np.ndarray) -> Signals:
        run = open_loop(system, u, white * rng.normal(size=u.shape) + slow * coloured(rng, u.shape, memory))
        return run._replace(y=resolution * np.round(run.y / resolution))

    fresh = (1 + steps(rng, TEST_ROWS, 0.5 * slowest, 2 * slowest)) / 2
    return Case("linear", system, measured(u[:, None]), measured(fresh), level=0.5)


def _step_at(rng: np.random.Generator, row: int) -> Case:
    rows = rng.integers(500, 1_001)
    return _bump_test(rng, 1.0 * (np.arange(rows) >= row), rows / rng.uniform(5, 14))


def step(rng: np.random.Generator) -> Case:
    return _step_at(rng, rng.integers(15, 51))


def early_step(rng: np.random.Generator) -> Case:
    return _step_at(rng, 1)


def on_off_on(rng: np.random.Generator) -> Case:
    holds = [rng.integers(10, 41), *rng.integers(165, 321, 3)]
    return _bump_test(rng, np.repeat([0.0, 1.0, 0.0, 1.0], holds), sum(holds) / rng.uniform(5, 14))


def _disturbance(rng: np.random.Generator) -> Callable[[int], np.ndarray]:
    white, slow, memory = rng.uniform(0.01, 0.03), rng.uniform(0.07, 0.25), rng.uniform(30, 90)
    return lambda rows: white * rng.normal(size=(rows, 1)) + slow * coloured(rng, (rows, 1), memory)


def _stepped(rng: np.random.Generator, system: System, columns: int) -> Case:
    noise, lengths = _disturbance(rng), (rng.integers(500, 1_001), TEST_ROWS)
    runs = [open_loop(system, steps(rng, rows, 10, 60, columns), noise(rows)) for rows in lengths]
    return Case("linear", system, *runs)


def random_steps(rng: np.random.Generator) -> Case:
    return _stepped(rng, process(rng, rng.uniform(6, 25)), 1)


def idle_input(rng: np.random.Generator) -> Case:
    return _stepped(rng, process(rng, rng.uniform(6, 25)), 2)


def unrelated(rng: np.random.Generator) -> Case:
    return replace(_stepped(rng, chain(np.zeros_like, lags(10.0)), 1), structure="no_effect")


def pi_control(rng: np.random.Generator) -> Case:
    slowest, rows, noise = rng.uniform(6, 25), rng.integers(500, 1_001), _disturbance(rng)
    system = process(rng, slowest)
    train = closed_loop(system, rng.uniform(0.4, 1.0), slowest, steps(rng, rows, 40, 120), noise(rows))
    return Case("linear", system, train, open_loop(system, steps(rng, TEST_ROWS, 10, 60), noise(TEST_ROWS)))


KINDS = (step, early_step, on_off_on, unrelated, random_steps, idle_input, pi_control, unrelated)
