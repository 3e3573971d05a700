"""Days that stand out, and which cell of the calendar explains each.

A cell offers two explanations: that its days have an effect of their own, and that they are like
a Sunday. Each keeps its size and its odds against the day's other explanations, the plainest of
which is that the day is ordinary. So Thanksgiving goes to the fourth Thursday of November and not
to the 27th, and an outlier that does not come back is forgotten.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from streamts.kernels.calendar.dates import HOLIDAY, SIZES, TABLES
from streamts.kernels.running import clip, fill
from streamts.kernels.runtime.compiler import kernel, kernel_with, rare_kernel
from streamts.kernels.runtime.layout import Array, Fixed, Layout, Struct, Vector, scratch

ODDS, SIZE, VARIANCE = range(3)  # of an explanation. VARIANCE is that of its SIZE

# For each table, the odds that an outlier seen once will come back in its cell
PRIORS = (30.0, 30.0, 1.0, 3.0, 0.03, 1.0, 0.05, 0.05, 1.0)
OUTLIERS = 0.02  # the share of days that stand out for no reason
WIDE = 8.0  # the scale of an unknown effect, in units of noise
VARIES = 0.2  # an effect's change from one time to the next, as a share of it
LARGE = 2.0  # an effect of about tenfold, beyond which a first sighting is more likely a glitch
SUNDAY_VARIANCE = 0.1
RENEWAL = 0.1  # the odds that a cell has taken on a new effect
SUREST = 1e4


def layout() -> Layout:
    return Layout(
        "peaks",
        starts=Fixed(np.cumsum((0, *SIZES[:-1]))),
        priors=Fixed(OUTLIERS * np.array(PRIORS)),
        cells=Array(sum(SIZES), 2, 3),  # the second explanation is "like a Sunday"
        hits=Array(TABLES),  # of explanations that were not yet sure
        misses=Array(TABLES),
        credit=Array(TABLES),  # the factor that they put on each prior, less 1
        fits=scratch(TABLES, 2),
    )


@kernel
def weight(peaks: Struct, table: int, cell: int, form: int) -> float:
    odds = peaks.cells[peaks.starts[table] + cell, form, ODDS]
    return odds * peaks.priors[table] * (1.0 + peaks.credit[table])


@kernel_with()
def effect(peaks: Struct, cells: Any, to_sunday: float) -> float:
    """The explanations' mean, by their odds squared, so that a likely one counts nearly in full."""
    total = weights = 0.0
    for table in range(TABLES):
        if cells[table] >= 0:
            own, sunday = (
                weight(peaks, table, cells[table], 0),
                weight(peaks, table, cells[table], 1),
            )
            at = peaks.starts[table] + cells[table]
            total += own * peaks.cells[at, 0, SIZE] + sunday * peaks.cells[at, 1, SIZE] * to_sunday
            weights += own + sunday
    return total * weights / (1.0 + weights * weights)


@kernel
def forget(peaks: Struct, table: int, cell: int) -> None:
    for form in range(2):
        fill(peaks.cells[peaks.starts[table] + cell, form], 0.0)


@kernel
def _plausibility(effect: float) -> float:
    fourth = (effect / LARGE) ** 4
    return max(1.0 / (1.0 + fourth * fourth), 10.0 / SUREST)


@kernel
def _student(error: float, variance: float) -> float:
    """The density of Student's t with 5 degrees of freedom."""
    base = 1.0 + error * error / (5.0 * variance)
    return 0.38 / (math.sqrt(variance) * base * base * base)


@rare_kernel
def learn(peaks: Struct, cells: Any, to_sunday: float, residual: float, noise: float) -> None:
    """Take a day's distance from an ordinary day, whose standard deviation is `noise`."""
    fits, square = peaks.fits, noise * noise
    wild = 1.0 / (math.pi * WIDE * noise * (1.0 + (residual / (WIDE * noise)) ** 2))
    ordinary = _student(residual, square) + OUTLIERS * wild
    weights, all_fits = 1.0, ordinary
    for table in range(TABLES):
        for form in range(2 if cells[table] >= 0 else 0):
            cell = peaks.cells[peaks.starts[table] + cells[table], form]
            unit = to_sunday if form else 1.0
            variance = square + (cell[VARIANCE] + (VARIES * cell[SIZE]) ** 2) * unit * unit
            fits[table, form] = _student(residual - cell[SIZE] * unit, variance) + OUTLIERS * wild
            odds = weight(peaks, table, cells[table], form)
            weights, all_fits = weights + odds, all_fits + odds * fits[table, form]

    hits = misses = 0.0
    for table in range(TABLES):
        for form in range(2 if cells[table] >= 0 else 0):
            cell = peaks.cells[peaks.starts[table] + cells[table], form]
            unit, fit = to_sunday if form else 1.0, fits[table, form]
            odds = weight(peaks, table, cells[table], form)
            others = max(all_fits - odds * fit, ordinary) / max(weights - odds, 1.0)
            claim = OUTLIERS * cell[ODDS]
            if claim < 2.0 and abs(cell[SIZE] * unit) > 2.0 * noise:
                peaks.hits[table] += claim * fit / (fit + others)
                peaks.misses[table] += claim * others / (fit + others)
            evidence = _revise(cell, form, unit, residual, square, fit, wild)
            # What holidays do in general must give way to what is known of one of them.
            surest = (math.sqrt(SUREST) if table == HOLIDAY else SUREST) / OUTLIERS
            cell[ODDS] = clip(evidence / others, 1.0 / SUREST, surest)
        hits, misses = hits + peaks.hits[table], misses + peaks.misses[table]
    for table in range(TABLES):  # a table's record counts, and a little of all the others'
        ratio = (1.0 + peaks.hits[table] + hits / 4) / (1.0 + peaks.misses[table] + misses / 4)
        peaks.credit[table] = ratio * ratio - 1.0


@kernel
def _revise(
    cell: Vector, form: int, unit: float, residual: float, square: float, fit: float, wild: float
) -> float:
    """Merge two Kalman updates: the effect has stayed, or is new. Return the evidence for both."""
    stayed, scatter = cell[ODDS] * fit, square + (VARIES * cell[SIZE] * unit) ** 2
    gain = cell[VARIANCE] * unit / (scatter + cell[VARIANCE] * unit * unit)
    gain *= _plausibility(residual - cell[SIZE] * unit)
    size = cell[SIZE] + gain * (residual - cell[SIZE] * unit)
    kept_variance = cell[VARIANCE] * (1.0 - gain * unit)
    if form:
        variance = square + SUNDAY_VARIANCE * unit * unit
        renewed, new_variance = _student(residual - unit, variance), SUNDAY_VARIANCE
        new_size = 1.0 + SUNDAY_VARIANCE * unit * (residual - unit) / variance
    else:
        renewed, new_size = wild * _plausibility(residual), residual
        new_variance = square + (VARIES * residual) ** 2
    renewed *= RENEWAL if cell[ODDS] else 1.0
    share = renewed / (stayed + renewed)
    cell[SIZE], cell[VARIANCE] = (
        size + share * (new_size - size),
        kept_variance + share * (new_variance - kept_variance),
    )
    return stayed + renewed
