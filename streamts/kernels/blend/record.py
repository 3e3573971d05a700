"""The record of the pool's errors, and of each candidate's, by band of steps ahead.

Bands end at steps 1, 3, 6, 12, 24 and so on. A band's forecasts are noted once in as many steps as
it is wide, so each value is scored once for each band.
"""

from __future__ import annotations

import math

import numpy as np

from streamts.kernels.blend import history as hist
from streamts.kernels.blend.candidates import WIDTH, N
from streamts.kernels.running import clip
from streamts.kernels.runtime import ordered
from streamts.kernels.runtime.compiler import kernel, kernel_with
from streamts.kernels.runtime.layout import Array, Layout, Struct, Vector, many
from streamts.kernels.runtime.structs import item

FEWEST_BANDS, MOST_BANDS = 5, 7  # further ones would rest on too few origins
FEWEST_ERRORS = 3  # that make a record
ROUGH = 5  # changes that roughness is measured on
WILD = 20.0  # mean errors
APART = 24  # steps between two large errors that make them a habit, and not one event
HABIT_MEMORY = 0.999
FAST, MEDIUM, SLOW = 0.15, 0.02, 0.002
PHASES = 24
RANKS = ((0.05, -2.06), (0.25, -0.85), (0.5, 0.0), (0.75, 0.85), (0.95, 2.06))
POOL, IN_USE = WIDTH - 2, WIDTH - 1  # the last two places of a row that awaits its value


@kernel
def band_end(band: int) -> int:
    """The last step of a band. That of band -1 is 0."""
    return 3 << (band - 1) if band > 0 else band + 1


def bands_for(horizon: int) -> int:
    return 1 if horizon <= 1 else 2 + ((horizon - 1) // 3).bit_length()


def _band_layout(band: int) -> Layout:
    return Layout(
        "band",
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
        ranks=Array(len(RANKS)),  # quantiles of the error, less those of a bell curve
        losses=Array(3, N),  # slow, fast, and slow of the squares
        pulls=Array(N),  # how much a little of each candidate would have helped the pool
        phases=Array(PHASES),  # the error's size over the short season, less one
        pending=Array(band_end(band), WIDTH),
    )


def layout(horizon: int) -> Layout:
    n_bands = min(max(bands_for(horizon), FEWEST_BANDS), MOST_BANDS)
    return Layout(
        "record",
        rough=float,  # the median of the last few changes
        habit=float,  # the largest one-step error that has come twice
        carry=float,  # how often one-step errors in a row agree in sign
        peaks=Array(3),  # the largest error in this block of steps, the last one, and before
        errors=Array(3),  # the last one-step errors
        bands=many([_band_layout(b) for b in range(n_bands)]),
    )


@kernel
def limit(record: Struct, scale: float) -> float:
    """The largest error that is not wild."""
    return WILD * max(scale, record.rough) + 2.0 * record.habit


@kernel
def unit(record: Struct, scale: float) -> float:
    return max(scale, 0.2 * record.rough, 2e-3 * record.habit, hist.TINY)


@kernel
def least_loss(band: Struct) -> float:
    """The best candidate's error, in units, or a little more."""
    least = 1.0
    for k in range(N if band.count else 0):
        least = min(least, 0.5 * (band.losses[0, k] + band.losses[1, k]))
    return abs(least) + 0.01


@kernel
def phase(history: Struct, step: int) -> int:
    period = hist.short_period(history)
    return (history.count + step) % period * PHASES // period


@kernel
def slot(band: Struct, time: int) -> int:
    """The row of `pending` for the value with this number."""
    return time % len(band.pending)


@kernel_with("optsize")
def settle(record: Struct, history: Struct, y: float) -> float:
    """Score the forecasts of the next value, unless it is NaN. Return it tamed, or a stand-in."""
    expected = item(record.bands, 0).pending[0, POOL]
    error = y - expected if y == y else 0.0
    peaks = record.peaks
    if history.count % APART == 0:
        peaks[0], peaks[1], peaks[2] = 0.0, peaks[0], max(peaks[1], peaks[2])
    peaks[0], peaks[2] = max(peaks[0], abs(error)), HABIT_MEMORY * peaks[2]
    record.habit = max(HABIT_MEMORY * record.habit, min(abs(error), peaks[2]))

    first, errors = item(record.bands, 0), record.errors
    most = limit(record, first.scale) or math.inf
    errors[0], errors[1], errors[2] = error, errors[0], errors[1]
    for b in range(record.bands.size):
        band = item(record.bands, b)
        row = band.pending[slot(band, history.count + 1)]
        if row[IN_USE] and y == y:
            _score(record, band, row, y - row[POOL], phase(history, 1))
        row[IN_USE] = 0.0
    record.carry += MEDIUM * (np.sign(errors[0] * errors[1]) - record.carry)
    return y if y == y and abs(error) <= most else expected + clip(error, -most, most)


@kernel_with(fastmath=True)
def _score(record: Struct, band: Struct, row: Vector, error: float, at: int) -> None:
    band.count += 1
    young, most = 2.0 / (band.count + 1.0), limit(record, band.scale)
    most = most if most else abs(error)
    size = min(abs(error), most)
    band.fast_scale += max(FAST, young) * (size - band.fast_scale)
    band.scale += max(MEDIUM, young) * (size - band.scale)
    band.slow_scale += max(SLOW, young) * (size - band.slow_scale)
    band.size += max(MEDIUM, young) * (abs(row[POOL]) - band.size)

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
    band.phases[at] += rate * (size * scale - 1.0 - band.phases[at])

    fast = max(0.05 / math.sqrt(math.sqrt(len(band.pending))), young)
    slow_losses, fast_losses, pulls = band.losses[0], band.losses[1], band.pulls
    squares = band.losses[2]
    for k in range(N):
        loss = abs(error - row[k])
        loss = (loss if loss < most else most) * scale
        slow_losses[k] += slow * (loss - slow_losses[k])
        fast_losses[k] += fast * (loss - fast_losses[k])
        squares[k] += slow * (loss * loss - squares[k])
        pulls[k] += slow * (
            clip(sign * row[k] * scale, -loss - size * scale, loss + size * scale) - pulls[k]
        )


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
    discard_pending(record)


@kernel_with("optsize")
def discard_pending(record: Struct) -> None:
    for b in range(record.bands.size):
        pending = item(record.bands, b).pending
        for row in range(len(pending)):
            pending[row, IN_USE] = 0.0
