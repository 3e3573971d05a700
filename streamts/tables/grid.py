"""Puts the rows of a table on evenly spaced steps, one row to a step."""

from __future__ import annotations

import dataclasses
import datetime as dt
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from streamts.tables.messages import TableError, count, listing, note, quote, warn
from streamts.tables.numbers import Floats
from streamts.tables.table import Roles, Table
from streamts.timegrid import frequency, inference, snapping, zones
from streamts.timegrid.frequency import DAY, HOUR, SECOND, Ints
from streamts.timegrid.labels import write_labels

_RULES = "--repeats sum if the values are amounts, or mean, first or last if they are readings"
MAX_STEPS = 100_000_000  # of one series with its gaps filled, for `evaluate` and plots


@dataclasses.dataclass
class Grid:
    """Rows in order of key and then time. Absent steps have no row."""

    name: str
    keys: list[str] | None
    freq: str | int  # an int is the distance between step numbers
    zone: zones.Zone  # its name, or else the table's latest offset
    codes: Ints
    times: Ints  # microseconds from 1970, or step numbers
    steps: Ints  # consecutive steps differ by 1
    y: Floats
    features: dict[str, Floats]
    roles: Roles

    @property
    def dated(self) -> bool:
        return isinstance(self.freq, str)

    @property
    def key(self) -> str | None:
        """That of the first row."""
        return self.keys[self.codes[0]] if self.keys else None

    @property
    def step(self) -> frequency.Frequency:
        return frequency.parse(self.freq)

    @property
    def is_utc(self) -> bool:
        """Whether `times` are instants. Days and months follow the wall clock in any zone."""
        return self.zone is not None and not self.step.local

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

    def xs(self) -> list[dict[str, float]] | None:
        """The features of each step of one series, if it has any."""
        columns = [self.filled(values).tolist() for values in self.features.values()]
        return [
            dict(zip(self.features, x, strict=True)) for x in zip(*columns, strict=True)
        ] or None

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
        parsed = self.step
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
        shift = zones.offsets_at(times, self.zone) if self.is_utc else 0
        return (times + shift).astype("M8[us]") if self.dated else times

    def labels(self, times: ArrayLike) -> list[Any]:
        """ISO 8601 text, or step numbers. Midnights are dates if steps are whole days."""
        times = np.asarray(times, np.int64)
        if not self.dated:
            return times.tolist()
        distinct, which = np.unique(times, return_inverse=True)
        labels = write_labels(distinct, self.zone, local=self.step.local, dates=self.step.local)
        return np.array(labels, object)[which].tolist()

    def periods(self) -> list[int]:
        if self.dated:  # a stray time is no history
            return self.step.periods(min(int(self.lengths().max()), 4 * self.most_rows()))
        longest = max(self.series(), key=lambda series: len(series.y))
        recent = longest.take(longest.steps > longest.steps[-1] - 1_000_000)
        return [inference.strongest_period(recent.filled(recent.y))]


def place(table: Table, freq: str | int | None, repeats: str | None) -> Grid:
    """Sort the rows, infer `freq` if it is None, and settle the rows that share a step."""
    wall, dated, offsets, name = table.times
    times = wall if offsets is None else wall - offsets
    east = 0 if offsets is None else int(offsets[np.argmax(times)])
    zone = None if offsets is None else name or east // SECOND
    codes, keys = table.keys
    grid = Grid(table.name, keys, 1, zone, codes, times, wall, table.y, table.features, table.roles)
    key_change, time_change = np.diff(grid.codes), np.diff(times)
    if not (is_sorted := not ((key_change < 0) | ((key_change == 0) & (time_change < 0))).any()):
        grid = grid.take(np.lexsort((times, grid.codes)))
    gaps = np.diff(grid.times)[np.diff(grid.codes) == 0]
    gaps = gaps[gaps > 0]
    wall = grid.steps  # carried through the sort

    grid.freq = _check_frequency(freq, dated) if freq else _infer(wall, gaps, dated)
    if dated and not freq and repeats != "sum":
        grid.freq = _with_opening_hours(grid, wall)
    if (step := grid.step).local:
        grid.times, east = wall, 0
        if zone in (0, "UTC") and repeats is None and np.ptp(wall % DAY) in (HOUR, DAY - HOUR):
            warn(
                "The times are in UTC and shift by an hour, as daylight saving would move them. "
                "To follow the days of their own zone, pass --tz with its name."
            )
    if step.business:
        grid = _without_weekends(grid)
    given = grid.times
    if repeats and len(gaps) and 3 * np.median(gaps) < 2 * step.duration:
        if step.duration % frequency.WEEK == 0:  # weeks begin on Monday, and are named for it
            step = step._replace(origin=frequency.MONDAY, lead=0)
        grid.steps, grid.times = snapping.containing_steps(step, given, zone)
    else:
        grid.steps, grid.times = snapping.nearest_steps(step, given, grid.codes, east)
        if n_moved := int((grid.times != given).sum()):
            note(f"Moved {count(n_moved, 'time')} to the nearest step.")
    if isinstance(step.calendar, frequency.OpeningHours):
        is_open = np.abs(grid.times - given) < step.width
        _report_closed(grid, given[~is_open & ~np.isnan(grid.y)])
        grid, given = grid.take(is_open), given[is_open]
    if len(_runs(grid.codes, grid.steps)[0]) < len(given):
        if not freq and np.median(np.abs(grid.times - given)) > step.duration / 10:
            raise TableError(
                "The times are not evenly spaced. Pass --freq with the step that you want, such as "
                f"h or D, and {_RULES}."
            )
        if not repeats:
            raise _repeated(grid, given, table.unused, is_sorted=is_sorted)
    return _merge(grid, repeats) if repeats else grid


def _infer(times: Ints, gaps: Ints, dated: bool) -> str | int:
    if not dated:
        return inference.usual_gap(gaps) if len(gaps) else 1
    if not len(gaps):
        raise TableError("No series has two different times to show its frequency. Pass --freq.")
    return inference.infer_frequency(times, gaps)


def _with_opening_hours(grid: Grid, wall: Ints) -> str | int:
    """The frequency, with any days and hours that never have a value left out of it."""
    has_value = ~np.isnan(grid.y)
    if grid.step.business or grid.step.duration >= frequency.WEEK or not has_value.any():
        return grid.freq
    freq = grid.freq if grid.step.duration < DAY else "D"  # Mondays and Thursdays, say
    step = frequency.parse(freq)
    walls = np.unique(wall[has_value])
    walls = snapping.nearest_steps(step, walls, np.zeros_like(walls))[1]
    if not (hours := inference.opening_hours(walls, step.width)):
        return grid.freq
    note(f"Only {hours} ever has values. To forecast the other steps too, pass --freq {freq}.")
    return f"{freq} {hours}"


def _report_closed(grid: Grid, times: Ints) -> None:
    if len(times) == len(grid.y):
        raise TableError(f"No row is within {quote(grid.freq)}. Pass another --freq.")
    if len(times):
        warn(
            f"Steps are {grid.freq}, so {count(len(times), 'row')} at other times, from "
            f"{grid.labels(times[:1])[0]}, cannot be learned. To keep them, pass another --freq."
        )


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
    is_weekend = frequency.is_weekend(grid.times)
    if is_weekend.all():
        raise TableError("Every row falls on a weekend. Pass another --freq than B.")
    if is_weekend.any():
        day = np.datetime64(int(grid.times[is_weekend][0]), "us").astype("M8[D]")
        warn(
            f"Steps are business days, so {count(is_weekend.sum(), 'row')} on a weekend, from "
            f"{day}, cannot be learned. To keep weekends, pass --freq D."
        )
    return grid.take(~is_weekend)


def _repeated(grid: Grid, given: Ints, unused: list[str], *, is_sorted: bool) -> TableError:
    """The advice names the causes that merging would hide, and what each rule is right for."""
    rows = np.flatnonzero((np.diff(grid.codes) == 0) & (np.diff(grid.steps) == 0))
    whose = f" for key {quote(grid.keys[grid.codes[rows[0]]])}" if grid.keys else ""
    first, second = grid.labels(given[rows[0] : rows[0] + 2])
    whose += f" ({count(len(rows), 'repeated timestamp')} in all)"
    if first != second:
        problem = f"The times {first} and {second} fall on one step of {grid.freq}{whose}"
        return TableError(f"{problem}. Pass a finer --freq, or {_RULES}.")
    advice = [f"If these are several series, pass --key with one of {listing(unused)}."] * bool(
        unused
    )
    if grid.dated and grid.zone is None and not grid.step.local:
        advice.append("If the clocks went back, pass --tz.")
    if np.array_equal(grid.y[rows], grid.y[rows + 1], equal_nan=True):
        advice.append("If the rows are copies, pass --repeats first.")
    if grid.dated or is_sorted:
        advice.append(f"{'Otherwise pass' if advice else 'Pass'} {_RULES}.")
    else:
        advice.append("If the numbers start again, as the hours of a day do, pass --time none.")
    return TableError(f"The time {first} is repeated{whose}. {' '.join(advice)}")


def _merge(grid: Grid, rule: str) -> Grid:
    """Make one row of those that share a step. Features are averaged where values are summed."""
    starts = _runs(grid.codes, grid.steps)[0]
    if not (n_repeats := len(grid.y) - len(starts)):
        return grid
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
