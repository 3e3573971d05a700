"""Puts the rows of a table on evenly spaced steps, one row to a step."""

from __future__ import annotations

import dataclasses
import datetime as dt

import numpy as np

from streamts.tables import blanks, sums
from streamts.tables.grid import Grid, runs
from streamts.tables.messages import TableError, count, listing, note, quote, warn
from streamts.tables.table import Options, Table
from streamts.timegrid import frequency, inference, snapping
from streamts.timegrid.frequency import DAY, HOUR, SECOND, Ints

_RULES = "--repeats sum if the values are amounts, or mean, first or last if they are readings"
_STRAY = 10  # how many times further off a mistyped time is than any other is from its neighbour


def place(table: Table, options: Options, *, resamples: bool | None = None) -> Grid:
    """Sort the rows, infer the frequency unless it is given, and merge the rows of each step.

    To carry on from a state, say whether that `resamples`.
    """
    freq, repeats = options.freq, options.repeats
    grid, wall, is_sorted = _sorted(table)
    absent = options.absent or ("zero" if repeats in ("sum", "count") else "missing")
    grid.absent = 0.0 if absent == "zero" else np.nan
    paced, gaps = blanks.pace(grid, dated=table.times.dated)
    dated = table.times.dated
    grid.freq = _check_frequency(freq, dated) if freq else _infer(wall[paced], gaps, dated)
    if dated and not freq and absent == "missing":
        grid.freq = _with_opening_hours(grid, wall)
    east, instants = 0, grid.times
    if (step := grid.step).local:
        grid.times = wall
        if grid.zone in (0, "UTC") and not repeats and np.ptp(wall % DAY) in (HOUR, DAY - HOUR):
            warn(
                "The times are in UTC and shift by an hour, as daylight saving would move them. "
                "To follow the days of their own zone, pass --tz with its name."
            )
    else:
        east = int((wall - grid.times)[np.argmax(grid.times)])

    if repeats == "sum":
        grid = sums.completed(grid, instants, gaps, options, has_empty=table.has_empty)
    if not (resamples or (repeats and freq)):  # where every row has a step that contains it
        grid = blanks.on_steps(grid)
    given = grid.times
    grid.steps, grid.times = snapping.nearest_steps(step, given, grid.codes, east)
    is_uneven = np.median(np.abs(grid.times - given)) > step.duration / 10
    is_finer = bool(len(gaps)) and 3 * np.median(gaps) < 2 * step.duration
    if binned := bool(resamples or (repeats and freq and (is_uneven or is_finer))):
        if resamples is False and step.duration % frequency.WEEK == 0:
            step = step._replace(origin=frequency.MONDAY, lead=0)  # as release 0.1.0 stored weeks
        grid.steps, grid.times = snapping.containing_steps(step, given, grid.zone)
    if step.business or isinstance(step.calendar, frequency.OpeningHours):
        is_near = np.abs(grid.times - given) < step.width
        is_open = ~frequency.is_weekend(given) if step.business else is_near
        _report_closed(grid, given[~is_open & ~np.isnan(grid.y)])
        grid, given = grid.take(is_open), given[is_open]

    has_repeats = len(runs(grid.codes, grid.steps)[0]) < len(given)
    if has_repeats and is_uneven and not freq:
        raise TableError(
            "The times are not evenly spaced. Pass --freq with the step that you want, such as h "
            f"or D, and {_RULES}."
        )
    if has_repeats and not repeats:
        raise _repeated(grid, given, table.unused, is_sorted=is_sorted)
    if not binned and (n_moved := int((grid.times != given).sum())):
        note(f"Moved {count(n_moved, 'time')} to the nearest step.")
    if (has_value := ~np.isnan(grid.y)).any():
        grid.end = int(grid.times[has_value].max())
        if binned:
            grid = _whole_steps(grid, given, is_first=resamples is None)
    return _merge(grid, repeats) if repeats else grid


def _sorted(table: Table) -> tuple[Grid, Ints, bool]:
    """The rows in order, their times on the wall clock, and whether they came in order."""
    wall, _, offsets, name = table.times
    times = wall if offsets is None else wall - offsets
    zone = None if offsets is None else name or int(offsets[np.argmax(times)]) // SECOND
    codes, keys = table.keys
    grid = Grid(table.name, keys, 1, zone, codes, times, wall, table.y, table.features, table.roles)
    if (np.diff(codes) < 0).any():
        grid = grid.take(np.argsort(codes, kind="stable"))
    if not ((np.diff(grid.times) < 0) & (np.diff(grid.codes) == 0)).any():
        return grid, grid.steps, True
    order = np.lexsort((grid.times, grid.codes))
    if (is_stray := _strays(grid.codes, grid.times)).any():
        walls = grid.steps[is_stray]
        example = walls.astype("M8[us]").astype("M8[D]")[0] if table.times.dated else walls[0]
        warn(
            f"Left out {count(len(walls), 'row')} with a time that is out of order and far from "
            f"all others, such as {example}. Correct it in the file."
        )
    grid = grid.take(order[~is_stray[order]])
    return grid, grid.steps, False  # `steps` carried the wall clock through


def _strays(codes: Ints, times: Ints) -> np.ndarray:
    """The rows that jump away from both of their neighbours, and out of the table's span."""
    before, after = np.diff(times[:-1]), -np.diff(times[1:])
    is_spike = (codes[:-2] == codes[2:]) & (np.sign(before) == np.sign(after))
    is_spike = np.pad(is_spike & (np.abs(before) > _STRAY * np.abs(before - after)), 1)
    for _ in range(2):  # a spike that proves near may show that long gaps are usual
        others = np.unique(times[~is_spike])
        reach = _STRAY * np.diff(others).max(initial=0)
        is_spike &= (reach > 0) & ((times > others[-1] + reach) | (times < others[0] - reach))
    return is_spike


def _infer(times: Ints, gaps: Ints, dated: bool) -> str | int:
    if not dated:
        return inference.usual_gap(gaps) if len(gaps) else 1
    if not len(gaps):
        raise TableError("No series has two different times to show its frequency. Pass --freq.")
    freq = inference.infer_frequency(times, gaps)
    step, unit = frequency.parse(freq), np.gcd.reduce(gaps)
    is_sparse = type(step.calendar) is frequency.Calendar and np.mean(gaps % step.width > 0) > 0.5
    return inference.infer_frequency(times, unit[None]) if is_sparse and unit % DAY == 0 else freq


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
    name, plain = ("business days", "D") if grid.step.business else (grid.freq, None)
    remedy = f"pass --freq {plain or str(grid.freq).split()[0]}"
    if len(times) and len(times) == np.sum(~np.isnan(grid.y)):
        raise TableError(
            f"Steps are {name}, and every row is at another time. To keep them, {remedy}."
        )
    if len(times):
        warn(
            f"Steps are {name}, so {count(len(times), 'row')} at other times, from "
            f"{grid.labels(times[:1])[0]}, cannot be learned. To keep them, {remedy}."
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


def _repeated(grid: Grid, given: Ints, unused: list[str], *, is_sorted: bool) -> TableError:
    """The advice names the causes that merging would hide, and what each rule is right for."""
    rows = np.flatnonzero((np.diff(grid.codes) == 0) & (np.diff(grid.steps) == 0))
    whose = f" for key {quote(grid.keys[grid.codes[rows[0]]])}" if grid.keys else ""
    first, second = grid.labels(given[rows[0] : rows[0] + 2])
    whose += f" ({count(len(rows), 'repeated timestamp')} in all)"
    if first != second:
        problem = f"The times {first} and {second} fall on one step of {grid.freq}{whose}"
        return TableError(f"{problem}. Pass a finer --freq, or {_RULES}.")
    advice = []
    if unused:
        advice.append("If these are several series, pass --key.")
    if grid.dated and grid.zone is None and not grid.step.local:
        advice.append("If the clocks went back, pass --tz.")
    if np.array_equal(grid.y[rows], grid.y[rows + 1], equal_nan=True):
        advice.append("If the rows are copies, pass --repeats first.")
    if grid.dated or is_sorted:
        advice.append(f"{'Otherwise pass' if advice else 'Pass'} {_RULES}.")
    else:
        advice.append("If the numbers start again, as the hours of a day do, pass --time none.")
    if unused:
        advice.append(f"The columns for --key are {listing(unused)}.")
    return TableError(f"The time {first} is repeated{whose}. {' '.join(advice)}")


def _whole_steps(grid: Grid, given: Ints, *, is_first: bool) -> Grid:
    """Blank the table's first and last step if their rows cover less of them than is usual."""
    step, has_value = grid.step, ~np.isnan(grid.y)
    times, which = np.unique(given[has_value], return_index=True)
    labels = grid.times[has_value][which]
    within = step.calendar.position(times) - step.calendar.position(labels)
    starts, stops = runs(labels)
    firsts, lasts = within[starts], within[stops - 1]
    if is_first and len(starts) > 1 and firsts[0] > np.percentile(firsts[1:], 90, method="higher"):
        note(f"Left out the first step, {grid.labels(labels[:1])[0]}, whose rows begin part way.")
        grid.y = np.where(grid.times == labels[0], np.nan, grid.y)
    grid.events = dataclasses.replace(grid, times=given).take(grid.times <= labels[-1])
    if len(starts) > 1:
        is_open = lasts[-1] < np.percentile(lasts[:-1], 10, method="lower")
    else:  # nothing shows what is usual, so see if another row would fit
        room = grid.width - step.lead - lasts[-1]
        is_open = len(times) < 2 or room > np.diff(times).max()
    if is_open:
        note(f"The last step, {grid.labels(labels[-1:])[0]}, is not over yet, so it is forecast.")
        grid.y = np.where(grid.times == labels[-1], np.nan, grid.y)
        grid.end = int(grid.later(labels[-1], -grid.width))
    if is_first and np.isnan(grid.y).all():
        raise TableError(f"The rows cover no whole step of {grid.freq}. Pass a finer --freq.")
    return grid


def _merge(grid: Grid, rule: str) -> Grid:
    from streamts.kernels.panel.buckets import merge  # only now is Numba needed

    starts = runs(grid.codes, grid.steps)[0]
    if n_repeats := len(grid.y) - len(starts):
        note(f"Merged {count(n_repeats, 'row')} with others of the same step, taking the {rule}.")
    merged = grid.take(starts)
    merged.y = merge(grid.y, starts, rule)
    merged.features = {n: merge(x, starts, rule, feature=True) for n, x in grid.features.items()}
    return merged
