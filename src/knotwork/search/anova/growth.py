"""Which terms to add: the screen's favourites, scored exactly, each given those already added in the same round.

For a candidate's columns C, the evidence needs only C'e and the Schur complement C'C - W'W.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from knotwork import effort
from knotwork.search.anova.basis import FINE, LINE, ROUGH, Key
from knotwork.search.anova.screen import Screen, best_prior
from knotwork.search.anova.state import State, wanted
from knotwork.training.evidence import LEAST_NOISE, Sums, misfit, tune
from knotwork.values import Array

SCORED_A_ROUND = 18
ADDED_A_ROUND = 10
SHARE_OF_BEST = 0.1
"""A term joins a round only if it gains this share of what the round's best does."""
WAIT = 0.8
"""A rough term can mimic a smooth one, at the price of many more directions, so it counts for less on new inputs."""
QUIET = 1e-3
"""Fine terms are offered once the noise variance is below this share of the target's."""


class _Added(NamedTuple):
    """One more block row of the Cholesky factor."""

    columns: Array
    whitened: Array
    factor: Array
    solved: Array


def grow(state: State, screen: Screen, widest: int, room: int, rough: bool) -> dict[Key, Array]:
    """The state's strengths with terms added or strengthened, within `room` more directions."""
    catalogue, live = state.catalogue, {inputs for inputs, _ in state.chosen}
    keys = [key for inputs in screen.sets(state, widest) for key in catalogue.keys(inputs) if rough or key[1] != ROUGH]
    keys = [key for key in keys if key[1] != FINE or (state.posterior.noise < QUIET and key[0] in live)]
    guesses = dict(zip(keys, screen.guesses(state, keys), strict=True))
    hopes = {
        key: gain * (WAIT ** len(key[0]) if key[1] == ROUGH and key[0] not in live else 1)
        - state.price(state.chosen, key)
        for key, (gain, _) in guesses.items()
    }
    strengths, energy, best = dict(state.strengths), state.posterior.energy, 0.0
    added: list[_Added] = []
    for tried, key in enumerate(sorted(keys, key=hopes.__getitem__, reverse=True)[:SCORED_A_ROUND]):
        hopeless = tried > SCORED_A_ROUND // 3 and hopes[key] < SHARE_OF_BEST * best
        if hopeless or len(added) >= ADDED_A_ROUND or room <= 0 or effort.exhausted():
            break
        try:
            gain, strength, block = _score(state, key, added, energy)
        except np.linalg.LinAlgError:  # The model spans the term so nearly that only rounding is left of it.
            continue
        gain -= state.price([other for other in strengths if other[1] != LINE], key)
        if gain <= SHARE_OF_BEST * best:
            continue
        best, energy = max(best, gain), energy - block.solved @ block.solved
        room -= len(wanted(catalogue.candidate(key), strength, state.rows.count))
        strengths[key] = strengths.get(key, 0) + strength
        added.append(block)
        # A term that is in would keep out its smoother rivals, so they come in with it, and the evidence decides.
        for rival in catalogue.keys(key[0]):
            if rival[1] != ROUGH and rival in guesses and guesses[rival][0] > guesses[key][0] / 3:
                strengths.setdefault(rival, guesses[rival][1])
    return strengths


def _score(state: State, key: Key, added: list[_Added], energy: float) -> tuple[float, Array, _Added]:
    """The exact gain in log evidence, the strengths that give it, and the factor's new rows."""
    candidate, count = state.catalogue.candidate(key), state.rows.count
    columns = state.rows.columns(candidate)
    products, columns = columns @ state.errors, columns.astype(state.coarse.dtype, copy=False)
    whitened, schur = state.posterior.whiten(state.coarse @ columns.T), (columns @ columns.T).astype(float)
    floor = max(50 * np.finfo(columns.dtype).eps, 1e-12) * schur.diagonal() + 1e-300
    for block in added:
        cross = block.columns @ columns.T - block.whitened.T @ whitened
        cross = lapack.dtrtrs(block.factor, cross, lower=True)[0]
        products, whitened = products - block.solved @ cross, np.vstack([whitened, cross])
    schur -= whitened.T @ whitened
    np.fill_diagonal(schur, np.maximum(schur.diagonal(), 0) + floor)
    deviation = math.sqrt(max(energy / count, LEAST_NOISE))
    _, start = best_prior(candidate, products / deviation, np.maximum(schur.diagonal(), 1e-14 * count))
    sums = Sums(schur, products, count, lambda weights: energy - weights @ (2 * products - schur @ weights))
    posterior, strength = tune(sums, candidate.spectra, start, 2, 1.0)
    scale, factor = posterior.deviations, posterior.factor
    block = _Added(columns * scale[:, None].astype(columns.dtype), whitened * scale, factor, posterior.latent @ factor)
    return float(misfit(energy, count)) - posterior.cost, strength, block
