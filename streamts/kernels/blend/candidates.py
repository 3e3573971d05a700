"""Cheap forecasts from the raw history. Each is right for some kind of series."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from streamts.kernels import echoes, ring
from streamts.kernels.blend import history as hist
from streamts.kernels.blend import recent
from streamts.kernels.running import clip
from streamts.kernels.runtime import ordered
from streamts.kernels.runtime.compiler import kernel, kernel_with
from streamts.kernels.runtime.layout import Layout, Struct, Vector, scratch
from streamts.kernels.runtime.structs import item

NAMES = (
    "pool",
    *("last value", "fast mean", "medium mean", "slow mean", "long-run mean"),
    *("median of 3", "recent mean", "recent median"),
    *("last season", "median of 3 seasons", "median season", "mean season"),
    *("season + last", "season + recent", "season + level", "season x level", "smoothed season"),
    *("last long season", "median long season", "long season + last", "long season + recent"),
    *("long season x level", "both seasons"),
    *("fast echo", "medium echo", "medium echo + level", "slow echo + level"),
    *("recent slope", "seasonal slope", "long-run slope", "growth"),
)
N = len(NAMES)
FLAT = 9  # the first so many are the same at every step ahead
SEASON_SPREAD, ECHO_SPREAD = N, N + 1  # after the candidates: how far their sources disagree
WIDTH = N + 2


def layout() -> Layout:
    """What `prepare` works out once for every step ahead."""
    return Layout(
        "candidates",
        flat=scratch(FLAT),
        recent=scratch(len(recent.SHARES)),  # quantiles of the latest values
        slopes=scratch(4),
        lags=scratch(len(hist.ECHO_RATES), hist.N_BEST),  # of each echo
        offsets=scratch(len(hist.ECHO_RATES), hist.N_BEST),
    )


@kernel_with("optsize")
def _slope(history: Struct, block: int, logarithmic: bool) -> float:
    """A trimmed mean of the changes over the latest blocks, per step. A jump does not move it."""
    changes, n, lag = ordered.empty(), 0, 1
    while n < hist.SEASONS and lag + block <= hist.known(history):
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
    flat, period, reach = shared.flat, hist.short_period(history), hist.known(history)
    flat[0] = pool
    values, n = hist.seasons(history, 1, 1, 3)
    flat[1], flat[6] = hist.back(history.values, 1), hist.median(values, n)
    flat[7] = recent.summarise(history.recent, shared.recent)
    flat[8] = shared.recent[recent.SIDE]
    for i in range(len(history.means)):
        flat[2 + i] = history.means[i]

    block = period if period > 1 else 3
    longest = period * max((reach - 1) // (hist.SEASONS * period), 1)
    for i, length in enumerate((1, block, longest, block)):
        shared.slopes[i] = _slope(history, length, i == 3)

    for i in range(len(shared.offsets)):  # how far the level has moved since each echo
        for j in range(hist.N_BEST):
            lag = echoes.best_lag(item(history.echoes, i), j)
            then = hist.back(history.values, lag + 1) - hist.back(history.residuals, lag + 1)
            shared.lags[i, j], shared.offsets[i, j] = max(lag, 1), history.level - then


@kernel
def _echo(shared: Struct, history: Struct, i: int, step: int) -> tuple[Any, Any]:
    """What followed the stretches most like the present, in order: as it was, and moved."""
    plain = moved = ordered.empty()
    for n in range(hist.N_BEST):
        lag = int(shared.lags[i, n])
        back = hist.same_phase(lag, step)
        value = hist.back(history.values, back)
        # A stretch that has run out is used again, as far on as the trend has gone.
        move = shared.offsets[i, n] + (back + step - 1 - lag) * shared.slopes[2]
        plain, moved = ordered.insert(plain, value), ordered.insert(moved, value + move)
    return plain, moved


@kernel
def _smoothed_season(history: Struct, period: int, step: int) -> float:
    """The mean of past seasons, at this phase and those beside it."""
    reach, stride, total, n = hist.known(history), 1 + period // 64, 0.0, 0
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
def _ratio(departures: Vector) -> float:
    return min((departures[3] + hist.TINY) / (departures[4] + hist.TINY), 1e3)


@kernel_with()
def fill(
    shared: Struct, history: Struct, step: int, pool: float, limit: float, row: Vector
) -> None:
    """After `prepare`, write how far each candidate for `step` lies from the `pool`'s forecast.

    None may lie over `limit` beyond the pool's way there, so a glitch can do little harm.
    """
    for k in range(1, FLAT):
        row[k] = shared.flat[k]
    short, long = hist.short_period(history), hist.long_period(history)

    lag = hist.same_phase(short, step)
    three = hist.seasons(history, short, step, 3)
    five = hist.more_seasons(history, short, step, hist.SEASONS - 2, three)
    six = hist.more_seasons(history, short, step, hist.SEASONS - 1, five)
    values, n = hist.more_seasons(history, short, step, hist.SEASONS, six)
    if long != short:  # long seasons before the step, and before the last short season
        five = hist.seasons(history, long, step, hist.SEASONS - 2)
        six = hist.seasons(history, long, long + 1 - lag, hist.SEASONS - 1)

    row[9], row[10] = hist.last_season(history, short, step), hist.median(three[0], three[1])
    row[11], row[12] = hist.median(values, n), ordered.total(values, 0, n) / n
    usual = hist.trimmed_mean(values, n)
    row[SEASON_SPREAD] = min(values[n - 1 - n // 4] - values[n // 4], limit)
    departures = history.departures[0]
    row[13], row[14], row[15] = usual + departures[0], usual + departures[1], usual + departures[2]
    row[16] = usual * _ratio(departures)
    row[17] = _smoothed_season(history, short, step) + departures[2]

    values, n = five
    row[18], row[19] = hist.last_season(history, long, step), hist.median(values, n)
    usual = hist.trimmed_mean(values, n)
    departures = history.departures[1]
    row[20], row[21] = usual + departures[0], usual + departures[1]
    row[22] = usual * _ratio(departures)
    # The last short season, moved by how the long season differs between then and the step
    row[23] = row[9] + usual - hist.trimmed_mean(six[0], six[1])

    row[24] = hist.median(_echo(shared, history, 0, step)[0], hist.N_BEST)
    plain, moved = _echo(shared, history, 1, step)
    row[25], row[26] = hist.median(plain, hist.N_BEST), hist.median(moved, hist.N_BEST)
    row[ECHO_SPREAD] = min(moved[hist.N_BEST - 2] - moved[1], limit)
    row[27] = hist.median(_echo(shared, history, 2, step)[1], hist.N_BEST)

    slopes, since = shared.slopes, step + lag - 1
    row[28] = row[1] + step * slopes[0]
    row[29] = row[9] + since * slopes[1]
    row[30] = row[10] + (since + short) * slopes[2]
    row[31] = row[9] * math.exp(min(since * slopes[3], 5.0))

    row[0] = pool
    start = shared.flat[0] - pool
    _relate(row, pool, min(start, 0.0) - limit, max(start, 0.0) + limit)


@kernel_with("alwaysinline", fastmath=True)
def _relate(row: Vector, pool: float, low: float, high: float) -> None:
    for k in range(N):
        row[k] = clip(row[k] - pool, low, high)
