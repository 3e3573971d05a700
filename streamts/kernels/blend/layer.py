"""The blend as a forecaster around another, the pool, which is its first candidate."""

from __future__ import annotations

import math

import numpy as np

from streamts.kernels.blend import bands, calibration, candidates, inputs, mixing, network, recent
from streamts.kernels.blend import history as hist
from streamts.kernels.blend import record as rec
from streamts.kernels.blend.bands import SAMPLES
from streamts.kernels.blend.network import BATCH
from streamts.kernels.robust import runs, support
from streamts.kernels.running import clip
from streamts.kernels.runtime import verbs
from streamts.kernels.runtime.compiler import kernel, kernel_with
from streamts.kernels.runtime.layout import Layout, Matrix, Struct, Vector, scratch
from streamts.kernels.runtime.structs import item

SHRUNK = 0.4  # a fall in the guard's noise that only a rescaling of the series brings
LONGEST_GAP = 1536  # missing steps that widen a distribution


def layout(
    inner: Layout, periods: tuple[int, ...], horizon: int, limits: tuple[float, float]
) -> Layout:
    """`inner` is a guard. `limits` are the lowest and the highest possible value."""
    record = rec.layout(horizon)
    return Layout(
        "blended",
        **support.fields(limits),
        gap=int,
        wary=int,  # steps for which the pool answers alone, since the guard held back a run
        head_start=int,  # steps until the blend has caught up with a pool that learned alone
        history=hist.layout(periods),
        record=record,
        calibration=calibration.layout(horizon),
        inner=inner,
        shared=candidates.layout(),
        network=network.layout(),
        path=scratch(rec.band_end(max(rec.bands_for(horizon), rec.FEWEST_BANDS) - 1)),
        rows=scratch(BATCH, SAMPLES, candidates.WIDTH),
        facts=scratch(BATCH, 3),  # a band's unit, limit and size
        recipes=scratch(3, mixing.SIZE),
        quantiles=scratch(len(recent.SHARES)),
        nothing=scratch(0, 0),
    )


@verbs.learn.register("blended")
@kernel_with()
def learn(blend: Struct, y: float, x: Vector) -> None:
    history, record, checks = blend.history, blend.record, blend.calibration
    noise = blend.inner.scale
    verbs.learn(blend.inner, y, x[:0])
    if history.count == 0 and y != y:
        return
    # Of a run that the guard holds back, only the first value goes on the record.
    scored = y if blend.inner.held <= 1 else math.nan
    tamed = rec.settle(record, history, scored) if history.count else y
    blend.wary = rec.ROUGH if blend.inner.held > 1 else max(blend.wary - 1, 0)
    if blend.inner.scale < SHRUNK * noise:
        rec.shrink(record, blend.inner.scale / noise)
    if blend.inner.held == runs.SETTLED - 1:  # a shift, which would shame every earlier forecast
        rec.discard_pending(record)
    floor = support.lowest(blend) if history.zeros[1] > calibration.SHARES[0] / 2 else blend.floor
    calibration.settle(checks, y, floor, blend.ceiling)
    blend.gap = 0 if y == y else min(blend.gap + 1, LONGEST_GAP)
    blend.head_start = max(blend.head_start - 1, 0)
    if y == y:
        support.observe(blend, y)
        recent.observe(history.recent, y)
    hist.observe(history, y if y == y else tamed, tamed)
    rec.measure_roughness(record, history)
    _note_forecasts(blend)
    if calibration.is_due(checks, history.count) and y == y:
        quantiles(blend, blend.nothing, checks.shares, checks.means, checks.issued)
        checks.left = len(checks.issued)
        for step in range(checks.left):
            checks.noises[step] = _log_noise(blend, step + 1)


@kernel
def _is_due(blend: Struct, band: int) -> bool:
    width = rec.band_end(band) - rec.band_end(band - 1)
    return band == 0 or (blend.history.count % width == 0 and blend.gap == 0)


@kernel_with("optsize")
def _note_forecasts(blend: Struct) -> None:
    history, record, reach = blend.history, blend.record, 1
    for b in range(record.bands.size):
        reach = rec.band_end(b) if _is_due(blend, b) else reach
    verbs.forecast(blend.inner, blend.nothing, blend.path[:reach])
    candidates.prepare(blend.shared, history, blend.path[0])
    for b in range(record.bands.size):
        if _is_due(blend, b):
            band = item(record.bands, b)
            limit = rec.limit(record, bands.reference(blend, b)[1])
            for step in range(rec.band_end(b - 1) + 1, rec.band_end(b) + 1):
                row, pool = band.pending[rec.slot(band, history.count + step)], blend.path[step - 1]
                candidates.fill(blend.shared, history, step, pool, limit, row)
                row[rec.POOL], row[rec.IN_USE] = pool, blend.gap == 0


@kernel
def _log_noise(blend: Struct, step: int) -> float:
    return math.log(0.1 + 0.9 * bands.noise_at(blend, 0, step))


@verbs.forecast.register("blended")
def forecast(blend: Struct, xs: Matrix, out: Vector) -> None:
    quantiles(blend, xs, out[:0], out, blend.nothing)


@verbs.quantiles.register("blended")
@kernel_with(_nrt=True)  # a path beyond the horizon that is scored has to be allocated
def quantiles(blend: Struct, xs: Matrix, shares: Vector, out: Vector, table: Matrix) -> None:
    b = 0
    while rec.band_end(b) < blend.gap + len(out):
        b += 1
    reach = rec.band_end(b) - blend.gap
    if len(out):
        path = blend.path[:reach] if reach <= len(blend.path) else np.empty(reach)
        _mix(blend, path, shares, out, table)


@kernel_with("optsize")
def _mix(blend: Struct, path: Vector, shares: Vector, out: Vector, table: Matrix) -> None:
    history, gap = blend.history, blend.gap
    verbs.forecast(blend.inner, blend.nothing, path)
    if history.count == 0:
        for step in range(len(out)):
            out[step] = clip(path[step], blend.floor, blend.ceiling)
            for i in range(len(shares)):
                table[step, i] = math.nan
        return
    candidates.prepare(blend.shared, history, path[0])
    inputs.of_series(blend, blend.network.inputs)
    floor = support.lowest(blend)
    trust = 0.0 if blend.wary else history.count / (history.count + blend.head_start)

    b = step = 0
    while rec.band_end(b) <= gap:
        b += 1
    while step < len(out):
        if step == 0 or b % BATCH == 0:
            _run_batch(blend, b, path)
        scored, facts = bands.reference(blend, b)[0], blend.facts[b % BATCH]
        unit, limit, size, rows = facts[0], facts[1], facts[2], blend.rows[b % BATCH]
        old, new, start = blend.recipes[b & 1], blend.recipes[1 - (b & 1)], step
        least = rec.least_loss(item(blend.record.bands, scored))
        network.take(blend.network, b % BATCH)
        mixing.weigh(blend.network, new)
        if len(shares):
            recent.shape(blend.shared.recent, unit, limit, new[mixing.SHAPE :])
            mixing.shape(blend.network, unit, rec.band_end(b), size, least, new)
        width = rec.band_end(b) - gap - start
        for step in range(start + 1, min(start + width, len(out)) + 1):
            pool, row, recipe = path[step - 1], rows[(step - 1 - start) % SAMPLES], new
            if width > SAMPLES:
                candidates.fill(blend.shared, history, step, pool, limit, row)
            if start and 2 * (step - start) < width:  # ease in, so that no forecast has a kink
                recipe = blend.recipes[2]
                mixing.ease(old, new, 2.0 * (step - start) / width, recipe)
            middle, mean = mixing.centres(recipe, row, least * unit)
            mean = pool + trust * mean
            out[step - 1] = clip(mean, floor, blend.ceiling)
            if len(shares):
                noise = bands.noise_at(blend, scored, step)
                mixing.spread(recipe, row, step + gap, noise, middle, mean, blend.quantiles)
                if blend.head_start:
                    _catch_up(blend, bands.reference(blend, b)[1])
                if start == 0:  # after a gap, the band has none before it to ease in from
                    _narrow(blend.quantiles, (step + gap) / (0.75 * rec.band_end(b)))
                median = pool + trust * (middle + recipe[network.OFFSET])
                _tabulate(blend, step, median, shares, table[step - 1])
        b += 1


@kernel
def _run_batch(blend: Struct, first: int, path: Vector) -> None:
    """Run the network on the bands from `first` to the end of its batch, or of the path."""
    for b in range(first, first - first % BATCH + BATCH):
        if rec.band_end(b) - blend.gap <= len(path):
            facts = blend.facts[b % BATCH]
            _, facts[0], facts[1], facts[2] = bands.describe(blend, b, path)
            network.put(blend.network, b % BATCH)
    network.run(blend.network)


@kernel
def _narrow(quantiles: Vector, share: float) -> None:
    """For a step that lies only this `share` of the way to the middle of its band."""
    for i in range(len(quantiles) if share < 1.0 else 0):
        quantiles[i] *= math.sqrt(share)


@kernel_with("optsize")
def _catch_up(blend: Struct, scale: float) -> None:
    """With little history of its own, lean on a bell curve whose mean error is the pool's."""
    share = blend.head_start / (blend.history.count + blend.head_start)
    for i in range(len(blend.quantiles)):
        bell = scale * mixing.ODDS[i] / math.log(4.0)
        blend.quantiles[i] += share * (bell - blend.quantiles[i])


@kernel_with("optsize")
def _tabulate(blend: Struct, step: int, median: float, shares: Vector, out: Vector) -> None:
    stretches, floor = blend.calibration.stretches, support.lowest(blend)
    phase, low, high = (
        stretches[2] * _log_noise(blend, step),
        blend.quantiles[recent.DECILE],
        blend.quantiles[-1 - recent.DECILE],
    )
    if step + blend.gap <= calibration.NEAR:
        phase += blend.calibration.nearby[step + blend.gap - 1]
    lower, upper = math.exp(stretches[1] + phase), math.exp(stretches[3] + phase)
    lowest, highest = lower * math.exp(stretches[0]), upper * math.exp(stretches[4])
    for i, share in enumerate(shares):
        way = mixing.between(blend.quantiles, share)
        within = clip(way, low, high)  # the outer deciles
        inner, outer = (lower, lowest) if share < 0.5 else (upper, highest)
        value = median + inner * within + outer * (way - within)
        out[i] = clip(support.rounded(blend, value), floor, blend.ceiling)
