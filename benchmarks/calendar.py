"""What the calendar costs a daily key."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterator
from functools import partial

import numpy as np

import streamts as st
from benchmarks.harness import Row, at_most, race

N, HORIZON = 1_500, 28


def run() -> Iterator[Row]:
    days = np.datetime64("2020-01-01") + np.arange(N)
    ys = 100 + 20 * (np.arange(N) % 7 > 4) + np.random.default_rng(0).normal(0, 3, N)
    columns = {"unique_id": np.zeros(N, int), "ds": days, "y": ys}
    dates: list[dt.date] = days.tolist()
    events = [
        {"unique_id": 0, "ds": day, "y": y} for day, y in zip(dates, ys.tolist(), strict=True)
    ]
    model = st.AutoForecaster(m=7, horizon=HORIZON)
    panels = (
        st.Panel(model, "D", HORIZON, holidays="US"),
        st.Panel(model, "D", HORIZON, calendar=False),
    )

    def learn(panel: st.Panel) -> None:
        panel.expire(before="9999-01-01")
        panel.learn_many(columns)

    def process(panel: st.Panel) -> None:
        panel.expire(before="9999-01-01")
        for event in events:
            panel.process(event)

    for name, job in {"`learn_many`": learn, "`process`": process}.items():
        dated, plain = race(*(partial(job, panel) for panel in panels))
        yield at_most(f"Time of {name}, over that with no calendar", dated / plain, 3, unit="x")
    dated, plain = (len(panel.dump_key(0)) for panel in panels)
    yield at_most("Memory of a key, over that with no calendar", dated / plain, 2, unit="x")
