"""Recursive least squares as a regressor of its own: it centres what it is given."""

from __future__ import annotations

import math

from streamts.kernels import rls, verbs
from streamts.kernels.compiler import bulk_entry, entry, kernel
from streamts.kernels.layout import Array, Fixed, Layout, Matrix, Plan, Struct, Vector, scratch
from streamts.kernels.running import CLIP, clip, mean_square, rate_after
from streamts.kernels.structs import view


def layout(n_features: int, forgetting: float) -> Layout:
    n = 1 + n_features  # the target's moments come first; in the row, the constant does
    return Layout(
        "linear",
        rate=Fixed(1.0 - forgetting),
        counts=Array(n),
        means=Array(n),
        variances=Array(n),
        learner=rls.layout([1.0], n_features, forgetting),
        row=scratch(n),
    )


@kernel
def _predict(model: Struct, x: Vector) -> float:
    """The prediction less the target's mean. Writes `model.row`."""
    row, means, counts = model.row, model.means, model.counts
    row[0] = math.sqrt(model.variances[0])
    for k in range(len(x)):
        row[1 + k] = x[k] - means[1 + k] if x[k] == x[k] and counts[1 + k] else 0.0
    return verbs.predict(model.learner, row)


@kernel
def _track(model: Struct, i: int, value: float) -> None:
    model.counts[i] += 1.0
    rate = rate_after(int(model.counts[i]), model.rate)
    deviation, limit = value - model.means[i], CLIP * math.sqrt(model.variances[i])
    model.means[i] += rate * (clip(deviation, -limit, limit) if limit else deviation)
    if model.counts[i] > 1.0:
        model.variances[i] = mean_square(model.variances[i], deviation * deviation, rate)


@kernel
def _learn(model: Struct, x: Vector, y: float) -> None:
    if y != y:
        return
    prediction, doubt = _predict(model, x), 0.0
    for k in range(len(x)):
        if x[k] != x[k]:
            doubt += model.learner.weights[1 + k] ** 2 * model.variances[1 + k]
    if model.counts[0]:
        verbs.update(model.learner, model.row, y - model.means[0], prediction, doubt)
    _track(model, 0, y)
    for k in range(len(x)):
        if x[k] == x[k]:
            _track(model, 1 + k, x[k])


@entry
def learn_one(plan: Plan, state: Vector, x: Vector, y: float) -> None:
    _learn(view(plan, state), x, y)


@entry
def predict_one(plan: Plan, state: Vector, x: Vector) -> float:
    model = view(plan, state)
    return model.means[0] + _predict(model, x)


@bulk_entry
def learn_many(plan: Plan, state: Vector, xs: Matrix, ys: Vector) -> None:
    for t in range(len(ys)):
        _learn(view(plan, state), xs[t], ys[t])


@bulk_entry
def predict_many(plan: Plan, state: Vector, xs: Matrix, out: Vector) -> None:
    model = view(plan, state)
    for t in range(len(out)):
        out[t] = model.means[0] + _predict(model, xs[t])
