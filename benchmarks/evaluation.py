"""Progressive validation with our SNARIMAX, beside River's evaluator with River's."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from river import evaluate, metrics, time_series

import streamts as st
from benchmarks.harness import Row, race, speedup

# (rows, orders, horizon)
CASES = [
    (144, (2, 1, 1), 12),
    (5_000, (2, 1, 1), 1),
    (5_000, (2, 1, 1), 12),
    (2_000, (2, 0, 1, 24, 1, 1, 1), 24),
]


def score(evaluator: Callable[..., Any], kind: type, rows: list[Any], orders: Any, h: int) -> None:
    result = evaluator(rows, kind(*orders), metrics.MAE(), h)
    if isinstance(result, Iterator):
        collections.deque(result, maxlen=0)


def report(rows: list[Any], model: Any, metric: Any, horizon: int) -> Any:
    return st.evaluate.report(rows, model, horizon)


def run() -> Iterator[Row]:
    for n, orders, horizon in CASES:
        rows = list(st.datasets.Sinusoid(noise=0.1, n_samples=n))
        case = rows, orders, horizon
        peer, bulk, stepwise, table = race(
            partial(score, evaluate.evaluate, time_series.SNARIMAX, *case),
            partial(score, st.evaluate.evaluate, st.SNARIMAX, *case),
            partial(score, st.evaluate.iter_evaluate, st.SNARIMAX, *case),
            partial(score, report, st.SNARIMAX, *case),
            repeats=3,
        )
        label = f"SNARIMAX{orders}, horizon {horizon}, {n:,} rows, per row"
        yield speedup(f"`evaluate`, {label}", bulk / n, peer / n, 5)
        yield speedup(f"`iter_evaluate`, {label}", stepwise / n, peer / n, 4)
        yield speedup(f"`report`, {label}", table / n, peer / n)
