"""A Panel's keys as plain data, and one key's state as bytes."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from streamts.kernels.panel.steps import N_OPEN
from streamts.kernels.panel.timeline import ELAPSED
from streamts.kernels.runtime.layout import Ints, Matrix, Vector
from streamts.keyed.runner import BaseRunner
from streamts.keyed.table import Key
from streamts.state import fields
from streamts.state.container import Envelopes, StateError
from streamts.timegrid.clock import NAIVE, Clock
from streamts.timegrid.frequency import LARGEST_STEP

STYLE_FIELDS = ("line.style", "line.held_style", "line.zone")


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


def import_row(runner: BaseRunner, clock: Clock, key: Key, stored: dict[str, Any]) -> None:
    """Give `key` the one row of `stored`, as if its last event had just come."""
    (words,) = _checked_states(runner, clock, stored | {"values": stored["values"].copy()})
    row = runner.table.row_for(key)
    runner.table.states[row] = words
    runner.line(row).seen = runner.table.progress[ELAPSED]
    runner.table.objects.update(zip([row], stored["objects"], strict=False))


def _style_columns(runner: BaseRunner) -> list[int]:
    return [runner.table.layout.fields[name].start for name in STYLE_FIELDS]


class KeyEnvelopes:
    """The short way to one compiled key's bytes and back, once a like key has gone the long way.

    A file numbers its zones afresh, so the styles are the only words that change on the way.
    """

    def __init__(self, runner: BaseRunner) -> None:
        self._layout, self._envelopes = runner.table.layout, Envelopes()
        self._columns, self._window = _style_columns(runner), runner.job.rules.window
        self._stored: dict[tuple[float, ...], tuple[float, ...]] = {}

    def _styles(self, words: Vector) -> tuple[float, ...]:
        return tuple(map(words.item, self._columns))

    def remember(self, words: Vector, data: bytes) -> None:
        ours = self._styles(words)
        self._stored[ours] = self._styles(np.frombuffer(data[-4 - words.nbytes : -4], "<f8"))
        numbers: dict[float, float] = {style: style for style in range(NAIVE + 1)}
        numbers.update(zip(self._stored[ours], ours, strict=True))
        self._envelopes.remember(ours, data, len(words), numbers)

    def dump(self, words: Vector) -> bytes | None:
        ours = self._styles(words)
        if (stored := self._stored.get(ours, ours)) != ours:
            words = words.copy()
            words[self._columns] = stored
        return self._envelopes.seal(ours, words)

    def open(self, data: bytes) -> Vector | None:
        numbers, words = self._envelopes.open(data)
        if words is not None:
            for column in self._columns:
                words[column] = numbers.get(words.item(column), -1)
            fields.checker(self._layout)(words)  # which refuses the -1
            if self._window:
                n_open = words.item(self._layout.fields["line.marks"].start + N_OPEN)
                return words if 0 <= n_open <= self._window else None  # the long way refuses it
        return words
