"""Keys, how they join and leave, and the matrix in which each has a row."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamts.kernels.panel.journal import NEVER, STALE
from streamts.kernels.panel.keyed import CHECKPOINT
from streamts.kernels.panel.timeline import ELAPSED
from streamts.kernels.runtime.layout import Ints, Layout, Matrix
from streamts.keyed.naming import Key

GROWTH = 16  # the matrix grows by one part in this many


class Table:
    """Keys stay in order of arrival. A row that no key uses is all zeros.

    A row is a live copy, and from the word `start` a timeline. `backups` has the other copies. It
    is a block of its own, so that it takes no memory until a key is old enough to write there.
    """

    def __init__(self, layout: Layout, max_keys: int, n_backups: int) -> None:
        self.layout, self.max_keys = layout, max_keys
        self.start = layout.size - layout.declared["line"].size
        self.backups = np.zeros((n_backups, 0, self.start))
        self.patience = layout.declared["line"].declared["patience"].value
        self.full = f"The limit of {max_keys:,} keys is reached. Raise max_keys, or expire some."
        self.rows: dict[Key, int] = {}
        self.states = np.zeros((0, layout.size))
        self.objects: dict[int, Any] = {}  # what each row has besides its state
        self.progress = np.zeros(2, np.int64)
        self.mutes: Matrix | None = None  # the windows that a key begins with
        self._free: list[int] = []
        self._swept = 0  # the elapsed steps at the last sweep
        self._sweep_at = 0  # a sweep looks at every key, so it waits until there are many more

    def column(self, field: str) -> Any:
        """A view of a field of the timeline in every row. Do not keep it: the matrix can move."""
        return self.layout.fields["line." + field].of(self.states)

    def have_checkpoints(self, rows: Any) -> Any:
        return (self.column("settled")[rows] > NEVER) & (self.column("count")[rows] > 0)

    def entry_slots(self, rows: Ints) -> tuple[Ints, Ints]:
        """The row and the slot of each entry of these rows' journals, in order."""
        starts, lengths = (self.column(name)[rows].astype(np.int64) for name in ("start", "length"))
        slots = np.arange(lengths.sum()) + np.repeat(starts + lengths - lengths.cumsum(), lengths)
        return np.repeat(rows, lengths), slots % self.column("entries").shape[1]

    def used(self) -> Ints:
        return np.fromiter(self.rows.values(), np.int64, len(self.rows))

    def find_many(self, keys: Sequence[Any]) -> Ints:
        """Each key's row, or -1."""
        return np.fromiter(map(self.rows.get, keys, itertools.repeat(-1)), np.int64, len(keys))

    def find(self, key: Any) -> int | None:
        """The row of `key`, unless it is unknown or has expired."""
        row = self.rows.get(key)
        return None if row is None or (self.patience and self._are_idle(row)) else row

    def _are_idle(self, rows: Any) -> Any:
        return self.progress[ELAPSED] - self.column("seen")[rows] > self.patience

    def row_for(self, key: Key) -> int:
        """The row of `key`, which joins if it is new."""
        if (row := self.rows.get(key)) is not None:
            return row
        if len(self.rows) >= min(self.max_keys, self._sweep_at):
            self.sweep()
            self._sweep_at = len(self.rows) + len(self.rows) // GROWTH + 1
            if len(self.rows) >= self.max_keys:
                raise ValueError(self.full)
        row = self._free.pop() if self._free else len(self.rows)
        self._reserve(row + 1)
        self.rows[key] = row
        if self.mutes is not None:
            self.column("mutes")[row] = self.mutes
        return row

    def admit(self, keys: Sequence[Key], *, limited: bool = True) -> tuple[list[Key], Ints]:
        """Let the new ones among `keys` join, while there is room. Return them and their rows."""
        self.sweep()
        new = list(itertools.filterfalse(self.rows.__contains__, dict.fromkeys(keys)))
        new = new[: max(self.max_keys - len(self.rows), 0)] if limited else new
        reused, end = min(len(new), len(self._free)), len(self.rows) + len(self._free)
        self._reserve(end + len(new) - reused)
        rows = [*(self._free.pop() for _ in range(reused)), *range(end, end + len(new) - reused)]
        self.rows.update(zip(new, rows, strict=True))
        if self.mutes is not None:
            self.column("mutes")[rows] = self.mutes
        return new, np.array(rows, np.int64)

    def forget(self, key: Any) -> None:
        if (row := self.rows.pop(key, None)) is not None:
            self.states[row] = 0.0
            self.objects.pop(row, None)
            self._free.append(row)

    def forget_where(self, mask: Any) -> list[Key]:
        keys = list(itertools.compress(self.rows, mask.tolist()))
        for key in keys:
            self.forget(key)
        return keys

    def sweep(self) -> None:
        """Free the rows of idle keys. Kernels already take those for new, so this can wait."""
        if self.patience and self.progress[ELAPSED] != self._swept:
            self._swept = self.progress[ELAPSED]
            self.forget_where(self._are_idle(self.used()))

    def _reserve(self, n_rows: int) -> None:
        have = len(self.states)
        if n_rows <= have:
            return
        shape = max(n_rows, have + have // GROWTH + 1), self.layout.size
        backups = np.zeros((len(self.backups), shape[0], self.start))
        old = self.have_checkpoints(slice(None))[:, None]
        np.copyto(backups[CHECKPOINT, :have], self.backups[CHECKPOINT], where=old)
        self.column("recent")[self.column("count") > 0] = STALE
        self.backups = backups
        if not have:
            self.states = np.zeros(shape)
            return
        try:
            self.states.resize(shape)  # in place, so that memory never holds two copies
        except ValueError:  # something else refers to it, such as a traceback or a debugger
            self.states = np.concatenate([self.states, np.zeros((shape[0] - have, shape[1]))])
