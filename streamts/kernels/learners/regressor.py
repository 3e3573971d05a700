"""A regressor that users hold: a linear model or an ANFIS, and what both need around them.

    prediction = limit(fitted(features, within reach) + effect of absences)

`absence` completes a row, and `ranges` holds it and the prediction near what has been learned.
`extremes` tells the model which large errors recur, and `scatter` how sure a prediction is.
"""

from __future__ import annotations

import math
from typing import Any

from streamts.kernels.learners import absence, extremes, kalman, linear, ranges, scatter, weighting
from streamts.kernels.robust import warmup
from streamts.kernels.running import LARGEST, clip, fill
from streamts.kernels.runtime.compiler import (
    bulk_entry,
    entry,
    generic,
    kernel,
    kernel_with,
    rare_kernel,
)
from streamts.kernels.runtime.layout import Array, Layout, Matrix, Plan, Struct, Vector, scratch
from streamts.kernels.runtime.structs import state_of, view

UNKNOWN = LARGEST * LARGEST  # the variance before there is an error to go by


def layout(name: str, n_features: int, forgetting: float, **others: Any) -> Layout:
    """`name` registers the three verbs below, which may use `others`."""
    return Layout(
        name,
        baseline=linear.layout(n_features, forgetting),
        **others,
        weights=weighting.LAYOUT,
        absence=absence.layout(n_features),
        ranges=ranges.layout(n_features),
        extremes=extremes.LAYOUT,
        scatter=scatter.layout(n_features),
        last=Array(1 + n_features),  # the latest target and row
        row=scratch(n_features),
        held=scratch(n_features),
    )


@generic
def fitted(model: Struct, row: Vector, effect: float) -> float:
    """The model's own estimate of the target, with the `effect` of absences added."""
    raise NotImplementedError


@generic
def leverage(model: Struct, row: Vector) -> float:
    """The variance of that estimate, over the noise's."""
    raise NotImplementedError


@generic
def fit_row(model: Struct, y: float, row: Vector, weight: float) -> float:
    """Learn a row, and return the leverage that it had."""
    raise NotImplementedError


@fitted.register("linear_regressor")
def _linear_fitted(model: Struct, row: Vector, effect: float) -> float:
    return linear.predict(model.baseline, row) + effect


@leverage.register("linear_regressor")
def _linear_leverage(model: Struct, row: Vector) -> float:
    return linear.leverage(model.baseline, row)


@fit_row.register("linear_regressor")
def fit_line(model: Struct, y: float, row: Vector, weight: float) -> float:
    before = linear.leverage(model.baseline, row)
    linear.learn(model.baseline, y, row, weight, model.extremes.recurring)
    return before


@kernel_with()
def _estimate(model: Struct, x: Vector) -> tuple[float, float, float]:
    """The estimate before its limit, the part of it that absences make, and the reach."""
    effect = absence.complete(model.absence, x, model.row)
    reach = ranges.reach(
        model.ranges, model.baseline.moments.variances[0], model.extremes.recurring
    )
    ranges.hold(model.ranges, model.row, reach, model.held)
    return fitted(model, model.held, effect), effect, reach


@kernel
def predict(model: Struct, x: Vector) -> float:
    estimate, _, reach = _estimate(model, x)
    return ranges.limit(model.ranges, estimate, reach)


@kernel_with()
def learn(model: Struct, y: float, x: Vector, w: float, line_only: bool) -> None:
    if y != y or w == 0.0:
        return
    absence.note(model.absence, x)
    for k in range(len(x)):
        if model.absence.kinds[k] == absence.SPARSE and not model.ranges.values[1 + k]:
            ranges.include(model.ranges, 1 + k, 0.0)  # as it was in all rows so far
            counts = model.baseline.moments.counts
            counts[1 + k] = counts[1 + k] if counts[1 + k] else counts[0]
    row, weight = model.row, weighting.relative(model.weights, w)
    estimate, effect, reach = _estimate(model, x)
    prediction, was_young = ranges.limit(model.ranges, estimate, reach), _is_young(model)
    expected = scatter.locate(model.scatter, model.baseline.moments, prediction, row)
    unheld = fitted(model, row, effect) if _was_held(model) else estimate
    if line_only:
        unsure = fit_line(model, y - effect, row, weight)
    else:
        unsure = fit_row(model, y - effect, row, weight)

    repeated = _repeats(model.last, y, row)
    if model.ranges.values[0]:  # the first prediction rests on nothing
        wild = max(kalman.RECURRING * model.extremes.recurring, ranges.MISSED * expected)
        absence.learn(model.absence, row, clip(y - estimate, -wild, wild), weight)
        if not ranges.is_marker(model.ranges, y):
            extremes.observe(model.extremes, abs(y - prediction))
        if not repeated:  # River's ensembles show a row several times, which tests nothing
            ranges.judge(model.ranges, y, unheld, expected)
            scatter.learn(model.scatter, abs(y - prediction) / math.sqrt(1.0 + unsure), expected)
    ranges.widen(model.ranges, y, row, estimate)
    if was_young and not _is_young(model) and model.baseline.warmup.replayed:
        _forget_glitch(model)


@kernel
def _was_held(model: Struct) -> bool:
    held = False
    for k in range(len(model.row)):
        held |= abs(model.held[k] - model.row[k]) > 0.0
    return held


@kernel
def _repeats(last: Vector, y: float, row: Vector) -> bool:
    """Whether this row is the `last` one over again. It becomes the last."""
    same, last[0] = last[0] == y, y
    for k in range(len(row)):
        same &= row[k] == last[1 + k] or (row[k] != row[k] and last[1 + k] != last[1 + k])
        last[1 + k] = row[k]
    return same


@kernel
def _is_young(model: Struct) -> bool:
    return model.baseline.warmup.count < warmup.STEPS


@rare_kernel
def _forget_glitch(model: Struct) -> None:
    """One of the first rows was wild, and there was no scale yet to hold it to."""
    fill(state_of(model.ranges), 0.0)
    fill(state_of(model.extremes), 0.0)
    fill(state_of(model.scatter), 0.0)
    fill(model.absence.effects, 0.0)
    first = model.baseline.warmup
    for t in range(first.count):
        y = warmup.recall(first, t)
        if y == y:
            ranges.widen(model.ranges, y, first.x, y)


@entry
def learn_one(plan: Plan, state: Vector, y: float, x: Vector, w: float) -> None:
    learn(view(plan, state), y, x, w, False)


@bulk_entry
def learn_many(
    plan: Plan, state: Vector, ys: Vector, xs: Matrix, ws: Vector, line_only: bool
) -> None:
    model = view(plan, state)
    for t in range(len(ys)):
        learn(model, ys[t], xs[t], ws[t], line_only)


@entry
def predict_one(plan: Plan, state: Vector, x: Vector) -> float:
    return predict(view(plan, state), x)


@entry  # keeps the GIL: other threads' shortcuts share the scratch space
def predict_many(plan: Plan, state: Vector, xs: Matrix, out: Vector) -> None:
    model = view(plan, state)
    for t in range(len(out)):
        out[t] = predict(model, xs[t])


@entry
def distribution(plan: Plan, state: Vector, x: Vector) -> tuple[float, float]:
    """The prediction and its variance: the noise there, the fit's own, and what was held back."""
    model = view(plan, state)
    estimate, effect, reach = _estimate(model, x)
    prediction = ranges.limit(model.ranges, estimate, reach)
    if model.absence.rows < 2:
        return prediction, UNKNOWN
    expected = scatter.locate(model.scatter, model.baseline.moments, prediction, model.row)
    noise = scatter.deviation(model.scatter, expected) ** 2
    held_back = 0.5 * (fitted(model, model.row, effect) - prediction)
    variance = noise * (1.0 + max(leverage(model, model.row), 0.0)) + held_back * held_back
    return prediction, variance if variance < UNKNOWN else UNKNOWN


@entry
def review(plan: Plan, state: Vector, xs: Matrix, ys: Vector) -> None:
    """Learn the size of the errors on rows that the model was fitted to all at once."""
    model = view(plan, state)
    for t in range(len(ys)):
        prediction = predict(model, xs[t])
        expected = scatter.locate(model.scatter, model.baseline.moments, prediction, model.row)
        scatter.learn(model.scatter, abs(ys[t] - prediction), expected)
