"""Small arithmetic that kernels share, chiefly running averages that one wild value cannot ruin."""

from __future__ import annotations

from streamts.kernels.runtime.compiler import kernel, rare_kernel
from streamts.kernels.runtime.layout import Vector

LARGEST = 1e100  # the limit on inputs: kernels multiply squares, which must not overflow
ROUNDING = 1e-13  # an error below this share of its value is no error
FAST, SLOW = 0.01, 0.001  # rates of averages: for noise, and for what is usual
CLIP = 5.0  # in standard deviations
SPARSE_CLIP = 100.0  # for features: the rare ones of a flag are most of its variance


@kernel
def rate_after(count: int, slowest: float) -> float:
    """A plain mean at first, then an exponential one. `count` includes the new value."""
    return slowest if count * slowest >= 1.0 else 1.0 / count


@kernel
def clip(value: float, low: float, high: float) -> float:
    return low if value < low else high if value > high else value


@kernel
def mean_square(mean: float, square: float, rate: float) -> float:
    return clipped_square(mean, square, rate, CLIP)


@kernel
def clipped_square(mean: float, square: float, rate: float, deviations: float) -> float:
    """Fold in a new square, clipped unless there is no scale yet to clip it to."""
    limit = deviations * deviations * mean
    return mean + rate * ((limit if 0.0 < limit < square else square) - mean)


@rare_kernel
def sort_into(ordered: Vector, values: Vector, n: int) -> int:
    """Sort the first `n` of a few values into `ordered`, without NaN. Return how many there are."""
    count = 0
    for i in range(n):
        if values[i] == values[i]:
            j = count
            while j and ordered[j - 1] > values[i]:
                ordered[j] = ordered[j - 1]
                j -= 1
            ordered[j] = values[i]
            count += 1
    return count


@kernel
def fill(values: Vector, value: float) -> None:
    for i in range(len(values)):
        values[i] = value
