"""The rows that candidates are estimated on: pieces of the experiments, of which some blocks may be held out.

Held-out rows get no weight. The simulation runs straight through them, so they judge a free run.
"""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from knotwork.dynamics.records import Experiment
from knotwork.dynamics.structures.form import Lag
from knotwork.values import Array

MOST_PIECES = 48
FEW_MOVES = 4
"""An input that changes no more often makes a bump test: it was still before the record, and has no repeats."""
_ALWAYS_TRAINED = 5

Span = tuple[int, int, int]
"""An experiment, and the rows at which a piece of it starts and stops."""


def _without_noise(u: Array) -> Array:
    """The inputs as they were commanded, where one is a few steps behind a noisy sensor."""
    u = u.copy()
    for signal in u.T if len(u) > 1 else ():
        changes = np.abs(np.diff(signal))
        jumps = 1 + np.flatnonzero(changes > np.ptp(signal) / 4)
        if 0 < len(jumps) <= FEW_MOVES < np.count_nonzero(changes):
            holds = np.split(signal, jumps)
            means = np.array([hold.mean() for hold in holds])
            noise = np.std(signal - np.repeat(means, [len(hold) for hold in holds]))
            if noise < min(0.25 * signal.std(), 2 * np.std(np.delete(np.diff(signal), jumps - 1))):
                for hold, mean in zip(holds, means, strict=True):
                    hold[:] = means[np.abs(means - mean) <= 3 * noise][0]
    return u


@dataclass(frozen=True, eq=False)
class Dataset:
    experiments: tuple[Experiment, ...]
    spans: tuple[Span, ...]
    holds_out: bool = False
    _taps: dict[Lag, Array] = field(default_factory=dict, init=False)

    @staticmethod
    def of(experiments: Sequence[Experiment]) -> "Dataset":
        return Dataset(tuple(experiments), tuple((at, 0, len(each)) for at, each in enumerate(experiments)))

    def __len__(self) -> int:
        return len(self.y)

    @functools.cached_property
    def _whole(self) -> list[Experiment]:
        return [self.experiments[at][start:stop] for at, start, stop in self.spans]

    @functools.cached_property
    def starts(self) -> Array:
        return np.cumsum([0, *map(len, self._whole[:-1])])

    @functools.cached_property
    def ages(self) -> Array:
        """The number of each row within its piece."""
        return np.concatenate([np.arange(len(piece)) for piece in self._whole])

    @functools.cached_property
    def fresh(self) -> Array:
        return self.ages == 0

    @functools.cached_property
    def opens_recording(self) -> list[bool]:
        """For each piece, whether it is the start of one of the user's recordings, and so follows no gap or cut."""
        sources = [each.source for each in self.experiments]
        return [start == 0 and sources.index(sources[at]) == at for at, start, _ in self.spans]

    @functools.cached_property
    def longest(self) -> int:
        return max(map(len, self._whole))

    @functools.cached_property
    def u(self) -> Array:
        return np.concatenate([piece.u for piece in self._whole])

    @functools.cached_property
    def y(self) -> Array:
        """With zero for what is missing."""
        return np.nan_to_num(np.concatenate([piece.y for piece in self._whole]))

    @property
    def filled(self) -> Array:
        """The outputs with their gaps bridged."""
        return np.nan_to_num(np.concatenate([piece.filled for piece in self._whole]))

    @functools.cached_property
    def measured(self) -> Array:
        return np.concatenate([piece.weights > 0 for piece in self._whole])

    @functools.cached_property
    def held(self) -> Array:
        """[row, output]: one of every four blocks. A piece's first rows always train, for its state.

        A block with an output's highest or lowest value is not held out, since it would test only extrapolation.
        """
        groups = int(np.clip(len(self) // 120, 2, 6))
        blocks = np.arange(len(self)) * 4 * groups // len(self)
        extremes = blocks[np.append(self.y.argmax(axis=0), self.y.argmin(axis=0))]
        merits = np.arange(4) - 4 * np.isin(np.arange(4 * groups), extremes).reshape(groups, 4)
        chosen = 4 * np.arange(groups) + merits.argmax(axis=1)
        rows = np.isin(blocks, chosen) & (self.ages >= _ALWAYS_TRAINED) & self.holds_out
        return self.measured & rows[:, None]

    @functools.cached_property
    def held_blocks(self) -> list[Array]:
        """The rows of each held-out block. Rows without a measurement do not break one."""
        rows = np.flatnonzero(self.held.any(axis=1))
        trained_before = np.cumsum(self.trained.any(axis=1))[rows]
        return np.split(rows, np.flatnonzero(np.diff(trained_before)) + 1)

    @functools.cached_property
    def trained(self) -> Array:
        return self.measured & ~self.held

    @functools.cached_property
    def counts(self) -> Array:
        """The number of training values of each output."""
        return np.count_nonzero(self.trained, axis=0)

    @functools.cached_property
    def pieces(self) -> list[Experiment]:
        weights = np.split(self.trained.astype(float), self.starts[1:])
        return [replace(piece, weights=own) for piece, own in zip(self._whole, weights, strict=True)]

    @functools.cached_property
    def ranges(self) -> Array:
        """The lowest and the highest value of each input and each output, a little apart if they are the same."""
        signals = np.hstack([self.u, self.y])
        low, high = signals.min(axis=0), signals.max(axis=0)
        return np.array([low, high]) + np.outer([-1, 1], high - low < 1e-6)

    @functools.cached_property
    def moves(self) -> Array:
        """How often each input changes."""
        return sum(np.count_nonzero(np.diff(each, axis=0), axis=0) for each in self._commands) + np.zeros(1, int)

    @functools.cached_property
    def level_counts(self) -> list[int]:
        """How many values each input takes."""
        return [len(np.unique(signal)) for signal in np.concatenate(self._commands).T]

    @functools.cached_property
    def _commands(self) -> list[Array]:
        return [_without_noise(each.u) for each in self.experiments]

    def inputs(self, taps: Sequence[Lag]) -> Array:
        """[row, tap]: inputs as they were some rows earlier. An experiment's first value stands for all before it."""
        for tap in set(taps) - set(self._taps):
            source, lag = tap
            self._taps[tap] = np.concatenate(
                [
                    self.experiments[at].u[np.maximum(np.arange(start - lag, stop - lag), 0), source]
                    for at, start, stop in self.spans
                ]
            )
        return np.column_stack([np.zeros((len(self), 0)), *(self._taps[tap] for tap in taps)])

    def pieces_reading(self, taps: Sequence[Lag]) -> list[Experiment]:
        pairs = zip(self.pieces, np.split(self.inputs(taps), self.starts[1:]), strict=True)
        return [replace(piece, u=u) for piece, u in pairs]

    def holding_out(self, holds_out: bool = True) -> "Dataset":
        return self if holds_out == self.holds_out else replace(self, holds_out=holds_out)

    def of_output(self, output: int) -> "Dataset":
        own = [replace(each, y=each.y[:, [output]], weights=each.weights[:, [output]]) for each in self.experiments]
        return self if self.y.shape[1] == 1 else replace(self, experiments=tuple(own))

    def split_at_jumps(self) -> "Dataset":
        """With a new piece where an output jumps far more than any of the inputs' many moves made it, as at an upset.

        That one error would outweigh all others, and a model would gain by timing some response to meet it.
        """
        changes = np.abs(np.diff(self.filled, axis=0)) * ~self.fresh[1:, None]
        if not self.u.size or self.moves.min() <= 2 * FEW_MOVES:
            return self
        usual = np.sort(changes, axis=0)[-FEW_MOVES - 1]
        jumps = 1 + np.flatnonzero((changes > 3 * usual + 1e-9).any(axis=1))
        spans = []
        for first, (at, start, stop) in zip(self.starts, self.spans, strict=True):
            inside = [row for row in (jumps - first + start).tolist() if start < row < stop]
            spans += [(at, *ends) for ends in itertools.pairwise([start, *inside, stop])]
        return replace(self, spans=tuple(spans))

    def after_unknown_past(self, taps: Sequence[Lag]) -> "Dataset":
        """Without the first rows, which answer to inputs from before the record. A bumped input was still then."""
        unknown = max(
            (lag for source, lag in taps if self.moves[source] > FEW_MOVES * len(self.experiments)), default=0
        )
        spans = tuple((at, max(start, unknown), stop) for at, start, stop in self.spans if stop > 2 * unknown)
        return replace(self, spans=spans) if spans and spans != self.spans else self

    def excerpt(self, rows: int, most_pieces: int = MOST_PIECES) -> "Dataset":
        """About so many rows: the few windows in which the outputs vary most, and in which every input moves."""
        if len(self) <= rows * 1.25 and len(self.spans) <= most_pieces:
            return self
        length = max(rows // 4, len(self) // 400)
        spans = [
            (at, first, min(first + length, stop))
            for at, start, stop in self.spans
            for first in range(start, stop, length)
        ]
        pieces = {span: self.experiments[span[0]][span[1] : span[2]] for span in spans}
        spans.sort(key=lambda span: -len(pieces[span]) * float(np.nan_to_num(pieces[span].filled).var(axis=0).sum()))
        count = min(int(np.searchsorted(np.cumsum([stop - start for _, start, stop in spans]), rows)) + 1, most_pieces)
        places = list(range(min(count, len(spans))))
        for own in np.array([pieces[span].u.std(axis=0) * len(pieces[span]) ** 0.5 for span in spans]).T:
            if own[places].max() < 0.2 * own.max():
                places.append(int(own.argmax()))
        joined: list[Span] = []
        for at, start, stop in sorted(spans[place] for place in places):
            follows = bool(joined) and (joined[-1][0], joined[-1][2]) == (at, start)
            joined.append((at, joined.pop()[1] if follows else start, stop))
        return replace(self, spans=tuple(joined))
