"""The cost of IncidentDetector, beside River's HalfSpaceTrees."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from river import anomaly

import streamts as st
from benchmarks.harness import Row, at_most, race, speedup

N = 5_000


def run() -> Iterator[Row]:
    noise = np.random.default_rng(0).normal(0, 0.02, N)
    ys = (0.5 + 0.3 * np.sin(np.arange(N) / 46) + noise).tolist()
    xs = [{"y": y} for y in ys]
    detector, trees = st.IncidentDetector(), anomaly.HalfSpaceTrees(seed=0)

    def learn_and_read() -> None:
        for y in ys:
            detector.learn_one(y)
            _ = detector.alert

    def score_and_learn(model: st.IncidentDetector | anomaly.HalfSpaceTrees, events: list) -> None:
        for event in events:
            model.score_one(event)
            model.learn_one(event)

    peer, read, scored = race(
        lambda: score_and_learn(trees, xs), learn_and_read, lambda: score_and_learn(detector, ys)
    )
    yield speedup("An event: `learn_one`, then `alert`", read / N, peer / N, 5)
    yield speedup("An event: `score_one`, then `learn_one`", scored / N, peer / N, 5)
    yield at_most("Stored size", len(st.dumps(detector)) / 1000, 50, unit=" kB")
