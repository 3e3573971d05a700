"""Runs the package's own kernels over simulated series, and records what the network would see.

An example is one band of steps ahead, from one origin. The bands of an origin follow each other.
"""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

import streamts as st
from streamts.kernels.combine import bands, candidates, inputs, recent
from streamts.kernels.combine import record as rec
from streamts.kernels.ledger.ledger import band_end, band_of
from streamts.kernels.runtime import verbs
from streamts.kernels.runtime.compiler import entry, kernel
from streamts.kernels.runtime.layout import Cube, Layout, Matrix, Plan, Struct, Vector
from streamts.kernels.runtime.structs import item, view
from training import simulator

STEPS = 3  # of each band that are kept
DISPUTED = 0.4  # the share of bands in which one of them is not picked by chance
# What is kept of a step, after its candidates and their spreads. Values are in the band's unit.
POOL, TRUTH, EXPECTED, STEP, EASE, NOISE = range(candidates.WIDTH, candidates.WIDTH + 6)
# And of a band, whose last facts are the shape of the latest values
END, UNIT_BEFORE, SIZE, FLOOR, LEAST, SHAPE = range(6)


class Examples(NamedTuple):
    inputs: Any  # example, input
    bands: Any  # example, fact
    steps: Any  # example, step, fact


@kernel
def _most_disputed(
    combiner: Struct, first: int, last: int, path: Vector, limit: float, row: Vector
) -> int:
    """The step at which the candidates differ most. Chance alone would miss a narrow peak."""
    found, most = last, 0.0
    for step in range(first + 1, min(last, first + 96) + 1):
        candidates.fill(combiner.shared, combiner.history, step, path[step - 1], limit, row)
        squares = 0.0
        for k in range(candidates.N):
            squares += row[k] ** 2
        if squares > most:
            found, most = step, squares
    return found


@entry
def observe(
    plan: Plan, state: Vector, series: Matrix, start: int, stop: int, path: Vector, picks: Matrix,
    shown: Matrix, of_bands: Matrix, steps: Cube,
) -> None:  # fmt: skip
    """Learn from `start` to `stop`, then describe each band. `picks` are random, 0 to 1."""
    combiner, ys = view(plan, state), series[0]
    for t in range(start, stop):
        verbs.learn(combiner, ys[t], ys[:0])
    verbs.forecast(combiner.inner, combiner.nothing, path)
    candidates.prepare(combiner.shared, combiner.history, path[0])
    inputs.of_series(combiner, combiner.network.inputs)
    before = 0.0
    for b in range(len(of_bands)):
        scored, unit, limit, size = bands.describe(combiner, b, path)
        for i in range(inputs.SIZE):
            shown[b, i] = combiner.network.inputs[i]
        facts, first = of_bands[b], band_end(b - 1)
        facts[END], facts[UNIT_BEFORE], facts[SIZE] = band_end(b), before / unit, size / unit
        facts[FLOOR] = -1e9 if combiner.negative else 0.0
        facts[LEAST] = rec.least_loss(item(combiner.record.bands, scored))
        recent.shape(combiner.shared.recent, unit, limit, facts[SHAPE:])
        for i in range(SHAPE, len(facts)):
            facts[i] /= unit
        width, before = band_end(b) - first, unit
        for i in range(STEPS):
            step, row = first + 1 + int(width * picks[b, i]), steps[b, i]
            if i == 0 and picks[b, STEPS] < DISPUTED:
                step = _most_disputed(combiner, first, first + width, path, limit, row)
            candidates.fill(combiner.shared, combiner.history, step, path[step - 1], limit, row)
            row[POOL], row[TRUTH] = path[step - 1], ys[stop - 1 + step] - path[step - 1]
            row[EXPECTED] = series[1, stop - 1 + step] - path[step - 1]
            for k in range(EXPECTED + 1):
                row[k] /= unit
            row[STEP], row[NOISE] = step, bands.noise_at(combiner, scored, step)
            row[EASE] = min(2.0 * (step - first) / width, 1.0)


@functools.cache
def combiner_layout(periods: tuple[int, ...], horizon: int) -> Layout:
    return st.AutoForecaster(periods or 1, horizon)._combiner_layout()


def of_origins(series: simulator.Series, origins: Any, random: np.random.Generator) -> Examples:
    """`origins` ascend. Each is the number of values known, the last of which is not missing."""
    # Users also forecast beyond the horizon that they had scored.
    scored = series.horizon if random.random() < 0.88 else 24
    layout, n = combiner_layout(series.periods, scored), band_of(series.horizon) + 1
    plan, state, path = layout.new_plan(), layout.new_state(), np.empty(band_end(n - 1))
    shapes = (inputs.SIZE,), (SHAPE + len(recent.SHARES),), (STEPS, NOISE + 1)
    out = [np.empty((len(origins), n, *shape)) for shape in shapes]
    values = np.array([series.values, series.expected])
    picks = random.random((len(origins), n, STEPS + 1))
    for i, (start, stop) in enumerate(zip([0, *origins], origins, strict=False)):
        observe(plan, state, values, start, stop, path, picks[i], *(part[i] for part in out))
    for mishap in series.mishaps:
        ahead = (mishap - np.array(origins))[:, None, None]
        out[2][..., TRUTH][(ahead >= 0) & (ahead < out[2][..., STEP])] = np.nan
    return Examples(*(part.reshape(-1, *part.shape[2:]) for part in out))


def of_series(random: np.random.Generator) -> Examples:
    series = simulator.draw(random)
    ys, last = series.values, len(series.values) - series.horizon
    first = 1 if last < 60 else last // 5
    origins = [*random.integers(first, last + 1, int(0.55 * min(last, 4000) ** 0.55) + 1)]
    for change in series.changes[-3:]:  # the steps after a change are few, and matter
        origins += [*(change + np.exp(random.uniform(0, 4.2, 2)).astype(int))]
    for restart in series.restarts:  # so are those just before a quiet spell ends
        origins += [*(restart + 2 - np.exp(random.uniform(0, 3.7, 3)).astype(int))]
    # A series that has not yet varied has nothing to teach.
    varied = np.fmax.accumulate(ys) > np.fmin.accumulate(ys)
    varied[0] = ys[0] != 0
    origins = [t for t in np.unique(origins).tolist() if t <= last and varied[t - 1]]
    shown, facts, steps = of_origins(series, [t for t in origins if np.isfinite(ys[t - 1])], random)
    steps = np.clip(steps, -1e7, 1e7).astype(np.float32)
    return Examples(shown.astype(np.float16), np.clip(facts, -1e9, 1e7).astype(np.float32), steps)


def simulate(seed: Any, n_series: int) -> Examples:
    random = np.random.default_rng(seed)
    return join([of_series(random) for _ in range(n_series)])


def join(parts: list[Examples]) -> Examples:
    return Examples(*map(np.concatenate, zip(*parts, strict=True)))
