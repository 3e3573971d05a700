"""Finding which events belong together, in time that grows only with their number."""

from __future__ import annotations

import numpy as np

from streamts.kernels.runtime.compiler import bulk_entry, kernel
from streamts.kernels.runtime.layout import Ints

SCATTER = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio: spreads even strides
MAX_PROBES = 64


@bulk_entry
def number_distinct(values: Ints, bits: int, slots: Ints, codes: Ints, firsts: Ints) -> int:
    """Number the distinct values in order of arrival, and note where each first comes.

    `slots` is a hash table of `2 ** bits` zeros. Return how many values there are, or -1 if they do
    not fit in `firsts`.
    """
    count, mask = 0, len(slots) - 1
    for i in range(len(values)):
        slot = np.int64((np.uint64(values[i]) * SCATTER) >> np.uint64(64 - bits))
        probes = 0
        while slots[slot] and values[firsts[slots[slot] - 1]] != values[i]:
            slot, probes = (slot + 1) & mask, probes + 1
        if probes > MAX_PROBES or (slots[slot] == 0 and count == len(firsts)):
            return -1
        if slots[slot] == 0:
            firsts[count] = i
            count += 1
            slots[slot] = count
        codes[i] = slots[slot] - 1
    return count


@bulk_entry
def group(rows: Ints, positions: Ints, starts: Ints, lasts: Ints, order: Ints) -> bool:
    """Write to `order` the events of each row in turn. Return whether each row's are in time order.

    `starts` is zeros, one more than there are rows, and `lasts` starts low. A negative row is left
    out.
    """
    for row in rows:
        if row >= 0:
            starts[row + 1] += 1
    for row in range(1, len(starts)):
        starts[row] += starts[row - 1]
    is_ordered = True
    for i in range(len(rows)):
        row = rows[i]
        if row >= 0:
            order[starts[row]] = i
            starts[row] += 1
            is_ordered &= positions[i] >= lasts[row]
            lasts[row] = positions[i]
    return is_ordered


@bulk_entry
def find_ends(
    rows: Ints, positions: Ints, width: int, lasts: Ints, seconds: Ints, counts: Ints, falls: Ints
) -> None:
    """For each row, the positions of its last event and its second, and how many it has.

    `falls` counts those that are over a `width` earlier than the one before. `lasts` starts low.
    """
    for i in range(len(rows)):
        row = rows[i]
        if row >= 0:
            counts[row] += 1
            falls[row] += positions[i] + width < lasts[row]
            lasts[row] = positions[i]
            if counts[row] <= 2:
                seconds[row] = positions[i]


@bulk_entry
def sort(positions: Ints, order: Ints, ends: Ints, stack: Ints, work: Ints) -> None:
    """Put each run of `order`, up to its end, in time order. Ties stay as they are.

    A run's events are dealt into as many equal spans of time, and so again for any that share a
    span. On a grid, once is enough. `stack` is as long as `order`, and `work` three times as long.
    """
    n, start = len(order), 0
    for end in ends:
        depth = _push(stack, 0, start, end)
        start = end
        while depth:
            depth -= 2
            first = stack[depth]
            run = order[first : stack[depth + 1]]
            filled = work[2 * n : 2 * n + len(run)]
            if _deal(positions, run, work[: len(run)], work[n : n + len(run)], filled):
                for k in range(len(run)):
                    depth = _push(stack, depth, first + (k and filled[k - 1]), first + filled[k])


@kernel
def _push(stack: Ints, depth: int, start: int, end: int) -> int:
    if end - start < 2:
        return depth
    stack[depth], stack[depth + 1] = start, end
    return depth + 2


@kernel
def _deal(positions: Ints, run: Ints, events: Ints, spans: Ints, filled: Ints) -> bool:
    """Reorder `run` by span, and note where each span ends. Return False if all times are equal."""
    low = high = positions[run[0]]
    for j in range(len(run)):
        events[j], spans[j], filled[j] = run[j], positions[run[j]], 0
        low, high = min(low, spans[j]), max(high, spans[j])
    if low == high:
        return False
    last = len(run) - 1
    scale = last / (high - low)
    for j in range(len(run)):
        spans[j] = min(int((spans[j] - low) * scale + 0.5), last)
        filled[spans[j]] += 1
    total = 0
    for k in range(len(run)):
        total, filled[k] = total + filled[k], total
    for j in range(len(run)):
        run[filled[spans[j]]] = events[j]
        filled[spans[j]] += 1
    return True
