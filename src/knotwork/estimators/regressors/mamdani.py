"""A Mamdani rule base, found from data, as a scikit-learn regressor."""

import functools
from collections.abc import Sequence
from typing import Any

from knotwork.estimators.regressors.base import Regressor
from knotwork.search.mamdani.design import design_mamdani
from knotwork.search.task import Designer
from knotwork.storage.rule_writer import words_of
from knotwork.training.levenberg_marquardt import Training


class MamdaniRegressor(Regressor):
    """A few rules with trapezoids for premises and conclusions, and the exact centroid for output.

    With no settings it grows up to 12 rules. `n_rules` fixes their number. `conjunction` and `implication` are
    "product" or "minimum"; `aggregation` is "sum" (the centre of sums) or "maximum".
    """

    def __init__(
        self,
        *,
        max_rules: int | None = None,
        n_rules: int | None = None,
        search: Any = "auto",
        conjunction: str = "product",
        implication: str = "product",
        aggregation: str = "sum",
        criterion: str = "evidence",
        loss: Any = "squared",
        knowledge: Sequence[Any] | None = None,
        training: Training | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
        max_time: float | None = None,
    ) -> None:
        self.max_rules = max_rules
        self.n_rules = n_rules
        self.search = search
        self.conjunction = conjunction
        self.implication = implication
        self.aggregation = aggregation
        self.criterion = criterion
        self.loss = loss
        self.knowledge = knowledge
        self.training = training
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.max_time = max_time

    def designer(self) -> Designer:
        own = ("search", "n_rules", "conjunction", "implication", "aggregation")
        return functools.partial(design_mamdani, **{name: getattr(self, name) for name in own})

    def words(self) -> str:
        """The rule base as text to edit and hand to `knotwork.RuleBase`."""
        return words_of(self._model)
