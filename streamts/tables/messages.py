"""What the reader says. Notes and warnings go to the logger `streamts.tables`."""

from __future__ import annotations

import logging
from collections.abc import Sequence

_LONGEST_QUOTE = 80
_LONGEST_LIST = 16

log = logging.getLogger("streamts.tables")
note, warn = log.info, log.warning


class TableError(ValueError):
    """A refusal. Its message names the cause, and the option that settles it as a flag."""


class NoRows(TableError):
    """The table is a header alone."""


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
