"""From the network's outputs for a band to the mean and the quantiles of each step in it.

    median = pool + sum_k w[k] (candidate[k] - pool) + offset
    quantile[i] = median -+ gap[i] * sum_j width[j] basis[j]

The mean has weights of its own and no offset, and each side has its own gaps and widths. Together
these are a band's *recipe*. `training/model.py` states the same in a form that has gradients.
"""

from __future__ import annotations

import math

import numpy as np

from streamts.kernels.blend import inputs
from streamts.kernels.blend.candidates import ECHO_SPREAD, SEASON_SPREAD, N
from streamts.kernels.blend.network import (
    BASES,
    GAPS,
    LEANINGS,
    OFFSET,
    SHARES,
    SIDE,
    SIZE,
    WIDTHS,
)
from streamts.kernels.runtime.compiler import kernel, kernel_with
from streamts.kernels.runtime.layout import Struct, Vector

ODDS = np.log(np.array(SHARES) / (1 - np.array(SHARES)))
OFFSET_SIZE = 0.3  # units for each unit of output
HOPELESS = 2.5  # inputs for losses of about three times the pool's, which rule a candidate out
STEEPEST = 8.0  # of an output that is a logarithm


@kernel_with(fastmath=True)
def _weigh(logits: Vector, weights: Vector) -> None:
    top = logits[0]
    for k in range(N):
        top = logits[k] if logits[k] > top else top
    total = 0.0
    for k in range(N):  # like exp(logit - top), but it vectorises, and it reaches zero
        weight = max(1.0 + (logits[k] - top) / 16.0, 0.0)
        for _ in range(4):
            weight *= weight
        weights[k] = weight
        total += weight
    for k in range(N):
        weights[k] /= total


@kernel_with(fastmath=True)
def weigh(network: Struct, unit: float, recipe: Vector) -> None:
    """Write the recipe's weights and offset. The mean's logits add to the median's."""
    outputs, slow, fast = network.outputs, network.inputs[2 * N :], network.inputs[3 * N :]
    for k in range(N):
        outputs[k] -= 1e3 * ((slow[k] > HOPELESS) & (fast[k] > HOPELESS))
    for head in range(2):
        for kind in range(inputs.KINDS):
            leaning, given = (
                outputs[LEANINGS + head * inputs.KINDS + kind],
                network.inputs[kind * N :],
            )
            for k in range(N):
                outputs[k] += leaning * given[k]
        _weigh(outputs, recipe[head * N :])
        for k in range(N):
            outputs[k] += outputs[N + k]
    recipe[OFFSET] = OFFSET_SIZE * unit * outputs[OFFSET]


@kernel_with("optsize")
def shape(network: Struct, unit: float, end: int, size: float, recipe: Vector) -> None:
    """Write the widths and gaps of a band that ends at `end`, whose forecasts are about `size`."""
    for i in range(WIDTHS, SIZE):
        recipe[i] = math.exp(min(network.outputs[i], STEEPEST))
    for side in range(2):
        widths, gaps = recipe[WIDTHS + side * BASES :], recipe[GAPS + side * SIDE :]
        widths[0] *= unit
        widths[1] *= unit / math.sqrt(end)
        widths[2] *= unit
        widths[3] *= unit / (size + unit)
        for i in range(1, SIDE):
            gaps[i] += gaps[i - 1]


@kernel_with(fastmath=True)
def ease(old: Vector, new: Vector, share: float, recipe: Vector) -> None:
    for i in range(SIZE):
        recipe[i] = old[i] + share * (new[i] - old[i])


@kernel_with(fastmath=True)
def centre(recipe: Vector, head: int, row: Vector) -> float:
    """How far the median (head 0) or the mean (head 1) lies from the pool's forecast."""
    weights, total = recipe[head * N :], 0.0 if head else recipe[OFFSET]
    for k in range(N):
        total += weights[k] * row[k]
    return total


@kernel_with(fastmath=True)
def spread(recipe: Vector, row: Vector, step: int, noise: float, mean: float, out: Vector) -> None:
    """Write each of `SHARES`' quantiles, less the median. `noise` is the phase's share of error."""
    middle, scatter = centre(recipe, 0, row) - recipe[OFFSET], 0.0
    for k in range(N):
        scatter += recipe[k] * abs(row[k] - middle)
    bases = 1.0, math.sqrt(step), noise, abs(mean), scatter, row[SEASON_SPREAD], row[ECHO_SPREAD]
    low = high = out[SIDE] = 0.0
    for j in range(BASES):
        low += recipe[WIDTHS + j] * bases[j]
        high += recipe[WIDTHS + BASES + j] * bases[j]
    for i in range(SIDE):
        out[SIDE - 1 - i] = -low * recipe[GAPS + i]
        out[SIDE + 1 + i] = high * recipe[GAPS + SIDE + i]


@kernel
def between(quantiles: Vector, share: float) -> float:
    """Any quantile from those of `SHARES`, on straight lines in the logarithm of the odds."""
    odds, i = math.log(share / (1.0 - share)), 1
    while i < 2 * SIDE and ODDS[i] < odds:
        i += 1
    along = (odds - ODDS[i - 1]) / (ODDS[i] - ODDS[i - 1])
    return quantiles[i - 1] + along * (quantiles[i] - quantiles[i - 1])
