"""Finds the wrong times in a frame that is nearly in order, before sorting makes them look right.

A *stray* is a row that does not lie between its key's rows before and after it, though they are in
order.
"""

from __future__ import annotations

from streamts.kernels.panel.phase import MEMORY
from streamts.kernels.runtime.compiler import bulk_entry, kernel
from streamts.kernels.runtime.layout import Ints

EARLY, FAR = 1, 2  # a stray that came before its time, and one far from all of its key's rows


@bulk_entry
def find(positions: Ints, order: Ints, ends: Ints, width: int, marks: Ints) -> int:
    """Mark the strays, and count them. `order` has each key's rows in turn, up to its end."""
    start = found = 0
    for end in ends:
        own, start = order[start:end], end
        if not _is_nearly_ordered(positions, own):
            continue
        low = high = positions[own[0]]
        for j in range(len(own)):
            if not _is_stray(positions, own, j):
                low, high = min(low, positions[own[j]]), max(high, positions[own[j]])
        spacing = max(width, (high - low) // len(own))
        for j in range(len(own)):
            at = positions[own[j]]
            if max(low - at, at - high) // spacing > MEMORY:
                marks[own[j]], found = FAR, found + 1
            elif _is_stray(positions, own, j) and at > positions[own[j + 1]]:
                marks[own[j]], found = EARLY, found + 1
    return found


@kernel
def _is_nearly_ordered(positions: Ints, own: Ints) -> bool:
    falls = 0
    for j in range(1, len(own)):
        falls += positions[own[j]] < positions[own[j - 1]]
        if falls * MEMORY > len(own):
            return False
    return falls > 0


@kernel
def _is_stray(positions: Ints, own: Ints, j: int) -> bool:
    if not 1 < j < len(own) - 2:  # at either end, two rows may only have swapped places
        return False
    before, at, after = positions[own[j - 1]], positions[own[j]], positions[own[j + 1]]
    return before <= after and not before <= at <= after
