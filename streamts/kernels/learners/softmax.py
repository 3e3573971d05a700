"""Turns a score for each class into probabilities, as sharply as the scores have earned.

    probability = softmax(sharpness * score)

The sharpness takes a Newton step on the log loss at each row. It never changes which class leads.
"""

from __future__ import annotations

import math

from streamts.kernels.running import clip
from streamts.kernels.runtime.compiler import entry, kernel
from streamts.kernels.runtime.layout import Layout, Plan, Struct, Vector
from streamts.kernels.runtime.structs import view

FIRST, LEAST, MOST = 2.0, 0.1, 20.0  # at 2, even odds move as fast as the scores do
MEMORY = 0.998
PRIOR = 1.0  # the curvature that holds back the first steps

LAYOUT = Layout("softmax", gained=float, curvature=float)


@kernel
def _share_out(model: Struct, scores: Vector, out: Vector) -> None:
    best, total = -math.inf, 0.0
    for k in range(len(scores)):
        best = max(best, scores[k])
    for k in range(len(scores)):
        out[k] = math.exp((FIRST + model.gained) * (scores[k] - best))
        total += out[k]
    for k in range(len(scores)):
        out[k] /= total


@entry
def predict(plan: Plan, state: Vector, scores: Vector, out: Vector) -> None:
    _share_out(view(plan, state), scores, out)


@entry
def learn(plan: Plan, state: Vector, scores: Vector, label: int, spare: Vector) -> None:
    model, mean, variance = view(plan, state), 0.0, 0.0
    _share_out(model, scores, spare)
    for k in range(len(scores)):
        mean += spare[k] * scores[k]
    for k in range(len(scores)):
        variance += spare[k] * (scores[k] - mean) ** 2
    model.curvature = MEMORY * model.curvature + min(variance, 1.0)
    step = clip(scores[label] - mean, -1.0, 1.0) / (PRIOR + model.curvature)
    model.gained = clip(model.gained + step, LEAST - FIRST, MOST - FIRST)
