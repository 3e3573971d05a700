"""A classifier: one rule base, whose rules have a consequent for each class.

A class's score is fitted to 1 on its own rows and to 0 on the others. The classes share the first
three layers and the filter's covariance, so each adds only a product of two vectors to an event.
"""

from __future__ import annotations

from streamts.kernels.learners import absence, softmax, weighting
from streamts.kernels.learners.anfis import filtering, online, rebuilding
from streamts.kernels.learners.anfis.rules import standardise
from streamts.kernels.running import clip, fill
from streamts.kernels.runtime.compiler import bulk_entry, entry, kernel_with
from streamts.kernels.runtime.layout import Array, Layout, Matrix, Plan, Struct, Vector, scratch
from streamts.kernels.runtime.structs import view

RECURRING = 1.0  # a score that is wholly wrong is no glitch, however rare the class
FARTHEST = 10.0  # in standard deviations


def layout(fuzzy: Layout, n_features: int, most_classes: int) -> Layout:
    return Layout(
        "classifier",
        fuzzy=fuzzy,
        softmax=softmax.layout(most_classes, 1 + n_features),
        weights=weighting.LAYOUT,
        absence=absence.layout(n_features),
        totals=Array(most_classes),  # the weight of each class's rows
        row=scratch(n_features),
        standard=scratch(1 + n_features),
        scores=scratch(most_classes),
        spare=scratch(most_classes),
    )


@kernel_with()
def score(model: Struct, x: Vector, scores: Vector) -> None:
    """Write each class's score. Without rules, that is its share of the rows.

    Also write the `standard` row for the softmax, with 0 for what the rules do not know.
    """
    rules, total = model.fuzzy.rules, 0.0
    absence.complete(model.absence, x, model.row)
    fill(model.standard, 0.0)
    if rules.n_rules:
        standardise(rules, model.row, rules.z)
        model.standard[0], j = 1.0, 0
        for k in range(1, len(model.standard)):
            if rules.scales[k] > 0.0:
                z, j = rules.z[j], j + 1
                model.standard[k] = clip(z, -FARTHEST, FARTHEST) if z == z else 0.0
        filtering.score_classes(rules, model.fuzzy.pace, scores)
        for c in range(len(scores)):
            scores[c] *= rules.scales[0]
    else:
        for c in range(len(scores)):
            total += model.totals[c]
        for c in range(len(scores)):
            scores[c] = model.totals[c] / total


@kernel_with()
def _learn(model: Struct, label: float, x: Vector, w: float) -> None:
    if label != label or w == 0.0:
        return
    fuzzy, c, weight = model.fuzzy, int(label), weighting.relative(model.weights, w)
    absence.note(model.absence, x)
    scores = model.scores[: fuzzy.rules.n_classes]
    score(model, x, scores)
    if c < len(scores):
        softmax.learn(model.softmax, scores, model.standard, c, weight, model.spare)
    else:
        fuzzy.rules.n_classes = c + 1
        rebuilding.hasten(fuzzy.clock)
    model.totals[c] += weight
    fuzzy.recurring = RECURRING
    online.recall_flags(fuzzy, model.absence)
    online.learn(fuzzy, model.row, label, 0.0, 0.0, weight)


@entry
def learn_one(plan: Plan, state: Vector, label: float, x: Vector, w: float) -> None:
    """`label` is the number of a known class, or the next number."""
    _learn(view(plan, state), label, x, w)


@bulk_entry
def learn_many(plan: Plan, state: Vector, labels: Vector, xs: Matrix, ws: Vector) -> None:
    model = view(plan, state)
    for t in range(len(labels)):
        _learn(model, labels[t], xs[t], ws[t])


@entry
def predict_many(plan: Plan, state: Vector, xs: Matrix, out: Matrix, sharpen: bool) -> None:
    """Write a row of scores for each of `xs`; with `sharpen`, of probabilities."""
    model = view(plan, state)
    for t in range(len(out)):
        score(model, xs[t], out[t])
        if sharpen:
            softmax.share_out(model.softmax, out[t], model.standard, out[t])


@entry
def review(plan: Plan, state: Vector, labels: Vector, xs: Matrix) -> None:
    """Learn what fitting the rules to these rows leaves out: flags, totals and the sharpness."""
    model = view(plan, state)
    scores = model.scores[: model.fuzzy.rules.n_classes]
    for t in range(len(labels)):
        absence.note(model.absence, xs[t])
        if len(scores):
            score(model, xs[t], scores)
            softmax.learn(model.softmax, scores, model.standard, int(labels[t]), 1.0, model.spare)
        else:
            model.totals[int(labels[t])] += 1.0
