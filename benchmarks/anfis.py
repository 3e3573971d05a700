"""ANFIS beside anfis-toolbox, River's models and our linear one."""

from __future__ import annotations

import csv
import json
import time
from collections.abc import Iterator
from statistics import fmean, geometric_mean

import anfis_toolbox
import numpy as np
import pandas as pd
from river import datasets, evaluate, forest, metrics
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score

import streamts as st
from benchmarks import outside
from benchmarks.accuracy import five_orders, mae, mean_and_worst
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


def progressive_rmse(model, stream, skip=None):
    """Predict, then learn. The first `skip` rows, or else the first tenth, are not scored."""
    errors = []
    for x, y in stream:
        errors.append(model.predict_one(x) - y)
        model.learn_one(x, y)
    return rmse(errors[skip or len(errors) // 10 :], 0.0)


def event_times(model, stream):
    times = []
    for x, y in stream:
        start = time.perf_counter()
        model.predict_one(x)
        model.learn_one(x, y)
        times.append(time.perf_counter() - start)
    return times


def even_cost_rows() -> Iterator[Row]:
    """Each event keeps its best time of five runs, which leaves out the machine's own pauses."""
    X = np.random.default_rng(0).uniform(-1, 1, (5000, 6))
    xs = [dict(zip("abcdef", row, strict=True)) for row in X.tolist()]
    for name, y in (("all", np.sin(X.sum(axis=1))), ("one", np.sin(3 * X[:, 0]))):
        stream = list(zip(xs, y.tolist(), strict=True))
        times = np.min([event_times(st.ANFISRegressor(), stream) for _ in range(5)], axis=0)
        measure = f"Slowest event over the mean, 6 inputs, {name} relevant"
        yield at_most(measure, times.max() / times.mean(), 30, f"slowest {duration(times.max())}")


def classifier_rows() -> Iterator[Row]:
    peers = {datasets.Phishing: 0.904, datasets.Bananas: 0.885, datasets.ImageSegments: 0.869}
    for stream, best in peers.items():
        score = evaluate.progressive_val_score(stream(), st.ANFISClassifier(), metrics.Accuracy())
        measure = f"Classifier's share of errors, {stream.__name__}"
        yield at_most(measure, 1 - score.get(), round(1 - best, 3), f"River's best {1 - best:.3f}")


def class_shares(model, X, y):
    shares = []
    for x, label in zip(pd.DataFrame(X).to_dict("records"), y.tolist(), strict=True):
        shares.append(model.predict_proba_one(x))
        model.learn_one(x, label)
    return shares


def rare_class_rows() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    X, rare = rng.normal(size=(3000, 4)), rng.random(3000) < 0.02
    tasks = {
        "2%, four deviations away": (X + np.outer(rare, [4, 0, 0, 0]), rare),
        "1%, above a threshold": (X, X[:, 0] > 2.33),
        "4%, inside a disc": (X, np.hypot(X[:, 0] - 1, X[:, 1]) < 0.35),
    }
    for name, (inputs, y) in tasks.items():
        ours, theirs = (
            roc_auc_score(y[200:], [s.get(True, 0) for s in class_shares(model, inputs, y)[200:]])
            for model in (st.ANFISClassifier(), forest.ARFClassifier(seed=1))
        )
        peer = f"AUC {ours:.3f}; ARFClassifier {theirs:.3f}"
        yield at_most(f"AUC short of ARFClassifier's, a class of {name}", theirs - ours, 0.01, peer)


def digits_rows() -> Iterator[Row]:
    X, y = load_digits(return_X_y=True)
    rows = list(zip(pd.DataFrame(X).to_dict("records"), y.tolist(), strict=True))

    def accuracy(model):
        return evaluate.progressive_val_score(rows, model, metrics.Accuracy()).get()

    model = st.ANFISClassifier()
    yield at_most("Classifier's share of errors, digits", 1 - accuracy(model), 0.06)
    yield at_most("Its state, in MB", len(st.dumps(model)) / 1e6, 10)
    ours, theirs = race(
        lambda: accuracy(st.ANFISClassifier()),
        lambda: accuracy(forest.ARFClassifier(seed=1)),
        repeats=2,
    )
    peer = f"{duration(ours)}; ARFClassifier {duration(theirs)}"
    yield at_most("Its time over ARFClassifier's", ours / theirs, 2, peer)


def interval_rows() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    X, model, inside = rng.uniform(-1, 1, (5000, 3)), st.ANFISRegressor(), []
    noisy = X[:, 1] > 0
    y = np.sin(3 * X[:, 0]) + rng.normal(0, np.where(noisy, 1, 0.1))
    for x, target in zip(pd.DataFrame(X).to_dict("records"), y.tolist(), strict=True):
        guess = model.predict_one(x, with_dist=True)
        inside.append(abs(target - guess.mu) < 1.645 * guess.sigma)
        model.learn_one(x, target)
    for name, region in ("quiet", ~noisy), ("ten times noisier", noisy):
        share = np.mean(np.array(inside)[500:][region[500:]])
        measure = f"90% intervals in a {name} region: distance from 0.9"
        yield at_most(measure, abs(share - 0.9), 0.04, f"{share:.3f} inside")


def stream_rows() -> Iterator[Row]:
    """Predict, then learn. The first 100 rows are not scored."""
    folder, ratios, everything = outside.FOLDER / "regression", [], []
    for name, entry in json.loads((folder / "index.json").read_text()).items():
        rows = pd.read_csv(folder / f"{name}.csv.gz").to_dict("records")
        everything.append([(x, x.pop("y")) for x in rows])
        error = progressive_rmse(st.ANFISRegressor(), everything[-1], skip=100)
        ratios.append(error / min(entry["rmse"].values()))
    measure = f"{len(ratios)} regression streams, RMSE over the best River model's"
    yield at_most(f"{measure}: geometric mean", geometric_mean(ratios), 0.76)
    yield at_most(f"{measure}: worst", max(ratios), 1.35)
    yield at_most(f"{measure}: streams lost", sum(ratio >= 1 for ratio in ratios), 2)
    seconds = (
        fmean(t for stream in everything for t in event_times(model.clone(), stream))
        for model in (st.ANFISRegressor(), forest.ARFRegressor(seed=1))
    )
    yield speedup("Predict and learn on those streams, against ARFRegressor", *seconds, 10)


def snarimax_rows() -> Iterator[Row]:
    ratios = []
    for _, frame, entry in outside.real_series():
        task = frame["y"].to_numpy(float), entry["horizon"], entry["origins"]
        for linear in five_orders(entry["periods"][0]):
            fuzzy = linear.clone({"regressor": st.ANFISRegressor()})
            ratios.append(mae(fuzzy, *task) / mae(linear, *task))
    yield from mean_and_worst("SNARIMAX with ANFIS over the default", ratios, 0.98, 1.1)


def real_rows() -> Iterator[Row]:
    folder = outside.FOLDER / "series"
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


def laser_speed_rows() -> Iterator[Row]:
    laser = events(outside.FOLDER / "series/santafe_laser.csv", 5)
    models = [st.ANFISRegressor(max_rules=32), st.ANFISRegressor(init="grid")]
    runs = (
        lambda model=model: progressive_rmse(model.clone(), laser)
        for model in [*models, forest.ARFRegressor(seed=0)]
    )
    *times, peer_time = (seconds / len(laser) for seconds in race(*runs, repeats=2))
    for model, seconds in zip(models, times, strict=True):
        measure = f"Predict and learn, laser, 5 lags, 32 {model.init} rules"
        yield speedup(f"{measure}, against ARFRegressor", seconds, peer_time, 20)


def run() -> Iterator[Row]:
    yield from sine_rows()
    yield from mackey_glass_rows()
    yield from even_cost_rows()
    yield from classifier_rows()
    yield from rare_class_rows()
    yield from digits_rows()
    yield from interval_rows()
    if outside.FOLDER:
        yield from real_rows()
        yield from laser_speed_rows()
        yield from stream_rows()
        yield from snarimax_rows()
