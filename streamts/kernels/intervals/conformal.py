"""A compiled forecaster with intervals around it.

To score a forecast that used features takes the features of the steps that it covered. So once
features appear, a copy of the model trails by `horizon` steps and makes the scored forecasts.
"""

from __future__ import annotations

import math

from streamts.kernels.intervals import intervals
from streamts.kernels.intervals.drivers import all_known
from streamts.kernels.running import fill
from streamts.kernels.runtime import verbs
from streamts.kernels.runtime.compiler import entry, generic, kernel_with
from streamts.kernels.runtime.layout import (
    Array,
    Fixed,
    Index,
    Layout,
    Matrix,
    Plan,
    Struct,
    Vector,
    scratch,
)
from streamts.kernels.runtime.structs import state_of, view


def layout(model: Layout, scores: Layout, horizon: int, n_features: int, shares: Vector) -> Layout:
    """`shares` is the grid at which the model is asked for quantiles, or empty if it has none."""
    fields = {
        "model": model,
        "intervals": scores,
        "asking": Layout("for_quantiles" if len(shares) else "for_points", shares=Fixed(shares)),
        "forecasts": scratch(horizon),
        "base": scratch(horizon, len(shares)),
        "xs": scratch(horizon + 1, n_features),
    }
    if not n_features:
        return Layout("conformal", **fields)
    return Layout(
        "trailed_conformal",
        **fields,
        waiting=Index(horizon + 1),  # steps that the copy has yet to learn, oldest first
        ys=Array(horizon + 1),
        values=Array(horizon + 1, n_features),
        known=Array(horizon + 1, n_features),  # zero, too, before a feature first appeared
        copy=model,
    )


@generic
def _ask(asking: Struct, model: Struct, xs: Matrix, out: Vector, base: Matrix) -> None:
    """Fill `out` with the model's forecasts, and `base` with its quantiles if it has any."""


@_ask.register("for_points")
def _ask_points(asking: Struct, model: Struct, xs: Matrix, out: Vector, base: Matrix) -> None:
    verbs.forecast(model, xs, out)


@_ask.register("for_quantiles")
def _ask_quantiles(asking: Struct, model: Struct, xs: Matrix, out: Vector, base: Matrix) -> None:
    steps = min(len(out), len(base))
    verbs.quantiles(model, xs[:steps], asking.shares, out[:steps], base[:steps])
    if steps < len(out):
        verbs.forecast(model, xs, out)


@kernel_with()
def _rehearse(conformal: Struct, model: Struct, y: float, x: Vector) -> None:
    """Teach `model` a step, and score its forecast of the steps whose features are `xs[1:]`."""
    verbs.learn(model, y, x)
    _ask(conformal.asking, model, conformal.xs[1:], conformal.forecasts, conformal.base)
    intervals.advance(conformal.intervals, y, conformal.forecasts, conformal.base)


@verbs.learn.register("conformal")
def learn(conformal: Struct, y: float, x: Vector) -> None:
    intervals.see(conformal.intervals, y, 0)
    _rehearse(conformal, conformal.model, y, x)


@verbs.learn.register("trailed_conformal")
def learn_with_features(conformal: Struct, y: float, x: Vector) -> None:
    ys, values, known, xs = conformal.ys, conformal.values, conformal.known, conformal.xs
    newest, any_known = conformal.waiting, False
    for k in range(len(x)):
        any_known |= x[k] == x[k]
    if newest == 0 and not any_known:
        for step in range(len(xs)):
            fill(xs[step], math.nan)
        learn(conformal, y, x)
        return
    if newest == 0:
        source, copy = state_of(conformal.model), state_of(conformal.copy)
        for i in range(len(copy)):
            copy[i] = source[i]

    verbs.learn(conformal.model, y, x)
    intervals.see(conformal.intervals, y, min(newest + 1, len(ys) - 1))
    ys[newest] = y
    for k in range(len(x)):
        values[newest, k], known[newest, k] = (x[k], 1.0) if x[k] == x[k] else (0.0, 0.0)
    if newest + 1 < len(ys):
        conformal.waiting += 1
        return
    oldest = ys[0]
    for step in range(len(ys)):
        later = min(step + 1, newest)
        ys[step] = ys[later]
        for k in range(len(x)):
            xs[step, k] = values[step, k] if known[step, k] else math.nan
            values[step, k], known[step, k] = values[later, k], known[later, k]
    _rehearse(conformal, conformal.copy, oldest, xs[0])


@verbs.forecast.register("conformal")
@verbs.forecast.register("trailed_conformal")
def forecast(conformal: Struct, xs: Matrix, out: Vector) -> None:
    verbs.forecast(conformal.model, xs, out)


@verbs.quantiles.register("conformal")
@verbs.quantiles.register("trailed_conformal")
def quantiles(conformal: Struct, xs: Matrix, shares: Vector, out: Vector, table: Matrix) -> None:
    _ask(conformal.asking, conformal.model, xs, out, conformal.base)
    intervals.quantiles(conformal.intervals, out, conformal.base, shares, table)


@entry
def score(plan: Plan, state: Vector, xs: Matrix, y: float) -> float:
    conformal = view(plan, state)
    _ask(conformal.asking, conformal.model, xs, conformal.forecasts[:1], conformal.base)
    return intervals.score(conformal.intervals, conformal.forecasts, conformal.base, y)


# These entries need only the field `intervals`, so they serve a model that runs in Python.


@entry
def see(plan: Plan, state: Vector, y: float, behind: int) -> None:
    intervals.see(view(plan, state).intervals, y, behind)


@entry
def note(plan: Plan, state: Vector, y: float, forecasts: Vector, base: Matrix) -> None:
    intervals.advance(view(plan, state).intervals, y, forecasts, base)


@entry
def quantiles_of(
    plan: Plan, state: Vector, forecasts: Vector, base: Matrix, shares: Vector, table: Matrix
) -> bool:
    intervals.quantiles(view(plan, state).intervals, forecasts, base, shares, table)
    return all_known(table)


@entry
def score_of(plan: Plan, state: Vector, forecasts: Vector, base: Matrix, y: float) -> float:
    return intervals.score(view(plan, state).intervals, forecasts, base, y)
