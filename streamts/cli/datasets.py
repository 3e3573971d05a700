"""List the bundled datasets, or export one.

streamts datasets
streamts datasets airline_passengers -o airline.csv
"""

from __future__ import annotations

import argparse
import datetime as dt
from typing import Any

import streamts
from streamts.cli import writing
from streamts.cli.messages import count, note


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", help="the dataset to export")
    writing.add_output_arguments(parser, ["csv", "jsonl", "table"])


def run(args: argparse.Namespace) -> None:
    if args.name is None:
        writing.write(_catalogue(), args.output, args.format, default="table")
        return
    dataset = streamts.datasets.load(args.name)
    columns = exported(dataset)
    writing.write(columns, args.output, args.format)
    rows = count(len(columns["y"]), "row")
    note(f"Wrote {rows}. Source: {dataset.source.rstrip('.')}. Licence: {dataset.licence}.")


def exported(dataset: Any) -> dict[str, list[Any]]:
    """A dataset's columns, with its times as ISO 8601 text."""
    columns = dataset.to_columns()
    times = [time.isoformat() if isinstance(time, dt.date) else time for time in columns["ds"]]
    return columns | {"ds": times}


def _catalogue() -> dict[str, list[Any]]:
    names = streamts.datasets.names()
    datasets = [streamts.datasets.load(name) for name in names]
    return {
        "name": names,
        "rows": [dataset.n_samples for dataset in datasets],
        "freq": [dataset.freq or "" for dataset in datasets],
        "periods": [",".join(map(str, dataset.periods)) for dataset in datasets],
        "features": [",".join(dataset.features) for dataset in datasets],
        "licence": [dataset.licence for dataset in datasets],
        "source": [dataset.source for dataset in datasets],
    }
