"""Finds where the input passes the last line that a stored Panel had read.

A closed step ignores a replay, but an open sum cannot tell one from new events. So the panel's
bookmark holds checksums of the lines that led up to it. If they come again, all before them was a
replay, and the panel goes back to how it was stored.
"""

from __future__ import annotations

import collections
import zlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streamts.keyed import Panel

TAIL = 16  # lines


class Replay:
    def __init__(self, panel: Panel) -> None:
        mark = panel.bookmark if isinstance(panel.bookmark, dict) else {}
        self._mark, self._n_lines, self._first = mark, 0, 0
        self._tail = collections.deque[int](mark.get("tail", ()), TAIL)
        self._stored = panel.clone(include_attributes=True) if self._tail else None

    def read(self, lines: list[bytes | None]) -> tuple[int, Panel | None]:
        """If a replay ends among `lines`, return how many it covers, and the panel as stored."""
        found: tuple[int, Panel | None] = 0, None
        if lines and not self._n_lines:
            self._first = _checksum(lines[0])
        for i in range(0 if self._stored is not None else max(len(lines) - TAIL, 0), len(lines)):
            self._tail.append(_checksum(lines[i]))
            if self._stored is not None and self._is_at_mark(self._n_lines + i + 1):
                found, self._stored = (i + 1, self._stored), None
                self._tail = collections.deque(self._mark["tail"], TAIL)
        self._n_lines += len(lines)
        return found

    def _is_at_mark(self, n_lines: int) -> bool:
        tail = self._mark["tail"]
        if self._tail[-1] != tail[-1]:
            return False
        n = min(n_lines, len(tail))
        if self._first == self._mark["first"]:  # the same input again
            sure = n_lines == self._mark["n_lines"]
        else:  # a few lines are proof only if the source does not repeat itself
            sure = n == TAIL or len(set(tail)) == len(tail)
        return sure and [*self._tail][-n:] == tail[-n:]

    def bookmark(self, panel: Panel, n_late: int) -> bool:
        """Mark the place in `panel`. Return False if it may be part way through a replay."""
        if self._stored is not None:
            if panel._newest() != self._stored._newest():
                self._stored = None
            elif n_late >= TAIL or self._first == self._mark["first"]:
                return False
        panel.bookmark = {"first": self._first, "n_lines": self._n_lines, "tail": [*self._tail]}
        return True


def _checksum(line: bytes | None) -> int:
    return zlib.crc32((line or b"").strip())
