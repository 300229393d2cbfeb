"""A model's rule blocks, worded with the user's names and units."""

import bisect
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import overload

import numpy as np

from knotwork.errors import SettingError
from knotwork.explain.summary import term_name
from knotwork.models.columns import Column
from knotwork.models.rules import ANY, OPEN, FuzzySet, RuleBlock
from knotwork.models.static import StaticModel
from knotwork.values import Array
from knotwork.words import aligned, counted, number

RULES_SHOWN = 20
INFERENCE = {
    "average": "the average of its rules, weighted by how well each fits",
    "sum": "the sum of its rules, weighted by how well each fits",
    "centroid": "the centroid of the maximum of its rules' conclusions",
    "centre_of_sums": "the centroid of the sum of its rules' conclusions",
}


@dataclass(frozen=True)
class Rule:
    output: str
    block: int
    """Its block's position in `Rules.blocks`."""
    premises: dict[str, FuzzySet]
    constant: float
    slopes: dict[str, float]
    conclusion: FuzzySet | None
    support: float | None
    """Its firing strength summed over the training rows: about how many rows stand behind it."""
    text: str

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class _Entry:
    block: RuleBlock
    output: Column
    support: Array | None
    adds: bool


class Rules(Sequence[Rule]):
    """Every rule of a model, block by block. Rules are worded when asked for, since there may be thousands."""

    def __init__(self, columns: Sequence[Column], entries: Sequence[_Entry], notes: Sequence[str] = ()) -> None:
        self._columns, self._entries, self._notes = columns, entries, notes
        self.blocks = tuple(entry.block for entry in entries)
        self._starts = [0, *itertools.accumulate(len(block.premises) for block in self.blocks)]

    def __len__(self) -> int:
        return self._starts[-1]

    @overload
    def __getitem__(self, index: int) -> Rule: ...
    @overload
    def __getitem__(self, index: slice) -> list[Rule]: ...
    def __getitem__(self, index: int | slice) -> Rule | list[Rule]:
        if isinstance(index, slice):
            return [self[position] for position in range(len(self))[index]]
        index = range(len(self))[index]
        at = bisect.bisect_right(self._starts, index) - 1
        entry, row = self._entries[at], index - self._starts[at]
        block, target = entry.block, entry.output
        chosen = zip(block.inputs, block.sets, block.premises[row], strict=True)
        premises = [(self._columns[column], sets[choice]) for column, sets, choice in chosen if choice != ANY]
        gains = [] if block.slopes is None else zip(self._columns, block.slopes[row].tolist(), strict=True)
        slopes = {column.name: gain for column, gain in gains if gain}
        conclusion, constant = block.conclusions[row] if block.conclusions else None, float(block.constants[row])
        if conclusion is not None:
            then = f"is {describe_set(conclusion, target)}"
        else:
            then = f"{'gets' if entry.adds else '='} {number(constant, target.high - target.low)}"
            then += "".join(_slope(slopes[each.name], each, target) for each in self._columns if each.name in slopes)
        if block.confidences is not None:
            then += f" WITH {block.confidences[row]:.3g}"
        joint = " OR " if block.either is not None and block.either[row] else " AND "
        condition = joint.join(f"{column.name} is {describe_set(fuzzy, column)}" for column, fuzzy in premises)
        text = f"IF {condition} THEN {target.name} {then}" if premises else f"ALWAYS {target.name} {then}"
        support = None if entry.support is None else float(entry.support[row])
        named = {column.name: fuzzy for column, fuzzy in premises}
        return Rule(target.name, at, named, constant, slopes, conclusion, support, text)

    def ranking(self) -> Array:
        """The rules' positions, most important first: by support, times the squared distance from the block's mean."""
        importance = []
        for entry in self._entries:
            block = entry.block
            support = np.ones(len(block.premises)) if entry.support is None else np.abs(entry.support) + 1e-9
            distance = (block.constants - np.average(block.constants, weights=support)) ** 2
            distance = distance / ((entry.output.high - entry.output.low) ** 2 or 1) if block.slopes is None else 1
            importance.append(support * distance if block.inputs else np.full(len(support), np.inf))
        return np.argsort(-np.concatenate(importance), kind="stable")

    def text(self, count: int | None = RULES_SHOWN) -> str:
        """The `count` most important rules, or all, in their blocks."""
        shown = [self[int(index)] for index in np.sort(self.ranking()[:count])]
        head = counted(len(self), "rule") + (f" in {len(self.blocks)} blocks, which add up" if self.blocks[1:] else "")
        lines = [head + (f"; the {len(shown)} that matter most:" if len(shown) < len(self) else ":")]
        for at, rules in itertools.groupby(shown, lambda rule: rule.block):
            block = self.blocks[at]
            if len(self.blocks) > 1:
                lines.append(f"{term_name(block.inputs, self._columns)} ({counted(len(block.premises), 'rule')})")
            lines += aligned(
                [[rule.text, "" if rule.support is None else f"[{rule.support:,.0f} rows]"] for rule in rules]
            )
        kinds = dict.fromkeys(INFERENCE[block.inference] for block in self.blocks if block.inputs)
        return "\n".join([*lines, *(f"A block gives {kind}." for kind in kinds), *self._notes])

    def __str__(self) -> str:
        return self.text()

    __repr__ = __str__


def rules_of(model: StaticModel) -> Rules:
    entries, notes = [], []
    for output in model.outputs:
        blocks, start = output.network.rule_blocks(), 0
        if not blocks:
            raise SettingError(f"a {output.network.describe()} cannot be read as rules")
        known = output.support is not None and len(output.support) == sum(len(block.premises) for block in blocks)
        for block in blocks:
            support = (
                output.support[start : start + len(block.premises)] if known and output.support is not None else None
            )
            entries.append(_Entry(block, output.column, support, len(blocks) > 1))
            start += len(block.premises)
        for word, bound in (("at least", output.lower), ("at most", output.upper)):
            if bound is not None:
                notes.append(f"{output.column.name} is then kept {word} {number(bound)}.")
    return Rules(model.inputs, entries, notes)


def _slope(gain: float, column: Column, target: Column) -> str:
    """An input far from zero, such as an absolute pressure, needs more digits, or the printed rule is wrong."""
    needed = (target.high - target.low) / (max(-column.low, column.high) or 1)
    return f" {'+-'[gain < 0]} {number(abs(gain), needed if needed < abs(gain) else None)} * {column.name}"


def describe_set(fuzzy: FuzzySet, column: Column) -> str:
    """Its name if it has one; otherwise where it peaks, and in brackets where it is not zero."""
    points, scale = fuzzy.points, column.high - column.low

    def shown(value: float) -> str:
        return number(value, scale)

    if fuzzy.negated:
        return f"not {describe_set(fuzzy.replace(negated=False), column)}"
    if fuzzy.name:
        return fuzzy.name
    if fuzzy.shape == "gaussian":
        return f"about {shown(points[0])} (+/- {number(abs(points[1]))})"
    if fuzzy.shape == "bell":
        return f"about {shown(points[2])} (+/- {number(abs(points[0]))})"
    if column.levels:
        return " or ".join(level for code, level in enumerate(column.levels) if points[0] < code < points[-1])
    if points[0] <= -OPEN:
        return "anything" if points[3] >= OPEN else f"below {shown(points[2])} (fading to {shown(points[3])})"
    if points[-1] >= OPEN:
        return f"above {shown(points[1])} (rising from {shown(points[0])})"
    extent = f"{shown(points[0])} to {shown(points[-1])}"
    if len(points) == 2:
        return f"from {extent}"
    if fuzzy.shape == "trapezoid" and shown(points[1]) != shown(points[2]):
        return f"about {shown(points[1])} to {shown(points[2])} ({extent})"
    return f"about {shown(float(np.mean(points[1:-1])))} ({extent})"
