"""Step tests begin at rest, and say little unless that is used.

A record's initial state is free. If the only step comes soon after the start, a spare state's transient can stand in
for the response, and any gain then fits. Unmeasured rows before the start let that state die away first.
"""

import numpy as np

from knotwork.dynamics.records import Experiment

MOST_MOVES, LONGEST_LEAD = 4, 2_000


def from_rest(piece: Experiment) -> Experiment:
    """A test of a few steps, whose outputs lie still until an early first one, with a lead-in. Others as they are."""
    moves = 1 + np.flatnonzero(np.diff(piece.u, axis=0).any(axis=1))
    if not 0 < len(moves) <= MOST_MOVES or moves[0] > len(piece) // 4:
        return piece
    y = np.nan_to_num(piece.filled)
    jitter = np.median(np.abs(np.diff(y, axis=0)), axis=0)
    if (np.ptp(y[: moves[0]], axis=0) > 5 * jitter + 0.02 * np.ptp(y, axis=0)).any():
        return piece
    rows = (min(len(piece) // 2, LONGEST_LEAD), 0), (0, 0)
    u, y = np.pad(piece.u, rows, "edge"), np.pad(piece.y, rows, constant_values=np.nan)
    return Experiment(u, y, np.pad(piece.weights, rows), piece.source, piece.first_row - rows[0][0])
