"""What the blend remembers of a series: its values as they came, running means, and its echoes."""

from __future__ import annotations

from typing import Any

from streamts.kernels import echoes, ring
from streamts.kernels.blend import periods, recent
from streamts.kernels.running import rate_after
from streamts.kernels.runtime import ordered
from streamts.kernels.runtime.compiler import kernel, kernel_with
from streamts.kernels.runtime.layout import Array, Fixed, Index, Layout, Struct, many
from streamts.kernels.runtime.structs import item

LAGS = 2024  # a week of five-minute steps, and a little more
N_BEST = 6
ECHO_RATES = (0.12, 0.02, 0.001)  # the last compares values less their level, to find periods
ECHO_LAGS = (LAGS * 3 // 4, LAGS * 3 // 4, LAGS)
LEVEL_RATE = 0.15
MEAN_RATES = (0.3, 0.08, 0.02, 0.004)
SEASONS = 7
TINY = 1e-150


def layout(given: tuple[int, ...]) -> Layout:
    """`given` holds the periods that are known, shortest first."""
    size = max(LAGS + 1, 2 * max(given, default=0) + 1)
    return Layout(
        "raw_history",
        given_short=Fixed(min(given, default=1)),
        given_long=Fixed(max(given, default=1)),
        count=int,
        next_search=int,  # the count at which to look for periods again
        found_short=Index(LAGS + 1),
        found_long=Index(size),
        level=float,
        spread=float,  # mean distance from the slowest mean
        low=float,
        high=float,
        repeats=float,  # the share of values that equal the one before
        held=int,  # such values in a row
        contrasts=Array(2),
        means=Array(len(MEAN_RATES)),
        zeros=Array(2),
        # For the short and the long season: how far values lay above it last time, lately and in
        # the longer run; then the recent size of the values, and of the season.
        departures=Array(2, 5),
        recent=recent.layout(),
        values=ring.layout(size),
        residuals=ring.layout(LAGS + 1),  # values less their level
        echoes=many(
            [echoes.layout(*pair, N_BEST) for pair in zip(ECHO_LAGS, ECHO_RATES, strict=True)]
        ),
    )


@kernel
def known(history: Struct) -> int:
    return min(history.count, len(history.values.values))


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
    return period - (step - 1 if step <= period else (step - 1) % period)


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
    reach, lag = known(history), same_phase(period, step)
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
    return back(history.values, lag if lag <= known(history) else 1)


@kernel_with()
def observe(history: Struct, y: float, tamed: float) -> None:
    """Take a step. Running means take `tamed`, which is `y` unless that is wild."""
    count = history.count
    if count:
        for i in range(2):
            _depart(history, i, long_period(history) if i else short_period(history), tamed)
        same = y == back(history.values, 1)
        history.repeats += rate_after(count, MEAN_RATES[2]) * (same - history.repeats)
        history.held = history.held + 1 if same else 0
    else:
        history.low = history.high = y
    for i in range(len(MEAN_RATES)):
        history.means[i] += rate_after(count + 1, MEAN_RATES[i]) * (tamed - history.means[i])
    for i in range(2):
        rate = rate_after(count + 1, MEAN_RATES[1 + 2 * i])
        history.zeros[i] += rate * ((y == 0.0) - history.zeros[i])
    history.level += rate_after(count + 1, LEVEL_RATE) * (tamed - history.level)
    distance = abs(tamed - history.means[2])
    history.spread += rate_after(count + 1, MEAN_RATES[2]) * (distance - history.spread)
    history.low = min(tamed, history.low + MEAN_RATES[3] / 4 * (tamed - history.low))
    history.high = max(tamed, history.high + MEAN_RATES[3] / 4 * (tamed - history.high))

    residual = y - history.level
    for i in range(len(ECHO_RATES)):
        past, value = (history.residuals, residual) if i == 2 else (history.values, y)
        echoes.observe(item(history.echoes, i), past, count, value, history.spread + TINY)
        if count % (1 + 4 * i * i) == 0:  # the slower an echo, the longer its best lags last
            echoes.rank(item(history.echoes, i), count)
    ring.push(history.values, y)
    ring.push(history.residuals, residual)
    history.count = count + 1
    if count >= history.next_search:
        history.next_search = count + min(1 + count // 8, 97)
        _find_periods(history, count)


@kernel
def _depart(history: Struct, i: int, period: int, y: float) -> None:
    values, n = seasons(history, period, 1, SEASONS - 2 * i)
    usual, departures = trimmed_mean(values, n), history.departures[i]
    departures[0] = y - usual
    departures[1] += MEAN_RATES[0] * (y - usual - departures[1])
    rate = rate_after(history.count, max(min(2.0 / period, LEVEL_RATE), MEAN_RATES[2]))
    departures[2] += rate * (y - usual - departures[2])
    departures[3] += LEVEL_RATE * (abs(y) - departures[3])
    departures[4] += LEVEL_RATE * (abs(usual) - departures[4])


@kernel
def _find_periods(history: Struct, seen: int) -> None:
    distances = item(history.echoes, 2).distances
    if history.given_short == 1:
        history.found_short, history.contrasts[0] = periods.strongest(distances, seen, 1)
    short = short_period(history)
    if short > 1 and history.given_long == history.given_short:
        history.found_long, history.contrasts[1] = periods.strongest(distances, seen, short)
    else:
        history.found_long, history.contrasts[1] = 0, 0.0
