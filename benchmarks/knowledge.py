"""Knowledge, gaps, intervals, spikes and online adaptation, and the speed of given structures beside pyGAM."""

import functools
import sys

import numpy as np
import pandas as pd

import knotwork as kw
from benchmarks.harness import figure, heading, peer, rmse, table_splits, timed
from knotwork import datasets

TABLES = ("yacht", "auto_mpg", "energy", "concrete", "airfoil", "power", "kin8nm", "naval", "protein")
LARGE = ("power", "kin8nm", "naval", "protein")
GAP = (1.0, 2.4)


def grid(low: float, high: float) -> np.ndarray:
    axis = np.arange(low, high + 1e-9, 0.125)
    return np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)


def slopes(model: kw.SplineRegressor, points: np.ndarray) -> np.ndarray:
    network = model.model_.outputs[0].network
    return np.array([network.design(points, {index: 1}) @ network.linear for index in range(points.shape[1])])


def restrictions() -> None:
    heading("Exact values and slopes (thesis 3.5)")
    angles = np.array([0.5, 0.72, 2.42, 3.64, 5.56])
    problems = {
        "3.5.1": (lambda x, y: x**2 * y**2 - x * y, [(-1, -0.5), (-0.5, -1), (0.5, 1), (1, 0.5)]),
        "fake banana": (lambda x, y: 100 * (y - x**2) ** 2 + (0.5 - x) ** 2, [(0.5, 0.25)]),
        "paraboloid": (lambda x, y: (x**2 + y**2 - 1) ** 2, np.column_stack([np.cos(angles), np.sin(angles)])),
    }
    X, unseen = grid(-1, 1), grid(-0.8, 0.8)
    for name, (function, points) in problems.items():
        points = np.array(points, dtype=float)
        knowledge = [kw.Stationary(point, function(*point)) for point in points]
        for cap in (None, 52):
            model = kw.SplineRegressor(knowledge=knowledge, max_rules=cap).fit(X, function(*X.T))
            label = f"{name}, max_rules={cap}"
            missed = max(np.abs(model.predict(points) - function(*points.T)).max(), np.abs(slopes(model, points)).max())
            figure(f"{label}: worst restriction", missed, at_most=1e-9)
            figure(f"{label}: weights", model.n_rules_, at_most=52 if name == "3.5.1" else cap)
            if name == "3.5.1":
                figure(f"{label}: MSE", rmse(function(*X.T), model.predict(X)) ** 2, at_most=1e-20)
            else:
                figure(f"{label}: validation MSE", rmse(function(*unseen.T), model.predict(unseen)) ** 2, at_most=1e-6)


def shapes() -> None:
    heading("Shapes on the automatic model, at a million points in and beyond the range")
    cases = {
        "yacht": [kw.Increasing(5), kw.Convex(5)],
        "auto_mpg": [kw.Decreasing(1), kw.Decreasing(2), kw.Decreasing(3)],
        "concrete": [kw.Increasing(0), kw.Increasing(7)],
        "power": [kw.Decreasing(0), kw.Decreasing(1)],
    }
    rng = np.random.default_rng(0)
    for name, knowledge in cases.items():
        errors, times = [], []
        for X, X_test, y, y_test in table_splits(name, (0,) if name in LARGE else (0, 1, 2)):
            models = kw.SplineRegressor(), kw.SplineRegressor(knowledge=knowledge)
            times.append([timed(lambda model=model, X=X, y=y: model.fit(X, y)).cpu for model in models])
            errors.append([rmse(y_test, model.predict(X_test)) for model in models])
        span, worst = (X.max() - X.min()).to_numpy(), 0.0
        points = X.min().to_numpy() + span * rng.uniform(-0.5, 1.5, (1_000_000, len(span)))
        for shape in knowledge:
            step = 0.01 * span * (np.arange(len(span)) == shape.input)
            values = [models[1].predict(points + count * step) for count in range(shape.order + 1)]
            worst = max(worst, (-shape.sign * np.diff(values, shape.order, axis=0)).max() / y.std())
        figure(f"{name}: worst breach, in deviations of the target", worst, at_most=1e-9)
        figure(f"{name}: test RMSE over that without shapes", np.divide(*np.mean(errors, axis=0)[::-1]))
        figure(f"{name}: fit time over that without shapes", np.divide(*np.mean(times, axis=0)[::-1]))


def mixed() -> None:
    heading("True curvature beside other shapes: 150 rows, noise 0.03, test RMSE with the knowledge over without")
    rising, closed = [kw.Increasing(0), kw.Increasing(1)], kw.Value({0: 0}, 0.0)
    cases = {
        "valve": (lambda a, b, c: 2 * a**2 * np.sqrt(b), [*rising, kw.Convex(0), kw.Concave(1)]),
        "ratio": (lambda a, b, c: a / (0.5 + b) + c, [kw.Increasing(0), kw.Decreasing(1), kw.Convex(1)]),
        "plane": (lambda a, b, c: a**2 * np.exp(b), [closed, kw.Increasing(0), kw.Convex(0), kw.Convex(1)]),
    }
    rng = np.random.default_rng(0)
    X, unseen = rng.uniform(0.1, 1, (150, 3)), rng.uniform(0.1, 1, (2000, 3))
    noise = rng.normal(0, 0.03, len(X))
    for name, (function, knowledge) in cases.items():
        for settings in ({}, {"criterion": "bic"}, {"max_rules": 20}, {"max_rules": 12}):
            models = (kw.SplineRegressor(knowledge=known, **settings) for known in (knowledge, None))
            errors = [rmse(function(*unseen.T), each.fit(X, function(*X.T) + noise).predict(unseen)) for each in models]
            figure(f"{name}, {settings or 'default'}", errors[0] / errors[1])


def interacting() -> None:
    heading("Shapes on four interacting inputs, 300 rows without noise")
    rising = [kw.Increasing(index) for index in range(4)]
    cases = {
        "product": (lambda a, b, c, d: a * np.sqrt(b + 0.1) * (2 - c) * np.exp(d), [kw.Decreasing(2), rising[3]]),
        "ratio": (lambda a, b, c, d: a**2 * b / (1 + c * d), [kw.Decreasing(2), kw.Convex(0)]),
        "tanh": (lambda a, b, c, d: np.tanh(a * b + 2 * c * d), rising[2:]),
    }
    X, unseen = np.split(np.random.default_rng(0).uniform(size=(2300, 4)), [300])
    for name, (function, knowledge) in cases.items():
        models = kw.SplineRegressor(), kw.SplineRegressor(knowledge=[*rising[:2], *knowledge])
        times = [timed(functools.partial(model.fit, X, function(*X.T))).cpu for model in models]
        errors = [rmse(function(*unseen.T), model.predict(unseen)) for model in models]
        figure(f"{name}: CPU seconds", times[1])
        figure(f"{name}: test RMSE over that without shapes", errors[1] / errors[0])


def gap() -> None:
    heading("The lecture's function without the points in [1, 2.4]: 95th of 100 largest errors in the gap")
    x = pd.DataFrame({"x": np.linspace(*GAP, 200)})
    cases = {"default": ("auto", 0.33), "leakage towards the true curve": (kw.Leakage(datasets.lecture_function), 0.15)}
    for name, (penalty, target) in cases.items():
        models = (
            kw.SplineRegressor(penalty=penalty).fit(*datasets.lecture(gap=GAP, random_state=n)) for n in range(100)
        )
        worst = [np.abs(model.predict(x) - datasets.lecture_function(x["x"])).max() for model in models]
        figure(name, np.sort(worst)[94], at_most=target)


def intervals() -> None:
    heading("Share of test rows within the 90% interval (target 0.85 to 0.95)")
    for name in TABLES:
        inside = []
        for X, X_test, y, y_test in table_splits(name, (0,) if name in LARGE else (0, 1, 2)):
            lower, upper = kw.SplineRegressor().fit(X, y).predict_interval(X_test)
            inside += y_test.between(lower, upper).tolist()
        share = np.mean(inside)
        figure(name, share, at_least=0.85) if share < 0.9 else figure(name, share, at_most=0.95)


def spikes() -> None:
    heading("5% gross outliers: robust error over the error on clean data, mean of three seeds")
    for family in (kw.SplineRegressor, kw.RBFRegressor, kw.TakagiSugenoRegressor, kw.MLPRegressor, kw.MamdaniRegressor):
        errors = []
        for seed in range(3):
            X, y = datasets.friedman(500, inputs=5, random_state=seed)
            X_test, truth = datasets.friedman(2000, inputs=5, noise=0, random_state=seed + 10)
            fits = family().fit(X, y), family(loss="robust").fit(X, spiked(y, seed))
            errors.append([rmse(truth, model.predict(X_test)) for model in fits])
        figure(f"Friedman 1, {family.__name__}", np.divide(*np.mean(errors, axis=0)[::-1]), at_most=1.3)
    for name in TABLES[:5]:
        errors = []
        for seed, (X, X_test, y, y_test) in enumerate(table_splits(name)):
            fits = kw.SplineRegressor().fit(X, y), kw.SplineRegressor(loss="robust").fit(X, spiked(y, seed))
            errors.append([rmse(y_test, model.predict(X_test)) for model in fits])
        figure(f"{name}, SplineRegressor", np.divide(*np.mean(errors, axis=0)[::-1]), at_most=1.3)


def spiked(y: pd.Series, seed: int) -> pd.Series:
    """One row in twenty moved by 3 to 10 of the target's deviations, mostly upwards."""
    rng = np.random.default_rng(seed)
    sizes = rng.uniform(3, 10, len(y)) * rng.choice([-1, 1, 1], len(y)) * y.std()
    return y + sizes * (rng.permutation(len(y)) < len(y) / 20)


def online() -> None:
    heading("100,000 updates after the plant changes between 3.5 and 4.5")
    rng, function = np.random.default_rng(0), datasets.lecture_function
    X, y = datasets.lecture(600, noise=0.05)
    model = kw.SplineRegressor().fit(X.to_numpy(), y.to_numpy())
    everywhere, rows = np.linspace(0, 5, 501)[:, None], rng.uniform(3.5, 4.5, (100_000, 1))
    before, targets = model.predict(everywhere), function(rows[:, 0]) + 0.5 + rng.normal(0, 0.05, len(rows))
    cpu = timed(lambda: [model.partial_fit(rows[at : at + 1], targets[at : at + 1]) for at in range(1000)]).cpu
    for at in range(1000, len(rows), 100):  # The result does not depend on the size of the batches.
        model.partial_fit(rows[at : at + 100], targets[at : at + 100])
    network = model.model_.outputs[0].network
    local = np.concatenate([np.full(term.weights.size, bool(term.axes)) for term in network.terms])
    apart = abs(network.design(everywhere)) @ (local * abs(network.design(rows)).sum(axis=0)) == 0
    figure("RMSE there, over the size of the change", rmse(function(rows[:, 0]) + 0.5, model.predict(rows)) / 0.5)
    moved = np.abs(model.predict(everywhere) - before)[apart].max() / np.ptp(y)
    figure(f"largest move of the {apart.mean():.0%} that share no basis function", moved, at_most=0.01)
    figure("calls a second, with one row each", 1000 / cpu)


def speed() -> None:
    heading("A given additive structure: 8 cubic curves of 20 weights")
    pygam = peer("pygam")
    if pygam is None:
        return
    rng, terms = np.random.default_rng(0), [kw.Term(index, knots=16) for index in range(8)]
    for rows, monotone, target in ((100_000, False, 10), (1_000, True, 2), (100_000, True, 2)):
        X = rng.uniform(size=(rows, 8))
        truth = np.tanh((X - 0.5) * np.arange(1, 17, 2)).sum(axis=1)
        y, knowledge = truth + rng.normal(0, 0.3, rows), [kw.Increasing(index) for index in range(8)] * monotone
        curves = pygam.terms.TermList(
            *(pygam.s(at, constraints="monotonic_inc" if monotone else None) for at in range(8))
        )
        ours = timed(lambda X=X, y=y, known=knowledge: kw.SplineRegressor(terms=terms, knowledge=known).fit(X, y), 3)
        theirs = timed(lambda X=X, y=y, curves=curves: pygam.LinearGAM(curves).fit(X, y))
        name = f"{rows:,} rows{', all increasing' * monotone}"
        figure(f"{name}: pyGAM's {theirs.cpu:.2f} s over ours", theirs.cpu / ours.cpu, at_least=target)
        figure(
            f"{name}: error over pyGAM's", rmse(truth, ours.result.predict(X)) / rmse(truth, theirs.result.predict(X))
        )


def main() -> None:
    for part in (restrictions, shapes, mixed, interacting, gap, intervals, spikes, online, speed):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()


if __name__ == "__main__":
    main()
