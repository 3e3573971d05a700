"""What the command says on standard error: notes, warnings and errors, a line each."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

ERASE_LINE = "\r\x1b[K"
_LONGEST_QUOTE = 80
_LONGEST_LIST = 16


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


def quote(value: object) -> str:
    """A name or a cell, quoted for a message, and cut short if it is long."""
    text = str(value)
    return repr(text if len(text) <= _LONGEST_QUOTE else text[: _LONGEST_QUOTE - 3] + "...")


def count(n: int, noun: str, plural: str | None = None) -> str:
    """
    >>> count(1, "row"), count(1200, "row")
    ('1 row', '1,200 rows')
    """
    return f"{n:,} {noun if n == 1 else plural or noun + 's'}"


def listing(names: Sequence[str]) -> str:
    """Quoted names, or the first few of many."""
    more = f" and {len(names) - _LONGEST_LIST:,} more" if len(names) > _LONGEST_LIST else ""
    return ", ".join(map(quote, names[:_LONGEST_LIST])) + more
