"""Known functions: whether the true structure is found, and the speed of a given one beside pyGAM and SciPy."""

import numpy as np
from scipy.interpolate import NdBSpline
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import knotwork as kw
from benchmarks.harness import check, figure, heading, peer, rmse, timed
from knotwork import datasets

SEEDS = range(5)
ROWS = 100_000


def six_inputs() -> None:
    errors, found = [], []
    for seed in SEEDS:
        model = kw.SplineRegressor().fit(*datasets.six_inputs(random_state=seed))
        X, y = datasets.six_inputs(random_state=100 + seed)
        errors.append(rmse(y, model.predict(X)) ** 2)
        found.append({term for term in model.terms_ if len(term) > 1} == {("x3", "x4"), ("x5", "x6")})
    figure(f"six inputs: test MSE, mean of {len(SEEDS)} draws (MARS: 2.9e-3)", np.mean(errors), at_most=5e-5)
    figure("six inputs: draws with exactly (x3, x4) and (x5, x6)", sum(found), at_least=len(SEEDS))


def friedman() -> None:
    X, truth = datasets.friedman(rows=10_000, noise=0, random_state=100)
    errors, found = [], []
    for seed in SEEDS:
        model = kw.SplineRegressor().fit(*datasets.friedman(random_state=seed))
        errors.append(rmse(truth, model.predict(X)))
        found.append({name for term in model.terms_ for name in term} == set(X.columns[:5]))
    figure(f"Friedman 1: RMSE to the truth, mean of {len(SEEDS)} (MARS: 0.331)", np.mean(errors), at_most=0.2)
    figure("Friedman 1: draws without the five idle inputs", sum(found), at_least=len(SEEDS))


def plain_sum(rng: np.random.Generator, rows: int, columns: int) -> tuple[np.ndarray, np.ndarray, float]:
    """The inputs, the true target and the deviation of its noise."""
    X = rng.normal(size=(rows, columns))
    return X, X.sum(axis=1), 1.0


def sum_with_curves(rng: np.random.Generator, rows: int, columns: int) -> tuple[np.ndarray, np.ndarray, float]:
    X, truth, noise = plain_sum(rng, rows, columns)
    return X, truth + 4 * np.sin(2 * X[:, 0]) + 3 * np.abs(X[:, 1]) + 2 * X[:, 2] * X[:, 3], noise


def spectra(rng: np.random.Generator, rows: int, columns: int) -> tuple[np.ndarray, np.ndarray, float]:
    """Four overlapping peaks, of which the second's height is wanted."""
    heights = rng.random((rows, 4))
    peaks = np.exp(-((np.linspace(0, 1, columns) - np.c_[[0.3, 0.4, 0.5, 0.7]]) ** 2) / 0.03)
    return heights @ peaks + rng.normal(0, 0.01, (rows, columns)), heights[:, 1], 0.01


def many_small_effects() -> None:
    models = kw.SplineRegressor(), make_pipeline(StandardScaler(), RidgeCV(np.logspace(-3, 3, 13)))
    cases = (plain_sum, 60, 30), (plain_sum, 120, 30), (plain_sum, 500, 100), (spectra, 50, 80)
    for draw, rows, columns in (*cases, (sum_with_curves, 120, 30)):
        errors = np.zeros(2)
        for rng in map(np.random.default_rng, SEEDS):
            (X, truth, noise), (fresh, expected, _) = draw(rng, rows, columns), draw(rng, 2000, columns)
            y = truth + rng.normal(0, noise, rows)
            errors += [rmse(expected, model.fit(X, y).predict(fresh)) for model in models]
        name = f"{draw.__name__.replace('_', ' ')}, {rows} rows by {columns}: RMSE over RidgeCV's"
        figure(name, errors[0] / errors[1], at_most=1.2)


def additive_speed() -> None:
    """Five cubic curves of 20 weights each, which is pyGAM's default size."""
    X, y = (part.to_numpy() for part in datasets.friedman(rows=ROWS, inputs=5))
    model = kw.SplineRegressor(terms=[kw.Term(index, knots=16, degree=3) for index in range(5)], n_jobs=1)
    fit, predict = timed(lambda: model.fit(X, y), repeats=3), timed(lambda: model.predict(X), repeats=5)
    figure(f"additive, {ROWS:,} rows: fit, CPU s", fit.cpu)
    figure(f"additive, {ROWS:,} rows: predict, CPU s", predict.cpu)
    if pygam := peer("pygam"):
        their_fit = timed(lambda: pygam.LinearGAM().fit(X, y))
        their_predict = timed(lambda: their_fit.result.predict(X))
        figure("additive: fit, times as fast as pyGAM", their_fit.cpu / fit.cpu, at_least=10)
        figure("additive: predict, times as fast as pyGAM", their_predict.cpu / predict.cpu, at_least=10)
        figure("additive: training RMSE over pyGAM's", rmse(y, predict.result) / rmse(y, their_predict.result))


def tensor_speed(n_inputs: int) -> None:
    X = np.random.default_rng(0).uniform(size=(ROWS, n_inputs))
    term = kw.Term(tuple(range(n_inputs)), knots=5, degree=3)
    model = kw.SplineRegressor(terms=[term], n_jobs=1).fit(X, np.sin(5 * X.prod(axis=1)))
    network = model.model_.outputs[0].network
    (submodel,) = network.terms
    knots = tuple(np.pad(axis.knots, axis.degree, mode="edge") for axis in submodel.axes)
    spline = NdBSpline(knots, submodel.weights.reshape([len(each) - 4 for each in knots]), 3)
    ours, theirs = timed(lambda: model.predict(X), repeats=5), timed(lambda: spline(X), repeats=5)
    check(
        f"cubic tensor term on {n_inputs} inputs: same values as NdBSpline", np.ptp(ours.result - theirs.result) < 1e-9
    )
    figure(f"cubic tensor term on {n_inputs} inputs: times as fast as NdBSpline", theirs.cpu / ours.cpu, at_least=2)


def main() -> None:
    heading("Known functions, with default settings")
    six_inputs()
    friedman()
    many_small_effects()
    heading("Speed with a given structure")
    additive_speed()
    for n_inputs in (2, 3):
        tensor_speed(n_inputs)


if __name__ == "__main__":
    main()
