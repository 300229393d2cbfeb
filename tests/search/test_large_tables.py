"""Tables as plants log them: with rare regimes, held set points and slow disturbances."""

import numpy as np
import pytest
from scipy import signal, special

import knotwork as kw


def truth(X):
    return np.sin(3 * X[:, 0]) + X[:, 1] * X[:, 2]


def error(model, X, expected):
    return np.sqrt(np.mean((model.predict(X) - expected) ** 2))


def slow(rng, shape, pole):
    return signal.lfilter([np.sqrt(1 - pole**2)], [1, -pole], rng.normal(size=shape), axis=0)


def held_share(model, X, y):
    lower, upper = model.predict_interval(X, level=0.9)
    return np.mean((lower <= y) & (y <= upper))


def test_a_regime_in_the_last_few_rows_is_learnt_and_counts_as_seen():
    rng = np.random.default_rng(0)
    X = np.c_[rng.random((200_000, 4)), np.arange(200_000) >= 199_975]
    y = truth(X) + X[:, 4] * (1 + 2 * X[:, 3])
    model = kw.SplineRegressor().fit(X, y + 0.1 * rng.normal(size=len(X)))
    assert error(model, X[-25:], y[-25:]) < 0.1
    assert model.supported(X[-25:]).mean() > 0.6


def test_a_model_of_few_rules_learns_a_rare_regime_too():
    rng = np.random.default_rng(0)
    X = np.c_[rng.random(100_000), np.arange(100_000) >= 99_980]
    y = X[:, 0] + X[:, 1] * (1 + 2 * X[:, 0])
    model = kw.SplineRegressor(max_rules=6).fit(X, y + 0.1 * rng.normal(size=len(X)))
    assert error(model, X[-20:], y[-20:]) < 0.1


def test_a_slow_disturbance_is_not_explained_by_wiggles_in_slow_inputs():
    rng = np.random.default_rng(0)
    X, fresh = special.ndtr(slow(rng, (3_000, 3), 0.98)), rng.random((3_000, 3))
    model = kw.SplineRegressor().fit(X, truth(X) + 0.1 * slow(rng, len(X), 0.98))
    measured = truth(fresh) + 0.1 * rng.normal(size=len(fresh))
    assert error(model, fresh, truth(fresh)) < 0.05
    assert 0.85 < held_share(model, fresh, measured) < 0.95
    assert model.model_.outputs[0].scores[0].rmse == pytest.approx(error(model, fresh, measured), rel=0.2)


def test_repeated_sweeps_keep_a_narrow_peak():
    x = np.abs(np.linspace(0, 6, 6_000) % 2 - 1)[:, None]
    y = np.sin(3 * x[:, 0]) + np.exp(-(((x[:, 0] - 0.6) / 0.01) ** 2))
    model = kw.SplineRegressor().fit(x, y + 0.05 * np.random.default_rng(0).normal(size=len(x)))
    assert error(model, x, y) < 0.02


def test_many_rows_at_few_operating_points_still_show_the_interactions():
    rng = np.random.default_rng(0)
    X, fresh = rng.permutation(np.repeat(rng.random((300, 5)), 40, axis=0)), rng.random((1_000, 5))
    X += 1e-3 * rng.random(X.shape)
    model = kw.SplineRegressor().fit(X, truth(X) + 0.1 * rng.normal(size=len(X)))
    assert error(model, fresh, truth(fresh)) < 0.008


def test_intervals_of_a_sum_of_many_lines_are_not_too_wide():
    rng = np.random.default_rng(0)
    X = rng.random((3_000, 30))
    y = X.sum(axis=1) + 0.1 * rng.normal(size=len(X))
    assert 0.85 < held_share(kw.SplineRegressor().fit(X[:150], y[:150]), X[150:], y[150:]) < 0.95
