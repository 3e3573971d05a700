"""What a row would be if nothing had changed: a weighted mean of its recent level and past rows.

The regression learns from each row's change from this baseline, so that a trend or a season is not
put down to a feature that shares it. Each past row, such as that of a season ago, weighs by how
well it has foretold the rest: the series less its effects.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from streamts.kernels import ring
from streamts.kernels.running import CLIP, FAST, SLOW, rate_after
from streamts.kernels.runtime.compiler import kernel
from streamts.kernels.runtime.layout import Array, Fixed, Index, Layout, Struct, Vector

LEVEL = 10  # steps, at the least
CHANCE = 8.0  # the weight that a row of no season may earn by chance, times the root of the rows
LONGEST = 2016  # a longer season is used only if it is the first


def layout(n_columns: int, periods: Sequence[int], horizon: int) -> Layout:
    """`periods` ascend."""
    seasons = {period for period in periods[:2] if period <= max(LONGEST, periods[0])} - {1}
    lags = sorted({(horizon + 1) // 2, *seasons})
    return Layout(
        "baseline",
        lags=Fixed(np.array(lags)),
        chances=Fixed(np.array([0.0 if lag in seasons else CHANCE for lag in lags])),
        rate=Fixed(1.0 / max(LEVEL, horizon)),
        steps=int,
        count=int,  # rows in the level
        newest=Index(lags[-1]),
        rest=float,  # its level
        loss=float,  # and that level's mean error
        level=Array(n_columns),
        past=Array(lags[-1], n_columns),
        rests=Array(lags[-1]),
        losses=Array(len(lags)),
        weights=Array(len(lags)),  # the level has what these leave
    )


@kernel
def change(baseline: Struct, row: Vector, out: Vector) -> None:
    """Write the row less its baseline, which is exactly zero in a column that is constant."""
    level = baseline.level
    for j in range(len(out)):
        out[j] = row[j] - level[j]
    for i in range(len(baseline.lags)):
        weight = baseline.weights[i]
        past = baseline.past[ring.slot(baseline.newest, len(baseline.past), baseline.lags[i])]
        for j in range(len(out)):
            out[j] -= weight * (past[j] - level[j])


@kernel
def usual_rest(baseline: Struct) -> float:
    """The baseline of the next step's rest."""
    rest, rests = baseline.rest, baseline.rests
    for i, lag in enumerate(baseline.lags):
        before = rests[ring.slot(baseline.newest, len(rests), lag)]
        rest += baseline.weights[i] * (before - baseline.rest)
    return rest


@kernel
def push(baseline: Struct, row: Vector, rest: float) -> None:
    """Take a step. One with no `rest` says nothing of the level."""
    level, rests = baseline.level, baseline.rests
    if rest == rest and baseline.count:
        rate, most = rate_after(baseline.count, FAST), CLIP * baseline.loss or math.inf
        for i, lag in enumerate(baseline.lags):
            before = rests[ring.slot(baseline.newest, len(rests), lag)]
            error = abs(rest - (before if baseline.steps >= lag else baseline.rest))
            baseline.losses[i] += rate * (min(error, most) - baseline.losses[i])
        baseline.loss += rate * (min(abs(rest - baseline.rest), most) - baseline.loss)
    if rest == rest:
        baseline.count += 1
        rate = rate_after(baseline.count, baseline.rate)
        baseline.rest += rate * (rest - baseline.rest)
        for j in range(len(level)):
            level[j] += rate * (row[j] - level[j])
    baseline.steps += 1
    baseline.newest = ring.advance(baseline.newest, len(rests))
    rests[baseline.newest] = rest if rest == rest else baseline.rest
    past = baseline.past[baseline.newest]
    for j in range(len(past)):
        past[j] = row[j]


@kernel
def reweigh(baseline: Struct, worth: float) -> None:
    """`worth` is less than 1 where errors persist, which is when a recent row is likely to help."""
    weights, total = baseline.weights, 1.0
    chance = worth * math.sqrt(rate_after(baseline.count + 1, SLOW))
    for i in range(len(weights)):
        known = baseline.steps > baseline.lags[i] and baseline.loss > 0.0
        weight = (baseline.losses[i] / baseline.loss + 1e-6) ** -4 if known else 0.0
        weights[i] = max(weight - chance * baseline.chances[i], 0.0)
        total += weights[i]
    for i in range(len(weights)):
        weights[i] /= total


@kernel
def flatness(baseline: Struct) -> float:
    """1 if no past row foretells the rest better than its level does, and 0 if one clearly does."""
    level, rival = 1.0, 0.0
    for weight in baseline.weights:
        level, rival = level - weight, max(rival, weight)
    return min(2.0 - rival / level, 1.0) if rival < 2.0 * level else 0.0
