"""Recursive least squares as a regressor of its own: it centres what it is given."""

from __future__ import annotations

import math

from streamts.kernels.learners import kalman, moments, rls
from streamts.kernels.robust import runs, warmup
from streamts.kernels.running import CLIP, LARGEST, SPARSE_CLIP, fill
from streamts.kernels.runtime import verbs
from streamts.kernels.runtime.compiler import kernel, kernel_with, rare_kernel
from streamts.kernels.runtime.layout import Array, Layout, Struct, Vector, scratch
from streamts.kernels.runtime.structs import state_of

UNUSUAL = 3.0  # in standard deviations


def layout(n_features: int, forgetting: float) -> Layout:
    n = 1 + n_features  # the target's moments come first; in the row, the constant does
    return Layout(
        "linear",
        level=float,  # the prediction when each feature is at its mean
        run=runs.LAYOUT,
        sums=Array(n),  # of the rows in the run
        moments=moments.layout(n, 1.0 - forgetting),
        learner=rls.layout([1.0], n_features, forgetting),
        warmup=warmup.layout(n_features),
        row=scratch(n),
    )


@kernel
def _is_proven(model: Struct, i: int) -> bool:
    stats, learner = model.moments, model.learner
    return moments.is_proven(stats, i, stats.variances[i], learner.weights[i], learner.noise.fast)


@kernel
def _deviation(model: Struct, x: Vector) -> float:
    """The prediction less the level. Writes `model.row`."""
    row, stats, learner = model.row, model.moments, model.learner
    row[0] = math.sqrt(stats.variances[0])
    for i in range(1, len(row)):
        given = x[i - 1] - stats.means[i]
        ignored = moments.is_stray(given, stats.variances[i]) and not _is_proven(model, i)
        row[i] = given if given == given and stats.counts[i] and not ignored else 0.0
    return verbs.predict(learner, row)


@kernel
def predict(model: Struct, x: Vector) -> float:
    deviation = _deviation(model, x)
    return model.level + (deviation if abs(deviation) < math.inf else 0.0)


@kernel_with()
def leverage(model: Struct, x: Vector) -> float:
    """The variance of the prediction, over the noise's."""
    learner = model.learner
    _deviation(model, x)
    ratio = kalman.spread(learner.covariance, model.row, learner.gain) / learner.noise.fast
    return ratio if 0.0 < ratio < math.inf else 0.0


@kernel
def _watch_level(model: Struct, y: float, expected: float) -> bool:
    """Move the model at once when a run of large errors has settled. Return whether it has."""
    run, limit = model.run, CLIP * math.sqrt(model.learner.noise.fast)
    if abs(y - expected) <= limit and not runs.continues(run, y - expected):
        runs.end(run)
        return False
    length = runs.add(run, y, expected, limit)
    for i in range(len(model.sums)):
        model.sums[i] = (model.sums[i] if length > 1 else 0.0) + (model.row[i] if i else 0.0)
    if length == runs.SETTLED:
        _shift(model, run.mean_value - run.mean_expected)
        runs.end(run)
    return length == runs.SETTLED


@rare_kernel
def _shift(model: Struct, amount: float) -> None:
    """Credit the features that were unusual all through the run, as a new category is.

    Without any, the level has moved. Overwrites `sums`.
    """
    means, variances, total = model.sums, model.moments.variances, 0.0
    for i in range(1, len(means)):
        means[i] /= runs.SETTLED
        unusual = means[i] * means[i] > UNUSUAL * UNUSUAL * variances[i] > 0.0
        means[i] = means[i] if unusual else 0.0
        total += means[i] * means[i] / variances[i] if unusual else 0.0
    for i in range(1, len(means)):
        if means[i]:
            model.learner.weights[i] += amount * means[i] / (variances[i] * total)
    if not total:
        model.level += amount


@kernel_with()
def _step(model: Struct, x: Vector, y: float, weight: float, recurring: float) -> None:
    stats, learner = model.moments, model.learner
    prediction, extra_noise = _deviation(model, x), 0.0
    for i in range(1, len(model.row)):
        if x[i - 1] != x[i - 1]:
            extra_noise += learner.weights[i] ** 2 * stats.variances[i]
        elif moments.is_stray(model.row[i], stats.variances[i]):
            extra_noise = math.inf
    if stats.counts[0] == 0.0:
        model.level = y
    elif extra_noise < math.inf:
        if _watch_level(model, y, model.level + prediction):
            prediction = _deviation(model, x)
        rls.correct(learner, model.row, y - model.level, prediction, extra_noise, weight, recurring)
        # The constant's weight goes into the level at once, since its input drifts.
        model.level += learner.weights[0] * model.row[0]
        learner.weights[0] = 0.0
    ordinary = kalman.RECURRING * recurring / model.row[0] if model.row[0] else 0.0
    moments.track(stats, 0, y, max(CLIP, ordinary))
    for i in range(1, len(model.row)):
        if x[i - 1] == x[i - 1]:
            mean = stats.means[i]
            stray = moments.is_stray(x[i - 1] - mean, stats.variances[i])
            if moments.needs_restart(stats, i, stray, stray and _is_proven(model, i)):
                verbs.release(learner, i)
            moments.track(stats, i, x[i - 1], CLIP if stray else SPARSE_CLIP)
            model.level += learner.weights[i] * (stats.means[i] - mean)
            if model.row[0] and stats.counts[i] > 1.0:
                kalman.carry(learner.covariance, i, 0, (stats.means[i] - mean) / model.row[0])
    if not abs(model.level) < 10.0 * LARGEST:
        model.level = y


@kernel
def learn(model: Struct, y: float, x: Vector, weight: float, recurring: float) -> None:
    if model.warmup.count < warmup.STEPS and warmup.add(model.warmup, y, x):
        _replay(model)
    else:
        _step(model, x, y, weight, recurring)


@rare_kernel
def _replay(model: Struct) -> None:
    fill(state_of(model.learner), 0.0)
    fill(state_of(model.moments), 0.0)
    runs.end(model.run)
    for t in range(model.warmup.count):
        y = warmup.recall(model.warmup, t)
        if y == y:
            _step(model, model.warmup.x, y, 1.0, 0.0)
