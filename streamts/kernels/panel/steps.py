"""Turns the events that a key has accepted into the steps that its model is due to learn.

`line.step` is the newest step that has an event. With a `window`, that many steps up to it stay
open and gather their events in buckets. Without one, an event is its step.

An *event* is a vector: its value, its features and, with a window, its time within the step and
how many copies of it came. Each row of `line.due` is a run of equal steps: how many, the number of
the last, their source, their value, and their features.
"""

from __future__ import annotations

import math
from typing import Any

from streamts.kernels.panel import buckets
from streamts.kernels.panel.buckets import RATE
from streamts.kernels.running import fill
from streamts.kernels.runtime.compiler import generic, kernel, kernel_with, rare_kernel
from streamts.kernels.runtime.layout import Array, Fixed, Struct, Vector, scratch

WITHIN, COPIES = -2, -1  # the last words of an event
TIMES, LAST, SOURCE, Y, X = range(5)  # the words of a run
GAP, SILENCE, BUCKET, CURRENT, PENDING, HELD = range(6)  # sources. A silence is a gap so far.
N_DUE, AFRESH, KEPT = range(3)  # notes: KEPT is PENDING or HELD if the current event was put by
# Marks: how many steps are open, whether any has closed, the latest time within the newest, and
# a counter's last reading and its step.
N_OPEN, STARTED, NEWEST, READING, READ_AT = range(5)


def fields(window: int, rule: int, zero: bool, n_features: int) -> dict[str, Any]:
    """A timeline's fields for this module. They take no room without a window."""
    return {
        "window": Fixed(window),
        "rule": Fixed(rule),
        "absent": Fixed(0.0 if zero else math.nan),
        "marks": Array(5 if window else 0),
        "filled": Array(window),  # whether each open step has had an event
        "buckets": Array(window, 1 + n_features, buckets.words(rule)),
        "due": scratch(2 * window + 10, X + n_features),
        "notes": scratch(3),
    }


@kernel
def last_closed(line: Struct) -> int:
    return int(line.step - line.marks[N_OPEN]) if line.window else int(line.step)


@kernel
def has_closed(line: Struct) -> bool:
    return line.window == 0 or line.marks[STARTED] > 0.0


@kernel
def has_value(line: Struct, step: int) -> bool:
    return step <= line.step and line.buckets[step % line.window, 0, buckets.SIZE] > 0.0


@generic
def put(line: Struct, step: int, event: Vector, source: int) -> None:
    """Give an event to its step, which is not closed."""


@generic
def close(line: Struct, last: int, source: int) -> None:
    """Make every step up to `last` due. `source` is that of the empty ones at the end."""


@generic
def reopen(line: Struct) -> None:
    """Forget every event. The window ends at the step after `line.step`."""


@rare_kernel
def go_back(line: Struct, last: int) -> None:
    """Make an earlier step the last. Missing steps bring the model's seasons round to it."""
    _new_run(line, (last - last_closed(line)) % line.cycle, last, GAP)
    line.step = last
    if line.window:
        started = line.marks[STARTED]
        reopen(line)
        line.marks[N_OPEN], line.marks[STARTED] = 0.0, started


@put.register("timeline")
@rare_kernel
def _put_alone(line: Struct, step: int, event: Vector, source: int) -> None:
    _skip(line, int(line.step), step - 1, GAP)
    run = line.due[_new_run(line, 1, step, source)]
    for k in range(len(event)):
        run[Y + k] = event[k]
    line.step = step


@close.register("timeline")
def _close_gap(line: Struct, last: int, source: int) -> None:
    _skip(line, int(line.step), last, source)
    line.step = max(line.step, last)


@reopen.register("timeline")
def _reopen_nothing(line: Struct) -> None:
    pass


@put.register("windowed_timeline")
@kernel_with()
def _gather(line: Struct, step: int, event: Vector, source: int) -> None:
    _close_window(line, step - line.window, GAP)
    slot, marks = step % line.window, line.marks
    if step > line.step or (step == line.step and event[WITHIN] > marks[NEWEST]):
        marks[N_OPEN] += step - line.step
        line.step, marks[NEWEST] = step, event[WITHIN]
    line.filled[slot] = 1.0
    for k in range(line.buckets.shape[1]):
        rule = buckets.feature_rule(line.rule) if k else line.rule
        buckets.add(line.buckets[slot, k], rule, event[k], event[WITHIN], event[COPIES])


@close.register("windowed_timeline")
@rare_kernel
def _close_window(line: Struct, last: int, source: int) -> None:
    done = last_closed(line)
    if last <= done:
        return
    for step in range(done + 1, min(last, int(line.step)) + 1):
        if line.filled[step % line.window]:
            _skip(line, done, step - 1, GAP)
            _empty(line, step)
            done = step
    _skip(line, done, last, source)
    line.step = max(line.step, last)
    line.marks[N_OPEN] = line.step - last


@reopen.register("windowed_timeline")
def _reopen_window(line: Struct) -> None:
    for slot in range(line.window):
        _clear(line, slot)
    fill(line.marks, 0.0)
    line.marks[N_OPEN], line.marks[READING] = line.window - 1, math.nan


@kernel
def _empty(line: Struct, step: int) -> None:
    slot, marks, run = step % line.window, line.marks, line.due[_new_run(line, 1, step, BUCKET)]
    bucket = line.buckets[slot, 0]
    run[Y] = buckets.value_of(bucket, line.rule)
    if line.rule == RATE and run[Y] == run[Y]:
        before = marks[READING]
        marks[READING], run[Y] = run[Y], buckets.increase(bucket, before)
        if before == before and line.absent != 0.0:  # the missing steps had their share of it
            run[Y] /= step - marks[READ_AT]
        marks[READ_AT] = step
    for k in range(1, line.buckets.shape[1]):
        run[Y + k] = buckets.value_of(line.buckets[slot, k], buckets.feature_rule(line.rule))
    _clear(line, slot)
    marks[STARTED] = 1.0


@kernel
def _clear(line: Struct, slot: int) -> None:
    line.filled[slot] = 0.0
    for k in range(line.buckets.shape[1]):
        fill(line.buckets[slot, k], 0.0)


@rare_kernel
def _skip(line: Struct, done: int, last: int, source: int) -> None:
    """Steps with no event. A long gap gives way to a shorter one with the seasons in phase."""
    gap = last - done
    if gap > line.max_gap:
        short = line.max_gap + (gap - line.max_gap) % line.longest
        gap = short + (gap - short) % line.cycle
    if gap > 0 and has_closed(line):
        line.due[_new_run(line, gap, last, source), Y] = line.absent


@kernel
def _new_run(line: Struct, times: int, last: int, source: int) -> int:
    run = line.due[int(line.notes[N_DUE])]
    line.notes[N_DUE] += 1.0
    fill(run, math.nan)
    run[TIMES], run[LAST], run[SOURCE] = times, last, source
    return int(line.notes[N_DUE]) - 1
