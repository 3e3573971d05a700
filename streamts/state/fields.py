"""Stored fields, matched to a layout by name and checked before any kernel sees them."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from streamts.kernels.runtime import limits
from streamts.kernels.runtime.layout import Field, Layout, Matrix, Vector
from streamts.state import migrations
from streamts.state.container import VERSION, StateError


@functools.lru_cache(maxsize=256)
def describe(layout: Layout) -> dict[str, list[int]]:
    """Each field's shape, in the order of the values."""
    return {name: list(shape) for name, shape in layout.schema}


def arrange(layout: Layout, parts: dict[str, Any], ndim: int) -> Any:
    """Turn stored `values`, whose last axis follows `fields`, into a state or a matrix of them."""
    version, fields, values = parts["version"], parts["fields"], parts["values"]
    ours = describe(layout)
    same = version == VERSION and fields == ours and [*fields] == [*ours]
    size = layout.size if same else sum(map(math.prod, fields.values()))
    if values.dtype != np.float64 or values.ndim != ndim or values.shape[-1] != size:
        raise StateError(f"The state has values of shape {values.shape} for {size} words.")
    if not same:
        rows = _by_name(layout, version, fields, np.atleast_2d(values))
        values = rows if ndim == 2 else rows[0]
    states = np.require(values, requirements=["C", "A", "W"])
    checker(layout)(states.reshape(-1))
    return states


def _by_name(layout: Layout, version: int, fields: dict[str, list[int]], rows: Matrix) -> Matrix:
    stored, start = {}, 0
    for name, shape in fields.items():
        stored[name] = Field(start, tuple(shape)).of(rows)
        start += math.prod(shape)
    if version < VERSION:
        migrations.upgrade_fields(version, layout, stored)
    theirs, ours = {(n, array.shape[1:]) for n, array in stored.items()}, set(layout.schema)
    if odd := theirs - ours if version < VERSION else theirs ^ ours:
        names = ", ".join(sorted({name for name, _ in odd})[:5])
        raise StateError(f"The stored fields do not fit this model: {names}.")
    states = np.zeros((len(rows), layout.size))
    for name, array in stored.items():
        layout.fields[name].of(states)[...] = array
    return states


@functools.lru_cache(maxsize=256)
def checker(layout: Layout) -> Callable[[Vector], None]:
    """A function that refuses states, laid end to end, with a count or an index out of range."""
    limited = {name: field for name, field in layout.fields.items() if field.limit is not None}
    names = {field.start: name for name, field in limited.items()}
    pairs = np.array([(f.start, f.limit) for f in limited.values()], np.int64).reshape(-1)
    first_breach, size = limits.first_breach.unchecked(), layout.size

    def check(states: Vector) -> None:
        if (word := first_breach(states, size, pairs)) >= 0:
            raise StateError(f"The state was altered: {names[word]} is out of range.")

    return check
