"""Checks stored states, so that no file can make a kernel index out of range."""

from __future__ import annotations

from streamts.kernels.runtime.compiler import entry
from streamts.kernels.runtime.layout import Ints, Vector


@entry
def first_breach(states: Vector, size: int, limits: Ints) -> int:
    """The first word of a state that is not a whole number below its limit, or -1.

    `states` holds states of `size` words end to end. `limits` holds pairs of a word and its limit.
    """
    for start in range(0, len(states), max(size, 1)):
        for i in range(0, len(limits), 2):
            value = states[start + limits[i]]
            if not (0.0 <= value < limits[i + 1] and value == int(value)):
                return limits[i]
    return -1
