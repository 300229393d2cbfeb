"""Runs a spline search on scaled and rotated inputs."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from knotwork.errors import SettingError
from knotwork.models.columns import Column
from knotwork.models.network import Network
from knotwork.models.rotated import RotatedNetwork
from knotwork.models.spline import SplineNetwork, Submodel
from knotwork.search.task import Fit, Task
from knotwork.values import Array


def principal_axes(task: Task) -> RotatedNetwork:
    """A blank network on the principal axes of the standardised inputs. Categories pass through unmixed."""
    X, identity = task.samples.X, np.eye(len(task.columns))
    mixed = np.array([not column.levels for column in task.columns]) & (np.ptp(X, axis=0) > 0)
    centre = np.where(mixed, np.average(X, axis=0, weights=task.samples.weights), 0.0)
    matrix = identity[~mixed]
    if mixed.any():
        scale = X[:, mixed].std(axis=0)
        standard = (X - centre)[:, mixed] / scale * np.sqrt(task.samples.weights / len(X))[:, None]
        variances, axes = np.linalg.eigh(standard.T @ standard)
        # A direction in which the rows do not vary would only magnify rounding.
        axes = axes[:, variances > 1e-12 * variances[-1]].T[::-1]
        axes *= np.sign(axes @ np.sqrt(np.arange(1, axes.shape[1] + 1)) + 1e-9)[:, None]
        matrix = np.vstack([axes / scale @ identity[mixed], matrix])
    return RotatedNetwork(len(centre), centre, matrix, SplineNetwork(len(matrix), (Submodel.blank((), ()),)))


def rotated_task(frame: RotatedNetwork, task: Task) -> Task:
    """The task as a spline network sees it behind the frame's rotation."""
    if task.knowledge.constrain is not None:
        raise SettingError("knowledge speaks of the inputs as they are, so it cannot be combined with rotate=True")
    X = frame.rotate(task.samples.X)

    def column(row: Array, x: Array) -> Column:
        source = task.columns[int(np.abs(row).argmax())]
        return source if source.levels and np.count_nonzero(row) == 1 else Column("", float(x.min()), float(x.max()))

    return replace(task, samples=replace(task.samples, X=X), columns=tuple(map(column, frame.matrix, X.T)))


def rotated_fit(frame: RotatedNetwork, task: Task, design: Callable[[Task], Fit]) -> Fit:
    """Design a spline network behind the frame's rotation."""

    def wrapped(network: Network) -> RotatedNetwork:
        return frame.replace(inner=network)

    fit = design(rotated_task(frame, task))
    inner = fit.leverage
    leverage = None if inner is None else lambda samples: inner(replace(samples, X=frame.rotate(samples.X)))
    return replace(fit, network=wrapped(fit.network), front=tuple(map(wrapped, fit.front)), leverage=leverage)
