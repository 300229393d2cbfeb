"""Models in predictor form, for what no free run can follow: an unstable plant under control, and a time series."""

from collections.abc import Sequence

import numpy as np

from knotwork.dynamics.estimate.covariance import covariance_factor
from knotwork.dynamics.estimate.data import Dataset
from knotwork.dynamics.estimate.pem import CHANCE, Candidate, advantage, estimate
from knotwork.dynamics.estimate.subspace import arx_start, as_state_space, long_lags
from knotwork.dynamics.select.narx_terms import predicting
from knotwork.dynamics.structures.form import Lag
from knotwork.dynamics.structures.narx import Narx, lags_up_to
from knotwork.dynamics.structures.predictor import Predictor, without_gains
from knotwork.values import Array

_ORDERS = (1, 2, 3, 4, 6, 8, 12, 16, 24)
_SURE = 4.0
"""Standard errors by which a pole must lie outside the unit circle."""


def linear_predictor(data: Dataset, reads: Sequence[Lag], lags: Sequence[Lag] | None = None) -> Candidate[Predictor]:
    """The ARMAX model of the least order that the next two do not beat by more than chance."""
    most, found = long_lags(data, len(reads)), list[Candidate]()
    sets = [lags] if lags else [lags_up_to(len(reads), data.y.shape[1], each, each) for each in _ORDERS if each <= most]
    best = None
    for each in sets:
        found.append(estimate(predicting(arx_start(data, reads, each), trains_gains=True)))
        best = found[-1] if best is None or advantage(found[-1], best) > CHANCE else best
        if best not in found[-2:]:
            break
    assert best is not None
    return best


def _radius(candidate: Candidate, entries: Array | None = None) -> float:
    form = without_gains(candidate.form if entries is None else candidate.form.with_entries(entries))
    assert isinstance(form, Narx)
    return as_state_space(form).radius


def unstable_model(data: Dataset, reads: Sequence[Lag], lags: Sequence[Lag] | None) -> Candidate[Predictor] | None:
    """The linear predictor, if it has a pole outside the unit circle by more than chance.

    The estimate of an integrator's pole passes one by a few times the inverse of the rows, whatever its standard error.
    """
    order, least = min(long_lags(data, len(reads)), 8, 40 // data.ranges.shape[1] + 1), 1 + 2.5 / len(data)
    if _radius(arx_start(data, reads, lags_up_to(len(reads), data.y.shape[1], order, order))) < 1 + 1 / len(data):
        return None
    found = linear_predictor(data, reads, lags)
    if not found.is_finite or (radius := _radius(found)) < least:
        return None
    changes = [_radius(found, found.form.entries + 1e-2 * each) - radius for each in covariance_factor(found, False)]
    return found if radius - _SURE * 1e2 * np.linalg.norm(changes) > 1 else None
