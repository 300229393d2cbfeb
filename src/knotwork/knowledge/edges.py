"""Terms that are zero within the knots, and keep a convex or concave input so beyond them.

A term on such an input and on another with a shape cannot continue as a line: lines of different slopes cross, and
break the other shape. Nor can it hold the input, which leaves a kink of the wrong sign. Either way, what must hold far
out would bend the fit among the data. So the fit holds the input and ignores that kink, and an edge term then adds a
slope beyond the knots that is steep enough to cover it.
"""

import numpy as np

from knotwork.graph.axis import Axis
from knotwork.knowledge.resolve import Knowledge
from knotwork.knowledge.shapes import common
from knotwork.models.spline import SplineNetwork, Submodel, category_axis
from knotwork.values import Array


def edge_term(index: int, ends: Array, knowledge: Knowledge) -> Submodel:
    """A blank term with a hinge at each of the `ends`, but none at the flat end of an input that is also monotone.

    It must vanish on a plane that has a value, so it has the inputs of the planes that leave this one out.
    """
    turn = np.prod([sign.sign for sign in set(knowledge.signs) if sign.input == index])
    monotone = any(sign[:2] == (index, 1) for sign in knowledge.signs)
    inputs, axes = [index], [_hinged(ends, not (monotone and turn > 0), not (monotone and turn < 0))]
    planes = [at for at in knowledge.planes if index not in at]
    for other in sorted(set().union(*planes)):
        column, named = knowledge.columns[other], [at[other] for at in planes if other in at]
        knots = np.unique([column.low, *named, column.low + column.span])
        inputs.append(other)
        if column.levels:
            axes.append(category_axis(len(column.levels)))
        elif any(sign[:2] == (other, 2) for sign in knowledge.signs):
            axes.append(_hinged(knots, knots[0] in named, knots[-1] in named))
        else:
            axes.append(Axis(knots, 1, "hold"))
    return Submodel.blank(inputs, axes)


def with_edges(network: SplineNetwork, knowledge: Knowledge) -> tuple[SplineNetwork, Array, Array]:
    """The network with blank edge terms, the positions of their weights beyond the knots, and each one's sign.

    Moving a weight in the direction of its sign bends the network further the way that the knowledge asks.
    """
    terms = list(network.terms)
    beyond: list[Array] = [np.zeros(len(network.linear))]
    for index in sorted(knowledge.edged(term.inputs for term in network.terms)):
        ends = common([term.axis_on(index) for term in network.terms if index in term.inputs])[0][[0, -1]]
        terms.append(term := edge_term(index, ends, knowledge))
        bend = next(sign.sign for sign in knowledge.signs if sign[:2] == (index, 2))
        beyond.append(bend * np.repeat(~np.isin(term.axes[0].knots, ends), term.weights.size // term.shape[0]))
    signs = np.concatenate(beyond)
    return network.replace(terms=tuple(terms)), np.flatnonzero(signs), signs[signs != 0]


def _hinged(knots: Array, below: bool, above: bool) -> Axis:
    span = knots[-1] - knots[0]
    return Axis(np.r_[[knots[0] - span] * below, knots, [knots[-1] + span] * above], 1, "linear")
