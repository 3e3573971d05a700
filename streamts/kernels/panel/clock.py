"""Where a key is in time. This is its only guess, and a wrong one loses nothing.

A key is what a fresh run over its events, sorted, would be, up to its `head`: the step that its
forecasts follow. The head goes with the newest event at once, and comes back if later events do.
The `clock` is the step that the latest events agree on. What cannot be taken back waits for it:
calling an event late, and raising an alert. With a `window`, that many steps up to the head are
still open, and are not learned yet. `until` is the last step that `advance` has closed.
"""

from __future__ import annotations

import math

from streamts.kernels.panel import buckets, journal, phase
from streamts.kernels.panel.journal import NEVER, SLACK, STALE, count_to, step_at
from streamts.kernels.panel.phase import MEMORY
from streamts.kernels.runtime.compiler import kernel, rare_kernel
from streamts.kernels.runtime.layout import Struct, Vector

NO_STYLE = -1  # in place of a time, for the step after each key's last
EVENTS_A_VOTE = 4  # the busier a key's steps, the more events it takes to move its clock


@kernel
def last_closed(line: Struct) -> float:
    """The step that forecasts follow."""
    return max(line.head - line.window, line.until, line.settled)


@kernel
def last_sure(line: Struct) -> float:
    """The last closed step that the clock bears out."""
    return max(line.clock - line.window, line.until, line.settled)


@kernel
def last_before(line: Struct, position: int, style: int) -> float:
    """The step that forecasts from a time follow."""
    if style == NO_STYLE or (style > 0) != (line.style > 0):
        return last_closed(line)
    return max(last_closed(line), phase.step_of(line, position, style) - 1.0)


@rare_kernel
def is_closed(line: Struct, step: int, is_new: bool) -> bool:
    """Whether time has passed a step. A leap may have been a wrong time, and closes nothing.

    That is unless the event before this one was late too, as in a replay.
    """
    end = step + line.window
    if step <= line.until and line.until - step <= MEMORY + line.window:
        return True
    if line.behind and not is_new:
        agreed = _least(line.votes, _crowd(line) + 2)  # the clock may be waiting for more votes
        if step <= max(last_sure(line), agreed - line.window):
            return True
    return end <= line.clock and line.count > 1 and journal.reach(line, step, end) >= end


@rare_kernel
def follow(line: Struct, step: int, is_new: bool, is_change: bool) -> None:
    """Move the clock and the head after an event."""
    # A step that the key has already is no news of the time, unless a wrong time had claimed it.
    reclaims = step == line.clock + 1.0 or (is_change and step > line.head)
    if not (line.spans or is_new or (reclaims and step != line.votes[0])):
        return
    if line.behind and step - line.clock > line.max_gap + 1:
        line.votes[0] = line.clock  # the wrong times of a replay do not bear each other out
    for k in range(len(line.votes) - 1, 0, -1):
        line.votes[k] = line.votes[k - 1]
    line.votes[0] = step
    if step == line.clock == line.head and line.until <= step:
        return

    clock, crowd = line.clock, _crowd(line)
    if step > line.until > clock:
        line.clock = line.until
    elif line.until - step > MEMORY + line.window and step >= clock - line.window:
        reopen(line)
    sure = last_sure(line)
    _move_clock(line, step, crowd)
    if last_sure(line) < sure:
        _unhear(line)

    head = max(line.head, line.clock)
    if step > head:
        is_busy = crowd >= MEMORY // EVENTS_A_VOTE
        line.head = head
        if step - head <= (line.window if is_busy else longest_leap(line)):
            head = step
    elif line.spans:
        if step <= head - line.window:
            head = max(line.clock, step)
    elif not is_new:
        head = step if head - step > SLACK else head
    elif step > clock or line.clock < clock:
        head = journal.reach(line, max(line.clock, step), math.inf) if step < head else head
    else:
        head = max(head, journal.reach(line, clock, math.inf))
    line.head = journal.end_of_run(line, head) if is_new and not line.spans else head


@kernel
def reopen(line: Struct) -> None:
    """Undo `advance`, whose time was wrong."""
    line.until = NEVER
    _unhear(line)


@kernel
def _unhear(line: Struct) -> None:
    """The steps that the clock has gone back over can raise alerts again."""
    for k in range(len(line.heard)):
        line.heard[k] = min(line.heard[k], last_sure(line))


@kernel
def _move_clock(line: Struct, step: int, crowd: int) -> None:
    """It goes as far as the last two events agree, or more of them in a `crowd`.

    One fewer is enough for a step that comes next. A leap of a few steps takes more, since it
    would close those between, and two fast clocks may well follow each other.
    """
    votes, need = line.votes, crowd + 2
    if step > line.clock:
        leap = _least(votes, need) - line.clock
        if line.spans and journal.spacing(line, line.clock) < leap <= MEMORY:
            need = min(need + min(_events(line), 2), len(votes))
        line.clock = max(line.clock, _least(votes, need))
        takes_gaps = not (line.spans or line.absent == 0.0)  # zeros in a gap would be an outage
        if step - line.clock <= (SLACK * journal.spacing(line, line.clock) if takes_gaps else 1.0):
            line.clock = max(line.clock, _least(votes, need - 1))
        return
    latest = votes[0]
    for k in range(1, 1 if line.spans and line.count == 1 else need):
        latest = max(latest, votes[k])
    if not line.spans:
        line.clock = min(line.clock, journal.reach(line, latest, line.clock))
    elif latest <= line.clock - line.window:
        line.clock = latest


@kernel
def _least(votes: Vector, n: int) -> float:
    least = votes[0]
    for k in range(1, n):
        least = min(least, votes[k])
    return least


@kernel
def _crowd(line: Struct) -> int:
    """How many more votes it takes to move the clock of a busy key."""
    return max(min(_events(line) // EVENTS_A_VOTE, len(line.votes) - 2), 0)


@kernel
def _events(line: Struct) -> int:
    """How many events a step has lately had."""
    end, events = count_to(line, line.clock), 0.0
    for i in range(max(end - 2, 0), end if line.spans else 0):
        events = max(events, line.entries[journal.slot(line, i), 1 + buckets.SIZE])
    return int(events)


@rare_kernel
def longest_leap(line: Struct) -> float:
    """How far the head follows one event. Some sources are always far apart."""
    i, usual = count_to(line, line.head) - 1, journal.spacing(line, line.head)
    if i > 0:
        usual = max(usual, step_at(line, i) - step_at(line, i - 1))
    return MEMORY * usual if usual > line.max_gap + 1 else line.max_gap + 1.0


@kernel
def must_settle(line: Struct) -> bool:
    """Make room in a full journal. Return whether the checkpoint has to learn its oldest entry.

    Steps settle by count and not by time, so a leap settles nothing.
    """
    if not journal.is_full(line):
        return False
    if step_at(line, line.length - 1) > line.head and _drops_furthest(line):
        line.length -= 1
        journal.touch(line, step_at(line, line.length))
        return False
    if line.strays:
        journal.pop(line)
        return False
    return True


@rare_kernel
def _drops_furthest(line: Struct) -> bool:
    """Whether an entry that the key has not reached should go, rather than the oldest settle."""
    if step_at(line, 0) > last_closed(line):
        return True
    furthest, now = step_at(line, line.length - 1), max(line.head, line.until)
    for vote in line.votes:
        if vote >= furthest:
            return False
    crowds_out = 2 * count_to(line, now) < line.length
    return crowds_out or furthest - now > line.max_gap + 1


@kernel
def is_stale(line: Struct, last: float) -> bool:
    """Whether the live copy has to be rebuilt, on the way to a step."""
    if journal.has_left_gap(line, last):
        line.learned = STALE
    return line.learned > last
