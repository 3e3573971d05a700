"""Long frames: pandas, Polars, Arrow, or a dict of NumPy columns."""

from __future__ import annotations

import dataclasses
import importlib.util
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import narwhals as nw
import numpy as np

from streamts.base.checks import LARGEST, check_number
from streamts.base.features import is_frame, is_time
from streamts.kernels.runtime.layout import Ints, Vector
from streamts.keyed.distinct import as_list, factorize
from streamts.keyed.naming import Name, are_plain, check_key
from streamts.timegrid.clock import Clock
from streamts.timegrid.zones import Zone, is_zone, offset_text

BACKENDS = ("pandas", "polars", "pyarrow")
REFUSALS = (ValueError, TypeError, OverflowError)


@dataclasses.dataclass
class Kind:
    """What results should be like, to go with a caller's frames."""

    backend: str = "numpy"
    time_unit: str = "us"


class Instants(np.ndarray):
    """A view that marks datetime64 values as UTC, which NumPy has no way to say."""


class Frame:
    """Reads columns. A value that cannot be read marks its row in `faults`, and raises nothing."""

    def __init__(self, frame: Any) -> None:
        self.kind = Kind()
        self.columns: dict[Any, Any]
        if isinstance(frame, Mapping):
            self.columns = {name: _array(values) for name, values in frame.items()}
        elif is_frame(frame):
            table = nw.from_native(frame, eager_only=True)
            self.columns = {name: table.get_column(name) for name in table.columns}
            self.kind.backend = table.implementation.value
        else:
            raise TypeError(
                "Pass a pandas, Polars or Arrow data frame, or a dict of columns, and not a "
                f"{type(frame).__name__}."
            )
        lengths = set(map(len, self.columns.values()))
        if len(lengths) > 1:
            raise ValueError(f"The columns differ in length: {sorted(lengths)}.")
        self.size = max(lengths, default=0)
        self.faults: Any = None  # once there is one: each row's message, or None

    def require(self, names: Sequence[Any]) -> None:
        if absent := [name for name in names if name not in self.columns]:
            raise ValueError(
                f"The frame has no column {', '.join(map(repr, absent))}. "
                f"Its columns are {', '.join(map(repr, list(self.columns)[:20]))}."
            )

    def refuse(self, where: Any, messages: Any) -> None:
        if self.faults is None:
            self.faults = np.full(self.size, None, object)
        self.faults[where] = messages

    def sound(self) -> Any:
        """A mask of the rows without a fault, or None if that is all of them."""
        return None if self.faults is None else np.equal(self.faults, np.array(None))

    def keys(self, name: Name) -> tuple[Ints, list[Any]]:
        """The distinct keys in order of arrival, and each row's place among them."""
        if not isinstance(name, str):
            codes, keys = np.zeros(self.size, np.int64), list[Any]([()])
            for places, parts in map(self.keys, name):
                codes, pairs = factorize(codes * len(parts) + places)
                keys = [(*keys[pair // len(parts)], parts[pair % len(parts)]) for pair in pairs]
            return codes, keys
        codes, keys = factorize(self.columns[name])
        if are_plain(keys):
            return codes, keys
        return codes, self._read_each(codes, keys, lambda key: check_key(name, key), None)

    def numbers(self, name: Any, label: str, *, ignore_times: bool = False) -> Vector:
        column = self.columns[name]
        values = column if isinstance(column, np.ndarray) else column.to_numpy()
        if values.dtype.kind in "mM" and ignore_times:
            return np.full(self.size, math.nan)

        def read(value: Any) -> float:
            skip = ignore_times and is_time(value)
            return math.nan if skip else check_number(label, value)

        if values.dtype.kind in "fiub":
            vector = np.require(values, np.float64, ["C", "A", "E"])
            if (
                not max(np.fmax.reduce(vector, initial=0), -np.fmin.reduce(vector, initial=0))
                > LARGEST
            ):
                return vector
        return np.array(self._read_each(None, as_list(column), read, math.nan), np.float64)

    def times(self, clock: Clock) -> tuple[Ints, Ints]:
        """Each row's position and style."""
        column = self.columns[clock.name]
        if whole := self._times_at_once(column, clock):
            return np.require(whole[0], np.int64, ["C", "A"]), np.full(self.size, whole[1])
        codes, times = factorize(column)
        read = np.array(self._read_each(codes, times, clock.read, (0, 0)), np.int64).reshape(-1, 2)
        return read[:, 0][codes], read[:, 1][codes]

    def _times_at_once(self, column: Any, clock: Clock) -> tuple[Ints, int] | None:
        """The positions and the one style of a column that needs no look at each value."""
        if not self.size:
            return None
        if isinstance(column, np.ndarray):
            zoned = isinstance(column, Instants)
            return clock.read_column(np.asarray(column), "UTC" if zoned else None)
        zone = None
        if column.dtype == nw.Datetime:
            self.kind.time_unit = column.dtype.time_unit
            if (zone := column.dtype.time_zone) is not None and not is_zone(zone):
                return None  # an offset, which each library spells in its own way
        elif not column.dtype.is_integer():
            return None
        return clock.read_column(column.to_numpy(), zone)

    def dicts(self, names: Sequence[Any]) -> list[dict[Any, Any]]:
        columns = [as_list(self.columns[name]) for name in names]
        if not columns:
            return [{}] * self.size
        return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]

    def _read_each(
        self, codes: Ints | None, values: list[Any], read: Callable[[Any], Any], default: Any
    ) -> list[Any]:
        results, messages = [], np.full(len(values), None, object)
        for i, value in enumerate(values):
            try:
                results.append(read(value))
            except REFUSALS as error:
                results.append(default)
                messages[i] = str(error)
        if (refused := messages.astype(bool)).any():
            where = refused if codes is None else refused[codes]
            self.refuse(where, messages[where if codes is None else codes[where]])
        return results


def _array(values: Any) -> Any:
    if np.ma.isMaskedArray(values):
        values = values.tolist()
    if isinstance(values, np.ndarray) and values.ndim == 1:
        return values
    if nw.dependencies.is_into_series(values):
        return nw.from_native(values, series_only=True)
    return np.fromiter(values, object)


def default_backend() -> str:
    return next((name for name in BACKENDS if importlib.util.find_spec(name)), "numpy")


def _one_type(objects: Any) -> list[Any]:
    """Only pandas can mix text and numbers in a column. For the others, a mixture is all text."""
    values = objects.tolist()
    if len(set(map(type, values)) - {type(None)}) <= 1:
        return values
    return [None if value is None else str(value) for value in values]


def write(columns: dict[str, Any], kind: Kind, time: str = "", zone: Zone = None) -> Any:
    """A frame of NumPy columns. Its `time` column, if any, is in UTC if there is a `zone`."""
    backend, time_unit = kind.backend, kind.time_unit
    if backend == "numpy":
        return columns
    times = columns.get(time, np.empty(0))
    if times.dtype.kind == "M" and (times.dtype != "M8[D]" or backend == "pandas"):
        converted = times.astype(f"M8[{time_unit}]")
        fits = (converted.astype(times.dtype) == times).all()
        columns[time] = converted if fits else times.astype("M8[us]")
    if backend != "pandas":
        columns = {k: _one_type(v) if v.dtype == object else v for k, v in columns.items()}
    frame = nw.from_dict(columns, backend=backend)  # type: ignore[arg-type]
    if isinstance(zone, int):
        known = zone % 3_600 == 0 if backend == "polars" else zone % 60 == 0
        zone = offset_text(zone) if zone and known else "UTC"
    if zone is not None:
        frame = frame.with_columns(
            nw.col(time).dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
        )
    if backend != "pandas":  # where NaN is a value, and not a missing one
        floats = [name for name, dtype in frame.schema.items() if dtype.is_float()]
        frame = frame.with_columns(nw.col(*floats).fill_nan(None))
    return frame.to_native()
