"""Reads a file into times, keys, values and features."""

from __future__ import annotations

import contextlib
import dataclasses
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamts.tables import features, roles, shapes, units
from streamts.tables.cells import Source, open_cells
from streamts.tables.keys import Keys, find_keys, read_keys
from streamts.tables.messages import TableError, count, note, quote, warn
from streamts.tables.numbers import Floats, read_numbers, usual_unit
from streamts.tables.sheet import Column, Sheet, find_sheet
from streamts.tables.times import Times, read_times
from streamts.timegrid import zones


class Options(NamedTuple):
    """What the user settles, named as the command's flags. None leaves it to the reader."""

    time: Sequence[str] | None = None
    key: Sequence[str] | None = None
    value: Sequence[str] | None = None
    exog: Sequence[str] | None = None
    missing: Sequence[str] | None = None
    time_format: str | None = None
    tz: str | None = None
    decimal: str | None = None
    separator: str | None = None
    encoding: str = "utf-8-sig"
    skip: int = 0
    sheet: str | None = None
    freq: str | int | None = None
    repeats: str | None = None
    absent: str | None = None
    empty: str | None = None


class Roles(NamedTuple):
    """The columns of a table, as options name them, and the features that they gave."""

    time: str
    key: str
    value: str
    features: Sequence[str]
    key_parts: Sequence[str] = ()  # the key's columns, if there are several, and one value


@dataclasses.dataclass
class Table:
    """Rows in the order of the file. NaN is a missing value."""

    name: str  # of the value
    times: Times
    keys: Keys
    y: Floats
    features: dict[str, Floats]
    roles: Roles
    unused: list[str]  # the other columns
    has_empty: bool = False  # whether a value's cell is empty, which may stand for zero


def read_table(source: Source, options: Options, earlier: Roles | None = None) -> Table:
    """Read a file as `options` say, and report what was chosen where they are silent.

    Columns keep their `earlier` roles, since a few new rows say too little to find those again.
    """
    with open_cells(
        source, options.encoding, options.separator, options.skip, options.sheet
    ) as cells:
        value, scales = units.unlabel(earlier.value if earlier else "")
        earlier = earlier and earlier._replace(value=value)
        wanted = re.split("[,+]", ",".join(options.value or [value]).casefold())
        was_wide = shapes.unpivot(cells, wanted)
        shapes.keep_one_period(cells)
        return _read(find_sheet(cells, wanted), options, earlier, scales, was_wide=was_wide)


def _read(
    sheet: Sheet, options: Options, earlier: Roles | None, scales: dict[str, str], *, was_wide: bool
) -> Table:
    """`scales` has the unit that an earlier run read each value in."""
    time, key, values, exog = (
        roles.named(sheet.columns, f"--{flag}", getattr(options, flag) or ())
        for flag in ("time", "key", "value", "exog")
    )

    def unused() -> list[Column]:
        return [column for column in sheet.columns if column not in time + key + values + exog]

    def as_before(role: str) -> list[Column]:
        with contextlib.suppress(TableError):
            return roles.named(unused(), role, [getattr(earlier, role)] if earlier else [])
        return []

    given = time + key + values + exog
    if twice := [column for column in given if given.count(column) > 1]:
        raise TableError(
            f"Column {quote(twice[0].name)} has two roles. Give it to just one of --time, --key, "
            "--value and --exog."
        )
    values = values or (sheet.columns[-1:] if was_wide else as_before("value"))
    if options.time is None:
        time = as_before("time") or roles.find_time(
            unused(), has_value=bool(values or options.repeats == "count")
        )
    elif len(time) == 1 and "%" not in (options.time_format or ""):
        merges_dates = options.repeats and not options.freq
        if earlier and earlier.time.startswith(time[0].name + "+"):
            time += roles.named(unused(), "--time", [earlier.time.partition("+")[2]])
        elif not (earlier or merges_dates):
            time += roles.clock_of(time[0], unused())
    if was_wide and not time:
        raise TableError("The times across the top are not whole dates. Add the year to them.")
    times = read_times(sheet, time, options.time_format)
    if options.key is None:
        key = as_before("key") or find_keys(
            sheet, unused(), times if time else None, are_labels=was_wide
        )
    keys = read_keys(sheet, key)
    if not time and key:
        times = Times(keys.ranks(), dated=False)
    times = _zoned(sheet, time, times, keys, options.tz)
    _check_header(sheet.columns, is_value_named=bool(options.value))
    if not (values or options.repeats == "count"):
        values = roles.find_values(unused(), lambda c: features.left_blank(sheet, c, times))

    scales = {c.name: scales.get(c.name, "") if earlier else usual_unit(c) for c in values}

    def numbers(column: Column) -> Floats:
        unit = scales.get(column.name, "")
        return read_numbers(sheet, column, options.missing, options.decimal, unit)

    ys = [numbers(column) for column in values] or [np.ones(len(keys.codes))]
    empties = [
        sheet.select(f"{column.text} = ''")[0] if np.isnan(y).any() else np.isnan(y)
        for column, y in zip(values, ys, strict=False)
    ]
    if options.empty == "zero" and (has_value := ~np.isnan(ys).all(axis=0)).any():
        is_past = times.values <= times.values[has_value].max()  # later rows are steps ahead
        for y, is_empty in zip(ys, empties, strict=False):
            y[is_empty & is_past] = 0.0
    has_empty = bool(np.any(empties))
    if options.exog is None and earlier:
        exog = features.as_before(unused(), earlier.features)
    elif options.exog is None and values and not was_wide:
        exog = features.known_ahead(sheet, values[0], unused(), times, ys[0])
    xs = features.read_features(sheet, exog, numbers, earlier.features if earlier else ())

    chosen = {"time": time, "key": key, "value": values, "features": exog, "unused": unused()}
    described = [f"{role} {roles.names_of(found)}" for role, found in chosen.items() if found]
    total = f"The values add up to {np.nansum(ys):.12g}."
    note(f"Read {count(len(ys[0]), 'row')}: {'; '.join(described)}. {total}")
    for name, unit in scales.items():
        if unit:
            note(f"The values and forecasts of {quote(name)} are in {unit}.")
    if not time:
        note(
            "Found no time column, so each row is one step."
            if options.time is None
            else "Each row is one step."
        )
    when, who = ("+".join(c.name for c in found) for found in (time, key))
    what = "+".join(units.label(c.name, scales[c.name]) for c in values)
    parts = [column.name for column in key] if len(key) > 1 == len(ys) else []
    used, others = Roles(when, who, what, [*xs], parts), [column.name for column in unused()]
    if (n := len(ys)) == 1:
        name = values[0].name if values else "count"
        return Table(name, times, keys, ys[0], xs, used, others, has_empty)
    # Each of several value columns is a series of its own.
    offsets = None if times.offsets is None else np.tile(times.offsets, n)
    times = times._replace(values=np.tile(times.values, n), offsets=offsets)
    keys = keys.for_each([column.name for column in values])
    xs = {name: np.tile(x, n) for name, x in xs.items()}
    return Table("value", times, keys, np.concatenate(ys), xs, used, others, has_empty)


def _zoned(sheet: Sheet, time: Sequence[Column], times: Times, keys: Keys, tz: str | None) -> Times:
    """The times in the zone of `--tz`, or else in any that the file names.

    Those without an offset are taken to be on the zone's clocks, and the others are moved.
    """
    zone = tz or (sheet.cells.zones.get(time[0].name) if time else None)
    if tz and not times.dated:
        raise TableError("--tz is for dates, but the table has step numbers. Leave it out.")
    if tz and not zones.is_zone(tz):
        raise TableError(f"--tz {quote(tz)} is not a time zone. Use a name like Europe/Paris.")
    if zone is None:
        return times
    if times.offsets is None:
        return Times(times.values, True, zones.place_walls(times.values, zone, keys.codes), zone)
    instants = times.values - times.offsets
    offsets = zones.offsets_at(instants, zone)
    return Times(instants + offsets, True, offsets, zone)


def _check_header(columns: Sequence[Column], *, is_value_named: bool) -> None:
    """More cells than names may mean that a name is absent, or that a comma split a number."""
    named = [column.position for column in columns if column.is_named]
    if not named or columns[-1].is_named:
        return
    problem = (
        f"The header has {count(named[-1] + 1, 'name')}, but the rows have "
        f"{columns[-1].position + 1} cells"
    )
    if not is_value_named:
        left, right = [column for column in columns if column.position >= named[-1]][:2]
        joined = map(",".join, zip(left.sample, right.sample, strict=True))
        is_split = all(re.fullmatch(r"[-+]?\d*,(\d*|\d{3}\.\d+)", cell) for cell in joined)
        other = f"choose the value with --value: one of {roles.names_of(columns)}"
        raise TableError(
            f"{problem}. Put quotes around any number that holds a comma, or else "
            f"{'name every column' if is_split else other}."
        )
    warn(f"{problem}. Names were given out from the left.")
