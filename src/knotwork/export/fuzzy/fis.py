"""MATLAB's .fis. It has no formulas and no bounds, and all its outputs share one set of operators."""

import warnings
from collections.abc import Iterator

from knotwork.errors import ExportError
from knotwork.export.fuzzy.system import FuzzySystem, Inference, Term, clipping, extent, numbers
from knotwork.models.static import StaticModel

REACH = 10.0
"""A spline goes on linearly for this many times the range of its knots."""
OPERATORS = {"minimum": "min", "product": "prod", "maximum": "max", "probabilistic": "probor"}
INFERENCE = {
    "centroid": ("mamdani", "max", "centroid"),
    "centre_of_sums": ("mamdani", "sum", "centroid"),
    "average": ("sugeno", "sum", "wtaver"),
    "sum": ("sugeno", "sum", "wtsum"),
}


def fis_text(model: StaticModel, name: str) -> str:
    system = FuzzySystem(model, REACH)
    if any((output.lower, output.upper) != (None, None) for output in model.outputs):
        raise ExportError("a .fis file cannot clip an output to its bounds; export to .fll, or fit without Bounded")
    methods = {_methods(inference) for inference in system.inferences}
    if len(methods) > 1:
        raise ExportError("the outputs of a .fis file share their operators, and these differ; export to .fll")
    kind, *chosen = methods.pop()
    rules = list(_rules(system))
    lines = ["[System]", f"Name='{name}'", f"Type='{kind}'", "Version=2.0", f"NumInputs={system.n_inputs}"]
    lines += (f"NumOutputs={len(model.outputs)}", f"NumRules={len(rules)}")
    lines += (
        f"{key}Method='{value}'" for key, value in zip(("And", "Or", "Imp", "Agg", "Defuzz"), chosen, strict=True)
    )
    sections = [(f"Input{at}", (column.low, column.high)) for at, column in enumerate(model.inputs, 1)]
    sections += ((f"Output{at}", _range(inference)) for at, inference in enumerate(system.inferences, 1))
    for (title, limits), label, terms in zip(sections, system.names, system.terms, strict=True):
        lines += ("", f"[{title}]", f"Name='{label}'", f"Range=[{numbers(*limits)}]", f"NumMFs={len(terms)}")
        lines += (f"MF{at}='{terms[term]}':{_shape(term)}" for at, term in enumerate(terms, 1))
    if any(clipping(output.network)[0] is not None for output in model.outputs):
        message = "a .fis file cannot clip its inputs, so it equals this model only within their ranges; .fll can"
        warnings.warn(message, stacklevel=4)
    return "\n".join([*lines, "", "[Rules]", *rules, ""])


def _methods(inference: Inference) -> tuple[str, ...]:
    block = inference.operators
    kind, aggregation, defuzzifier = INFERENCE[block.inference]
    norms = (OPERATORS[word] for word in (block.conjunction, block.disjunction, block.implication))
    return kind, *norms, aggregation, defuzzifier


def _range(inference: Inference) -> tuple[float, float]:
    """Where no rule fires MATLAB gives the middle of the range, so the range is centred on the default."""
    (low, high), default = extent(inference), inference.operators.default
    if inference.operators.inference == "sum" or default == (low + high) / 2:
        return low, high
    half = max(high - default, default - low)
    return default - half, default + half


def _shape(term: Term) -> str:
    shape, points = term.shape, term.points
    if shape == "spline":
        raise ExportError(
            "a .fis file has no sets for splines of degree 2 or more; export to .fll, or fit with degree=1"
        )
    if shape == "ramp":
        shape, points = "trimf", tuple(sorted((*points, 2 * points[1] - points[0])))
    elif shape in ("trapezoid", "step"):
        shape, points = ("trimf", (*points[:2], points[3])) if points[1] == points[2] else ("trapmf", points)
    elif shape in ("gaussian", "bell"):
        shape, points = ("gaussmf", points[::-1]) if shape == "gaussian" else ("gbellmf", points)
    return f"'{shape}',[{numbers(*points)}]"


def _rules(system: FuzzySystem) -> Iterator[str]:
    places = {term: at for terms in system.terms for at, term in enumerate(terms, 1)}
    for premises, conclusion, weight, either in (clause for each in system.inferences for clause in each.clauses):
        row = ["0"] * len(system.columns)
        for term, negated in (*premises, (conclusion, False)):
            if row[term.variable] != "0":
                raise ExportError("a rule in a .fis file cannot name an input twice; split the rule, or export to .fll")
            row[term.variable] = f"{'-' * negated}{places[term]}"
        given, concluded = " ".join(row[: system.n_inputs]), " ".join(row[system.n_inputs :])
        yield f"{given}, {concluded} ({numbers(weight)}) : {1 + either}"
