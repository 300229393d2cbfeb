"""From a `random_state` as users give it to the whole number that searches take."""

from typing import Any

import numpy as np

from knotwork.errors import require_count


def seed_of(random_state: Any) -> int:
    """A seed from a whole number, one of NumPy's generators, or `None` for a fresh one."""
    if random_state is None or isinstance(random_state, np.random.Generator | np.random.RandomState):
        return int.from_bytes((random_state or np.random.default_rng()).bytes(4))
    require_count("random_state", random_state, 0)
    return int(random_state)
