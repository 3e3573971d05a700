"""Places the fuzzy sets over a standardised table: on a grid, or where the rows lie."""

from __future__ import annotations

import math

from streamts.kernels.learners.anfis import algebra
from streamts.kernels.learners.anfis.rules import FARTHEST, LEAST_NOISE, move_sets
from streamts.kernels.learners.anfis.survey import INPUTS, prepare
from streamts.kernels.running import clip
from streamts.kernels.runtime.compiler import kernel, kernel_with, rare_kernel
from streamts.kernels.runtime.layout import Matrix, Struct, Vector

ROWS_PER_RULE = 8
LLOYD_STEPS = 4
WIDTH = 2.0  # in gaps between rules, for each unit of overlap
CLOSEST = 0.05  # in standard deviations: rows nearer than this to a rule need no other
TIE = 1.0 + 1e-6  # nearly equal distances go to the first, whatever rounding makes of them


@rare_kernel
def place(rules: Struct, table: Matrix, spare: Vector, noise: float) -> int:
    """Standardise a measured table, and start a rule base on it. Return how many rows count.

    `noise` is a first guess, in the target's unit. If nothing varies there are no rules or rows.
    """
    rules.n_rules = 0
    if rules.n_inputs == 0 or rules.scales[0] == 0.0:
        return 0
    rules.noise = clip(noise / rules.scales[0] ** 2, LEAST_NOISE, 1.0)
    rules.n_rows = len(table)
    table = table[: prepare(rules, table)]
    for j in range(rules.n_inputs):
        low = high = 0.0
        for t in range(len(table)):
            value = _known(table[t, INPUTS + j])
            low, high = min(low, value), max(high, value)
        low, high = low - rules.margin * (high - low), high + rules.margin * (high - low)
        rules.box[j, 0], rules.box[j, 1] = (-FARTHEST, FARTHEST) if rules.n_mfs else (low, high)
        _space_evenly(rules, j, low, high)
    if rules.n_mfs:
        rules.n_rules = rules.limits[rules.n_inputs]
    else:
        _scatter(rules, table, spare)
        for _ in range(LLOYD_STEPS):
            _recentre(rules, table)
        _set_widths(rules)
    algebra.fill(rules.weights, 0.0)
    move_sets(rules)
    return len(table)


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
def _known(value: float) -> float:
    return value if value == value else 0.0


@kernel
def _scatter(rules: Struct, table: Matrix, gaps: Vector) -> None:
    """Put each rule on the row that is farthest from the rules before it."""
    wanted = min(rules.limits[rules.n_inputs], max(len(table) // ROWS_PER_RULE, 1))
    chosen = len(table) - 1
    for r in range(wanted):
        rules.n_rules = r + 1
        for j in range(rules.n_inputs):
            rules.origins[j, r] = _known(table[chosen, INPUTS + j])
        widest = 0.0
        for t in range(len(table)):
            square = 0.0
            for j in range(rules.n_inputs):
                square += _known(table[t, INPUTS + j] - rules.origins[j, r]) ** 2
            gaps[t] = min(gaps[t], square) if r else square
            if gaps[t] > TIE * widest:
                widest, chosen = gaps[t], t
        if widest < CLOSEST * CLOSEST:
            break


@kernel_with()
def _nearest(rules: Struct, z: Vector, skip: int) -> tuple[int, float]:
    """The rule nearest to `z` other than `skip`, and its squared distance."""
    squares = rules.strengths[: rules.n_rules]
    algebra.fill(squares, 0.0)
    for j in range(rules.n_inputs):
        value, origins = z[j], rules.origins[j]
        for r in range(len(squares) if value == value else 0):
            squares[r] += (value - origins[r]) ** 2
    best, least = 0, math.inf
    for r in range(len(squares)):
        if squares[r] * TIE < least and r != skip:
            best, least = r, squares[r]
    return best, least


@kernel
def _recentre(rules: Struct, table: Matrix) -> None:
    """One step of k-means: move each rule to the mean of the rows nearest to it."""
    sums, counts = rules.local, rules.outputs
    algebra.fill(counts, 0.0)
    for j in range(rules.n_inputs):
        algebra.fill(sums[j], 0.0)
    for t in range(len(table)):
        r, _ = _nearest(rules, table[t, INPUTS:], -1)
        counts[r] += 1.0
        for j in range(rules.n_inputs):
            sums[j, r] += _known(table[t, INPUTS + j] - rules.origins[j, r])
    for j in range(rules.n_inputs):
        for r in range(rules.n_rules):
            rules.origins[j, r] += sums[j, r] / max(counts[r], 1.0)


@kernel
def _set_widths(rules: Struct) -> None:
    """Scale a rule's sets to the gap to its neighbour, averaged with the median of those gaps."""
    gaps = rules.outputs[: rules.n_rules]
    for r in range(len(gaps)):
        for j in range(rules.n_inputs):
            rules.z[j] = rules.origins[j, r]
        gaps[r] = math.sqrt(_nearest(rules, rules.z, r)[1]) if len(gaps) > 1 else 2.0
        rules.per_set[r] = gaps[r]
    gap = algebra.select(gaps, len(gaps) // 2)
    for j in range(rules.n_inputs):
        for r in range(len(gaps)):
            width = WIDTH * rules.overlap * max(math.sqrt(gap * rules.per_set[r]), CLOSEST)
            rules.spans[j, r] = width if rules.origins[j, r] < CLOSEST else -width
