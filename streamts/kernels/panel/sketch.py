"""A percentile of many values, in constant memory and in whatever order they come.

A *sketch* is a histogram with only the bins that are in use, all zeros when it is empty. A value's
bin is the value with its last `LEVEL` bits cleared, so a bin's width is in proportion to its size.
The level starts at zero, where the sketch is exact, and rises whenever there are too many bins.
This is the uniform collapse of UDDSketch (Epicoco et al., 2020), on the bits of a float.
"""

from __future__ import annotations

import math

import numpy as np

from streamts.kernels.runtime.compiler import kernel, rare_kernel
from streamts.kernels.runtime.layout import Vector

BINS = 256
LEVEL, N_BINS, EDGES = range(3)  # the words of a sketch, whose counts follow its edges
COUNTS = EDGES + BINS + 1
WORDS = COUNTS + BINS + 1


@kernel
def _edge(value: float, level: int, beyond: int) -> float:
    """The edge of a value's bin that is nearer to zero or, with 1 for `beyond`, the other."""
    bits = np.float64(abs(value)).view(np.int64)
    return math.copysign(np.int64(((bits >> level) + beyond) << level).view(np.float64), value)


@kernel
def _n_bins(sketch: Vector) -> int:
    return max(min(int(sketch[N_BINS]), BINS), 0)  # whatever a stored file says


@rare_kernel
def add(sketch: Vector, value: float, copies: float) -> None:
    level, n = int(sketch[LEVEL]), _n_bins(sketch)
    edge, low, high = _edge(value, level, 0), 0, n
    while low < high:
        middle = (low + high) // 2
        if sketch[EDGES + middle] < edge:
            low = middle + 1
        else:
            high = middle
    if low == n or sketch[EDGES + low] != edge:
        for i in range(n, low, -1):
            sketch[EDGES + i], sketch[COUNTS + i] = sketch[EDGES + i - 1], sketch[COUNTS + i - 1]
        sketch[EDGES + low], sketch[COUNTS + low], n = edge, 0.0, n + 1
    sketch[COUNTS + low] += copies
    while n > BINS and level < 62:
        level += 1
        n = _collapse(sketch, level, n)
    sketch[LEVEL], sketch[N_BINS] = level, n


@kernel
def _collapse(sketch: Vector, level: int, n: int) -> int:
    kept = 0
    for i in range(n):
        edge, count = _edge(sketch[EDGES + i], level, 0), sketch[COUNTS + i]
        sketch[EDGES + i] = sketch[COUNTS + i] = 0.0
        if not kept or sketch[EDGES + kept - 1] != edge:
            sketch[EDGES + kept] = edge
            kept += 1
        sketch[COUNTS + kept - 1] += count
    return kept


@rare_kernel
def quantile(sketch: Vector, size: float, share: float) -> float:
    """As NumPy's, between the two nearest of the sketch's `size` values."""
    rank = share * (size - 1.0)
    below = np.floor(rank)
    low, high = _ranked(sketch, below), _ranked(sketch, min(below + 1.0, size - 1.0))
    return low + (rank - below) * (high - low)


@rare_kernel
def _ranked(sketch: Vector, rank: float) -> float:
    """The value that has this many below it, if those of a bin are evenly spread."""
    level = int(sketch[LEVEL])
    for i in range(_n_bins(sketch)):
        edge, count = sketch[EDGES + i], sketch[COUNTS + i]
        if rank < count:
            other = _edge(edge, level, 1) if level and edge else edge
            return min(edge, other) + abs(other - edge) * (rank + 0.5) / count
        rank -= count
    return math.nan
