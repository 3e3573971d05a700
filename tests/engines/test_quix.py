import datetime as dt
import functools
import itertools
import math
import os
import shutil
import signal
import subprocess
import sys

import pytest
from river import time_series

pytest.importorskip("quixstreams", reason="needs the quix extra")

import streamts as st
from streamts.engines import quix, quix_keys
from tests.engines import common
from tests.engines.common import (
    PATIENCE,
    make_counter,
    make_events,
    make_panel,
    make_requests,
    uninterrupted,
)
from tests.engines.kafka import Cluster, application

KILLED_AT, COMMIT_EVERY = 275, 50
DAY = 86_400_000


@pytest.fixture
def cluster():
    return Cluster()


def by_key(results):
    return sorted(results, key=lambda result: str(result["unique_id"]))


def run_until_killed(address, state_dir):
    count = itertools.count(1)

    def die(*_):
        if next(count) == KILLED_AT:
            os.kill(os.getpid(), signal.SIGKILL)

    settings = {"commit_every": COMMIT_EVERY, "commit_interval": PATIENCE}
    with application(address, state_dir, on_message_processed=die, **settings) as app:
        quix.forecast(app.dataframe(app.topic("events")), make_panel())
        quix.forecast(app.dataframe(app.topic("requests")), make_counter())
        app.run(timeout=PATIENCE)


def kill_midway(cluster, state_dir, job="run_until_killed"):
    child = subprocess.run(
        [sys.executable, "-m", "tests.engines.test_quix", job, cluster.address, str(state_dir)],
        env=os.environ | {"PYTHONPATH": common.child_path()},
        timeout=PATIENCE,
    )
    assert child.returncode == -signal.SIGKILL


def test_open_steps_survive_sigkill(cluster, tmp_path):
    events = make_requests(n_keys=5, n_steps=120)
    cluster.send("requests", events)
    kill_midway(cluster, tmp_path)
    uncommitted = len(events) - KILLED_AT // COMMIT_EVERY * COMMIT_EVERY
    with application(cluster.address, tmp_path) as app:
        quix.forecast(app.dataframe(app.topic("requests")), make_counter())
        results = by_key(app.run(count=uncommitted, timeout=PATIENCE))

    expected = uninterrupted(events, make_counter())
    assert len(results) == uncommitted
    for key, ours in itertools.groupby(results, lambda result: result["unique_id"]):
        ours = list(ours)
        assert ours == [result for result in expected if result["unique_id"] == key][-len(ours) :]


@pytest.mark.parametrize("disk", ["kept", "lost"])
def test_forecasts_survive_sigkill_and_a_replay(cluster, tmp_path, disk):
    events = make_events(n_keys=10, n_steps=60)
    cluster.send("events", events)
    kill_midway(cluster, tmp_path)
    if disk == "lost":  # the state then comes back from the changelog topic
        shutil.rmtree(tmp_path / "test")

    replayed = events[100:]
    cluster.send("events", replayed)
    uncommitted = len(events) - KILLED_AT // COMMIT_EVERY * COMMIT_EVERY
    with application(cluster.address, tmp_path) as app:
        quix.forecast(app.dataframe(app.topic("events")), make_panel())
        results = app.run(count=uncommitted + len(replayed), timeout=PATIENCE)

    expected = uninterrupted(events)
    learned = [result for result in results if result["status"] == "ok"]
    assert len(learned) == uncommitted
    assert all(result in expected for result in learned)
    final = [{r["unique_id"]: r["forecast"] for r in run} for run in (results, expected)]
    assert final[0] == final[1]


def count_by_key(app):
    panel = st.Panel(st.SeasonalNaive(), "D", aggregate="count")
    return quix.forecast(quix.read(app, "visits", group_by="unique_id"), panel, advance="tick")


def count_until_killed(address, state_dir):
    count = itertools.count(1)

    def die(_):
        if next(count) == 80:
            os.kill(os.getpid(), signal.SIGKILL)

    with application(address, state_dir, commit_interval=PATIENCE) as app:
        count_by_key(app).update(die)
        app.run(timeout=PATIENCE)


def test_what_is_repartitioned_twice_counts_once(cluster, tmp_path):
    keys = itertools.cycle("abcdefgh")
    visit = {"unique_id": "A", "ds": "2025-01-01"}
    cluster.send("visits", [visit] * 100, key=lambda event: next(keys))
    kill_midway(cluster, tmp_path, "count_until_killed")
    with application(cluster.address, tmp_path) as app:
        results = []

        def close_the_day(result, key, stamp, headers):
            assert not headers
            results.append(result)
            if len(results) == 200:
                cluster.send("visits", [visit | {"ds": "2025-01-02", "tick": True}])

        count_by_key(app).update(close_the_day, metadata=True)
        app.run(count=201, timeout=30)
    assert results[-1]["forecast"] == [100]
    assert sum(result["status"] == "duplicate" for result in results) == 100


def test_a_backlog_over_partitions_is_learned_in_order(cluster, tmp_path):
    events, keys = make_events(n_keys=1, n_steps=433), itertools.cycle("abcdefgh")
    cluster.send("events", events, key=lambda event: next(keys))
    with application(cluster.address, tmp_path) as app:
        quix.forecast(quix.read(app, "events", group_by="unique_id"), make_panel())
        results = app.run(count=len(events), timeout=PATIENCE)
    assert [result["ds"] for result in results] != [event["ds"] for event in events]
    assert {result["status"] for result in results} == {"ok"}
    assert results[-1]["forecast"] == uninterrupted(events)[-1]["forecast"]


def test_each_kind_of_stream_equals_a_panel(cluster, tmp_path):
    """One application serves every case, because joining a consumer group takes seconds."""
    plain = make_events(n_keys=3, n_steps=30)
    future = [{"temp": 1.0}, {"temp": 2.0}]
    featured = [event | {"temp": event["y"] / 10, "ahead": future} for event in plain]
    twins = [{"unique_id": key, "ds": 0, "y": y} for key, y in [(1, 10), ("1", 20)]]
    faulty = [*plain[:9], plain[3], {"y": 1}, [1], "text", plain[9] | {"y": "high"}, *plain[9:]]
    uninterrupted(plain[:50], warm := make_panel())
    cases = {
        "warm": (plain[50:], warm, {}),
        "faulty": (faulty + twins, make_panel(), {}),
        "features": (
            featured,
            st.Panel(st.SNARIMAX(1, 0, 0), "h", 2, features=["temp"]),
            {"xs": "ahead"},
        ),
        "holidays": (common.make_sales(), common.make_shop(), {}),
        "large": (plain[:12], st.Panel(st.SeasonalNaive(250_000), "h"), {}),  # 2 MB a key
        "river": (plain, st.Panel(time_series.SNARIMAX(1, 0, 0), "h"), {"allow_pickle": True}),
    }
    results, expected = {}, {}
    with application(cluster.address, tmp_path, commit_every=1) as app:
        for name, (events, panel, options) in cases.items():
            cluster.send(name, events, key=lambda event: "shared")
            sdf = quix.forecast(app.dataframe(app.topic(name)), panel, **options)
            sdf.update(results.setdefault(name, []).append)
            expected[name] = [panel.process(e, future if "xs" in options else None) for e in events]

        cluster.send("unkeyed", plain[:1], key=lambda event: None)
        sdf = quix.forecast(app.dataframe(app.topic("unkeyed")), make_panel())
        sdf.update((unkeyed := []).append)

        tick = {"unique_id": "k0", "ds": "2025-01-03T00:00:00", "tick": True}
        cluster.send(
            "ticks", [*make_requests(2, 9), tick, tick, tick | {"ds": "soon"}], lambda _: "all"
        )
        sdf = quix.forecast(app.dataframe(app.topic("ticks")), make_counter(), advance="tick")
        sdf.update((ticked := []).append)

        cluster.send("raw", [plain[0], {"y": 1}, plain[3] | {"y": math.nan}], key=lambda _: "any")
        cluster.send_bytes("raw", b"\xff{", "any")
        cluster.send_bytes(
            "raw", b'{"unique_id": "k0", "y": ' + b"[" * 300 + b"]" * 300 + b"}", "any"
        )
        sdf = quix.forecast(quix.read(app, "raw", group_by="unique_id"), make_panel())
        sdf.update((raw := []).append)

        # Duplicates show that a key is remembered. Messages are stamped by the day.
        days = [("A", 0), ("B", 0), ("wrong", 400), ("A", 0), ("A", 1), ("B", 5), ("A", 5)]
        stamped = [plain[0] | {"unique_id": k, "sent": (19_000 + d) * DAY} for k, d in days]
        cluster.send("idle", stamped, key=lambda event: "shared")
        sdf = app.dataframe(app.topic("idle", timestamp_extractor=lambda event, *_: event["sent"]))
        sdf = quix.forecast(sdf, make_panel(), ttl=dt.timedelta(days=2))
        idle = []
        sdf.update(lambda r, key, stamp, _: idle.append((r["status"], stamp)), metadata=True)

        # Two calls share a store, and the one with no ttl must not show it the wrong time.
        cluster.send("twice", stamped[:5], key=lambda event: "shared")
        sdf = app.dataframe(app.topic("twice", timestamp_extractor=lambda event, *_: event["sent"]))
        quix.forecast(sdf, make_panel(), name="kept")
        quix.forecast(sdf, make_panel(), ttl=dt.timedelta(days=2)).update((twice := []).append)
        app.run(count=sum(map(len, expected.values())) + 43, timeout=PATIENCE, collect=False)

    assert results == expected
    assert unkeyed[0]["status"] == "invalid" and "group_by" in unkeyed[0]["error"]
    counter = make_counter()
    assert (
        ticked[:-1] == uninterrupted(make_requests(2, 9), counter) + counter.advance(tick["ds"])[:1]
    )
    assert ticked[-1]["status"] == "invalid"
    assert sorted(result["status"] for result in raw) == ["invalid"] * 3 + ["ok"] * 2
    assert [result["status"] for result in twice] == ["ok"] * 3 + ["duplicate"] * 2
    statuses = ["ok", "ok", "ok", "duplicate", "duplicate", "ok", "ok"]
    assert idle == [(s, event["sent"]) for s, event in zip(statuses, stamped, strict=True)]


def test_the_store_overrules_a_key_that_is_loaded(monkeypatch):
    events, panel = make_events(n_keys=3, n_steps=30), make_panel()
    loaded, store, results = quix_keys.Loaded(panel, False), {}, []
    monkeypatch.setattr(quix_keys, "MAX_BYTES", 15_000)
    for i, event in enumerate(events):
        key = event["unique_id"]
        if i % 4 == 0:  # as when a rebalance undoes what was not committed
            loaded.open(key, store.get(key, b""))
            panel.process(event | {"ds": "2025-02-01T00:00:00"})
            loaded.dump(key)
        loaded.open(key, store.get(key, b""))
        results.append(panel.process(event))
        store[key] = loaded.dump(key)
    assert results == uninterrupted(events) and len(panel) < 3


def test_state_stored_by_another_model_stops_the_application(cluster, tmp_path):
    cluster.send("events", make_events(n_keys=1, n_steps=1))
    with application(cluster.address, tmp_path) as app:
        events = app.dataframe(app.topic("events"))
        quix.forecast(events, make_panel())
        quix.forecast(events, st.Panel(st.SeasonalNaive(), "h"))
        with pytest.raises(ValueError, match="stored with model"):
            app.run(count=2, timeout=PATIENCE)


def test_the_manual(cluster, tmp_path, monkeypatch):
    events = make_events(n_keys=4, n_steps=20)
    cluster.send("readings", events)
    with application(cluster.address, tmp_path) as app:
        monkeypatch.setattr("quixstreams.Application", lambda **settings: app)
        monkeypatch.setattr(
            app, "run", functools.partial(app.run, count=len(events), timeout=PATIENCE)
        )
        panel = common.run_page("quix.md")["panel"]
    assert by_key(cluster.read("forecasts")) == by_key(uninterrupted(events, panel))


@pytest.mark.parametrize(
    ("panel", "cause"),
    [
        (st.SNARIMAX(1, 0, 0), "must be a Panel"),
        (st.Panel(time_series.SNARIMAX(1, 0, 0), "h"), "allow_pickle"),
        (st.Panel(st.SeasonalNaive(), "h", expire_after=5), "ttl"),
    ],
)
def test_what_cannot_run_is_refused_at_the_call(panel, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        quix.forecast(None, panel)


def test_the_keys_of_a_group_learn_from_each_other_across_a_restart(cluster, tmp_path):
    panel, events, expected = common.make_grouped()
    panel.learn_many({name: [event[name] for event in events[:40]] for name in events[0]})
    cluster.send("events", events[-1:], key=lambda event: "elsewhere")
    results = []
    for part, n_others in (events[40:-3], 1), (events[-3:], 0):  # it stops in the middle of a step
        cluster.send("events", part, key=lambda event: event["dept"])
        with application(cluster.address, tmp_path) as app:
            quix.forecast(app.dataframe(app.topic("events")), panel)
            results += app.run(count=len(part) + n_others, timeout=PATIENCE)
    assert len(results) == len(events) - 39
    [refused] = (result for result in results if result not in expected)
    assert "group_by='dept'" in refused["error"]


@pytest.mark.parametrize("groups", [[], ["store", "dept"]])
def test_groups_that_cannot_lie_together_are_refused(groups):
    with pytest.raises(ValueError, match="only those that share one field"):
        quix.forecast(None, common.make_grouped()[0].clone({"groups": groups}))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
