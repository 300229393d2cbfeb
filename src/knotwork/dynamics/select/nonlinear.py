"""The last steps of the climb: NARX models and nonlinear state space."""

import functools
from collections.abc import Sequence

import numpy as np

from knotwork.dynamics.estimate.data import Dataset
from knotwork.dynamics.estimate.pem import STAGE, Candidate, estimate
from knotwork.dynamics.estimate.subspace import arx_start
from knotwork.dynamics.select import narx_terms, state_space
from knotwork.dynamics.select.multistart import Multistart
from knotwork.dynamics.select.process import Diagram
from knotwork.dynamics.select.setup import Setup
from knotwork.dynamics.select.state_space import Model
from knotwork.dynamics.select.validation import error_ratio, moved
from knotwork.dynamics.structures.form import Lag
from knotwork.dynamics.structures.narx import lags_up_to

MIDDLE_ROWS = 20_000
"""On a long record, the leaders of the search grow further on so many rows."""
_MOST_NARX_SLOPES = 24
"""A larger NARX model costs too much to search beside state space, which needs far fewer parameters."""


def lag_sets(setup: Setup, n_inputs: int, order: int) -> list[tuple[Lag, ...]]:
    """The likeliest first."""
    data, n_outputs = setup.search, setup.search.y.shape[1]
    least = max(-(-order // n_outputs), 1)
    counts = dict.fromkeys([least, 2 if least > 2 else least + 1, 1, least + 2])
    sets = [lags_up_to(n_inputs, n_outputs, count, count) for count in counts if count < data.longest // 4]
    given = setup.plan.lags
    return [given] if given else [each for each in sets if len(each) <= 24] or [lags_up_to(n_inputs, n_outputs, 1, 1)]


def search_nonlinear(
    setup: Setup, data: Dataset, reads: list[Lag], starts: list[Model], order: int, blocks: Diagram, linear: Candidate
) -> list[Candidate]:
    """The leaders, the best first. On a long record they end on more rows than `data` has.

    They grow only if their starts have beaten the linear model.
    """
    plan, full = setup.plan, setup.full
    search, budget = Multistart(plan), plan.budget(len(full), len(reads) + data.y.shape[1])
    middle = full.excerpt(MIDDLE_ROWS).holding_out(data.holds_out)
    first = budget * (0.6 if len(middle) > 1.5 * len(data) else 1.0)
    noise = 2 if plan.closed_loop or blocks.form.integrating.any() else 0

    def narx(lags: tuple[Lag, ...], _: np.random.Generator) -> Candidate:
        found = narx_terms.grown(narx_terms.lengthened(arx_start(data, reads, lags)), 3)
        return estimate(found.with_noise(noise), STAGE) if noise else found

    for lags in lag_sets(setup, len(reads), order) if plan.tries_narx else ():
        if plan.tries_state_space and len(lags) * data.y.shape[1] > _MOST_NARX_SLOPES:
            continue
        if not search.jobs_run or search.going(first * (0.12 if plan.tries_state_space else 0.7)):
            found = search.run([functools.partial(narx, lags)])
            search.enter([each for each in found if not each.form.is_linear])
    if plan.tries_state_space:
        freed = None if plan.fixes_size or blocks.form.is_linear else state_space.from_blocks(blocks)
        if freed:
            search.enter(search.run([lambda _: estimate(freed.with_noise(noise), STAGE)]))
        search.start([each.with_noise(noise) for each in starts], order, 0.4 * first)
    may_give_up = plan.form == "auto" and not (noise or plan.fixes_size)
    if may_give_up and _share(search.leaders, linear) > 1:
        return []
    search.halve(0.7 * first, 4)
    if plan.form == "auto" and (share := _share(search.leaders, linear)) > 0.9:
        return [] if may_give_up and share > 1 else search.leaders
    search.grow(first)
    if first < budget and search.leaders:
        near = [each for each in search.leaders[:2] if search.rank(each) < search.rank(search.leaders[0]) + 0.3]
        search.leaders = search.run([lambda _, each=each: estimate(moved(each, middle), 10) for each in near])
        search.enter([])
        search.grow(budget)
    return search.leaders


def _share(leaders: Sequence[Candidate], linear: Candidate) -> float:
    """The least held-out error, over the linear model's."""
    return min((error_ratio(each, linear) for each in leaders), default=0)
