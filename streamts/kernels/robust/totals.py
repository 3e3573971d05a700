"""Whether a series is a running total, and how far it has come."""

from __future__ import annotations

import math

from streamts.kernels.robust.runs import FAR, REAL
from streamts.kernels.runtime.compiler import kernel, rare_kernel
from streamts.kernels.runtime.layout import Layout, Struct

LAYOUT = Layout(
    "total",
    fallen=int,
    rises=int,
    value=float,
    leap=float,  # the largest rise
    held=int,  # values in a row that lay far beyond such a rise, and may be glitches
)


@rare_kernel
def observe(total: Struct, y: float) -> None:
    rise = y - total.value
    if rise != rise:
        return
    total.held = total.held + 1 if rise > FAR * total.leap > 0.0 else 0
    if not 0 < total.held < REAL:
        total.fallen, total.rises = rise < 0.0, total.rises + (rise > 0.0)
        total.value, total.leap, total.held = y, max(total.leap, rise), 0


@kernel
def so_far(total: Struct) -> float:
    """The total, once it has risen too often without a fall for that to be chance, or else -inf."""
    return total.value if total.rises >= 2 * REAL and not total.fallen else -math.inf
