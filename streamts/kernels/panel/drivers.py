"""Entries that need a timeline but no model. In a row, the timeline begins at the word `start`."""

from __future__ import annotations

import math

from streamts.kernels.panel import clock, journal, phase, timeline
from streamts.kernels.panel.clock import is_stale, last_before, last_closed, last_sure, must_settle
from streamts.kernels.panel.journal import NEVER, count_to, step_at
from streamts.kernels.panel.phase import MEMORY, position_of
from streamts.kernels.running import fill
from streamts.kernels.runtime.compiler import bulk_entry, entry
from streamts.kernels.runtime.layout import Ints, Matrix, Plan, Vector
from streamts.kernels.runtime.structs import view


@entry
def admit_one(
    plan: Plan, words: Vector, progress: Ints, position: int, style: int, how: int
) -> tuple[int, int]:
    """For models that are not compiled, as are the next three."""
    return timeline.admit(view(plan, words), progress, position, style, how)


@entry
def survey(
    plan: Plan, words: Vector, position: int, style: int
) -> tuple[float, float, int, bool, bool]:
    """`last_before` a time, `last_sure`, the first's position, `has_begun` and `is_stale`."""
    line = view(plan, words)
    last = last_before(line, position, style)
    stale = is_stale(line, last_closed(line))
    return last, last_sure(line), position_of(line, last), journal.has_begun(line, last), stale


@entry
def run_after(plan: Plan, words: Vector, done: float, last: float) -> tuple[int, float, bool]:
    """As `journal.next_run`, but say whether the run is an entry."""
    line = view(plan, words)
    i = journal.first_due(line, done)
    times, end, following = journal.next_run(line, i, done, last)
    return times, end, following > i


@entry
def settle_one(plan: Plan, words: Vector, taught: bool) -> float:
    """The step that the checkpoint has to learn up to, or NEVER. Call again once it is `taught`."""
    line = view(plan, words)
    if taught:
        journal.pop(line)
    return step_at(line, 0) if must_settle(line) else NEVER


@bulk_entry
def last_positions(
    plan: Plan, states: Matrix, start: int, rows: Ints, position: int, style: int, out: Ints
) -> None:
    for i in range(len(rows)):
        line = view(plan, states[rows[i]][start:])
        out[i] = position_of(line, last_before(line, position, style))


@bulk_entry
def advance(
    plan: Plan, states: Matrix, start: int, rows: Ints, position: int, style: int, moved: Ints
) -> None:
    """Close the steps before a time. Note the keys that move on, or may now raise an alert."""
    for i in range(len(rows)):
        line = view(plan, states[rows[i]][start:])
        if (style > 0) == (line.style > 0):
            last = phase.step_of(line, position, style) - 1.0
            if line.until - max(last, line.head) > line.max_gap:  # an earlier call was wrong
                clock.reopen(line)
            moved[i] = last > (last_sure(line) if len(line.heard) else last_closed(line))
            if last > last_sure(line):
                line.until = last


@bulk_entry
def end_at(plan: Plan, states: Matrix, start: int, rows: Ints, positions: Ints) -> None:
    """Give each key the time of its last row in a frame, if only a few rows lay far beyond it.

    Sorting put those last, as if they were the latest news.
    """
    for i in range(len(rows)):
        line = view(plan, states[rows[i]][start:])
        step = float(phase.step_of(line, positions[i], line.style))
        n = count_to(line, step)
        is_few = 0 < MEMORY * (line.length - n) <= line.length + line.n_settled
        if n and is_few and step_at(line, n) - step > MEMORY * journal.spacing(line, step):
            line.head = line.clock = step
            fill(line.votes, step)


@bulk_entry
def read_steps(
    plan: Plan, states: Matrix, start: int, rows: Ints, steps: Vector, found: Ints, out: Matrix
) -> None:
    """Each step's place in its key's journal, or -1, and its value and features."""
    for j in range(len(rows)):
        line = view(plan, states[rows[j]][start:])
        i = count_to(line, steps[j]) - 1
        found[j] = i if i >= line.strays and step_at(line, i) == steps[j] else -1
        if found[j] >= 0:
            journal.read(line, i)
        for k in range(out.shape[1]):
            out[j, k] = line.values[k] if found[j] >= 0 else math.nan
