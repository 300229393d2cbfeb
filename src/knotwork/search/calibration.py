"""Measures, on the training rows, what a fitted network needs to state its own uncertainty."""

import math

import numpy as np

from knotwork.models.spline import SplineNetwork
from knotwork.models.static import Output
from knotwork.models.uncertainty import (
    LEVELS,
    REGION_ROWS,
    Region,
    Uncertainty,
    model_deviations,
    normal_widths,
    sketch,
)
from knotwork.search.rare import sample_with_rare
from knotwork.search.task import Fit, Task
from knotwork.values import Array

ROWS = 20_000
SPREAD_NUMBERS = 12_000
"""The stored spread has about this many numbers at most, but never fewer than six directions."""
TERM_CHOICES = 3
"""A spline term's smoothness is tuned by about this many numbers."""
SATURATED = 0.6
"""A basis with this many parameters for each row can fit noise, and is trusted only as far as its left-out error."""
DRIFT = 2.0
"""Across an input's whole range without data, the function may stray by this many of the target's deviations."""


def uncertainty_of(output: Output, fit: Fit, task: Task) -> Uncertainty:
    """Errors are scaled up to what they would be on new rows: by their leverage and by the count of parameters."""
    network, samples = fit.network, task.samples
    some = samples if len(samples) <= ROWS else samples.at_most(ROWS // 4, task.seed)
    errors = some.y - np.clip(network.predict(some.X), output.lower, output.upper)
    # Leverage sees only the linear weights. What else was tuned on these rows makes their errors smaller still.
    if isinstance(network, SplineNetwork):
        # A straight line has no smoothness to tune.
        tuned = TERM_CHOICES * sum(term.weights.size != 2 for term in network.terms)
    else:
        tuned = len(getattr(network, "nonlinear", ()))
    if fit.leverage is not None and fit.spread is not None and some is samples:
        errors = errors / np.sqrt(np.clip(1 - fit.leverage(some), 1e-4, 1))
    elif fit.spread is None:
        tuned += sum(array.size for array in network.trainable())
    share = min(tuned / len(samples), SATURATED)
    errors = errors * math.sqrt((1 + share) / (1 - share))
    if share == SATURATED and errors.any() and not isinstance(network, SplineNetwork):
        errors = errors * max(output.scores[0].rmse / math.sqrt(some.mean_square(errors)), 1.0)
    order = np.argsort(np.abs(errors))
    shares = np.cumsum(some.weights[order]) / some.weights.sum() * len(some) / (len(some) + 1)
    quantiles = np.interp(LEVELS, shares, np.abs(errors[order]))
    # Spikes, which the robust loss leaves as they are, widen the outer intervals but not the standard deviation.
    robust = isinstance(task.loss, str) and task.loss == "robust"
    noise = float(quantiles[1] / normal_widths()[1]) if robust else math.sqrt(some.mean_square(errors))
    widths = quantiles / noise if noise else normal_widths()
    # Few rows say little about the tails, which are then taken as no lighter than the normal's.
    widths = np.where(len(some) * (1 - np.array(LEVELS)) < 5, np.maximum(widths, normal_widths()), widths)
    used = {index: task.columns[index] for index in sorted(network.used) or range(len(task.columns))}
    spanning = (
        samples if len(samples) <= REGION_ROWS else sample_with_rare(samples, used, REGION_ROWS * 4 // 5, task.seed)
    )
    region = Region.of(spanning.X, task.columns, list(used))
    spread = None if fit.spread is None else _compact(fit, some.X[:32], noise, task.seed)
    drift = DRIFT * math.sqrt(samples.variance)
    return Uncertainty(noise, spread, region, drift, tuple(np.maximum.accumulate(widths).round(4).tolist()))


def _compact(fit: Fit, X: Array, noise: float, seed: int) -> Array:
    """The spread in few directions and, unless large entries cancel, few digits."""
    assert fit.spread is not None
    spread = sketch(fit.spread, max(SPREAD_NUMBERS // len(fit.spread), 6), seed)
    if not (0 < noise < 1e15 and spread.size):
        return spread
    rounded = spread.round(3 - math.floor(math.log10(noise)))
    harmless = model_deviations(fit.network, rounded - spread, X).max() < 0.01 * noise
    return rounded if harmless else spread
