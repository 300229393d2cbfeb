"""Which searches design a spline network: its structure, then its knots, then its merged cells."""

from dataclasses import replace
from typing import Any

from knotwork.errors import SettingError, require_choice
from knotwork.models.spline import SplineNetwork
from knotwork.search.anova.design import anova
from knotwork.search.evolution.strategies import SEARCHES, Memetic
from knotwork.search.finish import finish
from knotwork.search.splines import evolve
from knotwork.search.splines.given import given_network, terms_of
from knotwork.search.splines.greedy import greedy
from knotwork.search.splines.honour import grown, honour
from knotwork.search.splines.structure import network_of
from knotwork.search.task import Fit, Task
from knotwork.training.separable import train


def design_spline(
    task: Task, terms: object = None, search: object = "auto", starts: object = None, merge_cells: object = False
) -> Fit:
    if isinstance(search, str):
        require_choice("search", search, ("auto", "asmod", *SEARCHES))
    merging = merge_cells is not False and merge_cells is not None
    fit = _structure(task, terms, search, small=merging or starts is not None, merging=merging)
    network: Any = fit.network
    if starts is not None:
        network = evolve.bacterial_starts(network, task, starts)
        fit = replace(
            _finished(network, task), notes=(*fit.notes, "Knots placed by bacterial starts."), history=fit.history
        )
    if merging:
        merged = evolve.merge_cells(network, task, merge_cells)
        fit = replace(merged, notes=(*fit.notes, *merged.notes))
    return honour(fit, task) if task.knowledge or task.penalty != "auto" else fit


def _structure(task: Task, terms: object, search: object, small: bool, merging: bool) -> Fit:
    given = None if terms is None else terms_of(terms)
    start = None if given is None else given_network(given, task)
    if start and task.max_rules is not None and start.n_rules > task.max_rules and not merging:
        raise SettingError(f"the given terms have {start.n_rules} rules, more than max_rules={task.max_rules}")
    if search not in ("auto", "asmod"):
        seeded = search == "memetic" or (isinstance(search, Memetic) and not search.rotate)
        if start is None and seeded and task.max_rules is not None:
            start = greedy(task, True, _least(task))[0]
        return evolve.evolve(task, search, start)
    if search == "auto" and given and start:
        if not any(term.free for term in given):
            return finish(start, task)
        solved, outcome = train(start, task.squared_loss, task.training, task.seed)
        fit = finish(solved.network, task)
        return replace(fit, notes=(*fit.notes, f"Knots trained for {outcome.iterations} steps: {outcome.reason}."))
    # The automatic search's many weights are sound only under its prior, so plain least squares goes to ASMOD.
    if search == "auto" and task.max_rules is None and not small and task.criterion == "evidence" and task.penalty:
        return anova(task)
    network, history = greedy(task, search == "auto" and (task.max_rules is not None or small), start or _least(task))
    return replace(_finished(network, task), history=history)


def _least(task: Task) -> SplineNetwork:
    """The constant, or the least that can meet the knowledge."""
    return grown(network_of(((),), task), task)


def _finished(network: SplineNetwork, task: Task) -> Fit:
    """The classical criteria rank plain least squares, so that is what they return."""
    return finish(
        network, replace(task, penalty=None) if task.criterion != "evidence" and task.penalty == "auto" else task
    )
