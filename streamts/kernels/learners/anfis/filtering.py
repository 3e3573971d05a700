"""Corrects a rule base row by row, with one Kalman filter over its weights.

The weights are taken to wander, at a pace that recent errors choose. If what the last rows taught
still points the way of the next error, the filter is lagging, and the pace rises. If it points the
other way, the filter is chasing noise, and the pace falls.

A `fit` is any struct with `rules`, their `covariance`, `noise` and `pace`.
"""

from __future__ import annotations

import math

from streamts.kernels.learners import kalman
from streamts.kernels.learners.anfis import algebra, layers, solver
from streamts.kernels.learners.anfis import rules as rule_base
from streamts.kernels.learners.anfis.rules import (
    EXACT,
    LEAST_NOISE,
    n_consequents,
    n_outputs,
    n_weights,
    standard_target,
)
from streamts.kernels.running import clip, fill
from streamts.kernels.runtime.compiler import kernel, kernel_with
from streamts.kernels.runtime.layout import Array, Fixed, Layout, Matrix, Struct, Vector, scratch
from streamts.kernels.runtime.structs import state_of

FORGET_EVERY = 32
FASTEST = 0.1  # the most variance that the shared constant gains at a row, over the noise
SHARED_SLOPES, CONSTANT, SLOPE = 4.0, 12.0, 0.5  # the same for the others, as multiples of that
TOP = 10.0  # the level of that pace
CLIMB = 0.15  # how far one row typically moves the level
FADE = 0.9  # how much of the lessons each row keeps
HOPEFUL = 16  # rows that a build's estimate of the noise counts for


def pace_layout(n: int, n_outputs: int, adaptive: bool) -> Layout:
    return Layout(
        "pace",
        adaptive=Fixed(int(adaptive)),
        level=float,  # a logarithm, from 0 to TOP
        square=float,  # the mean square of the lessons' effect on a new row
        lessons=Array(n_outputs * n),  # the fading sum of recent corrections
        errors=scratch(n_outputs),
        gradient=scratch(n),
        gain=scratch(n),
    )


@kernel
def size(rules: Struct, pace: Struct) -> int:
    """How many weights the filter learns. Classes share the sets, so none of them moves one."""
    return min(n_consequents(rules) if rules.n_classes else n_weights(rules, False), len(pace.gain))


@kernel
def start(fit: Struct) -> None:
    """Begin on new rules, whose covariance is written."""
    fit.noise.fast = fit.noise.slow = fit.rules.noise
    fit.noise.count, fit.pace.square = HOPEFUL, 0.0
    fill(fit.pace.lessons, 0.0)


@kernel
def take_over(fit: Struct, other: Struct) -> None:
    algebra.copy(state_of(other.rules), state_of(fit.rules))
    algebra.copy(state_of(other.noise), state_of(fit.noise))
    algebra.copy(state_of(other.pace), state_of(fit.pace))
    algebra.copy(other.covariance[: size(fit.rules, fit.pace) ** 2], fit.covariance)


@kernel
def _differentiate(rules: Struct, pace: Struct) -> int:
    """After `infer`, write `pace.gradient`, and return its length."""
    n = size(rules, pace)
    layers.differentiate(rules, rules.z, pace.gradient[:n])
    return n


@kernel_with()
def score_classes(rules: Struct, pace: Struct, scores: Vector) -> None:
    """Write each class's standardised score for `rules.z`."""
    layers.infer(rules, rules.z)
    n = _differentiate(rules, pace)  # a score is linear in its consequents
    for c in range(len(scores)):
        scores[c] = algebra.dot(pace.gradient[:n], rules.heads[c * n :])


@kernel
def miss(fit: Struct, y: float) -> float:
    """Write the standardised `errors` for `rules.z`. Return the error, in the target's unit.

    For a classifier, that is the root mean square over the classes.
    """
    rules, errors = fit.rules, fit.pace.errors[: n_outputs(fit.rules)]
    if not rules.n_classes:
        error = y - layers.output(rules)
        errors[0] = error / rules.scales[0]
        return error
    score_classes(rules, fit.pace, errors)
    for c in range(len(errors)):
        errors[c] = standard_target(rules, y, c) - errors[c]
    return rules.scales[0] * math.sqrt(algebra.dot(errors, errors) / len(errors))


@kernel
def leverage(fit: Struct) -> float:
    """After `infer`, the variance of the output over the noise's."""
    n, noise = _differentiate(fit.rules, fit.pace), fit.noise
    gradient, unit = fit.pace.gradient[:n], fit.rules.noise / max(noise.slow, LEAST_NOISE)
    algebra.multiply(fit.covariance[: n * n].reshape(n, n), gradient, fit.pace.gain[:n])
    return algebra.dot(gradient, fit.pace.gain) / (unit * max(noise.fast, LEAST_NOISE))


@kernel
def correct(
    fit: Struct, error: float, extra_noise: float, weight: float, recurring: float, growth: float
) -> float:
    """After `miss` gave `error`, learn the row, and return its leverage.

    `kalman.weigh` says what `recurring` is. A filter that breaks is left with no rules.
    """
    scale = fit.rules.scales[0]
    variance = kalman.weigh(fit.noise, error / scale, recurring / scale) + extra_noise
    return _correct(fit.rules, fit.covariance, fit.noise, fit.pace, variance / weight, growth)


@kernel_with()
def _correct(
    rules: Struct, words: Vector, noise: Struct, pace: Struct, variance: float, growth: float
) -> float:
    n = _differentiate(rules, pace)
    covariance, gradient, gain = words[: n * n].reshape(n, n), pace.gradient[:n], pace.gain[:n]
    algebra.multiply(covariance, gradient, gain)
    # The covariance rests on the noise that the build found, so only a row's relative noise counts.
    unit = rules.noise / max(noise.slow, LEAST_NOISE)
    spread, variance = algebra.dot(gradient, gain), max(variance, LEAST_NOISE) * unit
    total = spread + variance
    if not 0.5 * variance < total < math.inf:  # rounding has broken the covariance
        rules.n_rules = 0
        return 0.0
    # w <- w + P x e / S,  P <- P - (P x x' P) / S,  with S = total
    for c in range(n_outputs(rules)):
        weights = rules.heads[c * n :] if rules.n_classes else rules.weights
        step = pace.errors[c] / total
        for i in range(n):
            weights[i] += gain[i] * step
    algebra.subtract_outer(covariance, gain, 1.0 / total)
    if n > n_consequents(rules):
        rule_base.move_sets(rules)
    if pace.adaptive:
        _set_pace(pace, n, n_outputs(rules), total, unit)
        _wander(
            rules,
            covariance,
            unit * noise.fast * FASTEST * math.expm1(pace.level) / math.expm1(TOP),
        )
    if noise.count % FORGET_EVERY == 0:
        _forget(rules, covariance, growth, gain)
    return spread / (unit * max(noise.fast, LEAST_NOISE))


@kernel
def _forget(rules: Struct, covariance: Matrix, growth: float, factors: Vector) -> None:
    """Multiply each variance by `growth`, but not past its prior. Overwrites `factors`."""
    solver.write_ridges(rules, factors, solver.filter_freedom(rules))
    for i in range(len(factors)):
        row = covariance[i]
        room = rules.noise / (factors[i] * row[i]) if row[i] > 0.0 else 1.0
        factor = factors[i] = math.sqrt(clip(room, 1.0, growth))
        for j in range(i + 1):
            row[j] *= factor * factors[j]


@kernel
def _set_pace(pace: Struct, n: int, outputs: int, total: float, unit: float) -> None:
    square = product = 0.0
    for c in range(outputs):
        lessons, gain, step = pace.lessons[c * n : (c + 1) * n], pace.gain, pace.errors[c] / total
        lead = algebra.dot(lessons, pace.gradient)
        square += lead * lead / outputs
        product += lead * pace.errors[c] / outputs
        for i in range(n):
            lessons[i] = FADE * lessons[i] + gain[i] * step
    pace.square += 0.5 * (1.0 - FADE) * (square - pace.square)
    if pace.square > 0.0:
        agreement = clip(product / math.sqrt(pace.square * total / unit), -2.0, 2.0)
        drag = 0.1 * EXACT * unit / total  # misfit runs in streaks too, but chasing it unlearns
        pace.level = clip(pace.level + CLIMB * (agreement - drag), 0.0, TOP)


@kernel
def _wander(rules: Struct, covariance: Matrix, variance: float) -> None:
    """The rules' constants wander most, so that an error moves the predictions for like inputs."""
    n, n_rules = rules.n_inputs, rules.n_rules
    covariance[0, 0] += variance
    for i in range(1, n_consequents(rules)):
        share = SHARED_SLOPES / n if i <= n else CONSTANT if i <= n + n_rules else SLOPE
        covariance[i, i] += share * variance
