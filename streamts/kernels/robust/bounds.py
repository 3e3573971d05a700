"""How far a forecast may stray from the values that a series has taken."""

from __future__ import annotations

from streamts.kernels.running import FAST, SLOW, rate_after
from streamts.kernels.runtime.compiler import kernel
from streamts.kernels.runtime.layout import Fixed, Layout, Struct, Vector

MARGIN = 0.1  # of the width between the marks
PACE_ROOM = 2.0  # times the pace at which the series has moved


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
def clamp_path(bounds: Struct, path: Vector) -> None:
    """As `clamp`, in place, for each step from the next. NaN becomes the low bound."""
    margin = MARGIN * (bounds.high - bounds.low)
    low, high = bounds.low - margin, bounds.high + margin
    fall, rise = _paces(bounds)
    for step in range(len(path)):
        floor, ceiling = low - (step + 1) * fall, high + (step + 1) * rise
        value = path[step] if path[step] > floor else floor
        path[step] = value if value < ceiling else ceiling
