"""Robust recursive least squares, indifferent to the scale of its inputs and target.

A row starts with inputs in the target's own unit. Their weights have no unit, so their priors are
fixed. The "free" inputs after them have any unit, and priors that follow the running scales.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from streamts.kernels.learners import kalman
from streamts.kernels.running import rate_after
from streamts.kernels.runtime import verbs
from streamts.kernels.runtime.compiler import kernel, kernel_with, rare_kernel
from streamts.kernels.runtime.layout import Array, Fixed, Layout, Struct, Vector, scratch

FREE_PRIOR = 3.0  # standard deviation of a free weight, with input and target standardised
STORM = 8.0  # rise in the noise variance that makes the filter forget faster
LONGEST_WAIT = 32


def layout(deviations: Sequence[float], n_free: int, forgetting: float) -> Layout:
    """`deviations` are the prior standard deviations of the weights that have no unit."""
    n = len(deviations) + n_free
    # Forgetting costs as much as an update, so save it up until it comes to about 1%.
    wait = int(max(1, min(LONGEST_WAIT, 0.01 / max(1 - forgetting, 1e-9))))
    return Layout(
        "rls",
        rate=Fixed(1.0 - forgetting),
        wait=Fixed(wait),
        growth=Fixed(float(forgetting) ** -wait),
        fixed_priors=Fixed(np.square(np.array(deviations, np.float64))),
        waited=int,
        calm=float,  # the least noise variance that the covariance still rests on
        target_square=float,
        noise=kalman.NOISE,
        weights=Array(n),
        covariance=Array(n, n),
        free_squares=Array(n_free),
        free_priors=Array(n_free),
        gain=scratch(n),
        priors=scratch(n),
    )


@verbs.predict.register("rls")
def predict(rls: Struct, row: Vector) -> float:
    weights = rls.weights
    total = 0.0
    for i in range(len(weights) - 1, -1, -1):  # lag 1 last: ahead, it is the last to be known
        total += weights[i] * row[i]
    return total


@verbs.bend.register("rls")
def bend(rls: Struct, row: Vector) -> float:
    return 0.0


@verbs.move_origin.register("rls")
def move_origin(rls: Struct, column: int, amount: float) -> None:
    """Slopes are the same from any origin."""


@verbs.slope.register("rls")
def slope(rls: Struct, i: int) -> float:
    return rls.weights[i]


@verbs.update.register("rls")
def update(rls: Struct, row: Vector, target: float, prediction: float, extra_noise: float) -> float:
    return correct(rls, row, target, prediction, extra_noise, 1.0, 0.0)


@kernel
def correct(
    rls: Struct,
    row: Vector,
    target: float,
    prediction: float,
    extra_noise: float,
    weight: float,
    recurring: float,
) -> float:
    """As `update`, for a row with a weight. `kalman.weigh` says what `recurring` is."""
    if rls.noise.count == 0:
        _restart(rls)
    rate = rate_after(rls.noise.count + 1, rls.rate)
    rls.target_square = kalman.fold(
        rls.target_square, target * target, rate, (kalman.RECURRING * recurring) ** 2
    )
    if len(rls.free_priors):
        _follow_scales(rls, row, rate)

    error = target - prediction
    noise = (kalman.weigh(rls.noise, error, recurring) + extra_noise) / weight
    spread = kalman.spread(rls.covariance, row, rls.gain)
    if not (0.0 <= spread < math.inf and abs(error) < math.inf):
        _restart(rls)  # rounding has broken the covariance
    elif noise > 0.0:
        noise = max(noise, spread)  # one row corrects at most half of its error
        kalman.correct(rls.weights, rls.covariance, rls.gain, error, spread + noise)
        error *= noise / (spread + noise)

    rls.waited += 1
    if rls.waited >= rls.wait:
        _forget(rls)
    return error


@kernel
def _gather_priors(rls: Struct) -> None:
    first = len(rls.fixed_priors)
    for i in range(len(rls.priors)):
        rls.priors[i] = rls.fixed_priors[i] if i < first else rls.free_priors[i - first]


@rare_kernel
def _restart(rls: Struct) -> None:
    _gather_priors(rls)
    for i in range(len(rls.priors)):
        for j in range(len(rls.priors)):
            rls.covariance[i, j] = rls.priors[i] if i == j else 0.0


@kernel_with()
def _forget(rls: Struct) -> None:
    rls.waited = 0
    _gather_priors(rls)
    growth, noise = rls.growth, rls.noise.slow
    if noise > STORM * rls.calm > 0.0:  # certainty gained in a calm would freeze the weights
        growth, rls.calm = max(growth, min(noise / rls.calm, 1e100) ** 2), noise
    rls.calm = min(rls.calm * rls.growth, noise) if rls.calm else noise
    kalman.forget(rls.covariance, rls.priors, growth, rls.gain)


@kernel_with()
def _follow_scales(rls: Struct, row: Vector, rate: float) -> None:
    """Keep each free weight's prior within a factor of two of what the scales call for.

    Only a row that shows an input at its full size can widen its prior. A rare flag is tiny on
    average, and a prior that suited the average would allow any effect when it is raised.
    """
    squares, priors, covariance, gain = rls.free_squares, rls.free_priors, rls.covariance, rls.gain
    effect = FREE_PRIOR * FREE_PRIOR * rls.target_square
    for k in range(len(priors)):
        i = len(rls.fixed_priors) + k
        square = row[i] * row[i]
        squares[k] += rate * (square - squares[k])
        wanted = effect / squares[k]
        if square < squares[k] or not 0.0 < wanted < 1e250:
            continue
        if effect > 4.0 * priors[k] * square:
            wanted = effect / square
            # A wider prior matters only as far as the data have left the weight open.
            left = min(covariance[i, i] / priors[k], 1.0) if priors[k] else 1.0
            covariance[i, i] += (wanted - priors[k]) * left * left
            priors[k] = wanted
        elif wanted < 0.25 * priors[k]:
            priors[k] = wanted
            if covariance[i, i] > wanted:  # a tighter prior is an observation that w = 0
                for j in range(len(gain)):
                    gain[j] = covariance[i, j]
                wanted = max(wanted, 1e-8 * gain[i])
                kalman.correct(rls.weights, covariance, gain, -rls.weights[i], gain[i] + wanted)


@verbs.release.register("rls")
@rare_kernel
def release(rls: Struct, i: int) -> None:
    k = i - len(rls.fixed_priors)
    rls.weights[i] = rls.free_priors[k] = rls.free_squares[k] = 0.0
    for j in range(len(rls.weights)):
        rls.covariance[i, j] = rls.covariance[j, i] = 0.0
