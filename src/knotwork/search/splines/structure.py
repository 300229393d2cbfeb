"""A spline network's structure as plain tuples, which can be hashed, compared and written as JSON."""

import math
from typing import TypeAlias

import numpy as np

from knotwork.graph.axis import Axis
from knotwork.models.columns import Column
from knotwork.models.spline import SplineNetwork, Submodel, category_axis
from knotwork.search.task import Task

Terminal: TypeAlias = tuple[int, int, tuple[float, ...]]
"""An input, a degree, and knots with both ends."""
Product: TypeAlias = tuple[Terminal, ...]
Structure: TypeAlias = tuple[Product, ...]


def n_weights(structure: Structure) -> int:
    return sum([math.prod([len(knots) - 1 + degree for _, degree, knots in term]) for term in structure])


def n_knots(structure: Structure) -> int:
    """The knots that training can move. Those of steps and categories stay where they are."""
    return sum([len(knots) - 2 for term in structure for _, degree, knots in term if degree])


def category_terminal(index: int, column: Column) -> Terminal:
    return index, 0, tuple(category_axis(len(column.levels)).knots.tolist())


def structure_of(network: SplineNetwork) -> Structure:
    return tuple(
        tuple(
            (int(index), axis.degree, tuple(axis.knots.tolist()))
            for index, axis in zip(term.inputs, term.axes, strict=True)
        )
        for term in network.terms
    )


def network_of(structure: Structure, task: Task) -> SplineNetwork:
    """A blank network."""

    def axis(degree: int, knots: tuple[float, ...]) -> Axis:
        return Axis(np.array(knots), degree, task.extrapolation if degree else "hold")

    terms = (Submodel.blank([each[0] for each in term], [axis(*each[1:]) for each in term]) for term in structure)
    return SplineNetwork(len(task.columns), tuple(terms))
