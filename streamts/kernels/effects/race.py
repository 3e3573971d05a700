"""Lanes that compete to explain a series by its features, and the slopes that they agree on.

Each lane corrects one cheap forecast: the recent level, the value half a horizon ago, or that of a
season ago. For each there are two lanes, one that adds and one that multiplies. A lane that trusts
no feature is the bare forecast, so having no effect is always in the race.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from streamts.kernels import ring
from streamts.kernels.effects import evidence, usual
from streamts.kernels.effects import lane as lanes
from streamts.kernels.robust.runs import REAL, SETTLED
from streamts.kernels.running import FAST, LARGEST, fill, rate_after
from streamts.kernels.runtime.compiler import kernel, rare_kernel
from streamts.kernels.runtime.layout import (
    Array,
    Fixed,
    Index,
    Layout,
    Struct,
    Vector,
    many,
    scratch,
)
from streamts.kernels.runtime.structs import item

ADDS, MULTIPLIES = 0, 1  # lanes alternate
MEMORY = 500  # steps
LONGEST = 2016  # a longer season has lanes only if it is the first
SHARPNESS = 20.0


def layout(n: int, periods: Sequence[int], horizon: int) -> Layout:
    """`periods` ascend. A lag of 0 stands for the recent level."""
    seasons = {period for period in periods[:2] if period <= max(LONGEST, periods[0])} - {1}
    lags = sorted({0, (horizon + 1) // 2, *seasons})
    return Layout(
        "race",
        lags=Fixed(np.array(lags)),
        rate=Fixed(1.0 / max(SETTLED, horizon)),  # of the recent levels
        steps=int,
        count=int,  # steps with a value
        positives=int,
        zeros=float,  # their recent share
        newest=Index(lags[-1]),
        level=float,
        log_level=float,
        share=float,  # of the weight, on lanes that multiply
        explained=float,  # the share of the variance, by the best lane if it adds
        usual=usual.layout(n),
        recent=Array(n, 2),  # each feature's recent value, and recent distance from its mean
        ys=Array(lags[-1]),
        xs=Array(n, lags[-1]),  # NaN where a value is not to be learned from
        lanes=many([lanes.layout(n, MEMORY, horizon)] * 2 * len(lags)),
        losses=Array(2 * len(lags)),
        slopes=Array(2, 2 * n),  # those that add, and those that multiply
        trusts=Array(n),
        x=scratch(n),
        row=scratch(2 * n),
        errors=scratch(2 * len(lags)),
        weights=scratch(2 * len(lags)),
    )


@kernel
def learn(race: Struct, y: float, x: Vector) -> None:
    for k in range(len(x)):
        race.x[k] = race.usual.lasts[k] if usual.observe(race.usual, k, x[k]) else math.nan
        for i in range(len(race.losses)):
            if usual.is_rescaled(race.usual, k, item(race.lanes, i).widths[k]):
                lanes.release(item(race.lanes, i), k)
    if y == y:
        fill(race.errors, math.nan)
        for i in range(len(race.lags)):
            if race.steps >= max(race.lags[i], 1):
                _run_pair(race, i, y)
        race.count += 1
        race.zeros += rate_after(race.count, 1.0 / MEMORY) * ((y == 0.0) - race.zeros)
        _charge(race)
    _agree(race)
    race.steps += 1
    race.newest = ring.advance(race.newest, len(race.ys))
    race.ys[race.newest] = y
    for k in range(len(x)):
        race.xs[k, race.newest] = race.x[k]


@kernel
def follow(race: Struct, y: float) -> None:
    """After `learn`: move the recent levels of the series and of its features."""
    race.level += rate_after(race.count, race.rate) * (y - race.level)
    if y > 0.0:
        race.positives += 1
        race.log_level += rate_after(race.positives, race.rate) * (math.log(y) - race.log_level)
    features, recent = race.usual, race.recent
    for k in range(len(recent)):
        rate = rate_after(max(int(features.counts[k]) - REAL, 0) + 1, race.rate)
        recent[k, 0] += rate * (features.lasts[k] - recent[k, 0])
        recent[k, 1] += rate * (abs(features.lasts[k] - features.means[k]) - recent[k, 1])


@rare_kernel
def _run_pair(race: Struct, i: int, y: float) -> None:
    """Teach the two lanes of a lag, and note their errors."""
    lag, features, row = race.lags[i], race.usual, race.row
    at = ring.slot(race.newest, len(race.ys), max(lag, 1))
    base = race.ys[at] if lag else race.level
    if base != base or race.count == 0:
        return
    for k in range(len(race.x)):
        mean, before = features.means[k], race.xs[k, at] if lag else race.recent[k, 0]
        change = usual.change(features, k, race.x[k], before) if features.counts[k] > lag else 0.0
        distance = abs(before - mean) if lag else race.recent[k, 1]
        row[2 * k], row[2 * k + 1] = change, abs(race.x[k] - mean) - distance if change else 0.0
    change = lanes.learn(
        item(race.lanes, 2 * i), features, row, y - base, max(1.0 - race.zeros, FAST)
    )
    race.errors[2 * i] = y - base - change
    if y > 0.0 and (base > 0.0 if lag else race.positives > 0):
        log = math.log(base) if lag else race.log_level
        log += lanes.learn(item(race.lanes, 2 * i + 1), features, row, math.log(y) - log, 1.0)
        race.errors[2 * i + 1] = y - math.exp(min(log, math.log(LARGEST)))


@kernel
def _charge(race: Struct) -> None:
    """Score every lane on one scale. One that could not forecast is as bad as the worst."""
    noise, worst = math.inf, 0.0
    for i in range(len(race.errors)):
        worst = abs(race.errors[i]) if abs(race.errors[i]) > worst else worst
        if i % 2 == ADDS and item(race.lanes, i).count:
            noise = min(noise, item(race.lanes, i).noise)
    rate, width = rate_after(race.count, 1.0 / MEMORY), evidence.width(noise)
    for i in range(len(race.errors)):
        error = race.errors[i] if race.errors[i] == race.errors[i] else worst
        race.losses[i] += rate * (
            math.log(1.0 + min(error * error / width, LARGEST)) - race.losses[i]
        )


@kernel
def _agree(race: Struct) -> None:
    """Average the lanes' trusted slopes, with most of the weight on the best."""
    losses, weights, best, total = race.losses, race.weights, 0, 0.0
    for i in range(len(losses)):
        best = i if losses[i] < losses[best] else best
    sharpness = SHARPNESS * math.sqrt(min(race.count, MEMORY))
    for i in range(len(losses)):
        weights[i] = math.exp(sharpness * (losses[best] - losses[i]))
        total += weights[i]
    race.explained = 1.0 - lanes.unexplained(item(race.lanes, best)) if best % 2 == ADDS else 0.0

    fill(race.slopes[ADDS], 0.0)
    fill(race.slopes[MULTIPLIES], 0.0)
    fill(race.trusts, 0.0)
    race.share = 0.0
    for i in range(len(losses)):
        lane, slopes = item(race.lanes, i), race.slopes[i % 2]
        race.share += weights[i] / total if i % 2 == MULTIPLIES else 0.0
        for k in range(len(race.trusts)):
            share = weights[i] / total * evidence.trust(lane.evidence[k])
            race.trusts[k] += share
            slopes[2 * k] += share * lane.slopes[2 * k]
            slopes[2 * k + 1] += share * lane.slopes[2 * k + 1]
