"""Many values made into one, in constant memory and in whatever order they come.

A *bucket* is a short vector, all zeros when it is empty. Its TIME is that of its latest value,
or for "first" of its earliest. A percentile's values go to a `sketch` beside the bucket.
"""

from __future__ import annotations

import math
import re

import numpy as np

from streamts.kernels.panel import sketch
from streamts.kernels.running import fill
from streamts.kernels.runtime.compiler import bulk_entry, kernel, kernel_with
from streamts.kernels.runtime.layout import Ints, Vector

RULES = ("sum", "mean", "count", "min", "max", "first", "last", "rate")
SUM, MEAN, COUNT, MIN, MAX, FIRST, LAST, RATE, PERCENTILE = range(9)
# The words of a bucket. A counter's VALUE is its latest reading, LOST is the sum of the readings
# that came just before a reset, and PEAK is the highest of those.
SIZE, VALUE, TIME, EARLIEST, EARLIEST_TIME, LOST, PEAK = range(7)


def rule_of(name: str) -> tuple[int, float]:
    """The number of a rule, and the share of the values that lie below it if it is a percentile.

    >>> rule_of("mean"), rule_of("p97.5")
    ((1, 0.0), (8, 0.975))
    """
    if name in RULES:
        return RULES.index(name), 0.0
    if not (isinstance(name, str) and re.fullmatch(r"p(100|[0-9]{1,2}(\.[0-9]+)?)", name)):
        raise ValueError(
            f"aggregate must be one of {', '.join(RULES)}, or a percentile such as p50 or p99.9, "
            f"but is {name!r}."
        )
    return PERCENTILE, float(name[1:]) / 100


def words(rule: int) -> int:
    return PEAK + 1 if rule == RATE else TIME + 1


@kernel
def counts_repeats(rule: int) -> bool:
    """Whether a value that comes again changes the bucket, which cannot tell it from a new one."""
    return rule <= COUNT or rule == PERCENTILE


@kernel
def feature_rule(rule: int) -> int:
    return rule if FIRST <= rule <= LAST else MEAN


@kernel_with()
def add(bucket: Vector, rule: int, value: float, time: float) -> None:
    """Missing values are passed over."""
    if value != value:
        return
    empty = bucket[SIZE] == 0.0
    bucket[SIZE] += 1.0
    if empty:
        bucket[VALUE], bucket[TIME] = value, time
        if rule == RATE:
            bucket[EARLIEST], bucket[EARLIEST_TIME] = value, time
    elif rule == RATE:
        _add_reading(bucket, value, time)
    elif rule == PERCENTILE:
        bucket[TIME] = max(bucket[TIME], time)
    elif rule <= MAX:
        if rule <= COUNT:
            bucket[VALUE] += value
        elif (value < bucket[VALUE]) == (rule == MIN):
            bucket[VALUE] = value
        bucket[TIME] = max(bucket[TIME], time)
    elif (time < bucket[TIME]) == (rule == FIRST):
        bucket[VALUE], bucket[TIME] = value, time


@kernel
def would_change(bucket: Vector, rule: int, value: float, time: float) -> bool:
    """Whether a value is news to a bucket that does not count repeats."""
    if value != value or bucket[SIZE] == 0.0:
        return value == value
    if rule <= MAX:
        return value < bucket[VALUE] if rule == MIN else value > bucket[VALUE]
    if rule == RATE:
        return time > bucket[TIME] or time < bucket[EARLIEST_TIME]
    return time < bucket[TIME] if rule == FIRST else time > bucket[TIME]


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
def rate(bucket: Vector, before: float, since: float) -> float:
    """How fast a counter rose from the reading `before` at the time `since`, to its latest.

    With NaN for `before`, it is from the bucket's own earliest reading.
    """
    if before != before:
        before, since = bucket[EARLIEST], bucket[EARLIEST_TIME]
    rise = bucket[VALUE] + bucket[LOST] - (0.0 if bucket[EARLIEST] < before else before)
    return rise / (bucket[TIME] - since) if bucket[TIME] > since else math.nan


@bulk_entry
def _merge(values: Vector, edges: Ints, rule: int, share: float, work: Vector, out: Vector) -> None:
    bucket, bins = work[: TIME + 1], work[TIME + 1 :]
    for run in range(len(out)):
        fill(work, 0.0)
        for i in range(edges[run], edges[run + 1]):
            add(bucket, rule, values[i], float(i))
            if rule == PERCENTILE and values[i] == values[i]:
                sketch.add(bins, values[i], 1.0)
        if rule == PERCENTILE:
            bucket[VALUE] = sketch.quantile(bins, bucket[SIZE], share)
        out[run] = value_of(bucket, rule)


def merge(values: Vector, starts: Ints, rule: str, *, feature: bool = False) -> Vector:
    """One value for each run of rows, which are in time order. The rule cannot be "rate".

    >>> merge(np.array([1.0, 2.0, np.nan, 5.0, np.nan]), np.array([0, 2, 4]), "sum")
    array([ 3.,  5., nan])
    """
    number, share = rule_of(rule)
    number, out = feature_rule(number) if feature else number, np.empty(len(starts))
    edges = np.append(starts, len(values))
    work = np.zeros(words(LAST) + sketch.WORDS * (number == PERCENTILE))
    _merge(np.require(values, float, "C"), edges, number, share, work, out)
    return out
