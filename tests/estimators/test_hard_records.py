"""Records as plant tests really give them: one step, a drift, a load, or a controller holding an unstable plant."""

import numpy as np
import pytest
from scipy.signal import cont2discrete, lfilter

import knotwork as kw
from benchmarks.gate.suites import case_of


def steps(rng, rows, hold):
    return np.repeat(rng.uniform(-1, 1, rows), rng.integers(hold // 2, 2 * hold, rows))[:rows]


def lag(u, pole=0.85, delay=3):
    return lfilter([0] * delay + [1 - pole], [1, -pole], u)


def loaded(seed, rows):
    rng = np.random.default_rng(seed)
    u = steps(rng, rows, 12)
    y = lag(u) + rng.normal(0, 0.02, rows)
    return rng, u, y + 0.4 * lag(np.arange(rows) > rng.integers(rows // 4, 3 * rows // 4), 0.8, 1)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_one_early_step_gives_the_gain(seed):
    u = (np.arange(120) >= 3) * 1.0
    y = 2 * lag(u, 0.9, 4) + np.random.default_rng(seed).normal(0, 0.02, 120)
    assert kw.identify(u, y, n_jobs=1).step_response().gain == pytest.approx(2, rel=0.05)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("row", "drift"), [(50, 0.25), (50, -0.25), (90, 0.25), (90, -0.25)])
def test_a_steady_drift_under_one_step_is_no_part_of_the_response(row, drift, seed):
    u, noise = (np.arange(300) >= row) * 1.0, np.random.default_rng(seed).normal(0, 0.02, 300)
    plant = kw.identify(u, lag(lag(u, 0.95), 0.88) + np.linspace(0, drift, 300) + noise, n_jobs=1)
    response = plant.transfer_function()
    assert abs(response.gain - 1) < 3 * response.standard_errors["gain"] < 0.08
    assert np.abs(response.poles).min() > 1 / 30
    assert "drifting" in plant.summary()


@pytest.mark.parametrize("seed", range(3))
def test_a_slow_tail_is_no_drift(seed):
    u, noise = (np.arange(500) >= 60) * 1.0, np.random.default_rng(seed).normal(0, 0.01, 500)
    response = kw.identify(u, 0.7 * lag(u, 0.9) + 0.3 * lag(u, 0.993) + noise, n_jobs=1).transfer_function()
    assert response.gain == pytest.approx(1, rel=0.02)


def test_a_prediction_follows_a_steady_drift(rng):
    u = steps(rng, 600, 12)
    y = lag(u) + np.linspace(0, 2, 600) + rng.normal(0, 0.02, 600)
    plant = kw.identify(u[:400], y[:400], n_jobs=1)
    assert np.sqrt(np.mean((plant.predict(u, y) - y)[400:] ** 2)) < 0.03


@pytest.mark.parametrize("seed", [2, 16])
def test_weak_inputs_that_matter_together_are_kept(seed):
    case = case_of("routine", seed)
    u, y, _ = case.frames(case.train)
    plant = kw.identify(u, y, dt=case.units.dt, n_jobs=1)
    pruned = kw.identify(u, y, dt=case.units.dt, form="process", n_jobs=1)
    u, _, clean = case.frames(case.test)
    errors = [np.std((each.simulate(u, y_init=clean[:50]) - clean).to_numpy()) for each in (plant, pruned)]
    assert errors[0] < 0.8 * errors[1]


def test_a_stretch_after_a_gap_need_not_start_at_rest(rng):
    u = np.repeat(rng.uniform(0, 1, 30), 10)
    y = 2 * lag(u, 0.8, 1) + rng.normal(0, 0.002, 300)
    u[np.r_[50:70, 100:120, 200:235]] = np.nan
    assert kw.identify(u, y, form="linear", n_states=1).step_response().gain == pytest.approx(2, rel=0.01)


@pytest.mark.parametrize("seed", [0, 1])
def test_a_drifting_sensor_makes_no_integrator(seed):
    rng = np.random.default_rng(seed)
    u = steps(rng, 250, 12)
    plant = kw.identify(u, lag(u) + rng.normal(0, 0.02, 250) + 0.002 * np.arange(250), n_jobs=1)
    assert plant.step_response().gain == pytest.approx(1, rel=0.03)
    assert np.abs(plant.linearize().poles).max() < 0.9


def test_a_load_is_modelled_beside_the_plant():
    plant = kw.identify(*loaded(1, 400)[1:], n_jobs=1)
    assert plant.step_response().gain == pytest.approx(1, rel=0.05) and plant.structure == "linear"


@pytest.mark.parametrize("seed", range(4))
def test_a_model_that_learnt_a_load_stays_bounded_from_any_measured_start(seed):
    rng, u, y = loaded(seed, 300)
    plant = kw.identify(u, y, n_jobs=1)
    for _ in range(6):
        fresh = steps(rng, 600, 25)
        measured = lag(fresh) + rng.normal(0, 0.02, 600)
        assert np.abs(plant.simulate(fresh, y_init=measured[:30])).max() < 5
        assert np.abs(plant.predict(fresh, measured)).max() < 5


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("pole", [1.02, 1.05, 1.2])
def test_an_unstable_pole_is_found_under_its_controller(pole):
    rng, state, rows = np.random.default_rng(0), 0.0, []
    for setpoint in steps(rng, 300, 20):
        measured = state + rng.normal(0, 0.005)
        rows.append((2.5 * (setpoint - measured), measured))
        state = pole * state + 0.2 * rows[-1][0]
    plant = kw.identify(*np.transpose(rows), n_jobs=1)
    assert np.abs(plant.linearize().poles).max() == pytest.approx(pole, abs=0.003)


def test_a_product_of_two_input_values_needs_a_general_form():
    def truth(u):
        return lfilter([0, 0.4], [1, -0.6], u + 0.5 * u * np.append(0, u[:-1]))

    rng = np.random.default_rng(0)
    u, fresh = steps(rng, 400, 3), steps(rng, 400, 3)
    plant = kw.identify(u, truth(u) + rng.normal(0, 0.01, 400), effort=0.5, n_jobs=1)
    assert plant.structure in ("narx", "state_space")
    assert np.abs(plant.simulate(fresh, y_init=truth(fresh)[:20]) - truth(fresh)).mean() < 0.01


def test_an_input_that_moves_only_late_in_a_long_record_gets_its_own_lag():
    rng = np.random.default_rng(1)
    u = np.column_stack([steps(rng, 40_000, 20), 0.3 * steps(rng, 40_000, 20)])
    u[:39_000, 1], u[39_000:, 0] = 0, u[39_000:, 0] / 3
    y = lag(u[:, 0], 0.7, 1) + lag(u[:, 1], 0.95, 8)
    plant = kw.identify(u, y + rng.normal(0, 0.01, len(y)), form="linear")
    assert np.abs(plant.simulate(u, y_init=y[:30]) - y).max() < 0.03


def one_step(numerator, denominator, seed, dead_time=5):
    """A step of 5 after 30 rows, with noise of 0.2."""
    u, (above, below, _) = np.repeat([0.0, 5.0], [30, 270]), cont2discrete((numerator, denominator), 1.0)
    y = lfilter(np.append(np.zeros(dead_time), above), below, u)
    return 40 + u, 50 + y + np.random.default_rng(seed).normal(0, 0.2, 300)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("numerator", "denominator"),
    [([85, 2], [400, 85, 1]), ([160, 2], [300, 40, 1]), ([-40, 2], [200, 30, 1]), ([2], [100, 1, 1])],
    ids=["slow tail", "overshoot", "inverse response", "resonance"],
)
def test_one_step_shows_second_order_dynamics(numerator, denominator, seed):
    found, s = kw.identify(*one_step(numerator, denominator, seed)).transfer_function(), np.array([0, 0.02j, 0.05j])
    truth = np.polyval(numerator, s) / np.polyval(denominator, s) * np.exp(-5 * s)
    assert found(s) == pytest.approx(truth, rel=0.05)


def test_one_step_shows_an_integrator_with_an_inverse_response():
    found = kw.identify(*one_step([-0.8, 0.02], [10, 1, 0], 0)).transfer_function()
    assert found.integrators == 1 and found.rate_gain == pytest.approx(0.02, rel=0.1)


def test_a_dead_time_may_take_up_half_of_the_record():
    assert kw.identify(*one_step([2], [20, 1], 0, 150)).transfer_function().dead_time == pytest.approx(150, abs=1)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("coarsen", [lambda y: y[np.arange(300) // 10 * 10], lambda y: 2 * np.round(y / 2)])
def test_a_staircase_output_gives_the_whole_gain(coarsen, seed):
    u, y = one_step([2], [20, 1], seed)
    assert kw.identify(u, coarsen(y)).transfer_function().gain == pytest.approx(2, rel=0.12)


@pytest.mark.parametrize("seed", range(3))
def test_a_jump_of_the_sensor_is_not_taken_for_a_response(seed):
    rng = np.random.default_rng(seed)
    u = steps(rng, 600, 12)
    plant = kw.identify(u, lag(u) + rng.normal(0, 0.02, 600) + 3 * (np.arange(600) > 300))
    assert plant.structure == "linear" and plant.transfer_function().gain == pytest.approx(1, rel=0.03)


@pytest.mark.parametrize("seed", range(3))
def test_a_late_upset_is_not_taken_for_the_response_to_a_step(seed):
    u, y = one_step([2], [20, 1], seed)
    found = kw.identify(u, y - 3 * (np.arange(300) > 200)).transfer_function()
    assert found.gain == pytest.approx(2, rel=0.25) and found.dead_time < 10


@pytest.mark.parametrize("seed", range(3))
def test_noise_on_a_logged_step_gives_the_input_no_curve(seed):
    u, y = one_step([2], [20, 1], seed)
    plant = kw.identify(u + np.random.default_rng(seed + 10).normal(0, 0.05, 300), y)
    assert plant.structure == "linear" and plant.transfer_function().gain == pytest.approx(2, rel=0.05)


def test_a_dead_time_of_hundreds_of_samples_is_found(rng):
    u = steps(rng, 3000, 60)
    found = kw.identify(u, lag(u, 0.95, 500) + rng.normal(0, 0.02, 3000)).transfer_function()
    assert found.dead_time == pytest.approx(499, abs=1) and found.gain == pytest.approx(1, rel=0.03)


def test_an_analyser_that_holds_its_value_gives_the_plant_behind_it(rng):
    u = steps(rng, 1200, 40)
    y = lag(u, 0.95, 4) + rng.normal(0, 0.01, 1200)
    plant = kw.identify(u, y[np.arange(1200) // 8 * 8])
    assert plant.structure == "linear" and np.abs(plant.simulate(u) - y)[100:].max() < 0.05


def test_one_stray_input_value_is_taken_as_missing(rng):
    u = steps(rng, 600, 25)
    y = lag(u) + rng.normal(0, 0.02, 600)
    u[310] = 500
    plant = kw.identify(u, y)
    assert plant.transfer_function().gain == pytest.approx(1, rel=0.03)
    assert "stray value 500" in plant.summary()


def test_proportional_control_at_one_setpoint_gets_a_note(rng):
    y = lag(rng.normal(size=400))
    assert "inverse of that controller" in kw.identify(-2 * y, y).summary()


@pytest.mark.parametrize("seed", range(4))
def test_a_spike_in_an_idle_input_is_not_the_cause_of_a_much_later_one_in_the_output(seed):
    rng = np.random.default_rng(seed)
    u, idle = steps(rng, 1200, 40), rng.normal(size=1200) + 25 * (np.arange(1200) == 40)
    y = lag(u) + rng.normal(0, 0.03, 1200) + (np.arange(1200) == 600)
    plant = kw.identify(np.column_stack([u, idle]), y, form="process")
    assert np.ptp(plant.simulate(np.column_stack([u, idle])) - plant.simulate(np.column_stack([u, 0 * idle]))) < 0.01


@pytest.mark.parametrize("seed", range(3))
def test_a_steady_drift_without_noise_leaves_the_exact_plant(seed):
    u = steps(np.random.default_rng(seed), 600, 10)
    found = kw.identify(u, lag(u) + np.linspace(0, 1, 600), n_jobs=1).transfer_function()
    assert found.gain == pytest.approx(1, rel=1e-3) and len(found.poles) == 1


@pytest.mark.parametrize("seed", range(3))
def test_a_steady_drift_does_not_hide_a_curve(seed):
    rng = np.random.default_rng(seed)
    u = steps(rng, 600, 10)
    plant = kw.identify(u, lag(u + u * u) + np.linspace(0, 1, 600) + rng.normal(0, 0.05, 600), n_jobs=1)
    assert plant.structure == "hammerstein"
    assert plant.transfer_function(0.5).gain == pytest.approx(2, rel=0.1)


@pytest.mark.parametrize("drift", [0.25, -0.25])
def test_a_grey_box_and_a_refit_allow_for_a_steady_drift(drift, rng):
    u, noise = (np.arange(300) >= 70) * 1.0, rng.normal(0, 0.02, (2, 300))
    y = lag(u, 0.95, 1) + np.linspace(0, drift, 300) + noise[0]
    grey = kw.identify(u, y, equations="der(y) = (K * u + c - y) / T", dt=1, n_jobs=1)
    refitted = kw.identify(u, 1.4 * lag(u, 0.95, 1) + noise[1], n_jobs=1).refit(u, y)
    assert [each.transfer_function().gain for each in (grey, refitted)] == pytest.approx([1, 1], rel=0.025)


@pytest.mark.parametrize("seed", range(6))
def test_an_output_that_warms_up_by_itself_has_no_effect_of_the_input(seed):
    rng = np.random.default_rng(seed)
    y = 1 - np.exp(-np.arange(600) / 200) + rng.normal(0, 0.02, 600)
    assert kw.identify(steps(rng, 600, 15), y, n_jobs=1).structure == "no_effect"


def test_two_inputs_that_move_much_alike_both_keep_their_gains():
    rng = np.random.default_rng(0)
    shared, *own = (rng.uniform(-1, 1, 60).repeat(10) for _ in range(3))
    u = shared[:, None] + 0.2 * np.transpose(own)
    plant = kw.identify(u, lag(u.sum(axis=1), 0.88, 1) + rng.normal(0, 0.1, 600), n_jobs=1)
    assert np.ravel(plant.step_response().gain) == pytest.approx([1, 1], rel=0.25)


def test_a_last_fit_that_runs_away_is_not_returned_for_a_form_that_was_asked_for(monkeypatch, rng):
    def unstable(candidate, *_):
        matrix = candidate.form.matrix.copy()
        matrix[0] = 1.01 * np.eye(matrix.shape[1])[0]
        return candidate.having(candidate.form.replace(matrix=matrix))

    monkeypatch.setattr("knotwork.dynamics.select.final.on_rows", unstable)
    u = steps(rng, 300, 10)
    y = np.tanh(2 * lag(u)) + rng.normal(0, 0.02, 300)
    plant = kw.identify(u, y, form="state_space", effort=0.2, n_jobs=1)
    assert plant.structure == "state_space" and np.abs(plant.simulate(steps(rng, 3000, 10))).max() < 3
