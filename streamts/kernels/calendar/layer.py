"""A forecaster that takes each day's effect out of a series, for another to forecast.

    y + offset = (rest + offset) * exp(effect)

or, for a series that goes below zero, `y = rest + effect * unit`. Steps shorter than a day share
their day's effect, which is learned from their mean.
"""

from __future__ import annotations

import math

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
SPARSE = 0.05  # the share of zeros from which effects only multiply, so that zeros stay zeros
LEAST_FACTOR = 0.05


def layout(inner: Layout, when: Layout, open_days: Ints, holidays: Ints, place: str) -> Layout:
    """`open_days` are the days that the steps of the first week fall on."""
    return Layout(
        "calendar",
        started=Index(2),
        negative=int,  # whether any value has been
        zeros=float,  # their recent share
        day=float,  # of the last step
        own=float,  # that day's effect, less the season
        season=float,
        total=float,  # of that day's values
        count=int,
        open_days=Fixed(open_days),
        when=when,
        days=days.layout(holidays, place),
        inner=inner,
        no_table=scratch(0, 0),
    )


@kernel
def day_of(layer: Struct, ahead: int) -> int:
    time = whens.time_of(layer.when, ahead)
    week, nth = divmod((time + whens.shift_at(layer.when, time)) // DAY, len(layer.open_days))
    return 7 * week + layer.open_days[nth]


@kernel_with()
def line(layer: Struct, effect: float) -> tuple[float, float]:
    """The slope and the intercept that turn the rest into the series."""
    if days.adds(layer.days):
        return 1.0, effect * days.unit(layer.days)
    gain = math.expm1(clip(effect, -MOST, MOST))
    if layer.zeros > SPARSE and not layer.negative:
        return max(1.0 + (1.0 + days.OFFSET) * gain, LEAST_FACTOR), 0.0
    return 1.0 + gain, gain * days.OFFSET * layer.days.size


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
    layer.negative |= y < 0.0
    if whens.is_known(layer.when):
        day = day_of(layer, 0)
        if day != layer.day or not layer.started:
            _turn_to(layer, day)
        layer.when.elapsed += layer.when.width
        if y == y:
            layer.total, layer.count = layer.total + y, layer.count + 1
            layer.zeros += ((y == 0.0) - layer.zeros) * layer.when.width / (100 * DAY)
            slope, intercept = line(layer, layer.own + layer.season)
            y = clip((y - intercept) / slope, -LARGEST if layer.negative else 0.0, LARGEST)
    verbs.learn(layer.inner, y, x)


@kernel_with()
def _put_back(layer: Struct, out: Vector, table: Matrix) -> None:
    day, own, season = int(layer.day), layer.own, layer.season
    slope, intercept = line(layer, own + season)
    for step in range(len(out) if layer.started else 0):
        for _ in range(min(day_of(layer, step) - day, days.WINDOW)):
            day += 1
            own, season = days.effects(layer.days, day, season)
            slope, intercept = line(layer, own + season)
        out[step] = slope * out[step] + intercept
        for i in range(table.shape[1]):
            table[step, i] = slope * table[step, i] + intercept


@verbs.room.register("calendar")
def room(layer: Struct) -> float:
    return verbs.room(layer.inner)


@verbs.forecast.register("calendar")
def forecast(layer: Struct, xs: Matrix, out: Vector) -> None:
    verbs.forecast(layer.inner, xs, out)
    _put_back(layer, out, layer.no_table)


@verbs.quantiles.register("calendar")
def quantiles(layer: Struct, xs: Matrix, shares: Vector, out: Vector, table: Matrix) -> None:
    verbs.quantiles(layer.inner, xs, shares, out, table)
    _put_back(layer, out, table)
