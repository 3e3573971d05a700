"""A compiled forecaster with intervals around it.

To score a forecast that used features takes the features of the steps that it covered. So once
features appear, a copy of the model trails by `horizon` steps and makes the scored forecasts.
"""

from __future__ import annotations

import math

from streamts.kernels import intervals, verbs
from streamts.kernels.compiler import entry, kernel
from streamts.kernels.layout import Array, Index, Layout, Matrix, Plan, Struct, Vector, scratch
from streamts.kernels.structs import state_of, view


def layout(model: Layout, scores: Layout, horizon: int, n_features: int) -> Layout:
    fields = {
        "model": model,
        "intervals": scores,
        "forecasts": scratch(horizon),
        "xs": scratch(horizon, n_features),
    }
    if not n_features:
        return Layout("conformal", **fields)
    return Layout(
        "trailed_conformal",
        **fields,
        waiting=Index(horizon + 1),  # steps that the copy has yet to learn, oldest first
        ys=Array(horizon),
        values=Array(horizon, n_features),
        known=Array(horizon, n_features),
        copy=model,
    )


@verbs.learn.register("conformal")
def learn(conformal: Struct, y: float, x: Vector) -> None:
    verbs.learn(conformal.model, y, x)
    if y == y or conformal.intervals.clock:
        verbs.forecast(conformal.model, conformal.xs, conformal.forecasts)
        intervals.advance(conformal.intervals, y, conformal.forecasts)


@verbs.learn.register("trailed_conformal")
def learn_with_features(conformal: Struct, y: float, x: Vector) -> None:
    if conformal.waiting == 0:
        any_known = False
        for k in range(len(x)):
            any_known |= x[k] == x[k]
        if not any_known:
            for step in range(len(conformal.ys)):
                for k in range(len(x)):
                    conformal.xs[step, k] = x[k]
            learn(conformal, y, x)
            return
        source, copy = state_of(conformal.model), state_of(conformal.copy)
        for i in range(len(copy)):
            copy[i] = source[i]

    verbs.learn(conformal.model, y, x)
    if conformal.waiting == len(conformal.ys):
        _catch_up(conformal)
    newest = conformal.waiting
    conformal.waiting += 1
    conformal.ys[newest] = y
    for k in range(len(x)):
        conformal.known[newest, k] = x[k] == x[k]
        conformal.values[newest, k] = x[k] if x[k] == x[k] else 0.0
    if conformal.waiting == len(conformal.ys) and conformal.intervals.clock:
        _unpack(conformal, len(conformal.ys))
        verbs.forecast(conformal.copy, conformal.xs, conformal.forecasts)
        for step in range(len(conformal.ys)):
            error = abs(conformal.ys[step] - conformal.forecasts[step])
            intervals.observe(conformal.intervals, step, error)


@kernel
def _unpack(conformal: Struct, n_steps: int) -> None:
    xs, values, known = conformal.xs, conformal.values, conformal.known
    for step in range(n_steps):
        for k in range(xs.shape[1]):
            xs[step, k] = values[step, k] if known[step, k] else math.nan


@kernel
def _catch_up(conformal: Struct) -> None:
    """Teach the copy the oldest waiting step."""
    ys, values, known = conformal.ys, conformal.values, conformal.known
    _unpack(conformal, 1)
    verbs.learn(conformal.copy, ys[0], conformal.xs[0])
    conformal.intervals.clock += ys[0] == ys[0]
    for step in range(len(ys) - 1):
        ys[step] = ys[step + 1]
        for k in range(values.shape[1]):
            values[step, k], known[step, k] = values[step + 1, k], known[step + 1, k]
    conformal.waiting -= 1


@verbs.forecast.register("conformal")
@verbs.forecast.register("trailed_conformal")
def forecast(conformal: Struct, xs: Matrix, out: Vector) -> None:
    verbs.forecast(conformal.model, xs, out)


@verbs.bands.register("conformal")
@verbs.bands.register("trailed_conformal")
def bands(conformal: Struct, forecasts: Vector, out: Matrix) -> None:
    intervals.bands(conformal.intervals, forecasts, out)


# These entries need only the field `intervals`, so they also serve a model that runs in Python.


@entry
def bands_of(plan: Plan, state: Vector, forecasts: Vector, out: Matrix) -> None:
    intervals.bands(view(plan, state).intervals, forecasts, out)


@entry
def score_of(plan: Plan, state: Vector, error: float) -> float:
    return intervals.score(view(plan, state).intervals, error)


@entry
def note(plan: Plan, state: Vector, y: float, forecasts: Matrix) -> None:
    intervals.advance(view(plan, state).intervals, y, forecasts[0])


@entry
def review(plan: Plan, state: Vector, ys: Vector, forecasts: Matrix) -> None:
    for step in range(len(ys)):
        intervals.observe(view(plan, state).intervals, step, abs(ys[step] - forecasts[0, step]))
