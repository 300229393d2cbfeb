"""The work of the commands that use a saved model of independent rows."""

from pathlib import Path

import numpy as np
import pandas as pd

from knotwork.cli import data
from knotwork.cli.console import announcing_compilation
from knotwork.cli.options import Reading
from knotwork.errors import SettingError
from knotwork.estimators.loading import load_for_use
from knotwork.estimators.regressors.predictor import Predictor
from knotwork.tables.writer import require_table_suffix


def predict_table(model_path: Path, path: Path, out: Path, interval: float | None, reading: Reading) -> None:
    require_table_suffix(out)
    with announcing_compilation():
        model = load_for_use(model_path)
        if not isinstance(model, Predictor):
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


def _inputs_of(model: Predictor, path: Path, reading: Reading) -> tuple[pd.DataFrame, pd.DataFrame]:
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


def write_report(model: Predictor, path: Path, out: Path, reading: Reading) -> None:
    table, X = _inputs_of(model, path, reading)
    y = data.columns(table, [output.column.name for output in model.model_.outputs], path)
    rows = data.complete_rows(X.join(y), data.wanted_rows(table, reading, path), path, "left out")
    model.report(out, X[rows], y[rows].squeeze(axis=1))
