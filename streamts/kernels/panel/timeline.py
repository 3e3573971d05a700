"""One key's place on the time grid, and which events to believe.

Learning cannot be undone, so only an event on the very next step is learned at once. Any other may
have a wrong time, and is left `waiting`.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

from streamts.kernels.panel import phase, steps, waiting
from streamts.kernels.panel.phase import MEMORY, MINUTE, position_of, width_of
from streamts.kernels.panel.steps import AFRESH, COPIES, WITHIN, last_closed
from streamts.kernels.panel.waiting import BELIEVED, DOUBTED, NO_STYLE, REPLACEABLE
from streamts.kernels.running import fill
from streamts.kernels.runtime.compiler import bulk_entry, entry, kernel, rare_kernel
from streamts.kernels.runtime.layout import (
    Fixed,
    Index,
    Ints,
    Layout,
    Matrix,
    Plan,
    Struct,
    Vector,
    scratch,
)
from streamts.kernels.runtime.structs import view

STATUSES = ("ok", "duplicate", "late", "held", "invalid")
OK, DUPLICATE, LATE, HELD, INVALID = range(5)
LONGEST_CYCLE = 10_000
REPLAY = 2  # late events in a row that show a replay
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
    rule: int
    zero: bool  # whether a step with no event is zero, and not missing


@functools.lru_cache(maxsize=64)
def layout(rules: Rules, n_features: int) -> Layout:
    cycle, size = 1, 1 + n_features + 2 * bool(rules.window)
    for period in sorted(rules.periods):
        if math.lcm(cycle, period) <= max(LONGEST_CYCLE, period):
            cycle = math.lcm(cycle, period)
    return Layout(
        "windowed_timeline" if rules.window else "timeline",
        width=Fixed(rules.width),
        stride=Fixed(rules.stride),
        spans=Fixed(rules.lead is not None),
        lead=Fixed(rules.lead or 0),
        max_gap=Fixed(rules.max_gap),
        patience=Fixed(rules.patience),
        cycle=Fixed(cycle),
        longest=Fixed(max(rules.periods)),
        count=int,  # events accepted, up to MEMORY
        step=float,
        offset=int,  # where steps are spans, it is set before the first event
        drift=float,  # how long after their steps events come
        pace=float,  # the usual time between events, where steps are spans
        style=int,
        zone=int,  # the style of the first event, if the model's calendar follows it
        seen=int,  # the panel's elapsed steps at the last accepted event
        behind=Index(REPLAY + 1),
        event=scratch(size),
        **waiting.fields(size),
        **steps.fields(rules.window, rules.rule, rules.zero, n_features),
    )


@kernel
def take_next(line: Struct, position: int, style: int, y: float) -> bool:
    """Move on a step if this is the usual event: a value for the next step, with nothing put by."""
    unsettled = line.holding + line.pending + line.trial + line.behind
    if unsettled + line.patience + line.window or line.count < 2:
        return False
    width = width_of(line, style)
    late_by = position - position_of(line, int(line.step) + 1)
    if style != line.style or y != y or 2 * abs(late_by - int(line.drift)) >= width:
        return False
    line.count = min(line.count + 1, MEMORY)
    line.step += 1.0
    phase.follow_drift(line, late_by, width)
    return True


@rare_kernel
def admit(line: Struct, progress: Ints, position: int, style: int) -> tuple[int, int]:
    """Judge `line.event`, and list what is due. Return its status and its step's position."""
    fill(line.notes, 0.0)
    fresh = line.count == 0 or 0 < line.patience < progress[ELAPSED] - line.seen
    own = line.offset  # where the event would have steps fall, if it has a say
    if fresh or line.count == 1:
        own = phase.offset_for(line, position, style, position % MINUTE == 0)
    if fresh:
        line.drift, line.trial = 0.0, 0
        waiting.release(line)
        _restart(line, own, phase.step_of(line, position, style, own), style)
    if line.count > 1 and (style > 0) != (line.style > 0):
        return INVALID, position

    step = phase.step_of(line, position, style, line.offset)
    unlikely = _is_unlikely(line, step, style, own)
    if line.holding and (unlikely or (line.count == 1 and step <= last_closed(line))):
        status, at = _follow_held(line, progress, position, style)
        if status != INVALID:
            return status, at
    if unlikely:
        return _hold(line, step, position, style, own)
    waiting.release(line)
    if _is_old(line, step):
        again = step == waiting.newest(line) and not line.spans
        return (DUPLICATE if again else LATE), position_of(line, step)
    if line.count == 1 and step > waiting.newest(line) and not line.window:
        phase.confirm_offset(line, waiting.newest(line), position, style)
        step = max(phase.step_of(line, position, style, line.offset), waiting.newest(line) + 1)
    _note_time(line, position - position_of(line, step))
    return _accept(line, progress, step, position, style), position_of(line, step)


@rare_kernel
def _is_unlikely(line: Struct, step: int, style: int, own: int) -> bool:
    """Whether a step is far ahead, leaps out of a replay, or goes against the events before."""
    newest, old, span = waiting.newest(line), step <= last_closed(line), max(line.window, 1)
    ahead = step - newest
    if ahead > _reach(line, newest - int(line.step)) or (style > 0) != (line.style > 0):
        return True
    if line.count == 1:  # that event may be the wrong one. 1970 is near today, counted in months.
        return (old and ahead < 0) or (ahead > MEMORY and own != line.offset)
    if old and waiting.comes_back(line, step):
        return True
    if line.behind == REPLAY:
        return not (old or step == line.step or -span < ahead <= 1)
    if line.pending == DOUBTED:
        return ahead > 1 and step > line.pending_step
    return line.behind > 0 and line.step + 1 < step <= newest - span


@rare_kernel
def _follow_held(line: Struct, progress: Ints, position: int, style: int) -> tuple[int, int]:
    """Take the held event and this one, if it follows closely enough. INVALID if it does not."""
    if (style > 0) != (line.held_style > 0):
        return INVALID, position
    held, step = int(line.held_step), phase.step_of(line, position, style, line.held_offset)
    at, gap = line.held_offset + step * width_of(line, style), held - waiting.newest(line)
    _note_time(line, position - at)
    if step == held and waiting.repeats(line, line.held_event, False):
        return (HELD if line.window else DUPLICATE), at
    if not -line.window < step - held <= _reach(line, gap):
        return INVALID, position
    alike = 0 < gap <= max(line.max_gap + 1, MEMORY * (step - held))
    if line.count == 1 and not (alike and (style > 0) == (line.style > 0)):
        waiting.note_move(line, held)
        _restart(line, line.held_offset, held, style)
    waiting.take_held(line)
    return _accept(line, progress, step, position, style), at


@rare_kernel
def _hold(line: Struct, step: int, position: int, style: int, offset: int) -> tuple[int, int]:
    is_late = waiting.newest(line) - line.max_gap - 1 <= step <= last_closed(line)
    step = phase.step_of(line, position, style, offset)
    at = offset + step * width_of(line, style)
    _note_time(line, position - at)
    line.holding, line.held_step, line.held_offset, line.held_style = 1, step, offset, style
    waiting.put_by(line, line.held_event, steps.HELD)
    return (LATE if is_late and (style > 0) == (line.style > 0) else HELD), at


@rare_kernel
def _is_old(line: Struct, step: int) -> bool:
    """Whether a step is closed. Also keep track of replays, which such steps show."""
    caught_up = line.behind == REPLAY and step == line.step
    if caught_up and line.pending == REPLACEABLE:  # it came in the middle of the replay
        waiting.drop_pending(line)
    if step > last_closed(line):
        return False
    ended = caught_up or (step == waiting.newest(line) and not line.spans)
    line.behind = 0 if ended else min(line.behind + 1, REPLAY)
    return True


@rare_kernel
def _accept(line: Struct, progress: Ints, step: int, position: int, style: int) -> int:
    """Take a likely event whose step is not closed, and let it judge the pending one."""
    y, newest, pending = line.event[0], waiting.newest(line), int(line.pending_step)
    replaying, line.behind = line.behind == REPLAY, 0
    again = line.pending and step == pending and (line.window or line.pending != DOUBTED)
    usurped = again and not line.window and y == y and waiting.came_early(line)
    if again and waiting.repeats(line, line.pending_event, usurped or line.pending == REPLACEABLE):
        return OK if line.window else DUPLICATE
    if line.window and not line.spans and steps.has_value(line, step):
        return DUPLICATE
    if step > pending or (step == pending and line.window):
        waiting.settle(line, step)
    elif line.pending and step <= pending - line.window:
        second = line.pending == DOUBTED and step > line.step
        if second or (not line.window and (step == pending or y != y)):
            waiting.drop_pending(line)
        else:
            line.pending = REPLACEABLE if step + 1 == pending and not line.window else DOUBTED

    _note_progress(line, progress, newest, step)
    line.count, line.style = min(line.count + 1, MEMORY), style
    sudden = line.spans and phase.breaks_pace(line, position)
    if step == newest + 1 and not line.spans:
        phase.follow_drift(line, position - position_of(line, step), width_of(line, style))
    unsure = step > line.step + (not (replaying or sudden)) or (y != y and not line.window)
    if unsure and not (line.pending or usurped):
        line.pending, line.pending_step = REPLACEABLE if replaying else BELIEVED, step
        waiting.put_by(line, line.pending_event, steps.PENDING)
    else:
        waiting.take(line, step, line.event, steps.CURRENT)
    return OK


@kernel
def _reach(line: Struct, gap: int) -> int:
    """How far ahead an event may be, after a `gap`. Some sources are always far apart."""
    return MEMORY * gap if gap > line.max_gap + 1 else line.max_gap + 1


@kernel
def _note_time(line: Struct, within: int) -> None:
    if line.window:
        line.event[WITHIN], line.event[COPIES] = within, 1.0


@kernel
def _note_progress(line: Struct, progress: Ints, newest: int, step: int) -> None:
    # Only a key's own advance counts as time gone by, and not if it leaps so far that every
    # other key would expire at once. That is what a wrong clock looks like.
    if line.patience:
        if line.count and (step > progress[FRONT] or progress[ELAPSED] == 0):
            since = max(newest, progress[FRONT]) if progress[ELAPSED] else newest
            if 0 < step - since <= line.patience:
                progress[ELAPSED] += step - since
                progress[FRONT] = step
        line.seen = progress[ELAPSED]


@rare_kernel
def _restart(line: Struct, offset: int, step: int, style: int) -> None:
    """Forget all but the held event, and make `step` the next."""
    line.count = line.behind = 0
    line.offset, line.step, line.style, line.drift = offset, step - 1, style, 0.0
    waiting.drop_pending(line)
    steps.reopen(line)
    line.notes[AFRESH] = 1.0


# Entries. A row begins with its timeline, so a timeline's plan opens any row.


@entry
def admit_one(
    plan: Plan, row: Vector, progress: Ints, position: int, style: int
) -> tuple[int, int, int, int]:
    """For models that are not compiled. The outcomes are those of `keyed.process_one`."""
    line = view(plan, row)
    status, at = admit(line, progress, position, style)
    return status, at, position_of(line, waiting.last_shown(line, 0, NO_STYLE)), line.style


@entry
def bring_one(plan: Plan, row: Vector, position: int, style: int) -> None:
    waiting.bring_to(view(plan, row), position, style)


@bulk_entry
def last_positions(
    plan: Plan, states: Matrix, rows: Ints, position: int, style: int, out: Ints
) -> None:
    for i in range(len(rows)):
        line = view(plan, states[rows[i]])
        out[i] = position_of(line, waiting.last_shown(line, position, style))
