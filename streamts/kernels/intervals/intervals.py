"""Calibrated quantiles around a model's forecasts, wherever the model runs.

They start from `base`, the model's own quantiles on the grid of `tails`, which already know of gaps
and seasons. For a model that has none, `base` has no columns, and they start from a normal
distribution as wide as `spread` says.
"""

from __future__ import annotations

import math
from statistics import NormalDist

import numpy as np

from streamts.kernels.intervals import spread, tails
from streamts.kernels.robust import envelope
from streamts.kernels.running import fill
from streamts.kernels.runtime.compiler import kernel, kernel_with
from streamts.kernels.runtime.layout import Fixed, Layout, Matrix, Struct, Vector, scratch


def layout(
    horizon: int, shares: Vector, limits: tuple[float, float], period: int, has_base: bool
) -> Layout:
    """`horizon` is at least 2, and `shares` come from `tails.grid`."""
    normal = NormalDist(sigma=math.sqrt(math.pi / 2))  # its mean absolute value is 1
    return Layout(
        "intervals",
        normal=Fixed(np.array([normal.inv_cdf(share) for share in shares])),
        row=scratch(len(shares)),
        marks=envelope.marks_layout((1,), 0.0, limits),  # for the support: errors give the range
        gap=float,  # missing steps since the last value
        behind=int,  # steps that the model has learned, and that are not yet scored
        spread=spread.layout(1, 1) if has_base else spread.layout(horizon, period),
        tails=tails.layout(horizon, shares, period, has_base),
    )


@kernel
def see(intervals: Struct, y: float, behind: int) -> None:
    """Note a step as it comes. Its forecasts may be scored later."""
    envelope.observe(intervals.marks, y)
    intervals.gap = 0.0 if y == y else intervals.gap + 1.0
    intervals.behind = behind


@kernel
def _floor(intervals: Struct, base: Matrix, step: int) -> float:
    """A model that had learned before it was wrapped may know of negative values."""
    marks = intervals.marks
    return marks.floor if base.shape[1] and base[step, 0] < 0.0 else envelope.lowest(marks)


@kernel_with()
def _begin(
    intervals: Struct, forecasts: Vector, base: Matrix, step: int, gap: float, now: int
) -> None:
    """Fill `row` with the quantiles of a step before they are calibrated."""
    row = intervals.row
    if base.shape[1]:
        for i in range(len(row)):
            row[i] = base[step, i]
    else:
        size = spread.size(intervals.spread, gap + step + 1.0, now + step)
        for i in range(len(row)):
            row[i] = forecasts[step] + size * intervals.normal[i]


@kernel_with()
def advance(intervals: Struct, y: float, forecasts: Vector, base: Matrix) -> None:
    """Score what was issued for `y`, and keep what is issued after learning it."""
    state, floor, ceiling = intervals.tails, _floor(intervals, base, 0), intervals.marks.ceiling
    y = envelope.cleaned(intervals.marks, y)
    if y != y and state.clock == 0:
        return
    if y == y:
        tails.observe(state, y, floor, ceiling)
    spread.advance(intervals.spread, y, forecasts)
    gap, now = spread.gap(intervals.spread), intervals.spread.clock
    for k in range(len(state.leads)):
        if tails.is_due(state, k, state.clock):
            _begin(intervals, forecasts, base, state.leads[k] - 1, gap, now)
            tails.issue(state, k, intervals.row, floor, ceiling)
    state.clock += 1


@kernel_with()
def _calibrated(intervals: Struct, forecasts: Vector, base: Matrix, step: int) -> float:
    """Fill `row` with a step's quantiles. Return how many errors they rest on."""
    gap, floor = 0.0 if base.shape[1] else intervals.gap, _floor(intervals, base, step)
    _begin(intervals, forecasts, base, step, gap, intervals.spread.clock + intervals.behind)
    tails.calibrate(
        intervals.tails, gap + step + 1.0, intervals.row, floor, intervals.marks.ceiling
    )
    if not abs(forecasts[step]) < math.inf:
        return 0.0
    return math.inf if base.shape[1] else spread.count(intervals.spread, step + 1)


@kernel
def _is_known(share: float, count: float) -> bool:
    """Whether there are as many errors as split conformal prediction would need."""
    return count > 0.0 and 2.0 * min(share, 1.0 - share) * (count + 1.0) > 1.0 - 1e-9


@kernel_with()
def quantiles(
    intervals: Struct, forecasts: Vector, base: Matrix, shares: Vector, table: Matrix
) -> None:
    """Fill `table` as the verb does. Steps past those of `base` are unknown."""
    known = min(len(forecasts), len(base))
    for step in range(known, len(forecasts)):
        fill(table[step], math.nan)
    if not known:
        return
    positions = table[known - 1]  # overwritten last
    for i in range(len(shares)):
        positions[i] = tails.position(intervals.tails, shares[i])
    floor = math.inf
    for step in range(known):
        count = _calibrated(intervals, forecasts, base, step)
        floor = min(floor, _floor(intervals, base, step))
        for i in range(len(shares)):
            value = tails.read(intervals.row, positions[i])
            table[step, i] = value if _is_known(shares[i], count) else math.nan
    whole = base.shape[1] > 0 and not intervals.marks.fractional
    envelope.keep_to_support(intervals.marks, floor, whole, table)


@kernel
def score(intervals: Struct, forecasts: Vector, base: Matrix, y: float) -> float:
    """How unusual `y` is as the next value, from 0 to 1."""
    count = _calibrated(intervals, forecasts, base, 0)
    if y != y or intervals.row[0] != intervals.row[0] or not _is_known(0.95, count):
        return 0.0
    return tails.surprise(intervals.tails, intervals.row, y)
