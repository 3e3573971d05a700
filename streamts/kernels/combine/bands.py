"""Describes a band of steps ahead to the network. Forecasting and training share this."""

from __future__ import annotations

import math

from streamts.kernels.combine import candidates, inputs
from streamts.kernels.combine import record as rec
from streamts.kernels.combine.network import BATCH
from streamts.kernels.ledger.ledger import band_end
from streamts.kernels.runtime.compiler import kernel, kernel_with
from streamts.kernels.runtime.layout import Struct, Vector
from streamts.kernels.runtime.structs import item

SAMPLES = 12  # steps of a band whose candidates the network is shown


@kernel_with("optsize")
def reference(combiner: Struct, b: int) -> tuple[int, float]:
    """The furthest band up to `b` that has a record, and the error to expect in band `b`."""
    bands = combiner.record.bands
    scored = min(b, bands.size - 1)
    while scored and item(bands, scored).count < item(bands, scored).fewest:
        scored -= 1
    band = item(bands, scored)
    scale = band.scale if band.count else 0.1 * abs(combiner.history.level)
    return scored, scale * math.sqrt(band_end(b) / band_end(scored))


@kernel
def candidate_limit(record: Struct, scored: int, scale: float) -> float:
    """How far a candidate may stray. A quiet spell, such as a weekend, does not narrow it."""
    return rec.limit(record, max(scale, item(record.bands, scored).slow_scale))


@kernel_with("optsize")
def describe(combiner: Struct, b: int, path: Vector) -> tuple[int, float, float, float]:
    """Write the network's inputs for band `b`, and the candidates of up to `SAMPLES` of its steps.

    Bands count from the last real value. Return the band whose record stands for it, its unit of
    error, the limit on its candidates, and the size of its forecasts.
    """
    history, record, out = combiner.history, combiner.record, combiner.network.inputs
    scored, scale = reference(combiner, b)
    unit, limit = rec.unit(record, scale), candidate_limit(record, scored, scale)
    start = max(band_end(b - 1) - combiner.gap, 0)
    width = band_end(b) - combiner.gap - start
    n, rows = min(width, SAMPLES), combiner.rows[b % BATCH]
    pool = size = spread = 0.0
    for i in range(n):
        step = start + 1 + (i if n == width else int(width * ((i * 0.618034 + 0.5) % 1.0)))
        candidates.fill(combiner.shared, history, step, path[step - 1], limit, rows[i])
        pool, size = pool + path[step - 1] / n, size + abs(path[step - 1]) / n
        spread += rows[i, candidates.LONG_SPREAD] / n
    inputs.of_candidates(item(record.bands, scored), rows[:n], unit, out)
    inputs.of_band(record, history, b, scored, unit, pool, spread, out)
    return scored, unit, limit, size


@kernel
def noise_at(combiner: Struct, scored: int, step: int) -> float:
    """How large errors are at that point of the season, over their usual size."""
    return abs(1.0 + item(combiner.record.bands, scored).phases[rec.phase(combiner.history, step)])
