"""What a plot is drawn from: one output of a model, its terms and some rows."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from knotwork.errors import SettingError
from knotwork.models.columns import Column, position_of
from knotwork.models.spline import SplineNetwork
from knotwork.models.static import Output
from knotwork.values import Array

POINTS = 600
"""The most rows drawn as dots."""
Inputs = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Subject:
    """One output of a model, with rows to draw under it if there are any."""

    output: Output
    columns: Sequence[Column]
    X: Array | None = None
    y: Array | None = None

    def inputs_of(self, term: object) -> Inputs:
        """An input or several, by name or position; by default the most important term."""
        if term is None:
            return self.terms()[0]
        names = [column.name for column in self.columns]
        inputs = tuple(position_of(each, names) for each in (term if isinstance(term, tuple | list) else [term]))
        if not inputs or len(set(inputs)) < len(inputs):
            raise SettingError(f"a term is one input or several different ones, not {term!r}")
        return inputs

    def terms(self) -> list[Inputs]:
        """The terms by importance. A network that is not a sum of terms is shown along each of its inputs."""
        parts, sizes = list(self.output.network.parts()), self.output.importance
        ranked = [parts[at] for at in (range(len(parts)) if sizes is None else np.argsort(-sizes, kind="stable"))]
        if not isinstance(self.output.network, SplineNetwork) and len(parts) == 1:
            ranked = [(index,) for index in parts[0]] + parts * (len(parts[0]) == 2)
        return [inputs for inputs in ranked if inputs] or [(0,)]

    @functools.cached_property
    def centre(self) -> Array:
        """Where the inputs that are not drawn are held."""
        if self.X is not None:
            return np.quantile(self.X, 0.5, axis=0, method="lower")
        return np.array([0.0 if column.levels else column.middle for column in self.columns])

    @functools.cached_property
    def sample(self) -> Array | None:
        return None if self.X is None else self.X[some_rows(len(self.X))]

    @functools.cached_property
    def errors(self) -> Array | None:
        if self.sample is None or self.y is None:
            return None
        return self.y[some_rows(len(self.y))] - self.output.network.predict(self.sample)

    def rows(self, inputs: Inputs, points: Array) -> Array:
        rows = np.tile(self.centre, (len(points), 1))
        rows[:, list(inputs)] = points
        return rows


def some_rows(count: int) -> Array:
    return np.sort(np.random.default_rng(0).permutation(count)[:POINTS])
