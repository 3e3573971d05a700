"""Exogenous features for an ARIMA core: centred, or differenced like the target."""

from __future__ import annotations

import math

from streamts.kernels import history as hist
from streamts.kernels import ring, verbs
from streamts.kernels.compiler import kernel, kernel_with
from streamts.kernels.layout import Array, Index, Layout, Matrix, Struct, Vector, scratch
from streamts.kernels.running import CLIP, clip, mean_square, rate_after

RATE = 0.0005
WILD = 10.0  # standard deviations at which a feature's value is in doubt
USUAL = 3.0  # standard deviations within which its effect stays inside the forecast bounds


def layout(n_features: int, depth: int) -> Layout:
    """`depth` is how many past values differencing needs."""
    return Layout(
        "exogenous",
        newest=Index(max(depth, 1)),
        counts=Array(n_features),
        means=Array(n_features),
        variances=Array(n_features),
        input_squares=Array(n_features),  # of what the learner is given
        past=Array(n_features, depth),
        future=scratch(n_features, depth),
        values=scratch(n_features),  # those last read, with stand-ins for unknown ones
    )


@kernel
def _persistence(features: Struct, k: int) -> float:
    """How far to trust "no change" over "the mean" for an unknown value, from 0 to 1."""
    if features.variances[k] == 0.0:
        return 0.0
    return max(0.0, 1.0 - features.input_squares[k] / (2.0 * features.variances[k]))


@kernel
def _baseline(features: Struct, history: Struct, past: Matrix, newest: int, k: int) -> float:
    """The value of feature `k` that gives the learner an input of zero."""
    if history.needed == 0:
        return features.means[k]
    return -hist.difference(history, past[k], newest, 0.0)


@kernel_with()
def _input(features: Struct, k: int, baseline: float, value: float) -> float:
    if features.counts[k] == 0.0:
        return 0.0
    if value == value:
        return value - baseline
    return (1.0 - _persistence(features, k)) * (features.means[k] - baseline)


@kernel
def _unknown_variance(features: Struct, history: Struct, k: int) -> float:
    if history.needed == 0:
        return features.variances[k]
    return min(features.variances[k], features.input_squares[k])


@kernel
def prepare(core: Struct, x: Vector) -> float:
    """Write the features' part of `core.row`. Return the variance that unknown ones add."""
    features, history, first = core.features, core.history, len(core.row) - len(x)
    doubt = 0.0
    for k in range(len(x)):
        baseline = _baseline(features, history, features.past, features.newest, k)
        core.row[first + k] = _input(features, k, baseline, x[k])
        features.values[k] = baseline + core.row[first + k]
        if x[k] != x[k]:
            slope = verbs.slope(core.learner, first + k)
            doubt += slope * slope * _unknown_variance(features, history, k)
    return doubt


@kernel
def remember(core: Struct, x: Vector, error: float, doubt: float) -> float:
    """Take in a step's features. Return the part of the forecast that came from glitches in them.

    A glitch is a wild value that the target did not follow. Its input in `core.row` is replaced.
    """
    features, history, row = core.features, core.history, core.row
    first = len(row) - len(x)
    newest = ring.advance(features.newest, max(history.needed, 1))
    false_effect = 0.0
    for k in range(len(x)):
        baseline = _baseline(features, history, features.past, features.newest, k)
        given, slope = row[first + k], verbs.slope(core.learner, first + k)
        value = x[k]
        if value != value:
            # The error says what the feature probably was. Later differences depend on it.
            share = slope * _unknown_variance(features, history, k) / (doubt + core.error_square)
            value = baseline + given + (share * error if abs(share) < math.inf else 0.0)
        else:
            effect = slope * given
            if (
                given * given > WILD * WILD * features.input_squares[k]
                and effect * effect > WILD * WILD * core.error_square
                and abs(error + effect) < abs(error)
            ):
                row[first + k] = _input(features, k, baseline, math.nan)
                false_effect += slope * (given - row[first + k])
                value = baseline + row[first + k]
            _track(features, k, x[k], given)
        features.values[k] = value
        if history.needed:
            features.past[k, newest] = value
    features.newest = newest
    return false_effect


@kernel
def _track(features: Struct, k: int, value: float, given: float) -> None:
    features.counts[k] += 1.0
    if features.counts[k] == 1.0:
        features.means[k] = value
        for i in range(features.past.shape[1]):
            features.past[k, i] = value
        return
    rate = rate_after(int(features.counts[k]), RATE)
    deviation, limit = value - features.means[k], CLIP * math.sqrt(features.variances[k])
    features.means[k] += rate * (clip(deviation, -limit, limit) if limit else deviation)
    features.variances[k] = mean_square(features.variances[k], deviation * deviation, rate)
    features.input_squares[k] = mean_square(features.input_squares[k], given * given, rate)


@kernel
def prepare_ahead(core: Struct, x: Vector, step: int) -> float:
    """Write the features' part of `core.row` for each step in turn. Return their unusual effect."""
    features, history, future = core.features, core.history, core.features.future
    first, depth = len(core.row) - len(x), history.needed
    newest = (features.newest - step) % max(depth, 1)
    unusual = 0.0
    for k in range(len(x)):
        if step == 0:
            for i in range(depth):
                future[k, i] = features.past[k, i]
        baseline = _baseline(features, history, future, newest, k)
        given = core.row[first + k] = _input(features, k, baseline, x[k])
        features.values[k] = baseline + given
        if depth:
            future[k, ring.advance(newest, depth)] = baseline + given
        excess = abs(baseline + given - features.means[k]) - USUAL * math.sqrt(
            features.variances[k]
        )
        if excess > 0.0:
            effect = abs(verbs.slope(core.learner, first + k) * given)
            unusual += max(effect, abs(verbs.slope(core.learner, first + k)) * excess)
    return unusual
