"""Where one key's steps fall.

A *position* is a time on an axis where steps are equally wide. Step `n` lies at
`offset + n * width`, and the key's events come about `drift` after their steps. A *style* says how
a time was written. Style 0 is a plain number, and all others are times.
"""

from __future__ import annotations

import math

from streamts.kernels.running import clip
from streamts.kernels.runtime.compiler import kernel, rare_kernel
from streamts.kernels.runtime.layout import Struct

MINUTE = 60_000_000
QUARTER_HOUR, HOUR = 15 * MINUTE, 60 * MINUTE
MEMORY = 16  # events that show a key's habits; also the ratio within which gaps are alike


@kernel
def width_of(line: Struct, style: int) -> int:
    return line.width if style else line.stride


@kernel
def position_of(line: Struct, step: float) -> int:
    return int(line.offset) + int(step) * width_of(line, line.style)


@kernel
def _nearest(position: int, width: int) -> int:
    return (position + width // 2) // width


@rare_kernel
def step_of(line: Struct, position: int, style: int) -> int:
    since, width = position - int(line.offset), width_of(line, style)
    if line.spans:
        return (since + (line.lead if style else 0)) // width
    return _nearest(since - int(line.drift), width)


@rare_kernel
def offset_for(line: Struct, position: int, style: int, exact: bool) -> int:
    """Where steps fall, judging by one event, which may be known to be `exact`."""
    width = width_of(line, style)
    if line.spans:
        return int(line.offset) if style else 0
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


@rare_kernel
def begin(line: Struct, position: int, style: int) -> int:
    """Let a key's first event say where its steps fall. Return its step."""
    line.offset = offset_for(line, position, style, position % MINUTE == 0)
    line.phased = line.spans
    return _anchor(line, position, style)


@rare_kernel
def place(line: Struct, position: int, style: int) -> int:
    """An event's step. Until two events have been near each other, it may move the key's grid."""
    step, before = step_of(line, position, style), int(line.votes[0])
    if line.phased or step == before:
        return step
    width, own = width_of(line, style), offset_for(line, position, style, position % MINUTE == 0)
    if abs(step - before) > MEMORY and (own - int(line.offset)) % width:  # either may be wrong
        _shift(line, own, width)
        line.phased = line.length > 2
        return _anchor(line, position, style)
    first = position_of(line, before) + int(line.drift)  # this event shows if that was exact
    _shift(line, offset_for(line, first, style, (position - first) % width == 0), width)
    line.drift, line.phased = first - position_of(line, before), 1
    placed = step_of(line, position, style)
    return max(placed, before + 1) if step > before else min(placed, before - 1)


@kernel
def _anchor(line: Struct, position: int, style: int) -> int:
    line.drift = 0.0
    step = step_of(line, position, style)
    if not line.spans:
        line.drift = position - position_of(line, step)
    return step


@kernel
def _shift(line: Struct, offset: int, width: int) -> None:
    """Move the grid by half a step at most, so that the steps so far keep their numbers."""
    away = int(line.offset) - offset
    line.offset = offset + (_nearest(away, width) * width if 2 * abs(away) > width else 0)
    line.learned = line.recent = math.inf  # they were learned at other times


@kernel
def follow_drift(line: Struct, late_by: int, width: int) -> None:
    if late_by != line.drift:
        line.drift = clip(line.drift + (late_by - line.drift) / line.count, -width / 2, width / 2)
