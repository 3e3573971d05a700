"""Infers a frequency from the gaps between times, and a season from undated values."""

from __future__ import annotations

import collections
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamts.timegrid.frequency import (
    DAY,
    DAY_NAMES,
    HOUR,
    LONGEST_SEASON,
    MINUTE,
    MONDAY,
    MONTH,
    SECOND,
    WEEK,
    Ints,
    is_weekend,
)

_UNITS = {"W": WEEK, "D": DAY, "h": HOUR, "min": 60 * SECOND, "s": SECOND, "ms": 1_000, "us": 1}
_COMMON = 0.05  # the share of gaps that makes one more than an accident
_FEWEST_CYCLES = 3  # days or weeks that show opening hours
_JITTER = 0.03  # how far the usual gap may be from a round one
_WEAKEST_SEASON = 0.3  # autocorrelation


def usual_gap(gaps: Ints) -> int:
    """The length of a step, given positive gaps, of which some span absent steps.

    >>> usual_gap(np.array([2, 1, 3, 2, 4])), usual_gap(np.array([59, 60, 61, 60, 300]))
    (1, 60)
    """
    lengths, counts = np.unique(gaps, return_counts=True)
    for length in lengths[counts >= _COMMON * len(gaps)][:1]:
        if counts[lengths % length == 0].sum() >= (1 - _COMMON) * len(gaps):
            return int(length)
    return int(np.percentile(gaps, 50, method="lower"))


def infer_frequency(times: Ints, gaps: Ints) -> str:
    """The frequency as pandas spells it. `gaps` are the positive ones within each series."""
    gap = usual_gap(gaps)
    if gap >= 26 * DAY and (monthly := _monthly(times, gaps)):
        return monthly
    for unit, size in _UNITS.items():
        n = round(gap / size)
        is_steady = 2 * np.count_nonzero(gaps == gap) > len(gaps) and gap % (60 * SECOND) == 0
        if n and abs(gap - n * size) <= (0 if is_steady else _JITTER * min(gap, 4 * size)):
            if (n, unit) == (1, "D") and _skips_weekends(times):
                return "B"
            return f"{n if n > 1 else ''}{unit}"
    raise AssertionError("every gap is a number of microseconds")


def _monthly(times: Ints, gaps: Ints) -> str | None:
    months: Ints = (gaps + MONTH // 2) // MONTH
    fits = (np.abs(gaps - months * MONTH) <= 5 * DAY) & (months > 0)
    days = np.unique(times // DAY).astype("M8[D]")
    starts = days.astype("M8[M]")
    day_of_month = (days - starts).astype(np.int64) + 1
    is_fixed = not (gaps % gaps.min()).any() and np.ptp(day_of_month) > 3  # 28 or 30 days, say
    if fits.mean() < 0.5 or is_fixed:
        return None
    first, last = starts.astype("M8[D]"), (starts + 1).astype("M8[D]") - 1
    marks = {
        "{}S": first,
        "{}E": last,
        "B{}S": np.busday_offset(first, 0, roll="forward"),
        "B{}E": np.busday_offset(last, 0, roll="backward"),
    }
    edge = max(marks, key=lambda edge: np.count_nonzero(marks[edge] == days))
    n = usual_gap(months[fits])
    size, unit = next(pair for pair in [(12, "Y"), (3, "Q"), (1, "M")] if n % pair[0] == 0)
    return f"{n // size if n > size else ''}{edge.format(unit)}"


def _skips_weekends(times: Ints) -> bool:
    weeks = (times // DAY + 3) // 7
    return bool(weeks.min() < weeks.max() and is_weekend(times).mean() < 0.01)


def opening_hours(walls: Ints, width: int) -> str | None:
    """The days and hours that have times, if the others are too many and too empty for chance.

    `walls` are on steps of `width`. The result is what follows the step in a frequency.

    >>> hours = np.arange(500)
    >>> opening_hours(hours[hours % 24 // 8 == 1] * HOUR, HOUR)
    'Mon-Sun 08:00-16:00'
    """
    steps, phases = np.divmod(np.unique(walls) - MONDAY, width)
    if DAY % width or width % MINUTE or np.ptp(phases) or phases[0] % MINUTE:
        return None
    n_slots, length = WEEK // width, np.ptp(steps) + 1
    slots = np.arange(n_slots)
    chances = (length - (slots - steps[0]) % n_slots + n_slots - 1) // n_slots
    is_open = np.bincount(steps % n_slots, minlength=n_slots).reshape(7, -1) > 0
    n_cycles = length // n_slots
    if n_cycles < _FEWEST_CYCLES:  # too short to tell one weekday from another
        days = is_open.any(axis=1) | (np.arange(7) < 5) | ~chances.reshape(7, -1).any(axis=1)
        is_open, n_cycles = np.outer(days, is_open.any(axis=0)), length * 7 // n_slots
        if is_open[0].all():
            return None
    n_closed, emptiness = np.sum(~is_open), 1 - len(steps) / chances[is_open.ravel()].sum()
    by_chance = n_slots * emptiness**n_cycles  # how many open slots would be expected to stay empty
    if (
        n_cycles < _FEWEST_CYCLES
        or 8 * n_closed < n_slots
        or by_chance > min(0.5, 1e-3 ** (1 / n_closed))
    ):
        return None
    alike = collections.defaultdict(list)
    for day, row in enumerate(is_open):
        edges = (_runs(row) * width + phases[0] * (width < DAY)) // MINUTE
        spans = ["-".join(f"{t // 60:02}:{t % 60:02}" for t in span) for span in edges.tolist()]
        alike[",".join(spans)].append(day)
    alike.pop("", None)
    return "; ".join(
        f"{_day_names(days)} {hours}".removesuffix(" 00:00-24:00") for hours, days in alike.items()
    )


def _runs(mask: NDArray[np.bool_]) -> Ints:
    """The start and the stop of each run of True."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def _day_names(days: list[int]) -> str:
    runs = [DAY_NAMES[start:stop] for start, stop in _runs(np.isin(range(7), days))]
    return ",".join("-".join(run[:1] + run[1:][-1:]) for run in runs).title()


def is_even(times: Ints) -> bool:
    """Whether no gap is much longer than a step, but for weekends and holidays."""
    gaps: Any = np.diff(np.unique(times))
    return not len(gaps) or gaps.max() <= 5 * usual_gap(gaps)


def strongest_period(y: NDArray[np.float64]) -> int:
    """The lag of the highest peak of the autocorrelation, or 1. For steps that have no dates.

    >>> strongest_period(np.array([0.0, 10, 20, 30, 5] * 8))
    5
    """
    y = y[-4 * LONGEST_SEASON :]
    steps = np.flatnonzero(~np.isnan(y))
    if len(steps) < 12 or np.ptp(y[steps]) == 0:
        return 1
    centred = np.zeros(len(y))
    centred[steps] = y[steps] - np.polynomial.Polynomial.fit(steps, y[steps], 1)(steps)
    covariance = np.fft.irfft(np.abs(np.fft.rfft(centred, 2 * len(y))) ** 2)[: len(y) // 3 + 2]
    if covariance[0] <= 1e-20 * np.sum(y[steps] ** 2):
        return 1
    correlation = covariance / covariance[0]
    rise = correlation - np.minimum.accumulate(correlation)
    is_peak = (correlation[1:-1] > correlation[:-2]) & (correlation[1:-1] >= correlation[2:])
    peaks = 1 + np.flatnonzero(is_peak & (np.minimum(correlation, rise)[1:-1] > _WEAKEST_SEASON))
    if not len(peaks):
        return 1
    return int(peaks[np.argmax(correlation[peaks] > 0.9 * correlation[peaks].max())])
