"""From the network's outputs for a band to the mean and the quantiles of each step in it.

    median = pool + sum_k w[k] (candidate[k] - pool) + offset
    quantile[i] = median -+ gap[i] * sum_j width[j] basis[j] + r (recent[i] - recent median)

The mean has weights of its own and no offset, and each side has its own gaps and widths. Together
these are a band's *recipe*. `training/model.py` states the same in a form that has gradients.
"""

from __future__ import annotations

import math

from streamts.kernels.combine import candidates, inputs
from streamts.kernels.combine.candidates import N
from streamts.kernels.combine.network import (
    BASES,
    GAPS,
    LEANINGS,
    OFFSET,
    RECENT,
    USED,
    WIDTHS,
)
from streamts.kernels.combine.recent import SHARES, SIDE
from streamts.kernels.running import clip
from streamts.kernels.runtime.compiler import kernel, kernel_with
from streamts.kernels.runtime.layout import Struct, Vector

SHAPE = USED  # a recipe has a place for each output, then for each quantile of the latest values
SIZE = SHAPE + len(SHARES)
OFFSET_SIZE = 0.3  # units for each unit of output
SKEW = 3.0  # errors by which the mean may lie from the median
PEAK_CHANCE = 0.2  # that a peak which has been seen once comes back a season later
STEEPEST = 8.0  # of an output that is a logarithm


@kernel_with(fastmath=True)
def _weigh(logits: Vector, weights: Vector) -> None:
    top = logits[0]
    for k in range(0, N, 4):  # four at a time, since each comparison waits for the last
        top = max(top, max(logits[k], logits[k + 1], logits[k + 2], logits[k + 3]))
    total = 0.0
    for k in range(N):  # like exp(logit - top), but it vectorises, and it reaches zero
        weight = max(1.0 + (logits[k] - top) / 16.0, 0.0)
        fourth = (weight * weight) * (weight * weight)
        weight = (fourth * fourth) * (fourth * fourth)
        weights[k] = weight
        total += weight
    for k in range(N):
        weights[k] /= total


@kernel_with(fastmath=True)
def weigh(network: Struct, recipe: Vector) -> None:
    """Write the recipe's weights. The mean's logits add to the median's."""
    given, outputs = network.inputs, network.outputs
    for head in range(2):
        for kind in range(inputs.KINDS):
            leaning, part = outputs[LEANINGS + head * inputs.KINDS + kind], given[kind * N :]
            for k in range(N):
                outputs[k] += leaning * part[k]
        _weigh(outputs, recipe[head * N :])
        for k in range(N):
            outputs[k] += outputs[N + k]


@kernel_with("optsize")
def shape(
    network: Struct, unit: float, end: int, size: float, least: float, recipe: Vector
) -> None:
    """Write the rest, for a band that ends at `end`, and whose forecasts are about `size`.

    All of it shrinks with the `least` loss, so a series that some candidate fits has no spread.
    """
    recipe[OFFSET] = OFFSET_SIZE * least * unit * network.outputs[OFFSET]
    for i in range(WIDTHS, USED):
        recipe[i] = (least if i >= GAPS else 1.0) * math.exp(min(network.outputs[i], STEEPEST))
    for side in range(2):
        widths, gaps = recipe[WIDTHS + side * BASES :], recipe[GAPS + side * SIDE :]
        widths[0] *= unit
        widths[1] *= unit / math.sqrt(end)
        widths[2] *= unit
        widths[3] *= unit / (size + unit)
        for i in range(1, SIDE):
            gaps[i] += gaps[i - 1]
        for i in range(SIDE):
            recipe[SHAPE + side * (SIDE + 1) + i] *= recipe[RECENT + side]


@kernel_with(fastmath=True)
def ease(old: Vector, new: Vector, share: float, recipe: Vector) -> None:
    for i in range(SIZE):
        recipe[i] = old[i] + share * (new[i] - old[i])


@kernel_with(fastmath=True)
def centres(recipe: Vector, row: Vector, error: float) -> tuple[float, float]:
    """How far the median, before its offset, and the mean lie from the pool's forecast.

    No mean lies further from its median than the values do, and `error` is a rough measure of that.
    """
    middle = mean = 0.0
    for k in range(N):
        middle, mean = middle + recipe[k] * row[k], mean + recipe[N + k] * row[k]
    return middle, middle + clip(mean - middle, -SKEW * error, SKEW * error)


@kernel_with(fastmath=True)
def spread(
    recipe: Vector, row: Vector, step: int, noise: float, middle: float, mean: float, out: Vector
) -> None:
    """Write each of `SHARES`' quantiles, less the median. `noise` is the phase's share of error."""
    scatter = 0.0
    for k in range(N):
        scatter += recipe[k] * abs(row[k] - middle)
    spreads = (
        row[candidates.SEASON_SPREAD],
        row[candidates.ECHO_SPREAD],
        row[candidates.LONG_SPREAD],
    )
    bases = (1.0, math.sqrt(step), noise, abs(mean), scatter) + spreads  # noqa: RUF005
    below = middle - row[candidates.LOW_QUARTILE], middle - row[candidates.LOWEST]
    above = row[candidates.HIGH_QUARTILE] - middle, row[candidates.HIGHEST] - middle
    low = high = out[SIDE] = 0.0
    for j in range(len(bases)):
        low += recipe[WIDTHS + j] * bases[j]
        high += recipe[WIDTHS + BASES + j] * bases[j]
    for j in range(len(below)):
        low += recipe[WIDTHS + len(bases) + j] * max(below[j], 0.0)
        high += recipe[WIDTHS + BASES + len(bases) + j] * max(above[j], 0.0)
    for i in range(SIDE):
        out[SIDE - 1 - i] = recipe[SHAPE + SIDE - 1 - i] - low * recipe[GAPS + i]
        out[SIDE + 1 + i] = recipe[SHAPE + SIDE + 1 + i] + high * recipe[GAPS + SIDE + i]


@kernel
def allow_for_peak(quantiles: Vector, peak: float) -> None:
    """Stretch the tail on its side toward a `peak`, which is measured from the median too."""
    side = 1 if peak > 0.0 else -1
    for i in range(1, SIDE + 1 if peak else 0):
        share = 1.0 - (1.0 - SHARES[SIDE + i]) / PEAK_CHANCE  # of the way there
        quantiles[SIDE + side * i] = side * max(
            side * quantiles[SIDE + side * i], share * abs(peak)
        )
