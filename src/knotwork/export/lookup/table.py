"""Lookup tables with linear interpolation, for processors too small for the model itself."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from knotwork import limits
from knotwork.errors import DataError, ExportError, SettingError, require_choice
from knotwork.export.blueprint import Blueprint
from knotwork.export.c.text import constant_table, header_beside, render, write_pair
from knotwork.export.lookup import breakpoints
from knotwork.export.names import identifiers
from knotwork.export.single import singles
from knotwork.graph.operations import Spline, Trapezoids
from knotwork.graph.program import Program
from knotwork.models.columns import Column, position_of
from knotwork.tables.names import level_name
from knotwork.tables.writer import write_table
from knotwork.values import Array
from knotwork.words import number

INPUTS, BREAKPOINTS, VALUES = 8, 4096, 1_000_000
TOP, ONE = 32767, 32768
"""Integer codes run from -TOP to TOP, and fractions count in steps of 1 / ONE."""


@dataclass(frozen=True)
class Scale:
    """A quantity is `code * step + offset`. With no step, the code is the quantity as a float."""

    step: float | None = None
    offset: float = 0.0

    @staticmethod
    def spanning(values: Array, dtype: str) -> "Scale":
        low, high = float(values.min()), float(values.max())
        return Scale() if dtype == "float" else Scale((high - low) / (2 * TOP) or 1.0, (low + high) / 2)

    def encode(self, values: Array) -> Array:
        if self.step is None:
            return singles(values).astype(float)
        return np.clip(np.rint((values - self.offset) / self.step), -TOP, TOP).astype(np.int64)

    def decode(self, codes: Array) -> Array:
        return codes * (self.step or 1.0) + self.offset


@dataclass(frozen=True, eq=False, repr=False)
class LookupTable:
    """One output over a grid of the inputs that it depends on. Beyond the breakpoints it holds its edge."""

    inputs: tuple[Column, ...]
    output: Column
    dtype: str
    scales: tuple[Scale, ...]
    """For each input, then for the output."""
    codes: tuple[Array, ...]
    """What is stored: each input's breakpoints, then the values."""
    worst_error: float = math.nan
    """The largest difference from the model that a search of the whole grid found, rounding included."""
    worst_at: dict[str, float] = field(default_factory=dict)

    @property
    def axes(self) -> dict[str, Array]:
        parts = zip(self.inputs, self.scales, self.codes, strict=False)
        return {column.name: scale.decode(codes) for column, scale, codes in parts}

    @property
    def values(self) -> Array:
        return self.scales[-1].decode(self.codes[-1])

    @property
    def n_bytes(self) -> int:
        """The size of the breakpoints and the values."""
        return sum(codes.size for codes in self.codes) * (4 if self.dtype == "float" else 2)

    def __call__(self, X: ArrayLike) -> Array:
        """What the exported C gives, for rows of the table's own inputs, or a frame that names them."""
        if isinstance(X, pd.DataFrame):
            X = np.column_stack([_coded(X.iloc[:, position_of(each.name, list(X))], each) for each in self.inputs])
        rows = np.asarray(X, dtype=float)
        if rows.shape[1:] != (len(self.inputs),) or not np.isfinite(rows).all():
            raise DataError(f"the table takes rows of {len(self.inputs)} finite numbers: {', '.join(self.axes)}")
        cells, shares = [], []
        for x, scale, axis in zip(rows.T, self.scales, self.codes, strict=False):
            x = np.clip(scale.encode(x), axis[0], axis[-1])
            cells.append(cell := np.searchsorted(axis[1:-1], x, "right"))
            along, width = x - axis[cell], axis[cell + 1] - axis[cell]
            shares.append(along / width if self.dtype == "float" else along * ONE // width)

        def blend(corner: tuple[Array, ...]) -> Array:
            depth = len(corner)
            if depth == len(cells):
                return self.codes[-1][corner]
            low, high, share = blend((*corner, cells[depth])), blend((*corner, cells[depth] + 1)), shares[depth]
            return low + ((high - low) * share if self.dtype == "float" else ((high - low) * share + ONE // 2) // ONE)

        return self.scales[-1].decode(blend(()))

    def __repr__(self) -> str:
        size = " x ".join(f"{len(axis)} ({name})" for name, axis in self.axes.items())
        place = ", ".join(f"{name} = {value:.6g}" for name, value in self.worst_at.items())
        return (
            f"Lookup table for {self.output.name}: {size}, {self.dtype}, {self.n_bytes:,} bytes\n"
            f"Worst error {number(self.worst_error)} at {place}"
        )

    def export(self, path: str | os.PathLike[str], *, name: str | None = None) -> list[Path]:
        """Write C with a header, or CSV with one row for each point of the grid."""
        path, columns = Path(path), (*self.inputs, self.output)
        if path.suffix.lower() == ".csv":
            stored = [*breakpoints.grid(self.codes[:-1]).T, self.codes[-1].ravel()]
            names, data = [column.name for column in columns], list(map(Scale.decode, self.scales, stored))
            if self.dtype == "int16":
                names, data = names + [f"{text} (code)" for text in names], data + stored
            write_table(pd.DataFrame(np.column_stack(data), columns=names), path)
            return [path]
        if path.suffix.lower() != ".c":
            raise ExportError(f"a lookup table is written as .c or .csv, not as {path.suffix or path.name!r}")
        kind = "float" if self.dtype == "float" else "int16_t"
        arrays = [*(f"breakpoints_{index}" for index in range(len(self.inputs))), "values"]
        values = {
            "table": self,
            "name": identifiers([name or path.stem])[0],
            "kind": kind,
            "header": header_beside(path).name,
            "signals": list(zip(identifiers(column.name for column in columns), columns, self.scales, strict=True)),
            "arrays": [constant_table(*pair, kind) for pair in zip(arrays, self.codes, strict=True)],
            "shape": self.codes[-1].shape,
        }
        return write_pair(path, render("table.c", **values), render("table.h", **values))


def tabulate(
    blueprint: Blueprint,
    shape: int | Sequence[int] | None = None,
    axes: Mapping[Any, ArrayLike] | None = None,
    target: int = 0,
    dtype: str = "float",
) -> LookupTable:
    if blueprint.dynamic:
        raise ExportError("a lookup table has no states, so it cannot hold a dynamic model: export it as .c")
    require_choice("dtype", dtype, ("float", "int16"))
    names = [column.name for column in blueprint.inputs]
    if not isinstance(axes, Mapping | None):
        raise SettingError(f"axes must give breakpoints by input, such as {{{names[0]!r}: [0, 1, 5]}}")
    given = {position_of(key, names): _checked(key, axis) for key, axis in (axes or {}).items()}
    varying = [at for at in blueprint.inputs_behind([target]) if blueprint.inputs[at].high > blueprint.inputs[at].low]
    used = sorted({*varying, *given} or [0])
    limits.require_within("the number of inputs of a lookup table", len(used), INPUTS)
    columns = tuple(blueprint.inputs[index] for index in used)
    fixed = [given.get(at, np.arange(float(len(column.levels)))) for at, column in zip(used, columns, strict=True)]
    counts = _counts(shape, fixed)
    program = Program(blueprint.graph.replace(outputs=(blueprint.graph.outputs[target],)))

    def model(points: Array) -> Array:
        rows = np.tile([float(column.low) for column in blueprint.inputs], (len(points), 1))
        rows[:, used] = points
        return program(rows)[:, 0]

    knots = [_knots(blueprint, index) for index in used]
    candidates = [
        axis if len(axis) else _candidates(columns[at], knots[at], counts[at]) for at, axis in enumerate(fixed)
    ]
    placed = [breakpoints.place(model, candidates, at, count) for at, count in enumerate(counts)]
    discrete = [bool(column.levels) for column in columns]
    scales = [
        Scale(1.0) if is_code and dtype == "int16" else Scale.spanning(axis, dtype)
        for axis, is_code in zip(placed, discrete, strict=True)
    ]
    codes = [np.unique(scale.encode(axis)) for scale, axis in zip(scales, placed, strict=True)]
    for column, axis in zip(columns, codes, strict=True):
        if len(axis) < 2:
            raise ExportError(f"the range of {column.name!r} is too narrow for a table of {dtype}")
    stored = list(map(Scale.decode, scales, codes))
    values = model(breakpoints.grid(stored)).reshape([len(axis) for axis in stored])
    scale = Scale.spanning(values, dtype)
    table = LookupTable(columns, blueprint.outputs[target], dtype, (*scales, scale), (*codes, scale.encode(values)))
    error, place = breakpoints.worst(lambda points: np.abs(table(points) - model(points)), placed, knots, discrete)
    return replace(table, worst_error=error, worst_at=dict(zip(table.axes, place.tolist(), strict=True)))


def _coded(values: pd.Series, column: Column) -> Array:
    """A category's levels as their codes. A level that the table lacks is NaN."""
    return (
        values.map(level_name).map({text: code for code, text in enumerate(column.levels)}) if column.levels else values
    )


def _checked(name: object, axis: ArrayLike) -> Array:
    points = np.asarray(axis)
    points = points.astype(float) if points.dtype.kind in "fiu" else np.zeros(0)
    if not (points.ndim == 1 and len(points) > 1 and np.isfinite(points).all() and (np.diff(points) > 0).all()):
        raise SettingError(f"the axis of {name!r} needs two or more finite breakpoints in increasing order")
    return points


def _counts(shape: Any, fixed: Sequence[Array]) -> list[int]:
    """The number of breakpoints on each axis. Given axes and categories keep their own."""
    if shape is None:
        shape = max(3, min(33, round(4096 ** (1 / len(fixed)))))
    counts = [shape] * len(fixed) if np.ndim(shape) == 0 else list(shape)
    if len(counts) != len(fixed) or not all(isinstance(count, int | np.integer) and count > 1 for count in counts):
        raise SettingError(f"shape must be a whole number above 1, or one for each of the table's {len(fixed)} inputs")
    counts = [len(axis) or int(count) for axis, count in zip(fixed, counts, strict=True)]
    limits.require_within("the number of breakpoints on an axis", max(counts), BREAKPOINTS)
    limits.require_within("the number of values in a lookup table", math.prod(counts), VALUES)
    return counts


def _knots(blueprint: Blueprint, index: int) -> Array:
    """Where the model may have a corner along an input."""
    found = [np.zeros(0)]
    for operation in blueprint.graph.operations:
        if isinstance(operation, Spline):
            found += [axis.knots for slot, axis in zip(operation.inputs, operation.axes, strict=True) if slot == index]
        elif isinstance(operation, Trapezoids):
            found.append(operation.points.reshape(-1, 4)[np.equal(operation.inputs, index)].ravel())
    return np.unique(np.concatenate(found))


def _candidates(column: Column, knots: Array, count: int) -> Array:
    even = np.linspace(column.low, column.high if column.high > column.low else column.low + 1, max(513, 8 * count))
    return np.union1d(even, knots[(knots > column.low) & (knots < column.high)])
