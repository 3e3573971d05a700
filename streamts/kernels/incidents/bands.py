"""The band of a slot: what two of the last four weeks reached within ten minutes of this time.

So one incident does not move the band, and a job that has run twice is in it. Each week counts both
as it was and as it would be at today's level, so that neither growth nor a return is an incident.
The band's core is the median week at today's level.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from streamts.kernels.running import sort_into
from streamts.kernels.runtime.compiler import kernel, kernel_with, rare_kernel
from streamts.kernels.runtime.layout import Array, Index, Struct, Vector

HOURS = 24
WEEKS = 4
SLIGHT = 0.3  # in tolerances: a miss that says nothing about the clocks
LEAD = 1.25  # in slacks: the slots that it takes to show that they have changed
HIGHS, LOWS, SWAYS, TOPS, BOTTOMS = range(5)  # the rows of `found`, with a column for each week

FIELDS = {
    "signed": Index(2),  # whether a value has been negative: levels then differ, and do not scale
    "level": float,  # the median hour of the last day
    "expected": float,
    "sway": float,  # how far the series usually moves around this slot
    "weekly": Array(2),  # the band as the earlier weeks alone give it
    "band": Array(2),
    "core": Array(2),
    "changes": Array(WEEKS),  # of the level, since each earlier week
    "leads": Array(2),  # evidence that the clocks have gone forward, and back
    "followed": Array(2),  # whether the band allows for that
}


@kernel
def _place(ring: Vector, position: int) -> np.uint64:
    return np.uint64(position) % np.uint64(len(ring))  # unsigned: no test for a negative index


@kernel
def at(ring: Vector, position: int) -> float:
    return ring[_place(ring, position)] if position >= 0 else math.nan


@kernel
def around(ring: Vector, position: int, reach: int) -> tuple[float, float]:
    """The highest and the lowest entry within `reach` of a position, or NaN."""
    high, low, first = -math.inf, math.inf, max(position - reach, 0)
    i: Any = np.int64(_place(ring, first))
    left = position + reach - first
    while left >= 0:
        value, i, left = ring[np.uint64(i)], i + 1 if i + 1 < len(ring) else 0, left - 1
        high, low = value if value > high else high, value if value < low else low
    return (high, low) if high >= low else (math.nan, math.nan)


@kernel
def outside(y: float, high: float, low: float) -> float:
    return y - high if y > high else y - low if y < low else 0.0


@kernel_with()
def close_slot(profile: Struct, mean: float) -> None:
    past = profile.past
    miss = outside(mean, profile.weekly[0], profile.weekly[1])
    past.slots[profile.slot % len(past.slots)] = mean
    past.misses[profile.slot % len(past.misses)] = miss
    if mean != mean or not profile.known or profile.hours < HOURS:
        return
    # When the clocks change, the week moves by an hour. A lead counts the slots that agree.
    slight = SLIGHT * max(profile.tolerances[0, 1], profile.tolerances[1, 1])
    for way in range(2):
        if abs(miss) > slight or profile.leads[way]:
            high, low, _ = _precedents(profile, _an_hour(profile, way))
            fits = abs(outside(mean, high, low)) <= slight
            lead = profile.leads[way] * (1.0 - 0.5 / profile.per_day)
            lead += int(fits) - int(abs(miss) <= slight)
            profile.leads[way] = lead if lead > 0.5 else 0.0


@rare_kernel
def open_hour(profile: Struct) -> None:
    """Compare the last day with that day of each earlier week, by the median of its hours."""
    hours, found, last = profile.past.hours, profile.found[0], profile.hour - 1
    for week in range(WEEKS):
        pairs = 0
        for back in range(profile.hours):
            now = at(hours, last - back)
            then = at(hours, last - back - (week + 1) * profile.days * profile.hours)
            if profile.signed and now - then == now - then:
                found[pairs], pairs = now - then, pairs + 1
            elif now > 0.0 and then > 0.0:
                found[pairs], pairs = now / then - 1.0, pairs + 1
        enough = 4 * pairs >= profile.hours
        profile.changes[week] = _median(profile, found, pairs) if enough else 0.0
    for back in range(profile.hours):
        found[back] = at(hours, last - back)
    level = _median(profile, found, profile.hours)
    profile.level = level if level == level else profile.level


@kernel_with()
def open_slot(profile: Struct, in_incident: bool) -> int:
    """Set the band, and return how many earlier weeks have a value for this slot."""
    found, band, core, weeks = profile.found, profile.band, profile.core, 0
    profile.weekly[0], profile.weekly[1], profile.sway = _precedents(profile, 0)
    core[0], core[1] = _median_week(profile, TOPS), _median_week(profile, BOTTOMS)
    for week in range(WEEKS):
        value = at(profile.past.slots, profile.slot - (week + 1) * profile.days * profile.per_day)
        found[0, week] = _today(profile, week, value)
        weeks += value == value
    profile.expected = _median_week(profile, 0)

    # What both of the last two days did at this time is usual too, such as a new nightly job.
    over = under = math.inf
    for day in range(1, 3):
        high, low = around(profile.past.misses, profile.slot - day * profile.per_day, profile.slack)
        over, under = min(over, high if high > 0.0 else 0.0), min(under, -low if low < 0.0 else 0.0)
    band[0], band[1] = profile.weekly[0] + over, profile.weekly[1] - under

    for way in range(2):
        if not in_incident:  # an outage at opening time is no change of the clocks
            profile.followed[way] = profile.leads[way] > LEAD * profile.slack
        if profile.followed[way]:
            high, low, sway = _precedents(profile, _an_hour(profile, way))
            if high == high:
                band[0], band[1] = max(band[0], high), min(band[1], low)
                core[0], core[1] = max(core[0], high), min(core[1], low)
                profile.sway = max(profile.sway, sway)
    return weeks


@kernel_with()
def _precedents(profile: Struct, shift: int) -> tuple[float, float, float]:
    """The top, the bottom and the sway of the band, `shift` slots from now. Overwrites `found`."""
    found, slots, slack = profile.found, profile.past.slots, profile.slack
    now, per_week = profile.slot + shift, profile.days * profile.per_day
    for week in range(WEEKS):
        high, low = around(slots, now - (week + 1) * per_week, slack)
        top, bottom = _today(profile, week, high), _today(profile, week, low)
        found[HIGHS, week], found[LOWS, week] = max(high, top), -min(low, bottom)
        found[TOPS, week], found[BOTTOMS, week] = top, bottom
        found[SWAYS, week] = max(high - low, top - bottom)
    return _second(profile, HIGHS), -_second(profile, LOWS), _second(profile, SWAYS)


@kernel
def _today(profile: Struct, week: int, value: float) -> float:
    return value + profile.changes[week] * (1.0 if profile.signed else value)


@kernel
def _an_hour(profile: Struct, way: int) -> int:
    return (1 - 2 * way) * (profile.per_day // HOURS)


@kernel
def _second(profile: Struct, row: int) -> float:
    """The highest that two weeks reached, or that either did if there are only two."""
    n = _sort_weeks(profile.ordered, profile.found[row])
    return profile.ordered[n - 1 - (n > 2)] if n else math.nan


@kernel
def _median_week(profile: Struct, row: int) -> float:
    return _middle(profile.ordered, _sort_weeks(profile.ordered, profile.found[row]))


@kernel
def _median(profile: Struct, values: Vector, n: int) -> float:
    return _middle(profile.ordered, sort_into(profile.ordered, values, n))


@kernel
def _middle(ordered: Vector, n: int) -> float:
    return 0.5 * (ordered[n // 2] + ordered[(n - 1) // 2]) if n else math.nan


@kernel
def _sort_weeks(ordered: Vector, values: Vector) -> int:
    """As `sort_into` for the four WEEKS, by a sorting network, which has no branch to guess."""
    a, b, c, d = values[0], values[1], values[2], values[3]
    n = int(a == a) + int(b == b) + int(c == c) + int(d == d)
    a, b = in_order(a if a < math.inf else math.inf, b if b < math.inf else math.inf)
    c, d = in_order(c if c < math.inf else math.inf, d if d < math.inf else math.inf)
    ordered[0], c = in_order(a, c)
    b, ordered[3] = in_order(b, d)
    ordered[1], ordered[2] = in_order(b, c)
    return n


@kernel
def in_order(a: float, b: float) -> tuple[float, float]:
    return a if a < b else b, a if a > b else b
