"""ANFISRegressor beside anfis-toolbox, River's ARFRegressor and our linear model."""

from __future__ import annotations

import csv
import os
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean, geometric_mean

import anfis_toolbox
import numpy as np
from river import forest

import streamts as st
from benchmarks.harness import Row, at_most, duration, race, speedup

# Five lags of a noisy sine wave, on a grid of 32 rules.
SINE_SETTINGS = {
    "n_mfs": 2,
    "mf_type": "gaussian",
    "optimizer": "hybrid_adam",
    "epochs": 10,
    "batch_size": 128,
    "learning_rate": 1e-2,
    "init": "grid",
}


def sine_task(seed):
    series = st.datasets.Sinusoid(noise=0.1, seed=seed).to_numpy()
    return st.stream.temporal_split(st.stream.lagged_arrays(series, 5))


def rmse(predictions, truths):
    return float(np.sqrt(np.mean((np.ravel(predictions) - truths) ** 2)))


def sine_rows() -> Iterator[Row]:
    def mean_error(make):
        tasks = map(sine_task, range(10))
        return fmean(
            rmse(make().fit(*train, validation_data=val).predict(test[0]), test[1])
            for train, val, test in tasks
        )

    np.random.seed(0)  # the toolbox shuffles with NumPy's global generator
    peer = f"toolbox {mean_error(lambda: anfis_toolbox.ANFISRegressor(**SINE_SETTINGS)):.3f}"
    error = mean_error(lambda: st.ANFISRegressor(**SINE_SETTINGS))
    yield at_most("Noisy sine, grid, test RMSE over ten seeds", error, 0.136, peer)
    yield at_most("The same with default settings", mean_error(st.ANFISRegressor), 0.136, peer)

    train, val, (X, _) = sine_task(0)
    models = st.ANFISRegressor(**SINE_SETTINGS), anfis_toolbox.ANFISRegressor(**SINE_SETTINGS)
    fits = (lambda model=model: model.fit(*train, validation_data=val) for model in models)
    yield speedup("`fit` on the noisy sine, against the toolbox", *race(*fits), 5)

    ours, theirs = models
    dicts = [dict(zip(ours.feature_names_in_, row, strict=True)) for row in X.tolist()]
    times = race(
        lambda: [ours.predict_one(x) for x in dicts],
        lambda: [theirs.predict(row) for row in X[:, None]],
        repeats=20,
    )
    measure = "`predict_one`, against the toolbox on one row"
    yield speedup(measure, *(seconds / len(X) for seconds in times), 40)


def mackey_glass_rows() -> Iterator[Row]:
    series = st.datasets.MackeyGlass(n_samples=5600, start=1.2).to_numpy()

    def rows(first, last, ahead):
        t = np.arange(first, last + 1)
        return series[t[:, None] - [18, 12, 6, 0]], series[t + ahead]

    def ndei(model, X, y):
        return rmse(model.predict(X), y) / y.std()

    train, test = rows(118, 617, 6), rows(618, 1117, 6)
    model = st.ANFISRegressor(init="grid")
    model.learn_many(*train)
    yield at_most("Mackey-Glass t+6, grid, one pass, NDEI", ndei(model, *test), 0.025)

    theirs = anfis_toolbox.ANFISRegressor(n_mfs=2, epochs=100).fit(*train)
    error = ndei(st.ANFISRegressor(init="grid", epochs=100).fit(*train), *test)
    yield at_most("The same, 100 epochs", error, 0.012, f"toolbox {ndei(theirs, *test):.4f}")
    for optimizer in ("hybrid_adam", "hybrid"):
        model = st.ANFISRegressor(init="grid", epochs=100, optimizer=optimizer).fit(*train)
        yield Row(f"The same, with `{optimizer}`", "", "", f"{ndei(model, *test):.4g}")

    model = st.ANFISRegressor(max_rules=128)
    model.learn_many(*rows(201, 3200, 85))
    error = ndei(model, *rows(5001, 5500, 85))
    yield at_most("Mackey-Glass t+85, 128 rules, one pass, NDEI", error, 0.018)


def events(path, lags):
    """The rows of lags that have no gap."""
    with path.open() as file:
        values = np.array([float(row["y"] or "nan") for row in csv.DictReader(file)])
    windows = np.lib.stride_tricks.sliding_window_view(values, lags + 1)
    complete = windows[~np.isnan(windows).any(axis=1)].tolist()
    return [({f"x{i}": x for i, x in enumerate(row[:-1])}, row[-1]) for row in complete]


def progressive_rmse(model, stream):
    """Predict, then learn. The first tenth is not scored."""
    errors = []
    for x, y in stream:
        errors.append(model.predict_one(x) - y)
        model.learn_one(x, y)
    return rmse(errors[len(errors) // 10 :], 0.0)


def slowest_event(model, stream):
    slowest = 0.0
    for x, y in stream:
        start = time.perf_counter()
        model.predict_one(x)
        model.learn_one(x, y)
        slowest = max(slowest, time.perf_counter() - start)
    return slowest


def real_rows(folder) -> Iterator[Row]:
    laser = events(folder / "santafe_laser.csv", 4)
    peer = f"ARFRegressor {progressive_rmse(forest.ARFRegressor(seed=0), laser):.2f}"
    yield at_most("Laser, 4 lags, RMSE", progressive_rmse(st.ANFISRegressor(), laser), 7.0, peer)

    streams = [events(path, 5) for path in sorted(folder.glob("*.csv"))]
    ratios = [
        progressive_rmse(st.ANFISRegressor(), stream) / progressive_rmse(st.RLSRegressor(), stream)
        for stream in streams
    ]
    measure = f"{len(streams)} real series, 5 lags, RMSE over RLSRegressor's"
    yield at_most(f"{measure}: geometric mean", geometric_mean(ratios), 0.91)
    yield at_most(f"{measure}: worst", max(ratios), 1.1)

    laser = events(folder / "santafe_laser.csv", 5)
    models = [st.ANFISRegressor(max_rules=32), st.ANFISRegressor(init="grid")]
    runs = (
        lambda model=model: progressive_rmse(model.clone(), laser)
        for model in [*models, forest.ARFRegressor(seed=0)]
    )
    *times, peer_time = (seconds / len(laser) for seconds in race(*runs, repeats=2))
    for model, seconds in zip(models, times, strict=True):
        measure = f"Predict and learn, laser, 5 lags, 32 {model.init} rules"
        yield speedup(f"{measure}, against ARFRegressor", seconds, peer_time, 20)
        slowest = min(slowest_event(model.clone(), laser) for _ in range(3))
        yield Row(f"{measure}: the slowest event", duration(slowest), "", "")


def run() -> Iterator[Row]:
    yield from sine_rows()
    yield from mackey_glass_rows()
    if folder := os.environ.get("STREAMTS_BENCH_DATA"):
        yield from real_rows(Path(folder) / "series")
