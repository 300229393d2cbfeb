"""Each command from start to exit beside a script of its peers, and the file reader, in CPU seconds."""

import contextlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import knotwork as kw
from benchmarks import command_peers
from benchmarks.harness import figure, heading, peer, timed
from knotwork import datasets
from knotwork.tables.writer import write_table

WEEK = 604_800
EQUATIONS = "x1[n] = f(x1[n-1], x2[n-1])\nx2[n] = a * x2[n-1] + g(x1[n-1], u[n-1])\ny[n] = x1[n]\n"
# One thread, as idle ones would count as work, and cached bytecode, as every installed package has.
SETTINGS = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "PYTHONDONTWRITEBYTECODE": ""}


def process_seconds(*arguments: str, repeats: int = 1) -> float:
    def once() -> float:
        before = os.times()
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True, env=os.environ | SETTINGS)
        return sum(os.times()[2:4]) - sum(before[2:4])

    return float(np.median([once() for _ in range(repeats)]))


def start_up() -> None:
    numpy = process_seconds("-c", "import numpy", repeats=9)
    for line in ("--help", "fit --help"):
        seconds = process_seconds("-m", "knotwork", *line.split(), repeats=9)
        figure(f"knotwork {line}: time over that of importing NumPy", seconds / numpy, at_most=3)
    Path("equations.txt").write_text(EQUATIONS)
    figure("knotwork canonical, s", process_seconds("-m", "knotwork", "canonical", "equations.txt", repeats=3))


def week() -> None:
    table = pd.DataFrame(np.random.default_rng(0).normal(50, 9, (WEEK, 20)).round(3)).add_prefix("tag")
    table.insert(0, "time", pd.date_range("2024-03-01", periods=WEEK, freq="s"))
    table.iloc[1000:4000, 1:] = np.nan
    writing = timed(lambda: write_table(table, "week.csv"))
    their_writing = timed(lambda: table.to_csv("week.csv", index=False, na_rep="Bad"))
    reading = timed(lambda: kw.read_table("week.csv"), repeats=2)
    their_reading = timed(lambda: pd.read_csv("week.csv", na_values="Bad", parse_dates=["time"]), repeats=2)
    figure(f"read {WEEK:,} rows of 20 tags with status words, s", reading.cpu)
    figure("  over pandas.read_csv, told the layout", reading.cpu / their_reading.cpu)
    figure("write them, s", writing.cpu)
    figure("  over DataFrame.to_csv", writing.cpu / their_writing.cpu)


def commands(rows: int) -> None:
    X, y = datasets.friedman(rows=rows, inputs=5)
    write_table(X.assign(y=y).round(4), "table.csv")
    random = np.random.default_rng(0)
    u = np.repeat(random.uniform(-1, 1, rows // 5), 5)
    level = lfilter([0, 0.2], [1, -0.8], np.tanh(2 * u)) + random.normal(0, 0.01, rows)
    write_table(pd.DataFrame({"u": u, "y": level}).round(4), "record.csv")
    missing = () if peer("fastcan") else ("identify", "simulate")
    # The median of three small runs leaves out the first compilation.
    repeats = 3 if rows < 1000 else 1
    for line in (
        "fit table.csv --target y --n-jobs 1 --out table.json",
        "predict table.json table.csv --out out.csv",
        "show table.json",
        "export table.json --out table.c",
        "report table.json table.csv --out report.html",
        "identify record.csv --target y --n-jobs 1 --out plant.json",
        "simulate plant.json record.csv --out out.csv",
        f"excite prbs --samples {rows} --out out.csv",
    ):
        job, seconds = line.split()[0], process_seconds("-m", "knotwork", *line.split(), repeats=repeats)
        figure(f"knotwork {job}, {rows:,} rows, s", seconds)
        if hasattr(command_peers, job) and job not in missing:
            theirs = process_seconds("-P", command_peers.__file__, job, str(rows), repeats=repeats)
            figure("  the peers' script, s", theirs)
            figure("  times as fast", theirs / seconds, at_least=2)


def main() -> None:
    heading("The command and its files")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        start_up()
        week()
        for rows in (100, 1_000_000):
            commands(rows)


if __name__ == "__main__":
    main()
