"""The effect of holidays on weekly steps, which moves with them from week to week.

    y = rest * (1 + effect)

or, for a series that goes below zero, `y = rest + effect * size`. Each holiday has a cell for its
own week and for the week on each side, so a week may be labelled by its first day or by its last.
An effect is the mean of its cell's weeks, shrunk as a feature's is by how little it stands out.
"""

from __future__ import annotations

from streamts.kernels.adjust import layer as adjust
from streamts.kernels.calendar import dates, names
from streamts.kernels.calendar import when as whens
from streamts.kernels.calendar.dates import IDS, NAMES
from streamts.kernels.calendar.days import WILD, YEARS
from streamts.kernels.calendar.layer import DAY, LEAST_FACTOR
from streamts.kernels.robust.runs import REAL
from streamts.kernels.running import CLIP, FAST, fill, mean_square, rate_after
from streamts.kernels.runtime import verbs
from streamts.kernels.runtime.compiler import kernel, kernel_with
from streamts.kernels.runtime.layout import (
    Array,
    Fixed,
    Index,
    Ints,
    Layout,
    Matrix,
    Struct,
    Vector,
)

SIDES = (0, -7, 7)  # days from a week to its holiday's
LEVEL = 6  # weeks
THRESHOLD = 5.0  # the squared t statistic from which an effect counts


def layout(inner: Layout, when: Layout, holidays: Ints, place: str) -> Layout:
    return Layout(
        "weeks",
        **adjust.fields(inner),
        started=Index(2),
        count=int,  # values
        level=float,  # of the rest
        size=float,  # its mean magnitude
        noise=float,  # the mean square of a week's distance from the level, over the size
        means=Array(NAMES, len(SIDES)),
        counts=Array(NAMES, len(SIDES)),
        holidays=Fixed(holidays),
        names=names.layout(place),
        when=when,
    )


@kernel
def effect_of(layer: Struct, cell: int, side: int) -> float:
    mean = layer.means[cell, side] if cell >= 0 else 0.0
    signal, chance = layer.counts[cell, side] * mean * mean, THRESHOLD * layer.noise
    return mean * (1.0 - chance / signal) if signal > chance else 0.0


@kernel_with()
def cell_of(layer: Struct, ahead: int, learning: bool) -> tuple[int, int]:
    """Of a week's cells, that with the largest effect, or else the first. It is -1 if none."""
    holidays, start = layer.holidays, whens.time_of(layer.when, ahead) // DAY
    best, best_side = -1, 0
    for side in range(len(SIDES)):
        first = IDS * (start + SIDES[side]) - 1
        for i in range(dates.count_to(holidays, first), dates.count_to(holidays, first + 7 * IDS)):
            cell = names.cell_of(layer.names, holidays, holidays[i] % IDS)
            if learning:
                if cell < 0:
                    cell = names.claim(layer.names, holidays[i] // IDS)
                    fill(layer.counts[cell], 0.0)
                layer.names.latest[cell] = holidays[i] // IDS
            if best < 0 or abs(effect_of(layer, cell, side)) > abs(
                effect_of(layer, best, best_side)
            ):
                best, best_side = cell, side
    return best, best_side


@kernel
def line(layer: Struct, effect: float) -> tuple[float, float]:
    return (1.0, effect * layer.size) if layer.negative else (max(1.0 + effect, LEAST_FACTOR), 0.0)


@adjust.take_out.register("weeks")
@kernel_with()
def take_out(layer: Struct, y: float, x: Vector) -> float:
    if not whens.is_known(layer.when):
        return y
    layer.started = 1
    cell, side = cell_of(layer, 0, True)
    layer.when.elapsed += layer.when.width
    if y != y:
        return y
    if layer.size:
        away = (y - layer.level) / layer.size
        error = away - effect_of(layer, cell, side)
        if cell >= 0 and layer.count > REAL and abs(error) < WILD:  # or else it is a glitch
            count = layer.counts[cell, side] = min(layer.counts[cell, side] + 1.0, YEARS)
            layer.means[cell, side] += (away - layer.means[cell, side]) / count
            error = away - effect_of(layer, cell, side) if count == 1.0 else error
        layer.noise = mean_square(
            layer.noise, min(error * error, WILD), rate_after(layer.count, FAST)
        )
    slope, offset = line(layer, effect_of(layer, cell, side))
    rest = tamed = (y - offset) / slope
    if layer.size and abs(rest - layer.level) > CLIP * layer.size:
        tamed = layer.level + (CLIP if rest > layer.level else -CLIP) * layer.size
    layer.count += 1
    rate = rate_after(layer.count, 1.0 / LEVEL)
    layer.level += rate * (tamed - layer.level)
    layer.size += rate * (abs(tamed) - layer.size)
    return rest


@adjust.line_ahead.register("weeks")
def line_ahead(layer: Struct, xs: Matrix, step: int, rest: float) -> tuple[float, float]:
    cell, side = cell_of(layer, step, False)
    return line(layer, effect_of(layer, cell, side) if layer.started else 0.0)


@verbs.room.register("weeks")
def room(layer: Struct) -> float:
    return layer.moved[0]


adjust.register("weeks")
