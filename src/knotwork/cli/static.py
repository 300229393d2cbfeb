"""The work of the commands on tables of independent rows."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import knotwork
from knotwork.cli import data
from knotwork.cli.console import announcing_compilation, say, working
from knotwork.cli.options import Evolving, Reading, Roles
from knotwork.errors import DataError, SettingError
from knotwork.estimators.regressors.base import Regressor
from knotwork.search.evolution.strategies import SEARCHES, Evolution, Merging
from knotwork.search.mamdani import design as mamdani
from knotwork.search.splines.evolve import BPLM
from knotwork.tables.names import match_name
from knotwork.tables.parquet import ParquetChunks, is_parquet
from knotwork.tables.writer import require_table_suffix
from knotwork.words import counted

MOST_WHOLE_ROWS = 2_000_000
"""A longer Parquet data set is fitted by chunks."""

FAMILIES = {
    "spline": "SplineRegressor",
    "rbf": "RBFRegressor",
    "takagi_sugeno": "TakagiSugenoRegressor",
    "mamdani": "MamdaniRegressor",
    "mlp": "MLPRegressor",
}


def is_static(model: object) -> bool:
    return isinstance(model, Regressor)


def fit_table(
    path: Path,
    roles: Roles,
    weight: str | None,
    validation: str | None,
    family: str,
    settings: dict[str, Any],
    evolving: Evolving,
    reading: Reading,
) -> Regressor:
    if settings.get("search") == "lolimot" and family != "takagi_sugeno":
        raise SettingError("--search lolimot needs --family takagi_sugeno")
    regressor = getattr(knotwork, FAMILIES[family])
    settings = data.settings_for(regressor, settings, f"--family {family}")
    share = data.share_of(validation or "")
    linear = family in ("spline", "rbf", "takagi_sugeno") and settings.get("loss", "squared") == "squared"
    chunks = ParquetChunks(path) if is_parquet(path) and linear and not (weight or share or reading.given()) else None
    evolutions = _evolutions(settings, family)
    if chunks is not None and chunks.n_rows <= MOST_WHOLE_ROWS and not (evolving.scheduler and not evolutions):
        chunks = None
    if options := evolving.given():
        if not evolutions and (chunks is None or list(options) != ["scheduler"]):
            raise SettingError(
                f"--{list(options)[-1]} needs an evolutionary search: "
                f"--search {' or '.join(SEARCHES)}, --starts bacterial or --merge-cells"
            )
        settings |= {word: usual.replace(**options) for word, usual in evolutions.items()}

    table = data.read(path, reading) if chunks is None else _first_and_last(chunks)
    weights = data.names_in(table, [weight] if weight else [], path)
    inputs, targets = data.assign_roles(table, roles, reading, path, weights)
    if "terms" in settings:
        settings["terms"] = [_term(text, inputs) for text in settings["terms"]]
    target = targets if len(targets) > 1 else targets[0]
    unseen: Any = share
    if validation is not None and share is None:
        categories = [name for name in inputs if table[name].dtype.kind == "O"]
        held = _rows(data.read(Path(validation), reading, categories), [*inputs, *targets], reading, Path(validation))
        unseen = held[inputs], held[target]

    model = regressor(**settings)
    if chunks is not None:
        say(f"{path}: {counted(chunks.n_rows, 'row')}, read by chunks")
        with working("Fitting"):
            chosen = ParquetChunks(path, [*inputs, *targets])
            return model.fit(chosen, target, validation=unseen, scheduler=evolving.scheduler)
    table = _rows(table, list(dict.fromkeys([*inputs, *targets, *weights])), reading, path)
    with working("Fitting"):
        return model.fit(table[inputs], table[target], table[weights[0]] if weights else None, validation=unseen)


def _evolutions(settings: dict[str, Any], family: str) -> dict[str, Evolution]:
    """The usual settings of each evolutionary search that the fit will run."""
    searches = mamdani.SEARCHES if family == "mamdani" else {name: kind() for name, kind in SEARCHES.items()}
    usual = {
        "search": searches.get(settings.get("search", "auto")),
        "starts": BPLM if settings.get("starts") == "bacterial" else None,
        "merge_cells": Merging() if settings.get("merge_cells") else None,
    }
    return {word: evolution for word, evolution in usual.items() if evolution is not None}


def _first_and_last(chunks: ParquetChunks) -> pd.DataFrame:
    """Enough rows to tell which columns are inputs."""
    if not chunks.n_rows:
        raise DataError(f"{chunks.path} holds no rows")
    return pd.concat([chunks[number] for number in sorted({0, len(chunks) - 1})], ignore_index=True)


def _rows(table: pd.DataFrame, names: list[str], reading: Reading, path: Path) -> pd.DataFrame:
    chosen = data.columns(table, names, path)
    kept = data.complete_rows(chosen, data.wanted_rows(table, reading, path), path, "left out")
    return chosen if kept.all() else chosen[kept]


def _term(text: str, inputs: list[str]) -> tuple[str, ...]:
    return tuple(
        match_name(name, inputs, "the list of inputs") for name in ([text] if text in inputs else text.split("*"))
    )


def predict_table(model_path: Path, path: Path, out: Path, interval: float | None, reading: Reading) -> None:
    require_table_suffix(out)
    with announcing_compilation():
        model = knotwork.load(model_path)
        if not is_static(model):
            raise SettingError(f"{model_path} is a dynamic model; run it with `knotwork simulate`")
        table, X = _inputs_of(model, path, reading)
        rows = data.complete_rows(X, data.wanted_rows(table, reading, path), path, "got no prediction")
        predicted = pd.DataFrame(model.predict(X[rows]))
        added = [predicted.add_suffix("_predicted")]
        if interval is not None:
            for bound, suffix in zip(model.predict_interval(X[rows], interval), ("_lower", "_upper"), strict=True):
                added.append(pd.DataFrame(bound).add_suffix(suffix))
        if all(output.uncertainty for output in model.model_.outputs):
            added.append(data.coverage_column(pd.Series(model.coverage(X[rows]), predicted.index), path))
    data.say_errors(table, predicted.reindex(table.index), rows, path, "prediction")
    data.write_beside(table, added, path, reading, out)


def _inputs_of(model: Regressor, path: Path, reading: Reading) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The table, and the model's inputs in it. An input that the model does not use need not be there."""
    inputs, used = model.model_.inputs, model.model_.used
    table = data.read(path, reading, [column.name for column in inputs if column.levels])
    if not model.model_.named and list(table) == [str(number + 1) for number in range(len(inputs))]:
        return table, table.set_axis([column.name for column in inputs], axis=1)  # Neither has names.
    X = data.columns(table, [column.name for column, needed in zip(inputs, used, strict=True) if needed], path)
    for place in np.flatnonzero(~used):
        column = inputs[place]
        X.insert(int(place), column.name, column.levels[0] if column.levels else column.middle)
    return table, X


def write_report(model: Regressor, path: Path, out: Path, reading: Reading) -> None:
    table, X = _inputs_of(model, path, reading)
    y = data.columns(table, [output.column.name for output in model.model_.outputs], path)
    rows = data.complete_rows(X.join(y), data.wanted_rows(table, reading, path), path, "left out")
    model.report(out, X[rows], y[rows].squeeze(axis=1))
