"""Finds a series' periods in its echoes: it is near itself a period ago, and far half way there."""

from __future__ import annotations

import math

from streamts.kernels.echoes import UNRELATED
from streamts.kernels.running import clip
from streamts.kernels.runtime.compiler import rare_kernel
from streamts.kernels.runtime.layout import Vector

TEETH = 8  # multiples of a period that are looked at
CHANCE = 3.5  # contrast that noise can reach, times the root of the number of comparisons
MEMORY = 200  # comparisons that a distance rests on, at most
ENOUGH = 0.4  # share of the best contrast that makes a shorter lag the period


@rare_kernel
def _contrast(distances: Vector, seen: int, unit: int, times: int, stride: int) -> float:
    """How far the lag `unit * times` stands out from other multiples of `unit`, beyond chance."""
    near = far = comparisons = 0.0
    for tooth in range(1, min(TEETH, min(seen, len(distances)) // (unit * times)) + 1, stride):
        lag = unit * times * tooth
        weight = min(seen - lag, MEMORY)
        near += weight * (distances[lag - 1] + UNRELATED)
        far += weight * (distances[lag - unit * (times // 2) - 1] + UNRELATED)
        comparisons += weight
    if far <= 0.0:
        return 0.0
    # Where each value is near the one before, comparisons overlap, and chance goes further.
    novelty = clip((distances[0] + UNRELATED) * comparisons / far, 0.5, 1.0)
    return 1.0 - near / far - CHANCE / (novelty * math.sqrt(comparisons))


@rare_kernel
def strongest(distances: Vector, seen: int, unit: int) -> tuple[int, float]:
    """The multiple of `unit` that is a period, and its contrast; or `unit` and 0 if none is."""
    best, most = 1, 0.0
    for times in range(2, min(2 * seen // 3, len(distances)) // unit + 1):
        contrast = _contrast(distances, seen, unit, times, 1)
        if contrast > most:
            best, most = times, contrast
    found, bar = best, ENOUGH * most
    for times in range(2, best * 3 // 5 + 1):
        if 4 * times < 5 * found:  # once one will do, only its neighbours may take its place
            # Its odd multiples alone, since the even ones of half a period are periods too
            contrast = _contrast(distances, seen, unit, times, 2)
            if contrast > bar:
                found, bar = times, contrast
    return unit * found, most
