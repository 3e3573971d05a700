"""Stretches each tail of the blend's distribution until it is missed its share of the time."""

from __future__ import annotations

import numpy as np

from streamts.kernels.running import clip
from streamts.kernels.runtime.compiler import kernel
from streamts.kernels.runtime.layout import Array, Fixed, Index, Layout, Struct, scratch

SHARES = (0.05, 0.1, 0.5, 0.9, 0.95)
STEP = 0.02  # of a stretch's logarithm, for each miss one step ahead. Later ones come in runs
FURTHEST = 1.5
NEAR = 3  # steps ahead that have a stretch of their own too
REACH = 48  # steps ahead that are checked, at most


def layout(horizon: int) -> Layout:
    reach = min(horizon, REACH)
    return Layout(
        "calibration",
        shares=Fixed(np.array(SHARES)),
        step=Fixed(STEP / reach**0.5),
        left=Index(reach + 1),  # steps of the issued forecast that have yet to come
        # Logarithms, one for each share. Those of the deciles stretch the way from the median to
        # them, and the outer two the way beyond. The median's is the power of the phase's noise.
        stretches=Array(len(SHARES)),
        nearby=Array(NEAR),  # for both tails of each of the first steps
        noises=Array(reach),  # their logarithms, for each step that was issued
        issued=Array(reach, len(SHARES)),
        means=scratch(reach),
    )


@kernel
def is_due(calibration: Struct, count: int) -> bool:
    """A forecast is issued a few steps after the last has run out, in time with no season."""
    return calibration.left == 0 and count * 0.618034 % 1.0 < 0.3


@kernel
def settle(calibration: Struct, y: float, floor: float, ceiling: float) -> None:
    """`floor` and `ceiling` are limits on which values pile up."""
    if calibration.left == 0:
        return
    ahead, stretches = len(calibration.issued) - calibration.left, calibration.stretches
    issued, noise, nearby = calibration.issued[ahead], calibration.noises[ahead], calibration.nearby
    calibration.left -= 1
    for i, share in enumerate(calibration.shares):
        # A bound that lies on the median or on a limit says nothing of its tail's width.
        if y == y and issued[i] != issued[2] and floor < issued[i] < ceiling:
            missed, expected = (y > issued[i], 1.0 - share) if i > 2 else (y < issued[i], share)
            move = calibration.step * (missed - expected) * 0.1 / expected
            stretches[i] = clip(stretches[i] + move, -FURTHEST, FURTHEST)
            stretches[2] = clip(stretches[2] + move * noise, 0.0, 1.0)
            if ahead < NEAR:
                nearby[ahead] = clip(nearby[ahead] + 0.25 * move, -FURTHEST, FURTHEST)
