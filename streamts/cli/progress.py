"""A status line for long work, shown only on a terminal."""

from __future__ import annotations

import sys
import threading
import time
from typing import Self

from streamts.cli.messages import ERASE_LINE

_DELAY, _REFRESH = 0.5, 0.1  # seconds
_BAR = 20


class Progress:
    """Set `done`, from 0 to 1, as the work goes on. The clock ticks even while Numba compiles."""

    def __init__(self, label: str) -> None:
        self.label = label
        self.done: float | None = None
        self.is_shown = sys.stderr.isatty()
        self._finished = threading.Event()
        self._thread = threading.Thread(target=self._draw, daemon=True)

    def __enter__(self) -> Self:
        if self.is_shown:
            self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._finished.set()
        if self.is_shown:
            self._thread.join()

    def _draw(self) -> None:
        start = time.monotonic()
        if self._finished.wait(_DELAY):
            return
        while not self._finished.is_set():
            done = self.done
            bar = "" if done is None else f" [{'#' * int(done * _BAR):{_BAR}}] {done:.0%}"
            self._write(f"{self.label}{bar} {time.monotonic() - start:.0f} s")
            self._finished.wait(_REFRESH)
        self._write("")

    def _write(self, text: str) -> None:
        sys.stderr.write(ERASE_LINE + text)
        sys.stderr.flush()
