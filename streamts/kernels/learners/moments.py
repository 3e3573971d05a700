"""The running mean and variance of each feature, and values that lie on another scale altogether.

A weight fitted while a feature was tiny says nothing about a value a thousand times larger. Such a
*stray* counts as unknown, unless the feature explains more than the noise. If strays keep
coming, the feature starts afresh.
"""

from __future__ import annotations

import math

from streamts.kernels.robust import runs
from streamts.kernels.running import FAST, clip, rate_after
from streamts.kernels.runtime.compiler import kernel
from streamts.kernels.runtime.layout import Array, Fixed, Layout, Struct

STRAY = 1000.0  # standard deviations


def layout(n: int, rate: float) -> Layout:
    return Layout(
        "moments",
        rate=Fixed(rate),
        counts=Array(n),
        means=Array(n),
        variances=Array(n),
        strays=Array(n),
    )


# Below, `given` is what the learner would be given for feature `k`, and `square` its mean square.


@kernel
def is_proven(moments: Struct, k: int, square: float, slope: float, noise: float) -> bool:
    return moments.counts[k] >= runs.SETTLED and slope * slope * square > noise


@kernel
def is_stray(given: float, square: float) -> bool:
    return given * given > STRAY * STRAY * square > 0.0


@kernel
def needs_restart(moments: Struct, k: int, stray: bool, proven: bool) -> bool:
    """Count strays. If there are too many, forget the feature, whose weight must then go too."""
    moments.strays[k] = (1.0 - FAST) * moments.strays[k] + stray
    if not stray or moments.strays[k] < (runs.SETTLED if proven else runs.REAL):
        return False
    moments.counts[k] = 0.0
    return True


@kernel
def track(moments: Struct, k: int, value: float, clipped_at: float) -> None:
    count = moments.counts[k] = moments.counts[k] + 1.0
    if count == 1.0:
        moments.means[k], moments.variances[k] = value, 0.0
        return
    rate, variance = rate_after(int(count), moments.rate), moments.variances[k]
    deviation = value - moments.means[k]
    if deviation * deviation > clipped_at * clipped_at * variance > 0.0:
        limit = clipped_at * math.sqrt(variance)
        deviation = clip(deviation, -limit, limit)
    moments.means[k] += rate * deviation
    moments.variances[k] += rate * (deviation * deviation - variance)
