"""Keeps the latest keys in a Panel, so that most events need not load theirs from Quix's store."""

from __future__ import annotations

import collections

from streamts.keyed import Panel
from streamts.keyed.naming import Key
from streamts.state import StateError

MAX_BYTES = 1 << 26


class Loaded:
    """The store has the last word, since a rebalance or an expiry may have changed a key there."""

    def __init__(self, panel: Panel, allow_pickle: bool) -> None:
        self._panel, self._allow_pickle = panel, allow_pickle
        self._dumped = collections.OrderedDict[Key, bytes]()  # from the least recently used
        self._size = 0

    def open(self, key: Key, stored: bytes, *, alone: bool = False) -> None:
        """Make the panel's key what is `stored`, which is empty for a new one."""
        dumped = self._dumped.pop(key, b"")
        self._size -= len(dumped)
        if alone:
            self._shrink(0)
        if stored and stored == dumped:
            return
        self._panel.forget(key)
        if stored:
            try:
                self._panel.load_key(key, stored, allow_pickle=self._allow_pickle)
            except StateError:  # an earlier release's model may need a panel to itself
                self._shrink(0)
                self._panel.load_key(key, stored, allow_pickle=self._allow_pickle)

    def dump(self, key: Key) -> bytes:
        data = self._dumped[key] = self._panel.dump_key(key, allow_pickle=self._allow_pickle)
        self._size += len(data)
        if self._size > MAX_BYTES:
            self._shrink(MAX_BYTES)
        return data

    def _shrink(self, size: int) -> None:
        while self._size > size:
            key, data = self._dumped.popitem(last=False)
            self._size -= len(data)
            self._panel.forget(key)
