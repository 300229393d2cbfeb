"""Every public operation from Python at 100 rows and at a million, beside the nearest thing that a peer offers."""

import contextlib
import functools
import sys
import tempfile
import warnings

import joblib
import numpy as np
import pandas as pd
from scipy.signal import lfilter
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression

import knotwork as kw
from benchmarks.harness import Record, figure, heading, peer, timed
from benchmarks.records import fastcan_fit, fastcan_search


def show(name, ours, theirs=None, rival="", repeats=1):
    run, other = timed(ours, repeats=repeats), theirs and timed(theirs, repeats=repeats)
    beside = f"{other.cpu:>10.4f}{run.cpu / other.cpu:>8.2f}  {rival}" if other else ""
    print(f"{name:<28}{run.cpu:>10.4f}{beside}", flush=True)
    return run.result, other and other.result


def tables(rows, repeats):
    X, y = kw.datasets.friedman(rows=rows, inputs=5)
    X.assign(y=y).round(5).to_csv("table.csv", index=False)
    show("read_table", lambda: kw.read_table("table.csv"), lambda: pd.read_csv("table.csv"), "pandas", repeats)
    for family in (kw.RBFRegressor, kw.TakagiSugenoRegressor, kw.MamdaniRegressor, kw.MLPRegressor, kw.SplineRegressor):
        fits = family(n_jobs=1).fit, HistGradientBoostingRegressor().fit
        model, trees = show(f"{family.__name__}.fit", *(lambda fit=fit: fit(X, y) for fit in fits), "boosting")
        runs = model.predict, trees.predict
        show("  predict", *(lambda run=run: run(X) for run in runs), "boosting", repeats)
    for name, arguments in {"predict_interval": [X], "coverage": [X], "explain": [X[:1]], "summary": []}.items():
        show(f"  {name}", lambda name=name, arguments=arguments: getattr(model, name)(*arguments), repeats=repeats)
    show("  rules", lambda: str(model.rules()), repeats=repeats)
    show("  save", lambda: model.save("model.json"), lambda: joblib.dump(trees, "trees"), "joblib", 3)
    show("  load", lambda: kw.load("model.json"), lambda: joblib.load("trees"), "joblib", 3)
    for suffix in ("c", "onnx", "fmu"):
        show(f"  export .{suffix}", lambda suffix=suffix: model.export(f"model.{suffix}"))
    show("  report", lambda: model.report("report.html", X, y))
    show("  partial_fit", lambda: model.partial_fit(X, y))


def records(rows, repeats):
    u, _ = show("excite", lambda: kw.excite("aprbs", rows, hold=3), repeats=repeats)
    y = lfilter([0, 0.2], [1, -0.8], np.tanh(2 * u)) + np.random.default_rng(0).normal(0, 0.01, rows)
    narx = peer("fastcan.narx")
    ours = functools.partial(kw.identify, u, y, n_jobs=1)
    theirs = narx and (lambda: fastcan_fit(narx, [(u, y)], 2, 3, 10))
    plant, run = show("identify", ours, theirs, "fastcan, one given size")
    if narx and rows < 10_000:  # On a million rows, the 1,139 candidate terms of its sweep would take 7 GB.
        record = Record({"": (u, y)}, {}, 8, 1.0, 1.0, "")
        show("identify", ours, lambda: fastcan_search(narx, record, (2, 3)), "fastcan, choosing its size")
    show("  simulate", lambda: plant.simulate(u, y_init=y[:10]), run and (lambda: run(u, y[:10])), "fastcan", repeats)
    show("  predict", lambda: plant.predict(u, y), repeats=repeats)
    show("  residual_tests", lambda: plant.residual_tests(u, y))
    for name in ("summary", "linearize", "step_response"):
        show(f"  {name}", getattr(plant, name))


def one_row():
    X, y = (part.to_numpy() for part in kw.datasets.friedman())
    models = kw.SplineRegressor().fit(X, y), LinearRegression().fit(X, y)
    ours, theirs = (timed(lambda each=each: [each.predict(X[:1]) for _ in range(2000)], repeats=3) for each in models)
    heading("One row")
    figure("predict, time over LinearRegression's", ours.cpu / theirs.cpu, at_most=1)


def main(sizes):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), warnings.catch_warnings(action="ignore"):
        with contextlib.redirect_stdout(None):  # Imports and compilation are no part of an operation.
            tables(100, 1)
            records(100, 1)
        for rows in sizes:
            print(f"\n{f'{rows:,} rows':<28}{'CPU s':>10}{'peer':>10}{'ratio':>8}")
            tables(rows, 5 if rows < 10_000 else 1)
            records(rows, 5 if rows < 10_000 else 1)
    one_row()


if __name__ == "__main__":
    main([int(rows) for rows in sys.argv[1:]] or [100, 1_000_000])
