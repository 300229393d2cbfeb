"""Nonlinear state space: the matrices A, B, C and D, and spline curves of learned projections of the state and input.

    curves = f(projections @ [state, input] + shifts)
    [next state, output] = matrix @ [state, input, curves] + offset

With no curves it is the linear state-space model.
"""

import numpy as np

from knotwork.dynamics.scaling import Scaling
from knotwork.dynamics.structures.curve import Curve
from knotwork.dynamics.structures.form import Form
from knotwork.graph.operations import Builder, Slots, require
from knotwork.values import Array, Frozen, joined
from knotwork.words import counted


class StateSpace(Frozen, Form, frozen=True):
    order: int
    matrix: Array
    offset: Array
    projections: Array
    shifts: Array
    curves: tuple[Curve, ...] = ()
    integrators: int = 0
    """The first states are pure sums: they keep their value, and reach only the outputs."""
    feedthrough: bool = True
    """Whether the present input may reach the outputs."""

    def __post_init__(self) -> None:
        count = len(self.curves)
        require(self.matrix.ndim == self.projections.ndim == 2, "a state-space model needs matrices")
        fits = self.projections.shape == (count, self.matrix.shape[1] - count) and self.shifts.shape == (count,)
        require(fits and self.offset.shape == self.matrix.shape[:1], "the matrices and the curves do not match")
        require(0 <= self.integrators <= self.order <= min(len(self.matrix) - 1, self.width), "a wrong order")

    @staticmethod
    def linear(order: int, matrix: Array, offset: Array) -> "StateSpace":
        return StateSpace(order, matrix.copy(), offset.copy(), np.zeros((0, matrix.shape[1])), np.zeros(0))

    @property
    def width(self) -> int:
        """The number of states and inputs."""
        return self.projections.shape[1]

    @property
    def sizes(self) -> tuple[int, int, int]:
        return self.order, self.width - self.order, len(self.matrix) - self.order

    @property
    def kind(self) -> str:
        return "state_space" if self.curves else "linear"

    @property
    def feeds(self) -> Array:
        """[next state or output, curve]: the matrix's columns for the curves."""
        return self.matrix[:, self.width :]

    @property
    def integrating(self) -> Array:
        return np.arange(self.order) < self.integrators

    @property
    def radius(self) -> float:
        """The size of the largest pole of A, integrators aside."""
        rest = slice(self.integrators, self.order)
        return float(np.abs(np.linalg.eigvals(self.matrix[rest, rest])).max(initial=0.0))

    def describe(self) -> str:
        count = len(self.curves)
        kind = f"{'nonlinear' if count else 'linear'} state-space model of order {self.order}"
        return kind + (f" with {counted(count, 'curve')}" if count else "")

    def lower(self, builder: Builder, state: Slots, inputs: Slots) -> tuple[Slots, Slots]:
        slots = state + inputs
        arguments = builder.affine(slots, self.projections, self.shifts) if self.curves else ()
        slots += tuple(curve.lower(builder, slot) for slot, curve in zip(arguments, self.curves, strict=True))
        results = builder.affine(slots, self.matrix, self.offset)
        return results[: self.order], results[self.order :]

    def static_curves(self) -> tuple[Curve, ...]:
        return self.curves

    def trainable(self) -> tuple[Array, ...]:
        shapes = (curve.weights for curve in self.curves if not curve.fixed)
        return self.matrix, self.offset, self.projections, self.shifts, *shapes

    def free(self) -> Array:
        masks = [np.ones(array.shape, bool) for array in self.trainable()]
        masks[0][: self.order, : self.integrators] = masks[2][:, : self.integrators] = False
        if not self.feedthrough:
            masks[0][self.order :, self.order : self.width] = masks[2][:, self.order :] = False
        return joined(masks) > 0

    def smoothness(self) -> list[tuple[Array, Array]]:
        """Curves of fixed shape are kept gentle by weight decay, as the units of a neural network are."""
        fixed = np.array([curve.fixed for curve in self.curves], bool)
        feeds = self.places(self.matrix).reshape(self.matrix.shape)[:, self.width :][:, fixed]
        projections = self.places(self.projections).reshape(self.projections.shape)[fixed]
        groups = (each.ravel() for each in (feeds[: self.order], feeds[self.order :], projections) if each.size)
        return [*Form.smoothness(self), *((group, np.eye(len(group))[None]) for group in groups)]

    @property
    def step_penalty(self) -> float:
        """Many directions change only the basis of the state."""
        return 3.0 if self.curves else 1.0

    def raised(self, offsets: Array) -> "StateSpace":
        return self.replace(offset=self.offset + np.append(np.zeros(self.order), offsets))

    def rebased(self, basis: Array, centre: Array) -> "StateSpace":
        """The same behaviour in the state z, where the old state is `basis @ z + centre`."""
        order, matrix, projections = self.order, self.matrix.copy(), self.projections.copy()
        offset, shifts = self.offset + matrix[:, :order] @ centre, self.shifts + projections[:, :order] @ centre
        matrix[:, :order], projections[:, :order] = matrix[:, :order] @ basis, projections[:, :order] @ basis
        matrix[:order] = np.linalg.solve(basis, matrix[:order])
        offset[:order] = np.linalg.solve(basis, offset[:order] - centre)
        matrix[:order, : self.integrators], projections[:, : self.integrators] = np.eye(order, self.integrators), 0.0
        return self.replace(matrix=matrix, offset=offset, projections=projections, shifts=shifts)

    def normalised(self, signals: Array) -> tuple["StateSpace", Array, Array]:
        """The same model with white states and arguments of unit variance, along a run of [state, input].

        Also returns the basis and the centre, as `rebased` takes them.
        """
        states = signals[:, : self.order]
        centre = states.mean(axis=0)
        covariance = (states - centre).T @ (states - centre) / len(states)
        covariance += np.diag(1e-9 * covariance.diagonal() + 1e-12)
        # A triangular basis adds only later states to an integrator, which leaves it one.
        basis = np.linalg.cholesky(covariance[::-1, ::-1])[::-1, ::-1]
        form, curves = self.rebased(basis, centre), list(self.curves)
        matrix, projections, shifts = form.matrix.copy(), form.projections.copy(), form.shifts.copy()
        for at, (curve, values) in enumerate(zip(curves, (signals @ self.projections.T + self.shifts).T, strict=True)):
            if not curve.fixed:
                mean, deviation = values.mean(), max(values.std(), 1e-9)
                size = np.linalg.norm(matrix[:, self.width + at]) or 1.0
                curve = curve.covering(values).rescaled(-mean / deviation, 1 / deviation)
                curves[at] = curve.replace(weights=curve.weights * size)
                matrix[:, self.width + at] /= size
                projections[at], shifts[at] = projections[at] / deviation, (shifts[at] - mean) / deviation
        return form.replace(matrix=matrix, projections=projections, shifts=shifts, curves=tuple(curves)), basis, centre

    def in_units(self, scaling: Scaling) -> "StateSpace":
        order, inputs = self.order, slice(self.order, self.width)
        matrix, projections = self.matrix.copy(), self.projections.copy()
        matrix[:, inputs] /= scaling.input_scales
        projections[:, inputs] /= scaling.input_scales
        offset = self.offset - matrix[:, inputs] @ scaling.input_centres
        shifts = self.shifts - projections[:, inputs] @ scaling.input_centres
        matrix[order:] *= scaling.output_scales[:, None]
        offset[order:] = offset[order:] * scaling.output_scales + scaling.output_centres
        return self.replace(matrix=matrix, offset=offset, projections=projections, shifts=shifts)

    def with_state(self, drive: Array, pole: float) -> "StateSpace":
        """One more state, a lag of `drive @ [state, input]`. Nothing reads it yet, so the outputs stay as they are."""
        order, row = self.order, np.append(drive, np.zeros(len(self.curves)))
        matrix = np.insert(np.insert(self.matrix, order, row, axis=0), order, 0.0, axis=1)
        matrix[order, order] = pole
        projections, offset = np.insert(self.projections, order, 0.0, axis=1), np.insert(self.offset, order, 0.0)
        return self.replace(order=order + 1, matrix=matrix, offset=offset, projections=projections)

    def with_curve(self, projection: Array, curve: Curve, feed: Array, shift: float = 0.0) -> "StateSpace":
        matrix, projections = np.column_stack([self.matrix, feed]), np.vstack([self.projections, projection])
        shifts = np.append(self.shifts, shift)
        return self.replace(matrix=matrix, projections=projections, shifts=shifts, curves=(*self.curves, curve))
