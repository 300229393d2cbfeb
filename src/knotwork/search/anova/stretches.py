"""Rows in time order, which repeat their neighbours and so count for less than their number.

The evidence takes every row as a new measurement. It then explains a slow disturbance by wiggles in whichever inputs
move slowly too. Such wiggles fit the rows around them, but no stretch of time that the search has not seen.
"""

from collections.abc import Callable

import numpy as np

from knotwork import effort
from knotwork.search.task import Fit
from knotwork.training.correlation import correlation_time
from knotwork.training.samples import Samples
from knotwork.values import Array

FEWEST_ROWS = 2_000
STRETCHES, WINS = 24, 6
"""Every third stretch is held out, and a lower worth must predict this many of those better."""
ALIKE = 0.5
"""From this correlation of neighbouring rows, an input moves slowly."""
LEAST_WORTH = 100
"""All the rows together count as this many at least."""


def worth_of_a_row(samples: Samples, search: Callable[[Samples, float], Fit]) -> tuple[float, Fit | None]:
    """The share of a measurement that each row counts as, and the trial fit that showed it, if one was needed.

    `search` fits some of the rows at a given worth.
    """
    if len(samples) < FEWEST_ROWS or not _in_time_order(samples):
        return 1.0, None
    stretch = np.arange(len(samples)) * STRETCHES // len(samples)
    seen, held = samples[stretch % 3 != 1], [samples[stretch == number] for number in range(1, STRETCHES, 3)]
    trusting = search(seen, 1.0)
    repeats = _repeats([(rows.y - trusting.network.predict(rows.X)) * np.sqrt(rows.weights) for rows in held])
    if repeats < 2 or effort.exhausted():
        return 1.0, trusting
    least = max(1 / repeats, LEAST_WORTH / len(samples))
    # Inputs that move faster than the errors average some of them out, so a worth in between is tried next.
    for worth in (least, least**0.5):
        wary = search(seen, worth)
        gains = np.array([rows.error(trusting.network) - rows.error(wary.network) for rows in held])
        if gains.sum() > 0 and (gains > 0).sum() >= WINS:
            return worth, wary
    return 1.0, trusting


def _in_time_order(samples: Samples) -> bool:
    """Whether some input moves slowly. A sorted column shows another order, or a time that the model can follow."""
    slow = False
    for values in (samples.y, *samples.X.T):
        steps = np.diff(values)
        if steps.min() < 0 < steps.max():
            slow = slow or bool(steps.var() < 2 * (1 - ALIKE) * values.var())
        elif np.count_nonzero(steps) >= STRETCHES:
            return False
    return slow


def _repeats(stretches: list[Array]) -> float:
    """How many neighbouring rows make one independent error."""
    # A stretch with a regime of its own has errors that would drown all the others.
    typical = np.median([errors @ errors for errors in stretches]) + 1e-300
    return correlation_time(np.concatenate([errors / np.sqrt(max(errors @ errors, typical)) for errors in stretches]))
