"""Numbers, counts, lists and tables as plain text."""

import math
from collections.abc import Iterable, Sequence


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def first_few(words: Sequence[str], most: int) -> str:
    """The words with commas between them, cut short when they are many."""
    return ", ".join(words[:most]) + (f" and {len(words) - most} more" if len(words) > most else "")


def listed(names: Iterable[object], most: int = 6) -> str:
    """Quoted names for a message."""
    return first_few([repr(name) for name in names], most)


def exact(value: float) -> str:
    """The shortest text that gives the number back."""
    return repr(float(value)).removesuffix(".0")


def number(value: float, scale: float | None = None) -> str:
    """Four significant digits, or with `scale`, enough to tell apart values a thousandth of it apart."""
    if not scale or not math.isfinite(value):
        return f"{value + 0.0:.4g}" if not 1e4 <= abs(value) < 1e9 else f"{value:.0f}"
    rounded = round(float(value), 3 - math.floor(math.log10(scale)))
    return f"{rounded + 0.0:.15g}"


def aligned(rows: Sequence[Sequence[str]], indent: str = "  ") -> list[str]:
    """The rows as lines, with their columns lined up."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [indent + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
