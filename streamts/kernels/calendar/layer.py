"""Each day's effect on a series.

    y + offset = (rest + offset) * exp(effect)

or, for a series that goes below zero, `y = rest + effect * unit`. Steps shorter than a day share
their day's effect, which is learned from their mean.
"""

from __future__ import annotations

import math

from streamts.kernels.adjust import layer as adjust
from streamts.kernels.calendar import days
from streamts.kernels.calendar import when as whens
from streamts.kernels.robust.runs import FAR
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
SHORT_GAP = DAY // 12  # over which the last value is carried, for that mean
MOST = 20.0  # effect
LEAST_FACTOR = 0.05


def layout(inner: Layout, when: Layout, open_days: Ints, learner: Layout) -> Layout:
    """`open_days` are the days that the steps of the first week fall on. `learner` is `days`'."""
    return Layout(
        "calendar",
        started=Index(2),
        **adjust.fields(inner),
        zeros=float,  # their recent share
        day=float,  # of the last step
        own=float,  # that day's effect, less the season
        season=float,
        total=float,  # of that day's values
        count=int,
        last=float,  # the last value
        stands=int,  # the seconds for which it may still stand for a missing one
        open_days=Fixed(open_days),
        when=when,
        days=learner,
        coming=scratch(4),  # a day ahead: its number, its season, its slope and its intercept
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
    if layer.zeros > adjust.SPARSE and not layer.negative:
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


@adjust.take_out.register("calendar")
def take_out(layer: Struct, y: float, x: Vector) -> float:
    if whens.is_known(layer.when):
        day = day_of(layer, 0)
        if day != layer.day or not layer.started:
            _turn_to(layer, day)
        layer.when.elapsed += layer.when.width
        if y == y:
            layer.total, layer.count = layer.total + y, layer.count + 1
            layer.last, layer.stands = y, SHORT_GAP
            layer.zeros += ((y == 0.0) - layer.zeros) * layer.when.width / (100 * DAY)
            slope, intercept = line(layer, layer.own + layer.season)
            y = clip((y - intercept) / slope, -LARGEST if layer.negative else 0.0, LARGEST)
        elif layer.stands >= layer.when.width:
            layer.total, layer.count = layer.total + layer.last, layer.count + 1
            layer.stands -= layer.when.width
    return y


@adjust.line_ahead.register("calendar")
def line_ahead(layer: Struct, xs: Matrix, step: int, rest: float) -> tuple[float, float]:
    coming = layer.coming
    if not layer.started:
        return 1.0, 0.0
    if step == 0:
        coming[0], coming[1] = layer.day, layer.season
        coming[2], coming[3] = line(layer, layer.own + layer.season)
    for _ in range(min(day_of(layer, step) - int(coming[0]), days.WINDOW)):
        coming[0] += 1.0
        own, coming[1] = days.effects(layer.days, int(coming[0]), coming[1])
        coming[2], coming[3] = line(layer, own + coming[1])
    return coming[2], coming[3]


@verbs.room.register("calendar")
def room(layer: Struct) -> float:
    """A peak grows with the level, except among sparse sales, where it may be chance."""
    return 0.0 if layer.zeros > adjust.SPARSE else min(layer.moved[0], FAR * layer.days.size)


adjust.register("calendar")
