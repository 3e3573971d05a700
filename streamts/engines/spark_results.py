"""A Panel's results on their way from Python to Spark.

PySpark converts arrays one item at a time, which takes longer than the models do. So each step
ahead travels as a column of its own, and Spark gathers the arrays. Only a horizon that would need
too many columns travels as arrays.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from pyspark.sql import Column, types
from pyspark.sql import functions as F

from streamts.engines.spark_times import Times
from streamts.keyed import Panel

MAX_COLUMNS = 200  # Spark plans every micro-batch anew, and is slow to plan for more
_TYPES = {float: "double", bool: "boolean", str: "string"}
_JSON = {  # to the microsecond
    "timestampFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXXXX",
    "timestampNTZFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSS",
}


def column(name: str) -> Column:
    """The column of exactly this name. Spark would read a dot in it as a field of a struct."""
    return F.col("`" + name.replace("`", "``") + "`")


def pack(names: Sequence[str]) -> Column:
    """Columns of any type as one of text, which pandas cannot alter."""
    return F.to_json(F.struct(*map(column, names)), _JSON)


class Results:
    def __init__(self, panel: Panel, times: Times) -> None:
        self._key, self._time, self._times = panel.key, panel.time, times
        self._scalars, self._keep = panel.scalars, panel.keep
        self._ahead = f"forecast_{panel.time}"
        arrays = [self._ahead, *panel.lists]
        self._flat = 0 < len(arrays) * panel.horizon <= MAX_COLUMNS
        self._parts = {
            name: [f"a{i}_{step}" for step in range(panel.horizon if self._flat else 1)]
            for i, name in enumerate(arrays)
        }

    @property
    def schema(self) -> str:
        """Of what `frame` returns."""
        fields = ["key string", "time long", "status string", "error string"]
        for name, parts in self._parts.items():
            kind = "long" if name == self._ahead else "double"
            fields += [f"{part} {kind if self._flat else f'array<{kind}>'}" for part in parts]
        fields += [f"`{name}` {_TYPES[kind]}" for name, kind in self._scalars.items()]
        return ", ".join(fields + ["kept string"] * bool(self._keep))

    def frame(self, keys: Any, results: dict[str, Any], kept: pd.Series | None) -> pd.DataFrame:
        """In Python: lay out what `process_many` returned. NaN arrives as null."""
        invalid = results["status"] == "invalid"
        for name in (self._time, self._ahead):
            results[name] = results[name].view(np.int64)
            results[name][invalid] = 0
        columns = {"key": keys, "time": results[self._time]}
        columns |= {name: results[name] for name in ("status", "error")}
        for name, parts in self._parts.items():
            values = results[name].T if self._flat else [results[name].tolist()]
            columns.update(zip(parts, values, strict=True))
        columns |= {name: results[name] for name in self._scalars}
        return pd.DataFrame(columns | ({"kept": kept} if self._keep else {}))

    def columns(self, given: types.StructType) -> list[Column]:
        """In Spark: the columns that the caller gets."""
        valid = F.col("status") != "invalid"
        kept = types.StructType([given[name] for name in self._keep])
        return [
            F.col("key").cast(given[self._key].dataType).alias(self._key),
            F.when(valid, self._times.decode(F.col("time"))).alias(self._time),
            F.col("status"),
            *(F.when(valid, self._array(n)).otherwise(F.array()).alias(n) for n in self._parts),
            *map(F.col, self._scalars),
            *(F.from_json("kept", kept, _JSON)[name].alias(name) for name in self._keep),
            F.col("error"),
        ]

    def _array(self, name: str) -> Column:
        parts = [F.col(part) for part in self._parts[name]]
        if name != self._ahead:
            return F.array(parts) if self._flat else parts[0]
        decode = self._times.decode
        return F.array(*map(decode, parts)) if self._flat else F.transform(parts[0], decode)
