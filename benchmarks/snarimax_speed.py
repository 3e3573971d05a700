"""SNARIMAX beside River's, through each interface."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

import numpy as np
from river import linear_model, optim, preprocessing, time_series

import streamts as st
from benchmarks.harness import Row, at_most, race, slowdown, speedup, timed

ORDERS = [
    (1, 0, 0),
    (2, 1, 1),
    (3, 1, 2),
    (1, 1, 1, 7, 1, 1, 1),
    (2, 1, 1, 24, 1, 0, 1),
    (1, 1, 1, 24, 0, 1, 1),
    (12, 1, 12, 12, 0, 1, 0),
]
N = 4000


def daily_load(n: int) -> np.ndarray:
    noise = np.random.default_rng(7).normal(0, 2, n)
    return 100 + 20 * np.sin(2 * np.pi * np.arange(n) / 24) + noise


def steady_regressor():
    """River's default, with a step small enough not to diverge."""
    return preprocessing.StandardScaler() | linear_model.LinearRegression(optim.SGD(0.001))


def learning(model, ys, xs=None):
    def plain():
        for y in ys:
            model.learn_one(y)

    def with_features():
        for y, x in zip(ys, xs, strict=True):
            model.learn_one(y, x)

    return plain if xs is None else with_features


def forecasting(model, n, horizon=12):
    def run():
        for _ in range(n):
            model.forecast(horizon)

    return run


def stepping(model, ys, horizon=12):
    def run():
        for y in ys:
            model.learn_one(y)
            model.forecast(horizon)

    return run


def compare(name, ours, peer, n, target, n_peer=None) -> Row:
    our_time, peer_time = race(ours, peer)
    return speedup(name, our_time / n, peer_time / (n_peer or n), target)


def rows_of(order: tuple[int, ...]) -> Iterator[Row]:
    array = daily_load(5 * N)
    ys = array[:N].tolist()
    xs = [
        dict(zip("abcde", row, strict=True))
        for row in np.random.default_rng(8).normal(size=(N, 5)).tolist()
    ]
    ours, peer = st.SNARIMAX(*order), time_series.SNARIMAX(*order, regressor=steady_regressor())
    yield compare(f"{order} `learn_one`", learning(ours, ys), learning(peer, ys), N, 22)
    yield compare(
        f"{order} `forecast(12)`", forecasting(ours, N), forecasting(peer, 500), N, 20, 500
    )
    yield compare(
        f"{order} `learn_many`", lambda: ours.learn_many(array), learning(peer, ys), 5 * N, 80, N
    )
    yield compare(
        f"{order} `backtest`, horizon 12",
        lambda: st.evaluate.backtest(ours, array, 12),
        stepping(peer, ys[:500]),
        5 * N,
        80,
        500,
    )
    yield compare(
        f"{order} `learn_one`, 5 features",
        learning(ours.clone(), ys, xs),
        learning(peer.clone(), ys, xs),
        N,
        6,
    )
    plugged = st.SNARIMAX(*order, regressor=steady_regressor())
    yield compare(
        f"{order} River's regressor, `learn_one`", learning(plugged, ys), learning(peer, ys), N, 1
    )
    yield compare(
        f"{order} River's regressor, `forecast(12)`",
        forecasting(plugged, 500),
        forecasting(peer, 500),
        500,
        1,
    )


def order_rows() -> Iterator[Row]:
    for order in ORDERS:
        yield from rows_of(order)


class Idle(time_series.base.Forecaster):
    """Shows what a pipeline costs by itself."""

    def learn_one(self, y, x=None):
        pass

    def forecast(self, horizon, xs=None):
        return [0.0] * horizon


def pipeline_row() -> Row:
    X = np.random.default_rng(8).normal(size=(N, 5))
    xs = [dict(zip("abcde", row, strict=True)) for row in X.tolist()]
    pipelines = [preprocessing.StandardScaler() | last for last in (st.SNARIMAX(2, 1, 1), Idle())]
    for y, x in zip((daily_load(N) + X @ np.arange(1, 6)).tolist(), xs, strict=True):
        for pipeline in pipelines:
            pipeline.learn_one(x=x, y=y)
    ours, idle = race(
        *(lambda p=p: [p.forecast(12, xs[:12]) for _ in range(500)] for p in pipelines)
    )
    measure = "A pipeline's `forecast(12)` with 5 features, over one whose model does nothing"
    return slowdown(measure, ours / 500, idle / 500, 1.25)


def first_forecast(setup: str, cache: str) -> float:
    program = f"{setup}\nfor y in range(50): model.learn_one(float(y))\nmodel.forecast(12)"
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-c", program], check=True, env=os.environ | {"NUMBA_CACHE_DIR": cache}
    )
    return time.perf_counter() - start


def start_rows() -> Iterator[Row]:
    ours = "import streamts as st; model = st.SNARIMAX(2, 1, 1)"
    peer = "from river import time_series; model = time_series.SNARIMAX(2, 1, 1)"
    with tempfile.TemporaryDirectory() as cache:
        yield at_most(
            "First forecast, compilation included", first_forecast(ours, cache), 15, unit=" s"
        )
        times = race(lambda: first_forecast(ours, cache), lambda: first_forecast(peer, cache))
    yield speedup("First forecast of a later process", *times, 0.5)

    def python(cache: str, *arguments: str) -> None:
        variables = os.environ | {"NUMBA_CACHE_DIR": cache}
        subprocess.run([sys.executable, *arguments], check=True, env=variables, capture_output=True)

    readme = "-m", "streamts", "forecast", "airline_passengers"
    with tempfile.TemporaryDirectory() as folder:
        _, first = timed(lambda: python(folder, *readme))
        later, river = race(
            lambda: python(folder, *readme),
            lambda: python(folder, "-c", "from river import time_series"),
            repeats=3,
        )
    for run, seconds, target in [("first", first, 12), ("later", later, 1.7)]:
        measure = f"The README's forecast over importing River, {run} run"
        yield slowdown(measure, seconds, river, target)


def run() -> Iterator[Row]:
    yield from order_rows()
    yield pipeline_row()
    yield from start_rows()
