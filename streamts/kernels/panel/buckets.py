"""Many values made into one, in constant memory and in whatever order they come.

A *bucket* is a short vector, all zeros when it is empty. A value's `time` only orders it.
"""

from __future__ import annotations

import math

import numpy as np

from streamts.kernels.runtime.compiler import bulk_entry, kernel, kernel_with
from streamts.kernels.runtime.layout import Ints, Vector

RULES = ("sum", "mean", "count", "min", "max", "first", "last", "rate")
SUM, MEAN, COUNT, MIN, MAX, FIRST, LAST, RATE = range(8)
# The words of a bucket. A counter's VALUE is its latest reading, LOST is the sum of the readings
# that came just before a reset, and PEAK is the highest of those.
SIZE, VALUE, TIME, EARLIEST, EARLIEST_TIME, LOST, PEAK = range(7)


def words(rule: int) -> int:
    return PEAK + 1 if rule == RATE else TIME + 1 if rule >= FIRST else VALUE + 1


@kernel
def feature_rule(rule: int) -> int:
    return rule if FIRST <= rule <= LAST else MEAN


@kernel_with()
def add(bucket: Vector, rule: int, value: float, time: float, copies: float) -> None:
    """Missing values are passed over."""
    if value != value:
        return
    empty = bucket[SIZE] == 0.0
    bucket[SIZE] += copies
    if rule <= COUNT:
        bucket[VALUE] += copies * value
    elif rule <= MAX:
        if empty or (value < bucket[VALUE]) == (rule == MIN):
            bucket[VALUE] = value
    elif rule == RATE and not empty:
        _add_reading(bucket, value, time)
    elif empty or (time < bucket[TIME]) == (rule == FIRST):
        bucket[VALUE], bucket[TIME] = value, time
        if rule == RATE:
            bucket[EARLIEST], bucket[EARLIEST_TIME] = value, time


@kernel
def _add_reading(bucket: Vector, value: float, time: float) -> None:
    """A counter falls only when it is reset, so a reading above a later one came before a reset."""
    first, last, peak = bucket[EARLIEST], bucket[VALUE], 0.0
    if time > bucket[TIME]:
        peak = last if last > value else 0.0
        bucket[VALUE], bucket[TIME] = value, time
        bucket[LOST] += peak
    elif time < bucket[EARLIEST_TIME]:
        peak = value if value > first else 0.0
        bucket[EARLIEST], bucket[EARLIEST_TIME] = value, time
        bucket[LOST] += peak
    elif time == bucket[TIME] or time == bucket[EARLIEST_TIME]:  # a tie says nothing of order
        if time == bucket[TIME] and not bucket[LOST]:
            bucket[VALUE] = max(value, last)
        if time == bucket[EARLIEST_TIME] and not bucket[LOST]:
            bucket[EARLIEST] = min(value, first)
    else:
        peak = value if value > last else first if first > value else 0.0
        bucket[LOST] += max(peak - bucket[PEAK], 0.0)
    bucket[PEAK] = max(bucket[PEAK], peak)


@kernel
def value_of(bucket: Vector, rule: int) -> float:
    if bucket[SIZE] == 0.0:
        return math.nan
    if rule == MEAN:
        return bucket[VALUE] / bucket[SIZE]
    return bucket[SIZE] if rule == COUNT else bucket[VALUE]


@kernel
def increase(bucket: Vector, before: float) -> float:
    """How much a counter rose since the reading `before`, which is NaN if there was none."""
    if before != before:
        before = bucket[EARLIEST] if bucket[SIZE] > 1.0 else math.nan
    return bucket[VALUE] + bucket[LOST] - (0.0 if bucket[EARLIEST] < before else before)


@bulk_entry
def _merge(values: Vector, edges: Ints, rule: int, bucket: Vector, out: Vector) -> None:
    for run in range(len(out)):
        bucket[SIZE] = bucket[VALUE] = 0.0
        for i in range(edges[run], edges[run + 1]):
            add(bucket, rule, values[i], float(i), 1.0)
        out[run] = value_of(bucket, rule)


def merge(values: Vector, starts: Ints, rule: str, *, feature: bool = False) -> Vector:
    """One value for each run of rows, which are in time order. The rule cannot be "rate".

    >>> merge(np.array([1.0, 2.0, np.nan, 5.0, np.nan]), np.array([0, 2, 4]), "sum")
    array([ 3.,  5., nan])
    """
    number = RULES.index(rule, 0, RATE)
    number, out = feature_rule(number) if feature else number, np.empty(len(starts))
    edges = np.append(starts, len(values))
    _merge(np.require(values, float, "C"), edges, number, np.zeros(words(LAST)), out)
    return out
