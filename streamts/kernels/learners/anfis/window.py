"""The last rows of a stream, and the error that the rules made on each when it was new."""

from __future__ import annotations

import math

from streamts.kernels.learners.anfis.survey import INPUTS, TARGET, WEIGHT
from streamts.kernels.runtime.compiler import kernel, kernel_with
from streamts.kernels.runtime.layout import (
    Array,
    Fixed,
    Index,
    Layout,
    Struct,
    Vector,
    scratch,
)

MOST_MERGED = 16.0  # the weight at which a row that repeats begins another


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
        extras=Array(size),  # by how much the weight that each row was given exceeds 1
        table=Array(size, INPUTS + n_features),  # the copy that a build is working on
        spare=Array(size),
        row=scratch(INPUTS + n_features),
    )


@kernel
def push(window: Struct, x: Vector, y: float, weight: float, belief: float, error: float) -> None:
    """`belief` is the share of its weight that the row keeps, given its error."""
    row, size = window.rows[window.next], len(window.rows)
    row[WEIGHT], row[TARGET], window.errors[window.next] = weight * belief, y, error
    window.extras[window.next] = weight - 1.0
    for k in range(len(x)):
        if window.ages[k] > 0.0 or (x[k] == x[k] and x[k] != window.blank):
            row[INPUTS + k] = x[k]
            window.ages[k] += 1.0
    window.next = (window.next + 1) % size
    window.count = min(window.count + 1, size)


@kernel
def merge(window: Struct, x: Vector, y: float, weight: float, belief: float) -> bool:
    """Add to the last row's weight if this is that row again, and return whether it is.

    River's ensembles show a row several times. As separate rows, they would pass for an exact fit.
    """
    at = (window.next - 1) % len(window.rows)
    row = window.rows[at]
    same = window.count > 0 and row[TARGET] == y and window.extras[at] < MOST_MERGED
    for k in range(len(x) if same else 0):
        last = row[INPUTS + k] if window.ages[k] else math.nan
        same &= x[k] == last or (x[k] != x[k] and last != last)
    if same:
        row[WEIGHT] += weight * belief
        window.extras[at] += weight
    return same


@kernel
def given_weight(window: Struct, age: int) -> float:
    return 1.0 + window.extras[(window.next - age) % len(window.rows)]


@kernel_with()
def recall(window: Struct, age: int, out: Vector) -> float:
    """Write the row from `age` events ago to `out`, and return its error."""
    at = (window.next - age) % len(window.rows)
    for k in range(len(out)):
        out[k] = window.rows[at, k] if k < INPUTS or age <= window.ages[k - INPUTS] else math.nan
    return window.errors[at]
