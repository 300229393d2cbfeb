"""The automatic search: a sum of centred terms, whose inputs, interactions and smoothness the evidence chooses."""

import math
from dataclasses import replace

import numpy as np

from knotwork import effort
from knotwork.models.spline import SplineNetwork
from knotwork.models.uncertainty import sketch
from knotwork.search.anova.basis import LINE, SMOOTH, Candidate, Catalogue, Key
from knotwork.search.anova.growth import grow
from knotwork.search.anova.screen import Screen
from knotwork.search.anova.state import CONSTANT, Rows, State
from knotwork.search.anova.stretches import worth_of_a_row
from knotwork.search.finish import SPREAD_DIRECTIONS
from knotwork.search.rare import sample_with_rare
from knotwork.search.refine import refine_and_prune
from knotwork.search.task import Fit, Task
from knotwork.training.evidence import FLAT, Elimination, Sums
from knotwork.training.samples import Samples, Totals
from knotwork.values import Array

SEARCH_ROWS = 20_000
"""The structure is chosen on a sample of the rows. The weights and strengths then use them all."""
FIRST_INPUTS = 24
MOST_INPUTS = 5
MOST_DIRECTIONS = 1200
SPARSE_DIRECTIONS = 300
"""Where rows are plentiful, directions beyond this many must show a weight to keep their place."""
MOST_ROUNDS = 10
WORK = 1.5e6
"""The search ends once the squares of the rounds' numbers of directions add up to this."""
PROGRESS = 0.004
"""It also ends when a round lowers the error by less than about this share."""
STEPS = 3
FEW_LEFT_OUT = 4
"""So few inputs cannot hide one another, so their lines are not tried beside a model that has left them out."""


def anova(task: Task) -> Fit:
    """Search for terms on up to `MOST_INPUTS` inputs each."""
    samples = sample_with_rare(task.samples, dict(enumerate(task.columns)), SEARCH_ROWS, task.seed)
    worth, trial = worth_of_a_row(samples, lambda rows, worth: _fit(replace(task, samples=rows), rows, worth))
    return trial if trial and effort.exhausted() else _fit(task, samples, worth)


def _fit(task: Task, samples: Samples, worth: float) -> Fit:
    """Choose the structure on these of the task's rows, each of which counts as `worth` measurements."""
    # In one fixed order, the rows meet the same random numbers however they came.
    ordered = samples[np.lexsort((*samples.X.T, samples.y))]
    centre, scale = task.samples.mean, math.sqrt(task.samples.variance) or 1.0
    catalogue, rows = Catalogue(task, ordered.X), Rows(ordered, centre, scale, worth)
    state = State(catalogue, rows, {CONSTANT: np.array([FLAT])}, 0)
    if not catalogue.varying or np.ptp(samples.y) == 0:
        return _lower(state, task, centre, scale, worth, ())
    screen = Screen(state, task.seed)
    # The first curves come in all at once, since a greedy order misleads where inputs are correlated.
    first = screen.inputs(state, FIRST_INPUTS)
    curves = {((index,), SMOOTH): np.array([1.0, 1.0, 0.1]) / len(first) for index in first}
    state = State(catalogue, rows, state.strengths | curves, 2 * STEPS)
    if catalogue.crowded:
        # A rough curve can give each operating point a value of its own, which would hide every interaction.
        state, _ = _search(state, screen, rough=False)
    state, history = _search(state, screen)
    if (dense := _with_lines(state)).score < state.score:
        dense, later = _search(dense, screen)
        state, history = _with_fewer_lines(dense, state), history + later
    if samples is not task.samples:
        # Where the sample's rows already repeat one another, those between them add no measurements.
        sums, worth = _all_rows(state, task.samples, centre, scale, rows.count if worth < 1 else math.inf)
        state.retune(sums, state.strengths, 3 * STEPS)
    return _lower(state, task, centre, scale, worth, history)


def _search(start: State, screen: Screen, rough: bool = True) -> tuple[State, tuple[float, ...]]:
    """Add curves, then grow and prune terms of any width."""
    work, count = 0, start.rows.count

    def refine(state: State, widest: int = MOST_INPUTS) -> State | None:
        nonlocal work
        size = sum(len(state.kept[key]) for key in state.chosen)
        if size > SPARSE_DIRECTIONS and count > 3 * size:
            size = state.bar_weakest(size - SPARSE_DIRECTIONS)
        if (work := work + size**2) > WORK:
            return None
        return state.changed(grow(state, screen, widest, MOST_DIRECTIONS - size, rough), STEPS)

    start, tolerance = refine(start, 1) or start, 2 + PROGRESS * count
    state, history = refine_and_prune(start, refine, _prune, max_rounds=MOST_ROUNDS, patience=1, tolerance=tolerance)
    return _prune(state.changed(state.strengths, 2 * STEPS)), history


def _with_lines(state: State) -> State:
    """A line on every input, alone or beside the state's terms, whichever is better.

    Where many inputs each matter a little, none is worth its price while the others still count as noise.
    """
    keys = state.catalogue.lines
    if not keys:
        return state
    lines = dict.fromkeys(keys, np.array([10 / len(keys)]))
    alone = state.changed({CONSTANT: state.strengths[CONSTANT]} | lines, 4 * STEPS)
    if len(keys) - len(state.inputs) <= FEW_LEFT_OUT:
        return alone
    beside = _prune(state.changed(state.strengths | alone.strengths, 2 * STEPS))
    return min(alone, beside, key=lambda each: each.score)


def _with_fewer_lines(state: State, sparse: State) -> State:
    """Keep all lines, those on the inputs of the sparse model, or none, so that idle inputs stay out."""
    choices = [sparse, state]
    for inputs in (sparse.inputs, set()):
        left = {key: value for key, value in state.strengths.items() if key[1] != LINE or key[0][0] in inputs}
        choices.append(state.changed(left, STEPS))
    return min(choices, key=lambda each: each.score)


def _prune(state: State) -> State:
    """Drop, worst first, the terms that are not worth their price."""
    elimination, keys = Elimination(state.posterior), list(state.chosen)

    def surplus(key: Key) -> float:
        return elimination.worth(state.spans[key]) - state.price([other for other in keys if other != key], key)

    suspects = keys[1:]
    while suspects:
        surpluses = {key: surplus(key) for key in suspects}
        # Dropping a term seldom makes another worth less, so those well clear of their price are not asked again.
        suspects = sorted((key for key in suspects if surpluses[key] < 3), key=surpluses.__getitem__)
        if not suspects or surpluses[suspects[0]] >= 0:
            break
        elimination.drop(state.spans[suspects[0]])
        keys.remove(suspects.pop(0))
    if keys == state.chosen:
        return state
    left = {key: strength for key, strength in state.strengths.items() if key in keys or key[1] == LINE}
    return state.changed(left, 0)


def _columns(terms: list[tuple[Candidate, Array]], rows: Rows) -> Array:
    return np.vstack([rows.columns(candidate, kept) for candidate, kept in terms])


def _all_rows(state: State, samples: Samples, centre: float, scale: float, most: float) -> tuple[Sums, float]:
    """The sums over all rows, which count as `most` measurements at most, and what one row counts as.

    Errors are measured from the present weights, so that small ones do not cancel.
    """
    near, terms = state.posterior.weights, state.terms

    def sums_of(chunk: Samples) -> Totals:
        rows = Rows(chunk, centre, scale)
        columns = _columns(terms, rows)
        errors = rows.target - near @ columns
        return columns @ columns.T, columns @ errors, errors @ errors, chunk.weights.sum()

    totals = samples.total(sums_of, 4 * len(near))
    worth = min(most / totals[-1], 1.0)
    gram, remainder, squares, count = (total * worth for total in totals)

    def squared_error(weights: Array) -> float:
        step = weights - near
        return max(float(squares - 2 * step @ remainder + step @ gram @ step), 0.0)

    return Sums(gram, remainder + gram @ near, round(count), squared_error), worth


def _lower(state: State, task: Task, centre: float, scale: float, worth: float, history: tuple[float, ...]) -> Fit:
    """The posterior as B-spline weights on real knots."""
    posterior = state.posterior
    draws = sketch(posterior.whitener.T, SPREAD_DIRECTIONS, task.seed) * (scale * math.sqrt(posterior.noise))
    terms, priors, spreads, kept = [], [], [], state.terms
    for key in sorted(state.keys, key=lambda key: (len(key[0]), key)):
        candidate, span = state.catalogue.candidate(key), state.spans[key]
        prior = candidate.submodel_weights(state.kept[key]) * posterior.deviations[span]
        weights = prior @ posterior.latent[span] * scale
        spreads.append(prior @ draws[span])
        if key == CONSTANT:
            # A prior about zero has to reach the target's mean.
            weights, prior = (
                weights + centre,
                np.array([[1e3 * (1 + abs(centre) / scale) / math.sqrt(posterior.noise)]]),
            )
        terms.append(candidate.blank().replace(weights=weights))
        priors.append(prior * math.sqrt(worth))

    def leverage(samples: Samples) -> Array:
        chunks = (_columns(kept, Rows(chunk, centre, scale)) for chunk in samples.chunks(len(posterior.weights)))
        return worth * np.concatenate([np.square(posterior.whiten(columns)).sum(axis=0) for columns in chunks])

    network = SplineNetwork(len(task.columns), tuple(terms))
    return Fit(network, np.vstack(spreads), leverage, history=history, prior=tuple(priors))
