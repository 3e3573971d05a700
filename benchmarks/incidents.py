"""The cost of IncidentDetector, beside River's HalfSpaceTrees."""

from __future__ import annotations

import functools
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
    plain, trees = st.IncidentDetector(), anomaly.HalfSpaceTrees(seed=0)
    by_minute, by_five = (st.IncidentDetector(m=(day, 7 * day)) for day in (1440, 288))
    for detector in by_minute, by_five:
        detector.learn_many(ys * 10)

    def learn_and_read(detector: st.IncidentDetector) -> None:
        for y in ys:
            detector.learn_one(y)
            _ = detector.alert

    def score_and_learn(model: st.IncidentDetector | anomaly.HalfSpaceTrees, events: list) -> None:
        for event in events:
            model.score_one(event)
            model.learn_one(event)

    peer, read, minutes, fives, scored = race(
        lambda: score_and_learn(trees, xs),
        *(functools.partial(learn_and_read, each) for each in (plain, by_minute, by_five)),
        lambda: score_and_learn(by_minute, ys),
    )
    yield speedup("An event: `learn_one`, then `alert`", read / N, peer / N, 10)
    yield speedup("The same with a day and a week, by the minute", minutes / N, peer / N, 10)
    yield speedup("The same by five minutes, where each step is a slot", fives / N, peer / N, 10)
    yield speedup("By the minute: `score_one`, then `learn_one`", scored / N, peer / N, 5)
    yield at_most("Stored size", len(st.dumps(plain)) / 1000, 50, unit=" kB")
    fine = st.IncidentDetector(m=(5760, 40320))
    yield at_most("Stored size at 15-second steps", len(st.dumps(fine)) / 1000, 256, unit=" kB")
