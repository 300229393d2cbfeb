"""A compact spline network for a known function, grown until it is accurate at points that it has not seen.

Mixed differences show which inputs interact, and each group of them gets one term. Then the axis where one more knot,
or a higher degree, gains most for its weights is refined. Points come from a Sobol sequence, so their mean square is
the integral of the error. The function is called as seldom as the size of the model allows.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from knotwork import effort
from knotwork.graph.axis import Axis
from knotwork.models.spline import SplineNetwork, Submodel
from knotwork.training.levenberg_marquardt import Training
from knotwork.training.samples import Samples
from knotwork.training.separable import Solved, SquaredLoss, train
from knotwork.values import Array

POINTS_PER_WEIGHT, BASE_POINTS = 6, 4
SAFETY = 0.75
"""The share of the allowed error that the known points may show before new ones are drawn to check."""


class Approximation(NamedTuple):
    network: SplineNetwork
    samples: Samples
    """Every point at which the function is known."""
    n_checked: int
    checked_error: float
    """The largest error at `n_checked` points that were drawn after the last change to the network."""


class Sampler:
    """The function's values so far."""

    def __init__(self, function: Callable[[Array], Array], box: Array, seed: int) -> None:
        from scipy.stats import qmc  # Slow to import, and opening a model file may import this module.

        self._function, self.box = function, box
        self._sequence, self._rng = qmc.Sobol(len(box), rng=seed), np.random.default_rng(seed)
        self.samples = Samples(np.zeros((0, len(box))), np.zeros(0), np.zeros(0))
        self._drawn = 0

    def at(self, unit: Array) -> Array:
        X = (self.box[:, 0] + unit * (self.box[:, 1] - self.box[:, 0])).clip(self.box[:, 0], self.box[:, 1])
        y = self._function(X)
        self.samples = Samples.of(np.vstack([self.samples.X, X]), np.r_[self.samples.y, y])
        return y

    def double(self, shares: list[Array] | None = None) -> Samples:
        """As many new points as there are. Half of them follow the knots, which crowd where the function is hard."""
        count = self._drawn or (64 if len(self.box) < 3 else 256)
        unit = self._sequence.random(count)
        following = self._rng.random(count) < 0.5
        for index, knots in enumerate(shares or []):
            unit[following, index] = np.interp(unit[following, index], np.linspace(0, 1, len(knots)), knots)
        if len(self.box) > 1:  # Errors peak on the faces and in the corners, which an even sequence never touches.
            snapped = self._rng.random(unit.shape) < self._rng.random((count, 1)) ** 6
            unit = np.where(snapped, unit.round(), unit)
        self._drawn += count
        self.at(unit)
        return self.samples[-count:]

    def groups(self, negligible: float) -> list[tuple[int, ...]]:
        """The largest sets of inputs of which every two interact."""
        count = len(self.box)
        linked = np.eye(count, dtype=bool)
        for base, other in self._rng.random((BASE_POINTS, 2, count)) if count > 1 else ():
            moved = np.eye(count, dtype=bool)
            centre, *singles = self.at(np.vstack([base, np.where(moved, other, base)]))
            for first, second in np.argwhere(np.triu(~linked)):
                both = self.at(np.where(moved[first] | moved[second], other, base)[None])[0]
                linked[first, second] = linked[second, first] = (
                    abs(both - singles[first] - singles[second] + centre) > negligible
                )
        groups: list[set[int]] = [set()]
        for index in range(count):
            groups += [{other for other in group if linked[index, other]} | {index} for group in groups]
            groups = [
                set(each) for each in dict.fromkeys(frozenset(g) for g in groups if not any(g < h for h in groups))
            ]
        return sorted(tuple(sorted(group)) for group in groups)


def approximate_network(sampler: Sampler, error: float, degree: int, most: int) -> Approximation:
    """Grow a network of at most `most` weights until its largest error is at most `error`."""
    lines = [Axis(interval.copy(), min(degree, 1)) for interval in sampler.box]
    groups = sampler.groups(error / 100)
    if sum(2 ** len(group) for group in groups) > most or max(map(len, groups)) > 8:
        groups = [(index,) for index in range(len(lines))]
    terms = tuple(Submodel.blank(group, [lines[index] for index in group]) for group in groups)
    network, checked = SplineNetwork(len(lines), terms), (0, math.inf)
    while True:
        while len(sampler.samples) < POINTS_PER_WEIGHT * len(network.linear):
            sampler.double(_shares(network, sampler.box))
        loss = SquaredLoss(sampler.samples)
        steps = 8 if len(network.nonlinear) * len(network.linear) * len(sampler.samples) < 3e7 else 0
        solved = train(network, loss, Training(max_iterations=steps, tolerance=1e-2))[0]
        network, worst = solved.network, np.abs(solved.errors).max()
        effort.report(f"approximating: {len(network.linear)} weights, largest error {worst:.3g}")
        grown = None if worst <= SAFETY * error or effort.exhausted() else _refined(solved, loss, degree, most)
        if grown is not None:
            network = grown
            continue
        fresh = sampler.double(_shares(network, sampler.box))
        checked = len(fresh), float(np.abs(fresh.y - network.predict(fresh.X)).max())
        hopeless = worst > SAFETY * error or effort.exhausted() or len(sampler.samples) > 200 * most
        if checked[1] <= error or hopeless:
            return Approximation(network, sampler.samples, *checked)


def _shares(network: SplineNetwork, box: Array) -> list[Array]:
    knots = [[interval] for interval in box]
    for term in network.terms:
        for index, axis in zip(term.inputs, term.axes, strict=True):
            knots[index].append(axis.knots)
    return [
        (np.unique(np.concatenate(each)) - low) / (high - low) for each, (low, high) in zip(knots, box, strict=True)
    ]


def _refined(solved: Solved[SplineNetwork], loss: SquaredLoss, degree: int, most: int) -> SplineNetwork | None:
    size, best, best_gain = len(solved.network.linear), None, -math.inf
    for candidate in _candidates(solved, loss.samples.X, degree):
        if (added := len(candidate.linear) - size) + size <= most:
            gain = (solved.cost - loss.solve(candidate).cost) / added
            best, best_gain = (candidate, gain) if gain > best_gain else (best, best_gain)
    return best


def _candidates(solved: Solved[SplineNetwork], X: Array, degree: int) -> Iterator[SplineNetwork]:
    network, squares = solved.network, solved.errors**2
    for at, term in enumerate(network.terms):
        for position, (index, axis) in enumerate(zip(term.inputs, term.axes, strict=True)):
            if axis.degree < degree:
                # Two degrees at once find an odd function, to which a square adds nothing.
                axes = [axis.replace(degree=each) for each in {axis.degree + 1, min(axis.degree + 2, degree)}]
            else:
                spans = np.searchsorted(axis.knots[1:-1], X[:, index])
                worst = np.argsort(-np.bincount(spans, squares**2, len(axis.knots) - 1))[: 1 + len(axis.knots) // 8]
                axes = [axis.replace(knots=np.union1d(axis.knots, (axis.knots[worst] + axis.knots[worst + 1]) / 2))]
            for other in (each for each in axes if each.size > axis.size):
                yield network.replace(
                    terms=(*network.terms[:at], term.with_axis(position, other), *network.terms[at + 1 :])
                )
    # The mixed differences look at a few places only, and may miss an interaction that is local.
    for first, second in itertools.combinations(range(network.n_inputs), 2):
        if not any({first, second} <= set(term.inputs) for term in network.terms):
            axes = [
                next(term.axis_on(index) for term in network.terms if index in term.inputs) for index in (first, second)
            ]
            if network.n_inputs <= 3:
                yield network.replace(terms=(*network.terms, Submodel.blank((first, second), axes)))
