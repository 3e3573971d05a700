"""Models that have learned for weeks, stored in each way that users store them, and their errors.

Stored files depend on this data. Add examples, but change neither the series nor the scoring.
"""

import datetime as dt
import pickle

import numpy as np
from river import linear_model, optim, preprocessing, time_series

import streamts as st

STORED_AT, END, SOON, HORIZON = 700, 900, 24, 3
KEYS = ["north", "south"]


def series(seed):
    """Hourly demand with a day, a week, two features, a glitch and a few missing values."""
    rng, t = np.random.RandomState(seed), np.arange(END + HORIZON)
    noise, weather = rng.normal(0, 1, (2, len(t)))
    for i in t[1:]:
        noise[i] += 0.6 * noise[i - 1]
        weather[i] += 0.8 * weather[i - 1]
    promo = rng.uniform(size=len(t)) < 0.1
    ys = 100 + 20 * np.sin(2 * np.pi * t / 24) - 8 * (t % 168 >= 120) + 2 * noise
    ys += 2 * weather + 6 * promo
    ys[300], ys[[410, 411, 650]] = 900.0, np.nan
    xs = [{"temp": 15 + float(w), "promo": float(p)} for w, p in zip(weather, promo, strict=True)]
    return ys.tolist(), xs


def forecasters():
    scaled = preprocessing.StandardScaler
    huber = linear_model.LinearRegression(loss=optim.losses.Huber(3))
    return {
        "SNARIMAX-features": st.SNARIMAX(2, 0, 1, m=24, sd=1, sq=1),
        "SNARIMAX-River-features": st.SNARIMAX(2, 0, 1, m=24, sd=1, regressor=scaled() | huber),
        "SNARIMAX-ANFIS-features": st.SNARIMAX(2, 0, 0, m=24, sd=1, regressor=st.ANFISRegressor()),
        "HoltWinters": st.HoltWinters(0.5, 0.01, 0.2, seasonality=24),
        "AutoForecaster-periods": st.AutoForecaster(m=(24, 168), horizon=HORIZON),
        "AutoForecaster-features": st.AutoForecaster(m=24, horizon=HORIZON, bounds=(0, None)),
        "Conformal-features": st.Conformal(st.SNARIMAX(2, 0, 1, m=24, sd=1), HORIZON, (80, 90)),
        "Conformal-pipeline-features": st.Conformal(scaled() | st.SNARIMAX(2, 1, 1), HORIZON),
        "Ensemble-features": st.Ensemble([st.SeasonalNaive(24), st.SNARIMAX(2, 1, 1)], HORIZON),
    }


def panels():
    """Empty panels, as an engine is given them."""
    banded = st.Conformal(st.AutoForecaster(m=24, horizon=HORIZON), HORIZON)
    features = ["temp", "promo"]
    return {
        "Panel": st.Panel(banded, "h", HORIZON, features=features, tz="Europe/Paris"),
        "Panel-River": st.Panel(time_series.HoltWinters(0.5, 0.01, 0.2, 24), "h", HORIZON),
        "Quix": st.Panel(banded, "h", HORIZON, features=features),
        "Spark": st.Panel(st.AutoForecaster(m=24, horizon=HORIZON), "h", HORIZON),
    }


def regressors():
    return {"RLSRegressor": st.RLSRegressor(), "ANFISRegressor": st.ANFISRegressor()}


PICKLED = ["SNARIMAX-River-features", "AutoForecaster-features", "ANFISRegressor", "Panel"]


def _error(step, y):
    """The absolute error, plus the interval score of a 90% interval on the same scale."""
    error = abs(step["forecast"] - y)
    if step.get("lo_90") is not None:
        low, high = step["lo_90"], step["hi_90"]
        error += (high - low + 20 * max(low - y, y - high, 0)) / 4
    return error


def _run_forecaster(name, model, steps):
    ys, xs = series(0)
    featured = name.endswith("features")
    for t in steps:
        model.learn_one(y=ys[t], x=xs[t] if featured else None)
        if t >= STORED_AT:
            future = xs[t + 1 : t + 1 + HORIZON] if featured else None
            if name.startswith("Conformal"):
                ahead = model.forecast_interval(HORIZON, future)
            else:
                ahead = [{"forecast": y} for y in model.forecast(HORIZON, future)]
            yield np.mean([*map(_error, ahead, ys[t + 1 :])])


def _run_panel(name, panel, steps):
    data = {key: series(seed) for seed, key in enumerate(KEYS[: 1 if name == "Quix" else None])}
    for t in steps:
        time, errors = dt.datetime(2025, 1, 6) + dt.timedelta(hours=t), []
        for key, (ys, xs) in data.items():
            event = {"unique_id": key, "ds": time.isoformat(), "y": ys[t]} | xs[t]
            result = panel.process(event, xs[t + 1 : t + 1 + HORIZON])
            assert result["status"] == "ok"
            names = ["forecast", "lo_90", "hi_90"] if name in ("Panel", "Quix") else ["forecast"]
            if t >= STORED_AT:
                ahead = [{n: result[n][i] for n in names} for i in range(HORIZON)]
                errors += map(_error, ahead, ys[t + 1 :])
        if errors:
            yield np.mean(errors)


def _run_regressor(name, model, steps):
    rows = np.random.RandomState(0).normal(size=(END, 4))
    for a, b, c, noise in rows[steps].tolist():
        x, y = {"a": a, "b": 10 * b, "c": c}, 50 + 3 * abs(a) + 2 * b + 0.3 * noise
        yield abs(model.predict_one(x) - y)
        model.learn_one(x, y)


def run(name, model, steps):
    """Learn these steps, and return the error at each that is scored."""
    if isinstance(model, st.Panel):
        return [*_run_panel(name, model, steps)]
    return [
        *(_run_forecaster if hasattr(model, "forecast") else _run_regressor)(name, model, steps)
    ]


def score(name, model):
    """Go on learning. `soon` shows whether anything was lost, `overall` whether it is sound."""
    errors = run(name, model, range(STORED_AT, END))
    return {"soon": float(np.mean(errors[:SOON])), "overall": float(np.mean(errors))}


def write(folder):
    """Store each model, and return the errors that it goes on to score."""
    folder.mkdir(parents=True)
    scores = {}
    for name, model in (forecasters() | regressors() | panels()).items():
        run(name, model, range(STORED_AT))
        if name == "Quix":
            (folder / "Quix.key").write_bytes(model.dump_key(KEYS[0]))
        else:  # a Spark bucket is a Panel's bytes
            st.save(model, folder / f"{name}.state", allow_pickle=True)
        if name in PICKLED:
            (folder / f"{name}.pickle").write_bytes(pickle.dumps(model))
        scores[name] = score(name, model)
    return scores


def read(path):
    if path.suffix == ".pickle":
        return pickle.loads(path.read_bytes())
    if path.suffix == ".state":
        return st.load(path, allow_pickle=True)
    panel = panels()[path.stem]
    panel.load_key(KEYS[0], path.read_bytes())
    return panel
