"""What the command says on standard error: notes, warnings and errors, a line each."""

from __future__ import annotations

import contextlib
import logging
import sys
import threading
from collections.abc import Iterator
from typing import Any

from streamts.tables.messages import count as count
from streamts.tables.messages import listing as listing
from streamts.tables.messages import log
from streamts.tables.messages import quote as quote

ERASE_LINE = "\r\x1b[K"
_DELAY, _REFRESH = 0.5, 0.1  # seconds


class CommandError(Exception):
    """A refusal. Its message names the cause and the way out, in terms of flags."""


def note(text: str) -> None:
    """Print one line. Text from a user's file cannot break it, or steer the terminal."""
    line = printable(" ".join(part.strip() for part in text.splitlines()))
    sys.stderr.write(f"{ERASE_LINE if sys.stderr.isatty() else ''}{line}\n")


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def report_error(text: str) -> None:
    note(f"streamts: error: {text}")


def report_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    """Also stands in for `warnings.showwarning`."""
    note(f"streamts: warning: {message}")


class _ReaderMessages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        (note if record.levelno < logging.WARNING else report_warning)(record.getMessage())


log.addHandler(_ReaderMessages())
log.setLevel(logging.INFO)


@contextlib.contextmanager
def progress(label: str, total: int | None = None) -> Iterator[Any]:
    """A bar to `update`, shown only on a terminal. Its clock ticks even while Numba compiles."""
    from tqdm import tqdm

    def tick() -> None:
        while not finished.wait(_REFRESH):
            bar.update(0)

    form = "{l_bar}{bar:20}| {elapsed}" if total else "{desc} {elapsed}"
    finished, clock = threading.Event(), threading.Thread(target=tick)
    with tqdm(
        None, label, total, leave=False, miniters=0, disable=None, bar_format=form, delay=_DELAY
    ) as bar:
        clock.start()
        try:
            yield bar
        finally:
            finished.set()
            clock.join()
