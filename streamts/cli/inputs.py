"""The flags that describe the input, and the series that they lead to."""

from __future__ import annotations

import argparse
import importlib
import io
import os
import sys
import threading
from typing import TYPE_CHECKING, NamedTuple

import streamts
from streamts.cli import datasets, keying, models, writing
from streamts.cli.messages import (
    CommandError,
    count,
    listing,
    note,
    progress,
    quote,
    report_warning,
)
from streamts.cli.resuming import no_rows, recall_reading

if TYPE_CHECKING:
    from streamts.keyed import Panel
    from streamts.tables.cells import Source
    from streamts.tables.grid import Grid

_SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": " "}
_DECIMALS = {"point": ".", "comma": ",", ".": ".", ",": ","}
_TIME_FORMATS = ("day-first", "month-first", "year-first", "steps", "excel", "s", "ms", "us", "ns")
_FEW = 0.05  # a share of absent steps
_USUAL_HORIZON = 12
_LONGEST_USUAL_HORIZON = 52


class Series(NamedTuple):
    past: Grid  # up to the last value of each series
    future: Grid  # the rows after that, which supply features
    periods: list[int]

    @property
    def usual_horizon(self) -> int:
        """One season, unless that is very long."""
        m = self.periods[0]
        return m if 1 < m <= _LONGEST_USUAL_HORIZON else _USUAL_HORIZON


def add_input_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "input",
        nargs="?",
        metavar="FILE",
        help="CSV, Parquet, JSON, a workbook, a dataset's name, or - for standard input",
    )
    group = parser.add_argument_group(
        "columns", "Give a name, or a position from 0 such as '#3'. Join several with commas."
    )
    for flags, about in [
        (["--time"], "the time, or its parts such as year,month; 'none' if each row is a step"),
        (["--value", "--target"], "what to forecast; several columns make a series each"),
        (["--key"], "what tells series apart; 'none' if there is one series"),
        (["--exog", "--features"], "exogenous features, known ahead; 'none' for none"),
    ]:
        group.add_argument(*flags, action="append", metavar="COLUMN", help=about)

    group = parser.add_argument_group("reading", "These settle what a file leaves open.")
    group.add_argument(
        "--missing",
        action="append",
        metavar="MARKER",
        help="a cell that means no value, such as -999; repeat it for several",
    )
    group.add_argument(
        "--time-format",
        type=_time_format,
        metavar="FORMAT",
        help=f"{', '.join(_TIME_FORMATS)} (these four for Unix time), or strftime's codes",
    )
    group.add_argument(
        "--tz", metavar="ZONE", help="the zone of the days, and of times that have no UTC offset"
    )
    group.add_argument(
        "--freq", type=models.frequency, help="the length of a step, such as 15min, h, D, B or MS"
    )
    group.add_argument(
        "--repeats",
        choices=["sum", "mean", "count", "min", "max", "first", "last"],
        help="how to merge rows that fall on one step",
    )
    group.add_argument(
        "--absent",
        choices=["missing", "zero"],
        help="a step with no row (default: zero with --repeats sum or count, otherwise missing)",
    )
    group.add_argument(
        "--empty", choices=["missing", "zero"], help="an empty cell of a value (default: missing)"
    )
    group.add_argument("--decimal", type=_decimal, metavar="MARK", help="point or comma")
    group.add_argument(
        "--separator", type=_separator, metavar="CHAR", help="a character, or tab, or space"
    )
    group.add_argument(
        "--sheet", metavar="NAME", help="of a workbook (default: the fullest visible one)"
    )
    group.add_argument("--encoding", default="utf-8-sig", metavar="NAME", help="default: UTF-8")
    group.add_argument(
        "--skip", type=models.positive, default=0, metavar="N", help="ignore the first N lines"
    )


def _time_format(text: str) -> str:
    if text not in _TIME_FORMATS and "%" not in text:
        raise argparse.ArgumentTypeError(
            f"needs {', '.join(_TIME_FORMATS)} or a format such as '%d/%m/%Y', not {quote(text)}"
        )
    return text


def _decimal(text: str) -> str:
    if text not in _DECIMALS:
        raise argparse.ArgumentTypeError(f"needs point or comma, not {quote(text)}")
    return _DECIMALS[text]


def _separator(text: str) -> str:
    separator = _SEPARATORS.get(text, text)
    if len(separator) != 1 or separator in '"\r\n':
        raise argparse.ArgumentTypeError(f"needs one character, tab or space, not {quote(text)}")
    return separator


def read_series(args: argparse.Namespace, state: Panel | None = None) -> Series:
    """Read the input and put it on its grid.

    With a `state` to carry on from, the input may hold future rows alone.
    """
    import numpy as np

    from streamts.tables.messages import NoRows
    from streamts.tables.placing import place
    from streamts.tables.table import Options, Roles, read_table

    source: Source = args.input or "-"
    periods, resuming = args.periods, state is not None
    if source == "-" and (sys.stdin is None or (args.input is None and sys.stdin.isatty())):
        raise CommandError(
            "Give a file, a dataset's name (see `streamts datasets`), or a table on standard input."
        )
    if source != "-" and not os.path.exists(args.input):
        dataset = _dataset(args.input)
        text = io.StringIO()
        writing.write_csv(datasets.exported(dataset), text)
        source = io.BufferedReader(io.BytesIO(text.getvalue().encode()))
        periods = periods or (None if args.freq else dataset.periods)
        args.freq = args.freq or dataset.freq
        args.time_format = args.time_format or (None if dataset.time else "steps")

    options = Options(*(getattr(args, name) for name in Options._fields))
    earlier = resamples = None
    if state is not None:
        options = recall_reading(state, options, args.given_absent)
        earlier = Roles(state.time, "+".join(state.key_fields), state.target, state.features)
        resamples = bool(state.aggregate)
    with progress("Reading"):
        # River and Numba take a second to import, during which DuckDB can work.
        importing = threading.Thread(target=importlib.import_module, args=["streamts.keyed"])
        importing.start()
        try:
            table = read_table(source, options, earlier)
        except NoRows:
            if state is None:
                raise
            note("The table has no rows, so the forecasts are from the state alone.")
            return Series(no_rows(state), no_rows(state), [1])
        finally:
            importing.join()
        grid = place(table, options, resamples=resamples)
    past, future = grid.split(known := keying.labels(state or ()))
    if grid.keys and getattr(args, "groups", None) in (None, "none") and (resuming or len(past.y)):
        empty = np.setdiff1d(future.codes, past.key_codes() if len(past.y) else []).astype(int)
        if names := [grid.keys[code] for code in empty if grid.keys[code] not in known]:
            report_warning(f"Left out the series that have no values: {listing(names)}.")
    if not len(past.y):
        if resuming:
            return Series(past, future, [1])
        raise CommandError(f"Column {quote(grid.name)} has no values. Choose another with --value.")
    _describe(past, future)
    if args.absent is None:
        _question_absent(past, are_readings=args.repeats not in (None, "sum", "count"))
    return Series(past, future, sorted(set(periods or past.periods())))


def _dataset(name: str) -> streamts.datasets.Dataset:
    try:
        return streamts.datasets.load(name)
    except ValueError:
        raise CommandError(
            f"No file or dataset is called {quote(name)}. Check the path, or choose from: "
            f"{', '.join(streamts.datasets.names())}."
        ) from None


def _describe(past: Grid, future: Grid) -> None:
    first, last = past.labels(past.times[[past.times.argmin(), past.times.argmax()]])
    facts = [
        ((past.y != past.y).sum(), "missing value", ""),
        (past.lengths().sum() - len(past.y), "absent step", ", taken as zero" * (past.absent == 0)),
        (len(future.y), "trailing row", " with no value"),
    ]
    note(
        f"{count(len(past.lengths()), 'series', 'series')} at frequency {past.freq}, from {first} "
        f"to {last}{''.join(f'; {count(n, noun)}{more}' for n, noun, more in facts if n)}."
    )


def _question_absent(past: Grid, *, are_readings: bool) -> None:
    """Sales tables have no row for a quiet day, and a meter has none while it is down."""
    share, y = 1 - len(past.y) / past.lengths().sum(), past.y[past.y == past.y]
    could_be_zero = not are_readings and y.min() <= max(1, 2 * y.std())
    if past.absent == 0:
        if share and not could_be_zero:
            report_warning(
                "If the steps with no row are unknown, and not zero, pass --absent missing."
            )
    elif share > _FEW and could_be_zero and y.min() > 0:
        report_warning(
            f"No value is zero, and {share:.0%} of the steps have no row and count as missing. "
            "If nothing happened in them, pass --absent zero; otherwise --absent missing."
        )
    elif share > 0.5:
        zeros = ", or --absent zero if nothing happened in them" * bool(could_be_zero)
        report_warning(
            "Most steps have no row, and count as missing. Look for a stray time, or pass a "
            f"coarser --freq with --repeats{zeros}."
        )
