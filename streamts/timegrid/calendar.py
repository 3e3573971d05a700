"""Tables of the calendar: holidays, changes of the clocks, and the days that steps fall on."""

from __future__ import annotations

import datetime as dt
import functools
import re
import warnings

import numpy as np

from streamts.timegrid.frequency import DAY, EPOCH, HOUR, WEEK, Frequency, Ints
from streamts.timegrid.zones import Zone, offsets_at

YEARS = range(1960, 2100)
LABELS = re.compile(r"\*? \(\*?estimated\)|, estimated| \(substituted from .*?\)")


def _day(date: dt.date) -> int:
    return (date - EPOCH.date()).days


@functools.lru_cache(maxsize=32)
def labelled_holidays(place: str) -> dict[int, str]:
    """Each holiday's day, in order, and its name as the `holidays` package gives it."""
    import holidays

    country, _, region = place.partition("-")
    try:
        whole = holidays.country_holidays(country)
        regions = *whole.subdivisions, *getattr(whole, "subdivisions_aliases", ())
        region = {name.upper(): name for name in regions}.get(region, region)
        with warnings.catch_warnings():  # that lunar feasts are known for only some of the years
            warnings.simplefilter("ignore")
            found = holidays.country_holidays(country, region or None, YEARS, language="en_US")
    except NotImplementedError as error:
        raise ValueError(
            f"holidays must be a country's code and perhaps a region's, such as 'US' or 'ES-MD', "
            f"but is {place!r}. {error}."
        ) from None
    return {_day(date): found.get_list(date)[0] for date in sorted(found)}


def weekend_of(place: str) -> frozenset[int]:
    """The days of a country's weekend, as it is now. Monday is 0."""
    import holidays

    return frozenset(holidays.country_holidays(place.partition("-")[0]).weekend)


def check_holidays(place: str) -> None:
    """Refuse an unknown place, and warn of one whose list has ended."""
    last = max(labelled_holidays(place), default=None)
    year = None if last is None else (EPOCH + dt.timedelta(last)).year
    if year is None or year < dt.date.today().year:
        warnings.warn(
            f"The holidays package knows no holidays in {place}{f' after {year}' if year else ''}. "
            "Days that stand out are still learned by their dates.",
            stacklevel=4,
        )


@functools.lru_cache(maxsize=32)
def holidays_of(place: str, n_ids: int) -> tuple[Ints, list[str]]:
    """`n_ids * day + id` for each holiday, ascending, and the name of each id.

    Days whose names differ only by a label, such as "(estimated)", are one holiday. The ids are
    never stored.
    """
    named = {day: LABELS.sub("", name) for day, name in labelled_holidays(place).items()}
    ids = {name: i % n_ids for i, name in enumerate(dict.fromkeys(named.values()))}
    return np.array([n_ids * day + ids[name] for day, name in named.items()], np.int64), list(ids)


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
