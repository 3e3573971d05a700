"""How far a regressor goes beyond the values that it has learned from.

Features and predictions are held within a *reach* of their ranges. That is half a range, and more
as the fit nears an exact one. A feature with only two values has shown no line, and has no reach.
A curve gets no such half range: it passes both the range and the line only as far as it has earned.
Beyond the target's range, a prediction is drawn back as far as the last such one overshot:

    prediction = edge + (1 - overshoot) * (estimate, within reach - edge)
"""

from __future__ import annotations

import math

from streamts.kernels.running import FAST, LARGEST, clip
from streamts.kernels.runtime.compiler import kernel
from streamts.kernels.runtime.layout import Array, Layout, Struct, Vector

LEAST_REACH = 0.5  # in ranges
EXACT = 12.0  # the target's standard deviation over the mean error, for a reach of one range
RECENT = 0.25
MISSED = 4.0  # in mean errors
FAR = 10.0  # in ranges: a target this far out that comes again to the digit is a marker


def layout(n_features: int) -> Layout:
    n = 1 + n_features  # the target comes first
    return Layout(
        "ranges",
        marker=float,  # such as 9999 for a failed reading
        recent=float,  # the mean size of the last few errors
        overshoots=Array(2),  # below the target's range, and above it
        values=Array(n),  # how many different ones a column has had, up to 3
        lows=Array(n),
        highs=Array(n),
        strides=Array(n),  # by how much the latest value widened the range
    )


@kernel
def earned(ranges: Struct, variance: float, recurring: float) -> float:
    """The reach that a fit has earned, given the target's variance and the error that recurs."""
    mean_error = max(ranges.recent, recurring / MISSED)
    ratio = variance / (EXACT * mean_error) ** 2
    return min(ratio, LARGEST) if mean_error > 0.0 and ratio == ratio else LEAST_REACH


@kernel
def reach(ranges: Struct, variance: float, recurring: float) -> float:
    return max(earned(ranges, variance, recurring), LEAST_REACH)


@kernel
def hold_curve(ranges: Struct, curve: float, line: float, reach: float) -> float:
    """A curve's estimate, within `reach` of the target's range or of a line's estimate.

    Rules that rest on a few rows, such as those of an outage, can be far steeper than any line.
    """
    low, high = ranges.lows[0], ranges.highs[0]
    room = reach * (high - low) if ranges.values[0] else math.inf
    return clip(curve, min(low, line) - room, max(high, line) + room)


@kernel
def hold(ranges: Struct, row: Vector, reach: float, held: Vector) -> None:
    """Write `row` to `held`, with each feature within reach."""
    for k in range(len(row)):
        low, high, values = ranges.lows[1 + k], ranges.highs[1 + k], ranges.values[1 + k]
        room = reach * (high - low) if values > 2.0 else 0.0
        held[k] = clip(row[k], low - room, high + room) if values else row[k]


@kernel
def hold_clocks(ranges: Struct, row: Vector, held: Vector) -> bool:
    """As `hold`, but only for features that have just set a record, as a date does at every row.

    Those are held to two more strides. Return whether any was.
    """
    changed = False
    for k in range(len(row)):
        low, high, room = ranges.lows[1 + k], ranges.highs[1 + k], 2.0 * ranges.strides[1 + k]
        held[k] = clip(row[k], low - room, high + room) if room else row[k]
        changed |= abs(held[k] - row[k]) > 0.0
    return changed


@kernel
def _beyond(ranges: Struct, estimate: float, reach: float) -> tuple[float, float]:
    """The nearest value in the target's range, and how far past it the estimate may go."""
    if not ranges.values[0]:
        return estimate, 0.0
    low, high = ranges.lows[0], ranges.highs[0]
    edge, room = clip(estimate, low, high), reach * (high - low)
    below = min(room, low) if low >= 0.0 and reach <= 1.0 else room  # a count stays positive
    return edge, clip(estimate - edge, -below, room)


@kernel
def limit(ranges: Struct, estimate: float, reach: float) -> float:
    edge, gap = _beyond(ranges, estimate, reach)
    return edge + (1.0 - ranges.overshoots[int(gap > 0.0)]) * gap


@kernel
def is_marker(ranges: Struct, y: float) -> bool:
    return y == ranges.marker != 0.0 and not ranges.lows[0] <= y <= ranges.highs[0]


@kernel
def judge(ranges: Struct, y: float, estimate: float, mean_error: float) -> None:
    """Note how an estimate turned out, had nothing been held within reach."""
    edge, gap = _beyond(ranges, estimate, LARGEST)
    missed = abs(y - limit(ranges, estimate, LARGEST)) > MISSED * mean_error
    ranges.recent += RECENT * (abs(y - estimate) - ranges.recent)
    if abs(gap) <= MISSED * mean_error:  # too near to tell, so the last lesson fades
        ranges.overshoots[0] = max(ranges.overshoots[0] - FAST, 0.0)
        ranges.overshoots[1] = max(ranges.overshoots[1] - FAST, 0.0)
    if gap != 0.0 and missed:
        ranges.overshoots[int(gap > 0.0)] = clip(1.0 - (y - edge) / gap, 0.0, 1.0)


@kernel
def widen(ranges: Struct, y: float, row: Vector, estimate: float) -> None:
    """Take in a row. A target that the model did not foresee at most doubles its range."""
    low, high = ranges.lows[0], ranges.highs[0]
    room = 0.0 if is_marker(ranges, y) else high - low if high > low else math.inf
    if not low - FAR * room <= y <= high + FAR * room:
        ranges.marker = y
    include(ranges, 0, clip(y, min(low - room, estimate), max(high + room, estimate)))
    for k in range(len(row)):
        if row[k] == row[k]:
            include(ranges, 1 + k, row[k])


@kernel
def include(ranges: Struct, k: int, value: float) -> None:
    low, high = (ranges.lows[k], ranges.highs[k]) if ranges.values[k] else (value, value)
    new = not ranges.values[k] or (value != low and value != high)
    ranges.values[k] = min(ranges.values[k] + new, 3.0)
    ranges.strides[k] = max(low - value, value - high, 0.0)
    ranges.lows[k], ranges.highs[k] = min(low, value), max(high, value)
