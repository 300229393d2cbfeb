"""The search for a scheduled model: its signal, its lags, its paths and its number of rules.

Each is a step from first-order rules, and is taken only if it raises the penalised likelihood by more than chance.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from knotwork import effort
from knotwork.dynamics.estimate.dead_time import ResponseBank
from knotwork.dynamics.estimate.noise_order import with_best_noise
from knotwork.dynamics.estimate.pem import CHANCE, STAGE, Candidate, advantage, at_equilibrium, estimate
from knotwork.dynamics.select import process
from knotwork.dynamics.select.setup import Setup
from knotwork.dynamics.structures.blocks import Chain, Path
from knotwork.dynamics.structures.form import Lag
from knotwork.dynamics.structures.linear_block import LinearBlock
from knotwork.dynamics.structures.scheduled import Scheduled
from knotwork.errors import DataError
from knotwork.values import Array

Model = Candidate[Scheduled]

FIRST_RULES, MOST_RULES = 3, 6
_TAIL = 0.02
"""This share of the rows lies beyond each outermost centre."""


def scheduled_model(setup: Setup, linear: process.Diagram) -> Model:
    """`linear` is the process model on the same rows."""
    starts = [*_starts(setup, linear, True), *_starts(setup, linear.with_noise(0), False)]
    if not starts:
        raise DataError("a scheduled model needs a signal that visits at least two levels")

    def trained(candidates: Sequence[Model]) -> list[Model]:
        return effort.parallel_map(_trained, candidates, setup.plan.n_jobs)

    effort.report("choosing the scheduling signal")
    best = max(trained(starts), key=lambda each: advantage(each, linear))
    for _ in range(MOST_RULES + 2 * sum(len(chain.paths) for chain in best.form.rules[0])):
        effort.report(f"refining a {best.form.describe()}")
        gains = {each: _gain(each, best) for each in trained(list(_changes(best)))}
        if max(gains.values(), default=0) <= 0 or effort.exhausted():
            break
        best = max(gains, key=gains.__getitem__)
    return with_best_noise(best)


def _trained(start: Model) -> Model:
    with np.errstate(all="ignore"):
        start = start if start.noise_order else estimate(start, 2 * STAGE, 1e-2).with_noise(1)
        return estimate(start, 3 * STAGE, 1e-3)


def _gain(one: Model, other: Model) -> float:
    """The larger of two models must win by more than chance."""
    return advantage(one, other) - CHANCE * np.sign(one.form.n_trainable - other.form.n_trainable)


def _starts(setup: Setup, linear: process.Diagram, keeps_paths: bool) -> Iterator[Model]:
    """Equal rules over each signal that may schedule them.

    The process model of a nonlinear plant can be far off, and may have dropped an input whose gain changes its sign.
    So its paths give only some of the starts, and fresh guesses the others.
    """
    data, chains = linear.data, []
    for output, chain in enumerate(linear.form.chains):
        paths, known = [], {path.input: path.linear for path in chain.paths if keeps_paths}
        for source in setup.guesses[output][0]:
            first = setup.first_lags[source]
            if own := known.get(source):
                block = LinearBlock.of(own.numerator[0], own.time_scale, dead_time=own.dead_time[0])
                block = block.replace(integrators=own.integrators)
            else:
                guess, _ = ResponseBank(data, source, max(first - 1, 0)).best(data.filled[:, output])
                block = LinearBlock.of(guess.gain, guess.lag, dead_time=guess.delay)
            paths.append(Path(source, block, np.zeros(1), first))
        chains.append(Chain(tuple(paths), chain.level * keeps_paths))
    for source in range(len(setup.first_lags)) if setup.plan.schedule is None else [setup.plan.schedule]:
        # The main input of an output, such as a valve, changes the dynamics only after its dead time.
        strongest = [max(chain.paths, key=lambda path: abs(path.linear.numerator[0])) for chain in chains]
        delays = [round(path.linear.dead_time[0]) for path in strongest if path.input == source]
        centres = _centres(data.u[:, source], FIRST_RULES)
        for lag in sorted({0, *delays}) if len(centres) > 1 else ():
            yield _model(linear, [chains] * len(centres), (source, lag), centres)


def _centres(signal: Array, count: int) -> Array:
    """Evenly spread, but each on a value that the signal takes, so that a few levels get a rule each."""
    low, high = np.quantile(signal, [_TAIL, 1 - _TAIL])
    even = np.linspace(low, high, count)
    return np.unique(signal[np.abs(signal[:, None] - even).argmin(axis=0)])


def _model(old: Candidate, rules: Sequence[Sequence[Chain]], signal: Lag, centres: Array) -> Model:
    """Training tells arrays apart by their identity, so each rule gets copies."""
    diagrams = [process.diagram_of(old.data, rule) for rule in rules]
    chains = [chain for each in diagrams for chain in each.with_entries(each.entries).chains]
    form = Scheduled(process.diagram_of(old.data, chains), signal, centres)
    states = np.zeros((len(old.states), form.sizes[0]))
    return at_equilibrium(Candidate(old.data, form, (), states, old.noise, old.noise_order))


def _changes(best: Model) -> Iterator[Model]:
    """With a rule more or less, and with a lag more, a lag less or no path from each input."""
    form, count = best.form, len(best.form.centres)
    for wanted in {max(count - 1, 2), min(count + 1, MOST_RULES)}:
        centres = _centres(best.data.u[:, form.signal[0]], wanted)
        if 1 < len(centres) != count:
            nearest = np.abs(centres[:, None] - form.centres).argmin(axis=1)
            yield _model(best, [form.rules[at] for at in nearest], form.signal, centres)
    for output, chain in enumerate(form.rules[0]):
        for place, path in enumerate(chain.paths):
            other = 1 if len(path.linear.lags) == 2 else 2
            for lags in (other, 0) if len(chain.paths) > 1 else (other,):
                rules = [list(rule) for rule in form.rules]
                for rule in rules:
                    rule[output] = _with_lags(rule[output], place, lags)
                yield _model(best, rules, form.signal, form.centres)


def _with_lags(chain: Chain, place: int, count: int) -> Chain:
    """With two lags in a path, or one, or without the path."""
    paths, block = list(chain.paths), chain.paths[place].linear
    if count == 0:
        del paths[place]
    elif count == 1:
        dead_time = block.dead_time + np.exp(block.lags.min())
        paths[place] = paths[place].replace(linear=block.replace(lags=np.sort(block.lags)[1:], dead_time=dead_time))
    else:
        paths[place] = paths[place].replace(linear=process.with_lag(block))
    return chain.replace(paths=tuple(paths))
