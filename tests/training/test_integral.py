"""Ψ is half the integral of the squared error over [-1, 1] or its square. Its values were computed independently."""

import itertools

import numpy as np
import pytest
from differences import finite_differences
from scipy import integrate
from scipy.interpolate import LinearNDInterpolator
from scipy.spatial import ConvexHull

import knotwork as kw
from benchmarks.thesis.integral_cases import FUNCTIONS, best_for, gauss_rows, gaussian, psi, triangles, two_rules
from knotwork.errors import DataError, SettingError
from knotwork.training.integral import STENCILS, MixedLoss, axis_weights, span_nodes
from knotwork.training.levenberg_marquardt import Training
from knotwork.training.quadrature import _simplex_rule, integration_rows
from knotwork.training.samples import Samples
from knotwork.training.separable import Projected, SquaredLoss, train

CLOSELY = Training(max_iterations=300, tolerance=1e-13, jacobian="golub_pereyra")


@pytest.mark.parametrize(
    ("name", "start", "knots", "cost"),
    [
        ("square", [[0, 0.4]], [-1 / 3, 1 / 3], 4 / 3645),
        ("sinc", [[0.1, 0.6]], [0.119656, 0.361362], 4.396997),
        ("sinc", [[-0.7, 0]], [-0.361362, -0.119656], 4.396997),
        ("squares", [[-0.4], [0.4]], [0, 0], 4.382716e-3),
        ("bumps", [[-0.4], [0.4]], [0.079422, 0.079422], 0.0303019),
    ],
)
def test_the_best_knots_for_a_known_function(name, start, knots, cost):
    network = best_for(FUNCTIONS[name], triangles(*start))
    np.testing.assert_allclose(network.nonlinear, knots, atol=3e-6)
    assert psi(FUNCTIONS[name], network) == pytest.approx(cost, rel=2e-6)


def test_the_best_two_takagi_sugeno_rules():
    network = best_for(FUNCTIONS["sinc"], two_rules(0.1, 0.4))
    np.testing.assert_allclose(network.rule_blocks()[0].sets[0][0].points[2:], [0.116350, 0.356399], atol=3e-6)
    assert psi(FUNCTIONS["sinc"], network) == pytest.approx(4.400375, rel=1e-6)


def shape_of(network):
    centre, deviation = network.rule_blocks()[0].sets[0][0].points
    return [centre, deviation**2]


def test_the_best_gaussian_for_a_known_function():
    network = best_for(FUNCTIONS["humps"], gaussian([-1], [0.8]))
    np.testing.assert_allclose(
        [*shape_of(network), *network.linear], [-0.197806, 0.314077, 0.219004, 0.116370], atol=2e-6
    )
    assert psi(FUNCTIONS["humps"], network) == pytest.approx(4.703113e-5, rel=1e-6)


def test_table_8_4_from_its_first_start():
    solved = train(gaussian([-1], [0.8]), SquaredLoss(gauss_rows(FUNCTIONS["humps"], 6)), CLOSELY)[0]
    np.testing.assert_allclose(shape_of(solved.network), [-0.186904, 0.308919], atol=2e-6)
    assert solved.cost == pytest.approx(1.584630e-4, rel=1e-6)
    assert psi(FUNCTIONS["humps"], solved.network) == pytest.approx(5.30e-5, abs=1.5e-7)


def test_table_8_6_from_its_first_start():
    rows = gauss_rows(FUNCTIONS["humps"], 6)
    solved = train(gaussian([-1], [0.8]), MixedLoss.of(rows, "gauss"), CLOSELY)[0]
    np.testing.assert_allclose(shape_of(solved.network), [-0.200, 0.299], atol=1e-3)
    np.testing.assert_allclose(solved.network.linear, [0.215, 0.121], atol=1e-3)
    assert solved.errors @ solved.errors / 2 == pytest.approx(1.84e-4, abs=1e-6)
    assert psi(FUNCTIONS["humps"], solved.network) == pytest.approx(4.76e-5, abs=1e-7)


@pytest.mark.parametrize("rule", STENCILS)
@pytest.mark.parametrize(
    "network", [triangles([-0.31, 0.42]), gaussian([-0.3, 0.5], [0.1, 0.2]), two_rules(-0.2, 0.45)]
)
def test_the_mixed_cost_and_its_gradient(rule, network, rng):
    x = np.r_[-1, np.sort(rng.uniform(-1, 1, 22)), 1]
    loss = MixedLoss.of(Samples.of(x, FUNCTIONS["sinc"](x)), rule)
    problem, rows = Projected(network, loss, "golub_pereyra"), loss.samples
    fitted, grid = problem.current.network, np.linspace(-1, 1, 40_001)
    square = integrate.simpson(fitted.predict(grid[:, None]) ** 2, x=grid)
    expected = (square + rows.weights @ (rows.y**2 - 2 * rows.y * fitted.predict(rows.X))) / 2
    assert problem.current.cost == pytest.approx(expected, rel=1e-6, abs=1e-5)
    slopes = finite_differences(problem.cost, network.nonlinear)
    np.testing.assert_allclose(problem.linearise(network.nonlinear).gradient, slopes, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("count", [8, 9])
def test_the_rules_weights(count, rng):
    x, g = np.sort(rng.uniform(0, 2, count)), rng.normal(size=count)
    weights = {rule: axis_weights(x, rule)[0] for rule in STENCILS}
    assert weights["forward"] @ g == pytest.approx(np.diff(x) @ g[:-1])
    assert weights["backward"] @ g == pytest.approx(np.diff(x) @ g[1:])
    assert weights["trapezoid"] @ g == pytest.approx(integrate.trapezoid(g, x))
    assert weights["simpson"] @ g == pytest.approx(integrate.simpson(g, x=x))
    assert weights["polynomial"] @ x**3 == pytest.approx((x[-1] ** 4 - x[0] ** 4) / 4)


def test_a_gaussians_integral_matches_its_closed_form():
    network = gaussian([0.2], [1e-4]).with_linear(np.array([1.0, 0.0]))
    nodes, weights = span_nodes(network, [(-1, 1)])
    assert weights @ network.predict(nodes) ** 2 == pytest.approx(np.sqrt(np.pi * 1e-4), rel=1e-7)


def test_the_simplex_rule_is_exact_for_cubics():
    shares, weights = _simplex_rule(3, 2)
    assert weights @ shares.prod(axis=1) == pytest.approx(6 / 720)
    np.testing.assert_allclose(weights @ shares**3, 6 * 6 / 720)


@pytest.mark.parametrize("dimension", [2, 3])
def test_scattered_rows_integrate_over_their_hull(dimension, rng):
    X = np.vstack(
        [rng.normal(0.2, 0.05, (60, dimension)), rng.random((30, dimension)), np.zeros(dimension), np.ones(dimension)]
    )
    X = X.clip(0, 1)
    y = np.sin(3 * X.sum(axis=1))
    rows, points = integration_rows(Samples.of(X, y)), rng.random((100_000, dimension))
    values = LinearNDInterpolator(X, y)(points)
    inside = np.isfinite(values)
    assert inside.mean() == pytest.approx(ConvexHull(X).volume, abs=0.01)
    assert 10 <= rows.weights.sum() < len(X) / 2
    expected = np.mean((values - points[:, 0])[inside] ** 2)
    assert rows.mean_square(rows.y - rows.X[:, 0]) == pytest.approx(expected, rel=0.02)


def test_spacing_weights_undo_a_cluster_in_five_dimensions(rng):
    X = np.vstack([rng.normal(0.2, 0.04, (700, 5)), rng.random((300, 5))])
    rows = integration_rows(Samples.of(X, X[:, 0]))
    assert X[:, 0].mean() < 0.31 and rows.mean == pytest.approx(0.5, abs=0.05)


def test_degenerate_rows_still_integrate(rng):
    x = np.r_[rng.random(20) ** 3, 0, 1, 1]
    plain = integration_rows(Samples.of(x, x))
    padded = integration_rows(Samples.of(np.column_stack([1e9 * x, 7 + 0 * x, 1e6 - x]), x))
    assert plain.mean == pytest.approx(0.5, abs=1e-5) == padded.mean and (padded.X[:, 1] == 7).all()
    assert len(integration_rows(Samples.of(np.ones((4, 2)), np.arange(4)))) == 4
    grid = np.array(list(itertools.product(range(4), repeat=3)), float)
    assert integration_rows(Samples.of(grid, grid[:, 1])).variance == pytest.approx(9 / 12)


@pytest.mark.parametrize(
    "model",
    [
        kw.SplineRegressor(terms=[kw.Term(0, 1)], degree=1),
        kw.RBFRegressor(n_centres=1),
        kw.TakagiSugenoRegressor(n_rules=1, consequent="constant"),
        kw.MamdaniRegressor(n_rules=1),
    ],
)
def test_the_integral_loss_undoes_uneven_sampling(model):
    x, grid = np.linspace(0, 1, 120)[:, None] ** 4, np.linspace(0, 1, 500)[:, None]
    errors = [
        np.mean(
            (
                model.set_params(loss=loss).fit(x, np.sin(9 * x[:, 0]) + 3 * x[:, 0]).predict(grid)
                - np.sin(9 * grid[:, 0])
                - 3 * grid[:, 0]
            )
            ** 2
        )
        for loss in ("squared", "integral")
    ]
    assert errors[1] < 0.97 * errors[0]


@pytest.mark.parametrize("family", [kw.SplineRegressor, kw.RBFRegressor, kw.TakagiSugenoRegressor, kw.MamdaniRegressor])
def test_the_interpolant_does_not_lead_a_search_to_fit_noise(family, rng):
    x, grid = rng.random((150, 1)), np.linspace(0.02, 0.98, 300)[:, None]
    model = family(loss="integral", n_jobs=1).fit(x, np.sin(4 * x[:, 0]) + rng.normal(0, 0.2, 150))
    # The interpolant itself is 0.16 from the truth.
    assert np.sqrt(np.mean((model.predict(grid) - np.sin(4 * grid[:, 0])) ** 2)) < 0.1


def test_a_regressor_takes_the_thesis_rules_on_a_grid_only(rng, tmp_path):
    rows = gauss_rows(FUNCTIONS["squares"], 8, 2)
    model = kw.SplineRegressor(terms=[kw.Term((0, 1), [[-1, 0.1, 1]] * 2)], degree=1, loss=kw.Integral("gauss"))
    assert psi(FUNCTIONS["squares"], model.fit(rows.X, rows.y).model_.outputs[0].network) < 4.7e-3
    model.save(tmp_path / "model.json")
    assert kw.load(tmp_path / "model.json").loss.rule == "gauss"
    with pytest.raises(DataError, match="full grid"):
        model.fit(rng.random((30, 2)), rng.random(30))
    with pytest.raises(DataError, match="Gauss-Legendre"):
        model.fit(rows.X**3, rows.y)
    with pytest.raises(SettingError, match="simpson"):
        kw.Integral("simson")


def test_measured_rows_alone_carry_no_interpolation_error(rng):
    x, grid = np.r_[0, rng.random(15) ** 3, 1][:, None], np.linspace(0, 1, 50)[:, None]
    model = kw.SplineRegressor(terms=[kw.Term(0, 0)], degree=2, loss=kw.Integral("measured")).fit(x, x[:, 0] ** 2)
    np.testing.assert_allclose(model.predict(grid), grid[:, 0] ** 2, atol=1e-6)


@pytest.mark.parametrize("n_centres", [3, 4, 5, 6, 7])
def test_a_gaussian_that_collapses_under_a_mixed_rule_is_refused(n_centres):
    with pytest.raises(DataError, match="ran away"):
        kw.RBFRegressor(n_centres=n_centres, loss=kw.Integral("trapezoid")).fit(*kw.datasets.ph())


def test_the_interpolant_follows_a_smooth_curve_across_gaps(rng):
    x = rng.random((25, 1)) ** 2
    model, grid = kw.SplineRegressor(loss="integral").fit(x, np.sin(4 * x[:, 0])), np.linspace(x.min(), x.max(), 200)
    assert np.abs(model.predict(grid[:, None]) - np.sin(4 * grid)).max() < 3e-3


def test_a_thesis_rule_finds_its_own_structure_and_refuses_a_penalty(rng):
    x = np.linspace(0, 5, 51)[:, None]
    model = kw.SplineRegressor(loss=kw.Integral("simpson"))
    assert model.fit(x, np.sin(x[:, 0]) + rng.normal(0, 0.05, 51)).score(x, np.sin(x[:, 0])) > 0.99
    with pytest.raises(SettingError, match="takes no penalty"):
        model.set_params(penalty=kw.Ridge(1.0)).fit(x, np.sin(x[:, 0]))


def test_precise_rows_are_fitted_closely_however_uneven_they_are():
    X, y = kw.datasets.ph()
    assert kw.SplineRegressor(loss="integral").fit(X, y).score(X, y) > 0.9999
