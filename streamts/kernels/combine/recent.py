"""The distribution of the latest values, in which each counts for less as it ages.

It needs no model, so it has the right shape for counts, and for whatever is skewed or lumpy.
"""

from __future__ import annotations

import numpy as np

from streamts.kernels.running import clip
from streamts.kernels.runtime.compiler import kernel_with
from streamts.kernels.runtime.layout import Array, Layout, Struct, Vector

SIZE = 64
DECAY = 0.955
SHARES = np.array([0.005, 0.025, 0.05, *np.arange(1, 10) / 10, 0.95, 0.975, 0.995])
SIDE = len(SHARES) // 2  # quantiles on each side of the median
DECILE = 3  # the place of the first


def layout() -> Layout:
    return Layout("recent", values=Array(SIZE), weights=Array(SIZE))  # by ascending value


@kernel_with()
def observe(recent: Struct, y: float) -> None:
    """Put `y` in place of the oldest value."""
    values, weights = recent.values, recent.weights
    at, least = 0, weights[0]
    for i in range(SIZE):
        if weights[i] < least:
            at, least = i, weights[i]
        weights[i] *= DECAY
    way = 1 if y > values[at] else -1
    while 0 <= at + way < SIZE and (y - values[np.uint64(at + way)]) * way > 0.0:
        here, beside = np.uint64(at), np.uint64(at + way)
        values[here], weights[here], at = values[beside], weights[beside], at + way
    values[at], weights[at] = y, 1.0


@kernel_with(fastmath=True)
def summarise(recent: Struct, out: Vector) -> float:
    """Write the quantiles of `SHARES`, and return the mean."""
    values, weights = recent.values, recent.weights
    total = mean = 0.0
    for i in range(SIZE):
        total, mean = total + weights[i], mean + weights[i] * values[i]
    i, below = 0, weights[0]
    for k in range(len(SHARES)):
        while below < SHARES[k] * total and i < SIZE - 1:
            i += 1
            below += weights[i]
        out[k] = values[i]
    return mean / total


@kernel_with("optsize")
def shape(quantiles: Vector, unit: float, limit: float, out: Vector) -> None:
    """Write how far each quantile lies from the median, scaled to a few errors of size `unit`."""
    for i in range(len(SHARES)):
        out[i] = clip(quantiles[i] - quantiles[SIDE], -limit, limit)
    scale = unit / (unit + (out[2 * SIDE - DECILE] - out[DECILE]) / 4.0)
    for i in range(len(SHARES)):
        out[i] *= scale
