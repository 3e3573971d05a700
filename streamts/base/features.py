"""Named features as rows of numbers. NaN is an unknown value; dates and times are ignored."""

from __future__ import annotations

import contextlib
import contextvars
import datetime as dt
import functools
import math
import operator
import reprlib
import struct
import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from streamts.base.checks import LARGEST, check_number, check_numbers
from streamts.kernels.runtime.layout import Matrix, Vector

MAX_FEATURES = 1_000
_TIMES = (dt.date, dt.time, dt.timedelta, np.datetime64, np.timedelta64)
_unasked = contextvars.ContextVar("unasked", default=False)

Names = tuple[Hashable, ...]


@contextlib.contextmanager
def unasked() -> Iterator[None]:
    """For forecasts that a model makes in order to learn. They warn of no absent feature."""
    token = _unasked.set(True)
    try:
        yield
    finally:
        _unasked.reset(token)


class Features:
    """The features that a model knows, in the order in which it first met them.

    Reading changes nothing: it reports new names, and the model then grows to take them.
    """

    def __init__(self, names: Iterable[Hashable] = ()) -> None:
        self.names: Names = tuple(names)
        if len(self.names) > MAX_FEATURES:
            raise ValueError(
                f"A model takes at most {MAX_FEATURES:,} features, and "
                f"{self.names[MAX_FEATURES]!r} is one more. Select or hash them first."
            )
        self.positions = {name: i for i, name in enumerate(self.names)}
        self.unknown = np.full(len(self.names), np.nan)
        self.row: Any = np.empty(len(self.names))
        self.source: Any = None  # the dict that `row` was last read from, by any thread
        self._pack = struct.Struct(f"{len(self.names)}d").pack_into
        self._fill = functools.partial(self._pack, self.row.data, 0)  # quicker than with the array
        self._values = _getter(self.names)
        self._warned: set[Hashable] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return Features, (self.names,)

    def read_usual(self, x: Any, row: Any = None) -> Vector | None:
        """The row for a dict of exactly the known names, all numbers; otherwise None.

        Unless `row` is given, the next call overwrites the result. So predictions, which threads
        may make at once, give their own.
        """
        try:
            if type(x) is dict and len(x) == len(self.names):
                values = self._values(x)
                if math.hypot(*values) <= LARGEST:  # one call checks every type and range
                    if row is not None:
                        self._pack(row, 0, *values)
                        return row
                    self.source = x
                    self._fill(*values)
                    return self.row
        except (KeyError, TypeError, OverflowError):
            pass
        return None

    def read(self, x: Any) -> tuple[Vector, Names]:
        """Return the row for any dict, with the values of new names at its end, and those names."""
        if type(x) is not dict and not isinstance(x, Mapping):
            raise TypeError(f"x must be a dict of features, but is {reprlib.repr(x)}.")
        row, new = [math.nan] * len(self.names), []
        for name, value in x.items():
            if type(value) is not float or not -LARGEST <= value <= LARGEST:
                if is_time(value):
                    continue
                value = check_number(f"Feature {name!r}", value)
            if (position := self.positions.get(name)) is not None:
                row[position] = value
            else:
                row.append(value)
                new.append(name)
        return (np.array(row) if row else self.unknown), tuple(new)

    def read_known(self, x: Any) -> Vector:
        """The row for a prediction, which has no use for new names."""
        row = self.read_usual(x, np.empty(len(self.names)))
        return self.read(x)[0][: len(self.names)] if row is None else row

    def read_table(self, X: Any) -> tuple[Matrix, Names]:
        """As `read`, for a data frame, a 2-D array or a sequence of dicts."""
        if _holds_dicts(X):
            return self._read_dicts(X)
        columns = _frame_columns(X) if is_frame(X) else self._array_columns(X)
        new = tuple(name for name in columns if name not in self.positions)
        table = np.full((len(X), len(self.names) + len(new)), np.nan)
        for i, name in enumerate(self.names + new):
            if name in columns:
                table[:, i] = columns[name]
        return table, new

    def read_known_table(self, X: Any) -> Matrix:
        """As `read_known`, for many rows."""
        return np.ascontiguousarray(self.read_table(X)[0][:, : len(self.names)])

    def read_future(self, xs: Any, horizon: int, sparse: Callable[[], Any] = bool) -> Matrix:
        """The known features for each step ahead. Warns, once, of each that `xs` lacks.

        `sparse` says, for each feature, whether it may be left out.
        """
        if xs is None:
            self.warn_absent(self.names if horizon else (), sparse)
            return np.full((horizon, len(self.names)), np.nan)
        if type(xs) is list and (table := self._read_usual_dicts(xs)) is not None:
            return table
        table = self.read_known_table(xs)
        if len(self._warned) < len(self.names) and math.isnan(table.sum()):
            if _holds_dicts(xs):
                absent = (n for n in self.names if any(not x or n not in x for x in xs))
                self.warn_absent(absent, sparse)
            elif is_frame(xs):
                self.warn_absent(set(self.names) - set(_frame(xs).columns), sparse)
        return table

    def warn_absent(self, names: Iterable[Hashable], sparse: Callable[[], Any] = bool) -> None:
        absent = [name for name in names if name not in self._warned]
        if not absent or _unasked.get():
            return
        self._warned.update(absent)
        allowed = np.broadcast_to(sparse(), len(self.names))
        if absent := [name for name in absent if not allowed[self.positions[name]]]:
            warnings.warn(
                f"xs lacks {', '.join(map(repr, absent))}, which the model has learned from, so "
                "the forecast takes the usual value. Pass xs with a value for each step ahead, or "
                "future to a Panel's forecast_many.",
                stacklevel=5,
            )

    def _read_usual_dicts(self, xs: list[Any]) -> Matrix | None:
        """As `read_usual`, for a horizon's rows at once."""
        values: list[Any] = []
        read, n = self._values, len(self.names)
        try:
            for x in xs:
                if type(x) is not dict or len(x) != n:
                    return None
                values += read(x)
            if math.hypot(*values) <= LARGEST:
                table = np.empty((len(xs), n))
                struct.pack_into(f"{len(values)}d", table.data, 0, *values)
                return table
        except (KeyError, TypeError, OverflowError):
            pass
        return None

    def _read_dicts(self, xs: Sequence[Any]) -> tuple[Matrix, Names]:
        features, table = self, np.full((len(xs), len(self.names)), np.nan)
        for t, x in enumerate(xs):
            if features.read_usual(x, table[t]) is None:
                row, new = features.read({} if x is None else x)
                if new:
                    features = Features(features.names + new)
                    table = np.pad(table, ((0, 0), (0, len(new))), constant_values=np.nan)
                table[t] = row
        return table, features.names[len(self.names) :]

    def _array_columns(self, X: Any) -> dict[Hashable, Vector]:
        """Columns without names are the known features in order, or else x1, x2 and so on."""
        array = np.asarray(X)
        if array.ndim != 2:
            raise ValueError(
                f"X must be a data frame, a list of dicts or a 2-D array, but has shape "
                f"{array.shape}."
            )
        names = self.names or tuple(f"x{i + 1}" for i in range(array.shape[1]))
        if len(names) != array.shape[1]:
            raise ValueError(
                f"X has {array.shape[1]} unnamed columns, but the model has {len(names)} "
                f"features: {reprlib.repr(names)}. Pass a data frame, so that they match by name."
            )
        return {n: check_numbers(f"Feature {n!r}", array[:, i]) for i, n in enumerate(names)}


def is_time(value: Any) -> bool:
    return isinstance(value, _TIMES) or type(value).__name__ == "Period"  # the last is pandas'


def is_frame(data: Any) -> bool:
    if isinstance(data, np.ndarray | list | tuple) or not hasattr(data, "columns"):
        return False
    import narwhals as nw

    return nw.dependencies.is_into_dataframe(data)


def _frame(X: Any) -> Any:
    import narwhals as nw

    return nw.from_native(X, eager_only=True)


def _frame_columns(X: Any) -> dict[Hashable, Vector]:
    columns = {}
    for series in _frame(X).iter_columns():
        if series.dtype.is_temporal():
            continue
        values = series.to_numpy()
        if values.dtype.kind == "O" and any(is_time(value) for value in values):
            values = [None if is_time(value) else value for value in values]
            if np.isnan(check_numbers(f"Feature {series.name!r}", values)).all():
                continue
        columns[series.name] = check_numbers(f"Feature {series.name!r}", values)
    return columns


def rows_as_dicts(X: Any, names: Names = ()) -> Sequence[Any]:
    """Any table as one dict a row, for models that read dicts themselves."""
    if _holds_dicts(X):
        return X
    if is_frame(X):
        return _frame(X).rows(named=True)
    columns = Features(names)._array_columns(X)
    return [dict(zip(columns, row, strict=True)) for row in np.asarray(X, float).tolist()]


def _holds_dicts(X: Any) -> bool:
    return isinstance(X, Sequence) and (not X or X[0] is None or isinstance(X[0], Mapping))


def _getter(names: Names) -> Callable[[Any], tuple[Any, ...]]:
    if len(names) > 1:
        return operator.itemgetter(*names)
    return (lambda x: (x[names[0]],)) if names else (lambda x: ())
