"""Online adaptation of a separable network's weights, with forgetting, leaking towards the fitted model.

After rows 1 to n, the change d from the fitted weights minimises

    sum(forgetting**(n - i) * error[i]**2) + leak * sum(size * d**2),

where `size` is the square of each basis function's height. The leak is not forgotten, so the matrix cannot wind up. It
is diagonal, so a weight whose basis function sees no data stays where it was fitted, or returns there.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from knotwork import limits
from knotwork.knowledge.linear import Constrain, constraints_of
from knotwork.models.network import Separable
from knotwork.models.spline import SplineNetwork
from knotwork.training.samples import Samples, dense, gram
from knotwork.training.weights import WeightSolver
from knotwork.values import Array

FORGOTTEN = 1e-24
"""A weight leaves the sums once what they hold of it has faded to this share of the leak."""


@dataclass(frozen=True, eq=False)
class Memory:
    """The fitted network, and the fading sums for those of its weights that have seen data since."""

    fitted: Separable
    sizes: Array
    """Zero for a constant, which would carry a local change everywhere and so stays as it is."""
    active: Array
    products: Array
    moment: Array

    @staticmethod
    def of(network: Separable, typical: Array) -> "Memory":
        """`typical` holds rows that are spread over the training data."""
        if isinstance(network, SplineNetwork):
            sizes = np.concatenate([np.full(term.weights.size, float(bool(term.axes))) for term in network.terms])
        else:
            design = dense(network.design(typical))
            heights = np.abs(design).max(axis=0)
            sizes = np.where(np.ptp(design, axis=0) > 1e-9 * heights, np.maximum(heights, 1.0) ** 2, 0.0)
        return Memory(network, sizes if sizes.any() else sizes + 1, np.zeros(0, int), np.zeros((0, 0)), np.zeros(0))

    def after(self, samples: Samples, forgetting: float, leak: float) -> "Memory":
        """The memory after more rows, oldest first."""
        for chunk in samples.chunks(len(self.sizes)):
            design: Any = self.fitted.design(chunk.X)
            weights = chunk.weights * forgetting ** np.arange(len(chunk) - 1.0, -1, -1)
            errors, fading = chunk.y - design @ self.fitted.linear, forgetting ** len(chunk)
            seen = weights @ design**2
            seen[self.active] += fading * self.products.diagonal()
            wanted = (seen > FORGOTTEN * leak * self.sizes) & (self.sizes > 0)
            active, kept = np.flatnonzero(wanted), wanted[self.active]
            limits.require_within("the number of weights that adapt at once", len(active), limits.SOLVED_WEIGHTS)
            design, places = design[:, active], np.searchsorted(active, self.active[kept])
            products, moment = gram(design, weights), (weights * errors) @ design
            products[np.ix_(places, places)] += fading * self.products[np.ix_(kept, kept)]
            moment[places] += fading * self.moment[kept]
            self = replace(self, active=active, products=products, moment=moment)
        return self

    def network(self, leak: float, constrain: Constrain | None) -> Separable:
        """The adapted network, which still meets the constraints."""
        if not len(self.active):
            return self.fitted
        constraints = constraints_of(self.fitted, constrain)
        count, origin = len(self.active), self.fitted.linear
        basis = sparse.csc_array((np.ones(count), self.active, np.arange(count + 1)), shape=(len(origin), count))
        matrix = self.products + np.diag(leak * self.sizes[self.active])
        return self.fitted.with_linear(
            origin + basis @ WeightSolver(matrix, self.moment, None, constraints, basis, origin).weights
        )
