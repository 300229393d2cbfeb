"""The times that come with users' frames, and their rows put on an even clock."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from knotwork.errors import DataError
from knotwork.tables.clock import Clocked, even_clock
from knotwork.tables.dates import is_time, read_times
from knotwork.tables.names import match_name
from knotwork.tables.roles import time_column
from knotwork.values import Array


class Sheet(NamedTuple):
    """One recording with a row for each tick. Any value may be missing."""

    u: Array
    y: Array
    keep: Array
    clock: Clocked | None = None

    def to_rows(self, values: Array) -> Array:
        return values if self.clock is None else self.clock.to_rows(values)


def has_times(data: Any) -> bool:
    return isinstance(data, pd.DataFrame | pd.Series) and data.index.dtype.kind in "Mm"


def _dates(column: pd.Series) -> pd.Series:
    """The column as dates, if it spells them."""
    first = column.iloc[:20].dropna().tolist()
    if not (first and all(isinstance(cell, str) and is_time(cell) for cell in first)):
        return column

    def doubt(row: int, matters: bool) -> None:
        if matters:
            raise DataError(f"day and month are ambiguous in {column.iloc[row]!r}; convert the times with to_datetime")

    return read_times(column.astype("str").where(column.notna()).reset_index(drop=True), None, doubt).set_axis(
        column.index
    )


def _with_dates(frame: pd.DataFrame) -> pd.DataFrame:
    frame = frame.copy(deep=False)
    for name in frame.columns[[dtype.kind == "O" for dtype in frame.dtypes]]:
        frame[name] = _dates(frame[name])
    return frame


def split_times(u: Any, y: Any, time: Any, signals: Collection[str] = ()) -> tuple[Any, Any, pd.Index | None]:
    """u and y without their time column, and the times, if there are any. `time=False` looks for none."""
    if time is False:
        return u, y, None
    pair = [each.to_pandas() if hasattr(each, "to_pandas") and hasattr(each, "columns") else each for each in (u, y)]
    found: list[pd.Index] = []
    for place, data in enumerate(pair):
        if isinstance(data, pd.DataFrame) and data.columns.is_unique and not found[1:]:
            data = _with_dates(data)
            if time is None:
                name = time_column(data[[each for each in data.columns if str(each) not in signals]])
            else:
                name = match_name(time, data.columns, "u") if not found or time in data.columns else None
            if name is not None:
                found.append(pd.Index(data[name]))
                pair[place] = data.drop(columns=name)
    if time is not None and not found:
        raise DataError(f"time={time!r} must name a column of the frame u or y")
    indexes = [each.index for each in pair if isinstance(each, pd.DataFrame | pd.Series)]
    indexes = [pd.Index(_dates(each.to_series())) if each.dtype.kind == "O" else each for each in indexes]
    found += [each for each in indexes if each.dtype.kind in "Mm"]
    found += [each for each in indexes if isinstance(each.name, str) and time_column(each.to_frame(index=False))]
    return pair[0], pair[1], found[0] if found else None


def aligned(u: Any, y: Any) -> Any:
    """y at the times of u, if both have times and y has only some of them, as a laboratory's results do."""
    if not (has_times(u) and has_times(y)) or u.index.equals(y.index):
        return y
    if not (y.index.is_unique and y.index.isin(u.index).all()):
        raise DataError("y has times that u does not have; join them in one frame, or pass plain arrays")
    return y.reindex(u.index)


def on_clock(sheet: Sheet, times: pd.Index | None, dt: float | None) -> Sheet:
    if times is None or len(times) < 2:
        return sheet
    if len(times) != len(sheet.y):
        raise DataError(f"there are {len(times)} times for {len(sheet.y)} rows")
    frame = pd.DataFrame(np.column_stack([sheet.u, sheet.y, sheet.keep]), copy=False)
    frame["time"] = times
    clock = even_clock(frame, "time", dt)
    assert clock is not None
    u, y, keep = np.hsplit(clock.frame.to_numpy(float), [sheet.u.shape[1], -1])
    # A tick in a gap has no flag, and is left to the rules for gaps.
    return Sheet(u, y, ~(keep[:, 0] < 1), clock)
