"""Puts the rows of a table on evenly spaced steps, one row to a step."""

from __future__ import annotations

import dataclasses
import datetime as dt
from collections.abc import Iterator
from typing import Any

import numpy as np

from streamts.tables import spacing
from streamts.tables.messages import TableError, count, note, quote, warn
from streamts.tables.numbers import Floats
from streamts.tables.spacing import DAY, HOUR, Ints
from streamts.tables.table import Table
from streamts.timegrid import frequency
from streamts.timegrid.zones import offset_text

MAX_STEPS = 100_000_000  # of one series with its gaps filled, for `evaluate` and plots
_MONDAY = 4 * DAY


@dataclasses.dataclass
class Grid:
    """Rows in order of key and then time. Absent steps have no row."""

    name: str
    keys: list[str] | None
    freq: str | int  # an int is the distance between step numbers
    offset: int | None  # microseconds east of UTC, if `times` are UTC
    codes: Ints
    times: Ints  # microseconds from 1970, or step numbers
    steps: Ints  # consecutive steps differ by 1
    y: Floats
    features: dict[str, Floats]
    roles: dict[str, str]  # as in the table
    wall_offset: int | None = (
        None  # the latest offset, if the table had any and `times` are not UTC
    )

    @property
    def dated(self) -> bool:
        return isinstance(self.freq, str)

    def take(self, rows: np.ndarray | slice) -> Grid:
        columns = {name: getattr(self, name)[rows] for name in ("codes", "times", "steps", "y")}
        features = {name: values[rows] for name, values in self.features.items()}
        return dataclasses.replace(self, **columns, features=features)

    def series(self) -> Iterator[Grid]:
        starts, stops = _runs(self.codes)
        return (self.take(slice(start, stop)) for start, stop in zip(starts, stops, strict=True))

    def lengths(self) -> Ints:
        """How many steps each series spans."""
        starts, stops = _runs(self.codes)
        return self.steps[stops - 1] - self.steps[starts] + 1

    def filled(self, values: Floats) -> Floats:
        """A column of one series, with NaN for each absent step."""
        [length] = self.lengths()
        if length > MAX_STEPS:
            raise TableError(
                f"A series spans {length:,} steps, and the limit is {MAX_STEPS:,}. Correct any "
                "stray time, or pass a coarser --freq."
            )
        out = np.full(length, np.nan)
        out[self.steps - self.steps[0]] = values
        return out

    def split(self) -> tuple[Grid, Grid]:
        """The rows up to the last value of each series, and those after it."""
        starts, stops = _runs(self.codes)
        rows = np.arange(len(self.y))
        last = np.maximum.reduceat(np.where(np.isnan(self.y), -1, rows), starts)
        is_past = rows <= np.repeat(last, stops - starts)
        return self if is_past.all() else self.take(is_past), self.take(~is_past)

    def key_codes(self) -> list[int]:
        return self.codes[_runs(self.codes)[0]].tolist()

    def most_rows(self) -> int:
        return int(np.bincount(self.codes).max())

    def aligned(self, keys: np.ndarray, times: Ints) -> Ints:
        """Times moved to the steps of their series. A `Panel` would round 09:20 to 09:00."""
        if not self.dated or not len(self.y):
            return times
        parsed = frequency.parse(self.freq)
        starts = _runs(self.codes)[0]
        firsts = parsed.calendar.position(self.times[starts]).tolist()
        positions = parsed.calendar.position(times)
        if self.keys is None:
            origins = firsts[0]
        else:
            known = dict(zip(map(self.keys.__getitem__, self.codes[starts]), firsts, strict=True))
            origins = np.array(list(map(known.get, keys, positions)))
        steps = (positions - origins + parsed.width // 2) // parsed.width
        return parsed.calendar.time(origins + steps * parsed.width)

    def wall_clock(self, times: Ints) -> np.ndarray:
        return (times + (self.offset or 0)).astype("M8[us]") if self.dated else times

    def labels(self, times: Ints) -> list[Any]:
        """ISO 8601 text, or step numbers. Midnights are dates if steps are whole days."""
        if not self.dated:
            return times.tolist()
        distinct, which = np.unique(times, return_inverse=True)
        walls = self.wall_clock(distinct)
        units = ["D"] * frequency.parse(self.freq).local + ["s", "ms", "us"]
        unit = next(unit for unit in units if (walls.astype(f"M8[{unit}]") == walls).all())
        offset = self.offset if self.wall_offset is None else self.wall_offset
        suffix = "" if offset is None or unit == "D" else offset_text(offset // spacing.SECOND)
        labels = [label + suffix for label in walls.astype(f"M8[{unit}]").astype(str).tolist()]
        return np.array(labels, object)[which].tolist()

    def periods(self) -> list[int]:
        if isinstance(self.freq, int):
            longest = max(self.series(), key=lambda series: len(series.y))
            recent = longest.take(longest.steps > longest.steps[-1] - 1_000_000)
            return [spacing.strongest_period(recent.filled(recent.y))]
        parsed = frequency.parse(self.freq)
        kind = "B" if isinstance(parsed.calendar, frequency.BusinessDays) else self.freq
        n_steps = min(int(self.lengths().max()), 4 * self.most_rows())  # a stray time is no history
        return spacing.calendar_periods(kind, parsed.duration, n_steps)


def place(table: Table, freq: str | int | None, repeats: str | None) -> Grid:
    """Sort the rows, infer `freq` if it is None, and settle the rows that share a step."""
    wall, dated, offsets = table.times
    times = wall if offsets is None else wall - offsets
    grid = Grid(
        table.name,
        table.keys.names,
        1,
        None,
        table.keys.codes,
        times,
        wall,
        table.y,
        table.features,
        table.roles,
    )
    offset = None if offsets is None else int(offsets[np.argmax(times)])
    key_change, time_change = np.diff(grid.codes), np.diff(times)
    if ((key_change < 0) | ((key_change == 0) & (time_change < 0))).any():
        grid = grid.take(np.lexsort((times, grid.codes)))
    gaps = np.diff(grid.times)[np.diff(grid.codes) == 0]
    gaps = gaps[gaps > 0]
    wall = grid.steps  # carried through the sort

    grid.freq = _check_frequency(freq, dated) if freq else _infer(wall, gaps, dated)
    parsed = frequency.parse(grid.freq)
    if parsed.local:  # days and months follow the wall clock, whatever its offset
        grid.times, grid.wall_offset = wall, offset
        if offset == 0 and repeats is None and np.ptp(wall % DAY) in (HOUR, DAY - HOUR):
            warn(
                "The times are in UTC and shift by an hour, as daylight saving would move them. "
                "To follow the days of their own zone, pass --tz with its name."
            )
    else:
        grid.offset = offset
    is_coarser = bool(len(gaps)) and 3 * np.median(gaps) < 2 * parsed.duration
    if isinstance(parsed.calendar, frequency.BusinessDays):
        grid = _without_weekends(grid)
    given = grid.times
    _snap(grid, parsed, bins=is_coarser and repeats is not None)
    return _merge(grid, given, repeats)


def _infer(times: Ints, gaps: Ints, dated: bool) -> str | int:
    if not dated:
        return spacing.usual_gap(gaps) if len(gaps) else 1
    if not len(gaps):
        raise TableError("No series has two different times to show its frequency. Pass --freq.")
    return spacing.infer_frequency(times, gaps)


def _check_frequency(freq: str | int | dt.timedelta, dated: bool) -> str | int:
    if isinstance(freq, dt.timedelta):
        freq = f"{freq // frequency.MICROSECOND}us"
    if isinstance(freq, str) != dated:
        raise TableError(
            f"The frequency {quote(freq)} is for {'step numbers' if dated else 'dates'}, but the "
            f"table has {'dates' if dated else 'step numbers'}. Change --freq, --time or "
            "--time-format."
        )
    return freq


def _without_weekends(grid: Grid) -> Grid:
    is_weekend = spacing.is_weekend(grid.times)
    if is_weekend.all():
        raise TableError("Every row falls on a weekend. Pass another --freq than B.")
    if is_weekend.any():
        day = np.datetime64(int(grid.times[is_weekend][0]), "us").astype("M8[D]")
        warn(
            f"Steps are business days, so {count(is_weekend.sum(), 'row')} on a weekend, from "
            f"{day}, cannot be learned. To keep weekends, pass --freq D."
        )
    return grid.take(~is_weekend)


def _snap(grid: Grid, parsed: frequency.Frequency, *, bins: bool) -> None:
    """Move each time to its nearest step or, with `bins`, to the step whose span holds it."""
    width, calendar = parsed.width or parsed.stride, parsed.calendar
    shift = grid.offset or 0
    positions = calendar.position(grid.times + shift)
    phases: Ints | int
    if not bins:
        phases = _phases(grid.codes, positions % width, width)
        grid.steps = (positions - phases + width // 2) // width
    elif isinstance(calendar, frequency.Months) and calendar.end:
        phases = width - calendar.WIDTH
        grid.steps = (positions - phases - DAY) // width + 1
    else:
        is_weekly = type(calendar) is frequency.Calendar and width % spacing.WEEK == 0
        phases = _MONDAY * is_weekly
        grid.steps = (positions - phases) // width
    snapped = calendar.time(phases + grid.steps * width) - shift
    if not bins and (n_moved := int((snapped != grid.times).sum())):
        note(f"Moved {count(n_moved, 'time')} to the nearest step.")
    grid.times = snapped


def _phases(codes: Ints, phases: Ints, width: int) -> Ints:
    """For each row, where its series' steps fall: at the median of the series' own times."""
    if not ((np.diff(phases) != 0) & (np.diff(codes) == 0)).any():
        return phases
    starts, stops = _runs(codes)
    # Phases lie on a circle. Cut it opposite to their mean, so that 59 is next to 0.
    mean = np.angle(np.add.reduceat(np.exp(2j * np.pi * phases / width), starts)) / (2 * np.pi)
    cut = np.repeat(np.rint((mean - 0.5) * width).astype(np.int64), stops - starts)
    order = np.lexsort(((phases - cut) % width, codes))
    medians = phases[order[(starts + stops) // 2]]
    is_round = np.minimum(medians, width - medians) <= width // 50
    return np.repeat(np.where(is_round, 0, medians), stops - starts)


def _merge(grid: Grid, given: Ints, rule: str | None) -> Grid:
    """Make one row of those that share a step. Features are averaged where values are summed."""
    starts, stops = _runs(grid.codes, grid.steps)
    n_repeats = len(grid.y) - len(starts)
    if not n_repeats:
        return grid
    if rule is None:
        row = starts[np.argmax(stops - starts > 1)]
        whose = f" for key {quote(grid.keys[grid.codes[row]])}" if grid.keys else ""
        first, second = grid.labels(given[row : row + 2])
        problem, flag = f"The time {first} is repeated{whose}", "--key if these are several series"
        if first != second:
            problem = f"The times {first} and {second} fall on one step of {grid.freq}{whose}"
            flag = "a finer --freq"
        elif not grid.dated:
            flag += ", or --time none"
        elif grid.offset is None and not frequency.parse(grid.freq).local:
            flag += ", or --tz if the clocks went back"
        raise TableError(
            f"{problem} ({count(n_repeats, 'repeated timestamp')} in all). Pass --repeats with "
            f"first, last, mean or sum, or {flag}."
        )
    note(f"Merged {count(n_repeats, 'row')} with others of the same step, taking the {rule}.")
    merged = grid.take(starts)
    merged.y = _reduce(grid.y, starts, rule)
    rule = "mean" if rule == "sum" else rule
    merged.features = {name: _reduce(x, starts, rule) for name, x in grid.features.items()}
    return merged


def _reduce(values: Floats, starts: Ints, rule: str) -> Floats:
    """Missing values are passed over, and a run of nothing else stays missing."""
    is_known, rows = ~np.isnan(values), np.arange(len(values))
    if rule == "first":
        picks = np.minimum.reduceat(np.where(is_known, rows, len(rows)), starts)
    elif rule == "last":
        picks = np.maximum.reduceat(np.where(is_known, rows, -1), starts)
    else:
        sums = np.add.reduceat(np.where(is_known, values, 0.0), starts)
        counts = np.add.reduceat(is_known, starts)
        return np.where(counts, sums / np.maximum(counts, 1) if rule == "mean" else sums, np.nan)
    return np.append(values, np.nan)[picks]


def _runs(*columns: Ints) -> tuple[Ints, Ints]:
    """Where each run of equal rows starts and stops."""
    changes = np.flatnonzero(np.any([np.diff(column) != 0 for column in columns], axis=0)) + 1
    return np.append(0, changes), np.append(changes, len(columns[0]))
