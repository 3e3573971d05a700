"""What the network is told about a band of steps ahead. No input has a unit."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from streamts.kernels import echoes
from streamts.kernels.combine import history as hist
from streamts.kernels.combine import record as rec
from streamts.kernels.combine.candidates import MEDIAN_LONG, N
from streamts.kernels.combine.recent import SIDE
from streamts.kernels.ledger.ledger import band_end
from streamts.kernels.runtime.compiler import kernel, kernel_with
from streamts.kernels.runtime.layout import Matrix, Struct, Vector
from streamts.kernels.runtime.structs import item

# First come six inputs for each candidate: its mean distance from the pool's forecast, signed and
# not; its three losses, against the pool's; and its pull. Then the band's, then the rest.
KINDS = 6
BAND = KINDS * N
SERIES = BAND + 27
SIZE = SERIES + 35
LARGEST = 255.0  # which is squashed to 12
ONE, FOUR = np.float32(1.0), np.float32(4.0)  # single precision takes half the time


@kernel_with("alwaysinline", fastmath=True)
def _squash(x: float) -> float:
    """Much like a signed log(1 + |x|), but it vectorises."""
    size = np.float32(abs(x) if abs(x) < LARGEST else LARGEST)
    return math.copysign(float(FOUR * np.sqrt(np.sqrt(ONE + size)) - FOUR), x)


@kernel_with("alwaysinline", fastmath=True)
def _contrast(a: Any, b: Any) -> Any:
    """Much like log(a / b), but it vectorises, and stays between -4 and 4."""
    a, b = np.sqrt(a), np.sqrt(b)
    return FOUR * (a - b) / (a + b)


@kernel
def _versus(a: float, b: float) -> float:
    return _contrast(a + hist.TINY, b + hist.TINY)


@kernel_with(fastmath=True)
def _squash_all(values: Vector) -> None:
    for i in range(len(values)):
        values[i] = _squash(values[i])


@kernel_with("optsize")
def of_series(combiner: Struct, out: Vector) -> None:
    """After `candidates.prepare`, write the inputs that every band shares."""
    record, history, latest = combiner.record, combiner.history, combiner.shared.recent
    first, short = item(record.bands, 0), hist.short_period(history)
    unit, errors = rec.unit(record, first.scale), record.errors
    signed = (
        history.count / 10.0,
        short - 1.0,
        hist.long_period(history) / short - 1.0,
        history.count / short,
        float(history.held),
        errors[0] / unit,
        errors[1] / unit,
        errors[2] / unit,
        record.habit / unit,
        history.spread / unit,
        4.0 * (history.given_short > 1),
        4.0 * (history.given_long > history.given_short),
        10.0 * history.contrasts[0],
        10.0 * history.contrasts[1],
        4.0 * history.zeros[0],
        4.0 * history.zeros[1],
        4.0 * history.repeats,
        2.0 * combiner.negative,
        2.0 * combiner.fractional,
        5.0 * record.carry,
        30.0 * record.clustering,
        first.bias * 3.0,
        4.0 * combiner.inner.held,
        (latest[SIDE - 4] - latest[SIDE]) / unit,
        (latest[SIDE - 2] - latest[SIDE]) / unit,
        (latest[SIDE + 2] - latest[SIDE]) / unit,
        (latest[SIDE + 4] - latest[SIDE]) / unit,
        history.kept / hist.long_period(history),
        float(history.idle),
        4.0 * history.idle / (history.longest_idle + 1.0),
    )
    for i, value in enumerate(signed):
        out[SERIES + i] = value
    _squash_all(out[SERIES : SERIES + len(signed)])
    out[SIZE - 5], out[SIZE - 4] = _versus(record.rough, unit), _versus(first.fast_scale, unit)
    for i in range(3):
        distance = max(item(history.echoes, i).nearest[0] + echoes.UNRELATED, 0.0)
        out[SIZE - 3 + i] = _versus(distance * history.spread, unit)


@kernel_with(fastmath=True)
def of_candidates(band: Struct, rows: Matrix, unit: float, out: Vector) -> None:
    """`rows` holds the candidates for some steps of the band."""
    for k in range(2 * N):
        out[k] = 0.0
    for i in range(len(rows)):
        row = rows[i]
        for k in range(N):
            out[k] += row[k]
            out[N + k] += abs(row[k])
    scale = 1.0 / (unit * len(rows))
    for k in range(2 * N):
        out[k] = _squash(out[k] * scale)
    least = np.float32(0.01)
    for i in range(3):
        losses, part = band.losses[i], out[(2 + i) * N :]
        pool, weight = abs(losses[0]) + least, np.float32(3.0 - 0.75 * i)
        for k in range(N):
            part[k] = weight * _contrast(abs(losses[k]) + least, pool)
    losses, part = band.losses[rec.SLOW_LOSS], out[5 * N :]
    pool = abs(losses[0]) + least
    for k in range(N):
        part[k] = 6.0 * (band.pulls[k] / (abs(losses[k]) + pool))


@kernel_with("optsize", fastmath=True)
def of_band(
    record: Struct, history: Struct, b: int, scored: int, unit: float, pool: float, spread: float,
    out: Vector,
) -> None:  # fmt: skip
    """Write the inputs of band `b`, whose record is that of band `scored`.

    `pool` is its mean forecast, and `spread` the mean spread of the long seasons before it.
    """
    band, uneven = item(record.bands, scored), 0.0
    for i in range(rec.PHASES):
        uneven += abs(band.phases[i])
    signed = (
        band.count / 10.0,
        band.last,
        3.0 * band.bias,
        5.0 * band.slow_bias,
        2.0 * band.ranks[0],
        4.0 * band.ranks[1],
        4.0 * band.ranks[2],
        4.0 * band.ranks[3],
        2.0 * band.ranks[4],
        5.0 * uneven / min(hist.short_period(history), rec.PHASES),
        4.0 * abs(history.means[hist.LONG_RUN]) / (abs(history.means[hist.LONG_RUN]) + unit),
        8.0 * (band.root - 0.85),
        (history.low - pool) / unit,
        (history.high - pool) / unit,
        0.2 * pool / unit,
        2.0 * band.long_spread,
        2.0 * spread / unit,
        16.0 * band.overlap / (band.long_spread + band.losses[rec.SLOW_LOSS, MEDIAN_LONG] + 0.01),
        2.0 * band_end(b) / hist.short_period(history),
        4.0 * band_end(b) / hist.long_period(history),
        8.0 * band_end(b) / history.count,
    )
    for i, value in enumerate(signed):
        out[BAND + i] = value
    _squash_all(out[BAND : BAND + 24])  # three more make whole vectors, and are written below
    first = rec.unit(record, item(record.bands, 0).scale)
    out[SERIES - 6], out[SERIES - 5] = 0.5 * min(b, 12), 0.5 * min(b - scored, 12)
    out[SERIES - 4] = _versus(band.fast_scale, band.scale)
    out[SERIES - 3] = _versus(band.slow_scale, band.scale)
    out[SERIES - 2] = _versus(unit, first)
    out[SERIES - 1] = _versus(abs(pool) + unit, band.size + unit)
