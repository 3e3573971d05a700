"""Frequencies, and the calendars that make their steps equally wide.

A calendar maps times to *positions* and back. Both are microseconds from 1970, in an int or an
array of them.
"""

from __future__ import annotations

import datetime as dt
import numbers
import re
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from streamts.base.checks import check_count

MICROSECOND = dt.timedelta(microseconds=1)
SECOND = 1_000_000
DAY = 86_400 * SECOND
MONTH = round(30.44 * DAY)
WIDEST = 200 * 366 * DAY  # an offset within a step has to fit a float exactly


class Calendar:
    """Every day counts."""

    def position(self, time: Any) -> Any:
        return time

    def time(self, position: Any) -> Any:
        return position


class BusinessDays(Calendar):
    """Monday to Friday. A weekend counts as its Friday."""

    MONDAY = -3 * DAY  # 1970 began on a Thursday

    def position(self, time: Any) -> Any:
        week, within = divmod(time - self.MONDAY, 7 * DAY)
        return week * 5 * DAY + np.minimum(within // DAY, 4) * DAY + within % DAY

    def time(self, position: Any) -> Any:
        week, within = divmod(position, 5 * DAY)
        return self.MONDAY + week * 7 * DAY + within


class Months(Calendar):
    """Each month has a mark: its first or last day, or business day.

    The first 27 days after a mark count from it, and the rest count back from the next.
    """

    WIDTH, FORWARD = 33 * DAY, 27 * DAY

    def __init__(self, end: bool, business: bool) -> None:
        self.end, self.business = end, business

    def _mark(self, month: Any) -> Any:
        day = np.asarray(month + self.end).astype("M8[M]").astype("M8[D]") - int(self.end)
        if self.business:
            day = np.busday_offset(day, 0, roll="backward" if self.end else "forward")
        return day.astype(np.int64) * DAY

    def position(self, time: Any) -> Any:
        month = np.asarray(time).astype("M8[us]").astype("M8[M]").astype(np.int64)
        month = month - (time < self._mark(month))
        since, until = time - self._mark(month), self._mark(month + 1) - time
        return month * self.WIDTH + np.where(since < self.FORWARD, since, self.WIDTH - until)

    def time(self, position: Any) -> Any:
        month, within = divmod(position, self.WIDTH)
        back = within >= self.FORWARD
        return self._mark(month + back) + within - back * self.WIDTH


class Frequency(NamedTuple):
    width: int  # of a step, in positions; 0 if there are only numbers
    calendar: Calendar = Calendar()
    local: bool = False  # whether steps follow the wall clock, and not elapsed time
    stride: int = 1  # of a step, when the time is a number

    @property
    def duration(self) -> int:
        """The usual length of a step, in microseconds or in numbers."""
        if isinstance(self.calendar, Months):
            return self.width // Months.WIDTH * MONTH
        return self.width or self.stride


_ELAPSED = {
    **dict.fromkeys(["us", "u"], 1),
    **dict.fromkeys(["ms", "l"], 1_000),
    **dict.fromkeys(["s", "sec"], SECOND),
    **dict.fromkeys(["min", "t"], 60 * SECOND),
    "h": 3_600 * SECOND,
    "d": DAY,
}
_NUMBER = r"\d{1,18}(?:\.\d{1,18})?"
_MONTHLY = re.compile(
    r"(\d{0,6})(B?)([MQYA])([SE]?)(?:-(?:JAN|FEB|MAR|APR|MAY|JUN|JUL|AUG|SEP|OCT|NOV|DEC))?"
)
_WEEKLY = re.compile(r"(\d{0,6})(?:(B)|W(?:-(?:MON|TUE|WED|THU|FRI|SAT|SUN))?)", re.IGNORECASE)
_SPAN = re.compile(rf"({_NUMBER})? *([a-z]+) *", re.IGNORECASE)


def plain(freq: Any) -> str | int | dt.timedelta:
    """`freq` as a built-in type, which can be stored."""
    if isinstance(freq, np.timedelta64):
        freq = freq.astype("m8[us]").item()
    if isinstance(freq, dt.timedelta):
        return freq // MICROSECOND * MICROSECOND
    if isinstance(freq, numbers.Integral):
        return check_count("freq", freq, 1)
    if isinstance(spelling := getattr(freq, "freqstr", freq), str):  # a pandas offset has one
        return str(spelling)
    raise _unknown(freq)


def parse(freq: str | int | dt.timedelta) -> Frequency:
    """Read one of pandas' spellings, a timedelta, or the distance between step numbers."""
    if isinstance(freq, int):
        return Frequency(0, stride=freq)
    if isinstance(freq, dt.timedelta):
        width = freq // MICROSECOND
        frequency = Frequency(width, local=width % DAY == 0)
    else:
        frequency = _parse_text(freq.strip())
    if not 0 < frequency.width <= WIDEST:
        raise ValueError(f"freq must be from a microsecond to a century, but is {freq!r}.")
    return frequency


def _parse_text(freq: str) -> Frequency:
    if match := _MONTHLY.fullmatch(freq):
        count, business, unit, edge = match.groups()
        months = int(count or 1) * {"M": 1, "Q": 3}.get(unit, 12)
        return Frequency(months * Months.WIDTH, Months(edge != "S", bool(business)), local=True)
    if match := _WEEKLY.fullmatch(freq):
        days = int(match[1] or 1) * DAY
        return (
            Frequency(days, BusinessDays(), True) if match[2] else Frequency(7 * days, local=True)
        )
    spans = [(count, unit.lower()) for count, unit in _SPAN.findall(freq)]
    if not spans or _SPAN.sub("", freq) or any(unit not in _ELAPSED for _, unit in spans):
        raise _unknown(freq)
    width = int(sum(Fraction(count or 1) * _ELAPSED[unit] for count, unit in spans))
    return Frequency(width, local=width % DAY == 0 and all(unit == "d" for _, unit in spans))


def _unknown(freq: Any) -> ValueError:
    return ValueError(
        f"freq is {freq!r}, which is not a known frequency. Use one such as '30s', '15min', 'h', "
        "'D', 'B', 'W', 'MS', 'ME', 'QS' or 'YS', a timedelta, or 1 for step numbers."
    )
