"""What executors do, with no cluster."""

import types
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

pytest.importorskip("pyspark", reason="needs the spark extra")

import streamts as st
from streamts.engines import spark_buckets
from streamts.engines.spark_buckets import SETTINGS, Buckets, call_settings
from streamts.engines.spark_results import Results
from streamts.engines.spark_times import Times

HOUR = 3_600_000_000


def buckets(zone="UTC", **settings):
    panel = st.Panel(st.SeasonalNaive(), "h", **settings)
    times = Times("instant", "instant", None, zone)
    return Buckets(panel, times, Results(panel, times), 4, False, 100)


def apply(work, bucket, state=None, **columns):
    """Return the results and the new state."""
    rows = pd.DataFrame({"key": ["A"], "time": [HOUR], "target": [1.0]} | columns)
    updates = []
    store = types.SimpleNamespace(exists=bool(state), get=state, update=updates.append)
    return list(work.apply((bucket,), [rows], store)), updates[0]


def test_each_batch_calls_the_settings_once():
    batch = pa.record_batch({"bucket": [3, 1], "key": ["A", "B"]})
    table = pa.Table.from_batches(call_settings([batch[:0], batch, batch]))
    assert table["bucket"].to_pylist() == [3, 1, SETTINGS, 3, 1]


@pytest.mark.parametrize(
    ("changed", "cause"),
    [({"horizon": 5}, "horizon=1, not 5"), ({"zone": "Asia/Tokyo"}, "timeZone='UTC', not")],
)
def test_the_settings_refuse_a_change(changed, cause):
    results, state = apply(buckets(), SETTINGS)
    assert results == apply(buckets(), SETTINGS, state)[0] == []
    with pytest.raises(st.StateError, match=f"checkpoint was made with .*{cause}"):
        apply(buckets(**changed), SETTINGS, state)


def test_alerts_can_be_turned_on():
    (results,), _ = apply(buckets(alerts=True), 0, apply(buckets(), 0)[1], time=[2 * HOUR])
    assert results[["expected", "alert"]].values.tolist() == [[1.0, False]]


def test_the_settings_that_an_earlier_release_stored_open():
    """That bucket is a panel with no keys."""
    state = 4, (Path(__file__).parent / "stored/settings-0.2.0.state").read_bytes()
    assert apply(buckets(aggregate="sum"), SETTINGS, state)[0] == []


@pytest.mark.parametrize("zone", ["Z", "GMT+08:00", "-05:30", "UT", "America/Los_Angeles"])
def test_ticks_alone_close_steps(zone):
    work = buckets(zone, aggregate="sum")
    tick = {"key": [None], "time": [2 * HOUR], "tick": [True]}
    assert apply(work, 0, **tick)[0] == []
    (closed,), _ = apply(work, 0, apply(work, 0, tick=[False])[1], **tick)
    assert closed[["key", "status", "a1_0"]].values.tolist() == [["A", "ok", 1.0]]


def test_too_much_state_in_one_partition_is_named(monkeypatch):
    work = buckets()
    monkeypatch.setattr(spark_buckets, "MAX_BATCH_BYTES", 2.5 * len(apply(work, 0)[1][1]))
    apply(work, 1)
    with pytest.raises(ValueError, match=r"spark\.sql\.shuffle\.partitions"):
        apply(work, 2)
