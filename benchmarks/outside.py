"""Public data that the project does not ship, from the folder named by STREAMTS_BENCH_DATA.

docs/benchmarks.md gives the folder's layout.
"""

from __future__ import annotations

import csv
import gzip
import json
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

FOLDER = Path(folder) if (folder := os.environ.get("STREAMTS_BENCH_DATA")) else None


def real_series() -> Iterator[tuple[str, pd.DataFrame, dict]]:
    """Each series with its periods, horizon, forecast origins and the peers' errors."""
    for name, entry in json.loads((FOLDER / "series/index.json").read_text()).items():
        yield name, pd.read_csv(FOLDER / f"series/{name}.csv"), entry


def gift_tasks() -> Iterator[tuple[str, list[np.ndarray], dict]]:
    """Each task of GIFT-Eval with its series, its settings and Chronos-2's published figures."""
    for name, task in json.loads((FOLDER / "gift/index.json").read_text()).items():
        with gzip.open(FOLDER / task["folder"] / f"{task['file']}.csv.gz", "rt") as file:
            yield name, [np.array(line.split(","), float) for line in file], task


def m4_hourly(part: str) -> list[np.ndarray]:
    with (FOLDER / f"competitions/m4-hourly-{part}.csv").open() as file:
        return [np.array([float(c) for c in row[1:] if c]) for row in list(csv.reader(file))[1:]]


def etth2() -> np.ndarray:
    """The first 14,400 rows of each channel, standardised by its first 2,880."""
    table = pd.read_csv(FOLDER / "competitions/ETTh2.csv").iloc[:14_400, 1:].to_numpy()
    return ((table - table[:2880].mean(0)) / table[:2880].std(0)).T
