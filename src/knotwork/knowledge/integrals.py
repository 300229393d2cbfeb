"""Exact integrals of a spline network's squared output, and its second derivatives as networks of their own."""

import numpy as np
from scipy import linalg

from knotwork.graph.axis import Axis
from knotwork.knowledge.shapes import common
from knotwork.models.spline import SplineNetwork, along
from knotwork.values import Array

Box = dict[int, tuple[float, float]]


def products(network: SplineNetwork, box: Box) -> Array:
    """K with w' K w the integral of the squared output over the box. Gauss's rule is exact between knots."""
    factors, volumes = {}, {}
    for index, (low, high) in box.items():
        axes = [term.axis_on(index) if index in term.inputs else None for term in network.terms]
        knots, degree = common(axes) if any(axes) else (np.zeros(0), 0)
        edges = np.unique(np.clip(np.r_[low, knots, high], low, high))
        nodes, weights = np.polynomial.legendre.leggauss(degree + 1)
        halves = np.diff(edges)[:, None] / 2
        x, roots = (edges[:-1, None] + halves * (nodes + 1)).ravel(), np.sqrt(halves * weights).reshape(-1, 1)
        factors[index], volumes[index] = [roots * (axis.basis(x) if axis else 1.0) for axis in axes], high - low
    rows = []
    for one, left in enumerate(network.terms):
        row = []
        for other, right in enumerate(network.terms):
            block, used = np.ones((1, 1)), list(dict.fromkeys(left.inputs + right.inputs))
            for index in used:
                block = np.kron(block, factors[index][one].T @ factors[index][other])
            order = [index for index in used if index in right.inputs]
            block = block.reshape(len(block), *(right.shape[right.inputs.index(index)] for index in order))
            block = block.transpose(0, *(1 + order.index(index) for index in right.inputs)).reshape(len(block), -1)
            row.append(block * np.prod([volume for index, volume in volumes.items() if index not in used]))
        rows.append(row)
    return np.block(rows)


def second_derivative(network: SplineNetwork, index: int) -> tuple[SplineNetwork, Array, Array] | None:
    """The second derivative within the knots: its structure, the weights it depends on, and the map from them.

    Triangles have none, so there each kink is spread over the cell around its knot. None if it is zero throughout.
    """
    terms, maps, numbers = [], [], []
    for term, start in zip(network.terms, network.starts, strict=False):
        position = term.inputs.index(index) if index in term.inputs else None
        if position is None or (axis := term.axes[position]).degree == 0 or axis.size < 3:
            continue
        if axis.degree == 1:
            middles = axis.knots[:-1] + np.diff(axis.knots) / 2
            edges = np.r_[axis.knots[0], middles[1:-1], axis.knots[-1]]
            derived, steps = Axis(edges, 0), np.diff(edges)
        else:
            derived, steps = Axis(axis.knots, axis.degree - 2), np.diff(Axis(axis.knots, axis.degree - 1).centres)
        maps.append(along(term.shape, position, np.diff(axis.slopes, axis=0) / steps[:, None]))
        terms.append(term.with_axis(position, derived))
        numbers.append(start + np.arange(term.weights.size))
    if not terms:
        return None
    return SplineNetwork(network.n_inputs, tuple(terms)), np.concatenate(numbers), linalg.block_diag(*maps)
