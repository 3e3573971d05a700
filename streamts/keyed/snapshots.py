"""A Panel's keys as plain data, and one key's state as bytes.

A key is stored as its timeline, its journal and, if it has one, its checkpoint. Its live copy may
be left out, since it can be rebuilt.
"""

from __future__ import annotations

import copy
import functools
from typing import Any

import numpy as np

from streamts.kernels.panel import timeline
from streamts.kernels.panel.journal import NEVER, STALE, STEP
from streamts.kernels.panel.keyed import CHECKPOINT
from streamts.kernels.panel.timeline import ELAPSED
from streamts.kernels.panel.watch import MUTES
from streamts.kernels.runtime.layout import Ints, Layout, Matrix, Vector
from streamts.keyed.naming import Key
from streamts.keyed.runner import BaseRunner
from streamts.state import fields
from streamts.state.container import Envelopes, StateError
from streamts.timegrid.clock import NAIVE, Clock
from streamts.timegrid.frequency import LARGEST_STEP

STYLE_FIELDS = ("style", "zone")


def _line_layout(runner: BaseRunner) -> Layout:
    """That of a timeline without its entries, which are its last words."""
    n_features = len(runner.line_plan.layout.declared["values"].value) - 1
    return timeline.layout(runner.job.rules._replace(history=0), n_features)


@functools.lru_cache(maxsize=64)
def _copy_layout(row: Layout) -> Layout:
    return Layout("copy", **{n: row.declared[n] for n in ("watch", "model") if n in row.declared})


def export_rows(
    runner: BaseRunner, clock: Clock, rows: Ints, *, live: bool, rings: bool = False
) -> dict[str, Any]:
    """A copy of some rows, in a form that does not depend on what else the panel has seen.

    With `rings`, each journal is whole, and lies as it does in its row.
    """
    table, layout, live = runner.table, _line_layout(runner), live or runner.keeps_objects
    lines = table.states[rows, table.start : table.start + layout.size]
    columns = [layout.fields[name].start for name in STYLE_FIELDS]
    used = [style for style in np.unique(lines[:, columns]).astype(int).tolist() if style > NAIVE]
    ranked = sorted(used, key=lambda style: str(clock.styles[style].zone))
    numbers = np.arange(len(clock.styles))
    numbers[ranked] = NAIVE + 1 + np.arange(len(ranked))
    lines[:, columns] = numbers[lines[:, columns].astype(int)]
    for name in ("recent",) if live else ("recent", "learned"):
        layout.fields[name].of(lines)[:] = STALE
    if not rings:
        layout.fields["start"].of(lines)[:] = 0.0
    return {
        "zones": [clock.styles[style].zone for style in ranked],
        "objects": copy.deepcopy([table.objects[row] for row in rows.tolist() if table.objects]),
        "model_fields": fields.describe(_copy_layout(table.layout)),
        "checkpoints": table.backups[CHECKPOINT, rows[table.have_checkpoints(rows)]],
        "live": table.states[rows if live else rows[:0], : table.start],
        "fields": fields.describe(layout),
        "values": lines,
        "journals": table.column("entries")[rows if rings else table.entry_slots(rows)],
    }


def _checked_lines(runner: BaseRunner, clock: Clock, stored: dict[str, Any]) -> Matrix:
    """The stored timelines, in this panel's layout and with its numbers for styles."""
    layout = _line_layout(runner)
    lines = fields.arrange(layout, stored, ndim=2).copy()
    numbers = np.array([*range(NAIVE + 1), *(clock.style(zone) for zone in stored["zones"])])
    columns = [layout.fields[name].start for name in STYLE_FIELDS]
    styles = lines[:, columns].astype(int)
    steps = [layout.fields[name].of(lines).ravel() for name in ("head", "clock", "votes")]
    for name in ("until", "settled", "learned"):
        marks = layout.fields[name].of(lines)
        steps.append(marks[(marks != NEVER) & ((marks != STALE) | (name != "learned"))])
    steps.append(stored["journals"][..., STEP].ravel())
    if (styles >= len(numbers)).any() or not (abs(np.hstack(steps)) <= 64 * LARGEST_STEP).all():
        raise StateError("The state was altered: a key's time is out of range.")
    lines[:, columns] = numbers[styles]
    return lines


def _import(runner: BaseRunner, clock: Clock, stored: dict[str, Any], keys: list[Key]) -> Ints:
    """Give each key its stored state, once all has been checked. Return their rows."""
    table, lines = runner.table, _checked_lines(runner, clock, stored)
    line = {name: field.of(lines) for name, field in _line_layout(runner).fields.items()}
    parts = {"version": stored["version"], "fields": stored["model_fields"]}
    checkpoints, live = (
        fields.arrange(_copy_layout(table.layout), parts | {"values": stored[name]}, ndim=2)
        for name in ("checkpoints", "live")
    )
    entries, (_, n_slots, width) = stored["journals"], table.column("entries").shape
    if entries.ndim == 3 and len(entries) == len(lines):
        places = np.arange(entries.shape[1])
        turned = (line["start"].astype(np.int64)[:, None] + places) % len(places)
        entries = entries[np.arange(len(lines))[:, None], turned][places < line["length"][:, None]]
    entries = entries if entries.size else np.empty((0, width))
    line["start"][:], line["recent"][:] = 0.0, STALE
    is_old = (line["settled"] > NEVER) & (line["count"] > 0)
    if len(lines) != len(keys) or len(set(keys)) != len(keys):
        raise StateError("The state was altered: its keys do not match its rows.")
    if entries.shape != (line["length"].sum(), width):
        raise StateError("The state was altered: its keys do not match its journals.")
    counts = len(checkpoints), len(live) or len(keys), len(stored["objects"])
    if counts != (is_old.sum(), len(keys), len(keys) * runner.keeps_objects):
        raise StateError("The state was altered: its keys do not match its models.")
    if (longest := int(line["length"].max(initial=0))) >= n_slots:
        raise StateError(
            f"The state has a journal of {longest:,} steps, which is more than history allows. "
            f"Pass history={longest}."
        )
    if not len(live):
        line["learned"][:] = STALE

    if len(keys) == 1:
        rows = np.array([table.row_for(keys[0])])
    else:
        rows = table.admit(keys, limited=False)[1]
    table.states[rows, table.start : table.start + lines.shape[1]] = lines
    table.column("entries")[table.entry_slots(rows)] = entries
    table.states[rows[: len(live)], : table.start] = live
    table.backups[CHECKPOINT, rows[is_old]] = checkpoints
    table.objects.update(zip(rows.tolist(), stored["objects"], strict=False))
    return rows


def import_all(runner: BaseRunner, clock: Clock, stored: dict[str, Any]) -> None:
    """Fill an empty panel."""
    _import(runner, clock, stored, stored["keys"])
    runner.table.progress[:] = stored["progress"]
    if "mutes" in stored and runner.job.judge:
        runner.table.mutes = np.array(stored["mutes"], float).reshape(MUTES, 2)


def import_row(runner: BaseRunner, clock: Clock, key: Key, stored: dict[str, Any]) -> None:
    """Give `key` the one row of `stored`, as if its last event had just come."""
    rows = _import(runner, clock, stored, [key])
    runner.table.column("seen")[rows] = runner.table.progress[ELAPSED]


class KeyEnvelopes:
    """The short way to one compiled key's bytes and back, once a like key has gone the long way.

    Such a file ends with any checkpoint, and then the key's row. A file numbers its zones afresh,
    so the styles are the only words that change on the way.
    """

    def __init__(self, runner: BaseRunner) -> None:
        self._table, self._envelopes = runner.table, Envelopes()
        layout = runner.table.layout
        # Counted from the end, these serve for a row and for a file's words.
        *self._columns, self._settled, self._recent = (
            layout.fields[f"line.{name}"].start - layout.size
            for name in (*STYLE_FIELDS, "settled", "recent")
        )
        self._stored: dict[tuple[float, ...], tuple[float, ...]] = {}

    @functools.cached_property
    def _checks(self) -> list[Any]:
        layout = self._table.layout
        return [fields.checker(layout), fields.checker(_copy_layout(layout))]

    def _styles(self, words: Vector) -> tuple[float, ...]:
        return words.item(self._columns[0]), words.item(self._columns[1])

    def remember(self, row: int, data: bytes) -> None:
        words = self._table.states[row]
        ours, is_old = self._styles(words), words.item(self._settled) > NEVER
        self._stored[ours] = self._styles(np.frombuffer(data[-4 - words.nbytes : -4], "<f8"))
        numbers: dict[float, float] = {style: style for style in range(NAIVE + 1)}
        numbers.update(zip(self._stored[ours], ours, strict=True))
        size = len(words) + is_old * self._table.start
        self._envelopes.remember((ours, is_old), data, size, numbers)

    def dump(self, row: int) -> bytes | None:
        words = self._table.states[row]
        ours, is_old = self._styles(words), words.item(self._settled) > NEVER
        if is_old:
            words = np.concatenate((self._table.backups[CHECKPOINT, row], words))
        if (stored := self._stored.get(ours, ours)) != ours:
            words = words.copy()
            words[self._columns] = stored
        return self._envelopes.seal((ours, is_old), words)

    def load(self, key: Key, data: bytes) -> bool:
        """Return False if the key has to go the long way."""
        numbers, words = self._envelopes.open(data)
        if words is None:
            return False
        table, start = self._table, len(words) - self._table.layout.size
        if (words.item(self._settled) > NEVER) != (start > 0):
            return False
        for column in self._columns:
            words[column] = numbers.get(words.item(column), -1)
        words[self._recent] = STALE
        self._checks[0](words[start:])  # which refuses the -1
        if start:
            self._checks[1](words[:start])
        row = table.row_for(key)
        table.states[row] = words[start:]
        if start:
            table.backups[CHECKPOINT, row] = words[:start]
        return True
