"""Dates and times of day in their usual spellings."""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd

DATE_ORDERS = ("day-first", "month-first")

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d{4}|\d\d)"
    rf"|\d\d?\.?[- /]?{_MONTH}[- /]?(?:\d{{4}}|\d\d)|{_MONTH} \d\d?,? \d{{4}}"
)
_CLOCK = r"(\d{1,4}):(\d\d)(?::(\d\d(?:[.,]\d+)?))? ?([ap]m)? ?(?:([+-])(\d\d):?(\d\d)?|[a-z]{1,4})?"
_STAMP = re.compile(rf"(?:[a-z]{{3,9}},? )??({_DAY})(?:(?:T|,? +|[_:])({_CLOCK}))?", re.IGNORECASE)
_TIME_OF_DAY = re.compile(_CLOCK, re.IGNORECASE)
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(Z|[+-]\d\d:?\d\d)?)?")
_EITHER_ORDER = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.]\d+")


def is_time(cell: str) -> bool:
    """Whether a cell is a date, a time of day or both."""
    return bool(_STAMP.fullmatch(cell) or _TIME_OF_DAY.fullmatch(cell))


def is_iso(cell: str) -> bool:
    return bool(_ISO.fullmatch(cell))


def read_times(cells: pd.Series, order: str | None, doubt: Callable[[int, bool], None]) -> pd.Series:
    """Dates, or durations for bare times of day. Times with an offset come back in UTC.

    When day and month could be swapped, `doubt` gets the first such row, and whether the steps in time depend on it.
    """
    examples = [cell for cell in cells.dropna().iloc[:200].tolist() if is_time(cell)]
    if all(map(_TIME_OF_DAY.fullmatch, examples)):
        return _durations(cells)
    if iso := _ISO.fullmatch(examples[0]):
        times = pd.to_datetime(cells, format="ISO8601", errors="coerce", utc=True)
        if not any(map(is_time, cells[times.isna()].dropna().unique())):
            return times if iso[1] else times.dt.tz_localize(None)

    days, clocks = (pd.Series(part, cells.index, object) for part in _days_and_clocks(cells.fillna("").tolist()))
    clock = _durations(clocks)
    codes, distinct = pd.factorize(days)

    def read(day_first: bool) -> pd.Series:
        return _dates(distinct.tolist(), day_first).array.take(codes, allow_fill=True) + clock

    if order is not None:
        return read(order == "day-first")
    by_day, by_month = read(True), read(False)
    if by_day.count() != by_month.count():
        return max(by_day, by_month, key=pd.Series.count)
    differs = (by_day != by_month) & by_day.notna()
    if not differs.any() or "." in days[differs].iloc[0]:
        return by_day
    # A record that runs through midnight without a break does so in one reading only.
    breaks = [times.sort_values().diff().max() for times in (by_day, by_month)]
    if len(distinct) > 1 and min(breaks) < pd.Timedelta(days=1) < max(breaks):
        return by_day if breaks[0] < breaks[1] else by_month
    doubt(differs.idxmax(), len(distinct) > 1)
    return by_day


def _days_and_clocks(cells: list[str]) -> tuple[list[str | None], list[str | None]]:
    days, clocks = [], []
    day, start = None, ""
    for cell in cells:
        # Most stamps begin as the one before does, and need not be matched again.
        if start and cell.startswith(start):
            clock = cell[len(start) :].lstrip()
        elif match := _STAMP.fullmatch(cell):
            day, clock, start = match[1], match[2] or "0:00", cell[: match.start(2)] if match[2] else ""
        else:
            day, clock, start = None, None, ""
        days.append(day)
        clocks.append(clock)
    return days, clocks


def _dates(days: list[str], day_first: bool) -> pd.Series:
    def parsed(wanted: Callable[[str], bool], day_first: bool) -> pd.Series:
        chosen = pd.Series([day if wanted(day) else None for day in days], dtype=object)
        return pd.to_datetime(chosen, format="mixed", dayfirst=day_first, errors="coerce").dt.as_unit("us")

    def in_this_order(day: str) -> bool:
        # Given a month over 12, pandas would swap day and month for that date alone.
        either = _EITHER_ORDER.fullmatch(day)
        return not day[:4].isdigit() and not (either and int(either[2 if day_first else 1]) > 12)

    return parsed(in_this_order, day_first).fillna(parsed(lambda day: day[:4].isdigit(), False))


def _durations(cells: pd.Series) -> pd.Series:
    codes, distinct = pd.factorize(cells)
    seconds = np.array([*map(_seconds, distinct.tolist()), np.nan])  # The code of a missing cell, -1, picks the NaN.
    return pd.Series(pd.to_timedelta((seconds * 1e6).round(), unit="us")[codes], cells.index)


def _seconds(cell: str) -> float:
    match = _TIME_OF_DAY.fullmatch(cell)
    if not match:
        return np.nan
    hours, minutes, seconds, half, sign, offset_hours, offset_minutes = match.groups("0")
    hour = int(hours) if half == "0" else int(hours) % 12 + 12 * (half.lower() == "pm")
    offset = (int(offset_hours) * 60 + int(offset_minutes)) * (-1 if sign == "-" else 1)
    return (hour * 60 + int(minutes) - offset) * 60 + float(seconds.replace(",", "."))
