"""The design of a Takagi-Sugeno model: scattered rules, a grid, or LOLIMOT's boxes."""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from knotwork import limits
from knotwork.errors import SettingError, require_choice, require_count
from knotwork.models.clusters import Clusters
from knotwork.models.coding import Coding
from knotwork.models.columns import position_of
from knotwork.models.premises import SetPremises
from knotwork.models.takagi_sugeno import NO_INPUTS, TakagiSugenoNetwork
from knotwork.search.families import growth, scatter
from knotwork.search.families.grid import SHAPES, grid
from knotwork.search.families.lolimot import lolimot
from knotwork.search.standard import StandardTask, standardised
from knotwork.search.task import Fit, Task
from knotwork.training.regularised import Prior
from knotwork.values import Array

MOST_RULES = 32
MOST_GRID_RULES = 81


@dataclass(frozen=True)
class _Frame:
    """All of a model but its premises."""

    task: StandardTask
    consequents: Coding
    categories: Coding

    @property
    def room(self) -> int:
        return (self.task.max_rules or limits.SOLVED_WEIGHTS) - self.categories.width

    def largest(self, n_rules: int | None, n_parameters: int, most: int) -> int:
        """The number of rules, if given, or the most to try. Each has so many parameters in its premise."""
        each = 1 + self.consequents.width + n_parameters
        if n_rules is None:
            return min(self.room, growth.largest_size(self.task, each, self.task.max_rules or most))
        if n_rules > self.room and self.task.max_rules:
            raise SettingError(f"{n_rules:,} rules are asked for, but max_rules={self.task.max_rules}")
        limits.require_within("the number of parameters", n_rules * each, limits.SOLVED_WEIGHTS)
        return n_rules

    def blank(self, premises: Clusters | SetPremises) -> TakagiSugenoNetwork:
        columns, hold = self.task.columns, self.task.extrapolation == "hold"
        box = np.array([[column.low for column in columns], [column.high for column in columns]])
        return TakagiSugenoNetwork.blank(len(columns), premises, self.consequents, self.categories, box, hold)

    @functools.cached_property
    def plane(self) -> Array:
        """The one linear fit to all rows. A rule that the data say little about falls back on it."""
        samples = self.task.samples
        regressors = np.vstack([np.ones(len(samples)), self.consequents.features(samples.X)]).T
        return scatter.local_fit(regressors, samples.y - samples.mean, samples.weights)[0]

    def propose(
        self, premises: Clusters | SetPremises, mean: Array, deviations: Array, planes: Array | None = None
    ) -> growth.Proposal:
        network = self.blank(premises)
        planes = np.tile(self.plane, (premises.size, 1)) if planes is None else planes
        weights = np.r_[self.task.samples.mean + planes[:, 0], planes[:, 1:].ravel(), network.shifts]
        groups = np.repeat([0, 1, 0], [premises.size, network.slopes.size, network.shifts.size])
        return network, Prior(weights, groups, mean, deviations)


def design_takagi_sugeno(
    given: Task,
    n_rules: int | None = None,
    consequent: str = "linear",
    search: str = "auto",
    sets: Any = None,
    shape: str | None = None,
    premise_inputs: Any = None,
    consequent_inputs: Any = None,
) -> Fit:
    require_choice("consequent", consequent, ("constant", "linear"))
    require_choice("search", search, ("auto", "scatter", "grid", "lolimot"))
    require_choice("shape", shape, (None, *SHAPES))
    gridded = search == "grid" or (search == "auto" and (sets is not None or shape not in (None, "gaussian")))
    if not gridded and (sets is not None or shape not in (None, "gaussian")):
        raise SettingError(f"search={search!r} uses a Gaussian for each rule; sets and other shapes need a grid")
    if n_rules is not None:
        require_count("n_rules", n_rules)
        if gridded:
            raise SettingError("a grid takes its size from sets or max_rules, not from n_rules")
    task = standardised(given, growth.SEARCH_ROWS)
    chosen = _positions("premise_inputs", premise_inputs, task)
    concluded = _positions("consequent_inputs", consequent_inputs, task)
    counts = _counts(sets, chosen, task) if sets is not None else None
    numbers = [index for index in concluded if not task.columns[index].levels and consequent == "linear"]
    categories = growth.coding_of(task, [index for index in concluded if task.columns[index].levels])
    asked = math.prod(counts.values()) if counts else n_rules
    if task.max_rules and categories.width > (task.max_rules - asked if asked else task.max_rules // 2):
        categories = NO_INPUTS  # The premises can still tell the levels apart.
    frame, premises = _Frame(task, growth.coding_of(task, numbers), categories), growth.coding_of(task, chosen)
    if gridded:
        return _design_grid(frame, counts, premises.inputs, shape or "gaussian")
    return (_design_boxes if search == "lolimot" else _design_scattered)(frame, premises, n_rules and int(n_rules))


def _design_scattered(frame: _Frame, coding: Coding, n_rules: int | None) -> Fit:
    largest, samples = frame.largest(n_rules, 2 * coding.width, MOST_RULES), frame.task.samples
    features = frame.consequents.features(samples.X)

    def enlarge(network: TakagiSugenoNetwork, stuck: bool, depths: Array) -> list[growth.Proposal]:
        size, errors = growth.next_size(network.premises.size, largest), samples.y - network.predict(samples.X)
        if size == network.premises.size or not coding.width:
            return []
        clusters = network.premises if isinstance(network.premises, Clusters) else scatter.broad(coding, True)
        starts = [scatter.split(clusters, samples, errors, features, size, depths)]
        if stuck and size > 4:
            starts.append(scatter.clustered(coding, samples, size, True, frame.task.seed))
        return [frame.propose(start, *scatter.expected(start, depths)) for start in starts]

    always = frame.propose(SetPremises((), ((),)), np.zeros(0), np.zeros(0))
    fit = growth.search_sizes(lambda _: always, enlarge, coding, frame.task, n_rules is not None)
    network, prior = always
    if len(fit.network.trainable()[0]) > 1 or frame.task.penalty != "auto":
        return fit
    # A single rule is the plane itself. Drawn to its own fit, it would seem far surer than it is.
    alone = growth.best_of([(network, prior._replace(weights=samples.mean * network.level))], frame.task)
    return replace(alone, history=fit.history, front=(alone.network, *fit.front[1:]))


def _design_boxes(frame: _Frame, coding: Coding, n_rules: int | None) -> Fit:
    task, largest = frame.task, frame.largest(n_rules, 0, MOST_GRID_RULES)
    tree, history = lolimot(task, coding, frame.consequents, largest, n_rules is not None)
    proposal = frame.propose(tree.clusters, *scatter.expected(tree.clusters, np.zeros(coding.width)), tree.planes)
    fit = growth.best_of([proposal], replace(task, training=task.training.replace(max_iterations=0)))
    return replace(fit, history=history)


def _design_grid(frame: _Frame, given: dict[int, int] | None, inputs: Sequence[int], shape: str) -> Fit:
    task = frame.task

    def propose(counts: dict[int, int]) -> growth.Proposal:
        premises, deviations = grid(counts, shape, task.columns)
        return frame.propose(premises, premises.parameters, deviations)

    if given is not None:
        frame.largest(math.prod(given.values()), 0, 0)
        return growth.best_of([propose(given)], task)
    largest = frame.largest(None, 0, MOST_GRID_RULES)

    def enlarge(network: Any, *_: object) -> list[growth.Proposal]:
        counts = dict.fromkeys(inputs, 1) | {group.input: len(group.corners) for group in network.premises.groups}
        finer = [{**counts, index: len(task.columns[index].levels) or counts[index] + 1} for index in inputs]
        return [propose(each) for each in finer if each != counts and math.prod(each.values()) <= largest]

    return growth.search_sizes(lambda _: propose({}), enlarge, NO_INPUTS, task)


def _positions(setting: str, references: Any, task: Task) -> list[int]:
    names = [column.name for column in task.columns]
    if references is None:
        return list(range(len(names)))
    listed = list(references) if np.iterable(references) and not isinstance(references, str) else [references]
    positions = [position_of(reference, names) for reference in listed]
    if len(set(positions)) < len(positions):
        raise SettingError(f"{setting} names an input twice")
    return positions


def _counts(sets: Any, inputs: list[int], task: Task) -> dict[int, int]:
    """The number of sets on each input. A category has one for each level, and a constant input needs none."""
    if isinstance(sets, Mapping):
        named, counts = _positions("sets", list(sets), task), list(sets.values())
        if others := [index for index in named if index not in inputs]:
            raise SettingError(f"sets names {task.columns[others[0]].name!r}, which is not among the premise_inputs")
        inputs = named
    else:
        counts = list(sets) if np.iterable(sets) and not isinstance(sets, str) else [sets] * len(inputs)
    if len(counts) != len(inputs):
        raise SettingError(f"sets needs one number for each of the {len(inputs)} premise inputs, not {len(counts)}")
    found = {}
    for index, count in zip(inputs, counts, strict=True):
        require_count("each entry of sets", count)
        column = task.columns[index]
        found[index] = (len(column.levels) or int(count)) if count > 1 and column.high > column.low else 1
    return found
