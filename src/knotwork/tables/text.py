"""From the bytes of a file to its text."""

from pathlib import Path

import charset_normalizer

from knotwork.errors import DataError

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def decoded(path: Path) -> str:
    """The text of a file, with line feeds for line ends."""
    return with_line_feeds(file_text(path))


def file_text(path: Path) -> str:
    """The text of a file with the line ends that it has, since changing them would copy it."""
    # The library's score of how much a text looks like prose rejects tables of numbers and misranks the rest, so it
    # is left out: the first encoding that decodes the whole file is taken.
    matches = charset_normalizer.from_bytes(path.read_bytes(), cp_isolation=_ENCODINGS, threshold=float("inf"))
    match = min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if match is None:
        raise DataError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252; is its suffix right?")
    content = str(match)
    return (content.replace("\0", "") if "\0" in content else content).removeprefix("\ufeff")


def with_line_feeds(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
