"""Reads a step's features into terms, and judges wild values by whether the series followed."""

from __future__ import annotations

import math

from streamts.kernels.adjust import baseline as baselines
from streamts.kernels.adjust import effect as effects
from streamts.kernels.adjust import regression, terms
from streamts.kernels.adjust.effect import NOTHING
from streamts.kernels.adjust.regression import (
    ADDS,
    MULTIPLIES,
    TARGETS,
    TINY,
    leader,
)
from streamts.kernels.adjust.terms import TERMS, WILD
from streamts.kernels.robust.runs import FAR, REAL, SETTLED
from streamts.kernels.runtime.compiler import kernel, rare_kernel
from streamts.kernels.runtime.layout import Struct, Vector

PROVEN = 0.9  # trust


@kernel
def write_targets(layer: Struct, y: float, row: Vector) -> float:
    """Return `y`, or what stands for it if it has no logarithm."""
    positive = y if y > 0.0 else NOTHING * (abs(layer.centre[ADDS]) or 1.0)
    row[ADDS], row[MULTIPLIES] = y, math.log(positive + TINY)
    return positive


@kernel
def is_off_scale(value: float, other: float) -> bool:
    """Whether one of two early values must be a glitch. Start again from the later."""
    return 0.0 < FAR * FAR * min(abs(value), abs(other)) < max(abs(value), abs(other))


@rare_kernel
def release(layer: Struct, k: int, wholly: bool) -> None:
    """Forget a feature's slopes, and their effect on past rows. `wholly`, forget its values too."""
    baseline = layer.baseline
    factor, amount = effects.recent(layer)
    for j in range(TARGETS + TERMS * k, TARGETS + TERMS * (k + 1)):
        for i in range(len(baseline.past)):
            row = baseline.past[i]
            for target in range(TARGETS):
                row[target] -= layer.fit.slopes[target, j - TARGETS] * (row[j] - baseline.level[j])
            row[j] *= not wholly
    regression.release(layer.fit, k)
    effects.make_up(layer, factor, amount)
    layer.usual.strays[k] = layer.usual.ignored[k] = 0.0
    if wholly:
        layer.usual.counts[k] = layer.usual.ages[k] = 0.0
        for j in range(TARGETS + TERMS * k, TARGETS + TERMS * (k + 1)):
            layer.row[j] = layer.centre[j] = baseline.level[j] = 0.0


@kernel
def is_any_proven(fit: Struct) -> bool:
    most = 0.0
    for trust in fit.trusts:
        most = max(most, trust)
    return most > PROVEN


@kernel
def is_wild(layer: Struct, k: int, value: float) -> bool:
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
    write_targets(layer, y, row)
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
            release(layer, k, False)
    elif usual.strays[k] >= SETTLED:
        believed = True
        release(layer, k, True)
    else:
        believed = _miss(layer, y, k, layer.x[k]) < without
    usual.ignored[k] = not believed
    layer.x[k] = layer.x[k] if believed else math.nan


@kernel
def read(layer: Struct, y: float, x: Vector) -> float:
    """Write the step's terms. Return the variance that unknown features add to the leader."""
    usual, row, added = layer.usual, layer.row[TARGETS:], 0.0
    for k in range(len(x)):
        layer.x[k] = x[k]
    for k in range(len(x)):
        if usual.lows[k] <= x[k] <= usual.highs[k]:
            usual.strays[k] *= layer.fit.trusts[k] <= PROVEN  # only a run counts against proof
        elif usual.counts[k] == 1.0 and is_off_scale(x[k], usual.origins[k]):
            release(layer, k, True)
        elif usual.counts[k] and is_wild(layer, k, x[k]):
            _judge(layer, y, k)
    for k, value in enumerate(layer.x):
        terms.observe(usual, k, value, row)
        terms.advance(usual, k, value, row)
        if value != value:
            slope = effects.slope_of(layer, k)
            added += slope * slope * terms.uncertainty(usual, k)
    return added
