"""Stretches each tail of the blend's distribution until it is missed its share of the time."""

from __future__ import annotations

import numpy as np

from streamts.kernels.running import clip
from streamts.kernels.runtime.compiler import kernel
from streamts.kernels.runtime.layout import Array, Fixed, Index, Layout, Struct, scratch

SHARES = (0.025, 0.1, 0.5, 0.9, 0.975)
STEP = 0.04  # of a stretch's logarithm, for each miss one step ahead. Later ones come in runs
FURTHEST = 1.5
REACH = 48  # steps ahead that are checked, at most


def layout(horizon: int) -> Layout:
    """A forecast is issued once the last has run out, at times that drift through any season."""
    reach = min(horizon, REACH)
    every = (reach + 6) | 1
    return Layout(
        "calibration",
        shares=Fixed(np.array(SHARES)),
        every=Fixed(every),
        step=Fixed(STEP / reach**0.5),
        left=Index(reach + 1),  # steps of the issued forecast that have yet to come
        stretches=Array(2),  # logarithms, for the low and the high side
        issued=Array(reach, len(SHARES)),
        means=scratch(reach),
    )


@kernel
def settle(calibration: Struct, y: float, floor: float, ceiling: float) -> None:
    """`floor` and `ceiling` are limits on which values pile up."""
    if calibration.left == 0:
        return
    issued = calibration.issued[len(calibration.issued) - calibration.left]
    calibration.left -= 1
    for i, share in enumerate(calibration.shares):
        # A bound that lies on the median or on a limit says nothing of its tail's width.
        if y == y and issued[i] != issued[2] and floor < issued[i] < ceiling:
            side = int(share > 0.5)
            missed, expected = (y > issued[i], 1.0 - share) if side else (y < issued[i], share)
            stretch = calibration.stretches[side] + calibration.step * (missed - expected)
            calibration.stretches[side] = clip(stretch, -FURTHEST, FURTHEST)
