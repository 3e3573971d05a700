"""Stretches each tail of the blend's distribution until it is missed its share of the time."""

from __future__ import annotations

import numpy as np

from streamts.kernels.running import clip
from streamts.kernels.runtime.compiler import kernel
from streamts.kernels.runtime.layout import Array, Fixed, Index, Layout, Struct, scratch

SHARES = (0.05, 0.1, 0.5, 0.9, 0.95)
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
        # Logarithms, one for each share. Those of the deciles stretch the way from the median to
        # them, and the outer two the way beyond. The median's is the power of the phase's noise.
        stretches=Array(len(SHARES)),
        noises=Array(reach),  # their logarithms, for each step that was issued
        issued=Array(reach, len(SHARES)),
        means=scratch(reach),
    )


@kernel
def settle(calibration: Struct, y: float, floor: float, ceiling: float) -> None:
    """`floor` and `ceiling` are limits on which values pile up."""
    if calibration.left == 0:
        return
    issued = calibration.issued[len(calibration.issued) - calibration.left]
    noise, stretches = (
        calibration.noises[len(calibration.issued) - calibration.left],
        calibration.stretches,
    )
    calibration.left -= 1
    for i, share in enumerate(calibration.shares):
        # A bound that lies on the median or on a limit says nothing of its tail's width.
        if y == y and issued[i] != issued[2] and floor < issued[i] < ceiling:
            missed, expected = (y > issued[i], 1.0 - share) if i > 2 else (y < issued[i], share)
            move = calibration.step * (missed - expected) * 0.1 / expected
            stretches[i] = clip(stretches[i] + move, -FURTHEST, FURTHEST)
            stretches[2] = clip(stretches[2] + move * noise, 0.0, 1.0)
