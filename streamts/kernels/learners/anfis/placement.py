"""Places the fuzzy sets over a standardised table, in stages: on a grid, or where the rows lie.

Distances count each input by its relevance.
"""

from __future__ import annotations

import math

from streamts.kernels.learners.anfis import algebra, vocabulary
from streamts.kernels.learners.anfis.rules import (
    FARTHEST,
    IGNORED,
    NAMED,
    TESTED,
    count_sets,
    most_rules,
    sizes,
)
from streamts.kernels.learners.anfis.survey import INPUTS
from streamts.kernels.running import fill
from streamts.kernels.runtime.compiler import kernel, kernel_with, rare_kernel
from streamts.kernels.runtime.layout import Matrix, Struct, Vector

ROWS_PER_RULE = 8
LLOYD_STEPS = 4
SCOUT, SMALLEST_SCOUT = 0.35, 8  # its share of the rules, and their least number
WIDTH = 1.8  # in gaps between rules, for each unit of overlap
CLOSEST = 0.05  # in standard deviations: rows nearer than this to a rule need no other
TIE = 1.0 + 1e-6  # nearly equal distances go to the first, whatever rounding makes of them


@rare_kernel
def frame(draft: Struct, table: Matrix) -> tuple[bool, int]:
    """Give each input its box and its role, and the sets that do not depend on the rules."""
    rules, relevance, j = draft.rules, draft.relevance.of, 0
    for k in range(len(relevance)):
        if not rules.scales[1 + k] > 0.0:
            continue
        low = high = 0.0
        for t in range(len(table)):
            value = _known(table[t, INPUTS + j])
            low, high = min(low, value), max(high, value)
        low, high = low - rules.margin * (high - low), high + rules.margin * (high - low)
        rules.box[j, 0], rules.box[j, 1] = (-FARTHEST, FARTHEST) if rules.n_mfs else (low, high)
        rules.counts[j] = vocabulary.lend(draft.vocabulary, rules, k, j)
        if rules.counts[j]:
            rules.roles[j], relevance[j] = NAMED, 1.0
        else:
            rules.roles[j] = TESTED if relevance[j] > 0.0 else IGNORED
            _space_evenly(rules, j, low, high)
        j += 1
    rules.n_rules = _fill_grid(rules) if rules.n_mfs else 0
    return True, 20 * len(table) * j


@kernel
def _space_evenly(rules: Struct, j: int, low: float, high: float) -> None:
    """Put a grid's sets for input `j` from `low` to `high`."""
    gaps = max(rules.n_mfs - 1, 1)
    width = rules.overlap * (high - low) / gaps
    for s in range(rules.n_mfs):
        position = s / gaps if rules.n_mfs > 1 else 0.5
        rules.origins[j, s] = low + (high - low) * position
        rules.spans[j, s] = width if position <= 0.5 else -width


@kernel
def _fill_grid(rules: Struct) -> int:
    """Give a rule to each combination of sets, and return how many that makes."""
    n_rules = 1
    for j in range(rules.n_inputs):
        count = count_sets(rules, j, 0)
        for r in range(rules.picks.shape[1]):
            rules.counts[j], rules.picks[j, r] = count, r // n_rules % count
        n_rules = min(n_rules * count, len(rules.outputs))
    return n_rules


@kernel
def _known(value: float) -> float:
    return value if value == value else 0.0


@kernel
def _pick(rules: Struct, j: int, value: float) -> int:
    """The named set that `value` belongs to most."""
    best, least = 0, math.inf
    for s in range(count_sets(rules, j, 0)):
        distance = abs((value - rules.origins[j, s]) / rules.spans[j, s])
        if distance < least:
            best, least = s, distance
    return best


@kernel
def _place(rules: Struct, j: int, value: float) -> float:
    """Where a row lies along input `j`. Rows that one named set describes lie together."""
    if rules.roles[j] == NAMED and value == value:
        return rules.origins[j, _pick(rules, j, value)]
    return value


@kernel
def _points(draft: Struct) -> tuple[Matrix, Matrix]:
    """Each rule's place, and sums over its rows, with their count last. They borrow the matrix."""
    n, m, _ = sizes(draft.rules)
    most = most_rules(draft.rules, m)
    both = draft.covariance[: (2 * n + 1) * most].reshape(2 * n + 1, most)
    return both[:n], both[n:]


@rare_kernel
def scatter(draft: Struct, table: Matrix, gaps: Vector, scouting: bool) -> tuple[bool, int]:
    """Put one more rule on the row that is farthest from the rules before it."""
    rules, relevance, points = draft.rules, draft.relevance.of, _points(draft)[0]
    wanted = min(points.shape[1], max(len(table) // ROWS_PER_RULE, 1))
    wanted = max(int(wanted * SCOUT), min(wanted, SMALLEST_SCOUT)) if scouting else wanted
    r, chosen, widest = min(draft.at, wanted - 1), len(table) - 1, 0.0
    for t in range(len(table) if r else 0):
        if gaps[t] > TIE * widest:
            widest, chosen = gaps[t], t
    if r and widest < CLOSEST * CLOSEST:
        return True, 0
    rules.n_rules = r + 1
    for j in range(len(points)):
        points[j, r] = _place(rules, j, _known(table[chosen, INPUTS + j]))
    for t in range(len(table)):
        square = 0.0
        for j in range(len(points)):
            gap = _known(_place(rules, j, table[t, INPUTS + j]) - points[j, r])
            square += (relevance[j] * gap) ** 2
        gaps[t] = min(gaps[t], square) if r else square
    return r + 1 >= wanted, 20 * len(table) * len(points)


@kernel_with()
def _nearest(draft: Struct, points: Matrix, z: Vector, skip: int) -> tuple[int, float]:
    """The rule nearest to `z` other than `skip`, and its squared distance."""
    squares = draft.rules.strengths[: min(draft.rules.n_rules, points.shape[1])]
    fill(squares, 0.0)
    for j in range(len(points)):
        value, places = _place(draft.rules, j, z[j]), points[j]
        relevance = draft.relevance.of[j]
        for r in range(len(squares) if value == value and relevance else 0):
            squares[r] += (relevance * (value - places[r])) ** 2
    best, least = 0, math.inf
    for r in range(len(squares)):
        if squares[r] * TIE < least and r != skip:
            best, least = r, squares[r]
    return best, least


@rare_kernel
def recentre(draft: Struct, table: Matrix) -> tuple[bool, int]:
    """One row of k-means, which moves each rule to the mean of the rows nearest to it."""
    (points, sums), t = _points(draft), draft.at % len(table)
    n, n_rules = points.shape
    for j in range(n + 1 if t == 0 else 0):
        fill(sums[j], 0.0)
    r, _ = _nearest(draft, points, table[t, INPUTS:], -1)
    sums[n, r] += 1.0
    for j in range(n):
        if draft.rules.roles[j] != NAMED:
            sums[j, r] += _known(table[t, INPUTS + j] - points[j, r])
        for other in range(n_rules if t == len(table) - 1 else 0):
            points[j, other] += sums[j, other] / max(sums[n, other], 1.0)
    return draft.at + 1 >= LLOYD_STEPS * len(table), (4 * n + 10) * n_rules + 500


@rare_kernel
def set_widths(draft: Struct) -> tuple[bool, int]:
    """Scale a rule's sets to the gap to its neighbour, averaged with the median of those gaps."""
    rules, points = draft.rules, _points(draft)[0]
    n, _, n_rules = sizes(rules)
    gaps = rules.outputs[: max(n_rules, 1)]
    for r in range(len(gaps)):
        for j in range(n):
            rules.z[j] = points[j, r]
        gaps[r] = math.sqrt(_nearest(draft, points, rules.z, r)[1]) if len(gaps) > 1 else 2.0
        rules.per_set[r] = gaps[r]
    gap = algebra.select(gaps, len(gaps) // 2)
    for j in range(n):
        for r in range(len(gaps)):
            if rules.roles[j] == TESTED:
                width = WIDTH * rules.overlap * max(math.sqrt(gap * rules.per_set[r]), CLOSEST)
                width /= draft.relevance.of[j]
                rules.origins[j, r] = points[j, r]
                rules.spans[j, r] = width if points[j, r] < CLOSEST else -width
            elif r < rules.picks.shape[1]:
                rules.picks[j, r] = _pick(rules, j, points[j, r])
    return True, (4 * n + 10) * n_rules * n_rules


@rare_kernel
def settle(rules: Struct) -> None:
    """Start the placed rules with weights of zero."""
    n, _, n_rules = sizes(rules)
    fill(rules.weights, 0.0)
    fill(rules.heads, 0.0)
    for j in range(n):
        for s in range(count_sets(rules, j, n_rules) if rules.roles[j] != IGNORED else 0):
            rules.centres[j, s], rules.shapes[j, s] = rules.origins[j, s], 0.0
            rules.sharpness[j, s] = 1.0 / rules.spans[j, s]
