"""A rule base in the data's own names and units."""

from __future__ import annotations

import bisect
import dataclasses
import math
from collections.abc import Hashable, Iterable, Mapping, Sequence

import numpy as np

from streamts.kernels.learners.anfis import survey
from streamts.kernels.learners.anfis.families import FAMILIES
from streamts.kernels.learners.anfis.rules import IGNORED, NAMED, count_sets, set_of, sizes
from streamts.kernels.runtime.layout import Matrix, Struct, Vector

WORDS = {
    1: ["anything"],
    2: ["low", "high"],
    3: ["low", "medium", "high"],
    4: ["very low", "low", "high", "very high"],
    5: ["very low", "low", "medium", "high", "very high"],
}
FLAG = "0", "1"  # the labels for an input that has no other values
BORDERS = [-1.25, -0.4, 0.4, 1.25]  # between five words, in standard deviations from the mean
FIRED = 0.001  # the least strength that `explain` gives a line of its own


@dataclasses.dataclass(frozen=True)
class FuzzySet:
    """One membership function. Call it on a value for the degree, from 0 to 1.

    `width` is a Gaussian's sigma. It is negative where the set's shape is mirrored.
    """

    label: str
    family: str
    centre: float
    width: float
    shape: float

    @property
    def parameters(self) -> dict[str, float]:
        """The family's textbook parameters, such as a triangle's corners `a`, `b` and `c`."""
        return FAMILIES[self.family].textbook(self.centre, self.width, self.shape)

    def __call__(self, value: float) -> float:
        u = (value - self.centre) / self.width
        return math.exp(FAMILIES[self.family].profile(u, self.shape)[0])

    def __str__(self) -> str:
        if self.label in FLAG:
            return self.label
        return f"{self.label} ({to_scale(self.centre, self.width)} ± {abs(self.width):.3g})"


@dataclasses.dataclass(frozen=True, repr=False)
class Rule:
    """If the `conditions` hold, then `target` is `intercept` plus each input times its slope."""

    conditions: dict[Hashable, FuzzySet]
    intercept: float
    slopes: dict[Hashable, float]
    target: str = "y"

    def __repr__(self) -> str:
        clauses = " and ".join(f"{name} is {fuzzy}" for name, fuzzy in self.conditions.items())
        terms = "".join(
            f" {'-' if slope < 0 else '+'} {abs(slope):.4g} * {name}"
            for name, slope in self.slopes.items()
            if slope
        )
        premise = f"if {clauses} then " if clauses else ""
        return f"{premise}{self.target} = {self.intercept:.4g}{terms}"


def to_scale(value: float, scale: float) -> str:
    """`value` with digits enough to show a hundredth of `scale`."""
    digits = 3 + max(0, math.ceil(math.log10(abs(value / scale) or 1.0)))
    return f"{value:.{min(digits, 17)}g}"


def recent_rows(fuzzy: Struct) -> Matrix:
    """The features of the window's rows, oldest first."""
    window = fuzzy.window
    ages = np.arange(window.count, 0, -1)
    table = window.rows[(window.next - ages) % len(window.rows), survey.INPUTS :]
    return np.where(ages[:, None] <= window.ages, table, np.nan)


def read_sets(
    fuzzy: Struct, names: Sequence[Hashable], family: str, named: Mapping[Hashable, Iterable[str]]
) -> dict[Hashable, list[FuzzySet]]:
    """The sets of each feature that the rules test."""
    rules, table = fuzzy.rules, recent_rows(fuzzy)
    n_rules, sets = sizes(rules)[2], {}
    for j, k in enumerate(np.flatnonzero(rules.scales[1:]).tolist() if rules.n_rules else ()):
        if rules.roles[j] == IGNORED:
            continue
        n_sets = count_sets(rules, j, n_rules)
        mean, scale, places = rules.means[1 + k], rules.scales[1 + k], rules.centres[j, :n_sets]
        is_flag = (np.isin(table[:, k], (0, 1)) | np.isnan(table[:, k])).all()
        if rules.roles[j] == NAMED:
            labels = list(named[names[k]])
        elif is_flag:
            labels = [FLAG[int(mean + scale * place > 0.5)] for place in places]
        elif rules.n_mfs:
            words = WORDS.get(n_sets) or [f"level {s + 1}" for s in range(n_sets)]
            labels = [words[rank] for rank in places.argsort().argsort()]
        else:
            labels = [WORDS[5][bisect.bisect(BORDERS, place)] for place in places]
        numbers = (
            mean + scale * places,
            scale / rules.sharpness[j, :n_sets],
            rules.shapes[j, :n_sets],
        )
        sets[names[k]] = [
            FuzzySet(label, family, *values)
            for label, values in zip(labels, np.transpose(numbers).tolist(), strict=True)
        ]
    return sets


def read_rules(
    rules: Struct, sets: dict[Hashable, list[FuzzySet]], line: Rule, share: float
) -> list[Rule]:
    """Each rule, with that `share` of its consequent, and `line` added."""
    names = list(line.slopes)
    n, m, n_rules = sizes(rules)
    if n_rules == 0:
        return [line]
    inputs, tested = np.flatnonzero(rules.scales[1:]), np.flatnonzero(rules.roles[:n] != IGNORED)
    choices = np.array([[set_of(rules, j, r) for r in range(n_rules)] for j in tested.tolist()])
    origins, spans = (a[tested[:, None], choices] for a in (rules.origins, rules.spans))
    shared = rules.weights[: 1 + n]
    deviations = rules.weights[1 + n :][: (1 + m) * n_rules].reshape(1 + m, n_rules)

    # From each rule's frame to standard units, and from those to the data's.
    own = deviations[1:] / spans
    slopes = np.zeros((n_rules, len(names)))
    slopes[:, inputs] = shared[1:]
    slopes[:, inputs[tested]] += own.T
    slopes[:, inputs] *= rules.scales[0] / rules.scales[1 + inputs]
    at_means = rules.means[0] + rules.scales[0] * (shared[0] + deviations[0] - sum(own * origins))
    intercepts = at_means - slopes @ rules.means[1:]

    slopes = share * slopes + np.array([*line.slopes.values()])
    intercepts = share * intercepts + line.intercept
    return [
        Rule(
            {name: sets[name][s] for name, s in zip(sets, choices[:, r], strict=True)},
            float(intercepts[r]),
            dict(zip(names, slopes[r].tolist(), strict=True)),
            line.target,
        )
        for r in range(n_rules)
    ]


def curves(sets: list[FuzzySet], points: int, common: bool) -> tuple[Vector, dict[str, Vector]]:
    """Values across all of `sets`, and each set's degree there. A set is `common`, or a rule's."""
    low = min(fuzzy.centre - abs(fuzzy.width) for fuzzy in sets)
    high = max(fuzzy.centre + abs(fuzzy.width) for fuzzy in sets)
    values = np.linspace(low, high, points)
    labels = [fuzzy.label if common else f"rule {r}: {fuzzy.label}" for r, fuzzy in enumerate(sets)]
    degrees = (np.array([fuzzy(value) for value in values.tolist()]) for fuzzy in sets)
    return values, dict(zip(labels, degrees, strict=True))


def explain(rules: Struct, readable: list[Rule], scale: float, prediction: float) -> str:
    """A table of the rules that fired in the prediction just made. `scale` is their unit."""
    strengths, deviations = rules.strengths[: len(readable)], rules.outputs[: len(readable)]
    outputs = prediction + scale * (deviations - strengths @ deviations)
    added, faint = strengths * outputs, strengths < FIRED
    lines = [f"{'Rule':>6} {'Strength':>9} {'Output':>13} {'Adds':>13}"]
    lines += [
        f"{r:>6} {strengths[r]:>9.1%} {outputs[r]:>13.6g} {added[r]:>13.6g}  {readable[r]}"
        for r in np.argsort(-strengths, kind="stable")
        if not faint[r]
    ]
    if faint.any():
        lines.append(f"others {strengths[faint].sum():>9.1%} {'':>13} {added[faint].sum():>13.6g}")
    return "\n".join([*lines, f"Prediction: {prediction:.6g}"])
