"""A sample of a large table that keeps its rare rows: a start-up, a seldom used grade, the far end of a range."""

from collections.abc import Mapping

import numpy as np

from knotwork.models.columns import Column
from knotwork.training.samples import Samples
from knotwork.values import Array

CELLS = 16
"""An input's range is cut into this many cells. A category has one for each level."""
RARE = 0.01
"""A cell is filled up until it holds this share of the sample."""


def sample_with_rare(samples: Samples, columns: Mapping[int, Column], count: int, seed: int) -> Samples:
    """`count` random rows, and up to a quarter as many from the emptiest cells of these inputs, in the same order.

    The target has no say in the choice, so a fit to these rows has no bias.
    """
    if len(samples) <= count:
        return samples
    rng = np.random.default_rng(seed)
    drawn = np.sort(rng.choice(len(samples), count, replace=False, shuffle=False))
    company = np.full(len(samples), np.inf)
    for index, column in columns.items():
        x = samples.X[:, index]
        if np.bincount(_cells(x[drawn], column), minlength=len(column.levels) or CELLS).min() < RARE * count:
            cells = _cells(x, column)
            np.minimum(company, np.bincount(cells)[cells], out=company)
    # About each row's place in a random queue of its emptiest cell.
    company *= 1 - rng.random(len(samples))
    rare = np.flatnonzero(company < RARE * count)
    return samples[np.union1d(drawn, rare[np.argsort(company[rare])[: count // 4]])]


def _cells(x: Array, column: Column) -> Array:
    """The cells are a little too wide, so that round values do not lie on their borders."""
    return (x if column.levels else np.clip((x - column.low) / column.span, 0, 1) * (CELLS - 1e-6)).astype(int)
