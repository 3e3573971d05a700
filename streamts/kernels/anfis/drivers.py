"""The ways in to an ANFIS: as a regressor of its own, and as the learner inside SNARIMAX."""

from __future__ import annotations

from streamts.kernels import linear, verbs
from streamts.kernels.anfis import online
from streamts.kernels.compiler import bulk_entry, entry, kernel
from streamts.kernels.layout import Layout, Matrix, Plan, Struct, Vector
from streamts.kernels.structs import view


def layout(baseline: Layout, fuzzy: Layout) -> Layout:
    """`baseline` is a `linear` layout for a regressor, and an `rls` one for a learner."""
    return Layout("anfis", baseline=baseline, fuzzy=fuzzy)


@verbs.predict.register("anfis")
def predict(learner: Struct, row: Vector) -> float:
    return online.predict(learner.fuzzy, row, verbs.predict(learner.baseline, row))


@verbs.update.register("anfis")
def update(learner: Struct, row: Vector, target: float, prediction: float, doubt: float) -> float:
    plain = verbs.predict(learner.baseline, row)
    online.learn(learner.fuzzy, row, target, plain, doubt)
    residual = verbs.update(learner.baseline, row, target, plain, doubt)
    # The linear model says what share of an error is left. Rules would explain away too much.
    return (target - prediction) * (residual / (target - plain) if target != plain else 1.0)


@verbs.slope.register("anfis")
def slope(learner: Struct, i: int) -> float:
    return verbs.slope(learner.baseline, i)


@kernel
def _learn(model: Struct, x: Vector, y: float) -> None:
    if y == y and not online.learn(model.fuzzy, x, y, linear.predict(model.baseline, x), 0.0):
        linear.learn(model.baseline, x, y)


@entry
def learn_one(plan: Plan, state: Vector, x: Vector, y: float) -> None:
    _learn(view(plan, state), x, y)


@entry
def predict_one(plan: Plan, state: Vector, x: Vector) -> float:
    model = view(plan, state)
    return online.predict(model.fuzzy, x, linear.predict(model.baseline, x))


@bulk_entry
def learn_many(plan: Plan, state: Vector, xs: Matrix, ys: Vector) -> None:
    for t in range(len(ys)):
        _learn(view(plan, state), xs[t], ys[t])


@bulk_entry
def predict_many(plan: Plan, state: Vector, xs: Matrix, out: Vector) -> None:
    model = view(plan, state)
    for t in range(len(out)):
        out[t] = online.predict(model.fuzzy, xs[t], linear.predict(model.baseline, xs[t]))


@bulk_entry
def learn_linear(plan: Plan, state: Vector, xs: Matrix, ys: Vector) -> None:
    """Teach the linear model alone."""
    for t in range(len(ys)):
        linear.learn(view(plan, state).baseline, xs[t], ys[t])
