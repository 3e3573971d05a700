"""Adaptive conformal calibration: each quantile is moved until it has its own share below it.

A *row* holds one step's quantiles at `shares`, a fixed grid. Each is moved by an offset, in units
of the row's width. The offset's parameter takes a gradient step on the pinball loss: up when the
value came above the quantile that was issued, down when not. Over T steps, the share of values
below is then within (change in the parameter) / (step * T) of its target, whatever the errors are.

Offsets are learned at leads that double, and are interpolated between them.
"""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from streamts.kernels.intervals.spread import SLOWING
from streamts.kernels.running import clip
from streamts.kernels.runtime.compiler import kernel, kernel_with, rare_kernel
from streamts.kernels.runtime.layout import Array, Fixed, Layout, Struct, Vector

GRID = (0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
STEP, FINE_STEP = 0.1, 0.01
EAGER = 150  # errors during which the steps are larger
REACH = 10.0  # of a parameter
SLOTS = 32  # rows that await their values, for each lead; farther leads skip origins
NORMAL_WIDTH = 5.83  # from the grid's first quantile to its last, in mean absolute errors
SLACK = 0.25  # how far past a limit a quantile is pushed, in mean absolute errors


def grid(shares: Iterable[float]) -> Vector:
    return np.union1d(GRID, list(shares))


def layout(horizon: int, shares: Vector, period: int, calibrated: bool) -> Layout:
    """Rows that are `calibrated` already are moved slowly, since each step also adds noise."""
    leads = np.unique([*(2 ** np.arange(horizon.bit_length())), horizon])
    strides = -(-leads // SLOTS)
    while (aliased := np.gcd(strides, period) > 1).any():  # visit every time of the season
        strides += aliased
    slots = -(-leads // strides)
    step = FINE_STEP if calibrated else STEP
    rarity = np.clip(np.sqrt(0.05 / np.minimum(shares, 1 - shares)), 0.5, 4)
    return Layout(
        "tails",
        shares=Fixed(shares),
        logits=Fixed(np.log(shares / (1 - shares))),
        first=Fixed(np.searchsorted(shares, GRID[0])),
        last=Fixed(np.searchsorted(shares, GRID[-1])),
        leads=Fixed(leads),
        strides=Fixed(strides),
        starts=Fixed(np.cumsum([0, *slots])),
        steps=Fixed(step * np.outer((leads / strides) ** -SLOWING, rarity)),
        clock=int,
        counts=Array(len(leads)),
        parameters=Array(len(leads), len(shares)),
        issued=Array(slots.sum(), len(shares)),  # a ring for each lead
    )


@kernel
def _offset(parameter: float) -> float:
    return parameter * (1.0 + 0.5 * abs(parameter))  # heavy tails are reached in fewer steps


@kernel
def _unit(tails: Struct, row: Vector) -> float:
    return (row[tails.last] - row[tails.first]) / NORMAL_WIDTH


@kernel
def is_due(tails: Struct, k: int, clock: int) -> bool:
    """Whether a row is issued for lead `k` at this origin."""
    return tails.strides[k] == 1 or clock % tails.strides[k] == 0


@kernel
def _slot(tails: Struct, k: int, clock: int) -> int:
    turn = np.uint64(clock if tails.strides[k] == 1 else clock // tails.strides[k])
    slot = turn % np.uint64(tails.starts[k + 1] - tails.starts[k])
    return tails.starts[k] + int(np.int64(slot))


@kernel_with()
def observe(tails: Struct, y: float, floor: float, ceiling: float) -> None:
    """Score the rows that were issued for `y`."""
    beyond = -math.inf if y <= floor else math.inf if y >= ceiling else math.nan
    for k in range(len(tails.leads)):
        origin = tails.clock - tails.leads[k]
        if origin < 0 or not is_due(tails, k, origin):
            continue
        issued = tails.issued[_slot(tails, k, origin)]
        parameters, steps = tails.parameters[k], tails.steps[k]
        if issued[0] != issued[0]:
            continue
        tails.counts[k] += 1.0
        haste = clip(math.sqrt(EAGER / tails.counts[k]), 1.0, 3.0)
        for i in range(len(issued)):
            # Values that lie at a limit would push a quantile past it for ever.
            if issued[i] != beyond:
                below = y <= floor or (y <= issued[i] and y < ceiling)
                move = haste * steps[i] * (tails.shares[i] - below)
                parameters[i] = clip(parameters[i] + move, -REACH, REACH)


@kernel_with()
def issue(tails: Struct, k: int, row: Vector, floor: float, ceiling: float) -> None:
    """Keep the calibrated `row` of lead `k`. One with no width cannot be moved, nor scored."""
    issued, unit = tails.issued[_slot(tails, k, tails.clock)], _unit(tails, row)
    low, high = floor - SLACK * unit, ceiling + SLACK * unit
    for i in range(len(row)):
        value = row[i] + unit * _offset(tails.parameters[k, i])
        issued[i] = -math.inf if value < low else math.inf if value > high else value
    if not 0.0 < unit < math.inf:
        issued[0] = math.nan


@kernel_with()
def calibrate(tails: Struct, lead: float, row: Vector, floor: float, ceiling: float) -> None:
    """Move the quantiles of `row` in place, and leave them in order and within the limits."""
    leads, unit, k = tails.leads, _unit(tails, row), 1
    while k + 1 < len(leads) and leads[k] < lead:
        k += 1
    weight = min((lead - leads[k - 1]) / (leads[k] - leads[k - 1]), 1.0)
    near, far = tails.parameters[k - 1], tails.parameters[k]
    for i in range(len(row)):
        value = row[i] + unit * _offset(near[i] + weight * (far[i] - near[i]))
        value, j = clip(value, floor, ceiling), i
        while j and row[j - 1] > value:
            row[j] = row[j - 1]
            j -= 1
        row[j] = value


# Between the shares of the grid, a quantile is linear in the logit of its share. Beyond them it
# follows the line from the median through the last one.


@rare_kernel
def position(tails: Struct, share: float) -> float:
    """Where `share` lies in a row, as an index with a fraction."""
    logits, logit, i = tails.logits, math.log(share / (1.0 - share)), 0
    if share < tails.shares[0]:
        return 1.0 - logit / logits[0]
    while i + 1 < len(logits) and tails.shares[i + 1] <= share:
        i += 1
    if share == tails.shares[i]:
        return float(i)
    if i + 1 == len(logits):
        return i + logit / logits[i] - 1.0
    return i + (logit - logits[i]) / (logits[i + 1] - logits[i])


@kernel
def read(row: Vector, at: float) -> float:
    i = int(clip(at, 0.0, len(row) - 1.0))
    if 0.0 <= at < len(row) - 1.0:
        return row[i] + (at - i) * (row[i + 1] - row[i])
    return row[i] + abs(at - i) * (row[i] - row[len(row) // 2])  # the grid is symmetric


@rare_kernel
def surprise(tails: Struct, row: Vector, y: float) -> float:
    """The share of the distribution in the narrowest central interval that holds `y`."""
    middle = i = len(row) // 2
    if y == row[middle]:
        return 0.0
    side = 1 if y > row[middle] else -1
    while 0 <= i + side < len(row) and side * (y - row[i]) > 0.0:
        i += side
    inner = middle if side * (y - row[i]) > 0.0 else i - side
    if row[i] == row[inner]:
        return 1.0
    slope = (tails.logits[i] - tails.logits[inner]) / (row[i] - row[inner])
    return math.tanh(0.5 * abs(tails.logits[inner] + slope * (y - row[inner])))
