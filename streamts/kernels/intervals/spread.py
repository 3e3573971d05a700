"""How large a forecaster's errors are, by how far ahead it looks and by the time of the season.

Errors are scored at each of the first leads, and then at leads a twelfth apart. So the forecasts
that await their values take memory in proportion to the horizon. Each lead has a scale, the recent
mean absolute error, and a profile: the mean of error over scale in each part of the season. The
profile is trusted as far as it has predicted the errors.
"""

from __future__ import annotations

import math

import numpy as np

from streamts.kernels.ledger import ledger
from streamts.kernels.ledger.calibration import SLOWING
from streamts.kernels.robust.runs import SETTLED
from streamts.kernels.running import ROUNDING, clip
from streamts.kernels.runtime.compiler import kernel, kernel_with, rare_kernel
from streamts.kernels.runtime.layout import Array, Fixed, Layout, Struct, Vector

SPACING = 12
PARTS = 48  # of a season, at most
SCALE_RATE = 0.02
PROFILE_RATE = 0.05  # for each season
TRUST_RATE = 0.002
CLIP = 8.0  # scales
FORECAST, GAP = 0, 1  # a row of the ledger: the second is the missing steps just before its origin


def layout(horizon: int, period: int) -> Layout:
    chosen = [1]
    while chosen[-1] < horizon:
        chosen.append(min(chosen[-1] + 1 + chosen[-1] // SPACING, horizon))
    leads, parts = np.array(chosen), min(period, PARTS)
    return Layout(
        "spread",
        leads=Fixed(leads),
        slowing=Fixed(leads**-SLOWING),
        period=Fixed(period),
        gap=int,  # missing steps since the last value
        start=int,  # the clock when the scales last started afresh
        run=int,  # clipped one-step errors in a row
        counts=Array(len(leads)),  # errors seen
        ages=Array(len(leads)),  # errors in the scale
        scales=Array(len(leads)),
        profiles=Array(parts, len(leads)),  # less one
        fits=Array(len(leads), 2),  # the two sums of the regression of errors on the profile
        ledger=ledger.layout(ledger.single_leads(chosen), 2, horizon),
    )


@kernel
def _part(spread: Struct, clock: int) -> int:
    period = np.uint64(spread.period)
    return int(np.int64(np.uint64(clock) % period * np.uint64(len(spread.profiles)) // period))


@kernel
def _size(spread: Struct, k: int, part: int) -> float:
    trust = clip(spread.fits[k, 0] / (spread.fits[k, 1] + 1.0), 0.0, 0.99)
    return spread.scales[k] * (1.0 + trust * spread.profiles[part, k])


@kernel
def _place(spread: Struct, lead: float) -> int:
    """The first scored lead that is no nearer than `lead`, or else the last."""
    k = int(min(lead, SPACING, len(spread.leads))) - 1 if lead > 1.0 else 0
    while k + 1 < len(spread.leads) and spread.leads[k] < lead:
        k += 1
    return k


@rare_kernel
def _growth(spread: Struct, k: int, lead: float) -> float:
    """How much larger errors are at `lead` than at lead `k`, if they follow a power of the lead."""
    half = _place(spread, spread.leads[k] // 2)
    if not (half < k and spread.scales[k] > spread.scales[half] > 0.0):
        return 1.0
    rise = math.log(spread.scales[k] / spread.scales[half])
    power = rise / math.log(spread.leads[k] / spread.leads[half])
    return (lead / spread.leads[k]) ** min(power, 1.0)


@kernel_with()
def size(spread: Struct, lead: float, clock: int) -> float:
    """The mean absolute error to expect `lead` steps after a value, for the step at `clock`."""
    leads, k, part = spread.leads, _place(spread, lead), _part(spread, clock)
    while k and spread.counts[k] == 0.0:
        k -= 1
    far = _size(spread, k, part)
    if k == 0 or lead >= leads[k]:
        return far if lead == leads[k] else far * _growth(spread, k, lead)
    return far + (_size(spread, k - 1, part) - far) * (leads[k] - lead) / (leads[k] - leads[k - 1])


@kernel
def count(spread: Struct, lead: int) -> float:
    """How many errors have been seen this far ahead."""
    return spread.counts[_place(spread, lead)]


@kernel
def _observe(spread: Struct, k: int, part: int, error: float) -> None:
    scale = spread.scales[k]
    if scale > 0.0:
        error = min(error, CLIP * scale) if spread.ages[k] else error
        excess, usual = min(error / scale, CLIP) - 1.0, spread.profiles[part, k]
        spread.fits[k, 0] += usual * excess - TRUST_RATE * spread.fits[k, 0]
        spread.fits[k, 1] += usual * usual - TRUST_RATE * spread.fits[k, 1]
        parts = len(spread.profiles)
        slowest = PROFILE_RATE * spread.slowing[k] * parts / spread.period
        rate = max(slowest, parts / (spread.counts[k] + 2.0 * parts))
        spread.profiles[part, k] = usual + rate * (excess - usual)
    if error > 0.0:  # so a flat spell leaves the scale alone, and lowers the profile
        age = spread.ages[k] = spread.ages[k] + 1.0
        # The first errors are those of an untrained model, so they fade faster than in a mean.
        rate = max(SCALE_RATE * spread.slowing[k], 4.0 / (age + 3.0))
        spread.scales[k] = scale + rate * (error - scale)


@kernel
def _watch(spread: Struct, error: float) -> None:
    """Start afresh if the scale no longer says anything of the one-step errors."""
    if error > 0.0:
        spread.run = spread.run + 1 if error > CLIP * spread.scales[0] else 0
        if spread.run >= SETTLED or spread.scales[0] == 0.0:
            spread.start, spread.run = spread.ledger.clock - 1, 0
            for k in range(len(spread.scales)):
                spread.scales[k], spread.ages[k] = error, 0.0


@kernel_with()
def advance(spread: Struct, y: float, forecasts: Vector) -> None:
    """Score the forecasts that were made for `y`, and keep those made after learning it."""
    issued, clock = spread.ledger, spread.ledger.clock
    part = _part(spread, clock)
    spread.gap = 0 if y == y else spread.gap + 1
    ledger.tick(issued)
    for k, lead in enumerate(spread.leads):
        at = ledger.settle(issued, k)
        error = math.nan if at == ledger.NONE else abs(y - issued.rows[at, FORECAST])
        if error == error:
            error = 0.0 if error <= ROUNDING * abs(y) else min(error, 1e150)
            gap = issued.rows[at, GAP]
            widened = size(spread, lead + gap, clock) if gap else 0.0
            if widened:
                error *= size(spread, float(lead), clock) / widened
            if k == 0:
                _watch(spread, error)
            if clock >= spread.start + lead:
                _observe(spread, k, part, error)
            spread.counts[k] += 1.0
        at = ledger.issue(issued, k, lead)
        issued.rows[at, FORECAST], issued.rows[at, GAP] = forecasts[lead - 1], spread.gap
