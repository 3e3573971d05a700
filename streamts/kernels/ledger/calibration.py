"""Adaptive conformal calibration: each quantile is moved until it has its own share below it.

A *row* holds one step's quantiles at `shares`, a fixed grid. Each is moved by an offset, in units
of the row's width. The offset's parameter takes a gradient step on the pinball loss: up when the
value came above the quantile that was issued, down when not. Over T steps, the share of values
below is then within (change in the parameter) / (step * T) of its target, whatever the errors are.

Offsets are learned for each band of a ledger, and are interpolated between the bands' last leads.
A row may come with a *noise*: the logarithm of how large errors are at its time of the season. The
`power` of that by which rows are to be widened is learned too, from misses of the outer deciles.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

import numpy as np

from streamts.kernels.ledger import ledger
from streamts.kernels.running import clip
from streamts.kernels.runtime.compiler import kernel, kernel_with, rare_kernel
from streamts.kernels.runtime.layout import Array, Fixed, Layout, Struct, Vector

GRID = (0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
STEP, FINE_STEP = 0.1, 0.02
POWER_STEP = 0.02
SLOWING = 0.4  # errors h steps ahead come in runs, so steps shrink by h to this power
EAGER = 150  # errors during which the steps are larger
REACH = 10.0  # of a parameter
MOST_ROWS, FINE_ROWS = 32, 6  # that await their values, in each band
NORMAL_WIDTH = 5.83  # from the grid's first quantile to its last, in mean absolute errors
NORMAL_LOGIT = 0.7  # such errors from the median, for each unit of a share's logit
SLACK = 0.25  # how far past a limit a quantile is pushed, in mean absolute errors


def grid(shares: Iterable[float]) -> Vector:
    return np.union1d(GRID, list(shares))


def layout(bands: Sequence[range], shares: Vector, period: int, rough: bool) -> Layout:
    """Rows that are not `rough` have the right shape, and are only stretched about their median.

    They move slowly, since each step also adds noise.
    """
    issued = ledger.layout(bands, len(shares) + 1, MOST_ROWS if rough else FINE_ROWS, period)
    runs = issued.declared["lasts"].value / issued.declared["strides"].value
    logits = np.log(shares / (1 - shares))
    rarity = np.clip(np.sqrt(0.05 / np.minimum(shares, 1 - shares)), 0.5, 4)
    steps = STEP * rarity if rough else FINE_STEP * np.abs(logits)
    return Layout(
        "calibrator",
        shares=Fixed(shares),
        logits=Fixed(logits),
        first=Fixed(np.searchsorted(shares, GRID[0])),
        last=Fixed(np.searchsorted(shares, GRID[-1])),
        steps=Fixed(np.outer(runs**-SLOWING, steps)),
        rough=Fixed(int(rough)),
        eager=Fixed(EAGER * rough),
        slack=Fixed(SLACK * rough),
        decile=Fixed(np.searchsorted(shares, 0.1)),
        power=float,
        counts=Array(len(bands)),
        parameters=Array(len(bands), len(shares)),
        ledger=issued,
    )


@kernel
def _offset(parameter: float) -> float:
    return parameter * (1.0 + 0.5 * abs(parameter))  # heavy tails are reached in fewer steps


@kernel
def _unit(calibrator: Struct, row: Vector) -> float:
    return (row[calibrator.last] - row[calibrator.first]) / NORMAL_WIDTH


@kernel
def _moved(
    calibrator: Struct, i: int, value: float, median: float, unit: float, by: float
) -> float:
    if not calibrator.rough:  # so that one long tail cannot move the quantiles near the median
        unit = abs(value - median) / (NORMAL_LOGIT * abs(calibrator.logits[i]) + 1e-9)
    return value + unit * _offset(by)


@kernel_with()
def observe(calibrator: Struct, y: float, floor: float, ceiling: float) -> None:
    """Move on a step, and score the rows that were issued for `y`, unless it is NaN."""
    beyond = -math.inf if y <= floor else math.inf if y >= ceiling else math.nan
    ledger.tick(calibrator.ledger)
    for band in range(len(calibrator.counts)):
        at = ledger.settle(calibrator.ledger, band)
        if at == ledger.NONE or y != y:
            continue
        issued, parameters = calibrator.ledger.rows[at], calibrator.parameters[band]
        calibrator.counts[band] += 1.0
        haste = clip(math.sqrt(calibrator.eager / calibrator.counts[band]), 1.0, 3.0)
        low, high = issued[calibrator.decile], issued[-2 - calibrator.decile]
        if -math.inf < low < high < math.inf:
            excess = (not low <= y <= high) - 0.2
            calibrator.power = clip(calibrator.power + POWER_STEP * issued[-1] * excess, 0.0, 1.0)
        for i in range(len(parameters)):
            # Values that lie at a limit would push a quantile past it for ever.
            if issued[i] != beyond:
                below = y <= floor or (y <= issued[i] and y < ceiling)
                move = haste * calibrator.steps[band, i] * (calibrator.shares[i] - below)
                parameters[i] = clip(parameters[i] + move, -REACH, REACH)


@kernel_with()
def issue(
    calibrator: Struct,
    band: int,
    lead: int,
    row: Vector,
    noise: float,
    floor: float,
    ceiling: float,
) -> None:
    """Keep `row` as it is once calibrated. One with no width cannot be moved, nor scored."""
    unit = _unit(calibrator, row)
    at = ledger.issue(calibrator.ledger, band, lead) if 0.0 < unit < math.inf else ledger.NONE
    if at != ledger.NONE:
        issued = calibrator.ledger.rows[at]
        issued[-1] = noise
        low, high = floor - calibrator.slack * unit, ceiling + calibrator.slack * unit
        for i in range(len(row)):
            by = calibrator.parameters[band, i]
            value = _moved(calibrator, i, row[i], row[len(row) // 2], unit, by)
            issued[i] = -math.inf if value < low else math.inf if value > high else value


@kernel_with()
def calibrate(calibrator: Struct, lead: float, row: Vector, floor: float, ceiling: float) -> None:
    """Move the quantiles of `row` in place, and leave them in order and within the limits."""
    leads, unit, band = calibrator.ledger.lasts, _unit(calibrator, row), 0
    while band + 1 < len(leads) and leads[band] < lead:
        band += 1
    near, far = calibrator.parameters[max(band - 1, 0)], calibrator.parameters[band]
    weight = min((lead - leads[band - 1]) / (leads[band] - leads[band - 1]), 1.0) if band else 1.0
    # Beyond the last band, the model's own record of errors there says more than nearer misses do.
    share = 1.0 if calibrator.rough else min(2.0 * leads[band] / lead, 1.0)
    median = row[len(row) // 2]
    for i in range(len(row)):
        by = share * (near[i] + weight * (far[i] - near[i]))
        value = _moved(calibrator, i, row[i], median, unit, by)
        value, j = clip(value, floor, ceiling), i
        while j and row[j - 1] > value:
            row[j] = row[j - 1]
            j -= 1
        row[j] = value


# Between the shares of the grid, a quantile is linear in the logit of its share. Beyond them it
# follows the line from the median through the last one.


@rare_kernel
def position(calibrator: Struct, share: float) -> float:
    """Where `share` lies in a row, as an index with a fraction."""
    logits, logit, i = calibrator.logits, math.log(share / (1.0 - share)), 0
    if share < calibrator.shares[0]:
        return 1.0 - logit / logits[0]
    while i + 1 < len(logits) and calibrator.shares[i + 1] <= share:
        i += 1
    if share == calibrator.shares[i]:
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
def surprise(calibrator: Struct, row: Vector, y: float) -> float:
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
    slope = (calibrator.logits[i] - calibrator.logits[inner]) / (row[i] - row[inner])
    return math.tanh(0.5 * abs(calibrator.logits[inner] + slope * (y - row[inner])))
