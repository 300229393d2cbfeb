"""Rule bases over shared, named sets: Mamdani's, and Takagi-Sugeno ones as people write them by hand."""

import functools
from collections.abc import Sequence
from typing import Literal, Self

import numpy as np

from knotwork import limits
from knotwork.errors import require_choice
from knotwork.graph.axis import Axis
from knotwork.graph.operations import Builder, Centroid, Spline, Trapezoids, require
from knotwork.graph.program import Program
from knotwork.models.network import Network
from knotwork.models.rules import ANY, POINTS, FuzzySet, RuleBlock
from knotwork.values import Array, Frozen
from knotwork.words import counted

MOST_RULES = 10_000
Norm = Literal["minimum", "product"]


def spline_axis(points: Sequence[float] | Array) -> tuple[Axis, int]:
    """An axis that has the B-spline on these knots among its basis functions, and its position there."""
    knots = np.array(points)
    axis = Axis(np.unique(knots), len(knots) - 2, "hold")
    return axis, axis.degree + 1 - int(np.count_nonzero(knots == knots[0]))


class InputSet(Frozen, frozen=True):
    """A fuzzy set on one input, with the points of a `FuzzySet` as an array that can be trained."""

    input: int
    shape: Literal["spline", "trapezoid", "gaussian", "bell"]
    points: Array
    name: str = ""

    def __post_init__(self) -> None:
        points = self.points
        if self.shape == "spline":
            fits = points.ndim == 1 and 3 <= len(points) <= limits.DEGREE + 2 and points[0] < points[-1]
            fits = fits and (np.diff(points[(points > points[0]) & (points < points[-1])]) > 0).all()
            require(
                fits, f"a spline set needs 3 to {limits.DEGREE + 2} increasing knots, of which only the ends repeat"
            )
        else:
            require(points.shape == (POINTS[self.shape],), f"a {self.shape} needs {POINTS[self.shape]} numbers")

    def check(self) -> None:
        """Apart from the sizes, because a training step may pass through an invalid set before it is repaired."""
        require(self.repaired(self) is self, "a set's points must be in increasing order, and its width above zero")

    def lower(self, builder: Builder, x: int) -> int:
        self.check()
        if self.shape == "trapezoid":
            return builder.add(Trapezoids((x,), self.points))[0]
        if self.shape == "spline":
            axis, position = spline_axis(self.points)
            return builder.add(Spline((x,), (axis,), np.eye(axis.size)[position]))[0]
        slots, apply = builder.constants(self.points), builder.apply
        centre, width = slots if self.shape == "gaussian" else (slots[2], slots[0])
        distance = apply("divide", apply("subtract", x, centre), width)
        square = apply("multiply", distance, distance)
        if self.shape == "gaussian":
            return apply("exp", apply("multiply", square, builder.constant(-0.5)))
        one = builder.constant(1.0)
        return apply("divide", one, apply("add", one, apply("power", square, slots[1])))

    def repaired(self, previous: Self) -> Self:
        if self.shape in ("spline", "trapezoid"):
            return self if (self.points[1:] >= self.points[:-1]).all() else self.replace(points=np.sort(self.points))
        shrunk = self.points <= 0
        shrunk[0 if self.shape == "gaussian" else 2] = False
        return self.replace(points=np.where(shrunk, previous.points / 2, self.points)) if shrunk.any() else self


class FuzzyRule(Frozen, frozen=True):
    """Positions among the network's sets and conclusions. `~position` stands for "is not"."""

    premises: tuple[int, ...]
    conclusion: int
    confidence: float = 1.0
    either: bool = False

    def __post_init__(self) -> None:
        require(0 <= self.confidence <= 1, "a rule's confidence must lie between 0 and 1")


class RuleNetwork(Frozen, Network, frozen=True):
    """A row of `conclusions` is a trapezoid or, for Takagi-Sugeno inference, a constant and a slope for each input."""

    n_inputs: int
    sets: tuple[InputSet, ...]
    conclusions: Array
    rules: tuple[FuzzyRule, ...]
    default: float
    """The output where no rule fires."""
    inference: Literal["centroid", "centre_of_sums", "average", "sum"] = "centroid"
    conjunction: Norm = "minimum"
    implication: Norm = "minimum"
    disjunction: Literal["maximum", "probabilistic"] = "maximum"
    conclusion_names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        require_choice("inference", self.inference, ("centroid", "centre_of_sums", "average", "sum"))
        require_choice("conjunction", self.conjunction, ("minimum", "product"))
        require_choice("implication", self.implication, ("minimum", "product"))
        require_choice("disjunction", self.disjunction, ("maximum", "probabilistic"))
        limits.require_within("the number of rules", len(self.rules), MOST_RULES)
        require(self.rules, "a rule base needs a rule")
        rows = self.conclusions
        require(rows.shape[1:] == (4 if self.mamdani else 1 + self.n_inputs,), "the conclusions have the wrong size")
        require(len(self.conclusion_names) in (0, len(rows)), "the conclusions do not match their names")
        require(all(0 <= each.input < self.n_inputs for each in self.sets), "a set is on an unknown input")
        for rule in self.rules:
            known = all(-len(self.sets) <= premise < len(self.sets) for premise in rule.premises)
            require(known and 0 <= rule.conclusion < len(rows), "a rule names a set that does not exist")

    @property
    def mamdani(self) -> bool:
        return self.inference in ("centroid", "centre_of_sums")

    @property
    def n_rules(self) -> int:
        return len(self.rules)

    def describe(self) -> str:
        kind = "Mamdani" if self.mamdani else "Takagi-Sugeno"
        return f"{kind} model of {counted(self.n_rules, 'rule')}"

    def parts(self) -> dict[tuple[int, ...], Network]:
        sloped = [] if self.mamdani else np.flatnonzero(self.conclusions[:, 1:].any(axis=0)).tolist()
        return {tuple(sorted({each.input for each in self.sets}.union(sloped))): self}

    def trainable(self) -> tuple[Array, ...]:
        return (*(each.points for each in self.sets if each.shape != "spline"), self.conclusions)

    def repaired(self, previous: Self) -> Self:
        sets = tuple(map(InputSet.repaired, self.sets, previous.sets))
        return self.replace(sets=sets, conclusions=np.sort(self.conclusions) if self.mamdani else self.conclusions)

    def lower(self, builder: Builder, inputs: tuple[int, ...]) -> int:
        ordered = not self.mamdani or (np.diff(self.conclusions) >= 0).all()
        require(ordered, "the points of a conclusion must be in increasing order")
        groups: list[list[int]] = [[] for _ in self.conclusions]
        for rule, strength in zip(self.rules, self._fire(builder, inputs), strict=True):
            groups[rule.conclusion].append(strength)
        groups = [group or [builder.constant(0.0)] for group in groups]
        most = max(map(len, groups))
        if not self.mamdani:
            values = builder.affine((builder.constant(1.0), *inputs), self.conclusions, np.zeros(len(groups)))
            strengths = [builder.total(group) for group in groups]
            total = builder.total([builder.apply("multiply", *pair) for pair in zip(strengths, values, strict=True)])
            return total if self.inference == "sum" else self._ratio(builder, total, builder.total(strengths))
        if self.inference == "centroid" or most == 1:
            strengths = [builder.fold("maximum", group) for group in groups]
        elif self.implication == "product":
            # The kernel takes strengths up to 1, and a common factor leaves the centroid where it is.
            strengths = [builder.affine(group, np.full(len(group), 1 / most), np.zeros(1))[0] for group in groups]
        else:
            return self._ratio(builder, *_cut_sums(builder, groups, self.conclusions))
        aggregation: Literal["maximum", "sum"] = "maximum" if self.inference == "centroid" else "sum"
        return builder.add(Centroid(tuple(strengths), self.conclusions, self.implication, aggregation, self.default))[0]

    def _fire(self, builder: Builder, inputs: tuple[int, ...]) -> list[int]:
        degrees = dict(enumerate(each.lower(builder, inputs[each.input]) for each in self.sets))

        def opposite(slot: int) -> int:
            return builder.affine((slot,), -np.ones(1), np.ones(1))[0]

        strengths = []
        for rule in self.rules:
            slots = [degrees[at] if at >= 0 else opposite(degrees[~at]) for at in rule.premises]
            if not slots:
                strength = builder.constant(1.0)
            elif not rule.either:
                strength = builder.fold("minimum" if self.conjunction == "minimum" else "multiply", slots)
            elif self.disjunction == "maximum":
                strength = builder.fold("maximum", slots)
            else:
                # a + b - a b keeps the digits of small degrees, which 1 - (1 - a)(1 - b) loses.
                strength = slots[0]
                for slot in slots[1:]:
                    strength = builder.apply("add", strength, builder.apply("multiply", slot, opposite(strength)))
            if rule.confidence != 1:
                strength = builder.apply("multiply", strength, builder.constant(rule.confidence))
            strengths.append(strength)
        return strengths

    def _ratio(self, builder: Builder, above: int, below: int) -> int:
        """`above / below`, or the default where both are zero."""
        empty = builder.affine((builder.apply("sign", below),), -np.ones(1), np.ones(1))[0]
        above = builder.affine((above, empty), np.array([1.0, self.default]), np.zeros(1))[0]
        return builder.apply("divide", above, builder.apply("add", below, empty))

    @functools.cached_property
    def _firing(self) -> Program:
        builder = Builder(self.n_inputs)
        return Program(builder.graph(self._fire(builder, builder.inputs)))

    def strengths(self, X: Array) -> Array:
        """How strongly each rule fires, confidence included: [row, rule]."""
        return self._firing(X)

    def support(self, X: Array, row_weights: Array) -> Array:
        return row_weights @ self.strengths(X)

    def rule_blocks(self) -> tuple[RuleBlock, ...]:
        # A rule may speak of one input twice, so a column of the block is an input and its turn within a rule.
        sets: dict[tuple[int, int], dict[int, int]] = {}
        chosen = []
        for rule in self.rules:
            row: dict[tuple[int, int], int] = {}
            for premise in rule.premises:
                index = self.sets[max(premise, ~premise)].input
                key = index, sum(taken == index for taken, _ in row)
                row[key] = sets.setdefault(key, {}).setdefault(premise, len(sets[key]))
            chosen.append(row)
        keys, concluded = sorted(sets), [rule.conclusion for rule in self.rules]
        rows, names = self.conclusions[concluded], self.conclusion_names or ("",) * len(self.conclusions)
        confidences = np.array([rule.confidence for rule in self.rules])
        shapes = (FuzzySet("trapezoid", tuple(self.conclusions[at].tolist()), names[at]) for at in concluded)
        block = RuleBlock(
            inputs=tuple(index for index, _ in keys),
            sets=tuple(tuple(map(self._fuzzy_set, sets[key])) for key in keys),
            premises=np.array([[row.get(key, ANY) for key in keys] for row in chosen], int),
            constants=rows.mean(axis=1) if self.mamdani else rows[:, 0],
            slopes=None if self.mamdani or not rows[:, 1:].any() else rows[:, 1:],
            conclusions=tuple(shapes) if self.mamdani else (),
            confidences=None if (confidences == 1).all() else confidences,
            conjunction=self.conjunction,
            inference=self.inference,
            implication=self.implication,
            default=self.default,
            either=np.array([rule.either for rule in self.rules]),
            disjunction=self.disjunction,
        )
        return (block,)

    def _fuzzy_set(self, premise: int) -> FuzzySet:
        chosen = self.sets[max(premise, ~premise)]
        return FuzzySet(chosen.shape, tuple(chosen.points.tolist()), chosen.name, negated=premise < 0)


def _cut_sums(builder: Builder, groups: Sequence[Sequence[int]], conclusions: Array) -> tuple[int, int]:
    """The moment and area of the sum of cut trapezoids, where several rules cut the same one.

    At height t a trapezoid runs from a + left * t to a + base - right * t, so both are polynomials in the cuts.
    """

    def product(*slots: int) -> int:
        return builder.fold("multiply", slots)

    points, moments, areas = builder.constants(conclusions), list[int](), list[int]()
    differences = np.array([[-1.0, 1, 0, 0], [0, 0, -1, 1], [-1, 0, 0, 1]])
    for at, cuts in enumerate(groups):
        left, right, base = builder.affine(points[4 * at : 4 * at + 4], differences, np.zeros(3))
        first, second, third = (builder.total([product(*[cut] * power) for cut in cuts]) for power in (1, 2, 3))
        terms = product(base, first), product(left, second), product(right, second)
        areas += builder.affine(terms, np.array([1, -0.5, -0.5]), np.zeros(1))
        own = product(base, terms[0]), product(base, terms[2]), product(right, right, third), product(left, left, third)
        factors = np.array([1, 0.5, -0.5, 1 / 6, -1 / 6])
        moments += builder.affine((product(points[4 * at], areas[-1]), *own), factors, np.zeros(1))
    return builder.total(moments), builder.total(areas)
