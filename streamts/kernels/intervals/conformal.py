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
from streamts.kernels.runtime.compiler import entry, kernel_with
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
from streamts.kernels.runtime.structs import state_of, view


def layout(model: Layout, scores: Layout, horizon: int, n_features: int) -> Layout:
    fields = {
        "model": model,
        "intervals": scores,
        "forecasts": scratch(horizon),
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


@kernel_with()
def _rehearse(conformal: Struct, model: Struct, y: float, x: Vector) -> None:
    """Teach `model` a step, and score its forecast of the steps whose features are `xs[1:]`."""
    verbs.learn(model, y, x)
    if y == y or conformal.intervals.clock:
        verbs.forecast(model, conformal.xs[1:], conformal.forecasts)
        intervals.advance(conformal.intervals, y, conformal.forecasts)


@verbs.learn.register("conformal")
def learn(conformal: Struct, y: float, x: Vector) -> None:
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
        _rehearse(conformal, conformal.model, y, x)
        return
    if newest == 0:
        source, copy = state_of(conformal.model), state_of(conformal.copy)
        for i in range(len(copy)):
            copy[i] = source[i]

    verbs.learn(conformal.model, y, x)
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
    verbs.forecast(conformal.model, xs, out)
    intervals.quantiles(conformal.intervals, shares, out, table)


@verbs.bands.register("conformal")
@verbs.bands.register("trailed_conformal")
def bands(conformal: Struct, forecasts: Vector, out: Matrix) -> None:
    intervals.bands(conformal.intervals, forecasts, out)


# These entries need only the field `intervals`, so they also serve a model that runs in Python.


@entry
def around(plan: Plan, state: Vector, shares: Vector, forecasts: Vector, table: Matrix) -> bool:
    intervals.quantiles(view(plan, state).intervals, shares, forecasts, table)
    return all_known(table)


@entry
def score_of(plan: Plan, state: Vector, error: float) -> float:
    return intervals.score(view(plan, state).intervals, error)


@entry
def note(plan: Plan, state: Vector, y: float, forecasts: Matrix) -> None:
    intervals.advance(view(plan, state).intervals, y, forecasts[0])
