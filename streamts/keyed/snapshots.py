"""A Panel's keys as plain data, and one key's state as bytes."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from streamts.kernels.panel.steps import N_OPEN
from streamts.kernels.panel.timeline import ELAPSED
from streamts.kernels.runtime.layout import Ints, Matrix, Vector
from streamts.keyed.runner import BaseRunner
from streamts.keyed.table import Key
from streamts.state import fields
from streamts.state.container import PREAMBLE, Envelope, StateError
from streamts.timegrid.clock import NAIVE, Clock
from streamts.timegrid.frequency import LARGEST_STEP

STYLE_FIELDS = ("line.style", "line.held_style")


def export_rows(runner: BaseRunner, clock: Clock, rows: Ints) -> dict[str, Any]:
    """A copy of some rows, in a form that does not depend on what else the panel has seen."""
    table = runner.table
    states = table.states[rows]
    columns = _style_columns(runner)
    used = [style for style in np.unique(states[:, columns]).astype(int).tolist() if style > NAIVE]
    ranked = sorted(used, key=lambda style: str(clock.styles[style].zone))
    if ranked != list(range(NAIVE + 1, NAIVE + 1 + len(ranked))):
        numbers = np.arange(len(clock.styles))
        numbers[ranked] = NAIVE + 1 + np.arange(len(ranked))
        states[:, columns] = numbers[states[:, columns].astype(int)]
    return {
        "zones": [clock.styles[style].zone for style in ranked],
        "objects": copy.deepcopy([table.objects[row] for row in rows.tolist() if table.objects]),
        "fields": fields.describe(table.layout),
        "values": states,
    }


def _checked_states(runner: BaseRunner, clock: Clock, stored: dict[str, Any]) -> Matrix:
    """The stored rows, in this panel's layout and with its numbers for styles."""
    layout, columns = runner.table.layout, _style_columns(runner)
    states = fields.arrange(layout, stored, ndim=2)
    numbers = np.array([*range(NAIVE + 1), *(clock.style(zone) for zone in stored["zones"])])
    styles = states[:, columns].astype(int)
    names = "line.step", "line.held_step", "line.pending_step"
    steps = states[:, [layout.fields[name].start for name in names]]
    if (styles >= len(numbers)).any() or not (np.abs(steps) <= 64 * LARGEST_STEP).all():
        raise StateError("The state was altered: a key's time is out of range.")
    if window := runner.job.rules.window:  # kernels list the open steps in a space of that size
        n_open = layout.fields["line.marks"].of(states)[:, N_OPEN]
        if not ((n_open >= 0) & (n_open <= window)).all():
            raise StateError("The state was altered: a key has too many open steps.")
    states[:, columns] = numbers[styles]
    return states


def import_all(runner: BaseRunner, clock: Clock, stored: dict[str, Any]) -> None:
    """Fill an empty panel, which takes over the stored values."""
    keys, objects = stored["keys"], stored["objects"]
    states = _checked_states(runner, clock, stored)
    runner.table.rows.update(zip(keys, range(len(keys)), strict=True))
    sizes = {len(keys), len(states), len(runner.table.rows)}
    if not set(map(type, keys)) <= {str, int} or len(sizes) > 1:
        raise StateError("The state was altered: its keys do not match its rows.")
    if len(objects) != len(keys) * runner.keeps_objects:
        raise StateError("The state was altered: its keys do not match its models.")
    runner.table.states = states
    runner.table.objects.update(enumerate(objects))
    runner.table.progress[:] = stored["progress"]


def import_row(runner: BaseRunner, clock: Clock, key: Key, stored: dict[str, Any]) -> int:
    """Give `key` the one row of `stored`, as if its last event had just come."""
    (words,) = _checked_states(runner, clock, stored | {"values": stored["values"].copy()})
    row = runner.table.row_for(key)
    runner.table.states[row] = words
    runner.line(row).seen = runner.table.progress[ELAPSED]
    runner.table.objects.update(zip([row], stored["objects"], strict=False))
    return row


def _style_columns(runner: BaseRunner) -> list[int]:
    return [runner.table.layout.fields[name].start for name in STYLE_FIELDS]


class KeyEnvelopes:
    """The short way to one compiled key's bytes and back, once a like key has gone the long way."""

    def __init__(self, runner: BaseRunner) -> None:
        self._table, self._size = runner.table, runner.table.layout.size
        self._style, self._held_style = _style_columns(runner)
        self._written: dict[tuple[float, float], tuple[Envelope, Any]] = {}
        self._read: dict[bytes, tuple[Envelope, Any, Any]] = {}

    @functools.cached_property
    def _check(self) -> Callable[[Vector], None]:
        return fields.checker(self._table.layout)

    def dump(self, row: int) -> bytes | None:
        words = self._table.states[row]
        styles = words.item(self._style), words.item(self._held_style)
        if (known := self._written.get(styles)) is None:
            return None
        envelope, stored = known
        if stored != styles:
            words = words.copy()
            words[self._style], words[self._held_style] = stored
        return envelope.seal(words.tobytes())

    def open(self, data: bytes) -> Any:
        known = self._read.get(data[: PREAMBLE.size])
        if known is None or (opened := known[0].open(data)) is None:
            return None
        _, stored, styles = known
        words = np.frombuffer(opened)
        if (words.item(self._style), words.item(self._held_style)) != stored:
            return None
        self._check(words)
        if stored != styles:
            words[self._style], words[self._held_style] = styles
        return words

    def remember(self, row: int, data: bytes, *, written: bool) -> None:
        """Note that `row` was just `written` to `data`, or else read from it."""
        if len(data) < 4 + 8 * self._size:  # an earlier release stored fewer fields
            return
        ours = self._table.states[row].copy()
        theirs = np.frombuffer(data, np.float64, self._size, len(data) - 4 - 8 * self._size)
        columns = [self._style, self._held_style]
        styles, stored = tuple(ours[columns].tolist()), tuple(theirs[columns].tolist())
        ours[columns] = stored
        if ours.tobytes() != theirs.tobytes():
            return
        if written:
            self._written[styles] = Envelope(data, self._size), stored
        else:
            self._read[data[: PREAMBLE.size]] = Envelope(data, self._size), stored, styles
