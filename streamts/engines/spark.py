"""Forecasting in Spark, for streams and backfills, with state in Spark's store.

Spark's cost for each group far outweighs a model's for each event. So keys are hashed into
buckets, and each bucket is one Panel that takes a whole micro-batch in one call.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

try:
    import pandas as pd
    from pyspark.sql import Column, DataFrame, types
    from pyspark.sql import functions as F
    from pyspark.sql.streaming.state import GroupState, GroupStateTimeout
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        'This needs Spark. In the streamts folder, run: pip install ".[spark]"', name=error.name
    ) from error

from streamts.base.checks import check_count
from streamts.engines.spark_results import Results
from streamts.engines.spark_times import Times
from streamts.engines.template import check_template
from streamts.keyed import Panel
from streamts.state import StateError, dumps, loads

__all__ = ["forecast"]

MAX_BUCKETS = 1_000_000
_ROWS_AT_ONCE = 10_000  # Spark sends each frame whole, and Arrow limits a batch to 2 GB


def forecast(
    events: DataFrame,
    panel: Panel,
    *,
    xs: str | None = None,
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
        An empty Panel, which gives the model and the settings. It is left as it is.
    xs
        The column that holds the features of each step ahead, as an array of structs.
    buckets
        How many groups the keys are hashed into, which limits how many cores can work at once.
        It cannot change for the life of a checkpoint.
    allow_pickle
        Whether a model from outside streamts may be stored, which takes pickle.
    """
    panel = check_template(panel)
    buckets = check_count("buckets", buckets, 1, MAX_BUCKETS)
    _check_columns(events, panel, xs)
    times = Times.of(events, panel)
    key = _column(panel.key).cast("string")  # pandas would round large numbers beside a null
    grouped = events.select(
        F.pmod(F.xxhash64(key), F.lit(buckets)).alias("bucket"),
        key.alias("key"),
        times.encode(_column(panel.time)).alias("time"),
        _column(panel.target).cast("double").alias("target"),
        *(_column(name).alias(f"x{i}") for i, name in enumerate(panel.features)),
        *([] if xs is None else [_column(xs).alias("xs")]),
    ).groupBy("bucket")

    results = Results(panel, times)
    bucket = _Bucket(panel, times, results, buckets, allow_pickle)
    if events.isStreaming:
        dumps(panel, allow_pickle=allow_pickle)  # refuses now what could not be stored later
        rows = grouped.applyInPandasWithState(
            bucket.advance,
            results.schema,
            "buckets int, panel binary",
            "append",
            GroupStateTimeout.NoTimeout,
        )
    else:
        rows = grouped.applyInPandas(
            lambda rows: bucket.process(panel.clone(), rows), results.schema
        )
    return rows.select(results.columns(events.schema[panel.key].dataType))


def _column(name: str) -> Column:
    """The column of exactly this name. Spark would read a dot in it as a field of a struct."""
    return F.col("`" + name.replace("`", "``") + "`")


def _check_columns(events: DataFrame, panel: Panel, xs: str | None) -> None:
    needed = [panel.key, panel.time, panel.target, *panel.features, *([] if xs is None else [xs])]
    if absent := [name for name in needed if name not in events.columns]:
        raise ValueError(
            f"events has no column {', '.join(map(repr, absent))}. "
            f"Its columns are {', '.join(map(repr, events.columns))}."
        )
    for name, kinds, what in [
        (panel.key, (types.StringType, types.IntegralType), "text or whole numbers"),
        (panel.target, (types.NumericType, types.BooleanType), "numbers"),
        (xs, (types.ArrayType,), "arrays of structs"),
    ]:
        if name is not None and not isinstance(kind := events.schema[name].dataType, kinds):
            raise TypeError(f"Column {name!r} must hold {what}, but is {kind.simpleString()}.")


@dataclasses.dataclass(frozen=True)
class _Bucket:
    """What an executor does with the rows of one bucket."""

    template: Panel
    times: Times
    results: Results
    buckets: int
    allow_pickle: bool

    def advance(
        self, _: Any, chunks: Iterable[pd.DataFrame], state: GroupState
    ) -> Iterator[pd.DataFrame]:
        panel = self._restore(*state.get) if state.exists else self.template.clone()
        # Rows come in no order, so all of them are needed before any can be learned.
        frame = self.process(panel, pd.concat(chunks, ignore_index=True))
        state.update((self.buckets, dumps(panel, allow_pickle=self.allow_pickle)))
        for start in range(0, len(frame), _ROWS_AT_ONCE):
            yield frame.iloc[start : start + _ROWS_AT_ONCE]

    def _restore(self, buckets: int, data: bytes) -> Panel:
        panel = loads(bytes(data), allow_pickle=self.allow_pickle)
        self.template.check_fits(panel)  # which knows how to compare models
        stored = panel.settings | {"buckets": buckets}
        for name, value in (self.template.settings | {"buckets": self.buckets}).items():
            if name != "model" and stored[name] != value:
                raise StateError(
                    f"The checkpoint was made with {name}={stored[name]!r}, not {value!r}. "
                    "Go back to that, or start with a new checkpoint location."
                )
        return panel

    def process(self, panel: Panel, rows: pd.DataFrame) -> pd.DataFrame:
        events = {name: rows[f"x{i}"] for i, name in enumerate(panel.features)} | {
            panel.key: rows["key"],
            panel.time: self.times.read(rows["time"]),
            panel.target: rows["target"],
        }
        xs = [None if x is None else list(x) for x in rows["xs"]] if "xs" in rows else None
        return self.results.frame(rows["key"], panel.process_many(events, xs))
