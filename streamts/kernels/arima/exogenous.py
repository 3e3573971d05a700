"""Exogenous features for an ARIMA core: centred, or differenced like the target."""

from __future__ import annotations

import math

from streamts.kernels import ring
from streamts.kernels.arima import flags
from streamts.kernels.arima import history as hist
from streamts.kernels.learners import moments
from streamts.kernels.running import CLIP, LARGEST, SPARSE_CLIP, clipped_square, fill, rate_after
from streamts.kernels.runtime import verbs
from streamts.kernels.runtime.compiler import kernel, kernel_with
from streamts.kernels.runtime.layout import Array, Index, Layout, Matrix, Struct, Vector, scratch

RATE = 0.0005
ABSENCE_RATE = 0.01
DUST = 1e-6  # standard deviations
WILD = 10.0  # standard deviations at which a feature's value is in doubt
USUAL = 1.0  # standard deviations beyond which a proven feature widens the forecast's bounds


def layout(n_features: int, depth: int) -> Layout:
    """`depth` is how many past values differencing needs."""
    return Layout(
        "exogenous",
        newest=Index(max(depth, 1)),
        moments=moments.layout(n_features, RATE),
        input_squares=Array(n_features),  # of what the learner is given
        absences=Array(n_features),  # the share of recent steps without a value
        flags=flags.layout(n_features),
        past=Array(n_features, depth),
        future=scratch(n_features, depth),
        pulls=scratch(n_features),  # how strongly each unknown value goes with the error
        inputs=scratch(n_features),  # the values, as the learner would be given them
        values=scratch(n_features),  # those last read, with stand-ins for unknown ones
    )


@kernel
def _persistence(features: Struct, k: int) -> float:
    """How far to trust "no change" over "the mean" for an unknown value, from 0 to 1."""
    if features.moments.variances[k] == 0.0:
        return 0.0
    return max(0.0, 1.0 - features.input_squares[k] / (2.0 * features.moments.variances[k]))


@kernel
def _baseline(features: Struct, history: Struct, past: Matrix, newest: int, k: int) -> float:
    """The value of feature `k` that gives the learner an input of zero."""
    if history.needed == 0:
        return features.moments.means[k]
    return -hist.difference(history, past[k], newest, 0.0)


@kernel
def _change(features: Struct, k: int, baseline: float, value: float) -> float:
    """Differencing a feature that repeats the season leaves rounding errors, which are no input."""
    change = value - baseline
    return 0.0 if change * change < DUST * DUST * features.moments.variances[k] else change


@kernel
def _input(features: Struct, k: int, baseline: float, value: float) -> float:
    if features.moments.counts[k] == 0.0:
        return 0.0
    if value == value:
        return _change(features, k, baseline, value)
    return (1.0 - _persistence(features, k)) * (features.moments.means[k] - baseline)


@kernel
def _unknown_variance(features: Struct, history: Struct, k: int) -> float:
    """It fades while the feature stays away, since the core's own noise then covers it."""
    variance = features.moments.variances[k]
    if history.needed:
        variance = min(variance, features.input_squares[k])
    return variance * (1.0 - features.absences[k])


@kernel
def _is_proven(core: Struct, k: int, slope: float) -> bool:
    square = core.features.input_squares[k]
    return moments.is_proven(core.features.moments, k, square, slope, core.error_square)


@kernel
def _usable(core: Struct, k: int, value: float, baseline: float, slope: float) -> float:
    """The value, or NaN for a stray."""
    stray = moments.is_stray(value - baseline, core.features.input_squares[k])
    return math.nan if stray and not _is_proven(core, k, slope) else value


@kernel
def _is_wild(core: Struct, k: int, given: float, slope: float) -> bool:
    return (
        given * given > WILD * WILD * core.features.input_squares[k]
        and (slope * given) ** 2 > WILD * WILD * core.error_square
    )


@kernel_with()
def prepare(core: Struct, x: Vector) -> float:
    """Write the features' part of `core.row`. Return the variance that doubtful ones add."""
    features, history, first = core.features, core.history, len(core.row) - len(x)
    doubt = 0.0
    for k in range(len(x)):
        baseline = _baseline(features, history, features.past, features.newest, k)
        slope = verbs.slope(core.learner, first + k)
        value = _usable(core, k, x[k], baseline, slope)
        given = core.row[first + k] = _input(features, k, baseline, value)
        features.values[k] = baseline + given
        if value != value:
            doubt += slope * slope * _unknown_variance(features, history, k)
        elif _is_wild(core, k, given, slope):
            doubt += (slope * given) ** 2
        if value == value and flags.is_new(features.flags, k, given, features.input_squares[k]):
            doubt = math.inf
    return doubt


@kernel_with()
def remember(core: Struct, x: Vector, error: float, real: bool) -> tuple[float, float]:
    """Take in a step's features, after `prepare`. A glitch among them counts as unknown.

    A glitch is a wild value that the target did not follow. Return how much of the forecast has
    been taken back, and the variance that unknown features add.
    """
    features, history, row, values = core.features, core.history, core.row, core.features.values
    first = len(row) - len(x)
    wild_effect = false_effect = doubt = 0.0
    for k in range(len(x)):
        given, slope = row[first + k], verbs.slope(core.learner, first + k)
        if x[k] == x[k] and _is_wild(core, k, given, slope):
            wild_effect += slope * given
    followed = real and abs(error) <= abs(error + wild_effect)
    for k in range(len(x)):
        given, slope = row[first + k], verbs.slope(core.learner, first + k)
        baseline = _baseline(features, history, features.past, features.newest, k)
        value = _usable(core, k, x[k], baseline, slope)
        known = value == value
        if known and not real:
            flags.doubt(features.flags, k, given, features.input_squares[k])
        if known and real and flags.is_new(features.flags, k, given, features.input_squares[k]):
            surprise = error + false_effect
            if surprise * surprise > CLIP * CLIP * core.error_square:
                verbs.nudge(core.learner, first + k, surprise / given)
                false_effect -= surprise
            else:
                features.flags.confirmations[k] += 1.0
            values[k] = value
        elif known and not followed and _is_wild(core, k, given, slope):
            row[first + k] = _input(features, k, baseline, math.nan)
            values[k] = baseline + row[first + k]
            false_effect += slope * (given - row[first + k])
            known = False
        elif known:
            values[k] = value
        if x[k] == x[k]:
            _track(core, k, first + k, x[k], _change(features, k, baseline, x[k]), known)
        if features.moments.counts[k]:
            features.absences[k] += ABSENCE_RATE * ((not known) - features.absences[k])
        features.inputs[k] = row[first + k]
        features.pulls[k] = 0.0 if known else slope * _unknown_variance(features, history, k)
        doubt += slope * features.pulls[k]

    # The error says what unknown features probably were. Later differences depend on it.
    pull = (error + false_effect) / (doubt + core.error_square) if real and doubt else 0.0
    features.newest = ring.advance(features.newest, max(history.needed, 1))
    for k in range(len(x)):
        if abs(features.pulls[k] * pull) < LARGEST:
            values[k] += features.pulls[k] * pull
            features.inputs[k] += features.pulls[k] * pull
        if history.needed:
            features.past[k, features.newest] = values[k]
    return false_effect, doubt


@kernel
def _track(core: Struct, k: int, i: int, value: float, given: float, known: bool) -> None:
    """Follow feature `k`, which is the learner's input `i`."""
    features, stats, squares = core.features, core.features.moments, core.features.input_squares
    stray = moments.is_stray(given, squares[k])
    stray |= moments.is_stray(value - stats.means[k], stats.variances[k])
    proven = stray and _is_proven(core, k, verbs.slope(core.learner, i))
    if moments.needs_restart(stats, k, stray, proven):
        verbs.release(core.learner, i)
        core.row[i] = squares[k] = 0.0
    flags.track(features.flags, k, value, stats.counts[k])
    mean = stats.means[k]
    clipped_at = SPARSE_CLIP if known else CLIP
    moments.track(stats, k, value, clipped_at)
    if stats.counts[k] == 1.0:
        features.values[k] = value
        fill(features.past[k], value)
        return
    rows = core.history.count - core.history.needed + 1
    if rows > 0:  # as the learner, which sees nothing until there is history enough
        rate = rate_after(min(rows, int(stats.counts[k])), RATE)
        squares[k] = clipped_square(squares[k], given * given, rate, clipped_at)
    if core.history.needed == 0:
        verbs.move_origin(core.learner, 1 + i, stats.means[k] - mean)


@kernel_with()
def passing_effect(core: Struct) -> float:
    """The effect of the inputs last read that is to be kept out of the lags.

    A holiday or a jittery feature would echo through them, and hide the series' own dynamics. A
    smooth one, such as a temperature, often acts with a delay, and the lags should carry it on.
    """
    features, total = core.features, 0.0
    first = len(core.row) - len(features.values)
    for k in range(len(features.values)):
        share = flags.abruptness(features.flags, k, features.moments.variances[k])
        total += share * verbs.slope(core.learner, first + k) * features.inputs[k]
    return total


@kernel_with()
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
        stats, slope = features.moments, verbs.slope(core.learner, first + k)
        value = _usable(core, k, x[k], baseline, slope)
        given = core.row[first + k] = _input(features, k, baseline, value)
        value = features.values[k] = baseline + given
        features.inputs[k] = given
        if depth:
            future[k, ring.advance(newest, depth)] = value
        excess = abs(value - stats.means[k]) - USUAL * math.sqrt(stats.variances[k])
        if excess > 0.0 and _is_proven(core, k, slope):
            unusual += abs(slope) * max(abs(given), excess)
    return unusual
