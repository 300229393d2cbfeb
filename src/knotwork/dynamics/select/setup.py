"""What every way of finding a black box shares: the standardised rows before, and the user's units after."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from knotwork.dynamics.analysis.initial_state import TYPICAL_STATES, typical_of
from knotwork.dynamics.estimate.covariance import covariance_factor, excited_bands
from knotwork.dynamics.estimate.data import Dataset
from knotwork.dynamics.estimate.dead_time import Guess, ResponseBank, guess_responses
from knotwork.dynamics.estimate.noise_order import disturbance_of
from knotwork.dynamics.estimate.pem import Candidate
from knotwork.dynamics.estimate.repeats import without_repeats
from knotwork.dynamics.model import Covariance, DynamicModel, NoiseModel
from knotwork.dynamics.records import Records, turning_time
from knotwork.dynamics.scaling import Scaling
from knotwork.dynamics.select.plan import Plan
from knotwork.dynamics.structures.blocks import BlockDiagram
from knotwork.dynamics.structures.delayed import with_delays
from knotwork.dynamics.structures.form import Form
from knotwork.dynamics.structures.narx import Narx
from knotwork.dynamics.structures.noise import coefficients
from knotwork.dynamics.structures.predictor import Predictor, without_gains
from knotwork.errors import DataError
from knotwork.models.static import Score
from knotwork.values import Array

SEARCH_ROWS, FINAL_ROWS, FINAL_PIECES = 4_000, 200_000, 150
FEWEST_ROWS = 12
"""In the longest unbroken stretch, beyond the lags."""


@dataclass(frozen=True, eq=False)
class Setup:
    records: Records
    plan: Plan
    scaling: Scaling
    full: Dataset
    search: Dataset
    """An excerpt of the full rows."""
    first_lags: tuple[int, ...]
    guesses: list[list[dict[int, Guess]]]
    """For each output, one or two sets of first-order responses to the inputs that move."""

    @staticmethod
    def of(records: Records, plan: Plan) -> "Setup":
        first_lags = plan.delays or (plan.least_delay,) * len(records.inputs)
        needed = FEWEST_ROWS + max(first_lags, default=0) + max((lag for _, lag in plan.lags or ()), default=0)
        if (longest := max(map(len, records.experiments))) < needed:
            raise DataError(f"too few rows: the longest unbroken stretch has {longest}, and {needed} are needed")
        moving = [at for at, column in enumerate(records.inputs) if column.low < column.high]
        if records.inputs and not moving:
            raise DataError(
                "no input ever moves, so the record shows no gain: include rows from before the step, "
                "or pass no input for a time series"
            )
        scaling = Scaling.of(records)
        experiments = [without_repeats(each) for each in scaling.standardised(records).experiments]
        full = Dataset.of(experiments).split_at_jumps().after_unknown_past(list(enumerate(first_lags)))
        y = full.y[:FINAL_ROWS]
        rows = int(np.clip(40 * turning_time(y, 0.4, len(y) // 4), SEARCH_ROWS, 30_000))
        search = full.excerpt(rows)
        banks = [ResponseBank(search, at, first_lags[at] - 1) for at in moving]
        found = [guess_responses(banks, signal, search.fresh) for signal in search.filled.T]
        guesses = [[dict(zip(moving, each, strict=True)) for each in sets] for sets in found]
        clear = [(at, max(guess.delay, 0)) for sets in guesses for at, guess in sets[-1].items() if guess.is_clear]
        full = full.after_unknown_past(clear)
        return Setup(records, plan, scaling, full, full.excerpt(rows), first_lags, guesses)

    @property
    def final(self) -> Dataset:
        return self.full.excerpt(FINAL_ROWS, FINAL_PIECES)

    def in_units(self, candidate: Candidate) -> Form:
        """Without its delay lines."""
        return without_gains(candidate.form).in_units(self.scaling.of_inputs([source for source, _ in candidate.taps]))

    def model(self, candidate: Candidate) -> DynamicModel:
        """The candidate as a model of the user's signals."""
        records, scales = self.records, self.scaling.output_scales
        inner = self.in_units(candidate)
        form, longest = with_delays(inner, len(records.inputs), candidate.taps), max(records.experiments, key=len)
        typical = form.read_states(longest, np.linspace(0, len(longest) - 1, TYPICAL_STATES).astype(int))
        gains = None
        if not isinstance(form, Narx):
            sources = self.scaling.of_inputs([source for source, _ in candidate.taps])
            centres, sizes = without_gains(candidate.form).state_units(sources)
            some = candidate.trajectory[np.linspace(0, len(candidate.data) - 1, TYPICAL_STATES).astype(int)]
            typical[:, : inner.sizes[0]] = centres + sizes * some
        elif isinstance(candidate.form, Predictor):
            gains = _gains_in_units(candidate.form, form, scales)
        parameters, deviations = disturbance_of(candidate)
        return DynamicModel(
            form,
            records.inputs,
            records.outputs,
            typical_of(np.nan_to_num(typical)),
            candidate.errors * scales,
            records.dt,
            noise_model=NoiseModel(coefficients(parameters), deviations * scales, gains),
            horizon=None if gains is None else 1,
        )

    def uncertainty(self, candidate: Candidate, is_adequate: bool) -> Covariance:
        """A change of units is affine in the entries, so it carries each direction over exactly."""
        form, factor = candidate.form, covariance_factor(_maybe_coloured(candidate, is_adequate), is_adequate)
        own = self.in_units(candidate).entries
        steps = 1e-3 / np.maximum(np.abs(factor).max(axis=1, initial=0), 1e-3)
        bounds = form.bounds() or (-np.inf, np.inf)
        rows = []
        for direction, step in zip(factor, steps, strict=True):
            step *= 1 if np.all(form.entries + step * direction >= bounds[0]) else -1
            moved = candidate.having(form.with_entries(np.maximum(form.entries + step * direction, bounds[0])))
            rows.append((self.in_units(moved).entries - own) / step)
        return Covariance(np.nan_to_num(np.reshape(rows, (len(factor), len(own)))), excited_bands(self.full))

    def held_scores(self, candidate: Candidate) -> tuple[tuple[Score, ...], ...]:
        rows = f"held-out rows, {'one step ahead' if isinstance(candidate.form, Predictor) else 'free run'}"
        influence, data, scores = "in blocks that chose the model and joined only its last fit", candidate.data, []
        for index, scale in enumerate(self.scaling.output_scales.tolist()):
            y, error = data.y[data.held[:, index], index], float(candidate.held_errors[index]) * scale
            known = len(y) and candidate.is_finite
            scores.append((Score(rows, len(y), error, float(y.std()) * scale, influence),) if known else ())
        return tuple(scores)


def _maybe_coloured(candidate: Candidate, is_adequate: bool) -> Candidate:
    """Errors that pass for white may still hold a slow part, which would move a gain more than they do."""
    is_white = is_adequate and candidate.noise is None and isinstance(candidate.form, BlockDiagram)
    return candidate.with_noise(1) if is_white else candidate


def _gains_in_units(predictor: Predictor, form: Narx, scales: Sequence[float] | Array) -> Array:
    """Only past outputs are corrected, and they keep their order when the inputs are delayed."""
    plant, scales = predictor.plant, np.asarray(scales)
    assert isinstance(plant, Narx)
    gains = np.zeros((form.sizes[0], len(scales)))
    for (signal, lag), row in zip(plant.held, predictor.gains, strict=True):
        if (output := signal - plant.n_inputs) >= 0:
            gains[form.held.index((form.n_inputs + output, lag))] = row * scales[output] / scales
    return gains
