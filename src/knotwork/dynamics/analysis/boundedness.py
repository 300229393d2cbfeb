"""The boundedness test: hard inputs beyond the training range, and how far they drive the outputs."""

import math

import numpy as np

from knotwork.dynamics.structures.form import Form
from knotwork.values import Array

REACH = 1.55
"""Hard inputs span this many times the training range."""
ALLOWED = 8.0
"""A model runs away if it strays so many half-ranges of an output from the middle, unless the linear one comes near."""
PROBE_ROWS = 6_000


def hard_inputs(u: Array, ranges: Array, longest: int) -> Array:
    """The record's own, jumps between extremes and between any levels at all speeds, a slow sweep, and long rests."""
    middle, half, count = ranges.mean(axis=0), np.ptp(ranges, axis=0) / 2, u.shape[1]
    like, generator = (u[:PROBE_ROWS] - middle) / np.where(half > 0, half, 1.0), np.random.default_rng(0)
    parts = [like, -like]
    for hold in (1, 3, 10, 30, 100, 300):
        levels = generator.uniform(-1, 1, (max(2_000 // hold, 16), count))
        parts += [np.repeat(np.sign(levels), hold, axis=0), np.repeat(levels, hold, axis=0)]
    phases = np.cumsum(np.geomspace(3.0, 3e-3, 12_000))
    parts.append(np.sin(phases[:, None] + generator.uniform(0, 2 * np.pi, count)))
    rest = int(np.clip(2 * longest, 3_000, 20_000))
    corners = np.sign(generator.uniform(-1, 1, (1 + (count > 1), count)))
    parts.append(np.repeat(np.vstack([corners, -corners, np.zeros(count)]), rest, axis=0))
    return middle + REACH * half * np.concatenate(parts)


@np.errstate(over="ignore")
def straying(form: Form, u: Array, state: Array, ranges: Array, integrates: bool) -> float:
    """How many half-ranges from the middle of `ranges` the inputs drive an output, or an integrator's rate."""
    run = form.program.run(u, state)
    if run.completed < len(u):
        return math.inf
    values = np.diff(run.outputs, axis=0) if integrates else run.outputs
    return float((np.abs(values - ranges.mean(axis=0)) / np.maximum(np.ptp(ranges, axis=0) / 2, 1e-300)).max())
