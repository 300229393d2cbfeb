"""Workbooks and MATLAB files."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import python_calamine

from knotwork.errors import DataError, suggestion
from knotwork.tables.layout import SAMPLE_ROWS, find_layout
from knotwork.tables.names import folded, level_name, unique_names
from knotwork.tables.numbers import decimal_mark
from knotwork.tables.sheet import Sheet
from knotwork.words import listed

_SAMPLING_TIMES = ("ts", "dt")


def read_workbook(path: Path, sheet: str | None, header: int | None) -> Sheet:
    """The cells of the named sheet, or else of the one with the most cells."""
    try:
        with python_calamine.CalamineWorkbook.from_path(path) as workbook:
            names = _chosen(sheet, workbook.sheet_names, f"{path} has no sheet")
            sheets = {name: workbook.get_sheet_by_name(name, load_merged_cells=False) for name in names}
            chosen = max(sheets, key=lambda name: sheets[name].height * sheets[name].width)
            rows = sheets[chosen].to_python(skip_empty_area=False)
    except python_calamine.CalamineError as error:
        raise DataError(f"{path} cannot be read as a workbook: {error}; if it holds text, name it .txt") from None
    layout = find_layout([[_spelt(cell) for cell in row] for row in rows[:SAMPLE_ROWS]], header, str(path))
    if others := [name for name in sheets if name != chosen and sheets[name].height]:
        layout.notes.append(f"read the sheet {chosen!r}, not {listed(others)}; --sheet picks another")
    columns = [_cells(column) for column in zip(*rows[layout.start :], strict=True)]
    if not columns:
        raise DataError(f"{path} has no rows of data")
    strings = [cell.strip() for row in rows[layout.start :][:100] for cell in row if isinstance(cell, str)]
    found = Sheet(columns, pd.RangeIndex(layout.start + 1, len(rows) + 1), layout, decimal_mark(strings))
    return found.without(found.empty_places().tolist())


def _cells(column: tuple[Any, ...]) -> np.ndarray:
    if set(map(type, column)) <= {float, int}:
        return np.array(column, float)
    return np.array([cell if type(cell) in (float, int) else _spelt(cell) or np.nan for cell in column], object)


def _spelt(cell: object) -> str:
    if isinstance(cell, float):
        return level_name(cell)
    if hasattr(cell, "total_seconds"):
        minutes, seconds = divmod(cell.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    return str(cell).strip()


def _chosen(wanted: str | None, names: list[str], complaint: str) -> list[str]:
    matches = [name for name in names if wanted is None or folded(name) == folded(wanted)]
    if not matches:
        raise DataError(f"{complaint} {wanted!r}; {suggestion(wanted, names)}")
    return [wanted] if wanted in matches else matches


def read_matlab(path: Path, variable: str | None) -> pd.DataFrame:
    """The vectors and matrices as long as the named one, or else those of the most common length."""
    import scipy.io  # A quarter of a second that the other formats need not pay.

    with path.open("rb") as file:
        try:
            content = scipy.io.loadmat(file, simplify_cells=True)
        except NotImplementedError:
            raise DataError(f"{path} is a MATLAB 7.3 file; save it again with the option -v7") from None
        except Exception as error:  # SciPy raises a dozen kinds of error on a damaged file.
            raise DataError(f"{path} cannot be read as a MATLAB file: {error}") from None
    arrays = {name: array for name, array in _real_arrays(content, "") if not name.startswith("__")}
    signals = {name: array for name, array in arrays.items() if array.ndim in (1, 2) and array.size}
    if not signals:
        raise DataError(f"{path} holds no vector or matrix of real numbers")
    lengths = Counter(max(signals[name].shape) for name in _chosen(variable, list(signals), f"{path} has no variable"))
    length = max(lengths, key=lambda length: (lengths[length], length))

    names, columns = [], []
    for name, array in signals.items():
        if max(array.shape) == length:
            block = np.atleast_2d(array.T if len(array) == length else array)
            names += [name] if len(block) == 1 else [f"{name}_{number + 1}" for number in range(len(block))]
            columns += list(block)
    table = pd.DataFrame(dict(zip(unique_names(names), columns, strict=True)))
    table.attrs = {"notes": [], "units": {}}
    if others := [name for name, array in signals.items() if max(array.shape) != length]:
        table.attrs["notes"].append(f"left out for their other length: {listed(others)}; --sheet picks by variable")
    for name, array in arrays.items():
        if name.split(".")[-1].casefold() in _SAMPLING_TIMES and array.ndim == 0 and 0 < array < np.inf:
            table.attrs["dt"] = float(array)
    return table


def _real_arrays(content: dict[str, Any], prefix: str) -> Iterator[tuple[str, np.ndarray]]:
    for name, value in content.items():
        if isinstance(value, dict):
            yield from _real_arrays(value, f"{prefix}{name}.")
        elif isinstance(value, np.ndarray | int | float) and np.asarray(value).dtype.kind in "fiub":
            yield prefix + name, np.asarray(value, dtype=float)
