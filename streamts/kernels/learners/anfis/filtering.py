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
from streamts.kernels.learners.anfis.rules import EXACT, LEAST_NOISE, n_consequents, n_weights
from streamts.kernels.running import clip, fill
from streamts.kernels.runtime.compiler import kernel, kernel_with
from streamts.kernels.runtime.layout import Array, Fixed, Layout, Matrix, Struct, Vector, scratch
from streamts.kernels.runtime.structs import state_of

FORGET_EVERY = 32
FASTEST = 0.1  # the most variance that a weight gains at a row, as a share of the noise
TOP = 10.0  # the level of that pace
CLIMB = 0.15  # how far one row typically moves the level
FADE = 0.9  # how much of the lessons each row keeps
HOPEFUL = 16  # rows that a build's estimate of the noise counts for


def pace_layout(n: int, adaptive: bool) -> Layout:
    return Layout(
        "pace",
        adaptive=Fixed(int(adaptive)),
        level=float,  # a logarithm, from 0 to TOP
        square=float,  # the mean square of the lessons' effect on a new row
        lessons=Array(n),  # the fading sum of recent corrections
        gradient=scratch(n),
        gain=scratch(n),
    )


@kernel
def size(rules: Struct, pace: Struct) -> int:
    return min(n_weights(rules, False), len(pace.lessons))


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
def correct(fit: Struct, error: float, doubt: float, growth: float) -> None:
    """After `infer`, learn the standardised `error`. A filter that breaks is left with no rules."""
    _correct(fit.rules, fit.covariance, fit.noise, fit.pace, error, doubt, growth)


@kernel_with()
def _correct(
    rules: Struct,
    words: Vector,
    noise: Struct,
    pace: Struct,
    error: float,
    doubt: float,
    growth: float,
) -> None:
    n = size(rules, pace)
    covariance, gradient, gain = words[: n * n].reshape(n, n), pace.gradient[:n], pace.gain[:n]
    layers.differentiate(rules, rules.z, gradient)
    algebra.multiply(covariance, gradient, gain)
    # The covariance rests on the noise that the build found, so only a row's relative noise counts.
    variance = max(kalman.weigh(noise, error) + doubt, LEAST_NOISE)
    unit = rules.noise / max(noise.slow, LEAST_NOISE)
    variance *= unit
    total = algebra.dot(gradient, gain) + variance
    if not 0.5 * variance < total < math.inf:  # rounding has broken the covariance
        rules.n_rules = 0
        return
    # w <- w + P x e / S,  P <- P - (P x x' P) / S,  with S = total
    weights, step = rules.weights, error / total
    for i in range(n):
        weights[i] += gain[i] * step
    algebra.subtract_outer(covariance, gain, 1.0 / total)
    if n > n_consequents(rules):
        rule_base.move_sets(rules)
    if pace.adaptive:
        _set_pace(pace, n, error, total, unit)
        _wander(
            rules,
            covariance,
            unit * noise.fast * FASTEST * math.expm1(pace.level) / math.expm1(TOP),
        )
    if noise.count % FORGET_EVERY == 0:
        _forget(rules, covariance, growth, gain)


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
def _set_pace(pace: Struct, n: int, error: float, total: float, unit: float) -> None:
    lessons, gain = pace.lessons[:n], pace.gain
    lead = algebra.dot(lessons, pace.gradient)
    pace.square += 0.5 * (1.0 - FADE) * (lead * lead - pace.square)
    if pace.square > 0.0:
        agreement = clip(lead * error / math.sqrt(pace.square * total / unit), -2.0, 2.0)
        drag = 0.1 * EXACT * unit / total  # misfit runs in streaks too, but chasing it unlearns
        pace.level = clip(pace.level + CLIMB * (agreement - drag), 0.0, TOP)
    step = error / total
    for i in range(n):
        lessons[i] = FADE * lessons[i] + gain[i] * step


@kernel
def _wander(rules: Struct, covariance: Matrix, variance: float) -> None:
    """The shared intercept stays put, so that an error moves the predictions for like inputs."""
    n = rules.n_inputs
    for i in range(1, n_consequents(rules)):
        covariance[i, i] += variance / n if i <= n else variance
