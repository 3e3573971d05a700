"""Opens an incident when a sign passes its limit, and closes it when all have been calm a while.

An incident is followed whichever way it goes and however small it is, so that the recovery from
one that the user does not want is not taken for another. It is reported once it is wanted.
"""

from __future__ import annotations

import math

from streamts.kernels.incidents import course, records, signs
from streamts.kernels.incidents.signs import DRIFT, DWELL, GAP, JUMP, MEAN, NOVELTY, REPEATS, VALUE
from streamts.kernels.runtime.compiler import bulk_entry, entry, kernel, kernel_with
from streamts.kernels.runtime.layout import (
    Array,
    Fixed,
    Index,
    Layout,
    Matrix,
    Plan,
    Struct,
    Vector,
)
from streamts.kernels.runtime.structs import view

OUTCOMES = ("expected", "score", "alert", "incident", "heading", "cause")  # the first of the state
HEADINGS = (None, "up", "down")
UP, DOWN = 1, 2
CAUSES = (None, "spike", "shift", "stuck", "shape", "silence")
SPIKE, SHIFT, STUCK, SHAPE, SILENCE = range(1, 6)

CALM = 16  # steps that close an incident; up to four times as many close a long one
LASTS = 32  # abnormal steps in an incident that is more than brief
PATIENCE = 400  # steps after which an incident has become the way things are


def layout(sensitivity: float, wanted: int, min_change: float) -> Layout:
    """`wanted` is UP, DOWN, or 0 for both."""
    return Layout(
        "incidents",
        expected=float,
        score=float,
        alert=Index(2),
        incident=Index(2),
        heading=Index(len(HEADINGS)),
        cause=Index(len(CAUSES)),
        waiting=int,  # calm steps still needed to close the incident, reported or not
        abnormal=int,  # steps of it
        excused=Index(2),  # whether this dwell spans a stuck spell, or began in an incident,
        unsettled=int,  # or before this many values were seen
        wanted=Fixed(wanted),
        min_change=Fixed(min_change),
        forgiven=Array(2, signs.COUNT),  # the fading part of a mean that is accounted for
        course=course.layout(),
        signs=signs.layout(),
        records=records.layout(sensitivity),
    )


@kernel_with()
def step(detector: Struct, y: float, forecast: float, exact: bool) -> None:
    """Take a step. `y` is NaN if it is missing, and `forecast` if there is no forecaster.

    A forecast is `exact` if it read this step's features. Others may be a few steps early or late,
    and come with `course.offered`.
    """
    series, book = detector.signs, detector.records
    detector.alert = 0
    informed = forecast == forecast
    held = course.follow(detector.course, book, y, forecast) if informed and not exact else forecast
    if y != y or (y == series.now[VALUE] and _is_stuck(detector)):
        signs.skip(series, GAP if y != y else REPEATS)
        detector.expected = forecast if informed else series.level
        if y == y:
            detector.abnormal, detector.excused = detector.abnormal + 1, 1
            records.note(book, 0, REPEATS, series.now[REPEATS])
        else:
            detector.score = 0.0
        return
    low = -records.limit(book, 1, VALUE, series.steps)
    high = records.limit(book, 0, VALUE, series.steps)
    was_quiet = detector.cause == STUCK and low <= series.now[VALUE] <= high
    own = signs.measure(series, y, held, exact, low, high)
    detector.expected = forecast if informed else own
    if series.blurred:
        series.now[NOVELTY] = book.middles[0, NOVELTY]

    was_silent = detector.cause == SILENCE
    if was_silent or (was_quiet and not low <= y <= high):
        _close(detector)  # a quiet spell must not hide what ends it
    was_open = detector.waiting > 0
    if not series.now[DWELL]:
        detector.excused = was_open or series.seen < detector.unsettled
    if _judge(detector):
        detector.abnormal += 1
        detector.waiting = max(CALM, min(detector.abnormal // 4, 4 * CALM))
    elif was_open:
        detector.waiting -= 1

    series.now[GAP] = 0.0
    book.age += 1
    if detector.waiting:
        if book.age >= min(PATIENCE, series.seen // 2):
            signs.settle(series, series.now[MEAN])
            records.close(book, series, records.ORDINARY)
    elif was_open or was_silent:
        lasted = was_silent or detector.abnormal >= LASTS
        records.close(book, series, records.LASTING if lasted else records.BRIEF)
        detector.unsettled = series.seen + lasted * signs.LONG // 4
        _forgive(detector)
        _close(detector)
    elif records.is_full(book, series.seen):
        records.close(book, series, records.ORDINARY)


@kernel_with()
def silence(detector: Struct) -> None:
    """After a missing step: open an incident if the gap is well beyond those before."""
    if detector.signs.now[GAP] > records.limit(detector.records, 0, GAP, detector.records.since):
        detector.alert = detector.cause != SILENCE
        detector.score, detector.incident, detector.heading, detector.cause = 1.0, 1, 0, SILENCE


@kernel
def _is_stuck(detector: Struct) -> bool:
    series = detector.signs
    return series.now[REPEATS] > records.limit(detector.records, 0, REPEATS, series.steps)


@kernel
def _close(detector: Struct) -> None:
    detector.incident = detector.heading = detector.cause = 0
    detector.waiting = detector.abnormal = 0


@kernel
def _forgive(detector: Struct) -> None:
    """What an incident has left in the slower signs must set no record, and open no other."""
    now, book, forgiven = detector.signs.now, detector.records, detector.forgiven
    forgiven[0, NOVELTY] = max(now[NOVELTY] - book.middles[0, NOVELTY], 0.0)
    for sign in range(MEAN, NOVELTY):
        now[sign] += forgiven[1, sign] - forgiven[0, sign]
        forgiven[0, sign] = forgiven[1, sign] = 0.0
        if not -book.limits[1, sign] <= now[sign] <= book.limits[0, sign]:
            now[sign] = book.middles[0, sign]


@kernel
def _judge(detector: Struct) -> bool:
    """Hold the signs against their limits, and return whether any is past one."""
    series, book, forgiven = detector.signs, detector.records, detector.forgiven
    abnormal, worst, culprit = False, 0.0, 0
    for sign in range(signs.COUNT):
        watched = sign != GAP and not (sign == DWELL and detector.excused)
        for side in range(2):
            raw = -series.now[sign] if side else series.now[sign]
            # A mean is held at its limit, so that it falls back as soon as the incident ends.
            forgiven[side, sign] *= signs.fading(sign) if forgiven[side, sign] > 1e-200 else 0.0
            value, middle = raw - forgiven[side, sign], book.middles[side, sign]
            if watched and (side == 0 or sign < NOVELTY) and value > middle:
                limit = records.limit(book, side, sign, series.steps)
                reach = (value - middle) / (limit - middle) if limit > middle else math.inf
                if reach > worst and _is_wanted(detector, sign):
                    worst, culprit = reach, sign
                if reach > 1.0:
                    abnormal, value = True, raw
                    forgiven[side, sign] = raw - limit
            # What has jumped up may fall as far.
            records.note(book, side, sign, abs(value) if sign in (JUMP, DRIFT) else value)

    detector.score = 1.0 - 1.0 / (1.0 + worst)
    if worst > 1.0:
        if not detector.incident:
            detector.alert = detector.incident = 1
            detector.heading = UP if signs.change(series, culprit) > 0.0 else DOWN
            detector.cause = SPIKE if culprit <= JUMP else SHIFT if culprit <= DRIFT else SHAPE
        if _is_stuck(detector):
            detector.cause = STUCK
        elif detector.cause == SPIKE and detector.abnormal >= CALM:
            detector.cause = SHIFT
    return abnormal


@kernel
def _is_wanted(detector: Struct, sign: int) -> bool:
    if not (detector.wanted or detector.min_change):
        return True
    if detector.waiting and signs.is_relative(sign):  # it may be the way back
        return False
    change = signs.change(detector.signs, sign)
    against = detector.wanted == (DOWN if change > 0.0 else UP)
    return not against and abs(change) >= detector.min_change


@entry
def learn_one(plan: Plan, state: Vector, y: float, forecast: float, exact: bool) -> float:
    detector = view(plan, state)
    step(detector, y, forecast, exact)
    return detector.score


@entry
def score_one(
    plan: Plan, state: Vector, spare: Vector, y: float, forecast: float, exact: bool
) -> float:
    """Take the step on a copy in `spare`."""
    for k in range(len(state)):
        spare[k] = state[k]
    detector = view(plan, spare)
    step(detector, y, forecast, exact)
    return detector.score


@bulk_entry
def learn_many(plan: Plan, state: Vector, ys: Vector, out: Matrix) -> None:
    """Write each step's OUTCOMES to its row of `out`."""
    detector = view(plan, state)
    for t in range(len(ys)):
        step(detector, ys[t], math.nan, False)
        for i in range(len(OUTCOMES)):
            out[t, i] = state[i]
