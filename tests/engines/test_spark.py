import datetime as dt
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from river import time_series

from tests.engines import common

pytest.importorskip("pyspark", reason="needs the spark extra")
if not common.has_java():
    pytest.skip("Spark needs Java 17 or later, and none was found", allow_module_level=True)

from pyspark.errors import StreamingQueryException

import streamts as st
from streamts.engines.spark import forecast
from tests.engines import cluster
from tests.engines.common import PATIENCE, make_events, make_panel, uninterrupted

SCHEMA = "unique_id string, ds timestamp_ntz, y double"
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
    return sorted(results, key=lambda r: [str(r[name]) for name in ("unique_id", "ds", "status")])


def add_file(folder, events):
    """Spark takes files in the order of their times, and must not see one half written."""
    (source := folder / "events").mkdir(exist_ok=True)
    number = len(list(source.iterdir()))
    (draft := folder / "draft").write_text("\n".join(map(json.dumps, reversed(events))))
    os.utime(draft, (1e9 + number, 1e9 + number))
    draft.rename(source / f"{number}.json")


def start(spark, folder, panel=None, **options):
    events = spark.readStream.json(str(folder / "events"), SCHEMA)
    results = forecast(events, make_panel() if panel is None else panel, **options)
    return results.writeStream.option("checkpointLocation", str(folder / "checkpoint"))


def catch_up(spark, folder, panel=None, **options):
    writer = start(spark, folder, panel, **options).trigger(availableNow=True)
    assert writer.start(str(folder / "results")).awaitTermination(PATIENCE)
    return as_results(spark.read.parquet(str(folder / "results")))


def wait_for(path, process):
    deadline = time.monotonic() + PATIENCE
    while not path.exists():
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.005)


def test_forecasts_survive_sigkill_and_a_replay(spark, tmp_path):
    events = make_events(n_keys=40, n_steps=40)
    add_file(tmp_path, events[:500])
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

    add_file(tmp_path, events[200:])
    results = catch_up(spark, tmp_path)
    assert [r for r in results if r["status"] == "ok"] == in_order(uninterrupted(events))
    assert sum(r["status"] in ("late", "duplicate") for r in results) == 800

    add_file(tmp_path, events[-40:])
    with pytest.raises(StreamingQueryException, match="made with horizon=3, not 5"):
        catch_up(spark, tmp_path, make_panel().clone({"horizon": 5}))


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
    assert len(spark.sparkContext.statusTracker().getExecutorInfos()) == 3  # with the driver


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


if __name__ == "__main__":  # the process that is killed
    folder = Path(sys.argv[1])
    with cluster.session(folder, QUICK) as session:
        session.conf.set(cluster.STORE, cluster.ROCKSDB)  # a restart takes it from the checkpoint
        start(session, folder).start(str(folder / "results")).awaitTermination(PATIENCE)
