"""Radial basis function networks: weighted sums of Gaussians, plain or normalised."""

import functools
from typing import Self

import numpy as np

from knotwork.graph.operations import Builder, require
from knotwork.models.clusters import Clusters
from knotwork.models.network import Network, Separable
from knotwork.models.rules import RuleBlock
from knotwork.values import Array, Frozen
from knotwork.words import counted


class RBFNetwork(Frozen, Separable, frozen=True):
    """`weights @ Gaussians + bias`, where `bias` holds one number or none.

    Far from every centre a plain network fades to its bias. A normalised one never leaves the range of its weights.
    """

    n_inputs: int
    clusters: Clusters
    weights: Array
    bias: Array

    def __post_init__(self) -> None:
        self.clusters.coding.require_among(self.n_inputs)
        fits = self.weights.shape == (self.clusters.size,) and self.bias.shape in ((0,), (1,))
        require(fits, "an RBF network needs one weight for each Gaussian, and at most one bias")

    @staticmethod
    def blank(n_inputs: int, clusters: Clusters, bias: bool = True) -> "RBFNetwork":
        """Normalised Gaussians add up to one, so they take no bias."""
        return RBFNetwork(n_inputs, clusters, np.zeros(clusters.size), np.zeros(int(bias and not clusters.normalised)))

    def lower(self, builder: Builder, inputs: tuple[int, ...]) -> int:
        bias = self.bias if self.bias.size else np.zeros(1)
        return builder.affine(self.clusters.lower(builder, inputs), self.weights, bias)[0]

    def trainable(self) -> tuple[Array, ...]:
        return self.weights, self.bias

    def describe(self) -> str:
        return f"{'normalised ' * self.clusters.normalised}RBF network of {counted(self.clusters.size, 'Gaussian')}"

    def parts(self) -> dict[tuple[int, ...], Network]:
        return {tuple(sorted(self.clusters.inputs)): self}

    def rule_blocks(self) -> tuple[RuleBlock, ...]:
        return self.clusters.block(self.weights), *map(RuleBlock.constant, self.bias.tolist())

    def support(self, X: Array, row_weights: Array) -> Array:
        return row_weights @ self.design(X)

    @property
    def n_rules(self) -> int:
        return len(self.linear)

    @functools.cached_property
    def linear(self) -> Array:
        return np.concatenate(self.trainable())

    @functools.cached_property
    def nonlinear(self) -> Array:
        return self.clusters.parameters

    @property
    def level(self) -> Array:
        """The weights that give a constant one; zeros if there are none."""
        return np.repeat([float(self.clusters.normalised), 1.0], [self.clusters.size, self.bias.size])

    def with_linear(self, weights: Array) -> Self:
        return self.replace(weights=weights[: self.clusters.size].copy(), bias=weights[self.clusters.size :].copy())

    def with_nonlinear(self, parameters: Array) -> Self:
        return self.replace(clusters=self.clusters.with_parameters(parameters))

    def design(self, X: Array) -> Array:
        return np.concatenate([self.clusters.firing(X), np.ones((self.bias.size, len(X)))]).T

    def sensitivity(self, X: Array) -> Array:
        firing = self.clusters.firing(X)
        mean = self.weights @ firing if self.clusters.normalised else 0.0
        return self.clusters.pull_back(X, firing * (self.weights[:, None] - mean)).T

    def roughness(self) -> Array:
        """The weights, or if normalised their distances from their mean. A constant costs nothing."""
        count = self.clusters.size
        return np.eye(count, len(self.linear)) - self.clusters.normalised * self.level / count
