"""Frames of events on their way to a runner, and its forecasts on their way back."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from streamts.kernels.panel import drivers, grouping
from streamts.kernels.panel.timeline import INVALID, STATUSES
from streamts.kernels.runtime.layout import Ints, Matrix
from streamts.keyed import alerts, frames
from streamts.keyed.compiled import CompiledRunner
from streamts.keyed.frames import Frame
from streamts.keyed.naming import Key, Name, as_columns, fields_of
from streamts.keyed.objects import ObjectRunner
from streamts.keyed.runner import Events, Results, Times
from streamts.timegrid.clock import DATE, NUMBER, Clock
from streamts.timegrid.frequency import DAY

Runner = CompiledRunner | ObjectRunner
_LOWEST = np.iinfo(np.int64).min


@contextlib.contextmanager
def events(
    runner: Runner, clock: Clock, frame: Frame, key: Name, target: str | None, sort: bool
) -> Iterator[Events]:
    """Read a frame, and give its new keys rows. Those that learn nothing lose them again."""
    table = runner.table
    xs = runner.read_table(frame)
    ys = np.ones(frame.size) if target is None else frame.numbers(target, target)
    positions, styles = frame.times(clock)
    codes, keys = frame.keys(key)
    sound = frame.sound()
    wanted = keys if sound is None else [keys[i] for i in dict.fromkeys(codes[sound].tolist())]
    new, new_rows = table.admit(wanted)
    try:
        rows = table.find_many(keys)[codes]
        if len(table.rows) >= table.max_keys and (left_out := rows < 0).any():
            frame.refuse(left_out if sound is None else left_out & sound, table.full)
        if sound is not None:
            rows[~sound] = -1
        grouped = not table.patience  # expiry depends on the order across keys
        order = schedule(rows, positions, len(table.states), sort=sort, grouped=grouped)
        if new and runner.job.rules.lead is not None:
            first_styles = np.full(len(table.states), styles[0])
            if np.ptp(styles):
                first_styles[rows[order[::-1]]] = styles[order[::-1]]
            table.column("offset")[new_rows] = np.array(clock.origins)[first_styles[new_rows]]
        yield Events(order, rows, positions, styles, ys, xs)
    finally:
        for i in np.flatnonzero(table.column("count")[new_rows] == 0):
            table.forget(new[i])


def schedule(rows: Ints, positions: Ints, n_rows: int, *, sort: bool, grouped: bool) -> Ints:
    """The order in which to take events. Those with a negative row are left out.

    With `sort`, each row's events go in time order. If `grouped`, they go one row after another.
    """
    ends, order = np.zeros(n_rows + 1, np.int64), np.empty(len(rows), np.int64)
    ordered = grouping.group(rows, positions, ends, np.full(n_rows, _LOWEST), order) or not sort
    order = order[: ends[-1]]
    if not grouped:
        order = np.flatnonzero(rows >= 0)
        ends, ordered = np.array([len(order)]), not sort
    if not ordered:
        work = np.empty_like(order), np.empty(3 * len(order), np.int64)
        grouping.sort(positions, order, ends, *work)
    return order


def finish(runner: Runner, clock: Clock, events: Events, sort: bool) -> None:
    """Bring the keys of a frame up to date, once all of its rows are in their journals.

    A key's last row tells the time only if its rows run forward, but for a few mistyped ones.
    """
    seconds, counts, falls = np.zeros((3, len(runner.table.states)), np.int64)
    lasts, width = np.full(len(counts), _LOWEST), clock.widths(events.styles[:1]).max(initial=1)
    grouping.find_ends(events.rows, events.positions, int(width), lasts, seconds, counts, falls)
    is_here = (counts > 0) & (runner.table.column("count") > 0)
    runs_forward = (falls <= 1 + counts // 8) & (seconds <= lasts)
    if sort and len(mistyped := np.flatnonzero(is_here & runs_forward & (falls > 0))):
        runner.on_lines(drivers.end_at, mistyped, lasts[mistyped])
    runner.catch_up(np.flatnonzero(is_here), hush=True)


def read_future(
    runner: Runner, clock: Clock, key: Name, lasts: tuple[Ints, Ints], horizon: int, future: Any
) -> tuple[Any, list[Key], Times]:
    """The features of the steps after `lasts`, found by key and time in the frame `future`.

    Also return the keys that only `future` has, and `lasts` with the step before the first of each.
    """
    frame = Frame(future)
    frame.require([*fields_of(key), clock.name, *runner.features])
    codes, keys = frame.keys(key)
    positions, styles = frame.times(clock)
    table: Any = runner.read_table(frame)
    if frame.faults is not None:
        first = int(np.argmin(frame.sound()))
        raise ValueError(f"Row {first} of future cannot be read. {frame.faults[first]}")

    rows = runner.table.used()
    place_of = np.full(len(runner.table.states) + 1, -1)  # its last item serves unknown keys
    place_of[rows] = np.arange(len(rows))
    owners, strangers = place_of[runner.table.find_many(keys)][codes], {}
    unknown = np.flatnonzero(owners < 0)
    for i in unknown[np.argsort(positions[unknown])].tolist():
        if keys[codes[i]] not in strangers:
            strangers[keys[codes[i]]] = positions[i] - clock.widths(styles[i]), styles[i]
    firsts = np.array([*strangers.values()], np.int64).reshape(-1, 2)
    lasts = np.append(lasts[0], firsts[:, 0]), np.append(lasts[1], firsts[:, 1])
    if not runner.features:
        return None, [*strangers], lasts

    numbers = {key: len(rows) + i for i, key in enumerate(strangers)}
    owners[unknown] = [numbers[keys[code]] for code in codes[unknown].tolist()]
    widths = clock.widths(lasts[1][owners])
    lead = runner.job.rules.lead
    steps = (positions - lasts[0][owners] + (widths // 2 if lead is None else lead)) // widths - 1
    within = (steps >= 0) & (steps < horizon)
    places = np.full((len(lasts[0]), horizon), -1)
    places[owners[within], steps[within]] = np.flatnonzero(within)
    if lacking := int((places[: len(rows)] < 0).sum()):
        warnings.warn(
            f"future lacks {lacking:,} of the {len(rows) * horizon:,} steps to forecast, so their "
            "features take their usual values. Give a row for each key and each step after its "
            "last.",
            stacklevel=5,
        )
    return runner.spread(table, places), [*strangers], lasts


def forecast_columns(runner: Runner, out: Results) -> dict[str, Any]:
    columns = {name: out.tables[..., place] for name, place in runner.places.items()}
    return {"forecast": out.forecasts} | columns


def long_frame(
    columns: dict[str, Matrix],
    key: Name,
    keys: list[Key],
    clock: Clock,
    lasts: tuple[Ints, Ints],
    kind: frames.Kind,
) -> Any:
    """One row for each key and step ahead."""
    horizon, styles = next(iter(columns.values())).shape[1], lasts[1]
    times = clock.times(clock.ahead(*lasts, horizon), styles).reshape(-1)
    used = set(np.flatnonzero(np.bincount(styles)).tolist())
    if used == {DATE} and not (times.view(np.int64) % DAY).any():
        times = times.astype("M8[D]")
    zones = {clock.styles[style].zone for style in used}
    zone = None
    if zones - {None} and NUMBER not in used:
        zone = zones.pop() if len(zones) == 1 else "UTC"

    head = {name: np.repeat(parts, horizon) for name, parts in as_columns(key, keys).items()}
    head[clock.name] = times
    flat = {name: values.reshape(-1) for name, values in columns.items()}
    return frames.write(head | flat, kind, clock.name, zone)


def result_columns(
    runner: Runner, clock: Clock, styles: Ints, out: Results, faults: Any
) -> dict[str, Any]:
    """What `process_many` returns."""
    statuses, positions, lasts, last_styles = out.outcomes.T
    valid = statuses != INVALID
    out.forecasts[~valid] = out.tables[~valid] = out.figures[~valid] = np.nan

    def spread(times: Any) -> Any:
        empty = 0 if times.dtype.kind == "i" else None
        full = np.full((len(valid), *times.shape[1:]), empty, times.dtype)
        full[valid] = times
        return full

    ahead = clock.ahead(lasts[valid], last_styles[valid], runner.horizon)
    errors = np.full(len(valid), None, object) if faults is None else faults
    errors[~valid & ~errors.astype(bool)] = clock.mixture
    return {
        clock.name: spread(clock.times(positions[valid], styles[valid])),
        "status": np.array(STATUSES, object)[statuses],
        "forecast_" + clock.name: spread(clock.times(ahead, last_styles[valid])),
        **forecast_columns(runner, out),
        **(alerts.columns(out.figures) if runner.job.judge else {}),
        "error": errors,
    }
