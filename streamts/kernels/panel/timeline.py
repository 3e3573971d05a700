"""One key's place on the time grid: which step an event belongs to, and whether to believe it.

A *position* is a time on an axis where steps are equally wide. Step `n` lies at
`offset + n * width`. A *style* says how the time was written. Style 0 is a plain number, and all
others are times.

Learning cannot be undone, so only an event on the very next step is learned at once. Any other may
have a wrong time, and is put by until the key's following event speaks for it or against it:

- An event after a gap is *pending*, and so is a null, which a value may replace. Forecasts come
  from a copy that has learned it. An earlier event puts it in doubt, and a second drops it.
- An event that is unlikely in itself is *held*, and has no effect unless the very next one follows
  it. That is one too far ahead, one that leaps out of a replay, or one before a key's only event.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

from streamts.kernels.panel import steps
from streamts.kernels.panel.steps import AFRESH, COPIES, KEPT, WITHIN, last_closed
from streamts.kernels.running import clip, fill
from streamts.kernels.runtime.compiler import bulk_entry, entry, kernel, rare_kernel
from streamts.kernels.runtime.layout import (
    Array,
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
DOUBTED, REPLACEABLE, BELIEVED = 1, 2, 3  # a pending event. The last two show in forecasts.
MINUTE = 60_000_000
QUARTER_HOUR, HOUR = 15 * MINUTE, 60 * MINUTE
LONGEST_CYCLE = 10_000
MEMORY = 16  # events over which the drift is averaged; also the ratio within which gaps are alike
REPLAY = 2  # late events in a row that show a replay
NO_STYLE = -1  # in place of a time, for the step after each key's last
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
        style=int,
        seen=int,  # the panel's elapsed steps at the last accepted event
        behind=Index(REPLAY + 1),
        pending=Index(BELIEVED + 1),
        pending_step=float,
        pending_event=Array(size),
        holding=Index(2),
        held_step=float,
        held_offset=int,
        held_style=int,
        held_event=Array(size),
        event=scratch(size),
        **steps.fields(rules.window, rules.rule, rules.zero, n_features),
    )


# Where steps fall


@kernel
def width_of(line: Struct, style: int) -> int:
    return line.width if style else line.stride


@kernel
def position_of(line: Struct, step: int) -> int:
    return line.offset + step * width_of(line, line.style)


@kernel
def _nearest(position: int, width: int) -> int:
    return (position + width // 2) // width


@rare_kernel
def _step_of(line: Struct, position: int, style: int, offset: int) -> int:
    if line.spans:
        return (position - offset + (line.lead if style else 0)) // width_of(line, style)
    drift = int(line.drift) if offset == line.offset and (style > 0) == (line.style > 0) else 0
    return _nearest(position - offset - drift, width_of(line, style))


@rare_kernel
def _offset_for(line: Struct, position: int, style: int, exact: bool) -> int:
    """Where steps fall, judging by one event, which may be known to be `exact`."""
    width = width_of(line, style)
    if line.spans:
        return line.offset if style else 0
    if style == 0:
        return position % width
    unit = HOUR if width % HOUR == 0 else width
    quarter = _nearest(position, QUARTER_HOUR) * QUARTER_HOUR
    if abs(position - quarter) <= min(MINUTE, unit // 10):  # meant to be there
        return quarter % width
    if exact:
        return position % width
    past = position % unit
    if 2 * unit < 5 * past < 3 * unit:
        return (position - past + unit // 2) % width
    return _nearest(position, unit) * unit % width


@kernel
def _confirm_offset(line: Struct, position: int, style: int) -> None:
    """A key's second event shows whether its first was exact."""
    width, newest = width_of(line, style), _newest(line)
    first = position_of(line, newest) + int(line.drift)
    line.offset = _offset_for(line, first, style, (position - first) % width == 0)
    step = _nearest(first - line.offset, width)
    line.step += step - newest
    line.pending_step += (step - newest) * (line.pending > 0)
    line.drift = first - position_of(line, step)


@kernel
def _follow_drift(line: Struct, late_by: int, width: int) -> None:
    if late_by != line.drift:
        line.drift = clip(line.drift + (late_by - line.drift) / line.count, -width / 2, width / 2)


# What forecasts show


@kernel
def shows_pending(line: Struct) -> bool:
    return line.pending > DOUBTED


@kernel
def _newest(line: Struct) -> int:
    return int(line.pending_step if shows_pending(line) else line.step)


@kernel
def last_shown(line: Struct, position: int, style: int) -> int:
    """The step that forecasts follow, after `bring_to` with the same time."""
    if style != NO_STYLE and (style > 0) == (line.style > 0):
        return max(last_closed(line), _step_of(line, position, style, line.offset) - 1)
    pending = int(line.pending_step) - line.window
    return max(last_closed(line), pending) if shows_pending(line) else last_closed(line)


@rare_kernel
def bring_to(line: Struct, position: int, style: int) -> None:
    """Close every step before a time or, with NO_STYLE, take the pending event for good."""
    fill(line.notes, 0.0)
    if style == NO_STYLE or (style > 0) != (line.style > 0):
        if shows_pending(line):
            _settle(line, int(line.pending_step))
        return
    last = last_shown(line, position, style)
    on_grid = (line.held_style > 0) == (style > 0) and line.held_offset == line.offset
    if line.holding and on_grid and _newest(line) < line.held_step <= last:
        _take_held(line)
    if line.pending == DOUBTED and line.pending_step <= last:
        _drop_pending(line)
    _settle(line, last)
    if last > last_closed(line):
        line.count = max(line.count, 2)  # too late to start again
        steps.close(line, last, steps.SILENCE)


# Judging events


@kernel
def take_next(line: Struct, position: int, style: int, y: float) -> bool:
    """Move on a step if this is the usual event: a value for the next step, with nothing put by."""
    if line.holding + line.pending + line.behind + line.patience + line.window or line.count < 2:
        return False
    width = width_of(line, style)
    late_by = position - position_of(line, int(line.step) + 1)
    if style != line.style or y != y or 2 * abs(late_by - int(line.drift)) >= width:
        return False
    line.count = min(line.count + 1, MEMORY)
    line.step += 1.0
    _follow_drift(line, late_by, width)
    return True


@rare_kernel
def admit(line: Struct, progress: Ints, position: int, style: int) -> tuple[int, int]:
    """Judge `line.event`, and list what is due. Return its status and its step's position."""
    fill(line.notes, 0.0)
    width, own = width_of(line, style), 0
    fresh = line.count == 0 or 0 < line.patience < progress[ELAPSED] - line.seen
    if fresh or line.count == 1:
        own = _offset_for(line, position, style, position % MINUTE == 0)
    if fresh:
        line.drift = 0.0
        _release(line)
        _restart(line, own, _step_of(line, position, style, own), style)
    alone, newest = line.count == 1, _newest(line)
    mixed = (style > 0) != (line.style > 0)
    if mixed and not alone:
        return INVALID, position

    step = _step_of(line, position, style, line.offset)
    old, ahead, span = step <= last_closed(line), step - newest, max(line.window, 1)
    if alone:  # its only event may be the wrong one. 1970 is near today, counted in months.
        unlikely = mixed or (old and ahead < 0) or (ahead > MEMORY and own != line.offset)
    elif line.behind == REPLAY:
        unlikely = not (old or step == line.step or -span < ahead <= 1)
    elif line.pending == DOUBTED:
        unlikely = ahead > 1 and step > line.pending_step
    else:
        unlikely = line.behind > 0 and line.step + 1 < step <= newest - span
    unlikely = unlikely or ahead > _reach(line, newest - int(line.step))

    if line.holding and (unlikely or (alone and old)) and (style > 0) == (line.held_style > 0):
        own_step = _step_of(line, position, style, line.held_offset)
        at, gap = line.held_offset + own_step * width, int(line.held_step) - newest
        _note_time(line, position - at)
        ahead_of_held = own_step - int(line.held_step)
        if ahead_of_held == 0 and _repeats(line, line.held_event):
            return (HELD if line.window else DUPLICATE), at
        if ahead_of_held > -line.window and ahead_of_held <= _reach(line, gap):
            alike = 0 < gap <= max(line.max_gap + 1, MEMORY * ahead_of_held)
            if alone and not (alike and (line.held_style > 0) == (line.style > 0)):
                _restart(line, line.held_offset, int(line.held_step), style)
            _take_held(line)
            return _accept(line, progress, own_step, position, style), at
    if unlikely:
        offset = own if alone else line.offset
        step = _step_of(line, position, style, offset)
        _note_time(line, position - offset - step * width)
        line.holding, line.held_step, line.held_offset, line.held_style = 1, step, offset, style
        _put_by(line, line.held_event, steps.HELD)
        is_late = old and not mixed and -ahead <= line.max_gap + 1
        return (LATE if is_late else HELD), offset + step * width

    _release(line)
    caught_up = line.behind == REPLAY and step == line.step
    if caught_up and line.pending == REPLACEABLE:  # it came in the middle of the replay
        _drop_pending(line)
    if old:
        again = step == _newest(line) and not line.spans
        line.behind = 0 if again or caught_up else min(line.behind + 1, REPLAY)
        return (DUPLICATE if again else LATE), line.offset + step * width
    if alone and ahead > 0 and not line.window:
        _confirm_offset(line, position, style)
        step = max(_step_of(line, position, style, line.offset), _newest(line) + 1)
    _note_time(line, position - line.offset - step * width)
    return _accept(line, progress, step, position, style), line.offset + step * width


@rare_kernel
def _accept(line: Struct, progress: Ints, step: int, position: int, style: int) -> int:
    """Take a likely event whose step is not closed, and let it judge the pending one."""
    y, newest, pending = line.event[0], _newest(line), int(line.pending_step)
    replaying, line.behind = line.behind == REPLAY, 0
    if line.pending and step == pending and _repeats(line, line.pending_event):
        return OK if line.window else DUPLICATE
    if line.window and not line.spans and steps.has_value(line, step):
        return DUPLICATE
    if step > pending or (step == pending and line.window):
        _settle(line, step)
    elif line.pending and step <= pending - line.window:
        second = line.pending == DOUBTED and step > line.step
        if second or (not line.window and (step == pending or y != y)):
            _drop_pending(line)
        else:
            line.pending = REPLACEABLE if step + 1 == pending and not line.window else DOUBTED

    _note_progress(line, progress, newest, step)
    line.count, line.style = min(line.count + 1, MEMORY), style
    if step == newest + 1 and not line.spans:
        _follow_drift(line, position - position_of(line, step), width_of(line, style))
    unsure = step > line.step + (not replaying) or (y != y and not line.window)
    if unsure and not line.pending:
        line.pending, line.pending_step = REPLACEABLE if replaying else BELIEVED, step
        _put_by(line, line.pending_event, steps.PENDING)
    else:
        steps.put(line, step, line.event, steps.CURRENT)
    return OK


@rare_kernel
def _repeats(line: Struct, kept: Vector) -> bool:
    """Whether the event adds nothing to one that was put by on the same step, but for a copy."""
    y, known = line.event[0], kept[0] == kept[0]
    if line.window:
        same = True
        for k in range(len(kept) - 1):
            same &= kept[k] == line.event[k] or (
                kept[k] != kept[k] and line.event[k] != line.event[k]
            )
        kept[COPIES] += same
        return same
    if line.pending == DOUBTED and not line.holding:
        return False
    return y == kept[0] or (known and line.pending != REPLACEABLE) or (y != y and not known)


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


@kernel
def _put_by(line: Struct, kept: Vector, source: int) -> None:
    for k in range(len(kept)):
        kept[k] = line.event[k]
    line.notes[KEPT] = source


@rare_kernel
def _restart(line: Struct, offset: int, step: int, style: int) -> None:
    """Forget all but the held event, and make `step` the next."""
    line.count = line.behind = 0
    line.offset, line.step, line.style, line.drift = offset, step - 1, style, 0.0
    _drop_pending(line)
    steps.reopen(line)
    line.notes[AFRESH] = 1.0


@rare_kernel
def _settle(line: Struct, last: int) -> None:
    """Take the pending event for good, unless it is after `last`."""
    if line.pending and line.pending_step <= last:
        steps.put(line, int(line.pending_step), line.pending_event, steps.PENDING)
        _drop_pending(line)


@rare_kernel
def _take_held(line: Struct) -> None:
    step = int(line.held_step)
    _settle(line, step - (line.window == 0))
    _drop_pending(line)
    if line.offset != line.held_offset:
        line.offset, line.drift = line.held_offset, 0.0
    steps.put(line, step, line.held_event, steps.HELD)
    line.count, line.behind = min(line.count + 1, MEMORY), 0
    _release(line)


@kernel
def _drop_pending(line: Struct) -> None:
    line.pending, line.pending_step = 0, 0.0
    fill(line.pending_event, 0.0)


@kernel
def _release(line: Struct) -> None:
    line.holding = line.held_offset = line.held_style = 0
    line.held_step = 0.0
    fill(line.held_event, 0.0)


# Entries. A row begins with its timeline, so a timeline's plan opens any row.


@entry
def admit_one(
    plan: Plan, row: Vector, progress: Ints, position: int, style: int
) -> tuple[int, int, int, int]:
    """For models that are not compiled. The outcomes are those of `keyed.process_one`."""
    line = view(plan, row)
    status, at = admit(line, progress, position, style)
    return status, at, position_of(line, last_shown(line, 0, NO_STYLE)), line.style


@entry
def bring_one(plan: Plan, row: Vector, position: int, style: int) -> None:
    bring_to(view(plan, row), position, style)


@bulk_entry
def last_positions(
    plan: Plan, states: Matrix, rows: Ints, position: int, style: int, out: Ints
) -> None:
    for i in range(len(rows)):
        line = view(plan, states[rows[i]])
        out[i] = position_of(line, last_shown(line, position, style))
