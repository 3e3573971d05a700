"""List the incidents in a file: spikes, shifts, stuck values and new shapes.

Each series is read once, in order, so an incident is found when a live monitor would have found it.

  streamts detect water_flow --plot incidents.png
  streamts detect errors.csv --key host --direction up --min-change 10
"""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import streamts
from streamts.cli import alerting, figures, inputs, keying, models, writing
from streamts.cli.incident import Incident
from streamts.cli.messages import count, note, progress, report_warning

if TYPE_CHECKING:
    from streamts.tables.grid import Grid

_ABNORMAL = 0.5  # the score above which a step is
_SHORTEST = 350


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_input_arguments(parser)
    add = parser.add_argument_group("the detector").add_argument
    alerting.add_arguments(add)
    add("--model", help=f"a forecaster that says what to expect: {models.MODEL_HELP}")
    models.add_period_argument(add)
    output = writing.add_output_arguments(parser, ["table", "csv", "jsonl"])
    figures.add_plot_argument(output, "the series and their incidents")


def run(args: argparse.Namespace) -> None:
    from streamts.anomaly.periods import day_and_week

    writing.check_destinations(args.input, output=args.output, plot=args.plot)
    figures.check_plot(args.plot)
    past, _, periods = inputs.read_series(args)
    model = None
    if args.model or args.periods or past.features:
        model = models.build_model(args.model, periods, 1, ())
        note(f"Expecting what {models.describe(model)} forecasts.")
    detector = streamts.IncidentDetector(
        model, m=day_and_week(past.step), **alerting.settings(args)
    )
    found: list[tuple[Grid, list[Incident]]] = []
    with progress("Detecting", len(past.y)) as bar:
        for series in past.series():
            found.append((series, list(_incidents(series.dense(), detector.clone()))))
            bar.update(len(series.y))

    incidents = [incident for _, each in found for incident in each]
    if past.most_rows() < _SHORTEST:
        report_warning(f"Most kinds of incident take about {_SHORTEST} values to recognise.")
    note(f"Found {count(len(incidents), 'incident')}.")
    if args.plot:
        figures.plot_incidents(args.plot, found)
    columns = {name: [getattr(each, name) for each in incidents] for name in Incident._fields}
    for name in ("start", "end", "peak"):
        columns[name] = past.labels(columns[name])
    writing.write(keying.apart(columns, past), args.output, args.format, default="table")


def _incidents(series: Grid, detector: Any) -> Iterator[Incident]:
    import numpy as np

    y = series.y
    steps = detector.detect_many(y, series.xs())
    starts, calm = np.flatnonzero(steps["alert"]), np.flatnonzero(~steps["incident"])
    edges = np.union1d(np.append(starts, len(y)), calm)
    for start, stop in zip(starts, edges[np.searchsorted(edges, starts, "right")], strict=True):
        abnormal = np.union1d(start, start + np.flatnonzero(steps["score"][start:stop] > _ABNORMAL))
        heading = steps["heading"][start]
        peak = abnormal[np.argmax(y[abnormal] * (-1 if heading == "down" else 1))]
        first, last, worst = series.times[[start, abnormal[-1], peak]].tolist()
        yield Incident(
            series.key,
            first,
            last,
            "open" if stop == len(y) else "closed",
            steps["cause"][stop - 1],
            heading,
            worst,
            float(y[peak]),
            float(steps["expected"][peak]),
            float(steps["score"][start:stop].max()),
        )
