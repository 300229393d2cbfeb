"""Comparing candidates by their free runs on held-out blocks, where the likelihood cannot be trusted."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from knotwork.dynamics.analysis.initial_state import state_before, typical_of
from knotwork.dynamics.estimate.data import Dataset
from knotwork.dynamics.estimate.pem import LEAST_ERROR, Candidate, estimate
from knotwork.dynamics.estimate.subspace import subspace_model
from knotwork.dynamics.structures.blocks import BlockDiagram
from knotwork.dynamics.structures.form import Form
from knotwork.dynamics.structures.predictor import without_gains
from knotwork.training.correlation import correlation_time
from knotwork.values import Array

PRICE, NONLINEAR_PRICE = 0.05, 0.075
"""The share of the held-out error by which a freer model must win, and a general nonlinear one."""
_MOST_CHANCE = 0.15
"""Errors that come in a few bursts have a standard error that would excuse any difference."""
_REPEATS = 12
"""Dynamics are slow if the record is shorter than so many times their memory."""
_MOST_DRIFT = 3.0
"""The factor on the held-out error that suspicion of following a drift can come to."""
CURVE_PRICE = 0.03
"""No number of rows shows what a free curve does beyond its knots."""


def rank(candidate: Candidate, redundancy: float = 1.0) -> float:
    """Lower is better: a mean of the logarithms of the training and held-out errors, and a price for the size.

    A parameter costs more where `redundancy` rows tell only as much as one. Candidates with a noise model rank by their
    prediction errors, and so only among themselves.
    """
    if not candidate.is_finite:
        return math.inf
    curves = sum(not curve.fixed for curve in candidate.form.static_curves())
    price = CURVE_PRICE * curves + (1 + redundancy) * candidate.freedom / max(candidate.data.counts.sum(), 1)
    if candidate.noise is not None:
        return float(np.log(candidate.deviations).mean()) + price
    return math.log(candidate.error * candidate.held_error * candidate.block_error**2) / 4 + price


def _leaves_white_noise(candidate: Candidate) -> bool:
    return candidate.noise is None and candidate.is_white and candidate.held_error < 1.25 * candidate.error


def _price(candidate: Candidate, simplest: Candidate) -> float:
    """Held-out blocks lie among the training rows, so they do not show what a free form does away from those.

    Noise hides most of a gain, so a form that leaves only white noise on both kinds of rows pays nothing.
    """
    if _leaves_white_noise(candidate):
        return 0.0
    if isinstance(form := candidate.form, BlockDiagram):
        # Its blocks were chosen with the held-out rows in view, which flatters it unless the choice was clear.
        is_clear = form.is_linear or candidate.is_white or candidate.error < simplest.error / 2
        return 0.0 if is_clear and len(form.paths) <= len(form.chains) else PRICE
    if candidate.is_subspace:
        return 0.0
    return PRICE if candidate.form.is_linear else NONLINEAR_PRICE


def _slow_variance(candidate: Candidate) -> Array:
    """Of the part of each output that stems from long ago, and is lost if the run starts afresh some way before."""
    data, typical = candidate.data, typical_of(candidate.trajectory)[0]
    length, rows = max(min(len(data) // _REPEATS, data.longest // 3), 1), np.arange(len(data))
    lost = np.zeros(data.y.shape)
    for first in (0, length):
        starts = rows[first :: 2 * length]
        run = candidate.form.program.run(candidate.u, typical, restarts=(starts, np.tile(typical, (len(starts), 1))))
        is_late = ((rows - first) // length % 2 == 1) & (rows < run.completed)
        lost[is_late] = (run.outputs - candidate.outputs)[is_late]
    return lost[data.ages >= 2 * length].clip(-1e6, 1e6).var(axis=0)


def _drift(candidate: Candidate, plain: Candidate) -> Array:
    """What to add to its squared errors, if it has far slower dynamics than the plain model.

    A record shows those only a few times, so they can follow a drift through the held-out blocks too. On new inputs
    they then add a drift of their own. But no drift is followed down to white noise, or to a far smaller error.
    """
    most = 0.0 if _leaves_white_noise(candidate) else (_MOST_DRIFT**2 - 1) * _squares(candidate).mean(axis=0)
    return np.clip(_slow_variance(candidate) - 2 * _slow_variance(plain), 0, most)


def simplest_near_best(candidates: Sequence[Candidate]) -> Candidate:
    """Each candidate takes the place of the best before it only if its held-out error is less by a standard error.

    Process models and the subspace model have little freedom. The best of them shows where the others take risks.
    """
    finite = [each for each in candidates if each.is_finite] or [candidates[0]]
    cautious = [each for each in finite if _is_cautious(each)] or finite[:1]
    plain = _first_near_best(
        cautious, [_squares(each) for each in cautious], [_price(each, finite[0]) for each in cautious]
    )
    bold = [each for each in finite if each not in cautious]
    squares = [_squares(plain), *(_squares(each) + _drift(each, plain) for each in bold)]
    return _first_near_best([plain, *bold], squares, [_price(each, finite[0]) for each in (plain, *bold)])


def error_ratio(candidate: Candidate, plain: Candidate) -> float:
    """Its held-out error over the plain model's, once it is charged for any drift that it may follow."""
    ratios = (_squares(candidate) + _drift(candidate, plain)).sum(axis=0) / _squares(plain).sum(axis=0)
    return math.exp(np.log(ratios).mean() / 2)


def _is_cautious(candidate: Candidate) -> bool:
    return candidate.is_subspace or (isinstance(candidate.form, BlockDiagram) and candidate.form.is_linear)


def _squares(candidate: Candidate) -> Array:
    return candidate.block_residuals**2 + LEAST_ERROR**2


def _first_near_best(candidates: Sequence[Candidate], squares: Sequence[Array], prices: Sequence[float]) -> Candidate:
    totals = np.sum(squares, axis=1, keepdims=True)
    scores = np.log(totals).mean(axis=(1, 2)) / 2 + prices
    best, shares = 0, (squares / totals).mean(axis=2) / 2
    for at in range(1, len(candidates)):
        differences = shares[at] - shares[best]
        if scores[at] < scores[best] and differences.any():
            standard_error = math.sqrt((differences @ differences) * correlation_time(differences))
            best = at if scores[best] - scores[at] > min(standard_error, _MOST_CHANCE) else best
    return candidates[best]


def moved(candidate: Candidate, data: Dataset) -> Candidate:
    """The candidate on other pieces of the same experiments. States carry over where the rows do."""
    source = candidate.data
    if data.spans == source.spans or not candidate.is_finite:
        return replace(
            candidate, data=data, states=np.resize(candidate.states, (len(data.spans), candidate.form.sizes[0]))
        )
    form: Form = without_gains(candidate.form)
    typical, states = typical_of(candidate.trajectory), []
    for (at, row, _), piece in zip(data.spans, data.pieces_reading(candidate.taps), strict=True):
        pairs = zip(source.starts, source.spans, strict=True)
        inside = [first + row - start for first, (old, start, stop) in pairs if old == at and start <= row < stop]
        if inside:
            states.append(candidate.trajectory[inside[0]])
        elif form is not candidate.form:
            states.append(np.nan_to_num(form.read_states(piece, np.zeros(1, int))[0]))
        else:
            states.append(state_before(form, piece[:100], typical, candidate.errors))
    return replace(candidate, data=data, states=np.array(states))


def on_rows(candidate: Candidate, data: Dataset, steps: int) -> Candidate:
    """The candidate estimated again on other rows, by the method that gave it."""
    kept = moved(candidate, data)
    if not candidate.is_subspace:
        return estimate(kept, steps, 0.003)
    # The subspace method starts afresh, so unlike training it can end far from the model that was judged.
    fresh = subspace_model(data, candidate.reads, candidate.form.sizes[0] + 2)
    return fresh if fresh and fresh.error < (1 + _MOST_CHANCE) * kept.error else kept
