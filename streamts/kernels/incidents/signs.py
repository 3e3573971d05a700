"""The running statistics in which an incident can show.

None of them knows the time of day, except MISS. That is a median, so a job that runs a few steps
early or late does not move it.
"""

from __future__ import annotations

import math

from streamts.kernels import echoes, ring
from streamts.kernels.running import clip, rate_after, sort_into
from streamts.kernels.runtime import simd
from streamts.kernels.runtime.compiler import kernel, kernel_with
from streamts.kernels.runtime.layout import Array, Layout, Struct, Vector, scratch

VALUE = 0
JUMP = 1  # the error of a short autoregression
MISS = 2  # the median of the last errors of a forecast that knows the seasons
MEAN = 3  # a short mean of the values
DRIFT = 4  # a short mean of the jumps
NOVELTY = 5  # the distance to the most similar earlier stretch
DWELL = 6  # steps on one side of the long mean
REPEATS = 7  # steps with an unchanged value
GAP = 8  # missing steps just before
COUNT = 9

SHORT = 16  # steps in the short means
STRETCH = 64  # steps in the stretches that are compared
LONG = 1024  # steps in the long means
HISTORY = 2048  # steps searched for a similar stretch: a week of five-minute steps
WILD = 5.0  # in ranges of the series: the most that one value can pull on the long means
LAGS = 4
MISSES = 11
STEP = 0.03  # the share of each error that the autoregression corrects


def layout() -> Layout:
    return Layout(
        "signs",
        seen=int,  # values
        steps=int,  # values and missing steps
        kept=int,  # steps pushed to `past`
        unbroken=int,  # values since the last gap
        recent=int,  # values that `level` rests on
        blurred=int,  # values to come before DRIFT and NOVELTY are clear of gaps
        centre=float,  # the long mean
        spread=float,  # the mean distance from it
        level=float,  # a mean over one stretch
        grain=float,  # the least change from one value to the next
        side=float,  # the last value's distance from the centre, squeezed to within 1
        covariance=float,  # of successive sides
        variance=float,
        energy=float,  # of the autoregression's inputs and errors
        now=Array(COUNT),
        weights=Array(LAGS),
        lags=Array(LAGS),  # newest first
        misses=Array(MISSES),
        ordered=scratch(MISSES),
        past=ring.layout(HISTORY),
        echoes=echoes.layout(HISTORY, 1 / STRETCH, 0),
    )


@kernel
def fading(sign: int) -> float:
    """The share of a sign that is left a step later."""
    if MEAN <= sign <= DRIFT:
        return 1.0 - 1.0 / SHORT
    return 1.0 - 1.0 / STRETCH if sign == NOVELTY else 0.0


@kernel
def randomness(signs: Struct) -> float:
    """Near 1 if a value says nothing of the next, and soon 0 as it says more."""
    return (1.0 - abs(signs.covariance) / signs.variance) ** 4 if signs.variance else 0.0


@kernel
def persistence(signs: Struct) -> float:
    """The correlation of successive values, from 0 to just under 1."""
    return clip(signs.covariance / signs.variance, 0.0, 1.0 - 1 / LONG) if signs.variance else 0.0


@kernel_with()
def skip(signs: Struct, counted: int) -> None:
    """Take a step that teaches nothing, and add it to the GAP or the REPEATS."""
    if signs.seen:
        signs.now[counted] += 1.0
        signs.unbroken, signs.recent = 0, max(signs.recent - 1, 0)
        signs.blurred = min(signs.blurred + 4, 4 * STRETCH)
        signs.steps += 1
        if signs.now[counted] <= 4 * STRETCH:  # keep the history's phase, but do not flood it
            ring.push(signs.past, signs.level)
            signs.kept += 1


@kernel_with()
def measure(
    signs: Struct, y: float, forecast: float, exact: bool, low: float, high: float
) -> float:
    """Take a value, and return our own forecast of it. Values from `low` to `high` are usual.

    `forecast` is NaN if there is no forecaster. One error of an `exact` forecast is a JUMP.
    """
    now = signs.now
    if not signs.seen:
        now[VALUE] = y
        settle(signs, y)
    moved = abs(y - now[VALUE])
    if moved and (moved < signs.grain or not signs.grain):
        signs.grain = moved
    now[REPEATS] = 0.0 if moved else now[REPEATS] + 1.0
    now[VALUE] = y
    signs.seen += 1
    signs.recent = min(signs.recent + 1, STRETCH)

    own = _autoregress(signs, y)
    signs.level += (clip(y, low, high) - signs.level) / signs.recent
    error = y - (forecast if exact and forecast == forecast else own)
    now[JUMP] = error if signs.unbroken >= LAGS else 0.0
    rate = rate_after(signs.seen, 1 / SHORT)
    now[MEAN] += rate * (y - now[MEAN])
    now[DRIFT] += rate * ((0.0 if signs.blurred else now[JUMP]) - now[DRIFT])

    if forecast == forecast and signs.steps:
        signs.misses[signs.seen % MISSES] = y - forecast
        now[MISS] = signs.ordered[sort_into(signs.ordered, signs.misses, MISSES) // 2]

    room = WILD * (high - low)
    usual = clip(y, low - room, high + room)
    _follow_centre(signs, usual)
    damped = usual
    if signs.spread:  # so that one spike does not make a whole stretch new
        damped = signs.centre + signs.spread * math.asinh((usual - signs.centre) / signs.spread)
    _compare(signs, damped)
    signs.blurred = max(signs.blurred - 1, 0)
    signs.unbroken += 1
    signs.steps += 1
    return own


@kernel
def is_relative(sign: int) -> bool:
    """Whether a sign measures from the recent past, and not from the long mean."""
    return sign != VALUE and sign != MEAN and sign < DWELL


@kernel
def change(signs: Struct, sign: int) -> float:
    """How far the series has moved, as this sign sees it."""
    if is_relative(sign) and sign != NOVELTY:
        return signs.now[sign]
    return signs.now[MEAN if MEAN <= sign <= DWELL else VALUE] - signs.centre


@kernel
def settle(signs: Struct, level: float) -> None:
    """Take `level` as where the series belongs from now on."""
    signs.centre = signs.level = level


@kernel
def _autoregress(signs: Struct, y: float) -> float:
    """Return the forecast of `y`, and learn from it by normalised least mean squares."""
    weights, lags, level = signs.weights, signs.lags, signs.level
    forecast, energy = level, 0.0
    for i in range(LAGS):
        if not signs.unbroken:
            lags[i] = y
        forecast += weights[i] * (lags[i] - level)
        energy += (lags[i] - level) ** 2
    error, rate = y - forecast, rate_after(signs.seen, 1 / STRETCH)
    signs.energy += rate * (energy + error * error - signs.energy)
    gain = STEP * error / (signs.energy + energy) if energy else 0.0
    for i in range(LAGS - 1, -1, -1):
        weights[i] += gain * (lags[i] - level)
        lags[i] = lags[i - 1] if i else y
    return forecast


@kernel
def _follow_centre(signs: Struct, y: float) -> None:
    rate = rate_after(signs.seen, 1 / LONG)
    signs.centre += rate * (y - signs.centre)
    off = y - signs.centre
    signs.spread += rate * (abs(off) - signs.spread)
    side = off / (signs.spread + abs(off)) if off else 0.0
    signs.now[DWELL] = signs.now[DWELL] + 1.0 if side * signs.side > 0.0 else 0.0
    signs.covariance += rate * (side * signs.side - signs.covariance)
    signs.variance += rate * (side * side - signs.variance)
    signs.side = side


@kernel
def _compare(signs: Struct, y: float) -> None:
    unit = signs.spread if signs.spread > 1e-300 else 1.0
    earlier = signs.kept
    signs.kept += 1
    echoes.observe(signs.echoes, signs.past, earlier, y, unit)
    ring.push(signs.past, y)
    first = min(earlier // 2, STRETCH)  # a stretch that overlaps this one is no precedent
    signs.now[NOVELTY] = _least(signs.echoes.distances[first : max(earlier, 1)])


@kernel_with()
def _least(values: Vector) -> float:
    """In four chains of quads, which the processor runs side by side."""
    a = b = c = d = simd.repeat(math.inf)
    for i in range(0, len(values) - 15, 16):
        a, b = simd.lesser(a, simd.load(values, i)), simd.lesser(b, simd.load(values, i + 4))
        c, d = simd.lesser(c, simd.load(values, i + 8)), simd.lesser(d, simd.load(values, i + 12))
    least = simd.least(simd.lesser(simd.lesser(a, b), simd.lesser(c, d)))
    for i in range(len(values) // 16 * 16, len(values)):
        least = min(least, values[i])
    return least
