"""Plant tests during which the output drifts or a load changes, and slow tails that could pass for a drift."""

from dataclasses import replace

import numpy as np

from benchmarks.gate import everyday
from benchmarks.gate.cases import Case, open_loop
from benchmarks.gate.systems import System, chain, lags


def _disturbed(case: Case, disturbance: np.ndarray) -> Case:
    """Only the training record has the disturbance."""
    return replace(case, train=case.train._replace(y=case.train.y + disturbance[:, None]))


def _on_ramp(rng: np.random.Generator, case: Case, most: float) -> Case:
    rise = rng.choice([-1, 1]) * rng.uniform(most / 4, most)
    return _disturbed(case, np.linspace(0, rise, len(case.train.y)))


def _late_step(rng: np.random.Generator, system: System, rows: int) -> Case:
    """White noise, and a rest before the step that is long enough to show a drift."""
    u, noise = 1.0 * (np.arange(rows)[:, None] >= rows * rng.uniform(0.15, 0.35)), rng.uniform(0.005, 0.03)
    runs = [open_loop(system, each, noise * rng.normal(size=each.shape)) for each in (u, everyday.step(rng).test.u)]
    return Case("linear", system, *runs, level=0.5)


def step_on_ramp(rng: np.random.Generator) -> Case:
    rows = rng.integers(200, 801)
    return _on_ramp(rng, _late_step(rng, everyday.process(rng, rows / rng.uniform(12, 40)), rows), 0.4)


def bumps_on_ramp(rng: np.random.Generator) -> Case:
    return _on_ramp(rng, everyday.on_off_on(rng), 0.6)


def steps_on_ramp(rng: np.random.Generator) -> Case:
    return _on_ramp(rng, everyday.random_steps(rng), 3.0)


def unrelated_on_ramp(rng: np.random.Generator) -> Case:
    return _on_ramp(rng, everyday.unrelated(rng), 3.0)


def load_change(rng: np.random.Generator) -> Case:
    case = everyday.random_steps(rng)
    rows = len(case.train.y)
    load = 1.0 * (np.arange(rows)[:, None] > rows * rng.uniform(0.25, 0.75))
    return _disturbed(case, rng.uniform(0.3, 1.2) * chain(lags(rng.uniform(2, 20))).simulate(load)[:, 0])


def slow_tail(rng: np.random.Generator) -> Case:
    """No drift: part of the response is ten times as slow as the rest."""
    rows, share = rng.integers(400, 801), rng.uniform(0.15, 0.4)
    times = rows / rng.uniform(4, 8) * np.array([0.1, 1])
    system = System(lambda x, v: (v - x) / times, lambda x: x[None] @ [1 - share, share], n_states=2)
    return _late_step(rng, system, rows)


KINDS = (step_on_ramp, bumps_on_ramp, steps_on_ramp, unrelated_on_ramp, load_change, slow_tail)
