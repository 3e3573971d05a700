"""What the calendar costs a daily key, and what it gains on real tables."""

from __future__ import annotations

import datetime as dt
import json
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

import streamts as st
from benchmarks import outside
from benchmarks.harness import Row, at_most, race

N, HORIZON = 1_500, 28


def last_windows_error(frame: pd.DataFrame, entry: dict, calendar: bool) -> float:
    horizon, times, errors = entry["horizon"], np.sort(frame["ds"].unique()), []
    model = st.AutoForecaster(entry["period"], horizon)
    panel = st.Panel(model, entry["freq"], horizon, calendar=calendar)
    cuts = [times[-horizon * k] for k in range(entry["windows"], 0, -1)]
    for start, cut in zip([times[0], *cuts], cuts, strict=False):
        panel.learn_many(frame[frame["ds"].between(start, cut, inclusive="left")])
        found = panel.forecast_many(horizon, start=pd.Timestamp(cut)).merge(frame)
        errors.append((found["forecast"] - found["y"]).abs())
    return pd.concat(errors).mean()


def gain_rows() -> Iterator[Row]:
    for name, entry in json.loads((outside.FOLDER / "groups/index.json").read_text()).items():
        frame = pd.read_csv(outside.FOLDER / f"groups/{name}.csv.gz", parse_dates=["ds"])
        frame["unique_id"] = frame.groupby(entry["keys"]).ngroup()
        dated, plain = (last_windows_error(frame, entry, on) for on in (True, False))
        yield at_most(f"MAE on {name}, over that with no calendar", dated / plain, 1.01)


def run() -> Iterator[Row]:
    yield from cost_rows()
    if outside.FOLDER:
        yield from gain_rows()


def cost_rows() -> Iterator[Row]:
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
