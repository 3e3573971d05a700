"""Fast maths assumes that there is no NaN, so it must stay in the kernels that ask for it."""

from __future__ import annotations

import math

from streamts.kernels.runtime.compiler import entry, kernel, kernel_with


@kernel
def is_missing(value: float) -> bool:
    return value != value


@kernel_with(fastmath=True)
def hasty(value: float) -> bool:
    return is_missing(value)


@entry
def both(known: float, value: float) -> bool:
    return hasty(known) or is_missing(value)


def test_a_kernel_does_not_inherit_fast_maths_from_its_first_caller():
    assert both(1.0, math.nan)
