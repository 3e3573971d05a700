"""One key's place on the time grid: which step an event belongs to, and whether it is news.

A *position* is a time on an axis where steps are equally wide. Step `n` lies at
`offset + n * width`, and a key's first event sets its offset. A *style* says how the time was
written. Style 0 is a plain number, and all others are times.

An event too far ahead may have a wrong clock, so it is held until the key's next event follows it.
A key with a single event may have had the wrong clock itself: it starts again in either direction.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from streamts.kernels.runtime.compiler import entry, kernel, kernel_with
from streamts.kernels.runtime.layout import Fixed, Index, Ints, Layout, Matrix, Plan, Struct
from streamts.kernels.runtime.structs import state_of, view

STATUSES = ("ok", "duplicate", "late", "held", "invalid")
OK, DUPLICATE, LATE, HELD, INVALID = range(5)
MINUTE = 60_000_000
QUARTER_HOUR, HOUR = 15 * MINUTE, 60 * MINUTE
LONGEST_CYCLE = 10_000
STRAY = 12  # a first event more steps than this before the second has no say in where steps fall
# The words of a panel's `progress`: the newest step of any key, and how many steps have gone by.
FRONT, ELAPSED = range(2)


@functools.lru_cache(maxsize=64)
def layout(width: int, stride: int, max_gap: int, patience: int, periods: Sequence[int]) -> Layout:
    """Steps are `width` apart for times, and `stride` for numbers. 0 is endless `patience`."""
    cycle = 1
    for period in sorted(periods):
        if math.lcm(cycle, period) <= max(LONGEST_CYCLE, period):
            cycle = math.lcm(cycle, period)
    return Layout(
        "timeline",
        width=Fixed(width),
        stride=Fixed(stride),
        max_gap=Fixed(max_gap),
        patience=Fixed(patience),
        cycle=Fixed(cycle),
        longest=Fixed(max(periods)),
        count=int,  # events accepted
        step=float,
        offset=int,
        style=int,
        seen=int,  # the panel's elapsed steps at the last accepted event
        holding=Index(2),
        held_step=float,
        held_offset=int,
        held_style=int,
    )


@kernel
def width_of(line: Struct, style: int) -> int:
    return line.width if style else line.stride


@kernel
def last_position(line: Struct) -> int:
    return line.offset + int(line.step) * width_of(line, line.style)


@kernel
def nearest(position: int, offset: int, width: int) -> int:
    return (position - offset + width // 2) // width


@kernel_with()
def offset_for(line: Struct, position: int, style: int) -> int:
    """Where steps fall, judging by one event."""
    width = width_of(line, style)
    if style == 0:
        return position % width
    unit = HOUR if width % HOUR == 0 else width
    quarter = nearest(position, 0, QUARTER_HOUR) * QUARTER_HOUR
    if abs(position - quarter) <= min(MINUTE, unit // 10):  # meant to be there
        return quarter % width
    past = position % unit
    if 2 * unit < 5 * past < 3 * unit:  # jitter would send such events now up, now down
        return (position - past + unit // 2) % width
    return nearest(position, 0, unit) * unit % width


@kernel
def _steps_to_fill(line: Struct, gap: int) -> int:
    """A shorter gap that leaves the seasons in the same phase."""
    short = line.max_gap + (gap - line.max_gap) % line.longest
    return short + (gap - short) % line.cycle


@kernel
def _release(line: Struct) -> None:
    line.holding = line.held_offset = line.held_style = 0
    line.held_step = 0.0


@kernel
def _accept(line: Struct, progress: Ints, step: int, style: int) -> None:
    if line.patience:
        # Only a key's own advance counts as time gone by, and not if it leaps so far that every
        # other key would expire at once. That is what a wrong clock looks like.
        if line.count and (step > progress[FRONT] or progress[ELAPSED] == 0):
            since = max(int(line.step), progress[FRONT]) if progress[ELAPSED] else int(line.step)
            if step - since <= line.patience:
                progress[ELAPSED] += step - since
                progress[FRONT] = step
        line.seen = progress[ELAPSED]
    line.count += 1
    line.step, line.style = step, style


@kernel
def admit(
    line: Struct, progress: Ints, position: int, style: int
) -> tuple[int, int, bool, int, int]:
    """Judge an event, and move the timeline on if it is accepted.

    Return its status, its step's position, and what the model must do before it learns the event:
    whether to start afresh; how many missing steps come before the held event, or -1 to leave that
    out; and how many come after.
    """
    if line.count and not line.holding and not line.patience and style == line.style:
        width = width_of(line, style)
        expected = last_position(line) + width
        if 2 * abs(position - expected) < width:
            line.count += 1
            line.step += 1.0
            return OK, expected, False, -1, 0
    return _admit_any(line, progress, position, style)


@kernel_with()
def _admit_any(
    line: Struct, progress: Ints, position: int, style: int
) -> tuple[int, int, bool, int, int]:
    width, reach = width_of(line, style), line.max_gap + 1
    if line.count == 0 or (line.patience and progress[ELAPSED] - line.seen > line.patience):
        words = state_of(line)
        for i in range(len(words)):
            words[i] = 0.0
        line.offset = offset_for(line, position, style)
        _accept(line, progress, nearest(position, line.offset, width), style)
        return OK, last_position(line), True, -1, 0

    offset, alone = line.offset, line.count == 1
    step = nearest(position, offset, width)
    ahead = step - int(line.step)
    if (style == 0) != (line.style == 0):
        if not alone:
            return INVALID, position, False, -1, 0
    elif ahead <= reach and (ahead >= -reach or not alone):
        _release(line)
        if ahead <= 0:
            return (LATE if ahead else DUPLICATE), offset + step * width, False, -1, 0
        if alone and ahead > STRAY:  # 1970 is within reach of today, counted in months
            line.offset = offset = offset_for(line, position, style)
            step = nearest(position, offset, width)
        _accept(line, progress, step, style)
        return OK, offset + step * width, False, -1, ahead - 1

    if line.holding and (style == 0) == (line.held_style == 0):
        held, next_step = int(line.held_step), nearest(position, line.held_offset, width)
        at = line.held_offset + next_step * width
        if next_step == held:
            return DUPLICATE, at, False, -1, 0
        if 0 < next_step - held <= reach:
            before = 0 if alone else _steps_to_fill(line, held - int(line.step) - 1)
            line.count += not alone
            line.step, line.offset = held, line.held_offset
            _release(line)
            _accept(line, progress, next_step, style)
            return OK, at, alone, before, next_step - held - 1

    if alone:
        offset = offset_for(line, position, style)
        step = nearest(position, offset, width)
    line.holding, line.held_step, line.held_offset, line.held_style = 1, step, offset, style
    return HELD, offset + step * width, False, -1, 0


@entry
def admit_one(
    plan: Plan, states: Matrix, progress: Ints, row: int, position: int, style: int
) -> tuple[int, int, bool, int, int]:
    """For models that are not compiled, whose caller does the learning."""
    return admit(view(plan, states[row]).line, progress, position, style)
