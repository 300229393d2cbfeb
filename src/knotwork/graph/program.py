"""A graph laid out as flat arrays for the compiled simulator. No model needs a compilation of its own."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from knotwork.errors import DataError
from knotwork.graph import interpreter, simulator
from knotwork.graph.centroid import SCRATCH_PER_RULE
from knotwork.graph.operations import (
    BINARY,
    UNARY,
    Affine,
    Arithmetic,
    Centroid,
    Gaussians,
    Graph,
    Operation,
    Spline,
    Trapezoids,
)
from knotwork.graph.vectors import LANES
from knotwork.values import Array, Tree, joined, swap_arrays

_NO_INDICES, _NO_VECTOR, _NO_MATRIX = np.zeros(0, np.uint32), np.zeros(0), np.zeros((0, 0))
_NO_ROWS, _NO_JACOBIAN = np.zeros(0, np.int64), np.zeros((0, 0, 0))
_NO_TAPE = (_NO_INDICES, _NO_INDICES, _NO_VECTOR, _NO_INDICES)
_NO_DERIVATIVES = (_NO_INDICES, _NO_VECTOR, _NO_ROWS, _NO_VECTOR, _NO_VECTOR, _NO_VECTOR, _NO_JACOBIAN)
_SEEDS = np.eye(LANES).ravel()


class Columns(NamedTuple):
    """What to differentiate by. The Jacobian's columns are these parameters, these inputs, then the initial state."""

    parameters: Array = _NO_ROWS
    inputs: Array = _NO_ROWS
    state: bool = False


class Run(NamedTuple):
    outputs: Array
    state: Array
    """The state after the last sample."""
    completed: int
    """Fewer than the samples if a result overflowed there. The arrays mean nothing from that sample on."""
    states: Array
    """The state before each sample, if asked for."""
    jacobian: Array
    """[sample, output, column], if asked for."""
    sensitivity: Array
    """[state, column] after the last sample. Pass it on with the state to continue in chunks."""


def _plain(values: Array, kind: type = np.float64) -> Array:
    """One type and memory layout, so that one compiled version serves all. `np.require` is several times slower."""
    values = np.ascontiguousarray(values, kind)
    return values if values.flags.writeable else values.copy()


def _padded(n_columns: int) -> int:
    return n_columns + -n_columns % simulator.COLUMNS_AT_ONCE


def _aligned_zeros(sizes: tuple[int, ...]) -> list[Array]:
    """Arrays of whole vectors, none of which straddles two lines of the processor's cache."""
    memory, arrays = np.zeros(sum(sizes) + LANES), []
    start = -memory.__array_interface__["data"][0] // memory.itemsize % LANES
    for size in sizes:
        arrays.append(memory[start : start + size])
        start += size
    return arrays


class Program:
    """A graph ready to run. Calls share no working memory, so threads can share a program."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._arrays: dict[int, tuple[Array, int]] = {}
        self._tables: list[Array] = [_NO_VECTOR]
        self._bases: dict[tuple[int, int, str, bytes], int] = {}
        self._instructions: list[int] = []
        self._starts: list[int] = []
        self._n_parameters = self._n_table = self._n_bases = self._n_entries = 0
        self._numbered: tuple[Columns, int, Array, int, Array] | None = None
        self._n_scratch, self._n_slots = 1, graph.n_inputs
        # Some operations take several instructions, so the graph's slots are renumbered.
        slots = list(range(graph.n_inputs))
        for operation in graph.operations:
            self._lay_out(operation, [slots[slot] for slot in operation.inputs])
            slots += range(self._n_slots - operation.width, self._n_slots)
        self._code = np.array(self._instructions, np.uint32)
        self._positions = np.array(self._starts, np.uint32)
        self._n_groups = -(-len(graph.outputs) // LANES)
        self._table = np.concatenate(self._tables)
        self._results = np.array([slots[slot] for slot in graph.outputs], np.uint32)
        self.parameters = joined(array for array, _ in self._arrays.values())

    def __reduce__(self) -> tuple[type, tuple[Graph]]:
        return Program, (self.graph,)  # The arrays' identities differ in a copy.

    def locate(self, arrays: Iterable[Array]) -> Array:
        """The positions in `parameters` of the entries of some of the model's arrays."""
        spans = [self._arrays[id(array)][1] + np.arange(array.size) for array in arrays if array.size]
        return np.concatenate([_NO_ROWS, *spans])

    def rebuild(self, model: Tree, parameters: Array) -> Tree:
        """The model that this program was lowered from (or its graph), with other parameters."""
        changed = {}
        for key, (array, start) in self._arrays.items():
            values = parameters[start : start + array.size].reshape(array.shape)
            if not np.array_equal(values, array):
                changed[key] = values.copy()
        return swap_arrays(model, changed)

    def __call__(self, inputs: Array, parameters: Array | None = None) -> Array:
        """A static graph's outputs, [row, output]."""
        run = self.run(inputs, parameters=parameters)
        if run.completed < len(inputs):
            raise DataError(f"the model's output is not finite at row {run.completed}: the inputs there are too large")
        return run.outputs

    def run(
        self,
        inputs: Array,
        state: Array = _NO_VECTOR,
        *,
        parameters: Array | None = None,
        columns: Columns | None = None,
        sensitivity: Array | None = None,
        restarts: tuple[Array, Array] = (_NO_ROWS, _NO_MATRIX),
        keep_states: bool = False,
    ) -> Run:
        """Simulate from `state`, which stands for the graph's first inputs and outputs.

        `restarts` holds increasing sample numbers and a state for each. There the run starts afresh, and so does the
        sensitivity: the state's columns then refer to the latest restart.
        """
        state, inputs, n_states = np.array(state, dtype=float), _plain(inputs), len(state)
        parameters = self.parameters if parameters is None else _plain(parameters)
        rows, fresh_states = _plain(restarts[0], np.int64), _plain(restarts[1])
        if inputs.ndim != 2 or n_states + inputs.shape[1] != self.graph.n_inputs or n_states > len(self._results):
            raise DataError(f"the model takes {self.graph.n_inputs - n_states} inputs, not an array of {inputs.shape}")
        if parameters.shape != self.parameters.shape or (len(rows) and fresh_states.shape != (len(rows), n_states)):
            raise DataError("the parameters or the restart states do not fit this model")
        outputs = np.empty((len(inputs), len(self._results) - n_states))
        states = np.empty((len(inputs) if keep_states else 0, n_states))
        work = np.zeros(self._n_slots), np.empty(self._n_scratch), np.empty(self._n_bases)
        tape, derivatives, fresh = _NO_TAPE, _NO_DERIVATIVES, _NO_VECTOR
        if columns is not None:
            sources, n_columns, fresh = self._numbering(columns, n_states)
            entries = np.empty(self._n_entries, np.uint32), np.empty(self._n_entries)
            tape = (np.zeros(self._n_slots + 1, np.uint32), *entries, sources)
            sizes = LANES * (self._n_slots + 1 + _padded(n_columns)), len(fresh), len(fresh)
            adjoint, carried, following = _aligned_zeros(sizes)
            carried[:] = fresh if sensitivity is None else self._in_lanes(sensitivity.reshape(n_states, n_columns))
            jacobian, read = np.empty((*outputs.shape, n_columns)), np.empty(2 * n_states, np.int64)
            derivatives = (self._positions, _SEEDS, read, adjoint, carried, following, jacobian)
        machine, signals = (self._code, self._table, parameters, *work), (state, inputs, outputs, states)
        completed = simulator.run(machine, tape, self._results, signals, (rows, fresh_states, fresh), derivatives)
        if columns is None:
            return Run(outputs, state, completed, states, _NO_JACOBIAN, _NO_MATRIX)
        by_result = carried.reshape(self._n_groups, -1, LANES).swapaxes(1, 2).reshape(self._n_groups * LANES, -1)
        return Run(outputs, state, completed, states, jacobian, by_result[:n_states, :n_columns])

    def _in_lanes(self, sensitivity: Array) -> Array:
        """From [state, column] to the simulator's layout."""
        padded = np.zeros((self._n_groups * LANES, _padded(sensitivity.shape[1])))
        padded[: len(sensitivity), : sensitivity.shape[1]] = sensitivity
        return padded.reshape(self._n_groups, LANES, -1).swapaxes(1, 2).ravel()

    def _numbering(self, columns: Columns, n_states: int) -> tuple[Array, int, Array]:
        """Each parameter's and input's source number, the number of columns, and the sensitivity of a fresh state.

        Training asks often, so the last answer is kept.
        """
        if (known := self._numbered) is None or known[0] is not columns or known[1] != n_states:
            count = len(self.parameters)
            wanted = np.concatenate([columns.parameters, count + np.asarray(columns.inputs)]).astype(int)
            sources = np.full(count + self.graph.n_inputs - n_states, self._n_slots, np.uint32)
            sources[wanted] = self._n_slots + 1 + np.arange(len(wanted))
            fresh = np.eye(n_states, len(wanted) + n_states * columns.state, len(wanted))
            self._numbered = known = columns, n_states, sources, fresh.shape[1], self._in_lanes(fresh)
        return known[2:]

    def _place(self, array: Array) -> int:
        if id(array) not in self._arrays:
            self._arrays[id(array)] = (array, self._n_parameters)
            self._n_parameters += array.size
        return self._arrays[id(array)][1]

    def _tabulate(self, numbers: Array) -> int:
        self._tables.append(numbers)
        self._n_table += len(numbers)
        return self._n_table - len(numbers)

    def _emit(self, kind: int, width: int, entries: int, *fields: int) -> None:
        self._starts += [len(self._instructions)] * bool(width)
        self._instructions += (kind, 3 + len(fields), width, *fields)
        self._n_slots += width
        self._n_entries += entries

    def _lay_out(self, operation: Operation, inputs: list[int]) -> None:
        count, width = len(inputs), operation.width
        match operation:
            case Arithmetic(_, function):
                self._emit(interpreter.ARITHMETIC, 1, 2, (BINARY + UNARY).index(function), inputs[0], inputs[-1])
            case Affine(_, matrix, offset):
                places = self._place(matrix), self._place(offset)
                self._emit(interpreter.AFFINE, width, 0, count, *places, *inputs)
            case Spline(_, [axis], weights) if axis.degree == 3:
                fields = self._tabulate(axis.table), len(axis.knots), self._place(weights)
                self._emit(interpreter.CUBIC, 1, 5, *inputs, *fields)
            case Spline():
                self._lay_out_spline(operation, inputs)
            case Gaussians(_, centres, widths, normalised):
                first, places = self._n_slots, (self._place(centres), self._place(widths))
                self._emit(interpreter.GAUSSIANS, width, 3 * width * count, count, *places, normalised, *inputs)
                if normalised:
                    self._lay_out(
                        Affine(tuple(range(width)), np.ones(width), np.zeros(1)), [*range(first, first + width)]
                    )
                    for slot in range(first, first + width):
                        self._emit(interpreter.ARITHMETIC, 1, 2, interpreter.DIVIDE, slot, first + width)
            case Trapezoids(_, points):
                self._emit(interpreter.TRAPEZOIDS, width, 3 * width, self._place(points), *inputs)
            case Centroid(_, points, implication, aggregation, default):
                choices = implication == "product", aggregation == "maximum", self._tabulate(np.array([default]))
                self._emit(interpreter.CENTROID, 1, 5 * count, count, self._place(points), *choices, *inputs)
                self._n_scratch = max(self._n_scratch, (5 + SCRATCH_PER_RULE) * count)

    def _lay_out_spline(self, spline: Spline, inputs: list[int]) -> None:
        fields: list[int] = []
        rows = [0]
        for position, (slot, axis) in enumerate(zip(inputs, spline.axes, strict=True)):
            order, key = axis.degree + 1, (slot, axis.degree, axis.extrapolation, axis.knots.tobytes())
            if key not in self._bases:  # Terms on the same knots share one evaluation.
                self._bases[key] = self._n_bases
                table = self._tabulate(axis.table)
                self._emit(interpreter.BASIS, 0, 0, slot, table, len(axis.knots), order, self._n_bases)
                self._n_bases += 1 + 2 * order
            stride = math.prod(later.size for later in spline.axes[position + 1 :])
            fields += (slot, order, self._bases[key], stride)
            if position < len(inputs) - 1:
                rows = [row + step * stride for row in rows for step in range(order)]
        self._n_scratch = max(self._n_scratch, len(rows))
        entries = len(inputs) + len(rows) * order
        self._emit(interpreter.TENSOR, 1, entries, len(inputs), self._place(spline.weights), len(rows), *fields, *rows)
