"""A row's weight counts against the mean of recent weights, so their unit does not matter."""

from __future__ import annotations

from streamts.kernels.running import SLOW, rate_after
from streamts.kernels.runtime.compiler import kernel
from streamts.kernels.runtime.layout import Layout, Struct

LEAST = 1e-12

LAYOUT = Layout("row_weights", count=int, mean=float)


@kernel
def relative(weights: Struct, w: float) -> float:
    weights.count += 1
    weights.mean += rate_after(weights.count, SLOW) * (w - weights.mean)
    return max(w / weights.mean, LEAST)
