"""Data and scoring that the ANFIS tests share."""

import math

import numpy as np

import streamts as st

BASES = ["evolving", "grid"]


def surface(n, seed=0, noise=0.05):
    """A target that no linear model fits, over two inputs in different units."""
    rng = np.random.default_rng(seed)
    a, b = rng.uniform(-1, 1, (2, n))
    return np.column_stack([20 + 10 * a, 1000 * b]), np.sin(2 * a) * b + rng.normal(0, noise, n)


def as_dicts(X, names=("temp", "load")):
    return [dict(zip(names, row, strict=True)) for row in np.asarray(X).tolist()]


def lag_events(series, lags=5):
    windows = np.lib.stride_tricks.sliding_window_view(series, lags + 1)
    return as_dicts(windows[:, :-1], range(lags)), windows[:, -1]


def errors(model, xs, ys):
    """Predict each row, then learn it."""
    out = []
    for x, y in zip(xs, ys, strict=True):
        out.append(model.predict_one(x) - y)
        model.learn_one(x, y)
    return np.array(out)


def by_hand(rules, x):
    strengths = [math.prod(one(x[name]) for name, one in r.conditions.items()) for r in rules]
    outputs = [r.intercept + sum(r.slopes[name] * x[name] for name in x) for r in rules]
    return np.array(strengths) / sum(strengths), np.array(outputs)


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def trained(n=600, **settings):
    model = st.ANFISRegressor(**settings)
    X, y = surface(n)
    model.learn_many(as_dicts(X), y)
    return model


def mackey_glass(first, last, ahead):
    series, t = st.datasets.MackeyGlass(last + ahead + 1).to_numpy(), np.arange(first, last + 1)
    return series[t[:, None] - [18, 12, 6, 0]], series[t + ahead]


def ndei(model, X, y):
    return rms(model.predict(X) - y) / y.std()
