"""Holds a forecaster to what it foresaw before a run of misses.

A good forecaster follows an outage within a step or two, and then no longer misses it. So while
the values stay off its earlier course, they are judged against that course.
"""

from __future__ import annotations

from streamts.kernels.incidents.records import line
from streamts.kernels.incidents.signs import MISS, MISSES
from streamts.kernels.runtime.compiler import kernel
from streamts.kernels.runtime.layout import Array, Index, Layout, Struct, scratch

STEPS = MISSES // 2 + 1  # misses that move their median


def layout() -> Layout:
    return Layout(
        "course",
        left=Index(STEPS + 1),  # steps of it
        side=float,  # on which every value has missed it, or 0
        held=Array(STEPS),
        offered=scratch(STEPS),  # the forecasts from this step on, if `side_of` it is not 0
    )


@kernel
def side_of(records: Struct, error: float) -> float:
    """1 or -1 for an error halfway to the limit, so that harmless runs set records too. Or 0."""
    if 2.0 * error > line(records, 0, MISS):
        return 1.0
    return -1.0 if -2.0 * error > line(records, 1, MISS) else 0.0


@kernel
def follow(course: Struct, records: Struct, y: float, forecast: float) -> float:
    """Take a step, and return the forecast to judge it by."""
    course.left = max(course.left - 1, 0)
    side = side_of(records, y - forecast)
    if course.left:
        held = course.held[STEPS - course.left]
        off = side_of(records, y - held)
        if off and off == course.side:
            return held
        side *= side == off  # a return to the course is no miss
    course.side = side
    if side:
        course.left = STEPS
        for k in range(STEPS):
            course.held[k] = course.offered[k]
    return forecast
