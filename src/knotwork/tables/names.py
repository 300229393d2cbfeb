"""Names of columns and categories: making them unique, and finding the one that a user means."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np

from knotwork.errors import DataError, suggestion

_UNIT = re.compile(r"\s*[(\[][^()\[\]]*[)\]]$")


def folded(name: object) -> str:
    """A name without its letter case and stray spaces."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def bare(name: object) -> str:
    """A folded name without the unit in brackets that may follow it."""
    return _UNIT.sub("", folded(name))


def match_name(name: object, columns: Iterable[Any], source: object = "the table") -> Any:
    """The column called `name`: exactly, else in another letter case, else with a unit after it."""
    known = list(columns)
    for spelling, wanted in ((str, str(name)), (folded, folded(name)), (bare, folded(name))):
        matches = [column for column in known if spelling(column) == wanted]
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise DataError(f"{source} has both {matches[0]!r} and {matches[1]!r}; give the exact name, not {name!r}")
    raise DataError(f"{source} has no column {name!r}; {suggestion(name, known)}")


def unique_names(names: Iterable[str]) -> list[str]:
    """Columns without a name go by number, from 1. A repeated name gets its column's number too."""
    unique: dict[str, None] = {}
    for number, name in enumerate(names, 1):
        name = name or str(number)
        while name in unique:
            name = f"{name}_{number}"
        unique[name] = None
    return list(unique)


def level_name(value: object) -> str:
    """A level's text. The category 2 is the same whether it comes as 2, 2.0 or "2"."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return re.sub(r"^(-?\d+)\.0$", r"\1", str(value))
