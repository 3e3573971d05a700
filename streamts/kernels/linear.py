"""Recursive least squares as a regressor of its own: it centres what it is given."""

from __future__ import annotations

import math

from streamts.kernels import opening, rls, verbs
from streamts.kernels.compiler import bulk_entry, entry, kernel, kernel_with, rare_kernel
from streamts.kernels.layout import Array, Fixed, Layout, Matrix, Plan, Struct, Vector, scratch
from streamts.kernels.running import fill, track
from streamts.kernels.structs import state_of, view


def layout(n_features: int, forgetting: float) -> Layout:
    n = 1 + n_features  # the target's moments come first; in the row, the constant does
    return Layout(
        "linear",
        rate=Fixed(1.0 - forgetting),
        counts=Array(n),
        means=Array(n),
        variances=Array(n),
        learner=rls.layout([1.0], n_features, forgetting),
        opening=opening.layout(n_features),
        row=scratch(n),
    )


@kernel
def _deviation(model: Struct, x: Vector) -> float:
    """The prediction less the target's mean. Writes `model.row`."""
    row, means, counts = model.row, model.means, model.counts
    row[0] = math.sqrt(model.variances[0])
    for k in range(len(x)):
        row[1 + k] = x[k] - means[1 + k] if x[k] == x[k] and counts[1 + k] else 0.0
    return verbs.predict(model.learner, row)


@kernel
def predict(model: Struct, x: Vector) -> float:
    deviation = _deviation(model, x)
    return model.means[0] + (deviation if abs(deviation) < math.inf else 0.0)


@kernel
def _track(model: Struct, i: int, value: float) -> None:
    counts, means, variances = model.counts, model.means, model.variances
    counts[i] += 1.0
    means[i], variances[i] = track(means[i], variances[i], value, counts[i], model.rate)


@kernel_with()
def _step(model: Struct, x: Vector, y: float) -> None:
    prediction, doubt = _deviation(model, x), 0.0
    for k in range(len(x)):
        if x[k] != x[k]:
            doubt += model.learner.weights[1 + k] ** 2 * model.variances[1 + k]
    if model.counts[0]:
        verbs.update(model.learner, model.row, y - model.means[0], prediction, doubt)
    _track(model, 0, y)
    for k in range(len(x)):
        if x[k] == x[k]:
            _track(model, 1 + k, x[k])


@kernel
def learn(model: Struct, x: Vector, y: float) -> None:
    if y != y:
        return
    if model.opening.count < opening.STEPS and opening.add(model.opening, y, x):
        _replay(model)
    else:
        _step(model, x, y)


@rare_kernel
def _replay(model: Struct) -> None:
    fill(state_of(model.learner), 0.0)
    fill(model.counts, 0.0)
    fill(model.variances, 0.0)
    for t in range(model.opening.count):
        y = opening.recall(model.opening, t)
        if y == y:
            _step(model, model.opening.x, y)


@entry
def learn_one(plan: Plan, state: Vector, x: Vector, y: float) -> None:
    learn(view(plan, state), x, y)


@entry
def predict_one(plan: Plan, state: Vector, x: Vector) -> float:
    return predict(view(plan, state), x)


@bulk_entry
def learn_many(plan: Plan, state: Vector, xs: Matrix, ys: Vector) -> None:
    for t in range(len(ys)):
        learn(view(plan, state), xs[t], ys[t])


@bulk_entry
def predict_many(plan: Plan, state: Vector, xs: Matrix, out: Vector) -> None:
    model = view(plan, state)
    for t in range(len(out)):
        out[t] = predict(model, xs[t])
