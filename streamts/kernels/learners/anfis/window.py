"""The last rows of a stream, and the error that the rules made on each when it was new."""

from __future__ import annotations

import math

from streamts.kernels.learners.anfis.survey import INPUTS, TARGET, WEIGHT
from streamts.kernels.runtime.compiler import kernel, rare_kernel
from streamts.kernels.runtime.layout import (
    Array,
    Fixed,
    Index,
    Layout,
    Matrix,
    Struct,
    Vector,
    scratch,
)


def layout(size: int, n_features: int, blank: float) -> Layout:
    """A feature has not appeared while it is NaN or `blank`."""
    return Layout(
        "window",
        blank=Fixed(blank),
        next=Index(size),
        count=Index(size + 1),
        ages=Array(n_features),  # rows since each feature first had a value; older ones lack it
        rows=Array(size, INPUTS + n_features),
        errors=Array(size),
        table=scratch(size, INPUTS + n_features),
        spare=scratch(size),
    )


@kernel
def push(window: Struct, x: Vector, y: float, weight: float, error: float) -> None:
    row, size = window.rows[window.next], len(window.rows)
    row[WEIGHT], row[TARGET], window.errors[window.next] = weight, y, error
    for k in range(len(x)):
        if window.ages[k] > 0.0 or (x[k] == x[k] and x[k] != window.blank):
            row[INPUTS + k] = x[k]
            window.ages[k] += 1.0
    window.next = (window.next + 1) % size
    window.count = min(window.count + 1, size)


@rare_kernel
def latest(window: Struct, table: Matrix) -> None:
    """Fill `table` with the last rows, oldest first."""
    for t in range(len(table)):
        age = len(table) - t
        row = window.rows[(window.next - age) % len(window.rows)]
        for k in range(len(row)):
            table[t, k] = row[k] if k < INPUTS or age <= window.ages[k - INPUTS] else math.nan


@rare_kernel
def past_error(window: Struct, table: Matrix, first: int) -> float:
    """The weighted mean squared error on the rows of the `latest` table, from `first` on."""
    total = weight = 0.0
    for t in range(first, len(table)):
        error = window.errors[(window.next - len(table) + t) % len(window.rows)]
        total += table[t, WEIGHT] * error * error
        weight += table[t, WEIGHT]
    return total / weight if weight > 0.0 else math.inf
