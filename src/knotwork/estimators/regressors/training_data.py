"""The arguments of `fit`, checked and turned into rows to train on and rows to validate with."""

import functools
import numbers
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from knotwork.errors import DataError, SettingError, suggestion
from knotwork.estimators import frames
from knotwork.estimators.regressors.chunks import Sampled, Source, survey
from knotwork.models.columns import Column
from knotwork.training.samples import Samples, held_out
from knotwork.values import Array

FEWEST_ROWS = 2


@dataclass(frozen=True, eq=False)
class TrainingData:
    matrix: Array
    targets: Array
    weights: Array
    columns: tuple[Column, ...]
    outputs: tuple[Column, ...]
    named: bool
    flat: bool
    unseen: tuple[Array, Array] | None = None
    source: Source | None = None
    """The whole data set, if the rows here are only a sample of it."""
    notes: tuple[str, ...] = ()

    @functools.cached_property
    def influence(self) -> str:
        """What the validation rows had to do with the fit. Tables repeat a few rows by chance, but not most of them."""
        assert self.unseen is not None
        repeated = np.isin(_fingerprints(*self.unseen), _fingerprints(self.matrix, self.targets))
        if repeated.mean() > 0.5:
            return f"{repeated.sum():,} of them repeat a training row, so it is optimistic"
        return "kept out of every choice"

    def samples(self, output: int) -> Samples:
        rows = self.matrix, np.ascontiguousarray(self.targets[:, output]), self.weights
        return Sampled(*rows, self.source, self.columns, self.outputs[output]) if self.source else Samples(*rows)


def training_data(X: Any, y: Any, sample_weight: Any, validation: Any, seed: int) -> TrainingData:
    table = frames.as_table(X, "X")
    if table.shape[1] == 0:
        raise DataError(f"X has 0 feature(s) (shape={table.shape}) while a minimum of 1 is required.")
    if len(table) < FEWEST_ROWS:
        raise DataError(f"too few rows: found {len(table)} sample(s), and a fit needs at least {FEWEST_ROWS}")
    frames.require_same_order(X, y, "y")
    frames.require_same_order(X, sample_weight, "sample_weight")
    names = frames.input_names(table)
    matrix, columns = frames.learn(table, names or [f"x{index}" for index in range(table.shape[1])], "X")
    targets, outputs, flat = _targets(y, len(matrix))
    for output, target in zip(outputs, targets.T, strict=True):
        if names and output.name in names and np.array_equal(matrix[:, names.index(output.name)], target):
            raise DataError(f"the target {output.name!r} is also a column of X; drop it from X")
    weights, unseen = row_weights(sample_weight, len(matrix)), None
    if not weights.any():
        raise DataError("the sample weights cannot all be zero")
    weights = weights / weights.max()
    if isinstance(validation, numbers.Real) and 0 < float(validation) < 1:
        held = held_out(len(matrix), float(validation), seed)
        held &= weights > 0
        unseen, weights[held] = (matrix[held], targets[held]) if held.any() else None, 0
    elif validation is not None:
        unseen = _validation_rows(validation, columns, outputs, names is not None)
    if not weights.all():
        kept = weights > 0
        if kept.sum() < FEWEST_ROWS:
            raise DataError(f"too few rows: {kept.sum()} sample(s) have a weight above zero and are not set aside")
        matrix, targets, weights = matrix[kept], targets[kept], weights[kept]
        columns, outputs = _narrowed(columns, matrix), _narrowed(outputs, targets)
    weights /= weights.mean()
    notes = (*frames.stray_notes(matrix.T, columns), *frames.stray_notes(targets.T, outputs))
    return TrainingData(matrix, targets, weights, columns, outputs, names is not None, flat, unseen, notes=notes)


def chunked_data(source: Source, targets: Any, sample_weight: Any, validation: Any, seed: int) -> TrainingData:
    if sample_weight is not None or isinstance(validation, numbers.Real):
        raise SettingError("a fit by chunks takes no sample weights, and its validation data must be a pair (X, y)")
    X, y, count = survey(source, targets, seed)
    data, missing = training_data(X, y, None, validation, seed), source.chunks.n_rows - count
    notes = data.notes + (f"Left out {missing:,} incomplete rows.",) * bool(missing)
    if count == len(X):
        return replace(data, notes=notes)
    return replace(data, source=source, notes=(*notes, f"The weights use all {count:,} rows; the rest, a sample."))


def row_weights(given: Any, n_rows: int) -> Array:
    try:
        weights = np.asarray(1.0 if given is None else given, dtype=float)
    except (TypeError, ValueError) as error:
        raise DataError(f"sample_weight must hold a number for each row: {error}") from error
    if weights.shape not in ((), (n_rows,)):
        raise DataError(f"X has {n_rows} rows, but sample_weight has the shape {weights.shape}")
    if not (np.isfinite(weights).all() and (weights >= 0).all()):
        raise DataError("each sample_weight must be finite and not negative")
    return np.broadcast_to(weights, n_rows)


def targets_like(y: Any, outputs: tuple[Column, ...], n_rows: int) -> Array:
    """Further targets of a model, by name if they have its names, or else by position."""
    names = [column.name for column in outputs]
    if isinstance(y, pd.DataFrame) and all(name in y for name in names):
        y = y[names]
    elif isinstance(y, pd.DataFrame) and any(name in y for name in names):
        absent = next(name for name in names if name not in y)
        raise DataError(f"y has no column {absent!r}; {suggestion(absent, y.columns)}")
    if not n_rows:
        raise DataError("there are no rows")
    targets = _targets(y, n_rows)[0]
    if targets.shape[1] != len(names):
        raise DataError(f"the model has {len(names)} targets, but y has the shape {targets.shape}")
    return targets


def _validation_rows(
    validation: Any, columns: tuple[Column, ...], outputs: tuple[Column, ...], named: bool
) -> tuple[Array, Array]:
    if not (isinstance(validation, tuple | list) and len(validation) == 2):
        raise SettingError("validation must be a pair (X, y) or a share of the rows between 0 and 1")
    try:
        frames.require_same_order(validation[0], validation[1], "y")
        matrix = frames.match(validation[0], columns, named, "the model")
        return matrix, targets_like(validation[1], outputs, len(matrix))
    except DataError as error:
        raise DataError(f"in the validation data, {error}") from error


def _targets(y: Any, n_rows: int) -> tuple[Array, tuple[Column, ...], bool]:
    if y is None:
        raise DataError("the fit requires y to be passed, but the target y is None")
    if not (isinstance(y, pd.Series | pd.DataFrame) or np.isscalar(y) or sparse.issparse(y)):
        y = frames.as_array(y, "y")
    table = frames.as_table(y[:, None] if isinstance(y, np.ndarray) and y.ndim == 1 else y, "y")
    if len(table) != n_rows or table.shape[1] == 0:
        raise DataError(f"X has {n_rows} rows, but y has the shape {y.shape}")
    count = table.shape[1]
    targets, columns = frames.learn(
        table, frames.names_of(table) or [f"y{at if count > 1 else ''}" for at in range(count)], "y"
    )
    for column in columns:
        if column.levels:
            raise DataError(f"the target {column.name!r} holds text such as {column.levels[0]!r}, and must be numbers")
    return targets, columns, y.ndim == 1


def _fingerprints(matrix: Array, targets: Array) -> Array:
    """One number for each row, the same for equal rows."""
    prints = np.zeros(len(matrix), np.uint64)
    for column in (*matrix.T, *targets.T):
        prints = prints * np.uint64(31) + pd.util.hash_array(column)
    return prints


def _narrowed(columns: tuple[Column, ...], matrix: Array) -> tuple[Column, ...]:
    """Rows that are set aside must not even set the ranges."""
    ranges = zip(columns, matrix.min(axis=0).tolist(), matrix.max(axis=0).tolist(), strict=True)
    return tuple(column.replace(low=low, high=high) for column, low, high in ranges)
