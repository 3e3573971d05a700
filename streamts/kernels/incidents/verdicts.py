"""Holds a step's signs and strains against their limits.

Until the profile knows the time of the week, all the signs are watched. From then on its strains
find what is out of place, and of the signs only those that can see something sooner: a value, a
jump or a repeat that breaks all records.

A reach is 1 at a limit. Each function returns whether anything is past its limit; and of what the
user wants to hear of, the furthest reach, its cause, and the change in the series' units.
"""

from __future__ import annotations

import math

from streamts.kernels.incidents import records, signs, tolerances
from streamts.kernels.incidents.signs import DRIFT, DWELL, GAP, JUMP, NOVELTY, REPEATS, VALUE
from streamts.kernels.runtime.compiler import kernel, kernel_with
from streamts.kernels.runtime.layout import Struct

HEADINGS = (None, "up", "down")
UP, DOWN = 1, 2
CAUSES = (None, "spike", "shift", "stuck", "shape", "silence")
SPIKE, SHIFT, STUCK, SHAPE, SILENCE = range(1, 6)


@kernel
def of_signs(detector: Struct, timed: bool) -> tuple[bool, float, int, float]:
    series, book, forgiven = detector.signs, detector.records, detector.forgiven
    abnormal, worst, culprit = False, 0.0, 0
    if timed:
        detector.stirred = max(_sway(detector.profile), detector.stirred * signs.fading(NOVELTY))
    for sign in range(signs.COUNT):
        if timed:
            watched = sign <= JUMP or (sign == REPEATS and may_be_stuck(detector))
        elif sign == REPEATS:
            watched = may_be_stuck(detector)
        else:
            watched = sign != GAP and not (sign == DWELL and detector.excused)
        for side in range(2):
            raw = -series.now[sign] if side else series.now[sign]
            # A mean is held at its limit, so that it falls back as soon as the incident ends.
            forgiven[side, sign] *= signs.fading(sign) if forgiven[side, sign] > 1e-200 else 0.0
            value, middle = raw - forgiven[side, sign], book.middles[side, sign]
            if watched and (side == 0 or sign < NOVELTY) and value > middle:
                limit = records.limit(book, side, sign, series.steps)
                if timed:
                    limit = _foreseen(detector, side, sign, limit)
                reach = (value - middle) / (limit - middle) if limit > middle else math.inf
                if reach > worst and _is_wanted_sign(detector, sign):
                    worst, culprit = reach, sign
                if reach > 1.0:
                    abnormal, value = True, raw
                    forgiven[side, sign] = raw - limit
            # What has jumped up may fall as far.
            records.note(book, side, sign, abs(value) if sign in (JUMP, DRIFT) else value)
    cause = SPIKE if culprit <= JUMP else SHIFT if culprit <= DRIFT else SHAPE
    return abnormal, worst, cause, signs.change(series, culprit)


@kernel_with()
def of_profile(detector: Struct, y: float) -> tuple[bool, float, int, float]:
    profile = detector.profile
    abnormal, worst, cause, change = False, 0.0, 0, y - profile.expected
    for span in range(tolerances.N_SPANS):
        strain = profile.strains[span]
        limit = detector.caution * tolerances.wariness(profile, int(strain < 0.0))
        reach = abs(strain) / limit
        if reach > 1.0:
            abnormal, profile.strains[span] = True, math.copysign(limit, strain)
        if reach > worst and strain * change > 0.0 and is_wanted(detector, change):
            worst, cause = reach, SHIFT if span else SPIKE
    return abnormal, worst, cause, change


@kernel
def bound(detector: Struct, side: int, record: float, timed: bool) -> float:
    """The value past which one step is abnormal, whatever came before it. Side 1 is negated."""
    if not timed:
        return record
    profile = detector.profile
    room = detector.caution * tolerances.wariness(profile, side) * profile.tolerances[side, 0]
    return min(_foreseen(detector, side, VALUE, record), _edge(profile, side) + room)


@kernel
def may_be_stuck(detector: Struct) -> bool:
    """Not while it rests where it always does at this time, as in a shop that is shut."""
    now, profile = detector.signs.now, detector.profile
    rests = profile.known and (now[VALUE] == profile.band[0] or now[VALUE] == profile.band[1])
    return not rests and now[REPEATS] + 1.0 >= detector.min_steps


@kernel
def is_wanted(detector: Struct, change: float) -> bool:
    against = detector.wanted == (DOWN if change > 0.0 else UP)
    return not against and abs(change) >= detector.min_change


@kernel
def _is_wanted_sign(detector: Struct, sign: int) -> bool:
    if not (detector.wanted or detector.min_change):
        return True
    if detector.waiting and signs.is_relative(sign):  # it may be the way back
        return False
    return is_wanted(detector, signs.change(detector.signs, sign))


@kernel
def _edge(profile: Struct, side: int) -> float:
    return -profile.band[1] if side else profile.band[0]


@kernel
def _foreseen(detector: Struct, side: int, sign: int, limit: float) -> float:
    """Move a sign's limit past what the profile expects of this time, such as a weekly job."""
    profile = detector.profile
    if sign == VALUE:
        room = profile.usual[side, 0] + _sway(profile) + tolerances.swing(profile, side)
        return max(limit, _edge(profile, side) + detector.caution * room)
    return limit + detector.caution * detector.stirred if sign == JUMP else limit


@kernel
def _sway(profile: Struct) -> float:
    return profile.sway + tolerances.MARGIN * profile.burst
