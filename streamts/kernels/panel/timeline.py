"""One key's events on their way into its journal, and what becomes of each."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

from streamts.kernels.panel import buckets, clock, journal, phase
from streamts.kernels.panel.journal import MAX_STRAYS, NEVER, NO_RULE, count_to, step_at
from streamts.kernels.panel.phase import MEMORY, position_of, width_of
from streamts.kernels.panel.watch import MUTES
from streamts.kernels.running import fill
from streamts.kernels.runtime.compiler import kernel, rare_kernel
from streamts.kernels.runtime.layout import (
    Array,
    Fixed,
    Index,
    Ints,
    Layout,
    Struct,
    Vector,
    scratch,
)

STATUSES = ("ok", "duplicate", "late", "held", "invalid", "revised")
OK, DUPLICATE, LATE, HELD, INVALID, REVISED = range(6)
# How an event is taken: as it comes; even if its step has closed; in place of all that its step
# has; or after one that took that place.
ADD, JOIN, REPLACE, REVISE = range(4)
LONGEST_CYCLE = 10_000
# The words of a panel's `progress`: the newest step of any key, and how many steps have gone by.
FRONT, ELAPSED = range(2)


class Rules(NamedTuple):
    width: int  # of a step, for times
    stride: int  # and for numbers
    lead: int | None  # how long before its position a step begins; None for the nearest step
    max_gap: int
    patience: int  # 0 is endless
    periods: Sequence[int]
    window: int
    history: int  # 0 for the timeline without its entries, as it is stored
    rule: int
    share: float  # of a percentile
    zero: bool  # whether a step with no event is zero, and not missing
    watched: bool


@functools.lru_cache(maxsize=64)
def layout(rules: Rules, n_features: int) -> Layout:
    cycle, slots = 1, rules.history and rules.history + rules.window + 1
    for period in sorted(rules.periods):
        if math.lcm(cycle, period) <= max(LONGEST_CYCLE, period):
            cycle = math.lcm(cycle, period)
    return Layout(
        "timeline",
        width=Fixed(rules.width),
        stride=Fixed(rules.stride),
        spans=Fixed(rules.lead is not None),
        lead=Fixed(rules.lead or 0),
        max_gap=Fixed(rules.max_gap),
        patience=Fixed(rules.patience),
        cycle=Fixed(cycle),
        longest=Fixed(max(rules.periods)),
        window=Fixed(rules.window),
        share=Fixed(rules.share),
        absent=Fixed(0.0 if rules.zero else math.nan),
        count=int,  # events accepted, up to MEMORY
        head=float,
        clock=float,
        until=float,
        offset=float,  # where steps are spans, it is set before the first event
        drift=float,  # how long after their steps events come
        phased=Index(2),  # whether the offset is final
        style=int,
        zone=int,  # the style of the first event, if the model's calendar follows it
        seen=int,  # the panel's elapsed steps at the last accepted event
        behind=Index(2),  # whether the last event was turned away or old, as in a replay
        votes=Array(2 if rules.rule == NO_RULE else MEMORY),  # the latest events' steps
        heard=Array(2 * rules.watched),  # how far alerts have been given: see `watch.report`
        mutes=Array(MUTES * rules.watched, 2),
        event=scratch(1 + n_features),
        **journal.fields(slots, rules.window, rules.rule, n_features),
    )


@kernel
def is_steady(line: Struct) -> bool:
    """Whether an event for the step after the head needs none of the care of `admit`."""
    if line.patience + line.window or not (line.phased and line.length > MAX_STRAYS + 1):
        return False
    return line.until <= line.head == line.clock and step_at(line, line.length - 1) == line.head


@kernel
def take_next(line: Struct, position: int, style: int, y: float, x: Vector) -> bool:
    """Take the usual event: the next step of a key that is steady."""
    if style != line.style or not is_steady(line):
        return False
    width, late_by = width_of(line, style), position - position_of(line, line.head + 1.0)
    if 2 * abs(late_by - int(line.drift)) >= width:
        return False
    journal.write(line, line.length, line.head + 1.0, y, x)
    move_on(line, line.length + 1, 1)
    phase.follow_drift(line, late_by, width)
    return True


@kernel
def move_on(line: Struct, length: int, steps: int) -> None:
    """A steady key has had an event for each of its next steps, and its journal is now so long."""
    head = line.head + steps
    line.votes[0], line.votes[1] = head, head - 1.0 if steps > 1 else line.votes[0]
    line.head = line.clock = head
    line.length, line.count, line.behind = length, min(line.count + steps, MEMORY), 0


@rare_kernel
def admit(line: Struct, progress: Ints, position: int, style: int, how: int) -> tuple[int, int]:
    """Put `line.event` in the journal. Return its status and its step's position."""
    is_other_kind = (style > 0) != (line.style > 0)
    has_expired = 0 < line.patience < progress[ELAPSED] - line.seen
    began_wrong = is_other_kind and line.count == 1 and (style > 0 or line.behind > 0)
    if line.count == 0 or has_expired or began_wrong:
        _restart(line, position, style)
    elif is_other_kind:
        line.behind = line.behind or line.count == 1
        return INVALID, position

    step = phase.place(line, position, style)
    at, i = position_of(line, step), count_to(line, step)
    is_new = i == 0 or step_at(line, i - 1) != step
    is_closed = line.spans and clock.is_closed(line, step, is_new)
    if step <= line.settled or (is_closed and how == ADD and buckets.counts_repeats(line.rule)):
        line.behind = 1
        return (DUPLICATE if step == line.head and not line.spans else LATE), at

    if is_new:
        journal.insert(line, i, step)
    else:
        i -= 1
    if line.spans:
        status = _gather(line, i, position - at, how, is_closed and not is_new)
    else:
        status = _write(line, i, how, is_new)
    head = line.head
    if not is_closed:
        clock.follow(line, step, is_new, status != DUPLICATE)
    line.behind = is_closed if line.spans else not is_new and step <= line.clock
    if status != DUPLICATE and step == line.head:
        line.style = style
    if status != OK:
        return status, at
    if i < line.strays or step - line.head > clock.longest_leap(line):
        return HELD, at
    _note_progress(line, progress, head, step)
    line.count = min(line.count + 1, MEMORY)
    if is_new and step == head + 1.0 and not line.spans:
        phase.follow_drift(line, position - at, width_of(line, style))
    return OK, at


@rare_kernel
def _restart(line: Struct, position: int, style: int) -> None:
    """Forget everything, and put the clock at an event."""
    journal.clear(line)
    line.count, line.style, line.until = 0, style, NEVER
    line.head = line.clock = phase.begin(line, position, style)
    fill(line.votes, line.head)
    fill(line.heard, NEVER)


@rare_kernel
def _write(line: Struct, i: int, how: int, is_new: bool) -> int:
    """The event is its step. What it leaves unknown stands, unless it is to replace the step."""
    words, event = line.entries[journal.slot(line, i)], line.event
    had_value, changed = words[1] == words[1], False
    for k in range(len(event)):
        is_known = event[k] == event[k]
        if event[k] != words[1 + k] and (is_known or (how != ADD and words[1 + k] == words[1 + k])):
            words[1 + k], changed = event[k], True
    if not (changed or is_new):
        return DUPLICATE
    journal.touch(line, words[journal.STEP])
    return REVISED if had_value else OK


@rare_kernel
def _gather(line: Struct, i: int, time: int, how: int, was_complete: bool) -> int:
    """Add the event to the buckets of its step. `time` is counted from the step's position."""
    step, own = step_at(line, i), line.entries[journal.slot(line, i), 1:]
    y = line.event[0]
    if how == REPLACE:
        journal.empty(line, i, int(step))
    elif was_complete and how == ADD and not buckets.would_change(own, line.rule, y, time):
        return DUPLICATE
    if line.rule == buckets.PERCENTILE and y == y:
        journal.add_to_sketch(line, i, y, clock.last_sure(line))
    for k in range(len(line.event)):
        rule = buckets.feature_rule(line.rule) if k else line.rule
        buckets.add(
            line.entries[journal.slot(line, i), 1 + k * line.words :], rule, line.event[k], time
        )
    journal.touch(line, step)
    return REVISED if how >= REPLACE or (was_complete and how == ADD) else OK


@kernel
def _note_progress(line: Struct, progress: Ints, head: float, step: int) -> None:
    # Only a key's own advance counts as time gone by, and not if it leaps so far that every
    # other key would expire at once. That is what a wrong clock looks like.
    if line.patience:
        if line.count and (step > progress[FRONT] or progress[ELAPSED] == 0):
            since = max(int(head), progress[FRONT]) if progress[ELAPSED] else int(head)
            if 0 < step - since <= line.patience:
                progress[ELAPSED] += step - since
                progress[FRONT] = step
        line.seen = progress[ELAPSED]
