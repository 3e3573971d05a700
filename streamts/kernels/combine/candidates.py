"""Cheap forecasts from the raw history. Each is right for some kind of series."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from streamts.kernels import echoes, ring
from streamts.kernels.combine import history as hist
from streamts.kernels.combine import recent
from streamts.kernels.running import clip
from streamts.kernels.runtime import ordered
from streamts.kernels.runtime.compiler import kernel, kernel_with
from streamts.kernels.runtime.layout import Layout, Struct, Vector, scratch
from streamts.kernels.runtime.structs import item

# A row holds each candidate for one step ahead. These are the same at every step:
POOL, LAST, FAST_MEAN, MEDIUM_MEAN, SLOW_MEAN, LONG_RUN_MEAN = range(6)
MEDIAN_OF_3, RECENT_MEAN, RECENT_MEDIAN, NONZERO_MEAN = range(6, 10)
FLAT = 10
# The short season, alone and with how far the latest values have departed from it:
LAST_SEASON, MEDIAN_OF_3_SEASONS, MEDIAN_SEASON, MEAN_SEASON, SMOOTH_SEASON = range(10, 15)
SEASON_PLUS_LAST, SEASON_PLUS_RECENT, SEASON_PLUS_LEVEL, SEASON_TIMES_LEVEL = range(15, 19)
# The long season, which is the short one if there is no other:
LAST_LONG, MEDIAN_OF_5_LONG, MEDIAN_LONG, MEAN_LONG, SMOOTH_LONG = range(19, 24)
LONG_PLUS_LAST, LONG_PLUS_RECENT, LONG_TIMES_LEVEL, BOTH_SEASONS = range(24, 28)
# What followed the stretches most like the present:
FAST_ECHO, MEDIUM_ECHO, MEDIUM_ECHO_PLUS_LEVEL, SLOW_ECHO_PLUS_LEVEL = range(28, 32)
RECENT_SLOPE, SEASONAL_SLOPE, LONG_RUN_SLOPE, GROWTH = range(32, 36)
N = 36
# Then come the range of the past long seasons, and how far the candidates' sources disagree.
LOWEST, LOW_QUARTILE, HIGH_QUARTILE, HIGHEST = range(N, N + 4)
LONG_SPREAD, SEASON_SPREAD, ECHO_SPREAD = range(N + 4, N + 7)
PEAK = N + 7  # the last long season, if it was far out and has not had the chance to repeat
WIDTH = N + 8

TALLEST_PEAK = 4.0  # times the series' mean size


def layout() -> Layout:
    """What `prepare` works out once for every step ahead."""
    return Layout(
        "candidates",
        flat=scratch(FLAT),
        recent=scratch(len(recent.SHARES)),  # quantiles of the latest values
        slopes=scratch(4),  # from `RECENT_SLOPE` on
        ratios=scratch(2),  # of the recent values to the short season, and to the long one
        lags=scratch(len(hist.ECHO_RATES), hist.N_BEST),  # of each echo
        offsets=scratch(len(hist.ECHO_RATES), hist.N_BEST),
    )


@kernel_with("optsize")
def _slope(history: Struct, block: int, logarithmic: bool) -> float:
    """A trimmed mean of the changes over the latest blocks, per step. A jump does not move it."""
    changes, n, lag = ordered.empty(), 0, 1
    while n < hist.SEASONS and lag + block <= history.kept:
        later, earlier = hist.back(history.values, lag), hist.back(history.values, lag + block)
        if logarithmic:
            change = math.log(later / earlier) if min(later, earlier) > hist.TINY else 0.0
        else:
            change = later - earlier
        changes = ordered.insert(changes, change)
        n, lag = n + 1, lag + block
    return hist.trimmed_mean(changes, n) / block if n else 0.0


@kernel_with("optsize")
def prepare(shared: Struct, history: Struct, pool: float) -> None:
    """`pool` is its forecast of the next value."""
    flat, period, reach = shared.flat, hist.short_period(history), history.kept
    values, n = hist.seasons(history, 1, 1, 3)
    flat[POOL], flat[LAST] = pool, hist.back(history.values, 1)
    flat[MEDIAN_OF_3], flat[NONZERO_MEAN] = hist.median(values, n), history.nonzero_mean
    flat[RECENT_MEAN] = recent.summarise(history.recent, shared.recent)
    flat[RECENT_MEDIAN] = shared.recent[recent.SIDE]
    for i in range(len(history.means)):
        flat[FAST_MEAN + i] = history.means[i]
    shared.ratios[0], shared.ratios[1] = _ratio(history.short), _ratio(history.long)

    block = period if period > 1 else 3
    longest = period * max((reach - 1) // (hist.SEASONS * period), 1)
    for i, length in enumerate((1, block, longest, block)):
        shared.slopes[i] = _slope(history, length, RECENT_SLOPE + i == GROWTH)

    for i in range(len(shared.offsets)):  # how far the level has moved since each echo
        for j in range(hist.N_BEST):
            lag = echoes.best_lag(item(history.echoes, i), j)
            then = hist.level_at(history, lag + 1)
            shared.lags[i, j], shared.offsets[i, j] = max(lag, 1), history.level - then


@kernel
def _pace(shared: Struct, candidate: int) -> float:
    return shared.slopes[candidate - RECENT_SLOPE]


@kernel
def _echo(shared: Struct, history: Struct, i: int, step: int) -> tuple[Any, Any]:
    """What followed the stretches most like the present, in order: as it was, and moved."""
    plain = moved = ordered.empty()
    for n in range(hist.N_BEST):
        lag = int(shared.lags[i, n])
        back = hist.same_phase(lag, step)
        value = hist.back(history.values, back)
        # A stretch that has run out is used again, as far on as the trend has gone.
        move = shared.offsets[i, n] + (back + step - 1 - lag) * _pace(shared, LONG_RUN_SLOPE)
        plain, moved = ordered.insert(plain, value), ordered.insert(moved, value + move)
    return plain, moved


@kernel
def _smoothed_season(history: Struct, period: int, step: int) -> float:
    """The mean of past seasons, at this phase and those beside it."""
    reach, stride, total, n = history.kept, 1 + period // 64, 0.0, 0
    lag, past = min(hist.same_phase(period, step), reach), history.values
    while n < 5 * hist.SEASONS and lag <= reach:
        total += _five_around(past, lag, stride, reach)
        n, lag = n + 5, lag + period
    return total / n


@kernel
def _five_around(past: Struct, lag: int, stride: int, reach: int) -> float:
    values, total = past.values, 0.0
    if 2 * stride < lag <= reach - 2 * stride:
        at, by = ring.slot(past.newest, len(values), lag - 2 * stride), np.uint64(stride)
        if int(at) + 4 * stride < len(values):  # as a rule, they lie in a row
            total = values[at] + values[at + by] + values[at + by + by]
            return total + values[at + by + by + by] + values[at + by + by + by + by]
    for tap in range(-2, 3):
        total += hist.back(past, min(max(lag + tap * stride, 1), reach))
    return total


@kernel
def _smoothed_long(history: Struct, short: int, long: int, step: int) -> float:
    """The last long season, in step with the short one, and averaged with the phases beside it."""
    aligned = long if long == short else (long + short // 2) // short * short
    stride = short if aligned != long and long > 12 * short else 1 + long // 256
    lag = hist.same_phase(aligned, step)
    if lag > history.kept:
        return hist.last_season(history, short, step)
    total, n = hist.back(history.values, lag), 1
    for beside in (lag - stride, lag + stride):
        if 1 <= beside <= history.kept:
            total, n = total + hist.back(history.values, beside), n + 1
    return total / n


@kernel
def _ratio(departures: Struct) -> float:
    return min((departures.size + hist.TINY) / (departures.usual_size + hist.TINY), 1e3)


@kernel
def _fill_short(
    shared: Struct, history: Struct, step: int, three: Any, seven: Any, row: Vector
) -> None:
    (values, n), short, departures = seven, hist.short_period(history), history.short
    usual = hist.trimmed_mean(values, n)
    row[LAST_SEASON] = hist.last_season(history, short, step)
    row[MEDIAN_OF_3_SEASONS] = hist.median(three[0], three[1])
    row[MEDIAN_SEASON], row[MEAN_SEASON] = hist.median(values, n), ordered.total(values, 0, n) / n
    row[SMOOTH_SEASON] = _smoothed_season(history, short, step) + departures.lasting
    row[SEASON_PLUS_LAST] = usual + departures.last
    row[SEASON_PLUS_RECENT] = usual + departures.recent
    row[SEASON_PLUS_LEVEL] = usual + departures.lasting
    row[SEASON_TIMES_LEVEL] = usual * shared.ratios[0]
    row[SEASON_SPREAD] = values[n - 1 - n // 4] - values[n // 4]


@kernel
def _fill_long(
    shared: Struct, history: Struct, step: int, five: Any, eight: Any, before: Any, row: Vector
) -> None:
    """`before` holds the long seasons before the last short one."""
    short, long, departures = hist.short_period(history), hist.long_period(history), history.long
    usual = hist.trimmed_mean(five[0], five[1])
    row[LAST_LONG] = hist.last_season(history, long, step)
    row[MEDIAN_OF_5_LONG] = hist.median(five[0], five[1])
    row[SMOOTH_LONG] = _smoothed_long(history, short, long, step)
    row[LONG_PLUS_LAST], row[LONG_PLUS_RECENT] = usual + departures.last, usual + departures.recent
    row[LONG_TIMES_LEVEL] = usual * shared.ratios[1]
    row[BOTH_SEASONS] = row[LAST_SEASON] + usual - hist.trimmed_mean(before[0], before[1])

    values, n = eight
    row[MEDIAN_LONG], row[LOWEST], row[HIGHEST] = hist.median(values, n), values[0], values[n - 1]
    row[LOW_QUARTILE], row[HIGH_QUARTILE] = values[n // 4], values[n - 1 - n // 4]
    row[LONG_SPREAD] = row[HIGH_QUARTILE] - row[LOW_QUARTILE]
    total, lag = ordered.total(values, 0, n), hist.same_phase(long, step)
    while ordered.SIZE <= n < hist.LONG_SEASONS and lag + n * long <= history.kept:
        total += clip(hist.back(history.values, lag + n * long), row[LOWEST], row[HIGHEST])
        n += 1
    row[MEAN_LONG] = total / n


@kernel
def _fill_echoes(shared: Struct, history: Struct, step: int, row: Vector) -> None:
    row[FAST_ECHO] = hist.median(_echo(shared, history, hist.FAST_ECHO, step)[0], hist.N_BEST)
    plain, moved = _echo(shared, history, hist.MEDIUM_ECHO, step)
    row[MEDIUM_ECHO] = hist.median(plain, hist.N_BEST)
    row[MEDIUM_ECHO_PLUS_LEVEL] = hist.median(moved, hist.N_BEST)
    row[ECHO_SPREAD] = moved[hist.N_BEST - 2] - moved[1]
    moved = _echo(shared, history, hist.SLOW_ECHO, step)[1]
    row[SLOW_ECHO_PLUS_LEVEL] = hist.median(moved, hist.N_BEST)


@kernel
def _fill_slopes(shared: Struct, short: int, step: int, row: Vector) -> None:
    since = step + hist.same_phase(short, step) - 1  # steps from the last season's value
    row[RECENT_SLOPE] = row[LAST] + step * _pace(shared, RECENT_SLOPE)
    row[SEASONAL_SLOPE] = row[LAST_SEASON] + since * _pace(shared, SEASONAL_SLOPE)
    row[LONG_RUN_SLOPE] = row[MEDIAN_OF_3_SEASONS] + (since + short) * _pace(shared, LONG_RUN_SLOPE)
    row[GROWTH] = row[LAST_SEASON] * math.exp(min(since * _pace(shared, GROWTH), 5.0))


@kernel
def _peak(history: Struct, step: int, limit: float, row: Vector) -> float:
    """How far the last long season stood out from those beside it, if it may yet be a season."""
    long = hist.long_period(history)
    lag = hist.same_phase(long, step)
    if long == 1 or not lag <= history.kept < lag + 2 * long:
        return 0.0
    beside, n = ordered.empty(), 0
    for other in range(lag - 3 * (1 + long // 24), lag + 4 * (1 + long // 24), 1 + long // 24):
        if 1 <= other <= history.kept:
            beside, n = ordered.insert(beside, hist.back(history.values, other)), n + 1
    height = row[LAST_LONG] - hist.median(beside, n)
    tallest = limit + TALLEST_PEAK * abs(history.means[hist.LONG_RUN])
    return clip(height, -tallest, tallest) if abs(height) > 0.5 * limit else 0.0


@kernel_with()
def fill(
    shared: Struct, history: Struct, step: int, pool: float, limit: float, row: Vector
) -> None:
    """After `prepare`, write how far each candidate for `step` lies from the `pool`'s forecast.

    None may lie over `limit` beyond the pool's way there, so a glitch can do little harm.
    """
    for k in range(FLAT):
        row[k] = shared.flat[k]
    short, long = hist.short_period(history), hist.long_period(history)
    three = hist.seasons(history, short, step, 3)
    five = hist.more_seasons(history, short, step, 5, three)
    six = hist.more_seasons(history, short, step, 6, five)
    seven = hist.more_seasons(history, short, step, 7, six)
    _fill_short(shared, history, step, three, seven, row)
    if long != short:
        five = seven = hist.seasons(history, long, step, 5)
        six = hist.seasons(history, long, long + 1 - hist.same_phase(short, step), 6)
    _fill_long(
        shared, history, step, five, hist.more_seasons(history, long, step, 8, seven), six, row
    )
    _fill_echoes(shared, history, step, row)
    _fill_slopes(shared, short, step, row)
    row[PEAK] = _peak(history, step, limit, row)
    for k in range(LONG_SPREAD, PEAK):
        row[k] = min(row[k], limit)

    row[POOL] = pool
    start = shared.flat[POOL] - pool
    _relate(row, pool, min(start, 0.0) - limit, max(start, 0.0) + limit)


@kernel_with("alwaysinline", fastmath=True)
def _relate(row: Vector, pool: float, low: float, high: float) -> None:
    for k in range(LONG_SPREAD):
        row[k] = clip(row[k] - pool, low, high)
