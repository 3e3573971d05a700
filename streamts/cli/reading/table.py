"""Reads a file into times, keys, values and features."""

from __future__ import annotations

import argparse
import dataclasses
from collections.abc import Sequence

import numpy as np

from streamts.cli.messages import CommandError, count, note, quote, report_warning
from streamts.cli.reading import roles
from streamts.cli.reading.cells import Source, open_cells
from streamts.cli.reading.keys import Keys, find_keys, read_keys
from streamts.cli.reading.numbers import Floats, read_numbers
from streamts.cli.reading.sheet import Column, Kind, Sheet, find_sheet
from streamts.cli.reading.times import Times, read_times


@dataclasses.dataclass
class Table:
    """Rows in the order of the file. NaN is a missing value."""

    name: str  # of the value
    times: Times
    keys: Keys
    y: Floats
    features: dict[str, Floats]


def read_table(source: Source, args: argparse.Namespace) -> Table:
    """Read a file as the flags in `args` say, and report what was chosen where they are silent."""
    with open_cells(source, args.encoding, args.separator, args.skip) as cells:
        return _read(find_sheet(cells), args)


def _read(sheet: Sheet, args: argparse.Namespace) -> Table:
    time, key, values, exog = (
        roles.named(sheet.columns, f"--{flag}", getattr(args, flag) or ())
        for flag in ("time", "key", "value", "exog")
    )

    def unused() -> list[Column]:
        return [column for column in sheet.columns if column not in time + key + values + exog]

    given = time + key + values + exog
    if twice := [column for column in given if given.count(column) > 1]:
        raise CommandError(
            f"Column {quote(twice[0].name)} has two roles. Give it to just one of --time, --key, "
            "--value and --exog."
        )
    if args.time is None:
        time = roles.find_time(unused())
    times = read_times(sheet, time, args.time_format)
    if args.key is None:
        key = find_keys(sheet, unused(), times if time else None)
    keys = read_keys(sheet, key)
    if not time and key:
        times = Times(keys.ranks(), dated=False)
    _check_header(sheet.columns, is_value_named=bool(values))
    values = values or roles.find_values(unused())

    def numbers(column: Column) -> Floats:
        return read_numbers(sheet, column, args.missing, args.decimal)

    ys = [numbers(column) for column in values]
    if args.exog is None:
        exog = _known_ahead(sheet, values[0], unused(), times, ys[0])
    features = {column.name: numbers(column) for column in exog}
    if len(features) < len(exog):
        raise CommandError("Two --exog columns have the same name. Rename one in the header.")

    chosen = {"time": time, "key": key, "value": values, "features": exog, "unused": unused()}
    described = [f"{role} {roles.names_of(found)}" for role, found in chosen.items() if found]
    total = f"The values add up to {np.nansum(ys):.12g}."
    note(f"Read {count(len(ys[0]), 'row')}: {'; '.join(described)}. {total}")
    if not time:
        note(
            "Found no time column, so each row is one step."
            if args.time is None
            else "Each row is one step."
        )
    return _stacked(values, times, keys, ys, features)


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
        raise CommandError(
            f"{problem}. Put quotes around any number that holds a comma, or else choose the "
            f"value with --value: one of {roles.names_of(columns)}."
        )
    report_warning(f"{problem}. Names were given out from the left.")


def _known_ahead(
    sheet: Sheet, value: Column, others: Sequence[Column], times: Times, y: Floats
) -> list[Column]:
    """The columns of numbers that go on after the last value, in rows that leave it empty."""
    others = [c for c in others if c.kind is Kind.NUMBER and roles.is_measure(c)]
    is_ahead = times.values > times.values[~np.isnan(y)].max(initial=np.iinfo(np.int64).min)
    if not others or is_ahead.all() or not is_ahead.any():
        return []
    tests = ", ".join(f"{column.text} <> ''" for column in (value, *others))
    has_value, *filled = sheet.cells.arrays(f"SELECT {tests} FROM body ORDER BY row")
    if has_value[is_ahead].any():
        return []
    found = [column for column, has in zip(others, filled, strict=True) if has[is_ahead].all()]
    if found:
        note(
            f"The last rows have no value but do have {roles.names_of(found)}, taken as features "
            "known ahead. To do without, pass --exog none."
        )
    return found


def _stacked(
    values: Sequence[Column],
    times: Times,
    keys: Keys,
    ys: list[Floats],
    features: dict[str, Floats],
) -> Table:
    """Make each of several value columns a series of its own."""
    if (n := len(values)) == 1:
        return Table(values[0].name, times, keys, ys[0], features)
    offsets = None if times.offsets is None else np.tile(times.offsets, n)
    return Table(
        "value",
        Times(np.tile(times.values, n), times.dated, offsets),
        keys.for_each([column.name for column in values]),
        np.concatenate(ys),
        {name: np.tile(column, n) for name, column in features.items()},
    )
