"""What all generated C shares: literals, constant tables, templates and the pair of files."""

import re
import textwrap
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from knotwork import __version__
from knotwork.errors import ExportError
from knotwork.export.blueprint import describe
from knotwork.export.names import comment
from knotwork.export.single import singles
from knotwork.files import write_atomically
from knotwork.values import Array

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("knotwork.export.c"),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters.update(comment=comment, describe=describe)


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(f"{template}.jinja").render(version=__version__, **values)


def literals(values: Array, kind: str) -> list[str]:
    """The shortest text that gives each number back as a `double`, a `float` or an `int16_t`."""
    values = np.ravel(values)
    if not np.isfinite(values).all():
        raise ExportError("the model holds a number that is not finite")
    if kind == "float":
        return [f"{value!s}f" for value in singles(values)]
    return [repr(value) for value in values.astype(float if kind == "double" else int).tolist()]


def wrapped(text: str, indent: str = "    ", further: str = "        ") -> str:
    return textwrap.fill(text, 118, initial_indent=indent, subsequent_indent=further, break_on_hyphens=False)


def constant_table(name: str, values: Array, kind: str) -> str:
    body = wrapped(", ".join(literals(values, kind)), further="    ")
    return f"static const {kind} {name}[{np.size(values)}] = {{\n{body}\n}};"


def header_beside(path: Path) -> Path:
    # C has no way to escape anything inside an #include line.
    if re.search(r"""["'\\]|\?\?""", path.stem) or not path.stem.isprintable():
        raise ExportError(f"C cannot include a file named {path.stem!r}: leave out quotes, backslashes and '??'")
    return path.with_suffix(".h")


def write_pair(path: Path, source: str, header: str) -> list[Path]:
    write_atomically(path, source)
    write_atomically(header_beside(path), header)
    return [path, header_beside(path)]
