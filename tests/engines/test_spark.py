import contextlib
import datetime as dt
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest
from river import time_series

from tests.engines import common

pytest.importorskip("pyspark", reason="needs the spark extra")
if not common.has_java():
    pytest.skip("Spark needs Java 17 or later, and none was found", allow_module_level=True)

from pyspark.errors import StreamingQueryException
from pyspark.sql import functions as F

import streamts as st
from streamts.engines.spark import forecast
from tests.engines import cluster
from tests.engines.common import (
    PATIENCE,
    make_counter,
    make_events,
    make_panel,
    make_requests,
    uninterrupted,
)

ZONE = "spark.sql.session.timeZone"
SCHEMA = "unique_id string, ds timestamp_ntz, y double, host string"
# Jobs this short spend most of their time in starting Java, and a failure needs no second try.
JAVA = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
QUICK = {
    "spark.driver.extraJavaOptions": JAVA,
    "spark.executor.extraJavaOptions": JAVA,
    "spark.task.maxFailures": "1",
}


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    with cluster.session(tmp_path_factory.mktemp("spark"), QUICK) as session:
        yield session


def as_results(frame):
    """Rows in the form that `Panel.process` gives, by key and time."""
    text = json.dumps(frame.toArrow().to_pylist(), default=lambda time: time.isoformat())
    rows = [{k: v for k, v in row.items() if k != "error" or v} for row in json.loads(text)]
    return in_order(rows)


def in_order(results):
    names = "unique_id", "ds", "status", "host"
    return sorted(results, key=lambda result: [str(result.get(name)) for name in names])


def add_file(folder, events):
    """Spark takes files in the order of their times, and must not see one half written."""
    (source := folder / "events").mkdir(exist_ok=True)
    number = len(list(source.iterdir()))
    (draft := folder / "draft").write_text("\n".join(map(json.dumps, reversed(events))))
    os.utime(draft, (1e9 + number, 1e9 + number))
    draft.rename(source / f"{number}.json")


def start(spark, folder, panel=None, schema=SCHEMA, **options):
    events = spark.readStream.json(str(folder / "events"), schema)
    results = forecast(events, make_panel() if panel is None else panel, **options)
    return results.writeStream.option("checkpointLocation", str(folder / "checkpoint"))


def catch_up(spark, folder, panel=None, **options):
    writer = start(spark, folder, panel, **options).trigger(availableNow=True)
    assert writer.start(str(folder / "results")).awaitTermination(PATIENCE)
    return as_results(spark.read.parquet(str(folder / "results")))


@contextlib.contextmanager
def setting(spark, name, value):
    before = spark.conf.get(name)
    spark.conf.set(name, value)
    try:
        yield
    finally:
        spark.conf.set(name, before)


def wait_for(path, process):
    deadline = time.monotonic() + PATIENCE
    while not path.exists():
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.005)


def test_forecasts_and_open_steps_survive_sigkill(spark, tmp_path):
    events = make_requests(n_keys=10, n_steps=160)
    add_file(tmp_path, events[:500])
    make_counter().process_many(pd.DataFrame(events[:1]))  # or each executor would compile it
    child = subprocess.Popen(
        [sys.executable, "-m", "tests.engines.test_spark", str(tmp_path)], start_new_session=True
    )
    try:
        wait_for(tmp_path / "checkpoint" / "commits" / "0", child)
        add_file(tmp_path, events[500:1000])
        wait_for(tmp_path / "checkpoint" / "offsets" / "1", child)  # the second batch has begun
    finally:
        os.killpg(child.pid, signal.SIGKILL)  # the driver and both executors
        child.wait()

    add_file(tmp_path, events[1000:] + events[:200])
    results = catch_up(spark, tmp_path, make_counter())
    expected = in_order(uninterrupted(events, make_counter()))
    assert [r for r in results if r["status"] == "ok"] == expected
    assert sum(r["status"] == "late" for r in results) == 200


def test_changed_settings_are_refused_though_only_a_new_key_comes(spark, tmp_path):
    def run(panel=None, **options):
        events = spark.readStream.json(str(tmp_path / "events"), SCHEMA.replace("_ntz", ""))
        results = forecast(events, make_panel() if panel is None else panel, **options)
        writer = results.writeStream.option("checkpointLocation", str(tmp_path / "checkpoint"))
        writer.trigger(availableNow=True).start(str(tmp_path / "results")).awaitTermination()

    first, second = make_events(2, 1)
    add_file(tmp_path, [first])
    run()
    add_file(tmp_path, [second])
    with pytest.raises(StreamingQueryException, match="made with buckets=32, not 1000"):
        run(buckets=1000)
    with (
        setting(spark, ZONE, "PST"),
        pytest.raises(StreamingQueryException, match="timeZone='UTC', not"),
    ):
        run()
    add_file(tmp_path, [first])
    run()
    statuses = [row.status for row in spark.read.parquet(str(tmp_path / "results")).collect()]
    assert sorted(statuses) == ["duplicate", "ok", "ok"]


def test_a_stream_may_come_from_sparks_own_aggregation(spark, tmp_path):
    events = make_events(2, 30)
    source = spark.readStream.schema(SCHEMA.replace("_ntz", ""))
    add_file(tmp_path, events[:30])
    windows = source.json(str(tmp_path / "events")).withWatermark("ds", "0 seconds")
    sums = windows.groupBy("unique_id", F.window("ds", "3 hours")).agg(F.sum("y").alias("y"))
    panel = st.Panel(st.SeasonalNaive(2), "3h")
    writer = forecast(sums.withColumn("ds", F.col("window.start")), panel).writeStream
    writer = writer.option("checkpointLocation", str(tmp_path / "checkpoint"))
    with setting(spark, cluster.STORE, cluster.ROCKSDB):
        query = writer.start(str(tmp_path / "results"))
        query.processAllAvailable()
        add_file(tmp_path, events[30:])
        query.processAllAvailable()
        query.stop()
    results = as_results(spark.read.parquet(str(tmp_path / "results")))
    evening = [e["y"] for e in events if e["unique_id"] == "k0" and "-01T2" in e["ds"]][1:]
    assert len(results) == 18
    assert results[8]["forecast"] == pytest.approx([sum(evening)])


def test_holidays_reach_the_executors(spark):
    events = common.make_sales()
    frame = spark.createDataFrame(events).withColumn("ds", F.col("ds").cast("timestamp_ntz"))
    results = as_results(forecast(frame, common.make_shop(), buckets=1))
    assert results == uninterrupted(events, common.make_shop())
    assert results[-1]["forecast"][2] < 50 < results[-1]["forecast"][1]


@pytest.mark.parametrize("streaming", [False, True])
def test_keys_carry_on_from_a_panel_that_has_learned(spark, tmp_path, streaming):
    events = [e | {"unique_id": int(e["unique_id"][1:])} for e in make_requests(6, 40)]
    panel, news = make_counter(), [e for e in events[150:] if e["unique_id"] != 5]
    uninterrupted([e for e in events[:150] if e["unique_id"] != 0], panel)
    tick = {"ds": "2025-01-03T00:00:00", "tick": True}
    add_file(tmp_path, [*news, tick])
    schema = SCHEMA.replace("string", "long", 1) + ", tick boolean"
    frame = (spark.readStream if streaming else spark.read).json(str(tmp_path / "events"), schema)
    frame = forecast(frame, panel, advance="tick", buckets=4)
    if streaming:
        writer = frame.writeStream.option("checkpointLocation", str(tmp_path / "checkpoint"))
        writer.trigger(availableNow=True).start(str(tmp_path / "results")).awaitTermination()
        frame = spark.read.parquet(str(tmp_path / "results"))
    assert as_results(frame) == in_order(uninterrupted(news, panel) + panel.advance(tick["ds"]))


@pytest.mark.parametrize("kind", ["timestamp_ntz", "string"])
def test_the_hour_that_the_session_lacks_is_a_step(spark, kind):
    rows = [("A", f"2025-03-09 0{hour}:00:00", hour) for hour in (2, 3)]
    with setting(spark, ZONE, "America/New_York"):
        frame = spark.createDataFrame(rows, "unique_id string, ds string, y int")
        panel = st.Panel(st.SeasonalNaive(), "h", tz="UTC")
        results = forecast(frame.withColumn("ds", frame.ds.cast(kind)), panel, buckets=1)
        steps = sorted(results.select(F.unix_seconds("ds") % 86_400 / 3_600, "status").collect())
    assert steps == [(2, "ok"), (3, "ok")]


def test_maps_are_kept_whatever_their_keys(spark):
    schema = "unique_id string, ds long, y int, a map<int, string>"
    schema += ", b array<struct<m map<date, map<long, double>>>>"
    nested = [({dt.date(2025, 1, 1): {2**60 + 1: 0.5}},), None, (None,)]
    frame = spark.createDataFrame([("A", 0, 1, {1: "x"}, nested), ("A", 1, 1, None, None)], schema)
    results = forecast(frame, st.Panel(st.SeasonalNaive(), 1, keep=["a", "b"]), buckets=1)
    assert results.orderBy("ds").select("a", "b").collect() == frame.select("a", "b").collect()


def test_ticks_and_kept_columns(spark):
    seen = dt.datetime(2025, 1, 1, 0, 0, 0, 123456)
    events = [e | {"host": {"id": 2**60 + 1, "seen": seen}} for e in make_events(3, 9)]
    tick = {"ds": "2025-01-02T00:00:00", "tick": True}
    schema = "unique_id string, ds string, host struct<id long, seen timestamp_ntz>, tick boolean"
    frame = spark.createDataFrame([tick, *events], schema)
    frame = frame.withColumn("ds", frame.ds.cast("timestamp_ntz"))
    panel = st.Panel(st.SeasonalNaive(), "h", aggregate="count", keep=["host"])
    results = as_results(forecast(frame, panel, advance="tick", buckets=4))
    expected = uninterrupted(events, panel) + panel.advance(tick["ds"])
    assert results == in_order(json.loads(json.dumps(expected, default=dt.datetime.isoformat)))


@pytest.mark.parametrize(
    ("session_zone", "tz", "following"),
    [
        ("GMT+8", None, "2025-03-31T16:00:00+00:00"),
        ("PST", None, "2025-04-01T07:00:00+00:00"),
        ("Z", None, "2025-04-01T00:00:00+00:00"),
        ("UTC", "America/New_York", "2025-04-01T04:00:00+00:00"),
    ],
)
def test_months_begin_in_the_right_zone(spark, session_zone, tz, following):
    rows = [("A", "2025-02-01", 1), ("A", "2025-03-01T00:00:00" + "-05:00" * bool(tz), 2)]
    with setting(spark, ZONE, session_zone):
        frame = spark.createDataFrame(rows, "unique_id string, ds string, y int")
        results = forecast(frame, st.Panel(st.SeasonalNaive(), "MS", tz=tz), buckets=1)
        ahead = results.select(F.unix_seconds(results.forecast_ds[0])).collect()
    assert max(row[0] for row in ahead) == dt.datetime.fromisoformat(following).timestamp()


def test_rivers_models_stream_in_the_default_store(spark, tmp_path):
    panel, events = st.Panel(time_series.SNARIMAX(1, 0, 0), "h"), make_events(6, 10)
    add_file(tmp_path, events[:30])
    with pytest.raises(ValueError, match="allow_pickle"):
        start(spark, tmp_path, panel)
    catch_up(spark, tmp_path, panel, allow_pickle=True)
    add_file(tmp_path, [*events[30:], {"unique_id": "k0", "y": 1}])
    results = catch_up(spark, tmp_path, panel, allow_pickle=True)
    assert [r for r in results if r["status"] != "invalid"] == in_order(
        uninterrupted(events, panel)
    )
    assert len(results) == len(events) + 1


def test_a_backfill_on_two_executors_equals_a_panel(spark):
    future = [{"temp.c": 1.0}, {"temp.c": 2.0}]
    events = [e | {"temp.c": e["y"] / 10, "ahead": future} for e in make_events(20, 40)]
    events[50]["y"] = None
    panel = st.Panel(st.Conformal(st.SNARIMAX(1, 0, 0), 2), "h", 2, features=["temp.c"])
    schema = "unique_id string, ds string, y double, `temp.c` double"
    schema += ", ahead array<struct<`temp.c` double>>"
    frame = spark.createDataFrame(events[::-1], schema)
    frame = frame.withColumn("ds", frame.ds.cast("timestamp_ntz"))
    results = as_results(forecast(frame, panel, xs="ahead"))
    assert results == in_order([panel.process(event, future) for event in events])
    assert spark.sparkContext.defaultParallelism == 2  # each executor has one core


@pytest.mark.parametrize(
    ("kind", "times", "settings", "following"),
    [
        ("date", ["2024-01-31", "2024-02-29"], {"freq": "ME"}, "2024-03-31"),
        ("long", ["10", "15"], {"freq": 5}, 20),
        ("long", ["0", "60"], {"freq": "min", "time_unit": "s"}, "1970-01-01T00:02:00+00:00"),
        # Both are 02:00 in Paris, on the night when its clocks go back.
        (
            "timestamp",
            ["2024-10-27T00:00:00Z", "2024-10-27T01:00:00Z"],
            {"freq": "h", "tz": "Europe/Paris"},
            "2024-10-27T02:00:00+00:00",
        ),
        (
            "string",
            ["2024-10-25T22:00:00Z", "2024-10-26T22:00:00Z"],
            {"freq": "D", "tz": "Europe/Paris"},
            "2024-10-27T23:00:00+00:00",
        ),
    ],
)
def test_each_type_of_time(spark, kind, times, settings, following):
    key = 2**60 + 1
    rows = [(key, times[0], 1), (key, times[1], 2), (key, None, 3), (None, times[1], 4)]
    frame = spark.createDataFrame(rows, "unique_id long, ds string, y int")
    panel = st.Panel(st.SeasonalNaive(), **settings)
    results = as_results(forecast(frame.withColumn("ds", frame.ds.cast(kind)), panel, buckets=1))
    assert [r["status"] for r in results] == ["ok", "ok", "invalid", "invalid"]
    assert [results[1][n] for n in ("unique_id", "forecast_ds", "forecast")] == [
        key,
        [following],
        [2],
    ]


@pytest.mark.parametrize("horizon", [0, 60])
def test_horizons_that_travel_as_arrays(spark, horizon):
    panel = st.Panel(st.Conformal(st.SeasonalNaive(), 60), 1, horizon)
    events = [{"unique_id": "A", "ds": t, "y": (t or 0) % 7} for t in [*range(30), None]]
    frame = spark.createDataFrame(events, "unique_id string, ds long, y int")
    *valid, invalid = as_results(forecast(frame, panel))
    assert valid == in_order(uninterrupted(events[:-1], panel))
    assert (invalid["ds"], invalid["forecast"], invalid["lo_90"]) == (None, [], [])


def test_wild_values_stop_nothing(spark):
    days = [dt.date(2025, 1, day).isoformat() for day in (1, 2, 3)]
    rows = [("A", ds, 1.0) for ds in [*days[:2], "9999-06-01", "+20000-01-01", "soon"]]
    frame = spark.createDataFrame([*rows, ("A", days[2], float("inf"))], ["unique_id", "ds", "y"])
    statuses = forecast(frame, st.Panel(st.SeasonalNaive(), "D")).select("status").collect()
    assert sorted(row.status for row in statuses) == ["held", *["invalid"] * 3, "ok", "ok"]


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ("unique_id string, ds date, value double", "no column 'y'"),
        ("unique_id string, ds date, y string", "'y' must hold numbers"),
        ("unique_id double, ds date, y double", "'unique_id' must hold text"),
        ("unique_id string, ds boolean, y double", "'ds' must hold timestamps"),
    ],
)
def test_wrong_columns_are_refused_at_the_call(spark, schema, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        forecast(spark.createDataFrame([], schema), make_panel())


def test_the_manual(spark):
    page = common.run_page("spark.md")
    streamed = as_results(spark.read.parquet("forecasts"))
    assert len(streamed) == 56
    assert streamed == as_results(forecast(page["history"], page["panel"]))


def test_the_keys_of_a_group_learn_from_each_other_across_a_restart(spark, tmp_path):
    panel, events, expected = common.make_grouped()
    panel.learn_many(pd.DataFrame(events[:40]))
    for part in events[40:-3], events[-3:]:  # it stops in the middle of a step
        add_file(tmp_path, part)
        schema = "store long, dept string, ds long, y double"
        results = catch_up(spark, tmp_path, panel, schema=schema, buckets=1)
    assert sorted(results, key=str) == sorted(expected[40:], key=str)


if __name__ == "__main__":  # the process that is killed
    folder = Path(sys.argv[1])
    with cluster.session(folder, QUICK) as session:
        session.conf.set(cluster.STORE, cluster.ROCKSDB)  # a restart takes it from the checkpoint
        start(session, folder, make_counter()).start(str(folder / "results")).awaitTermination(
            PATIENCE
        )
