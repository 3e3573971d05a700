"""The ways in to an ANFIS: as a regressor of its own, and as the learner inside SNARIMAX."""

from __future__ import annotations

from streamts.kernels.learners import linear
from streamts.kernels.learners.anfis import online
from streamts.kernels.runtime import verbs
from streamts.kernels.runtime.compiler import bulk_entry, kernel, kernel_with
from streamts.kernels.runtime.layout import (
    Array,
    Fixed,
    Layout,
    Matrix,
    Plan,
    Struct,
    Vector,
    scratch,
)
from streamts.kernels.runtime.structs import view

UNSETTLED = 16  # first rows, whose features SNARIMAX still holds back, so that they fit no curve


def layout(baseline: Layout, fuzzy: Layout) -> Layout:
    """A regressor, whose `baseline` is a `linear` layout."""
    return Layout("anfis", baseline=baseline, fuzzy=fuzzy)


def learner_layout(
    baseline: Layout, fuzzy: Layout, record: Layout, n_lags: int, n_inputs: int
) -> Layout:
    """A learner, whose `baseline` is an `rls` layout, and whose `record` is `hedging`'s.

    SNARIMAX measures rows from running means. A curve depends on its origin, so `origins` records
    how far they have moved, and the rules see rows with that added back. They have an intercept of
    their own, so they do not see the constant that may follow the lags.
    """
    return Layout(
        "anfis_learner",
        n_lags=Fixed(n_lags),
        baseline=baseline,
        fuzzy=fuzzy,
        record=record,
        origins=Array(1 + n_inputs),
        row=scratch(n_inputs),
    )


@verbs.move_origin.register("anfis_learner")
def move_origin(learner: Struct, column: int, amount: float) -> None:
    constant = len(learner.baseline.weights) - len(learner.row)
    learner.origins[column if column <= learner.n_lags else column - constant] += amount


@kernel
def _steady(learner: Struct, row: Vector) -> float:
    """Write `learner.row` as the rules see it. Return the origin of their target."""
    constant = len(row) - len(learner.row)
    for i in range(len(learner.row)):
        learner.row[i] = row[i if i < learner.n_lags else i + constant] + learner.origins[1 + i]
    return learner.origins[0]


@verbs.predict.register("anfis_learner")
def predict(learner: Struct, row: Vector) -> float:
    return verbs.predict(learner.baseline, row)


@verbs.bend.register("anfis_learner")
@kernel_with()
def bend(learner: Struct, row: Vector) -> float:
    plain, origin = verbs.predict(learner.baseline, row), _steady(learner, row)
    return online.predict(learner.fuzzy, learner.row, plain + origin) - (plain + origin)


@verbs.update.register("anfis_learner")
def update(learner: Struct, row: Vector, target: float, prediction: float, doubt: float) -> float:
    plain, origin = verbs.predict(learner.baseline, row), _steady(learner, row)
    if learner.baseline.noise.count >= UNSETTLED:
        online.learn(learner.fuzzy, learner.row, target + origin, plain + origin, doubt)
    return verbs.update(learner.baseline, row, target, plain, doubt)


@verbs.release.register("anfis_learner")
def release(learner: Struct, i: int) -> None:
    verbs.release(learner.baseline, i)


@verbs.nudge.register("anfis_learner")
def nudge(learner: Struct, i: int, amount: float) -> None:
    verbs.nudge(learner.baseline, i, amount)


@verbs.slope.register("anfis_learner")
def slope(learner: Struct, i: int) -> float:
    return verbs.slope(learner.baseline, i)


@verbs.learn.register("anfis")
def learn(model: Struct, y: float, x: Vector) -> None:
    if y == y and not online.learn(model.fuzzy, x, y, linear.predict(model.baseline, x), 0.0):
        linear.learn(model.baseline, y, x)


@verbs.estimate.register("anfis")
def estimate(model: Struct, x: Vector) -> float:
    return online.predict(model.fuzzy, x, linear.predict(model.baseline, x))


@bulk_entry
def learn_linear(plan: Plan, state: Vector, xs: Matrix, ys: Vector) -> None:
    """Teach the linear model alone."""
    for t in range(len(ys)):
        linear.learn(view(plan, state).baseline, ys[t], xs[t])
