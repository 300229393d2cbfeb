"""One pass through a graph's instructions, which `program.py` lays out.

On request the pass records a tape: for each slot, the slots and parameters it was computed from and its partial
derivatives in them. An affine map needs no entries, since its matrix and its arguments are those derivatives. Indices
are cast to unsigned in the hot loops, which spares Numba's test for negative ones.
"""

import math

import numpy as np
from numpy import uint64

from knotwork.graph.axis import evaluate_piece, find_piece
from knotwork.graph.centroid import centroid
from knotwork.graph.compiled import inner
from knotwork.values import Array

AFFINE, CUBIC, BASIS, TENSOR, GAUSSIANS, TRAPEZOIDS, CENTROID, ARITHMETIC = range(8)
ADD, SUBTRACT, MULTIPLY, DIVIDE, MINIMUM, MAXIMUM, POWER = range(7)
NEGATIVE, ABS, SIGN, SQRT, EXP, LOG, TANH, SIN, COS, TAN, ARCTAN = range(7, 18)

Machine = tuple[Array, Array, Array, Array, Array, Array]
"""Instructions, axis tables, parameters, slots, scratch, and the active bases (first index, values, slopes)."""
Tape = tuple[Array, Array, Array, Array]
"""Where each slot's entries end, their sources, their partial derivatives, and each parameter's source number."""


@inner
def _note(tape: Tape, entry: int, source: int, partial: float) -> int:
    tape[1][uint64(entry)], tape[2][uint64(entry)] = source, partial
    return entry + 1


@inner
def _note_parameter(tape: Tape, entry: int, parameter: int, partial: float) -> int:
    """A parameter that is held fixed has the spare source, which follows the slots, and needs no entry."""
    source = np.int64(tape[3][uint64(parameter)])
    return entry if source == len(tape[0]) - 1 else _note(tape, entry, source, partial)


@inner
def _affine(machine: Machine, at: int, slot: int) -> None:
    code, _, parameters, slots, _, _ = machine
    width, count, matrix, offset = code[at - 1], code[at], code[at + 1], code[at + 2]
    for row in range(width):
        total, start = parameters[uint64(offset + row)], matrix + row * count
        for column in range(count):
            total += parameters[uint64(start + column)] * slots[code[uint64(at + 3 + column)]]
        slots[uint64(slot + row)] = total


@inner
def _slopes(tables: Array, row: int, order: int, x: float, bases: Array, place: int) -> None:
    scale = tables[uint64(row + 1)]
    local = (x - tables[uint64(row)]) * scale
    for function in range(order):
        total = 0.0
        for power in range(order - 1, 0, -1):
            total = total * local + power * tables[uint64(row + 2 + function * order + power)]
        bases[uint64(place + function)] = total * scale


@inner
def _basis(machine: Machine, at: int, record: bool) -> None:
    code, tables, _, slots, _, bases = machine
    x, start, count = slots[code[uint64(at)]], np.int64(code[uint64(at + 1)]), np.int64(code[uint64(at + 2)])
    order, place = np.int64(code[uint64(at + 3)]), np.int64(code[uint64(at + 4)])
    piece = evaluate_piece(tables, start, count, order, x, bases, place + 1)
    bases[uint64(place)] = min(max(piece - 1, 0), count - 2)
    if record:
        row = start + count + piece * (2 + order * order)
        # As for the values, a literal order lets the compiler unroll the loops.
        if order == 4:
            _slopes(tables, row, np.int64(4), x, bases, place + 5)
        else:
            _slopes(tables, row, order, x, bases, place + 1 + order)


@inner
def _dot(left: Array, start: int, right: Array, place: int, order: int) -> float:
    total = left[uint64(start)] * right[uint64(place)]
    # Written out, because a loop this short costs more to enter than to run.
    if order > 1:
        total += left[uint64(start + 1)] * right[uint64(place + 1)]
    if order > 2:
        total += left[uint64(start + 2)] * right[uint64(place + 2)]
    if order > 3:
        total += left[uint64(start + 3)] * right[uint64(place + 3)]
    if order > 4:
        total += left[uint64(start + 4)] * right[uint64(place + 4)]
    if order > 5:
        total += left[uint64(start + 5)] * right[uint64(place + 5)]
    return total


@inner
def _cubic(machine: Machine, tape: Tape, at: int, slot: int, entry: int, record: bool) -> int:
    """A cubic spline of one slot. It is the commonest curve, so it goes without a stored basis."""
    code, tables, parameters, slots, _, _ = machine
    source, start, count = np.int64(code[uint64(at)]), np.int64(code[uint64(at + 1)]), np.int64(code[uint64(at + 2)])
    piece = find_piece(tables, start, count, slots[uint64(source)])
    row, first = start + count + 18 * piece, code[uint64(at + 3)] + min(max(piece - 1, 0), count - 2)
    scale = tables[uint64(row + 1)]
    x, value, slope = (slots[uint64(source)] - tables[uint64(row)]) * scale, 0.0, 0.0
    for function in range(4):
        here, weight = row + 2 + 4 * function, parameters[uint64(first + function)]
        linear, square, cube = tables[uint64(here + 1)], tables[uint64(here + 2)], tables[uint64(here + 3)]
        basis = ((cube * x + square) * x + linear) * x + tables[uint64(here)]
        value += weight * basis
        if record:
            slope += weight * ((3 * cube * x + 2 * square) * x + linear)
            entry = _note_parameter(tape, entry, first + function, basis)
    slots[uint64(slot)] = value
    if record:
        entry = tape[0][uint64(slot + 1)] = _note(tape, entry, source, slope * scale)
    return entry


@inner
def _tensor(machine: Machine, tape: Tape, at: int, slot: int, entry: int, record: bool) -> int:
    """Axes are (slot, order, place of the basis, stride); after them come the offsets of the active rows of weights."""
    code, _, parameters, slots, scratch, bases = machine
    count, corner, n_rows = np.int64(code[uint64(at)]), np.int64(code[uint64(at + 1)]), np.int64(code[uint64(at + 2)])
    axes, rows = at + 3, at + 3 + 4 * count
    for axis in range(axes, rows, 4):
        corner += int(bases[code[uint64(axis + 2)]]) * code[uint64(axis + 3)]
    last_order, last_place = np.int64(code[uint64(rows - 3)]), code[uint64(rows - 2)] + 1
    if count <= 2 and not record:
        # Curves and surfaces are most of all terms, and need no scratch.
        total = _dot(parameters, corner, bases, last_place, last_order)
        if count == 2:
            place = code[uint64(axes + 2)] + 1
            total *= bases[uint64(place)]
            for row in range(1, n_rows):
                start = corner + code[uint64(rows + row)]
                total += bases[uint64(place + row)] * _dot(parameters, start, bases, last_place, last_order)
        slots[uint64(slot)] = total
        return entry
    # The first pass gives the value. Each further one takes one axis's slopes in place of its values.
    for sloped in range(axes - 4, rows if record else axes, 4):
        place, size = last_place + (last_order if sloped == rows - 4 else 0), n_rows
        for row in range(n_rows):
            scratch[uint64(row)] = _dot(parameters, corner + code[uint64(rows + row)], bases, place, last_order)
        for axis in range(rows - 8, axes - 4, -4):
            order = np.int64(code[uint64(axis + 1)])
            place = code[uint64(axis + 2)] + 1 + (order if sloped == axis else 0)
            start, row = 0, 0
            while start < size:
                scratch[uint64(row)] = _dot(scratch, start, bases, place, order)
                start, row = start + order, row + 1
            size = np.int64(row)
        if sloped < axes:
            slots[uint64(slot)] = scratch[0]
        else:
            entry = _note(tape, entry, np.int64(code[uint64(sloped)]), scratch[0])
    if record:
        scratch[0], size = 1.0, np.int64(1)
        for axis in range(axes, rows - 4, 4):
            order, place = np.int64(code[axis + 1]), code[axis + 2] + 1
            for row in range(size - 1, -1, -1):
                share = scratch[uint64(row)]
                for function in range(order):
                    scratch[uint64(row * order + function)] = share * bases[uint64(place + function)]
            size *= order
        for row in range(n_rows):
            for function in range(last_order):
                weight = np.int64(corner + code[uint64(rows + row)] + function)
                entry = _note_parameter(
                    tape, entry, weight, scratch[uint64(row)] * bases[uint64(last_place + function)]
                )
        tape[0][slot + 1] = entry
    return entry


@inner
def _gaussians(machine: Machine, tape: Tape, at: int, slot: int, entry: int, record: bool) -> int:
    """Fills the slots with plain Gaussians, or for normalised ones, with Gaussians scaled so that the largest is 1."""
    code, _, parameters, slots, _, _ = machine
    width, count, centres, widths, scaled = code[at - 1], code[at], code[at + 1], code[at + 2], code[at + 3]
    nearest = np.inf if scaled else 0.0
    for unit in range(width):
        total = 0.0
        for column in range(count):
            index, x = unit * count + column, slots[code[uint64(at + 4 + column)]]
            total += ((x - parameters[uint64(centres + index)]) / parameters[uint64(widths + index)]) ** 2
        slots[uint64(slot + unit)], nearest = total, min(nearest, total)
    for unit in range(width):
        value = slots[uint64(slot + unit)] = math.exp((nearest - slots[uint64(slot + unit)]) * 0.5)
        if record:
            for column in range(count):
                index, source = unit * count + column, code[at + 4 + column]
                distance = (slots[source] - parameters[centres + index]) / parameters[widths + index]
                slope = value * distance / parameters[widths + index]
                entry = _note(tape, entry, np.int64(source), -slope)
                entry = _note(tape, entry, np.int64(tape[3][centres + index]), slope)
                entry = _note(tape, entry, np.int64(tape[3][widths + index]), slope * distance)
            tape[0][slot + unit + 1] = entry
    return entry


@inner
def _trapezoids(machine: Machine, tape: Tape, at: int, slot: int, entry: int, record: bool) -> int:
    code, _, parameters, slots, _, _ = machine
    for index in range(code[at - 1]):
        source, point = code[uint64(at + 1 + index)], code[at] + 4 * index
        x, value = slots[source], 0.0
        if parameters[uint64(point + 1)] <= x <= parameters[uint64(point + 2)]:
            value = 1.0
        elif parameters[uint64(point)] < x < parameters[uint64(point + 3)]:
            foot, top = (point, point + 1) if x < parameters[uint64(point + 1)] else (point + 3, point + 2)
            run = parameters[uint64(top)] - parameters[uint64(foot)]
            value = (x - parameters[uint64(foot)]) / run
            if record:
                entry = _note(tape, entry, np.int64(source), 1 / run)
                entry = _note(tape, entry, np.int64(tape[3][foot]), (value - 1) / run)
                entry = _note(tape, entry, np.int64(tape[3][top]), -value / run)
        slots[uint64(slot + index)] = value
        if record:
            tape[0][slot + index + 1] = entry
    return entry


@inner
def _centroid(machine: Machine, tape: Tape, at: int, slot: int, entry: int, record: bool) -> int:
    code, tables, parameters, slots, scratch, _ = machine
    count, points, product, maximum = code[at], code[at + 1], code[at + 2] > 0, code[at + 3] > 0
    strengths, slopes = code[at + 5 : at + 5 + count], scratch[: 5 * count * record]
    value = centroid(strengths, slots, parameters[points:], product, maximum, scratch[5 * count :], slopes)
    slots[slot] = tables[code[at + 4]] if math.isnan(value) else value
    if record:
        for rule in range(count):
            entry = _note(tape, entry, np.int64(strengths[rule]), slopes[5 * rule])
            for point in range(4):
                entry = _note(tape, entry, np.int64(tape[3][points + 4 * rule + point]), slopes[5 * rule + 1 + point])
        tape[0][slot + 1] = entry
    return entry


@inner
def _arithmetic(function: int, a: float, b: float, record: bool) -> tuple[float, float, float]:
    """The value and its two partial derivatives. An infinite slope, as of a root at zero, counts as zero."""
    if function == ADD:
        return a + b, 1.0, 1.0
    if function == SUBTRACT:
        return a - b, 1.0, -1.0
    if function == MULTIPLY:
        return a * b, b, a
    if function == DIVIDE:
        return a / b, 1 / b, -(a / b) / b
    if function == MINIMUM:
        return (b, 0.0, 1.0) if b < a or math.isnan(b) else (a, 1.0, 0.0)
    if function == MAXIMUM:
        return (b, 0.0, 1.0) if b > a or math.isnan(b) else (a, 1.0, 0.0)
    if function == POWER:
        value = a * a if b == 2 else a**b
        return value, b * value / a if a else 1.0 * (b == 1), value * math.log(a) if record and a > 0 else 0.0
    if function == NEGATIVE:
        return -a, -1.0, 0.0
    if function == ABS:
        return abs(a), math.copysign(1.0, a), 0.0
    if function == SIGN:
        return 1.0 if a > 0 else -1.0 if a < 0 else a, 0.0, 0.0
    if function == SQRT:
        return math.sqrt(a), 0.5 / math.sqrt(a) if a > 0 else 0.0, 0.0
    if function == EXP:
        value = math.exp(a)
        return value, value, 0.0
    if function == LOG:
        return math.log(a), 1 / a, 0.0
    if function == TANH:
        value = math.tanh(a)
        return value, 1 - value * value, 0.0
    if function == SIN:
        return math.sin(a), math.cos(a), 0.0
    if function == COS:
        return math.cos(a), -math.sin(a), 0.0
    if function == TAN:
        value = math.tan(a)
        return value, 1 + value * value, 0.0
    return math.atan(a), 1 / (1 + a * a), 0.0


@inner
def forward(machine: Machine, tape: Tape, slot: int, record: bool) -> None:
    """Fill the slots from `slot` on. Each instruction starts with its kind, its length and the slots it fills."""
    code, slots = machine[0], machine[3]
    position, entry = np.int64(0), np.int64(0)
    while position < len(code):
        kind, at = code[uint64(position)], position + 3
        if kind == ARITHMETIC:
            left, right = code[uint64(at + 1)], code[uint64(at + 2)]
            value, by_left, by_right = _arithmetic(np.int64(code[uint64(at)]), slots[left], slots[right], record)
            slots[uint64(slot)] = value
            if record:
                entry = _note(tape, _note(tape, entry, np.int64(left), by_left), np.int64(right), by_right)
                tape[0][uint64(slot + 1)] = entry
        elif kind == CUBIC:
            entry = _cubic(machine, tape, at, slot, entry, record)
        elif kind == BASIS:
            _basis(machine, at, record)
        elif kind == TENSOR:
            entry = _tensor(machine, tape, at, slot, entry, record)
        elif kind == AFFINE:
            _affine(machine, at, slot)
            if record:
                tape[0][uint64(slot + code[uint64(at - 1)])] = entry
        elif kind == GAUSSIANS:
            entry = _gaussians(machine, tape, at, slot, entry, record)
        elif kind == TRAPEZOIDS:
            entry = _trapezoids(machine, tape, at, slot, entry, record)
        else:
            entry = _centroid(machine, tape, at, slot, entry, record)
        slot += code[uint64(position + 2)]
        position += code[uint64(position + 1)]
