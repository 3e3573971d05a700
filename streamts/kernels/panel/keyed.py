"""Many series as the rows of one matrix. A row is a watch, a compiled forecaster and a timeline.

The watch and the forecaster are the *live* copy. The other copies, which `journal` describes, lie
in `backups`. They have the shape of a row's beginning, so the same plan opens them.
"""

from __future__ import annotations

import functools
import math

import numpy as np

from streamts.kernels.calendar import when
from streamts.kernels.panel import clock, journal, timeline, watch
from streamts.kernels.panel.clock import last_closed, last_sure
from streamts.kernels.panel.journal import NEVER, STALE, step_at
from streamts.kernels.panel.phase import MEMORY, position_of, width_of
from streamts.kernels.panel.timeline import ADD, OK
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

LEARN, PROCESS, ANSWER, FORECAST, HUSH, SCORE = range(6)
CHECKPOINT, RECENT = range(2)  # the backups
RECENT_STEPS = 8  # how far the recent copy may fall behind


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
        watch=watcher,
        model=model,
        line=line,
        marks=Fixed(when.marks(model)),
        shares=Fixed(np.array(shares, float)),
        spare=scratch(watcher.size + model.size),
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
def _forecast(copy: Struct, begun: bool, xs: Matrix, forecasts: Vector, table: Matrix) -> None:
    if begun:
        _predict(copy, xs, forecasts, table)
    else:
        fill(forecasts, math.nan)
        for row in range(len(table)):
            fill(table[row], math.nan)


@kernel_with()
def _learn(copy: Struct, line: Struct, y: float, x: Vector, step: float, silent: bool) -> None:
    """Every step comes through here, with a value or without."""
    if len(copy.marks) and line.style:
        when.seek(copy.marks, state_of(copy.model), position_of(line, step))
    y = watch.observe(copy.watch, copy.model, y, x, step, silent, line.mutes)
    verbs.learn(copy.model, y, x)


@kernel_with()
def _teach(copy: Struct, line: Struct, done: float, last: float) -> float:
    """Teach a copy the steps after `done`, up to `last`. Return the last that it has learned."""
    if not journal.has_begun(line, last):
        return done
    i, values = journal.first_due(line, done), line.values
    while done < last:
        times, done, following = journal.next_run(line, i, done, last)
        silent = following == i and done == last and last <= line.until
        for back in range(times - 1, -1, -1):
            _learn(copy, line, values[0], values[1:], done - back, silent)
        i = following
    return done


@kernel_with()
def _copy(source: Vector, target: Vector, size: int) -> None:
    for k in range(size):
        target[k] = source[k]


@kernel
def _settle(plan: Plan, line: Struct, checkpoint: Vector) -> None:
    """Move the oldest entry from the journal to the checkpoint."""
    step = step_at(line, 0)
    if line.settled == NEVER:
        fill(checkpoint, 0.0)
    if step == line.settled + 1.0 and not line.spans:  # the usual case, by a shorter way
        words = line.entries[journal.slot(line, 0)]
        _learn(view(plan, checkpoint), line, words[1], words[2:], step, False)
    else:
        _teach(view(plan, checkpoint), line, line.settled, step)
    journal.pop(line)


@kernel_with()
def _catch_up(series: Struct, backups: Cube, row: int, last: float, keeps_recent: bool) -> None:
    """Make the live copy what the checkpoint would be, if it were taught up to `last`."""
    line, live, size = series.line, state_of(series), len(series.spare)
    if clock.is_stale(line, last):
        if len(backups) > RECENT and line.recent <= last:
            _copy(backups[RECENT, row], live, size)
            line.learned = line.recent
        else:
            if line.settled == NEVER:
                fill(live[:size], 0.0)
            else:
                _copy(backups[CHECKPOINT, row], live, size)
            line.learned, line.recent = line.settled, STALE
    if keeps_recent and len(backups) > RECENT:
        n = journal.count_to(line, min(last_sure(line), last - 1.0))
        mark = step_at(line, n - 1) if n > line.strays else NEVER
        is_due = line.recent == STALE or mark - line.recent >= RECENT_STEPS
        if is_due and line.learned <= mark and mark > NEVER:
            line.learned = line.recent = _teach(series, line, line.learned, mark)
            _copy(live, backups[RECENT, row], size)
    line.learned = _teach(series, line, line.learned, last)


@kernel
def _take(
    line: Struct, progress: Ints, position: int, style: int, y: float, x: Vector, how: int
) -> tuple[int, int]:
    """Put an event in the journal. Return its status and its step's position."""
    if timeline.take_next(line, position, style, y, x):
        return OK, position_of(line, line.head)
    line.event[0] = y
    for k in range(len(x)):
        line.event[1 + k] = x[k]
    return timeline.admit(line, progress, position, style, how)


@kernel
def _count_regular(line: Struct, order: Ints, rows: Ints, positions: Ints, styles: Ints) -> int:
    """How many events after the first of `order` are its key's next steps, exactly on time."""
    if not timeline.is_steady(line) or line.strays or line.drift != int(line.drift):
        return 0
    row, width = rows[order[0]], width_of(line, line.style)
    due = position_of(line, line.head) + int(line.drift)
    for n in range(1, len(order)):
        i = order[n]
        if rows[i] != row or positions[i] != due + n * width or styles[i] != line.style:
            return n - 1
    return len(order) - 1


@kernel_with()
def _take_regular(
    plan: Plan, line: Struct, checkpoint: Vector, order: Ints, ys: Vector, xs: Matrix
) -> None:
    """Do what `_take` and `_settle` would. Steps that would only pass through skip the journal."""
    surplus, head = line.length + len(order) - (len(line.entries) - 1), line.head
    n_passing = max(surplus - line.length, 0)
    for _ in range(surplus - n_passing):
        _settle(plan, line, checkpoint)
    for k in range(n_passing):
        prefetch(ys, order[min(k + 8, len(order) - 1)])
        _learn(view(plan, checkpoint), line, ys[order[k]], xs[order[k]], head + k + 1, False)
    if n_passing:
        line.settled, line.n_settled = head + n_passing, line.n_settled + n_passing
        line.learned = line.recent = STALE
    first = line.length - n_passing
    for k in range(n_passing, len(order)):
        journal.write(line, first + k, head + k + 1, ys[order[k]], xs[order[k]])
    timeline.move_on(line, first + len(order), len(order))


@kernel_with()
def _score(
    series: Struct, backups: Cube, row: int, forecasts: Vector, table: Matrix, xs: Matrix
) -> float:
    """The mean absolute error of the forecasts of the latest entries, each from the step before."""
    line, total, count = series.line, 0.0, 0
    end = journal.count_to(line, last_closed(line))
    for i in range(max(end - MEMORY, line.strays), end):
        _catch_up(series, backups, row, step_at(line, i) - 1.0, False)
        journal.read(line, i)
        for k in range(xs.shape[1]):
            xs[0, k] = line.values[1 + k]
        _forecast(series, line.learned > NEVER, xs, forecasts, table)
        error = abs(line.values[0] - forecasts[0])
        if error == error:
            total, count = total + error, count + 1
    line.learned = STALE if line.until > NEVER else line.learned  # its gaps were no silences
    return total / count if count else math.nan


@entry
def process_one(
    plan: Plan,
    states: Matrix,
    backups: Cube,
    progress: Ints,
    row: int,
    position: int,
    style: int,
    y: float,
) -> tuple[int, int, int, int]:
    """Take an event and answer, through the plan's scratch space.

    Return the event's status and position, and its key's last position and style.
    """
    series = view(plan, states[row])
    line = series.line
    status, at = _take(line, progress, position, style, y, series.x, ADD)
    if clock.must_settle(line):
        _settle(plan, line, backups[CHECKPOINT, row])
    _catch_up(series, backups, row, last_closed(line), True)
    _forecast(series, line.learned > NEVER, series.xs, series.forecasts, series.table)
    watch.report(series.watch, line.heard, last_sure(line), series.figures)
    return status, at, position_of(line, last_closed(line)), line.style


@bulk_entry
def run_many(
    plan: Plan,
    states: Matrix,
    backups: Cube,
    progress: Ints,
    mode: int,
    order: Ints,
    rows: Ints,
    positions: Ints,
    styles: Ints,
    ys: Vector,
    xs: Matrix,
    hows: Ints,
    futures: Cube,
    outcomes: Ints,
    forecasts: Matrix,
    tables: Cube,
    figures: Matrix,
) -> None:
    """Go through the events that `order` lists. One entry, as each is compiled by itself.

    LEARN counts each status in `outcomes`, and leaves the live copies behind. PROCESS gives each
    event the four `outcomes` and the answer of `process_one`. The other modes take no event. ANSWER
    answers, FORECAST forecasts from a time, HUSH catches up and lets alerts go unheard, and SCORE
    gives the recent error as the one forecast. A single item in `futures` serves every event.
    """
    j = 0
    while j < len(order):
        i, soon = order[j], order[min(j + 8, len(order) - 1)]
        j += 1
        prefetch(rows, soon)  # the values of a shuffled frame lie far apart
        prefetch(positions, soon)
        prefetch(styles, soon)
        prefetch(ys, soon)
        prefetch(xs, soon)
        row = rows[i]
        series = shown = view(plan, states[row])
        line, status, at = series.line, OK, 0
        if mode <= PROCESS:
            how = hows[i] if len(hows) else ADD
            status, at = _take(line, progress, positions[i], styles[i], ys[i], xs[i], how)
            if clock.must_settle(line):
                _settle(plan, line, backups[CHECKPOINT, row])
        if mode == LEARN:
            n = _count_regular(line, order[j - 1 :], rows, positions, styles)
            if n:
                _take_regular(plan, line, backups[CHECKPOINT, row], order[j : j + n], ys, xs)
            outcomes[status] += 1
            outcomes[OK] += n
            j += n
            continue
        if mode == SCORE:
            forecasts[i, 0] = _score(series, backups, row, forecasts[i], tables[i], futures[i])
            continue
        last = last_closed(line)
        _catch_up(series, backups, row, last, mode <= ANSWER)
        if mode == HUSH:
            watch.report(series.watch, line.heard, last, series.figures)
            continue
        done = line.learned
        if mode != FORECAST:
            watch.report(series.watch, line.heard, last_sure(line), figures[i])
        elif clock.last_before(line, positions[i], styles[i]) > last:
            last = clock.last_before(line, positions[i], styles[i])
            _copy(state_of(series), series.spare, len(series.spare))
            shown = view(plan, series.spare)
            done = _teach(shown, line, done, last)
        _forecast(shown, done > NEVER, futures[min(i, len(futures) - 1)], forecasts[i], tables[i])
        outcomes[4 * i + 2], outcomes[4 * i + 3] = position_of(line, last), line.style
        outcomes[4 * i] = status
        outcomes[4 * i + 1] = at if mode == PROCESS else position_of(line, last)
