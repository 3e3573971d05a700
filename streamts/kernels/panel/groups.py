"""A group of keys as one series, and how its keys have moved together.

A group's *index* is the sum of the keys that reported, over the sum of their shares:

    index[t] = sum(y[i, t]) / sum(share[i])        share[i] = faded(y[i]) / faded(index)

So it does not jump when a key joins, leaves or misses a step. It begins at the mean of its keys.
A key belongs to one group of each *grouping*. `members` lists those, key by key.
"""

from __future__ import annotations

import math

from streamts.kernels.panel import journal
from streamts.kernels.panel.journal import NEVER, count_to, step_at
from streamts.kernels.panel.phase import width_of
from streamts.kernels.running import clip, fill
from streamts.kernels.runtime.compiler import bulk_entry, kernel, kernel_with
from streamts.kernels.runtime.layout import Cube, Ints, Matrix, Plan, Struct, Vector
from streamts.kernels.runtime.structs import view

FADE = 0.9  # what each step leaves of a level or a share
MEMORY = 0.99  # and of the evidence for borrowing
QUORUM = 0.2  # the part of a group that has to report, for its step to count
STEEPEST = 30.0  # the most that a shape or the features may multiply a level by
FAR = 8.0  # times a key's other values or shares, beyond which a lone one is a glitch
RIDGE = 0.002
TINY = 1e-300

# A key's running figures. CLEAN is its latest value without the features' effect, and PEAK the
# size of its largest. RISES and FALLS count those from one value to the next.
WEIGHT, LEVEL, LOG_LEVEL, COUNT, CLEAN, AGE, LAST, PEAK, LOWEST, HIGHEST, RISES, FALLS = range(12)
# A group's. Those before FULLEST are of one step. CROWD keys reported at the step before.
N_HERE, LEAPS, SUM, SIZE, KNOWN_SUM, KNOWN_SIZE, SHARES, NOW, BEFORE, FULLEST, CROWD = range(11)


@kernel_with()
def read_steps(line: Struct, last: int, width: int, out: Matrix) -> None:
    """A key's value and features at the steps up to the position `last`, from its journal."""
    first = (last - int(line.offset) + width // 2) // width - len(out) + 1.0
    i = max(count_to(line, first - 1.0), line.strays)
    has_begun = i > line.strays or NEVER < line.settled < first
    for t in range(len(out)):
        if i < line.length and step_at(line, i) == first + t:
            journal.read(line, i)
            for k in range(out.shape[1]):
                out[t, k] = line.values[k]
            i, has_begun = i + 1, True
        else:
            fill(out[t], math.nan)
            out[t, 0] = line.absent if has_begun else math.nan


@bulk_entry
def read_window(
    plan: Plan, states: Matrix, start: int, rows: Ints, last: int, width: int, out: Cube
) -> None:
    for j in range(len(rows)):
        read_steps(view(plan, states[rows[j]][start:]), last, width, out[j])


@bulk_entry
def find_closed(
    plan: Plan, states: Matrix, start: int, rows: Ints, last: int, patience: int, out: Ints
) -> None:
    """Note the keys whose silence up to `last` is longer than `patience`, and than any before."""
    for j in range(len(rows)):
        line = view(plan, states[rows[j]][start:])
        step, longest = (last - line.offset) / width_of(line, line.style), float(patience)
        n = count_to(line, step + 0.5)
        silence = step - step_at(line, n - 1) if n == line.length > 0 else 0.0
        for i in range(line.strays + 1, n if silence > longest else 0):
            longest = max(longest, step_at(line, i) - step_at(line, i - 1))
        out[j] = silence > longest + 0.5


@kernel_with()
def _descend(products: Matrix, slopes: Vector, lowest: float, sweeps: int) -> None:
    """Move `slopes` toward least squares. The target is the last of the terms of `products`."""
    n = len(slopes)
    for _ in range(sweeps):
        for k in range(n):
            rest = products[k, n]
            for j in range(n):
                rest -= products[k, j] * slopes[j] if j != k else 0.0
            ridge = RIDGE * (products[n, n] if lowest == 0.0 else products[k, k])
            slopes[k] = max(rest / (products[k, k] + ridge + TINY), lowest)


@bulk_entry
def regress(products: Cube, lowest: float, slopes: Matrix) -> None:
    for i in range(len(slopes) if slopes.shape[1] else 0):
        _descend(products[i], slopes[i], lowest, 30)


@kernel_with()
def _add_products(products: Matrix, terms: Vector, fade: float) -> None:
    for j in range(len(products)):
        for k in range(len(products)):
            products[j, k] = fade * products[j, k] + terms[j] * terms[k]


@kernel_with()
def lift(x: Vector, usual: Vector, effects: Vector) -> float:
    """What the features multiply a value by. One that is unknown has its usual value."""
    total = 0.0
    for k in range(len(effects)):
        total += effects[k] * (x[k] - usual[k]) if x[k] == x[k] and usual[k] == usual[k] else 0.0
    return clip(math.exp(total), 1.0 / STEEPEST, STEEPEST) if total else 1.0


@kernel
def _leaps(y: float, key: Vector) -> bool:
    return abs(y) > FAR * key[PEAK] > 0.0


@kernel
def _is_glitch(y: float, key: Vector, own: Ints, groups: Matrix) -> bool:
    """Whether a value leaps far past all before it, while few of its groups' keys do."""
    is_alone = _leaps(y, key)
    for g in own:
        is_alone = is_alone and groups[g, LEAPS] < max(QUORUM * groups[g, CROWD], 2.0)
    return is_alone


@kernel
def _note(y: float, key: Vector) -> None:
    if key[AGE]:
        key[RISES] += y > key[LAST]
        key[FALLS] += y < key[LAST]
    key[AGE], key[LAST], key[PEAK] = key[AGE] + 1.0, y, max(key[PEAK], abs(y))
    key[LOWEST], key[HIGHEST] = min(key[LOWEST], y), max(key[HIGHEST], y)


@kernel
def _follow_features(step: Vector, key: Vector, means: Matrix, terms: Vector) -> None:
    """Put in `terms` how far each feature, and the value's logarithm, are from their levels."""
    n, rate = len(step) - 1, 1.0 / (FADE * key[WEIGHT] + 1.0)
    for k in range(n):
        x, usual, recent = step[1 + k], means[0], means[1]
        if usual[k] != usual[k]:
            usual[k] = recent[k] = x
        terms[k] = x - recent[k] if x == x else 0.0
        recent[k] += rate * terms[k]
        usual[k] += (x - usual[k]) * max(1.0 / (key[COUNT] + 1.0), 1.0 - MEMORY) if x == x else 0.0
    logarithm = math.log(max(step[0], 0.0) + 0.05 * (key[LEVEL] or abs(step[0])) + TINY)
    if key[LEVEL] == 0.0:
        key[LOG_LEVEL] = logarithm
    terms[n] = logarithm - key[LOG_LEVEL]
    key[LOG_LEVEL] += rate * terms[n]
    terms[n] = clip(terms[n], -math.log(STEEPEST), math.log(STEEPEST))


@kernel
def _report(key: Vector, share: Vector, group: Vector) -> None:
    y = key[CLEAN]
    group[N_HERE] += 1.0
    group[SUM] += y
    group[SIZE] += abs(y)
    if share[1] > 0.0:
        group[KNOWN_SUM] += y
        group[KNOWN_SIZE] += abs(y)
        group[SHARES] += share[0] / share[1]
    if key[WEIGHT]:
        group[NOW] += max(y, 0.0)
        group[BEFORE] += key[LEVEL]


@kernel
def _close(group: Vector) -> float:
    """Return the index, and leave in SIZE that of the absolute values, which the shares follow."""
    group[FULLEST], group[CROWD] = max(FADE * group[FULLEST], group[SHARES]), group[N_HERE]
    if not group[N_HERE] or group[SHARES] < QUORUM * group[FULLEST]:
        group[SIZE] = math.nan
        return math.nan
    if group[SHARES] == 0.0:
        group[SIZE] /= group[N_HERE]
        return group[SUM] / group[N_HERE]
    group[SIZE] = group[KNOWN_SIZE] / group[SHARES]
    return group[KNOWN_SUM] / group[SHARES]


@kernel
def _compare(key: Vector, own: Ints, groups: Matrix, terms: Vector) -> None:
    """Put in `terms` how far the other keys of each group, and then the key, are from their levels.

    A large step is scaled down, so that it counts for no more than a doubling would.
    """
    y, n = max(key[CLEAN], 0.0), len(own)
    largest = terms[n] = y / key[LEVEL] - 1.0
    for k in range(n):
        now, before = groups[own[k], NOW] - y, groups[own[k], BEFORE] - key[LEVEL]
        terms[k] = now / before - 1.0 if before > 1e-9 * key[LEVEL] else 0.0
        largest = max(largest, terms[k])
    for k in range(n + 1):
        terms[k] /= math.sqrt(1.0 + largest * largest)


@bulk_entry
def follow(
    values: Cube,
    members: Ints,
    index: Matrix,
    shares: Cube,
    moves: Cube,
    effects: Cube,
    means: Cube,
    keys: Matrix,
    groups: Matrix,
    pooled: Cube,
    slopes: Matrix,
    terms: Vector,
) -> None:
    """Go through the steps of `values`, and fill `index` with a row for each group.

    A glitch in `values` becomes NaN. A later call with the same arrays goes on from there.

    Each key gets the two halves of its `shares`, the sums of products of its `moves` with those of
    its groups, the same for its features in `effects`, and their usual and recent `means`, which
    begin as NaN. The index is of values without the features' effect, by the
    `slopes` that all keys of the first grouping's group had shown by then.
    """
    n_groupings, n_features = shares.shape[1], slopes.shape[1]
    for t in range(values.shape[1]):
        for g in range(len(groups)):
            fill(groups[g, :FULLEST], 0.0)
        for i in range(len(keys)):
            for k in range(n_groupings if _leaps(values[i, t, 0], keys[i]) else 0):
                groups[members[i * n_groupings + k], LEAPS] += 1.0
        for i in range(len(keys)):
            key, own = keys[i], members[i * n_groupings : (i + 1) * n_groupings]
            if _is_glitch(values[i, t, 0], key, own, groups):
                values[i, t, 0] = math.nan
                key[PEAK] *= FAR  # so that a lasting rise soon counts
            key[CLEAN], root = values[i, t, 0], own[0]
            if key[CLEAN] != key[CLEAN]:
                continue
            _note(key[CLEAN], key)
            if n_features:
                _follow_features(values[i, t], key, means[i], terms)
                _add_products(effects[i], terms, MEMORY)
                _add_products(pooled[root], terms, 1.0)
                key[CLEAN] /= lift(values[i, t, 1:], means[i, 0], slopes[root])
            for k in range(n_groupings):
                _report(key, shares[i, k], groups[own[k]])
        for g in range(len(groups)):
            index[g, t] = _close(groups[g])
            _descend(pooled[g], slopes[g], -math.inf, 2)
        for i in range(len(keys)):
            key, own = keys[i], members[i * n_groupings : (i + 1) * n_groupings]
            if key[CLEAN] != key[CLEAN]:
                continue
            if key[LEVEL] > 0.0:
                _compare(key, own, groups, terms)
                _add_products(moves[i], terms, MEMORY)
                key[COUNT] = MEMORY * key[COUNT] + 1.0
            for k in range(n_groupings):
                size = groups[own[k], SIZE]
                if size == size:
                    shares[i, k, 0] = FADE * shares[i, k, 0] + abs(key[CLEAN])
                    shares[i, k, 1] = FADE * shares[i, k, 1] + size
            key[WEIGHT] = FADE * key[WEIGHT] + 1.0
            key[LEVEL] += (max(key[CLEAN], 0.0) - key[LEVEL]) / key[WEIGHT]
