"""The one compiled loop over samples, with forward sensitivities.

A graph maps (state, input) to (next state, output); a static model is one with no state. At each sample a reverse sweep
gives the results' derivatives in the state and the parameters, and the chain rule carries the state's sensitivity
forward: S[n+1] = (dφ/dz) S[n] + dφ/dθ. One sweep serves a group of eight results, each in a lane of a vector, so
sensitivities are laid out as [group, column, lane].
"""

import math

from numpy import int64, uint64

from knotwork.graph.compiled import inner, kernel
from knotwork.graph.interpreter import AFFINE, Machine, Tape, forward
from knotwork.graph.vectors import LANES, add_scaled, any_nonzero, load, store, zeros
from knotwork.values import Array

NEGLIGIBLE = 1e-60
"""Sensitivities decay for ever; below this they become zero, before they turn subnormal and slow."""
COLUMNS_AT_ONCE = 4
"""The columns are padded to a multiple of this."""


@inner
def _add(adjoint: Array, source: int, partial: float, weights: object) -> None:
    store(adjoint, LANES * source, add_scaled(load(adjoint, LANES * source), partial, weights))


@inner
def _sweep(machine: Machine, tape: Tape, positions: Array, adjoint: Array) -> None:
    """Pass the adjoints back from the last slot to the graph's inputs and to the wanted parameters.

    `adjoint` holds the slots, then a spare entry for all that is held fixed, then the wanted columns.
    """
    code, _, parameters, slots, _, _ = machine
    ends, sources, partials, numbers = tape
    slot = spare = len(slots)
    for index in range(len(positions) - 1, -1, -1):
        at = int64(positions[uint64(index)])
        for row in range(int64(code[uint64(at + 2)]) - 1, -1, -1):
            slot -= 1
            weights = load(adjoint, LANES * slot)
            if not any_nonzero(weights):
                continue
            store(adjoint, LANES * slot, zeros())
            if code[uint64(at)] != AFFINE:
                for entry in range(int64(ends[uint64(slot)]), int64(ends[uint64(slot + 1)])):
                    _add(adjoint, int64(sources[uint64(entry)]), partials[uint64(entry)], weights)
                continue
            count = int64(code[uint64(at + 3)])
            start = int64(code[uint64(at + 4)]) + row * count
            number = int64(numbers[uint64(code[uint64(at + 5)] + row)])
            if number != spare:
                _add(adjoint, number, 1.0, weights)
            for column in range(count):
                source = code[uint64(at + 6 + column)]
                _add(adjoint, int64(source), parameters[uint64(start + column)], weights)
                number = int64(numbers[uint64(start + column)])
                if number != spare:
                    _add(adjoint, number, slots[source], weights)


@inner
def _carry(adjoint: Array, first_column: int, read: Array, current: Array, following: Array, start: int) -> None:
    """The chain rule for one group. `read` has room for each state that the group reads, and where it lies."""
    group_size, count = (len(adjoint) - first_column), 0
    for state in range(len(read) // 2):
        if any_nonzero(load(adjoint, LANES * state)):
            read[uint64(2 * count)] = LANES * state
            read[uint64(2 * count + 1)] = (state // LANES) * group_size + state % LANES
            count += 1
    for column in range(0, group_size, COLUMNS_AT_ONCE * LANES):
        own = first_column + column
        a, b = load(adjoint, own), load(adjoint, own + LANES)
        c, d = load(adjoint, own + 2 * LANES), load(adjoint, own + 3 * LANES)
        for index in range(count):
            slopes, at = load(adjoint, read[uint64(2 * index)]), read[uint64(2 * index + 1)] + column
            a = add_scaled(a, current[uint64(at)], slopes)
            b = add_scaled(b, current[uint64(at + LANES)], slopes)
            c = add_scaled(c, current[uint64(at + 2 * LANES)], slopes)
            d = add_scaled(d, current[uint64(at + 3 * LANES)], slopes)
        store(following, start + column, a)
        store(following, start + column + LANES, b)
        store(following, start + column + 2 * LANES, c)
        store(following, start + column + 3 * LANES, d)
        for index in range(COLUMNS_AT_ONCE):
            store(adjoint, own + index * LANES, zeros())
    for index in range(count):
        store(adjoint, read[uint64(2 * index)], zeros())


@inner
def _copy(source: Array, target: Array) -> None:
    """What is negligible becomes zero."""
    for index in range(uint64(len(source))):
        target[index] = 0.0 if abs(source[index]) < NEGLIGIBLE else source[index]


@kernel
def run(
    machine: Machine,
    tape: Tape,
    results: Array,
    signals: tuple[Array, Array, Array, Array],
    restarts: tuple[Array, Array, Array],
    derivatives: tuple[Array, Array, Array, Array, Array, Array, Array],
) -> int:
    """Step through the samples, updating `state` and `sensitivity` in place. Stops at the first result not finite."""
    state, inputs, outputs, states = signals
    restart_rows, restart_states, restart_sensitivity = restarts
    positions, seeds, read, adjoint, sensitivity, following, jacobian = derivatives
    slots, n_states, n_inputs = machine[3], len(state), inputs.shape[1]
    record, restart, first_column = jacobian.size > 0, 0, LANES * (len(slots) + 1)
    group_size, input_numbers = len(adjoint) - first_column, len(machine[2])
    current, spare = sensitivity, following
    for sample in range(len(inputs)):
        if restart < len(restart_rows) and restart_rows[restart] == sample:
            for index in range(n_states):
                state[index] = restart_states[restart, index]
            _copy(restart_sensitivity, current)
            restart += 1
        for index in range(n_states):
            slots[index] = state[index]
        for index in range(n_states if len(states) else 0):
            states[sample, index] = state[index]
        for index in range(n_inputs):
            slots[uint64(n_states + index)] = inputs[sample, index]
        forward(machine, tape, n_states + n_inputs, record)
        check = 0.0
        for index in range(n_states):
            state[index] = slots[results[index]]
            check += state[index]
        for index in range(outputs.shape[1]):
            outputs[sample, index] = slots[results[uint64(n_states + index)]]
            check += outputs[sample, index]
        if not math.isfinite(check):
            return sample
        if not record:
            continue
        for first in range(0, len(results), LANES):
            for lane in range(min(LANES, len(results) - first)):
                _add(adjoint, int64(results[uint64(first + lane)]), 1.0, load(seeds, LANES * lane))
            _sweep(machine, tape, positions, adjoint)
            for index in range(n_inputs):
                place = LANES * (n_states + index)
                _add(adjoint, int64(tape[3][uint64(input_numbers + index)]), 1.0, load(adjoint, place))
                store(adjoint, place, zeros())
            _carry(adjoint, first_column, read, current, spare, first // LANES * group_size)
        current, spare = spare, current
        for index in range(outputs.shape[1]):
            place = (n_states + index) // LANES * group_size + (n_states + index) % LANES
            for column in range(jacobian.shape[2]):
                jacobian[sample, index, column] = current[uint64(place + LANES * column)]
        if sample % 16 == 0:
            _copy(current, current)
    _copy(current, sensitivity)
    return len(inputs)
