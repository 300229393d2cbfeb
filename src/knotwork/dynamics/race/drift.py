"""A drifting sensor or load, which an integrator can follow on the record and would then follow for ever."""

from dataclasses import replace

import numpy as np

from knotwork.dynamics.race.course import Course
from knotwork.dynamics.race.hidden import Hidden
from knotwork.dynamics.records import Records
from knotwork.values import Array

BY_LUCK = 2.0
"""The sum of any input wanders, and by luck explains a slow disturbance up to this many times what it leaves."""


def steady_drift(course: Course, linear: Hidden) -> Array | None:
    """Each standardised output's rise in a row, if the integrators draw that ramp and owe little to the inputs."""
    form, run = linear.form, course.simulate(linear.form, linear.states, keep_states=True)
    if run is None:
        return None
    sums, rest = slice(form.integrators), slice(form.integrators, form.order)
    # What the lags still hold for the integrators counts as theirs already.
    owed = form.core[sums, rest] @ np.linalg.pinv(np.eye(form.order - form.integrators) - form.core[rest, rest])
    carried = (run[1][:, sums] + run[1][:, rest] @ owed.T) @ form.core[form.order :, sums].T
    parts = np.split(carried, course.starts[1:])
    carried = np.concatenate([part - part.mean(axis=0) for part in parts])
    times = np.concatenate([_from_middle(len(part)) for part in parts])
    rises = times @ carried / (times @ times)
    return rises if ((carried - np.outer(times, rises)).std(axis=0) < BY_LUCK * linear.errors).all() else None


def without_drift(records: Records, rises: Array) -> Records:
    """Each experiment keeps the level that it has halfway through."""
    level = [replace(each, y=each.y - np.outer(_from_middle(len(each)), rises)) for each in records.experiments]
    return records.having(level)


def _from_middle(count: int) -> Array:
    return np.arange(count) - (count - 1) / 2
