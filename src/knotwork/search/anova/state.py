"""A set of terms under the evidence, with the sums that carry over from one round of the search to the next."""

import functools
import math
from collections.abc import Mapping

import numpy as np

from knotwork.search.anova.basis import LINE, ROUGH, SMOOTH, Candidate, Catalogue, Directions, Key
from knotwork.training.evidence import Sums, tune
from knotwork.training.samples import Samples
from knotwork.values import Array

CONSTANT: Key = ((), SMOOTH)
WEAK = 0.1
"""A direction is left out while the signal that its prior allows is below this share of the noise."""
# Prices, in units of log evidence.
TERM_COST = 0.7
KIND_COST = 0.5
"""For another kind of term on inputs that already share one."""
ROUGH_COST, MANY_KNOTS = 2.0, 30
"""For a rough curve on many knots, which would put chance wiggles in what the user reads."""
INPUT_COST = 1.0
ORPHAN_COST = 4.0
"""For an input that comes in through an interaction."""
LINES_COST = 4.0
"""For the lines as one choice. Lines on only some inputs also pay for saying which."""
CHOICE_COST = 1.25
"""Times the log odds against any one interaction, which fall as the model proves to have many."""
SHARP_COST = 0.4
"""Times the log of a vanishing noise variance, since a real effect is unlikely to be as faint as the rounding."""


class Rows:
    """Weighted rows with a standardised target, on which candidates' directions are evaluated once."""

    def __init__(self, samples: Samples, centre: float, scale: float, worth: float = 1.0) -> None:
        self.X, self.root = samples.X, np.sqrt(samples.weights * worth)
        self.target = (samples.y - centre) / scale * self.root
        self.count = max(round(samples.weights.sum() * worth), 1)
        """The number of measurements, which quadrature rows, and rows that repeat their neighbours, outnumber."""
        self._values: dict[Directions, Array] = {}

    def values(self, factor: Directions, index: int) -> Array:
        if factor not in self._values:
            self._values[factor] = factor.at(self.X[:, index])
        return self._values[factor]

    def columns(self, candidate: Candidate, kept: Array | slice = slice(None)) -> Array:
        """[direction, row], weighted."""
        product = None
        for factor, index, choice in zip(candidate.factors, candidate.inputs, candidate.choices[kept].T, strict=True):
            values = self.values(factor, index)[choice]
            product = np.multiply(values, self.root if product is None else product, out=values)
        return self.root[None] if product is None else product


def wanted(candidate: Candidate, strength: Array, n_rows: int) -> Array:
    """The directions that are worth a column."""
    signal = candidate.spectra @ strength * n_rows
    return np.flatnonzero(signal >= min(WEAK, signal.max()))


def _owner(key: Key) -> Key:
    """All lines share one strength."""
    return ((), LINE) if key[1] == LINE else key


class State:
    """The posterior for some terms. `strengths` holds, for each, the strength of each of its spectra."""

    def __init__(
        self,
        catalogue: Catalogue,
        rows: Rows,
        strengths: Mapping[Key, Array],
        steps: int,
        before: "State | None" = None,
    ) -> None:
        self.catalogue, self.rows, self.keys = catalogue, rows, list(strengths)
        self.chosen = [key for key in self.keys if key[1] != LINE]
        """The terms that came in one by one, each at its price."""
        self.barred: dict[Key, Array] = dict(before.barred) if before else {}
        self.kept = {key: wanted(catalogue.candidate(key), strengths[key], rows.count) for key in self.keys}
        for key in self.barred.keys() & self.kept.keys():
            if len(left := np.setdiff1d(self.kept[key], self.barred[key], assume_unique=True)):
                self.kept[key] = left
        ends = np.cumsum([len(kept) for kept in self.kept.values()]).tolist()
        self.spans = {key: slice(end - len(self.kept[key]), end) for key, end in zip(self.keys, ends, strict=True)}
        self.columns, gram = self._gather(before, ends[-1])
        columns, target = self.columns, rows.target
        sums = Sums(
            gram, columns @ target, rows.count, lambda weights: float(np.square(target - weights @ columns).sum())
        )
        self.retune(sums, strengths, steps)

    def changed(self, strengths: Mapping[Key, Array], steps: int) -> "State":
        return State(self.catalogue, self.rows, strengths, steps, self)

    def retune(self, sums: Sums, strengths: Mapping[Key, Array], steps: int) -> None:
        places, size = {}, 0
        for key in self.keys:
            if _owner(key) not in places:
                places[_owner(key)] = slice(size, size := size + len(strengths[key]))
        spectra, start = np.zeros((len(sums.gram), size)), np.empty(size)
        for key, span in self.spans.items():
            spectra[span, places[_owner(key)]] = self.catalogue.candidate(key).spectra[self.kept[key]]
            start[places[_owner(key)]] = strengths[key]
        self.posterior, tuned = tune(sums, spectra, start, steps, 0.5)
        self.strengths = {key: tuned[places[_owner(key)]] for key in self.keys}
        chosen = self.chosen
        self.score = self.posterior.cost + sum(self.price(chosen[:at], chosen[at]) for at in range(1, len(chosen)))
        if lines := len(self.keys) - len(chosen):
            self.score += LINES_COST + math.log(math.comb(len(self.catalogue.lines), lines))

    def _gather(self, before: "State | None", size: int) -> tuple[Array, Array]:
        """The columns and their products, computing only those that the earlier state lacks."""
        columns, source = np.empty((size, len(self.rows.target))), np.full(size, -1)
        for key, span in self.spans.items():
            candidate, kept = self.catalogue.candidate(key), self.kept[key]
            if before is not None and key in before.kept:
                places = np.full(len(candidate.choices), -1)
                places[before.kept[key]] = np.arange(before.spans[key].start, before.spans[key].stop)
                source[span] = places[kept]
            if before is not None and (source[span] >= 0).all():
                before.columns.take(source[span], axis=0, out=columns[span], mode="clip")
            else:
                columns[span] = self.rows.columns(candidate, kept)
        if before is None:
            return columns, columns @ columns.T
        gram, new = before.posterior.sums.gram[source][:, source], np.flatnonzero(source < 0)
        gram[new] = columns[new] @ columns.T
        gram[:, new] = gram[new].T
        return columns, gram

    def bar_weakest(self, count: int) -> int:
        """Bar from later states the directions whose weights stand out least from zero. Returns how many are left."""
        evidence = self.posterior.latent**2 / np.maximum(1 - self.posterior.freedom, 1e-300) / self.posterior.noise
        chosen = np.concatenate([evidence[self.spans[key]] for key in self.chosen])
        bar = min(np.sort(chosen)[count], 2.0)
        for key in self.chosen:
            self.barred[key] = np.union1d(self.barred.get(key, []), self.kept[key][evidence[self.spans[key]] <= bar])
        return int((chosen > bar).sum())

    def price(self, keys: list[Key], key: Key) -> float:
        """The negative log prior of adding a term to others, so that a chance fit does not bring it in."""
        inputs, sets = key[0], {other for other, _ in keys}
        wiggly = key[1] == ROUGH and len(inputs) == 1 and len(self.catalogue.candidate(key).choices) > MANY_KNOTS
        rough = ROUGH_COST * wiggly
        if inputs in sets:
            return KIND_COST + rough
        count, new = len(self.catalogue.varying), len(set(inputs).difference(*sets))
        price = TERM_COST + rough + SHARP_COST * max(-math.log(self.posterior.noise) - 6, 0)
        if len(inputs) > 1:
            possible = math.comb(len(set(inputs).union(*sets)), len(inputs))
            odds = possible / (0.5 + sum(len(other) > 1 for other in sets))
            price += CHOICE_COST * max(math.log(odds), 0) + ORPHAN_COST * new
        return price + (INPUT_COST + math.log(count)) * new

    @property
    def inputs(self) -> set[int]:
        return {index for inputs, _ in self.keys for index in inputs}

    @property
    def terms(self) -> list[tuple[Candidate, Array]]:
        """Each candidate with the directions that it has columns for."""
        return [(self.catalogue.candidate(key), kept) for key, kept in self.kept.items()]

    @functools.cached_property
    def coarse(self) -> Array:
        """The columns for scoring candidates: in single precision, which is twice as fast, if the noise allows."""
        return self.columns.astype(np.float32) if self.posterior.noise > 1e-2 else self.columns

    @functools.cached_property
    def errors(self) -> Array:
        return self.rows.target - self.posterior.weights @ self.columns
