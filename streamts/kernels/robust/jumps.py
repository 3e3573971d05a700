"""The steps of the last season as they came, so that a jump that returns can be recognised."""

from __future__ import annotations

import numpy as np

from streamts.kernels import ring
from streamts.kernels.runtime.compiler import kernel, rare_kernel
from streamts.kernels.runtime.layout import Array, Fixed, Index, Layout, Struct


def layout(periods: tuple[int, ...]) -> Layout:
    seasons = sorted(period for period in periods if period > 1)
    size = max(seasons, default=0)
    return Layout(
        "jumps",
        periods=Fixed(np.array(seasons, np.int64)),
        newest=Index(max(size, 1)),
        steps=Array(size),  # each value less the one before
        withheld=Array(size),  # each value less what the core remembers of it
    )


@kernel
def record(jumps: Struct, step: float, withheld: float) -> None:
    if len(jumps.steps):
        newest = jumps.newest = ring.advance(jumps.newest, len(jumps.steps))
        jumps.steps[np.uint64(newest)], jumps.withheld[np.uint64(newest)] = step, withheld


@kernel
def slot(jumps: Struct, lag: int) -> np.uint64:
    return ring.slot(jumps.newest, len(jumps.steps), lag)


@rare_kernel
def period_of(jumps: Struct, step: float, error: float) -> int:
    """The period after which a `step` with a large `error` repeats an earlier jump, or 0."""
    for i in range(len(jumps.periods)):
        period = jumps.periods[i]
        before = jumps.steps[slot(jumps, period)]
        if 2.0 * abs(step - before) < max(abs(error), abs(step) + abs(before)):
            return period
    return 0


@kernel
def amend(jumps: Struct, withheld: float) -> None:
    """Note that the newest step was a jump that the core did not get."""
    if len(jumps.steps):
        jumps.steps[jumps.newest] = jumps.withheld[jumps.newest] = withheld


@rare_kernel
def share_with_gap(jumps: Struct, gap: int) -> None:
    """The newest jump may have come at any of up to `gap` missing steps just before it."""
    for lag in range(2, min(1 + gap, len(jumps.steps)) + 1):
        at = slot(jumps, lag)
        if jumps.withheld[at]:
            return
        jumps.steps[at], jumps.withheld[at] = (
            jumps.steps[jumps.newest],
            jumps.withheld[jumps.newest],
        )
