"""Choose the fewest past values that carry a system from one sample to the next, and order the work of one step.

Let the state hold `x_i[n - k_i] ... x_i[n - k_i - w_i + 1]` for each variable, and let newer values be recomputed.
The step to `x_i[n + 1 - k_i]` reads `x_j` at a delay of τ, which must not be older than the state's oldest `x_j`:

    w_j >= k_i - k_j + τ    for each edge j -> i.

The least sum of `w` under these constraints is the order. In `k` and `k + w` they are difference constraints, so the
linear programme has a whole-numbered optimum.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array

from knotwork.equations.dependencies import dependency_graph
from knotwork.equations.expressions import Expression, Signal, System, delayed, signals, walk
from knotwork.errors import LimitError

MAX_ORDER = 10_000
MAX_OPERATIONS = 500_000


@dataclass(frozen=True)
class Realisation:
    """`steps` computes, in order, every output at n and every state a sample later from the states and the inputs."""

    states: tuple[Signal, ...]
    steps: dict[Signal, Expression]


def realise(system: System, outputs: Sequence[str], *, store_inputs: bool = False) -> Realisation:
    """The smallest state, and among those the most recent.

    Inputs are read at any time, for free. With `store_inputs` only their present values can be read, as in a
    simulator, so the state holds their past values too.
    """
    states = _states(system, outputs, store_inputs)
    wanted = [state.delayed(-1) for state in states] + [Signal(name) for name in outputs]
    return Realisation(states, _steps(system, set(states), wanted))


def _states(system: System, outputs: Sequence[str], store_inputs: bool) -> tuple[Signal, ...]:
    from scipy.optimize import linprog  # Slow to import, and only equations need it.

    names = [*system.equations, *(system.inputs if store_inputs else ())]
    count, position = len(names), {name: index for index, name in enumerate(names)}
    edges = [edge for edge in dependency_graph(system).edges if edge.source in position]
    # The unknowns are each variable's newest lag k, then its end k + w. Each row says: k[one] - end[other] <= limit.
    newest = [*range(count), *(position[edge.target] for edge in edges)]
    ends = [count + index for index in [*range(count), *(position[edge.source] for edge in edges)]]
    limits = [0] * count + [-edge.delay for edge in edges]
    rows = len(limits)
    matrix = coo_array((np.repeat([1.0, -1.0], rows), (np.tile(np.arange(rows), 2), newest + ends)), (rows, 2 * count))
    bounds = np.tile([0, np.inf], (2 * count, 1))
    bounds[[count + position[name] for name in outputs], 0] = 1
    if store_inputs:
        bounds[len(system.equations) : count] = 1
        bounds[[position[name] for name in _instant_followers(system)], 0] = 1
    size = np.repeat([-1.0, 1.0], count)
    # The optima form a lattice, so this slight preference for small lags finds the least of them and costs no state.
    lags = np.rint(linprog(size * (2 * count + 1) + 1, matrix, limits, bounds=bounds).x).astype(int)
    if size @ lags > MAX_ORDER:
        raise LimitError(f"the equations have order {size @ lags:,.0f}; the limit is {MAX_ORDER:,}")
    return tuple(Signal(name, lag) for name in names for lag in range(*lags[position[name] :: count]))


def _instant_followers(system: System) -> set[str]:
    """The variables that an input moves within the same sample, whose next value therefore cannot be known yet."""
    readers: dict[str, list[str]] = {}
    for source, target, delay in dependency_graph(system).edges:
        if delay == 0:
            readers.setdefault(source, []).append(target)
    followers: set[str] = set()
    pending = list(system.inputs)
    while pending:
        found = readers.pop(pending.pop(), [])
        followers.update(found)
        pending.extend(found)
    return followers


def _steps(system: System, known: set[Signal], wanted: list[Signal]) -> dict[Signal, Expression]:
    """Depth first, on a stack of its own, since a chain of equations can be longer than Python's."""
    steps: dict[Signal, Expression] = {}
    opened: dict[Signal, Expression] = {}
    pending, operations = wanted[::-1], 0
    while pending:
        signal = pending[-1]
        if signal in known or signal in steps or signal.name not in system.equations:
            pending.pop()
        elif signal in opened:
            steps[signal] = opened.pop(signal)
        else:
            opened[signal] = delayed(system.equations[signal.name].expression, signal.lag)
            pending.extend(reversed(signals(opened[signal])))
            operations += sum(1 for _ in walk(opened[signal]))
            if operations > MAX_OPERATIONS:
                raise LimitError(f"one step of the equations takes over {MAX_OPERATIONS:,} operations, the limit")
    return steps
