"""Maintenance windows, in which a key's steps are neither judged nor learned.

A window is the step before it and its last step. Each key has its latest ones, newest first. So has
the table, for the keys that are yet to join.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from streamts.kernels.panel.watch import MUTES
from streamts.keyed.runner import OWN_TIME, BaseRunner, Time
from streamts.timegrid.clock import Clock
from streamts.timegrid.frequency import LARGEST_STEP


def mute(runner: BaseRunner, clock: Clock, until: Any, row: int | None) -> None:
    """Mute one row, or else every key that the panel has or will have."""
    table, time = runner.table, clock.read(until)
    rows = table.used() if row is None else np.array([row])
    (closed, styles), (ends, _) = (runner.last_steps(rows, t) for t in (OWN_TIME, time))
    if ((styles > 0) != (time[1] > 0)).any():
        raise ValueError(f"until must be of the same kind as {clock.name}, but is {until!r}.")
    offsets, widths = table.column("offset")[rows].astype(np.int64), clock.widths(styles)
    closed, ends = (closed - offsets) // widths, (ends - offsets) // widths
    table.column("mutes")[rows] = _opened(table.column("mutes")[rows], closed, ends)
    if row is None:
        # A new key may bring its history, which is no part of the window.
        if (present := runner.present(rows, clock)) == OWN_TIME:
            start = max(closed.tolist(), default=-LARGEST_STEP)
        else:
            start = _step_before(runner, clock, present)
        end = max(_step_before(runner, clock, time), start)
        windows = np.zeros((MUTES, 2)) if table.mutes is None else table.mutes
        table.mutes = _opened(windows[None], np.array([start]), np.array([end]))[0]


def _step_before(runner: BaseRunner, clock: Clock, time: Time) -> int:
    """For a key that has had no event to say where its steps fall."""
    (position, style), lead = time, runner.job.rules.lead
    if lead is not None and style:
        position += lead - clock.origins[style]
    return position // int(clock.widths(style)) - 1


def _opened(windows: Any, closed: Any, ends: Any) -> Any:
    """Mute each key's steps after `closed` up to `ends`, or move its open window's end there."""
    is_new = (windows[:, 0, 1] < closed) | (windows[:, 0, 0] > closed)
    is_new &= ends > closed
    windows[is_new] = np.roll(windows[is_new], 1, axis=1)
    windows[is_new, 0, 0] = closed[is_new]
    windows[:, 0, 1] = np.where(is_new | (windows[:, 0, 1] >= closed), ends, windows[:, 0, 1])
    return windows
