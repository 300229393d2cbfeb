"""Terms that let a network meet a statement about a whole plane, such as "no flow, no output, whatever the level".

A sum of curves cannot do that and still depend on the level. With h a bump that is one on the plane, the network
f - h * (f on the plane) + h * value does, whatever f is, and away from the plane it is f.
"""

import functools
import math

import numpy as np
from scipy import linalg, sparse

from knotwork.graph.axis import Axis, Extrapolation
from knotwork.knowledge.points import Exact
from knotwork.knowledge.resolve import Knowledge
from knotwork.models.spline import SplineNetwork, Submodel, category_axis
from knotwork.values import Array

PINNED_WEIGHTS = 200_000


def axis_through(index: int, knowledge: Knowledge, degree: int, pieces: int, extrapolation: Extrapolation) -> Axis:
    """An axis over the data and the knowledge's points, with `pieces` intervals between neighbouring points."""
    column = knowledge.columns[index]
    if column.levels:
        return category_axis(len(column.levels))
    named = [exact.at[index] for exact in knowledge.exacts if index in exact.at]
    points = np.unique([column.low, *named, column.low + column.span])
    span = points[-1] - points[0]
    points = np.r_[points[:-1][np.diff(points) > 1e-6 * span], points[-1]]
    knots = [points[-1:]]
    for low, high in zip(points[:-1], points[1:], strict=True):
        knots.append(np.linspace(low, high, max(pieces, math.ceil(4 * (high - low) / span - 1e-6)), endpoint=False))
    return Axis(np.unique(np.concatenate(knots)) if pieces else points[[0, -1]], degree, extrapolation)


def reaching(term: Submodel, directions: Array, knowledge: Knowledge) -> tuple[Submodel, Array]:
    """An interaction and its directions, the same within the knots, with its end knots moved out to nearby planes.

    Held short of a plane it would have a kink there, which a convex or concave input cannot undo.
    """
    curved = {sign.input for sign in knowledge.signs if sign.order == 2}
    planes = [exact.at for exact in knowledge.exacts if len(exact.at) < len(knowledge.columns)]
    for position, (index, axis) in enumerate(zip(term.inputs, term.axes, strict=True)):
        low, high = axis.knots[[0, -1]]
        near = [
            at[index] for at in planes if index in at and 0 < max(low - at[index], at[index] - high) < (high - low) / 2
        ]
        if near and index in curved and axis.degree and (len(term.inputs) > 1 or knowledge.continuation == "edges"):
            wider = axis.replace(knots=np.r_[min(low, *near), axis.knots[1:-1], max(high, *near)])
            mapping = linalg.lstsq(wider.basis(axis.centres), axis.basis(axis.centres))[0]
            mapped = np.tensordot(mapping, directions.reshape(*term.shape, directions.shape[1]), (1, position))
            term, directions = (
                term.with_axis(position, wider),
                np.moveaxis(mapped, 0, position).reshape(directions.shape),
            )
    return term, directions


def pinned(
    network: SplineNetwork, basis: sparse.csr_array, knowledge: Knowledge, extrapolation: Extrapolation
) -> tuple[SplineNetwork, sparse.csr_array]:
    """The network with more terms, and directions [weight, direction] that all vanish on the planes, then the bumps."""
    planes: dict[tuple[int, ...], dict[object, Exact]] = {}
    for exact in knowledge.exacts:
        if (exact.along is None or exact.along in exact.at) and network.used.difference(exact.at):
            planes.setdefault(tuple(sorted(exact.at)), {})[tuple(sorted(exact.at.items())), exact.along] = exact
    # A shape on the plane's inputs holds the other inputs of the new terms. What these cancel must continue likewise.
    shaped = {sign.input for sign in knowledge.signs}
    curved = {sign.input for sign in knowledge.signs if sign.order == 2}
    for inputs in filter(shaped.intersection, planes):
        network = network.held(set(range(network.n_inputs)) - curved - set(inputs))
    for inputs, exacts in planes.items():
        axes = [axis_through(index, knowledge, 3, 1, extrapolation) for index in inputs]
        if math.prod(axis.size for axis in axes) * len(network.linear) <= PINNED_WEIGHTS and len(inputs) <= 3:
            network, basis = _pin(network, basis, Submodel.blank(inputs, axes), list(exacts.values()))
            network = knowledge.continued(network)
    return network, basis


def _pin(
    network: SplineNetwork, basis: sparse.csr_array, bump: Submodel, exacts: list[Exact]
) -> tuple[SplineNetwork, sparse.csr_array]:
    # The smoothest small bumps, each with one for its own statement and zero for the others.
    conditions = np.vstack([_restriction(bump, exact) for exact in exacts])
    lengths = np.linalg.norm(conditions, axis=1)[:, None]
    rough = SplineNetwork(network.n_inputs, (bump,)).roughness().toarray()
    kernel = linalg.inv(np.linalg.matrix_power(rough.T @ rough + 0.3 * np.eye(bump.weights.size), 2))
    reach = kernel @ (conditions / lengths).T
    bumps = reach @ linalg.pinv((conditions / lengths) @ reach) / lengths.T
    terms: dict[object, Submodel] = {(): bump}
    rows = {(): sparse.csr_array((bump.weights.size, basis.shape[1]))}
    for term, low, high in zip(network.terms, network.starts, network.starts[1:], strict=False):
        rest = [(index, axis) for index, axis in zip(term.inputs, term.axes, strict=True) if index not in bump.inputs]
        key: tuple = tuple((index, axis.degree, axis.extrapolation, axis.knots.tobytes()) for index, axis in rest)
        terms[key] = Submodel.blank(
            (*bump.inputs, *(each[0] for each in rest)), (*bump.axes, *(each[1] for each in rest))
        )
        for exact, weights in zip(exacts, bumps.T, strict=True):
            on_plane = sparse.csr_array(_restriction(term, exact)) @ basis[low:high]
            rows[key] = rows.get(key, 0) - sparse.kron(weights[:, None], on_plane, format="csr")
    directions = sparse.vstack([basis, *(rows[key] for key in terms)])  # type: ignore[index]
    free = np.zeros((directions.shape[0], len(exacts)))
    free[basis.shape[0] :][: len(bumps)] = bumps * lengths.T
    return network.replace(terms=(*network.terms, *terms.values())), sparse.csr_array(sparse.hstack([directions, free]))


def _restriction(term: Submodel, exact: Exact) -> Array:
    """The map from a term's weights to those of its value, or slope, on the plane."""
    factors = [
        axis.basis(np.array([exact.at[index]]), int(index == exact.along)) if index in exact.at else np.eye(axis.size)
        for index, axis in zip(term.inputs, term.axes, strict=True)
    ]
    return functools.reduce(np.kron, factors, np.full((1, 1), float(exact.along in (None, *term.inputs))))
