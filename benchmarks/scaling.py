"""What ten times the keys, rows, history or horizon costs, for each feature."""

from __future__ import annotations

import contextlib
import inspect
import io
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import streamts as st
from benchmarks.command import simulated
from benchmarks.harness import Row, duration, race
from streamts.cli import main
from streamts.tables.placing import place
from streamts.tables.table import Options, read_table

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


def taught(keys: int, history: int, **settings: Any) -> tuple[Any, pd.DataFrame]:
    """A panel whose journals are full, and the rows that it has learned."""
    frame, learned = long_frame(keys, history), panel(history=history, **settings)
    learned.learn_many(frame)
    return learned, frame


def correcting(keys: int = 100, history: int = 200) -> Job:
    """The oldest step of each key, so that its whole journal is learned again."""
    learned, frame = taught(keys, history)
    events = frame[:keys].to_dict("records")
    return lambda: [learned.process(event | {"y": y}) for y in (1.0, 2.0) for event in events]


def reloading(keys: int = 500, history: int = 200) -> Job:
    learned, _ = taught(keys, history)
    return lambda: st.loads(st.dumps(learned)).forecast_many()


def revising(keys: int = 500, history: int = 200) -> Job:
    learned, frame = taught(keys, history, aggregate="sum")
    return lambda: [learned.revise(frame.assign(y=y)) for y in (1.0, frame["y"])]


def relearning(keys: int = 500, history: int = 200) -> Job:
    return partial(taught(keys, history)[0].relearn, st.HoltWinters(0.3))


def summarising(keys: int = 500, history: int = 200) -> Job:
    return taught(keys, history)[0].summary


def inspecting(keys: int = 500, history: int = 200) -> Job:
    folder = tempfile.TemporaryDirectory()
    st.save(taught(keys, history)[0], Path(folder.name, "state"))

    def job() -> None:
        assert main(["inspect", str(Path(folder.name, "state"))]) == 0

    return job


def muting(keys: int = 1_000) -> Job:
    learned, _ = taught(keys, 10, alerts=True)
    return lambda: [learned.mute("2001-01-02", key) for key in (*learned, None)]


def grouping(keys: int = 200, rows: int = 100, horizon: int = 12, totals: bool = False) -> Job:
    """Each store has ten items, so there are more groups with more keys."""
    frame = long_frame(keys, rows)
    frame["store"], frame["item"] = np.divmod(np.tile(np.arange(keys), rows), 10)

    def job() -> None:
        shops = panel(horizon, key=["store", "item"], groups=["store", "item"], history=rows)
        shops.learn_many(frame)
        shops.forecast_many(totals=totals)

    return job


def summing(keys: int = 10, horizon: int = 14) -> Job:
    shops = st.Panel(st.AutoForecaster(7, horizon), "D", horizon, quantiles=[0.95])
    shops.learn_many(long_frame(keys, 100, "D"))
    return partial(shops.forecast_many, cumulative=True)


def sampling(horizon: int = 50, paths: int = 1_000) -> Job:
    model = st.AutoForecaster(24, horizon)
    model.learn_many(simulated(1, 1_000)[0])
    return partial(model.forecast_paths, horizon, paths)


def describing(window: int = 500, rules: int = 3) -> Job:
    X, model = np.random.default_rng(0).normal(size=(window, 3)), st.ANFISRegressor(window=window)
    model.learn_many(X, np.sin(2 * X[:, 0]) + X[:, 1] ** 2)
    return partial(model.describe, n_rules=rules)


def categorising(rows: int = 5_000) -> Job:
    frame = long_frame(20, rows // 20)
    return lambda: st.RLSRegressor().learn_many(frame[["unique_id"]], frame["y"])


def reading(write: Callable[[pd.DataFrame, io.BytesIO], Any], **options: Any) -> Any:
    def make(rows: int = 5_000) -> Job:
        write(long_frame(10, rows // 10), file := io.BytesIO())
        flags, data = Options(**options), file.getvalue()
        return lambda: place(read_table(io.BufferedReader(io.BytesIO(data)), flags), flags)

    return make


def with_units(frame: pd.DataFrame, file: io.BytesIO) -> None:
    ends = (frame["ds"] + pd.Timedelta(hours=1)).astype(str)
    sizes = [f"{y:.0f} MiB" if y < 1024 else f"{y / 1024:.2f} GiB" for y in frame["y"]]
    frame.assign(ds=frame["ds"].astype(str) + " - " + ends, y=sizes).to_csv(file, index=False)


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
JOURNALS: dict[str, Any] = {
    "Correcting a journal's oldest step": correcting,
    "Storing, loading and forecasting": reloading,
    "`revise`": revising,
    "`relearn`": relearning,
    "`summary`": summarising,
    "`streamts inspect`": inspecting,
    "`mute`, key by key": muting,
}
MODELS: dict[str, Any] = {
    "Groups": grouping,
    "Groups with totals": partial(grouping, totals=True),
    "Quantiles of sums": summing,
    "`forecast_paths`": sampling,
    "ANFIS's `describe`": describing,
    "A regressor with text categories": categorising,
}
FILES: dict[str, Any] = {
    "Reading JSON": reading(partial(pd.DataFrame.to_json, orient="records", date_format="iso")),
    "Reading a workbook": reading(partial(pd.DataFrame.to_excel, index=False)),
    "Reading units and spans of time": reading(with_units),
    "Summing with missing values": reading(
        lambda frame, file: frame.assign(y=frame["y"].sample(frac=0.98, random_state=0)).to_csv(
            file, index=False
        ),
        freq="D",
        repeats="sum",
        empty="missing",
    ),
}


def rows_of(jobs: dict[str, Any]) -> Iterator[Row]:
    for measure, make in jobs.items():
        parameters = inspect.signature(make).parameters.values()
        sizes = {p.name: p.default for p in parameters if type(p.default) is int}
        larger = (make(**{name: 10 * size}) for name, size in sizes.items())
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            usual, *times = race(make(), *larger, repeats=3)
        for (name, size), seconds in zip(sizes.items(), times, strict=True):
            both, ratio = f"{duration(usual)} to {duration(seconds)}", seconds / usual
            what = f"{measure}: {name} from {size:,} to {10 * size:,}"
            yield Row(what, both, "", f"{ratio:.1f}x", "≤ 12x", ratio <= 12)


journals, models, files = (partial(rows_of, jobs) for jobs in (JOURNALS, MODELS, FILES))


def run() -> Iterator[Row]:
    return rows_of(JOBS | JOURNALS | MODELS | FILES)
