"""What groups cost: `python benchmarks/groups.py`.

A Panel learns three years of weekly sales and forecasts a quarter, with groups and without. Then it
learns one more week and forecasts again, and then takes a week as single events.
"""

from __future__ import annotations

import time

import numpy as np

import streamts as st

N_STEPS, N_DEPTS, HORIZON = 156, 20, 13


def make_sales(n_stores: int) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    steps, stores, depts = np.indices((N_STEPS + 2, n_stores, N_DEPTS)).reshape(3, -1)
    season = np.exp(0.3 * np.sin(2 * np.pi * (steps / 52 + depts / N_DEPTS)))
    y = 100 * season * rng.lognormal(0, 0.2, len(steps))
    return {"store": stores, "dept": depts, "ds": steps, "y": y}


def seconds(n_stores: int, groups: list[str] | None) -> np.ndarray:
    sales, model = make_sales(n_stores), st.AutoForecaster(m=52, horizon=HORIZON)
    history, week, last = (
        {name: column[rows] for name, column in sales.items()}
        for rows in (sales["ds"] < N_STEPS, sales["ds"] == N_STEPS, sales["ds"] > N_STEPS)
    )
    columns = [column.tolist() for column in last.values()]
    events = [dict(zip(last, row, strict=True)) for row in zip(*columns, strict=True)]
    panel = st.Panel(model, 1, HORIZON, ["store", "dept"], groups=groups)
    times = [time.process_time()]
    for frame in history, week:
        panel.learn_many(frame)
        panel.forecast_many()
        times.append(time.process_time())
    for event in events:
        panel.process(event)
    return np.diff([*times, time.process_time()])


if __name__ == "__main__":
    seconds(1, ["dept"])  # compiles
    print("keys   groups  history and forecast  a week and forecast  a week of events")
    for n_stores in 10, 100:
        for groups in None, ["store", "dept"]:
            spent = (f"{each:18.3f} s" for each in seconds(n_stores, groups))
            print(f"{n_stores * N_DEPTS:<6} {'yes' if groups else 'no':7}", *spent)
