"""`streamts forecast` as a whole process: beside statsforecast's MSTL, and as its input grows.

MSTL takes minutes on the full 1,000 series. For a quick look, set STREAMTS_BENCH_SERIES=100; the
target is then not judged, since starting up counts for more.
"""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks import outside
from benchmarks.harness import Row, duration, speedup

FULL_SIZE, LENGTH, HORIZON = 1_000, 1_000, 24
N_SERIES = int(os.environ.get("STREAMTS_BENCH_SERIES", FULL_SIZE))
OURS = "-m", "streamts", "forecast", "--horizon", str(HORIZON)
PEER = f"""
import sys
import pandas as pd
from statsforecast import StatsForecast
from statsforecast.models import MSTL

frame = pd.read_csv(sys.argv[1], parse_dates=["ds"])
engine = StatsForecast([MSTL([24, 168], alias="forecast")], freq="h", n_jobs=-1)
engine.forecast(df=frame, h={HORIZON}, level=[90]).to_csv(sys.stdout, index=False)
"""
# A child's peak memory starts from its parent's, so a small process stands between.
MEASURE = """
import resource, subprocess, sys
subprocess.run([sys.executable, *sys.argv[1:]], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def simulated(n_series: int, length: int) -> np.ndarray:
    """Hourly series, each with its own level, daily shape, weekend dip, drift and AR(1) noise."""
    rng, t = np.random.default_rng(0), np.arange(length)

    def each(low: float, high: float) -> np.ndarray:
        return rng.uniform(low, high, (n_series, 1))

    daily = sum(each(0, 0.3 / k) * np.sin(2 * np.pi * (k * t / 24 + each(0, 1))) for k in (1, 2, 3))
    weekly = each(0, 0.3) * (t // 24 % 7 >= 5)
    drift = np.cumsum(rng.normal(size=(n_series, length)) * each(0, 0.003), axis=1)
    noise, memory = rng.normal(size=(n_series, length)) * each(0.01, 0.06), each(0.3, 0.9)[:, 0]
    for i in t[1:]:
        noise[:, i] += memory * noise[:, i - 1]
    return 10 ** each(1, 4) * (1 + daily - weekly + drift + noise)


def save(values: np.ndarray, path: Path) -> Path:
    n_series, length = values.shape
    times = np.datetime64("2001-01-01T00:00:00") + np.arange(length) * np.timedelta64(1, "h")
    columns = {
        "unique_id": np.repeat([f"s{i:06}" for i in range(n_series)], length),
        "ds": np.tile(times, n_series),
        "y": values.round(3).ravel(),
    }
    pd.DataFrame(columns).to_csv(path, index=False)
    return path


def process(arguments: tuple[str, ...], path: Path, repeats: int) -> Cost:
    """The best of several runs. Its output is left beside `path`, as `out.csv`."""
    costs = []
    for _ in range(repeats):
        with path.with_name("out.csv").open("w") as out:
            start = time.perf_counter()
            command = [sys.executable, "-c", MEASURE, *arguments, str(path)]
            done = subprocess.run(command, stdout=out, stderr=subprocess.PIPE, check=True)
            seconds = time.perf_counter() - start
        unit = 1e6 if sys.platform == "darwin" else 1e3
        costs.append(Cost(seconds, int(done.stderr.split()[-1]) / unit))
    return min(costs)


def mase(folder: Path, past: np.ndarray, future: np.ndarray) -> float:
    forecasts = pd.read_csv(folder / "out.csv")["forecast"].to_numpy().reshape(future.shape)
    scales = np.abs(past[:, 24:] - past[:, :-24]).mean(axis=1)
    return float((np.abs(forecasts - future).mean(axis=1) / scales).mean())


def against_mstl(folder: Path, name: str, values: np.ndarray, judged: bool) -> Iterator[Row]:
    past, future = values[:, :-HORIZON], values[:, -HORIZON:]
    path = save(past, folder / "series.csv")
    ours, our_error = process(OURS, path, 3), mase(folder, past, future)
    peer, peer_error = process(("-c", PEER), path, 1), mase(folder, past, future)
    what = f"{len(past):,} {name} series of {past.shape[1]:,} points"
    yield speedup(f"{what}, against MSTL", ours.seconds, peer.seconds, 15 if judged else None)
    ratio = our_error / peer_error
    yield Row(
        "The same, MASE", f"{our_error:.3f}", f"{peer_error:.3f}", f"{ratio:.2f}", "≤ 1", ratio <= 1
    )


def growth(
    folder: Path, name: str, small: tuple[int, int], large: tuple[int, int]
) -> Iterator[Row]:
    before, after = (
        process(OURS, save(simulated(*shape), folder / "series.csv"), repeats)
        for shape, repeats in [(small, 2), (large, 1)]
    )
    what = f"Ten times the {name}: from {small[0]:,} x {small[1]:,} to {large[0]:,} x {large[1]:,}"
    ratio = after.seconds / before.seconds
    times = f"{duration(before.seconds)} to {duration(after.seconds)}"
    yield Row(what, times, "", f"{ratio:.1f}x", "≤ 12x", ratio <= 12)
    sizes = f"{before.megabytes:.0f} to {after.megabytes:.0f} MB"
    yield Row("The same, peak memory", sizes, "", f"{after.megabytes / before.megabytes:.1f}x")


@contextlib.contextmanager
def workplace() -> Iterator[Path]:
    """A temporary folder, once the command has compiled."""
    with tempfile.TemporaryDirectory() as name:
        process(OURS, save(simulated(2, LENGTH), Path(name, "series.csv")), 1)
        yield Path(name)


def simulated_rows() -> Iterator[Row]:
    with workplace() as folder:
        values = simulated(N_SERIES, LENGTH + HORIZON)
        yield from against_mstl(folder, "simulated", values, N_SERIES == FULL_SIZE)


def m4_rows() -> Iterator[Row]:
    train = pd.read_csv(outside.FOLDER / "competitions/m4-hourly-train.csv", index_col=0)
    with workplace() as folder:
        values = train.dropna().to_numpy()[: N_SERIES // 10]
        yield from against_mstl(folder, "M4 hourly", values, judged=False)


def growth_rows() -> Iterator[Row]:
    with workplace() as folder:
        yield from growth(folder, "keys", (N_SERIES // 5, LENGTH), (2 * N_SERIES, LENGTH))
        yield from growth(folder, "rows", (1, 100 * N_SERIES), (1, 1_000 * N_SERIES))


def run() -> Iterator[Row]:
    yield from simulated_rows()
    if outside.FOLDER:
        yield from m4_rows()
    yield from growth_rows()
