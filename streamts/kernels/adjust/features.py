"""The features' effect on a series.

    y = factor * (scale * rest + shift) + amount

`factor` and `amount` are the effects that multiply and that add. A step teaches the regression
before its effect is taken out, so the inner forecaster never sees a peak that a flag explains. When
the slopes move, `scale` and `shift` make up for it at the features' recent values, so `rest` does
not jump. Until a term has a slope, `rest` is `y` exactly.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from streamts.kernels.adjust import baseline as baselines
from streamts.kernels.adjust import layer as adjust
from streamts.kernels.adjust import regression, terms
from streamts.kernels.adjust.regression import (
    ADDS,
    MEMORY,
    MULTIPLIES,
    TARGETS,
    TINY,
    YOUNG,
    leader,
)
from streamts.kernels.adjust.terms import TERMS, VALUE, WILD
from streamts.kernels.robust.runs import FAR, REAL, SETTLED
from streamts.kernels.running import CLIP, FAST, LARGEST, ROUNDING, clip, fill, rate_after
from streamts.kernels.runtime import verbs
from streamts.kernels.runtime.compiler import kernel, kernel_with, only_with, rare_kernel
from streamts.kernels.runtime.layout import Array, Fixed, Layout, Matrix, Struct, Vector, scratch
from streamts.kernels.runtime.structs import state_of

PROVEN = 0.9  # trust
CLOSED = 0.1  # the factor below which a zero says nothing of the rest
NOTHING = 1e-3  # the share of the mean that stands for zero, which has no logarithm
# How far a feature is believed beyond its range, and a factor beyond the highest value. Both grow
# as less is left unexplained.
MARGIN, RECORD = 0.25, 0.05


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
        highest=float,
        most=float,  # the largest factor
        share=float,  # how far effects multiply, from 0 to 1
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
        doubts=scratch(n_features),  # the variance of each stand-in
        spreads=scratch(2),  # of the leader at a step ahead: from stand-ins, and as effects vary
    )


@kernel_with()
def _effect(layer: Struct, row: Vector) -> tuple[float, float]:
    """The factor and the amount."""
    fit, centre, amount, power = layer.fit, layer.centre, 0.0, 0.0
    for k in range(len(fit.trusts)):
        for j in range(TERMS * k, TERMS * (k + 1) if fit.trusts[k] else 0):
            away = row[TARGETS + j] - centre[TARGETS + j]
            amount += fit.slopes[ADDS, j] * away
            power += fit.slopes[MULTIPLIES, j] * away
    factor, amount = 1.0, (1.0 - layer.share) * amount
    if power and layer.share:  # average the targets' forecasts, not their logarithms
        factor += layer.share * (clip(math.exp(power), ROUNDING, layer.most) - 1.0)
    if layer.zeros and not layer.negative and centre[ADDS] > 0.0:
        whole = factor + amount / centre[ADDS]
        if layer.zeros > adjust.SPARSE or whole < CLOSED:
            return max(whole, 0.0), 0.0
    return factor, amount


@kernel
def line(layer: Struct, row: Vector) -> tuple[float, float]:
    """The slope and the offset that turn the rest into the series, at this row."""
    factor, amount = _effect(layer, row)
    return factor * (1.0 + layer.growth), factor * layer.shift + amount


@kernel
def _make_up(layer: Struct, factor: float, amount: float) -> None:
    """Keep the rest as it was, given the effect that the recent level of the terms had."""
    new_factor, new_amount = _effect(layer, layer.baseline.level)
    if min(factor, new_factor) > NOTHING:
        layer.growth = (1.0 + layer.growth) * factor / new_factor - 1.0
        layer.shift = (factor * layer.shift + amount - new_amount) / new_factor


@kernel
def _write_targets(layer: Struct, y: float, row: Vector) -> float:
    """Return `y`, or what stands for it if it has no logarithm."""
    positive = y if y > 0.0 else NOTHING * (abs(layer.centre[ADDS]) or 1.0)
    row[ADDS], row[MULTIPLIES] = y, math.log(positive + TINY)
    return positive


@kernel
def _is_off_scale(value: float, other: float) -> bool:
    """Whether one of two early values must be a glitch. Start again from the later."""
    return 0.0 < FAR * FAR * min(abs(value), abs(other)) < max(abs(value), abs(other))


@rare_kernel
def _start(layer: Struct, y: float) -> None:
    fill(state_of(layer.baseline), 0.0)
    fill(state_of(layer.fit), 0.0)
    layer.highest = layer.centre[ADDS] = y
    _write_targets(layer, y, layer.row)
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


@rare_kernel
def _release(layer: Struct, k: int, wholly: bool) -> None:
    """Forget a feature's slopes, and their effect on past rows. `wholly`, forget its values too."""
    baseline = layer.baseline
    factor, amount = _effect(layer, baseline.level)
    for j in range(TARGETS + TERMS * k, TARGETS + TERMS * (k + 1)):
        for i in range(len(baseline.past)):
            row = baseline.past[i]
            for target in range(TARGETS):
                row[target] -= layer.fit.slopes[target, j - TARGETS] * (row[j] - baseline.level[j])
            row[j] *= not wholly
    regression.release(layer.fit, k)
    _make_up(layer, factor, amount)
    layer.usual.strays[k] = layer.usual.ignored[k] = 0.0
    if wholly:
        layer.usual.counts[k] = layer.usual.ages[k] = 0.0
        for j in range(TARGETS + TERMS * k, TARGETS + TERMS * (k + 1)):
            layer.row[j] = layer.centre[j] = baseline.level[j] = 0.0


@kernel
def _is_wild(layer: Struct, k: int, value: float) -> bool:
    """A proven slope is a test of the value, so it can be put to it sooner."""
    return terms.is_wild(layer.usual, k, value, 1.0 if layer.fit.trusts[k] > PROVEN else WILD)


@rare_kernel
def _miss(layer: Struct, y: float, k: int, value: float) -> float:
    """How far `y` is from its prediction if feature `k` has this value, over the noise."""
    row, fit = layer.ahead, layer.fit
    for j in range(len(row)):
        row[j] = layer.row[j]
    for i in range(len(layer.x)):
        given = value if i == k else terms.nearest(layer.usual, i, layer.x[i], WILD)
        terms.advance(layer.usual, i, given, row[TARGETS:])
    _write_targets(layer, y, row)
    baselines.change(layer.baseline, row, layer.change)
    regression.predict(fit, layer.change)
    return abs(fit.errors[leader(fit)]) / math.sqrt(fit.noises[leader(fit)] + TINY)


@rare_kernel
def _judge(layer: Struct, y: float, k: int) -> None:
    """A wild value is believed if the series followed it, or if such values keep coming."""
    usual, without = layer.usual, _miss(layer, y, k, math.nan)
    usual.strays[k] += 1.0
    if layer.fit.trusts[k] <= PROVEN:
        believed = (without > REAL and layer.fit.count >= REAL) or usual.strays[k] >= REAL
        if believed:  # what little was learned on a smaller scale says nothing
            _release(layer, k, False)
    elif usual.strays[k] >= SETTLED:
        believed = True
        _release(layer, k, True)
    else:
        believed = _miss(layer, y, k, layer.x[k]) < without
    usual.ignored[k] = not believed
    layer.x[k] = layer.x[k] if believed else math.nan


@kernel
def _read(layer: Struct, y: float, x: Vector) -> float:
    """Write the step's terms. Return the variance that unknown features add to the leader."""
    usual, row, doubt = layer.usual, layer.row[TARGETS:], 0.0
    for k in range(len(x)):
        layer.x[k] = x[k]
    for k in range(len(x)):
        if usual.lows[k] <= x[k] <= usual.highs[k]:
            usual.strays[k] *= layer.fit.trusts[k] <= PROVEN  # only a run counts against proof
        elif usual.counts[k] == 1.0 and _is_off_scale(x[k], usual.origins[k]):
            _release(layer, k, True)
        elif usual.counts[k] and _is_wild(layer, k, x[k]):
            _judge(layer, y, k)
    for k, value in enumerate(layer.x):
        terms.observe(usual, k, value, row)
        terms.advance(usual, k, value, row)
        if value != value:
            slope = _slope(layer, k)
            doubt += slope * slope * terms.uncertainty(usual, k)
    return doubt


@kernel
def _slope(layer: Struct, k: int) -> float:
    """The leader's, for a feature near its mean."""
    slopes, usual = layer.fit.slopes[leader(layer.fit), TERMS * k :], layer.usual
    near = max(usual.means[k], usual.origins[k] / FAR)
    return slopes[VALUE] + (slopes[terms.LOG] / near if usual.positive[k] else 0.0)


@kernel
def _part(layer: Struct, k: int, row: Vector) -> float:
    """What a feature adds to the leader by being away from its recent level."""
    slopes, level, part = layer.fit.slopes[leader(layer.fit)], layer.baseline.level, 0.0
    for j in range(TERMS * k, TERMS * (k + 1) if layer.fit.trusts[k] else 0):
        part += slopes[j] * (row[TARGETS + j] - level[TARGETS + j])
    return part


@kernel
def _leeway(fit: Struct, least: float) -> float:
    return min(least / math.sqrt(regression.unexplained(fit, leader(fit))), WILD)


@kernel_with()
def _move_slopes(layer: Struct) -> None:
    fit, level = layer.fit, layer.baseline.level
    for k in range(len(layer.x)):
        terms.write_widths(layer.usual, k, fit.widths)
        if fit.failures[k] > regression.CERTAIN:
            _release(layer, k, False)
    factor, amount = _effect(layer, level)
    rate = fit.waited / min(fit.count, MEMORY)
    for j in range(len(level)):
        layer.centre[j] += rate * (level[j] - layer.centre[j])
    if layer.negative or (layer.zeros and fit.noises[MULTIPLIES] > 1.0):  # zeros by chance
        fit.odds = regression.CERTAIN
    regression.solve(fit)
    layer.share = clip(1.0 - fit.odds / regression.SURE, 0.0, 1.0)
    layer.most = (1.0 + _leeway(fit, RECORD)) * layer.highest / math.exp(layer.centre[MULTIPLIES])
    _make_up(layer, factor, amount)
    baselines.reweigh(layer.baseline)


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
    doubt = _read(layer, y, x)
    if baseline.count == 0 or (fit.count < REAL - 1 and _is_off_scale(y, row[ADDS])):
        if y == y:
            _start(layer, y)
        return y

    positive = _write_targets(layer, y if y == y else layer.centre[ADDS], row)
    baselines.change(baseline, row, change)
    regression.predict(fit, change)
    if y != y:  # its prediction stands in for it
        row[ADDS] -= fit.errors[ADDS]
        row[MULTIPLIES] -= fit.errors[MULTIPLIES]
        baselines.push(baseline, row, y)
        return y

    adds, multiplies = change[ADDS], change[MULTIPLIES]
    effect = 0.0
    for k in range(len(x)):
        fit.parts[k] = _part(layer, k, row)
        effect += fit.parts[k]
    layer.highest = max(layer.highest, y)
    layer.zeros += rate_after(fit.count + 2, 1.0 / MEMORY) * ((y == 0.0) - layer.zeros)
    if regression.learn(fit, change, positive, effect, doubt, max(1.0 - layer.zeros, FAST)):
        _move_slopes(layer)
    row[ADDS] += change[ADDS] - adds
    row[MULTIPLIES] += change[MULTIPLIES] - multiplies
    factor, amount = _effect(layer, row)
    if factor < CLOSED and layer.zeros:
        factor = CLOSED if y else math.nan
    slope, offset = factor * (1.0 + layer.growth), factor * layer.shift + amount
    rest = _steadied(layer, (y - offset) / slope, effect)
    baselines.push(baseline, row, (row[ADDS] - offset) / slope)
    layer.hidden = layer.hidden + 1 if doubt > CLIP * CLIP * fit.noises[leader(fit)] else 0
    return math.nan if 0 < layer.hidden < SETTLED else clip(rest, -LARGEST, LARGEST)


@adjust.line_ahead.register("effects")
@kernel_with()
def line_ahead(layer: Struct, xs: Matrix, step: int, rest: float) -> tuple[float, float]:
    """It writes the step's terms to `layer.ahead`, and their effect's `layer.spreads`."""
    fit, usual, row, doubts = layer.fit, layer.usual, layer.ahead, layer.doubts
    if step == 0:
        fill(doubts, 0.0)
        for j in range(len(row)):
            row[j] = layer.row[j]
    margin, doubt, effect = _leeway(fit, MARGIN), 0.0, 0.0
    for k in range(len(doubts)):
        if fit.trusts[k]:
            value = xs[step, k]
            value = math.nan if usual.ignored[k] and _is_wild(layer, k, value) else value
            terms.advance(usual, k, terms.nearest(usual, k, value, margin), row[TARGETS:])
            carried = terms.persistence(usual, k) ** 2 * doubts[k] if value != value else 0.0
            doubts[k] = carried + terms.uncertainty(usual, k) if value != value else 0.0
            doubt += _slope(layer, k) ** 2 * doubts[k]
            effect += _part(layer, k, row)
    layer.spreads[0] = math.sqrt(doubt)
    layer.spreads[1] = math.sqrt(regression.variation(fit)) * abs(effect)
    slope, offset = line(layer, row)
    ratio = _restate(layer, rest) if leader(fit) and fit.count < FAR * YOUNG else 1.0
    return ratio * slope, ratio * offset


@kernel
def _restate(layer: Struct, rest: float) -> float:
    """A factor that draws a young, flat series toward the level that today's slopes give it.

    The inner forecaster learned its first values under slopes that have since moved far.
    """
    fit, baseline = layer.fit, layer.baseline
    slope, offset = line(layer, baseline.level)
    if not slope * rest + offset > 0.0:
        return 1.0
    gap = baseline.level[MULTIPLIES] + 0.5 * regression.scatter(fit, MULTIPLIES)
    gap -= math.log(slope * rest + offset)
    share = baselines.flatness(baseline) * math.sqrt(1.0 - regression.unexplained(fit, MULTIPLIES))
    share /= 1.0 + (fit.count / YOUNG) ** 2
    return math.exp(share * gap / (1.0 + gap * gap / (CLIP * CLIP * fit.noises[MULTIPLIES] + TINY)))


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
    return layer.moved[0] + _days_room(layer) + _weeks_room(layer)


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
