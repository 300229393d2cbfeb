"""What a fitted regressor does without fitting again. It needs no scikit-learn, so the command starts sooner."""

import numbers
from typing import Any, Self

import numpy as np
import pandas as pd

from knotwork.errors import SettingError
from knotwork.estimators.regressors.views import Views
from knotwork.explain.rules import Rules, rules_of
from knotwork.explain.summary import summary_of
from knotwork.models.static import Output, StaticModel
from knotwork.models.uncertainty import COVERAGE, Uncertainty
from knotwork.values import Array, Frozen


class Predictor(Views):
    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Predictions, labelled if X is; with `return_std`, also the standard deviation of a new measurement."""
        matrix = self._matrix(X)
        predicted = self._like(self._model.program(matrix), X)
        return (predicted, self._like(self._deviations(matrix), X)) if return_std else predicted

    def summary(self) -> str:
        """The model's size, its errors and its terms by importance."""
        return summary_of(self._model)

    def rules(self) -> Rules:
        """All the equivalent fuzzy rules. Printing shows those that matter most."""
        return rules_of(self._model)

    def _uncertainties(self) -> list[tuple[Output, Uncertainty]]:
        known = [(output, output.uncertainty) for output in self._model.outputs if output.uncertainty is not None]
        if len(known) < len(self._model.outputs):
            raise SettingError("this model was not fitted to data, so it knows neither its errors nor its coverage")
        for output, uncertainty in known:
            uncertainty.check(output.network)
        return known

    def _deviations(self, matrix: Array) -> Array:
        return np.column_stack([each.deviations(output.network, matrix) for output, each in self._uncertainties()])

    def predict_interval(self, X: Any, level: float = 0.9) -> tuple[Any, Any]:
        """Lower and upper limits that hold a new measurement with this probability. They widen away from the data."""
        if not (isinstance(level, numbers.Real) and 0 < level < 1):
            raise SettingError(f"an interval's level must lie between 0 and 1, not {level!r}")
        matrix, known = self._matrix(X), self._uncertainties()
        centres = self._model.program(matrix)
        halves = self._deviations(matrix) * [each.width(float(level)) for _, each in known]
        lower, upper = centres - halves, centres + halves
        for index, (output, _) in enumerate(known):
            for side in (lower, upper):
                side[:, index] = np.clip(side[:, index], output.lower, output.upper)
        return self._like(lower, X), self._like(upper, X)

    def coverage(self, X: Any) -> Any:
        """For each row: "supported" by training rows, in a "gap" between them, or "outside" an input's range."""
        matrix = self._matrix(X)
        codes = [each.region.survey(matrix)[0] for _, each in self._uncertainties() if each.region]
        labels = np.take(COVERAGE, np.max([np.zeros(len(matrix), int), *codes], axis=0))
        return pd.Series(labels, X.index, name="coverage") if isinstance(X, pd.DataFrame | pd.Series) else labels

    def supported(self, X: Any) -> Any:
        """Whether each row lies among the training rows."""
        return self.coverage(X) == COVERAGE[0]

    @classmethod
    def restore(cls, settings: dict[str, Any], model: Frozen) -> Self:
        """The estimator that a model file describes."""
        if not isinstance(model, StaticModel):
            raise TypeError(f"a {cls.__name__} cannot hold a {type(model).__name__}")
        model.program  # noqa: B018  (lowering checks every size)
        estimator = cls(**settings)
        estimator._adopt(model)
        return estimator
