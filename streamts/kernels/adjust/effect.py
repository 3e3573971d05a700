"""The features' effect on a series.

    y = factor * (scale * rest + shift) + amount

`factor` is the effect if it multiplies, and `amount` if it adds. When the slopes move, `scale` and
`shift` make up for it at the features' recent values, so `rest` does not jump. Until a term has a
slope, `rest` is `y` exactly.
"""

from __future__ import annotations

import math

from streamts.kernels.adjust import layer as adjust
from streamts.kernels.adjust import terms
from streamts.kernels.adjust.regression import (
    ADDS,
    MULTIPLIES,
    TARGETS,
    TINY,
    leader,
)
from streamts.kernels.adjust.terms import TERMS, VALUE
from streamts.kernels.robust.runs import FAR
from streamts.kernels.running import ROUNDING, clip
from streamts.kernels.runtime.compiler import kernel, kernel_with
from streamts.kernels.runtime.layout import Struct, Vector

CLOSED = 0.1  # the factor below which a zero says nothing of the rest
NOTHING = 1e-3  # the share of the mean that stands for zero, which has no logarithm
# How far a feature is believed beyond its range, and a factor beyond the highest value. Both grow
# as less is left unexplained.
MARGIN, RECORD = 1.0, 0.5


@kernel_with()
def _between(fit: Struct, target: int, row: Vector, other: Vector) -> float:
    """How much higher a target is at one row's terms than at another's."""
    total = 0.0
    for k in range(len(fit.trusts)):
        for j in range(TERMS * k, TERMS * (k + 1) if fit.trusts[k] else 0):
            total += fit.slopes[target, j] * (row[TARGETS + j] - other[TARGETS + j])
    return total


@kernel_with()
def at(layer: Struct, row: Vector) -> tuple[float, float]:
    """The factor and the amount."""
    centre, factor = layer.centre, 1.0
    amount = _between(layer.fit, leader(layer.fit), row, centre)
    if amount and not layer.fit.adds:
        factor, amount = clip(math.exp(amount), ROUNDING, layer.most), 0.0
    if layer.zeros and not layer.negative and centre[ADDS] > 0.0:
        whole = factor + amount / centre[ADDS]
        if layer.zeros > adjust.SPARSE or whole < CLOSED:
            most = (1.0 + RECORD) * layer.highest / (abs(layer.baseline.level[ADDS]) + TINY)
            return clip(whole, 0.0, most), 0.0
    return factor, amount


@kernel
def line(layer: Struct, row: Vector) -> tuple[float, float]:
    """The slope and the offset that turn the rest into the series, at this row."""
    factor, amount = at(layer, row)
    return factor * (1.0 + layer.growth), factor * layer.shift + amount


@kernel
def observe(layer: Struct, row: Vector, rate: float) -> None:
    """Update `excess` for a row that is about to join the recent level, at this rate."""
    power = clip(_between(layer.fit, MULTIPLIES, row, layer.baseline.level), -FAR, FAR)
    if power or layer.excess:
        mean = (1.0 - rate) * (1.0 + layer.excess) + rate * math.exp(power)
        layer.excess = mean * math.exp(-rate * power) - 1.0


@kernel
def recent(layer: Struct) -> tuple[float, float]:
    """The mean factor and the mean amount of the recent rows."""
    factor, amount = at(layer, layer.baseline.level)
    return factor * (1.0 if layer.fit.adds or factor == 1.0 else 1.0 + layer.excess), amount


@kernel
def make_up(layer: Struct, factor: float, amount: float) -> None:
    """Keep the rest as it was, given what `recent` returned before the slopes moved."""
    new_factor, new_amount = recent(layer)
    if min(factor, new_factor) > NOTHING:
        layer.growth = (1.0 + layer.growth) * factor / new_factor - 1.0
        layer.shift = (factor * layer.shift + amount - new_amount) / new_factor


@kernel
def slope_of(layer: Struct, k: int) -> float:
    """The leader's, for a feature near its mean."""
    slopes, usual = layer.fit.slopes[leader(layer.fit), TERMS * k :], layer.usual
    near = max(usual.means[k], usual.origins[k] / FAR)
    bent = slopes[terms.BEND] * (2.0 * (usual.means[k] - usual.origins[k]) - usual.seconds[k])
    return slopes[VALUE] + bent + (slopes[terms.LOG] / near if usual.positive[k] else 0.0)


@kernel
def part_of(layer: Struct, k: int, row: Vector) -> float:
    """What a feature adds to the leader by being away from its recent level."""
    slopes, level, part = layer.fit.slopes[leader(layer.fit)], layer.baseline.level, 0.0
    for j in range(TERMS * k, TERMS * (k + 1) if layer.fit.trusts[k] else 0):
        part += slopes[j] * (row[TARGETS + j] - level[TARGETS + j])
    return part
