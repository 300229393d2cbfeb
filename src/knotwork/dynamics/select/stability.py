"""Whether a nonlinear candidate stays bounded on inputs that it has not seen."""

import functools

import numpy as np

from knotwork.dynamics.analysis.boundedness import ALLOWED, hard_inputs, straying
from knotwork.dynamics.analysis.initial_state import spread_of, typical_of
from knotwork.dynamics.estimate.pem import Candidate
from knotwork.dynamics.structures.form import Form
from knotwork.dynamics.structures.narx import Narx
from knotwork.dynamics.structures.state_space import StateSpace
from knotwork.models.spline import SplineNetwork
from knotwork.values import Array

FAR, FAR_STARTS, RETURN_ROWS = 12.0, 16, 1_000
"""Runs start this many deviations from the middle of the states."""


class BoundednessTest:
    """A candidate may stray far only as the linear model does. Where the plant integrates, its rate is judged."""

    def __init__(self, linear: Candidate) -> None:
        self.linear, self.data = linear, linear.data
        self._inputs, self._levels = np.hsplit(self.data.ranges, [self.data.u.shape[1]])
        rates = np.abs(np.diff(self.data.y, axis=0)[self.data.measured[1:] & self.data.measured[:-1]])
        self._rates = np.outer([-1, 1], np.full(self.data.y.shape[1], rates.max(initial=1e-12)))

    @functools.cached_property
    def _hard(self) -> Array:
        return hard_inputs(self.data.u, self._inputs, self.data.longest)

    @functools.cached_property
    def allowed(self) -> float:
        return max(ALLOWED, 3 * self._peak(self.linear))

    def _peak(self, candidate: Candidate) -> float:
        integrates, u = candidate.form.integrating.any(), self._hard[:, [source for source, _ in candidate.taps]]
        ranges = self._rates if integrates else self._levels
        return straying(candidate.form, u, typical_of(candidate.trajectory)[0], ranges, bool(integrates))

    def stays_near(self, form: Form, state: Array) -> bool:
        """For a time series, which only its own state drives."""
        return straying(form, self._hard[:, :0], state, self._levels, False) < ALLOWED

    def _returns(self, candidate: Candidate) -> bool:
        """Whether runs come back from far away. A state estimated from new measurements can lie anywhere."""
        form, trajectory = candidate.form, candidate.trajectory
        steps = np.random.default_rng(0).normal(size=(FAR_STARTS // 2, form.sizes[0]))
        steps *= FAR / np.linalg.norm(steps, axis=1, keepdims=True) * spread_of(trajectory)
        starts = typical_of(trajectory)[0] + np.vstack([steps, -steps])
        u = self._hard[:RETURN_ROWS, [source for source, _ in candidate.taps]]
        run = form.program.run(
            np.tile(u, (len(starts), 1)), starts[0], restarts=(len(u) * np.arange(len(starts)), starts)
        )
        if run.completed < len(run.outputs):
            return False
        values, ranges = run.outputs.reshape(len(starts), len(u), -1), self._levels
        if form.integrating.any():
            values, ranges = np.diff(values, axis=1), self._rates
        far = np.abs(values - ranges.mean(axis=0)) / (np.ptp(ranges, axis=0) / 2)
        return bool(far[:, len(u) // 2 :].max() < max(self.allowed, far[:, : len(u) // 10].max()))

    def passes(self, candidate: Candidate) -> bool:
        is_bounded = self._peak(candidate) < self.allowed
        return is_bounded and (not isinstance(candidate.form, StateSpace) or self._returns(candidate))

    def bounded(self, candidate: Candidate, must_hold: bool) -> Candidate | None:
        """The candidate with the first way of going on beyond its knots that passes, and that keeps its fit."""
        if not candidate.is_finite:
            return None
        if candidate.form.is_linear:
            return candidate
        options = continuations(candidate)
        for option in options[-1:] if must_hold else options:
            if option.error < 1.05 * candidate.error and self.passes(option):
                return option
        return None

    def saturated(self, candidate: Candidate[Narx]) -> Candidate[Narx]:
        """The last resort for a map that the user insists on: its output is clipped far outside the data."""
        limits = self._levels.mean(axis=0) + np.outer([-1, 1], np.ptp(self._levels, axis=0)) * self.allowed / 4
        return candidate.having(candidate.form.replace(saturation=limits))


def continuations(candidate: Candidate) -> list[Candidate]:
    """Models that agree within the knots. Beyond them the curves go on, or level off."""
    form = candidate.form
    if isinstance(form, Narx):
        held = (each.held() if isinstance(each, SplineNetwork) else each for each in form.networks)
        return [candidate, candidate.having(form.replace(networks=tuple(held)))]
    return [candidate, candidate.with_curves(lambda curve, _: curve.held())]
