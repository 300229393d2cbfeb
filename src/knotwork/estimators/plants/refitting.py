"""`refit`: new records, to the same structure trained on them under its old knowledge, to its errors."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from knotwork.control.uncertainty import require_positive
from knotwork.dynamics.analysis.coverage import Coverage
from knotwork.dynamics.analysis.refit import Refit
from knotwork.dynamics.analysis.replay import Replay
from knotwork.dynamics.analysis.resampling import averaged
from knotwork.dynamics.analysis.scores import assessed
from knotwork.dynamics.constraints.candidate import constrained
from knotwork.dynamics.constraints.enforce import PlantKnowledge
from knotwork.dynamics.estimate.pem import Candidate
from knotwork.dynamics.greybox.fit import plant_knowledge
from knotwork.dynamics.greybox.form import GreyBox
from knotwork.dynamics.greybox.shapes import resolve_functions, split_knowledge
from knotwork.dynamics.greybox.standard_errors import Estimates
from knotwork.dynamics.model import DynamicModel
from knotwork.dynamics.preprocess.feedback import loops_in
from knotwork.dynamics.records import Experiment, Records
from knotwork.dynamics.select.setup import FINAL_ROWS
from knotwork.dynamics.select.stability import BoundednessTest
from knotwork.dynamics.structures.delayed import without_delays
from knotwork.dynamics.structures.narx import Narx
from knotwork.dynamics.structures.state_space import StateSpace
from knotwork.errors import KnowledgeError, SimulationError
from knotwork.knowledge.resolve import listed_items
from knotwork.models.columns import Column
from knotwork.values import Array

_FIRMER = 30
"""The old data count so many times as much each time that a refit diverges."""


@np.errstate(all="ignore")  # A trial step may overflow, and is then dropped.
def refitted(
    old: DynamicModel, pieces: list[Experiment], settings: Mapping[str, Any], leak: float | None
) -> DynamicModel:
    """`pieces` are on the caller's clock, and `settings` are those of the first fit."""
    if leak is not None:
        require_positive("leak", leak)
    inputs, outputs = ([each.name for each in columns] for columns in (old.inputs, old.outputs))
    new = Records.of(pieces, inputs, outputs, old.row_dt)
    rows = Records(new.experiments, _widened(old.inputs, new.inputs), _widened(old.outputs, new.outputs), new.dt)
    known, fixed = _knowledge(old, rows, settings)
    replay = Replay(old, [averaged(piece, old.stride) for piece in pieces], FINAL_ROWS)
    refit = Refit.of(replay, leak, fixed)
    while True:
        fit = refit.trained()
        # Under feedback the free run's error is least for a biased model.
        if (plain := refit.as_output_error(fit)) and not loops_in(rows, old.stride):
            fit = plain
        fit = _constrained(fit.levelled(), known) if known.steady_items else fit.levelled()
        weight = refit.loss_and_leak(fit)[1]
        if _stays_bounded(fit, replay.fit):
            break
        if leak is not None or weight >= 1:
            raise SimulationError("the refitted model diverges on hard inputs; identify the plant afresh")
        refit = replace(refit, asked_leak=min(_FIRMER * weight, 1.0))
    note = f"Refitted on {measured_rows(pieces):,} rows. The earlier data counted with a weight of {weight:.2g}."
    notes = [note] + ["Learned functions with knowledge of their own were kept as they were."] * bool(len(fixed))
    model = refit.model(fit).replace(inputs=rows.inputs, outputs=rows.outputs, notes=tuple(notes))
    estimates = old.extra(Estimates)
    extras = (*([_estimated(estimates, model)] if estimates else []), Coverage.of(model, new))
    model = assessed(known.finished(model).replace(extras=extras), rows, None)
    if not all(model.scores):
        raise SimulationError("the refitted model runs away on these records; identify the plant afresh")
    return model


def _stays_bounded(fit: Candidate, old: Candidate) -> bool:
    """A general nonlinear model must still pass the test of boundedness, if it did so before."""
    if fit.form.is_linear or not isinstance(fit.form, StateSpace | Narx):
        return True
    test = BoundednessTest(old)
    return test.passes(fit) or not test.passes(old)


def measured_rows(pieces: Sequence[Experiment]) -> int:
    return sum(int(piece.weights.any(axis=1).sum()) for piece in pieces)


def _widened(old: Sequence[Column], new: Sequence[Column]) -> tuple[Column, ...]:
    pairs = zip(old, new, strict=True)
    return tuple(one.replace(low=min(one.low, other.low), high=max(one.high, other.high)) for one, other in pairs)


def _knowledge(model: DynamicModel, rows: Records, settings: Mapping[str, Any]) -> tuple[PlantKnowledge, Array]:
    """What is known of the plant as a whole, and the entries that other knowledge has shaped."""
    form, items = without_delays(model.form), listed_items(settings.get("knowledge"))
    if not isinstance(form, GreyBox):
        if getattr(settings.get("regressor"), "knowledge", None):
            raise KnowledgeError("a map with knowledge of its own cannot be trained further; identify it afresh")
        return PlantKnowledge.of(items, rows), np.zeros(0, int)
    own, others = split_knowledge(form.text, items)
    shaped = [
        array for each in form.functions if each.name in resolve_functions(form, own) for array in each.trainable()
    ]
    return plant_knowledge(form.text, others, rows, model.named), form.places(*shaped)


def _constrained(fit: Candidate, known: PlantKnowledge) -> Candidate:
    if (found := constrained(fit, known.constraints)) is None:
        items = ", ".join(map(repr, known.steady_items))
        raise KnowledgeError(f"{items} cannot be honoured on the new data with this structure; identify it afresh")
    return found


def _estimated(old: Estimates, model: DynamicModel) -> Estimates:
    """A grey box's parameters are its first entries. One that had no standard error still has none."""
    assert model.uncertainty is not None
    errors = np.linalg.norm(model.uncertainty.factor, axis=0).tolist()
    rows = zip(old.parameters, model.form.entries.tolist(), errors, strict=False)
    return Estimates(
        tuple(each.replace(value=value, standard_error=each.standard_error and error) for each, value, error in rows)
    )
