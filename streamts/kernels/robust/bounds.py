"""Keeps a recurrence finite while it feeds on its own forecasts, near the values it has learned."""

from __future__ import annotations

from streamts.kernels.robust.envelope import PACE_ROOM
from streamts.kernels.running import FAST, SLOW, rate_after
from streamts.kernels.runtime.compiler import kernel
from streamts.kernels.runtime.layout import Fixed, Layout, Struct, Vector

MARGIN = 0.1  # of the width between the marks


def layout(period: int) -> Layout:
    return Layout(
        "bounds",
        decay=Fixed(min(SLOW, 0.05 / period)),  # a yearly peak is still there a year later
        count=int,  # steps, with those that repeated a value
        low=float,
        high=float,
        fall=float,  # how fast new records have been set, per step
        rise=float,
    )


@kernel
def observe(bounds: Struct, y: float) -> None:
    """Move the marks out to an accepted value, and let them creep back toward it."""
    low, high = (bounds.low, bounds.high) if bounds.count else (y, y)
    rate = rate_after(max(bounds.count, 1), FAST)
    bounds.fall += rate * (max(low - y, 0.0) - bounds.fall)
    bounds.rise += rate * (max(y - high, 0.0) - bounds.rise)
    bounds.low = min(y, low + bounds.decay * (y - low))
    bounds.high = max(y, high + bounds.decay * (y - high))
    bounds.count += 1


@kernel
def include(bounds: Struct, y: float) -> None:
    """Move the marks out to a value that says nothing of the pace."""
    bounds.low, bounds.high = min(bounds.low, y), max(bounds.high, y)


@kernel
def _paces(bounds: Struct) -> tuple[float, float]:
    """How fast the bounds widen below and above, with each step ahead.

    New records show a trend that has just begun. The range over the time that it took shows a
    steady one, even while the series is making up for a setback.
    """
    steady = (bounds.high - bounds.low) * rate_after(max(bounds.count, 1), bounds.decay)
    return PACE_ROOM * max(bounds.fall, steady), PACE_ROOM * max(bounds.rise, steady)


@kernel
def clamp(bounds: Struct, value: float, steps: int, room: float, fallback: float) -> float:
    """Bring a forecast for `steps` ahead within bounds that are `room` wider. NaN falls back."""
    margin = MARGIN * (bounds.high - bounds.low) + room
    fall, rise = _paces(bounds)
    low, high = bounds.low - margin - steps * fall, bounds.high + margin + steps * rise
    return low if value < low else high if value > high else value if value == value else fallback


@kernel
def clamp_path(bounds: Struct, path: Vector, logarithms: bool) -> None:
    """As `clamp`, in place, for each step from the next. NaN becomes the low bound.

    A trend in `logarithms` compounds, so it goes on only for as long as the series has lasted.
    """
    margin = MARGIN * (bounds.high - bounds.low)
    low, high = bounds.low - margin, bounds.high + margin
    fall, rise = _paces(bounds)
    for step in range(len(path)):
        steps = min(step + 1, bounds.count) if logarithms else step + 1
        floor, ceiling = low - steps * fall, high + steps * rise
        value = path[step] if path[step] > floor else floor
        path[step] = value if value < ceiling else ceiling
