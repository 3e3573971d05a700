"""Tables of the calendar: holidays, changes of the clocks, and the days that steps fall on."""

from __future__ import annotations

import datetime as dt
import functools
import itertools
import zlib

import numpy as np

from streamts.timegrid.frequency import DAY, EPOCH, HOUR, WEEK, Frequency, Ints
from streamts.timegrid.zones import Zone, offsets_at

YEARS = range(1960, 2100)


def _day(date: dt.date) -> int:
    return (date - EPOCH.date()).days


@functools.lru_cache(maxsize=32)
def holidays_of(place: str, n_slots: int) -> tuple[Ints, dict[int, str]]:
    """`n_slots * day + slot` for each holiday, ascending, and the name in each slot.

    Stored models have learned by slot. So a name's hash picks it, and the names that a later
    release of the `holidays` package adds seldom move the others.
    """
    import holidays

    country, _, region = place.partition("-")
    try:
        found = holidays.country_holidays(country, region or None, YEARS, language="en_US")
    except NotImplementedError as error:
        raise ValueError(
            f"holidays must be a country's code and perhaps a region's, such as 'US' or 'ES-MD', "
            f"but is {place!r}. {error}."
        ) from None
    first_names = {_day(date): found.get_list(date)[0] for date in sorted(found)}
    named = list(first_names.values())
    slots: dict[str, int] = {}
    for name in sorted(set(named), key=lambda name: (-named.count(name), name)):
        probes = (i % n_slots for i in itertools.count(zlib.crc32(name.encode())))
        slots[name] = next(i for i in probes if i not in slots.values() or len(slots) >= n_slots)
    days = np.array([n_slots * day + slots[name] for day, name in first_names.items()], np.int64)
    return days, {slot: name for name, slot in reversed(slots.items())}


@functools.lru_cache(maxsize=32)
def clock_changes(zone: Zone) -> tuple[Ints, Ints]:
    """When a zone's offset changes, and the offset up to each change and after the last."""
    first, last = (_day(dt.date(year, 1, 1)) * DAY for year in (YEARS.start, YEARS.stop))
    weeks = np.arange(first, last, WEEK)
    changing = weeks[:-1][np.diff(offsets_at(weeks, zone)) != 0]
    times = np.union1d(weeks[:1], changing[:, None] + np.arange(0, WEEK + 1, HOUR // 2))
    offsets = offsets_at(times, zone)
    changes = np.flatnonzero(np.diff(offsets)) + 1
    return times[changes], offsets[np.r_[0, changes]]


def long_years() -> tuple[Ints, Ints]:
    """As `clock_changes`, for a clock that goes back a week when an ISO year has a 53rd."""
    years = [year for year in YEARS if dt.date(year, 12, 28).isocalendar().week == 53]
    changes = np.array([_day(dt.date.fromisocalendar(year, 53, 1)) * DAY for year in years])
    return changes, -WEEK * np.arange(len(years) + 1)


def open_days(frequency: Frequency) -> Ints:
    """The days of one week's daily steps from position 0: all seven, or five business days."""
    days = frequency.calendar.time(np.arange(7) * DAY) // DAY
    return days[days < days[0] + 7]
