"""The noise model, the linear block and the priors, against dense Gaussians, SciPy and finite differences."""

import numpy as np
import pytest
from differences import finite_differences
from scipy import linalg, optimize, signal, stats

from knotwork.dynamics.estimate import prediction_error
from knotwork.dynamics.estimate.data import Dataset
from knotwork.dynamics.estimate.poles import PolePenalty
from knotwork.dynamics.estimate.prediction_error import PredictionError
from knotwork.dynamics.estimate.priors import Prior, evidence_penalty
from knotwork.dynamics.records import Experiment
from knotwork.dynamics.structures.blocks import BlockDiagram, Chain, Path
from knotwork.dynamics.structures.curve import Curve
from knotwork.dynamics.structures.linear_block import LinearBlock
from knotwork.dynamics.structures.noise import Whitener
from knotwork.dynamics.structures.state_space import StateSpace
from knotwork.graph.axis import Axis
from knotwork.training.levenberg_marquardt import Quadratic


def arma_covariance(partials, rows):
    """From the impulse response. Levinson's recursion turns the partial autocorrelations into polynomials."""
    denominator, numerator = ([1, -first * (1 - second), -second] for first, second in partials.reshape(2, 2).T)
    impulse = signal.lfilter(numerator, denominator, signal.unit_impulse(5_000))
    return linalg.toeplitz([impulse[lag:] @ impulse[: len(impulse) - lag] for lag in range(rows)])


@pytest.mark.parametrize("missing", [0.0, 0.3, 0.8])
@pytest.mark.parametrize("partials", [[0, 0, 0, 0], [0.98, 0.7, 0, 0], [0.9, -0.4, -0.6, 0.3]])
@pytest.mark.parametrize("trends", [(0, 0), (0.3, 0), (0.02, 5)])
def test_whitened_errors_give_the_exact_likelihood_of_the_rows_that_were_measured(trends, partials, missing, rng):
    partials = np.array([partials, [-0.5, 0.2, 0.3, -0.7]], float)
    errors, known = rng.normal(size=(90, 2)), rng.random((90, 2)) >= missing
    white = Whitener(np.c_[np.arctanh(partials), trends], known, np.isin(np.arange(90), [0, 50]))(errors)
    assert not white[~known].any()
    for output, rows in enumerate(known.T):
        ramps = (trends[output] * (np.arange(length) - (length - 1) / 2) for length in (50, 40))
        pieces = linalg.block_diag(*(arma_covariance(partials[output], len(x)) + np.outer(x, x) for x in ramps))
        shape, measured, count = pieces[np.ix_(rows, rows)], errors[rows, output], rows.sum()
        likeliest_variance = measured @ np.linalg.solve(shape, measured) / count
        expected = stats.multivariate_normal(cov=likeliest_variance * shape).logpdf(measured)
        found = -count / 2 * (np.log(2 * np.pi * np.mean(white[rows, output] ** 2)) + 1)
        assert found == pytest.approx(expected, rel=1e-8)


def block(numerator, lags=(), resonances=(), integrators=0, dead_time=None, feedback_lead=None):
    optional = (np.array([] if each is None else [each], float) for each in (dead_time, feedback_lead))
    resonances = np.log(np.reshape(resonances, (-1, 2)))
    return LinearBlock(np.array(numerator, float), np.log(lags), resonances, integrators, *optional)


@pytest.mark.parametrize("tenths", [0, 3, 9])
@pytest.mark.parametrize(
    ("parts", "denominator"),
    [
        ({"numerator": [2.0], "lags": [5.0]}, [5, 1]),
        ({"numerator": [2.0], "lags": [0.1, 4.0, 4.0]}, [1.6, 16.8, 8.1, 1]),
        ({"numerator": [1.0, -3.0], "lags": [2.0], "resonances": [3.0, 0.2]}, [18, 11.4, 3.2, 1]),
        ({"numerator": [0.5, 1.0], "lags": [6.0], "integrators": 1}, [6, 1, 0]),
    ],
)
def test_a_fractional_dead_time_is_sampled_exactly(parts, denominator, tenths, rng):
    u, linear = rng.normal(size=40), block(**parts, dead_time=tenths / 10)
    state, found = np.zeros(linear.order), []
    for now, before in zip(u, [0, *u], strict=False):
        *state, output = linear.matrix @ [*state, now, before]
        found.append(output)
    # On a clock ten times as fine, the dead time is a whole number of ticks.
    fine = np.append(np.zeros(tenths), u.repeat(10))
    expected = signal.lsim((parts["numerator"][::-1], denominator), fine, np.arange(len(fine)) / 10, interp=False)[1]
    np.testing.assert_allclose(found, expected[:400:10], atol=1e-9)


def test_the_gradient_of_a_block_diagram_and_its_noise_model_matches_finite_differences(rng, monkeypatch):
    monkeypatch.setattr(prediction_error, "CHUNK_ENTRIES", 1)
    axis = Axis(np.linspace(-3, 3, 4), 3)

    def curve(slope):
        return Curve(axis, slope * (axis.centres + rng.normal(0, 0.3, axis.size)))

    bent = Path(0, block([1.0, 0.7], [4.0, 1.5], dead_time=2.4), np.zeros(1), curve=curve(1.0))
    swinging = Path(1, block([0.5], resonances=[3.0, 0.4], dead_time=0.7), np.ones(1))
    fed = Path(1, block([1.0], [5.0, 2.0], dead_time=1.5, feedback_lead=0.5), np.zeros(1))
    chains = (
        Chain((bent, swinging), np.ones(1), curve=curve(1.0), second=block([1.0], [3.0])),
        Chain((fed,), np.zeros(1), feedback=curve(0.3)),
    )
    form, y = BlockDiagram(chains), rng.normal(size=(400, 2))
    y[rng.random(y.shape) < 0.2] = np.nan
    record = Experiment.of(rng.normal(size=(400, 2)), y)
    data = Dataset.of([record[:300], record[300:]])
    loss = PredictionError(
        form,
        data.pieces,
        rng.normal(size=(2, form.sizes[0])),
        np.array([0.5, 2.0]),
        state_slopes=rng.normal(0, 0.1, (2, form.sizes[0], form.n_trainable)),
        inputs=lambda entries: data.inputs(form.taps(entries)),
        noise=np.arctanh([[0.9, 0.5, -0.3, 0.1, 0.0], [0.6, -0.2, 0.2, 0.4, 0.1]]),
        noise_order=2,
    )
    point = loss.start + rng.normal(0, 0.01, len(loss.start))
    jacobian = finite_differences(lambda p: loss.residuals(p).ravel(), point)
    gradient = finite_differences(lambda p: np.array(loss.cost(p)), point)
    local, sizes = loss.linearise(point), np.linalg.norm(jacobian, axis=0) + 1e-6
    # The noise model's own slopes are forward differences, so they limit the agreement.
    np.testing.assert_allclose(local.gradient / sizes, gradient / sizes, rtol=1e-3, atol=1e-3)
    scales = np.outer(sizes, sizes)
    np.testing.assert_allclose(local.matrix / scales, jacobian.T @ jacobian / scales, atol=1e-3)


def test_the_weights_of_the_priors_maximise_the_marginal_likelihood(rng):
    X, centre = rng.normal(size=(60, 14)), np.append(np.zeros(8), np.full(6, 2.0))
    smooth = np.sin(np.arange(8) / 2)
    y = X @ (centre + np.append(smooth, rng.normal(0, 0.5, 6))) + rng.normal(size=60)
    bends = np.diff(np.eye(8), 2, axis=0)
    priors = [
        Prior(np.arange(8), np.array([np.eye(8), bends.T @ bends])),
        Prior(np.arange(8, 14), np.eye(6)[None], centre[8:]),
    ]

    def precision(logarithms):
        size, roughness, spread = np.exp(logarithms)
        return linalg.block_diag(size * np.eye(8) + roughness * bends.T @ bends, spread * np.eye(6))

    def misfit(logarithms):
        covariance = np.eye(60) + X @ np.linalg.solve(precision(logarithms), X.T)
        return -stats.multivariate_normal(X @ centre, covariance).logpdf(y)

    point = rng.normal(size=14)
    found = evidence_penalty(priors, point, Quadratic.of(X @ point - y, X), rounds=200)
    np.testing.assert_allclose(found.matrix, precision(optimize.minimize(misfit, np.zeros(3)).x), rtol=1e-3, atol=1e-9)
    np.testing.assert_array_equal(found.centre, centre)


def test_the_penalty_on_poles_counts_those_outside_and_has_their_gradient(rng):
    poles = linalg.block_diag([[0.9, 0.6], [-0.6, 0.9]], -1.2, 0.5)
    basis, matrix = rng.normal(size=(4, 4)), rng.normal(size=(5, 5))
    matrix[:4, :4] = basis @ poles @ np.linalg.inv(basis)
    form = StateSpace.linear(4, matrix, np.zeros(5))
    penalty = PolePenalty(form, 0.95)
    local = penalty.linearise(form.entries)
    assert np.linalg.matrix_rank(local.matrix) == 2 and local.cost == pytest.approx(penalty.cost(form.entries))
    expected = finite_differences(lambda p: np.array(penalty.cost(p)), form.entries)
    np.testing.assert_allclose(local.gradient, expected, rtol=1e-5, atol=1e-5)
    assert penalty.cost(0.7 * form.entries) == 0
