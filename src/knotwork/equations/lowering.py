"""Turn the steps of a realisation into operations of the graph."""

from collections.abc import Callable, Mapping

import numpy as np

from knotwork.equations.expressions import Expression, Learned, Number, Operation, Parameter, Signal
from knotwork.graph.operations import Builder, Slots

_RENAMED = {"negate": "negative", "atan": "arctan", "min": "minimum", "max": "maximum"}


class Lowering:
    """Adds expressions to a graph. Whatever is written twice is computed once, and constants are worked out here."""

    def __init__(
        self,
        builder: Builder,
        known: Mapping[Signal | Parameter, int],
        functions: Mapping[str, Callable[[Builder, Slots], Slots]],
    ) -> None:
        self.builder, self.known, self.functions = builder, dict(known), functions
        self.calls: dict[tuple[str, Slots], Slots] = {}
        """The results of each learned function, by its name and its arguments."""
        self._applied: dict[tuple[str, Slots], int] = {}
        self._constants: dict[int, float] = {}
        self._slot_of_constant: dict[float, int] = {}

    def define(self, signal: Signal, expression: Expression) -> None:
        self.known[signal] = self._slot(expression)

    def _slot(self, expression: Expression) -> int:
        match expression:
            case Number(value):
                return self._constant(value)
            case Operation(name, arguments):
                return self._operation(_RENAMED.get(name, name), *[self._slot(argument) for argument in arguments])
            case Learned(name, arguments, result):
                call = name, tuple([self._slot(argument) for argument in arguments])
                if call not in self.calls:
                    self.calls[call] = self.functions[name](self.builder, call[1])
                return self.calls[call][result or 0]
        return self.known[expression]

    def _operation(self, name: str, first: int, *others: int) -> int:
        apply, constant = self._apply, self._constant
        match name:
            case "clip":
                return apply("minimum", apply("maximum", first, others[0]), others[1])
            case "log10":
                return apply("divide", apply("log", first), constant(np.log(10)))
            case "sigmoid":
                half = constant(0.5)
                return apply("add", half, apply("multiply", half, apply("tanh", apply("multiply", half, first))))
            case "sinh" | "cosh":
                rising, falling = apply("exp", first), apply("exp", apply("negative", first))
                return apply("multiply", constant(0.5), apply("add" if name == "cosh" else "subtract", rising, falling))
        if name == "sqrt" or (name == "power" and not self._constants.get(others[0], 0.5).is_integer()):
            # A tank that runs empty dips just below zero inside a step, and its outflow is then zero, not NaN.
            first = apply("maximum", first, constant(0.0))
        return apply(name, first, *others)

    def _apply(self, name: str, *slots: int) -> int:
        if all(slot in self._constants for slot in slots):
            with np.errstate(all="ignore"):
                value = getattr(np, name)(*(self._constants[slot] for slot in slots))
            if np.isfinite(value):
                return self._constant(value)
        if (name, slots) not in self._applied:
            self._applied[name, slots] = self.builder.apply(name, *slots)
        return self._applied[name, slots]

    def _constant(self, value: float) -> int:
        if value not in self._slot_of_constant:
            self._slot_of_constant[value] = slot = self.builder.constant(value)
            self._constants[slot] = float(value)
        return self._slot_of_constant[value]
