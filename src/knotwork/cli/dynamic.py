"""The work of the commands on records sampled in time."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import knotwork
from knotwork.cli import data
from knotwork.cli.console import announcing_compilation, say, working
from knotwork.cli.options import Reading, Roles
from knotwork.cli.paths import read_text
from knotwork.dynamics.historian.gaps import BRIDGED_STEPS, bridged, runs_of
from knotwork.dynamics.running.coverage import Coverage, coverage_labels
from knotwork.errors import DataError, SettingError
from knotwork.estimators.plants.identify import identify
from knotwork.estimators.plants.plant import Plant
from knotwork.tables.clock import Clocked, even_clock
from knotwork.tables.names import match_name, unique_names
from knotwork.tables.roles import time_column
from knotwork.tables.writer import require_table_suffix
from knotwork.words import counted


def identify_records(
    paths: Sequence[Path], roles: Roles, validation: Sequence[str], settings: dict[str, Any], reading: Reading
) -> Plant:
    settings = data.settings_for(identify, settings, "identify")
    if "equations" in settings:
        settings["equations"] = read_text(settings["equations"])
    share = data.share_of(validation[0]) if len(validation) == 1 else None
    frames: list[pd.DataFrame] = []
    masks = []
    for path in [*paths, *map(Path, validation if share is None else ())]:
        table = data.read(path, reading)
        if not frames:
            inputs, targets = data.assign_roles(table, roles, reading, path, dynamic=True)
        record = clocked(table, [*inputs, *targets], reading, path, settings.get("dt"))
        if record.dt:
            settings["dt"] = record.dt
        frames.append(record.frame)
        wanted = data.wanted_rows(table, reading, path)
        masks.append(_on_ticks(wanted, record))
        data.count_incomplete(data.columns(table, [*inputs, *targets], path), wanted, path)
    del table, record

    def signals(frames: list[pd.DataFrame]) -> tuple[Any, Any]:
        return [frame[inputs] for frame in frames] if inputs else None, [
            frame[targets].squeeze(axis=1) for frame in frames
        ]

    count = len(paths)
    unseen = [_blanked(frame, mask) for frame, mask in zip(frames[count:], masks[count:], strict=True)]
    with working("Identifying"):
        mask = masks[:count] if reading.where else None
        return identify(
            *signals(frames[:count]), mask=mask, validation=signals(unseen) if unseen else share, time=False, **settings
        )


def clocked(table: pd.DataFrame, names: list[str], reading: Reading, path: Path, dt: float | None) -> Clocked:
    """The named signals on an even clock. Without a time column the rows are the clock, and its step may be 0."""
    signals = data.columns(table, names, path)
    for name, signal in signals.items():
        if signal.dtype.kind not in "fiub":
            raise DataError(f"{path}: the column {name!r} holds text or times, and a dynamic model takes only numbers")
    time = match_name(reading.time, table.columns, path) if reading.time else time_column(table)
    if time is None or (time in data.names_in(table, names, path) and not reading.time):
        return Clocked(signals.astype(float), dt or table.attrs.get("dt", 0.0), (), np.arange(len(table), dtype=float))
    label = unique_names([*names, time])[-1]
    try:
        record = even_clock(signals.astype(float).assign(**{label: table[time]}), label, dt)
    except DataError as error:
        raise DataError(f"{path}: {error}") from None
    assert record is not None
    for note in record.notes:
        say(f"{path}: {note}")
    return record


def _on_ticks(wanted: np.ndarray, record: Clocked) -> np.ndarray:
    """A tick is wanted if the rows on both sides of it are."""
    order = np.argsort(record.positions)[: np.isfinite(record.positions).sum()]
    return np.interp(np.arange(len(record.frame)), record.positions[order], wanted[order]) == 1


def _blanked(frame: pd.DataFrame, wanted: np.ndarray) -> pd.DataFrame:
    return frame[wanted].reindex(frame.index)


def load_plant(path: Path) -> Plant:
    plant = knotwork.load(path)
    if not isinstance(plant, Plant):
        raise SettingError(f"{path} is not a dynamic model; it is one of independent rows, for `knotwork predict`")
    return plant


def simulate_record(
    model_path: Path, path: Path, out: Path, warmup: int | None, horizon: int | None, reading: Reading
) -> None:
    require_table_suffix(out)
    if warmup is not None and (warmup < 0 or horizon is not None):
        raise SettingError("--warmup must be 0 or more, and belongs to a free run, so it cannot go with --horizon")
    with announcing_compilation():
        plant = load_plant(model_path)
        table = data.read(path, reading)
        inputs, outputs = list(plant.inputs), list(plant.outputs)
        needed = bool(warmup) or horizon is not None or not inputs
        measured = [name for name in outputs if needed or data.optional_column(table, name) is not None]
        record = clocked(table, [*inputs, *measured], reading, path, plant.dt)
        wanted = data.wanted_rows(table, reading, path)
        longest = BRIDGED_STEPS * plant.model_.stride
        fate = f"got no result, unless in a gap of at most {longest} rows, which is bridged"
        data.complete_rows(data.columns(table, inputs, path), wanted, path, fate)
        u, y = record.frame[inputs].copy(), record.frame.reindex(columns=outputs)
        u[:] = np.nan
        for start, stop in runs_of(_on_ticks(wanted, record)):
            u.iloc[start:stop] = bridged(record.frame[inputs].iloc[start:stop].to_numpy(), longest)
        usable = _on_ticks(wanted, record) & u.notna().all(axis=1).to_numpy()
        if warmup is None:
            warmup = plant.warmup if measured else 0
        results, free = _run(plant, u, y, usable, warmup, horizon, path)

    on_rows = pd.DataFrame(record.to_rows(results), columns=outputs)
    kind, suffix = ("free-run", "_simulated") if horizon is None else (f"{horizon}-step-ahead", "_predicted")
    data.say_errors(table, on_rows, record.to_rows(free) == 1, path, kind)
    labels = coverage_labels(record.to_rows(_coverage(plant, u.to_numpy(float), results)))
    coverage = pd.Series(labels)[on_rows.notna().all(axis=1)]
    data.write_beside(table, [on_rows.add_suffix(suffix), data.coverage_column(coverage, path)], out)


def _run(
    plant: Plant, u: pd.DataFrame, y: pd.DataFrame, usable: np.ndarray, warmup: int, horizon: int | None, path: Path
) -> tuple[np.ndarray, np.ndarray]:
    """The outputs, stretch by stretch, and whether each row lies after its stretch's warm-up."""
    stretches = runs_of(usable)
    if not len(stretches) or warmup >= np.diff(stretches).max():
        raise DataError(f"{path} has no unbroken stretch longer than the warm-up of {warmup:,} rows; see --warmup")
    results, free = np.full(y.shape, np.nan), np.zeros(len(y), bool)
    for start, stop in stretches:
        if horizon is None:
            first = y.iloc[start : min(start + warmup, stop)]
            run = plant.simulate(
                u.iloc[start:stop] if plant.inputs else stop - start, first if first.count().any() else None
            )
        else:
            run = plant.predict(u.iloc[start:stop] if plant.inputs else None, y.iloc[start:stop], horizon)
        results[start:stop] = np.reshape(run, (stop - start, -1))
        free[start + warmup : stop] = True
    runs = f"each of {len(stretches):,} unbroken stretches" if len(stretches) > 1 else "the run"
    begins = f"from its first {counted(warmup, 'measured row')}" if warmup else "at rest"
    say(f"{path}: {runs} starts {begins}")
    return results, free


def _coverage(plant: Plant, u: np.ndarray, results: np.ndarray) -> np.ndarray:
    """Each tick's position in the list of coverages, stretch by stretch."""
    known, codes = plant.model_.extra(Coverage), np.zeros(len(u))
    if known is None:
        raise SettingError("this model does not know where its training data lay; identify it again")
    for start, stop in runs_of(np.isfinite(results).all(axis=1)):
        codes[start:stop] = known.codes(u[start:stop], results[start:stop])
    return codes


def write_report(plant: Plant, path: Path, out: Path, reading: Reading) -> None:
    table = data.read(path, reading)
    record = clocked(table, [*plant.inputs, *plant.outputs], reading, path, plant.dt)
    frame = _blanked(record.frame, _on_ticks(data.wanted_rows(table, reading, path), record))
    plant.report(out, frame[list(plant.inputs)] if plant.inputs else None, frame[list(plant.outputs)])
