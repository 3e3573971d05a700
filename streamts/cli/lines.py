"""Lines from a file or a pipe, as soon as they arrive and in bounded memory."""

from __future__ import annotations

import os
import select

MAX_LINE = 1 << 20  # bytes
_CHUNK = 1 << 16
_PATIENCE = 0.1  # seconds to wait for input before the caller gets a turn


class Lines:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._skipping = False  # the rest of a line that is too long
        self.unfinished = b""  # what has come since the last line end
        self.ended = False

    def read(self) -> list[bytes | None]:
        """The whole lines that have arrived, which may be none. None is one that is too long."""
        # Windows cannot wait on a pipe with a timeout, so there the read blocks.
        if os.name == "posix" and not select.select([self._descriptor], [], [], _PATIENCE)[0]:
            return []
        chunk = os.read(self._descriptor, _CHUNK)
        if not chunk:
            self.ended = True
            return []
        if self._skipping:
            _, newline, chunk = chunk.partition(b"\n")
            self._skipping = not newline

        *whole, self.unfinished = (self.unfinished + chunk).split(b"\n")
        lines: list[bytes | None] = list(whole)
        if whole and len(whole[0]) > MAX_LINE:  # the others are shorter than a chunk
            lines[0] = None
        if len(self.unfinished) > MAX_LINE:
            self._skipping, self.unfinished = True, b""
            lines.append(None)
        return lines
