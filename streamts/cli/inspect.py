"""Show what a state holds: its settings, and a row for each key.

A key's row has its last step, how many of its steps have had an event, and the mean absolute error
of its forecasts one step ahead over its latest 16 steps. Any open incidents are listed.

  streamts inspect shops.state
"""

from __future__ import annotations

import argparse
import inspect
from typing import TYPE_CHECKING, Any

import streamts
from streamts.cli import models, writing
from streamts.cli.messages import count, listing, note

if TYPE_CHECKING:
    from streamts.keyed import Panel


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("state", metavar="STATE", help="a file that --state or streamts.save wrote")
    writing.add_output_arguments(parser, ["table", "csv", "jsonl"])


def run(args: argparse.Namespace) -> None:
    writing.check_destinations(args.state, output=args.output)
    panel = streamts.load(args.state)
    if not isinstance(panel, streamts.Panel):
        name = type(panel).__name__
        about = models.describe(panel) if hasattr(panel, "_settings") else f"a {name}"
        note(f"The state holds {about}, which is not a Panel and has no keys.")
        return
    columns = _columns(panel)
    note(f"A Panel with {count(len(panel), 'key')}.")
    if "incident" in columns:
        keys = [
            str(key) for key, is_open in zip(panel, columns["incident"], strict=True) if is_open
        ]
        note(f"Open incidents: {listing(keys) or 'none'}.")
    settings = _settings(panel)
    if writing.chosen_format(args.output, args.format, "table") == "table":
        table = {"setting": [*settings], "value": [*settings.values()]}
        writing.write_tables([table, columns] if len(panel) else [table], args.output)
    else:
        note("; ".join(f"{name}: {value}" for name, value in settings.items()))
        writing.write(columns, args.output, args.format)


def _settings(panel: Panel) -> dict[str, str]:
    """The main ones, and any other that is not the default."""
    from streamts.keyed.settings import history_of

    defaults = inspect.signature(type(panel)).parameters
    settings = panel.settings | {"history": history_of(panel)}
    return {
        name: value if isinstance(value, str) else models.describe(value)
        for name, value in settings.items()
        if name in ("horizon", "key", "time", "target") or value != defaults[name].default
    }


def _columns(panel: Panel) -> dict[str, list[Any]]:
    """Times are ISO 8601 text, or step numbers. Midnights are dates if steps are whole days."""
    columns = {name: x.tolist() for name, x in panel.summary(backend="numpy").items()}
    positions, styles = panel._runner.last_steps(panel._table.used())
    times = zip(positions.tolist(), styles.tolist(), strict=True)
    columns[panel.time] = [panel._clock.labels(*time)[0] for time in times]
    if panel._clock.frequency.local:
        whole = [x.removesuffix("T00:00:00") if type(x) is str else x for x in columns[panel.time]]
        columns[panel.time] = whole
    for name in *panel.key_fields, panel.time:  # a column is all text, or all numbers
        if len(set(map(type, columns[name]))) > 1:
            columns[name] = [*map(str, columns[name])]
    return columns
