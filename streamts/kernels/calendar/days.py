"""Learns the calendar's effect on each day, from daily values.

    log(y + offset) = level + weekday + season + peak + small effects + noise

A day is judged a fortnight late, against the level on both sides of it. The level and the weekday
are left to the forecaster. The season is kept as its change on each day of the year, so learning
it never moves the series under the forecaster's feet.
"""

from __future__ import annotations

import math

from streamts.kernels import ring
from streamts.kernels.calendar import averages, dates, names, peaks
from streamts.kernels.calendar.dates import HOLIDAY, MONTH_DAY, NAME, SIZES, YEAR_DAY
from streamts.kernels.running import clip, rate_after, sort_into
from streamts.kernels.runtime.compiler import kernel, kernel_with
from streamts.kernels.runtime.layout import Array, Fixed, Index, Ints, Layout, Struct, scratch

DELAY = 14
WINDOW = 2 * DELAY + 1
OFFSET = 0.4  # of the series' size, so that zeros have a logarithm
WEEKS = 10  # in the weekdays' means
YEARS = 8  # in the other means
NOISE_DAYS = 100
SETTLING = 14  # days judged before the weekdays and the noise are known
TRIM = 2.5  # in units of noise
NEAR = 3  # days on each side that share a week's bump
WILD = 10.0  # times the usual size, or the usual change of level: the most that one day counts for
LEAK = 0.001  # keeps the season from drifting
TAKEOVER = 3 * 365  # days


def layout(holidays: Ints, weekend: int, place: str, yearly: bool) -> Layout:
    """`weekend` has a bit for each of its days, from Monday.

    A `yearly` forecaster copies last year, with the part of the season that was then left in the
    series. That part would count twice, so the calendar takes the season over slowly.
    """
    return Layout(
        "days",
        holidays=Fixed(holidays),
        weekend=Fixed(weekend),
        takeover=Fixed(TAKEOVER if yearly else 1),
        sunday=Fixed(weekend.bit_length() - 1),  # or whichever day ends the weekend
        seen=int,  # values other than zero
        judged=int,
        size=float,  # the running mean of |y|, without zeros
        below=float,  # a slower one of its negative part
        noise=float,
        lumps=float,  # the mean square error on days when the level is about zero
        level=float,  # at the last day judged, in the units of the series
        steady=Index(2),  # whether that was the day before
        swing=float,  # the level's usual change in a day
        weekdays=Array(7),
        values=ring.layout(WINDOW),
        known=ring.layout(WINDOW),
        foreseen=ring.layout(WINDOW),  # each day's effect, without the season
        plain=scratch(WINDOW),
        ordered=scratch(WINDOW),
        names=names.layout(place),
        peaks=peaks.layout(),
        month_days=averages.layout(SIZES[MONTH_DAY], 3 * YEARS),
        year_days=averages.layout(SIZES[YEAR_DAY], YEARS),
        year_weeks=averages.layout(SIZES[YEAR_DAY], YEARS),
        slopes=averages.layout(SIZES[YEAR_DAY], YEARS, run=4),
    )


@kernel
def adds(days: Struct) -> bool:
    """Whether the series goes below zero, so that its effects add up and do not multiply."""
    return days.below > 0.01 * days.size


@kernel
def unit(days: Struct) -> float:
    """What a small effect is a share of, whether it adds or multiplies."""
    return (1.0 + OFFSET) * days.size


@kernel
def _log(days: Struct, y: float) -> float:
    """The size follows the series, so compare only logarithms that were taken on one day."""
    share = clip(y / days.size, -1e6, 1e6)
    return share / (1.0 + OFFSET) if adds(days) else math.log(max(share, 0.0) + OFFSET)


@kernel
def _unlog(days: Struct, z: float) -> float:
    return z * unit(days) if adds(days) else (math.exp(z) - OFFSET) * days.size


@kernel_with()
def effects(days: Struct, day: int, season: float) -> tuple[float, float]:
    """A day's own effect, and its season, given the season of the day before."""
    cells = _cells(days, day)
    own = peaks.effect(days.peaks, cells, _to_sunday(days, day))
    own += averages.effect(days.month_days, cells[MONTH_DAY])
    own += averages.effect(days.year_days, cells[YEAR_DAY])
    own += averages.effect(days.year_weeks, cells[YEAR_DAY])
    slope = averages.effect(days.slopes, cells[YEAR_DAY]) * min(days.judged / days.takeover, 1.0)
    return own, (1.0 - LEAK) * season + slope


@kernel_with()
def _cells(days: Struct, day: int) -> tuple[int, ...]:
    cells = dates.cells_of(day, days.holidays, days.weekend)
    named = cells[HOLIDAY], names.cell_of(days.names, days.holidays, cells[NAME])
    return named + cells[2:]


@kernel
def _to_sunday(days: Struct, day: int) -> float:
    return days.weekdays[days.sunday] - days.weekdays[dates.weekday(day)]


@kernel_with()
def take(days: Struct, day: int, y: float, own: float) -> None:
    """Take the day after the last one taken, with its `own` effect. NaN is a missing day."""
    if y == y and y != 0.0:  # or a rare sale would be many times the size
        days.seen += 1
        slow, most = rate_after(days.seen, 1 / 730), WILD * days.size if days.size else math.inf
        rate = slow if adds(days) else rate_after(days.seen, 1 / 32)
        days.size += rate * (min(abs(y), most) - days.size)
        days.below += slow * (clip(-y, 0.0, days.size) - days.below)
    ring.push(days.values, y if y == y else 0.0)
    ring.push(days.known, 1.0 if y == y else 0.0)
    ring.push(days.foreseen, own)

    for back in range(WINDOW):
        at = ring.slot(days.values.newest, WINDOW, back + 1)
        days.plain[back] = math.nan
        if days.known.values[at] and days.size > 0.0:
            usual = days.foreseen.values[at] + days.weekdays[dates.weekday(day - back)]
            days.plain[back] = _log(days, days.values.values[at]) - usual
    count = sort_into(days.ordered, days.plain, WINDOW)
    if count <= DELAY:
        days.steady = 0
        return
    median = days.ordered[count // 2]
    level = median + _trimmed_mean(days, DELAY, median)
    cells = dates.cells_of(day - DELAY, days.holidays, days.weekend)
    if days.judged >= SETTLING:
        if days.steady:
            _learn_season(days, cells[YEAR_DAY], level - _log(days, days.level))
        bump = averages.effect(days.year_weeks, cells[YEAR_DAY]) + _trimmed_mean(days, NEAR, level)
        averages.learn(days.year_weeks, cells[YEAR_DAY], bump)
    days.level = _unlog(days, level)
    days.steady = 1
    if days.plain[DELAY] == days.plain[DELAY]:
        foreseen = days.foreseen.values[ring.slot(days.values.newest, WINDOW, DELAY + 1)]
        _judge(days, day - DELAY, days.plain[DELAY] + foreseen - level)


@kernel_with()
def _trimmed_mean(days: Struct, reach: int, centre: float) -> float:
    """How far the days within `reach` of the one judged lie from `centre`. Near ones count most."""
    total, weights, most = 0.0, 1e-300, TRIM * days.noise
    for apart in range(-reach, reach + 1):
        plain, weight = days.plain[DELAY + apart], reach + 1.0 - abs(apart)
        if plain == plain:
            total, weights = total + weight * clip(plain - centre, -most, most), weights + weight
    return total / weights


@kernel
def _learn_season(days: Struct, cell: int, change: float) -> None:
    rate = rate_after(days.judged + 1 - SETTLING, 1 / 730)
    days.swing += rate * (abs(change) - days.swing)
    change = clip(change, -WILD * days.swing, WILD * days.swing)
    averages.learn(days.slopes, cell, change)


@kernel
def _judge(days: Struct, day: int, residual: float) -> None:
    cells, to_sunday = _cells(days, day), _to_sunday(days, day)
    if cells[HOLIDAY] >= 0:
        cell = cells[NAME]
        if cell < 0:
            cell = names.claim(days.names, day)
            peaks.forget(days.peaks, NAME, cell)
        days.names.latest[cell] = day
        cells = _cells(days, day)
    most, error = math.inf, residual
    if days.judged >= SETTLING:
        noise = max(days.noise, 1e-3)
        most = TRIM * noise
        peak = peaks.effect(days.peaks, cells, to_sunday)
        monthly = averages.effect(days.month_days, cells[MONTH_DAY])
        weekly = averages.effect(days.year_weeks, cells[YEAR_DAY])
        yearly = averages.effect(days.year_days, cells[YEAR_DAY])
        error = residual - peak - monthly - weekly - yearly
        peaks.learn(days.peaks, cells, to_sunday, error + peak, noise)
        averages.learn(days.month_days, cells[MONTH_DAY], monthly + clip(error, -most, most))
        averages.learn(days.year_days, cells[YEAR_DAY], yearly + clip(error, -most, most))
    days.judged += 1
    weeks = min((days.judged + 6) // 7, WEEKS)
    change = clip(error, -most, most) / weeks
    for i in range(7):
        days.weekdays[i] += change * ((i == dates.weekday(day)) - 1 / 7)
    rate = rate_after(max(days.judged - 7, 1), 1 / NOISE_DAYS)
    days.noise += rate * (1.3 * min(abs(error), 1.5 * most) - days.noise)
    # Where most days are zero, most errors are too, and that average would call each sale a peak.
    sparse = days.level < 0.5 * OFFSET * days.size and not adds(days)
    days.lumps += rate * ((error * error if sparse else 0.0) - days.lumps)
    days.noise = max(days.noise, math.sqrt(days.lumps))
