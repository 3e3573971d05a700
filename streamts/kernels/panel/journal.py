"""A key's latest steps as they came, in order, and the runs of steps that a model learns from them.

An *entry* is a step that has had an event: its number, and then its value and each feature. With
`aggregate`, each of those is a bucket. Entries lie in a ring.

A key has three copies of its model. The *checkpoint* has learned every step up to `settled`, which
can no longer change. The *live* one gives the forecasts, and has learned up to `learned`. A change
to a step makes it stale, and it is then rebuilt: it is copied from the checkpoint, and taught the
journal. Where the journal is long, a *recent* copy shortens the way for the newest steps.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from streamts.kernels.panel import buckets, sketch
from streamts.kernels.panel.buckets import PERCENTILE, RATE, SIZE, TIME, VALUE
from streamts.kernels.panel.phase import width_of
from streamts.kernels.running import fill
from streamts.kernels.runtime.compiler import kernel, rare_kernel
from streamts.kernels.runtime.layout import Array, Fixed, Index, Struct, Vector, scratch

STEP = 0  # the first word of an entry
NEVER, STALE = -math.inf, math.inf  # in place of the last step that a copy has learned
NO_RULE = -1
MAX_STRAYS = 2
SPARE_SKETCHES = 3  # besides those of the open steps, for steps that fast clocks have begun
SLACK = 4  # how many times sparser than usual a key's steps may be, and still follow each other
READING, READ_STEP, READ_TIME = range(3)  # the words of `counter`


def fields(slots: int, window: int, rule: int, n_features: int) -> dict[str, Any]:
    """A timeline's fields for this module. With no `slots`, those that are stored beside it."""
    words = 1 if rule == NO_RULE else buckets.words(rule)
    n_sketches = (window + SPARE_SKETCHES) * (rule == PERCENTILE)
    return {
        "rule": Fixed(rule),
        "words": Fixed(words),  # for the value, and for each feature
        "start": Index(slots) if slots else int,
        "length": Index(slots) if slots else int,
        "strays": Index(MAX_STRAYS + 1),  # entries at the start that are not learned
        "n_settled": int,
        "settled": float,
        "learned": float,
        "recent": float,
        "counter": Array(3 * (rule == RATE)),  # its last settled reading, and when that was
        "owners": Array(n_sketches),  # the step of each sketch
        "sketches": Array(n_sketches, sketch.WORDS),
        "values": scratch(1 + n_features),  # of the run of steps that is due
        "entries": Array(slots, 1 + (1 + n_features) * words),
    }


@kernel
def slot(line: Struct, i: int) -> np.uint64:
    """Where the `i`th entry lies. It is unsigned, so there is no test for a negative index."""
    at, slots = line.start + i, len(line.entries)
    return np.uint64(at - slots if at >= slots else at)


@kernel
def step_at(line: Struct, i: int) -> float:
    return line.entries[slot(line, i), STEP]


@kernel
def count_to(line: Struct, step: float) -> int:
    """How many entries are at or before a step."""
    low, high = 0, line.length
    if high > 1 and step_at(line, high - 2) <= step:
        low = high - 1
    while low < high:
        middle = (low + high) // 2
        if step_at(line, middle) <= step:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def is_full(line: Struct) -> bool:
    return line.length == len(line.entries)


@kernel
def has_begun(line: Struct, last: float) -> bool:
    """Whether there is anything to learn up to a step."""
    return line.settled > NEVER or (
        line.strays < line.length and step_at(line, line.strays) <= last
    )


# Changing it


@kernel
def touch(line: Struct, step: float) -> None:
    """A step has changed, so the copies that have learned it are stale."""
    if step <= line.learned:
        line.learned = STALE
    if step <= line.recent:
        line.recent = STALE


@rare_kernel
def clear(line: Struct) -> None:
    line.start = line.length = line.strays = line.n_settled = 0
    line.settled, line.learned, line.recent = NEVER, STALE, STALE
    fill(line.counter, math.nan)
    fill(line.owners, NEVER)


@rare_kernel
def insert(line: Struct, i: int, step: int) -> None:
    """Make an empty entry the `i`th."""
    for j in range(line.length, i, -1):
        later, earlier = line.entries[slot(line, j)], line.entries[slot(line, j - 1)]
        for k in range(len(later)):
            later[k] = earlier[k]
    line.length += 1
    empty(line, i, step)
    if i <= MAX_STRAYS + 1 and line.settled == NEVER:
        _count_strays(line)


@kernel
def write(line: Struct, i: int, step: float, y: float, x: Vector) -> None:
    """Put an event that is not aggregated in the place of the `i`th entry."""
    words = line.entries[slot(line, i)]
    words[STEP], words[1] = step, y
    for k in range(len(x)):
        words[2 + k] = x[k]


@kernel
def empty(line: Struct, i: int, step: int) -> None:
    fill(line.entries[slot(line, i)], math.nan if line.rule == NO_RULE else 0.0)
    line.entries[slot(line, i), STEP] = step
    touch(line, step)
    for k in range(len(line.owners)):
        if line.owners[k] == step:
            line.owners[k] = NEVER


@kernel
def _sketch_of(line: Struct, step: float) -> int:
    for k in range(len(line.owners)):
        if line.owners[k] == step:
            return k
    return -1


@rare_kernel
def add_to_sketch(line: Struct, i: int, value: float, closed: float) -> None:
    """Do so before adding to the bucket. Only a few steps have a sketch at a time.

    A step takes over that of the oldest one that is `closed`, or else of the furthest ahead. The
    one that gives it up keeps its percentile.
    """
    own = line.entries[slot(line, i), 1:]
    k = _sketch_of(line, step_at(line, i))
    if k < 0:
        oldest = furthest = 0
        for j in range(len(line.owners)):
            oldest = j if line.owners[j] < line.owners[oldest] else oldest
            furthest = j if line.owners[j] > line.owners[furthest] else furthest
        k = oldest if line.owners[oldest] <= closed else furthest
        loser = count_to(line, line.owners[k]) - 1
        if loser >= 0 and step_at(line, loser) == line.owners[k]:
            line.entries[slot(line, loser), 1 + VALUE] = _percentile(line, loser)
        fill(line.sketches[k], 0.0)
        line.owners[k] = step_at(line, i)
        if own[SIZE]:
            sketch.add(line.sketches[k], own[VALUE], own[SIZE])
    sketch.add(line.sketches[k], value, 1.0)


@kernel
def _percentile(line: Struct, i: int) -> float:
    own, k = line.entries[slot(line, i), 1:], _sketch_of(line, step_at(line, i))
    return own[VALUE] if k < 0 else sketch.quantile(line.sketches[k], own[SIZE], line.share)


@kernel
def _count_strays(line: Struct) -> None:
    """A lone step or two, more than `max_gap` before all others, had a wrong time such as 1970."""
    strays = 0
    for i in range(min(line.length - 1, MAX_STRAYS + 1)):
        if step_at(line, i + 1) - step_at(line, i) <= line.max_gap + 1:
            strays = i
            break
    if strays != line.strays:
        line.strays = strays
        touch(line, NEVER)


@kernel
def pop(line: Struct) -> None:
    """Forget the oldest entry, which the checkpoint has learned unless it is a stray."""
    if line.strays:
        line.strays -= 1
    else:
        line.settled, line.n_settled = step_at(line, 0), line.n_settled + 1
        if line.learned < line.settled:
            line.learned = STALE
        if line.recent < line.settled:
            line.recent = STALE
        if line.rule == RATE and line.entries[slot(line, 0), 1 + SIZE]:
            counter, readings = line.counter, line.entries[slot(line, 0), 1:]
            counter[READING], counter[READ_TIME] = readings[VALUE], readings[TIME]
            counter[READ_STEP] = line.settled
    line.start = line.start + 1 if line.start + 1 < len(line.entries) else 0
    line.length -= 1


# How its steps are spaced


@rare_kernel
def spacing(line: Struct, step: float) -> float:
    """The usual distance between entries: the median of the last three before a step."""
    i = count_to(line, step) - 1
    a = step_at(line, i) - step_at(line, i - 1) if i > 0 else 1.0
    b = step_at(line, i - 1) - step_at(line, i - 2) if i > 1 else 1.0
    c = step_at(line, i - 2) - step_at(line, i - 3) if i > 2 else 1.0
    return max(min(a, b), min(max(a, b), c))


@rare_kernel
def reach(line: Struct, step: float, enough: float) -> float:
    """The furthest entry that follows on from a step, or the first that is far `enough`.

    The more entries lie beyond a gap, the longer it may be.
    """
    allowed, room, furthest = SLACK * spacing(line, step), 0.0, step
    for i in range(count_to(line, step), line.length):
        if furthest >= enough:
            break
        room += allowed
        if step_at(line, i) - furthest <= room:
            furthest, room = step_at(line, i), 0.0
    return furthest


@kernel
def end_of_run(line: Struct, step: float) -> float:
    """The last of the entries that follow a step with no gap."""
    for i in range(count_to(line, step), line.length):
        if step_at(line, i) != step + 1:
            break
        step += 1.0
    return step


# Learning from it


@kernel
def first_due(line: Struct, done: float) -> int:
    """The first entry for a copy that has learned up to `done`."""
    return max(count_to(line, done), line.strays)


@kernel
def next_run(line: Struct, i: int, done: float, last: float) -> tuple[int, float, int]:
    """The run of equal steps that follows `done`, on the way to `last`: entry `i`, or a gap.

    Put its values in `values`. Return how many steps it has, its last step, and the next entry.
    """
    step = step_at(line, i) if i < line.length else math.inf
    if i < line.length and (step <= done + 1.0 or done == NEVER):
        read(line, i)
        return 1, step, i + 1
    fill(line.values, math.nan)
    line.values[0] = line.absent
    end = step - 1.0 if step <= last else last
    return _shortened(line, end - done), end, i


@rare_kernel
def _shortened(line: Struct, gap: float) -> int:
    """A long gap gives way to a shorter one with the seasons in phase."""
    if gap > line.max_gap:
        short = line.max_gap + (gap - line.max_gap) % line.longest
        gap = short + (gap - short) % line.cycle
    return int(gap)


@kernel
def read(line: Struct, i: int) -> None:
    """Put the value and the features of an entry in `values`."""
    if line.rule == NO_RULE:
        values, words = line.values, line.entries[slot(line, i)]
        for k in range(len(values)):
            values[k] = words[1 + k]
    else:
        _read_buckets(line, i)


@rare_kernel
def _read_buckets(line: Struct, i: int) -> None:
    values = line.values
    values[0] = buckets.value_of(line.entries[slot(line, i), 1:], line.rule)
    for k in range(1, len(values)):
        feature = line.entries[slot(line, i), 1 + k * line.words :]
        values[k] = buckets.value_of(feature, buckets.feature_rule(line.rule))
    if line.rule == PERCENTILE and values[0] == values[0]:
        values[0] = _percentile(line, i)
    if line.rule == RATE and values[0] == values[0]:
        values[0] = _rate(line, i)


@kernel
def _rate(line: Struct, i: int) -> float:
    """A counter's rise since its last reading before this step, scaled to the length of a step."""
    before, step, time = line.counter[READING], line.counter[READ_STEP], line.counter[READ_TIME]
    for j in range(i - 1, line.strays - 1, -1):
        readings = line.entries[slot(line, j), 1:]
        if readings[SIZE]:
            before, step, time = readings[VALUE], step_at(line, j), readings[TIME]
            break
    steps = 1.0 if line.absent == 0.0 else step_at(line, i) - step  # zeros have no share of it
    own, width = line.entries[slot(line, i), 1:], width_of(line, line.style)
    since = (time if time == time else own[TIME]) - steps * width
    return width * buckets.rate(own, before, since)


@kernel
def has_left_gap(line: Struct, last: float) -> bool:
    """Whether the live copy learned part of a gap, which it would learn otherwise now it has ended.

    A long gap is shortened as a whole, and only one with no end in sight is a silence.
    """
    if line.learned == NEVER or not (line.until > NEVER or line.window):
        return False
    i = count_to(line, line.learned)
    if i == line.length or step_at(line, i) > last:
        return False
    begun = step_at(line, i - 1) if i else line.settled
    is_long = step_at(line, i) - begun > line.max_gap
    was_silence = len(line.heard) > 0 and line.absent != 0.0 and line.until > begun
    return line.learned > begun and (is_long or was_silence)
