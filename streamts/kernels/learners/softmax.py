"""Turns a score for each class into probabilities, by logistic regression on scores and inputs.

    probability = softmax(sharpness * score[c] + tilts[c] . row)

Scores come from least squares, which puts all unlikely rows near 0. The tilts rank those rows, and
give a rare class its low odds. Each weight takes a Newton step on the log loss at each row.
"""

from __future__ import annotations

import math

from streamts.kernels.running import clip
from streamts.kernels.runtime.compiler import kernel
from streamts.kernels.runtime.layout import Array, Layout, Struct, Vector

FIRST, LEAST, MOST = 2.0, 0.1, 20.0  # at 2, even odds move as fast as the scores do
MEMORY = 0.998
PRIOR, TILT_PRIOR = 1.0, 10.0  # the curvatures that hold back the first steps


def layout(n_classes: int, n: int) -> Layout:
    """For rows of `n` standardised values, of which the first is 1."""
    return Layout(
        "softmax",
        gained=float,
        curvature=float,
        tilts=Array(n_classes, n),
        curvatures=Array(n_classes, n),
    )


@kernel
def sharpness(model: Struct) -> float:
    return FIRST + model.gained


@kernel
def share_out(model: Struct, scores: Vector, row: Vector, out: Vector) -> None:
    """`out` may be `scores`."""
    best, total = -math.inf, 0.0
    for c in range(len(scores)):
        logit, tilts = sharpness(model) * scores[c], model.tilts[c]
        for k in range(len(row)):
            logit += tilts[k] * row[k]
        out[c], best = logit, max(best, logit)
    for c in range(len(scores)):
        out[c] = math.exp(out[c] - best)
        total += out[c]
    for c in range(len(scores)):
        out[c] /= total


@kernel
def learn(
    model: Struct, scores: Vector, row: Vector, label: int, weight: float, shares: Vector
) -> None:
    """Overwrites `shares`."""
    mean = variance = 0.0
    share_out(model, scores, row, shares)
    for c in range(len(scores)):
        mean += shares[c] * scores[c]
    for c in range(len(scores)):
        variance += shares[c] * (scores[c] - mean) ** 2
    model.curvature = MEMORY * model.curvature + weight * min(variance, 1.0)
    step = weight * clip(scores[label] - mean, -1.0, 1.0) / (PRIOR + model.curvature)
    model.gained = clip(model.gained + step, LEAST - FIRST, MOST - FIRST)

    for c in range(len(scores)):
        tilts, curvatures = model.tilts[c], model.curvatures[c]
        bend, total = weight * shares[c] * (1.0 - shares[c]), 1.0
        for k in range(len(row)):
            curvatures[k] = MEMORY * curvatures[k] + bend * row[k] * row[k]
            total += bend * row[k] * row[k] / (TILT_PRIOR + curvatures[k])
        step = weight * ((c == label) - shares[c]) / total
        for k in range(len(row)):
            tilts[k] += step * row[k] / (TILT_PRIOR + curvatures[k])
