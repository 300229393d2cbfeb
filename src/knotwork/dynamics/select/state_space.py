"""Starts for state-space models, and the changes by which a nonlinear one grows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from knotwork import effort
from knotwork.dynamics.estimate.data import Dataset
from knotwork.dynamics.estimate.pem import STAGE, Candidate, estimate, normalised
from knotwork.dynamics.estimate.subspace import subspace_starts
from knotwork.dynamics.structures.blocks import BlockDiagram
from knotwork.dynamics.structures.curve import Curve
from knotwork.dynamics.structures.form import Lag, linearised
from knotwork.dynamics.structures.state_space import StateSpace
from knotwork.graph.axis import Axis
from knotwork.graph.operations import Builder, Operation, Spline
from knotwork.graph.program import Program
from knotwork.values import Array

Model = Candidate[StateSpace]

_UNIT_AXIS = Axis(np.array([-3.0, -1.0, 1.0, 3.0]), 3, "hold")
UNIT = Curve(_UNIT_AXIS, np.array([-1.0, -1.0, -1.0, 1.0, 1.0, 1.0]), fixed=True)
"""An S that is level beyond its knots: a unit of a neural network."""


def linear_models(data: Dataset, reads: Sequence[Lag], orders: Sequence[int], patient: bool = False) -> Iterator[Model]:
    """The output-error model of each order from its subspace start. Unless `patient`, while higher orders help."""
    generator, starts, found = np.random.default_rng(0), subspace_starts(data, reads), list[Model]()
    start = None
    for order in orders:
        start = next((each for each in starts if each.form.order == order), None)
        trained = [estimate(start, 2 * STAGE, 0.01)] if start and start.is_finite else []
        if not trained or (found and trained[0].error > found[-1].error):
            grown = replace(found[-1], work=0.0) if found else _constant(data, reads)
            while grown.form.order < order:
                grown = with_state(grown, generator)
            trained.append(estimate(grown, 2 * STAGE, 0.01))
        found.append(
            replace(normalised(min(trained, key=lambda each: each.error)), work=sum(each.work for each in trained))
        )
        yield found[-1]
        if not patient and (effort.exhausted() or found[-1].error < 1e-6):
            return
        if not patient and len(found) > 3 and found[-1].held_error > 0.98 * min(each.held_error for each in found[:-2]):
            return


def _constant(data: Dataset, reads: Sequence[Lag]) -> Model:
    """A lag that reaches no output yet: a start that always exists."""
    matrix = np.zeros((1 + data.y.shape[1], 1 + len(reads)))
    matrix[0] = 0.8, *[0.2] * len(reads)
    return Candidate(
        data, StateSpace.linear(1, matrix, np.zeros(len(matrix))), tuple(reads), np.zeros((len(data.spans), 1))
    )


class _CutCurves(Builder):
    """Takes the value of each curve from a further input, and remembers its argument."""

    def __init__(self, n_inputs: int, n_curves: int) -> None:
        super().__init__(n_inputs + n_curves)
        self._values, self.arguments = iter(self.inputs[n_inputs:]), dict[int, int]()

    def add(self, operation: Operation) -> tuple[int, ...]:
        if not isinstance(operation, Spline):
            return super().add(operation)
        self.arguments[id(operation.weights)] = operation.inputs[0]
        return (next(self._values),)


def from_blocks(candidate: Candidate[BlockDiagram]) -> Model | None:
    """The same model with every entry free, if it has one output, no backlash and one integrator at most.

    One curve may feed another within a sample, which this form cannot hold. Training makes up for that.
    """
    form, (order, n_inputs, _) = candidate.form, candidate.form.sizes
    has_play = any(path.backlash is not None for path in form.paths)
    if len(form.chains) > 1 or not form.paths or has_play or form.integrating.sum() > 1 or not candidate.is_finite:
        return None
    curves, width = {id(curve.weights): curve for curve in form.static_curves()}, order + n_inputs
    builder = _CutCurves(width, len(curves))
    following, outputs = form.lower(builder, builder.inputs[:order], builder.inputs[order:width])
    program = Program(builder.graph([*following, *outputs, *builder.arguments.values()]))
    local = linearised(program, np.zeros(0), np.zeros(len(builder.inputs)))
    rows = len(following) + len(outputs)
    matrix, offset = local.D[:rows].copy(), local.output[:rows].copy()
    projections, shifts = local.D[rows:, :width].copy(), local.output[rows:].copy()
    general = StateSpace(order, matrix, offset, projections, shifts, tuple(curves[key] for key in builder.arguments))
    basis = np.eye(order)[:, np.argsort(~form.integrating, kind="stable")]
    general = general.rebased(basis, np.zeros(order))
    if form.integrating.any() and not general.projections[:, 0].any():
        general = general.replace(integrators=1)
    return replace(candidate.having(general, candidate.states @ basis), reads=candidate.taps)


def _signals(candidate: Model) -> Array:
    return np.hstack([candidate.trajectory, candidate.u])


def _reads(form: StateSpace) -> Array:
    """What a new curve or state may read: anything but an integrator."""
    return np.arange(form.width) >= form.integrators


def random_projection(form: StateSpace, generator: np.random.Generator) -> Array:
    """Often what a plant's nonlinearity acts on is an output or an input. Otherwise it is any mix of the states."""
    order, n_inputs, n_outputs = form.sizes
    mix, kind = generator.normal(size=form.width), generator.random()
    if kind < 0.2:
        row = form.matrix[order + generator.integers(n_outputs), : form.width]
        return 0.05 * mix + row / max(np.linalg.norm(row), 1e-300)
    if kind < 0.3 and n_inputs:
        return 0.05 * mix + np.eye(len(mix))[order + generator.integers(n_inputs)]
    mix[order:] *= 0.3
    return mix


def with_new_curves(candidate: Model, count: int, generator: np.random.Generator) -> Model:
    return with_curves_of(candidate, [random_projection(candidate.form, generator) for _ in range(count)], generator)


def with_curves_of(candidate: Model, projections: Iterable[Array], generator: np.random.Generator) -> Model:
    """New curves, each a rounded V or an S. They feed nothing yet, so the model behaves as before."""
    form, signals = candidate.form, _signals(candidate)
    for projection in projections if candidate.is_finite else ():
        row = projection * _reads(form)
        row /= max((signals @ row).std(), 1e-9)
        values = signals @ row
        axis = Curve.line(values).axis
        x = axis.centres - values.mean()
        curve = Curve(axis, np.tanh(1.5 * x) if generator.integers(2) else np.hypot(x, 0.5))
        form = form.with_curve(row, curve.less_line(*curve.best_line(values)), np.zeros(len(form.matrix)))
    return candidate.having(form)


def with_input_curves(candidate: Model) -> Model:
    """A flat curve of each input, which feeds what that input does."""
    form = candidate.form
    for place, values in enumerate(candidate.u.T, form.order):
        form = form.with_curve(np.eye(form.width)[place], Curve.line(values, 0.0), form.matrix[:, place])
    return candidate.having(form)


def with_units(candidate: Model, count: int, generator: np.random.Generator) -> Model:
    """Many curves of one fixed S shape, across random projections. They too feed nothing yet."""
    form, signals = candidate.form, _signals(candidate)
    for _ in range(count if candidate.is_finite else 0):
        row = generator.normal(size=form.width) * _reads(form)
        row *= 0.8 / max((signals @ row).std(), 1e-9)
        form = form.with_curve(row, UNIT, np.zeros(len(form.matrix)), generator.normal(0, 0.8) - (signals @ row).mean())
    return candidate.having(form)


def with_state(candidate: Model, generator: np.random.Generator) -> Model:
    """Add a state that follows a random mix at a random speed."""
    form = candidate.form
    pole = 1 - (candidate.data.longest / 20 + 2) ** -generator.random()
    drive = generator.normal(size=form.width) * _reads(form)
    states = np.column_stack([candidate.states, candidate.states @ drive[: form.order]])
    return candidate.having(form.with_state((1 - pole) * drive, pole), states)


def without_feedthrough(candidate: Model) -> Model:
    """The outputs and the curves no longer read the present input, but its mean."""
    form, mean = candidate.form, candidate.u.mean(axis=0)
    matrix, offset, inputs = form.matrix.copy(), form.offset.copy(), slice(form.order, form.width)
    offset[form.order :] += matrix[form.order :, inputs] @ mean
    matrix[form.order :, inputs] = 0.0
    projections, shifts = form.projections.copy(), form.shifts + form.projections[:, inputs] @ mean
    projections[:, inputs] = 0.0
    changes = {"matrix": matrix, "offset": offset, "projections": projections, "shifts": shifts}
    return candidate.having(form.replace(feedthrough=False, **changes))
