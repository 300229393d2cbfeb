"""Fit a user's equations to records: known physics, unknown parameters and unknown functions."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from knotwork import effort
from knotwork.dynamics.analysis.boundedness import ALLOWED
from knotwork.dynamics.constraints.candidate import constrained, solver_of, standardised
from knotwork.dynamics.constraints.enforce import PlantKnowledge, cost_note
from knotwork.dynamics.estimate.data import Dataset
from knotwork.dynamics.estimate.noise_order import with_best_trend
from knotwork.dynamics.estimate.pem import CHANCE, STAGE, advantage, estimate
from knotwork.dynamics.greybox.binding import bind
from knotwork.dynamics.greybox.form import StandardisedGreyBox, structure
from knotwork.dynamics.greybox.functions import plane
from knotwork.dynamics.greybox.initial_guess import Guesses
from knotwork.dynamics.greybox.search import Search, finely_stepped
from knotwork.dynamics.greybox.shapes import resolve_functions
from knotwork.dynamics.greybox.stability import DIVERGED, integrates, is_unstable, reach
from knotwork.dynamics.greybox.standard_errors import uncertainty_of
from knotwork.dynamics.greybox.training import GreyCandidate, Objective, is_whole, with_functions
from knotwork.dynamics.model import DynamicModel
from knotwork.dynamics.records import Records
from knotwork.dynamics.scaling import Scaling
from knotwork.dynamics.select.climb import Climb
from knotwork.dynamics.select.plan import Plan
from knotwork.dynamics.select.setup import SEARCH_ROWS, Setup
from knotwork.dynamics.select.validation import moved
from knotwork.equations.parser import parse
from knotwork.errors import DataError, SimulationError
from knotwork.knowledge.items import Statement
from knotwork.values import Array

_POOR = 0.5
"""A free run with a larger error, in deviations of the output, has left the record."""
_SLACK = 1.5
"""A safer fit may have this many times the free-run error."""


@dataclass(frozen=True, eq=False)
class GreyFit:
    """A fit that can still be trained under knowledge of the plant as a whole."""

    climb: Climb
    best: GreyCandidate

    @functools.cached_property
    def model(self) -> DynamicModel:
        return self._model(self.best, np.zeros((0, self.best.form.n_trainable)))

    @np.errstate(all="ignore")
    def _model(self, fit: GreyCandidate, known: Array) -> DynamicModel:
        """Each row of `known` is a mix of the entries that a known steady state fixes."""
        model = self.climb.setup.model(fit)
        uncertainty, estimates = uncertainty_of(fit, known, self.climb.is_adequate(fit))
        if not is_whole(fit.data):
            model = model.replace(horizon=fit.data.longest, noise_model=None)
        return model.replace(uncertainty=uncertainty, extras=(estimates,), notes=_notes(fit))

    @np.errstate(all="ignore")
    def enforced(self, known: PlantKnowledge) -> DynamicModel:
        if known.are_met(self.model):
            return self.model

        def attempt(wanted: PlantKnowledge) -> DynamicModel | None:
            constraints = standardised(wanted.constraints, self.climb.setup.scaling)
            fit = constrained(self.best, constraints)
            if fit is None or reach(self.best) <= ALLOWED < reach(fit):
                return None
            solver = solver_of(fit)
            model = self._model(fit, np.nan_to_num(constraints.miss_rows(solver, constraints.held(solver))))
            notes = (*model.notes, cost_note(self.best.error, fit.error))
            return model.replace(notes=notes) if wanted.settles_as_known(model) else None

        return known.enforced_on(self.model, attempt, "no values of its unknowns were found that do so and stay stable")


@np.errstate(all="ignore")
def fit_grey_box(text: str, records: Records, plan: Plan, knowledge: Sequence[Statement], named: bool) -> GreyFit:
    """`knowledge` holds the items on learned functions, which `split_knowledge` picks from a user's list."""
    # Inputs keep their zero exactly, for the sake of sign(u) and sqrt(u).
    scaling = Scaling.of(records)._replace(input_centres=np.zeros(len(records.inputs)))
    blank, whole = _blank(text, records, named, scaling), Dataset.of(scaling.standardised(records).experiments)
    measured, unknown = np.isfinite(records.y).sum(), len(blank.parameters) + len(blank.states)
    if measured <= unknown:
        raise DataError(f"{measured} measured values cannot determine {unknown} parameters and initial states")
    whole = _after_unknown_past(blank, whole, ())
    some, first_lags = whole.excerpt(SEARCH_ROWS), (plan.least_delay,) * len(blank.inputs)
    climb = Climb(Setup(records, plan, scaling, whole, some, first_lags, []))
    search = Search(Guesses(blank, records, some), resolve_functions(blank, knowledge), plan)
    return GreyFit(climb, _best_fit(climb, search, whole))


def _best_fit(climb: Climb, search: Search, whole: Dataset) -> GreyCandidate:
    levels, has_inputs = search.run(whole), bool(climb.setup.records.inputs)
    is_lost, fits = not levels[-1] or levels[-1][0].error > _POOR, []
    if levels[-1]:
        plain = _converged(_bounded(search, levels[-1]) if search.settings else levels[-1][0])
        fits.append(_choice(climb, plain, _whitened(plain)))
    if has_inputs and (is_lost or search.plan.closed_loop):
        # A large disturbance, or feedback, misleads every free run. These starts have a noise model throughout.
        starts = [each for each in replace(search, noise_order=1).newcomers(whole) if each.is_finite]
        fits += [_whitened(_converged(each)) for each in sorted(starts, key=lambda each: each.misfit)[:1]]
    if not fits and not any(levels):
        raise SimulationError(
            "the equations overflow on these records from every start that was tried; give starting values, "
            "as in a = parameter(0.5) and x[0] = 1, or more substeps"
        )
    best = climb.choice([moved(each, fits[0].data) for each in fits]) if fits else None
    # An unstable or chaotic plant leaves any long free run behind, so the longest windows that held must do.
    windowed = [each[0] for each in levels if each and (each[0].error < _POOR or best is None)]
    if best is None:
        return _converged(windowed[-1])
    if is_lost and windowed and (not has_inputs or (is_unstable(windowed[-1]) and not climb.is_adequate(best))):
        return _converged(windowed[-1])
    # A trend must not stand in for a term that the equations lack.
    drifting = with_best_trend(best) if has_inputs else best
    return drifting if drifting is not best and climb.is_adequate(drifting) else best


def _after_unknown_past(form: StandardisedGreyBox, data: Dataset, taps: Sequence[tuple[int, int]]) -> Dataset:
    """A run from a fixed initial state cannot skip rows, so there the first input stands for those before it."""
    lags = [(form.inputs.index(state.name), state.lag) for state in form.states if state.name in form.inputs]
    return data.after_unknown_past([*lags, *taps]) if np.isnan(form.initial_state).all() else data


def _converged(candidate: GreyCandidate) -> GreyCandidate:
    """Trained to the end, without the rows that its dead times have turned out to leave unexplained."""
    if is_whole(candidate.data):
        candidate = moved(candidate, _after_unknown_past(candidate.form, candidate.data, candidate.taps))
    return finely_stepped(estimate(candidate, 6 * STAGE))


def _bounded(search: Search, leaders: Sequence[GreyCandidate]) -> GreyCandidate:
    """The first that stays bounded, if need be with its splines held beyond their knots, or made to contract."""
    for leader in leaders:
        if reach(leader) <= ALLOWED:
            return leader
        held = estimate(with_functions(leader, [each.held() for each in leader.form.functions]), STAGE)
        if held.error < _SLACK * leader.error + 1e-3 and reach(held) <= ALLOWED:
            return held
    best = leaders[0]
    if reach(best) < DIVERGED or integrates(best) or is_unstable(best) or effort.exhausted():
        return best
    contracting = replace(search, plan=replace(search.plan, extrapolation="hold"), contracts=True).run(best.data)[-1]
    following = [best, *(each for each in contracting if each.error < _POOR)]
    return min(following, key=lambda each: max(reach(each), ALLOWED))


def _whitened(best: GreyCandidate) -> GreyCandidate:
    """With the noise model of the order that the penalised likelihood prefers."""
    for order in range(best.noise_order + 1, 3):
        whitened = finely_stepped(estimate(best.with_noise(order), 6 * STAGE))
        best = whitened if advantage(whitened, best) > CHANCE else best
    return best


def _choice(climb: Climb, plain: GreyCandidate, best: GreyCandidate) -> GreyCandidate:
    """Whitening removes the bias of drift and feedback, but harms the free run of equations that are wrong."""
    if best is plain or (best.form.functions and reach(plain) <= ALLOWED < reach(best)):
        return plain
    is_harmless = best.error < _SLACK * plain.error
    return best if is_harmless or climb.setup.plan.closed_loop or climb.is_adequate(best) else plain


def plant_knowledge(text: str, items: Sequence[Statement], records: Records, named: bool) -> PlantKnowledge:
    """Signals that came without names may also go by those in the equations."""
    references = [each for item in items for each in (item.output, getattr(item, "input", None))]
    references += [name for item in items for name, _ in getattr(item, "at", ())]
    spoken = {each for each in references if isinstance(each, str)}
    inputs, outputs = (
        tuple(each.replace(name=name) if name in spoken else each for each, name in zip(columns, names, strict=True))
        for columns, names in zip((records.inputs, records.outputs), bind(text, records, named), strict=True)
    )
    return PlantKnowledge.of(items, replace(records, inputs=inputs, outputs=outputs))


def _blank(text: str, records: Records, named: bool, scaling: Scaling) -> StandardisedGreyBox:
    inputs, outputs = bind(text, records, named)
    system, dt = parse(text, inputs), float(records.dt or 1.0)
    shapes = {name: structure(text, inputs, outputs, dt, 1).shape(name) for name in system.functions}
    planes = [plane(name, np.tile([-1.0, 1.0], (shape[1], 1)), np.zeros(shape)) for name, shape in shapes.items()]
    parameters = np.zeros(len(system.parameters))
    return StandardisedGreyBox(text, inputs, outputs, dt, system.substeps or 1, parameters, tuple(planes), *scaling[1:])


def _notes(fit: GreyCandidate) -> tuple[str, ...]:
    notes = []
    if fit.error > _POOR:
        notes.append("The equations follow the record poorly. Check them, or give starts, as in a = parameter(0.5).")
    if not is_whole(fit.data):
        notes.append(
            "A long free run leaves the record: the plant is unstable or chaotic, or the equations do not suit it. "
            f"The fit used runs of {fit.data.longest:,} samples."
        )
    if isinstance(fit.objective, Objective) and fit.objective.contracts:
        notes.append(
            "The closest fit of these equations diverges off the record, so this one was made to stay bounded. "
            "They may lack a term, and the parameters may be biased."
        )
    if integrates(fit):
        notes.append("The plant integrates: under a constant input its output can ramp without bound.")
    if reach(fit) > ALLOWED:
        notes.append("The fitted equations are unstable, or go far out, on some inputs within 1.5 times their range.")
    return tuple(notes)
