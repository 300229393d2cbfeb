"""Inputs that span decades: most of their values crowd into a sliver of the range, at ever finer scales.

Such an input stays in the user's units. The searches offer units of every width down to the finest scale, and widen
their priors to match.
"""

import numpy as np

from knotwork.models.clusters import LOG_WIDTH_LIMIT
from knotwork.models.coding import Coding
from knotwork.search.standard import narrowest
from knotwork.values import Array

FEWEST_VALUES = 30
CROWDED, NESTED = 0.3, 15.0
"""Half of the values lie within this many deviations, and a tenth within a stretch so many times narrower still."""


def crowding(coding: Coding, X: Array) -> tuple[Array, Array]:
    """For each feature, where its values crowd, and the depth: the logarithm of its deviation over its finest scale.

    Both are zero for an ordinary feature.
    """
    places, depths = np.zeros((2, coding.width))
    for at, values in enumerate(map(np.unique, coding.features(X))):
        if len(values) >= FEWEST_VALUES and (half := narrowest(values, 0.5)[1]) < CROWDED:
            place, tenth = narrowest(values, 0.1)
            if NESTED * tenth < half:
                places[at], depths[at] = place, min(-np.log(tenth), LOG_WIDTH_LIMIT)
    return places, depths


def local_scales(points: Array, depths: Array) -> Array:
    """How wide a unit should be at each [point, feature], if the features' origins are where their values crowd."""
    return np.minimum(np.abs(points) + np.exp(-depths), 1.0)
