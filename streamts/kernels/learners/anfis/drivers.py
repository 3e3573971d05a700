"""The ways in to an ANFIS: as a regressor of its own, and as the learner inside SNARIMAX."""

from __future__ import annotations

from streamts.kernels.learners import linear, ranges, regressor
from streamts.kernels.learners.anfis import blend, filtering, layers, online
from streamts.kernels.learners.anfis.rules import standardise
from streamts.kernels.runtime import verbs
from streamts.kernels.runtime.compiler import kernel, kernel_with
from streamts.kernels.runtime.layout import (
    Array,
    Fixed,
    Layout,
    Struct,
    Vector,
    scratch,
)

UNSETTLED = 16  # first rows, whose features SNARIMAX still holds back, so that they fit no curve


def layout(fuzzy: Layout, n_features: int, forgetting: float) -> Layout:
    """A regressor. Where the features say little, `shrinkage` draws it toward the target's mean."""
    own = {"shrinkage": blend.LAYOUT, "near": scratch(n_features), "unshrunk": scratch(1)}
    return regressor.layout("anfis", n_features, forgetting, fuzzy=fuzzy, **own)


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
def update(
    learner: Struct, row: Vector, target: float, prediction: float, extra_noise: float
) -> float:
    plain, origin = verbs.predict(learner.baseline, row), _steady(learner, row)
    if learner.baseline.noise.count >= UNSETTLED:
        online.learn(learner.fuzzy, learner.row, target + origin, plain + origin, extra_noise, 1.0)
    return verbs.update(learner.baseline, row, target, plain, extra_noise)


@verbs.slope.register("anfis_learner")
def slope(learner: Struct, i: int) -> float:
    return verbs.slope(learner.baseline, i)


@regressor.fitted.register("anfis")
def fitted(model: Struct, row: Vector, effect: float) -> float:
    line = linear.predict(model.baseline, row)
    estimate = model.unshrunk[0] = _estimate(model, row, line)
    estimate += model.shrinkage.share * (model.baseline.level - estimate)
    variance = model.baseline.moments.variances[0]
    reach = ranges.earned(model.ranges, variance, model.extremes.recurring)
    return ranges.hold_curve(model.ranges, estimate + effect, line + effect, reach)


@kernel
def _estimate(model: Struct, row: Vector, line: float) -> float:
    """Rules may be steep along a date, to follow a drift. Far ahead, only the line goes on."""
    near = model.near
    if not ranges.hold_clocks(model.ranges, row, near):
        return online.predict(model.fuzzy, row, line)
    start = linear.predict(model.baseline, near)
    return online.predict(model.fuzzy, near, start) + (line - start)


@regressor.leverage.register("anfis")
def leverage(model: Struct, row: Vector) -> float:
    rules = model.fuzzy.rules
    if not rules.n_rules:
        return linear.leverage(model.baseline, row)
    standardise(rules, row, rules.z)
    layers.infer(rules, rules.z)
    return filtering.leverage(model.fuzzy)


@regressor.fit_row.register("anfis")
def fit_row(model: Struct, y: float, row: Vector, weight: float) -> float:
    """Call it after `fitted`."""
    fuzzy, line = model.fuzzy, model.baseline
    fuzzy.recurring, had_rules = model.extremes.recurring, fuzzy.rules.n_rules > 0
    fuzzy.draft.plausible[0], fuzzy.draft.plausible[1] = model.ranges.lows[0], model.ranges.highs[0]
    if not had_rules:
        blend.reconsider(model.shrinkage)
    else:
        estimate = model.unshrunk[0]
        blend.observe(model.shrinkage, y - estimate, line.level - estimate)
    online.recall_flags(fuzzy, model.absence)
    glitch, before = online.learn(fuzzy, row, y, linear.predict(line, row), 0.0, weight)
    before = before if had_rules else linear.leverage(line, row)
    if not glitch:
        linear.learn(line, y, row, weight, fuzzy.recurring)
    return before
