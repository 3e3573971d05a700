"""No forecast, quantile or explanation is absurd, with any layers on, through a dated Panel."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import streamts as st
from tests.time_series.families import FAMILIES

SHARES = (0.05, 0.5, 0.95)
PERIODS = {"h": 24, "D": 7, "W": 52}
FEATURES = ["promo", "price"]


def launch(rng, n, m):
    """Growth that levels off."""
    size, pace = 10 ** rng.uniform(2, 6), 10 ** rng.uniform(-1.3, 0.2)
    return 1.0 * rng.poisson(size / (1 + size / 4 * np.exp(-pace * np.arange(n)))), []


def spares(rng, n, m):
    """Rare orders, with long spells of none."""
    selling = np.cumsum(rng.random(n) < 0.01) % 2 == 0
    return 1.0 * selling * rng.poisson(10 ** rng.uniform(-1.7, 0), n) * rng.integers(1, 30), []


def odometer(rng, n, m):
    return np.cumsum(rng.lognormal(0, 1.5, n) * (rng.random(n) < rng.uniform(0.2, 1))), []


def temperature(rng, n, m):
    year = 12 * np.sin(np.arange(n) / 58.13 + rng.uniform(0, 6))
    return rng.uniform(-5, 15) + year + rng.normal(0, 3, n), []


KINDS = [*FAMILIES, launch, spares, odometer, temperature]


class Case(NamedTuple):
    kind: str
    frame: pd.DataFrame  # with the future's features
    clean: np.ndarray
    freq: str
    settings: dict
    horizon: int


def draw(seed):
    rng, kind = np.random.default_rng(seed), KINDS[seed % len(KINDS)]
    on = dict(
        zip(["gaps", "zeros", "glitch", "features", "holidays"], rng.random(5) < 0.4, strict=True)
    )
    freq, n = str(rng.choice(["D", "D", "h", "W"])), int(10 ** rng.uniform(1.5, 3.1))
    horizon = int(rng.choice([7, 28, 400]))
    times = pd.date_range("2015-01-04", periods=n + horizon, freq=freq, unit="us")
    promo, price = 1.0 * (rng.random(len(times)) < 0.08), rng.lognormal(0, 0.1, len(times))
    clean = kind(rng, len(times), PERIODS[freq])[0]
    clean = clean * (1 + promo * rng.uniform(0, 2)) / price if on["features"] else clean
    clean = clean * (rng.random(len(times)) > rng.uniform(0, 0.5)) if on["zeros"] else clean
    y = clean.copy()
    if on["gaps"]:
        y[1:][rng.random(len(y) - 1) < 0.1] = np.nan
        y[n // 2 : n // 2 + rng.integers(n // 4)] = np.nan
    at, size = rng.integers(10, n // 2), np.abs(clean).max() * 10 ** rng.uniform(2, 7)
    if on["glitch"] and np.nanmax(np.abs(y[:at])) > 0:  # after only zeros, it may be the first sale
        y[at] = size
    settings = {"features": FEATURES} if on["features"] else {}
    if on["holidays"] and freq != "W":
        settings["holidays"] = str(rng.choice(["US", "NG"]))
    frame = pd.DataFrame({"unique_id": 0, "ds": times, "y": y, "promo": promo, "price": price})
    return Case(kind.__name__, frame, clean, freq, settings, horizon)


MODELS = {
    "auto": lambda m: st.AutoForecaster(m, 28),
    "snarimax": lambda m: st.SNARIMAX(2, 1, 1, m, sp=1),
    "smoother": lambda m: st.HoltWinters(0.3, 0.02, 0.2, m),
}


def outputs(name, case):
    """At several origins: how many values are known, and all that the model says from there."""
    unused = {"auto": (), "snarimax": ("holidays",), "smoother": ("holidays", "features")}[name]
    settings = {key: value for key, value in case.settings.items() if key not in unused}
    panel = st.Panel(MODELS[name](PERIODS[case.freq]), case.freq, case.horizon, **settings)
    cuts = np.linspace(0, len(case.frame) - case.horizon, 6).astype(int)[1:]
    for start, cut in zip([0, *cuts], cuts, strict=False):
        panel.learn_many(case.frame[start:cut])
        future = case.frame[FEATURES][cut : cut + case.horizon]
        model, xs = panel[0], future.to_dict("records") if "features" in settings else None
        said = {"forecast": np.array(model.forecast(case.horizon, xs))}
        if name == "auto":
            said["quantiles"] = np.array(model.forecast_quantiles(case.horizon, SHARES, xs))
            parts = model.explain(case.horizon, xs)
            layers = [*parts.seasons.values(), *parts.features.values(), parts.calendar]
            said["parts"] = np.array([parts.level, *layers])
        yield cut, said


def excess(case, cut, values):
    """Their size over that of the ordinary values, future ones included, or of a straight trend."""
    ordinary = max(np.abs(case.clean[: cut + case.horizon]).max(), 1)
    trend = np.ptp(case.clean[:cut]) * case.horizon / cut
    return np.abs(values).max() / (ordinary + trend)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("first", range(0, 96, 16))
def test_nothing_is_absurd(name, first):
    for seed in range(first, first + 16):
        case = draw(seed)
        for cut, said in outputs(name, case):
            where = f"{case.kind} {seed}, after {cut} values"
            assert excess(case, cut, said["forecast"]) <= 5, where
            if name == "auto":
                assert excess(case, cut, said["parts"]) <= 5, where
                assert said["parts"].sum(axis=0) == pytest.approx(said["forecast"], abs=1e-6)
                assert (np.diff(said["quantiles"]) >= 0).all(), where
                assert excess(case, cut, said["quantiles"]) <= 15, where
                if np.nanmin(case.frame["y"][:cut]) >= 0:
                    assert min(said["quantiles"].min(), said["forecast"].min()) >= 0, where
