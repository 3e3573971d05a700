"""Many series as the rows of one matrix. A row is a timeline, a watch and a compiled forecaster."""

from __future__ import annotations

import functools
import math

import numpy as np

from streamts.kernels.calendar import when
from streamts.kernels.panel import steps, timeline, waiting, watch
from streamts.kernels.panel.phase import position_of
from streamts.kernels.panel.timeline import OK
from streamts.kernels.panel.waiting import NO_STYLE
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
from streamts.kernels.runtime.simd import prefetch
from streamts.kernels.runtime.structs import state_of, view

LEARN, PROCESS, ADVANCE, FORECAST = range(4)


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
        when.seek(series.marks, state_of(series.model), position_of(series.line, step))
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
        return OK, position_of(line, int(line.step))
    line.event[0] = y
    for k in range(len(x)):
        line.event[1 + k] = x[k]
    outcome = timeline.admit(line, progress, position, style)
    _catch_up(series)
    return outcome


@kernel
def _shown(plan: Plan, series: Struct, position: int, style: int) -> Struct:
    """The series as forecasts see it: a copy, if it has to go further than it has."""
    if style == NO_STYLE and not waiting.shows_pending(series.line):
        return series
    words, spare = state_of(series), series.spare
    for k in range(len(spare)):
        spare[k] = words[k]
    copy = view(plan, spare)
    waiting.bring_to(copy.line, position, style)
    _catch_up(copy)
    return copy


@entry
def process_one(
    plan: Plan, states: Matrix, progress: Ints, row: int, position: int, style: int, y: float
) -> tuple[int, int, int, int]:
    """Take an event and answer, through the plan's scratch space.

    Return the event's status and position, and its key's last position and style.
    """
    series = view(plan, states[row])
    status, at = _take(series, progress, position, style, y, series.x)
    shown = _shown(plan, series, 0, NO_STYLE)
    _forecast(shown, series.xs, series.forecasts, series.table)
    watch.report(series.watch, shown.watch, series.figures)
    return status, at, position_of(shown.line, steps.last_closed(shown.line)), series.line.style


@bulk_entry
def run_many(
    plan: Plan,
    states: Matrix,
    progress: Ints,
    mode: int,
    order: Ints,
    rows: Ints,
    positions: Ints,
    styles: Ints,
    ys: Vector,
    xs: Matrix,
    futures: Cube,
    outcomes: Ints,
    forecasts: Matrix,
    tables: Cube,
    figures: Matrix,
) -> None:
    """Go through the events that `order` lists. One entry, as each is compiled by itself.

    LEARN counts each status in `outcomes`, and lets alerts go unheard. PROCESS gives each event
    the four `outcomes` and the answer of `process_one`. ADVANCE does so for times alone, and
    FORECAST forecasts from them on a copy. A single item in `futures` serves every event.
    """
    for j in range(len(order)):
        i, soon = order[j], order[min(j + 8, len(order) - 1)]
        prefetch(rows, soon)  # the values of a shuffled frame lie far apart
        prefetch(positions, soon)
        prefetch(styles, soon)
        prefetch(ys, soon)
        prefetch(xs, soon)
        series = view(plan, states[rows[i]])
        line, status, at = series.line, OK, 0
        if mode <= PROCESS:
            status, at = _take(series, progress, positions[i], styles[i], ys[i], xs[i])
        elif mode == ADVANCE:
            waiting.bring_to(line, positions[i], styles[i])
            _catch_up(series)
            at = position_of(line, steps.last_closed(line))
        if mode == LEARN:
            outcomes[status] += 1
            if not len(series.figures):
                continue
        shown = _shown(plan, series, positions[i], styles[i] if mode == FORECAST else NO_STYLE)
        if mode != FORECAST:
            watch.report(series.watch, shown.watch, series.figures if mode == LEARN else figures[i])
        if mode != LEARN:
            _forecast(shown, futures[min(i, len(futures) - 1)], forecasts[i], tables[i])
            last = position_of(shown.line, steps.last_closed(shown.line))
            outcomes[4 * i], outcomes[4 * i + 1] = status, at
            outcomes[4 * i + 2], outcomes[4 * i + 3] = last, line.style
