"""Reads the times that events carry as positions on the grid, and writes positions as times."""

from __future__ import annotations

import datetime as dt
import functools
import numbers
import re
import reprlib
import struct
import warnings
from collections.abc import Callable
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
    Calendar,
    Frequency,
    Ints,
)
from streamts.timegrid.labels import write_labels
from streamts.timegrid.snapping import usual_origin
from streamts.timegrid.zones import Zone, offsets_at, tzinfo_of, wall_offsets, zone_of

EPOCH_UTC = EPOCH.replace(tzinfo=dt.UTC)
UNITS = {"s": (SECOND, 1), "ms": (1_000, 1), "us": (1, 1), "ns": (1, 1_000)}  # µs, as a fraction
EPOCH_DAY = EPOCH.toordinal()
NOT_A_TIME = -(2**63)
BLOCK = 256  # steps whose labels are written together
MAX_CACHED = 100_000  # labels
MAX_TEXTS = 2_000  # times that were read: keys share recent ones, and a small table is quick
_INT64 = struct.Struct("q")
_FROM_TEXT = dt.datetime.fromisoformat
_SUBTRACT: Any = dt.datetime.__sub__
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
        self._tzinfo: Any = None if tz is None else tzinfo_of(tz)
        self.styles = [Style("number"), Style("date"), Style("time")]
        self.origins = [0, frequency.origin, frequency.origin]  # of each style's usual grid
        self._zones: dict[Zone, int] = {}
        self._known: dict[str, tuple[int, int]] = {}
        self._blocks: dict[tuple[int, int], list[Any]] = {}
        self._warned, self._local, self._width = False, frequency.local, frequency.width
        self._tz_style = 0 if tz is None else self.style(0 if tz == "UTC" else tz)
        # Reading one time has to be quick, so what was found for the last one is kept.
        self._readers: dict[type, Callable[[Any], tuple[int, int]]] = {}
        self._endings: dict[str, tuple[dt.datetime, int]] = {}  # "+01:00": its epoch and style
        self._dtype: Any = np.dtype(object)
        self._scale: tuple[int, int] | None = None
        self._last_zone: tuple[Any, int, dt.datetime] = None, 0, EPOCH
        calendar = frequency.calendar
        self._position: Callable[[int], int] = int
        if type(calendar) is not Calendar:
            self._position = functools.lru_cache(1_024)(lambda time: int(calendar.position(time)))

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
        try:
            if type(time) is str and self._width:
                return self._known.get(time) or self._read_text(time)
            if type(time) is int and self.unit is None and -(10**9) < time < 10**9:
                return time, NUMBER
            reader = self._readers.get(type(time)) or self._reader_for(type(time))
            return reader(time)
        except (ValueError, OverflowError):
            pass
        forms = "a datetime, a date, ISO 8601 text or " if self.frequency.width else ""
        number = "a whole step number" if self.unit is None else f"{self.unit} since 1970"
        raise ValueError(f"{self.name} must be {forms}{number}, but is {reprlib.repr(time)}.")

    def _reader_for(self, kind: type) -> Callable[[Any], tuple[int, int]]:
        readers: dict[type, Any] = {
            numbers.Real: self._read_number if self.unit is None else self._read_count
        }
        if self.frequency.width:
            readers |= {str: self._read_text, np.datetime64: self._read_numpy}
            is_pandas = kind.__name__ == "Timestamp" and not self._local
            read_datetime = self._read_timestamp if is_pandas else self._read_datetime
            readers |= {dt.datetime: read_datetime, dt.date: self._read_date}
        matches = [reader for base, reader in readers.items() if issubclass(kind, base)]
        if not matches or kind in (bool, np.timedelta64) or kind.__name__ == "NaTType":
            raise ValueError(kind)
        self._readers[kind] = matches[0]
        return matches[0]

    def _read_text(self, text: str) -> tuple[int, int]:
        if len(self._known) >= MAX_TEXTS:
            self._known.clear()
            self._endings.clear()
        usual = text[10:17:3] in ("T::", " ::")
        if usual and (ending := self._endings.get(text[19:])):
            known = (_FROM_TEXT(text[:19]) - ending[0]) // MICROSECOND, ending[1]
        elif type(time := _parse(text, usual)) is not dt.datetime:
            known = self._read_date(time)
        else:
            known = self._read_datetime(time)
            if usual and not (time.microsecond or self._local) and (time.tzinfo or not self.tz):
                self._endings[text[19:]] = EPOCH + (time.utcoffset() or dt.timedelta()), known[1]
        self._known[text] = known
        return known

    def _read_date(self, day: dt.date) -> tuple[int, int]:
        if self.frequency.width % DAY:
            return self._read_datetime(dt.datetime.combine(day, dt.time()))
        return self._position((day.toordinal() - EPOCH_DAY) * DAY), DATE

    def _read_numpy(self, time: np.datetime64) -> tuple[int, int]:
        if time.dtype != self._dtype:
            self._dtype, (unit, count) = time.dtype, np.datetime_data(time.dtype)
            self._scale = UNITS.get(unit) if count == 1 else None
        (count,) = _INT64.unpack(time)  # type: ignore[arg-type]
        if count == NOT_A_TIME:
            raise ValueError(time)
        if self._scale is None:
            micros = time.astype("M8[us]").view(np.int64).item()
        else:
            micros = count * self._scale[0] // self._scale[1]
        if not EARLIEST <= micros <= LATEST:
            raise ValueError(time)
        if self._scale is None and time.dtype == "M8[D]":
            return self._read_date(EPOCH + micros * MICROSECOND)
        if self._tzinfo is not None:
            return self._read_datetime(EPOCH + micros * MICROSECOND)
        return self._position(micros) if self._local else micros, NAIVE

    def _read_count(self, count: Any) -> tuple[int, int]:
        times, per = UNITS[self.unit]  # type: ignore[index]
        micros = round((count.item() if isinstance(count, np.generic) else count) * times) // per
        if self._local or not EARLIEST + DAY <= micros <= LATEST - DAY:
            return self._read_datetime(EPOCH_UTC + micros * MICROSECOND)
        return micros, self._tz_style or self._zones.get(0) or self.style(0)

    def _read_timestamp(self, time: Any) -> tuple[int, int]:
        """pandas knows the instant already, within the range of its nanoseconds."""
        known, style, _ = self._last_zone
        if style and time.tzinfo is known and 1678 < time.year < 2262:
            return time.value // 1_000, style
        return self._read_datetime(time)

    def _read_datetime(self, time: dt.datetime) -> tuple[int, int]:
        """It may be pandas' Timestamp, whose own arithmetic is slow and has a narrow range."""
        tzinfo, style = time.tzinfo, self._tz_style
        if tzinfo is None:
            since = _SUBTRACT(time, EPOCH)
            if style and not self._local:
                since -= self._tzinfo.utcoffset(time)
        elif style:
            since = _SUBTRACT(time, EPOCH_UTC)
            if self._local:
                since += (EPOCH_UTC + since).astimezone(self._tzinfo).utcoffset()
        else:
            known, style, origin = self._last_zone
            if tzinfo is not known and (type(tzinfo) is not dt.timezone or tzinfo != known):
                style, origin = self._meet_zone(time)
            since = time - origin if type(time) is dt.datetime else _SUBTRACT(time, origin)
        micros = (since.days * 86_400 + since.seconds) * SECOND + since.microseconds
        return self._position(micros) if self._local else micros, style or NAIVE

    def _meet_zone(self, time: dt.datetime) -> tuple[int, dt.datetime]:
        """The style of a zoned time, and the datetime to subtract from it.

        Between datetimes with one tzinfo, Python subtracts the walls and looks up no offset.
        """
        zone, tzinfo = zone_of(time), time.tzinfo
        origin = EPOCH.replace(tzinfo=tzinfo) if self._local else EPOCH_UTC
        if type(tzinfo) is dt.timezone or isinstance(zone, str):  # else its offset may vary
            self._last_zone = tzinfo, self.style(zone), origin
        return self.style(zone), origin

    def _read_number(self, number: Any) -> tuple[int, int]:
        if int(number) != number or abs(int(number)) > LARGEST_STEP:
            raise ValueError(number)
        self._doubt_step_number(number)
        return int(number), NUMBER

    def _doubt_step_number(self, number: float) -> None:
        if self.frequency.width and not self._warned and 1.2e9 < number < 4e12:
            self._warned = True
            warnings.warn(
                f"{self.name} is {number}, which is taken as a step number. If it counts from "
                "1970, set the time unit to 's' or 'ms'.",
                stacklevel=2,
            )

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

    def labels(self, position: int, style: int, later: int = 0) -> tuple[Any, list[Any]]:
        """The step at `position + later`, and the horizon after `position`, ready for JSON."""
        width = self._width if style else self.frequency.stride
        i = position // width % BLOCK
        key = position - i * width, style
        block = self._blocks.get(key)
        if block is None:
            size = BLOCK + self.horizon
            if len(self._blocks) * size >= MAX_CACHED:
                self._blocks.clear()
            block = self._blocks[key] = self._write(key[0], size, style)
        ahead = block[i + 1 : i + 1 + self.horizon]
        if later and not 0 <= (i := i + later // width) < len(block):
            return self.labels(position + later, style)[0], ahead
        return block[i], ahead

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


def _parse(text: str, usual: bool) -> dt.date:
    try:
        if usual:  # it seldom needs tidying
            return _FROM_TEXT(text)
    except ValueError:
        pass
    text = text.strip()
    if len(text) > 10:
        if text[10] not in "T " and (day := _DAY_IN_ZONE.fullmatch(text)):
            text = f"{day[1]}T00:00{day[2]}"
        return dt.datetime.fromisoformat(text.upper())
    return dt.date.fromisoformat(text + "-01" if _MONTH.fullmatch(text) else text)
