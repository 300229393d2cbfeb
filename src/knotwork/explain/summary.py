"""A static model in a screenful of text."""

from collections.abc import Sequence

import numpy as np

from knotwork.models.columns import Column
from knotwork.models.static import Output, Score, StaticModel
from knotwork.words import aligned, counted, first_few, number

TERMS_SHOWN = 15


def summary_of(model: StaticModel) -> str:
    return "\n\n".join("\n".join(_describe(output, model.inputs)) for output in model.outputs)


def term_name(inputs: Sequence[int], columns: Sequence[Column]) -> str:
    return " * ".join(columns[index].name for index in inputs) or "constant"


def score_lines(scores: Sequence[Score]) -> list[str]:
    rows = []
    for score in scores:
        explained = f"R2 {1 - (score.rmse / score.deviation) ** 2:.4f}" if score.deviation else ""
        rows.append([f"RMSE {number(score.rmse)}", explained, f"on {score.n_rows:,} {score.rows} ({score.influence})"])
    return aligned(rows)


def term_lines(output: Output, columns: Sequence[Column]) -> list[str]:
    """The terms by importance, which is a term's standard deviation over the training rows."""
    if output.importance is None:
        return []
    parts = list(output.network.parts().items())
    order = [index for index in np.argsort(-output.importance, kind="stable") if parts[index][0]]
    rows = [["term", "importance", "rules", ""]]
    for index in order[:TERMS_SHOWN]:
        (inputs, part), size = parts[index], output.importance[index]
        bar = "#" * round(20 * size / (output.importance.max() or 1))
        rows.append([term_name(inputs, columns), number(size), str(part.n_rules), bar])
    rest = [f"  and {counted(len(order) - TERMS_SHOWN, 'smaller term')}"] if len(order) > TERMS_SHOWN else []
    return aligned(rows) + rest


def _describe(output: Output, columns: Sequence[Column]) -> list[str]:
    network = output.network
    size = f", {counted(network.n_rules, 'rule')}" if network.n_rules and "rule" not in network.describe() else ""
    lines = [f"{output.column.name}: {network.describe()}{size}"]
    if output.scores:
        lines += ["Errors", *score_lines(output.scores)]
    if len(network.parts()) > 1 and output.importance is not None:
        lines += ["Terms by importance (standard deviation over the training rows)", *term_lines(output, columns)]
    used = network.used
    if unused := [column.name for index, column in enumerate(columns) if index not in used]:
        lines.append("Not used: " + first_few(unused, 20))
    return lines + list(output.notes)
