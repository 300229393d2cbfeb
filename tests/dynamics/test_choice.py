"""Models that fit the held-out rows well and new rows badly, and what the choice and the last fit do about them."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter

from knotwork.dynamics.estimate.data import Dataset
from knotwork.dynamics.estimate.pem import Candidate, estimate
from knotwork.dynamics.records import Experiment
from knotwork.dynamics.select import validation
from knotwork.dynamics.select.validation import on_rows, simplest_near_best
from knotwork.dynamics.structures.curve import Curve, padded_axis
from knotwork.dynamics.structures.state_space import StateSpace


def lag(u, pole):
    return lfilter([0, 1 - pole], [1, -pole], u)


def lags_in_parallel(data, poles, gains):
    poles = np.array(poles)
    matrix = np.block([[np.diag(poles), 1 - poles[:, None]], [np.array([gains]), np.zeros((1, 1))]])
    form = StateSpace.linear(len(poles), matrix, np.zeros(len(matrix)))
    return Candidate(data, form, ((0, 0),), np.zeros((1, len(poles))))


@pytest.mark.parametrize(
    ("pole", "noise_pole", "is_kept"),
    [(0.997, 0.9, False), (0.997, 0.0, True), (0.9, 0.9, True)],
    ids=["slow under a coloured disturbance", "slow under white noise", "quick"],
)
def test_a_further_lag_must_gain_more_if_the_record_shows_it_only_a_few_times(pole, noise_pole, is_kept, rng):
    u = np.repeat(rng.normal(size=100), 20) + np.repeat([0, 2, 2, -2], 500)
    part, noise = lag(u, pole), lag(rng.normal(size=len(u)), noise_pole)
    y = lag(u, 0.5) + part / part.std() + 0.08 * noise / noise.std()
    data = Dataset.of([Experiment.of(u, y)]).holding_out()
    plain = lags_in_parallel(data, [0.5], [1])
    larger = lags_in_parallel(data, [0.5, pole], [1, 1 / part.std()])
    assert larger.block_error < 0.85 * plain.block_error
    assert (simplest_near_best([plain, larger]) is larger) == is_kept


@pytest.mark.parametrize(("gain", "expected"), [(1.0, 1.0), (2.0, 0.9)])
def test_a_subspace_model_of_all_rows_is_returned_unless_it_runs_worse(gain, expected, rng, monkeypatch):
    u = rng.normal(size=400)
    data = Dataset.of([Experiment.of(u, lag(u, 0.5) + rng.normal(0, 0.1, 400))])
    judged = replace(lags_in_parallel(data.holding_out(), [0.5], [0.9]), is_subspace=True)
    monkeypatch.setattr(validation, "subspace_model", lambda *_: lags_in_parallel(data, [0.5], [gain]))
    np.testing.assert_allclose(on_rows(judged, data, 1).outputs[:, 0], expected * lag(u, 0.5), atol=1e-12)


def test_a_trial_that_ran_away_can_be_trained_without_an_error(rng):
    u = rng.normal(size=(1_000, 1))
    start = lags_in_parallel(Dataset.of([Experiment.of(u, lag(u[:, 0], 0.5))]), [-1.1], [1])
    wild = start.having(start.form.with_curve(np.array([1.0, 0.0]), Curve.line(u), np.zeros(2)))
    assert wild.is_finite and wild.error > 1e30
    with np.errstate(all="ignore"):
        assert estimate(wild, 3).error <= wild.error


@pytest.mark.parametrize("shape", [lambda x: 2 * x, lambda x: np.tanh(6 * x)], ids=["line", "saturation"])
def test_a_ripple_at_the_edge_of_the_data_does_not_set_the_course_beyond(shape):
    x, axis = np.linspace(-1, 1, 2_000), padded_axis(-1, 1, 128)
    curve = Curve(axis, np.linalg.lstsq(axis.basis(x), shape(x) + 0.01 * np.sin(100 * x))[0])
    continued, beyond = curve.continued(x), np.array([-1.5, -1.2, 1.2, 1.5])
    np.testing.assert_allclose(continued(x), curve(x), atol=2e-3)
    np.testing.assert_allclose(continued(beyond), shape(beyond), atol=0.08)
    assert np.abs(curve(beyond) - shape(beyond)).max() > 0.3
