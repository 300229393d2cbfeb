"""Which terms and rules made one prediction."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from knotwork.explain.rules import Rule, rules_of
from knotwork.explain.summary import term_name
from knotwork.models.columns import Column
from knotwork.models.rules import RuleBlock
from knotwork.models.static import Output, StaticModel
from knotwork.values import Array
from knotwork.words import aligned, counted, number

SHOWN = 10


class Firing(NamedTuple):
    rule: Rule
    share: float
    """The weight of its conclusion within its block."""
    contribution: float


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """The terms add up to the prediction. So do the rules' contributions with the remainder. Largest come first."""

    output: str
    prediction: float
    terms: dict[str, float]
    rules: tuple[Firing, ...]
    remainder: float
    """What no single rule accounts for: a bound, a default, held inputs, overlapping conclusions, earlier errors."""

    def __repr__(self) -> str:
        lines = [f"{self.output} = {self.prediction:.7g}"]
        if len(self.terms) > 1:
            lines += ["Terms", *_listed([(value, name) for name, value in self.terms.items()], "term")]
        if self.rules:
            rows = [(each.contribution, f"{each.share:.0%} of  {each.rule}") for each in self.rules]
            lines += ["Rules that fire", *_listed(rows, "rule")]
            if abs(self.remainder) > 1e-9 * max(abs(each.contribution) for each in self.rules):
                lines.append(f"  {self.remainder:+.4g}  from no single rule")
        return "\n".join(lines)


def _listed(rows: Sequence[tuple[float, str]], noun: str) -> list[str]:
    rest = [(sum(value for value, _ in rows[SHOWN:]), counted(len(rows) - SHOWN, f"smaller {noun}"))]
    shown = [*rows[:SHOWN], *rest * (len(rows) > SHOWN)]
    return aligned([[f"{'+-'[value < 0]}{number(abs(value))}", text] for value, text in shown])


def explanation_of(output: Output, columns: Sequence[Column], x: Array) -> Explanation:
    terms: dict[str, float] = {}
    for inputs, part in output.network.parts().items():
        name = term_name(inputs, columns)
        terms[name] = terms.get(name, 0.0) + float(part.predict(x[None])[0])
    unclipped = float(output.network.predict(x[None])[0])
    prediction = float(np.clip(unclipped, output.lower, output.upper))
    if prediction != unclipped:
        terms["(kept within its bounds)"] = prediction - unclipped
    firings = _firings(output, columns, x)
    return Explanation(
        output.column.name,
        prediction,
        dict(sorted(terms.items(), key=lambda term: -abs(term[1]))),
        tuple(sorted(firings, key=lambda firing: -abs(firing.contribution))),
        prediction - sum(firing.contribution for firing in firings),
    )


def _firings(output: Output, columns: Sequence[Column], x: Array) -> list[Firing]:
    if not output.network.rule_blocks():
        return []
    rules, strengths = rules_of(StaticModel(tuple(columns), (output,))), output.network.support(x[None], np.ones(1))
    firings, start = [], 0
    for block in rules.blocks:
        shares, conclusions = _shares(block, strengths[start : start + len(block.premises)], x)
        for row in np.flatnonzero(shares).tolist():
            firings.append(Firing(rules[start + row], float(shares[row]), float(shares[row] * conclusions[row])))
        start += len(block.premises)
    return firings


def _shares(block: RuleBlock, strengths: Array, x: Array) -> tuple[Array, Array]:
    """Each rule's weight and its conclusion at x. A Mamdani rule weighs as its area, and concludes its centroid."""
    conclusions = block.constants + (0 if block.slopes is None else block.slopes @ x)
    if block.conclusions:
        a, b, c, d = np.array([fuzzy.points for fuzzy in block.conclusions]).T
        top = 1.0 if block.implication == "product" else strengths
        left, right, base = top * (b - a), top * (d - c), d - a
        width = base - (left + right) / 2
        moment = (base * (base - right) + (right**2 - left**2) / 3) / 2
        strengths, conclusions = strengths * width, a + moment / np.where(width > 0, width, 1)
    return strengths / (1 if block.inference == "sum" else strengths.sum() or 1), conclusions
