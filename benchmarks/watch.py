"""What `streamts watch` takes to learn a history, beside only downloading it.

It needs Prometheus. `WATCH_SERIES` in the environment sets how many series there are.
"""

from __future__ import annotations

import json
import os
import resource
import tempfile
import time
import urllib.parse
import urllib.request
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import Row, at_most, duration, timed
from streamts.prometheus.api import Client
from streamts.prometheus.watcher import SAMPLES, Watcher, new_panel, warm_up
from tests.prometheus.server import Server

N_SERIES = int(os.environ.get("WATCH_SERIES", "1000"))
HISTORY = 14 * 86_400


def _series(end: int) -> Iterator[tuple[str, list[int], list[int]]]:
    times = np.arange(end - HISTORY, end, 60)
    busy = (0.2 + np.sin(np.pi * times / 86_400) ** 4) * np.where(times // 86_400 % 7 < 2, 0.5, 1)
    random = np.random.default_rng(0)
    for host in range(N_SERIES):
        values = random.poisson(10 ** random.uniform(2, 4) * busy)
        yield f'requests{{host="{host}"}}', times.tolist(), values.tolist()


def download(url: str, end: int) -> None:
    """In the watcher's batches, as far as reading the JSON."""
    span = 60 * min(SAMPLES // N_SERIES, 11_000)
    for start in range(end - HISTORY, end, span):
        form = {"query": "requests", "start": start, "end": min(start + span, end) - 60, "step": 60}
        data = urllib.parse.urlencode(form).encode()
        with urllib.request.urlopen(f"{url}/api/v1/query_range", data) as response:
            json.load(response)


def learn(url: str, end: int) -> Watcher:
    client, delay = Client(url, str, print), int(time.time()) - end
    panel = new_panel("requests", 60, True)
    watcher = Watcher(client, panel, print, history=HISTORY, delay=delay, forget_after=HISTORY)
    watcher.probe()
    for _ in watcher.catch_up():
        pass
    return watcher


def run() -> Iterator[Row]:
    end = int(time.time()) // 60 * 60
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder), _series(end)) as server:
        warm_up(new_panel("requests", 60, True))
        watcher, ours = timed(lambda: learn(server.url, end))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
        _, peer = timed(lambda: download(server.url, end))
    assert len(watcher.panel) == N_SERIES
    measure, ratio = f"Learning two weeks of {N_SERIES:,} series by the minute", ours / peer
    yield Row(measure, duration(ours), duration(peer), f"{ratio:.1f}x as long", "≤ 4x", ratio <= 4)
    yield at_most("Its peak memory", peak, 500 + 0.5 * N_SERIES, unit=" MB")
