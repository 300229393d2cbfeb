"""Numbers as people write them, and the words that stand for a missing one."""

import itertools
import re
import unicodedata
from collections.abc import Sequence
from typing import TypeVar

import numpy as np
import pandas as pd

LOST_WORDS = (
    *("NaN", "#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!", "Bad Input", "I/O Timeout"),
    *("No Data", "Comm Fail", "Calc Failed", "Intf Shut", "Scan Off", "Pt Created", "Not Connect"),
)
"""These stand for a lost value even among categories, where `None`, `Bad` or `Offline` may be a real one."""
MISSING_WORDS = (
    *LOST_WORDS,
    *("", "-", "--", "---", "?", "???", "NaT", "NA", "N/A", "n.a.", "null", "None", "missing"),
    *("inf", "+inf", "-inf", "Infinity", "-Infinity"),
    *("Bad", "Bad Data", "Bad Quality", "Timeout", "No Sample", "No Result", "Failed", "Error", "Invalid"),
    *("Shutdown", "Offline", "Configure", "Out of Serv", "Over Range", "Under Range", "Unit Down"),
)
_MISSING = {word.casefold() for word in MISSING_WORDS}

_EXPONENT = r"(?:[eEdD][+-]?\d+)?"
_SPELLINGS = {
    ".": re.compile(rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[, '’]\d{{3}})+)(?:\.\d*)?|\.\d+){_EXPONENT}", re.ASCII),
    ",": re.compile(rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[. '’]\d{{3}})+)(?:,\d*)?|,\d+){_EXPONENT}", re.ASCII),
}
_TO_PYTHON = {".": str.maketrans("dD", "ee", ", '’"), ",": str.maketrans("dD,", "ee.", ". '’")}
_WITH_UNIT = re.compile(r"(.*\d) ?([%°€$£][CF]?|(?<= )[^\W\d]\S{0,7})")
_Numbers = TypeVar("_Numbers", np.ndarray, pd.Series)


def is_missing(cell: str) -> bool:
    return cell.casefold() in _MISSING


def finite(numbers: _Numbers) -> _Numbers:
    """An infinity counts as missing."""
    if (infinite := np.isinf(numbers)).any():
        numbers = numbers.copy()
        numbers[infinite] = np.nan
    return numbers


def are_categories(words: pd.Series, numbers: pd.Series) -> bool:
    """Whether a column with these cells holds categories. A few words, however often repeated, do not make it so."""
    return len(words) > numbers.count() and 3 * words.nunique() >= numbers.nunique()


def readings(cell: str) -> dict[str, float]:
    """The value of a cell under each decimal mark that can read it. `1,234` has two values; a word has none."""
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell).replace("−", "-").replace("–", "-")
    if not cell or cell[0].isalpha():
        return {}
    if cell.startswith("(") and cell.endswith(")"):
        cell = "-" + cell[1:-1]
    elif cell.endswith("-"):
        cell = "-" + cell[:-1]
    return {
        mark: float(cell.translate(_TO_PYTHON[mark]))
        for mark, spelling in _SPELLINGS.items()
        if spelling.fullmatch(cell)
    }


def split_unit(cell: str) -> tuple[str, str]:
    """`12.5 kg` as `("12.5", "kg")`. Any other cell has no unit."""
    match = _WITH_UNIT.fullmatch(cell)
    return (match[1], match[2]) if match and readings(match[1]) else (cell, "")


def decimal_mark(cells: Sequence[str]) -> str | None:
    """The decimal mark of most of the cells that can be read in one way only."""
    suspects = [cell for cell in cells if "," in cell or cell.count(".") > 1]
    commas = sum(list(readings(cell)) == [","] for cell in suspects)
    for_point = (cell for cell in cells if ("." in cell or "," in cell) and list(readings(cell)) == ["."])
    points = len(list(itertools.islice(for_point, commas or 1)))
    return "," if commas > points else "." if points else None
