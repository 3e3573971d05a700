"""The combiner, a forecaster around another: the guarded pool, which is its first candidate."""

from __future__ import annotations

import math

import numpy as np

from streamts.kernels.combine import bands, candidates, inputs, mixing, network, recent
from streamts.kernels.combine import history as hist
from streamts.kernels.combine import record as rec
from streamts.kernels.combine.bands import SAMPLES
from streamts.kernels.combine.network import BATCH
from streamts.kernels.ledger import calibration, dependence, ledger
from streamts.kernels.ledger.ledger import band_end
from streamts.kernels.robust import runs
from streamts.kernels.robust.guard import is_usual
from streamts.kernels.running import clip
from streamts.kernels.runtime import verbs
from streamts.kernels.runtime.compiler import kernel, kernel_with
from streamts.kernels.runtime.layout import Fixed, Layout, Matrix, Struct, Vector, scratch
from streamts.kernels.runtime.structs import item

SHRUNK = 0.4  # a fall in the guard's noise that only a rescaling of the series brings
LONGEST_GAP = 1536  # missing steps that widen a distribution


def layout(
    inner: Layout, periods: tuple[int, ...], horizon: int, limits: tuple[float, float]
) -> Layout:
    """`inner` is a guard. `limits` are the lowest and the highest possible value."""
    checked = dependence.leads(horizon)  # whose quantiles are scored
    return Layout(
        "combiner",
        floor=Fixed(float(limits[0])),
        ceiling=Fixed(float(limits[1])),
        negative=int,  # whether any value has been
        fractional=int,  # whether any has not been a whole number
        gap=int,
        wary=int,  # steps for which the pool answers alone, after the guard held an unusual run
        head_start=int,  # steps until the combiner has caught up with a pool that learned alone
        history=hist.layout(periods),
        record=rec.layout(horizon, periods),
        calibrator=calibration.layout(ledger.usual_bands(len(checked)), recent.SHARES, 6, False),
        dependence=dependence.layout(horizon),
        inner=inner,
        shared=candidates.layout(),
        network=network.trained(),
        path=scratch(band_end(rec.n_bands(horizon) - 1)),
        rows=scratch(BATCH, SAMPLES, candidates.WIDTH),
        facts=scratch(BATCH, 3),  # a band's unit, limit and size
        recipes=scratch(3, mixing.SIZE),
        quantiles=scratch(len(recent.SHARES)),
        means=scratch(len(checked)),
        nothing=scratch(0, 0),
    )


@kernel
def _lowest(combiner: Struct) -> float:
    """Where values may pile up: the floor, or zero if there is none and none has been negative."""
    unbounded = combiner.floor == -math.inf
    return min(0.0, combiner.ceiling) if unbounded and not combiner.negative else combiner.floor


@verbs.learn.register("combiner")
@kernel_with()
def learn(combiner: Struct, y: float, x: Vector) -> None:
    history, record, guard = combiner.history, combiner.record, combiner.inner
    noise = guard.scale
    verbs.learn(guard, y, x[:0])
    if history.count == 0 and y != y:
        return
    # Of an unusual run that the guard holds back, only the first value goes on the record.
    unusual = guard.held > 1 and not is_usual(guard)
    tamed = rec.settle(record, history, y if history.count and not unusual else math.nan)
    tamed = tamed if history.count else y
    combiner.wary = rec.ROUGH if unusual else max(combiner.wary - 1, 0)
    if guard.scale < SHRUNK * noise:
        rec.shrink(record, guard.scale / noise)
        tamed = y if y == y else tamed
        hist.shrink(history, tamed, guard.scale / noise)
    if unusual and guard.held == runs.SETTLED - 1:  # a shift would shame every earlier forecast
        ledger.discard(record.ledger)
    calibration.observe(combiner.calibrator, y, _lowest(combiner), combiner.ceiling)
    dependence.observe(combiner.dependence, y)
    combiner.gap = 0 if y == y else min(combiner.gap + 1, LONGEST_GAP)
    combiner.head_start = max(combiner.head_start - 1, 0)
    if y == y:
        combiner.negative |= y < 0.0
        combiner.fractional |= y != np.rint(y)
        recent.observe(history.recent, y)
    hist.observe(history, y if y == y else tamed, tamed)
    rec.measure_roughness(record, history)
    _issue_candidates(combiner)
    if dependence.is_due(combiner.dependence) and y == y:
        _forecast(combiner, combiner.calibrator.shares, combiner.means, combiner.nothing)


@kernel_with("optsize")
def _issue_candidates(combiner: Struct) -> None:
    history, record, issued = combiner.history, combiner.record, combiner.record.ledger
    path, row = combiner.path[: 1 if combiner.gap else ledger.reach(issued)], combiner.rows[0, 0]
    verbs.forecast(combiner.inner, combiner.nothing, path)
    record.expected = path[0]
    candidates.prepare(combiner.shared, history, path[0])
    for b in range(0 if combiner.gap else record.bands.size):
        if ledger.is_open(issued, b):
            scored, scale = bands.reference(combiner, b)
            limit = bands.candidate_limit(record, scored, scale)
            for lead in range(issued.firsts[b], issued.lasts[b] + 1):
                at = ledger.issue(issued, b, lead)
                if at != ledger.NONE:
                    candidates.fill(combiner.shared, history, lead, path[lead - 1], limit, row)
                    rec.keep(record, at, path[lead - 1], row)


@verbs.forecast.register("combiner")
def forecast(combiner: Struct, xs: Matrix, out: Vector) -> None:
    _forecast(combiner, out[:0], out, combiner.nothing)


@verbs.quantiles.register("combiner")
def quantiles(combiner: Struct, xs: Matrix, shares: Vector, out: Vector, table: Matrix) -> None:
    _forecast(combiner, shares, out, table)


@kernel_with(_nrt=True)  # a path beyond the horizon that is scored has to be allocated
def _forecast(combiner: Struct, shares: Vector, out: Vector, table: Matrix) -> None:
    """With `shares` and no `table`, the quantiles are issued to be scored."""
    reach = band_end(ledger.band_of(combiner.gap + len(out))) - combiner.gap
    if len(out):
        path = combiner.path[:reach] if reach <= len(combiner.path) else np.empty(reach)
        _mix(combiner, path, shares, out, table)


@kernel_with("optsize")
def _mix(combiner: Struct, path: Vector, shares: Vector, out: Vector, table: Matrix) -> None:
    history, gap = combiner.history, combiner.gap
    verbs.forecast(combiner.inner, combiner.nothing, path)
    if history.count == 0:
        for step in range(len(out)):
            out[step] = clip(path[step], combiner.floor, combiner.ceiling)
            for i in range(len(shares)):
                table[step, i] = math.nan
        return
    candidates.prepare(combiner.shared, history, path[0])
    inputs.of_series(combiner, combiner.network.inputs)
    for i in range(len(shares) if len(table) else 0):  # the last row is overwritten last
        table[len(out) - 1, i] = calibration.position(combiner.calibrator, shares[i])
    floor = _lowest(combiner)
    trust = 0.0 if combiner.wary else history.count / (history.count + combiner.head_start)

    b, step = ledger.band_of(gap + 1), 0
    while step < len(out):
        if step == 0 or b % BATCH == 0:
            _run_batch(combiner, b, path, network.USED if len(shares) else network.OFFSET)
        (scored, scale), facts = bands.reference(combiner, b), combiner.facts[b % BATCH]
        unit, limit, size, rows = facts[0], facts[1], facts[2], combiner.rows[b % BATCH]
        old, new, start = combiner.recipes[b & 1], combiner.recipes[1 - (b & 1)], step
        least = rec.least_loss(item(combiner.record.bands, scored))
        network.take(combiner.network, b % BATCH)
        mixing.weigh(combiner.network, new)
        if len(shares):
            recent.shape(combiner.shared.recent, unit, limit, new[mixing.SHAPE :])
            mixing.shape(combiner.network, unit, band_end(b), size, least, new)
        width = band_end(b) - gap - start
        for step in range(start + 1, min(start + width, len(out)) + 1):
            pool, row, recipe = path[step - 1], rows[(step - 1 - start) % SAMPLES], new
            if width > SAMPLES:
                candidates.fill(combiner.shared, history, step, pool, limit, row)
            if start and 2 * (step - start) < width:  # ease in, so that no forecast has a kink
                recipe = combiner.recipes[2]
                mixing.ease(old, new, 2.0 * (step - start) / width, recipe)
            middle, mean = mixing.centres(recipe, row, least * unit)
            mean = pool + trust * mean
            out[step - 1] = clip(mean, floor, combiner.ceiling)
            if len(shares):
                noise = bands.noise_at(combiner, scored, step)
                mixing.spread(recipe, row, step + gap, noise, middle, mean, combiner.quantiles)
                if combiner.head_start:
                    _catch_up(combiner, scale)
                if start == 0:  # after a gap, the band has none before it to ease in from
                    _narrow(combiner.quantiles, (step + gap) / (0.75 * band_end(b)))
                median = pool + trust * (middle + recipe[network.OFFSET])
                _tabulate(combiner, step, median, row, out, table)
        b += 1


@kernel
def _run_batch(combiner: Struct, first: int, path: Vector, wanted: int) -> None:
    """Run the network on the bands from `first` to the end of its batch, or of the path."""
    for b in range(first, first - first % BATCH + BATCH):
        if band_end(b) - combiner.gap <= len(path):
            facts = combiner.facts[b % BATCH]
            _, facts[0], facts[1], facts[2] = bands.describe(combiner, b, path)
            network.put(combiner.network, b % BATCH)
    network.run(combiner.network, wanted)


@kernel
def _narrow(quantiles: Vector, share: float) -> None:
    """For a step that lies only this `share` of the way to the middle of its band."""
    for i in range(len(quantiles) if share < 1.0 else 0):
        quantiles[i] *= math.sqrt(share)


@kernel_with("optsize")
def _catch_up(combiner: Struct, scale: float) -> None:
    """With little history of its own, lean on a bell curve whose mean error is the pool's."""
    share = combiner.head_start / (combiner.history.count + combiner.head_start)
    for i in range(len(combiner.quantiles)):
        bell = scale * combiner.calibrator.logits[i] / math.log(4.0)
        combiner.quantiles[i] += share * (bell - combiner.quantiles[i])


@kernel_with()
def _tabulate(
    combiner: Struct, step: int, median: float, row: Vector, out: Vector, table: Matrix
) -> None:
    """Finish a step's `quantiles`. The last row of `table` says where to read them."""
    quantiles, floor, ceiling = combiner.quantiles, _lowest(combiner), combiner.ceiling
    noise = math.log(0.1 + 0.9 * bands.noise_at(combiner, 0, step))
    stretch = math.exp(combiner.calibrator.power * noise)
    # After a spell with no errors, only past seasons can say how sure the level to come is.
    spread = min(row[candidates.LONG_SPREAD], abs(median)) if rec.is_quiet(combiner.record) else 0.0
    for i, logit in enumerate(combiner.calibrator.logits):
        quantiles[i] = math.copysign(
            max(stretch * abs(quantiles[i]), 0.5 * spread * abs(logit)), logit
        )
    mixing.allow_for_peak(quantiles, row[candidates.PEAK])
    for i in range(len(quantiles)):
        quantiles[i] += median
    if not len(table):
        width = quantiles[-1 - recent.DECILE] - quantiles[recent.DECILE]
        dependence.issue(combiner.dependence, step, out[step - 1], width)
        band = min(ledger.band_of(step), len(combiner.calibrator.counts) - 1)
        calibration.issue(combiner.calibrator, band, step, quantiles, noise, floor, ceiling)
        return
    calibration.calibrate(combiner.calibrator, float(step), quantiles, floor, ceiling)
    for i in range(table.shape[1]):
        value = calibration.read(quantiles, table[len(out) - 1, i])
        table[step - 1, i] = clip(value, floor, ceiling)
