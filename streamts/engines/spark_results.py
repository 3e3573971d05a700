"""A Panel's results on their way from Python to Spark.

PySpark converts arrays one item at a time, which takes longer than the models do. So each step
ahead travels as a column of its own, and Spark gathers the arrays. Only a horizon that would need
too many columns travels as arrays. It also boxes each whole number in a stream, so the times ahead
travel as floats, which count from the event's own step.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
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


def key_columns(panel: Panel) -> dict[str, str]:
    """The name under which each field of the key travels, and its own."""
    return {f"key{i or ''}": name for i, name in enumerate(panel.key_fields)}


def pack(given: types.StructType, names: Sequence[str]) -> Column:
    """Columns of any type as one of text, which pandas cannot alter."""
    kept = [
        _recode(column(name), given[name].dataType, F.map_entries).alias(name) for name in names
    ]
    return F.to_json(F.struct(*kept), _JSON)


def _packed_type(kind: types.DataType) -> Any:
    """JSON's keys are only text, so a map travels as an array of its entries."""
    if isinstance(kind, types.MapType):
        kind = types.ArrayType(_entry_type(kind))
    if isinstance(kind, types.ArrayType):
        return types.ArrayType(_packed_type(kind.elementType))
    if isinstance(kind, types.StructType):
        return types.StructType([types.StructField(f.name, _packed_type(f.dataType)) for f in kind])
    return kind


def _entry_type(kind: types.MapType) -> types.StructType:
    return types.StructType().add("key", kind.keyType).add("value", kind.valueType)


def _recode(value: Column, kind: types.DataType, change: Callable[[Column], Column]) -> Column:
    """`change` is `map_entries` or its inverse, for each place where `kind` has a map."""
    if "map<" not in kind.simpleString():
        return value
    if isinstance(kind, types.MapType):
        entries = types.ArrayType(_entry_type(kind))
        if change is F.map_entries:
            return _recode(change(value), entries, change)
        return change(_recode(value, entries, change))
    if isinstance(kind, types.ArrayType):
        return F.transform(value, lambda item: _recode(item, kind.elementType, change))
    if isinstance(kind, types.StructType):
        fields = [_recode(value[f.name], f.dataType, change).alias(f.name) for f in kind]
        return F.when(value.isNotNull(), F.struct(*fields))
    return value


def _text(values: Any) -> pd.Series:
    """Without its type, pandas would search the column for dates."""
    return pd.Series(values, dtype=object, copy=False)


class Results:
    def __init__(self, panel: Panel, times: Times) -> None:
        self._key, self._time, self._times = key_columns(panel), panel.time, times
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
        fields = [*(f"{x} string" for x in self._key), "time long", "status string", "error string"]
        kind = "double" if self._flat else "array<double>"
        fields += [f"{part} {kind}" for parts in self._parts.values() for part in parts]
        fields += [f"`{name}` {_TYPES[kind]}" for name, kind in self._scalars.items()]
        return ", ".join(fields + ["kept string"] * bool(self._keep))

    def frame(self, keys: Any, results: dict[str, Any], kept: pd.Series | None) -> pd.DataFrame:
        """In Python: lay out what `process_many` returned. NaN arrives as null."""
        invalid = results["status"] == "invalid"
        times = np.where(invalid, 0, results[self._time].view(np.int64))
        results[self._ahead] = (results[self._ahead].view(np.int64) - times[:, None]).astype(float)
        results[self._ahead][invalid] = 0
        columns = {alias: _text(keys[name]) for alias, name in self._key.items()} | {"time": times}
        columns |= {name: _text(results[name]) for name in ("status", "error")}
        for name, parts in self._parts.items():
            values = results[name].T if self._flat else [results[name].tolist()]
            columns.update(zip(parts, values, strict=True))
        columns |= {name: results[name] for name in self._scalars}
        return pd.DataFrame(columns | ({"kept": kept} if self._keep else {}), copy=False)

    def columns(self, given: types.StructType) -> list[Column]:
        """In Spark: the columns that the caller gets."""
        valid = F.col("status") != "invalid"
        fields = types.StructType([given[name] for name in self._keep])
        kept = F.from_json("kept", _packed_type(fields), _JSON)
        return [
            *(F.col(x).cast(given[name].dataType).alias(name) for x, name in self._key.items()),
            F.when(valid, self._times.decode(F.col("time"))).alias(self._time),
            F.col("status"),
            *(F.when(valid, self._array(n)).otherwise(F.array()).alias(n) for n in self._parts),
            *map(F.col, self._scalars),
            *(_recode(kept[f.name], f.dataType, F.map_from_entries).alias(f.name) for f in fields),
            F.col("error"),
        ]

    def _array(self, name: str) -> Column:
        parts = [F.col(part) for part in self._parts[name]]
        if name != self._ahead:
            return F.array(parts) if self._flat else parts[0]

        def decode(span: Column) -> Column:
            return self._times.decode(F.col("time") + span.cast("long"))

        return F.array(*map(decode, parts)) if self._flat else F.transform(parts[0], decode)
