"""What each key's journal costs, and what it saves."""

from __future__ import annotations

import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import streamts as st
from benchmarks.harness import Row, at_most, timed


def sales(n_keys: int, n_steps: int) -> pd.DataFrame:
    rng, times = np.random.default_rng(0), pd.date_range("2022-01-07", periods=n_steps, freq="7D")
    season = 1 + 0.3 * np.sin(np.arange(n_steps) * 2 * np.pi / 52)
    ys = rng.lognormal(8, 1, (n_keys, 1)) * season * rng.lognormal(0, 0.1, (n_keys, n_steps))
    keys = np.repeat([f"shop-{i}" for i in range(n_keys)], n_steps)
    return pd.DataFrame({"unique_id": keys, "ds": np.tile(times, n_keys), "y": ys.ravel().round(2)})


def stored_size() -> Iterator[Row]:
    panel = st.Panel(st.AutoForecaster(m=52, horizon=13), "W", 13)
    panel.learn_many(sales(200, 143))
    yield at_most(
        "Stored size of a key with 143 weeks", len(st.dumps(panel)) / 200, 5000, unit=" B"
    )


def corrections() -> Iterator[Row]:
    """Each key has a full journal, and each of its events is then corrected."""
    rng, n_keys, n_old = np.random.default_rng(0), 10, 1_100
    for model in st.SNARIMAX(2, 1, 1), st.AutoForecaster(m=24, horizon=12):
        panel, seconds = st.Panel(model, 1, 12), [0.0, 0.0]
        keys, steps = np.divmod(np.arange(n_keys * n_old), n_old)
        panel.learn_many({"unique_id": keys, "ds": steps, "y": rng.normal(size=len(keys))})
        for step in range(n_old, n_old + 200):
            for again in range(2):
                ys = rng.normal(size=n_keys).tolist()
                events = [{"unique_id": key, "ds": step, "y": y} for key, y in enumerate(ys)]
                start = time.perf_counter()
                for event in events:
                    panel.process(event)
                if step > n_old:  # the first event may compile
                    seconds[again] += time.perf_counter() - start
        name = f"Correcting the newest step over an event, {type(model).__name__}"
        yield at_most(name, seconds[1] / seconds[0], 5, unit="x")


def saving() -> Iterator[Row]:
    """The longest wait of a thread that processes events. Old keys have a checkpoint to copy."""
    model = st.AutoForecaster(m=(1440, 10080), horizon=12)
    keys, steps = np.divmod(np.arange(200 * 40), 40)
    for age, history in [("young", None), ("old", 32)]:
        panel = st.Panel(model, 1, 12, history=history)
        panel.learn_many({"unique_id": keys, "ds": steps, "y": np.sin(steps)})
        process = partial(panel.process, {"unique_id": 0, "ds": 39, "y": None})
        process()
        with tempfile.TemporaryDirectory() as folder:
            saver = threading.Thread(target=st.save, args=(panel, Path(folder, "state")))
            start, longest = time.perf_counter(), 0.0
            saver.start()
            while saver.is_alive() or not longest:
                time.sleep(0.001)
                process()
                longest, start = max(longest, time.perf_counter() - start), time.perf_counter()
        yield at_most(f"Wait while 200 large, {age} keys are saved", longest, 0.2, unit=" s")


def nightly() -> Iterator[Row]:
    def forecast(*arguments: Any) -> None:
        command = [sys.executable, "-m", "streamts", "forecast", "--horizon=13", *arguments]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    frame = sales(3_000, 143)
    is_new = frame["ds"] == frame["ds"].max()
    with tempfile.TemporaryDirectory() as folder:
        whole, old, new, state, spare = (Path(folder, name) for name in "abcde")
        for path, rows in [(whole, frame), (old, frame[~is_new]), (new, frame[is_new])]:
            rows.to_csv(path, index=False)
        forecast(old, "--state", state)
        shutil.copy(state, spare)
        forecast(new, "--state", spare)  # compiles
        resumed = timed(partial(forecast, new, "--state", state))[1]
        fresh = timed(partial(forecast, whole))[1]
    name = "forecast --state of one new week for 3,000 keys, over a fresh run"
    yield at_most(name, resumed / fresh, 0.5, f"{fresh:.1f} s", "x")


def run() -> Iterator[Row]:
    for rows in (stored_size, corrections, saving, nightly):
        yield from rows()
