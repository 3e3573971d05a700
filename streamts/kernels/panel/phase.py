"""Where one key's steps fall.

A *position* is a time on an axis where steps are equally wide. Step `n` lies at
`offset + n * width`, and the key's events come about `drift` after their steps. A *style* says how
a time was written. Style 0 is a plain number, and all others are times.
"""

from __future__ import annotations

from streamts.kernels.panel.steps import NEWEST
from streamts.kernels.running import clip
from streamts.kernels.runtime.compiler import kernel, rare_kernel
from streamts.kernels.runtime.layout import Struct

MINUTE = 60_000_000
QUARTER_HOUR, HOUR = 15 * MINUTE, 60 * MINUTE
MEMORY = 16  # events that show a key's habits; also the ratio within which gaps are alike
SUDDEN = 3.0  # times the usual time between events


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
def step_of(line: Struct, position: int, style: int, offset: int) -> int:
    if line.spans:
        return (position - offset + (line.lead if style else 0)) // width_of(line, style)
    drift = int(line.drift) if offset == line.offset and (style > 0) == (line.style > 0) else 0
    return _nearest(position - offset - drift, width_of(line, style))


@rare_kernel
def offset_for(line: Struct, position: int, style: int, exact: bool) -> int:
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
def confirm_offset(line: Struct, first_step: int, position: int, style: int) -> None:
    """A key's second event shows whether its first was exact."""
    width = width_of(line, style)
    first = position_of(line, first_step) + int(line.drift)
    line.offset = offset_for(line, first, style, (position - first) % width == 0)
    step = _nearest(first - line.offset, width)
    line.step += step - first_step
    line.pending_step += (step - first_step) * (line.pending > 0)
    line.drift = first - position_of(line, step)


@kernel
def follow_drift(line: Struct, late_by: int, width: int) -> None:
    if late_by != line.drift:
        line.drift = clip(line.drift + (late_by - line.drift) / line.count, -width / 2, width / 2)


@kernel
def breaks_pace(line: Struct, position: int) -> bool:
    """Whether an event on a span comes long after the latest, for this key. Also learn the pace."""
    pause = position - position_of(line, int(line.step)) - line.marks[NEWEST]
    sudden = line.count == MEMORY and pause > SUDDEN * line.pace
    if pause > 0.0:
        line.pace += (min(pause, width_of(line, line.style)) - line.pace) / line.count
    return sudden
