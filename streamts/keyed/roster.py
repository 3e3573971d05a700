"""Which keys a Panel has: how they join, and how they leave."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from streamts.kernels.panel.timeline import ELAPSED
from streamts.kernels.runtime.layout import Ints
from streamts.keyed.runner import Runner
from streamts.keyed.table import GROWTH, Key


class Roster:
    def __init__(self, runner: Runner, max_keys: int, expire_after: int | None) -> None:
        self.runner, self.table = runner, runner.table
        self.max_keys, self.expire_after = max_keys, expire_after
        self.full = f"The limit of {max_keys:,} keys is reached. Raise max_keys, or expire some."
        self._swept = 0  # the elapsed steps at the last sweep
        self._sweep_at = 0  # a sweep looks at every key, so it waits until there are many more

    def row_for(self, key: Key) -> int:
        """The row of `key`, which joins if it is new."""
        table = self.table
        if (row := table.rows.get(key)) is not None:
            return row
        if len(table.rows) >= self.max_keys or len(table.rows) >= self._sweep_at:
            self.sweep()
            self._sweep_at = len(table.rows) + len(table.rows) // GROWTH + 1
            if len(table.rows) >= self.max_keys:
                raise ValueError(self.full)
        return table.add(key)

    def find(self, key: Any) -> int | None:
        """The row of `key`, unless it is unknown or has expired."""
        row = self.table.rows.get(key)
        if row is None or not self.expire_after:
            return row
        return None if self._are_idle(row) else row

    def _are_idle(self, rows: Any) -> Any:
        return self.runner.progress[ELAPSED] - self.table.column("seen")[rows] > self.expire_after

    def admit(self, keys: Sequence[Key]) -> tuple[list[Key], Ints]:
        """Let the new ones among `keys` join, while there is room. Return them and their rows."""
        self.sweep()
        new = list(itertools.filterfalse(self.table.rows.__contains__, dict.fromkeys(keys)))
        new = new[: max(self.max_keys - len(self.table.rows), 0)]
        return new, self.table.add_many(new)

    def forget(self, key: Any) -> None:
        if key in self.table.rows:
            self.runner.objects.pop(self.table.remove(key), None)

    def forget_where(self, mask: Any) -> list[Key]:
        keys = list(itertools.compress(self.table.rows, mask.tolist()))
        for key in keys:
            self.forget(key)
        return keys

    def sweep(self) -> None:
        """Free the rows of idle keys. Kernels already take those for new, so this can wait."""
        if self.expire_after and (elapsed := self.runner.progress[ELAPSED]) != self._swept:
            self._swept = elapsed
            self.forget_where(self._are_idle(self.table.used()))
