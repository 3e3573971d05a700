"""Features as a kind of effect: each step teaches the regression, and then is adjusted.

So the inner forecaster never sees a peak that a flag explains.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from streamts.kernels.adjust import baseline as baselines
from streamts.kernels.adjust import effect as effects
from streamts.kernels.adjust import garrote, regression, screening, terms
from streamts.kernels.adjust import layer as adjust
from streamts.kernels.adjust.effect import CLOSED, MARGIN, RECORD
from streamts.kernels.adjust.regression import (
    ADDS,
    MEMORY,
    MULTIPLIES,
    TARGETS,
    YOUNG,
    leader,
)
from streamts.kernels.adjust.terms import TERMS, WILD
from streamts.kernels.robust.runs import FAR, REAL, SETTLED
from streamts.kernels.running import CLIP, FAST, LARGEST, clip, fill, rate_after
from streamts.kernels.runtime import verbs
from streamts.kernels.runtime.compiler import kernel, kernel_with, only_with, rare_kernel
from streamts.kernels.runtime.layout import Array, Fixed, Layout, Matrix, Struct, Vector, scratch
from streamts.kernels.runtime.structs import state_of


def layout(
    inner: Layout,
    n_features: int,
    periods: Sequence[int],
    horizon: int,
    memory: float = MEMORY,
    passes_features: bool = False,
) -> Layout:
    if not n_features:
        return Layout("no_effects", inner=inner)
    n = TARGETS + TERMS * n_features
    return Layout(
        "effects",
        **adjust.fields(inner, passes_features),
        started=int,  # whether any feature has had a value
        idle=int,  # whether all effects are left to the inner forecaster
        zeros=float,  # their recent share
        highest=float,  # in size
        most=float,  # the largest factor
        excess=float,  # the recent mean factor over the factor at the terms' recent mean, less 1
        growth=float,  # the scale, less 1
        shift=float,
        hidden=int,  # steps in a row at which unknown features swamped the rest
        row=Array(n),  # the last step's targets and terms
        centre=Array(n),  # their slow means, from which effects are measured
        usual=terms.layout(n_features),
        baseline=baselines.layout(n, periods, horizon),
        fit=regression.layout(n_features, min(memory, MEMORY)),
        x=scratch(n_features),  # with NaN for wild values that the series ignored
        unknown=Fixed(np.full((1, n_features), np.nan)),
        change=scratch(n),
        ahead=scratch(n),
        variances=scratch(n_features),  # the variance of each stand-in
        spreads=scratch(2),  # of the leader at a step ahead: from stand-ins, and as effects vary
    )


@rare_kernel
def _start(layer: Struct, y: float) -> None:
    fill(state_of(layer.baseline), 0.0)
    fill(state_of(layer.fit), 0.0)
    layer.highest, layer.centre[ADDS] = abs(y), y
    screening.write_targets(layer, y, layer.row)
    baselines.push(layer.baseline, layer.row, y)
    for j in range(len(layer.row)):
        layer.centre[j] = layer.row[j]


@rare_kernel
def _start_late(layer: Struct) -> None:
    """The steps before the first feature were not seen here, but the inner forecaster saw them."""
    layer.started = 1
    verbs.forecast(layer.inner, layer.unknown, layer.change[:1])
    if layer.change[0]:
        _start(layer, layer.change[0])
        layer.fit.weight = layer.fit.count = layer.baseline.count = REAL


@kernel
def _leeway(fit: Struct, least: float) -> float:
    return min(least / math.sqrt(regression.unexplained(fit, leader(fit))), WILD)


@kernel_with()
def _move_slopes(layer: Struct) -> None:
    fit, level = layer.fit, layer.baseline.level
    for k in range(len(layer.x)):
        terms.write_widths(layer.usual, k, fit.widths)
        if layer.passes_features and not terms.is_flag(layer.usual, k):
            # Curves are the learner's, and a bend here would blur them. The ridge keeps these at 0.
            fill(fit.widths[TERMS * k : TERMS * (k + 1)], LARGEST)
        if fit.failures[k] > regression.CERTAIN:
            screening.release(layer, k, False)
    factor, amount = effects.recent(layer)
    rate = fit.waited / min(fit.count, MEMORY)
    for j in range(len(level)):
        layer.centre[j] += rate * (level[j] - layer.centre[j])
    if layer.negative or (layer.zeros and fit.noises[MULTIPLIES] > 1.0):  # zeros by chance
        fit.odds = regression.CERTAIN
    garrote.solve(fit)
    layer.most = (1.0 + _leeway(fit, RECORD)) * layer.highest / math.exp(layer.centre[MULTIPLIES])
    effects.make_up(layer, factor, amount)
    baselines.reweigh(layer.baseline, regression.worth(fit))


@kernel
def _steadied(layer: Struct, rest: float, effect: float) -> float:
    """Where an effect varies, part of the error is its own, and says nothing of ordinary steps."""
    varying, noise = layer.fit.varies * effect * effect, layer.fit.noises[leader(layer.fit)]
    if not varying > 0.0:
        return rest
    usual = baselines.usual_rest(layer.baseline)
    return usual + (rest - usual) * math.sqrt(noise / (noise + varying))


@adjust.take_out.register("effects")
@kernel_with()
def take_out(layer: Struct, y: float, x: Vector) -> float:
    """The rest is NaN at a closure, and if it would be mostly the effect of unknown values."""
    fit, baseline, row, change = layer.fit, layer.baseline, layer.row, layer.change
    for k in range(0 if layer.started else len(x)):
        if x[k] == x[k] and not (layer.started or layer.idle):
            _start_late(layer)
    if not layer.started:
        return y
    added = screening.read(layer, y, x)
    if baseline.count == 0 or (fit.count < REAL - 1 and screening.is_off_scale(y, row[ADDS])):
        if y == y:
            _start(layer, y)
        return y

    glitch = abs(y) > FAR * FAR * layer.highest > 0.0  # no flag explains that at first sight
    missing = y != y or glitch
    positive = screening.write_targets(layer, layer.centre[ADDS] if missing else y, row)
    baselines.change(baseline, row, change)
    regression.predict(fit, change)
    if missing:  # its prediction stands in for it
        layer.highest *= FAR if glitch else 1.0
        row[ADDS] -= fit.errors[ADDS]
        row[MULTIPLIES] -= fit.errors[MULTIPLIES]
        baselines.push(baseline, row, math.nan)
        return y

    adds, multiplies = change[ADDS], change[MULTIPLIES]
    effect = 0.0
    for k in range(len(x)):
        fit.parts[k] = effects.part_of(layer, k, row)
        effect += fit.parts[k]
    layer.highest = max(layer.highest, abs(y))
    running = baseline.level[ADDS] != 0.0  # a series that has stopped says nothing of effects
    if running:
        layer.zeros += rate_after(fit.count + 2, 1.0 / MEMORY) * ((y == 0.0) - layer.zeros)
        if regression.learn(fit, change, positive, effect, added, max(1.0 - layer.zeros, FAST)):
            _move_slopes(layer)
    if abs(fit.wild) > 1.0 or not running:  # after a shift, the level starts again from this row
        if layer.zeros > adjust.SPARSE and not screening.is_any_proven(fit):
            fill(state_of(fit), 0.0)  # the logarithms of zeros would drown all that follows
        baseline.count, fit.wild, effect = 0, 0.0, 0.0
    else:
        row[ADDS] += change[ADDS] - adds
        row[MULTIPLIES] += change[MULTIPLIES] - multiplies
    effects.observe(layer, row, rate_after(baseline.count + 1, baseline.rate))
    factor, amount = effects.at(layer, row)
    if factor < CLOSED and layer.zeros:
        factor = CLOSED if y else math.nan
    slope, offset = factor * (1.0 + layer.growth), factor * layer.shift + amount
    rest = _steadied(layer, (y - offset) / slope, effect if y else 0.0)  # a zero stays one
    baselines.push(baseline, row, (row[ADDS] - offset) / slope)
    layer.hidden = layer.hidden + 1 if added > CLIP * CLIP * fit.noises[leader(fit)] else 0
    return math.nan if 0 < layer.hidden < SETTLED else clip(rest, -LARGEST, LARGEST)


@adjust.line_ahead.register("effects")
@kernel_with()
def line_ahead(layer: Struct, xs: Matrix, step: int, rest: float) -> tuple[float, float]:
    """It writes the step's terms to `layer.ahead`, and their effect's `layer.spreads`."""
    fit, usual, row, variances = layer.fit, layer.usual, layer.ahead, layer.variances
    if step == 0:
        fill(variances, 0.0)
        for j in range(len(row)):
            row[j] = layer.row[j]
    margin, added, effect = _leeway(fit, MARGIN), 0.0, 0.0
    for k in range(len(variances)):
        if fit.trusts[k]:
            value = xs[step, k]
            value = math.nan if usual.ignored[k] and screening.is_wild(layer, k, value) else value
            terms.advance(usual, k, terms.nearest(usual, k, value, margin), row[TARGETS:])
            carried = terms.persistence(usual, k) ** 2 * variances[k] if value != value else 0.0
            variances[k] = carried + terms.uncertainty(usual, k) if value != value else 0.0
            added += effects.slope_of(layer, k) ** 2 * variances[k]
            effect += effects.part_of(layer, k, row)
    layer.spreads[0] = math.sqrt(added)
    layer.spreads[1] = math.sqrt(regression.variation(fit)) * abs(effect)
    slope, offset = effects.line(layer, row)
    ratio = _restate(layer, rest) if leader(fit) and fit.count < FAR * YOUNG else 1.0
    return ratio * slope, ratio * offset


@kernel
def _restate(layer: Struct, rest: float) -> float:
    """A factor that draws a young, flat series toward the level that today's slopes give it.

    The inner forecaster learned its first values under slopes that have since moved far.
    """
    fit, baseline = layer.fit, layer.baseline
    slope, offset = effects.line(layer, baseline.level)
    if not slope * rest + offset > 0.0:
        return 1.0
    gap = baseline.level[MULTIPLIES] + 0.5 * regression.scatter(fit, MULTIPLIES)
    gap -= math.log(slope * rest + offset)
    share = baselines.flatness(baseline) * math.sqrt(1.0 - regression.unexplained(fit, MULTIPLIES))
    share /= 1.0 + (fit.count / YOUNG) ** 2
    return math.exp(share * gap)


def _swing(layer: Struct, y: float, deviations: float) -> float:
    unknown, varying, unit = deviations * layer.spreads[0], deviations * layer.spreads[1], 1.0
    if leader(layer.fit):
        varying, unit = math.expm1(deviations * min(layer.spreads[1], 1.0)), abs(y)
    return math.copysign(unit * math.hypot(unknown, varying), deviations)


# Of the layers inside, only those of the calendar have effects.
_inner_room, _no_room = kernel(lambda layer: verbs.room(layer.inner)), kernel(lambda layer: 0.0)
_days_room = only_with("inner", "calendar", _no_room)(_inner_room)
_weeks_room = only_with("inner", "weeks", _no_room)(_inner_room)


@verbs.room.register("effects")
def room(layer: Struct) -> float:
    """A factor moves a rest that has run away further still, and that is no known effect."""
    return min(layer.moved[0], WILD * layer.highest) + _days_room(layer) + _weeks_room(layer)


adjust.register("effects", _swing)

# With no features, the layer only keeps the inner forecaster's fields under the same names.


@verbs.learn.register("no_effects")
def learn_bare(layer: Struct, y: float, x: Vector) -> None:
    verbs.learn(layer.inner, y, x)


@verbs.forecast.register("no_effects")
def forecast_bare(layer: Struct, xs: Matrix, out: Vector) -> None:
    verbs.forecast(layer.inner, xs, out)


@verbs.quantiles.register("no_effects")
def quantiles_bare(layer: Struct, xs: Matrix, shares: Vector, out: Vector, table: Matrix) -> None:
    verbs.quantiles(layer.inner, xs, shares, out, table)


@verbs.room.register("no_effects")
def room_bare(layer: Struct) -> float:
    return _days_room(layer) + _weeks_room(layer)
