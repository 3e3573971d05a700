"""Calibrated quantiles around a model's forecasts, wherever the model runs.

They start from `base`, the model's own quantiles on the calibrator's grid, which already know of
gaps and seasons. For a model that has none, `base` has no columns, and they start from a normal
distribution as wide as `spread` says.
"""

from __future__ import annotations

import math
from statistics import NormalDist

import numpy as np

from streamts.kernels.intervals import spread
from streamts.kernels.ledger import calibration, dependence, ledger
from streamts.kernels.robust import envelope
from streamts.kernels.running import fill
from streamts.kernels.runtime.compiler import kernel, kernel_with
from streamts.kernels.runtime.layout import Fixed, Layout, Matrix, Struct, Vector, scratch


def reach(horizon: int) -> int:
    """The furthest lead that is scored: enough to tell how errors grow over a gap."""
    return max(horizon, dependence.FEWEST)


def layout(
    horizon: int, shares: Vector, limits: tuple[float, float], period: int, has_base: bool
) -> Layout:
    """Leads that double are calibrated, and `horizon`. `shares` come from `calibration.grid`."""
    normal = NormalDist(sigma=math.sqrt(math.pi / 2))  # its mean absolute value is 1
    scored = reach(horizon)
    leads = np.unique([*(2 ** np.arange(scored.bit_length())), horizon]).tolist()
    return Layout(
        "intervals",
        normal=Fixed(np.array([normal.inv_cdf(share) for share in shares])),
        row=scratch(len(shares)),
        marks=envelope.marks_layout((1,), 0.0, limits),  # for the support: errors give the range
        gap=float,  # missing steps since the last value
        behind=int,  # steps that the model has learned, and that are not yet scored
        spread=spread.layout(1, 1) if has_base else spread.layout(scored, period),
        dependence=dependence.layout(scored),
        calibrator=calibration.layout(ledger.single_leads(leads), shares, period, not has_base),
    )


@kernel
def see(intervals: Struct, y: float, behind: int) -> None:
    """Note a step as it comes. Its forecasts may be scored later."""
    envelope.observe(intervals.marks, y)
    intervals.gap = 0.0 if y == y else intervals.gap + 1.0
    intervals.behind = behind


@kernel
def _floor(intervals: Struct, forecasts: Vector, base: Matrix, step: int) -> float:
    """The model may know of negative values: from before it was wrapped, or from a trend."""
    lowest = base[step, 0] if base.shape[1] else forecasts[step]
    return intervals.marks.floor if lowest < 0.0 else envelope.lowest(intervals.marks)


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
    floor, ceiling = _floor(intervals, forecasts, base, 0), intervals.marks.ceiling
    calibrator, y = intervals.calibrator, envelope.cleaned(intervals.marks, y)
    if y != y and calibrator.ledger.clock == 0:
        return
    calibration.observe(calibrator, y, floor, ceiling)
    spread.advance(intervals.spread, y, forecasts)
    gap, now = float(intervals.spread.gap), intervals.spread.ledger.clock
    for band, lead in enumerate(calibrator.ledger.lasts):
        _begin(intervals, forecasts, base, lead - 1, gap, now)
        calibration.issue(calibrator, band, lead, intervals.row, 0.0, floor, ceiling)
    dependence.observe(intervals.dependence, y)
    if dependence.is_due(intervals.dependence):
        for step in range(intervals.dependence.ledger.lasts[0]):
            _begin(intervals, forecasts, base, step, gap, now)
            width = 0.5 * (intervals.row[calibrator.last] - intervals.row[calibrator.first])
            dependence.issue(intervals.dependence, step + 1, forecasts[step], width)


@kernel_with()
def _calibrated(intervals: Struct, forecasts: Vector, base: Matrix, step: int) -> float:
    """Fill `row` with a step's quantiles. Return how many errors they rest on."""
    gap, floor = 0.0 if base.shape[1] else intervals.gap, _floor(intervals, forecasts, base, step)
    _begin(intervals, forecasts, base, step, gap, intervals.spread.ledger.clock + intervals.behind)
    calibration.calibrate(
        intervals.calibrator, gap + step + 1.0, intervals.row, floor, intervals.marks.ceiling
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
        positions[i] = calibration.position(intervals.calibrator, shares[i])
    floor = math.inf
    for step in range(known):
        count = _calibrated(intervals, forecasts, base, step)
        floor = min(floor, _floor(intervals, forecasts, base, step))
        for i in range(len(shares)):
            value = calibration.read(intervals.row, positions[i])
            table[step, i] = value if _is_known(shares[i], count) else math.nan
    whole = base.shape[1] > 0 and intervals.marks.count > 0 and not intervals.marks.fractional
    envelope.keep_to_support(intervals.marks, floor, whole, table)


@kernel
def score(intervals: Struct, forecasts: Vector, base: Matrix, y: float) -> float:
    """How unusual `y` is as the next value, from 0 to 1."""
    count = _calibrated(intervals, forecasts, base, 0)
    if y != y or intervals.row[0] != intervals.row[0] or not _is_known(0.95, count):
        return 0.0
    return calibration.surprise(intervals.calibrator, intervals.row, y)
