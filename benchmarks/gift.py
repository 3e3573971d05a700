"""AutoForecaster on tasks of GIFT-Eval, by its protocol, over the figures published for Chronos-2.

The data is not shipped. docs/benchmarks.md says where it goes.
"""

from __future__ import annotations

from collections.abc import Iterator
from statistics import geometric_mean

import numpy as np

import streamts as st
from benchmarks import outside
from benchmarks.accuracy import DECILES
from benchmarks.harness import Row, at_most
from streamts.evaluate.metrics import pinball


def scores(series: list[np.ndarray], task: dict) -> tuple[float, float, float]:
    """MASE, CRPS and the share inside the outer deciles, over the last windows of each series.

    GIFT-Eval's CRPS is twice the mean pinball loss of the deciles, over the targets' mean size.
    """
    horizon, lag, truths, deciles, scales = task["horizon"], task["scale_lag"], [], [], []
    template = st.AutoForecaster(task["periods"], horizon, **task.get("calendar", {}))
    for ys in series:
        model, learned = template.clone(), 0
        for cut in range(len(ys) - task["windows"] * horizon, len(ys), horizon):
            model.learn_many(ys[learned:cut])
            deciles.append(model.forecast_quantiles(horizon, DECILES))
            truths.append(ys[cut : cut + horizon])
            changes, learned = np.abs(ys[lag:cut] - ys[: cut - lag]), cut
            scales.append(np.nanmean(changes) if np.nansum(changes) else np.nan)
    errors = np.array(truths)[..., None] - np.array(deciles, float)
    known = np.isfinite(truths)
    return (
        np.nanmean(np.abs(errors[..., 4]) / np.array(scales)[:, None]),
        2 * pinball(errors[known], np.array(DECILES)).mean() / np.nanmean(np.abs(truths)),
        ((errors[..., 0] >= 0) & (errors[..., -1] <= 0))[known].mean(),
    )


def run() -> Iterator[Row]:
    if not outside.FOLDER:
        return
    ratios = []
    for name, series, task in outside.gift_tasks():
        (mase, crps, inside), peer = scores(series, task), task["chronos2"]
        ratios.append((mase / peer["mase"], crps / peer["crps"]))
        name = f"{name}, CRPS, with {inside:.0%} inside the outer deciles"
        yield Row(name, f"{crps:.4g}", f"{peer['crps']:.4g}", f"{ratios[-1][1]:.3f}")
    mases, crpses = zip(*ratios, strict=True)
    yield Row("MASE over Chronos-2's, geometric mean", "", "", f"{geometric_mean(mases):.3f}")
    yield at_most("CRPS over Chronos-2's, geometric mean", geometric_mean(crpses), 0.97)
    yield at_most("CRPS over Chronos-2's, worst", max(crpses), 1.2)
