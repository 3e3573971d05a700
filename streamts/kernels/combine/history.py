"""What the combiner remembers of a series: its values as they came, its means and its echoes."""

from __future__ import annotations

from typing import Any

import numpy as np

from streamts.kernels import echoes, ring
from streamts.kernels.combine import periods, recent
from streamts.kernels.running import clip, rate_after
from streamts.kernels.runtime import ordered
from streamts.kernels.runtime.compiler import kernel, kernel_with
from streamts.kernels.runtime.layout import Array, Fixed, Index, Layout, Singles, Struct, many
from streamts.kernels.runtime.structs import item

LAGS = 2024  # that echoes look back: a week of five-minute steps, and a little more
FEWER_LAGS = 1096  # over six weeks of hours, which is enough beside a known period of up to 24
N_BEST = 6
FAST_ECHO, MEDIUM_ECHO, SLOW_ECHO = range(3)  # the last compares residuals, to find periods
ECHO_RATES = (0.12, 0.02, 0.001)
LEVEL_RATE = 0.15
FAST, MEDIUM, SLOW, LONG_RUN = range(4)
MEAN_RATES = (0.3, 0.08, 0.02, 0.004)
SEASONS = 7
LONG_SEASONS = 12  # that are kept, unless they hold over `MOST_VALUES`
MOST_VALUES = 50_400
TINY = 1e-150

_DEPARTURES = Layout(  # how far values lay above their season
    "departures",
    last=float,
    recent=float,
    lasting=float,
    size=float,  # of the recent values
    usual_size=float,  # of the season at the same times
)


def layout(given: tuple[int, ...]) -> Layout:
    """`given` holds the periods that are known, shortest first."""
    longest = max(given, default=1)
    lags = FEWER_LAGS if 1 < longest <= 24 else LAGS
    size = max(lags, 2 * longest, min(LONG_SEASONS * longest, MOST_VALUES)) + 1
    echo_lags = min(lags, LAGS * 3 // 4), min(lags, LAGS * 3 // 4), lags
    return Layout(
        "raw_history",
        given_short=Fixed(min(given, default=1)),
        given_long=Fixed(longest),
        count=int,
        kept=Index(size + 1),  # values in the ring
        next_search=int,  # the count at which to look for periods again
        found_short=Index(LAGS + 1),
        found_long=Index(LAGS + size),
        level=float,
        spread=float,  # mean distance from the slow mean
        low=float,
        high=float,
        repeats=float,  # the share of values that equal the one before
        held=int,  # such values in a row
        idle=int,  # zeros in a row
        longest_idle=int,  # among the earlier runs of zeros that came to an end
        n_nonzero=int,
        nonzero_mean=float,
        unit=float,  # of the residuals, which single precision could not hold otherwise
        contrasts=Array(2),
        means=Array(len(MEAN_RATES)),
        zeros=Array(2),
        short=_DEPARTURES,
        long=_DEPARTURES,
        recent=recent.layout(),
        values=ring.layout(size),
        residuals=ring.layout(lags + 2, Singles),  # values less their level
        echoes=many(
            [
                echoes.layout(*two, N_BEST, Singles)
                for two in zip(echo_lags, ECHO_RATES, strict=True)
            ]
        ),
    )


@kernel
def back(past: Struct, lag: int) -> float:
    return past.values[ring.slot(past.newest, len(past.values), lag)]


@kernel
def short_period(history: Struct) -> int:
    return history.given_short if history.given_short > 1 else max(history.found_short, 1)


@kernel
def long_period(history: Struct) -> int:
    return max(history.given_long, history.found_long, short_period(history))


@kernel
def same_phase(period: int, step: int) -> int:
    """The least lag that lies whole periods before `step` steps ahead."""
    past = step - 1 if step <= period else int(np.int64(np.uint64(step - 1) % np.uint64(period)))
    return period - past


@kernel
def median(values: Any, n: int) -> float:
    """Of `n` ordered values."""
    return 0.5 * (values[(n - 1) >> 1] + values[n >> 1])


@kernel
def trimmed_mean(values: Any, n: int) -> float:
    """Of `n` ordered values, without the least and the greatest once there are three."""
    trim = int(n > 2)
    return ordered.total(values, trim, n - trim) / (n - 2 * trim)


@kernel
def seasons(history: Struct, period: int, step: int, most: int) -> tuple[Any, int]:
    """Up to `most` values that lie whole periods before a step ahead, in order, and how many."""
    return more_seasons(history, period, step, most, (ordered.empty(), 0))


@kernel
def more_seasons(
    history: Struct, period: int, step: int, most: int, fewer: tuple[Any, int]
) -> tuple[Any, int]:
    """As `seasons`, but going on from what it gave for `fewer` of them."""
    reach, lag = history.kept, same_phase(period, step)
    if lag > reach:
        lag = period = 1
    values, n = fewer
    while n < most and lag + n * period <= reach:
        values, n = ordered.insert(values, back(history.values, lag + n * period)), n + 1
    return values, n


@kernel
def last_season(history: Struct, period: int, step: int) -> float:
    """The latest of those values."""
    lag = same_phase(period, step)
    return back(history.values, lag if lag <= history.kept else 1)


@kernel
def within_range(history: Struct, expected: float, y: float) -> float:
    """What was `expected` of `y` may stem from a glitch, which running means are slow to forget."""
    return clip(expected, min(history.low, y), max(history.high, y))


@kernel_with()
def observe(history: Struct, y: float, tamed: float) -> None:
    """Take a step. Running means take `tamed`, which is `y` unless that is wild."""
    count = history.count
    if count:
        _depart(history, history.short, short_period(history), SEASONS, tamed)
        _depart(history, history.long, long_period(history), SEASONS - 2, tamed)
        same = y == back(history.values, 1)
        history.repeats += rate_after(count, MEAN_RATES[SLOW]) * (same - history.repeats)
        history.held = history.held + 1 if same else 0
    else:
        history.low = history.high = y
    for i in range(len(MEAN_RATES)):
        history.means[i] += rate_after(count + 1, MEAN_RATES[i]) * (tamed - history.means[i])
    for i in range(2):
        rate = rate_after(count + 1, MEAN_RATES[LONG_RUN if i else MEDIUM])
        history.zeros[i] += rate * ((y == 0.0) - history.zeros[i])
    history.level += rate_after(count + 1, LEVEL_RATE) * (tamed - history.level)
    distance = abs(tamed - history.means[SLOW])
    history.spread += rate_after(count + 1, MEAN_RATES[SLOW]) * (distance - history.spread)
    history.low = min(tamed, history.low + MEAN_RATES[LONG_RUN] / 4 * (tamed - history.low))
    history.high = max(tamed, history.high + MEAN_RATES[LONG_RUN] / 4 * (tamed - history.high))

    _track_zeros(history, y, tamed)

    spread = history.spread + TINY
    if not 1e-9 * history.unit < spread < 1e9 * history.unit:
        _change_unit(history, spread)
    residual = _single((y - history.level) / history.unit)
    for i in range(len(ECHO_RATES)):
        echo = item(history.echoes, i)
        if i == SLOW_ECHO:
            echoes.observe(echo, history.residuals, count, residual, spread / history.unit)
        else:
            echoes.observe(echo, history.values, count, y, spread)
        if count % (1 + 4 * i * i) == 0:  # the slower an echo, the longer its best lags last
            echoes.rank(echo, count)
    ring.push(history.values, y)
    ring.push(history.residuals, residual)
    history.kept = min(history.kept + 1, len(history.values.values))
    history.count = count + 1
    if count >= history.next_search:
        history.next_search = count + min(1 + count // 8, 97)
        _find_periods(history, count)


@kernel_with("optsize")
def shrink(history: Struct, y: float, factor: float) -> None:
    """The series has shrunk to about `y`, or began with a glitch. Draw its running means in."""
    for i in range(len(history.means)):
        history.means[i] = y + factor * (history.means[i] - y)
    history.level = y + factor * (history.level - y)
    history.nonzero_mean = y + factor * (history.nonzero_mean - y)
    history.low, history.high = y + factor * (history.low - y), y + factor * (history.high - y)
    history.spread *= factor
    _shrink_departures(history.short, factor)
    _shrink_departures(history.long, factor)


@kernel
def _shrink_departures(departures: Struct, factor: float) -> None:
    departures.recent, departures.lasting = factor * departures.recent, factor * departures.lasting
    departures.size, departures.usual_size = (
        factor * departures.size,
        factor * departures.usual_size,
    )


@kernel
def _track_zeros(history: Struct, y: float, tamed: float) -> None:
    if y == 0.0:
        history.idle += 1
        return
    history.longest_idle = max(history.longest_idle, history.idle) if history.n_nonzero else 0
    history.idle, history.n_nonzero = 0, history.n_nonzero + 1
    rate = rate_after(history.n_nonzero, MEAN_RATES[MEDIUM])
    history.nonzero_mean += rate * (tamed - history.nonzero_mean)


@kernel
def _single(residual: float) -> float:
    return clip(residual, -1e30, 1e30)


@kernel_with("optsize")
def _change_unit(history: Struct, unit: float) -> None:
    residuals = history.residuals.values
    for i in range(len(residuals)):
        residuals[i] = _single(residuals[i] * history.unit / unit)
    history.unit = unit


@kernel
def level_at(history: Struct, lag: int) -> float:
    return back(history.values, lag) - history.unit * back(history.residuals, lag)


@kernel_with()
def _depart(history: Struct, departures: Struct, period: int, n_seasons: int, y: float) -> None:
    values, n = seasons(history, period, 1, n_seasons)
    usual = within_range(history, trimmed_mean(values, n), y)
    departures.last = y - usual
    departures.recent += MEAN_RATES[FAST] * (y - usual - departures.recent)
    rate = rate_after(history.count, max(min(2.0 / period, LEVEL_RATE), MEAN_RATES[SLOW]))
    departures.lasting += rate * (y - usual - departures.lasting)
    departures.size += LEVEL_RATE * (abs(y) - departures.size)
    departures.usual_size += LEVEL_RATE * (abs(usual) - departures.usual_size)


@kernel
def _find_periods(history: Struct, seen: int) -> None:
    distances = item(history.echoes, SLOW_ECHO).distances
    if history.given_short == 1:
        history.found_short, history.contrasts[0] = periods.strongest(distances, seen, 1)
    short = short_period(history)
    if short > 1 and history.given_long == history.given_short:
        history.found_long, history.contrasts[1] = periods.strongest(distances, seen, short)
    else:
        history.found_long, history.contrasts[1] = 0, 0.0
