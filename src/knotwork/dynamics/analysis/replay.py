"""A fitted model laid over new records, in the user's units: where each piece starts, and the errors from there."""

import functools
from dataclasses import replace

import numpy as np

from knotwork.dynamics.analysis.equilibrium import input_lines
from knotwork.dynamics.analysis.initial_state import spread_of, state_before
from knotwork.dynamics.analysis.operating import reads_of
from knotwork.dynamics.estimate.data import FEW_MOVES, Dataset
from knotwork.dynamics.estimate.pem import Candidate
from knotwork.dynamics.estimate.prediction_error import PredictionError
from knotwork.dynamics.model import DynamicModel
from knotwork.dynamics.records import Experiment
from knotwork.dynamics.structures.delayed import without_delays
from knotwork.dynamics.structures.form import Form
from knotwork.dynamics.structures.noise import BOUNDS, white_noise
from knotwork.dynamics.structures.predictor import Predictor
from knotwork.errors import DataError
from knotwork.values import Array

MOST_PIECES = 150
FEWEST_VALUES = 10
"""Of each output."""
_STATE_ROWS = 100


class Replay:
    """`form` is the model's own without its delay lines, and in predictor form if its free run cannot follow a record.

    Those gains are not free. An unstable predictor can fit one record better, by way of its initial state, and then
    runs away on any other.
    """

    def __init__(self, model: DynamicModel, experiments: list[Experiment], most_rows: int) -> None:
        self.model, plant = model, without_delays(model.form)
        self.reads = reads_of(model)
        known = model.noise_model
        gains = known.gains[: plant.sizes[0]] if model.horizon and known and known.gains is not None else None
        self.form: Form = plant if gains is None else Predictor(plant, gains, 0 * gains)
        self.is_predictor = gains is not None
        # A stable model of format 1 may have gains too. Its free run serves better, and that has no known H.
        self._noise_model = known if known and (self.is_predictor or known.gains is None) else None
        self.deviations = model.noise if self._noise_model is None else self._noise_model.deviations
        lines = input_lines(plant)
        self.free_states = lines < 0
        past = [(source, lag + int((lines == at).sum())) for at, (source, lag) in enumerate(self.reads)]
        data = Dataset.of(experiments).after_unknown_past(past).excerpt(most_rows, MOST_PIECES)
        self.data = _in_windows(data, model.horizon) if model.horizon and gains is None else data
        for column, count in zip(model.outputs, self.data.counts.tolist(), strict=True):
            if count < FEWEST_VALUES:
                raise DataError(f"{column.name!r} has {count} usable values, and at least {FEWEST_VALUES} are needed")
        self.typical = model.typical_states[:, : plant.sizes[0]]

    @property
    def is_bump_test(self) -> bool:
        return bool(self.model.inputs) and self.data.moves.max() <= FEW_MOVES * len(self.data.experiments)

    @functools.cached_property
    def states(self) -> Array:
        """[piece, state]."""
        plant, found = without_delays(self.model.form), []
        for (at, start, _), piece in zip(self.data.spans, self.data.pieces_reading(self.reads), strict=True):
            read = self.model.form.read_states(self.data.experiments[at], np.array([start]))[0, : plant.sizes[0]]
            found.append(np.nan_to_num(read if self.is_predictor else self._likeliest(piece[:_STATE_ROWS], read)))
        return np.array(found)

    def _likeliest(self, piece: Experiment, read: Array) -> Array:
        """After a change the errors are large, and a state that tried to explain them would leave the model's range."""
        plant, noise = without_delays(self.model.form), self.model.noise
        if not self.model.horizon:
            run = plant.program.run(piece.u, np.where(self.free_states, self.typical[0], read))
            errors = np.abs(np.nan_to_num(run.outputs - piece.y))[: run.completed]
            noise = np.maximum(noise, errors.sum(axis=0) / np.maximum(piece.weights.sum(axis=0), 1))
            read = np.where(self.free_states, np.nan, read)
        return np.where(self.free_states, state_before(plant, piece, self.typical, noise, read), read)

    @property
    def noise(self) -> Array | None:
        """The parameters of the model's own H, from its coefficients. A predictor has none."""
        if self._noise_model is None or self.is_predictor:
            return None
        d1, d2, h1, h2, variance, covariance = self._noise_model.coefficients.T
        correlations = np.column_stack([covariance / variance, (d1 - h1) / (1 - d2 + h2), d2, d2 - h2])
        parameters = white_noise(len(correlations))
        parameters[:, :4] = np.arctanh(np.clip(correlations, -np.tanh(BOUNDS), np.tanh(BOUNDS)))
        return parameters

    @functools.cached_property
    def fit(self) -> Candidate:
        """The model as it stands, with its own noise model."""
        scales = np.array([column.span for column in self.model.outputs]) / 4
        return Candidate(self.data, self.form, self.reads, self.states, self.noise, scales=scales)

    def loss(self, fit: Candidate, scales: Array, free: Array, state_slopes: Array | None = None) -> PredictionError:
        return PredictionError(
            fit.form,
            self.data.pieces,
            fit.states,
            scales,
            free=free,
            free_states=self.free_states,
            state_pull=0.3 / spread_of(self.typical) ** 2,
            state_slopes=state_slopes,
            bounds=fit.form.bounds(),
            inputs=fit.inputs,
            noise=fit.noise,
            noise_order=fit.noise_order,
        )


def _in_windows(data: Dataset, rows: int) -> Dataset:
    """Multiple shooting, for a model whose free run follows a record only for so many rows."""
    spans = [(at, row, min(row + rows, stop)) for at, start, stop in data.spans for row in range(start, stop, rows)]
    return replace(data, spans=tuple(spans[:: -(-len(spans) // MOST_PIECES)]))
