"""Adaptive conformal intervals: for each step ahead, a running scale times a tracked quantile.

The scale is the recent mean absolute error, so it follows the noise. The multiplier takes a
gradient step on the pinball loss, in logarithms: up after a miss, down after a hit. Over T steps
the share of misses is then within (change in log multiplier) / (STEP * T) of its target, whatever
the errors' distribution.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from streamts.kernels.compiler import kernel, kernel_with, rare_kernel
from streamts.kernels.layout import Array, Fixed, Layout, Matrix, Struct, Vector
from streamts.kernels.running import clip

STEP = 0.04
EAGER = 150  # errors during which the steps are larger
SCALE_RATE = 0.02
CLIP = 8.0  # scales
PATIENCE = 25  # clipped errors in a row, beyond the step ahead, after which the scale jumps
REACH = 30.0  # how far a multiplier may move from its value for normal errors, as a factor
ANCHORS = (50.0, 90.0, 99.0)  # levels of the one-step error that the anomaly score rests on


def _quantiles(levels: Sequence[float], n_steps: int) -> Layout:
    miss = 1 - np.array(levels, np.float64) / 100
    steps = STEP * np.clip(np.sqrt(0.1 / miss), 0.5, 4)  # rarer misses have to count for more
    normal = [NormalDist().inv_cdf(1 - share / 2) * math.sqrt(math.pi / 2) for share in miss]
    return Layout(
        "quantiles",
        normal=Fixed(np.array(normal)),
        up=Fixed(np.exp(steps * (1 - miss))),
        down=Fixed(np.exp(-steps * miss)),
        needed=Fixed(np.ceil(np.round(1 / miss - 1, 6))),  # errors that split conformal would need
        multipliers=Array(n_steps, len(levels)),
    )


def layout(horizon: int, levels: Sequence[float], limits: tuple[float, float]) -> Layout:
    return Layout(
        "intervals",
        floor=Fixed(limits[0]),
        ceiling=Fixed(limits[1]),
        clock=int,
        counts=Array(horizon),
        scales=Array(horizon),
        runs=Array(horizon),
        pending=Array(horizon * (horizon + 1) // 2),  # a ring of h forecasts for each step h
        levels=_quantiles(levels, horizon),
        anchors=_quantiles(ANCHORS, 1),
    )


@kernel
def _track(quantiles: Struct, step: int, count: float, error: float, scale: float) -> None:
    multipliers, normal = quantiles.multipliers, quantiles.normal
    for i in range(len(normal)):
        multiplier = multipliers[step, i] if count > 1.0 else normal[i]
        if scale > 0.0:
            factor = quantiles.up[i] if error > multiplier * scale else quantiles.down[i]
            multiplier *= factor if count > EAGER else factor ** min(4.0, math.sqrt(EAGER / count))
        multipliers[step, i] = clip(multiplier, normal[i] * (1.0 / REACH), normal[i] * REACH)


@kernel
def observe(intervals: Struct, step: int, error: float) -> None:
    """Take the absolute error of a forecast made `step + 1` steps before. NaN is no error."""
    if error != error:
        return
    error, scale = min(error, 1e150), intervals.scales[step]
    count = intervals.counts[step] = intervals.counts[step] + 1.0
    _track(intervals.levels, step, count, error, scale)
    if step == 0:
        _track(intervals.anchors, 0, count, error, scale)

    if error > CLIP * scale > 0.0:
        intervals.runs[step] += 1.0
        if intervals.runs[step] <= step + PATIENCE:
            error = CLIP * scale
    else:
        intervals.runs[step] = 0.0
    if scale == 0.0:
        intervals.scales[step] = error
    elif (
        error > 0.0
        or intervals.levels.multipliers[step, 0] > 2 * intervals.levels.normal[0] / REACH
    ):
        # A long run of exact forecasts leaves a scale to start from when it ends.
        # The first errors are those of an untrained model, so they fade faster than in a mean.
        rate = SCALE_RATE if count >= 4.0 / SCALE_RATE else 4.0 / (count + 3.0)
        intervals.scales[step] = scale + rate * (error - scale)


@kernel_with()
def advance(intervals: Struct, y: float, forecasts: Vector) -> None:
    """Score the forecasts that were made for `y`, and keep those made after learning it."""
    pending, clock, first = intervals.pending, intervals.clock, 0
    for step in range(len(forecasts)):
        slot = np.uint64(first) + np.uint64(clock) % np.uint64(step + 1)
        if clock > step:
            observe(intervals, step, abs(y - pending[slot]))
        pending[slot] = forecasts[step]
        first += step + 1
    intervals.clock = clock + 1


@kernel_with()
def bands(intervals: Struct, forecasts: Vector, out: Matrix) -> None:
    levels = intervals.levels
    for step in range(len(forecasts)):
        centre, radius = forecasts[step], 0.0
        for i in range(len(levels.normal)):
            low = high = math.nan
            known = step < len(intervals.counts) and intervals.counts[step] >= levels.needed[i]
            if known and abs(centre) < math.inf:
                radius = max(radius, levels.multipliers[step, i] * intervals.scales[step])
                low = max(centre - radius, intervals.floor)
                high = min(centre + radius, intervals.ceiling)
            out[step, 2 * i], out[step, 2 * i + 1] = low, high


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
    middle = anchors.multipliers[0, 1]
    if error < middle * scale:
        level, other = ANCHORS[0], min(anchors.multipliers[0, 0], middle / 1.1)
    else:
        level, other = ANCHORS[2], max(anchors.multipliers[0, 2], middle * 1.1)
    hazard = -math.log(1.0 - ANCHORS[1] / 100.0)
    shape = math.log(-math.log(1.0 - level / 100.0) / hazard) / math.log(other / middle)
    return 1.0 - math.exp(-hazard * (error / (middle * scale)) ** shape)
