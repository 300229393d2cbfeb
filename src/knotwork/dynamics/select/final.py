"""From records to a model: climb, choose, and train the choice on all rows."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from knotwork import effort
from knotwork.dynamics.estimate.pem import CHANCE, STAGE, Candidate, advantage, estimate
from knotwork.dynamics.model import Comparison, DynamicModel
from knotwork.dynamics.records import Records
from knotwork.dynamics.select import state_space
from knotwork.dynamics.select.climb import Climb
from knotwork.dynamics.select.narx_map import MapDesigner
from knotwork.dynamics.select.nonlinear import MIDDLE_ROWS
from knotwork.dynamics.select.plan import Plan
from knotwork.dynamics.select.setup import Setup
from knotwork.dynamics.select.validation import moved, on_rows
from knotwork.dynamics.structures.blocks import BlockDiagram
from knotwork.dynamics.structures.curve import Curve
from knotwork.dynamics.structures.narx import Narx
from knotwork.dynamics.structures.predictor import Predictor, without_gains
from knotwork.dynamics.structures.state_space import StateSpace

Constraint = Callable[[Candidate], Candidate | None]
"""Trains a candidate until it meets some knowledge, if it can."""


@dataclass(frozen=True, eq=False)
class Selection:
    climb: Climb
    chosen: Candidate
    final: Candidate
    """The chosen candidate, trained on all rows."""
    is_constrained: bool = False

    @functools.cached_property
    @np.errstate(all="ignore")
    def model(self) -> DynamicModel:
        climb, setup, chosen, final = self.climb, self.climb.setup, self.chosen, self.final
        rivals, tested = _rivals(climb, chosen), chosen
        if not (chosen.data.holds_out or climb.is_bump_test or self.is_constrained):
            tested = estimate(moved(chosen, chosen.data.holding_out()), 3)
        return setup.model(final if self.is_constrained else final.levelled()).replace(
            uncertainty=setup.uncertainty(final, climb.is_adequate(chosen)),
            scores=setup.held_scores(tested),
            comparisons=_comparisons(climb, chosen, rivals),
            runners_up=tuple(setup.model(each.levelled()) for each in rivals),
            notes=_notes(setup, final),
        )

    @property
    def is_trainable(self) -> bool:
        return _may_train(self.climb, self.final)

    @np.errstate(all="ignore")
    def refitted(self, records: Records) -> "Selection | None":
        """The same structure for the same rows with other outputs missing. None if it cannot be trained on there."""
        setup = self.climb.setup
        if not self.is_trainable or list(map(len, records.experiments)) != list(map(len, setup.records.experiments)):
            return None
        data = replace(self.final.data, experiments=setup.scaling.standardised(records).experiments)
        final = estimate(replace(self.final, data=data), 2 * STAGE, 0.003)
        return replace(self, climb=replace(self.climb, setup=replace(setup, records=records)), final=final)

    @np.errstate(all="ignore")
    def constrained(self, constraint: Constraint) -> "Selection | None":
        """Choose afresh among the candidates as they are once they meet the knowledge."""
        starts = [*self.climb.candidates, *self.climb.widened(self.chosen)]
        found = (constraint(each.levelled()) for each in starts if _may_train(self.climb, each))
        return _selection(replace(self.climb, candidates=[each for each in found if each], diverged=[]), constraint)


@np.errstate(all="ignore")  # Poor candidates overflow as a matter of course, and then simply lose.
def select_model(records: Records, plan: Plan, designer: MapDesigner | None = None) -> Selection:
    climb = Climb(Setup.of(records, plan), designer)
    climb.run()
    selection = _selection(climb)
    assert selection is not None
    return selection


def _selection(climb: Climb, constraint: Constraint | None = None) -> Selection | None:
    """What is returned is what was judged: a choice that its last fit spoils stays as it was, or gives way."""
    effort.report("training the choice on all rows")
    while climb.candidates:
        chosen = climb.choice(climb.candidates)
        final: Candidate | None = _on_all_rows(climb, chosen)
        final = constraint(final) if constraint and final else final
        if final and _holds(climb, chosen, final):
            return Selection(climb, chosen, final, constraint is not None)
        if not constraint and (len(climb.candidates) == 1 or _holds(climb, chosen, chosen)):
            return Selection(climb, chosen, chosen)
        climb.candidates.remove(chosen)
        climb.diverged.append(chosen)
    return None


def _may_train(climb: Climb, candidate: Candidate) -> bool:
    plant = without_gains(candidate.form)
    if climb.designer and isinstance(plant, Narx) and plant.slopes is None:
        return climb.designer.may_train(plant)
    return True


def _on_all_rows(climb: Climb, chosen: Candidate) -> Candidate:
    data, plant = climb.setup.final, without_gains(chosen.form)
    if data.spans == chosen.data.spans and not chosen.data.holds_out:
        final = chosen
    elif climb.designer and isinstance(plant, Narx) and not _may_train(climb, chosen):
        final = climb.designer.fit(climb.setup, data, list(chosen.reads), plant.lags, plant is not chosen.form)
    else:
        final = on_rows(chosen, data, 2 * STAGE if len(data) < MIDDLE_ROWS else 8)
    if isinstance(final.form, StateSpace) and final.is_finite and len(data) < MIDDLE_ROWS:
        undelayed = any(lag == 0 for _, lag in final.taps)
        lagging = state_space.without_feedthrough(final)
        if undelayed and lagging.error < 1.5 * final.error:
            lagging = lagging if final.is_subspace else estimate(lagging, STAGE, 0.003)
            final = final if advantage(final, lagging) > CHANCE else lagging
    return final.with_curves(Curve.continued)


def _holds(climb: Climb, chosen: Candidate, final: Candidate) -> bool:
    """Whether the last fit has kept what the candidate was chosen for: its error, and that it stays bounded."""
    if not final.is_finite:
        return False
    if isinstance(final.form, Predictor) or final.form.is_linear:
        return True
    if chosen is not climb.candidates[0]:
        simplest = moved(climb.candidates[0], final.data)
        if final.error > simplest.error and advantage(final, simplest) < 0:
            return False
    return not (climb.boundedness and isinstance(final.form, StateSpace | Narx)) or climb.boundedness.passes(final)


def _rivals(climb: Climb, chosen: Candidate) -> list[Candidate]:
    """The best other fit of each structure."""
    best: dict[tuple[type, str], Candidate] = {}
    for each in sorted([*climb.candidates, *climb.others], key=lambda each: (not each.data.holds_out, each.held_error)):
        key = (type(each.form), each.form.kind)
        if each.is_finite and key != (type(chosen.form), chosen.form.kind):
            best.setdefault(key, each)
    return sorted(best.values(), key=lambda each: each.held_error)


def _comparisons(climb: Climb, chosen: Candidate, rivals: Sequence[Candidate]) -> tuple[Comparison, ...]:
    def line(candidate: Candidate, verdict: str) -> Comparison:
        error = candidate.held_error if candidate.is_finite else None
        return Comparison(candidate.form.describe(), error, verdict, candidate.form.kind)

    def verdict(rival: Candidate) -> str:
        return "less accurate" if rival.held_error > chosen.held_error else "not better by more than chance"

    diverged = (line(each, "diverged on hard inputs") for each in climb.diverged[:2])
    return line(chosen, "chosen"), *(line(each, verdict(each)) for each in rivals), *diverged


def _is_computed(final: Candidate) -> bool:
    """Whether an input that never rests gives the output at once and all but exactly, as a controller's law does."""
    if not isinstance(final.form, BlockDiagram) or not (final.errors < 0.02).any():
        return False
    direct = [path for path in final.form.paths if not path.linear.relative_degree and path.linear.dead_time[0] < 0.5]
    return any(final.data.moves[path.input] > len(final.data) / 10 for path in direct)


def _notes(setup: Setup, final: Candidate) -> tuple[str, ...]:
    notes, plan = [], setup.plan
    if final.form.integrating.any():
        notes.append("The plant integrates: under a constant input its output can ramp without bound.")
    if isinstance(final.form, Predictor) and setup.records.inputs:
        notes.append(
            "The plant is unstable, so a free run leaves the record. It was trained to predict one step ahead."
        )
    if _is_computed(final):
        notes.append(
            "The output follows the input within the same row, and almost without noise. If a controller set the "
            "input, this model is the inverse of that controller and not the plant: step the setpoint."
        )
    if isinstance(final.form, Narx) and final.form.saturation is not None:
        notes.append(
            'On hard inputs the map diverges, so its output is clipped far outside the data. form="auto" is safer.'
        )
    if final.form.is_linear and plan.form not in ("auto", "linear", "process", "no_effect"):
        notes.append("The model is linear: no curve or term both helped and stayed bounded.")
    if len(final.data) < len(setup.full):
        notes.append(
            f"The last fit used the {len(final.data):,} of {len(setup.full):,} rows in which the outputs vary most."
        )
    return tuple(notes)
