"""Sample paths, and what only they can tell: sums over several steps, and first crossings.

Each step keeps its own distribution, given as its quantiles at `SHARES`. A Gaussian copula joins
the steps. With z a step's normal score and m the mean of those before it,

    z[h] = r z[h - 1] + k (m - what z[h - 1] says of m) + noise

where r and k give z[h] the correlations with z[h - 1] and with m that the model's errors have had.
So a random walk, a steady bias and noise that soon fades all add up as they should.

Errors are followed for only a few steps. Further on, any growth in the variance is a random walk of
its own, so that doubt about a trend is not taken for noise.
"""

from __future__ import annotations

from collections.abc import Iterator
from statistics import NormalDist
from typing import Any

import numpy as np

from streamts.kernels.ledger import dependence, ledger
from streamts.kernels.runtime.layout import Cube, Field, Ints, Layout, Matrix, Vector

_SCORES, _SPACING = np.linspace(-3.6, 3.6, 65, retstep=True)
SHARES = np.array([NormalDist().cdf(score) for score in _SCORES])
N_PATHS = 2_000  # behind a sum or a crossing
RECORD = dependence.SHAPE
_ENDS = np.array([ledger.band_end(band) for band in range(-1, RECORD[0])])
_LASTING = 0.12  # the share of the first step's variance that lasts, until errors say otherwise
_PRIOR = 20.0  # errors' worth of belief in that, for a band one step wide
_SERIES_AT_ONCE = 16


def record_field(layout: Layout) -> Field:
    """Where a model keeps its record of dependence. Conformal's own comes before its model's."""
    names = [name for name in layout.fields if name.endswith("dependence.sums")]
    return layout.fields[min(names, key=len)]


def sum_quantiles(tables: Cube, records: Cube, shares: Vector) -> Cube:
    """Quantiles of the sum up to each step, shaped (series, steps, shares).

    `tables` holds each series' quantiles at `SHARES`, and `records` its `record_field`.
    From a step whose quantiles are unknown, the sums are NaN.
    """
    out = np.empty((*tables.shape[:2], len(shares)))
    places = np.rint(shares * (N_PATHS - 1)).astype(int)
    for some in _batches(np.arange(len(tables))):
        totals = np.zeros(1)
        for step, values in enumerate(steps_of(tables[some], records[some], N_PATHS, 0)):
            totals = totals + values
            out[some, step] = np.sort(totals)[:, places]
    return out


def crossings(tables: Cube, records: Cube, threshold: float, rising: bool, shares: Vector) -> Ints:
    """The step by which each share of a series' paths has reached `threshold`, or 0 for none."""
    tables, out = _without_unknown_tails(tables), np.zeros((len(tables), len(shares)), np.int64)
    sign = 1 if rising else -1
    limits = _scores_at(sign * tables[..., ::sign], sign * threshold)
    # Paths are drawn only where the steps' chances add up to that of the earliest crossing.
    chances = np.interp(-limits, _SCORES, SHARES, left=0).sum(axis=1)
    for some in _batches(np.flatnonzero(chances >= shares.min())):
        crossed, found = np.zeros((len(some), N_PATHS), bool), out[some]
        for step, scores in enumerate(_scores(tables[some], records[some], N_PATHS, 0)):
            if ((limit := limits[some, step, None]) < np.inf).any():
                crossed |= scores >= limit if rising else scores <= -limit
                counts = np.array([*map(np.count_nonzero, crossed)])[:, None]
                found[(found == 0) & (counts >= shares * N_PATHS)] = step + 1
                if found.all():
                    break
        out[some] = found
    return out


def _scores_at(tables: Cube, threshold: float) -> Matrix:
    """The normal score from which each step's value is `threshold` or more."""
    limits = np.where(_are_whole(tables), np.ceil(threshold) - 0.5, threshold)
    n_below = (~(tables >= limits)).sum(axis=-1, keepdims=True)
    at = n_below.clip(1, len(SHARES) - 1)
    low, high = (np.take_along_axis(tables, each, -1) for each in (at - 1, at))
    scores = _SCORES[at] - _SPACING * (high - limits) / np.where(high > low, high - low, 1)
    return np.select([n_below < at, n_below > at], [-np.inf, np.inf], scores)[..., 0]


def through(bounds: Matrix, share: float) -> Matrix:
    """Quantiles at `SHARES`, from each step's at 1 - `share`, at 0.5 and at `share`."""
    (low, median, high), scores = bounds.T[..., None], _SCORES / NormalDist().inv_cdf(share)
    return median + scores * np.where(scores < 0, median - low, high - median)


def _batches(series: Ints) -> Iterator[Ints]:
    return (series[i : i + _SERIES_AT_ONCE] for i in range(0, len(series), _SERIES_AT_ONCE))


def _are_whole(tables: Any) -> Any:
    return (tables == np.rint(tables)).all(axis=-1, keepdims=True)


def steps_of(tables: Cube, records: Cube, n: int, seed: int) -> Iterator[Matrix]:
    """Yield the values of `n` paths at each step in turn, shaped (series, paths).

    A series' paths depend neither on the other series nor on how many steps follow.
    """
    tables, rows = _without_unknown_tails(tables), np.arange(len(tables))[:, None] * len(SHARES)
    drawn = _scores(tables, records, max(n, N_PATHS), seed)  # all steps share one set of draws
    for quantiles, scores in zip(tables.swapaxes(0, 1), drawn, strict=True):
        at = np.clip((scores[:, :n] - _SCORES[0]) / _SPACING, 0, len(SHARES) - 1.001)
        below, flat, whole = at.astype(int), quantiles.ravel(), _are_whole(quantiles)
        low, high = flat[rows + below], flat[rows + below + 1]
        values = low + (at - below) * (high - low)
        yield np.where(whole, np.rint(values), values) if whole.any() else values


def _scores(tables: Cube, records: Cube, n: int, seed: int) -> Iterator[Matrix]:
    """As `steps_of`, for their normal scores. Each is overwritten by the next."""
    random, (near, sizes) = np.random.default_rng(seed), _sizes(tables, records)
    with_last, with_mean = _correlations(near, records)
    strides = np.sqrt(np.diff(sizes**2 - near**2, prepend=0).clip(0))
    # One draw from each of n equally likely slices keeps the error of a quantile small.
    slices = (np.arange(n) + random.uniform(1e-6, 1 - 1e-6, n)) / n
    normal = np.fromiter(map(NormalDist().inv_cdf, slices.tolist()), float, n)
    last, total, walk, term = np.zeros((4, len(tables), n))
    variance = overlap = np.zeros((len(tables), 1))  # of the mean; its covariance with the last
    for h in range(tables.shape[1]):
        r, own = with_last[:, h, None], np.maximum(variance - overlap**2, 1e-9)
        most = 0.99 * np.sqrt((1 - r * r) / own) * (h > 1)
        k = np.clip((with_mean[:, h, None] - r * overlap) / own, -most, most)
        noise = random.permutation(normal)
        last *= r - k * overlap
        last += np.multiply(k / max(h, 1), total, out=term)
        last += np.multiply(np.sqrt(1 - r * r - k * k * own), noise, out=term)
        total += last
        shared = h * (r * overlap + k * own)
        variance = (h * h * variance + 2 * shared + 1) / (h + 1) ** 2
        overlap = (shared + 1) / (h + 1)
        if strides[:, h].any():  # another path's noise is as good as a fresh draw
            walk += np.multiply(strides[:, h, None] / near[:, h, None], np.roll(noise, 1), out=term)
        yield np.multiply(
            np.add(last, walk, out=term), near[:, h, None] / sizes[:, h, None], out=term
        )


def _without_unknown_tails(tables: Cube) -> Cube:
    """A young Conformal lacks its outer quantiles. Where it has the deciles, the nearest serve."""
    unknown = np.isnan(tables)
    if not unknown.any():
        return tables
    n_unknown = unknown.sum(axis=-1, keepdims=True) // 2
    places = np.clip(np.arange(len(SHARES)), n_unknown, len(SHARES) - 1 - n_unknown)
    return np.where(SHARES[n_unknown] < 0.1, np.take_along_axis(tables, places, -1), np.nan)


def _sizes(tables: Cube, records: Cube) -> tuple[Matrix, Matrix]:
    """How the errors grow as far as they were followed, and how they grow all the way.

    Each is over the first that is not zero. One wide step, such as a Saturday, is no growth.
    """
    steps, tail = np.arange(1, tables.shape[1] + 1), len(SHARES) // 5
    widths = np.nan_to_num(tables[..., -1 - tail] - tables[..., tail])
    sums = np.pad(widths.cumsum(axis=1), [(0, 0), (1, 0)])
    widths = np.fmax.accumulate((sums[:, steps] - sums[:, steps // 2]) / ((steps + 1) // 2), axis=1)
    first = np.where(widths > 0, widths, np.inf).min(axis=1, keepdims=True, initial=np.inf)
    sizes, followed = np.clip(widths / first, 1, 1e6), _ENDS[_last_band(records) + 1]
    return np.take_along_axis(sizes, np.minimum(followed, steps) - 1, axis=1), sizes


def _last_band(records: Cube) -> Ints:
    return np.maximum((records[..., dependence.COUNT] > 0).sum(axis=1, keepdims=True) - 1, 0)


def _correlations(sizes: Matrix, records: Cube) -> tuple[Matrix, Matrix]:
    """Of each step's normal score with the one before, and with the mean of all before.

    They start from the widths: all growth in the variance is taken to last, as in a random walk.
    """
    steps = np.arange(1, sizes.shape[1] + 1)
    lasting = (sizes**2 - 1 + _LASTING) / sizes
    means = lasting.cumsum(axis=1) / steps
    with_last, with_mean = (np.roll(each, 1, axis=1) / sizes for each in (lasting, means))

    # Steps past those that were followed take the last band that has errors.
    bands = np.minimum(np.searchsorted(_ENDS[1:], steps), _last_band(records))
    count, total, squares, lasts, earlier = np.take_along_axis(
        records, bands[..., None], axis=1
    ).transpose(2, 0, 1)
    trust = count**2 / (count**2 + _PRIOR**2 * np.diff(_ENDS)[bands]) * (bands > 0)
    bias = trust * total**2 / np.maximum(count, 1)  # the quantiles allow for that already
    spread = squares - bias + 1e-12
    with_last += trust * ((lasts - bias) / spread - with_last)
    with_mean += trust * ((earlier - bias) / spread - with_mean)
    return np.clip(with_last, -0.9, 0.9999) * (steps > 1), with_mean
