"""Multilayer perceptrons: layers of tanh units under one linear output."""

import functools
import itertools
from collections.abc import Sequence
from typing import Self

import numpy as np

from knotwork import limits
from knotwork.graph.operations import Builder, require
from knotwork.models.coding import Coding
from knotwork.models.network import Network, Separable
from knotwork.values import Array, Frozen, joined


class TanhLayer(Frozen, frozen=True):
    """`tanh(matrix @ inputs + offsets)`."""

    matrix: Array
    offsets: Array


class PerceptronNetwork(Frozen, Separable, frozen=True):
    """`weights @ last layer + bias`. Far from the data the units saturate, so the output levels off."""

    n_inputs: int
    coding: Coding
    layers: tuple[TanhLayer, ...]
    weights: Array
    bias: Array

    def __post_init__(self) -> None:
        self.coding.require_among(self.n_inputs)
        width = self.coding.width
        for layer in self.layers:
            fits = layer.offsets.ndim == 1 and layer.matrix.shape == (layer.offsets.size, width)
            require(fits, "a layer does not match the one before it")
            width = layer.offsets.size
        fits = self.weights.shape == (width,) and self.bias.shape == (1,)
        require(fits and self.layers, "a perceptron needs a hidden layer, a weight for each last unit and a bias")

    @staticmethod
    def random(n_inputs: int, coding: Coding, units: Sequence[int], rng: np.random.Generator) -> "PerceptronNetwork":
        """Units that bend within the data, and output weights of zero."""
        shapes = list(itertools.pairwise([coding.width, *units]))
        count = sum((before + 1) * after for before, after in shapes)
        limits.require_within("the number of parameters", count, limits.SOLVED_WEIGHTS)
        layers = tuple(
            TanhLayer(rng.normal(0, max(before, 1) ** -0.5, (after, before)), rng.uniform(-1, 1, after))
            for before, after in shapes
        )
        return PerceptronNetwork(n_inputs, coding, layers, np.zeros(units[-1]), np.zeros(1))

    def lower(self, builder: Builder, inputs: tuple[int, ...]) -> int:
        slots = self.coding.lower(builder, inputs)
        for layer in self.layers:
            slots = tuple(builder.apply("tanh", slot) for slot in builder.affine(slots, layer.matrix, layer.offsets))
        return builder.affine(slots, self.weights, self.bias)[0]

    def trainable(self) -> tuple[Array, ...]:
        """The entries of `linear`, then those of `nonlinear`."""
        return self.weights, self.bias, *(array for layer in self.layers for array in (layer.matrix, layer.offsets))

    def describe(self) -> str:
        units = " + ".join(str(layer.offsets.size) for layer in self.layers)
        return f"multilayer perceptron of {units} tanh unit{'s' * (units != '1')}"

    def parts(self) -> dict[tuple[int, ...], Network]:
        return {tuple(sorted(self.coding.inputs)): self}

    @functools.cached_property
    def linear(self) -> Array:
        return np.concatenate([self.weights, self.bias])

    @functools.cached_property
    def nonlinear(self) -> Array:
        return joined(self.trainable()[2:])

    @property
    def level(self) -> Array:
        """The weights that give a constant one."""
        return np.r_[np.zeros(len(self.weights)), 1.0]

    def with_linear(self, weights: Array) -> Self:
        return self.replace(weights=weights[:-1].copy(), bias=weights[-1:].copy())

    def with_nonlinear(self, parameters: Array) -> Self:
        layers, start = [], 0
        for layer in self.layers:
            middle = start + layer.matrix.size
            matrix, start = parameters[start:middle].reshape(layer.matrix.shape), middle + layer.offsets.size
            layers.append(TanhLayer(matrix.copy(), parameters[middle:start].copy()))
        return self.replace(layers=tuple(layers))

    def _activations(self, X: Array) -> list[Array]:
        """The features and each layer's outputs, [unit, row]."""
        activations = [self.coding.features(X)]
        for layer in self.layers:
            activations.append(np.tanh(layer.matrix @ activations[-1] + layer.offsets[:, None]))
        return activations

    def design(self, X: Array) -> Array:
        return np.concatenate([self._activations(X)[-1], np.ones((1, len(X)))]).T

    def sensitivity(self, X: Array) -> Array:
        activations, by_output = self._activations(X), self.weights[:, None]
        blocks: list[Array] = []
        for layer in reversed(self.layers):
            by_sum = by_output * (1 - activations.pop() ** 2)
            blocks[:0] = (by_sum[:, None] * activations[-1]).reshape(layer.matrix.size, len(X)), by_sum
            by_output = layer.matrix.T @ by_sum
        return np.concatenate(blocks).T

    def roughness(self) -> Array:
        """The weights without the bias."""
        return np.eye(len(self.weights), len(self.linear))
