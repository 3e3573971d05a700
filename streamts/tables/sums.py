"""Estimates the values that a sum lacks, which would otherwise count as zeros."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from streamts.tables.grid import Grid, runs
from streamts.tables.messages import TableError, count, quote, warn
from streamts.tables.numbers import Floats
from streamts.tables.table import Options
from streamts.timegrid import inference, snapping
from streamts.timegrid.frequency import DAY, WEEK, Ints

_FEW = 0.05  # the share of a series' rows that may be estimated, though they may have been zeros
_ROUND_THE_CLOCK = 0.75  # the share of times with a row, below which a series has opening hours
_FEWEST = 4  # days, or values at a time of the day, that show what is usual
_GRAIN = 16  # parts of the gap between readings, within which two times are alike


def completed(grid: Grid, instants: Ints, gaps: Ints, options: Options, *, has_empty: bool) -> Grid:
    """Fill in the steps that have only some of their values. `grid.steps` is the wall clock."""
    if not (has_value := ~np.isnan(grid.y)).any():
        return grid
    pace = inference.usual_gap(gaps) if len(gaps) else 1
    starts, stops = runs(grid.codes, instants)
    n_values = np.add.reduceat(has_value, starts, dtype=int)
    if n_values.max() == 1:  # so a blank row beside a value, as for a lost hour, is no reading
        is_kept = has_value | np.repeat(n_values == 0, stops - starts)
        grid, instants = grid.take(is_kept), instants[is_kept]
    is_given = np.ones(len(grid.y), bool)
    if grid.dated and pace < min(grid.step.duration, WEEK + 1) and options.absent != "zero":
        grid, is_given = _with_absent_readings(grid, instants, pace, bool(options.absent))
    if (has_value := ~np.isnan(grid.y)).all():
        return grid
    steps = snapping.containing_steps(grid.step, grid.times, grid.zone)[0]
    starts, stops = runs(grid.codes, steps)
    is_begun = np.repeat(np.logical_or.reduceat(has_value, starts), stops - starts)
    if (lacks := ~has_value & is_begun & (grid.times <= grid.times[has_value].max())).any():
        lacks &= ~_is_closed(grid, pace, lacks)
        grid.y = np.where(lacks, _estimates(grid, pace, starts, stops), grid.y)
        lacks &= ~np.isnan(grid.y)
    n_cells = np.bincount(grid.codes, lacks & is_given)
    if has_empty and not options.empty and (n_cells > 1 + _FEW * np.bincount(grid.codes)).any():
        raise TableError(
            f"Column {quote(grid.name)} is empty in {count(int(n_cells.sum()), 'row')} that a sum "
            "needs. Pass --empty zero if nothing happened in them, or --empty missing to have "
            "them estimated."
        )
    if lacks.any():
        said = [f"Estimated {count(int(lacks.sum()), 'missing value')} in the sums."]
        if has_empty and n_cells.any() and not options.empty:
            said.append("If empty cells are zeros, pass --empty zero.")
        if (lacks & ~is_given).any() and not options.absent:
            said.append("If absent rows are zeros, pass --absent zero.")
        warn(" ".join(said))
    return grid.take(is_given | lacks)


def _with_absent_readings(
    grid: Grid, instants: Ints, pace: int, are_unknown: bool
) -> tuple[Grid, np.ndarray]:
    """Add a blank row for each reading that a meter skipped. Also say which rows were given."""
    gaps, is_inside = np.append(np.diff(instants), 0), np.append(np.diff(grid.codes) == 0, False)
    n_steps = np.where(is_inside & (are_unknown | (gaps <= DAY)), np.rint(gaps / pace), 1)
    n_rows = n_steps.astype(np.int64).clip(1)
    n_given, n_times = _per_series(grid, np.ones(len(gaps))), _per_series(grid, n_rows)
    n_steady = _per_series(grid, is_inside & (np.abs(gaps - pace) < pace / _GRAIN))
    if are_unknown:
        may_skip = n_given > 0.1 * n_times
    else:  # a column whose least value is 1 holds counts, which have no row for 0
        may_skip = n_given >= _ROUND_THE_CLOCK * np.maximum(n_times, DAY / pace)
        may_skip &= np.nanmin(grid.y) != 1
    n_rows[~may_skip | (2 * n_steady < n_given)] = 1
    if n_rows.max() == 1:
        return grid, np.ones(len(grid.y), bool)
    grid = grid.take(np.repeat(np.arange(len(n_rows)), n_rows))
    later = np.arange(len(grid.y)) - np.repeat(np.cumsum(n_rows) - n_rows, n_rows)
    grid.times, grid.steps = grid.times + later * pace, grid.steps + later * pace
    for values in (grid.y, *grid.features.values()):
        values[later > 0] = np.nan
    is_kept = (later == 0) | (are_unknown or _is_meter(grid, pace, later > 0))
    return grid.take(is_kept), later[is_kept] == 0


def _is_meter(grid: Grid, pace: int, is_absent: np.ndarray) -> np.ndarray:
    """Sales have no row while a shop is closed, or when nothing sold. A meter seldom lacks one."""
    n_absent, n_times = _per_series(grid, is_absent), _per_series(grid, np.ones(len(grid.y)))
    has_hours = 2 * _per_series(grid, _is_closed(grid, pace, is_absent)) > n_absent
    n_values = _per_series(grid, ~np.isnan(grid.y)).clip(1)
    deviations = grid.y - _per_series(grid, np.nan_to_num(grid.y)) / n_values
    spread = np.sqrt(_per_series(grid, np.nan_to_num(deviations**2)) / n_values)
    is_far_from_zero = _per_series(grid, grid.y <= 2 * spread) == 0
    is_meter = (is_far_from_zero & (n_times * pace > _FEWEST * DAY)) | (n_absent <= _FEW * n_times)
    if (is_unclear := ~is_meter & ~has_hours).any():
        warn(
            f"{is_absent[is_unclear].mean():.0%} of the times have no row, and add nothing to the "
            "sums. If a meter skipped them, pass --absent missing; otherwise --absent zero."
        )
    return is_meter & ~has_hours


def _per_series(grid: Grid, values: np.ndarray) -> np.ndarray:
    """For each row, the sum over its series."""
    return np.bincount(grid.codes, values)[grid.codes]


def _cycles(grid: Grid, pace: int) -> Iterator[Ints]:
    """A number for each series and time of the week, and then of the day."""
    grain = max(pace // _GRAIN, 1)
    for cycle in (WEEK, DAY):
        if grid.dated and cycle > pace:
            places = (grid.steps + grain // 2) % cycle // grain
            yield np.unique(grid.codes * np.int64(cycle) + places, return_inverse=True)[1]


def _is_closed(grid: Grid, pace: int, lacks: np.ndarray) -> np.ndarray:
    """Which of these rows recur at a time of the week or the day that never has a value."""
    is_closed, firsts = np.zeros(len(grid.y), bool), runs(grid.codes, grid.steps)[0]
    for slots in _cycles(grid, pace):
        recurs = np.bincount(slots[firsts], lacks[firsts], slots.max() + 1) > 1
        is_closed |= (recurs & (np.bincount(slots, ~np.isnan(grid.y)) == 0))[slots]
    return is_closed & lacks


def _estimates(grid: Grid, pace: int, starts: Ints, stops: Ints) -> Floats:
    """The last value at each row's time of the week, or else of the day, or else its step's mean.

    None draws on a later step, which an evaluation must not see.
    """
    has_value, cycles = ~np.isnan(grid.y), list(_cycles(grid, pace))[::-1]
    estimates = _means(grid.y, starts, stops)
    at_times = _means(grid.y, *runs(grid.codes, grid.times))  # rows of one time have no order
    if cycles:
        n_alike = np.bincount(cycles[0], has_value)[cycles[0]]
        if np.median(n_alike[has_value]) >= _FEWEST:  # so a row at an odd time is no reading
            estimates[n_alike == 0] = np.nan
    for slots in cycles:
        earlier = _last_in_slot(at_times, slots)
        estimates = np.where(np.isnan(earlier), estimates, earlier)
    return estimates


def _means(y: Floats, starts: Ints, stops: Ints) -> Floats:
    """For each row, the mean of its run's values, or NaN if it has none."""
    counts = np.add.reduceat(~np.isnan(y), starts, dtype=int)
    sums = np.add.reduceat(np.nan_to_num(y), starts)
    return np.repeat(sums / np.where(counts, counts, np.nan), stops - starts)


def _last_in_slot(y: Floats, slots: Ints) -> Floats:
    """The last value up to each row in its slot, or NaN if there is none yet.

    >>> _last_in_slot(np.array([1, np.nan, np.nan, np.nan, 3]), np.array([0, 1, 0, 1, 0]))[1:3]
    array([nan,  1.])
    """
    order = np.argsort(slots, kind="stable")
    y, slots = y[order], slots[order]
    before = np.maximum.accumulate(np.where(np.isnan(y), 0, np.arange(len(y))))
    found = np.empty(len(y))
    found[order] = np.where(slots[before] == slots, y[before], np.nan)
    return found
