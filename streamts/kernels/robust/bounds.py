"""How far a forecast may stray from the values that a series has taken."""

from __future__ import annotations

from streamts.kernels.robust.runs import SETTLED
from streamts.kernels.running import FAST, LARGEST, SLOW, rate_after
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
        records=float,  # the share of the latest steps that set one
        growth=float,  # the share by which each of those steps widened the range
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
    beyond = max(low - y, y - high, 0.0)
    bounds.records += ((beyond > 0.0) - bounds.records) / SETTLED
    bounds.growth += ((beyond / (beyond + high - low) if beyond else 0.0) - bounds.growth) / SETTLED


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
def compound(bounds: Struct, room: float) -> float:
    """Where record follows record, the range compounds. Return the room for one more step of it."""
    share = bounds.growth * bounds.records  # below 1, since a flat range cannot keep widening
    return min(room + (room + bounds.high - bounds.low) * share / (1.0 - share), LARGEST)


@kernel
def is_onward(bounds: Struct, value: float) -> bool:
    """Whether it lies on the side where records have been set."""
    return value > bounds.high if bounds.rise > bounds.fall else value < bounds.low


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
