"""How far each sign has gone before, and so the limits past which it is abnormal.

Steps are grouped in blocks, and each block keeps the extremes of each sign. A limit is the record
over the remembered blocks, plus a margin. An incident lies in one block, and sets little or no
record until another has gone as far. So an outage does not hide the next, and a daily job is
learned.

Side 0 of an array is for high values, and side 1 for low ones, negated.
"""

from __future__ import annotations

import math

from streamts.kernels.incidents import signs
from streamts.kernels.incidents.signs import COUNT, DWELL, JUMP, MEAN, NOVELTY, REPEATS, VALUE
from streamts.kernels.running import clip
from streamts.kernels.runtime.compiler import kernel, rare_kernel
from streamts.kernels.runtime.layout import Array, Fixed, Layout, Struct

ORDINARY, BRIEF, LASTING = range(3)  # a block holds no incident that passed, or one of these

BLOCK = 90  # values in a block, once the series is a few hundred old
BLOCKS = 80
REMEMBERED = 0.8  # the share of a young series that counts: the signs are unsteady at its start
YOUTH = 300.0  # after this many independent values, margins are twice as wide as in the end
NARROW = 0.15  # the margin for single values, in usual ranges of a block
WIDE = 0.25  # and for means
SLACK = 12.0  # steps added to the margin for DWELL
LEARNED = 1 / 3  # how far one brief incident can move a record, in ranges of the sign
START = 14  # blocks, or about 350 values, that the slower signs take to settle


def layout(sensitivity: float) -> Layout:
    return Layout(
        "records",
        caution=Fixed(1.0 / sensitivity),
        closed=int,  # blocks
        age=int,  # values in the open block
        since=int,  # the step at which the last ordinary block ended
        extremes=Array(2, COUNT),  # of the open block
        blocks=Array(2, COUNT, BLOCKS),
        ends=Array(BLOCKS),
        kinds=Array(BLOCKS),
        middles=Array(2, COUNT),
        marks=Array(2, COUNT),  # the records
        margins=Array(2, COUNT),  # at a sensitivity of 1
        growth=Array(2, COUNT),  # how far a limit moves each step, where a sign has a trend
    )


@kernel
def line(records: Struct, side: int, sign: int) -> float:
    """A limit as it was set, before any trend has moved it."""
    return records.marks[side, sign] + records.caution * records.margins[side, sign]


@kernel
def limit(records: Struct, side: int, sign: int, step: int) -> float:
    """Infinite until there are blocks enough. Signs that take time to settle need more."""
    if records.closed < (3 if sign <= JUMP or sign >= REPEATS else START):
        return math.inf
    return line(records, side, sign) + records.growth[side, sign] * (step - records.since)


@kernel
def note(records: Struct, side: int, sign: int, value: float) -> None:
    if not records.age or value > records.extremes[side, sign]:
        records.extremes[side, sign] = value


@kernel
def stretch(profile: Struct) -> float:
    """By how much blocks grow after the first week, so that fine steps are remembered as long."""
    beyond = profile.steps - profile.width * profile.per_day * profile.days
    return clip(beyond / (BLOCK * BLOCKS / 4), 1.0, profile.width)


@kernel
def is_full(records: Struct, seen: int, stretch: float) -> bool:
    return records.age >= min(8 + seen // 6, BLOCK * stretch)


@rare_kernel
def close(records: Struct, series: Struct, kind: int) -> None:
    """End the open block, and set the limits anew."""
    records.closed += 1
    newest = _slot(records, 0)
    records.age, records.kinds[newest], records.ends[newest] = 0, kind, series.steps
    if kind == ORDINARY:
        records.since = max(series.steps - series.blurred, 0)  # means lag after a gap
    count, start = min(records.closed, BLOCKS), (1.0 - REMEMBERED) * series.steps
    while count > 3 and records.ends[_slot(records, count - 1)] < start:
        count -= 1
    for sign in range(COUNT):
        for side in range(2):
            records.blocks[side, sign, newest] = records.extremes[side, sign]
        high, low = _usual(records, 0, sign, count), _usual(records, 1, sign, count)
        for side in range(2):
            _set_limit(records, series, side, sign, count, low if side else high, high + low)


@kernel
def _slot(records: Struct, back: int) -> int:
    return (records.closed - 1 - back) % BLOCKS


@rare_kernel
def _usual(records: Struct, side: int, sign: int, count: int) -> float:
    """The mean extreme of the ordinary blocks, or of all if there are none."""
    total = weights = 0.0
    for back in range(count):
        weight = 1.0 if records.kinds[_slot(records, back)] == ORDINARY else 1e-150
        total += weight * records.blocks[side, sign, _slot(records, back)]
        weights += weight
    return total / weights


@kernel
def _set_limit(
    records: Struct, series: Struct, side: int, sign: int, count: int, usual: float, span: float
) -> None:
    blocks = records.blocks[side, sign]
    record, second, kind = -math.inf, -math.inf, 0.0
    for back in range(count):
        extreme = blocks[_slot(records, back)]
        second = max(second, min(extreme, record))
        if extreme > record:
            record, kind = extreme, records.kinds[_slot(records, back)]
    if kind != ORDINARY and count > 1:
        record = min(record, second + (kind == BRIEF) * LEARNED * (second - usual + span))
    # Where each value is much like the last, it takes longer to see how far they can go.
    news = 1.0 - signs.persistence(series) if sign in (VALUE, MEAN) else 1.0
    margin = _margin(series, sign, record, usual, span) * (1.0 + YOUTH / (news * series.seen))
    if sign == VALUE and side and record < 0.0:  # a positive series must have room to fall
        margin = min(margin, -(1 / 3 + signs.randomness(series)) * record)

    # A trend shows in both halves of the memory, where a shift shows in one. Allow for its triple.
    new, middle, old = _slot(records, 0), _slot(records, count // 2), _slot(records, count - 1)
    rise = max(min(blocks[new] - blocks[middle], blocks[middle] - blocks[old]), 0.0)
    records.growth[side, sign] = 6.0 * rise / max(records.ends[new] - records.ends[old], 1.0)
    records.marks[side, sign], records.margins[side, sign] = record, margin
    records.middles[side, sign] = min(usual, record) - 0.5 * span


@kernel
def _margin(series: Struct, sign: int, record: float, usual: float, span: float) -> float:
    if sign >= DWELL:
        return NARROW * record + SLACK if sign == DWELL else 0.5 * record + 2.0
    # Pure noise breaks its records by chance, and by more the longer its tails are.
    margin = (NARROW if sign <= JUMP else 1.0 if sign == signs.MISS else WIDE) * span
    margin += signs.randomness(series) * max(record - usual, 0.0)
    if sign == NOVELTY:
        return max(margin, 1e-3)
    size = abs(series.centre)  # a gauge that moves by one of its units has hardly moved
    grain = series.grain if sign <= MEAN and 10.0 * series.grain < size else 0.0
    return max(margin, grain, 1e-3 * series.spread + 1e-12 * size)
