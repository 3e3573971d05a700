"""How a key's own forecast moves toward its share of its groups' forecasts."""

from __future__ import annotations

import math

import numpy as np

from streamts.kernels.panel.groups import FAR, STEEPEST, TINY, lift, read_steps
from streamts.kernels.panel.phase import width_of
from streamts.kernels.running import clip, fill
from streamts.kernels.runtime.compiler import bulk_entry, entry, kernel, kernel_with
from streamts.kernels.runtime.layout import Cube, Ints, Matrix, Plan, Vector
from streamts.kernels.runtime.structs import view

RECENT = 24  # steps from which a key's share is taken
FLOOR = 0.003  # added to a path, whose mean is 1
PULL = 0.5  # the weight of the borrowed forecast, for an old key that is all noise
PACES = (0.95, 0.8, 0.3)  # ways to fade a key's share, of which its errors choose
LEAST_ERROR = 0.02  # of the level, so that a few equal values prove nothing
DOUBT = 0.05  # the odds that a key is unlike its groups, before its own values are seen

YOUTH, NOISE, NEED, TRUST = range(4)  # a key's traits
# What is known of a key's features. An effect is UNSEEN if the feature has never changed, so that
# the key's own model cannot know it. A feature that is LOGGED counts by its logarithm.
USUAL, EFFECT, UNSEEN, LOGGED = range(4)


@kernel
def _has_footing(path: Vector, ys: Vector) -> bool:
    """Whether a group was clear of zero while the key had values, so that a share can be told."""
    total = weight = 0.0
    for t in range(len(ys)):
        if ys[t] == ys[t] and path[t] == path[t]:
            total, weight = PACES[1] * total + path[t], PACES[1] * weight + 1.0
    return total > 2.0 * FLOOR * weight


@kernel
def _are_near(a: float, b: float) -> bool:
    return b / FAR < a < b * FAR


@kernel
def _drop_glitches(ys: Vector, shape: Vector) -> None:
    """Forget the steps at which the key's share is far from most others. Either may be wrong.

    A share that the latest two steps agree with has lasted, and is kept.
    """
    n = len(ys)
    latest = ys[n - 1] / shape[n - 1]
    has_lasted = _are_near(ys[n - 2] / shape[n - 2], latest)
    for t in range(n):
        share, near, others = ys[t] / shape[t], 0, 0
        if share > 0.0 and not (has_lasted and _are_near(share, latest)):
            for s in range(n):
                others += s != t and ys[s] / shape[s] > 0.0
                near += s != t and _are_near(ys[s] / shape[s], share)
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
        loss = TINY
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


@kernel
def _rescale(x: Vector, logged: Vector, out: Vector) -> None:
    for k in range(len(out)):
        out[k] = (math.log(x[k]) if x[k] > 0.0 else math.nan) if logged[k] else x[k]


@kernel
def _shape(
    paths: Matrix, members: Ints, weights: Vector, ys: Vector, first: int, out: Vector
) -> float:
    """Add up the logarithms of the groups' paths, each by its weight. Return the weights' sum."""
    total = 0.0
    fill(out, 0.0)
    for k in range(len(weights) if 0 <= first <= paths.shape[1] - RECENT else 0):
        path = paths[members[k], first:]
        if weights[k] and _has_footing(path, ys):
            total += weights[k]
            for t in range(len(out)):
                out[t] += weights[k] * math.log(path[t]) if t < len(path) else math.nan
    return total


@bulk_entry
def borrow(
    plan: Plan,
    states: Matrix,
    start: int,
    rows: Ints,
    lasts: Ints,
    places: Ints,
    futures: Cube,
    forecasts: Matrix,
    paths: Matrix,
    now: int,
    present: int,
    style: int,
    members: Ints,
    weights: Matrix,
    traits: Matrix,
    features: Cube,
    lifts: Matrix,
    recent: Matrix,
    work: Matrix,
) -> None:
    """Move each key's `forecasts`, which follow its position in `lasts`, and fill its `lifts`.

    Its shape is the product of its groups' `paths`, each to the power of its weight. Their column
    `now` is the step at the position `present`. `places` has the key's row in `members`, `weights`,
    `traits` and `features`. `recent` and `work` are scratch.
    """
    horizon, n_groupings, n_features = forecasts.shape[1], weights.shape[1], features.shape[2]
    shape, ys, forecast = work[0, : RECENT + horizon], work[1, :RECENT], work[2]
    usual, x = work[3, :n_features], work[4, :n_features]
    for j in range(len(rows)):
        line, i, own = view(plan, states[rows[j]][start:]), places[j], forecasts[j]
        known, width = features[i], width_of(line, style)
        read_steps(line, lasts[j], width, recent)
        _rescale(recent[-1, 1:], known[LOGGED], x)
        for k in range(n_features):
            usual[k] = known[USUAL, k] if known[USUAL, k] == known[USUAL, k] else x[k]
        for t in range(RECENT):
            _rescale(recent[t, 1:], known[LOGGED], x)
            ys[t] = 0.0 if recent[t, 0] < 0.0 else recent[t, 0] / lift(x, usual, known[EFFECT])

        first = now + (lasts[j] - present + width // 2) // width - RECENT + 1
        first = first if (line.style > 0) == (style > 0) else -1
        total = _shape(paths, members[i * n_groupings :], weights[i], ys, first, shape)
        total = max(total, traits[i, TRUST])
        for t in range(len(shape)):
            shape[t] = math.exp(shape[t] / total)
        _drop_glitches(ys, shape)
        share, level, fit = _share(ys, shape)
        for t in range(RECENT):
            forecast[t] = shape[t] / shape[t]  # a flat shape, with the same gaps
        flat_fit = _share(ys, forecast)[2]
        total /= 1.0 + DOUBT * max(math.exp(min(flat_fit - fit, 50.0)) - 1.0, 0.0)

        distance = highest = 0.0
        for h in range(horizon):
            _rescale(futures[min(j, len(futures) - 1), h], known[LOGGED], x)
            lifts[j, h] = lift(x, usual, known[EFFECT])
            own[h] *= lift(x, usual, known[UNSEEN])
            forecast[h] = share * lifts[j, h] * min(shape[RECENT + h], STEEPEST * level)
            if forecast[h] != forecast[h] or shape[RECENT + h] != shape[RECENT + h]:
                forecast[h] = own[h]
            distance += ((forecast[h] - own[h]) / (traits[i, NOISE] + TINY)) ** 2
            highest = max(highest, own[h])
        # An old key listens only where the two differ by no more than its noise could explain.
        pull = PULL * traits[i, NEED] / (1.0 + distance / max(horizon, 1))
        weight = total * (traits[i, YOUTH] + (1.0 - traits[i, YOUTH]) * pull)
        for h in range(horizon if weight > 0.0 else 0):
            own[h] = _mix(
                own[h], forecast[h], weight, 0.1 * min(share * level, highest or math.inf)
            )


@entry
def move(forecasts: Matrix, tables: Cube, to: Matrix, lowest: float, highest: float) -> None:
    """Give `forecasts` new values, and scale their quantiles with them. Counts stay counts."""
    for i in range(len(forecasts)):
        is_whole = True
        for h in range(tables.shape[1]):
            for value in tables[i, h]:
                is_whole &= value == np.rint(value)
        for h in range(forecasts.shape[1]):
            old, new, row = forecasts[i, h], to[i, h], tables[i, h]
            new = clip(new, lowest, highest) if new == new else new
            size = max(abs(old), abs(new)) / 20.0 + TINY
            for k in range(len(row) if new != old else 0):
                moved = new + (row[k] - old) * (abs(new) + size) / (abs(old) + size)
                if row[k] == 0.0 or moved < 0.0 < row[k]:
                    moved = 0.0
                moved = np.rint(moved) if is_whole else moved
                row[k] = clip(moved, lowest, highest) if moved == moved else moved
            forecasts[i, h] = new
