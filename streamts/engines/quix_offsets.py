"""Knows a message that comes again by its partition and offset in the source topic.

After a crash, Quix writes some messages to a repartition topic a second time, under new offsets. So
their place in the source travels with them, in a header.
"""

from __future__ import annotations

import contextvars
from typing import Any

import orjson

from streamts.engines.quix_store import Store

HEADER = "streamts-source"
# The context of the latest message that had the header, and what it said.
_carried = contextvars.ContextVar[tuple[Any, Any]]("carried", default=(None, None))


def _context() -> Any:
    from quixstreams import message_context

    return message_context()


def _place(context: Any) -> tuple[str, int]:
    return f"{context.topic}/{context.partition}", context.offset


def attach(value: Any, key: Any, stamp: int, headers: Any) -> Any:
    return [*headers, (HEADER, orjson.dumps(_place(_context())))]


def detach(value: Any, key: Any, stamp: int, headers: Any) -> Any:
    if headers and headers[-1][0] == HEADER:  # release 0.2.0 wrote none
        _carried.set((_context(), orjson.loads(headers.pop()[1])))
    return headers


class Offsets:
    """Keeps, beside each key's state, how far it has read in each partition of the source."""

    def __init__(self) -> None:
        self._context: Any = None
        self._admitted: set[bytes] = set()  # one message may have been split into many events

    def admit(self, store: Store, slot: bytes, stamp: int) -> bool:
        """Note that a key has read the present message. Return False if it had before."""
        if (context := _context()) is not self._context:
            self._context, self._admitted = context, set()
        if slot in self._admitted:
            return True
        carrier, carried = _carried.get()
        source, offset = carried if carrier is context else _place(context)
        read = orjson.loads(store.get(slot + b"|read") or b"{}")
        last, latest = read.get(source, (-1, stamp))
        if offset <= last and stamp <= latest:  # a topic that is made anew counts from 0 again
            return False
        read[source] = offset, max(latest, stamp)
        store.set(slot + b"|read", orjson.dumps(read))
        self._admitted.add(slot)
        return True
