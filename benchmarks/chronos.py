"""AutoForecaster's deciles beside those of Chronos-2, a pretrained network: accuracy and time.

It needs the extra `chronos`, and downloads the model on first use. Each side has one core.
"""

from __future__ import annotations

import functools
import importlib.util
from collections.abc import Iterator
from statistics import fmean, geometric_mean

import numpy as np

import streamts as st
from benchmarks.accuracy import DECILES, decile_scores, monthly, trained
from benchmarks.auto_speed import stepping_deciles
from benchmarks.command import simulated
from benchmarks.harness import Row, race, speedup, timed

CONTEXT = 2048  # the most values that Chronos-2 is shown
EVERY = 3  # of the monthly series
ORIGINS = 12  # in each long series


@functools.cache
def pipeline():
    import torch
    from chronos import Chronos2Pipeline

    torch.set_num_threads(1)
    return Chronos2Pipeline.from_pretrained("amazon/chronos-2", device_map="cpu")


def their_deciles(pairs) -> np.ndarray:
    pasts = [past[-CONTEXT:].astype(np.float32) for past, _ in pairs]
    tables, _ = pipeline().predict_quantiles(pasts, len(pairs[0][1]), list(DECILES), batch_size=32)
    return np.array([table[0].numpy() for table in tables], float)


def our_deciles(pairs, periods, **dates) -> np.ndarray:
    models = trained(pairs, periods, **dates)
    return np.array([model.forecast_quantiles(model.horizon, DECILES) for model in models])


def score_rows(name: str, ours, theirs) -> Iterator[Row]:
    for i, measure in enumerate(["the median's scaled error", "scaled pinball loss"]):
        ratio = ours[i] / theirs[i]
        yield Row(f"{name}, {measure}", f"{ours[i]:.3f}", f"{theirs[i]:.3f}", f"{ratio:.3f}")
    yield Row(f"{name}, inside the outer deciles", f"{ours[2]:.1%}", f"{theirs[2]:.1%}", "")


def monthly_rows(name: str) -> Iterator[Row]:
    # In order of length, so that Chronos-2's batches need little padding.
    pairs = sorted(monthly(name)[::EVERY], key=lambda pair: len(pair[0]))
    our_deciles(pairs[:1], 12), their_deciles(pairs[:1])
    ours, our_time = timed(lambda: our_deciles(pairs, 12))
    theirs, their_time = timed(lambda: their_deciles(pairs))
    name = f"{len(pairs)} {name} monthly series"
    yield from score_rows(name, decile_scores(pairs, ours, 12), decile_scores(pairs, theirs, 12))
    yield speedup(f"{name}, a series from scratch", our_time / len(pairs), their_time / len(pairs))


def long_rows() -> Iterator[Row]:
    days = {"freq": "D", "start": "2012-01-01"}  # as a Panel would tell the model
    tasks = [(st.datasets.ElNino().to_numpy(), (12,), 12, {})]
    tasks += [(st.datasets.SeattleWeather().to_numpy(), (365,), 7, days)]
    tasks += [(ys, (24, 168), 24, {}) for ys in simulated(2, 2 * CONTEXT)]
    ours, theirs = [], []
    for ys, periods, horizon, dates in tasks:
        cuts = np.linspace(len(ys) // 2, len(ys) - horizon, ORIGINS).astype(int)
        pairs = [(ys[:cut], ys[cut : cut + horizon]) for cut in cuts]
        ours.append(decile_scores(pairs, our_deciles(pairs, periods, **dates), periods[0]))
        theirs.append(decile_scores(pairs, their_deciles(pairs), periods[0]))

    def pooled(scores):
        medians, pinballs, shares = zip(*scores, strict=True)
        return geometric_mean(medians), geometric_mean(pinballs), fmean(shares)

    yield from score_rows(f"{len(tasks)} long series", pooled(ours), pooled(theirs))


def event_rows() -> Iterator[Row]:
    """Chronos-2 keeps no state, so each new value costs it a whole forecast."""
    (ys,) = simulated(1, CONTEXT + 24)
    ours, theirs = race(
        stepping_deciles(st.AutoForecaster(24, 24), ys.tolist(), 24),
        lambda: their_deciles([(ys[:-24], ys[-24:])]),
        repeats=3,
    )
    yield speedup("A new value, then nine quantiles of 24 steps", ours / len(ys), theirs)


def run() -> Iterator[Row]:
    if not importlib.util.find_spec("chronos"):
        yield Row("Chronos-2", "", "", 'skipped: pip install -e ".[bench,chronos]"')
        return
    yield from event_rows()
    yield from monthly_rows("M1")
    yield from monthly_rows("Tourism")
    yield from long_rows()
