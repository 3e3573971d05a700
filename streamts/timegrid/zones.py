"""Time zones, and their offsets in microseconds east of UTC.

An *instant* is a time in UTC, and a *wall* is what a zone's clocks show.
"""

from __future__ import annotations

import datetime as dt
import functools
import zoneinfo
from collections.abc import Callable

import numpy as np

from streamts.timegrid.frequency import DAY, EARLIEST, EPOCH, LATEST, MICROSECOND, SECOND, Ints

Zone = str | int | None  # a name, or seconds east of UTC


def zone_of(time: dt.datetime) -> Zone:
    if type(time.tzinfo) is not dt.timezone:
        name = getattr(time.tzinfo, "key", None) or getattr(time.tzinfo, "zone", None)
        if name and name != "UTC":
            return name
    offset = time.utcoffset()
    return offset.days * 86_400 + offset.seconds if offset else 0


def tzinfo_of(zone: str | int) -> dt.tzinfo:
    if isinstance(zone, int):
        return dt.timezone(dt.timedelta(seconds=zone))
    try:
        return dt.UTC if zone == "UTC" else zoneinfo.ZoneInfo(zone)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{zone!r} is not a time zone. Use a name like 'Europe/Paris'.") from None


def is_zone(name: str) -> bool:
    try:
        return bool(tzinfo_of(name))
    except ValueError:
        return False


@functools.lru_cache(maxsize=256)
def offset_text(seconds: int) -> str:
    """
    >>> offset_text(-19_800)
    '-05:30'
    """
    return EPOCH.replace(tzinfo=tzinfo_of(seconds)).isoformat().removeprefix(EPOCH.isoformat())


def standard_offset(zone: Zone) -> int:
    """The offset in winter."""
    return int(offsets_at(np.array(["2025-01", "2025-07"], "M8[us]").view(np.int64), zone).min())


def offsets_at(instants: Ints, zone: Zone) -> Ints:
    return _offsets(
        instants, zone, lambda time, tz: tz.fromutc(time.replace(tzinfo=tz)).utcoffset()
    )


def wall_offsets(walls: Ints, zone: Zone, fold: int = 0) -> Ints:
    """`fold` is 1 for the second pass through the hour that repeats in autumn."""
    return _offsets(walls, zone, lambda time, tz: tz.utcoffset(time.replace(fold=fold)))


def place_walls(walls: Ints, zone: Zone, codes: Ints) -> Ints:
    """As `wall_offsets`, telling the repeated hour apart by the order of each code's rows."""
    first, second = wall_offsets(walls, zone), wall_offsets(walls, zone, fold=1)
    rows = np.flatnonzero(first > second)
    if walls[0] > walls[-1]:
        rows = rows[::-1]
    pairs = np.column_stack([codes[rows], walls[rows]])
    again = np.delete(rows, np.unique(pairs, axis=0, return_index=True)[1])
    first[again] = second[again]
    return first


def _offsets(times: Ints, zone: Zone, offset_of: Callable[..., dt.timedelta]) -> Ints:
    """Look at each time only in those days whose two ends differ."""
    if not isinstance(zone, str):
        return np.full(times.shape, (zone or 0) * SECOND)
    tz = tzinfo_of(zone)

    def look(times: Ints) -> Ints:
        moments = np.clip(times, EARLIEST + DAY, LATEST - DAY).astype("M8[us]").tolist()
        return np.array([offset_of(time, tz) // MICROSECOND for time in moments], np.int64)

    days, which = np.unique(times // DAY, return_inverse=True)
    offsets = look(days * DAY)
    changing = (offsets != look((days + 1) * DAY))[which]
    offsets = offsets[which]
    if changing.any():
        seconds, which = np.unique(times[changing] // SECOND, return_inverse=True)
        offsets[changing] = look(seconds * SECOND)[which]
    return offsets
