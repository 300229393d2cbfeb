"""Shapes of a spline network that hold everywhere, as linear inequalities on its weights.

Between neighbouring knots a derivative is a polynomial, which lies within its Bernstein coefficients. Across the other
inputs of a term it is an average of such coefficients. So the derivative keeps its sign if, for each coefficient along
the input, the terms' smallest values over their other inputs add up to zero or more. One term may then fall where
another rises, as centred interactions must.
"""

import functools
import itertools
import math
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from knotwork import limits
from knotwork.errors import KnowledgeError
from knotwork.graph.axis import Axis, Extrapolation
from knotwork.knowledge.linear import Envelope, Factored
from knotwork.models.spline import SplineNetwork, Submodel
from knotwork.values import Array

SHAPED_KNOTS = 1_000
"""Distinct knots along an input that has a shape."""
JOINT_GRID = 100_000
"""Terms that share inputs are bounded together, which is tighter, while their common grid has no more entries."""
REMEMBERED_WEIGHTS = 50
BEYOND = 1e3
"""How much more freely a remedy moves beyond the knots, where no data can object."""

Placed = tuple[Submodel, int]


class Sign(NamedTuple):
    """`sign` times the derivative of this order in this input is never negative."""

    input: int
    order: int
    sign: int


def entangled(terms: Iterable[Collection[int]], signs: Sequence[Sign]) -> set[int]:
    """Given the inputs of each term, the convex or concave ones that share a term with another input with a shape."""
    shaped = {sign.input for sign in signs}
    shared = {index for inputs in terms if len(shaped.intersection(inputs)) > 1 for index in inputs}
    return {sign.input for sign in signs if sign.order == 2} & shared


def continued(
    network: SplineNetwork, signs: Sequence[Sign], tied: Collection[int] = (), held: Collection[int] = ()
) -> SplineNetwork:
    """The network with continuations beyond the knots that let the shapes hold there.

    A term with a shape holds its other inputs at the edge, and one with several shapes holds them all. The exception is
    a convex or concave input, where holding leaves a kink. It continues as a line, unless a term on that input alone
    can make up for the kink, which it cannot for the inputs that a value on a whole plane has `tied`. The `held`
    inputs are held in every term.
    """
    curved = {sign.input for sign in signs if sign.order == 2}.difference(held)
    alone = {term.inputs[0] for term in network.terms if len(term.inputs) == 1 and term.axes[0].degree}
    alone -= set(tied)
    shaped, terms = {sign.input for sign in signs}, []
    for term in network.terms:
        if own := shaped.intersection(term.inputs):
            lines = curved if len(own) == 1 else curved - alone
            kinds = [
                "linear" if index in lines else axis.extrapolation if own.difference(held) == own == {index} else "hold"
                for index, axis in zip(term.inputs, term.axes, strict=True)
            ]
            if kinds != [axis.extrapolation for axis in term.axes]:
                axes = (axis.replace(extrapolation=kind) for axis, kind in zip(term.axes, kinds, strict=True))
                term = term.replace(axes=tuple(axes))
        terms.append(term)
    return network if tuple(terms) == network.terms else network.replace(terms=tuple(terms))


def remedies(network: SplineNetwork, signs: Sequence[Sign], beyond: bool) -> list[tuple[Submodel, Array]]:
    """Curves, with directions [weight, direction], that can raise every coefficient of every shape.

    A model confined to few directions may otherwise meet a shape only by giving up whole terms. With `beyond`, the
    curves also make up for kinks at the edges.
    """
    placed, found = [(term, 0) for term in network.terms], []
    for index, order in {sign.input: sign.order for sign in sorted(signs)}.items():
        axes = [axis for axis in _axes(placed, index) if axis]
        if not axes:
            continue
        knots, degree = common(axes)
        low, span = knots[0], knots[-1] - knots[0]
        if degree:
            continuation: Extrapolation = "linear" if order == 2 or any(map(_is_line, axes)) else "hold"
            axis = Axis(knots[[0, -1]], min(order, degree), continuation)
            found.append(
                (Submodel.blank((index,), (axis,)), np.vander(np.linspace(-1, 1, axis.size), increasing=True)[:, 1:])
            )
        # Terms with several shapes will be held at both ends.
        breaks = np.unique(np.concatenate([*(_breaks(axis, order) for axis in axes), knots[[0, -1]]]))
        if order == 2 and beyond:
            axis = Axis(np.r_[low - span, breaks, low + 2 * span], 1)
            bowl = (2 * (axis.knots - low) / span - 1) ** 2 * (len(breaks) > 2)
            found.append((Submodel.blank((index,), (axis,)), np.c_[bowl, BEYOND * np.eye(axis.size)[:, [0, -1]]]))
        elif len(breaks) > 2:
            axis = Axis(breaks, order - 1)
            rise = (2 * (breaks - low) / span - 1) ** 2 if order == 2 else np.linspace(-1, 1, axis.size)
            found.append((Submodel.blank((index,), (axis,)), rise[:, None]))
    return found


def tilts(network: SplineNetwork, signs: Sequence[Sign]) -> sparse.csr_array:
    """A few directions [weight, direction] that raise the shapes: low powers of their inputs, in the plainest terms."""
    blocks = [np.ones((term.weights.size, int(not term.axes))) for term in network.terms]
    for index in {sign.input for sign in signs}:
        own = {at: term for at, term in enumerate(network.terms) if index in term.inputs}
        for at, term in own.items():
            if len(term.inputs) == min(len(other.inputs) for other in own.values()):
                axis = term.axis_on(index)
                powers = np.vander((axis.centres - axis.knots[0]) / np.ptp(axis.knots), 4)
                blocks[at] = np.c_[blocks[at], powers[np.indices(term.shape)[term.inputs.index(index)].ravel()]]
    return sparse.csr_array(sparse.block_diag(blocks))


def envelopes(network: SplineNetwork, sign: Sign, limit: float = 0.0, ends: bool = True) -> list[Envelope]:
    """Conditions that suffice for the sign. Order 0 keeps `sign` times the output above `limit` within the knots.

    Without `ends`, the network may have any kink at the outermost knots.
    """
    placed = [
        (term, int(start))
        for term, start in zip(network.terms, network.starts, strict=False)
        if sign.input in term.inputs or sign.order == 0
    ]
    if not any(sign.input in term.inputs for term, _ in placed):
        return []
    along = _along(_axes(placed, sign.input), sign.order, ends)
    if not len(along[0]):
        return []
    first = {start: sign.sign * matrix for (_, start), matrix in zip(placed, along, strict=True)}
    blocks, beyond = [], []
    for members in _groups(placed, sign.input):
        others = _others(members, sign.input)
        inside = {index: _across(_axes(members, index)) for index in others}
        blocks.append(_block(members, sign.input, first, inside))
        # Along an input that continues as a line, the outward slope must have the shape by itself.
        lines = [index for index in others if any(map(_is_line, _axes(members, index)))]
        for count in range(1, len(lines) + 1):
            for chosen in itertools.combinations(lines, count):
                outward = {index: _outward(_axes(members, index)) for index in chosen}
                beyond.append(_block(members, sign.input, first, inside | outward))
    size = len(network.linear)
    return [Envelope(tuple(blocks), size, limit), *(Envelope((block,), size) for block in beyond)]


def _axes(placed: Sequence[Placed], index: int) -> list[Axis | None]:
    return [term.axis_on(index) if index in term.inputs else None for term, _ in placed]


def _is_line(axis: Axis | None) -> bool:
    return axis is not None and axis.degree > 0 and axis.extrapolation == "linear"


def _others(placed: Sequence[Placed], index: int) -> list[int]:
    return list(dict.fromkeys(other for term, _ in placed for other in term.inputs if other != index))


def _groups(placed: Sequence[Placed], index: int) -> list[list[Placed]]:
    """Terms to bound together: those that share another input, as far as their common grid allows.

    Coarse terms go first. They carry most of a function, and so lose most by being bounded apart.
    """

    def fineness(member: Placed) -> float:
        return max((member[0].axis_on(other).size for other in _others([member], index)), default=math.inf)

    def fits(members: list[Placed]) -> bool:
        return math.prod(_count_across(_axes(members, other)) for other in _others(members, index)) <= JOINT_GRID

    groups: list[list[Placed]] = []
    for member in sorted(placed, key=fineness):
        own = set(_others([member], index))
        near = [at for at, group in enumerate(groups) if own.intersection(_others(group, index))]
        choices = (each for each in (near, *([at] for at in near)) if each)
        chosen = next((each for each in choices if fits(sum((groups[at] for at in each), [member]))), [])
        if not own and groups:  # A curve is the same across all other inputs, so any group will do.
            chosen = [0]
        joined = sum((groups[at] for at in chosen), [member])
        groups = [*(group for at, group in enumerate(groups) if at not in chosen), joined]
    return groups


def _block(
    members: Sequence[Placed], index: int, first: dict[int, Array], sides: dict[int, list[Array]]
) -> tuple[Factored, ...]:
    parts = []
    for at, (term, start) in enumerate(members):
        order = [term.inputs.index(each) for each in (index, *sides) if each in term.inputs]
        matrices = (first[start], *(side[at] for side in sides.values()))
        numbers = start + np.arange(term.weights.size).reshape(term.shape).transpose(order)
        parts.append(Factored(numbers.reshape([matrix.shape[1] for matrix in matrices]), matrices))
    return tuple(parts)


def common(axes: Sequence[Axis | None]) -> tuple[Array, int]:
    """All the knots of some axes, and their highest degree."""
    present = [axis for axis in axes if axis]
    return np.unique(np.concatenate([axis.knots for axis in present])), max(axis.degree for axis in present)


def alike(axes: Sequence[Axis | None]) -> bool:
    return len({(axis.degree, axis.knots.tobytes()) for axis in axes if axis}) == 1


def _shared_knots(axes: Sequence[Axis | None]) -> tuple[Array, int]:
    """The knots, with their repeats, and the degree of the B-splines that span every sum of curves on these axes."""
    edges, degree = common(axes)
    repeats = np.ones(len(edges), int)
    for axis in filter(None, axes):
        smooth = np.full(len(axis.knots), axis.degree - 1)
        smooth[[0, -1]] = _is_line(axis)
        np.maximum.at(repeats, edges.searchsorted(axis.knots), degree - smooth)
    repeats[[0, -1]] = degree + 1
    return np.repeat(edges, repeats), degree


def _count_across(axes: Sequence[Axis | None]) -> int:
    knots, degree = _shared_knots(axes)
    return len(knots) - degree - 1


def _across(axes: Sequence[Axis | None]) -> list[Array]:
    """For each axis, a map to the shared B-splines' weights, of which a sum of curves is everywhere an average."""
    if alike(axes):
        count = next(filter(None, axes)).size
        return [np.eye(count) if axis else np.ones((count, 1)) for axis in axes]
    knots, degree = _shared_knots(axes)
    edges, supports = np.unique(knots), np.lib.stride_tricks.sliding_window_view(knots, degree + 2)
    limits.require_within("the number of knots across an input with a shape", len(edges), SHAPED_KNOTS)
    # A weight is the blossom, at its inner knots, of any piece in its support. The widest piece rounds least.
    pieces = edges.searchsorted(supports[np.arange(len(supports)), np.diff(supports).argmax(axis=1)])
    shares = (supports[:, 1:-1] - edges[pieces, None]) / np.diff(edges)[pieces, None]

    def weights(axis: Axis) -> Array:
        values = _bernstein(axis, edges, 0, degree)[pieces]
        for share in shares.T:
            values = values[:, :-1] + share[:, None, None] * np.diff(values, axis=1)
        return values[:, 0]

    return [weights(axis) if axis else np.ones((len(pieces), 1)) for axis in axes]


def _outward(axes: Sequence[Axis | None]) -> list[Array]:
    edges, _ = common(axes)
    span = edges[-1] - edges[0]
    points, scale = np.array([edges[0] - span, edges[-1] + span]), np.array([[-span], [span]])
    return [scale * axis.basis(points, 1) if axis else np.zeros((2, 1)) for axis in axes]


def _along(axes: Sequence[Axis | None], order: int, ends: bool) -> list[Array]:
    """For each axis, a map to the Bernstein coefficients of this derivative and to the jumps of the one below."""
    # A step of a search, or of knot training, changes one input's axes and leaves the others'.
    keys = tuple(axis and (tuple(axis.knots.tolist()), axis.degree, axis.extrapolation) for axis in axes)
    small = sum(axis.size for axis in axes if axis) <= REMEMBERED_WEIGHTS
    return _remembered_maps(keys, order, ends) if small else _maps(axes, order, ends)


@functools.lru_cache(maxsize=256)
def _remembered_maps(keys: tuple[Any, ...], order: int, ends: bool) -> list[Array]:
    return _maps([key and Axis(np.array(key[0]), *key[1:]) for key in keys], order, ends)


def _maps(axes: Sequence[Axis | None], order: int, ends: bool) -> list[Array]:
    knots, degree = common(axes)
    limits.require_within("the number of knots along an input with a shape", len(knots), SHAPED_KNOTS)
    span = knots[-1] - knots[0]
    edges = np.r_[knots[0] - span, knots, knots[-1] + span] if order else knots
    degree, matrices = max(degree - order, 0), []
    for axis in axes:
        if axis is None:
            matrices.append(np.ones(((len(edges) - 1) * (degree + 1), 1)))
            continue
        if order == 2 and axis.degree == 0 and axis.size > 1:
            raise KnowledgeError("steps cannot be convex or concave: use a degree of 1 or more")
        matrix = _bernstein(axis, edges, order, degree).reshape(-1, axis.size) * span**order
        if order:
            lower = _bernstein(axis, edges, order - 1, degree + 1) * span ** (order - 1)
            jumps = (lower[1:, 0] - lower[:-1, -1]) * np.isin(knots, _breaks(axis, order))[:, None]
            matrix = np.vstack([matrix, jumps if ends else jumps[1:-1]])
        matrices.append(matrix)
    # Rows that are empty, or that repeat the one before where a derivative is continuous, say nothing.
    joined = np.hstack(matrices)
    sizes = np.abs(joined).max(axis=1)
    kept = (sizes > 0) & np.r_[True, np.abs(np.diff(joined, axis=0)).max(axis=1) > 1e-13 * sizes[1:]]
    # A derivative's sign does not depend on its scale, and rows of one size can share one tolerance.
    return [matrix[kept] / (sizes[kept, None] if order else 1.0) for matrix in matrices]


def _breaks(axis: Axis, order: int) -> Array:
    """The knots at which the derivative below this order can jump."""
    inner = axis.knots[1:-1] if axis.degree == order - 1 else np.zeros(0)
    return np.r_[axis.knots[[0, -1]], inner] if order == 2 and axis.degree and not _is_line(axis) else inner


def _bernstein(axis: Axis, edges: Array, order: int, degree: int) -> Array:
    """[interval, coefficient, basis function] for a derivative, on intervals that cross none of the axis's knots."""
    piece = np.searchsorted(axis.knots, edges[:-1], side="right")
    first, origins, scales, coefficients = (each[piece] for each in axis.pieces)
    start, width = (edges[:-1] - origins) * scales, np.diff(edges) * scales
    local = np.zeros((len(piece), degree + 1, axis.degree + 1))
    for power in range(order, axis.degree + 1):
        derived = coefficients[:, :, power] * (math.perm(power, order) * scales**order)[:, None]
        for kept in range(power - order + 1):
            taylor = math.comb(power - order, kept) * start ** (power - order - kept) * width**kept
            shares = np.array([math.comb(at, kept) / math.comb(degree, kept) for at in range(degree + 1)])
            local += shares[:, None] * (taylor[:, None] * derived)[:, None, :]
    result = np.zeros((len(piece), degree + 1, axis.size))
    np.put_along_axis(result, (first[:, None] + np.arange(axis.degree + 1))[:, None, :], local, axis=2)
    return result
