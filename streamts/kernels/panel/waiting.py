"""Events whose time may be wrong, which wait for their key's next event to judge them.

- An event after a gap is *pending*, and so is a null, which a value may replace. Forecasts come
  from a copy that has learned it. An earlier event puts it in doubt, and a second drops it.
- An event that is unlikely in itself is *held*, and has no effect unless the very next one follows.
- Two such events in a row are learned, but their leap stays on *trial* for a while. If the events
  come back to where the key left off, so does the key.
"""

from __future__ import annotations

from typing import Any

from streamts.kernels.panel import phase, steps
from streamts.kernels.panel.phase import MEMORY
from streamts.kernels.panel.steps import COPIES, KEPT, last_closed
from streamts.kernels.running import fill
from streamts.kernels.runtime.compiler import kernel, rare_kernel
from streamts.kernels.runtime.layout import Array, Index, Struct, Vector

DOUBTED, REPLACEABLE, BELIEVED = 1, 2, 3  # a pending event. The last two show in forecasts.
NO_STYLE = -1  # in place of a time, for the step after each key's last


def fields(size: int) -> dict[str, Any]:
    """A timeline's fields for this module, where an event has `size` words."""
    return {
        "pending": Index(BELIEVED + 1),
        "pending_step": float,
        "pending_event": Array(size),
        "holding": Index(2),
        "held_step": float,
        "held_offset": int,
        "held_style": int,
        "held_event": Array(size),
        "trial": Index(MEMORY + 1),  # steps with an event until the leap is beyond doubt
        "left": float,  # the step that it went from,
        "landed": float,  # and to
        "regular_since": float,  # the step after the last gap
    }


@kernel
def shows_pending(line: Struct) -> bool:
    return line.pending > DOUBTED


@kernel
def newest(line: Struct) -> int:
    return int(line.pending_step if shows_pending(line) else line.step)


@kernel
def last_shown(line: Struct, position: int, style: int) -> int:
    """The step that forecasts follow, after `bring_to` with the same time."""
    if style != NO_STYLE and (style > 0) == (line.style > 0):
        return max(last_closed(line), phase.step_of(line, position, style, line.offset) - 1)
    pending = int(line.pending_step) - line.window
    return max(last_closed(line), pending) if shows_pending(line) else last_closed(line)


@rare_kernel
def bring_to(line: Struct, position: int, style: int) -> None:
    """Close every step before a time or, with NO_STYLE, take the pending event for good."""
    fill(line.notes, 0.0)
    if style == NO_STYLE or (style > 0) != (line.style > 0):
        if shows_pending(line):
            settle(line, int(line.pending_step))
        return
    last = last_shown(line, position, style)
    on_grid = (line.held_style > 0) == (style > 0) and line.held_offset == line.offset
    if line.holding and on_grid and newest(line) < line.held_step <= last:
        take_held(line)
    if line.pending == DOUBTED and line.pending_step <= last:
        drop_pending(line)
    settle(line, last)
    if last > last_closed(line):
        line.count, line.trial = max(line.count, 2), 0  # too late to start again, or to go back
        steps.close(line, last, steps.SILENCE)


@kernel
def put_by(line: Struct, kept: Vector, source: int) -> None:
    for k in range(len(kept)):
        kept[k] = line.event[k]
    line.notes[KEPT] = source


@rare_kernel
def repeats(line: Struct, kept: Vector, replaceable: bool) -> bool:
    """Whether the event adds nothing to one that was put by on the same step, but for a copy."""
    y, known = line.event[0], kept[0] == kept[0]
    if not line.window:
        return y == kept[0] or (not replaceable if known else y != y)
    same = True
    for k in range(len(kept) - 1):
        same &= kept[k] == line.event[k] or (kept[k] != kept[k] and line.event[k] != line.event[k])
    kept[COPIES] += same
    return same


@kernel
def came_early(line: Struct) -> bool:
    """Whether the pending event, once another claims its step, was likely meant for the one before.

    That is so if it skipped just that step, and its key has lately skipped none.
    """
    return line.pending_step == line.step + 2 and line.step - line.regular_since >= MEMORY


@kernel
def note_move(line: Struct, step: int) -> None:
    """The key is about to move on to `step`. The longest of its recent leaps is on trial."""
    if step > line.step + 1 or line.count < 2:
        line.regular_since = step
    line.trial = max(line.trial - (step > line.step), 0)
    if step - line.step > (line.landed - line.left if line.trial else MEMORY + line.window):
        line.trial, line.left, line.landed = MEMORY, line.step, step


@kernel
def comes_back(line: Struct, step: int) -> bool:
    """Whether a closed step is in the first half of the leap on trial, where no replay can be."""
    return line.trial > 0 and line.left < step < (line.left + line.landed) / 2


@kernel
def take(line: Struct, step: int, event: Vector, source: int) -> None:
    note_move(line, step)
    steps.put(line, step, event, source)


@rare_kernel
def settle(line: Struct, last: int) -> None:
    """Take the pending event for good, unless it is after `last`."""
    if line.pending and line.pending_step <= last:
        take(line, int(line.pending_step), line.pending_event, steps.PENDING)
        drop_pending(line)


@rare_kernel
def take_held(line: Struct) -> None:
    step = int(line.held_step)
    settle(line, step - (line.window == 0))
    drop_pending(line)
    if line.offset != line.held_offset:
        line.offset, line.drift = line.held_offset, 0.0
    if step <= last_closed(line):
        steps.go_back(line, step - 1)
        line.trial = 0
    take(line, step, line.held_event, steps.HELD)
    line.count, line.behind = min(line.count + 1, MEMORY), 0
    release(line)


@kernel
def drop_pending(line: Struct) -> None:
    line.pending, line.pending_step = 0, 0.0
    fill(line.pending_event, 0.0)


@kernel
def release(line: Struct) -> None:
    line.holding = line.held_offset = line.held_style = 0
    line.held_step = 0.0
    fill(line.held_event, 0.0)
