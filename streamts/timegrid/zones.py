"""Time zones, and their offsets in microseconds east of UTC.

An *instant* is a time in UTC, and a *wall* is what a zone's clocks show.
"""

from __future__ import annotations

import bisect
import datetime as dt
import functools
import zoneinfo

import numpy as np

from streamts.timegrid.frequency import EARLIEST, EPOCH, LATEST, MICROSECOND, SECOND, WEEK, Ints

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
    return _offsets(instants, zone, None)


def wall_offsets(walls: Ints, zone: Zone, fold: int = 0) -> Ints:
    """`fold` is 1 for the second pass through the hour that repeats in autumn."""
    return _offsets(walls, zone, fold)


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


def _offsets(times: Ints, zone: Zone, fold: int | None) -> Ints:
    if not isinstance(zone, str) or not times.size:
        return np.full(times.shape, zone * SECOND if isinstance(zone, int) else 0)
    weeks = np.clip(times, EARLIEST + 2 * WEEK, LATEST - 2 * WEEK) // WEEK
    first, last = int(weeks.min()), int(weeks.max())
    if last - first < times.size:
        distinct, which = range(first, last + 1), weeks - first
    else:
        distinct, which = np.unique(weeks, return_inverse=True)  # type: ignore[assignment]
    before, change, after = np.array([_week(zone, int(week), fold) for week in distinct]).T
    return np.where(times < change[which], before[which], after[which])


@functools.lru_cache(maxsize=20_000)
def _week(zone: str, week: int, fold: int | None) -> tuple[int, int, int]:
    """The offset as a week begins, when it changes, and to what. No zone changes twice in one.

    Times are walls if there is a `fold`.
    """
    tz = tzinfo_of(zone)

    def offset(second: int) -> int:
        time = (EPOCH + dt.timedelta(seconds=second)).replace(tzinfo=tz, fold=fold or 0)
        return (tz.fromutc(time) if fold is None else time).utcoffset() // MICROSECOND  # type: ignore

    seconds = range(week * WEEK // SECOND, (week + 1) * WEEK // SECOND)
    before, after = offset(seconds[0]), offset(seconds[-1])
    at = 0 if before == after else bisect.bisect(seconds, False, key=lambda s: offset(s) == after)
    return before, seconds[at] * SECOND, after
