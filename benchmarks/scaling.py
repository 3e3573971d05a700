"""What ten times the keys, rows or horizon costs, for each feature."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import streamts as st
from benchmarks.command import simulated
from benchmarks.harness import Row, duration, race

Job = Callable[[], Any]


def long_frame(keys: int, rows: int, freq: str = "h") -> pd.DataFrame:
    """In the order in which a stream would bring the rows."""
    names = np.array([f"sensor-{i}" for i in range(keys)], object)
    times = pd.date_range("2001-01-01", periods=rows, freq=freq).repeat(keys)
    ys = simulated(keys, rows).T.ravel()
    return pd.DataFrame({"unique_id": np.tile(names, rows), "ds": times, "y": ys})


def panel(horizon: int = 12, **settings: Any) -> Any:
    return st.Panel(st.SNARIMAX(2, 1, 1), "h", horizon, **settings)


def learning(keys: int = 2_000, rows: int = 200) -> Job:
    frame = long_frame(keys, rows)
    return lambda: panel().learn_many(frame)


def shuffled_sums(keys: int = 1_000, rows: int = 200) -> Job:
    frame = long_frame(keys, rows, "15min").sample(frac=1, random_state=0)
    return lambda: panel(aggregate="sum", lateness=2).learn_many(frame)


def processing(keys: int = 500, rows: int = 20, **settings: Any) -> Job:
    events = long_frame(keys, rows).to_dict("records")
    return lambda: all(map(panel(**settings).process, events))


def alerting(keys: int = 1_000, rows: int = 20) -> Job:
    """Fewer keys would fit in the memory that the last turn freed, and spare the cost of new."""
    return processing(keys, rows, aggregate="sum", lateness=2, alerts=True)


def advancing(keys: int = 2_000, horizon: int = 12) -> Job:
    frame = long_frame(keys, 5)

    def job() -> None:
        sums = panel(horizon, aggregate="sum")
        sums.learn_many(frame)
        sums.forecast_many(start="2001-01-02")
        sums.advance("2001-01-02")

    return job


def holidays(keys: int = 10, rows: int = 400, horizon: int = 14) -> Job:
    frame, model = long_frame(keys, rows, "D"), st.AutoForecaster(7, horizon)

    def job() -> None:
        shops = st.Panel(model, "D", horizon, holidays="US", quantiles=[0.95])
        shops.learn_many(frame)
        shops.forecast_many()

    return job


def backtesting(keys: int = 20, rows: int = 500, horizon: int = 12) -> Job:
    return partial(panel(horizon).backtest, long_frame(keys, rows))


def conformal(rows: int = 2_000, horizon: int = 24) -> Job:
    (ys,), model = simulated(1, rows), st.Conformal(st.SNARIMAX(2, 1, 1), horizon)
    return lambda: st.evaluate.backtest(model.clone(), ys, horizon, quantiles=[0.1, 0.9])


def explaining(horizon: int = 100) -> Job:
    model = st.AutoForecaster(24, horizon)
    model.learn_many(simulated(1, 1_000)[0])
    return lambda: (model.explain(horizon), model.forecast_crossing(horizon, above=1e9))


def detecting(rows: int = 20_000) -> Job:
    (ys,) = simulated(1, rows)
    return lambda: st.IncidentDetector().detect_many(ys)


JOBS: dict[str, Any] = {
    "`Panel.learn_many`": learning,
    "The same with sums, shuffled": shuffled_sums,
    "`Panel.process`": processing,
    "The same with sums and alerts": alerting,
    "`advance`, and `forecast_many` from one time": advancing,
    "AutoForecaster with holidays and a quantile": holidays,
    "`Panel.backtest`": backtesting,
    "`backtest` with Conformal's quantiles": conformal,
    "`explain` and `forecast_crossing`": explaining,
    "`detect_many`": detecting,
}


def run() -> Iterator[Row]:
    for measure, make in JOBS.items():
        parameters = inspect.signature(make).parameters.values()
        sizes = {p.name: p.default for p in parameters if p.default is not p.empty}
        larger = (make(**{name: 10 * size}) for name, size in sizes.items())
        usual, *times = race(make(), *larger, repeats=3)
        for (name, size), seconds in zip(sizes.items(), times, strict=True):
            both, ratio = f"{duration(usual)} to {duration(seconds)}", seconds / usual
            what = f"{measure}: {name} from {size:,} to {10 * size:,}"
            yield Row(what, both, "", f"{ratio:.1f}x", "≤ 12x", ratio <= 12)
