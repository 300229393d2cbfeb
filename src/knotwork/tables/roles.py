"""Columns that are not measurements: the clock, and counters of rows."""

import re
from typing import Any

import numpy as np
import pandas as pd

from knotwork.tables.names import bare

_TIME_NAME = re.compile(
    r"(elapsed|unix|epoch|sample|local|utc)?[ _]?(time[ _]?(stamp)?|date[ _]?(time)?|zeit|temps|tiempo|tempo|datum)"
    r"([ _/](in )?(s|secs?|seconds|ms|us|ns|min|minutes|h|hours|d|days|utc))?"
)
_SHORT_TIME_NAME = re.compile(r"t([ _/](s|sec|ms|min|h))?|secs?|seconds|minutes|hours|epoch|elapsed")
_TEMPERATURE = re.compile(r"T(\s*[(\[](?!(s|secs?|seconds|ms|min|minutes|h|hours|d|days)[)\]]).*)?")
_INDEX_NAME = re.compile(r"(row|sample|record|obs)?[ _]?(index|idx|id|no\.?|nr\.?|number|#)?|unnamed: \d+|[nki]")


def time_column(table: pd.DataFrame) -> Any:
    """The name of the column that holds the clock, or None."""
    kinds = [dtype.kind for dtype in table.dtypes]
    for kind in "Mm":
        if kind in kinds:
            return table.columns[kinds.index(kind)]
    for place, name in enumerate(table.columns):
        spelling = bare(name)
        named, hinted = _TIME_NAME.fullmatch(spelling), _SHORT_TIME_NAME.fullmatch(spelling)
        if kinds[place] not in "fiu" or not (named or hinted or (place == 0 and name == "1")):
            continue
        times = table.iloc[:, place].dropna().to_numpy(float)
        if len(times) < 3:
            continue
        if _TEMPERATURE.fullmatch(str(name)) and not (name == "T" and times[0] == 0):
            continue  # A temperature may be ramped as evenly as a clock runs.
        # A duration among the inputs is also called time: the values must run like a clock.
        steps = np.diff(times)
        moves = steps[steps != 0]
        one_way = len(moves) > max(len(steps) / 100, 1) and max(np.mean(moves > 0), np.mean(moves < 0)) >= 0.9
        if named and ((one_way and (len(moves) > len(steps) / 2 or len(moves) > 20)) or _even(np.diff(np.sort(times)))):
            return name
        if hinted and str(name)[0] != "T" and one_way and len(moves) > len(steps) / 2:
            return name
        if _even(steps) and steps[0] > 0:
            return name
    return None


def row_indexes(table: pd.DataFrame) -> list[Any]:
    """The columns that only number or label the rows."""
    found = []
    for place, (name, column) in enumerate(table.items()):
        named = bool(_INDEX_NAME.fullmatch(bare(name))) or (place == 0 and name == "1")
        if len(column) < 3 or not (named or place == 0):
            continue
        if column.dtype.kind in "fiu":
            values = column.to_numpy(float, na_value=np.nan)
            counts = values[0] in (0, 1) and (np.diff(values) == 1).all()
            labels = len(str(name)) > 1 or name in ("1", "#")
            if (counts and (named or len(values) >= 20)) or (
                named and labels and (values % 1 == 0).all() and column.is_unique and _dense_or_sorted(values)
            ):
                found.append(name)
        elif column.dtype.kind == "O" and column.is_unique:
            found.append(name)
    return found


def _dense_or_sorted(values: np.ndarray) -> bool:
    return bool(np.ptp(values) < 2 * len(values) or (np.diff(values) > 0).all())


def _even(steps: np.ndarray) -> bool:
    usual = np.median(steps)
    return bool(usual > 0 and np.mean(np.abs(steps - usual) <= 0.01 * usual) >= 0.9)
