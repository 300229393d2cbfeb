"""First guesses of gain, lag and dead time, by matching a bank of first-order responses at every delay at once."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import fft

from knotwork.dynamics.estimate.data import Dataset
from knotwork.dynamics.structures.noise import Whitener
from knotwork.graph.compiled import kernel
from knotwork.values import Array

LONGEST_FOUND = 2_000
"""A longer dead time has to be given."""
_NOISES = np.arctanh(np.array([[0, 0, 0, 0, 0], [0.97, 0.75, 0, 0, 0], [0.999, 0, 0, 0, 0]]))
"""White, white beside a slow disturbance, and a random walk."""
_CLEAR = 15.0
"""A gain in log-likelihood. The best of some thousand responses to an idle input reaches about half of it."""


class Guess(NamedTuple):
    gain: float
    lag: float
    delay: int
    """Beyond the one sample that a lag takes to answer. So -1 is a response within the same row."""
    evidence: float
    """The gain in log-likelihood over no response."""
    misfit: float
    """The negative log-likelihood, but for a constant."""
    of_rate: bool = False

    @property
    def is_clear(self) -> bool:
        return self.evidence > _CLEAR


@kernel
def _recurse(poles: Array, fresh: Array, values: Array) -> None:
    for signal in range(len(values)):
        for row in range(1, values.shape[1]):
            if not fresh[row]:
                values[signal, row] += poles[signal] * values[signal, row - 1] + 1e-150


def first_order(signal: Array, lags: Array, fresh: Array) -> Array:
    """[lag, row]: a signal through lags of gain one, from rest at the start of each piece. A row acts at once."""
    poles = np.exp(-1 / lags)
    values = np.where(fresh, signal, (1 - poles)[:, None] * signal)
    _recurse(poles, fresh, values)
    return values


def reach_of(data: Dataset) -> int:
    """How many delays are tried."""
    return min(2 * data.longest // 3, LONGEST_FOUND) + 1


def _chance_gains(white: Array, delays: Array) -> Array:
    """What the best of so many delays gains by chance: it lays a move of the input on the largest of as many errors.

    For Gaussian errors that is about the logarithm of their number, but upsets make it far more.
    """
    shares = white**2 / (np.mean(white**2, axis=2, keepdims=True) + 1e-30)
    # Whitening spreads one upset over three rows.
    gains = np.sort(shares[:, :, 2:] + shares[:, :, 1:-1] + shares[:, :, :-2] - 3, axis=2) / 2
    return np.maximum(gains[:, :, gains.shape[2] * delays // (delays + 1)], np.log1p(delays))


class ResponseBank:
    """The first-order responses to one input, or to a function of it, at delays from `first` on.

    They are matched behind the given noise models, or if the disturbance is not known yet, behind a few usual ones.
    """

    def __init__(
        self,
        data: Dataset,
        source: int,
        first: int,
        noises: Array = _NOISES,
        curve: Callable[[Array], Array] = np.array,
    ) -> None:
        self.first, self.reach, self._is_plain = first, reach_of(data), not noises[0].any()
        self.lags = np.geomspace(0.3, data.longest, int(1.3 * np.log2(data.longest + 2)))
        self._input = lambda delay: curve(data.inputs([(source, first + 1 + delay)])[:, 0])
        self._fresh, self._count, u = data.fresh, len(noises), self._input(0)
        self._size = fft.next_fast_len(len(data) + self.reach, real=True)
        self._whitener = Whitener(noises, np.ones((len(data), len(noises)), bool), data.fresh)
        white = self._whitened(first_order(u, self.lags, data.fresh) - u[0])
        totals, squares = (np.cumsum(each, axis=2)[:, :, ::-1][:, :, : self.reach] for each in (white, white**2))
        self._spectra = fft.rfft(white, self._size).conj()
        self._norms = squares - totals**2 / len(data) + 1e-9 * squares[:, :, :1] + 1e-30

    def _whitened(self, signals: Array) -> Array:
        """[noise model, signal, row]."""
        return self._whitener(np.repeat(signals.T[:, None], self._count, axis=1)).transpose(1, 2, 0).copy()

    def best(self, target: Array, share: float = 1.0) -> tuple[Guess, Array]:
        """The best match within a share of the reach, and its response. A late or direct one must be clearly better."""
        white, rows = self._whitened(target[None] - target[0]), len(target)
        white -= white.mean(axis=2, keepdims=True)
        reach = max(int(share * self.reach), 2)
        products = fft.irfft(self._spectra * fft.rfft(white, self._size), self._size)[:, :, :reach]
        gains, totals = products / self._norms[:, :, :reach], (white**2).sum(axis=2, keepdims=True) + 1e-30
        misfits = rows / 2 * np.log(np.maximum(totals - gains * products, 1e-14 * totals))
        late = np.arange(reach) + min(self.first, 0)
        misfits += np.where(late < 0, _CLEAR, _chance_gains(white, late.clip(0)))
        # Behind a noise model, one sudden upset outweighs a whole smooth response. So where a response explains most
        # of the output as it stands, no other may begin after that one is over.
        lag, delay = map(int, np.unravel_index(misfits[0].argmin(), misfits[0].shape))
        if self._is_plain and gains[0, lag, delay] * products[0, lag, delay] > totals[0].item() / 2:
            misfits[:, :, delay + int(2 * self.lags[lag]) + 5 :] = np.inf
        best = np.unravel_index(misfits.round(4).argmin(), misfits.shape)
        noise, lag, delay = map(int, best)
        # Shifting a response is exact only within a piece of record, so the gain is fitted again.
        response = first_order(self._input(delay), self.lags[[lag]], self._fresh)
        response -= response[0, 0]
        own, wanted = self._whitened(response)[noise, 0], white[noise, 0]
        gain = float(own @ wanted / (rows * own.var() + 1e-30))
        misfit = rows / 2 * np.log(rows * np.var(wanted - gain * own) + 1e-14 * totals.min())
        evidence = rows / 2 * np.log(totals.min()) - misfit
        return Guess(gain, float(self.lags[lag]), self.first + delay, evidence, misfit), gain * response[0]


def guess_responses(banks: Sequence[ResponseBank], y: Array, fresh: Array) -> list[list[Guess]]:
    """A guess for each input of the output's response; then of its rate's, if those are clearly likelier."""
    rate = np.diff(y, prepend=y[0])
    rate[fresh] = np.roll(rate, -1)[fresh]
    plain, integrating = _in_turn(banks, y), _in_turn(banks, rate)
    if banks and integrating[-1].misfit < plain[-1].misfit - _CLEAR and any(each.is_clear for each in integrating):
        return [plain, [each._replace(of_rate=True) for each in integrating]]
    return [plain]


def _in_turn(banks: Sequence[ResponseBank], y: Array) -> list[Guess]:
    """Each guess is fitted to what the others leave.

    Inputs that move one after another each resemble the one before, delayed. So the reach grows from round to round,
    and a late onset can claim only what the early ones have left.
    """
    parts, guesses = np.zeros((len(banks), len(y))), list[Guess]()
    for share in (1 / 16, 1 / 16, 1 / 4, 1.0, 1.0) if len(banks) > 1 else (1.0,):
        guesses = []
        for at, bank in enumerate(banks):
            guess, parts[at] = bank.best(y - parts.sum(axis=0) + parts[at], share)
            guesses.append(guess)
    return guesses
