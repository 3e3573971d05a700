"""Learns a rule base from a stream, beside a linear model that it falls back on.

Each row corrects the consequents of all rules through one Kalman filter. On a grid the premises are
in that filter too. Otherwise they move when the rules are rebuilt.
"""

from __future__ import annotations

from streamts.kernels.learners import kalman
from streamts.kernels.learners.anfis import blend, building, filtering, rebuilding, survey
from streamts.kernels.learners.anfis import rules as rule_base
from streamts.kernels.learners.anfis import window as windows
from streamts.kernels.learners.anfis.layers import output
from streamts.kernels.learners.anfis.rules import LEAST_NOISE, Design, standardise
from streamts.kernels.runtime.compiler import kernel, kernel_with
from streamts.kernels.runtime.layout import Array, Fixed, Layout, Struct, Vector

WILD = 10.0  # in standard deviations of the error


def layout(design: Design, window: int, forgetting: float, blank: float, adaptive: bool) -> Layout:
    n = design.capacity(own_sets=False)
    pace = filtering.pace_layout(n, adaptive)
    return Layout(
        "fuzzy",
        growth=Fixed(max(forgetting, 1e-3) ** -filtering.FORGET_EVERY),
        suspects=int,  # rows in succession that looked like glitches
        clock=rebuilding.CLOCK,
        blend=blend.LAYOUT,
        noise=kalman.NOISE,
        rules=rule_base.layout(design),
        pace=pace,
        window=windows.layout(window, len(design.limits) - 1, blank),
        covariance=Array(n * n),
        race=rebuilding.RACE,
        draft=building.layout(design, pace),
    )


@kernel
def trust(model: Struct) -> float:
    """The rules' share in a prediction. The linear model has the rest."""
    return model.blend.share if model.rules.n_rules else 0.0


@kernel
def rules_apply(model: Struct, x: Vector) -> bool:
    """Rules know nothing of far or novel values, so for those the linear model answers alone."""
    far, novel = survey.check_features(model.rules, x)
    return model.rules.n_rules > 0 and not far and not novel


@kernel
def predict(model: Struct, x: Vector, linear: float) -> float:
    """Predict a row for which the linear model predicts `linear`."""
    if not rules_apply(model, x):
        return linear
    standardise(model.rules, x, model.rules.z)
    return trust(model) * output(model.rules) + (1.0 - trust(model)) * linear


@kernel_with()
def learn(model: Struct, x: Vector, y: float, linear: float, doubt: float) -> bool:
    """Learn a row. Return whether a feature had a glitch, which the linear model should skip too.

    A glitch has a wild error, and a value beyond the fences. The filter skips it.
    """
    rules = model.rules
    far, novel = survey.check_features(rules, x)
    far_target = survey.is_beyond(rules, 0, y)
    error, weight, glitch = y - linear, 1.0, False
    if rules.n_rules:
        unknown = standardise(rules, x, rules.z)
        error = y - output(rules)
        standard = error / rules.scales[0]
        excess = standard * standard / (WILD * WILD * max(model.noise.fast, LEAST_NOISE))
        weight = 1.0 / max(excess, 1.0)
        model.suspects = model.suspects + 1 if excess > 1.0 and (far or far_target) else 0
        glitch = 0 < model.suspects <= 1 + rules.n_inputs  # in lags, one glitch visits every column
        rebuilding.watch(model, standard)
        if not glitch:
            blend.observe(model.blend, y - linear, y - linear - error)
            filtering.correct(model, standard, unknown + doubt / rules.scales[0] ** 2, model.growth)
            novel |= rules.n_rules == 0  # the filter has broken
    if not glitch and (novel or survey.is_novel(rules, 0, y)):
        rebuilding.hasten(model.clock)
    windows.push(model.window, x, y, weight, error)
    rebuilding.maintain(model)
    return glitch and not far_target
