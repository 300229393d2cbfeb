"""A static curve inside a dynamic model: a cubic spline, its smoothness prior, and the ways to lay its knots."""

import functools
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from knotwork.dynamics.structures.form import Form
from knotwork.graph.axis import Axis
from knotwork.graph.operations import Builder, Spline, require
from knotwork.graph.program import Program
from knotwork.values import Array, Frozen, swap_arrays

Kind = TypeVar("Kind", bound=Form)

FIRST_SPANS, MOST_SPANS = 6, 64
_FINEST_END = 16
PADDING = 0.25
"""Knots reach this share of the argument's range beyond each end of it."""
_FINE = 1 / 60
"""A span below this share of the range can follow a ripple."""
_CHORDS = (0.01, 1 / 12, 1 / 4)
"""Shares of the range. The median of the slopes over these follows a saturation or a bend, but no ripple."""
_TURN = np.array([0, 0.005, 0.01, 0.015, PADDING])
"""Knots beyond the data, in shares of the range, within which a curve turns into a line."""
_MIDDLE = np.linspace(-0.25, 0.25, 40)
_POLYNOMIALS = np.linalg.qr(np.vander(_MIDDLE, 4, increasing=True), "complete")[0]
"""Orthonormal columns over the middle half of a curve. The first four span the polynomials of rising degree."""


class Curve(Frozen, frozen=True):
    axis: Axis
    weights: Array
    fixed: bool = False
    """Whether training keeps its shape, as that of a unit in a neural network."""

    def __post_init__(self) -> None:
        require(self.weights.shape == (self.axis.size,), "a curve's weights do not match its knots")

    def __call__(self, x: Array, derivative: int = 0) -> Array:
        first, values = self.axis.active(x, derivative)
        return (values * self.weights[first[:, None] + np.arange(values.shape[1])]).sum(axis=1)

    @staticmethod
    def line(arguments: Array, slope: float = 1.0, spans: int = FIRST_SPANS) -> "Curve":
        """A line through zero, on knots that cover the arguments."""
        margin = 1e-6 * (1 + np.abs(arguments).max())
        axis = padded_axis(arguments.min() - margin, arguments.max() + margin, spans)
        return Curve(axis, slope * axis.centres)

    def lower(self, builder: Builder, slot: int) -> int:
        return builder.add(Spline((slot,), (self.axis,), self.weights))[0]

    def rescaled(self, centre: float, scale: float) -> "Curve":
        """The curve of `centre + scale * x`, where this one is of x."""
        knots, order = centre + scale * self.axis.knots, slice(None, None, 1 if scale > 0 else -1)
        return self.replace(axis=self.axis.replace(knots=knots[order].copy()), weights=self.weights[order].copy())

    def best_line(self, arguments: Array) -> Array:
        """The slope and the level of the nearest line."""
        return np.linalg.lstsq(np.column_stack([arguments, np.ones(len(arguments))]), self(arguments))[0]

    def less_line(self, slope: float, level: float) -> "Curve":
        return self.replace(weights=self.weights - level - slope * self.axis.centres)

    def held(self) -> "Curve":
        """Constant beyond its knots."""
        return self.replace(axis=self.axis.held())

    @functools.cached_property
    def roughness(self) -> Array:
        """Two measures of roughness: the distance from a line, and from one cubic polynomial.

        Each span counts by its own width, so that finer knots allow sharper bends. The padding is wide, so the knots
        beside it allow none. Whichever measure the evidence favours decides how the curve goes on there.
        """
        axis, knots, widths = self.axis, self.axis.knots, np.diff(self.axis.knots)
        local = np.minimum(np.append(widths[0], widths), np.append(widths, widths[-1]))[:, None]
        if len(knots) > 3:
            local[[1, -2], 0] = widths[[0, -1]]
        bends = axis.basis(knots, 2) * local**2
        jumps = np.diff(axis.basis(knots[:-1] + widths / 2, 3), axis=0) * local[1:-1] ** 3
        measures = np.array([part.T @ part for part in (bends, jumps) if len(part)])
        y = self((knots[0] + knots[-1]) / 2 + (knots[-1] - knots[0]) * _MIDDLE)
        line, cubic = (np.linalg.norm(y @ _POLYNOMIALS[:, degree + 1 :]) for degree in (1, 3))
        return measures[-1:] if cubic < 0.05 * line and line > 1e-9 * np.linalg.norm(y) else measures

    def redrawn(self, axis: Axis) -> "Curve":
        """The nearest curve on other knots. The padding counts for little."""
        x = _within_spans(axis.knots)
        roots = np.where((x < axis.knots[1]) | (x > axis.knots[-2]), 1e-3, 1.0)
        return Curve(axis, np.linalg.lstsq(axis.basis(x) * roots[:, None], self(x) * roots)[0])

    def cubic(self, arguments: Array) -> "Curve":
        """One polynomial across the padded range. If that fits as well, it is the better guess beyond the data."""
        low, high = arguments.min(), arguments.max()
        margin, x = PADDING * (high - low) + 1e-6 * (1 + abs(high)), arguments[:: len(arguments) // 500 + 1]
        axis = self.axis.replace(knots=np.array([low - margin, high + margin]))
        return Curve(axis, np.linalg.lstsq(axis.basis(x), self(x))[0])

    def covering(self, arguments: Array) -> "Curve":
        """On as many knots, over the arguments' range if that has moved. Those where it bends most stay."""
        old, low, high = self.axis.knots, arguments.min(), arguments.max()
        width = high - low
        if len(old) == 2:
            return self.cubic(arguments)
        if not max(abs(old[1] - low), abs(old[-2] - high)) > 0.1 * width > 1e-6 * (1 + abs(high)):
            return self
        knots = np.concatenate([[low], old[(old > low + width / 200) & (old < high - width / 200)], [high]])
        while np.diff(knots).max() > width / 2 or len(knots) < len(old) - 2:
            widest = np.diff(knots).argmax()
            knots = np.insert(knots, widest + 1, knots[widest : widest + 2].mean())
        while len(knots) > len(old) - 2:
            widths = np.diff(knots)
            jumps = np.abs(np.diff(self(knots[:-1] + widths / 2, 3))) + 1e-9 * np.ptp(self.weights) / width**3
            knots = np.delete(knots, 1 + (jumps * widths[1:] * widths[:-1] * (widths[1:] + widths[:-1])).argmin())
        return self.redrawn(Axis(np.concatenate([[low - PADDING * width], knots, [high + PADDING * width]]), 3))

    def finer(self, arguments: Array) -> "Curve":
        """The same curve with the spans that bend most, counted by the rows in them, halved."""
        curve = self
        if len(self.axis.knots) == 2:
            curve = self.redrawn(Curve.line(arguments, spans=FIRST_SPANS // 2).axis)
        knots, widths = curve.axis.knots, np.diff(curve.axis.knots)
        bends, rows = np.abs(curve(knots, 2)), np.histogram(arguments, knots)[0]
        need = (np.maximum(bends[1:], bends[:-1]) * widths**2) ** 2 * rows * (rows >= 8)
        # The outermost spans set the slope beyond the data, so they stay wide.
        need[[1, -2]] *= widths[[1, -2]] > (knots[-2] - knots[1]) / _FINEST_END
        chosen = 1 + np.argsort(-need[1:-1], kind="stable")[: min(max(len(widths) // 2, 4), MOST_SPANS - len(widths))]
        chosen = chosen[need[chosen] > 0]
        return curve.redrawn(curve.axis.replace(knots=np.union1d(knots, knots[chosen] + widths[chosen] / 2)))

    def continued(self, arguments: Array) -> "Curve":
        """The same curve over the arguments, and beyond them a line at the slope of its outer part.

        Fine knots follow small bends, and the last of those would otherwise set the course far beyond the data.
        """
        old, low, high = self.axis.knots, arguments.min(), arguments.max()
        width, ends = high - low, np.array([low, high])
        if np.diff(old).min() > _FINE * width or not width > 1e-6 * (1 + abs(high)):
            return self
        outward = width * np.array([-1, 1])
        slopes = np.median(
            [(self(ends) - self(ends - share * outward)) / (share * outward) for share in _CHORDS], axis=0
        )
        knots = np.union1d(old[(old > low + width / 500) & (old < high - width / 500)], ends + np.outer(_TURN, outward))
        axis, x = self.axis.replace(knots=knots), _within_spans(knots)
        inside = x.clip(low, high)
        y = self(inside) + (x - inside) * np.where(x < low, *slopes)
        roots = np.where(x == inside, 1.0, 1e-3)
        return Curve(axis, np.linalg.lstsq(axis.basis(x) * roots[:, None], y * roots)[0])


def _within_spans(knots: Array) -> Array:
    """Four points to a span, which is enough to fit a cubic spline."""
    return np.interp(np.arange(0, len(knots) - 0.9, 0.25), np.arange(len(knots)), knots)


def padded_axis(low: float, high: float, spans: int) -> Axis:
    margin = PADDING * (high - low)
    return Axis(np.concatenate([[low - margin], np.linspace(low, high, spans + 1), [high + margin]]), 3)


def arguments_of(form: Form, states: Array, u: Array) -> Array:
    """[curve, row]: what each of the form's curves is given along a run."""
    graph = form.program.graph
    slots = {id(each.weights): each.inputs[0] for each in graph.operations if isinstance(each, Spline)}
    probe = Program(graph.replace(outputs=tuple(slots[id(curve.weights)] for curve in form.static_curves())))
    return probe.run(np.hstack([states, u])).outputs.T


def with_curves(form: Kind, change: Callable[[Curve, Array], Curve], states: Array, u: Array) -> Kind:
    """The form with `change(curve, arguments)` in place of each curve whose shape is free."""
    pairs = zip(form.static_curves(), arguments_of(form, states, u), strict=True)
    return swap_arrays(form, {id(curve): change(curve, values) for curve, values in pairs if not curve.fixed})
