"""Between users' arrays and data frames, and the plain matrices that models take."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeGuard

import numpy as np
import pandas as pd
from scipy import sparse

from knotwork import limits
from knotwork.errors import DataError, suggestion
from knotwork.models.columns import Column
from knotwork.models.strays import strays_of
from knotwork.tables.names import level_name
from knotwork.tables.numbers import are_categories, is_missing, readings
from knotwork.tables.parquet import ParquetChunks
from knotwork.values import Array

LARGEST = 1e100
"""Beyond this, sums of squares come near overflowing."""
NO_READING = 1e29
"""Loggers write 1e30, 9.9e37 or the largest float for a lost value."""
_TIMES = ("date", "datetime", "time", "timedelta", "period")


def as_table(data: Any, what: str) -> pd.DataFrame | Array:
    """A frame or a two-dimensional array. A series is one column, and a dict holds named columns or one row."""
    if sparse.issparse(data):
        raise DataError(f"{what} is sparse, and sparse input is not supported: pass {what}.toarray()")
    if isinstance(data, ParquetChunks):
        raise DataError(f"only fit takes ParquetChunks as {what}; here, pass its chunks one at a time")
    if isinstance(data, pd.Series):
        data = data.to_frame()
    if not isinstance(data, pd.DataFrame) and hasattr(data, "to_pandas"):
        data = data.to_pandas()
    table = data if isinstance(data, pd.DataFrame) else as_array(data, what)
    if table.ndim == 0:
        raise DataError(f"{what} must hold the values themselves, not {data!r:.60}")
    if table.ndim != 2:
        hint = "Reshape your data with reshape(-1, 1) for one input, or reshape(1, -1) for one row"
        raise DataError(f"{what} must have rows and columns, but its shape is {table.shape}. {hint}")
    return table


def as_array(data: Any, what: str) -> pd.DataFrame | Array:
    """An array of any shape, or a frame if the values come with names."""
    try:
        if isinstance(data, Mapping):
            return pd.DataFrame(dict(data) if any(map(np.ndim, data.values())) else [data])
        array = np.ma.filled(data.astype(float), np.nan) if np.ma.isMaskedArray(data) else np.asarray(data)
    except ValueError as error:
        raise DataError(f"the rows or columns of {what} differ in length") from error
    if array.ndim == 1 and len(array) and isinstance(array[0], Mapping):
        return pd.DataFrame(array.tolist())
    return pd.DataFrame(array) if array.dtype.names else array


def is_labelled(data: Any) -> TypeGuard[pd.DataFrame | pd.Series]:
    return isinstance(data, pd.DataFrame | pd.Series)


def require_same_order(data: Any, other: Any, what: str, first: str = "X") -> None:
    """Rows are paired by position. Where their labels would pair them otherwise, only the user knows which is meant."""
    if is_labelled(data) and is_labelled(other):
        ours, theirs = data.index, other.index
        if len(ours) == len(theirs) and not ours.equals(theirs) and ours.is_unique and ours.isin(theirs).all():
            raise DataError(
                f"{first} and {what} have the same row labels in different orders; pass {what}.loc[{first}.index] to "
                f"pair rows by label, or {what}.to_numpy() to pair them by position"
            )


def names_of(table: pd.DataFrame | Array) -> list[str] | None:
    """The column names, unless there are none but numbers."""
    if isinstance(table, np.ndarray) or not any(isinstance(name, str) for name in table.columns):
        return None
    return [str(name) for name in table.columns]


def input_names(table: pd.DataFrame | Array) -> list[str] | None:
    """Any labels are names, such as wavelengths or what is left of numbered columns, unless they just count from 0."""
    if isinstance(table, np.ndarray) or list(table.columns) == list(range(table.shape[1])):
        return None
    return [str(name) for name in table.columns]


def learn(table: pd.DataFrame | Array, names: Sequence[str], what: str) -> tuple[Array, tuple[Column, ...]]:
    """The table as numbers, with a description of each column. Text and category columns of a frame become codes."""
    _require_distinct(names, what)
    levels = (
        [()] * len(names) if isinstance(table, np.ndarray) else [_levels(table.iloc[:, at]) for at in range(len(names))]
    )
    matrix = numbers(table, [Column(name, 0.0, 0.0, known) for name, known in zip(names, levels, strict=True)], what)
    lows, highs = matrix.min(axis=0).tolist(), matrix.max(axis=0).tolist()
    for name, low, high in zip(names, lows, highs, strict=True):
        if max(-low, high) > LARGEST or 0 < high - low < 1 / LARGEST:
            raise DataError(f"column {name!r} of {what} runs from {low:g} to {high:g}: give it another unit")
    return matrix, tuple(map(Column, names, lows, highs, levels))


def match(data: Any, columns: Sequence[Column], named: bool, owner: str) -> Array:
    """New rows as numbers. A frame's columns go by name if the model's had names, and others by position."""
    table = as_table(data, "X")
    wanted = [column.name for column in columns]
    names = [] if isinstance(table, np.ndarray) else [str(name) for name in table.columns]
    if isinstance(table, pd.DataFrame) and ((named and names_of(table)) or set(wanted) <= set(names)):
        if names != wanted:
            _require_distinct([name for name in names if name in wanted], "X")
            for name in wanted:
                if name not in names:
                    raise DataError(f"X has no column {name!r}; {suggestion(name, set(names) - set(wanted) or wanted)}")
            table = table.iloc[:, [names.index(name) for name in wanted]]
    elif table.shape[1] != len(columns):
        raise DataError(f"X has {table.shape[1]} features, but {owner} is expecting {len(columns)} features as input")
    elif names and input_names(table) and set(pd.DataFrame(table).columns) == set(range(len(names))):
        raise DataError("the numbered columns of X are out of order; sort them, or pass X.to_numpy() to keep the order")
    return numbers(table, columns, "X")


def numbers(table: pd.DataFrame | Array, columns: Sequence[Column], what: str) -> Array:
    kinds = {table.dtype.kind} if isinstance(table, np.ndarray) else {dtype.kind for dtype in table.dtypes}
    if "c" in kinds:
        raise DataError(f"Complex data not supported in {what}")
    if kinds <= set("biuf") and not any(column.levels for column in columns):
        matrix = np.asarray(table, float) if isinstance(table, np.ndarray) else table.to_numpy(float, na_value=np.nan)
    else:
        frame, matrix = pd.DataFrame(table), np.empty(table.shape)
        for index, column in enumerate(columns):
            matrix[:, index] = _column_numbers(frame.iloc[:, index], column, what)
    with np.errstate(all="ignore"):
        if not np.isfinite(matrix.sum()) and not (finite := np.isfinite(matrix)).all():
            row, index = divmod(int(np.argmin(finite)), finite.shape[1])
            found = "NaN (a missing value)" if np.isnan(matrix[row, index]) else "infinity"
            raise DataError(f"{what} has {found} in column {columns[index].name!r} at row {row}; drop or fill that row")
    return matrix


def stray_notes(values: Iterable[Array], columns: Sequence[Column]) -> list[str]:
    """A line on the first few columns with strays. One so large that sums would lose the other readings is refused."""
    notes = []
    for x, column in zip(values, columns, strict=True):
        if column.levels or not (found := strays_of(x, column.low, column.high)):
            continue
        strays, size = " and ".join(f"{value:g}" for value in found.values), np.abs(found.values).max()
        fact = f"holds {strays}, far from its other values ({found.low:.6g} to {found.high:.6g})"
        if size > max(NO_READING, 1e12 * (found.high - found.low)):
            raise DataError(f"column {column.name!r} {fact}; drop the rows where it marks a lost reading")
        notes.append(f"{column.name} {fact}. If that marks a lost reading, drop those rows.")
    return notes[:3]


def labelled_like(values: Array, data: Any, names: Sequence[str], flat: bool) -> Any:
    """[row, output] values, one-dimensional if the target was, and labelled if the rows are."""
    if not is_labelled(data):
        return values[:, 0] if flat else values
    return pd.Series(values[:, 0], data.index, name=names[0]) if flat else pd.DataFrame(values, data.index, list(names))


def _require_distinct(names: Sequence[str], what: str) -> None:
    repeated = pd.Index(names).duplicated()
    if repeated.any():
        raise DataError(f"{what} has two columns named {names[repeated.argmax()]!r}")


def _levels(values: pd.Series) -> tuple[str, ...]:
    """The categories of a column, or none if it holds numbers. Numbers with a few stray words are numbers."""
    if values.dtype.kind not in "OU" or _holds_times(values):
        return ()
    if not isinstance(values.dtype, pd.CategoricalDtype):
        cells = values.dropna().iloc[:: 1 + len(values) // 5000].astype(str).str.strip()
        numeric = cells.map(readings).astype(bool)
        if numeric.any() and not are_categories(cells[~numeric & ~cells.map(is_missing)], cells[numeric]):
            return ()
    levels = sorted({level_name(value) for value in values.dropna().unique()})
    limits.require_within(f"the number of categories in column {values.name!r}", len(levels), limits.CATEGORIES)
    return tuple(levels)


def _holds_times(values: pd.Series) -> bool:
    return values.dtype.kind in "mM" or pd.api.types.infer_dtype(values) in _TIMES


def _column_numbers(values: pd.Series, column: Column, what: str) -> Array:
    if _holds_times(values):
        raise DataError(f"column {column.name!r} of {what} holds dates or times; drop it or turn it into numbers")
    if column.levels:
        codes, distinct = pd.factorize(values)
        positions = pd.Index(column.levels).get_indexer([level_name(value) for value in distinct])
        if (positions < 0).any():
            unknown = level_name(distinct[positions.argmin()])
            hint = suggestion(unknown, column.levels)
            raise DataError(
                f"column {column.name!r} has the category {unknown!r}, which the model has not seen; {hint}"
            )
        return np.append(positions, np.nan)[codes]
    with warnings.catch_warnings(action="ignore"):
        converted = pd.to_numeric(values, errors="coerce").to_numpy(float, na_value=np.nan)
    stray = np.isnan(converted) & values.notna().to_numpy()
    if stray.any():
        row = int(stray.argmax())
        found = f"column {column.name!r} of {what} has {values.iloc[row]!r} at row {row}"
        if not isinstance(values.iloc[row], str):
            raise TypeError(f"{found}, but each argument must be a string or a real number")
        raise DataError(
            f"{found}, where a number is expected; knotwork.read_table reads decimal commas and status words, "
            "and codes need a data frame column of dtype category"
        )
    return converted
