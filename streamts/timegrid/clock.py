"""Reads the times that events carry as positions on the grid, and writes positions as times."""

from __future__ import annotations

import datetime as dt
import numbers
import re
import reprlib
import warnings
from typing import Any, NamedTuple

import numpy as np

from streamts.timegrid.frequency import (
    DAY,
    EARLIEST,
    EPOCH,
    LARGEST_STEP,
    LATEST,
    MICROSECOND,
    SECOND,
    Frequency,
    Ints,
)
from streamts.timegrid.labels import write_labels
from streamts.timegrid.snapping import usual_origin
from streamts.timegrid.zones import Zone, offsets_at, tzinfo_of, wall_offsets, zone_of

EPOCH_UTC = EPOCH.replace(tzinfo=dt.UTC)
UNITS = {"s": (SECOND, 1), "ms": (1_000, 1), "us": (1, 1), "ns": (1, 1_000)}  # µs, as a fraction
BLOCK = 128  # steps whose labels are written together
MAX_CACHED = 100_000
_MONTH = re.compile(r"\d{4}-\d\d")
_DAY_IN_ZONE = re.compile(r"(\d{4}-?\d\d-?\d\d)([+-].*|Z)")  # Python reads the offset as a time


class Style(NamedTuple):
    """How a time was written. Results use the same style."""

    form: str  # "number", "date" or "time"
    zone: Zone = None


NUMBER, DATE, NAIVE = range(3)


class Clock:
    """Times of one frequency. `name` is what the caller calls them."""

    def __init__(
        self, name: str, frequency: Frequency, horizon: int, tz: str | None, unit: str | None
    ) -> None:
        if unit is not None and (unit not in UNITS or not frequency.width):
            raise ValueError(
                f"time_unit must be one of {', '.join(UNITS)}, with a freq that is a length of "
                f"time, but is {unit!r}."
            )
        self.name, self.frequency, self.horizon = name, frequency, horizon
        self.tz, self.unit = tz, unit
        self._tzinfo = None if tz is None else tzinfo_of(tz)
        self.styles = [Style("number"), Style("date"), Style("time")]
        self.origins = [0, frequency.origin, frequency.origin]  # of each style's usual grid
        self._zones: dict[Zone, int] = {}
        self._known: dict[Any, tuple[int, int]] = {}
        self._blocks: dict[tuple[int, int], list[Any]] = {}
        self._warned = False

    def style(self, zone: Any) -> int:
        """The number that kernels know the times of a zone by."""
        if zone not in self._zones:
            tzinfo_of(zone)
            self._zones[zone] = len(self.styles)
            self.styles.append(Style("time", zone))
            self.origins.append(usual_origin(self.frequency, zone))
        return self._zones[zone]

    def widths(self, styles: Any) -> Ints:
        return np.where(styles, self.frequency.width, self.frequency.stride)

    @property
    def mixture(self) -> str:
        """Why a key refuses a time that can be read."""
        return f"{self.name} must be a time in all of a key's events, or a number in all."

    def read(self, time: Any) -> tuple[int, int]:
        """Return the position and the style of `time`."""
        kind = type(time)
        if kind is str or kind is dt.date:
            key = time
        elif kind is int or kind is np.int64:
            key = time = int(time)
            if self.unit is None and -(10**9) < time < 10**9:
                return time, NUMBER
        elif isinstance(time, dt.datetime):
            key = time, time.fold, id(time.tzinfo)  # equal instants may differ in style
        elif kind is np.datetime64:
            key = time.tobytes(), time.dtype
        else:
            return self._read(time)
        known = self._known.get(key)
        if known is None:
            if len(self._known) >= MAX_CACHED:
                self._known.clear()
            known = self._known[key] = self._read(time)
        return known

    def _read(self, given: Any) -> tuple[int, int]:
        try:
            if isinstance(given, str):
                return self._read_time(_parse(given))
            if isinstance(given, dt.date):
                return self._read_time(given)
            if isinstance(given, np.datetime64):
                return self._read_time(
                    (given if given.dtype == "M8[D]" else given.astype("M8[us]")).item()
                )
            if isinstance(given, (int, numbers.Real)) and not isinstance(given, bool):
                if self.unit is None:
                    return self._read_number(given), NUMBER
                times, per = UNITS[self.unit]
                count: Any = given.item() if isinstance(given, np.generic) else given
                return self._read_time(EPOCH_UTC + round(count * times) // per * MICROSECOND)
        except (ValueError, OverflowError):
            pass
        forms = "a datetime, a date, ISO 8601 text or " if self.frequency.width else ""
        number = "a whole step number" if self.unit is None else f"{self.unit} since 1970"
        raise ValueError(f"{self.name} must be {forms}{number}, but is {reprlib.repr(given)}.")

    def _read_number(self, number: Any) -> int:
        if int(number) != number or abs(int(number)) > LARGEST_STEP:
            raise ValueError(number)
        self._doubt_step_number(number)
        return int(number)

    def _doubt_step_number(self, number: float) -> None:
        if self.frequency.width and not self._warned and 1.2e9 < number < 4e12:
            self._warned = True
            warnings.warn(
                f"{self.name} is {number}, which is taken as a step number. If it counts from "
                "1970, set the time unit to 's' or 'ms'.",
                stacklevel=2,
            )

    def _read_time(self, time: Any) -> tuple[int, int]:
        width, calendar, local = self.frequency[:3]
        if type(time) is not dt.datetime or not width:
            if not (width and isinstance(time, dt.date) and time == time):
                raise ValueError(time)
            if isinstance(time, dt.datetime):  # pandas' arithmetic is slow, with a narrow range
                time = dt.datetime.combine(dt.datetime.date(time), dt.datetime.timetz(time))
            elif width % DAY:
                time = dt.datetime.combine(time, dt.time())
            else:
                return int(calendar.position((time - EPOCH.date()).days * DAY)), DATE
        if self._tzinfo is not None:
            time = (
                time.astimezone(self._tzinfo) if time.tzinfo else time.replace(tzinfo=self._tzinfo)
            )
        if time.tzinfo is None:
            since, style = time - EPOCH, NAIVE
        else:
            since = time.replace(tzinfo=None) - EPOCH if local else time - EPOCH_UTC
            zone = zone_of(time)
            style = self._zones.get(zone) or self.style(zone)
        position = (since.days * 86_400 + since.seconds) * SECOND + since.microseconds
        return (int(calendar.position(position)) if local else position), style

    def read_column(self, values: Any, zone: str | None) -> tuple[Ints, int] | None:
        """The positions and the one style of an array, if it needs no look at each value.

        With a `zone`, its datetimes are in UTC.
        """
        width, calendar, local = self.frequency[:3]
        if values.dtype.kind in "iu" and self.unit is None:
            if values.min() >= -LARGEST_STEP and (last := values.max()) <= LARGEST_STEP:
                self._doubt_step_number(last)
                return values, NUMBER
        elif values.dtype.kind == "M" and values.dtype != "M8[D]" and width:
            times = values.astype("M8[us]", copy=False).view(np.int64)
            if times.min() < EARLIEST + DAY or times.max() > LATEST - DAY:  # NaT is the least
                return None
            name = self.tz or zone
            if name is None:
                return calendar.position(times), NAIVE
            if zone is None and not local:
                times = times - wall_offsets(times, name)
            elif zone is not None and local:
                times = times + offsets_at(times, name)
            return calendar.position(times), self.style(0 if name == "UTC" else name)
        return None

    def labels(self, position: int, style: int) -> tuple[Any, list[Any]]:
        """The step at `position`, and the steps of the horizon after it, ready for JSON."""
        width = self.frequency.width if style else self.frequency.stride
        i = position // width % BLOCK
        key = position - i * width, style
        block = self._blocks.get(key)
        if block is None:
            size = BLOCK + self.horizon
            if len(self._blocks) * size >= MAX_CACHED:
                self._blocks.clear()
            block = self._blocks[key] = self._write(key[0], size, style)
        return block[i], block[i + 1 : i + 1 + self.horizon]

    def _write(self, first: int, count: int, style: int) -> list[Any]:
        width = int(self.widths(style))
        if style == NUMBER:
            return list(range(first, first + count * width, width))
        times = self.frequency.calendar.time(self.ahead(np.array(first - width), style, count))
        form, zone = self.styles[style]
        return write_labels(times, zone, local=self.frequency.local, dates=form == "date")

    def ahead(self, positions: Ints, styles: Any, horizon: int) -> Any:
        """The positions of the `horizon` steps after each position, along a new last axis."""
        widths = self.widths(styles)[..., None]
        farthest = 2**62 // widths  # far past the year 9999, but short of an overflow
        return positions[..., None] + np.minimum(np.arange(1, horizon + 1), farthest) * widths

    def times(self, positions: Ints, styles: Ints) -> Any:
        """Rows of positions, with a style each, as numbers or datetime64 (UTC, given a zone)."""
        used = np.flatnonzero(np.bincount(styles)).tolist()
        if used == [NUMBER] or not self.frequency.width:
            return positions
        if NUMBER in used:
            mixed, timed = positions.astype(object), styles != NUMBER
            mixed[timed] = self.times(positions[timed], styles[timed]).astype(object)
            return mixed
        times = np.array(self.frequency.calendar.time(positions))
        for style in used if self.frequency.local else ():
            if (zone := self.styles[style].zone) is not None:
                times[styles == style] -= wall_offsets(times[styles == style], zone)
        return times.view("M8[us]")


def _parse(text: str) -> dt.date:
    text = text.strip()
    if len(text) > 10:
        if text[10] not in "T " and (day := _DAY_IN_ZONE.fullmatch(text)):
            text = f"{day[1]}T00:00{day[2]}"
        return dt.datetime.fromisoformat(text.upper())
    return dt.date.fromisoformat(text + "-01" if _MONTH.fullmatch(text) else text)
