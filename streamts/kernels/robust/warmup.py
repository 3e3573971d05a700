"""A model's first steps, screened against each other because there is no scale yet.

The model learns them as they come. If one turns out to hold a glitch, the model starts again and
replays them without it.
"""

from __future__ import annotations

import math

from streamts.kernels.robust.runs import FAR, REAL
from streamts.kernels.running import sort_into
from streamts.kernels.runtime.compiler import kernel, rare_kernel
from streamts.kernels.runtime.layout import Array, Index, Layout, Struct, Vector, scratch

STEPS = 8


def layout(n_features: int) -> Layout:
    return Layout(
        "warmup",
        count=Index(STEPS + 1),
        replayed=int,
        ys=Array(STEPS),
        xs=Array(n_features, STEPS),
        known=Array(n_features, STEPS),  # zero, too, before a feature first appeared
        column=scratch(STEPS),
        ordered=scratch(STEPS),
        limits=scratch(1 + n_features, 2),
        x=scratch(n_features),
    )


@rare_kernel
def add(warmup: Struct, y: float, x: Vector) -> bool:
    """Keep a step. Return whether the model has to start again."""
    t, column = warmup.count, warmup.column
    warmup.count += 1
    warmup.ys[t] = y
    warmup.replayed |= _screen(warmup, warmup.ys, 0)
    for k in range(len(x)):
        if x[k] == x[k]:
            warmup.xs[k, t], warmup.known[k, t] = x[k], 1.0
        for i in range(t + 1):
            column[i] = warmup.xs[k, i] if warmup.known[k, i] else math.nan
        warmup.replayed |= _screen(warmup, column, 1 + k)
    return warmup.replayed == 1


@rare_kernel
def _screen(warmup: Struct, values: Vector, i: int) -> bool:
    """Write the limits of a column's ordinary values. Return whether any lies beyond them."""
    ordered, reach = warmup.ordered, math.inf
    n = sort_into(ordered, values, warmup.count)
    if n - 2 < REAL:  # the lowest and the highest are judged by the range of the rest
        warmup.limits[i, 0], warmup.limits[i, 1] = -reach, reach
        return False
    low, high = ordered[1], ordered[n - 2]
    if high > low:
        reach = FAR * (high - low)
    elif low:  # equal values give no scale but their own size
        reach = FAR * abs(low)
    warmup.limits[i, 0], warmup.limits[i, 1] = low - reach, high + reach
    return ordered[0] < low - reach or ordered[n - 1] > high + reach


@rare_kernel
def recall(warmup: Struct, t: int) -> float:
    """After `add`: return step `t`'s target and write `warmup.x`, with NaN for glitches."""
    limits = warmup.limits
    for k in range(len(warmup.x)):
        value = warmup.xs[k, t]
        ordinary = warmup.known[k, t] and limits[1 + k, 0] <= value <= limits[1 + k, 1]
        warmup.x[k] = value if ordinary else math.nan
    return warmup.ys[t] if limits[0, 0] <= warmup.ys[t] <= limits[0, 1] else math.nan


@kernel
def middle(warmup: Struct) -> float:
    """After `add` has found a glitch: the middle of the ordinary targets."""
    return 0.5 * (warmup.limits[0, 0] + warmup.limits[0, 1])
