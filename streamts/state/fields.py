"""Stored fields, matched to a layout by name and checked before any kernel sees them."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from streamts.kernels.runtime import limits
from streamts.kernels.runtime.layout import Layout, Vector
from streamts.state.container import StateError


def describe(layout: Layout) -> dict[str, list[int]]:
    """Each field's shape, in the order of the values."""
    return {name: list(shape) for name, shape in layout.schema}


def arrange(layout: Layout, fields: dict[str, list[int]], values: Any, ndim: int) -> Any:
    """Turn `values`, whose last axis follows `fields`, into a state or a matrix of states."""
    schema = tuple((name, tuple(shape)) for name, shape in fields.items())
    order = None if schema == layout.schema else layout.order_of(schema)
    if values.dtype != np.float64 or values.ndim != ndim or values.shape[-1] != layout.size:
        raise StateError(f"The state has values of shape {values.shape} for {layout.size} words.")
    states = np.require(
        values if order is None else values[..., order], requirements=["C", "A", "W"]
    )
    checker(layout)(states.reshape(-1))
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
