"""The one reader of data files."""

import os
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from knotwork.errors import DataError, SettingError, require_choice
from knotwork.tables.binary import read_matlab, read_workbook
from knotwork.tables.cells import typed_table
from knotwork.tables.dates import DATE_ORDERS
from knotwork.tables.delimited import read_delimited
from knotwork.tables.numbers import LOST_WORDS
from knotwork.tables.parquet import is_parquet, read_parquet
from knotwork.tables.tags import widened

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_ARCHIVES = (".gz", ".zip", ".bz2", ".xz", ".zst", ".7z")
_SEPARATOR_WORDS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


def read_table(
    path: str | os.PathLike[str],
    *,
    sheet: str | None = None,
    header: int | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    text: Iterable[str] = (),
    long: bool | None = None,
) -> pd.DataFrame:
    """Read delimited text, a workbook, Parquet or a MATLAB file as a data frame.

    The layout is found from the file; the options settle what is ambiguous. Status words and stray words in a
    column of numbers become NaN. `attrs["notes"]` lists what was mended or left out, and `attrs["units"]` the units.

    Parameters
    ----------
    sheet
        The sheet of a workbook, or a MATLAB variable whose length picks the columns.
    header
        The row of names, counted from 1, or 0 for none. Columns without names are called "1", "2" and so on.
    separator
        One character, or "tab" or "space".
    decimal
        "." or ",".
    dates
        "day-first" or "month-first".
    text
        Columns to keep as text even if they look like numbers.
    long
        Whether rows of time, tag and value become one column a tag.
    """
    file = Path(path)
    text = [text] if isinstance(text, str) else list(text)
    separator = _SEPARATOR_WORDS.get(separator or "", separator)
    if separator is not None and (len(separator) != 1 or not separator.isascii() or separator in '"\r\n'):
        raise SettingError(f"separator={separator!r} is not one plain character, 'tab' or 'space'")
    if decimal is not None:
        require_choice("decimal", decimal, ".,")
    if dates is not None:
        require_choice("dates", dates, DATE_ORDERS)
    file.stat()
    if file.suffix.lower() in _ARCHIVES:
        raise DataError(f"{file} is compressed; unpack it first")

    if is_parquet(file):
        table = read_parquet(file)
        table.attrs = {"notes": [], "units": {}}
    elif file.suffix.lower() == ".mat":
        table = read_matlab(file, sheet)
    elif file.suffix.lower() in _WORKBOOKS:
        table = typed_table(read_workbook(file, sheet, header), str(file), decimal, dates, text)
    else:
        table = typed_table(read_delimited(file, header, separator, decimal, text), str(file), decimal, dates, text)
    table = table if long is False else widened(table, str(file), required=bool(long))
    for name, dtype in zip(table.columns.tolist(), table.dtypes.tolist(), strict=True):
        if dtype.kind == "O" and (lost := table[name].isin(LOST_WORDS)).any():
            table[name] = table[name].mask(lost)
    return table
