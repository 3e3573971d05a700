"""What is usual for each feature: its range, its mean, and how long it keeps a value.

The range runs from the second lowest value to the second highest, so that one wild value, even
the first, does not widen it. Only values inside it are learned from. A row counter has none.
"""

from __future__ import annotations

import math

from streamts.kernels.effects.evidence import TINY
from streamts.kernels.robust.runs import AGREEMENT, REAL
from streamts.kernels.running import FAST, ROUNDING, SLOW, clip, rate_after
from streamts.kernels.runtime.compiler import kernel
from streamts.kernels.runtime.layout import Array, Layout, Struct


def layout(n: int) -> Layout:
    return Layout(
        "usual",
        counts=Array(n),
        lowest=Array(n),
        lows=Array(n),
        highs=Array(n),
        highest=Array(n),
        means=Array(n),
        variances=Array(n),
        jitters=Array(n),  # the mean square change from one step to the next
        absences=Array(n),  # the share of recent steps without a value
        ignored=Array(n),  # whether the target ignored the last wild value
        lasts=Array(n),  # the last value as it was believed, or its stand-in
    )


@kernel
def width(usual: Struct, k: int) -> float:
    return usual.highs[k] - usual.lows[k]


@kernel
def believed(usual: Struct, k: int, value: float, unexplained: float) -> float:
    """The nearest value within a margin of the range. NaN stays.

    It is wider, the smaller the share of the target's variance that is left unexplained, but it
    stops short of another scale.
    """
    margin = 1.0 / AGREEMENT
    if unexplained < 1.0:
        margin = min(margin / math.sqrt(unexplained + TINY), AGREEMENT - 1.0)
    reach = margin * width(usual, k)
    return clip(value, usual.lows[k] - reach, usual.highs[k] + reach)


@kernel
def is_wild(usual: Struct, k: int, value: float) -> bool:
    return abs(value - believed(usual, k, value, 1.0)) > 0.0


@kernel
def is_flag(usual: Struct, k: int) -> bool:
    """Whether it keeps to the ends of its range, which gives the most variance for its mean."""
    most = (usual.means[k] - usual.lows[k]) * (usual.highs[k] - usual.means[k])
    return bool(usual.variances[k] >= 0.8 * most)


@kernel
def change(usual: Struct, k: int, value: float, before: float) -> float:
    """Their difference, or 0 if either is NaN, or if it is only rounding."""
    return value - before if abs(value - before) > ROUNDING * width(usual, k) else 0.0


@kernel
def persistence(usual: Struct, k: int) -> float:
    """The correlation of one value with the next, from 0 to 1."""
    spread = 2.0 * usual.variances[k]
    return 1.0 - usual.jitters[k] / spread if spread > usual.jitters[k] else 0.0


@kernel
def guess(usual: Struct, k: int, last: float) -> float:
    """A stand-in for the unknown value that follows `last`."""
    return usual.means[k] + persistence(usual, k) * (last - usual.means[k])


@kernel
def uncertainty(usual: Struct, k: int) -> float:
    """About the mean square error of a `guess`.

    It fades while the feature stays away, since the model's own noise then covers it.
    """
    return min(usual.variances[k], usual.jitters[k]) * (1.0 - usual.absences[k])


@kernel
def ahead(usual: Struct, k: int, value: float) -> float:
    """A future value, or NaN if it is wild and the last such value was ignored."""
    return math.nan if usual.ignored[k] and is_wild(usual, k, value) else value


@kernel
def is_rescaled(usual: Struct, k: int, before: float) -> bool:
    """Whether the range is on another scale than when it had this width."""
    return bool(width(usual, k) > AGREEMENT * before > 0.0)


@kernel
def observe(usual: Struct, k: int, value: float) -> bool:
    """Take a step. Return whether to learn from it, with the value that is left in `lasts`.

    That is a known value inside the range, or one that widens the range to another scale, on which
    the slopes so far say nothing.
    """
    last, lowest, highest = usual.lasts[k], usual.lowest[k], usual.highest[k]
    absent = value != value and usual.counts[k] > 0.0
    usual.absences[k] += FAST * (absent - usual.absences[k])
    if value != value:
        usual.lasts[k] = guess(usual, k, last)
        return False
    before = width(usual, k)
    count = usual.counts[k] = usual.counts[k] + 1.0
    if count == 1.0:
        lowest = highest = value
    if count <= REAL:  # start from the median
        last = usual.lows[k] = usual.highs[k] = usual.means[k] = clip(value, lowest, highest)
    elif lowest == highest:  # a flag, raised for the first time
        usual.lows[k], usual.highs[k] = min(last, value), max(last, value)
    else:
        usual.lows[k] = min(usual.lows[k], max(value, lowest))
        usual.highs[k] = max(usual.highs[k], min(value, highest))
    usual.lowest[k], usual.highest[k] = min(lowest, value), max(highest, value)

    kept = usual.lasts[k] = believed(usual, k, value, 1.0)
    rate, deviation = rate_after(int(count), SLOW), kept - usual.means[k]
    usual.means[k] += rate * deviation
    usual.variances[k] += rate * (deviation * deviation - usual.variances[k])
    usual.jitters[k] += rate * ((kept - last) ** 2 - usual.jitters[k])
    widened = is_rescaled(usual, k, before)
    return count >= REAL and (usual.lows[k] <= value <= usual.highs[k] or widened)
