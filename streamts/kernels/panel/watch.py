"""An incident detector beside a key's model, and what its results say."""

from __future__ import annotations

import functools
import math

from streamts.kernels.incidents import course, detector, profile
from streamts.kernels.runtime import verbs
from streamts.kernels.runtime.compiler import entry, generic, kernel, kernel_with
from streamts.kernels.runtime.layout import (
    Array,
    Index,
    Layout,
    Matrix,
    Plan,
    Struct,
    Vector,
    scratch,
)
from streamts.kernels.runtime.structs import view

FIGURES = (
    *("observed", "expected", "score", "heading", "cause", "incident"),
    *("lower", "upper", "alert"),
)
OBSERVED, EXPECTED, SCORE, HEADING, CAUSE, INCIDENT, LOWER, UPPER, ALERT = range(len(FIGURES))
# The words of a timeline's `heard`: the last step that was reported, and the last one that is known
# to lie in an incident that has had its alert.
REPORTED, COVERED = range(2)
# A timeline's `mutes` has its latest windows, newest first: the step before each, and its last.
MUTES = 8


@functools.lru_cache(maxsize=64)
def layout(judge: Layout | None, n_features: int) -> Layout:
    if judge is None:
        return Layout("unwatched")
    return Layout(
        "watched",
        started=Index(2),  # whether the model has had a value
        step=float,  # the last that was judged
        opened=int,  # incidents so far
        opened_at=float,  # the step that opened the last
        latest=Array(ALERT),  # the figures of the last step
        opening=Array(ALERT),  # and of the last that opened an incident
        judge=judge,
        xs=scratch(course.STEPS, n_features),
    )


@generic
def observe(
    watch: Struct, model: Struct, y: float, x: Vector, step: float, silent: bool, mutes: Matrix
) -> float:
    """Judge the step that `model` is about to learn. Return its value, or NaN if it is muted."""
    raise NotImplementedError


@generic
def report(watch: Struct, heard: Vector, sure: float, out: Vector) -> None:
    """Write the figures of the last step, or of the one that opened an incident if that is news.

    An event may close many steps, and a rebuilt watch judges old steps again, so `heard` makes each
    incident one alert. An incident that opened after the step `sure` has to wait.
    """


@observe.register("unwatched")
def _overlook(
    watch: Struct, model: Struct, y: float, x: Vector, step: float, silent: bool, mutes: Matrix
) -> float:
    return y


@report.register("unwatched")
def _report_nothing(watch: Struct, heard: Vector, sure: float, out: Vector) -> None:
    pass


@observe.register("watched")
def _observe(
    watch: Struct, model: Struct, y: float, x: Vector, step: float, silent: bool, mutes: Matrix
) -> float:
    for k in range(len(x)):
        watch.xs[0, k] = x[k]
    expected = _offer(watch, model, 1)
    if not len(x) and course.side_of(watch.judge.records, y - expected):
        _offer(watch, model, course.STEPS)
    muted = is_muted(mutes, step)
    _judge(watch, y, expected, step, silent, muted)
    return math.nan if muted else y


@kernel
def is_muted(mutes: Matrix, step: float) -> bool:
    muted = False
    for k in range(len(mutes)):
        muted |= mutes[k, 0] < step <= mutes[k, 1]
    return muted


@kernel_with()
def _offer(watch: Struct, model: Struct, steps: int) -> float:
    offered = watch.judge.course.offered
    verbs.forecast(model, watch.xs[:steps], offered[:steps])
    return offered[0]


@kernel_with()
def _judge(
    watch: Struct, y: float, expected: float, step: float, silent: bool, muted: bool
) -> None:
    judge, latest = watch.judge, watch.latest
    expected = expected if watch.started else math.nan
    if judge.profile.steps and step > watch.step + 1.0:  # a long gap was shortened
        profile.skip(judge.profile, step - watch.step - 1.0, judge.signs.grain)
    watch.step = step
    if muted:
        detector.overlook(judge, expected)
    else:
        detector.step(judge, y, expected, watch.xs.size > 0)
        if silent and y != y:
            detector.silence(judge)
    latest[OBSERVED], latest[EXPECTED] = y, judge.expected if expected == expected else math.nan
    latest[LOWER] = judge.lower if judge.lower > -math.inf else math.nan
    latest[UPPER] = judge.upper if judge.upper < math.inf else math.nan
    latest[SCORE], latest[INCIDENT] = judge.score, judge.incident
    latest[HEADING], latest[CAUSE] = judge.heading, judge.cause
    watch.started = watch.started or (y == y and not muted)
    if judge.alert:
        watch.opened, watch.opened_at = watch.opened + 1, step
        for k in range(len(latest)):
            watch.opening[k] = latest[k]


@report.register("watched")
@kernel
def _report(watch: Struct, heard: Vector, sure: float, out: Vector) -> None:
    opened_at = watch.opened_at if watch.opened else -math.inf
    is_open = watch.latest[INCIDENT] > 0.0 and opened_at <= sure
    alert = heard[COVERED] < opened_at <= sure and (is_open or opened_at > heard[REPORTED])
    for k in range(ALERT):
        out[k] = watch.opening[k] if alert else watch.latest[k]
    if not watch.started:
        out[OBSERVED] = out[EXPECTED] = out[LOWER] = out[UPPER] = math.nan
    out[INCIDENT], out[ALERT] = alert or is_open, alert
    heard[REPORTED] = max(heard[REPORTED], sure)
    if alert or is_open:
        heard[COVERED] = max(heard[COVERED], sure if is_open else opened_at)


# Entries for models that are not compiled.


@entry
def judge_one(
    plan: Plan, state: Vector, y: float, expected: float, step: float, silent: bool, muted: bool
) -> None:
    _judge(view(plan, state), y, expected, step, silent, muted)


@entry
def report_one(plan: Plan, state: Vector, heard: Vector, sure: float, out: Vector) -> None:
    _report(view(plan, state), heard, sure, out)
