"""How closely a series has lately repeated itself, at each lag.

    d[lag] <- d[lag] + rate * (|y[t] - y[t - lag]| / unit - d[lag])

The lags with the least distance are its periods, or the earlier stretches most like the present.
"""

from __future__ import annotations

import numpy as np

from streamts.kernels.runtime.compiler import kernel, kernel_with
from streamts.kernels.runtime.layout import Array, Fixed, Layout, Struct, Vector
from streamts.kernels.runtime.simd import lowest_bit

UNRELATED = 1.5  # the distance of a lag that has not been tried, in units
PRIOR = 3.0  # comparisons' worth of belief in that
FARTHEST = 8.0  # units that one comparison can count for
LEEWAY = 0.02  # units, for dips that have merged
BLOCK = 64  # lags that are searched at once, with a bit for each


def layout(n_lags: int, rate: float, n_best: int, array: type[Array] = Array) -> Layout:
    return Layout(
        "echoes",
        rate=Fixed(rate),
        distances=array(n_lags),  # from lag 1, less UNRELATED
        best=Array(n_best),  # lags, nearest first; zero where there is none
        nearest=Array(n_best),  # their distances, less UNRELATED
    )


@kernel_with(fastmath=True)
def observe(echoes: Struct, past: Struct, seen: int, y: float, unit: float) -> None:
    """Compare `y` with the `seen` values before it, in a ring at least as long as the lags."""
    n, rate, scale = min(seen, len(echoes.distances)), echoes.rate, 1.0 / unit
    start, at = 0, past.newest
    while start < n:  # the ring's two stretches
        stop = min(n, start + len(past.values) - at)
        distances, values = echoes.distances[start:stop], past.values[at:]
        if (seen - n) * rate >= 1.0:
            for j in range(len(distances)):
                _fold(distances, j, abs(y - values[j]) * scale, rate)
        else:
            tried = seen - start + PRIOR
            for j in range(len(distances)):
                _fold(distances, j, abs(y - values[j]) * scale, max(rate, 1.0 / tried))
                tried -= 1.0
        start, at = stop, 0


@kernel_with("alwaysinline", fastmath=True)
def _fold(distances: Vector, j: int, distance: float, rate: float) -> None:
    distance = distance if distance < FARTHEST else FARTHEST
    distances[j] += rate * (distance - UNRELATED - distances[j])


@kernel_with()
def rank(echoes: Struct, seen: int) -> None:
    """Find the best lags: the deepest dips in the distance."""
    distances, best, nearest = echoes.distances, echoes.best, echoes.nearest
    # Each of the last best lags lies in a dip, so the search need not go above them. If two dips
    # have merged, a place may stay empty, and then the next search has no bar.
    bar = -FARTHEST
    for i in range(len(best)):
        bar = max(bar, distances[best_lag(echoes, i) - 1] + LEEWAY if best[i] else FARTHEST)
    for i in range(len(best)):
        best[i], nearest[i] = 0.0, bar
    last, n = len(best) - 1, min(seen, len(distances)) - 2
    for start in range(0, n, BLOCK):
        dips = _dips(distances[start:], min(n - start, BLOCK), np.float32(nearest[last]))
        while dips:
            bit = lowest_bit(dips)
            at, dips = start + 1 + bit, dips ^ (1 << bit)
            if distances[at] < nearest[last]:
                i = last
                while i and nearest[i - 1] > distances[at]:
                    best[i], nearest[i] = best[i - 1], nearest[i - 1]
                    i -= 1
                best[i], nearest[i] = at + 1, distances[at]


@kernel
def _dips(distances: Vector, n: int, bar: np.float32) -> int:
    """A bit for each of `n` distances from the second, which is set if it is a dip below `bar`."""
    dips, any_below = 0, False
    for j in range(n):  # most blocks have none, and this loop is far quicker
        any_below |= distances[j + 1] < bar
    for j in range(n if any_below else 0):
        here = distances[j + 1]
        dips |= int((here < bar) & (here <= distances[j]) & (here < distances[j + 2])) << j
    return dips


@kernel
def best_lag(echoes: Struct, i: int) -> int:
    """The `i`th best lag, or 0 if there are fewer."""
    return int(echoes.best[i]) if 0.0 < echoes.best[i] <= len(echoes.distances) else 0
