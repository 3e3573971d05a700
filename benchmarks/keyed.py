"""Panel, stored state and `streamts run`, beside a dict of River models."""

from __future__ import annotations

import collections
import json
import pickle
import subprocess
import sys
import tempfile
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from river import time_series

import streamts as st
from benchmarks.harness import Row, at_most, race, speedup, timed

ORDER, HORIZON = (2, 1, 1), 12
RIVER_SCRIPT = f"""
import collections, json, sys
from river import time_series

models = collections.defaultdict(lambda: time_series.SNARIMAX{ORDER})
for line in sys.stdin:
    event = json.loads(line)
    model = models[event["unique_id"]]
    model.learn_one(event["y"])
    result = {{"unique_id": event["unique_id"], "ds": event["ds"]}}
    sys.stdout.write(json.dumps(result | {{"forecast": model.forecast({HORIZON})}}) + "\\n")
"""


def long_frame(n_keys: int, n_steps: int) -> pd.DataFrame:
    """Hourly random walks, in the order in which a stream would bring them."""
    walks = np.random.default_rng(0).normal(size=(n_steps, n_keys)).cumsum(axis=0)
    keys = np.array([f"sensor-{i}" for i in range(n_keys)], object)
    times = pd.date_range("2025-01-01", periods=n_steps, freq="h").repeat(n_keys)
    return pd.DataFrame({"unique_id": np.tile(keys, n_steps), "ds": times, "y": walks.ravel()})


def json_lines(n_keys: int, n_steps: int) -> str:
    frame = long_frame(n_keys, n_steps)
    return frame.to_json(orient="records", lines=True, date_format="iso", date_unit="s")


def new_panel(**settings: Any) -> Any:
    return st.Panel(st.SNARIMAX(*ORDER), "h", HORIZON, **settings)


def river_models() -> dict[str, Any]:
    return collections.defaultdict(partial(time_series.SNARIMAX, *ORDER))


def process_ours(events: list[dict[str, Any]], **settings: Any) -> None:
    panel = new_panel(**settings)
    for event in events:
        panel.process(event)


def process_river(events: list[dict[str, Any]]) -> None:
    models = river_models()
    for event in events:
        model = models[event["unique_id"]]
        model.learn_one(event["y"])
        model.forecast(HORIZON)


def learn_ours(frame: pd.DataFrame) -> Any:
    panel = new_panel()
    panel.learn_many(frame)
    return panel


def learn_river(frame: pd.DataFrame) -> Any:
    models = river_models()
    for key, y in zip(frame["unique_id"].tolist(), frame["y"].tolist(), strict=True):
        models[key].learn_one(y)
    return models


def per_event() -> Iterator[Row]:
    for n_keys, n_steps in [(1_000, 30), (1, 30_000)]:
        events = [json.loads(line) for line in json_lines(n_keys, n_steps).splitlines()]
        times = race(partial(process_ours, events), partial(process_river, events), repeats=3)
        yield speedup(f"process, keys: {n_keys:,}", *(t / len(events) for t in times), 10)


def kinds_of_time() -> Iterator[Row]:
    frame = long_frame(1, 20_000)
    zoned = frame["ds"].dt.tz_localize("UTC").dt.tz_convert("Europe/Paris")
    kinds = {
        "NumPy": frame["ds"].to_numpy(),
        "pandas": frame["ds"],
        "zoned pandas": zoned,
        "zoneinfo": [time.to_pydatetime().astimezone(ZoneInfo("Europe/Paris")) for time in zoned],
        "zoned text": [time.isoformat() for time in zoned],
    }
    runners = []
    for times in kinds.values():
        pairs = zip(times, frame["y"], strict=True)
        events = [{"unique_id": "sensor-0", "ds": ds, "y": y} for ds, y in pairs]
        runners.append(partial(process_ours, events))
    peer, *ours = race(partial(process_river, events), *runners)  # River reads no time
    for name, seconds in zip(kinds, ours, strict=True):
        each = seconds / len(frame), peer / len(frame)
        yield speedup(f"process, one key, {name} times", *each, 10)


def raw_events() -> Iterator[Row]:
    hourly = long_frame(1, 20_000)
    dense = hourly.assign(ds=pd.date_range("2025-01-01", periods=len(hourly), freq="min"))
    adding, learning = race(
        partial(process_ours, dense.to_dict("records"), aggregate="mean"),
        partial(process_ours, hourly.to_dict("records"), aggregate="mean"),
    )
    yield at_most("process, adding to a step over learning one", adding / learning, 1, unit="x")


def bulk() -> Iterator[Row]:
    frame = long_frame(10_000, 100)
    by_key = frame.sort_values("unique_id", kind="stable")
    shuffled = frame.sample(frac=1, random_state=0)
    in_time, in_keys = (timed(partial(learn_river, rows))[1] for rows in (frame, by_key))
    cases = (
        ("by time", frame, in_time),
        ("by key", by_key, in_keys),
        ("shuffled", shuffled, in_time),
    )
    for name, rows, peer in cases:
        (ours,) = race(partial(learn_ours, rows))
        yield speedup(f"learn_many, 10,000 keys of 100 rows, {name}", ours, peer, 100)


def memory() -> Iterator[Row]:
    def bytes_per_key(build: Callable[[], Any]) -> float:
        tracemalloc.start()
        kept = build()
        size = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        return size / len(kept)

    def a_million_keys() -> Any:
        panel = new_panel()
        for i in range(1_000_000):
            panel.process({"unique_id": f"sensor-{i}", "ds": "2025-01-01T00:00:00", "y": 1.0})
        return panel

    peer = bytes_per_key(partial(learn_river, long_frame(1_000, 30)))
    size = bytes_per_key(a_million_keys)
    yield at_most("Memory a key, at a million keys", size, 2500, f"{peer:,.0f} B", " B")


def round_trip() -> Iterator[Row]:
    def repeat(dumps: Any, loads: Any, model: Any) -> None:
        for _ in range(2_000):
            loads(dumps(model))

    frame, model = long_frame(1, 500), st.SNARIMAX(*ORDER)
    for y in frame["y"].tolist():
        model.learn_one(y)
    ours = partial(repeat, st.dumps, st.loads, model)
    peer = partial(repeat, pickle.dumps, pickle.loads, learn_river(frame)["sensor-0"])
    yield speedup("dumps and loads of one model", *(t / 2_000 for t in race(ours, peer)), 4)


def command() -> Iterator[Row]:
    def execute(arguments: list[str], source: Path) -> None:
        with source.open() as stdin:
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            subprocess.run([sys.executable, *arguments], stdin=stdin, check=True, **quiet)

    ours = ["-m", "streamts", "run", "--freq=h", f"--horizon={HORIZON}", "--levels=none"]
    ours.append(f"--model=SNARIMAX{ORDER}")
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "events.jsonl")
        source.write_text(json_lines(1_000, 300))
        (our_time,) = race(partial(execute, ours, source), repeats=1)
        _, peer = timed(partial(execute, ["-c", RIVER_SCRIPT], source))
        yield speedup("streamts run, 300,000 events, whole process", our_time, peer, 4)


def run() -> Iterator[Row]:
    for rows in (per_event, kinds_of_time, raw_events, bulk, memory, round_trip, command):
        yield from rows()
