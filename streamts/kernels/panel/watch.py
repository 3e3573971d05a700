"""An incident detector beside a key's model, and what its results say."""

from __future__ import annotations

import functools
import math

from streamts.kernels.incidents import course, detector
from streamts.kernels.runtime import verbs
from streamts.kernels.runtime.compiler import entry, generic, kernel, kernel_with
from streamts.kernels.runtime.layout import (
    Array,
    Fixed,
    Index,
    Layout,
    Plan,
    Struct,
    Vector,
    scratch,
)
from streamts.kernels.runtime.structs import view

FIGURES = ("observed", "expected", "score", "heading", "cause", "incident", "alert")
OBSERVED, EXPECTED, SCORE, HEADING, CAUSE, INCIDENT, ALERT = range(len(FIGURES))


@functools.lru_cache(maxsize=64)
def layout(judge: Layout | None, n_features: int, zero: bool) -> Layout:
    if judge is None:
        return Layout("unwatched")
    return Layout(
        "watched",
        started=Index(2),  # whether the model has had a value
        opened=int,  # incidents so far
        reported=int,
        latest=Array(ALERT),  # the figures of the last step
        opening=Array(ALERT),  # and of the last that opened an incident
        zero=Fixed(zero),  # whether a step with no event is
        judge=judge,
        xs=scratch(course.STEPS, n_features),
    )


@generic
def observe(watch: Struct, model: Struct, y: float, x: Vector, silent: bool) -> None:
    """Judge the step that `model` is about to learn."""


@generic
def report(watch: Struct, shown: Struct, out: Vector) -> None:
    """Write the figures of `shown`, which is `watch` or a copy that has gone further.

    An event may close many steps, and a pending step is judged twice. Counting makes each incident
    one alert, which comes with the figures of the step that opened it. Where absent steps are
    zero, one wrong time looks like an outage, so a fall that only the copy has seen has to wait.
    """


@observe.register("unwatched")
def _overlook(watch: Struct, model: Struct, y: float, x: Vector, silent: bool) -> None:
    pass


@report.register("unwatched")
def _report_nothing(watch: Struct, shown: Struct, out: Vector) -> None:
    pass


@observe.register("watched")
def _observe(watch: Struct, model: Struct, y: float, x: Vector, silent: bool) -> None:
    for k in range(len(x)):
        watch.xs[0, k] = x[k]
    expected = _offer(watch, model, 1)
    if not len(x) and course.side_of(watch.judge.records, y - expected):
        _offer(watch, model, course.STEPS)
    _judge(watch, y, expected, silent)


@kernel_with()
def _offer(watch: Struct, model: Struct, steps: int) -> float:
    offered = watch.judge.course.offered
    verbs.forecast(model, watch.xs[:steps], offered[:steps])
    return offered[0]


@kernel_with()
def _judge(watch: Struct, y: float, expected: float, silent: bool) -> None:
    judge, latest = watch.judge, watch.latest
    expected = expected if watch.started else math.nan
    detector.step(judge, y, expected, watch.xs.size > 0)
    if silent and y != y:
        detector.silence(judge)
    latest[OBSERVED], latest[EXPECTED] = y, expected
    latest[SCORE], latest[INCIDENT] = judge.score, judge.incident
    latest[HEADING], latest[CAUSE] = judge.heading, judge.cause
    watch.started = watch.started or y == y
    if judge.alert:
        watch.opened += 1
        for k in range(len(latest)):
            watch.opening[k] = latest[k]


@report.register("watched")
@kernel
def _report(watch: Struct, shown: Struct, out: Vector) -> None:
    if watch.zero and shown.opened > watch.opened and shown.opening[HEADING] == detector.DOWN:
        shown = watch
    alert = shown.opened > watch.reported
    for k in range(ALERT):
        out[k] = shown.opening[k] if alert else shown.latest[k]
    if not shown.started:
        out[OBSERVED] = out[EXPECTED] = math.nan
    out[ALERT], watch.reported = alert, shown.opened


# Entries for models that are not compiled.


@entry
def judge_one(plan: Plan, state: Vector, y: float, expected: float, silent: bool) -> None:
    _judge(view(plan, state), y, expected, silent)


@entry
def report_one(plan: Plan, state: Vector, shown: Vector, out: Vector) -> None:
    _report(view(plan, state), view(plan, shown), out)
