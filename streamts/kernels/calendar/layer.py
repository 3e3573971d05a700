"""A forecaster that takes each day's effect out of a series, for another to forecast.

    y + offset = (rest + offset) * exp(effect)

Steps shorter than a day share their day's effect, which is learned from their mean.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from streamts.kernels.calendar import days
from streamts.kernels.calendar import when as whens
from streamts.kernels.running import LARGEST, clip
from streamts.kernels.runtime import verbs
from streamts.kernels.runtime.compiler import kernel, kernel_with
from streamts.kernels.runtime.layout import (
    Fixed,
    Index,
    Ints,
    Layout,
    Matrix,
    Struct,
    Vector,
    scratch,
)

DAY = 86_400
WHOLE = 0.9  # the share of its steps that a day needs for its mean to count
MOST = 20.0  # effect


def layout(
    inner: Layout, when: Layout, open_days: Ints, holidays: Ints, limits: Sequence[float]
) -> Layout:
    """`open_days` are the days that the steps of the first week fall on."""
    return Layout(
        "calendar",
        started=Index(2),
        negative=Index(2),  # whether the series has ever been
        day=float,  # of the last step
        own=float,  # that day's effect, less the season
        season=float,
        total=float,  # of that day's values
        count=int,
        floor=Fixed(float(limits[0])),
        ceiling=Fixed(float(limits[1])),
        open_days=Fixed(open_days),
        when=when,
        days=days.layout(holidays),
        inner=inner,
        no_table=scratch(0, 0),
    )


@kernel
def day_of(layer: Struct, ahead: int) -> int:
    time = whens.time_of(layer.when, ahead)
    week, nth = divmod((time + whens.shift_at(layer.when, time)) // DAY, len(layer.open_days))
    return 7 * week + layer.open_days[nth]


@kernel
def _apply(layer: Struct, y: float, gain: float, offset: float) -> float:
    """An effect takes no series below zero that has never been there."""
    moved = clip(y + (y + offset) * gain, -LARGEST, LARGEST)
    return moved if layer.negative or moved >= 0.0 else min(y, 0.0)


@kernel
def _gain(effect: float) -> float:
    return math.expm1(clip(effect, -MOST, MOST)) if effect else 0.0


@kernel_with()
def _turn_to(layer: Struct, day: int) -> None:
    """End the last day, and those between. After a leap, a window's worth stands for them."""
    last = int(layer.day)
    if not (layer.started and 0 < day - last <= days.WINDOW):
        last = day - days.WINDOW
    whole = layer.count and layer.count * layer.when.width >= WHOLE * DAY
    mean = layer.total / layer.count if whole and last == layer.day else math.nan
    for ended in range(last, day):
        days.take(layer.days, ended, mean if ended == last else math.nan, layer.own)
        layer.own, layer.season = days.effects(layer.days, ended + 1, layer.season)
    layer.started, layer.day, layer.total, layer.count = 1, day, 0.0, 0


@verbs.learn.register("calendar")
def learn(layer: Struct, y: float, x: Vector) -> None:
    if whens.is_known(layer.when):
        day = day_of(layer, 0)
        if day != layer.day or not layer.started:
            _turn_to(layer, day)
        layer.when.elapsed += layer.when.width
        if y == y:
            layer.negative |= y < 0.0
            layer.total, layer.count = layer.total + y, layer.count + 1
            y = _apply(layer, y, _gain(-layer.own - layer.season), days.offset(layer.days))
    verbs.learn(layer.inner, y, x)


@kernel_with()
def _put_back(layer: Struct, out: Vector, table: Matrix) -> None:
    day, own, season, offset = int(layer.day), layer.own, layer.season, days.offset(layer.days)
    gain = _gain(own + season)
    for step in range(len(out) if layer.started else 0):
        for _ in range(min(day_of(layer, step) - day, days.WINDOW)):
            day += 1
            own, season = days.effects(layer.days, day, season)
            gain = _gain(own + season)
        out[step] = clip(_apply(layer, out[step], gain, offset), layer.floor, layer.ceiling)
        for i in range(table.shape[1]):
            if table[step, i] == table[step, i]:
                quantile = _apply(layer, table[step, i], gain, offset)
                table[step, i] = clip(quantile, layer.floor, layer.ceiling)


@verbs.forecast.register("calendar")
def forecast(layer: Struct, xs: Matrix, out: Vector) -> None:
    verbs.forecast(layer.inner, xs, out)
    _put_back(layer, out, layer.no_table)


@verbs.quantiles.register("calendar")
def quantiles(layer: Struct, xs: Matrix, shares: Vector, out: Vector, table: Matrix) -> None:
    verbs.quantiles(layer.inner, xs, shares, out, table)
    _put_back(layer, out, table)
