import ctypes

import numpy as np
import pandas as pd
import pytest
from exported import AWKWARD, KNOTS, blueprint_of, compiled
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import RegularGridInterpolator

import knotwork as kw
from knotwork.errors import LimitError, SettingError
from knotwork.export.lookup.table import tabulate
from knotwork.graph.axis import Axis
from knotwork.graph.operations import Builder, Spline


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({AWKWARD[0]: rng.uniform(0, 4, 400), "idle": rng.random(400), "=p": rng.uniform(900, 1100, 400)})
    y = np.exp(-2 * X.iloc[:, 0]) * X["=p"] / 100
    return kw.SplineRegressor(terms=[(AWKWARD[0], "=p")]).fit(X, y)


def rows_for(table, count, margin=0.0):
    low, high = np.array([axis[[0, -1]] for axis in table.axes.values()]).T
    return np.random.default_rng(1).uniform(
        low - margin * (high - low), high + margin * (high - low), (count, len(low))
    )


@pytest.mark.parametrize("dtype", ["float", "int16"])
def test_the_worst_error_is_not_beaten_by_random_points(model, dtype):
    table = model.to_table((12, 5), dtype=dtype)
    rows = rows_for(table, 100_000)
    error = np.abs(table(rows) - model.predict(np.insert(rows, 1, 0.5, axis=1))).max()
    assert 0.9 * table.worst_error < error <= 1.002 * table.worst_error
    assert table.values.shape == (12, 5)
    assert table.n_bytes == (12 + 5 + 60) * {"float": 4, "int16": 2}[dtype]
    assert f"{table.n_bytes} bytes" in str(table)


def test_placed_breakpoints_beat_even_ones(model):
    placed = model.to_table((12, 5))
    even = model.to_table(axes={name: np.linspace(axis[0], axis[-1], len(axis)) for name, axis in placed.axes.items()})
    assert placed.worst_error < even.worst_error / 3


def test_a_broken_line_is_tabulated_at_its_knots(rng):
    builder = Builder(1)
    knots = KNOTS + np.array([0, 0.0123, 0.0456, 0.0789, 0])
    table = tabulate(blueprint_of(builder.graph(builder.add(Spline((0,), (Axis(knots, 1),), rng.normal(size=5))))), 5)
    assert_allclose(table.axes["x0"], knots, rtol=1e-6)
    assert table.worst_error < 1e-5


def test_the_csv_and_the_float_c_agree_with_scipy(model, tmp_path):
    table = model.to_table(7)
    written = pd.read_csv(table.export(tmp_path / "t.csv")[0])
    assert written.columns[1] == "'=p"
    axes = [np.unique(written.iloc[:, at]) for at in range(2)]
    reference = RegularGridInterpolator(axes, written.iloc[:, 2].to_numpy().reshape(7, 7))
    rows = rows_for(table, 300, margin=0.3).astype(np.float32)
    truth = reference(np.clip(rows, [axis[0] for axis in axes], [axis[-1] for axis in axes]))
    lookup = compiled(table.export(tmp_path / "t.c")[0]).t_lookup
    lookup.restype = ctypes.c_float
    assert_allclose([lookup(row.ctypes) for row in rows], truth, atol=3e-6)
    assert_allclose(table(rows), truth, atol=1e-12)


def test_the_integer_c_agrees_to_the_bit_without_overflow(model, tmp_path):
    table = model.to_table((9, 2), dtype="int16")
    source = table.export(tmp_path / "t.c")[0]
    assert "float" not in source.read_text()
    lookup = compiled(source, "-ftrapv").t_lookup
    lookup.restype = ctypes.c_int16
    rows = rows_for(table, 2000, margin=0.1)
    codes = np.column_stack([scale.encode(x) for scale, x in zip(table.scales, rows.T, strict=False)]).astype(np.int16)
    assert_array_equal(table.scales[-1].decode(np.array([lookup(row.ctypes) for row in codes])), table(rows))


def test_a_category_gets_one_breakpoint_for_each_level(rng):
    X = pd.DataFrame({"x": rng.random(200), "wood": rng.choice(["ash", "elm", "oak"], 200)})
    fitted = kw.SplineRegressor(terms=["x", "wood"]).fit(X, X.x + (X.wood == "elm"))
    table = fitted.to_table(8, dtype="int16")
    assert table.axes["wood"].tolist() == [0, 1, 2]
    assert table.worst_error < 1e-3


def test_bad_requests_are_refused(model):
    for options in ({"shape": 1}, {"shape": (3, 3, 3)}, {"axes": {"=p": [2, 1]}}, {"dtype": "int8"}, {"output": "z"}):
        with pytest.raises(SettingError):
            model.to_table(**options)
    with pytest.raises(LimitError, match="values in a lookup table"):
        model.to_table(4000)
