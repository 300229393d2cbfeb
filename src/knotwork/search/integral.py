"""The integral loss for every family: its search runs on quadrature rows in place of the measured ones."""

import functools
from dataclasses import replace

import numpy as np

from knotwork.errors import DataError, SettingError
from knotwork.knowledge.penalties import penalties_of
from knotwork.models.network import Network, Separable
from knotwork.search.anova.design import anova
from knotwork.search.task import Designer, Fit, Task
from knotwork.training.integral import Integral, MixedLoss, span_nodes
from knotwork.training.quadrature import NODES, integration_rows
from knotwork.training.samples import Samples
from knotwork.training.separable import train

TREND_ROWS = 2_000
UNDERFITTED = 4
"""A mean square of this many times the noise's is no longer put down to noise."""
COLLAPSE = 10
"""A mixed rule has failed if it multiplies the error against the interpolant by this, to a size that matters."""


def design_with_loss(design: Designer, task: Task) -> Fit:
    """`design(task)`, on the integral of the error if that is the task's loss."""
    loss = Integral() if task.loss == "integral" else task.loss
    if not isinstance(loss, Integral):
        return design(task)
    mixed = (
        None
        if loss.rule in ("interpolant", "measured")
        else MixedLoss.of(task.samples, loss.rule, task.knowledge.settled.constrain)
    )
    if mixed and (task.training.early_stopping or task.training.jacobian == "joint"):
        raise SettingError(f'the rule {loss.rule!r} works with neither early_stopping nor jacobian="joint"')
    if mixed and penalties_of(task.penalty):
        raise SettingError(f'the rule {loss.rule!r} takes no penalty; use loss="integral"')
    categorical = np.array([bool(column.levels) for column in task.columns])
    trend = functools.cache(lambda: _trend(task))
    rows = integration_rows(task.samples, categorical, 0 if loss.rule == "measured" else NODES, trend)
    fit = design(replace(task, samples=rows, loss="squared"))
    # Very uneven rows count as few, lest their noise be fitted. Precise data then get far too small a model.
    worth = rows.weights.sum() / len(task.samples)
    if worth < 1 / 4 and rows.error(fit.network) > UNDERFITTED * task.samples.error(trend()):
        rows = Samples(rows.X, rows.y, rows.weights / worth)
        fuller = design(replace(task, samples=rows, loss="squared"))
        fit = min(fit, fuller, key=lambda each: rows.error(each.network))
    if mixed and fit.prior:  # The automatic search's many weights are sound only under its prior.
        fit = design(replace(task, samples=rows, loss="squared", penalty=None))
    # The leverages are those of the quadrature rows, which are not the ones that errors are reported on.
    fit = replace(
        fit, leverage=None, notes=(*fit.notes, "Trained on the integral of the error over the data's region.")
    )
    if mixed is None:
        return fit
    if not isinstance(fit.network, Separable):
        raise SettingError(f'the rule {loss.rule!r} cannot train a {fit.network.describe()}; use loss="integral"')
    solved, outcome = train(fit.network, mixed, task.training, task.seed)
    note = f"Then trained by the {loss.rule} rule for {outcome.iterations} steps, to a cost of {solved.cost:.6g}."
    # A spike can hide between fixed rows, but not from nodes that follow the network's own widths.
    nodes, masses = span_nodes(solved.network, mixed.box)
    error = max(rows.error(solved.network), Samples(nodes, fit.network.predict(nodes), masses).error(solved.network))
    if error > max(rows.error(fit.network) * COLLAPSE, rows.variance / COLLAPSE):
        raise DataError(f'under the rule {loss.rule!r} the model ran away between the samples; use loss="integral"')
    return Fit(solved.network, notes=(*fit.notes, note), history=fit.history)


def _trend(task: Task) -> Network:
    """A smooth curve through the rows, which bends the interpolant where they are far apart."""
    return anova(Task(task.samples.at_most(TREND_ROWS, task.seed), task.columns, seed=task.seed)).network
