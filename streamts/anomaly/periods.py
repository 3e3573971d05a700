"""The periods that a detector remembers: as they are given, or as a frequency has them."""

from __future__ import annotations

from typing import Any

from streamts.base.checks import check_between
from streamts.timegrid.frequency import DAY, SECOND, WEEK, Frequency, Months, OpeningHours

MOST_DAYS = 60  # times that the shorter period may go into the longer


def check_periods(m: Any) -> tuple[float, ...]:
    """The periods in `m`, shortest first. A period of 1 is none."""
    given = m if isinstance(m, list | tuple) else () if m is None else (m,)
    periods = sorted({check_between("m", period, 1, 1e12) for period in given} - {1.0})
    if len(periods) > 2 or (periods and (periods[0] < 2 or periods[-1] > MOST_DAYS * periods[0])):
        raise ValueError(
            f"m must be one period or two, such as the steps in a day and in a week, but is {m!r}. "
            f"Each is at least 2, and the longer is at most {MOST_DAYS} times the shorter."
        )
    return tuple(periods)


def day_and_week(frequency: Frequency) -> tuple[float, ...]:
    """The steps in a day and in a week, of those that have two or more.

    >>> from streamts.timegrid.frequency import parse
    >>> [day_and_week(parse(freq)) for freq in ("min", "D", "B", "W", 1)]
    [(1440.0, 10080.0), (7.0,), (5.0,), (), ()]
    """
    calendar = frequency.calendar
    if frequency.width < SECOND // 1000 or isinstance(calendar, Months):
        return ()
    cycles = [DAY, 5 * DAY if frequency.business else WEEK]
    if isinstance(calendar, OpeningHours):
        cycles = calendar.cycles()
    return tuple(cycle / frequency.width for cycle in cycles if cycle >= 2 * frequency.width)
