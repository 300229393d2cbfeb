"""The search for general nonlinear models: many starts, thinned by successive halving, and then grown.

Work is counted and dealt out in jobs with seeds of their own, so the number of cores cannot change the result.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from knotwork import effort
from knotwork.dynamics.estimate.pem import STAGE, Candidate, estimate
from knotwork.dynamics.select import narx_terms, state_space
from knotwork.dynamics.select.plan import Plan
from knotwork.dynamics.select.state_space import Model
from knotwork.dynamics.select.validation import rank
from knotwork.dynamics.structures.curve import Curve
from knotwork.dynamics.structures.predictor import without_gains
from knotwork.dynamics.structures.state_space import StateSpace

Job = Callable[[np.random.Generator], Candidate]

PROGRESS = 0.01
"""A smaller fall in rank is no gain."""
PATIENCE = 9
"""So many changes in a row may fail on the best leader, and a third as many on any other."""
USUAL_STATES, USUAL_CURVES, UNITS = 10, 3, 8
"""The search grows no further by itself, but for one curve and two states more for each further output."""


@dataclass
class Multistart:
    plan: Plan
    leaders: list[Candidate] = field(default_factory=list)
    """Each comes from a start of its own, and the best is first."""
    spent: float = 0.0
    jobs_run: int = 0
    redundancy: float = 1.0
    """That of the best leader's errors. Each candidate's own would let one that follows the noise off lightly."""

    def rank(self, candidate: Candidate) -> float:
        return rank(candidate, self.redundancy)

    def run(self, jobs: Sequence[Job]) -> list[Candidate]:
        seeds = [[self.plan.seed, self.jobs_run + index] for index in range(len(jobs))]
        pairs = zip(jobs, map(np.random.default_rng, seeds), strict=True)
        found = effort.parallel_map(lambda pair: _quietly(*pair), pairs, self.plan.n_jobs)
        self.jobs_run += len(jobs)
        self.spent += sum(each.work + each.step_work for each in found)
        return [replace(each, work=0.0) for each in found]

    def enter(self, candidates: Sequence[Candidate]) -> None:
        self.leaders = sorted((each for each in [*self.leaders, *candidates] if each.is_finite), key=self.rank)
        if self.leaders:
            best = self.leaders[0]
            self.redundancy = best.redundancy
            effort.report(
                f"{self.jobs_run} trials; leading: {best.form.describe()}, held-out error {best.held_error:.3g}"
            )

    def going(self, until: float) -> bool:
        is_exact = bool(self.leaders) and self.leaders[0].held_error < 1e-6
        return self.spent < until and not effort.exhausted() and not is_exact

    def start(self, linear: Sequence[Model], order: int, until: float) -> None:
        """Random starts about an order, in pairs: one with a few free curves, and one with many of a fixed shape."""
        for turn in range(math.ceil(24 * self.plan.effort)):
            if turn and not self.going(until):
                break
            orders = [order, *(each.form.order for each in self.leaders[:2] if isinstance(each.form, StateSpace))]
            kinds = (False, self.plan.n_curves is None)
            self.enter(self.run([functools.partial(self._start, linear, orders, wide) for wide in kinds]))

    def _start(
        self, linear: Sequence[Model], orders: Sequence[int], wide: bool, generator: np.random.Generator
    ) -> Model:
        order = generator.choice(orders) + generator.choice([-1, 0, 0, 1, 1, 2])
        order = self.plan.n_states or int(np.clip(order, linear[0].form.order, self._most_states(linear[0])))
        # The extra poles of a linear fit to a nonlinear plant are often useless, so some starts draw their own.
        base = order if generator.random() < 0.6 else max(min(order, orders[0]), linear[0].form.order)
        start = replace([each for each in linear if each.form.order <= base][-1], work=0.0)
        while start.form.order < order:
            start = state_space.with_state(start, generator)
        if wide:
            return estimate(state_space.with_units(start, _units_for(start), generator), STAGE)
        count = self.plan.n_curves or int(generator.choice([1, 1, 2, 2, 3]))
        return estimate(state_space.with_new_curves(start, count, generator), STAGE)

    @staticmethod
    def _most_states(candidate: Candidate) -> int:
        return USUAL_STATES + 2 * (candidate.data.y.shape[1] - 1)

    def halve(self, until: float, last: int) -> None:
        """Train the better half further, and then the better half of that, down to the last few."""
        while len(self.leaders) > last and not effort.exhausted():
            count = max(len(self.leaders) // 2, last) if self.going(until) else last
            self.leaders = self.run([functools.partial(_trained, each, STAGE) for each in self.leaders[:count]])
            self.enter([])

    def grow(self, until: float) -> None:
        """Try changes to the leaders, and ever fewer of them, until the work is spent or nothing gains any more."""
        begin, failures = self.spent, dict.fromkeys(self.leaders, 0)
        while self.leaders and self.going(until):
            share = (self.spent - begin) / (until - begin)
            near = [each for each in self.leaders if self.rank(each) < self.rank(self.leaders[0]) + 1.0 - 0.8 * share]
            hopeful = [each for each in near if failures[each] < _patience(each, each is near[0])]
            if not hopeful:
                break
            hopeful = hopeful[: math.ceil(4 * (1 - share))]
            parents = [hopeful[(self.jobs_run + index) % len(hopeful)] for index in range(2)]
            places = [self.leaders.index(each) for each in parents]
            children = self.run([functools.partial(self._changed, each) for each in parents])
            for place, child in zip(places, children, strict=True):
                parent = self.leaders[place]
                gain = self.rank(parent) - self.rank(child)
                self.leaders[place] = child if gain > 0 else parent
                failures[self.leaders[place]] = 0 if gain > PROGRESS else failures[parent] + 1
            self.enter([])

    def _changed(self, candidate: Candidate, generator: np.random.Generator) -> Candidate:
        form, plan = without_gains(candidate.form), self.plan
        if not isinstance(form, StateSpace):
            return narx_terms.grown(estimate(candidate, 5), 1)
        free, units = (sum(curve.fixed == fixed for curve in form.curves) for fixed in (False, True))
        is_open, outputs = plan.n_curves is None, candidate.data.y.shape[1]
        changes: list[tuple[float, Callable[[], Candidate]]] = [
            (1 + 3 * bool(units), lambda: candidate),
            (3 * bool(free), lambda: candidate.with_curves(Curve.finer)),
            (
                2 * (is_open and free < USUAL_CURVES + outputs - 1),
                lambda: state_space.with_new_curves(candidate, 1, generator),
            ),
            (
                1.5 * (plan.n_states is None and form.order < self._most_states(candidate)),
                lambda: state_space.with_state(candidate, generator),
            ),
        ]
        odds = np.array([weight for weight, _ in changes], float)
        return estimate(changes[generator.choice(len(changes), p=odds / odds.sum())][1](), 2 * STAGE, 0.005)


def _patience(candidate: Candidate, is_best: bool) -> int:
    """A NARX model grows by a rule, so a second try would fail as the first did."""
    if not isinstance(without_gains(candidate.form), StateSpace):
        return 1
    return PATIENCE if is_best else PATIENCE // 3


def _units_for(candidate: Candidate) -> int:
    return min(UNITS + 2 * (sum(candidate.form.sizes[1:]) - 2), 2 * UNITS)


def _trained(candidate: Candidate, steps: int, _: np.random.Generator) -> Candidate:
    return estimate(candidate, steps, 0.003)


def _quietly(job: Job, generator: np.random.Generator) -> Candidate:
    """Wild starts overflow as a matter of course, and then simply lose."""
    with np.errstate(all="ignore"):
        return job(generator)
