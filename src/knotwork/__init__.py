"""Knotwork: nonlinear models that an engineer can read, trust and deploy.

Public names load on first use, so that the command starts at once.
"""

import importlib
from typing import Any

__version__ = "0.3.2"

_PUBLIC = {
    "errors": "KnotworkError",
    "estimators.regressors.spline": "SplineRegressor",
    "estimators.regressors.rbf": "RBFRegressor",
    "estimators.regressors.takagi_sugeno": "TakagiSugenoRegressor",
    "estimators.regressors.mamdani": "MamdaniRegressor",
    "estimators.regressors.rule_base": "RuleBase read_fis to_mamdani",
    "estimators.regressors.approximate": "approximate",
    "training.integral": "Integral",
    "estimators.regressors.perceptron": "MLPRegressor",
    "estimators.plants.identify": "identify",
    "estimators.plants.plant": "Plant",
    "estimators.plants.compare": "compare",
    "dynamics.analysis.transfer_function": "TransferFunction",
    "estimators.loading": "load",
    "equations.canonical": "canonical_form",
    "tables.reader": "read_table",
    "tables.parquet": "ParquetChunks",
    "dynamics.experiments.excitation": "excite",
    "knowledge.items": "Value Slope Stationary SteadyState Increasing Decreasing Convex Concave Bounded",
    "knowledge.penalties": "Ridge Leakage OutputSize Curvature",
    "knowledge.toml": "read_knowledge",
    "search.splines.given": "Term",
    "explain.measures": "error_measures",
    "search.splines.genomes.merges": "Merge",
    "search.evolution.strategies": "Bacterial Memetic GeneticProgramming GeneExpression Merging",
    "training.levenberg_marquardt": "Training",
}
_MODULE_OF = {name: module for module, names in _PUBLIC.items() for name in names.split()}
__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name in ("datasets", "errors"):
        return importlib.import_module(f"knotwork.{name}")
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'knotwork' has no attribute {name!r}")
    globals()[name] = value = getattr(importlib.import_module(f"knotwork.{_MODULE_OF[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "datasets", "errors"]
