"""Measures a table of rows, and standardises it.

A table's columns are a weight, the target, then the features. NaN is an unknown feature.
"""

from __future__ import annotations

import math

from streamts.kernels.anfis import algebra
from streamts.kernels.anfis.rules import standardise
from streamts.kernels.compiler import kernel, rare_kernel
from streamts.kernels.layout import Matrix, Struct, Vector

WEIGHT, TARGET, INPUTS = 0, 1, 2
TAIL = 50  # one value in this many, at each end, is left out of a column's usual range
FENCE = 3.0  # times the usual range, beyond which a value may be a glitch
MOVE = 0.5  # in standard deviations: a smaller change of mean or spread is not a move
ROUNDING = 1e-14  # relative spread below which a column is constant


@rare_kernel
def measure(rules: Struct, table: Matrix, spare: Vector) -> bool:
    """Set the fences, means and scales, and take the weight off rows beyond the fences.

    Return whether the data have moved since they were last measured.
    """
    for k in range(len(rules.means)):
        count = 0
        for t in range(len(table)):
            spare[count] = table[t, TARGET + k]
            count += spare[count] == spare[count]
        low = high = 0.0
        if count:
            tail = min(1 + count // TAIL, (count - 1) // 2)
            low = algebra.select(spare[:count], tail)
            high = algebra.select(spare[:count], count - 1 - tail)
        rules.fences[k, 0] = low - FENCE * (high - low)
        rules.fences[k, 1] = high + FENCE * (high - low)
        for t in range(len(table)):
            if is_beyond(rules, k, table[t, TARGET + k]):
                table[t, WEIGHT] = 0.0

    moved = False
    rules.n_inputs = 0
    for k in range(len(rules.means)):
        mean, scale = _moments(table, TARGET + k)
        before = rules.scales[k]
        if scale > 0.0 or before > 0.0:
            moved |= abs(mean - rules.means[k]) > MOVE * before
            moved |= not before / (1.0 + MOVE) < scale < (1.0 + MOVE) * before
        rules.means[k], rules.scales[k] = mean, scale
        rules.n_inputs += k > 0 and scale > 0.0
    return moved


@kernel
def is_beyond(rules: Struct, column: int, value: float) -> bool:
    """A column that hardly ever changes has no fences: its rare values may be what matters."""
    low, high = rules.fences[column, 0], rules.fences[column, 1]
    return low < high and (value < low or value > high)


@kernel
def is_novel(rules: Struct, column: int, value: float) -> bool:
    """Whether a column that was constant or absent has a new value."""
    change = abs(value - rules.means[column])
    return rules.scales[column] == 0.0 and change > 100.0 * ROUNDING * abs(value)


@kernel
def check_features(rules: Struct, x: Vector) -> tuple[bool, bool]:
    """Whether any feature is beyond its fences, and whether any is novel."""
    far = novel = False
    for k in range(len(x)):
        far |= is_beyond(rules, 1 + k, x[k])
        novel |= is_novel(rules, 1 + k, x[k])
    return far, novel


@kernel
def _moments(table: Matrix, column: int) -> tuple[float, float]:
    """The mean and the standard deviation over the rows that count (Welford's method)."""
    count = mean = squares = 0.0
    for t in range(len(table)):
        value = table[t, column]
        if table[t, WEIGHT] > 0.0 and value == value:
            count += 1.0
            step = value - mean
            mean += step / count
            squares += step * (value - mean)
    scale = math.sqrt(squares / max(count, 1.0))
    return mean, scale if scale > ROUNDING * abs(mean) else 0.0


@rare_kernel
def prepare(rules: Struct, table: Matrix) -> int:
    """Standardise `table` in place. Move the rows that count to its top, and return how many do.

    Each unknown input is taken to add its share of the target's variance to the noise. Weights
    come to a mean of one.
    """
    count, total, noise = 0, 0.0, rules.noise
    for t in range(len(table)):
        if table[t, WEIGHT] > 0.0:
            row = table[count]
            algebra.copy(table[t], row)
            row[TARGET] = (row[TARGET] - rules.means[0]) / rules.scales[0]
            row[WEIGHT] *= noise / (noise + standardise(rules, row[INPUTS:], row[INPUTS:]))
            count, total = count + 1, total + row[WEIGHT]
    for t in range(count):
        table[t, WEIGHT] *= count / total
    return count
