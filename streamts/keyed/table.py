"""Keys, and the matrix in which each has a row."""

from __future__ import annotations

import itertools
import numbers
import re
import reprlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamts.kernels.runtime.layout import Ints, Layout

MAX_KEY_LENGTH = 1_024
GROWTH = 8  # the matrix grows by one part in this many

_SURROGATE = re.compile("[\ud800-\udfff]")

Key = str | int


def check_key(name: str, key: Any) -> Key:
    """`key` as a built-in str or int."""
    if isinstance(key, str):
        if len(key) > MAX_KEY_LENGTH:
            raise ValueError(
                f"{name} has {len(key):,} characters; the limit is {MAX_KEY_LENGTH:,}."
            )
        if not key.isascii() and _SURROGATE.search(key):
            raise ValueError(f"{name} is not valid Unicode: {reprlib.repr(key)}.")
        return str.__str__(key)
    if type(key) is np.int64:
        return int(key)
    # A column of whole numbers turns into floats when one is missing.
    exact = isinstance(key, float) and key.is_integer() and abs(key) < 2**53
    whole = exact or isinstance(key, numbers.Integral)
    if not whole or isinstance(key, bool) or not -(2**63) <= key < 2**64:
        shown = "larger" if type(key) is int else reprlib.repr(key)
        raise ValueError(f"{name} must be text or a 64-bit whole number, but is {shown}.")
    return int(key)


def are_plain(keys: list[Any]) -> bool:
    """A quick test that the usual kinds of key pass, and `check_key` would leave as they are."""
    kinds = set(map(type, keys))
    if kinds == {str}:
        return max(map(len, keys)) <= MAX_KEY_LENGTH and all(map(str.isascii, keys))
    return kinds == {int} and min(keys) >= -(2**63) and max(keys) < 2**64


class Table:
    """Keys stay in order of arrival. A row that no key uses is all zeros."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.rows: dict[Key, int] = {}
        self.states = np.zeros((0, layout.size))
        self._free: list[int] = []

    def column(self, field: str) -> Any:
        """A view of a field of the timeline in every row. Do not keep it: the matrix can move."""
        return self.states[:, self.layout.fields["line." + field].start]

    def used(self) -> Ints:
        return np.fromiter(self.rows.values(), np.int64, len(self.rows))

    def find(self, keys: Sequence[Any]) -> Ints:
        """Each key's row, or -1."""
        return np.fromiter(map(self.rows.get, keys, itertools.repeat(-1)), np.int64, len(keys))

    def add(self, key: Key) -> int:
        row = self._free.pop() if self._free else len(self.rows)
        if row == len(self.states):
            self._reserve(row + 1)
        self.rows[key] = row
        return row

    def add_many(self, keys: Sequence[Key]) -> Ints:
        reused = min(len(keys), len(self._free))
        end = len(self.rows) + len(self._free)
        self._reserve(end + len(keys) - reused)
        rows = [self._free.pop() for _ in range(reused)]
        rows += range(end, end + len(keys) - reused)
        self.rows.update(zip(keys, rows, strict=True))
        return np.array(rows, np.int64)

    def remove(self, key: Key) -> int:
        row = self.rows.pop(key)
        self.states[row] = 0.0
        self._free.append(row)
        return row

    def _reserve(self, n_rows: int) -> None:
        have = len(self.states)
        if n_rows > have:
            shape = max(n_rows, have + have // GROWTH + 1), self.layout.size
            try:
                self.states.resize(shape)  # in place, so that memory never holds two copies
            except ValueError:  # something else refers to it, such as a traceback or a debugger
                self.states = np.concatenate([self.states, np.zeros((shape[0] - have, shape[1]))])
