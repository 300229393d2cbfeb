import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from networks import KINDS, LEVELS, network_of, rows
from numpy.testing import assert_allclose

import knotwork as kw
from knotwork.errors import SettingError
from knotwork.explain.plots import dynamic as plots_dynamic
from knotwork.explain.plots import terms as plots_terms
from knotwork.graph.axis import Axis
from knotwork.models.columns import Column
from knotwork.models.spline import SplineNetwork, Submodel
from knotwork.models.static import Output

PRICE = r"price in $ and \bad{ $"


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.uniform(0, 1.5, 150), rng.uniform(3, 4, 150)])
    X = pd.DataFrame({"x": x, PRICE: rng.random(300), "z": rng.random(300), "wood": rng.choice(["ash", "oak"], 300)})
    y = np.sin(X.x) + 3 * (X[PRICE] - 0.5) * (X.z - 0.5) + (X.wood == "oak") + rng.normal(0, 0.05, 300)
    return X, y, kw.SplineRegressor().fit(X, y)


def test_a_curve_follows_the_truth_with_a_band_that_widens_over_a_gap(data, ax):
    X, y, model = data
    assert model.plot_term("x", X, y, ax=ax) is ax
    x, effect = ax.lines[-1].get_data()
    seen = (x < 1.5) | (x > 3)
    assert np.std((effect - np.sin(x))[seen]) < 0.03
    assert np.std(ax.lines[0].get_ydata() - np.interp(X.x, x, effect)) < 0.06
    band = pd.DataFrame(ax.collections[0].get_paths()[0].vertices).groupby(0)[1].agg(np.ptp).to_numpy()
    assert band[~seen].max() > 1.5 * np.median(band[seen])


def test_a_surface_has_its_inputs_the_right_way_round(rng, ax):
    X = pd.DataFrame(rng.random((200, 2)) * [1, 10], columns=["a", "b"])
    kw.SplineRegressor(terms=[("a", "b")], degree=1).fit(X, X.b.rename("y")).plot_term(("b", "a"), ax=ax)
    image = np.asarray(ax.images[0].get_array())
    assert (ax.get_xlabel(), ax.get_xlim()[1] > 9) == ("b", True)
    assert np.ptp(image, axis=0).max() < 0.05 < 9 < np.ptp(image[0])


def test_names_are_not_read_as_mathematics(data):
    X, y, model = data
    figure = Figure()
    drawn = model.plot_terms(X, y, axes=figure.subplots(2, 2))
    figure.savefig(io.BytesIO(), format="svg")
    assert {"x", "wood"} < {each.get_xlabel() for each in drawn}


@pytest.mark.parametrize("kind", KINDS)
def test_a_cut_through_any_family_is_its_prediction(kind, ax):
    network, (X, y) = network_of(kind), rows()
    columns = [Column(name, x.min(), x.max(), levels) for name, x, levels in zip("abc", X.T, LEVELS, strict=True)]
    subject = plots_terms.Subject(Output(Column("y", 0.0, 1.0), network), columns, X, y)
    x, values = plots_terms.plot_term(ax, subject, (0,)).lines[-1].get_data()
    assert_allclose(values, network.predict(np.column_stack([x, np.tile(subject.centre[1:], (len(x), 1))])))
    if kind == "perceptron":
        with pytest.raises(SettingError, match="no fuzzy sets"):
            plots_terms.plot_memberships(ax, subject, "a")
    else:
        curves = plots_terms.plot_memberships(Figure().add_subplot(), subject, "a").lines
        assert all(0.3 < curve.get_ydata().max() < 1 + 1e-12 for curve in curves)
        assert kind != "spline" or np.allclose(sum(curve.get_ydata() for curve in curves), 1)


def test_a_merged_cell_loses_its_wall_and_pools_its_rows(ax):
    axis = Axis(np.arange(3.0), 1)
    term = Submodel((0, 1), (axis, axis), np.zeros(9), (((0, 2), (0, 1)),))
    output, columns = (
        Output(Column("y", 0.0, 1.0), SplineNetwork(2, (term,))),
        [Column(name, 0.0, 2.0) for name in "ab"],
    )
    plots_terms.plot_grid(
        ax, plots_terms.Subject(output, columns, np.array([[0.5, 0.5], [1.5, 0.5], [1.5, 1.5]])), None
    )
    mesh, walls = ax.collections
    assert mesh.get_array().filled(0).tolist() == [[2, 2], [0, 1]]
    assert len(walls.get_segments()) == 11


def test_the_front_and_the_progress_come_from_the_search(data, ax, tmp_path):
    X, y = data[0][["x"]], data[1]
    model = kw.RBFRegressor().fit(X, y)
    assert model.plot_front(ax=ax).lines[0].get_xdata().tolist() == model.front().rules.tolist()
    assert_allclose(model.plot_front(X, y, ax=ax).lines[-2].get_ydata(), model.front().rmse)
    assert_allclose(model.plot_progress(ax=ax).lines[-1].get_ydata(), model.history_[0])
    assert_allclose(model.plot_fit(X, y, ax=ax).lines[-1].get_ydata(), y)
    model.save(tmp_path / "m.json")
    with pytest.raises(SettingError, match="came from a file"):
        kw.load(tmp_path / "m.json").plot_progress(ax=ax)


def test_a_long_signal_keeps_its_peaks(ax):
    signal = np.zeros(100_000)
    signal[[12_345, 77_777]] = 5, -3
    plots_dynamic.trace(ax, np.arange(len(signal)), signal)
    drawn = ax.lines[0].get_ydata()
    assert (len(drawn), drawn.max(), drawn.min()) == (plots_dynamic.SAMPLES, 5, -3)


def test_a_notebook_shows_the_summary_as_text(rng):
    model = kw.SplineRegressor(terms=[0])
    assert "SplineRegressor" in model._repr_mimebundle_()["text/html"]
    shown = model.fit(rng.random((50, 1)), pd.Series(rng.random(50), name="<b>"))._repr_mimebundle_()["text/html"]
    assert "RMSE" in shown and "&lt;b&gt;" in shown and "<b>" not in shown
