"""Writing a table so that a spreadsheet shows its text and never runs it."""

import io
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from knotwork.errors import SettingError
from knotwork.files import write_atomically

# A spreadsheet set to another separator starts a new cell after a semicolon, a tab or a line break.
_CELL_START = r"(^|[;\t\r\n])"
_FORMULA = r"""(?=[\s"]*[=+\-@＝＋－＠])"""

# Rows are spelt as JSON, whose numbers are the shortest that read back exactly; msgspec does it far faster than `repr`.
# One translation then takes out JSON's marks. Those in text get past it as bytes that UTF-8 never uses.
_MARKS, _STAND_INS = b'[]",T', b"\xfb\xfc\xfd\xfe\xff"
_HIDDEN = bytes.maketrans(_MARKS, _STAND_INS)
_ROWS_AT_ONCE = 5000


def guarded(text: str) -> str:
    """An apostrophe makes a spreadsheet take what follows as text."""
    return re.sub(_CELL_START + _FORMULA, r"\1'", text)


def unguarded(text: str) -> str:
    return re.sub(f"{_CELL_START}'{_FORMULA}", r"\1", text) if "'" in text else text


def require_table_suffix(path: str | os.PathLike[str]) -> None:
    if Path(path).suffix.lower() not in (".csv", ".tsv", ".parquet", ".txt", ".dat", ""):
        raise SettingError(f"cannot write a table as {Path(path).suffix}; use .csv, .tsv or .parquet")


def write_table(table: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write CSV, or TSV or Parquet if the suffix says so, atomically and without the index."""
    require_table_suffix(path)
    suffix = Path(path).suffix.lower()
    if suffix == ".parquet":
        write_atomically(path, table.to_parquet(index=False))
        return
    separator = "\t" if suffix == ".tsv" else ","
    to_csv = bytes.maketrans(b",T" + _STAND_INS, f"{separator} ".encode() + _MARKS)  # The T is that of ISO dates.
    empty = _verbatim('""' if table.shape[1] == 1 else "")  # An empty line would not count as a row.
    columns = [_speller(column, separator, empty) for _, column in table.items()]
    content = io.BytesIO()
    content.write((separator.join(_quoted(name, separator) for name in table.columns) + "\n").encode())
    for start in range(0, len(table), _ROWS_AT_ONCE):
        rows = zip(*(spelt(slice(start, start + _ROWS_AT_ONCE)) for spelt in columns), strict=True)
        content.write(msgspec.json.Encoder().encode_lines(rows).translate(to_csv, delete=b'[]"'))
    write_atomically(path, content.getvalue())


def _speller(column: pd.Series, separator: str, empty: msgspec.Raw) -> Callable[[slice], list[Any]]:
    """A function from some rows of the column to their cells, ready for the encoder."""
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    if column.dtype.kind == "f":
        numbers = column.to_numpy(float, na_value=np.nan)
        return lambda rows: _numbers(numbers[rows], empty)
    if column.dtype.kind in "iu":
        counts, missing = column.fillna(0).to_numpy(), column.isna().to_numpy()
        return lambda rows: _with_gaps(counts[rows].tolist(), missing[rows], empty)
    if column.dtype.kind == "M":
        return _date_speller(column, empty)
    codes, distinct = pd.factorize(column)
    # The code of a missing cell, -1, picks the last.
    cells = [_verbatim(_quoted(cell, separator)) or empty for cell in distinct.tolist()] + [empty]
    return lambda rows: [cells[code] for code in codes[rows].tolist()]


def _numbers(numbers: np.ndarray, empty: msgspec.Raw) -> list[Any]:
    cells = numbers.tolist()
    whole = np.flatnonzero((numbers == np.trunc(numbers)) & (np.abs(numbers) < 1e16))
    for place, number in zip(whole.tolist(), numbers[whole].astype(np.int64).tolist(), strict=True):
        cells[place] = number
    return _with_gaps(cells, ~np.isfinite(numbers), empty)


def _date_speller(column: pd.Series, empty: msgspec.Raw) -> Callable[[slice], list[Any]]:
    """Every date of a column has the same, shortest exact form, so that one format reads them all."""
    local, zone = column.dt.tz_localize(None).to_numpy(), column.dt.tz
    known = local[~np.isnat(local)]
    units = ["s", "ms", "us", "ns"] if zone else ["D", "s", "ms", "us", "ns"]
    stamps = local.astype(next(f"M8[{unit}]" for unit in units if (known.astype(f"M8[{unit}]") == known).all()))
    codes, offsets = np.zeros(len(local), int), np.array([""])
    if zone and len(known):
        _, first, codes = np.unique(local - column.dt.tz_convert(None).to_numpy(), True, True)
        offsets = np.array([str(stamp)[-6:] for stamp in column.iloc[first]])
    return lambda rows: _with_gaps(
        (np.datetime_as_string(stamps[rows]) + offsets[codes[rows]]).tolist(), np.isnat(stamps[rows]), empty
    )


def _with_gaps(cells: list[Any], missing: np.ndarray, empty: msgspec.Raw) -> list[Any]:
    for place in np.flatnonzero(missing).tolist():
        cells[place] = empty
    return cells


def _verbatim(text: str) -> msgspec.Raw:
    return msgspec.Raw(text.encode().translate(_HIDDEN))


def _quoted(cell: object, separator: str) -> str:
    text = guarded(str(cell))
    return '"' + text.replace('"', '""') + '"' if re.search(f'["\r\n;{separator}]', text) else text
