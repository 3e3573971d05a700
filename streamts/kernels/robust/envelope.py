"""The last check: the plausible range of whatever leaves a model, applied once.

The envelope rests on the series as it came. With `width` the distance between its lowest and its
highest value, a forecast h steps ahead may leave that range by

    margin * width + the features' known effect + trend(h)

A trend is allowed for as far as it has been borne out: see `_trend`. A quantile may lie further
out, by its log odds times the width. The envelope also keeps to the series' support: its limits,
its sign, whole numbers, and a running total that never falls.

It is a net. A forecast that it has to catch is a fault in the model inside.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from streamts.kernels.robust import totals, warmup
from streamts.kernels.robust.runs import FAR, REAL, SETTLED
from streamts.kernels.running import FAST, SLOW, clip, rate_after
from streamts.kernels.runtime import verbs
from streamts.kernels.runtime.compiler import kernel, kernel_with, rare_kernel
from streamts.kernels.runtime.layout import Fixed, Layout, Matrix, Struct, Vector

PACE_ROOM = 2.0  # times the pace at which the series has moved
PEAK = 1000.0  # times the series' size, beyond which one value is no seasonal peak
DUST = 1e-9  # what arithmetic upstream may have left on a whole number
NO_LIMITS = (-math.inf, math.inf)


def marks_layout(
    periods: Sequence[int], margin: float, limits: Sequence[float], crosses_zero: bool = False
) -> Layout:
    """With `crosses_zero`, a falling trend may take a positive series below zero."""
    return Layout(
        "marks",
        period=Fixed(min(periods)),
        longest=Fixed(max(periods)),
        slowest=Fixed(min(SLOW, 0.05 / max(periods))),  # pace, in widths per step
        margin=Fixed(margin),
        floor=Fixed(float(limits[0])),
        ceiling=Fixed(float(limits[1])),
        crosses_zero=Fixed(int(crosses_zero)),
        count=int,  # steps since the first value
        gap=int,  # since the last
        last=float,
        low=float,
        high=float,
        fall=float,  # how fast new records have been set lately, per step
        rise=float,
        streak=int,  # values in a row that set one
        widening=float,  # the share by which the last of them widened the range
        growth=float,  # the lesser of that and the one before
        record_at=int,
        under=float,  # lone values that were far beyond the series' size, or 0
        over=float,
        outlier_at=int,
        fractional=int,  # whether any value has not been a whole number
        dust=int,  # tiny values in a row, before any other
        total=totals.LAYOUT,
    )


def layout(inner: Layout, marks: Layout) -> Layout:
    return Layout("envelope", marks=marks, inner=inner)


@kernel
def _size(marks: Struct) -> float:
    return max(marks.high, -marks.low)


@kernel
def cleaned(marks: Struct, y: float) -> float:
    """Take rounding error off a whole number, so that -1e-10 is no negative sale.

    With no size to judge by, a tiny negative value is zero unless the series has only such values.
    """
    whole = np.rint(y) + 0.0
    if not abs(y - whole) <= DUST:
        return y
    size = max(_size(marks), abs(whole))
    unsized = size == 0.0 and y < 0.0 and marks.dust < SETTLED
    return whole if unsized or abs(y - whole) <= DUST * size else y


@kernel
def observe(marks: Struct, came: float) -> float:
    """Take a step, and return its value as the model is to learn it."""
    y = cleaned(marks, came)
    if marks.count == 0:
        if y != y:
            return y
        marks.low = marks.high = marks.total.value = y
    if y == 0.0:
        marks.dust = marks.dust + 1 if came else 0
    marks.count += 1
    keep = 1.0 - _record_rate(marks)
    marks.fall *= keep
    marks.rise *= keep
    if not marks.total.fallen:
        totals.observe(marks.total, y)
    if marks.low <= y <= marks.high:
        marks.streak = 0
    elif y != y or not _widen(marks, y):
        marks.gap += 1
        return y
    if not marks.fractional:
        marks.fractional = y != np.rint(y)
    marks.gap, marks.last = 0, y
    return y


@kernel
def _record_rate(marks: Struct) -> float:
    """The pace of records is that of the last quarter of a young series."""
    return rate_after(1 + (marks.count >> 2), FAST)


@rare_kernel
def _widen(marks: Struct, y: float) -> bool:
    """Move the marks out to a record. Return False for an outlier that nothing has confirmed.

    Of two outliers on one side, the lesser is confirmed.
    """
    if max(marks.low - y, y - marks.high) > FAR * _size(marks) > 0.0 and marks.count > warmup.STEPS:
        marks.low = min(marks.low, max(y, marks.under)) if marks.under else marks.low
        marks.high = max(marks.high, min(y, marks.over)) if marks.over else marks.high
        if max(marks.low - y, y - marks.high) > FAR * _size(marks):
            marks.under, marks.over = min(marks.under, y), max(marks.over, y)
            marks.outlier_at = marks.count
            return False
    fall, rise = max(marks.low - y, 0.0), max(y - marks.high, 0.0)
    marks.fall += _record_rate(marks) * fall
    marks.rise += _record_rate(marks) * rise
    width = marks.high - marks.low
    widening = (fall + rise) / width if width else 0.0
    marks.growth, marks.widening = min(widening, marks.widening) if marks.streak else 0.0, widening
    marks.streak, marks.record_at = marks.streak + 1, marks.count
    marks.low, marks.high = min(marks.low, y), max(marks.high, y)
    return True


@kernel
def _trend(marks: Struct, steps: int) -> tuple[float, float]:
    """How far a trend may go below and above the range in `steps`. It is the furthest of three:

    - Twice the pace of recent records, kept up for good. It counts from the last record if that
      may have been the season's peak.
    - Twice the range over the time that it took, kept up for twice that time. That allows for a
      steady trend that is making up for a setback.
    - Where record follows record, compound growth, for as long again as it has lasted, up to
      `FAR` widths.

    Counts that span only a few units are too coarse to show a trend, and get less of the first two.
    """
    width = marks.high - marks.low
    steady = width * min(steps * rate_after(marks.count, marks.slowest), 2.0)
    since = steps + min(marks.count - marks.record_at, marks.longest - 1)
    fastest = width * rate_after(marks.count, FAST)  # or one early record would pass for a pace
    room = PACE_ROOM * (1.0 if marks.fractional else min(width / (2 * REAL), 1.0))
    below = room * max(since * min(marks.fall, fastest), steady)
    above = room * max(since * min(marks.rise, fastest), steady)
    if marks.streak >= REAL:
        power = min(steps, marks.streak) * math.log1p(marks.growth)
        compound = width * min(math.expm1(min(power, FAR)), FAR)
        if marks.last == marks.high:
            above = max(above, compound)
        else:
            below = max(below, compound)
    return below, above


@kernel
def _range(marks: Struct, step: int, room: float) -> tuple[float, float]:
    """The plausible range `step` steps ahead. An outlier in the first season may be its peak."""
    low, high = marks.low, marks.high
    in_phase = (marks.count + step - marks.outlier_at) % marks.period == 0
    if in_phase and 0 < marks.outlier_at <= marks.longest and marks.over < PEAK * _size(marks):
        high = max(high, marks.over)
    below, above = _trend(marks, marks.gap + step)
    room += marks.margin * (marks.high - marks.low)
    return low - below - room, high + above + room


@kernel
def lowest(marks: Struct) -> float:
    """Unless it was given a floor, a series that has never been negative stays so."""
    unbounded = marks.floor == -math.inf
    return min(0.0, marks.ceiling) if unbounded and marks.low >= 0.0 else marks.floor


@kernel_with()
def confine(marks: Struct, room: float, out: Vector) -> None:
    """Bring a forecast into the envelope, which is `room` wider. NaN becomes the last value."""
    floor, total = lowest(marks), totals.so_far(marks.total)
    for step in range(len(out)):
        value = out[step]
        if marks.count and not marks.low <= value <= marks.high:
            low, high = _range(marks, step + 1, room)
            value = clip(value, low, high) if value == value else marks.last
            if marks.crosses_zero and marks.low > 0.0:
                floor = min(floor, marks.low - PACE_ROOM * (marks.gap + step + 1) * marks.fall)
        out[step] = clip(max(value, total), floor, marks.ceiling)
        total = out[step] if total > -math.inf else total


@kernel_with()
def confine_quantiles(marks: Struct, room: float, shares: Vector, table: Matrix) -> None:
    """As `confine`, for the quantiles at `shares`. NaN is an unknown one, and stays."""
    # A few values say little of the spread, so their size counts too.
    spread = marks.high - marks.low + room + FAR * _size(marks) / max(marks.count, 1)
    for step in range(len(table) if marks.count else 0):
        for i in range(len(shares)):
            if not marks.low <= table[step, i] <= marks.high:
                low, high = _range(marks, step + 1, room)
                reach = spread * math.log(shares[i] / (1.0 - shares[i]))
                table[step, i] = clip(table[step, i], low + min(reach, 0.0), high + max(reach, 0.0))
    keep_to_support(marks, lowest(marks), not marks.fractional, table)


@kernel_with()
def keep_to_support(marks: Struct, floor: float, whole: bool, table: Matrix) -> None:
    """Make each column of quantiles a path that the series could take."""
    for i in range(table.shape[1]):
        total = totals.so_far(marks.total)
        for step in range(len(table)):
            value = np.rint(table[step, i]) + 0.0 if whole else table[step, i]
            table[step, i] = clip(total if value < total else value, floor, marks.ceiling)
            total = table[step, i] if total > -math.inf and value == value else total


@verbs.learn.register("envelope")
def learn(envelope: Struct, y: float, x: Vector) -> None:
    verbs.learn(envelope.inner, observe(envelope.marks, y), x)


@verbs.forecast.register("envelope")
def forecast(envelope: Struct, xs: Matrix, out: Vector) -> None:
    verbs.forecast(envelope.inner, xs, out)
    confine(envelope.marks, verbs.room(envelope.inner), out)


@verbs.quantiles.register("envelope")
def quantiles(envelope: Struct, xs: Matrix, shares: Vector, out: Vector, table: Matrix) -> None:
    verbs.quantiles(envelope.inner, xs, shares, out, table)
    room = verbs.room(envelope.inner)
    confine(envelope.marks, room, out)
    confine_quantiles(envelope.marks, room, shares, table)
