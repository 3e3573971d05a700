"""Simulated series of many kinds, all of whose values are real."""

from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter


class Series(NamedTuple):
    ys: np.ndarray
    period: int
    shifts: np.ndarray  # the steps at which it jumps without warning


def _noise(rng, n):
    return lfilter([1], [1, -rng.uniform(0, 0.9)], rng.normal(size=n))


def _wave(rng, n, m):
    return np.sin(2 * np.pi * (np.arange(n) / m + rng.random()))


def _size(rng, n=None):
    """From a few times the noise to a thousand times."""
    return 10 ** rng.uniform(0.5, 3, n)


def _sometimes(rng, n):
    return rng.random(n) < 10 ** rng.uniform(-2.7, -1.7)


def season(rng, n, m):
    return 1000 + _size(rng) * _wave(rng, n, m) + _noise(rng, n), []


def trend(rng, n, m):
    slopes = np.repeat(rng.normal(0, _size(rng) / 100, 3), n // 3 + 1)[:n]
    return np.cumsum(slopes) + 10 * _wave(rng, n, m) + _noise(rng, n), []


def growth(rng, n, m):
    size = _size(rng) ** (np.arange(n) / n)
    return size * (100 + 20 * _wave(rng, n, m) + _noise(rng, n)), []


def shifts(rng, n, m):
    jumps = _sometimes(rng, n) * rng.choice([-1, 1], n) * _size(rng, n)
    return np.cumsum(jumps) + 10 * _wave(rng, n, m) + _noise(rng, n), jumps


def rescaled(rng, n, m):
    jumps = (np.arange(n) == rng.integers(n // 4, 3 * n // 4)) * rng.uniform(-3, 3)
    return 10 ** np.cumsum(jumps) * (100 + 30 * _wave(rng, n, m) + _noise(rng, n)), jumps


def peaks(rng, n, m):
    """A stretch of each season stands out, from the start or from later on."""
    steps, start = np.arange(n), rng.choice([0, n // 3])
    raised = ((steps - rng.integers(m)) % m < rng.integers(1, m // 2 + 1)) & (steps >= start)
    heights = _size(rng) * np.repeat(rng.normal(1, rng.uniform(0, 0.1), n), m)[:n]
    jumps = np.diff(1.0 * raised, prepend=0) * (steps < start + 2 * m)
    return 100 + raised * heights + _noise(rng, n), jumps


def bursts(rng, n, m):
    """Sudden rises that fade."""
    jumps = _sometimes(rng, n) * _size(rng, n)
    return 50 + lfilter([1], [1, -rng.uniform(0, 0.95)], jumps) + _noise(rng, n), jumps


def counts(rng, n, m):
    rates = 10 ** rng.uniform(-1.5, 2) * np.exp(rng.uniform(0, 2) * _wave(rng, n, m))
    return 1.0 * rng.poisson(rates), []


def sales(rng, n, m):
    return (rng.random(n) < rng.uniform(0.03, 0.5)) * np.ceil(rng.lognormal(1, 1, n)), []


def on_off(rng, n, m):
    jumps = _sometimes(rng, n)
    on = np.cumsum(jumps) % 2
    return _size(rng) * on + _noise(rng, n) * (on if rng.random() < 0.5 else 1), jumps


def stairs(rng, n, m):
    ys = np.floor(np.cumsum(rng.exponential(10 ** rng.uniform(-2, 0), n)))
    return ys, []


def storms(rng, n, m):
    """The noise grows and shrinks."""
    jumps = _sometimes(rng, n)
    loudness = np.where(np.cumsum(jumps) % 2, _size(rng), 1)
    return loudness * _noise(rng, n), jumps


FAMILIES = [
    season, trend, growth, shifts, rescaled, peaks, bursts, counts, sales, on_off, stairs, storms,
]  # fmt: skip


def draw(family, seed):
    rng = np.random.default_rng(seed)
    period = int(rng.choice([7, 12, 24, 96]))
    ys, jumps = family(rng, int(rng.integers(600, 2000)), period)
    return Series(ys, period, np.flatnonzero(jumps))
