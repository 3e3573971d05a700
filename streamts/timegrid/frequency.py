"""Frequencies, and the calendars that make their steps equally wide.

A calendar maps times to *positions* and back. Both are microseconds from 1970, in an int or an
array of them.
"""

from __future__ import annotations

import dataclasses
import datetime as dt
import itertools
import numbers
import re
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Ints: TypeAlias = NDArray[np.int64]

MICROSECOND = dt.timedelta(microseconds=1)
SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY
MONTH = round(30.44 * DAY)
MONDAY = -3 * DAY  # 1970 began on a Thursday
EPOCH = dt.datetime(1970, 1, 1)
EARLIEST = (dt.datetime.min - EPOCH) // MICROSECOND
LATEST = (dt.datetime.max - EPOCH) // MICROSECOND
LARGEST_STEP = 2**53 - 1
WIDEST = 200 * 366 * DAY  # an offset within a step has to fit a float exactly
LONGEST_SEASON = 10_080


def is_weekend(times: Ints) -> NDArray[np.bool_]:
    return (times - MONDAY) % WEEK >= 5 * DAY


@dataclasses.dataclass(frozen=True)
class Calendar:
    """Every day counts."""

    def position(self, time: Any) -> Any:
        return time

    def time(self, position: Any) -> Any:
        return position


class BusinessDays(Calendar):
    """Monday to Friday. A weekend counts as its Friday."""

    def position(self, time: Any) -> Any:
        week, within = divmod(time - MONDAY, WEEK)
        return week * 5 * DAY + np.minimum(within // DAY, 4) * DAY + within % DAY

    def time(self, position: Any) -> Any:
        week, within = divmod(position, 5 * DAY)
        return MONDAY + week * WEEK + within


@dataclasses.dataclass(frozen=True)
class OpeningHours(Calendar):
    """Only some spans of each week count. A time after a span counts as its last moment."""

    spans: tuple[tuple[int, int], ...]  # each one's start, from Monday 00:00, and its length

    def _table(self) -> tuple[Ints, Ints, Ints, int]:
        """The starts, the lengths, the open time before each span, and that of a whole week."""
        starts, lengths = np.array(self.spans).T
        return starts, lengths, np.cumsum(lengths) - lengths, lengths.sum()

    def position(self, time: Any) -> Any:
        starts, lengths, before, total = self._table()
        week, within = divmod(time - MONDAY - starts[0], WEEK)
        i = np.searchsorted(starts, within + starts[0], "right") - 1
        since = np.minimum(within + starts[0] - starts[i], lengths[i] - 1)
        return week * total + before[i] + since

    def time(self, position: Any) -> Any:
        starts, _, before, total = self._table()
        week, within = divmod(position, total)
        i = np.searchsorted(before, within, "right") - 1
        return MONDAY + week * WEEK + starts[i] + within - before[i]

    def cycles(self) -> list[int]:
        """The open time of a day, if all open days have the same, and that of a week."""
        starts, lengths, _, total = self._table()
        days = set(np.bincount(starts // DAY, lengths).astype(np.int64).tolist()) - {0}
        return sorted({int(total), *(days if len(days) == 1 else ())})


@dataclasses.dataclass(frozen=True)
class Months(Calendar):
    """Each month has a mark: its first or last day, or business day.

    The first 27 days after a mark count from it, and the rest count back from the next.
    """

    WIDTH, FORWARD = 33 * DAY, 27 * DAY
    end: bool
    business: bool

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
    origin: int = 0  # the position of a step on the usual grid: a Sunday for "W"
    lead: int = 0  # how long before its position a step's span begins: six days for "W"

    @property
    def business(self) -> bool:
        return isinstance(self.calendar, BusinessDays)

    @property
    def duration(self) -> int:
        """The usual length of a step, in microseconds or in numbers."""
        if isinstance(self.calendar, Months):
            return self.width // Months.WIDTH * MONTH
        return self.width or self.stride

    def periods(self, n_steps: int) -> list[int]:
        """The seasons that the calendar gives these steps, as far as `n_steps` can show them.

        The shortest counts once it has come round again, and the others once they are seen twice.

        >>> parse("h").periods(1_000), parse("h").periods(100), parse("b").periods(100)
        ([24, 168], [24], [5])
        """
        if not self.width:
            return [1]
        step = self.duration
        if self.business:
            periods = [5] * (step == DAY)
        elif isinstance(self.calendar, OpeningHours):
            periods = [cycle // step for cycle in self.calendar.cycles()]
        elif step >= MONTH:
            periods = [12 * MONTH // step] * (12 * MONTH % step == 0)
        elif step >= DAY:
            periods = [7] * (step == DAY) + [round(365.25 * DAY / step)]
        else:
            cycles = [HOUR] * (step < 60 * SECOND) + [DAY, WEEK]
            periods = [cycle // step for cycle in cycles if cycle % step == 0]
        periods = [m for m in periods if 1 < m <= LONGEST_SEASON]
        return [m for m in periods if n_steps >= (m + 1 if m == periods[0] else 2 * m)] or [1]


_ELAPSED = {
    **dict.fromkeys(["us", "u"], 1),
    **dict.fromkeys(["ms", "l"], 1_000),
    **dict.fromkeys(["s", "sec"], SECOND),
    **dict.fromkeys(["min", "t"], 60 * SECOND),
    "h": HOUR,
    "d": DAY,
}
_NUMBER = r"\d{1,18}(?:\.\d{1,18})?"
_MONTHS = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"]
DAY_NAMES = ["MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN"]
_MONTHLY = re.compile(rf"(\d{{0,6}})(B?)([MQYA])([SE]?)(?:-({'|'.join(_MONTHS)}))?")
_WEEKLY = re.compile(rf"(\d{{0,6}})(?:(B)|W(?:-({'|'.join(DAY_NAMES)}))?)")
_DAY_RANGE = rf"(?:{'|'.join(DAY_NAMES)})(?:-(?:{'|'.join(DAY_NAMES)}))?"
_HOUR_RANGE = r"\d\d?:[0-5]\d-\d\d?:[0-5]\d"
_OPEN = re.compile(rf"({_DAY_RANGE}(?:,{_DAY_RANGE})*)(?: +({_HOUR_RANGE}(?:,{_HOUR_RANGE})*))?")
_SPAN = re.compile(rf"({_NUMBER})? *([a-z]+) *", re.IGNORECASE)


def plain(freq: Any) -> str | int | dt.timedelta:
    """`freq` as a built-in type, which can be stored."""
    if isinstance(freq, np.timedelta64):
        if np.datetime_data(freq.dtype)[0] in ("M", "Y"):
            return f"{freq.astype('m8[M]').astype(int)}MS"
        freq = freq.astype("m8[us]").item()
    if isinstance(freq, dt.timedelta):
        return freq // MICROSECOND * MICROSECOND
    if isinstance(freq, numbers.Integral) and not isinstance(freq, bool):
        return int(freq)
    if isinstance(spelling := getattr(freq, "freqstr", freq), str):  # a pandas offset has one
        return str(spelling)
    raise _unknown(freq)


def parse(freq: str | int | dt.timedelta) -> Frequency:
    """Read one of pandas' spellings, a timedelta, or the distance between step numbers."""
    if isinstance(freq, int):
        if not 0 < freq <= LARGEST_STEP:
            raise ValueError(f"freq must be from 1 to {LARGEST_STEP:,}, but is {freq}.")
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
    step, _, hours = freq.partition(" ")
    if hours.strip()[:3].upper() in DAY_NAMES:
        return _parse_opening_hours(freq, _parse_text(step).width, hours.upper())
    if match := _MONTHLY.fullmatch(freq):
        count, business, unit, edge, month = match.groups()
        width = int(count or 1) * {"M": 1, "Q": 3}.get(unit, 12) * Months.WIDTH
        end = edge != "S"
        origin = _MONTHS.index(month or ("DEC" if end else "JAN")) * Months.WIDTH % (width or 1)
        return Frequency(width, Months(end, bool(business)), True, 1, origin, (width - DAY) * end)
    if match := _WEEKLY.fullmatch(freq.upper()):
        days = int(match[1] or 1) * DAY
        if match[2]:
            return Frequency(days, BusinessDays(), True)
        origin = (MONDAY + DAY_NAMES.index(match[3] or "SUN") * DAY) % WEEK
        return Frequency(7 * days, local=True, origin=origin, lead=7 * days - DAY)
    spans = [(count, unit.lower()) for count, unit in _SPAN.findall(freq)]
    if not spans or _SPAN.sub("", freq) or any(unit not in _ELAPSED for _, unit in spans):
        raise _unknown(freq)
    width = int(sum(Fraction(count or 1) * _ELAPSED[unit] for count, unit in spans))
    return Frequency(width, local=width % DAY == 0 and all(unit == "d" for _, unit in spans))


def _parse_opening_hours(freq: str, width: int, hours: str) -> Frequency:
    """
    >>> parse("30min Mon-Fri 09:00-16:00").periods(999), parse("D Mon,Wed-Sat").periods(999)
    ([14, 70], [5])
    """
    spans = set()
    for part in hours.split(";"):
        if not (match := _OPEN.fullmatch(part.strip())):
            raise _unknown(freq)
        for days, clock in itertools.product(
            match[1].split(","), (match[2] or "0:00-24:00").split(",")
        ):
            first, last = DAY_NAMES.index(days[:3]), DAY_NAMES.index(days[-3:])
            start, stop = (int(t[:-3]) * HOUR + int(t[-2:]) * MINUTE for t in clock.split("-"))
            for day in range(first, first + (last - first) % 7 + 1):
                spans.add((day % 7 * DAY + start, stop - start))
    starts, lengths = np.array(sorted(spans)).T
    room = np.diff(starts, append=starts[0] + WEEK)
    if not 0 < width <= DAY or ((lengths <= 0) | (lengths > room) | (lengths % width > 0)).any():
        raise ValueError(
            f"The opening hours in freq {freq!r} must each last a whole number of steps, and not "
            "overlap. Write 2 o'clock the next morning as 26:00."
        )
    return Frequency(width, OpeningHours(tuple(sorted(spans))), local=True)


def _unknown(freq: Any) -> ValueError:
    return ValueError(
        f"freq is {freq!r}, which is not a known frequency. Use one such as '30s', '15min', 'h', "
        "'D', 'B', 'W', 'MS', 'ME', 'QS', 'YS' or 'h Mon-Fri 09:00-17:00', a timedelta, "
        "or 1 for step numbers."
    )
