"""The design of an RBF network: its size, its starting Gaussians and their training."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from knotwork import limits
from knotwork.errors import SettingError, require_choice, require_count
from knotwork.models.clusters import Clusters
from knotwork.models.coding import Coding
from knotwork.models.rbf import RBFNetwork
from knotwork.search.families import growth, scatter
from knotwork.search.standard import StandardTask, standardised
from knotwork.search.task import Fit, Task
from knotwork.training.regularised import Prior
from knotwork.values import Array
from knotwork.words import listed

MOST_GAUSSIANS, MOST_FIXED_GAUSSIANS = 48, 256


def design_rbf(
    given: Task,
    n_centres: int | None = None,
    centres: Any = None,
    widths: Any = None,
    normalised: bool = False,
    bias: bool = True,
    starts: str = "auto",
    free: bool | None = None,
) -> Fit:
    require_choice("starts", starts, ("auto", "clustering", "orthogonal"))
    for name, value in (("normalised", normalised), ("bias", bias), ("free", False if free is None else free)):
        require_choice(name, value.item() if isinstance(value, np.bool_) else value, (True, False))
    normalised, free = bool(normalised), (centres is None and widths is None) if free is None else free
    task = standardised(given, growth.SEARCH_ROWS, has_level=bias or normalised)
    lows, spans = task.units.lows[:-1], task.units.spans[:-1]
    if not free:
        task = replace(task, training=task.training.replace(max_iterations=0))
    coding, samples, rng = growth.coding_of(task), task.samples, np.random.default_rng(task.seed)
    if centres is not None or widths is not None:
        coding = _numeric_coding(task)
    widths = _in_order("widths", widths, task)
    if centres is not None:
        centres = (_given_centres(centres, task, n_centres) - lows) / spans
        n_centres = len(centres)
    largest = _largest(task, n_centres, int(bias and not normalised), coding.width * free)

    def propose(clusters: Clusters, depths: Array) -> growth.Proposal:
        if widths is not None and (centres is not None or not free or clusters.size == 1 or starts != "auto"):
            clusters = clusters.replace(log_widths=np.log(_given_widths(widths, clusters) / spans / coding.scales))
        network = RBFNetwork.blank(len(task.columns), clusters, bias)
        mean, deviations = scatter.expected(clusters, depths)
        groups = (np.arange(len(network.linear)) >= clusters.size).astype(int)
        mean = mean if centres is None else network.nonlinear
        return network, Prior(samples.mean * network.level, groups, mean, deviations)

    def afresh(size: int, depths: Array) -> Clusters:
        if not coding.width:
            return Clusters(coding, np.zeros((size, 0)), np.zeros((size, 0)), normalised)
        if starts == "clustering" or (starts == "auto" and normalised):
            return scatter.clustered(coding, samples, size, normalised, task.seed)
        chosen = scatter.extended(scatter.broad(coding, normalised), samples, size, depths, rng, keep=False)
        return scatter.around(coding, chosen.centres, normalised) if normalised else chosen

    stepwise = bool(free and starts == "auto" and coding.width)

    def enlarge(network: RBFNetwork, stuck: bool, depths: Array) -> list[growth.Proposal]:
        size = growth.next_size(network.clusters.size, largest)
        if size == network.clusters.size:
            return []
        if not stepwise:
            return [propose(afresh(size, depths), depths)]
        if not normalised:
            return [propose(scatter.extended(network.clusters, samples, size, depths, rng), depths)]
        errors = samples.y - network.predict(samples.X)
        halved = scatter.split(network.clusters, samples, errors, np.zeros((0, len(samples))), size, depths)
        bolder = [afresh(size, depths)] if stuck and size > 4 else []
        return [propose(each, depths) for each in (halved, *bolder)]

    def first(depths: Array) -> growth.Proposal:
        if centres is not None:
            return propose(scatter.around(coding, coding.features(centres).T.copy(), normalised), depths)
        return propose(afresh(n_centres if n_centres and not stepwise else 1, depths), depths)

    return growth.search_sizes(first, enlarge, coding, task, to_the_end=n_centres is not None)


def _largest(task: StandardTask, n_centres: int | None, n_biases: int, n_trained_inputs: int) -> int:
    room, each = (task.max_rules or limits.STORED_WEIGHTS) - n_biases, 1 + 2 * n_trained_inputs
    if n_centres is not None:
        require_count("n_centres", n_centres)
        limits.require_within("the number of parameters", int(n_centres) * each + n_biases, limits.SOLVED_WEIGHTS)
    if (n_centres or 1) > room:
        needed = f"{n_centres or 1} Gaussian(s){' and a bias' * n_biases}"
        raise SettingError(f"max_rules={task.max_rules} is too few for {needed}")
    most = MOST_GAUSSIANS if n_trained_inputs else MOST_FIXED_GAUSSIANS
    return n_centres or min(room, growth.largest_size(task, each, most))


def _numeric_coding(task: Task) -> Coding:
    for column in task.columns:
        if column.levels:
            raise SettingError(f"centres and widths can be given only for numbers, and {column.name!r} is a category")
    return Coding.learn(task.samples.X, range(len(task.columns)), [()] * len(task.columns), task.samples.weights)


def _numbers(setting: str, value: Any) -> Array:
    try:
        numbers = np.array(value, dtype=float)
    except (TypeError, ValueError) as error:
        raise SettingError(f"{setting} must be an array of numbers: {error}") from error
    if not (numbers.size and np.isfinite(numbers).all()):
        raise SettingError(f"{setting} must be one or more finite numbers")
    return numbers


def _in_order(setting: str, values: Any, task: Task) -> Any:
    """Values that are labelled with the inputs' names, as an array in the inputs' order. Others stay as they are."""
    if not isinstance(values, Mapping | pd.Series | pd.DataFrame):
        return values
    names, labelled = [column.name for column in task.columns], {str(key): each for key, each in values.items()}
    if sorted(labelled) == sorted(names):
        return _numbers(setting, [labelled[name] for name in names]).T
    if isinstance(values, Mapping) or set(labelled) & set(names):
        raise SettingError(f"{setting} must name each input once: {listed(names)}")
    return values


def _given_centres(centres: Any, task: Task, n_centres: int | None) -> Array:
    names = [column.name for column in task.columns]
    numbers = _numbers("centres", _in_order("centres", centres, task))
    numbers = numbers[:, None] if numbers.ndim == 1 and len(names) == 1 else numbers
    if numbers.shape[1:] != (len(names),):
        raise SettingError(f"centres needs a row of {len(names)} number(s) for each Gaussian, not {numbers.shape}")
    if n_centres not in (None, len(numbers)):
        raise SettingError(f"n_centres={n_centres!r}, but {len(numbers)} centres are given")
    return numbers


def _given_widths(widths: Any, clusters: Clusters) -> Array:
    numbers, shape = _numbers("widths", widths), clusters.centres.shape
    numbers = numbers[:, None] if numbers.ndim == 1 and shape[1] == 1 else numbers
    if numbers.shape not in ((), (1, 1), shape[1:], (shape[0], 1), shape) or numbers.min() <= 0:
        raise SettingError("widths must be positive: one number, one for each input, or a row for each given centre")
    return np.broadcast_to(numbers, shape)
