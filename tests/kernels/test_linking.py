"""Kernels that are linked into an entry give what Python gives."""

from __future__ import annotations

import itertools

import numpy as np
import pytest

from streamts.kernels.runtime.compiler import entry, kernel_with
from streamts.kernels.runtime.layout import Matrix


@kernel_with()
def stride(start: int, stop: int, step: int) -> int:
    total = 0
    for i in range(start, stop, step):
        total = 3 * total + i
    return total


def loops(start: int, stop: int, step: int, table: Matrix) -> tuple:
    a, b, last = 1, 2, -9
    for last in range(start, stop):
        for j in range(last):
            if j == 2:
                break
            a, b = b, a + (j if last % 2 else -j)
    return a, b, last, stride(start, stop, step), table[start, -1], table[0, stop], len(table)


def test_loops_indices_and_errors():
    compiled, table = entry(loops), np.arange(42.0).reshape(6, 7)
    for case in itertools.product(range(-2, 6), range(-2, 6), (-2, 1, 3)):
        assert compiled(*case, table) == loops(*case, table)
    with pytest.raises(ValueError, match="must not be zero"):  # raised inside a kernel
        compiled(0, 1, 0, table)
