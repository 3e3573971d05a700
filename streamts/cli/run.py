"""Forecast a stream of JSON lines, with checkpoints.

Each line in is an event, such as {"unique_id": "A", "ds": "2025-01-01T09:00", "y": 4.2}, and each
line out is its status and its key's forecast. With --exog, an event may have "xs": a list with
the features of each step ahead. A line such as {"advance": "2025-01-01T10:00"} closes every key's
steps before that time. A bad line is reported on standard error and skipped.

With --state, the run saves what it has learned as it goes, at the end, and when it is told to stop.
The next run carries on from there, and needs no other flags. Replay from any earlier point: events
that were read already change nothing.
"""

from __future__ import annotations

import argparse
import contextlib
import math
import signal
import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import streamts
from streamts.cli import alerting, keying, models, stored
from streamts.cli.lines import Lines
from streamts.cli.messages import CommandError, count, note, report_warning

if TYPE_CHECKING:
    from streamts.cli.answers import Stream
    from streamts.keyed import Panel

_SETTINGS = (
    *("freq", "horizon", "time", "target", "features"),
    *("tz", "time_unit", "max_gap", "expire_after", "max_keys", "history"),
    *("aggregate", "lateness", "absent", "calendar", "holidays", "quantiles", "keep"),
)
_LIKELY_STEPS = 3_000  # a stream's length is not known, so default seasons are those that fit this
_SAVING_SHARE = 0.1  # timed checkpoints of a large state take at most this share of the run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", default="-", help="default: standard input")
    add = parser.add_argument_group("the events").add_argument
    add("--freq", type=models.frequency, help="such as 15min, h, D, B or MS; 1 for step numbers")
    add("--key", type=_names, action="extend", metavar="FIELD[,FIELD]", help="default: unique_id")
    keying.add_groups_argument(add)
    add("--time", metavar="FIELD", help="default: ds")
    add("--value", "--target", dest="target", metavar="FIELD", help="default: y")
    add(
        *("--exog", "--features"),
        dest="features",
        type=_names,
        action="extend",
        metavar="FIELD[,FIELD]",
        help="exogenous features",
    )
    add("--tz", metavar="ZONE", help="the zone of results, and of times that have none")
    add("--time-unit", choices=["s", "ms", "us", "ns"], help="for times that count from 1970")
    add("--keep", type=_names, action="extend", metavar="FIELD[,FIELD]", help="copy to results")

    add = parser.add_argument_group("the steps").add_argument
    add(
        "--aggregate",
        metavar="RULE",
        help="make one value of the events of a step: their sum, mean, count, min, max, first or "
        "last, a percentile such as p99, or rate for a counter's increase",
    )
    add("--lateness", type=int, metavar="N", help="steps for which a finished one takes events")
    add(
        "--absent",
        choices=["missing", "zero"],
        help="a step with no event (default: zero for sum and count, otherwise missing)",
    )
    add(
        "--history",
        type=models.positive,
        metavar="N",
        help="steps that can still be corrected (default: 1024 for auto, otherwise 32)",
    )
    add("--holidays", metavar="COUNTRY", help="such as US or ES-MD")
    add("--no-calendar", dest="calendar", action="store_const", const=False, help="ignore dates")
    models.add_quantiles_argument(add, "to give in each result")
    add("--alerts", action="store_const", const=True, help="score each step, and raise incidents")
    alerting.add_arguments(add)
    models.add_model_arguments(parser)

    add = parser.add_argument_group("the state").add_argument
    add("--state", metavar="FILE", help="carry on from this file, and save checkpoints to it")
    add("--all-new", action="store_true", help="count every line, even one that looks replayed")
    for flag, default, about in [
        ("--checkpoint-seconds", 10, "save this often while there is news (default: 10)"),
        ("--checkpoint-every", None, "also save once this many more events have been read"),
        ("--max-gap", None, "hold an event that skips more steps than this (default: 1000)"),
        ("--expire-after", None, "forget a key that is idle for this many steps"),
        ("--max-keys", None, "refuse new keys beyond this many (default: 10000000)"),
    ]:
        add(flag, type=models.positive, default=default, metavar="N", help=about)


def _names(text: str) -> list[str]:
    return text.split(",")


@stored.exclusive
def run(args: argparse.Namespace) -> int:
    from streamts.cli.answers import Stream

    with _stop_signals() as signals, _open(args.file) as descriptor:
        stream, lines = Stream(_panel(args), args.all_new), Lines(descriptor)
        checkpoints = _Checkpoints(stream, args)
        try:
            while not (lines.ended or signals):
                # Forecasts go out before the checkpoint, so a crash repeats some and loses none.
                _write(stream.answer(lines.read()))
                checkpoints.save_if_due()
            _write(stream.finish(lines.unfinished if lines.ended else None))
        except OSError as error:
            if isinstance(error, BrokenPipeError) or signals:  # the reader or the terminal has gone
                checkpoints.save()
            raise
        checkpoints.save()

    if lines.unfinished and not lines.ended:
        report_warning(f"stopped part way through line {stream.n_lines + 1:,}, which is skipped.")
    tally = ", ".join(f"{n:,} {status}" for status, n in stream.tally.items()) or "no events"
    note(f"Read {count(stream.n_lines, 'line')}: {tally}. {count(len(stream.panel), 'key')} known.")
    if set(stream.tally) == {"bad"} and not signals:
        raise CommandError("No line held an event. See `streamts run --help` for their form.")
    return 128 + signal.SIGINT if signal.SIGINT in signals else 0


def _write(answers: bytes) -> None:
    sys.stdout.buffer.write(answers)
    sys.stdout.buffer.flush()


@contextlib.contextmanager
def _stop_signals() -> Iterator[list[int]]:
    """Note a first signal to stop in a list. A second acts as usual, and so does an ignored one."""
    received: list[int] = []

    def handle(number: int, _: Any) -> None:
        received.append(number)
        signal.signal(number, usual[number])

    stops = [n for n in signal.Signals if n.name in ("SIGTERM", "SIGINT", "SIGHUP")]
    usual: dict[int, Any] = {n: h for n in stops if (h := signal.getsignal(n)) != signal.SIG_IGN}
    for number in usual:
        signal.signal(number, handle)
    try:
        yield received
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)


@contextlib.contextmanager
def _open(name: str) -> Iterator[int]:
    with contextlib.nullcontext(sys.stdin) if name == "-" else open(name, "rb") as file:
        yield file.fileno()


def _panel(args: argparse.Namespace) -> Panel:
    from streamts.timegrid import frequency

    given = {name: value for name in _SETTINGS if (value := getattr(args, name)) is not None}
    panel = stored.load(args)
    given["alerts"] = alerting.alerts(args, False if panel is None else panel.alerts)
    if args.key:
        given["key"] = tuple(args.key) if len(args.key) > 1 else args.key[0]
    if args.groups:
        fields = args.key or (("unique_id",) if panel is None else panel.key_fields)
        given["groups"] = keying.groups_of(args.groups, fields)
    if panel is not None:
        panel = _changed(panel, given, args.state)
        note(f"Carrying on from {args.state}, with {count(len(panel), 'key')}.")
        return panel
    if args.freq is None:
        raise CommandError("Give the time between steps with --freq, such as 15min, h or D.")
    is_spelled_out = "(" in (args.model or "")  # then it means what it would in Python
    seasons = frequency.parse(args.freq).periods(_LIKELY_STEPS)
    periods = args.periods or (None if is_spelled_out else seasons)
    panel = streamts.Panel(
        models.build_model(
            args.model, periods, args.horizon or 1, args.levels, ranged=bool(args.quantiles)
        ),
        **given,
    )
    if args.state is not None:
        streamts.save(panel, args.state)  # fails now, and not after hours of work
    note(f"Forecasting {count(panel.horizon, 'step')} with {models.describe(panel.model)}.")
    return panel


def _changed(panel: Panel, given: dict[str, Any], path: str) -> Panel:
    """A stored panel, with those settings changed that can be."""
    changed = {name: value for name, value in given.items() if value != getattr(panel, name)}
    changed.pop("freq", None)  # it is known to agree, however it is spelled
    try:
        return panel.clone(changed, include_attributes=True) if changed else panel
    except ValueError as error:
        raise stored.misfit(path, f"does not fit the flags. {str(error).rstrip('.')}") from None


class _Checkpoints:
    def __init__(self, stream: Stream, args: argparse.Namespace) -> None:
        self._stream, self._path = stream, args.state
        self._seconds, self._every = args.checkpoint_seconds, args.checkpoint_every or math.inf
        self._saved_lines, self._due = 0, time.monotonic() + self._seconds

    def save_if_due(self) -> None:
        if self._stream.n_lines - self._saved_lines >= self._every or time.monotonic() >= self._due:
            self.save()

    def save(self) -> None:
        start, n_lines = time.monotonic(), self._stream.n_lines
        if self._path is not None and (n_lines > self._saved_lines or self._stream.finished):
            self._stream.mark()
            streamts.save(self._stream.panel, self._path)
            rest = max(self._seconds, (time.monotonic() - start) / _SAVING_SHARE)
            self._saved_lines, self._due = n_lines, start + rest
