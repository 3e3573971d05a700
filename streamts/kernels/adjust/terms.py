"""What is usual for each feature, and the terms that it gives the regression.

Values are measured from the feature's first, so that zeros in a row of terms mean "never seen".
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from streamts.kernels.robust.runs import AGREEMENT, FAR, SETTLED
from streamts.kernels.running import FAST, SLOW, clip, rate_after
from streamts.kernels.runtime.compiler import kernel
from streamts.kernels.runtime.layout import Array, Layout, Struct, Vector

# The bend is a parabola through the first two values, so a flag has none. Beyond the values seen,
# it goes straight on. The tail is a fading mean of the lags after 3.
VALUE, PRESENT, LOG, BEND, LAG_1, LAG_2, LAG_3, TAIL = range(8)
TERMS = 8
TAIL_RATE = 0.25
VAST = 1e50  # the limit on a bend, whose square must not overflow
WILD = AGREEMENT - 1.0  # widths beyond its range, from which a value is suspect


def layout(n: int) -> Layout:
    return Layout(
        "usual",
        counts=Array(n),  # of its values
        ages=Array(n),  # steps since the first
        origins=Array(n),
        seconds=Array(n),  # the first value that differed, less the origin
        lows=Array(n),
        highs=Array(n),
        means=Array(n),
        variances=Array(n),
        jitters=Array(n),  # the mean square change from one step to the next
        positive=Array(n),  # whether its first values all were, which gives it a logarithm
        absences=Array(n),  # the share of recent steps without a value
        sparse=Array(n),  # whether that was most of them, when it last had one
        strays=Array(n),  # wild values that the series has ignored
        ignored=Array(n),  # whether the last wild value was one
    )


def sparse(model: Layout, states: Vector) -> Any:
    """Whether each feature is sent only when it is not zero, in a state or in any row of states."""
    ends = (name for name in model.fields if name.endswith("usual.sparse"))
    prefix = next(ends, "").removesuffix("sparse")
    if not prefix:
        return False
    names = "sparse", "lows", "highs", "absences"
    seen, lows, highs, absences = (model.fields[prefix + name].of(states) for name in names)
    return np.atleast_2d((seen > 0) | ((lows == highs) & (absences > 0))).any(axis=0)


@kernel
def nearest(usual: Struct, k: int, value: float, widths: float) -> float:
    """The nearest value within so many widths of the range. NaN stays."""
    reach = widths * (usual.highs[k] - usual.lows[k])
    return clip(value, usual.lows[k] - reach, usual.highs[k] + reach)


@kernel
def is_wild(usual: Struct, k: int, value: float, widths: float) -> bool:
    """The first few values say little of the range, and a constant says nothing."""
    low, high = usual.lows[k], usual.highs[k]
    judged = usual.counts[k] > SETTLED / 2 or abs(value) > FAR * max(-low, high)
    return bool(judged and low < high and abs(value - nearest(usual, k, value, widths)) > 0.0)


@kernel
def is_flag(usual: Struct, k: int) -> bool:
    """Whether it keeps to the ends of its range, which gives the most variance for its mean."""
    most = (usual.means[k] - usual.lows[k]) * (usual.highs[k] - usual.means[k])
    return bool(usual.variances[k] >= 0.99 * most)


@kernel
def _missed(usual: Struct, k: int) -> float:
    """How far an absent value is an unknown one: not at all, if most of them are absent."""
    return max(1.0 - 4.0 * usual.absences[k] ** 2, 0.0)


@kernel
def persistence(usual: Struct, k: int) -> float:
    """The correlation of one value with the next, from 0 to 1."""
    spread = 2.0 * usual.variances[k]
    return 1.0 - usual.jitters[k] / spread if spread > usual.jitters[k] else 0.0


@kernel
def uncertainty(usual: Struct, k: int) -> float:
    """About the mean square error of the stand-in that `advance` gives an absent value."""
    return _missed(usual, k) * min(usual.variances[k], usual.jitters[k])


@kernel
def _log(usual: Struct, k: int, value: float) -> float:
    return math.log(max(value / usual.origins[k], 1.0 / FAR)) if usual.positive[k] else 0.0


@kernel
def write_widths(usual: Struct, k: int, out: Vector) -> None:
    """The width of each term's range."""
    for j in range(TERMS * k, TERMS * (k + 1)):
        out[j] = usual.highs[k] - usual.lows[k]
    out[TERMS * k + PRESENT] = 1.0
    out[TERMS * k + BEND] = min(0.25 * out[TERMS * k + VALUE] ** 2, VAST)
    out[TERMS * k + LOG] = _log(usual, k, usual.highs[k]) - _log(usual, k, usual.lows[k])


@kernel
def advance(usual: Struct, k: int, value: float, terms: Vector) -> None:
    """Overwrite a step's terms with those of the next step, whose value may be NaN."""
    own, origin, mean = terms[TERMS * k :], usual.origins[k], usual.means[k]
    own[TAIL] += TAIL_RATE * (own[LAG_3] - own[TAIL])
    own[LAG_3], own[LAG_2] = own[LAG_2], own[LAG_1]
    own[LAG_1] = -origin if usual.sparse[k] and not own[PRESENT] else own[VALUE]  # absent is zero
    own[PRESENT] = value == value
    if value != value:
        value = mean + _missed(usual, k) * persistence(usual, k) * (origin + own[VALUE] - mean)
    own[VALUE], own[LOG] = value - origin, _log(usual, k, value)
    beyond = value - clip(value, usual.lows[k], usual.highs[k])
    bend = own[VALUE] * (own[VALUE] - usual.seconds[k]) - beyond * beyond
    own[BEND] = clip(bend, -VAST, VAST)


@kernel
def observe(usual: Struct, k: int, value: float, terms: Vector) -> None:
    """Take a step. `terms` are those of the step before."""
    known = value == value
    if not usual.counts[k]:
        if not known:
            return
        usual.origins[k] = usual.lows[k] = usual.highs[k] = usual.means[k] = value
        usual.positive[k], usual.seconds[k] = 1.0, 0.0
    usual.ages[k] += 1.0
    usual.absences[k] += rate_after(int(usual.ages[k]), FAST) * (1.0 - known - usual.absences[k])
    if known:
        usual.counts[k] += 1.0
        usual.seconds[k] = usual.seconds[k] or value - usual.origins[k]
        usual.positive[k] *= value > 0.0 or usual.counts[k] > SETTLED
        usual.sparse[k] = usual.absences[k] > 0.5
        usual.lows[k], usual.highs[k] = min(usual.lows[k], value), max(usual.highs[k], value)
        rate, away = rate_after(int(usual.counts[k]), SLOW), value - usual.means[k]
        step = value - usual.origins[k] - terms[TERMS * k + VALUE]
        usual.means[k] += rate * away
        usual.variances[k] += rate * ((1.0 - rate) * away * away - usual.variances[k])
        usual.jitters[k] += rate * (step * step - usual.jitters[k])
