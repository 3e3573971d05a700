"""Forecasting in Spark, for streams and backfills, with state in Spark's store.

Spark's cost for each group far outweighs a model's for each event. So keys are hashed into
buckets, and each bucket is one Panel that takes a whole micro-batch in one call.
"""

from __future__ import annotations

import contextlib
import io

try:
    import pandas as pd
    from pyspark.sql import Column, DataFrame, SparkSession, types
    from pyspark.sql import functions as F
    from pyspark.sql.streaming.state import GroupStateTimeout
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        'This needs Spark. In the streamts folder, run: pip install ".[spark]"', name=error.name
    ) from error

from streamts.base.checks import check_count
from streamts.engines.panels import shared_field, snapshot
from streamts.engines.spark_buckets import STATE, Buckets, call_settings
from streamts.engines.spark_results import Results, column, key_columns, pack
from streamts.engines.spark_times import Times
from streamts.keyed import Panel
from streamts.keyed.naming import parts_of
from streamts.state import dumps

__all__ = ["forecast"]

MAX_BUCKETS = 1_000_000


def forecast(
    events: DataFrame,
    panel: Panel,
    *,
    xs: str | None = None,
    advance: str | None = None,
    buckets: int = 32,
    allow_pickle: bool = False,
) -> DataFrame:
    """Return a row for each of `events`, with the fields of `panel.process` as its columns.

    A streaming DataFrame gives a stream, to be written in append mode. A batch DataFrame gives
    a batch. Within a batch or micro-batch, each key's events are taken in time order.

    Parameters
    ----------
    events
        Has the panel's key, time, target and feature columns.
    panel
        Gives the model and the settings. With a new checkpoint, or in a batch, its keys carry on
        from what it has learned. It is left as it is.
    xs
        The column that holds the features of each step ahead, as an array of structs.
    advance
        A column that is true in a row that only tells the time. After the events of its batch, such
        a row closes every key's steps before its time, and gives the results of `panel.advance`.
    buckets
        How many groups the keys are hashed into, which limits how many cores can work at once.
        It cannot change for the life of a checkpoint.
    allow_pickle
        Whether a model from outside streamts may be stored, which takes pickle.
    """
    panel = snapshot(panel)
    buckets = check_count("buckets", buckets, 1, MAX_BUCKETS)
    _check_columns(events, panel, xs, advance)
    times = Times.of(events, panel)
    rows = _encode(events, panel, times, buckets, xs, advance)
    results = Results(panel, times)
    rows_per_batch = events.sparkSession.conf.get("spark.sql.execution.arrow.maxRecordsPerBatch")
    template = panel.clone({"keep": ()})  # those columns travel packed into one
    work = Buckets(template, times, results, buckets, allow_pickle, int(rows_per_batch or 0))
    if len(panel):
        shares = _share_out(events.sparkSession, panel, template, buckets, allow_pickle)
        work.history = events.sparkSession.sparkContext.broadcast(shares)
    if events.isStreaming:
        dumps(template, allow_pickle=allow_pickle)  # refuses now what could not be stored later
        grouped = rows.mapInArrow(call_settings, rows.schema).groupBy("bucket")
        if _is_aggregated(events):
            rows = grouped.transformWithStateInPandas(work, results.schema, "append", "none")
        else:
            rows = grouped.applyInPandasWithState(
                work.apply, results.schema, STATE, "append", GroupStateTimeout.NoTimeout
            )
    else:
        grouped = rows.groupBy("bucket")
        rows = grouped.applyInPandas(
            lambda key, rows: work.process(work.begin(key[0]), rows), results.schema
        )
    return rows.select(results.columns(events.schema))


def _bucket_of(panel: Panel, parts: list[Column], buckets: int) -> Column:
    if (field := shared_field(panel)) is not None:
        parts = [parts[panel.key_fields.index(field)]]
    return F.pmod(F.xxhash64(*parts), F.lit(buckets))


def _share_out(
    spark: SparkSession, panel: Panel, template: Panel, buckets: int, allow_pickle: bool
) -> dict[int, bytes]:
    """The stored Panel that each bucket begins with. Executors know every key as text."""
    keys = {tuple(map(str, parts_of(key))): key for key in panel}
    if len(keys) < len(panel):
        raise ValueError("panel has the same key as a number and as text. Forget one of them.")
    names = [*key_columns(panel)]
    table = spark.createDataFrame(pd.DataFrame([*keys]), ", ".join(f"{x} string" for x in names))
    bucket_of = _bucket_of(panel, [*map(F.col, names)], buckets)
    groups = table.groupBy(bucket_of).agg(F.collect_list(F.array(*names)))
    shares = {}
    for bucket, members in groups.collect():
        share = template.clone()
        for parts in map(tuple, members):
            data = panel.dump_key(keys[parts], allow_pickle=True)
            share.load_key(
                parts[0] if isinstance(panel.key, str) else parts, data, allow_pickle=True
            )
        share._stores_live = True
        shares[bucket] = dumps(share, allow_pickle=allow_pickle)
    return shares


def _encode(
    events: DataFrame, panel: Panel, times: Times, buckets: int, xs: str | None, advance: str | None
) -> DataFrame:
    """The rows that executors get. A tick goes to every bucket."""
    # As text, since pandas would round large numbers beside a null.
    parts = {alias: column(name).cast("string") for alias, name in key_columns(panel).items()}
    bucket = _bucket_of(panel, [*parts.values()], buckets)
    target = F.lit(None) if panel.aggregate == "count" else column(panel.target)
    columns = parts | {
        "time": times.encode(column(panel.time)),
        "target": target.cast("double"),
    }
    columns |= {f"x{i}": column(name) for i, name in enumerate(panel.features)}
    if xs is not None:
        columns["xs"] = column(xs)
    if panel.keep:
        columns["kept"] = pack(events.schema, panel.keep)
    if advance is not None:
        tick = columns["tick"] = column(advance).eqNullSafe(True)
        every = F.sequence(F.lit(0), F.lit(buckets - 1))
        bucket = F.explode(F.when(tick, every).otherwise(F.array(bucket)))
    return events.select([c.alias(name) for name, c in ({"bucket": bucket} | columns).items()])


def _is_aggregated(events: DataFrame) -> bool:
    """Whether the stream is Spark's own aggregation, which only its newer operator takes."""
    with contextlib.redirect_stdout(io.StringIO()) as plan:
        events.explain()
    return "StateStoreSave" in plan.getvalue()


def _check_columns(events: DataFrame, panel: Panel, xs: str | None, advance: str | None) -> None:
    target = None if panel.aggregate == "count" else panel.target
    needed = [*panel.key_fields, panel.time, target, *panel.features, *panel.keep, xs, advance]
    if absent := [name for name in needed if name is not None and name not in events.columns]:
        raise ValueError(
            f"events has no column {', '.join(map(repr, absent))}. "
            f"Its columns are {', '.join(map(repr, events.columns))}."
        )
    for name, kinds, what in [
        *(
            (x, (types.StringType, types.IntegralType), "text or whole numbers")
            for x in panel.key_fields
        ),
        (target, (types.NumericType, types.BooleanType), "numbers"),
        (xs, (types.ArrayType,), "arrays of structs"),
        (advance, (types.BooleanType,), "booleans"),
    ]:
        if name is not None and not isinstance(kind := events.schema[name].dataType, kinds):
            raise TypeError(f"Column {name!r} must hold {what}, but is {kind.simpleString()}.")
