"""The searches see the same numbers in any units, and hand back networks in the user's."""

import numpy as np
import pytest

import knotwork as kw
from knotwork.models.coding import Coding
from knotwork.models.takagi_sugeno import TakagiSugenoNetwork
from knotwork.search.families.grid import SHAPES, grid
from knotwork.search.families.restore import restored
from knotwork.search.standard import standardised
from knotwork.search.task import Task
from knotwork.training.samples import Samples

FAMILIES = [kw.MamdaniRegressor, kw.RBFRegressor, kw.TakagiSugenoRegressor, kw.MLPRegressor]


def seen(table):
    rows = standardised(Task.of(Samples.of(table[:, :-1], table[:, -1])), 1_000).samples
    return np.column_stack([rows.X, rows.y])


def test_a_change_of_units_changes_no_bit(rng):
    table = np.column_stack([rng.normal(size=60), np.linspace(0, 1, 60), rng.integers(0, 5, 60), rng.random(60)])
    np.testing.assert_allclose(seen(table), (table - table.min(axis=0)) / np.ptp(table, axis=0), atol=1e-6)
    for moved in (table * [1e9, 1e-9, 7e-3, 1e9], table + 1e6 * table.std(axis=0)):
        np.testing.assert_array_equal(seen(moved), seen(table))


def test_rounding_keeps_the_finest_decade_apart(rng):
    table = np.column_stack([10 ** rng.uniform(-4, 4, 200), rng.random(200)])
    np.testing.assert_allclose(seen(table)[:, 0] * np.ptp(table[:, 0]) + table[:, 0].min(), table[:, 0], rtol=1e-3)
    np.testing.assert_array_equal(seen(table * 1e-9), seen(table))


@pytest.mark.parametrize("shape", SHAPES)
def test_a_restored_grid_is_the_same_function(shape, rng):
    rows = Samples.of(rng.random((50, 2)) * [30, 1e-4] - [7, 1], 5 + 3 * rng.random(50))
    task = standardised(Task.of(rows), 50)
    premises, box = grid({0: 3, 1: 2}, shape, task.columns)[0], np.array([[0.0, 0], [1, 1]])
    network = TakagiSugenoNetwork.blank(2, premises, Coding.numeric([0, 1], 0.5, 0.3), box=box)
    network = network.with_linear(rng.normal(size=18))
    expected = rows.y.min() + np.ptp(rows.y) * network.predict(task.units.standard(rows).X)
    np.testing.assert_allclose(restored(network, task.units).predict(rows.X), expected, atol=1e-8)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_scale_of_an_input_that_spans_decades_does_not_matter(family, rng):
    x = 10 ** rng.uniform(-3, 3, (80, 1))
    y = np.sin(1.5 * np.log10(x[:, 0])) + rng.normal(0, 0.03, 80)
    plain, scaled = (family().fit(x * scale, y).predict(x * scale) for scale in (1, 1e-9))
    np.testing.assert_allclose(scaled, plain, rtol=0, atol=1e-6 * y.std())


def test_knowledge_follows_the_units(rng):
    x = rng.random((60, 1))
    y = np.sin(5 * x[:, 0]) + rng.normal(0, 0.03, 60)

    def fitted(gain, offset):
        facts = [kw.Value({0: gain * 0.5}, offset + 0.6), kw.Slope({0: gain * 0.1}, 0, 4.4 / gain)]
        return kw.RBFRegressor(knowledge=facts).fit(gain * x, y + offset).predict(gain * x) - offset

    np.testing.assert_allclose(fitted(1e9, 1e6 * y.std()), fitted(1, 0), rtol=0, atol=1e-6 * y.std())


def test_a_rare_regime_reaches_the_search(rng):
    flag = np.arange(20_000) < 10
    task = standardised(Task.of(Samples.of(np.column_stack([rng.random(20_000), flag]), rng.random(20_000))), 2_000)
    assert task.samples.X[:, 1].sum() == task.more_rows(5_000, 1.0).X[:, 1].sum() == 10
