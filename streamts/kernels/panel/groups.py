"""A group of keys as one series, and the shape that a key borrows from it.

A group's *index* is the sum of the keys that reported, over the sum of their shares:

    index[t] = sum(y[i, t]) / sum(share[i])        share[i] = faded(y[i]) / faded(index)

So it does not jump when a key joins, leaves or misses a step. It begins at the mean of its keys.
A key belongs to one group of each *grouping*. `members` lists those, key by key.
"""

from __future__ import annotations

import math

from streamts.kernels.panel import journal
from streamts.kernels.panel.journal import NEVER, count_to, step_at
from streamts.kernels.running import clip, fill
from streamts.kernels.runtime.compiler import bulk_entry, kernel, kernel_with
from streamts.kernels.runtime.layout import Cube, Ints, Matrix, Plan, Vector
from streamts.kernels.runtime.structs import view

FADE = 0.9  # what each step leaves of a level or a share
MEMORY = 0.99  # and of the evidence for borrowing
QUORUM = 0.2  # the part of a group that has to report, for its step to count
FLOOR = 0.003  # added to a path, whose mean is 1
STEEPEST = 30.0  # the most that a shape or the features may multiply a level by
PULL = 0.5  # the weight of the borrowed forecast, for an old key that is all noise
PACES = (0.95, 0.8, 0.3)  # ways to fade a key's share, of which its errors choose
FAR = 8.0  # times a key's other shares, beyond which a lone one is a glitch
LEAST_ERROR = 0.02  # of the level, so that a few equal values prove nothing
DOUBT = 0.05  # the odds that a key is unlike its groups, before its own values are seen
RIDGE = 0.002
_TINY = 1e-300

WEIGHT, LEVEL, LOG_LEVEL, COUNT, CLEAN = range(5)  # a key's running figures
N_HERE, SUM, SIZE, KNOWN_SUM, KNOWN_SIZE, SHARES, NOW, BEFORE, FULLEST = range(9)  # a group's
YOUTH, NOISE, NEED, TRUST = range(4)  # a key's traits


@bulk_entry
def read_window(plan: Plan, states: Matrix, start: int, rows: Ints, lasts: Ints, out: Cube) -> None:
    """Each key's value and features at the steps up to its item in `lasts`, from its journal."""
    for j in range(len(rows)):
        line, window = view(plan, states[rows[j]][start:]), out[j]
        first = lasts[j] - len(window) + 1.0
        i = max(count_to(line, first - 1.0), line.strays)
        has_begun = i > line.strays or NEVER < line.settled < first
        for t in range(len(window)):
            if i < line.length and step_at(line, i) == first + t:
                journal.read(line, i)
                for k in range(window.shape[1]):
                    window[t, k] = line.values[k]
                i, has_begun = i + 1, True
            else:
                fill(window[t], math.nan)
                window[t, 0] = line.absent if has_begun else math.nan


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
            slopes[k] = max(rest / (products[k, k] + ridge + _TINY), lowest)


@bulk_entry
def regress(products: Cube, lowest: float, slopes: Matrix) -> None:
    for i in range(len(slopes)):
        _descend(products[i], slopes[i], lowest, 30)


@kernel_with()
def _add_products(products: Matrix, terms: Vector, fade: float) -> None:
    for j in range(len(products)):
        for k in range(len(products)):
            products[j, k] = fade * products[j, k] + terms[j] * terms[k]


@kernel_with()
def _lift(x: Vector, usual: Vector, effects: Vector) -> float:
    """What the features multiply a value by. One that is unknown has its usual value."""
    total = 0.0
    for k in range(len(effects)):
        total += effects[k] * (x[k] - usual[k]) if x[k] == x[k] and usual[k] == usual[k] else 0.0
    return clip(math.exp(total), 1.0 / STEEPEST, STEEPEST)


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
    logarithm = math.log(max(step[0], 0.0) + 0.05 * (key[LEVEL] or abs(step[0])) + _TINY)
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
    group[FULLEST] = max(FADE * group[FULLEST], group[SHARES])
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

    Each key gets the two halves of its `shares`, the sums of products of its `moves` with those of
    its groups, the same for its features in `effects`, and their usual and recent `means`, which
    begin as NaN. The rest is scratch. The index is of values without the features' effect, by the
    `slopes` that all keys of the first grouping's group had shown by then.
    """
    n_groupings, n_features = shares.shape[1], slopes.shape[1]
    for t in range(values.shape[1]):
        for g in range(len(groups)):
            fill(groups[g, :FULLEST], 0.0)
        for i in range(len(keys)):
            key, root = keys[i], members[i * n_groupings]
            key[CLEAN] = values[i, t, 0]
            if key[CLEAN] != key[CLEAN]:
                continue
            if n_features:
                _follow_features(values[i, t], key, means[i], terms)
                _add_products(effects[i], terms, MEMORY)
                _add_products(pooled[root], terms, 1.0)
                key[CLEAN] /= _lift(values[i, t, 1:], means[i, 0], slopes[root])
            for k in range(n_groupings):
                _report(key, shares[i, k], groups[members[i * n_groupings + k]])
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


@kernel
def _has_footing(path: Vector, ys: Vector) -> bool:
    """Whether a group was clear of zero while the key had values, so that a share can be told."""
    total = weight = 0.0
    for t in range(len(ys)):
        if ys[t] == ys[t] and path[t] == path[t]:
            total, weight = PACES[1] * total + path[t], PACES[1] * weight + 1.0
    return total > 2.0 * FLOOR * weight


@kernel
def _drop_glitches(ys: Vector, shape: Vector) -> None:
    """Forget a lone step at which the key's share is far from most others. Either may be wrong."""
    for t in range(len(ys)):
        near = others = 0
        for s in range(len(ys)):
            ratio = (ys[s] / shape[s]) / (ys[t] / shape[t])
            if s != t and 0.0 < ratio < math.inf:
                others += 1
                if 1.0 / FAR < ratio < FAR:
                    near += len(ys) if abs(s - t) == 1 else 1
        if others > 1 and 4 * near < others:
            ys[t] = math.nan


@kernel_with()
def _share(ys: Vector, shape: Vector) -> tuple[float, float, float]:
    """A key's latest level over that of a shape; the latter; and how well the shape fits the key.

    Each pace counts by its errors. The fit is the logarithm of a likelihood.
    """
    share = level = total = first = 0.0
    for pace in PACES:
        own = whole = weight = n = 0.0
        loss = _TINY
        for t in range(len(ys)):
            if ys[t] == ys[t] and shape[t] == shape[t]:
                if weight:
                    loss += abs(ys[t] - own / whole * shape[t]) + LEAST_ERROR * own / weight
                    n += 1.0
                own, whole, weight = pace * own + ys[t], pace * whole + shape[t], pace * weight + 1
        first = first or loss
        belief = min(first / loss, 1e6) ** (0.5 * n)
        share, level = share + belief * own / whole, level + belief * whole / weight
        total += belief
    return share / total, level / total, math.log(total) - 0.5 * n * math.log(first)


@kernel
def _mix(own: float, borrowed: float, weight: float, offset: float) -> float:
    """Nearly a geometric mean, so that a little of a flat line does not fill a season's trough."""
    if own < 0.0 or not offset > 0.0:
        return own + weight * (borrowed - own)
    return max(own + (own + offset) * (((borrowed + offset) / (own + offset)) ** weight - 1.0), 0.0)


@bulk_entry
def borrow(
    recent: Cube,
    futures: Cube,
    paths: Matrix,
    firsts: Ints,
    members: Ints,
    weights: Matrix,
    traits: Matrix,
    features: Cube,
    forecasts: Matrix,
    lifts: Matrix,
    work: Matrix,
) -> None:
    """Move each key's `forecasts` toward its share of its groups' shape, times its `lifts`.

    The shape is the product of the groups' `paths`, each to the power of its weight. A key's
    `recent` steps begin at its column in `firsts`. `features` has its usual values, the effects,
    and those of the effects that its own model cannot know, since the feature has never changed.
    """
    n_past, horizon, n_groupings = recent.shape[1], forecasts.shape[1], weights.shape[1]
    shape, ys, forecast = work[0], work[1, :n_past], work[2]
    for i in range(len(recent)):
        usual, effects, unseen = features[i, 0], features[i, 1], features[i, 2]
        for t in range(n_past):
            ys[t] = max(recent[i, t, 0], 0.0) if recent[i, t, 0] == recent[i, t, 0] else math.nan
            ys[t] /= _lift(recent[i, t, 1:], usual, effects)
        fill(shape, 0.0)
        total = 0.0
        for k in range(n_groupings):
            path = paths[members[i * n_groupings + k], firsts[i] :]
            if weights[i, k] and _has_footing(path, ys):
                total += weights[i, k]
                for t in range(len(shape)):
                    shape[t] += weights[i, k] * math.log(path[t]) if t < len(path) else math.nan
        total = max(total, traits[i, TRUST])
        for t in range(len(shape)):
            shape[t] = math.exp(shape[t] / total)
        _drop_glitches(ys, shape)
        share, level, fit = _share(ys, shape)
        for t in range(n_past):
            forecast[t] = shape[t] / shape[t]  # a flat shape, with the same gaps
        flat_fit = _share(ys, forecast)[2]
        total /= 1.0 + DOUBT * max(math.exp(min(flat_fit - fit, 50.0)) - 1.0, 0.0)
        distance = 0.0
        for h in range(horizon):
            x = futures[min(i, len(futures) - 1), h]
            lifts[i, h] = _lift(x, usual, effects)
            forecasts[i, h] *= _lift(x, usual, unseen)
            forecast[h] = share * lifts[i, h] * min(shape[n_past + h], STEEPEST * level)
            if forecast[h] != forecast[h] or shape[n_past + h] != shape[n_past + h]:
                forecast[h] = forecasts[i, h]
            distance += ((forecast[h] - forecasts[i, h]) / (traits[i, NOISE] + _TINY)) ** 2
        # An old key listens only where the two differ by no more than its noise could explain.
        pull = PULL * traits[i, NEED] / (1.0 + distance / max(horizon, 1))
        weight = total * (traits[i, YOUTH] + (1.0 - traits[i, YOUTH]) * pull)
        for h in range(horizon):
            if weight > 0.0:
                forecasts[i, h] = _mix(forecasts[i, h], forecast[h], weight, 0.1 * share * level)
