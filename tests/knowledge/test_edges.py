"""Shapes must hold however far out, and that must not cost accuracy among the data."""

import numpy as np
import pytest

import knotwork as kw
from knotwork import effort
from knotwork.errors import KnowledgeError
from knotwork.knowledge.items import Shape
from knotwork.training import weights

CLOSED, RISING = kw.Value({0: 0}, 0.0), [kw.Increasing(0), kw.Increasing(1)]
CASES = {
    "valve": (lambda a, b, c: 2 * a**2 * np.sqrt(b), [*RISING, kw.Convex(0), kw.Concave(1)]),
    "ratio": (lambda a, b, c: a / (0.5 + b) + c, [kw.Increasing(0), kw.Decreasing(1), kw.Convex(1)]),
    "plane": (lambda a, b, c: a**2 * np.exp(b), [CLOSED, kw.Increasing(0), kw.Convex(0), kw.Convex(1)]),
    "triple": (lambda a, b, c: a * np.exp(b) * c, [CLOSED, kw.Convex(1), kw.Increasing(2)]),
    "monotone": (lambda a, b, c: a * np.exp(b), [CLOSED, *RISING]),
}
RNG = np.random.default_rng(0)
X, FRESH, NOISE = RNG.uniform(0.1, 1, (150, 3)), RNG.uniform(0.1, 1, (500, 3)), RNG.normal(0, 0.03, 150)


def assert_obeys(model, knowledge, width=3):
    rng = np.random.default_rng(1)
    points = np.vstack([rng.uniform(0.5 - reach, 0.5 + reach, (600, width)) for reach in (0.6, 2, 50)])
    for item in knowledge:
        if isinstance(item, Shape):
            step = 0.05 * (np.arange(width) == item.input)
            values = [model.predict(points + count * step) for count in range(item.order + 1)]
            assert (item.sign * np.diff(values, item.order, axis=0)).min() > -1e-9, item
        else:
            assert np.abs(model.predict(points * (np.arange(width) > 0))).max() < 1e-9


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        *((name, {"criterion": "bic"}) for name in CASES),
        *((name, {"terms": [(0, 1)]}) for name in ("valve", "plane", "monotone")),
        ("valve", {"max_rules": 15}),
        ("plane", {}),
    ],
)
def test_true_shapes_cost_no_accuracy(name, settings):
    function, knowledge = CASES[name]
    model = kw.SplineRegressor(knowledge=knowledge, **settings).fit(X, function(*X.T) + NOISE)
    assert np.sqrt(np.mean((model.predict(FRESH) - function(*FRESH.T)) ** 2)) < 0.02
    assert len(model.rules()) == model.n_rules_ <= settings.get("max_rules", np.inf)
    assert np.isfinite(model.predict(FRESH, return_std=True)).all()
    assert_obeys(model, knowledge)
    assert_obeys(model.partial_fit(X[:8], function(*X[:8].T) + 5 * NOISE[:8]), knowledge)


def test_every_model_of_a_front_obeys():
    function, knowledge = CASES["valve"]
    search = kw.Bacterial(population=2, generations=1, clones=2)
    model = kw.SplineRegressor(knowledge=knowledge, terms=[kw.Term((0, 1), 0, 2)], search=search, max_rules=16)
    sizes = model.fit(X, function(*X.T) + NOISE).front().rules
    assert len(sizes) > 2 and sizes.max() <= 16
    for size in sizes:
        assert_obeys(model.pick(max_rules=size), knowledge)


def test_units_do_not_matter():
    function, knowledge = CASES["valve"]
    model, y, far = kw.SplineRegressor(knowledge=knowledge, criterion="bic"), function(*X.T) + NOISE, 3 * FRESH - 1
    expected = model.fit(X, y).predict(far)
    np.testing.assert_allclose(model.fit(X * 1e9, y * 1e-9).predict(far * 1e9) * 1e9, expected, atol=1e-6)
    np.testing.assert_allclose(model.fit(X, y + 1e5).predict(far) - 1e5, expected, atol=1e-6)


def test_given_terms_gain_no_edge_term_that_they_do_not_need():
    model = kw.SplineRegressor(terms=[kw.Term((0, 1), 0, 2)], knowledge=[kw.Convex(0), kw.Increasing(1)])
    assert model.fit(X, (4 * (X[:, 0] - 0.5) ** 2 + 1) * X[:, 1] + NOISE).n_rules_ == 9


def test_opposite_curvatures_about_a_plane_are_refused_only_if_the_data_bend():
    model = kw.SplineRegressor(knowledge=[CLOSED, kw.Concave(0), kw.Convex(1)], criterion="bic")
    with pytest.raises(KnowledgeError, match="only a model that is straight in 'x1'"):
        model.fit(X, np.sqrt(X[:, 0]) * np.exp(2 * X[:, 1]) + NOISE)
    assert_obeys(model.fit(X, X[:, 0] * (1 - X[:, 0]) + NOISE), model.knowledge)


def test_four_interacting_inputs_without_noise():
    rows = np.random.default_rng(0).uniform(size=(700, 4))
    y = rows[:, 0] * np.sqrt(rows[:, 1] + 0.1) * (2 - rows[:, 2]) * np.exp(rows[:, 3])
    model = kw.SplineRegressor(knowledge=[kw.Increasing(1)]).fit(rows[:200], y[:200])
    assert np.std(model.predict(rows) - y) < 0.01
    assert_obeys(model, model.knowledge, 4)


@pytest.mark.parametrize("settings", [{}, {"penalty": None}, {"knowledge": [CLOSED, *RISING]}])
def test_a_long_solve_ends_early_when_the_time_is_up(settings, monkeypatch):
    y, rounds, meet = X[:, 0] ** 3 * np.exp(X[:, 1] * X[:, 2]) + NOISE / 100, [], weights.Nearest.meet
    monkeypatch.setattr(
        weights.Nearest, "meet", lambda self, *rows: rounds.append(len(self.point)) or meet(self, *rows)
    )
    monkeypatch.setattr(weights, "GRACE", 0)
    settings = {"terms": [kw.Term((0, 1, 2), knots=3)], "knowledge": [*RISING, kw.Decreasing(2)]} | settings
    with effort.limited() as spent:
        spent.stopped_by = "max_time"
        model = kw.SplineRegressor(**settings).fit(X, y)
    assert sum(size > weights.QUICK for size in rounds) == 1
    assert_obeys(model, model.knowledge)
    assert np.std(model.predict(X) - y) < 0.5 * y.std()
