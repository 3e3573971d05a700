"""A record of the lines that `streamts run` has read, which is stored as its Panel's bookmark.

Lines are numbered from 0, through all inputs in turn. The record has the checksum of each recent
line, of each line that opened a recent input, and of an even sample of the rest. So its size is
bounded, however long the stream.
"""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamts.kernels.runtime.layout import Ints

RECENT = 1 << 15  # lines, and the most that the sample holds
OPENING = 32  # lines of an input
MAX_INPUTS = 1_000


def checksums(lines: Sequence[bytes | None]) -> Ints:
    """That of a blank line is 0."""
    return np.array([zlib.crc32(line.strip()) if line else 0 for line in lines], np.int64)


class Record:
    def __init__(self, bookmark: Any) -> None:
        mark = bookmark if isinstance(bookmark, dict) else {}
        if "tail" in mark:
            mark = _from_tail(mark)
        self.numbers: Ints = mark.get("numbers", np.empty(0, np.int64))
        self.sums: Ints = mark.get("checksums", np.empty(0, np.int64))
        self.starts: list[int] = [*mark.get("starts", ())]  # of inputs
        self.unfinished: bool = mark.get("unfinished", False)  # the last input was cut short
        self.size = int(self.numbers[-1]) + 1 if len(self.numbers) else 0
        self._added: list[Ints] = []

    @property
    def spacing(self) -> int:
        """Between the lines of the sample."""
        return 1 << (max(self.size - RECENT, 0) // RECENT).bit_length()

    def is_thinned(self, numbers: Ints) -> Any:
        """Whether each line is so old that its neighbours may be forgotten."""
        return (numbers < self.size - RECENT) & (self.spacing > 1)

    def compare(self, numbers: Ints, sums: Any) -> tuple[Any, Any]:
        """Which lines are known to be those of `numbers`, and which are known not to be."""
        places = np.minimum(np.searchsorted(self.numbers, numbers), len(self.numbers) - 1)
        kept, equal = self.numbers[places] == numbers, self.sums[places] == sums
        return kept & equal, (kept & ~equal) | (numbers >= self.size)

    def add(self, sums: Ints) -> None:
        self._added.append(sums)
        self.size += len(sums)
        if self.size - (self.numbers[-1] if len(self.numbers) else 0) > 4 * RECENT:
            self._thin()

    def bookmark(self) -> dict[str, Any]:
        self._thin()
        return {
            "numbers": self.numbers,
            "checksums": self.sums,
            "starts": [*self.starts],
            "unfinished": self.unfinished,
        }

    def _thin(self) -> None:
        sums = np.concatenate([self.sums, *self._added])
        first_added = self.size - len(sums) + len(self.sums)
        numbers = np.append(self.numbers, np.arange(first_added, self.size))
        del self.starts[1:-MAX_INPUTS]
        openings = np.add.outer(np.array(self.starts, np.int64), np.arange(OPENING))
        recent, sampled = numbers >= self.size - RECENT, numbers % self.spacing == 0
        kept = recent | sampled | np.isin(numbers, openings, kind="sort")
        self.numbers, self.sums, self._added = numbers[kept], sums[kept], []


def _from_tail(mark: dict[str, Any]) -> dict[str, Any]:
    """Release 0.2.0 kept the last few lines, and the first line and length of the last input."""
    size = max(mark["n_lines"], len(mark["tail"]))
    start = size - mark["n_lines"]
    lines = {start: mark["first"]} | dict(enumerate(mark["tail"], size - len(mark["tail"])))
    numbers, sums = np.array(sorted(lines.items()), np.int64).T
    return {"numbers": numbers, "checksums": sums, "starts": [start]}
