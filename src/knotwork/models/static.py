"""A fitted static model: one network for each target, with what is known of its errors."""

import functools

import numpy as np

from knotwork.graph.operations import Builder, Graph, require
from knotwork.graph.program import Program
from knotwork.models.columns import Column
from knotwork.models.network import Network
from knotwork.models.uncertainty import Uncertainty
from knotwork.values import Array, Frozen


class Score(Frozen, frozen=True):
    """An error, the rows it was measured on, and what else those rows were used for."""

    rows: str
    n_rows: int
    rmse: float
    deviation: float
    """The target's standard deviation on those rows."""
    influence: str


class Output(Frozen, frozen=True):
    """One target. Predictions are clipped to `lower` and `upper` where these are given."""

    column: Column
    network: Network
    lower: float | None = None
    upper: float | None = None
    scores: tuple[Score, ...] = ()
    importance: Array | None = None
    """The standard deviation of each of the network's parts over the training rows."""
    support: Array | None = None
    """For each rule, its firing strength summed over the training rows."""
    uncertainty: Uncertainty | None = None
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        fits = self.importance is None or self.importance.shape == (len(self.network.parts()),)
        require(fits, "the importances do not match the terms")

    def lower_into(self, builder: Builder, inputs: tuple[int, ...]) -> int:
        return builder.clip(self.network.lower(builder, inputs), self.lower, self.upper)


class StaticModel(Frozen, frozen=True):
    inputs: tuple[Column, ...]
    outputs: tuple[Output, ...]
    named: bool = True
    """Whether the inputs' names came with the data, so that frames are matched by them."""
    flat: bool = True
    """Whether the target came as one dimension."""

    def __post_init__(self) -> None:
        require(self.outputs and (len(self.outputs) == 1 or not self.flat), "a model's targets do not match its shape")
        fits = all(output.network.n_inputs == len(self.inputs) for output in self.outputs)
        require(fits, "a network does not match the model's inputs")

    @functools.cached_property
    def graph(self) -> Graph:
        builder = Builder(len(self.inputs))
        return builder.graph([output.lower_into(builder, builder.inputs) for output in self.outputs])

    @functools.cached_property
    def program(self) -> Program:
        return Program(self.graph)

    @functools.cached_property
    def used(self) -> Array:
        """Whether each input appears in the model."""
        used = {index for output in self.outputs for index in output.network.used}
        return np.array([index in used for index in range(len(self.inputs))], dtype=bool)
