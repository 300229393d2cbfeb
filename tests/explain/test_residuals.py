import numpy as np
import pytest
from residual_trials import least_squares_errors, verdicts

from knotwork.errors import DataError, SettingError
from knotwork.explain.plants.residuals import residual_tests


@pytest.mark.parametrize("noise", ["normal", "heavy"])
def test_a_true_model_passes_on_nine_seeds_in_ten(noise):
    assert sum(each.passed for each in verdicts(100, noise=noise)) >= 90


@pytest.mark.parametrize("missing", ["y2", "u2", "square"])
def test_a_missing_term_is_flagged_on_nine_seeds_in_ten(missing):
    assert sum(not each.passed for each in verdicts(100, missing=missing)) >= 90


def test_the_verdict_names_the_cause():
    assert "Error of y with u squared" in str(found := verdicts(1, missing="square")[0])
    assert "at lag 1" in str(found) and "A nonlinear effect of u is missing" in str(found)
    assert "look like noise" in str(verdicts(1)[0])


def test_a_strong_correlation_does_not_widen_its_own_band(rng):
    u, noise = rng.normal(size=(2, 200, 1))
    found = residual_tests([(u, u, u**2 - 1 + 0.1 * noise)], ["u"], ["y"])
    squared = next(each for each in found.correlations if each.name == "Error of y with u squared")
    assert squared.values[0] > 3 * squared.band[0]


def test_correlations_match_numpy_and_ignore_units():
    u, y, errors = least_squares_errors(0, missing="u2")
    plain = residual_tests([(u, y, errors)], ["u"], ["y"]).correlations
    with_input = next(each for each in plain if each.name == "Error of y with u")
    assert with_input.values[2] == pytest.approx(np.corrcoef(errors[2:, 0], u[:-2, 0])[0, 1], abs=0.005)
    scaled = residual_tests([(1e-9 * u + 1e-3, 1e9 * y + 1e15, 1e9 * errors)], ["u"], ["y"]).correlations
    for before, after in zip(plain, scaled, strict=True):
        np.testing.assert_allclose(after.values, before.values, atol=1e-6)


def test_gaps_pieces_and_a_binary_input_are_handled():
    u, y, errors = least_squares_errors(1)
    errors[100:130] = np.nan
    binary = np.where(np.arange(len(u)) % 2, 1.0, -1.0)[:, None]
    pieces = [(np.hstack([u, binary, 0 * u])[rows], y[rows], errors[rows]) for rows in (slice(250), slice(250, None))]
    found = residual_tests(pieces, ["u", "switch", "still"], ["y"])
    assert found.passed and found.n_rows == 468
    assert not any("still" in each.name for each in found.correlations)


def test_an_offset_fails_rounding_passes_and_too_little_is_refused():
    u, y, errors = least_squares_errors(2)
    assert "off on average" in str(residual_tests([(u, y, errors + 0.2)], ["u"], ["y"]))
    assert "rounding" in str(residual_tests([(u, y, 1e-14 * y)], ["u"], ["y"]))
    with pytest.raises(DataError, match="30 rows"):
        residual_tests([(u[:9], y[:9], errors[:9])], ["u"], ["y"])
    with pytest.raises(SettingError, match="lags"):
        residual_tests([(u, y, errors)], ["u"], ["y"], lags=0)
