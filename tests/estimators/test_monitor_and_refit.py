"""A model against later records: whether it still fits, and its update."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import small_plants
from loop_plants import column, column_record, identified, lag, record, resampled
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import knotwork as kw
from knotwork.errors import DataError, SettingError, SimulationError

LATER = np.arange(800) >= 400


@pytest.mark.parametrize("kind", ["linear", "hammerstein", "backlash", "feedback", "no_effect"])
def test_an_unchanged_plant_raises_no_alarm(kind):
    verdicts = [identified(kind).monitor(*record(kind, seed)[:2]) for seed in range(1, 5)]
    assert all(each.fits and each.since is None for each in verdicts) and "still fits" in str(verdicts[0])


@pytest.mark.parametrize(("cause", "size"), [("offset", 0.1), ("gain", -0.2), ("dynamics", None), ("noise", 5)])
def test_a_change_is_dated_and_named(cause, size):
    u, y, clean = record("linear", 1)
    change = {
        "offset": 0.1,
        "gain": -0.2 * (clean - 5),
        "dynamics": 2 * (lag(u, 14) - lag(u)),
        "noise": 4 * (y - clean),
    }
    verdict = identified("linear").monitor(u, y + LATER * change[cause])
    assert not verdict.fits and verdict.cause == cause and abs(verdict.since - 400) < 15
    assert size is None or verdict.size == pytest.approx(size, rel=0.15)


@pytest.mark.parametrize(("time", "delay"), [(10, 10), (5, 3), (3, 12)])
def test_a_large_misfit_does_not_hide_itself(time, delay):
    for seed in range(1, 4):
        u, y, _ = record("linear", seed)
        assert identified("linear").monitor(u, y + 2 * (lag(u, time, delay) - lag(u))).cause == "dynamics"


def test_a_wild_row_is_no_change_and_hides_none():
    (u, y, clean), wild = record("linear", 1), 50 * (np.arange(800) == 600)
    verdict = identified("linear").monitor(u, y + wild - 0.25 * LATER * (clean - 5))
    assert verdict.cause == "gain" and verdict.size == pytest.approx(-0.25, abs=0.02)
    assert identified("linear").monitor(u, y + wild).fits


def test_an_offset_that_comes_and_goes_is_found():
    (u, y, _), rows = record("linear", 1), np.arange(800)
    found = identified("linear").monitor(u, y + 0.3 * (rows // 150 == 2)).worst
    assert (found.cause, found.since, found.until) == ("offset", 300, 449) and abs(found.size - 0.3) < 0.03
    assert "from row 300 to row 449" in str(found)
    assert not identified("linear").monitor(u, y + 0.3 * (rows // 60 % 2)).fits


@pytest.mark.parametrize(("stop", "is_steady"), [(800, False), (800, True), (600, False)])
def test_a_stuck_transmitter_is_named_and_not_refitted_to(stop, is_steady):
    u, y, _ = record("linear", 1)
    y[505:stop], u[505:] = y[505], u[505] if is_steady else u[505:]
    found = identified("linear").monitor(u, y).worst
    assert (found.cause, found.since, found.size) == ("stuck", 505, stop - 505)
    assert found.until == (None if stop == 800 else stop - 1)
    assert identified("linear").refit(u, y).transfer_function().gain == pytest.approx(2, rel=0.01)


def test_a_logger_that_froze_for_a_while_is_mentioned():
    u, y, _ = record("linear", 1)
    u[305:400], y[305:400] = u[305], y[305]
    verdict = identified("linear").monitor(u, y)
    assert verdict.fits and "95 rows in which every signal was frozen" in str(verdict)


def test_the_date_is_the_callers_across_gaps_and_rare_measurements():
    u, y, _ = record("linear", 1)
    times = pd.date_range("2025-03-01", periods=800, freq="2s")
    frame = pd.DataFrame({"u": u, "y": np.where(np.arange(800) % 10, np.nan, y + LATER)}, times).drop(times[100:200])
    for plant in (identified("linear"), resampled()):
        verdict = plant.monitor(frame.u, frame.y)
        assert verdict.cause == "offset" and abs(verdict.since - times[400]) <= pd.Timedelta("24s")
    several = identified("linear").monitor([u, u], [y, y + LATER]).findings["y"]
    assert (several.experiment, several.row) == (1, 400)
    with pytest.raises(DataError, match="usable values"):
        identified("linear").monitor(u[:5], y[:5])


def test_the_output_and_the_input_of_a_changed_gain_are_named():
    u, y = column_record(1)
    top, bottom = (
        column().monitor(u, y.assign(bottom=y.bottom + 0.3 * LATER * lag(u.steam.to_numpy(), 6, 2))).findings.values()
    )
    assert top.fits and (bottom.cause, bottom.input) == ("gain", "steam") and "+30%" in str(bottom)


@pytest.mark.parametrize("kind", ["linear", "hammerstein", "backlash", "feedback", "no_effect"])
def test_a_refit_follows_a_change_and_keeps_the_structure(kind, tmp_path):
    old, (u, y, _), (fresh, _, truth) = identified(kind), record(kind, 1), record(kind, 2)
    old.refit(u, 1.2 * y).save(tmp_path / "new.json")
    new = kw.load(tmp_path / "new.json")
    assert new.structure == old.structure and new.model_.form.n_trainable == old.model_.form.n_trainable
    assert np.sqrt(np.mean((new.simulate(fresh) - 1.2 * truth)[50:] ** 2)) < 0.012
    assert new.model_.scores[0][0].rmse == pytest.approx(0.012, rel=0.15)
    assert new.model_.noise_model.deviations == pytest.approx(0.012, rel=0.15)
    assert new.monitor(fresh, 1.2 * record(kind, 2)[1]).fits and not old.monitor(u, 1.2 * y).fits


@pytest.mark.parametrize("form", small_plants.SETTINGS)
def test_every_form_can_be_monitored_and_refitted(form):
    old, (u, y), (fresh, measured) = small_plants.plant_of(form), small_plants.record(1), small_plants.record(2)
    errors = [np.std(plant.simulate(fresh) - 1.5 * measured) for plant in (old, old.refit(u, 1.5 * y))]
    assert errors[1] < 1.2 * 1.5 * np.std(old.simulate(fresh) - measured) < errors[0]
    assert old.monitor(u, y).fits and not old.monitor(u, 1.5 * y).fits


@pytest.mark.parametrize("name", ["grey_box", "hidden_states", "linear", "narx", "resampled"])
def test_a_model_of_format_1_can_be_watched_and_updated(name, rng, capfd):
    old = kw.load(Path(__file__).parents[1] / "storage" / "version_1" / f"{name}.json")
    u = rng.uniform(-0.8, 0.8, 40).repeat(10)
    y = old.simulate(u) + rng.normal(0, 0.01, 400) + 0.5
    sensor = old.stepper(u[0])
    estimates = [sensor.step(*row) for row in zip(u, y, strict=True)]
    for run in (estimates, old.refit(u, y).simulate(u)):
        assert np.abs(run - y)[100:].mean() < 0.15
    assert not old.monitor(u, y).fits and capfd.readouterr() == ("", "")


def test_a_time_series_is_watched_through_its_predictor(rng):
    y = lfilter([1], [1, -1.2, 0.5], rng.normal(size=1_600))
    series = kw.identify(None, y[:800], form="linear")
    verdict = series.monitor(None, y[800:] + 5 * LATER)
    assert series.monitor(None, y[800:]).fits and verdict.cause == "offset" and abs(verdict.size - 5) < 0.6


def test_a_full_leak_pools_the_records_and_a_new_dead_time_is_found():
    old, records = identified("linear"), [record("linear", seed)[:2] for seed in (0, 1)]
    both = kw.identify(*map(list, zip(*records, strict=True)), dt=2.0).transfer_function()
    pooled = old.refit(*records[1], leak=1).transfer_function()
    assert abs(pooled.gain - both.gain) < both.standard_errors["gain"]
    assert pooled.standard_errors["gain"] == pytest.approx(both.standard_errors["gain"], rel=0.25)
    u, y, clean = record("linear", 1)
    assert old.refit(u, y - clean + 5 + 2 * lag(u, 10, 6)).transfer_function().dead_time == pytest.approx(12, abs=0.3)
    with pytest.raises(SettingError, match="leak"):
        old.refit(u, y, leak=-1)


def test_what_the_new_rows_do_not_show_stays_as_it_was(rng):
    old = identified("linear")
    new = old.refit(np.full(300, 0.5), 6.3 + rng.normal(0, 0.01, 300))
    assert new.steady_state(0.5).output == pytest.approx(6.3, abs=0.01)
    assert_allclose(new.transfer_function().time_constants, old.transfer_function().time_constants, rtol=0.1)


def test_a_step_on_the_second_row_and_a_resampled_plant_are_refitted(rng):
    u = 1.0 * (np.arange(200) > 0)
    new = identified("linear").refit(u, 5.2 + 2.6 * lag(u) + rng.normal(0, 0.01, 200))
    assert new.transfer_function().gain == pytest.approx(2.6, rel=0.02)
    u, y, _ = record("linear", 1)
    new = resampled().refit(u, 1.2 * y)
    assert new.working_dt == 8 and new.transfer_function().gain == pytest.approx(2.4, rel=0.03)


def test_a_refit_keeps_the_knowledge_and_updates_a_grey_boxs_parameters():
    (u, y, _), (later, measured, _) = record("linear"), record("linear", 1)
    new = kw.identify(u, y, form="process", knowledge=[kw.SteadyState(0.0, 5.0)]).refit(later, measured + 0.02)
    assert new.steady_state(0.0).output == pytest.approx(5, abs=1e-6)
    grey = kw.identify(u, y, equations="y[n] = a * y[n-1] + b * u[n-4] + c")
    new = grey.refit(later, 1.2 * measured)
    assert new.parameters["b"] == pytest.approx(1.2 * 2 * (1 - np.exp(-0.1)), rel=0.01)
    assert 0 < new.standard_errors["b"] < 0.002


@pytest.mark.parametrize(
    "settings",
    [
        {"form": "scheduled"},
        {"equations": "y[n] = a * y[n-1] + f(u[n-4])", "knowledge": [kw.Increasing("f")]},
        {"regressor": kw.RBFRegressor(n_centres=6), "lags": {"y": 1, "u": [4]}},
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_a_refit_of_an_unchanged_plant_does_no_harm(settings):
    old, (u, _, truth) = kw.identify(*record("hammerstein", rows=400)[:2], **settings), record("hammerstein", 2)
    errors = [np.std(each.simulate(u) - truth) for each in (old, old.refit(*record("hammerstein", 1)[:2]))]
    assert errors[1] < max(errors[0], 0.002)


def test_a_refit_that_diverges_on_hard_inputs_is_refused(monkeypatch):
    rng = np.random.default_rng(0)
    u = rng.uniform(-1, 1, 30).repeat(10)
    y = np.tanh(2 * lfilter([0, 0.2], [1, -0.8], u)) + rng.normal(0, 0.02, 300)
    plant = kw.identify(u, y, form="state_space", effort=0.2, n_jobs=1)
    assert np.std((plant.refit(u, 1.2 * y).simulate(u) - 1.2 * y)[50:]) < 0.04

    def unstable(refit):
        fit = replace(refit.replay.fit, objective=refit).with_noise(0)
        matrix = fit.form.matrix.copy()
        matrix[0] = 1.01 * np.eye(matrix.shape[1])[0]
        return fit.having(fit.form.replace(matrix=matrix))

    monkeypatch.setattr("knotwork.dynamics.analysis.refit.Refit.trained", unstable)
    with pytest.raises(SimulationError, match="diverges on hard inputs"):
        plant.refit(u, 1.2 * y)
