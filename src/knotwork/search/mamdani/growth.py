"""A Mamdani rule base grown one step at a time from a single rule that always fires.

Each round tries two steps: split a rule in two along an input, or give up to three rules a further premise. The place
for each is the one that a linearisation on the residual favours; a few Levenberg-Marquardt steps and the criterion then
choose between the two. Sets start open towards the outside, so the rules reach beyond the data.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from knotwork import effort
from knotwork.models.mamdani import RuleNetwork, boxed, boxes
from knotwork.models.rules import OPEN
from knotwork.search.refine import refine_and_prune
from knotwork.search.task import Fit, Task
from knotwork.training.breakpoints import probes_for, tune
from knotwork.training.levenberg_marquardt import Training
from knotwork.values import Array

RAMPS = np.array([[-2.0, 2.0], [-0.7, 0.7], [-1.7, 0.1], [-0.1, 1.7]])
"""The ramps that are tried, in standard deviations of an input about its mean under one rule."""
TRIAL = Training(max_iterations=4, tolerance=1e-2, damping=1e-3)
SETTLE = Training(max_iterations=15, tolerance=2e-3, damping=1e-3)
PROGRESS, SECOND_CHOICES = 1.0, 3
"""After a round that gains less than this in the criterion, splits of this many rules are tried, and no premise."""


class Grown(NamedTuple):
    network: RuleNetwork
    score: float
    error: float


def size_of(premises: Array) -> int:
    """The parameters that count in the criterion: one for each sloping side and two for each conclusion."""
    return int(np.count_nonzero(np.abs(premises[:, :, ::3]) < OPEN)) + 2 * len(premises) - 1


def grow(first: RuleNetwork, task: Task, most: int, exactly: bool) -> Fit:
    """The best rule base of at most, or `exactly`, `most` rules."""
    samples, passed = task.samples, list[Grown]()

    def scored(network: RuleNetwork, settings: Training) -> Grown:
        network = tune(network, samples, settings)[0]
        error = samples.error(network)
        return Grown(network, task.rank(error, size_of(boxes(network))), error)

    def refine(current: Grown) -> Grown | None:
        steps = Steps(current.network, task)
        # A premise is cheap, so one that gains nothing can beat a poor split round after round.
        stalled = len(passed) > 1 and passed[-1].score > passed[-2].score - PROGRESS
        starts = list(steps.more_rules(SECOND_CHOICES if stalled else 1)) if current.network.n_rules < most else []
        if not ((exactly or stalled) and starts):
            starts += steps.more_premises()
        if not starts:
            return None
        best = min((scored(start, TRIAL) for start in starts), key=lambda trial: (trial.score, trial.error))
        passed.append(scored(best.network, SETTLE))
        return passed[-1]

    passed.append(scored(first, SETTLE))
    start = passed[0]
    while exactly and start.network.n_rules < most and not effort.exhausted():
        grown = refine(start)
        if grown is None or grown.network.n_rules == start.network.n_rules:
            break
        start = grown
    best, history = refine_and_prune(
        start, refine, lambda state: state, max_rounds=2 * most, patience=4, tolerance=PROGRESS
    )
    front = {each.network.n_rules: each.network for each in sorted(passed, key=lambda each: -each.error)}
    return Fit(best.network, history=history, front=tuple(front[size] for size in sorted(front)))


class Steps:
    """Starting points for the next round. Near a rule base, the output is an average of its conclusions' centres."""

    def __init__(self, network: RuleNetwork, task: Task) -> None:
        self.network, self.samples, self.boxes = network, task.samples, boxes(network)
        firing = network.strengths(self.samples.X) * (network.conclusions @ np.array([-1, -1, 1, 1]))
        self.shares = firing / np.maximum(firing.sum(axis=1, keepdims=True), 1e-300)
        self.fitted = network.predict(self.samples.X)
        self.root = np.sqrt(self.samples.weights)
        self.basis = np.linalg.qr(self.shares * self.root[:, None])[0]
        errors = self.root * (self.samples.y - self.fitted)
        self.errors = errors - self.basis @ (self.basis.T @ errors)
        self.varied = np.ptp(self.samples.X, axis=0) > 0
        self.categorical = np.array([bool(column.levels) for column in task.columns])

    def _gains(self, columns: Array) -> tuple[Array, Array]:
        """For each column, the fall in the squared error if it joined the shares, and its coefficient."""
        columns = columns * self.root[:, None]
        length = np.einsum("ij,ij->j", columns, columns)
        rest = np.maximum(length - ((self.basis.T @ columns) ** 2).sum(axis=0), 0) + 1e-4 * length + 1e-300
        along = self.errors @ columns
        return along**2 / rest, along / rest

    def _best_ramp(self, share: Array) -> tuple[float, int, float, float, float]:
        """The gain, input, foot, top and coefficient of the best ramp under one rule."""
        rows = share > 0
        X, weights = self.samples.X, share * self.samples.weights
        best = (-1.0, 0, 0.0, 0.0, 0.0)
        if rows.sum() < 2:
            return best
        mean = weights @ X / weights.sum()
        deviation = np.sqrt(weights @ (X - mean) ** 2 / weights.sum())
        usable = np.ptp(X[rows], axis=0) > 0
        for ramp in RAMPS if usable.any() else ():
            foot, top = mean + ramp[:, None] * np.where(usable, deviation, 1.0)
            # A ramp between two neighbouring codes keeps each category wholly in or out.
            between = np.floor((foot + top) / 2) + 0.5
            foot, top = np.where(self.categorical, [between - 0.01, between + 0.01], [foot, top])
            gains, slopes = self._gains(share[:, None] * np.clip((X - foot) / np.maximum(top - foot, 1e-300), 0, 1))
            index = int(np.argmax(np.where(usable & (top > foot), gains, -1)))
            best = max(best, (gains[index], index, foot[index], top[index], slopes[index]))
        return best

    def more_rules(self, count: int = 1) -> Iterator[RuleNetwork]:
        """The most promising splits, each of another rule."""
        ramps = [self._best_ramp(share) for share in self.shares.T]
        for rule in sorted(range(len(ramps)), key=ramps.__getitem__, reverse=True)[:count]:
            if ramps[rule][0] >= 0:
                yield self._split(rule, *ramps[rule][1:])

    def _split(self, rule: int, index: int, foot: float, top: float, step: float) -> RuleNetwork:
        premises, rows = np.vstack([self.boxes, self.boxes[[rule]]]), self.network.conclusions
        a, b, c, d = premises[rule, index]
        premises[rule, index] = min(a, foot), min(b, foot), foot, top
        premises[-1, index] = foot, top, max(c, top), max(d, top)
        conclusions, reach = np.vstack([rows, rows[[rule]]]), np.ptp(self.samples.y)
        conclusions[[rule, -1]] += np.clip(step, -reach, reach) * np.array([[-0.5], [0.5]])
        return boxed(premises, conclusions, self.network)

    def more_premises(self) -> Iterator[RuleNetwork]:
        X, centres = self.samples.X, self.network.conclusions.mean(axis=1)
        low, high = X.min(axis=0), X.max(axis=0)
        found = []
        for rule, share in enumerate(self.shares.T if len(centres) > 1 else ()):
            if not share.any():
                continue
            middle = share @ X / share.sum()
            gains, slopes = self._gains((share * (centres[rule] - self.fitted))[:, None] * (X - middle))
            for index in np.flatnonzero(self.varied & ~self.categorical).tolist():
                if abs(self.boxes[rule, index, 0 if slopes[index] > 0 else 3]) >= OPEN:
                    found.append((gains[index], rule, index, slopes[index] > 0))
        premises, probes = self.boxes, probes_for(X)[:, None]
        taken: set[int] = set()

        def n_covered(sets: Array) -> int:
            inside: Array = np.all((sets[:, :, 0] < probes) & (probes < sets[:, :, 3]), axis=2)
            return int(np.count_nonzero(inside.sum(axis=1)))

        for gain, rule, index, rising in sorted(found, reverse=True):
            if index in taken or len(taken) == 3 or gain < 0.1 * max(found)[0]:
                continue
            trial = premises.copy()
            points, reach = trial[rule, index], 3 * (high[index] - low[index])
            if rising:
                points[:2] = min(low[index], points[2]) - reach, min(high[index], points[2])
            else:
                points[2:] = max(low[index], points[1]), max(high[index], points[1]) + reach
            if n_covered(trial) == n_covered(premises):
                premises, taken = trial, taken | {index}
        if taken:
            yield boxed(premises, self.network.conclusions, self.network)
