"""Membership families. To add one, write its profile and list it in `FAMILIES`.

A profile takes `u`, the distance from a set's centre in widths, and the set's `shape`, which starts
at zero. It returns the logarithm of the degree, and its derivatives by `u` and by `shape`. Every
profile starts with a degree of a half at `u = HALF`, so that a width means the same in each family.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from streamts.kernels.runtime.compiler import kernel

HALF = math.sqrt(2.0 * math.log(2.0))
FOOT = 2.0 * HALF  # where an upright triangle reaches zero
STEEPNESS = 2.0  # of a sigmoid, for each width
OUTSIDE = -60.0  # stands for log 0, so that the nearest rule answers where none fires

Profile = Callable[[float, float], tuple[float, float, float]]


@kernel
def _gaussian(u: float, shape: float) -> tuple[float, float, float]:
    return -0.5 * u * u, -u, 0.0


@kernel
def _log_sigmoid(t: float) -> tuple[float, float]:
    """log(1 / (1 + exp(-t))) and its derivative, without overflow."""
    small = math.exp(-abs(t))
    return min(t, 0.0) - math.log(1.0 + small), (small if t > 0.0 else 1.0) / (1.0 + small)


@kernel
def _bell(u: float, shape: float) -> tuple[float, float, float]:
    # 1 / (1 + |u / HALF| ** power)
    if u == 0.0:
        return 0.0, 0.0, 0.0
    power = 4.0 * math.exp(shape)
    t = -power * math.log(abs(u) / HALF)
    value, slope = _log_sigmoid(t)
    return value, -slope * power / u, slope * t


@kernel
def _ramp(u: float, top: float, foot: float) -> tuple[float, float, float, float]:
    """A side that falls from 1 at `top` to 0 at `foot`, with derivatives by all three."""
    left = foot - abs(u)
    if abs(u) <= top:
        return 0.0, 0.0, 0.0, 0.0
    if left <= 0.0:
        return OUTSIDE + left, -math.copysign(1.0, u), 0.0, 1.0
    run = foot - top
    return math.log(left / run), -math.copysign(1.0, u) / left, 1.0 / run, 1.0 / left - 1.0 / run


@kernel
def _triangular(u: float, shape: float) -> tuple[float, float, float]:
    # The shape leans the triangle: one foot moves out as the other moves in.
    side = math.copysign(0.5 * FOOT, u)
    value, by_u, _, by_foot = _ramp(u, 0.0, FOOT + side * shape)
    return value, by_u, by_foot * side


@kernel
def _trapezoidal(u: float, shape: float) -> tuple[float, float, float]:
    # The shape widens the plateau, and the feet move in by as much.
    top = 0.4 * HALF * (1.0 + shape)
    value, by_u, by_top, by_foot = _ramp(u, top, FOOT - top)
    return value, by_u, 0.4 * HALF * (by_top - by_foot)


@kernel
def _sigmoidal(u: float, shape: float) -> tuple[float, float, float]:
    # The upper sets have negative widths, so every set opens away from the middle.
    value, slope = _log_sigmoid(STEEPNESS * (HALF - u))
    return value, -STEEPNESS * slope, 0.0


def _corners(centre: float, width: float, **places: float) -> dict[str, float]:
    return dict(zip(places, sorted(centre + width * u for u in places.values()), strict=True))


class Family(NamedTuple):
    profile: Profile
    n_parameters: int  # 2 learns the centre and the width; 3 learns the shape too
    textbook: Callable[[float, float, float], dict[str, float]]  # from centre, width and shape


FAMILIES = {
    "gaussian": Family(_gaussian, 2, lambda c, w, s: {"mean": c, "sigma": abs(w)}),
    "bell": Family(_bell, 3, lambda c, w, s: {"a": HALF * abs(w), "b": 2 * math.exp(s), "c": c}),
    "triangular": Family(
        _triangular, 3, lambda c, w, s: _corners(c, FOOT * w, a=s / 2 - 1, b=0, c=s / 2 + 1)
    ),
    "trapezoidal": Family(
        _trapezoidal,
        3,
        lambda c, w, s: _corners(c, 0.4 * HALF * w, a=s - 4, b=-1 - s, c=1 + s, d=4 - s),
    ),
    "sigmoidal": Family(_sigmoidal, 2, lambda c, w, s: {"a": -STEEPNESS / w, "c": c + HALF * w}),
}


def _switch(profiles: list[Profile]) -> Callable[[int, float, float], tuple[float, float, float]]:
    """Chain the profiles into one kernel. The family is then data, and all share compiled code."""
    last, number = profiles[-1], len(profiles) - 1

    def only(family: int, u: float, shape: float) -> tuple[float, float, float]:
        return last(u, shape)

    if number == 0:
        return kernel(only)
    earlier = _switch(profiles[:-1])

    def either(family: int, u: float, shape: float) -> tuple[float, float, float]:
        return last(u, shape) if family == number else earlier(family, u, shape)

    either.__qualname__ += str(number)  # compiled symbols take their names from it
    return kernel(either)


profile = _switch([family.profile for family in FAMILIES.values()])
