"""Forecast the series in a file.

It finds the columns, the frequency and the seasons, and says on standard error what it chose.
Rows at the end that have no value supply the features of the steps ahead.

  streamts forecast airline_passengers --horizon 12
  streamts forecast sales.csv --key shop --value units --plot sales.png
  streamts forecast disk.csv --above 90
"""

from __future__ import annotations

import argparse
import collections
import datetime as dt
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import streamts
from streamts.cli import figures, inputs, keying, models, resuming, stored, writing
from streamts.cli.messages import CommandError, count, listing, note, progress, report_warning
from streamts.cli.stored import misfit

if TYPE_CHECKING:
    from streamts.keyed import Panel
    from streamts.tables.grid import Grid

_MAX_GAP = 100_000  # steps. A row further on than this needs another after it to be believed.
_LONGEST_SEARCH = 5_000  # steps in which to look for a crossing, unless --horizon says
_PARTS = 50  # into which learning is cut, to show progress


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_input_arguments(parser)
    models.add_model_arguments(parser)
    add = parser.add_argument_group("the forecast").add_argument
    models.add_quantiles_argument(add, "to give a column each")
    models.add_holidays_argument(add)
    add(
        "--start",
        choices=["file", "series"],
        help="forecast from the end of the file (the default for dates), or of each series",
    )
    keying.add_groups_argument(add)
    add("--totals", action="store_true", help="add rows for the sum of each group, and of all")
    add("--cumulative", action="store_true", help="forecast the sum up to each step")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--above", type=float, metavar="X", help="say when the series will rise to this")
    add("--below", type=float, metavar="X", help="say when the series will fall to this")
    output = writing.add_output_arguments(parser, ["csv", "jsonl", "table"])
    figures.add_plot_argument(output, "the forecast")
    output.add_argument(
        "--state", metavar="FILE", help="carry on from this file if it exists, and save to it"
    )


@stored.exclusive
def run(args: argparse.Namespace) -> None:
    writing.check_destinations(args.input, output=args.output, plot=args.plot, state=args.state)
    if args.plot and args.cumulative:
        raise CommandError("--plot draws single steps. Leave it out, or else --cumulative.")
    figures.check_plot(args.plot)
    threshold = args.below if args.above is None else args.above
    if (panel := stored.load(args)) is not None:
        panel = _follow(panel, args)
    past, future, periods = series = inputs.read_series(args, panel)
    if past.keys is None and (args.totals or args.groups not in (None, "none")):
        raise CommandError("--groups and --totals need several series. Name them with --key.")
    if args.totals and args.start == "series":
        raise CommandError("Totals need all series to start together. Leave out --start.")
    end = _common_end(past, "file" if args.totals else args.start)
    if end is not None:
        future = future.take(future.times > end)
    horizon = args.horizon
    if horizon is None and future.features and len(future.y):
        horizon = future.most_rows()
    if panel is None:
        usual = horizon or series.usual_horizon
        search = min(max(4 * int(past.lengths().max()), usual), _LONGEST_SEARCH)
        horizon = horizon or (usual if threshold is None else search)
        ranged = bool(args.quantiles) or threshold is not None
        model = models.build_model(args.model, periods, horizon, args.levels, ranged=ranged)
        panel = _new_panel(model, past, periods, usual, args)
        panel.bookmark = resuming.choices(args, periods, horizon)
    else:
        reach = min(getattr(panel.model, "_reach", panel.horizon), _LONGEST_SEARCH)
        horizon = horizon or (panel.horizon if threshold is None else reach)
        _check_fits(panel, past, horizon, args.state)
        panel = resuming.with_new_seasons(panel, past, args)
    note(f"Forecasting {count(horizon, 'step')} with {models.describe(panel.model)}.")
    if past.features and not panel.model._reads_features:
        report_warning("This model takes no features. To use them, pass --model auto or snarimax.")

    rows = past.events if panel.aggregate and past.events else past
    _learn(panel, resuming.whole_steps(panel, rows, args.repeats))
    asked = panel if threshold is None else _for_crossing(panel, args.levels)
    forecasts, steps = _forecast(asked, future, horizon, end, args)
    if threshold is None and not (args.totals or args.cumulative):  # whose rows must add up
        forecasts = _while_open(forecasts, resuming.with_stored_steps(panel, past))
    if args.plot:
        figures.plot_forecasts(args.plot, past, forecasts, threshold)
    if threshold is None:
        columns = _columns(forecasts, past)
    else:
        columns = _crossings(forecasts, steps, past, horizon)
    writing.write(keying.apart(columns, past), args.output, args.format)
    if args.state:  # last, so that a run that fails can be repeated
        streamts.save(panel, args.state)


def _follow(panel: Panel, args: argparse.Namespace) -> Panel:
    """Fill in the flags from a stored panel. Only its quantiles and groups can change."""
    absent = panel.absent or ("zero" if panel.aggregate in ("sum", "count") else "missing")
    fixed = {
        "repeats": panel.aggregate or args.repeats,
        "absent": absent,
        "holidays": panel.holidays,
    }
    for flag, value in fixed.items():
        if getattr(args, flag) not in (None, value):
            raise misfit(args.state, f"has {flag} {value or 'none'}, unlike --{flag}")
    vars(args).update(fixed, freq=panel.freq, given_absent=args.absent)
    args.tz = args.tz or (None if panel.tz == "UTC" else panel.tz)
    if args.groups not in (None, "all", "none") and isinstance(panel.key, str):
        raise misfit(
            args.state, f"has its key in one piece, {panel.key!r}, so --groups has no parts to name"
        )
    if args.groups is not None:
        groups = keying.groups_of(args.groups, panel.key_fields)
        panel = panel.clone({"groups": groups}, include_attributes=True)
    args.groups = None if panel.groups is None else "stored"
    if args.quantiles is None or tuple(args.quantiles) == panel.quantiles:
        return panel
    return _with_quantiles(panel, args.quantiles)


def _with_quantiles(panel: Panel, quantiles: Sequence[float]) -> Panel:
    if not hasattr(panel.model, "forecast_quantiles"):
        raise CommandError(
            "The state was made with --levels none, so it has no quantiles. Start afresh with "
            "another --state."
        )
    return panel.clone({"quantiles": quantiles}, include_attributes=True)


def _common_end(past: Grid, start: str | None) -> int | None:
    """The step that every forecast follows, if they are to start together."""
    is_usual = past.dated or past.absent == 0 or past.events is not None
    if start == "series" and past.events is not None:
        raise CommandError("Resampled series all end with the file. Leave out --start.")
    if start == "series" and past.absent == 0 and len(past.y):
        return int(past.times.min())  # none is behind it, and the panel would take its latest
    if start == "series" or not (start or is_usual) or past.end is None:
        return None
    if past.absent != 0 and (behind := past.behind()):
        note(
            f"{count(len(behind), 'series', 'series')} ended early: {listing(behind)}. All are "
            "forecast from the end of the file, unless you pass --start series."
        )
    return past.end


def _new_panel(
    model: Any, grid: Grid, periods: list[int], horizon: int, args: argparse.Namespace
) -> Panel:
    """Its fields are named after the table's columns, so that a later run can find those again."""
    from streamts.time_series.quantiles import columns

    quantiles = args.quantiles or ()
    bounds = columns(getattr(model, "levels", ()), quantiles).names
    taken = [*grid.features, "status", "error", "forecast", *bounds]
    roles = grid.roles
    wanted = (
        roles.time or "ds",
        *(roles.key_parts or [roles.key or "unique_id"]),
        roles.value or "y",
    )
    time, *fields, target = keying.unused(wanted, taken)
    key = fields if roles.key_parts else fields[0]
    return streamts.Panel(
        *(model, grid.freq, horizon, key, time, target, [*grid.features]),
        groups=args.groups and keying.groups_of(args.groups, fields),
        aggregate=args.repeats if args.state and grid.events else None,  # keeps the open step
        history=resuming.history_for(grid, periods, args),
        absent="zero" if grid.absent == 0 else "missing",
        holidays=args.holidays,
        quantiles=quantiles,
        tz=grid.tz,
        max_gap=_MAX_GAP,
    )


def _check_fits(panel: Panel, grid: Grid, horizon: int, path: str) -> None:
    if len(panel) and (keying.ONLY_KEY in panel) != (grid.keys is None):
        has = "keys, and the input has none" if grid.keys is None else "no keys, unlike the input"
        raise misfit(path, f"has {has} (see --key)")
    if not isinstance(panel.key, str) and len(panel.key) != len(grid.roles.key_parts):
        raise misfit(path, f"has keys of {listing(panel.key)}, unlike the input (see --key)")
    if [name.casefold() for name in panel.features] != [name.casefold() for name in grid.features]:
        raise misfit(path, f"has the features {listing(panel.features) or 'none'}, unlike --exog")
    if not grid.step.local and (panel.tz is None) == grid.is_utc:
        raise misfit(path, f"has times with{'out' * (not panel.tz)} a zone, unlike the input")
    if len(panel.lists) > 1 and horizon > (reach := panel.model._reach):
        raise misfit(path, f"has intervals for {count(reach, 'step')}, short of --horizon")


def _learn(panel: Panel, past: Grid) -> None:
    if not (n_rows := len(past.y)):
        return
    panel._value = panel.target  # so that a count, like a sum, passes over empty cells
    is_fresh, n_glitches, tally = not len(panel), panel.n_glitches, collections.Counter[str]()
    with progress("Learning", n_rows) as bar:
        # A part has to hold many series to keep every core busy.
        n_series = len(past.lengths())
        n_parts = min(_PARTS, n_series // 16 or _PARTS) if is_fresh and not bar.disable else 1
        size = max(-(-n_rows // n_parts), 10_000)
        for start in range(0, n_rows, size):
            part = resuming.frame(panel, past.take(slice(start, start + size)))
            counts = panel.learn_many(part, skip_seen=not is_fresh)
            tally.update(counts)
            bar.update(sum(counts.values()))
    if tally["revised"] or tally["duplicate"] or tally["late"]:
        note(resuming.changes(tally, aggregated=bool(panel.aggregate)))
    held = {key: n - n_glitches.get(key, 0) for key, n in panel.n_glitches.items()}
    if held := {key: n for key, n in held.items() if n > 0}:
        whose = f" in {listing([str(keying.label(key)) for key in held])}" if past.keys else ""
        note(
            f"Held back {count(sum(held.values()), 'value')}{whose}, as far from what was expected "
            "and not borne out by the next ones. `streamts detect` lists such incidents."
        )


def _forecast(
    panel: Panel, future: Grid, horizon: int, end: int | None, args: argparse.Namespace
) -> tuple[dict[str, Any], Any]:
    """NumPy columns `unique_id`, `ds`, `forecast` and any bounds, and the steps of any crossings.

    `ds` is as in a `Grid`.
    """
    import numpy as np

    from streamts.keyed import forecasting
    from streamts.keyed.settings import check_horizon
    from streamts.time_series.quantiles import check_threshold
    from streamts.timegrid.zones import offsets_at

    if panel.features and panel.model._reads_features and not len(future.y):
        report_warning(
            "The features are unknown for the steps ahead, so they take their usual values. "
            "Add rows at the end that give them, with the value left empty."
        )
    start: Any = None
    if end is not None:  # a series whose steps fall at other times takes its first after `end`
        start = int(future.later(end, future.width if panel.aggregate else future.width // 2 + 1))
        if future.dated:
            start = (
                np.datetime64(start, "us").item().replace(tzinfo=dt.UTC if future.is_utc else None)
            )
    if panel.groups is None:
        known = np.array([key in panel for key in keying.keys_of(panel, future)], bool)
        future = future.take(known[future.codes])
    with progress("Forecasting"):
        ahead = resuming.frame(panel, future) if len(future.y) else None
        wanted = forecasting.Sums(args.totals, args.cumulative)
        request = forecasting.ask(panel, check_horizon(panel, horizon), ahead, start, wanted)
        found = forecasting.answer(panel, request)
        columns, steps = forecasting.as_frame(panel, found, panel._kind("numpy")), None
        if (args.above, args.below) != (None, None):
            threshold = check_threshold(args.above, args.below)
            steps = forecasting.crossings(panel, request, found, threshold)
    *parts, times = (columns.pop(name) for name in (*panel.key_fields, panel.time))
    keys = parts[0]
    if not isinstance(panel.key, str):
        each = zip(*(part[::horizon].tolist() for part in parts), strict=True)
        keys = np.fromiter(map(keying.label, each), object).repeat(horizon)
    times = times.astype("M8[us]").view("i8") if future.dated else times
    if panel.tz and future.step.local:
        times = times + offsets_at(times, panel.tz)
    if any((values != values).any() for values in columns.values()):
        note("Some bounds are left empty, since the history is too short to give them.")
    return {"unique_id": keys, "ds": times, **columns}, steps


def _while_open(forecasts: dict[str, Any], past: Grid) -> dict[str, Any]:
    from streamts.tables import blanks

    is_open = ~blanks.closed(past, forecasts["unique_id"], forecasts["ds"])
    return {name: values[is_open] for name, values in forecasts.items()}


def _columns(forecasts: dict[str, Any], grid: Grid) -> dict[str, list[Any]]:
    columns = {name: values.tolist() for name, values in forecasts.items()}
    return columns | {"ds": grid.labels(forecasts["ds"])}


def _for_crossing(panel: Panel, levels: Sequence[float] | None) -> Panel:
    from streamts.time_series.quantiles import crossing_quantiles

    return _with_quantiles(
        panel, crossing_quantiles(max(levels)) if levels else crossing_quantiles()
    )


def _crossings(
    forecasts: dict[str, Any], steps: Any, grid: Grid, horizon: int
) -> dict[str, list[Any]]:
    """A row for each series, with the times of its three `steps`."""
    import numpy as np

    from streamts.time_series.quantiles import Crossing

    if not steps.all():
        note(f"An empty time is beyond {count(horizon, 'step')}. To look further, pass --horizon.")
    times = np.take_along_axis(forecasts["ds"].reshape(-1, horizon), steps - 1, axis=1)
    columns = {"unique_id": forecasts["unique_id"][::horizon].tolist()}
    for name, when, step in zip(Crossing._fields, times.T, steps.T, strict=True):
        columns[name] = [
            label if n else None for label, n in zip(grid.labels(when), step, strict=True)
        ]
    return columns
