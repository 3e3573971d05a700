"""What is usual at this time of the week, and how far the series usually strays from that.

The week is cut into slots of five minutes, or of one step if that is longer. So neither the memory
nor the rate of false alerts depends on how often values come.

    miss     = how far the value lies outside the slot's band (`bands`)
    strain   = a running mean of miss / tolerance (`tolerances`), over each of the SPANS
    abnormal = |strain| > wariness / sensitivity

"Day" and "week" stand for the shorter and the longer period, and an "hour" is a 24th of a day, or
a slot if that is longer. Side 0 of an array is for high values, and side 1 for low ones.
"""

from __future__ import annotations

import math

import numpy as np

from streamts.kernels.incidents import bands, tolerances
from streamts.kernels.incidents.bands import HOURS, WEEKS, outside
from streamts.kernels.incidents.tolerances import DAYS, N_SPANS, SPANS
from streamts.kernels.runtime.compiler import kernel, rare_kernel
from streamts.kernels.runtime.layout import Array, Fixed, Index, Layout, Struct, scratch

SLOTS = 2016  # in a week, at most
SLOT, HOUR = range(2)
LASTS = 3  # abnormal slots in an incident that is more than brief


def layout(periods: tuple[float, ...]) -> Layout:
    """`periods` has the steps in a day and in a week, or in one of them. With none, it is idle."""
    days = per_day = 0
    width = 1.0
    if periods:
        days = round(max(periods) / min(periods))
        per_day = min(int(max(periods)), SLOTS) // days
        width = max(periods) / (days * per_day)
    hours = min(per_day, HOURS)
    return Layout(
        "profile",
        width=Fixed(width),  # steps in a slot
        days=Fixed(days),  # in a week
        per_day=Fixed(per_day),  # slots
        hours=Fixed(hours),  # in a day
        slack=Fixed(min((per_day + 96) // 144, 2)),  # slots by which a job may be early or late
        rates=Fixed(np.array([1 / max(span * width, 1 + k) for k, span in enumerate(SPANS)])),
        steps=int,
        slot=int,  # counted from the first step
        hour=int,
        known=Index(2),  # whether this slot has a band and tolerances
        totals=Array(2),  # of the values in this SLOT and this HOUR
        counts=Array(2),
        strains=Array(N_SPANS),
        **bands.FIELDS,
        **tolerances.FIELDS,
        ordered=scratch(HOURS),
        found=scratch(5, HOURS),
        past=Layout(  # rings, by slot, hour or day
            "profile_past",
            slots=Array((WEEKS * days + 1) * per_day),  # means of the values
            hours=Array((WEEKS * days + 2) * hours),
            misses=Array(3 * per_day),
            peaks=Array(2, N_SPANS, (DAYS + 1) * hours),
            extremes=Array(2, (2 * days + 1) * hours),
            strains=Array(2, DAYS if periods else 0),
        ),
    )


@kernel
def size_of_past(profile: Struct) -> int:
    """The last words of the state, which only `remember` reads or writes."""
    past = profile.past
    means = past.slots.size + past.hours.size
    return means + past.misses.size + past.peaks.size + past.extremes.size + past.strains.size


@kernel
def measure(profile: Struct, y: float) -> None:
    """Fold a value into the strains."""
    if profile.steps and profile.expected == profile.expected:
        tolerances.observe(profile, outside(y, profile.core[0], profile.core[1]))
    if profile.known:
        miss = outside(y, profile.band[0], profile.band[1])
        for span in range(N_SPANS):
            strain = miss / profile.tolerances[int(miss < 0.0), span]
            profile.strains[span] += profile.rates[span] * (strain - profile.strains[span])
            side = int(profile.strains[span] < 0.0)
            profile.worst[side] = max(profile.worst[side], abs(profile.strains[span]))


@kernel
def remember(profile: Struct, y: float, grain: float, abnormal: int) -> None:
    """Take a step, which may be missing. `abnormal` counts the steps of the open incident."""
    if not profile.days:
        return
    if not profile.steps:
        profile.expected = profile.weekly[0] = profile.weekly[1] = math.nan
    profile.steps += 1
    profile.troubled = profile.troubled or abnormal > 0
    if abnormal >= LASTS * profile.width:
        profile.worst[0] = profile.worst[1] = 0.0
    if y == y:
        profile.signed = profile.signed or y < 0.0
        for period in (SLOT, HOUR):
            profile.totals[period] += y
            profile.counts[period] += 1.0
    if profile.steps + 1e-6 >= (profile.slot + 1) * profile.width:
        _next_slot(profile, grain, abnormal > 0)


@rare_kernel
def skip(profile: Struct, steps: float, grain: float) -> None:
    """Let many steps go missing, a slot at a time. Whole weeks are left out, so none is lost."""
    if profile.days:
        end = profile.steps + round(steps % (profile.width * profile.per_day * profile.days))
        while profile.steps < end:
            last = math.ceil((profile.slot + 1) * profile.width - 1e-6)
            profile.steps = max(min(last, end) - 1, profile.steps)
            remember(profile, math.nan, grain, 0)


@rare_kernel
def _next_slot(profile: Struct, grain: float, in_incident: bool) -> None:
    mean = _take_mean(profile, SLOT)
    bands.close_slot(profile, mean)
    tolerances.close_slot(profile, mean)
    profile.slot += 1
    if profile.slot * profile.hours >= (profile.hour + 1) * profile.per_day:
        mean = _take_mean(profile, HOUR)
        profile.past.hours[profile.hour % len(profile.past.hours)] = mean
        tolerances.close_hour(profile, mean == mean, in_incident)
        profile.hour += 1
        bands.open_hour(profile)
        tolerances.open_hour(profile)
    weeks = bands.open_slot(profile, in_incident)
    tolerances.open_slot(profile, grain)
    profile.known = weeks > 1 and profile.tolerances[0, 0] < math.inf


@kernel
def _take_mean(profile: Struct, period: int) -> float:
    total, count = profile.totals[period], profile.counts[period]
    profile.totals[period] = profile.counts[period] = 0.0
    return total / count if count else math.nan
