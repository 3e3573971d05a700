"""Adaptive conformal intervals: for each step ahead, a running scale times a tracked quantile.

The scale is the recent mean absolute error, so it follows the noise. The multiplier takes a
gradient step on the pinball loss, in logarithms: up when the interval that was issued missed, down
when it hit. Over T steps the share of misses is then within (change in log multiplier) / (step * T)
of its target, whatever the errors' distribution.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from streamts.kernels.running import clip
from streamts.kernels.runtime.compiler import kernel, kernel_with, rare_kernel
from streamts.kernels.runtime.layout import Array, Fixed, Layout, Matrix, Struct, Vector

STEP = 0.04
EAGER = 150  # errors during which the steps are larger
SCALE_RATE = 0.02
SLOWING = 0.4  # errors h steps ahead come in runs, so both rates shrink by h to this power
CLIP = 8.0  # scales
PATIENCE = 25  # clipped errors in a row, beyond the step ahead, after which the scale jumps
REACH = 30.0  # how far a multiplier may move from its value for normal errors, as a factor
ANCHORS = (50.0, 90.0, 99.0)  # levels of the one-step error that the anomaly score rests on


def _quantiles(levels: Sequence[float], horizon: int) -> Layout:
    miss = 1 - np.array(levels, np.float64) / 100
    rarity = np.clip(np.sqrt(0.1 / miss), 0.5, 4)  # rarer misses have to count for more
    steps = STEP * np.outer(np.arange(1, horizon + 1) ** -SLOWING, rarity)
    normal = [NormalDist().inv_cdf(1 - share / 2) * math.sqrt(math.pi / 2) for share in miss]
    return Layout(
        "quantiles",
        cover=Fixed(1 - miss),
        normal=Fixed(np.array(normal)),
        up=Fixed(np.exp(steps * (1 - miss))),
        down=Fixed(np.exp(-steps * miss)),
        needed=Fixed(np.ceil(np.round(1 / miss - 1, 6))),  # errors that split conformal would need
        factors=Array(horizon, len(levels)),  # the multipliers, as factors of `normal`, less one
    )


def layout(horizon: int, levels: Sequence[float], limits: tuple[float, float]) -> Layout:
    return Layout(
        "intervals",
        floor=Fixed(limits[0]),
        ceiling=Fixed(limits[1]),
        rates=Fixed(SCALE_RATE * np.arange(1, horizon + 1) ** -SLOWING),
        clock=int,
        counts=Array(horizon),
        scales=Array(horizon),
        runs=Array(horizon),
        # For each step h, a ring of h rows: a forecast, then the radius issued at each level
        pending=Array(horizon * (horizon + 1) // 2, 1 + len(levels)),
        levels=_quantiles(levels, horizon),
        anchors=_quantiles(ANCHORS, 1),
    )


@kernel
def _multiplier(quantiles: Struct, step: int, i: int) -> float:
    return quantiles.normal[i] * (1.0 + quantiles.factors[step, i])


@kernel
def _move(quantiles: Struct, step: int, i: int, count: float, missed: bool) -> None:
    change = quantiles.up[step, i] if missed else quantiles.down[step, i]
    if count < EAGER:
        change **= min(3.0, math.sqrt(EAGER / count))
    factor = (1.0 + quantiles.factors[step, i]) * change
    quantiles.factors[step, i] = clip(factor, 1.0 / REACH, REACH) - 1.0


@kernel
def _observe(intervals: Struct, step: int, error: float, issued: Vector) -> None:
    """Take the absolute error of a forecast made `step + 1` steps before."""
    scale = intervals.scales[step]
    count = intervals.counts[step] = intervals.counts[step] + 1.0
    for i in range(len(issued) - 1):
        if issued[1 + i] > 0.0:
            _move(intervals.levels, step, i, count, error > issued[1 + i])
    if step == 0 and scale > 0.0:
        for i in range(len(ANCHORS)):
            missed = error > scale * _multiplier(intervals.anchors, 0, i)
            _move(intervals.anchors, 0, i, count, missed)

    if error > CLIP * scale > 0.0:
        intervals.runs[step] += 1.0
        if intervals.runs[step] <= step + PATIENCE:
            error = CLIP * scale
    else:
        intervals.runs[step] = 0.0
    if scale == 0.0:
        intervals.scales[step] = error
    elif (
        error > 0.0 or 1.0 + intervals.levels.factors[step, 0] > 0.5
    ):  # a flat spell leaves a scale
        # The first errors are those of an untrained model, so they fade faster than in a mean.
        rate = intervals.rates[step]
        rate = rate if count * rate >= 4.0 else max(rate, 4.0 / (count + 3.0))
        intervals.scales[step] = scale + rate * (error - scale)


@kernel_with()
def advance(intervals: Struct, y: float, forecasts: Vector) -> None:
    """Score the intervals that were issued for `y`, and keep those issued after learning it."""
    clock, first = intervals.clock, 0
    for step in range(len(forecasts)):
        issued = intervals.pending[np.uint64(first) + np.uint64(clock) % np.uint64(step + 1)]
        error = abs(y - issued[0])
        if clock > step and error == error:
            _observe(intervals, step, min(error, 1e150), issued)
        issued[0], radius = forecasts[step], 0.0
        for i in range(len(issued) - 1):
            radius = issued[1 + i] = _radius(intervals, step, i, radius)
        first += step + 1
    intervals.clock = clock + 1


@kernel
def _radius(intervals: Struct, step: int, i: int, inner: float) -> float:
    return max(inner, intervals.scales[step] * _multiplier(intervals.levels, step, i))


@kernel_with()
def bands(intervals: Struct, forecasts: Vector, out: Matrix) -> None:
    needed = intervals.levels.needed
    for step in range(len(forecasts)):
        centre, radius = forecasts[step], 0.0
        for i in range(len(needed)):
            low = high = math.nan
            known = step < len(intervals.counts) and intervals.counts[step] >= needed[i]
            if known and abs(centre) < math.inf:
                radius = _radius(intervals, step, i, radius)
                low = max(centre - radius, intervals.floor)
                high = min(centre + radius, intervals.ceiling)
            out[step, 2 * i], out[step, 2 * i + 1] = low, high


@kernel_with()
def quantiles(intervals: Struct, shares: Vector, forecasts: Vector, table: Matrix) -> None:
    """Between levels, the radius is linear in the logarithm of the share that is missed."""
    cover = intervals.levels.cover
    for step in range(len(forecasts)):
        for k in range(len(shares)):
            wanted = abs(2.0 * shares[k] - 1.0)
            table[step, k] = math.nan
            if step >= len(intervals.counts) or not abs(forecasts[step]) < math.inf:
                continue
            if intervals.counts[step] + 1e-6 < wanted / (1.0 - wanted):
                continue
            inner = outer = start = end = 0.0
            for i in range(len(cover)):
                inner, start = outer, end
                outer, end = _radius(intervals, step, i, inner), math.log(1.0 - cover[i])
                if cover[i] + 1e-9 >= wanted:
                    break
            radius = inner + (outer - inner) * (math.log(1.0 - wanted) - start) / (end - start)
            value = forecasts[step] + math.copysign(radius, shares[k] - 0.5)
            table[step, k] = clip(value, intervals.floor, intervals.ceiling)


@rare_kernel
def score(intervals: Struct, error: float) -> float:
    """The share of recent one-step errors that were smaller than this absolute error.

    It is read off a Weibull curve through the two nearest anchors.
    """
    anchors, scale = intervals.anchors, intervals.scales[0]
    if not error > 0.0 or intervals.counts[0] < anchors.needed[1]:
        return 0.0
    if scale == 0.0:
        return 1.0
    middle = _multiplier(anchors, 0, 1)
    if error < middle * scale:
        level, other = ANCHORS[0], min(_multiplier(anchors, 0, 0), middle / 1.1)
    else:
        level, other = ANCHORS[2], max(_multiplier(anchors, 0, 2), middle * 1.1)
    hazard = -math.log(1.0 - ANCHORS[1] / 100.0)
    shape = math.log(-math.log(1.0 - level / 100.0) / hazard) / math.log(other / middle)
    return 1.0 - math.exp(-hazard * min(error / (middle * scale), 1e9) ** min(shape, 20.0))
