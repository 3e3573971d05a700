"""How large a miss is tolerated at this time of day.

    error     = how far the value lies outside the core of the band
    peak      = the highest running mean of the error in an hour, over each of the SPANS
    tolerance = MARGIN * (the third highest peak around this hour, of the last DAYS) + a floor

An incident leaves no peak above what was usual, so the next is found as easily. Where brief
misses come at all hours, as with bursts, `wariness` rises until it covers them.
"""

from __future__ import annotations

import math

from streamts.kernels.incidents.bands import around, in_order, outside
from streamts.kernels.running import CLIP, rate_after, sort_into
from streamts.kernels.runtime.compiler import kernel, kernel_with, rare_kernel
from streamts.kernels.runtime.layout import Array, Index, Struct, Vector

SPANS = (0, 1, 3, 12)  # in slots. The first is a single step
N_SPANS = len(SPANS)
DAYS = 21
FEWEST_DAYS = 6  # of peaks, before there is a tolerance
MARGIN = 2.0
WARY = 1.4  # the margin over the second worst strain of the last DAYS
GROWTH = 1.25  # the most that a strain counts for, in limits, so that a few spikes blind nothing
SWING = 0.2  # the share by which a rush hour or a job may differ from its usual size
GRAINS = 3.0  # stray counts that are never an incident
ERRORS = 6.0  # the least tolerance, in mean errors: a smooth series shows few peaks in a day

FIELDS = {
    "compared": int,  # slots behind `mean_error`
    "mean_error": float,
    "troubled": Index(2),  # whether this hour has had an incident
    "errors": Array(N_SPANS),  # running means
    "peak": Array(2, N_SPANS),
    "usual": Array(2, N_SPANS),  # peaks at this hour
    "burst": float,  # how far a weekly job goes beyond them
    "tolerances": Array(2, N_SPANS),
    "worst": Array(2),  # strain that is yet to be noted
    "habitual": Array(2),  # the second worst strain of the last DAYS
}


@kernel
def wariness(profile: Struct, side: int) -> float:
    return max(1.0, WARY * profile.habitual[side])


@kernel
def swing(profile: Struct, side: int) -> float:
    return SWING * max(abs(profile.band[side]) - abs(profile.level), 0.0)


@kernel
def observe(profile: Struct, error: float) -> None:
    for span in range(N_SPANS):
        profile.errors[span] += profile.rates[span] * (error - profile.errors[span])
        profile.peak[0, span] = max(profile.peak[0, span], profile.errors[span])
        profile.peak[1, span] = max(profile.peak[1, span], -profile.errors[span])


@kernel
def close_slot(profile: Struct, mean: float) -> None:
    if mean == mean and profile.expected == profile.expected:
        error = abs(outside(mean, profile.core[0], profile.core[1]))
        profile.compared += 1
        if profile.mean_error and profile.compared > profile.per_day:
            error = min(error, CLIP * profile.mean_error)
        rate = rate_after(profile.compared, 1.0 / (DAYS * profile.per_day))
        profile.mean_error += rate * (error - profile.mean_error)


@rare_kernel
def close_hour(profile: Struct, seen: bool, in_incident: bool) -> None:
    past, compared = profile.past, seen and profile.expected == profile.expected
    for side in range(2):
        extremes = past.extremes[side]
        extremes[profile.hour % len(extremes)] = profile.peak[side, 0] if compared else math.nan
        for span in range(N_SPANS):
            peaks, peak = past.peaks[side, span], profile.peak[side, span]
            if profile.troubled:
                peak, profile.errors[span] = min(peak, profile.usual[side, span]), 0.0
            peaks[profile.hour % len(peaks)] = peak if compared else math.nan
            profile.peak[side, span] = 0.0

        strains, day = past.strains[side], profile.hour // profile.hours % DAYS
        if not profile.hour % profile.hours:
            sort_into(profile.ordered, strains, DAYS)
            profile.habitual[side], strains[day] = profile.ordered[DAYS - 2], 0.0
        if not in_incident:  # or it may yet prove to be lasting, and then is no habit
            worst = min(profile.worst[side], GROWTH * wariness(profile, side))
            strains[day], profile.worst[side] = max(strains[day], worst), 0.0
    profile.troubled = 0


@rare_kernel
def open_hour(profile: Struct) -> None:
    past, usual = profile.past, profile.usual
    profile.burst = 0.0
    for side in range(2):
        for span in range(N_SPANS):
            usual[side, span] = _usual_peak(profile, past.peaks[side, span])
        # A weekly job may be shorter or more uneven than a slot shows.
        weekly = _both(past.extremes[side], profile.hour, profile.days * profile.hours)
        if weekly > usual[side, 0]:
            profile.burst = max(profile.burst, weekly - usual[side, 0])
        # Noise that was abnormal on both of the last two days has become the way things are.
        daily = _both(past.extremes[side], profile.hour, profile.hours)
        if daily > MARGIN * usual[side, 0]:
            for span in range(N_SPANS):
                usual[side, span] = max(usual[side, span], daily * math.sqrt(profile.rates[span]))


@kernel
def _both(extremes: Vector, hour: int, period: int) -> float:
    """What the last two periods both reached around this hour, or the last if it is alone."""
    last, earlier = around(extremes, hour - period, 1)[0], around(extremes, hour - 2 * period, 1)[0]
    return earlier if earlier < last else last


@kernel
def open_slot(profile: Struct, grain: float) -> None:
    """`grain` is the least change that the series has made."""
    least = max(ERRORS * profile.mean_error, 1e-12 * abs(profile.level), 1e-150)
    stray = GRAINS * grain + MARGIN * profile.burst  # what single steps may add to a mean
    for side in range(2):
        floor = swing(profile, side) + SWING * profile.sway
        for span in range(N_SPANS):
            usual = max(profile.usual[side, span], 0.5 * profile.usual[1 - side, span])
            tolerance = MARGIN * usual + floor + stray * profile.rates[span]
            profile.tolerances[side, span] = least if tolerance < least else tolerance


@kernel_with()
def _usual_peak(profile: Struct, peaks: Vector) -> float:
    """Around this hour, the third highest of the DAYS; of fewer, the second or the highest."""
    first = second = third = 0.0
    days, hour, hours = 0, profile.hour, profile.hours
    for day in range(1, DAYS + 1):
        peak = around(peaks, hour - day * hours, 1)[0]
        if peak == peak:
            days += 1
            peak, first = in_order(peak, first)
            peak, second = in_order(peak, second)
            third = in_order(peak, third)[1]
    if days < FEWEST_DAYS:
        return math.inf
    return first if days < 8 else second if days < 16 else third
