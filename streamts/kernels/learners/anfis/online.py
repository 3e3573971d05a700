"""Learns a rule base from a stream, beside a linear model that it falls back on.

Each row corrects the consequents of all rules through one Kalman filter. On a grid the premises are
in that filter too. Otherwise they move when the rules are rebuilt.
"""

from __future__ import annotations

import math

from streamts.kernels.learners import absence, kalman
from streamts.kernels.learners.anfis import blend, building, filtering, rebuilding, survey
from streamts.kernels.learners.anfis import rules as rule_base
from streamts.kernels.learners.anfis import window as windows
from streamts.kernels.learners.anfis.layers import output
from streamts.kernels.learners.anfis.rules import LEAST_NOISE, Design, standardise
from streamts.kernels.runtime.compiler import kernel, kernel_with
from streamts.kernels.runtime.layout import Array, Fixed, Layout, Struct, Vector

SURPRISING, WILD = 2.0, 10.0  # in standard deviations of the error


def layout(design: Design, window: int, forgetting: float, alone: bool) -> Layout:
    """A model is `alone` unless it is inside SNARIMAX.

    There it sees 0 for NaN, and SNARIMAX's own terms follow recent errors.
    """
    n, blank = design.capacity(own_sets=False), math.nan if alone else 0.0
    pace = filtering.pace_layout(n, max(design.classes, 1), alone and forgetting < 1)
    return Layout(
        "fuzzy",
        growth=Fixed(max(forgetting, 1e-3) ** -filtering.FORGET_EVERY),
        alone=Fixed(int(alone)),
        strayed=int,  # whether the last row had a far or novel value, if alone
        suspects=int,  # rows in succession that looked like glitches
        recurring=float,  # a size of error that the owner knows to be no glitch, or 0
        clock=rebuilding.CLOCK,
        blend=blend.LAYOUT,
        noise=kalman.NOISE,
        rules=rule_base.layout(design),
        pace=pace,
        window=windows.layout(window, len(design.limits) - 1, blank),
        covariance=Array(n * n),
        race=rebuilding.RACE,
        draft=building.layout(design, pace, alone),
    )


@kernel
def trust(model: Struct) -> float:
    """The rules' share in a prediction. The linear model has the rest."""
    return model.blend.share if model.rules.n_rules else 0.0


@kernel
def rules_apply(model: Struct, x: Vector) -> bool:
    """Rules know nothing of far or novel values, so for those the linear model answers.

    Alone, it answers only the first of a run. Values that stay, such as a new month, tell no row
    from the next, so the rules are then the better guide.
    """
    far, novel = survey.check_features(model.rules, x)
    return model.rules.n_rules > 0 and (model.strayed > 0 or not (far or novel))


@kernel
def predict(model: Struct, x: Vector, linear: float) -> float:
    """Predict a row for which the linear model predicts `linear`."""
    if not rules_apply(model, x):
        return linear
    standardise(model.rules, x, model.rules.z)
    return trust(model) * output(model.rules) + (1.0 - trust(model)) * linear


@kernel
def recall_flags(model: Struct, absences: Struct) -> None:
    """A sparse flag was 0, not unknown, in the rows from before it appeared."""
    for k in range(len(absences.kinds)):
        if absences.kinds[k] == absence.SPARSE:
            model.window.ages[k] = max(model.window.ages[k], len(model.window.rows))


@kernel_with()
def learn(
    model: Struct, x: Vector, y: float, linear: float, extra_noise: float, weight: float
) -> tuple[bool, float]:
    """Learn a row. Return whether a feature had a glitch, and the row's leverage on the rules.

    A glitch has a wild error, and a value beyond the fences. The filter skips it, and the linear
    model should too.
    """
    rules = model.rules
    far, novel = survey.check_features(rules, x)
    far_target = survey.is_beyond(rules, 0, y)
    error, belief, leverage, glitch = y - linear, 1.0, 0.0, False
    if rules.n_rules:
        unknown = standardise(rules, x, rules.z)
        error = filtering.miss(model, y)
        standard = error / rules.scales[0]
        ordinary = (kalman.RECURRING * model.recurring / (kalman.HUBER * rules.scales[0])) ** 2
        excess = standard * standard / (WILD * WILD * max(model.noise.fast, ordinary, LEAST_NOISE))
        belief = 1.0 / max(excess, 1.0)
        model.suspects = model.suspects + 1 if excess > 1.0 and (far or far_target) else 0
        glitch = 0 < model.suspects <= 1 + rules.n_inputs  # in lags, one glitch visits every column
        rebuilding.watch(model, standard)
        if not glitch:
            blend.observe(model.blend, y - linear, y - linear - error)
            extra_noise = unknown + extra_noise / rules.scales[0] ** 2
            leverage = filtering.correct(
                model, error, extra_noise, weight, model.recurring, model.growth
            )
            novel |= rules.n_rules == 0  # the filter has broken
    model.strayed = model.alone > 0 and (far or novel)
    if rules.n_classes and rules.n_rules:  # a novel value matters only if it came with a surprise
        novel &= error > SURPRISING * rules.scales[0] * math.sqrt(model.noise.slow)
    if not glitch and (novel or survey.is_novel(rules, 0, y)):
        rebuilding.hasten(model.clock)
    if not (model.alone and windows.merge(model.window, x, y, weight, belief)):
        windows.push(model.window, x, y, weight, belief, error)
        rebuilding.maintain(model)
    return glitch and not far_target, leverage
