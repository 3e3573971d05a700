"""`streamts watch`, against a real Prometheus."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

import streamts as st
from streamts.cli import main
from streamts.prometheus import api
from streamts.prometheus.exporter import Exporter
from streamts.prometheus.watcher import Watcher, new_panel
from tests.prometheus.server import INSTALLED, Server, free_port, get, wait_for

pytestmark = pytest.mark.skipif(not INSTALLED, reason="needs Debian's prometheus package")

ROOT = Path(__file__).parents[2]
N = 15 * 1440
END = int(time.time()) // 60 * 60 - 86_400
TIMES = END - 60 * np.arange(N)[::-1]
BUSY = (0.2 + np.sin(np.pi * TIMES / 86_400) ** 4) * np.where(TIMES // 86_400 % 7 < 2, 0.45, 1)
LOAD = np.random.default_rng(0).poisson(1000 * BUSY, (3, N)).astype(float)
LOAD[0, -20:] = 0.0
LOAD[1, -3:] = np.nan, np.inf, np.nan


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    series = [
        ('load{host="down",query="q"}', TIMES, LOAD[0]),
        ('load{host="odd \\"é\\""}', TIMES, LOAD[1]),
        ('load{host="gone",long="LONG"}'.replace("LONG", "x" * 1100), TIMES[:-60], LOAD[2, :-60]),
        ("hits_total", TIMES[-9:], range(9)),
    ]
    flags = ["--query.max-samples=20000"]
    with Server(tmp_path_factory.mktemp("prometheus"), series, flags=flags) as running:
        yield running


class Replay:
    """A watcher whose clock is ours."""

    def __init__(self, server, query="load", panel=None, history=N * 60, forget_after=10**6):
        self.warnings, self.now = [], 0
        client = api.Client(server.url, str, self.warnings.append)
        client.time = lambda: self.now
        self.panel = new_panel(query, 60, True) if panel is None else panel
        spans = {"history": history, "delay": 0, "forget_after": forget_after}
        self.watcher = Watcher(client, self.panel, self.warnings.append, **spans)

    def until(self, *minutes):
        """Poll at these minutes from the END, and return each host's samples by name."""
        for minute in minutes:
            self.now = END + 60 * minute + 5
            list(self.watcher.catch_up())
        exporter, hosts = Exporter(self.watcher), {}
        exporter.publish()
        exporter.is_up = True
        self.samples = [sample for metric in exporter.collect() for sample in metric.samples]
        for name, labels, value, *_ in self.samples:
            hosts.setdefault(labels.get("host"), {})[name.removeprefix("streamts_")] = value
        return hosts


def test_it_learns_the_history_and_judges_what_follows(server):
    replay = Replay(server)  # more steps and samples than the server gives at once
    hosts = replay.until(-100, -21)
    assert [hosts[host]["incident"] for host in ("down", 'odd "é"', "gone")] == [0, 0, 0]
    calm = hosts["down"]
    assert calm["observed"] == LOAD[0, -22]
    assert 0.5 * calm["observed"] < calm["lower"] < calm["expected"] < calm["upper"]

    hosts = replay.until(0)
    down, odd, gone = hosts["down"], hosts['odd "é"'], hosts["gone"]
    assert (down["observed"], down["incident"], down["alerts_total"]) == (0, 1, 1)
    assert down["expected"] == pytest.approx(1000 * BUSY[-1], rel=0.15)
    assert (odd["incident"], odd["silent"], "observed" in odd) == (0, 0, False)
    assert (gone["incident"], gone["silent"], gone["alerts_total"]) == (0, 1, 0)
    assert hosts[None]["watch_last_step_timestamp_seconds"] == END
    labels = {"host": "down", "exported_query": "q", "metric": "load", "query": "load"}
    assert labels in [sample.labels for sample in replay.samples]
    assert replay.warnings == []


def test_any_checkpoint_leads_to_the_same_verdicts(server):
    steady = Replay(server, history=86_400)
    steady.until(-70)
    stored = []
    for minute in range(-69, 1):
        expected = steady.until(minute)
        stored += [st.dumps(steady.panel)] * (minute in (-69, -19, -5, 0))
    assert expected["down"]["alerts_total"] == 1
    for data in stored:
        assert Replay(server, panel=st.loads(data)).until(0) == expected


def test_series_are_limited_and_forgotten(server):
    panel = new_panel("load", 60, True, max_keys=2)
    replay = Replay(server, panel=panel, history=3_600, forget_after=600)
    hosts = replay.until(-70)
    assert (set(hosts), hosts[None]["watch_series_left_out"]) == ({"down", "gone", None}, 1)
    assert "--max-series" in replay.warnings[0]
    assert set(replay.until(-30, -29)) == {"down", 'odd "é"', None}


def test_a_step_that_cannot_be_evaluated_is_skipped(server):
    hosts = f'(load{{host="down"}} or (load and on () vector(time()) == {END - 1800}))'
    replay = Replay(server, f"vector(1) * on () {hosts}", history=3_600)
    health = replay.until(-25)[None]
    assert (health["watch_lost_steps_total"], health["observed"]) == (1, LOAD[0, -26])
    assert "422" in replay.warnings[0]


def test_a_query_that_fails_for_a_while_is_told_and_ends_no_incident(server):
    fails = f"vector(time()) > {END - 900} < {END - 300}"
    query = f'vector(1) * on () (load{{host="down"}} or (load and on () {fails}))'
    replay = Replay(server, query, history=86_400)
    replay.until(-25)
    states = [replay.until(minute)[None] for minute in range(-16, 1)]
    assert {(s["incident"], s["silent"], s["alerts_total"]) for s in states} == {(1, 0, 1)}
    assert [s["watch_up"] for s in states] == [1] * 2 + [0] * 9 + [1] * 6


def test_a_counter_gets_advice(server):
    replay = Replay(server, "hits_total")
    replay.now = END
    replay.watcher.probe()
    assert "rate(" in replay.warnings[0]


@pytest.mark.parametrize(
    ("path", "query", "cause"), [("", "load{", "parse error"), ("/nowhere", "load", "404")]
)
def test_a_mistake_is_told_at_once(server, capsys, path, query, cause):
    assert main(["watch", server.url + path, "--query", query, "--listen", "0"]) == 1
    assert cause in capsys.readouterr().err.splitlines()[-1]


def test_the_example_rule_fires_once_through_an_outage_and_a_kill(tmp_path):
    port, example = free_port(), ROOT / "examples" / "prometheus"
    shutil.copy(example / "streamts.rules.yml", tmp_path)
    config = (example / "prometheus.yml").read_text().replace("7464", str(port))
    config += "global: {scrape_interval: 500ms, evaluation_interval: 500ms}\n"
    prometheus = Server(tmp_path, config=config)
    # Noise around 100, which jumps by 500 once the watcher has been scraped.
    noise = "100 + sin(vector(time() ^ 2 % 9973))"
    jump = "500 * (count(last_over_time(streamts_score[1h])) or vector(0))"
    query = f'label_replace({noise} + {jump}, "job", "api", "", "")'
    command = [sys.executable, "-m", "streamts", "watch", prometheus.url, "--query", query]
    command += ["--step=1s", "--delay=1s", "--history=20m", f"--listen={port}", "--state=state"]

    @contextlib.contextmanager
    def watching():
        environment = os.environ | {"PYTHONPATH": str(ROOT), "STREAMTS_TOKEN": "s3cret"}
        with open(tmp_path / "log", "a") as log:
            process = subprocess.Popen(command, cwd=tmp_path, env=environment, stderr=log)
        try:
            yield
        finally:
            process.kill()
            process.wait()

    def metric(name):
        families = text_string_to_metric_families(get(f"http://127.0.0.1:{port}/metrics"))
        return next((s.value for f in families for s in f.samples if s.name == name), None)

    def firing():
        alerts = json.loads(get(f"{prometheus.url}/api/v1/alerts"))["data"]["alerts"]
        return [alert for alert in alerts if alert["state"] == "firing"]

    with contextlib.ExitStack() as stack:
        with watching():
            wait_for(lambda: metric("streamts_watch_failures_total"))
            assert metric("streamts_watch_up") == 0
            stack.enter_context(prometheus)
            (before,) = wait_for(firing)
            assert (before["labels"]["alertname"], before["labels"]["job"]) == ("Incident", "api")
        with watching():
            wait_for(lambda: metric("streamts_incident") is not None)
            assert (metric("streamts_incident"), metric("streamts_alerts_total")) == (1, 1)
            assert firing() == [before]
    assert "Carrying on" in (tmp_path / "log").read_text()
    assert not any(b"s3cret" in (tmp_path / name).read_bytes() for name in ("log", "state"))
