"""A model's first steps, screened against each other because there is no scale yet.

The model learns them as they come. If one turns out to hold a glitch, the model starts again and
replays them without it.
"""

from __future__ import annotations

import math

from streamts.kernels.running import sort_into
from streamts.kernels.runtime.compiler import rare_kernel
from streamts.kernels.runtime.layout import Array, Index, Layout, Struct, Vector, scratch

STEPS = 8
FEWEST = 5  # values that it takes to tell a glitch
FAR = 50.0  # times the range of the other values


def layout(n_features: int) -> Layout:
    return Layout(
        "opening",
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
def add(opening: Struct, y: float, x: Vector) -> bool:
    """Keep a step. Return whether the model has to start again."""
    t, column = opening.count, opening.column
    opening.count += 1
    opening.ys[t] = y
    opening.replayed |= _screen(opening, opening.ys, 0)
    for k in range(len(x)):
        if x[k] == x[k]:
            opening.xs[k, t], opening.known[k, t] = x[k], 1.0
        for i in range(t + 1):
            column[i] = opening.xs[k, i] if opening.known[k, i] else math.nan
        opening.replayed |= _screen(opening, column, 1 + k)
    return opening.replayed == 1


@rare_kernel
def _screen(opening: Struct, values: Vector, i: int) -> bool:
    """Write the limits of a column's ordinary values. Return whether any lies beyond them."""
    ordered, reach = opening.ordered, math.inf
    n = sort_into(ordered, values, opening.count) if opening.count >= FEWEST else 0
    if n < FEWEST:
        opening.limits[i, 0], opening.limits[i, 1] = -reach, reach
        return False
    low, high = ordered[1], ordered[n - 2]
    if high > low:
        reach = FAR * (high - low)
    elif low:  # equal values give no scale but their own size
        reach = FAR * abs(low)
    opening.limits[i, 0], opening.limits[i, 1] = low - reach, high + reach
    return ordered[0] < low - reach or ordered[n - 1] > high + reach


@rare_kernel
def recall(opening: Struct, t: int) -> float:
    """After `add`: return step `t`'s target and write `opening.x`, with NaN for glitches."""
    limits = opening.limits
    for k in range(len(opening.x)):
        value = opening.xs[k, t]
        ordinary = opening.known[k, t] and limits[1 + k, 0] <= value <= limits[1 + k, 1]
        opening.x[k] = value if ordinary else math.nan
    return opening.ys[t] if limits[0, 0] <= opening.ys[t] <= limits[0, 1] else math.nan
