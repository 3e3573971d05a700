"""What a Spark executor does with a bucket of keys, and with its stored state."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd
import pyarrow as pa
from pyspark.sql.streaming import StatefulProcessor

from streamts.engines.panels import confined
from streamts.engines.spark_results import Results, key_columns
from streamts.engines.spark_times import Times
from streamts.keyed import Panel
from streamts.keyed.frames import REFUSALS
from streamts.state import StateError, dumps, loads
from streamts.state.settings import check_same

STATE = "buckets int, panel binary"
SETTINGS = -1  # the bucket that has no keys, and keeps the settings of the checkpoint
MAX_BATCH_BYTES = 2**31 - 2**20  # Arrow's limit
_ROWS_AT_ONCE = 10_000  # Spark sends each frame whole


def call_settings(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Add a row for the bucket `SETTINGS`, so that every micro-batch meets what it stored."""
    called = False
    for batch in batches:
        yield batch
        if batch.num_rows and not called:
            bucket, called = batch.schema.field(0), True
            yield batch.slice(0, 1).set_column(0, bucket, pa.array([SETTINGS], bucket.type))


@dataclasses.dataclass
class Buckets(StatefulProcessor):
    """Each task has its own copy."""

    template: Panel
    times: Times
    results: Results
    buckets: int
    allow_pickle: bool
    rows_per_batch: int
    history: Any = None  # a broadcast of the stored Panels that buckets begin with
    _unsent: tuple[int, int] = (0, 0)  # rows of results and bytes of state

    def begin(self, bucket: int) -> Panel:
        data = self.history.value.get(bucket) if self.history else None
        return loads(data, allow_pickle=self.allow_pickle) if data else self.template.clone()

    def process(self, panel: Panel, rows: pd.DataFrame) -> pd.DataFrame:
        """Take the events among `rows`, and then the ticks."""
        ticks, panel = [], confined(panel)
        if "tick" in rows and (is_tick := rows["tick"]).any():
            ticks, rows = self.times.distinct(rows["time"][is_tick]), rows[~is_tick]
            rows = rows.reset_index(drop=True)
        events = {name: rows[f"x{i}"] for i, name in enumerate(panel.features)} | {
            **{name: rows[alias].to_numpy() for alias, name in key_columns(panel).items()},
            panel.time: self.times.read(rows["time"]),
            panel.target: rows["target"].to_numpy(),
        }
        xs = [None if x is None else list(x) for x in rows["xs"]] if "xs" in rows else None
        frames = [self.results.frame(events, panel.process_many(events, xs), rows.get("kept"))]
        for time in ticks:
            with contextlib.suppress(*REFUSALS):  # a time out of range must not stop the query
                moved = panel.advance_many(time)
                frames.append(self.results.frame(moved, moved, None))
        frames = [frame for frame in frames if len(frame)] or frames[:1]
        return frames[0] if len(frames) == 1 else pd.concat(frames, ignore_index=True)

    def _update(
        self, bucket: int, chunks: Iterable[pd.DataFrame], stored: tuple[int, bytes] | None
    ) -> tuple[list[pd.DataFrame], bytes]:
        # Rows come in no order, so all of them are needed before any can be learned.
        rows = pd.concat(chunks, ignore_index=True)
        panel = self.begin(bucket) if stored is None else self._restore(*stored)
        if bucket == SETTINGS:
            zone = {"spark.sql.session.timeZone": self.times.session_zone}
            self._check(zone, panel.bookmark or zone)
            panel.bookmark, frame = zone, rows[:0]
        else:
            frame = self.process(panel, rows)
        frames = [frame.iloc[i : i + _ROWS_AT_ONCE] for i in range(0, len(frame), _ROWS_AT_ONCE)]
        panel._stores_live = True  # or every micro-batch would learn each journal again
        return frames, dumps(panel, allow_pickle=self.allow_pickle)

    def _restore(self, buckets: int, data: bytes) -> Panel:
        panel = loads(bytes(data), allow_pickle=self.allow_pickle)
        try:
            check_same({"alerts": self.template.alerts}, panel.settings)
        except StateError:
            panel.alerts = self.template.alerts
        self._check(
            self.template.settings | {"buckets": self.buckets},
            panel.settings | {"buckets": buckets},
        )
        return panel

    def _check(self, ours: dict[str, Any], stored: dict[str, Any]) -> None:
        try:
            check_same(ours, stored)
        except StateError as error:
            cause = str(error).replace("The state was stored", "The checkpoint was made")
            raise StateError(
                f"{cause} Go back to that, or start with a new checkpoint location."
            ) from None

    # For applyInPandasWithState, which works with every store

    def apply(self, key: Any, chunks: Iterable[pd.DataFrame], state: Any) -> Iterator[pd.DataFrame]:
        frames, data = self._update(key[0], chunks, state.get if state.exists else None)
        self._check_size(sum(map(len, frames)), len(data))
        state.update((self.buckets, data))
        yield from frames

    def _check_size(self, n_rows: int, n_bytes: int) -> None:
        """Spark gathers the states of a task into one Arrow batch, until it has rows enough."""
        rows, size = self._unsent
        rows, size = (0, 0) if rows + n_rows > self.rows_per_batch else (rows + n_rows, size)
        self._unsent = rows, size + n_bytes
        if size + n_bytes > MAX_BATCH_BYTES:
            raise ValueError(
                "The buckets of one shuffle partition hold over 2 GB of models, which is more than "
                "Spark can move. Start a new checkpoint with higher spark.sql.shuffle.partitions, "
                "and at least as many buckets."
            )

    # For transformWithStateInPandas, which may follow an aggregation

    def init(self, handle: Any) -> None:
        self._state = handle.getValueState("bucket", STATE)

    def handleInputRows(self, key: Any, rows: Any, timerValues: Any) -> Iterator[pd.DataFrame]:
        frames, data = self._update(key[0], rows, self._state.get())
        self._state.update((self.buckets, data))
        yield from frames

    def close(self) -> None:
        pass
