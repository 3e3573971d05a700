"""A few plain rules that approximate a model's predictions: a small tree, with a line in each leaf.

A fuzzy rule is fitted only as part of an average, so its own line may lie far from the data. Each
of these rules is fitted to the predictions for the rows that it covers, and so holds by itself.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from streamts.kernels.learners.anfis.survey import ROUNDING
from streamts.kernels.runtime.layout import Ints, Matrix, Vector
from streamts.regression.anfis.reading import Rule, to_scale

MAX_RULES = 64
MOST_FEATURES = 12  # that the rules may name
CUTS = 32  # tried for each feature
FEWEST_ROWS = 8  # in a rule
SLIGHT = 1e-3  # a share of the predictions' variance that is worth no rule and no term

Predict = Callable[[Matrix], Matrix]


@dataclasses.dataclass(frozen=True)
class _Leaf:
    rows: Ints
    bounds: dict[int, tuple[float, float]]  # for each column, values above one and up to the other


def describe(
    table: Matrix,
    names: Sequence[Hashable],
    predict: Predict,
    n_rules: int,
    classes: Sequence[object] = (),
) -> str:
    """`predict` gives a column for the target, or one for each of `classes`."""
    if not len(table):
        return "The model has learned nothing yet."
    tree = _Tree(table, predict, sloped=not classes)
    lines, left = [], 0.0
    for leaf in tree.grow(n_rules):
        weights, squares = tree.fit(leaf)
        left += squares
        if classes:
            best = int(weights[0].argmax())
            outcome = f"{classes[best]}, with probability {weights[0, best]:.2f}"
        else:
            slopes = dict(zip([names[k] for k in tree.columns], weights[1:, 0], strict=True))
            outcome = str(Rule({}, weights[0, 0], slopes))
        premise = " and ".join(
            _condition(names[tree.columns[j]], tree.X[:, j], *ends)
            for j, ends in leaf.bounds.items()
        )
        share = f"({len(leaf.rows) / len(table):.0%} of rows)"
        lines.append(f"if {premise} then {outcome}  {share}" if premise else outcome)
    explained = 1.0 - left / tree.total if tree.total else 1.0
    subject = f"These {len(lines)} rules explain" if len(lines) > 1 else "This rule explains"
    lines.append(
        f"{subject} {explained:.1%} of the variance of the model's predictions "
        f"for its last {len(table):,} rows."
    )
    return "\n".join(lines)


def _condition(name: Hashable, values: Vector, low: float, high: float) -> str:
    inside = np.unique(values[(low < values) & (values <= high)])
    if len(inside) == 1:
        return f"{name} is {inside[0]:.15g}"
    if low == -math.inf:
        return f"{name} <= {high:.15g}"
    return f"{name} > {low:.15g}" if high == math.inf else f"{low:.15g} < {name} <= {high:.15g}"


class _Tree:
    def __init__(self, table: Matrix, predict: Predict, sloped: bool) -> None:
        known = ~np.isnan(table)
        means = np.nansum(table, axis=0) / np.maximum(known.sum(axis=0), 1)
        table = np.where(known, table, means)  # rules speak of rows that have every value
        self.Y, self._sloped = predict(table), sloped
        deviations = self.Y - self.Y.mean(axis=0)
        self.total = float(max(np.sum(deviations**2), np.sum((100 * ROUNDING * self.Y) ** 2)))
        self.columns = _influential(table, self.Y, predict)
        self.X = table[:, self.columns]

    def grow(self, n_rules: int) -> list[_Leaf]:
        """Split whichever leaf gains most, until there are enough or none gains."""
        leaves = [_Leaf(np.arange(len(self.X)), {})]
        splits = [self._split(leaves[0])]
        while len(leaves) < n_rules:
            i = int(np.argmax([gain for gain, _ in splits]))
            gain, halves = splits[i]
            if gain <= SLIGHT * self.total:
                break
            leaves[i : i + 1], splits[i : i + 1] = halves, map(self._split, halves)
        return leaves

    def _design(self, rows: Ints) -> tuple[Matrix, Vector, Vector]:
        """A constant and the standardised features, with their means and scales."""
        X = self.X[rows, : self.X.shape[1] * self._sloped]
        means, scales = X.mean(axis=0), np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), math.inf)
        return np.column_stack([np.ones(len(X)), (X - means) / scales]), means, scales

    def _split(self, leaf: _Leaf) -> tuple[float, list[_Leaf]]:
        """The best two halves, and the squared error that they save."""
        A, Y = self._design(leaf.rows)[0], self.Y[leaf.rows] - self.Y[leaf.rows].mean(axis=0)
        fewest, best, halves = max(FEWEST_ROWS, 2 * A.shape[1]), 0.0, []
        whole = _explained(A, Y)
        for j, values in enumerate(self.X[leaf.rows].T):
            ordered = np.sort(values)
            places = np.linspace(fewest, len(values) - fewest, CUTS * (len(values) > 2 * fewest))
            for cut in {
                float(to_scale(v, 10 * values.std() or 1)) for v in ordered[places.astype(int)]
            }:
                below = values <= cut
                if not fewest <= below.sum() <= len(values) - fewest:
                    continue
                gain = _explained(A[below], Y[below]) + _explained(A[~below], Y[~below]) - whole
                if gain > best:
                    low, high = leaf.bounds.get(j, (-math.inf, math.inf))
                    best, halves = (
                        gain,
                        [
                            _Leaf(leaf.rows[below], leaf.bounds | {j: (low, cut)}),
                            _Leaf(leaf.rows[~below], leaf.bounds | {j: (cut, high)}),
                        ],
                    )
        return best, halves

    def fit(self, leaf: _Leaf) -> tuple[Matrix, float]:
        """The intercept and slopes, without terms that add little, and the squared error."""
        (A, means, scales), Y = self._design(leaf.rows), self.Y[leaf.rows]
        centred, kept = Y - Y.mean(axis=0), [0]
        while len(kept) < A.shape[1]:
            gains = [_explained(A[:, [*kept, j]], centred) for j in range(A.shape[1])]
            if max(gains) - gains[0] <= SLIGHT * self.total * len(Y) / len(self.Y):
                break
            kept.append(int(np.argmax(gains)))
        weights = np.zeros((A.shape[1], Y.shape[1]))
        weights[kept] = np.linalg.lstsq(A[:, kept], Y)[0]
        squares = float(np.sum((Y - A @ weights) ** 2))
        weights[1:] /= scales[:, None]
        weights[0] -= means @ weights[1:]
        return weights, squares


def _explained(A: Matrix, Y: Matrix) -> float:
    """The sum of squares of the least-squares fit."""
    sums = A.T @ Y
    return float(np.sum(sums * np.linalg.solve(A.T @ A + 1e-6 * np.eye(A.shape[1]), sums)))


def _influential(table: Matrix, Y: Matrix, predict: Predict) -> list[int]:
    """The columns that vary, or of many, those whose values move the predictions most."""
    columns = np.flatnonzero(np.ptp(table, axis=0) > 0).tolist()
    if len(columns) <= MOST_FEATURES:
        return columns
    step = max(len(table) // 128, 1)

    def influence(k: int) -> float:
        mixed = table[::step].copy()
        mixed[:, k] = np.random.default_rng(0).permutation(mixed[:, k])
        return float(np.sum((predict(mixed) - Y[::step]) ** 2))

    return sorted(sorted(columns, key=influence)[-MOST_FEATURES:])
