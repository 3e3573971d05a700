"""Events a second in Spark and Quix, beside a pickled River model per key in the same store.

Both sides learn each event, forecast 12 steps and write the result. Only streamts also places
events on the time grid and writes the forecasts' timestamps.
"""

from __future__ import annotations

import pickle
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd
from pyspark.sql import functions as F
from pyspark.sql.streaming import StatefulProcessor
from river import time_series

import streamts as st
from benchmarks.harness import Row
from streamts.engines import quix, spark
from tests.engines import cluster, kafka
from tests.engines.common import has_java, make_events

ORDERS, HORIZON = (2, 1, 1), 12
QUIX_KEYS, QUIX_STEPS = 1_000, 40
SPARK_SHAPES = [(5_000, 1), (2_000, 50), (1_000, 1)]  # keys, and steps in each micro-batch
SPARK_WARM_UP, SPARK_TIMED = 1, 3  # micro-batches


def panel() -> st.Panel:
    return st.Panel(st.SNARIMAX(*ORDERS), "h", HORIZON)


def river_model(stored: bytes | None) -> Any:
    return pickle.loads(stored) if stored else time_series.SNARIMAX(*ORDERS)


def rates(measure: str, ours: float, peer: float) -> Row:
    ratio = ours / peer
    return Row(measure, f"{ours:,.0f}/s", f"{peer:,.0f}/s", f"{ratio:.1f}x", "≥ 4x", ratio >= 4)


def river_step(event: dict[str, Any], state: Any) -> dict[str, Any]:
    model = river_model(state.get_bytes("model"))
    model.learn_one(event["y"])
    state.set_bytes("model", pickle.dumps(model))
    return {"unique_id": event["unique_id"], "ds": event["ds"], "forecast": model.forecast(HORIZON)}


def quix_rate(add: Callable[[Any], Any], events: list[dict[str, Any]]) -> float:
    """Events a second after the first tenth, from one topic to another."""
    broker, times = kafka.Cluster(), []
    broker.send("events", events)
    clock = {"on_message_processed": lambda *_: times.append(time.perf_counter())}
    with (
        tempfile.TemporaryDirectory() as folder,
        kafka.application(broker.address, folder, **clock) as app,
    ):
        add(app.dataframe(app.topic("events"))).to_topic(app.topic("forecasts"))
        app.run(count=len(events), collect=False)
    timed = times[len(times) // 10 :]
    return (len(timed) - 1) / (timed[-1] - timed[0])


def quix_rows() -> Iterator[Row]:
    events = make_events(QUIX_KEYS, QUIX_STEPS)
    ours = quix_rate(lambda sdf: quix.forecast(sdf, panel()), events)
    peer = quix_rate(lambda sdf: sdf.apply(river_step, stateful=True), events)
    yield rates(f"Quix, {QUIX_KEYS:,} keys", ours, peer)
    alone = quix_rate(lambda sdf: sdf, events)
    yield Row("Quix copying events, with no model and no state", "", f"{alone:,.0f}/s", "")


class RiverPerKey(StatefulProcessor):
    def init(self, handle: Any) -> None:
        self.state = handle.getValueState("model", "model binary")

    def handleInputRows(self, key: Any, rows: Any, timerValues: Any) -> Iterator[pd.DataFrame]:
        stored = self.state.get()
        model, forecasts = river_model(stored and stored[0]), []
        events = pd.concat(rows).sort_values("ds")
        for y in events["y"].tolist():
            model.learn_one(y)
            forecasts.append(model.forecast(HORIZON))
        self.state.update((pickle.dumps(model),))
        yield pd.DataFrame({"unique_id": key[0], "ds": events["ds"], "forecast": forecasts})


def river_in_spark(events: Any) -> Any:
    schema = "unique_id string, ds timestamp, forecast array<double>"
    grouped = events.groupBy("unique_id")
    return grouped.transformWithStateInPandas(RiverPerKey(), schema, "append", "none")


def no_model_in_spark(events: Any) -> Any:
    """What Spark costs by itself: events pass through a stateful function, and gain two arrays."""

    def copy(key: Any, chunks: Any, state: Any) -> Iterator[pd.DataFrame]:
        state.update((0,))
        yield from chunks

    bucket = F.pmod(F.xxhash64("unique_id"), F.lit(32))
    rows = events.select(bucket.alias("bucket"), "unique_id", F.unix_micros("ds").alias("ds"), "y")
    rows = rows.groupBy("bucket").applyInPandasWithState(
        copy, rows.schema, "n int", "append", "NoTimeout"
    )
    times = [F.timestamp_micros(F.col("ds") + step * 3_600_000_000) for step in range(HORIZON + 1)]
    forecasts = F.array([F.col("y") + step for step in range(HORIZON)])
    return rows.select(
        "unique_id", times[0].alias("ds"), F.array(times[1:]).alias("ahead"), forecasts.alias("y")
    )


def spark_rate(session: Any, add: Callable[[Any], Any], batches: list[pd.DataFrame]) -> float:
    """Events a second in the median micro-batch, from Parquet files to Parquet files."""
    with tempfile.TemporaryDirectory() as folder:
        (source := Path(folder, "events")).mkdir()
        events = session.readStream.schema("unique_id string, ds timestamp, y double")
        writer = add(events.parquet(str(source))).writeStream
        query = writer.start(f"{folder}/forecasts", checkpointLocation=f"{folder}/checkpoint")
        for i, batch in enumerate(batches):
            batch.to_parquet(draft := Path(folder, "draft"), coerce_timestamps="us", index=False)
            draft.rename(source / f"{i}.parquet")
            query.processAllAvailable()
        query.stop()
        done = [p.processedRowsPerSecond for p in query.recentProgress if p.numInputRows]
    return statistics.median(done[SPARK_WARM_UP:])


def ours_in_spark(events: Any) -> Any:
    return spark.forecast(events, panel())


def micro_batches(n_keys: int, n_steps: int) -> list[pd.DataFrame]:
    events = pd.DataFrame(make_events(n_keys, n_steps * (SPARK_WARM_UP + SPARK_TIMED)))
    events["ds"] = pd.to_datetime(events["ds"], utc=True)
    return [batch for _, batch in events.groupby(events["ds"].factorize()[0] // n_steps)]


def spark_rows() -> Iterator[Row]:
    jobs = river_in_spark, ours_in_spark, no_model_in_spark
    with tempfile.TemporaryDirectory() as folder, cluster.session(folder) as session:
        session.conf.set(cluster.STORE, cluster.ROCKSDB)
        for job in jobs:  # Java compiles as it goes
            spark_rate(session, job, micro_batches(100, 10))
        for n_keys, n_steps in SPARK_SHAPES:
            batches = micro_batches(n_keys, n_steps)
            peer, ours, alone = (spark_rate(session, job, batches) for job in jobs)
            yield rates(f"Spark, {n_keys:,} keys, {n_steps} of each per micro-batch", ours, peer)
            share = f"{ours / alone:.0%} of our time; {alone / peer:.1f}x River's rate"
            yield Row("Spark's own cost there, with no model", "", f"{alone:,.0f}/s", share)


def run() -> Iterator[Row]:
    yield from quix_rows()
    if has_java():
        yield from spark_rows()
    else:
        yield Row("Spark", "", "", "skipped: no Java")
