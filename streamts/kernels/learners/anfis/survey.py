"""Measures a table of rows and standardises it, in stages.

A table's columns are a weight, the target, then the features. NaN is an unknown feature. A
classifier's target is the number of a class.
"""

from __future__ import annotations

import math

from streamts.kernels.learners.anfis import algebra
from streamts.kernels.learners.anfis.rules import standardise
from streamts.kernels.running import clip, fill
from streamts.kernels.runtime.compiler import kernel, rare_kernel
from streamts.kernels.runtime.layout import Matrix, Struct, Vector

WEIGHT, TARGET, INPUTS = 0, 1, 2
TAIL = 50  # one value in this many, at each end, is left out of a column's usual range
FENCE = 3.0  # times the usual range, beyond which a value may be a glitch
MOVE = 0.5  # in standard deviations: a smaller change of mean or spread is not a move
ROUNDING = 1e-14  # relative spread below which a column is constant
WIDEST = 6.0  # scales that a feature may span: a rare flag has a tiny standard deviation
WITNESSES = 3  # like rows that vouch for an extreme target, and such targets that move a fence
BURST, REACH = 16, 1_024  # how many rows apart a witness must be, and may be


@rare_kernel
def fence(rules: Struct, table: Matrix, spare: Vector, k: int) -> tuple[bool, int]:
    """Set the fences of column `k`, where the target is 0."""
    k, count, cost = min(k, len(rules.means) - 1), 0, 0
    for t in range(len(table)):
        spare[count] = table[t, TARGET + k]
        cost += 200 * (abs(spare[count]) > 0.0)  # features that are yet to appear delay nothing
        count += spare[count] == spare[count]
    low = high = 0.0
    if count and (k or not rules.n_classes):
        tail = min(1 + count // TAIL, (count - 1) // 2)
        low = algebra.select(spare[:count], tail)
        high = algebra.select(spare[:count], count - 1 - tail)
    rules.fences[k, 0] = low - FENCE * (high - low)
    rules.fences[k, 1] = high + FENCE * (high - low)
    return k == len(rules.means) - 1, cost


@rare_kernel
def vouch(rules: Struct, table: Matrix, vouched: Vector, t: int) -> tuple[bool, int]:
    """Mark row `t` if its target is an extreme that recurs at like inputs: that is no glitch."""
    t = min(t, len(table) - 1)
    extreme = is_beyond(rules, 0, table[t, TARGET])
    vouched[t] = extreme and _is_vouched_for(rules, table, t)
    return t == len(table) - 1, 200 + 400 * extreme * min(len(table), 2 * REACH)


@rare_kernel
def exclude(rules: Struct, table: Matrix, vouched: Vector, plausible: Vector) -> tuple[bool, int]:
    """Widen the target's fences to the marked rows and to its `plausible` range, if it has one.

    Then take the weight off rows beyond any fence. A classifier keeps such values if they
    recur, since they may be what marks a rare class, and moves them to the fence.
    """
    low = high = (rules.fences[0, 0] + rules.fences[0, 1]) / 2.0
    count = 0
    for t in range(len(table)):
        if vouched[t]:
            low, high, count = min(low, table[t, TARGET]), max(high, table[t, TARGET]), count + 1
    if count >= WITNESSES:
        low, high = low - FENCE * (high - low), high + FENCE * (high - low)
        for t in range(len(table)):
            if is_beyond(rules, 0, table[t, TARGET]) and low <= table[t, TARGET] <= high:
                table[t, WEIGHT] = 1.0  # its wild error had counted against it
        rules.fences[0, 0], rules.fences[0, 1] = low, high
    if plausible[0] < plausible[1] and rules.fences[0, 0] < rules.fences[0, 1]:
        rules.fences[0, 0] = min(rules.fences[0, 0], plausible[0])
        rules.fences[0, 1] = max(rules.fences[0, 1], plausible[1])
    for k in range(len(rules.means)):
        count = 0
        for t in range(len(table) if rules.n_classes else 0):
            count += is_beyond(rules, k, table[t, TARGET + k])
        for t in range(len(table)):
            value = table[t, TARGET + k]
            if is_beyond(rules, k, value) and count >= WITNESSES:
                table[t, TARGET + k] = clip(value, rules.fences[k, 0], rules.fences[k, 1])
            elif is_beyond(rules, k, value):
                table[t, WEIGHT] = 0.0
    return True, 200 * len(table)


@rare_kernel
def measure(draft: Struct, table: Matrix) -> tuple[bool, int]:
    """Set a column's mean and scale, and note whether it has moved since it was last measured."""
    rules = draft.rules
    k = min(draft.at, len(rules.means) - 1)
    (mean, scale), before = _moments(table, TARGET + k, WIDEST if k else math.inf), rules.scales[k]
    if k == 0 and rules.n_classes:
        mean, scale = 0.0, _class_scale(table, draft.pace.errors[: rules.n_classes])
    if scale > 0.0 or before > 0.0:
        spread = before / (1.0 + MOVE) < scale < (1.0 + MOVE) * before
        if abs(mean - rules.means[k]) > MOVE * before or not spread:
            draft.moved = 1
    rules.means[k], rules.scales[k] = mean, scale
    rules.n_inputs = min(rules.n_inputs + (scale > 0.0), k)
    return k == len(rules.means) - 1, 100 * len(table) * (scale > 0.0)


@kernel
def _is_vouched_for(rules: Struct, table: Matrix, t: int) -> bool:
    """Whether the rows whose inputs are nearest to row `t`'s have targets much like its own."""
    row, first, last = table[t], max(t - REACH, 0), min(t + REACH, len(table))
    nearest = math.inf
    for other in range(first, last):
        if not is_beyond(rules, 0, table[other, TARGET]):
            nearest = min(nearest, _distance(rules, row, table[other]))
    excess = abs(row[TARGET] - (rules.fences[0, 0] + rules.fences[0, 1]) / 2.0)
    count = 0
    for other in range(first, last):
        if abs(other - t) > BURST and abs(table[other, TARGET] - row[TARGET]) < 0.5 * excess:
            count += _distance(rules, row, table[other]) < nearest
    return count >= WITNESSES


@kernel
def _distance(rules: Struct, row: Vector, other: Vector) -> float:
    """Squared, in widths between the fences. An input with none is either usual or not."""
    total = 0.0
    for k in range(1, len(rules.means)):
        a, b, low, high = row[TARGET + k], other[TARGET + k], rules.fences[k, 0], rules.fences[k, 1]
        if is_beyond(rules, k, a):  # a glitch among lags would resemble its repeats
            return math.inf
        if a != a or b != b:
            total += (a == a) != (b == b)
        elif low < high:
            total += ((a - b) / (high - low)) ** 2
        else:
            total += (a == low) != (b == low)
    return total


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
def _moments(table: Matrix, column: int, widest: float) -> tuple[float, float]:
    """The mean and the scale over the rows that count (Welford's method)."""
    count = mean = squares = 0.0
    low, high = math.inf, -math.inf
    for t in range(len(table)):
        value = table[t, column]
        if table[t, WEIGHT] > 0.0 and value == value:
            count, low, high = count + 1.0, min(low, value), max(high, value)
            step = value - mean
            mean += step / count
            squares += step * (value - mean)
    scale = math.sqrt(squares / max(count, 1.0))
    return mean, max(scale, (high - low) / widest) if scale > ROUNDING * abs(mean) else 0.0


@kernel
def _class_scale(table: Matrix, counts: Vector) -> float:
    """The typical standard deviation of a class's 0s and 1s. Overwrites `counts`."""
    fill(counts, 0.0)
    for t in range(len(table)):
        for c in range(len(counts)):
            counts[c] += table[t, TARGET] == c
    return math.sqrt(max(1.0 - algebra.dot(counts, counts) / len(table) ** 2, 0.0) / len(counts))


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
            if not rules.n_classes:
                row[TARGET] = (row[TARGET] - rules.means[0]) / rules.scales[0]
            row[WEIGHT] *= noise / (noise + standardise(rules, row[INPUTS:], row[INPUTS:]))
            count, total = count + 1, total + row[WEIGHT]
    for t in range(count):
        table[t, WEIGHT] *= count / total
    return count
