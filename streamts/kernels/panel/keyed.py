"""Many series as the rows of one matrix. A row is a timeline and a compiled forecaster."""

from __future__ import annotations

import functools
import math

import numpy as np

from streamts.kernels.panel import timeline
from streamts.kernels.running import fill
from streamts.kernels.runtime import verbs
from streamts.kernels.runtime.compiler import bulk_entry, entry, generic, kernel, kernel_with
from streamts.kernels.runtime.layout import (
    Array,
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
def layout(line: Layout, model: Layout, n_features: int, horizon: int, n_bounds: int) -> Layout:
    return Layout(
        "banded_series" if n_bounds else "series",
        line=line,
        held_y=float,
        held_x=Array(n_features),
        model=model,
        unknown=Fixed(np.full(n_features, math.nan)),
        # One event's input and output. Each array passed as an argument would slow the call.
        x=scratch(n_features),
        xs=scratch(horizon, n_features),
        forecasts=scratch(horizon),
        bounds=scratch(horizon, n_bounds),
    )


@generic
def report(series: Struct, xs: Matrix, forecasts: Vector, bounds: Matrix) -> None:
    """Fill `forecasts`, and `bounds` if the model has any."""


@report.register("series")
def _report(series: Struct, xs: Matrix, forecasts: Vector, bounds: Matrix) -> None:
    verbs.forecast(series.model, xs, forecasts)


@report.register("banded_series")
def _report_banded(series: Struct, xs: Matrix, forecasts: Vector, bounds: Matrix) -> None:
    verbs.forecast(series.model, xs, forecasts)
    verbs.bands(series.model, forecasts, bounds)


@kernel_with()
def _forecast(series: Struct, xs: Matrix, forecasts: Vector, bounds: Matrix) -> None:
    report(series, xs, forecasts, bounds)


@kernel_with()
def _learn(series: Struct, y: float, x: Vector, times: int) -> None:
    for _ in range(times):
        verbs.learn(series.model, y, x)


@kernel
def _take(
    series: Struct, progress: Ints, position: int, style: int, y: float, x: Vector
) -> tuple[int, int]:
    """Learn an event if it is news. Return its status and its step's position."""
    was_holding = series.line.holding
    status, at, afresh, before_held, gap = timeline.admit(series.line, progress, position, style)
    if afresh:
        fill(state_of(series.model), 0.0)
    if before_held >= 0:
        _learn(series, math.nan, series.unknown, before_held)
        _learn(series, series.held_y, series.held_x, 1)
    if gap:
        _learn(series, math.nan, series.unknown, gap)
    if status == timeline.OK:
        _learn(series, y, x, 1)

    if status == timeline.HELD:
        series.held_y = y
        for k in range(len(x)):
            series.held_x[k] = x[k]
    elif was_holding and not series.line.holding:
        series.held_y = 0.0
        fill(series.held_x, 0.0)
    return status, at


@entry
def process_one(
    plan: Plan, states: Matrix, progress: Ints, row: int, position: int, style: int, y: float
) -> tuple[int, int]:
    """Take an event and forecast, through the plan's `x`, `xs`, `forecasts` and `bounds`."""
    series = view(plan, states[row])
    outcome = _take(series, progress, position, style, y, series.x)
    _forecast(series, series.xs, series.forecasts, series.bounds)
    return outcome


@bulk_entry
def learn_many(
    plan: Plan,
    states: Matrix,
    progress: Ints,
    order: Ints,
    rows: Ints,
    positions: Ints,
    styles: Ints,
    ys: Vector,
    table: Matrix,
    counts: Ints,
) -> None:
    """Take the events that `order` lists, and count each status."""
    for i in order:
        series = view(plan, states[rows[i]])
        counts[_take(series, progress, positions[i], styles[i], ys[i], table[i])[0]] += 1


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
    table: Matrix,
    futures: Cube,
    outcomes: Ints,
    forecasts: Matrix,
    bounds: Cube,
) -> None:
    """As `learn_many`, with each event's result. A single item in `futures` serves every event.

    An event has four `outcomes`: its status and position, and its key's last position and style.
    """
    for i in order:
        series = view(plan, states[rows[i]])
        status, at = _take(series, progress, positions[i], styles[i], ys[i], table[i])
        outcomes[4 * i], outcomes[4 * i + 1] = status, at
        outcomes[4 * i + 2] = timeline.last_position(series.line)
        outcomes[4 * i + 3] = series.line.style
        _forecast(series, futures[min(i, len(futures) - 1)], forecasts[i], bounds[i])


@bulk_entry
def forecast_many(
    plan: Plan,
    states: Matrix,
    order: Ints,
    rows: Ints,
    futures: Cube,
    forecasts: Matrix,
    bounds: Cube,
) -> None:
    for i in order:
        future = futures[min(i, len(futures) - 1)]
        _forecast(view(plan, states[rows[i]]), future, forecasts[i], bounds[i])
