"""Forecast the series in a file.

It finds the columns, the frequency and the seasons, and says on standard error what it chose.
Rows at the end that have no value supply the features of the steps ahead.

  streamts forecast airline_passengers --horizon 12
  streamts forecast sales.csv --key shop --value units --plot sales.png
"""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any

import streamts
from streamts.cli import figures, inputs, models, stored, writing
from streamts.cli.messages import count, listing, note, progress, report_warning
from streamts.cli.stored import misfit

if TYPE_CHECKING:
    from streamts.keyed import Panel
    from streamts.tables.grid import Grid

_ONLY_KEY = 0  # of a table that has no keys; those of other tables are text
_MAX_GAP = 100_000  # steps. A row further on than this needs another after it to be believed.
_PARTS = 50  # into which learning is cut, to show progress


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_input_arguments(parser)
    models.add_model_arguments(parser)
    output = writing.add_output_arguments(parser, ["csv", "jsonl", "table"])
    figures.add_plot_argument(output, "the forecast")
    output.add_argument(
        "--state", metavar="FILE", help="carry on from this file if it exists, and save to it"
    )


@stored.exclusive
def run(args: argparse.Namespace) -> None:
    from streamts.tables.table import Roles

    writing.check_destinations(args.input, output=args.output, plot=args.plot, state=args.state)
    figures.check_plot(args.plot)
    panel, earlier = stored.load(args), None
    if panel is not None:
        args.freq = panel.freq
        args.tz = args.tz or (None if panel.tz == "UTC" else panel.tz)
        earlier = Roles(panel.time, panel.key, panel.target, panel.features)
    past, future, periods = series = inputs.read_series(args, earlier)
    horizon = args.horizon
    if horizon is None and future.features and len(future.y):
        horizon = future.most_rows()
    if panel is None:
        horizon = horizon or series.usual_horizon
        model = models.build_model(args.model, periods, horizon, args.levels)
        panel = _new_panel(model, past, horizon)
    else:
        horizon = horizon or panel.horizon
        _check_fits(panel, past, horizon, args.state)
    note(f"Forecasting {count(horizon, 'step')} with {models.describe(panel.model)}.")

    if past.features and not panel.model._reads_features:
        report_warning("This model takes no features. To use them, pass --model auto or snarimax.")

    _learn(panel, past)
    forecasts = _forecast(panel, future, horizon)
    forecasts["ds"] = past.aligned(forecasts["unique_id"], forecasts["ds"])
    if args.plot:
        figures.plot_forecasts(args.plot, past, forecasts)
    writing.write(_columns(forecasts, past), args.output, args.format)
    if args.state:  # last, so that a run that fails can be repeated
        streamts.save(panel, args.state)


def _new_panel(model: Any, grid: Grid, horizon: int) -> Panel:
    """Its fields are named after the table's columns, so that a later run can find those again."""
    from streamts.time_series.quantiles import columns

    bounds = columns(getattr(model, "levels", ())).names
    taken = [*grid.features, "status", "error", "forecast", *bounds]
    for role, usual in {"time": "ds", "key": "unique_id", "value": "y"}.items():
        name = getattr(grid.roles, role) or usual
        while name in taken or name.removeprefix("forecast_") in taken:
            name = "_" + name
        taken.append(name)
    time, key, target = taken[-3:]
    tz = (grid.zone if isinstance(grid.zone, str) else "UTC") if grid.is_utc else None
    return streamts.Panel(
        model, grid.freq, horizon, key, time, target, [*grid.features], tz=tz, max_gap=_MAX_GAP
    )


def _check_fits(panel: Panel, grid: Grid, horizon: int, path: str) -> None:
    if len(panel) and (_ONLY_KEY in panel) != (grid.keys is None):
        has = "keys, and the input has none" if grid.keys is None else "no keys, unlike the input"
        raise misfit(path, f"has {has} (see --key)")
    if [name.casefold() for name in panel.features] != [name.casefold() for name in grid.features]:
        raise misfit(path, f"has the features {listing(panel.features) or 'none'}, unlike --exog")
    if not grid.step.local and (panel.tz is None) == grid.is_utc:
        raise misfit(path, f"has times with{'out' * (not panel.tz)} a zone, unlike the input")
    if horizon > panel.horizon and hasattr(panel.model, "levels"):
        raise misfit(path, f"has intervals for {count(panel.horizon, 'step')}, short of --horizon")


def _frame(panel: Panel, grid: Grid) -> dict[str, Any]:
    import numpy as np

    from streamts.keyed.frames import Instants

    keys = np.array([_ONLY_KEY]) if grid.keys is None else np.array(grid.keys, object)
    times = grid.times.view("M8[us]") if grid.dated else grid.times
    return {
        panel.key: keys[grid.codes],
        panel.time: times.view(Instants) if grid.is_utc else times,
        panel.target: grid.y,
        **dict(zip(panel.features, grid.features.values(), strict=True)),
    }


def _learn(panel: Panel, past: Grid) -> None:
    n_rows, n_old = len(past.y), 0
    if not n_rows:
        return
    with progress("Learning", n_rows) as bar:
        # A part has to hold many series to keep every core busy.
        n_series = len(past.lengths())
        n_parts = 1 if bar.disable else min(_PARTS, n_series // 16 or _PARTS)
        size = max(-(-n_rows // n_parts), 10_000)
        for start in range(0, n_rows, size):
            counts = panel.learn_many(_frame(panel, past.take(slice(start, start + size))))
            n_old += counts["duplicate"] + counts["late"]
            bar.update(sum(counts.values()))
            if counts["held"]:
                report_warning(
                    f"{count(counts['held'], 'row')} came more than {_MAX_GAP:,} steps after the "
                    "one before. Such a row is learned only if the next one follows it closely."
                )
    if n_old:
        note(f"Learned {count(n_rows - n_old, 'new row')}; {n_old:,} were no newer than the state.")


def _forecast(panel: Panel, future: Grid, horizon: int) -> dict[str, Any]:
    """NumPy columns `unique_id`, `ds`, `forecast` and any bounds. `ds` is as in a `Grid`."""
    from streamts.timegrid.zones import offsets_at

    if panel.features and panel.model._reads_features and not len(future.y):
        report_warning(
            "The features are unknown for the steps ahead, so they take their usual values. "
            "Add rows at the end that give them, with the value left empty."
        )
    with progress("Forecasting"):
        ahead = _frame(panel, future) if len(future.y) else None
        columns = panel.forecast_many(horizon, ahead, backend="numpy")
    keys, times = columns.pop(panel.key), columns.pop(panel.time)
    times = times.astype("M8[us]").view("i8") if future.dated else times
    if panel.tz and future.step.local:
        times = times + offsets_at(times, panel.tz)
    return {"unique_id": keys, "ds": times, **columns}


def _columns(forecasts: dict[str, Any], grid: Grid) -> dict[str, list[Any]]:
    if any((values != values).any() for name, values in forecasts.items() if name[:3] == "lo_"):
        note("Some intervals are left empty, since the history is too short to give them.")
    columns = {name: values.tolist() for name, values in forecasts.items()}
    columns["ds"] = grid.labels(forecasts["ds"])
    if grid.keys is None:
        del columns["unique_id"]
    return columns
