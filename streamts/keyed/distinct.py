"""The distinct values of a column, so that each key and each time is read only once."""

from __future__ import annotations

from typing import Any

import narwhals as nw
import numpy as np

from streamts.kernels.panel import grouping
from streamts.kernels.runtime.layout import Ints

FIRST_BITS = 16  # a hash table that fits in the processor's cache


def as_list(column: Any) -> list[Any]:
    if not isinstance(column, np.ndarray):
        return column.to_list()
    if column.dtype.kind == "M" and column.dtype != "M8[D]":
        column = column.astype("M8[us]")
    return list(column) if column.dtype.kind == "m" else column.tolist()


def few_distinct(values: Ints) -> tuple[Ints, Ints] | None:
    """Each value's number, and where each number first comes. None if few of them repeat."""
    codes, bits = np.empty(len(values), np.int64), min(FIRST_BITS, len(values).bit_length() + 2)
    while True:
        slots, firsts = np.zeros(1 << bits, np.int64), np.empty(1 << (bits - 2), np.int64)
        if (count := grouping.number_distinct(values, bits, slots, codes, firsts)) >= 0:
            return codes, firsts[:count]
        if 32 * len(firsts) > len(values):
            return None
        bits += 3


def factorize(column: Any) -> tuple[Ints, list[Any]]:
    """Each row's place in a list of the column's values, which are in order of arrival.

    `column` is a NumPy array or a Narwhals series. A value may be listed more than once.
    """
    if isinstance(column, np.ndarray):
        return _by_bits(column) or _by_equality(column)
    native = column.to_native()
    if column.implementation.is_pandas_like():
        if native.dtype == object or getattr(native.dtype, "storage", None) == "python":
            objects = np.asarray(native)
            if found := _by_bits(objects):
                return found
            if column.dtype != nw.String:
                return _by_equality(objects)
        try:
            codes, distinct = native.factorize(use_na_sentinel=False)
        except TypeError:  # a list among text
            return _by_equality(np.asarray(native))
        return codes.astype(np.int64, copy=False), distinct.tolist()
    if column.dtype == nw.Object or column.dtype.is_nested() or not len(column):
        return np.arange(len(column)), column.to_list()
    if column.implementation.is_pyarrow():
        values = native.cast(getattr(native.type, "value_type", native.type))  # of a dictionary
        encoded = values.combine_chunks().dictionary_encode(null_encoding="encode")
        return encoded.indices.to_numpy().astype(np.int64), encoded.dictionary.to_pylist()
    if column.dtype in (nw.Categorical, nw.Enum):
        column = column.cast(nw.String)
    distinct = column.unique(maintain_order=True).to_native()  # Polars
    codes = column.to_native().replace_strict(distinct, np.arange(len(distinct)))
    return codes.to_numpy().astype(np.int64, copy=False), distinct.to_list()


def _by_bits(column: Any) -> tuple[Ints, list[Any]] | None:
    """The bits of an object are its address, and a column's equal strings are often one object."""
    if column.itemsize == 8 and (found := few_distinct(np.frombuffer(column.tobytes(), np.int64))):
        return found[0], as_list(column[found[1]])
    return None


def _by_equality(column: Any) -> tuple[Ints, list[Any]]:
    values = as_list(column)
    if not set(map(type, values)) <= {str, int, type(None)}:  # True is 1, and lists have no hash
        return np.arange(len(values)), values
    places = {value: i for i, value in enumerate(dict.fromkeys(values))}
    return np.fromiter(map(places.__getitem__, values), np.int64, len(values)), list(places)
