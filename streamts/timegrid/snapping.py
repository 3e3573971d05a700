"""Putting whole columns of times on their steps."""

from __future__ import annotations

import numpy as np

from streamts.timegrid.frequency import Frequency, Ints
from streamts.timegrid.zones import Zone, standard_offset


def usual_origin(freq: Frequency, zone: Zone) -> int:
    """The position of a step on the usual grid. Steps of elapsed time follow the winter's clock."""
    if freq.local or zone is None or not freq.width:
        return freq.origin
    return -standard_offset(zone) % freq.width


def containing_steps(freq: Frequency, times: Ints, zone: Zone = None) -> tuple[Ints, Ints]:
    """The step whose span holds each time, on the usual grid of `zone`, as pandas resamples.

    Return the steps' numbers and their times.
    """
    width, origin = freq.width or freq.stride, usual_origin(freq, zone)
    steps = (freq.calendar.position(times) - origin + freq.lead) // width
    return steps, freq.calendar.time(origin + steps * width)


def nearest_steps(freq: Frequency, times: Ints, codes: Ints, east: int = 0) -> tuple[Ints, Ints]:
    """Likewise for the nearest step, where each run of equal `codes` has a grid of its own.

    `east` is the offset of the clocks on which a round time is round.
    """
    width, positions = freq.width or freq.stride, freq.calendar.position(times + east)
    phases = _usual_phases(codes, positions % width, width)
    steps = (positions - phases + width // 2) // width
    return steps, freq.calendar.time(phases + steps * width) - east


def _usual_phases(codes: Ints, phases: Ints, width: int) -> Ints:
    """For each row, where its series' steps fall: at the median of the series' own times."""
    if not ((np.diff(phases) != 0) & (np.diff(codes) == 0)).any():
        return phases
    starts = np.append(0, np.flatnonzero(np.diff(codes)) + 1)
    sizes = np.diff(starts, append=len(codes))
    # Phases lie on a circle. Cut it opposite to their mean, so that 59 is next to 0.
    mean = np.angle(np.add.reduceat(np.exp(2j * np.pi * phases / width), starts)) / (2 * np.pi)
    cut = np.repeat(np.rint((mean - 0.5) * width).astype(np.int64), sizes)
    medians = phases[np.lexsort(((phases - cut) % width, codes))[starts + sizes // 2]]
    is_round = np.minimum(medians, width - medians) <= width // 50
    return np.repeat(np.where(is_round, 0, medians), sizes)
