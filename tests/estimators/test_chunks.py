import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster

import knotwork as kw
from knotwork.errors import DataError, SettingError
from knotwork.estimators.regressors import chunks


@pytest.fixture
def table(tmp_path, rng, monkeypatch):
    monkeypatch.setattr(chunks, "SAMPLE_ROWS", 21_000)
    frame = pd.DataFrame({"x": np.linspace(0, 1, 60_000), "kind": rng.choice(["a", "b"], 60_000)})
    frame.loc[41_234, "kind"] = "rare"
    frame["y"] = np.sin(5 * frame.x) + (frame.kind == "a") + rng.normal(0, 0.1, 60_000)
    frame.loc[[5, 59_000], "y"] = np.nan
    frame.to_parquet(tmp_path / "table.parquet", row_group_size=2500)
    return frame.dropna(), kw.ParquetChunks(tmp_path / "table.parquet")


def test_sums_over_chunks_give_the_fit_in_memory_here_and_on_a_cluster(table):
    frame, source = table
    model = kw.SplineRegressor(terms=[kw.Term("x", knots=6), "kind"], penalty=None)
    expected = model.fit(frame[["x", "kind"]], frame.y).predict(frame)
    local = model.fit(source, "y").predict(frame)
    np.testing.assert_allclose(local, expected, atol=1e-8)
    assert "2 incomplete rows" in model.summary() and "all 59,998 rows" in model.summary()
    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    with LocalCluster(n_workers=1, processes=False, **loopback) as cluster:
        np.testing.assert_array_equal(model.fit(source, "y", scheduler=cluster.scheduler_address).predict(frame), local)


def test_the_automatic_search_takes_its_weights_from_all_rows(table):
    frame, source = table
    errors = kw.SplineRegressor().fit(source, "y").predict(frame) - frame.y
    assert errors.std() < 0.101
    assert abs(errors.mean()) < 1e-9


def test_what_chunks_cannot_do_is_refused(table):
    with pytest.raises(SettingError, match="by chunks"):
        kw.SplineRegressor(loss="robust").fit(table[1], "y")
    with pytest.raises(DataError, match="one at a time"):
        kw.SplineRegressor(terms=["x"]).fit(table[0][["x"]], table[0].y).predict(table[1])
