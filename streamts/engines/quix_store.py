"""Quix's state store, for values of any size, with an expiry that one wrong time cannot upset.

Quix expires values by the latest timestamp that a partition's store has ever been shown. So it is
shown only times that two messages in a row have reached, and that are not in the future. All calls
on one stream share that store, so a call with no expiry shows it no time at all.
"""

from __future__ import annotations

import datetime as dt
import functools
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from quixstreams import State
    from quixstreams.dataframe import StreamingDataFrame

PIECE = 900_000  # bytes. Each is a message of the changelog, and Kafka's usual limit is 1 MB
_MILLISECOND = dt.timedelta(milliseconds=1)


class Store:
    """Keeps a value in pieces, of which only the last is not full."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._put: Callable[[bytes, bytes], None] = state.set_bytes

    def get(self, slot: bytes) -> bytes:
        """Empty if nothing is stored."""
        pieces = [self._state.get_bytes(slot) or b""]
        while len(pieces[-1]) == PIECE:
            pieces.append(self._state.get_bytes(b"%b|%d" % (slot, len(pieces))) or b"")
        return b"".join(pieces)

    def set(self, slot: bytes, data: bytes) -> None:
        self._put(slot, data[:PIECE])
        for i in range(1, len(data) // PIECE + 1):
            self._put(b"%b|%d" % (slot, i), data[i * PIECE : (i + 1) * PIECE])


class ExpiringStore(Store):
    """Forgets a value `ttl` after it was set. It is now `stamp`, and Quix was shown `shown`."""

    def __init__(self, state: State, stamp: int, shown: int, ttl: dt.timedelta) -> None:
        self._state, self._stamp, self._shown = state, stamp, shown
        self._end = stamp + ttl // _MILLISECOND

    def get(self, slot: bytes) -> bytes:
        end = int(self._state.get_bytes(slot + b"|end") or self._end)
        self._end = max(self._end, end)
        return super().get(slot) if self._stamp <= end else b""

    def set(self, slot: bytes, data: bytes) -> None:
        ttl = (self._end - self._shown + 1) * _MILLISECOND
        self._put = functools.partial(self._state.set_bytes, ttl=ttl)
        self._put(slot + b"|end", b"%d" % self._end)
        super().set(slot, data)


def apply(
    sdf: StreamingDataFrame,
    step: Callable[[Any, Any, int, Store], list[Any]],
    ttl: dt.timedelta | None,
) -> StreamingDataFrame:
    """Replace each message with the items of `step(value, key, timestamp, store)`."""
    from quixstreams import message_context

    sdf.register_store()
    running, stream_id = sdf.processing_context, sdf.stream_id
    latest: dict[int, int] = {}

    def with_store(value: Any, key: Any, stamp: int, headers: Any) -> list[Any]:
        partition = message_context().partition
        transaction = running.checkpoint.get_store_transaction(stream_id, partition)
        if ttl is None:
            return step(value, key, stamp, Store(transaction.as_state(key)))
        before, now = latest.get(partition, 0), time.time_ns() // 1_000_000
        latest[partition] = believed = stamp if 0 <= stamp <= now else now
        shown = min(before, believed)
        state = transaction.as_state(key, timestamp=shown)
        return step(value, key, stamp, ExpiringStore(state, believed, shown, ttl))

    return sdf.apply(with_store, metadata=True, expand=True)
