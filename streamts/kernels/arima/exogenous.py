"""Exogenous features for an ARIMA core: centred, or differenced like the target.

The learner learns from a feature in full, but forecasts use it only as far as it is trusted. That
makes it safe to learn a rare feature quickly: while little is known of it, a jump that comes with
it is no glitch, and is put down to it.
"""

from __future__ import annotations

import functools
import math

from streamts.kernels import ring
from streamts.kernels.arima import history as hist
from streamts.kernels.effects import evidence, usual
from streamts.kernels.robust.runs import REAL, SETTLED
from streamts.kernels.running import CLIP, LARGEST, SLOW, fill
from streamts.kernels.runtime import verbs
from streamts.kernels.runtime.compiler import kernel, kernel_with, only_with, rare_kernel
from streamts.kernels.runtime.layout import Array, Index, Layout, Matrix, Struct, Vector, scratch


def layout(n_features: int, depth: int) -> Layout:
    """`depth` is how many past values differencing needs."""
    if not n_features:
        return Layout("no_exogenous", values=scratch(0))
    return Layout(
        "exogenous",
        newest=Index(max(depth, 1)),
        usual=usual.layout(n_features),
        evidence=Array(n_features),
        sighted=Array(n_features),  # the sum of the squares of the inputs learned from
        past=Array(n_features, depth),
        future=scratch(n_features, depth),
        baselines=scratch(n_features),  # the values that would give the learner inputs of zero
        values=scratch(n_features),  # those last read, as believed, or their stand-ins
        inputs=scratch(n_features),  # what the learner is given for them
        pulls=scratch(n_features),  # how strongly each unknown value goes with the error
    )


# A core with no features compiles these in place of the rules below.
_IF_ANY = functools.partial(only_with, "features", "exogenous")
_no_doubt, _no_change = kernel(lambda core, x: 0.0), kernel(lambda core, x, error, real: (0.0, 0.0))
_no_effect, _no_size = kernel(lambda core: 0.0), kernel(lambda core, x, step: 0.0)


@kernel
def _read(core: Struct, k: int, value: float, last: float) -> float:
    """Write feature `k` into the row, as far as it is trusted. Return that input."""
    features, stats = core.features, core.features.usual
    i = len(core.row) - len(features.values) + k
    if value != value:
        value = usual.guess(stats, k, last)
    elif not stats.lows[k] <= value <= stats.highs[k]:
        signal = verbs.slope(core.learner, i) ** 2 * stats.variances[k]
        value = usual.believed(stats, k, value, core.error_square / (signal + evidence.TINY))
    features.values[k] = value
    given = usual.change(stats, k, value, features.baselines[k])
    if given * given > REAL * features.sighted[k]:  # its slope is unknown at that size
        given = math.copysign(math.sqrt(REAL * features.sighted[k]), given)
    given = core.row[i] = features.inputs[k] = evidence.trust(features.evidence[k]) * given
    return given


@kernel
def _baseline(core: Struct, past: Matrix, newest: int, k: int) -> float:
    if core.history.needed == 0:
        return core.features.usual.means[k]
    return -hist.difference(core.history, past[k], newest, 0.0)


@kernel
def _is_new(core: Struct, k: int, given: float) -> bool:
    """Whether it is one of a flag's first few, or outweighs all of another feature's so far."""
    square, sighted = given * given, core.features.sighted[k]
    if REAL * square <= sighted or core.count <= SETTLED:  # at first the noise is hardly known
        return False
    return usual.is_flag(core.features.usual, k) or square > REAL * sighted


@kernel
def _is_slight(features: Struct, k: int, given: float) -> bool:
    """Whether it is a flag whose inputs have all been tiny, as a rare one's are while it rests.

    A weight that was fitted to them alone would be far too large.
    """
    slight = REAL * math.sqrt(features.sighted[k] + given * given) < usual.width(features.usual, k)
    return bool(slight and usual.is_flag(features.usual, k))


@kernel
def _pull(core: Struct, k: int, slope: float) -> float:
    features = core.features
    return evidence.trust(features.evidence[k]) * slope * usual.uncertainty(features.usual, k)


@_IF_ANY(_no_doubt)
@kernel_with()
def prepare(core: Struct, x: Vector) -> float:
    """Write the features' part of `core.row`. Return the variance that doubtful ones add."""
    features, stats, first = core.features, core.features.usual, len(core.row) - len(x)
    doubt = 0.0
    for k in range(len(x)):
        baseline = features.baselines[k] = _baseline(core, features.past, features.newest, k)
        _read(core, k, x[k], stats.lasts[k])
        if x[k] != x[k]:
            slope = verbs.slope(core.learner, first + k)
            doubt += slope * _pull(core, k, slope)
        elif _is_new(core, k, usual.change(stats, k, x[k], baseline)) and (
            stats.lows[k] <= x[k] <= stats.highs[k] or stats.lowest[k] == stats.highest[k]
        ):
            doubt = math.inf
    return doubt


@rare_kernel
def _is_ignored(core: Struct, k: int, target: float) -> bool:
    """Whether the target did not follow a wild value. If so, its stand-in takes its place."""
    value, last = core.features.values[k], core.features.usual.lasts[k]
    error, given = target - verbs.predict(core.learner, core.row), core.features.inputs[k]
    _read(core, k, math.nan, last)
    if given and not abs(error) <= abs(target - verbs.predict(core.learner, core.row)):
        return True
    _read(core, k, value, last)
    return False


@_IF_ANY(_no_change)
@kernel_with()
def remember(core: Struct, x: Vector, error: float, real: bool) -> tuple[float, float]:
    """Take in a step's features, after `prepare`, and write the row that is to be learned.

    Return how much of the forecast has been taken back, and the variance that unknown features add.
    """
    features, stats, row = core.features, core.features.usual, core.row
    first, needed = len(row) - len(x), core.history.needed
    learning = real and core.history.count >= needed
    forecast = verbs.predict(core.learner, row)
    target, doubt = forecast + error if learning else math.nan, 0.0
    for k in range(len(x)):
        value = x[k]
        features.pulls[k] = 0.0
        if usual.is_wild(stats, k, value):
            stats.ignored[k] = _is_ignored(core, k, target)
            value = math.nan if stats.ignored[k] else value
        width = usual.width(stats, k)
        usable = usual.observe(stats, k, value)
        if usual.is_rescaled(stats, k, width):  # its slope and its record say nothing now
            verbs.release(core.learner, first + k)
            features.evidence[k] = 0.0
        if value != value:
            slope = verbs.slope(core.learner, first + k)
            features.pulls[k] = _pull(core, k, slope)
            doubt += slope * features.pulls[k]
        elif stats.counts[k] <= REAL:
            features.values[k] = stats.lasts[k]
            fill(features.past[k], stats.lasts[k])
        elif usable:
            value = features.values[k] = stats.lasts[k]
            given = usual.change(stats, k, value, features.baselines[k])
            if learning and not _is_slight(features, k, given):
                row[first + k] = given
    prediction = verbs.predict(core.learner, row)
    if learning:
        prediction = _judge(core, target, prediction, doubt)
        if doubt:
            _infer(features, (target - prediction) / (doubt + core.error_square))
    if needed:
        features.newest = ring.advance(features.newest, needed)
        for k in range(len(x)):
            features.past[k, features.newest] = features.values[k]
    return forecast - prediction, doubt


@_IF_ANY(kernel(lambda core: None))
@kernel
def move_origins(core: Struct) -> None:
    """Once the row is learned, tell the learner how far `remember` has moved the means."""
    features = core.features
    first = len(core.row) - len(features.values)
    for k in range(len(features.values) if core.history.needed == 0 else 0):
        moved = features.usual.means[k] - features.baselines[k]
        verbs.move_origin(core.learner, 1 + first + k, moved)


@rare_kernel
def _infer(features: Struct, pull: float) -> None:
    """The error says what unknown features probably were. Later differences depend on it."""
    for k in range(len(features.values)):
        if abs(features.pulls[k] * pull) < LARGEST:
            features.values[k] += features.pulls[k] * pull
            features.inputs[k] += features.pulls[k] * pull


@kernel
def _judge(core: Struct, target: float, prediction: float, doubt: float) -> float:
    """Weigh each feature's evidence, and put a surprise down to a new one. Predict afresh."""
    features, row, noise = core.features, core.row, core.error_square + doubt
    first, error = len(row) - len(features.values), target - prediction
    rows = core.count / (core.count + SETTLED)  # at first, one lucky row would prove anything
    new, surprise = -1, error * error > CLIP * CLIP * noise
    missed = error - verbs.bend(core.learner, row)  # a U-shaped effect earns trust too
    for k in range(len(features.values)):
        given, row[first + k] = row[first + k], 0.0
        if given:
            without = target - verbs.predict(core.learner, row) - verbs.bend(core.learner, row)
            features.evidence[k] = evidence.weigh(
                features.evidence[k], without, missed, noise, rows
            )
            if _is_new(core, k, given) and not features.pulls[k]:
                features.inputs[k], new = given, first + k
            if not (surprise and usual.is_flag(features.usual, k)):  # a flag must be borne out
                features.sighted[k] += given * given - SLOW * features.sighted[k]
        row[first + k] = given
    if new < 0 or not surprise:
        return prediction
    verbs.nudge(core.learner, new, error / row[new])
    return target


@_IF_ANY(_no_effect)
@kernel_with()
def passing_effect(core: Struct) -> float:
    """The effect of the inputs last read that is to be kept out of the lags.

    A holiday or a jittery feature would echo through them, and hide the series' own dynamics. A
    smooth one, such as a temperature, often acts with a delay, and the lags should carry it on.
    """
    features, stats, total = core.features, core.features.usual, 0.0
    first = len(core.row) - len(features.values)
    for k in range(len(features.values)):
        share = 1.0
        if stats.jitters[k] < stats.variances[k] and not usual.is_flag(stats, k):
            share = stats.jitters[k] / stats.variances[k]
        total += share * verbs.slope(core.learner, first + k) * features.inputs[k]
    return total


@_IF_ANY(_no_size)
@kernel_with()
def prepare_ahead(core: Struct, x: Vector, step: int) -> float:
    """Write the features' part of `core.row` for each step in turn. Return their effect's size."""
    features, stats, future = core.features, core.features.usual, core.features.future
    first, depth = len(core.row) - len(x), core.history.needed
    newest, size = (features.newest - step) % max(depth, 1), 0.0
    for k in range(len(x)):
        if step == 0:
            features.values[k] = stats.lasts[k]
            for i in range(depth):
                future[k, i] = features.past[k, i]
        features.baselines[k] = _baseline(core, future, newest, k)
        given = _read(core, k, usual.ahead(stats, k, x[k]), features.values[k])
        if depth:
            future[k, ring.advance(newest, depth)] = features.values[k]
        away = evidence.trust(features.evidence[k]) * (features.values[k] - stats.means[k])
        size += abs(verbs.slope(core.learner, first + k)) * max(abs(given), abs(away))
    return size
