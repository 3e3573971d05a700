"""Opens an incident when a step is abnormal, and closes it when all has been calm a while.

An incident is followed whichever way it goes and however small it is, so that the recovery from
one that the user does not want is not taken for another. It is reported once it is wanted and has
lasted, and again if it gets much worse.
"""

from __future__ import annotations

import math

from streamts.kernels.incidents import course, profile, records, signs, verdicts
from streamts.kernels.incidents.signs import DWELL, GAP, JUMP, MEAN, NOVELTY, REPEATS, VALUE
from streamts.kernels.incidents.verdicts import (
    CAUSES,
    DOWN,
    HEADINGS,
    SHIFT,
    SILENCE,
    SPIKE,
    STUCK,
    UP,
)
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

# The first words of the state.
OUTCOMES = ("expected", "score", "alert", "incident", "heading", "cause", "lower", "upper")

CALM = 16  # steps that close an incident; up to four times as many close a long one
CALM_SLOTS = 4  # and the least time that does
LASTS = 32  # abnormal steps in an incident that is more than brief
PATIENCE = 400  # steps after which an incident has become the way things are
ONSET = 3  # steps that an incident takes to show its size
WORSE = 4.0  # times its size so far, at which an incident is reported again


def layout(
    periods: tuple[float, ...], sensitivity: float, wanted: int, min_change: float, min_steps: int
) -> Layout:
    """`wanted` is UP, DOWN, or 0 for both. Only `periods` shapes what is learned."""
    return Layout(
        "incidents",
        expected=float,
        score=float,
        alert=Index(2),
        incident=Index(2),
        heading=Index(len(HEADINGS)),
        cause=Index(len(CAUSES)),
        lower=float,
        upper=float,
        waiting=int,  # calm steps still needed to close the incident, reported or not
        abnormal=int,  # steps of it
        age=int,  # steps since it was last reported
        before=float,  # what would be expected without it
        away=int,  # steps in a row that it has kept the series from there
        size=float,  # the furthest that it has gone, which after its ONSET is followed slowly
        stuck=Index(2),
        stirred=float,  # the profile's sway, which fades as slowly as the jumps that it causes
        excused=Index(2),  # whether this dwell spans a stuck spell, or began in an incident,
        unsettled=int,  # or before this many values were seen
        caution=Fixed(1.0 / sensitivity),
        wanted=Fixed(wanted),
        min_change=Fixed(min_change),
        min_steps=Fixed(min_steps),
        forgiven=Array(2, signs.COUNT),  # the fading part of a mean that is accounted for
        course=course.layout(),
        signs=signs.layout(),
        records=records.layout(sensitivity),
        profile=profile.layout(periods),  # last, so that `score_one` need not copy its past
    )


@kernel_with()
def step(detector: Struct, y: float, forecast: float, exact: bool) -> None:
    """Take a step. `y` is NaN if it is missing, and `forecast` if there is no forecaster.

    A forecast is `exact` if it read this step's features. Others may be a few steps early or late,
    and come with `course.offered`.
    """
    _assess(detector, y, forecast, exact)
    profile.remember(detector.profile, y, detector.signs.grain, detector.abnormal)


@kernel_with()
def silence(detector: Struct) -> None:
    """After a missing step: open an incident if the gap is well beyond those before."""
    gap, book = detector.signs.now[GAP], detector.records
    if gap >= detector.min_steps and gap > records.limit(book, 0, GAP, book.since):
        detector.alert = detector.cause != SILENCE
        detector.score, detector.incident, detector.heading, detector.cause = 1.0, 1, 0, SILENCE


@kernel_with()
def overlook(detector: Struct, forecast: float) -> None:
    """Let a step pass that is neither judged nor learned, and end any incident."""
    if detector.waiting:
        _end(detector, True)
    _close(detector)
    step(detector, math.nan, forecast, False)
    detector.signs.now[GAP] = detector.signs.now[REPEATS] = detector.stuck = 0


@kernel_with()
def _assess(detector: Struct, y: float, forecast: float, exact: bool) -> None:
    series, book, week = detector.signs, detector.records, detector.profile
    detector.alert = 0
    informed = forecast == forecast
    timed = week.known and not (informed and exact)  # features say more than the time of the week
    held = course.follow(detector.course, book, y, forecast) if informed and not exact else forecast
    low = -records.limit(book, 1, VALUE, series.steps)
    high = records.limit(book, 0, VALUE, series.steps)
    detector.lower = -verdicts.bound(detector, 1, -low, timed)
    detector.upper = verdicts.bound(detector, 0, high, timed)
    detector.expected = week.expected if timed else forecast if informed else series.level
    if y != y:
        signs.skip(series, GAP)
        detector.score = 0.0
        return
    profile.measure(week, y)
    if detector.stuck and y == series.now[VALUE]:
        _stay_stuck(detector, y, timed)
        return
    was_quiet = detector.cause == STUCK and detector.lower <= series.now[VALUE] <= detector.upper
    own = signs.measure(series, y, held, exact, low, high)
    if not (timed or informed):
        detector.expected = own
    if series.blurred:
        series.now[NOVELTY] = book.middles[0, NOVELTY]

    was_silent = detector.cause == SILENCE
    if was_silent or (was_quiet and not detector.lower <= y <= detector.upper):
        _close(detector)  # a quiet spell must not hide what ends it
    was_open = detector.waiting > 0
    if timed or not was_open:
        detector.before = detector.expected
    if not series.now[DWELL]:
        detector.excused = was_open or series.seen < detector.unsettled
    if _judge(detector, y, timed):
        detector.abnormal += 1
        calm = max(CALM, int(CALM_SLOTS * week.width))
        detector.waiting = max(calm, min(detector.abnormal // 4, 4 * calm))
    elif was_open:
        detector.waiting -= 1

    series.now[GAP] = 0.0
    book.age += 1
    stretch = records.stretch(week)
    if detector.waiting:
        if book.age >= min(PATIENCE * stretch, series.seen // 2):
            signs.settle(series, series.now[MEAN])
            records.close(book, series, records.ORDINARY)
    elif was_open or was_silent:
        _end(detector, was_silent or detector.abnormal >= LASTS)
        _close(detector)
    elif records.is_full(book, series.seen, stretch):
        records.close(book, series, records.ORDINARY)


@kernel
def _stay_stuck(detector: Struct, y: float, timed: bool) -> None:
    """The signs learn nothing from a stuck value, but it may come to matter as the day goes on."""
    signs.skip(detector.signs, REPEATS)
    records.note(detector.records, 0, REPEATS, detector.signs.now[REPEATS])
    detector.abnormal, detector.excused = detector.abnormal + 1, 1
    if timed:
        _, reach, cause, change = verdicts.of_profile(detector, y)
        if reach > 1.0 and not detector.incident:
            detector.score = _score(reach)
            _report(detector, y, True, cause, change)


@kernel
def _judge(detector: Struct, y: float, timed: bool) -> bool:
    """Set the score, report what is due, and return whether the step is abnormal."""
    abnormal, reach, cause, change = verdicts.of_signs(detector, timed)
    if timed:
        strained, its_reach, its_cause, its_change = verdicts.of_profile(detector, y)
        abnormal = abnormal or strained
        if its_reach > reach:
            reach, cause, change = its_reach, its_cause, its_change
    series = detector.signs
    repeats = records.limit(detector.records, 0, REPEATS, series.steps)
    detector.stuck = series.now[REPEATS] > repeats and verdicts.may_be_stuck(detector)
    detector.score = _score(reach)
    if abnormal or detector.waiting:
        _report(detector, y, reach > 1.0, cause, change)
    return abnormal


@kernel
def _score(reach: float) -> float:
    return 1.0 - 1.0 / (1.0 + reach)


@kernel_with()
def _report(detector: Struct, y: float, wanted: bool, cause: int, change: float) -> None:
    """Take a step of an incident, which is `wanted` if it is abnormal in a way that matters."""
    moved, noise = y - detector.before, _noise(detector)
    detector.away = detector.away + 1 if abs(moved) > noise else 0
    size = max(abs(moved), noise)
    if y >= 0.0 and -moved > noise:  # a fall to a tenth is as bad as a rise to ten times
        size *= detector.before / max(y + noise, 0.1 * detector.before)

    detector.age += 1
    worse = detector.age >= ONSET and size > WORSE * detector.size > 0.0
    if wanted and not detector.incident:
        # The signs echo a spike for some steps, so they count only once that would have died down.
        if detector.stuck or max(detector.away, detector.abnormal - CALM, 1) >= detector.min_steps:
            detector.alert, detector.incident, detector.age = 1, 1, 0
            detector.heading, detector.cause = UP if change > 0.0 else DOWN, cause
    elif wanted and worse and verdicts.is_wanted(detector, moved):
        detector.alert, detector.age, detector.heading = 1, 0, UP if moved > 0.0 else DOWN
    if size > detector.size:
        at_once = detector.age < ONSET or not detector.size
        detector.size += (size - detector.size) / (1 if at_once else CALM)

    if wanted and detector.incident:
        if detector.stuck:
            detector.cause = STUCK
        elif detector.cause == SPIKE and detector.abnormal >= CALM:
            detector.cause = SHIFT


@kernel
def _noise(detector: Struct) -> float:
    """About as far as an ordinary value lies from what is expected."""
    jump, week = records.line(detector.records, 0, JUMP), detector.profile
    return 0.5 * (min(jump, week.tolerances[0, 0]) if week.known else jump)


@kernel_with()
def _end(detector: Struct, lasted: bool) -> None:
    """What an incident has left in the slower signs must set no record, and open no other."""
    series, book, forgiven = detector.signs, detector.records, detector.forgiven
    records.close(book, series, records.LASTING if lasted else records.BRIEF)
    detector.unsettled = series.seen + lasted * signs.LONG // 4
    now = series.now
    forgiven[0, NOVELTY] = max(now[NOVELTY] - book.middles[0, NOVELTY], 0.0)
    for sign in range(MEAN, NOVELTY):
        now[sign] += forgiven[1, sign] - forgiven[0, sign]
        forgiven[0, sign] = forgiven[1, sign] = 0.0
        if not -records.line(book, 1, sign) <= now[sign] <= records.line(book, 0, sign):
            now[sign] = book.middles[0, sign]
    series.level = now[MEAN]


@kernel
def _close(detector: Struct) -> None:
    detector.incident = detector.heading = detector.cause = 0
    detector.waiting = detector.abnormal = detector.age = detector.away = 0
    detector.size = 0.0


@entry
def learn_one(plan: Plan, state: Vector, y: float, forecast: float, exact: bool) -> float:
    detector = view(plan, state)
    step(detector, y, forecast, exact)
    return detector.score


@entry
def score_one(
    plan: Plan, state: Vector, spare: Vector, y: float, forecast: float, exact: bool
) -> float:
    """Judge the step on a copy in `spare`."""
    for k in range(len(state) - profile.size_of_past(view(plan, state).profile)):
        spare[k] = state[k]
    detector = view(plan, spare)
    _assess(detector, y, forecast, exact)
    return detector.score


@bulk_entry
def learn_many(plan: Plan, state: Vector, ys: Vector, out: Matrix) -> None:
    """Write each step's OUTCOMES to its row of `out`."""
    detector = view(plan, state)
    for t in range(len(ys)):
        step(detector, ys[t], math.nan, False)
        for i in range(len(OUTCOMES)):
            out[t, i] = state[i]
