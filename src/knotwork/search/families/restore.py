"""A network that was found in standard units, put back into the user's."""

from typing import Any

import numpy as np

from knotwork.models.clusters import Clusters
from knotwork.models.coding import Coding
from knotwork.models.perceptron import PerceptronNetwork
from knotwork.models.premises import SetGroup, SetPremises
from knotwork.models.rbf import RBFNetwork
from knotwork.search.standard import Units
from knotwork.values import Array


def restored(network: Any, units: Units) -> Any:
    network = network.with_linear(restored_weights(network.linear, network.level, units))
    if isinstance(network, PerceptronNetwork):
        return network.replace(coding=_coding(network.coding, units))
    if isinstance(network, RBFNetwork):
        return network.replace(clusters=_premises(network.clusters, units))
    premises, consequents = _premises(network.premises, units), _coding(network.consequents, units)
    box = units.restored(network.box, np.arange(network.n_inputs))
    return network.replace(premises=premises, consequents=consequents, box=box)


def restored_weights(weights: Array, level: Array, units: Units) -> Array:
    return units.spans[-1] * weights + units.lows[-1] * level


def _coding(coding: Coding, units: Units) -> Coding:
    inputs = np.array(coding.inputs, int)
    return coding.replace(origins=units.restored(coding.origins, inputs), scales=coding.scales * units.spans[inputs])


def _premises(premises: Clusters | SetPremises, units: Units) -> Clusters | SetPremises:
    if isinstance(premises, Clusters):
        return premises.replace(coding=_coding(premises.coding, units))
    return premises.replace(groups=tuple(_group(group, units) for group in premises.groups))


def _group(group: SetGroup, units: Units) -> SetGroup:
    """Places are shifted and scaled, widths are scaled, and a bell's exponent stays."""
    points, corners = units.restored(group.points, group.input), np.array(group.corners).T
    if group.shape != "trapezoid":
        widths = corners[1 if group.shape == "gaussian" else 0]
        points[widths] = group.points[widths] * units.spans[group.input]
    if group.shape == "bell":
        points[corners[1]] = group.points[corners[1]]
    return group.replace(points=points)
