"""What groups cost.

A Panel learns three years of weekly sales and forecasts a quarter, with groups and without. Then it
learns five more weeks, with a forecast after each, and then takes five as single events. The time
of a week is the median of those five.
"""

from __future__ import annotations

import time
from collections.abc import Iterator

import numpy as np

import streamts as st
from benchmarks.harness import Row, slowdown

N_STEPS, N_WEEKS, N_DEPTS, HORIZON = 156, 5, 20, 13


def make_sales(n_stores: int) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    steps, stores, depts = np.indices((N_STEPS + 2 * N_WEEKS, n_stores, N_DEPTS)).reshape(3, -1)
    season = np.exp(0.3 * np.sin(2 * np.pi * (steps / 52 + depts / N_DEPTS)))
    y = 100 * season * rng.lognormal(0, 0.2, len(steps))
    return {"store": stores, "dept": depts, "ds": steps, "y": y}


def seconds(n_stores: int, groups: list[str] | None) -> np.ndarray:
    sales, model = make_sales(n_stores), st.AutoForecaster(m=52, horizon=HORIZON)
    panel, spent = st.Panel(model, 1, HORIZON, ["store", "dept"], groups=groups), []
    weeks = np.maximum(sales["ds"] - N_STEPS + 1, 0)  # 0 is the history
    for week in range(2 * N_WEEKS + 1):
        frame = {name: column[weeks == week] for name, column in sales.items()}
        columns = [column.tolist() for column in frame.values()] if week > N_WEEKS else []
        events = [dict(zip(frame, row, strict=True)) for row in zip(*columns, strict=True)]
        start = time.process_time()
        for event in events:
            panel.process(event)
        if not events:
            panel.learn_many(frame)
            panel.forecast_many()
        spent.append(time.process_time() - start)
    return np.array([spent[0], *np.median(np.reshape(spent[1:], (2, N_WEEKS)), axis=1)])


def run() -> Iterator[Row]:
    seconds(1, ["dept"])  # compiles
    jobs = "the history and a forecast", "a week and a forecast", "a week of events"
    for n_stores in 10, 100:
        times = zip(
            jobs, seconds(n_stores, None), seconds(n_stores, ["store", "dept"]), strict=True
        )
        for job, plain, grouped in times:
            measure = f"{n_stores * N_DEPTS:,} keys with groups over those without: {job}"
            yield slowdown(measure, grouped, plain, 1.5)
