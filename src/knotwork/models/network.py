"""What a model family supplies. A network maps a row of numbers, in the user's units, to one number."""

import functools
from typing import Self, TypeAlias

import numpy as np
from scipy import sparse

from knotwork.graph.operations import Builder
from knotwork.graph.program import Program
from knotwork.models.rules import RuleBlock
from knotwork.values import Array

Matrix: TypeAlias = Array | sparse.csr_array


class Network:
    """A family is `class Family(Frozen, Network, frozen=True)` with a field `n_inputs`."""

    __slots__ = ()
    n_inputs: int

    def lower(self, builder: Builder, inputs: tuple[int, ...]) -> int:
        """Add the network to a graph, using its own arrays, and return the slot of its output."""
        raise NotImplementedError

    def trainable(self) -> tuple[Array, ...]:
        """The arrays of the lowered graph that training through the graph may move."""
        raise NotImplementedError

    def repaired(self, previous: Self) -> Self:
        """After a step from `previous`, the nearest valid network: knots and breakpoints in order, widths positive."""
        return self

    def describe(self) -> str:
        """The family and its size, such as "B-spline network of 3 terms"."""
        raise NotImplementedError

    def rule_blocks(self) -> tuple[RuleBlock, ...]:
        """The equivalent fuzzy rules; none if the family has no such reading."""
        return ()

    def support(self, X: Array, row_weights: Array) -> Array:
        """For each rule of `rule_blocks`, in order, the weighted sum of its firing strengths over the rows."""
        return np.zeros(0)

    @property
    def n_rules(self) -> int:
        return sum(len(block.premises) for block in self.rule_blocks())

    def parts(self) -> dict[tuple[int, ...], "Network"]:
        """Networks that add up to this one, by the inputs that each uses."""
        return {tuple(range(self.n_inputs)): self}

    @property
    def used(self) -> set[int]:
        """The inputs that it depends on."""
        return {index for inputs in self.parts() for index in inputs}

    @property
    def is_tied(self) -> bool:
        """Whether its structure holds equalities, which training through the graph would break."""
        return False

    @functools.cached_property
    def program(self) -> Program:
        builder = Builder(self.n_inputs)
        return Program(builder.graph([self.lower(builder, builder.inputs)]))

    def predict(self, X: Array) -> Array:
        return self.program(X)[:, 0]


class Separable(Network):
    """A network y = Φ(x; v) w, linear in its weights w and nonlinear in the parameters v of its basis."""

    __slots__ = ()

    @property
    def linear(self) -> Array:
        """The weights w, as one vector."""
        raise NotImplementedError

    @property
    def nonlinear(self) -> Array:
        """The parameters v, as one vector."""
        raise NotImplementedError

    def with_linear(self, weights: Array) -> Self:
        raise NotImplementedError

    def with_nonlinear(self, parameters: Array) -> Self:
        """The network with other parameters v, moved as little as needed to be valid."""
        raise NotImplementedError

    def design(self, X: Array) -> Matrix:
        """Φ, [row, weight]."""
        raise NotImplementedError

    def sensitivity(self, X: Array) -> Array:
        """d(Φ w)/dv at the network's own weights, [row, parameter]."""
        raise NotImplementedError

    def roughness(self) -> Matrix:
        """A matrix R for which |R w| is small for sensible weights. It settles the weights that the data do not."""
        return sparse.eye_array(len(self.linear), format="csr")

    def ties(self) -> Array:
        """Rows C of equalities C w = 0 that belong to the structure itself."""
        return np.zeros((0, len(self.linear)))

    @property
    def is_tied(self) -> bool:
        return len(self.ties()) > 0
