"""Many series as the rows of one matrix. A row is a timeline, a watch and a compiled forecaster."""

from __future__ import annotations

import functools
import math

import numpy as np

from streamts.kernels.calendar import when
from streamts.kernels.panel import steps, timeline, watch
from streamts.kernels.panel.timeline import NO_STYLE, OK
from streamts.kernels.running import fill
from streamts.kernels.runtime import verbs
from streamts.kernels.runtime.compiler import bulk_entry, entry, generic, kernel, kernel_with
from streamts.kernels.runtime.layout import (
    Cube,
    Fixed,
    Ints,
    Layout,
    Matrix,
    Plan,
    Struct,
    Vector,
    scratch,
)
from streamts.kernels.runtime.structs import state_of, view


@functools.lru_cache(maxsize=64)
def layout(
    line: Layout,
    watcher: Layout,
    model: Layout,
    n_features: int,
    horizon: int,
    shares: tuple[float, ...],
) -> Layout:
    return Layout(
        "banded_series" if shares else "series",
        line=line,
        watch=watcher,
        model=model,
        marks=Fixed(when.marks(model)),
        shares=Fixed(np.array(shares, float)),
        spare=scratch(line.size + watcher.size + model.size),
        # One event's input and output. Each array passed as an argument would slow the call.
        x=scratch(n_features),
        xs=scratch(horizon, n_features),
        forecasts=scratch(horizon),
        table=scratch(horizon, len(shares)),
        figures=scratch(len(watch.FIGURES) if watcher.size else 0),
    )


@generic
def _predict(series: Struct, xs: Matrix, forecasts: Vector, table: Matrix) -> None:
    """Fill `forecasts`, and `table` with any quantiles."""


@_predict.register("series")
def _predict_plain(series: Struct, xs: Matrix, forecasts: Vector, table: Matrix) -> None:
    verbs.forecast(series.model, xs, forecasts)


@_predict.register("banded_series")
def _predict_banded(series: Struct, xs: Matrix, forecasts: Vector, table: Matrix) -> None:
    verbs.quantiles(series.model, xs, series.shares, forecasts, table)


@kernel_with()
def _forecast(series: Struct, xs: Matrix, forecasts: Vector, table: Matrix) -> None:
    if steps.has_closed(series.line):
        _predict(series, xs, forecasts, table)
    else:
        fill(forecasts, math.nan)
        for row in range(len(table)):
            fill(table[row], math.nan)


@kernel_with()
def _learn(series: Struct, y: float, x: Vector, step: int, silent: bool) -> None:
    """Every step comes through here, with a value or without."""
    if len(series.marks) and series.line.style:
        when.seek(series.marks, state_of(series.model), timeline.position_of(series.line, step))
    watch.observe(series.watch, series.model, y, x, silent)
    verbs.learn(series.model, y, x)


@kernel_with()
def _catch_up(series: Struct) -> None:
    """Learn the steps that the timeline has made due."""
    notes = series.line.notes
    if notes[steps.AFRESH]:
        fill(state_of(series.watch), 0.0)
        fill(state_of(series.model), 0.0)
    for i in range(int(notes[steps.N_DUE])):
        run = series.line.due[i]
        end, silent = int(run[steps.LAST]) + 1, run[steps.SOURCE] == steps.SILENCE
        for step in range(end - int(run[steps.TIMES]), end):
            _learn(series, run[steps.Y], run[steps.X :], step, silent)


@kernel
def _take(
    series: Struct, progress: Ints, position: int, style: int, y: float, x: Vector
) -> tuple[int, int]:
    """Learn an event if it is news. Return its status and its step's position."""
    line = series.line
    if timeline.take_next(line, position, style, y):
        _learn(series, y, x, int(line.step), False)
        return OK, timeline.position_of(line, int(line.step))
    line.event[0] = y
    for k in range(len(x)):
        line.event[1 + k] = x[k]
    outcome = timeline.admit(line, progress, position, style)
    _catch_up(series)
    return outcome


@kernel
def _shown(plan: Plan, series: Struct, position: int, style: int) -> Struct:
    """The series as forecasts see it: a copy, if it has to go further than it has."""
    if style == NO_STYLE and not timeline.shows_pending(series.line):
        return series
    words, spare = state_of(series), series.spare
    for k in range(len(spare)):
        spare[k] = words[k]
    copy = view(plan, spare)
    timeline.bring_to(copy.line, position, style)
    _catch_up(copy)
    return copy


@kernel
def _answer(
    plan: Plan, series: Struct, xs: Matrix, forecasts: Vector, table: Matrix, figures: Vector
) -> int:
    """Forecast and report. Return the position of the step that the forecast follows."""
    shown = _shown(plan, series, 0, NO_STYLE)
    _forecast(shown, xs, forecasts, table)
    watch.report(series.watch, shown.watch, figures)
    return timeline.position_of(shown.line, steps.last_closed(shown.line))


@entry
def process_one(
    plan: Plan, states: Matrix, progress: Ints, row: int, position: int, style: int, y: float
) -> tuple[int, int, int, int]:
    """Take an event and answer, through the plan's scratch space.

    Return the event's status and position, and its key's last position and style.
    """
    series = view(plan, states[row])
    status, at = _take(series, progress, position, style, y, series.x)
    last = _answer(plan, series, series.xs, series.forecasts, series.table, series.figures)
    return status, at, last, series.line.style


@bulk_entry
def learn_many(
    plan: Plan,
    states: Matrix,
    progress: Ints,
    rows: Ints,
    positions: Ints,
    styles: Ints,
    ys: Vector,
    xs: Matrix,
    counts: Ints,
) -> None:
    """Take the events in turn, and count each status. Their alerts go unheard."""
    for i in range(len(rows)):
        series = view(plan, states[rows[i]])
        counts[_take(series, progress, positions[i], styles[i], ys[i], xs[i])[0]] += 1
        if len(series.figures):
            watch.report(series.watch, _shown(plan, series, 0, NO_STYLE).watch, series.figures)


@bulk_entry
def process_many(
    plan: Plan,
    states: Matrix,
    progress: Ints,
    order: Ints,
    rows: Ints,
    positions: Ints,
    styles: Ints,
    ys: Vector,
    xs: Matrix,
    advancing: bool,
    futures: Cube,
    outcomes: Ints,
    forecasts: Matrix,
    tables: Cube,
    figures: Matrix,
) -> None:
    """As `process_one` for each event or, if `advancing`, for times alone.

    Each has four `outcomes`. A single item in `futures` serves them all.
    """
    for i in order:
        series = view(plan, states[rows[i]])
        if advancing:
            timeline.bring_to(series.line, positions[i], styles[i])
            _catch_up(series)
            status, at = OK, timeline.position_of(series.line, steps.last_closed(series.line))
        else:
            status, at = _take(series, progress, positions[i], styles[i], ys[i], xs[i])
        future = futures[min(i, len(futures) - 1)]
        outcomes[4 * i], outcomes[4 * i + 1] = status, at
        outcomes[4 * i + 2] = _answer(plan, series, future, forecasts[i], tables[i], figures[i])
        outcomes[4 * i + 3] = series.line.style


@bulk_entry
def forecast_many(
    plan: Plan,
    states: Matrix,
    order: Ints,
    rows: Ints,
    position: int,
    style: int,
    futures: Cube,
    forecasts: Matrix,
    tables: Cube,
) -> None:
    for i in order:
        shown = _shown(plan, view(plan, states[rows[i]]), position, style)
        _forecast(shown, futures[min(i, len(futures) - 1)], forecasts[i], tables[i])


@entry
def show_one(plan: Plan, words: Vector, out: Vector) -> None:
    """Copy the model's state, as forecasts see it."""
    model = state_of(_shown(plan, view(plan, words), 0, NO_STYLE).model)
    for k in range(len(out)):
        out[k] = model[k]
