"""Moves the regression's slopes.

A term's slope is its least-squares slope `b`, shrunk by how little that stands out from chance:

    slope = b * trust,  trust = max(1 - threshold / t**2, 0),  t = b / its standard error

That is the non-negative garrote, solved by greedy coordinate descent. One large effect is believed
at first sight, and most useless terms have a slope of exactly 0.
"""

from __future__ import annotations

import math

from streamts.kernels.adjust import regression
from streamts.kernels.adjust.regression import (
    ADDS,
    TARGETS,
    TINY,
    YOUNG,
    leader,
    scatter,
    unexplained,
)
from streamts.kernels.adjust.terms import BEND, LOG, TERMS
from streamts.kernels.robust.runs import REAL
from streamts.kernels.running import fill
from streamts.kernels.runtime.compiler import kernel, kernel_with
from streamts.kernels.runtime.layout import Struct

SURE = 6.0  # the log odds from which effects add. They multiply again from even odds
# Thresholds, over the log of rows times features. OTHER is that of bends and lags.
MAIN, OTHER = 0.9, 2.0
RIDGE = 0.4  # rows' worth of belief in no effect, while nothing is explained
MOVES = 12  # of slopes, at one time


@kernel_with()
def solve(fit: Struct) -> None:
    """Forget a little, and move the slopes. The caller has written each term's `widths`."""
    regression.fade(fit)
    fit.adds = fit.odds > (0.0 if fit.adds else SURE)
    chances = math.log((1.0 + fit.weight) * len(fit.trusts))  # of a false find
    grown = fit.weight / (fit.weight + YOUNG * min(REAL / len(fit.trusts), 1.0))
    for target in range(TARGETS):
        # While rows are few, a few features pass more easily, more so if some matter. Once rows
        # are many, so do the bend and the lags of a feature that is known to matter.
        main = chances * MAIN * grown * max(unexplained(fit, target), grown)
        for j in range(len(fit.thresholds)):
            other = chances * OTHER * (1.0 - grown * fit.trusts[j // TERMS])
            fit.thresholds[j] = main if j % TERMS < BEND else other
        _write_tilts(fit, target)
        for _ in range(MOVES):
            if not _descend(fit, target):
                break
    fill(fit.trusts, 0.0)
    for target in range(TARGETS):
        for j, slope in enumerate(fit.slopes[target]):
            if slope:
                trust = _trust(fit, target, j) if target == leader(fit) else 0.0
                fit.trusts[j // TERMS] = max(fit.trusts[j // TERMS], trust, TINY)


@kernel
def _write_tilts(fit: Struct, target: int) -> None:
    """A logarithm that multiplies is an elasticity, which needs no straight line beside it."""
    tilts = fit.tilts[target]
    for j in range(0, len(tilts), TERMS):
        scale = 1.0 / (fit.products[j, j] + TINY)
        tilts[j + BEND] = scale * fit.products[j + BEND, j]
        tilts[j + LOG] = scale * fit.products[j + LOG, j] if target == ADDS else 0.0


@kernel
def _term(fit: Struct, target: int, j: int) -> tuple[float, float, float, float]:
    """A term's slope, gradient, sum of squares and `chances`.

    The straight part of a curve counts as the value's, so that each is judged for what it adds.
    """
    slope, gradient = fit.slopes[target, j], fit.gradients[target, j]
    tilts, value, kept = fit.tilts[target], j - j % TERMS, 1.0
    if j == value:
        for i in range(j + LOG, j + BEND + 1):
            slope += tilts[i] * fit.slopes[target, i]
    elif tilts[j]:
        gradient -= tilts[j] * fit.gradients[target, value]
        kept = max(1.0 - tilts[j] * fit.products[j, value] / (fit.products[j, j] + TINY), 1e-6)
    return slope, gradient, kept * fit.products[j, j], kept * abs(fit.chances[j])


@kernel_with()
def _trust(fit: Struct, target: int, j: int) -> float:
    slope, gradient, square, chance = _term(fit, target, j)
    t = (gradient + square * slope) / math.sqrt(chance + TINY)
    return max(1.0 - fit.thresholds[j] * scatter(fit, target) / (t * t + TINY), 0.0)


@kernel_with()
def _descend(fit: Struct, target: int) -> bool:
    """Move the slope that is furthest from where it should be. Return whether any was far."""
    noise, loose = scatter(fit, target), unexplained(fit, target)
    best, move, most = -1, 0.0, 0.01 * noise
    for j in range(len(fit.chances)):
        slope, gradient, square, chance = _term(fit, target, j)
        if slope or gradient * gradient > noise * fit.thresholds[j] * chance:
            ridge = RIDGE * loose * fit.widths[j] ** 2
            due = (gradient + square * slope) / (square + ridge + TINY) * _trust(fit, target, j)
            step = due - slope
            size = step * square * step
            if size > most or (best < 0 and step and not due):
                best, move, most = j, step, size
    if best >= 0:
        _move(fit, target, best, move)
        if fit.tilts[target, best]:
            _move(fit, target, best - best % TERMS, -fit.tilts[target, best] * move)
        fit.misfits[target] = max(fit.misfits[target], 0.0)
    return best >= 0


@kernel_with()
def _move(fit: Struct, target: int, i: int, step: float) -> None:
    gradients, products = fit.gradients[target], fit.products
    fit.misfits[target] += step * (step * products[i, i] - 2.0 * gradients[i])
    fit.slopes[target, i] += step
    for j in range(len(gradients)):
        gradients[j] -= step * products[max(i, j), min(i, j)]
