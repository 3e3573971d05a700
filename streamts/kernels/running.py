"""Running averages that one wild value cannot ruin."""

from __future__ import annotations

from streamts.kernels.compiler import kernel

CLIP = 5.0  # in standard deviations


@kernel
def rate_after(count: int, slowest: float) -> float:
    """A plain mean at first, then an exponential one. `count` includes the new value."""
    return slowest if count * slowest >= 1.0 else 1.0 / count


@kernel
def clip(value: float, low: float, high: float) -> float:
    return low if value < low else high if value > high else value


@kernel
def mean_square(mean: float, square: float, rate: float) -> float:
    """Fold in a new square, clipped unless there is no scale yet to clip it to."""
    limit = CLIP * CLIP * mean
    return mean + rate * ((limit if 0.0 < limit < square else square) - mean)
