"""Describes a band of steps ahead to the network. Forecasting and training share this."""

from __future__ import annotations

import math

from streamts.kernels.blend import candidates, inputs
from streamts.kernels.blend import record as rec
from streamts.kernels.blend.network import BATCH
from streamts.kernels.runtime.compiler import kernel, kernel_with
from streamts.kernels.runtime.layout import Struct, Vector
from streamts.kernels.runtime.structs import item

SAMPLES = 12  # steps of a band whose candidates the network is shown


@kernel_with("optsize")
def reference(blend: Struct, b: int) -> tuple[int, float]:
    """The furthest band up to `b` that has a record, and the error to expect in band `b`."""
    bands = blend.record.bands
    scored = min(b, bands.size - 1)
    while scored and item(bands, scored).count < rec.FEWEST_ERRORS:
        scored -= 1
    band = item(bands, scored)
    scale = band.scale if band.count else 0.1 * abs(blend.history.level)
    return scored, scale * math.sqrt(rec.band_end(b) / rec.band_end(scored))


@kernel_with("optsize")
def describe(blend: Struct, b: int, path: Vector) -> tuple[int, float, float, float]:
    """Write the network's inputs for band `b`, and the candidates of up to `SAMPLES` of its steps.

    Bands count from the last real value. Return the band whose record stands for it, its unit of
    error, the limit on its candidates, and the size of its forecasts.
    """
    history, record, out = blend.history, blend.record, blend.network.inputs
    scored, scale = reference(blend, b)
    unit, limit = rec.unit(record, scale), rec.limit(record, scale)
    start = max(rec.band_end(b - 1) - blend.gap, 0)
    width = rec.band_end(b) - blend.gap - start
    n, rows, pool, size = min(width, SAMPLES), blend.rows[b % BATCH], 0.0, 0.0
    for i in range(n):
        step = start + 1 + (i if n == width else int(width * ((i * 0.618034 + 0.5) % 1.0)))
        candidates.fill(blend.shared, history, step, path[step - 1], limit, rows[i])
        pool, size = pool + path[step - 1] / n, size + abs(path[step - 1]) / n
    inputs.of_candidates(item(record.bands, scored), rows[:n], unit, out)
    inputs.of_band(record, history, b, scored, unit, pool, out)
    return scored, unit, limit, size


@kernel
def noise_at(blend: Struct, scored: int, step: int) -> float:
    """How large errors are at that point of the season, over their usual size."""
    return abs(1.0 + item(blend.record.bands, scored).phases[rec.phase(blend.history, step)])
