"""The last few values of a series, looked up by lag."""

from __future__ import annotations

import numpy as np

from streamts.kernels.runtime.compiler import kernel
from streamts.kernels.runtime.layout import Array, Index, Layout, Struct, Vector


def layout(size: int, array: type[Array] = Array) -> Layout:
    size = max(size, 1)
    return Layout("ring", newest=Index(size), values=array(size))


@kernel
def slot(newest: int, size: int, lag: int) -> np.uint64:
    """Where the value from `lag` steps ago lies, for `lag` from 1 to `size`."""
    at = newest + lag - 1
    return np.uint64(at - size if at >= size else at)  # unsigned: no test for a negative index


@kernel
def advance(newest: int, size: int) -> int:
    """The slot for the next value, which is that of the oldest."""
    return (newest if newest else size) - 1


@kernel
def push(ring: Struct, value: float) -> None:
    newest = advance(ring.newest, len(ring.values))
    ring.values[np.uint64(newest)] = value
    ring.newest = newest


@kernel
def add(values: Vector, amount: float) -> None:
    for i in range(len(values)):
        values[i] += amount


@kernel
def remap(values: Vector, old: float, new: float, factor: float) -> None:
    for i in range(len(values)):
        values[i] = new + factor * (values[i] - old)


@kernel
def add_periodic(ring: Struct, period: int, lag: int, amount: float) -> None:
    """Add to each value whose lag is `lag`, give or take whole periods."""
    values = ring.values
    for back in range((lag - 1) % period + 1, len(values) + 1, period):
        values[slot(ring.newest, len(values), back)] += amount


def newest_first(ring: Struct, count: int) -> list[float]:
    return np.roll(ring.values, -ring.newest)[:count].tolist()
