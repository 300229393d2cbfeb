import numpy as np
import pytest
from differences import finite_differences
from rule_bases import OPERATORS, TIPPER, VALVE

import knotwork as kw
from knotwork.errors import SettingError
from knotwork.models.rules import OPEN
from knotwork.storage.rule_reader import model_of_words
from knotwork.training.breakpoints import GraphBreakpoints, TuningRows, covered
from knotwork.training.levenberg_marquardt import Training
from knotwork.training.samples import Samples


def network_of(text):
    return model_of_words(text).outputs[0].network


def sampled_tip(service, food, operators):
    """The tipper by the textbook, on a fine grid of the output."""
    product, maximum = "product" in operators, "aggregation = maximum" in operators
    both = np.multiply if product else np.minimum
    either = (lambda a, b: a + b - a * b) if product else np.maximum
    poor, good = np.exp(-0.5 * (service / 1.5) ** 2), 1 / (1 + ((service - 5) / 2) ** 4)
    excellent, rancid = np.interp(service, [6, 9], [0, 1]), np.interp(food, [1, 3], [1, 0])
    delicious, y = np.interp(food, [7, 9, 10, 12], [0, 1, 1, 0]), np.linspace(0, 30, 300_001)
    cheap, generous = np.interp(y, [0, 5, 12], [0, 1, 0]), np.interp(y, [18, 25, 30], [0, 1, 0])
    shapes = [
        both(either(poor, rancid), cheap),
        both(0.8 * both(good, 1 - rancid), np.interp(y, [10, 14, 16, 20], [0, 1, 1, 0])),
        both(either(excellent, delicious), generous),
        both(0.5 * both(good, delicious), generous),
    ]
    height = np.max(shapes, axis=0) if maximum else np.sum(shapes, axis=0)
    return height @ y / height.sum()


@pytest.mark.parametrize("operators", OPERATORS)
def test_inference_equals_the_textbook(operators, rng):
    X = rng.uniform(0, 11, (8, 2))
    expected = [sampled_tip(*row, operators) for row in X]
    np.testing.assert_allclose(network_of(TIPPER + operators).predict(X), expected, atol=2e-8, rtol=0)


def test_sugeno_rules_are_averaged():
    np.testing.assert_allclose(network_of(VALVE).predict(np.array([[0.0, 2], [40, 2], [200, 3]])), [2, 6, 59])


@pytest.mark.parametrize(
    "conclusion", ["is triangle(0, 1, 2)", "is one\nif x is triangle(0, 1, 3) then y is one", "= 1"]
)
def test_the_default_stands_where_no_rule_fires(conclusion):
    text = "aggregation = sum\n" * ("is" in conclusion) + "input x from 0 to 9\noutput y from 0 to 8\n"
    text += f"one = triangle(0, 1, 2)\nif x is triangle(0, 1, 2) then y {conclusion}\n"
    X = np.array([[0.5], [7.0]])
    np.testing.assert_allclose(network_of(text).predict(X), [1, 4])
    np.testing.assert_allclose(network_of(text + "otherwise y = -3").predict(X), [1, -3])


def thesis_rules(names, rows):
    """A rule base of chapter 7, by equation 2.45."""
    lines = [
        *(f"input {name} from 0 to 1" for name in names),
        "output y from 0 to 4\naggregation = sum\notherwise y = 0",
    ]
    for *premises, conclusion in rows:
        condition = " and ".join(f"{name} is trapezoid{points}" for name, points in zip(names, premises, strict=True))
        lines.append(f"if {condition} then y is trapezoid{conclusion}")
    return network_of("\n".join(lines))


def test_the_thesis_rule_base_for_ph():
    rows = [
        [(0.14845, 0.4463, 0.64292, 0.67123), (0.34233, 0.51977, 0.58192, 0.80283)],
        [(-0.10635, 0.39081, 0.57236, 0.74319), (-0.4978, 0.21469, 0.31095, 0.45583)],
        [(0.037302, 0.23532, 0.7653, 0.84955), (0.6916, 0.87295, 1.0073, 1.3837)],
    ]
    assert Samples.of(*kw.datasets.ph()).error(thesis_rules("x", rows)) == pytest.approx(1.578e-5, rel=1e-3)


def test_the_thesis_rule_base_for_the_arm():
    rows = [
        [
            (-0.05557, 0.096831, 0.096831, 0.61764),
            (-0.38741, 0.15828, 0.42377, 0.75708),
            (1.9286, 2.5199, 2.841, 3.6312),
        ],
        [(-0.13014, 0.49711, 0.79235, 0.99016), (0.30314, 0.72457, 0.76876, 1.114), (0.01816, 0.38369, 1.0447, 1.3301)],
        [
            (0.11687, 0.62462, 0.69643, 0.80899),
            (-0.083077, 0.22048, 0.24413, 0.70602),
            (1.0631, 1.6966, 1.9513, 2.1227),
        ],
    ]
    network, samples = thesis_rules("ab", rows), Samples.of(*kw.datasets.robot_arm())
    assert np.count_nonzero(~covered(network, samples.X)) == 5
    assert samples.error(network) == pytest.approx(0.08574, rel=1e-3)


@pytest.mark.parametrize("text", [*(TIPPER + operators for operators in OPERATORS), VALVE])
def test_the_gradient_agrees_with_finite_differences(text, rng):
    X = rng.uniform(0, 10, (40, 2)) * ([10, 0.5] if text is VALVE else 1)
    problem = GraphBreakpoints(network_of(text), TuningRows(Samples.of(X, rng.uniform(5, 25, 40))))
    point = rng.uniform(0.005, 0.02, len(problem.start))
    expected = finite_differences(lambda at: np.array([problem.cost(at)]), point).ravel()
    np.testing.assert_allclose(problem.linearise(point).gradient, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("operators", OPERATORS)
def test_training_recovers_moved_sets_and_keeps_them_in_order(operators, rng):
    X, start = rng.uniform(0, 10, (300, 2)), network_of(TIPPER + operators)
    moved = TIPPER.replace("(6, 9)", "(5, 8)").replace("(18, 25, 30)", "(19, 28, 33)").replace("(0, 1.5)", "(1, 1)")
    samples = Samples.of(X, network_of(moved + operators).predict(X))
    problem = GraphBreakpoints(start, TuningRows(samples))
    tuned = problem.network(problem.tuned(Training(max_iterations=40), stiffness=0.1).parameters)
    assert samples.error(tuned) < 1e-3 * samples.error(start)
    assert (np.diff(tuned.conclusions) >= 0).all() and tuned.rules == start.rules and tuned.default == start.default
    excellent = next(each.points for each in tuned.sets if each.name == "excellent")
    np.testing.assert_allclose(excellent, [5, 8, OPEN, OPEN], atol=0.15)


@pytest.mark.parametrize("degree", [0, 1, 2, 3])
def test_a_spline_network_equals_its_rules_with_confidences(degree, rng):
    X = rng.uniform(0, 1, (200, 3))
    terms = [kw.Term(0, 3), kw.Term((1, 2), [1, 2])]
    model = kw.SplineRegressor(terms=terms, degree=degree, extrapolation="hold")
    model.fit(X, 50 + np.sin(5 * X[:, 0]) + X[:, 1] * X[:, 2])
    rules, fresh = kw.to_mamdani(model, sets=5), rng.uniform(-0.3, 1.3, (100, 3))
    np.testing.assert_allclose(rules.predict(fresh), model.predict(fresh), rtol=1e-12)
    assert " WITH 0." in str(rules.rules()) and len(rules._model.outputs[0].network.conclusions) <= 5


def test_only_splines_convert():
    with pytest.raises(SettingError, match="only a spline network"):
        kw.to_mamdani(kw.RuleBase(TIPPER))


def test_conclusions_in_a_row_and_across_each_other_with_ties_and_upright_sides(rng):
    y = (np.arange(70_000) + 0.5) / 10_000
    for _ in range(60):
        points, cuts = np.sort(rng.integers(0, 7, (3, 4))) + [0, 0, 0, 1], rng.choice([0.25, 0.5, 1.0], 3)
        rules = [
            f"always y is trapezoid{tuple(row)} with {cut}" for row, cut in zip(points.tolist(), cuts, strict=True)
        ]
        network = network_of("\n".join(["input x from 0 to 1", "output y from 0 to 7", *rules]))
        height = np.max(
            [np.interp(y, row, [0, 1, 1, 0], 0, 0).clip(0, cut) for row, cut in zip(points, cuts, strict=True)], 0
        )
        assert network.predict(np.zeros((1, 1))) == pytest.approx(height @ y / height.sum(), abs=1e-7)
