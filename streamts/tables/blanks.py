"""Rows with no value, which say nothing of where the steps are.

A logger notes an event between its readings. A meter fills one column every fourth row. An export
has a row for the hour that the clocks skip.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from streamts.tables.grid import Grid
from streamts.tables.messages import count, listing, note
from streamts.timegrid import inference
from streamts.timegrid.frequency import DAY, Ints, parse

_NEAR = 0.15  # of a step
_STEADY = 0.9  # the share of gaps that are one step
_FEWEST = 3  # gaps that show it


def pace(grid: Grid, *, dated: bool) -> tuple[Any, Ints]:
    """The rows that show the frequency, and their gaps: those with values, if they are steady."""
    if dated and not (has_value := ~np.isnan(grid.y)).all():
        gaps = _gaps(grid.codes[has_value], grid.times[has_value])
        if len(gaps) >= _FEWEST:
            is_usual = np.abs(gaps / inference.usual_gap(gaps) - 1) < _NEAR
            if is_usual.mean() > _STEADY:
                return has_value, gaps
    return slice(None), _gaps(grid.codes, grid.times)


def _gaps(codes: Ints, times: Ints) -> Ints:
    found = np.diff(times)[np.diff(codes) == 0]
    return found[found > 0]


def on_steps(grid: Grid) -> Grid:
    """Leave out the blank rows that lie between the steps of the values, or on another's step."""
    is_blank = np.isnan(grid.y)
    if is_blank.all() or not is_blank.any():
        return grid
    rows, valued = np.flatnonzero(is_blank), np.flatnonzero(~is_blank)
    after = np.searchsorted(valued, rows)
    sides = valued[np.maximum(after - 1, 0)], valued[np.minimum(after, len(valued) - 1)]
    positions = grid.step.calendar.position(grid.times)
    before, later = (
        np.where(grid.codes[side] == grid.codes[rows], positions[rows] - positions[side], np.inf)
        for side in sides
    )
    nearer = np.abs(before) <= np.abs(later)
    has_anchor = np.isfinite(before) | np.isfinite(later)  # a key may have only future rows
    rows, anchors = rows[has_anchor], np.where(nearer, *sides)[has_anchor]
    distances = np.where(nearer, before, later)[has_anchor] / grid.width
    steps = np.rint(distances).astype(np.int64)
    misses = np.abs(distances - steps)
    # Of those that name one step, the nearest stays. Two anchors may each have named it.
    places = (positions[anchors] - positions[valued[0]]) / grid.width + steps
    is_new = (np.diff(places, prepend=-np.inf) > 0.5) | (np.diff(grid.codes[rows], prepend=-1) != 0)
    groups = np.cumsum(is_new)
    best = np.lexsort((misses, groups))[np.flatnonzero(is_new)]
    best = best[(misses[best] < _NEAR) & (steps[best] != 0)]
    if len(best) == len(rows):
        return grid
    note(f"Left out {count(len(rows) - len(best), 'row')} with no value and no step of its own.")
    return grid.take(np.delete(np.arange(len(grid.y)), np.delete(rows, best)))


def closed(past: Grid, keys: np.ndarray, times: Ints) -> np.ndarray:
    """Which steps ahead fall at a time of day or week when their key never has a value.

    A meter's day register is read by day only, beside a night register that fills the other hours.
    """
    is_closed = np.zeros(len(keys), bool)
    is_plain = " " not in str(past.freq) and not past.step.business
    is_plain &= past.step.duration <= DAY
    if not (past.keys and past.dated and is_plain and past.absent != 0 and len(past.y)):
        return is_closed
    starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
    ahead = dict(zip(keys[starts], map(slice, starts, [*starts[1:], None]), strict=True))
    for series in past.series():
        valued = series.times[~np.isnan(series.y)]
        if len(valued) > _STEADY * (series.steps[-1] - series.steps[0] + 1):
            continue
        walls = past.wall_clock(valued).view(np.int64)
        if hours := inference.opening_hours(walls, past.step.duration):
            rows, calendar = ahead[series.key], parse(f"{past.freq} {hours}").calendar
            walls = past.wall_clock(times[rows]).view(np.int64)
            is_closed[rows] = calendar.time(calendar.position(walls)) != walls
    if is_closed.any():
        note(
            f"Left out {count(int(is_closed.sum()), 'forecast')} for hours or days on which that "
            f"series never has a value: {listing([*dict.fromkeys(keys[is_closed])])}."
        )
    return is_closed
