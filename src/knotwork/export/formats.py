"""Picks the exporter by a file's suffix."""

import os
from dataclasses import replace
from pathlib import Path

from knotwork.errors import ExportError, require_choice, suggestion
from knotwork.export.blueprint import Blueprint
from knotwork.export.c.code import c_files
from knotwork.export.c.fmu import fmu_bytes
from knotwork.export.c.text import header_beside, write_pair
from knotwork.export.lookup.table import tabulate
from knotwork.export.names import identifiers
from knotwork.export.symbolic.onnx import onnx_bytes
from knotwork.files import write_atomically
from knotwork.models.static import StaticModel

SUFFIXES = (".c", ".fmu", ".onnx", ".csv", ".fll", ".fis")


def export(
    blueprint: Blueprint,
    model: StaticModel | None,
    path: str | os.PathLike[str],
    name: str | None,
    precision: str,
    binary: bool,
) -> list[Path]:
    """Write the file or files and return their paths. The fuzzy formats read a static model's rules."""
    path, suffix = Path(path), Path(path).suffix.lower()
    require_choice("precision", precision, ("double", "float"))
    if suffix not in SUFFIXES:
        raise ExportError(f"there is no export format {suffix or path.name!r}; {suggestion(None, SUFFIXES)}")
    blueprint = replace(blueprint, name=identifiers([str(name or path.stem)])[0])
    if suffix == ".c":
        return write_pair(path, *c_files(blueprint, precision, header_beside(path).name))
    if suffix == ".csv":
        if blueprint.outputs[1:] and not blueprint.dynamic:
            raise ExportError("a lookup table holds one output: choose it with to_table(output=...)")
        return tabulate(blueprint).export(path)
    if suffix == ".fmu":
        write_atomically(path, fmu_bytes(blueprint, precision, binary))
    elif suffix == ".onnx":
        write_atomically(path, onnx_bytes(blueprint, precision))
    elif model is None:
        raise ExportError(f"{suffix} holds static rule bases and has no states: export a plant as .c, .fmu or .onnx")
    else:
        from knotwork.export.fuzzy.fis import fis_text
        from knotwork.export.fuzzy.fll import fll_text

        write_atomically(path, (fll_text if suffix == ".fll" else fis_text)(model, blueprint.name))
    return [path]
