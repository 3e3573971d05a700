"""Puts a model's layout on the calendar, and reads the effects that it has found."""

from __future__ import annotations

import datetime as dt
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streamts.kernels.calendar import clock, dates, days, layer, peaks, weeks, when
from streamts.kernels.runtime.layout import Layout, Struct
from streamts.timegrid import calendar, frequency
from streamts.timegrid.clock import Clock
from streamts.timegrid.frequency import DAY, EPOCH, HOUR, SECOND, WEEK, Ints
from streamts.timegrid.zones import Zone

LAYERS = "calendar", "weeks", "clock"
EVENTS = "events"  # as `start`: a Panel gives each step's time
SHORTEST = HOUR // 4  # shorter steps learn no days unless given holidays, to save their memory


class CalendarEffect(NamedTuple):
    """What the calendar adds to each step of a day, or to a week, at the series' recent level."""

    day: dt.date
    season: float  # the smooth part, which follows the time of year
    effect: float  # what the day adds to that
    reason: str | None  # why the day stands out, if it does


class Dates:
    """Where a model's steps lie in time. Its attributes are the checked settings."""

    def __init__(self, freq: Any, start: Any, tz: str | None, holidays: str | None) -> None:
        if (freq is None) != (start is None) or (freq is None and (tz or holidays)):
            raise ValueError(
                "The calendar needs both freq and start, the time of the first value, as in "
                "freq='D', start='2024-01-01'. In a Panel, give tz and holidays to the Panel."
            )
        if not isinstance(holidays, str | None):
            raise ValueError(f"holidays must be a code such as 'US', but is {holidays!r}.")
        self.freq = None if freq is None else frequency.plain(freq)
        self.start, self.tz, self.holidays = start, tz, holidays and holidays.upper()
        self._frequency = grid = frequency.parse(1 if self.freq is None else self.freq)
        self._start: int | None = None
        self._zone: Zone = tz
        if start is not None and not (isinstance(start, str) and start == EVENTS):
            reader = Clock("start", grid, 0, tz, None)
            position, style = reader.read(start)
            if not style:
                raise ValueError(f"start must be a date or a time, but is {start!r}.")
            self._start, self.start = position // SECOND, reader.labels(position, style)[0]
            self._zone = reader.styles[style].zone
            if isinstance(self._zone, str):  # the label keeps only its offset
                self.tz = self._zone

        plain = type(grid.calendar) is frequency.Calendar and grid.width % SECOND == 0
        self._within_days = plain and 0 < grid.width < DAY and DAY % grid.width == 0
        self._weekly = plain and grid.width == WEEK
        self._daily = grid.width == DAY and (plain or grid.business or _whole_days(grid.calendar))
        if self.holidays is not None:
            if not (self._daily or self._within_days or self._weekly):
                raise ValueError(
                    f"holidays needs weeks, or steps that divide a day, but freq is {freq!r}."
                )
            calendar.check_holidays(self.holidays)

    def _when(self, changes: Ints, shifts: Ints) -> Layout:
        width = self._frequency.width // SECOND
        return when.layout(width, self._start, changes // SECOND, shifts // SECOND)

    def keep_phase(self, inner: Layout, seasons: Sequence[int]) -> Layout:
        """Wrap `inner` in the clock, which never changes if none of its `seasons` could follow it.

        The layer is there in every zone, so that their keys can share a Panel and its kernels.
        """
        width, cycle, table = self._frequency.width, 1, calendar.clock_changes(None)
        if not (self._weekly or self._daily or self._within_days):
            return inner
        if self._weekly:
            cycle, table = 52, calendar.long_years()
        elif HOUR % width == 0:
            cycle, table = DAY // width, calendar.clock_changes(self._zone)
        if seasons and all(season % cycle for season in seasons):
            table = calendar.clock_changes(None)
        return clock.layout(inner, self._when(*table), cycle)

    def learn_days(self, inner: Layout, seasons: Sequence[int]) -> Layout:
        """Wrap `inner` where its steps divide a day, or are weeks with holidays."""
        grid = self._frequency
        if self._weekly and self.holidays:
            times = self._when(*calendar.clock_changes(None))
            return weeks.layout(inner, times, _feasts(self.holidays), self.holidays)
        if not (self._daily or (self._within_days and (grid.width >= SHORTEST or self.holidays))):
            return inner
        holidays, weekend = np.zeros(0, np.int64), dates.WEEKEND
        if self.holidays is not None:
            holidays = calendar.holidays_of(self.holidays, dates.IDS)[0]
            weekend = sum(1 << day for day in calendar.weekend_of(self.holidays))
        open_days = calendar.open_days(grid)
        week = len(open_days) * DAY // grid.width  # in steps
        yearly = any(round(season / week) == 52 for season in seasons)
        learner = days.layout(holidays, weekend, self.holidays or "", yearly)
        times = self._when(*calendar.clock_changes(None if grid.local else self._zone))
        return layer.layout(inner, times, open_days, learner)

    def effects(self, fields: Struct, n_days: int) -> list[CalendarEffect]:
        """The effects on the days after the last one that a model has learned."""
        names = calendar.holidays_of(self.holidays, dates.IDS)[1] if self.holidays else []
        if fields._layout.kind.name == "weeks":
            return [_week(fields, ahead, names) for ahead in range(n_days // 7 * fields.started)]
        if fields._layout.kind.name != "calendar":
            raise ValueError(
                "This model learns no days. Give it freq and start, with steps that divide a day, "
                "or with weeks and holidays."
            )
        learned, season, found = fields.days, fields.season, []
        for day in range(int(fields.day) + 1, int(fields.day) + 1 + n_days * fields.started):
            own, season = days.effects(learned, day, season)
            date = EPOCH.date() + dt.timedelta(day)
            stands_out = abs(own) > learned.noise
            reason = _reason(learned, day, date, names) if stands_out else None
            seasonal, whole = _amount(fields, season), _amount(fields, season + own)
            found.append(CalendarEffect(date, seasonal, whole - seasonal, reason))
        return found


def within(fields: Struct, *names: str) -> Struct:
    """The forecaster inside any layers of these names, or the struct itself if it is none."""
    return within(fields.inner, *names) if fields._layout.kind.name in names else fields


@functools.lru_cache(maxsize=32)
def _feasts(place: str) -> Ints:
    """Easter and a place's holidays, as `calendar.holidays_of` gives them, without days in lieu."""
    holidays, names = calendar.holidays_of(place, dates.IDS)
    own = np.array(["observed" not in name and name != "Day off" for name in names], bool)
    easters = [dates.IDS * (dates.easter(year) + 1) - 1 for year in calendar.YEARS]
    return np.union1d(holidays[own[holidays % dates.IDS]], easters)


def _week(fields: Struct, ahead: int, names: list[str]) -> CalendarEffect:
    """The smooth part of a weekly series' year is left to its season."""
    cell, side = weeks.cell_of(fields, ahead, False)
    effect, reason = weeks.effect_of(fields, cell, side), None
    if effect**2 > fields.noise:  # the cell knows its holiday by the day when it was last seen
        holidays, first = fields.holidays, dates.IDS * int(fields.names.latest[cell])
        holiday = holidays[np.searchsorted(holidays, first)] % dates.IDS
        reason = names[holiday] if holiday < len(names) else "Easter"
    slope, offset = weeks.line(fields, effect)
    date = EPOCH.date() + dt.timedelta(when.time_of(fields.when, ahead) // layer.DAY)
    return CalendarEffect(date, 0.0, float((slope - 1.0) * fields.level + offset), reason)


def _amount(fields: Struct, effect: float) -> float:
    """What an effect adds to the recent level, with its season taken out."""
    slope, intercept = layer.line(fields, fields.season)
    rest = (fields.days.level - intercept) / slope
    slope, intercept = layer.line(fields, effect)
    return float((slope - 1.0) * rest + intercept)


def _whole_days(days: frequency.Calendar) -> bool:
    spans = days.spans if isinstance(days, frequency.OpeningHours) else [(1, 1)]
    return all(start % DAY == length % DAY == 0 for start, length in spans)


def _reason(learned: Struct, day: int, date: dt.date, names: list[str]) -> str:
    """The cell that best explains a day."""
    cells = dates.cells_of(day, learned.holidays, learned.weekend)
    if cells[dates.NAME] >= 0:
        return names[cells[dates.NAME]]
    from_easter = dates.FEASTS[cells[dates.EASTER]]
    nth = ("first", "second", "third", "fourth", "fifth")[(date.day - 1) // 7]
    labels = {
        dates.BESIDE: f"{date:%A} beside a holiday",
        dates.EASTER: f"Easter {from_easter:+}" if from_easter else "Easter",
        dates.MONTH_DAY: f"{'last day' if cells[dates.MONTH_DAY] == 30 else f'day {date.day}'}"
        " of the month",
        dates.YEAR_DAY: f"{date.day} {date:%B}",
        dates.NTH_WEEKDAY: f"{nth} {date:%A} of {date:%B}",
        dates.LAST_WEEKDAY: f"last {date:%A} of {date:%B}",
        dates.WORKING: f"{'last' if cells[dates.WORKING] else 'first'} working day of the month",
    }
    odds = {
        label: sum(peaks.weight(learned.peaks, table, cells[table], form) for form in range(2))
        for table, label in labels.items()
        if cells[table] >= 0
    }
    best = max(odds, key=odds.__getitem__)
    return best if odds[best] > 0.5 else "time of the month or year"
