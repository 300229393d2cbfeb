"""Rule bases that people bring: written in words, read from a .fis file, or converted from a spline network."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from knotwork.errors import DataError, SettingError, suggestion
from knotwork.estimators import frames
from knotwork.estimators.regressors.base import Regressor
from knotwork.estimators.regressors.training_data import TrainingData
from knotwork.knowledge.items import Bounded
from knotwork.knowledge.resolve import resolve
from knotwork.models.columns import Column, position_of
from knotwork.models.confidences import with_confidences
from knotwork.models.mamdani import RuleNetwork
from knotwork.models.static import Output, StaticModel
from knotwork.search.mamdani.design import require_only_bounds, tune_given
from knotwork.search.task import Designer, Fit, Task
from knotwork.storage.fis_reader import model_of_fis
from knotwork.storage.rule_reader import model_of_words
from knotwork.storage.rule_writer import words_of
from knotwork.training.levenberg_marquardt import Training


class RuleBase(Regressor):
    """Mamdani or Takagi-Sugeno rules in words. It predicts as written; `fit` tunes the sets and keeps the rules.

    A higher `stiffness` keeps the sets nearer to where they were written. `output` picks one of several outputs.
    """

    def __init__(
        self,
        text: str,
        *,
        output: str | int | None = None,
        stiffness: float = 10.0,
        loss: Any = "squared",
        knowledge: Sequence[Any] | None = None,
        training: Training | None = None,
        random_state: Any = 0,
        max_time: float | None = None,
    ) -> None:
        self.text = text
        self.output = output
        self.stiffness = stiffness
        self.loss = loss
        self.knowledge = knowledge
        self.training = training
        self.random_state = random_state
        self.max_time = max_time

    def _written(self) -> StaticModel:
        if not isinstance(self.text, str):
            raise SettingError(f"the rules must be text, not a {type(self.text).__name__}")
        model = model_of_words(self.text)
        outputs, names = [], [each.column.name for each in model.outputs]
        for index, output in enumerate(model.outputs):
            known = resolve(self.knowledge, model.inputs, names, index)
            require_only_bounds(known)
            outputs.append(output.replace(lower=known.lower, upper=known.upper))
        if self.output is None:
            return model.replace(outputs=tuple(outputs))
        return model.replace(outputs=(outputs[position_of(self.output, names, "output")],), flat=True)

    @property
    def _model(self) -> StaticModel:
        return self.model_ if "model_" in self.__dict__ else self._written()

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, validation: Any = None, scheduler: str | None = None
    ) -> Self:
        """Tune the written rules on data. Columns go by name in a data frame, and as declared in an array."""
        written = self._written()
        if np.ndim(y) == 2 and np.shape(y)[1] > 1:
            raise DataError("a rule base is tuned on one target at a time: pass one column as y")
        matrix = frames.match(X, written.inputs, True, type(self).__name__)
        table = pd.DataFrame(
            {column.name: _decoded(x, column) for column, x in zip(written.inputs, matrix.T, strict=True)}
        )
        super().fit(table, y, sample_weight, validation=validation, scheduler=scheduler)
        (output,) = self.model_.outputs
        named = output.replace(column=output.column.replace(name=written.outputs[0].column.name))
        self._adopt(self.model_.replace(outputs=(named,)))
        return self

    def _task_for(self, data: TrainingData, done: list[Output]) -> Task:
        """Knowledge speaks of the output by the name that it has in the rules."""
        written = model_of_words(self.text)
        names = [each.column.name for each in written.outputs]
        index = 0 if self.output is None else position_of(self.output, names, "output")
        knowledge = resolve(self.knowledge, data.columns, names, index)
        return replace(self.task(data.samples(0), data.columns), knowledge=knowledge)

    def designer(self) -> Designer:
        written, stiffness = self._written(), self.stiffness
        if len(written.outputs) > 1:
            raise SettingError("these rules have several outputs; choose the one to tune with output=")
        return lambda task: _tuned(task, written, stiffness)

    def words(self) -> str:
        """The rule base as it stands, tuned or not, as text that `RuleBase` reads."""
        return words_of(self._model)

    def __repr__(self, N_CHAR_MAX: int = 200) -> str:
        return super().__repr__(N_CHAR_MAX)


def _decoded(values: np.ndarray, column: Column) -> Any:
    return pd.Categorical.from_codes(values.astype(int), column.levels) if column.levels else values


def _tuned(task: Task, written: StaticModel, stiffness: float) -> Fit:
    """The task may hold more inputs than the rules, in another order, as the lagged signals of `identify` do."""
    names, network = [column.name for column in task.columns], written.outputs[0].network
    assert isinstance(network, RuleNetwork)
    for column in written.inputs:
        if column.name not in names:
            raise DataError(f"the data have no input {column.name!r}; {suggestion(column.name, names)}")
        if task.columns[names.index(column.name)].levels != column.levels:
            raise DataError(f"to tune the rules, list the levels of {column.name!r} sorted and give rows of each")
    places = np.array([names.index(column.name) for column in written.inputs])
    conclusions = network.conclusions
    if not network.mamdani:
        conclusions = np.zeros((len(conclusions), 1 + len(names)))
        conclusions[:, np.r_[0, 1 + places]] = network.conclusions
    sets = tuple(each.replace(input=int(places[each.input])) for each in network.sets)
    return tune_given(task, network.replace(n_inputs=len(names), sets=sets, conclusions=conclusions), stiffness)


def read_fis(path: str | os.PathLike[str]) -> RuleBase:
    """The Mamdani or Sugeno system in a MATLAB .fis file."""
    rule_base = RuleBase(words_of(model_of_fis(path)))
    rule_base._written()
    return rule_base


def to_mamdani(model: Regressor, sets: int = 7) -> RuleBase:
    """A fitted spline network as Mamdani rules with confidences, over `sets` triangles on each output.

    The two agree exactly within the knots; beyond them the rules hold their value.
    """
    if not isinstance(model, Regressor):
        raise SettingError(f"only a fitted SplineRegressor converts to Mamdani rules, not a {type(model).__name__}")
    outputs = model._model.outputs
    converted = tuple(Output(output.column, with_confidences(output.network, sets)) for output in outputs)
    bounded = (each for each in outputs if (each.lower, each.upper) != (None, None))
    bounds = [Bounded(each.lower, each.upper, output=each.column.name) for each in bounded]
    return RuleBase(words_of(model._model.replace(outputs=converted)), knowledge=bounds or None)
