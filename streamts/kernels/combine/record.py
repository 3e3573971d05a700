"""The record of the pool's errors, and of each candidate's, by band of steps ahead.

The forecasts wait in a ledger, so each band is judged on errors that far ahead.
"""

from __future__ import annotations

import math

import numpy as np

from streamts.kernels.combine import history as hist
from streamts.kernels.combine.candidates import LONG_SPREAD, MEDIAN_LONG, N
from streamts.kernels.ledger import ledger
from streamts.kernels.running import clip
from streamts.kernels.runtime import ordered
from streamts.kernels.runtime.compiler import kernel, kernel_with
from streamts.kernels.runtime.layout import Array, Fixed, Layout, Singles, Struct, Vector, many
from streamts.kernels.runtime.structs import item

FEWEST_BANDS = 5
MOST_ROWS = 96  # that await their values, in each band
FEWEST_ERRORS = 3  # that make a record
FEWEST_FAR_ERRORS = 100  # beyond `MOST_ROWS` steps, where that takes some three origins
ROUGH = 5  # changes that roughness is measured on
WILD = 20.0  # mean errors
APART = 24  # steps between two large errors that make them a habit, and not one event
HABIT_MEMORY = 0.999
FAST, MEDIUM, SLOW = 0.15, 0.02, 0.002
QUIETEST = 0.1  # of the slow scale: a spell with no errors, such as a weekend, does not last
PHASES = 24
RANKS = ((0.05, -2.06), (0.25, -0.85), (0.5, 0.0), (0.75, 0.85), (0.95, 2.06))
SLOW_LOSS, FAST_LOSS, SQUARED_LOSS = range(3)
FORECAST, UNIT = 0, 1  # a row of the ledger: the pool's forecast, and the unit of the candidates


def _band_layout(band: int) -> Layout:
    end = ledger.band_end(band)
    return Layout(
        "band",
        fast=Fixed(0.05 / min(end, MOST_ROWS) ** 0.25),  # the rate of the fast losses
        fewest=Fixed(FEWEST_ERRORS if end <= MOST_ROWS else FEWEST_FAR_ERRORS),
        count=int,
        scale=float,  # the pool's mean absolute error
        fast_scale=float,
        slow_scale=float,
        size=float,  # of the forecasts
        # In units of `scale`:
        last=float,
        bias=float,
        slow_bias=float,
        root=float,  # the mean root of the size, which is small where tails are heavy
        long_spread=float,  # of the past long seasons
        overlap=float,  # the lesser of that and their median's error: large if it foretells errors
        ranks=Array(len(RANKS)),  # quantiles of the error, less those of a bell curve
        losses=Singles(3, N),
        pulls=Singles(N),  # how much a little of each candidate would have helped the pool
        phases=Singles(PHASES),  # the error's size over the short season, less one
    )


def n_bands(horizon: int) -> int:
    return max(ledger.band_of(horizon) + 1, FEWEST_BANDS)


def layout(horizon: int, periods: tuple[int, ...]) -> Layout:
    bands = ledger.usual_bands(ledger.band_end(n_bands(horizon) - 1))
    issued = ledger.layout(bands, 2, MOST_ROWS, math.lcm(6, *periods))  # most periods have 2 or 3
    return Layout(
        "record",
        expected=float,  # the pool's forecast of the next value
        rough=float,  # the median of the last few changes
        habit=float,  # the largest one-step error that has come twice
        carry=float,  # how often one-step errors in a row agree in sign
        clustering=float,  # how far the size of the last few foretells that of the next
        peaks=Array(3),  # the largest error in this block of steps, the last one, and before
        errors=Array(3),  # the last one-step errors
        bands=many([_band_layout(b) for b in range(len(bands))]),
        ledger=issued,
        # For each row of the ledger: the candidates, as `candidates.fill` gave them, and a spread
        candidates=Singles(len(issued.view(issued.new_plan(), issued.new_state()).waiting), N + 2),
    )


@kernel
def limit(record: Struct, scale: float) -> float:
    """The largest error that is not wild."""
    return WILD * max(scale, record.rough) + 2.0 * record.habit


@kernel
def unit(record: Struct, scale: float) -> float:
    return max(scale, 0.2 * record.rough, 2e-3 * record.habit, hist.TINY)


@kernel
def is_quiet(record: Struct) -> bool:
    first = item(record.bands, 0)
    return bool(first.scale <= QUIETEST * first.slow_scale)


@kernel
def least_loss(band: Struct) -> float:
    """The best candidate's error, in units, or a little more."""
    least = 1.0
    for k in range(N if band.count else 0):
        least = min(least, 0.5 * (band.losses[SLOW_LOSS, k] + band.losses[FAST_LOSS, k]))
    return abs(least) + 0.01


@kernel
def phase(history: Struct, step: int) -> int:
    period = hist.short_period(history)
    return (history.count + step) % period * PHASES // period


@kernel_with(fastmath=True)
def keep(record: Struct, at: int, pool: float, row: Vector) -> None:
    """Fill a row of the ledger with the pool's forecast, and its `row` of candidates."""
    kept, largest = record.candidates[at], row[LONG_SPREAD] + hist.TINY
    for k in range(N):
        largest += abs(row[k])
    for k in range(N):
        kept[k] = row[k] / largest
    kept[N] = row[LONG_SPREAD] / largest
    record.ledger.rows[at, FORECAST], record.ledger.rows[at, UNIT] = pool, largest


@kernel_with("optsize")
def settle(record: Struct, history: Struct, y: float) -> float:
    """Score the forecasts of the next value, unless it is NaN. Return it tamed, or a stand-in."""
    expected = record.expected
    error = y - expected if y == y else 0.0
    peaks = record.peaks
    if history.count % APART == 0:
        peaks[0], peaks[1], peaks[2] = 0.0, peaks[0], max(peaks[1], peaks[2])
    first, errors = item(record.bands, 0), record.errors
    if limit(record, first.scale) < abs(error) < peaks[2] / WILD:  # two glitches make no habit
        peaks[2] = 0.0
    peaks[0], peaks[2] = max(peaks[0], abs(error)), HABIT_MEMORY * peaks[2]
    record.habit = max(HABIT_MEMORY * record.habit, min(abs(error), peaks[2]))

    most = limit(record, first.scale) or math.inf
    errors[0], errors[1], errors[2] = error, errors[0], errors[1]
    if y == y and first.count > FEWEST_ERRORS:
        usual = unit(record, first.scale)
        together = (min(abs(error) / usual, WILD) - 1.0) * (first.fast_scale / usual - 1.0)
        rate = max(SLOW, 1.0 / (first.count + 1.0 / MEDIUM))
        record.clustering += rate * (clip(together, -1.0, 1.0) - record.clustering)
    ledger.tick(record.ledger)
    for b in range(record.bands.size):
        at = ledger.settle(record.ledger, b)
        if at != ledger.NONE and y == y:
            _score(record, item(record.bands, b), at, y, phase(history, 1))
    record.carry += MEDIUM * (np.sign(errors[0] * errors[1]) - record.carry)
    if y != y:
        return expected
    if abs(error) <= most:
        return y
    return hist.within_range(history, expected + clip(error, -most, most), y)


@kernel_with(fastmath=True)
def _score(record: Struct, band: Struct, at: int, y: float, part: int) -> None:
    pool, row = record.ledger.rows[at, FORECAST], record.candidates[at]
    error, row_unit = y - pool, record.ledger.rows[at, UNIT]
    band.count += 1
    young, most = 2.0 / (band.count + 1.0), limit(record, band.scale)
    most = most if most else abs(error)
    size = min(abs(error), most)
    band.fast_scale += max(FAST, young) * (size - band.fast_scale)
    band.scale += max(MEDIUM, young) * (size - band.scale)
    band.slow_scale += max(SLOW, young) * (size - band.slow_scale)
    band.scale = max(band.scale, QUIETEST * band.slow_scale)
    band.size += max(MEDIUM, young) * (min(abs(pool), abs(y) + most) - band.size)

    scale, slow = 1.0 / unit(record, band.scale), max(SLOW, young)
    sign = np.sign(error)
    band.last = sign * size * scale
    band.bias += max(MEDIUM, young) * (band.last - band.bias)
    band.slow_bias += slow * (band.last - band.slow_bias)
    for i, (share, usual) in enumerate(RANKS):
        pace = max(MEDIUM, 4.0 / (band.count + 12.0)) * (1.0 + abs(usual))
        band.ranks[i] += pace * (share - (band.last < usual + band.ranks[i]))
    band.root += slow * (math.sqrt(size * scale) - band.root)
    rate = max(MEDIUM, PHASES / (band.count + 4.0 * PHASES))
    band.phases[part] += rate * (size * scale - 1.0 - band.phases[part])

    spread, miss = row[N] * row_unit, min(abs(error - row[MEDIAN_LONG] * row_unit), most)
    band.long_spread += slow * (min(spread, most) * scale - band.long_spread)
    band.overlap += slow * (min(spread, miss) * scale - band.overlap)

    fast, pulls, squares = max(band.fast, young), band.pulls, band.losses[SQUARED_LOSS]
    slow_losses, fast_losses = band.losses[SLOW_LOSS], band.losses[FAST_LOSS]
    for k in range(N):
        way = row[k] * row_unit
        loss = abs(error - way)
        loss = (loss if loss < most else most) * scale
        slow_losses[k] += slow * (loss - slow_losses[k])
        fast_losses[k] += fast * (loss - fast_losses[k])
        squares[k] += slow * (loss * loss - squares[k])
        furthest = loss + size * scale
        pulls[k] += slow * (clip(sign * way * scale, -furthest, furthest) - pulls[k])


@kernel
def measure_roughness(record: Struct, history: Struct) -> None:
    """The median of the last few changes, which one glitch or one jump does not move."""
    n, changes = min(ROUGH, history.count - 1), ordered.empty()
    for i in range(n):
        change = hist.back(history.values, i + 1) - hist.back(history.values, i + 2)
        changes = ordered.insert(changes, abs(change))
    record.rough = changes[(n - 1) // 2] if n else 0.0


@kernel_with("optsize")
def shrink(record: Struct, factor: float) -> None:
    """The series has shrunk, and its errors with it. The record is young again."""
    record.habit *= factor
    for i in range(len(record.peaks)):
        record.peaks[i] = min(record.peaks[i], record.habit)
    for b in range(record.bands.size):
        band = item(record.bands, b)
        band.scale = band.fast_scale = band.slow_scale = factor * band.slow_scale
        band.size, band.count = factor * band.size, min(band.count, FEWEST_ERRORS)
    ledger.discard(record.ledger)
