"""A forecaster that takes an effect out of a series, for another to forecast, and puts it back.

    y = slope * rest + offset

The inner forecaster learns `rest`. A kind of effect gives `take_out` and `line_ahead` a rule for
its layout's name, and calls `register`.
"""

from __future__ import annotations

import math
from typing import Any

from streamts.kernels.runtime import verbs
from streamts.kernels.runtime.compiler import generic, kernel_with
from streamts.kernels.runtime.layout import Fixed, Layout, Matrix, Struct, Vector, scratch

LOGISTIC = math.sqrt(3.0) / math.pi  # standard deviations for each unit of log odds
SPARSE = 0.05  # the share of zeros from which every effect multiplies, so that zeros stay zeros


def fields(inner: Layout, passes_features: bool = False) -> dict[str, Any]:
    return {
        "negative": int,  # whether any value has been
        "passes_features": Fixed(int(passes_features)),
        "inner": inner,
        "moved": scratch(1),  # the most that the effect added to the last forecast, or took from it
        "nothing": scratch(0, 0),
    }


@generic
def take_out(layer: Struct, y: float, x: Vector) -> float:
    """Learn a step's effect, and return the rest of `y`."""
    raise NotImplementedError


@generic
def line_ahead(layer: Struct, xs: Matrix, step: int, rest: float) -> tuple[float, float]:
    """The slope and the offset of each step ahead in turn, given the forecast of its rest."""
    raise NotImplementedError


@generic
def swing(layer: Struct, y: float, deviations: float) -> float:
    """How far `y` moves at that step, if its effect is so many standard deviations larger."""
    raise NotImplementedError


@kernel_with()
def _put_back(layer: Struct, xs: Matrix, shares: Vector, out: Vector, table: Matrix) -> None:
    layer.moved[0] = 0.0
    for step in range(len(out)):
        slope, offset = line_ahead(layer, xs, step, out[step])
        mean = slope * out[step] + offset
        layer.moved[0], out[step] = max(layer.moved[0], abs(mean - out[step])), mean
        for i, share in enumerate(shares):  # the effect's error is independent of that of the rest
            value = slope * table[step, i] + offset
            added = swing(layer, mean, LOGISTIC * math.log(share / (1.0 - share)))
            if added:
                value += math.copysign(math.hypot(value - mean, added) - abs(value - mean), added)
            table[step, i] = value


def _learn(layer: Struct, y: float, x: Vector) -> None:
    layer.negative |= y < 0.0
    verbs.learn(layer.inner, take_out(layer, y, x), x if layer.passes_features else x[:0])


def _forecast(layer: Struct, xs: Matrix, out: Vector) -> None:
    verbs.forecast(layer.inner, xs if layer.passes_features else layer.nothing, out)
    _put_back(layer, xs, out[:0], out, layer.nothing)


def _quantiles(layer: Struct, xs: Matrix, shares: Vector, out: Vector, table: Matrix) -> None:
    verbs.quantiles(layer.inner, layer.nothing, shares, out, table)
    _put_back(layer, xs, shares, out, table)


def _no_swing(layer: Struct, y: float, deviations: float) -> float:
    return 0.0


def register(name: str, swings: Any = _no_swing) -> None:
    """Make a forecaster of the layout with this name, which has `fields` among its own."""
    verbs.learn.register(name)(_learn)
    verbs.forecast.register(name)(_forecast)
    verbs.quantiles.register(name)(_quantiles)
    swing.register(name)(swings)
