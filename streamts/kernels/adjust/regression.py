"""One robust regression with two targets: the series, and its logarithm.

This module keeps its weighted sums, about the present slopes, and `garrote` moves the slopes. The
target that has made the rows likelier is the *leader*: effects either all add or all multiply.
"""

from __future__ import annotations

import math

from streamts.kernels.adjust.terms import BEND, LOG, TERMS
from streamts.kernels.robust.runs import AGREEMENT, REAL, SETTLED
from streamts.kernels.running import CLIP, FAST, LARGEST, ROUNDING, clip, fill, rate_after
from streamts.kernels.runtime.compiler import kernel, kernel_with, rare_kernel
from streamts.kernels.runtime.layout import Array, Fixed, Index, Layout, Struct, Vector, scratch

ADDS, MULTIPLIES = 0, 1
TARGETS = 2  # the columns of a row that come before its terms
MEMORY = 500  # steps
TAILS = 4.0  # degrees of freedom of the errors
CERTAIN = 16.0  # log odds
YOUNG = 150  # rows
SLACK, ALARM = 1.5, 7.0  # of the CUSUM, in standard deviations
VARIES = 0.1  # the first idea of `varies`
TINY = 1e-280


def layout(n_features: int, memory: float) -> Layout:
    n = TERMS * n_features
    return Layout(
        "regression",
        memory=Fixed(float(memory)),
        count=int,  # rows
        waited=int,  # rows since the slopes last moved
        wild=float,  # targets in a row that were cut back, with the sign of their errors
        weight=float,  # of all rows
        odds=float,  # the log odds that effects add
        adds=Index(2),  # whether they are taken to
        last_error=float,  # in standard deviations
        roughness=float,  # the mean square change in that, less the 2 of independent errors
        varies=float,  # the variance of an effect from one time to the next, over its square
        evidence=float,  # for that
        noises=Array(2),  # each target's recent mean square error
        means=Array(TARGETS + n),
        spreads=Array(2),  # weighted sums: of each target's squares,
        misfits=Array(2),  # of its errors' squares,
        gradients=Array(2, n),  # of its errors times each term,
        products=Array(n, n),  # and of the terms' products, up to the diagonal
        chances=Array(n),  # the variance of a gradient by chance, for errors of variance 1
        trails=Array(n),  # fading sums of the terms, which that needs where errors persist
        widths=Array(n),  # of the terms' ranges
        slopes=Array(2, n),
        trusts=Array(n_features),  # the most of its terms'; 0 only if they have no slope
        failures=Array(n_features),  # the log odds that its effect has stopped
        drifts=Array(n_features),  # a CUSUM of the evidence that its effect has grown, or shrunk
        errors=scratch(2),
        parts=scratch(n_features),  # each feature's effect on the leader, which the caller writes
        tilts=scratch(2, n),  # the slope of a curve on its feature's value
        keeps=scratch(n),
        thresholds=scratch(n),
    )


@kernel
def leader(fit: Struct) -> int:
    return MULTIPLIES - fit.adds


@kernel
def _misfit(fit: Struct, target: int) -> float:
    """A few rows can be fitted exactly, so one error of a real forecast counts too."""
    return max(fit.misfits[target] + fit.noises[target], ROUNDING * fit.spreads[target])


@kernel
def scatter(fit: Struct, target: int) -> float:
    """The variance of the errors."""
    return _misfit(fit, target) / (fit.weight + TINY)


@kernel
def unexplained(fit: Struct, target: int) -> float:
    misfit = _misfit(fit, target)
    return misfit / fit.spreads[target] if 0.0 < misfit < fit.spreads[target] else 1.0


@kernel_with()
def predict(fit: Struct, row: Vector) -> None:
    """Centre `row` in place. Write each target's error."""
    means, slopes, terms = fit.means, fit.slopes, row[TARGETS:]
    for j in range(len(row)):
        row[j] -= means[j]
    adds, multiplies = row[ADDS], row[MULTIPLIES]
    for k in range(len(fit.trusts)):
        for j in range(TERMS * k, TERMS * (k + 1) if fit.trusts[k] else 0):
            adds -= slopes[ADDS, j] * terms[j]
            multiplies -= slopes[MULTIPLIES, j] * terms[j]
    fit.errors[ADDS], fit.errors[MULTIPLIES] = adds, multiplies


@kernel_with()
def learn(fit: Struct, row: Vector, y: float, effect: float, added: float, density: float) -> bool:
    """Learn the row that `predict` has centred, and return whether the slopes are due to move.

    A wild target is cut back in `row`. `effect` is the sum of `fit.parts`, and `added` the variance
    that unknown features add to it. `density` is the share of values that are not zero, which carry
    all the noise.
    """
    lead, errors, terms = leader(fit), fit.errors, row[TARGETS:]
    error, noise = errors[lead], fit.noises[lead] / density
    surprise, settled = error * error > REAL * REAL * noise, fit.count >= REAL and noise > 0.0
    weight = certain = room = 1.0  # room is the variance of this row's error, over the noise
    if settled:
        if effect:
            _watch(fit, noise + added + fit.varies * effect * effect)
        for j in range(len(terms) if surprise or fit.count < YOUNG else 0):
            room += terms[j] * terms[j] / (fit.products[j, j] + TINY)  # its leverage
        room = min(room + (fit.varies * effect * effect + added) / noise, LARGEST)
        weight, certain = TAILS / (TAILS + error * error / noise / room), noise / (noise + added)
        size = clip(error / math.sqrt(noise + added), -CLIP, CLIP)
        rate = rate_after(fit.count + 2, FAST)
        fit.roughness += rate * ((size - fit.last_error) ** 2 - 2.0 - fit.roughness)
        fit.last_error = size
        if errors[ADDS] != row[ADDS] or errors[MULTIPLIES] != row[MULTIPLIES]:
            _review(fit, effect, y, noise + added)

    # The first errors are those of an untrained fit, so they fade faster than in a mean.
    rate, wild = rate_after(max(1 + fit.count // REAL, min(fit.count + 1, REAL)), FAST), 0.0
    for target in range(2):
        error, noise = errors[target], fit.noises[target]
        most = CLIP * CLIP * noise / density if settled and noise else math.inf
        square = min(error * error * certain, most) / (min(room, CLIP * CLIP) if surprise else 1.0)
        if error * error > most * room:
            errors[target] = math.copysign(math.sqrt(most * room), error)
            row[target] += errors[target] - error
            noise *= AGREEMENT if fit.wild else 1.0  # large errors in a row are the new noise
            wild += math.copysign(target == lead, error)
        fit.noises[target] = noise + rate * (square - noise)
    fit.wild = wild + fit.wild * (wild * fit.wild > 0.0)
    _add(fit, row, weight * certain, weight * math.sqrt(certain))
    for target in range(2):  # the rest of the error belongs to the unknown features
        row[target] -= (1.0 - certain) * errors[target]
    return fit.count >= REAL and (surprise or fit.waited > min(fit.count >> 6, SETTLED))


@kernel
def _echo(fit: Struct) -> float:
    """The correlation of one error with the next."""
    return clip(-0.5 * fit.roughness, 0.0, 0.98)


@kernel
def worth(fit: Struct) -> float:
    """What a row is worth, in independent rows."""
    return (1.0 - _echo(fit)) / (1.0 + _echo(fit))


@kernel_with()
def _watch(fit: Struct, variance: float) -> None:
    """Learn afresh an effect that has been too large, or too small, again and again."""
    lead, rows = leader(fit), worth(fit)
    size = clip(fit.errors[lead] / math.sqrt(variance), -CLIP, CLIP)
    for k, part in enumerate(fit.parts):
        if part:
            whole = abs(part)  # its effect over the range, against which this row's is weighed
            for j in range(TERMS * k, TERMS * (k + 1)):
                whole = max(whole, abs(fit.slopes[lead, j]) * fit.widths[j])
            share = part / whole
            side = math.copysign(1.0, fit.drifts[k] or size * share)
            evidence = max(abs(fit.drifts[k]) + rows * share * (side * size - SLACK * share), 0.0)
            fit.drifts[k] = side * evidence
            if evidence > ALARM:
                _loosen(fit, k)


@rare_kernel
def _loosen(fit: Struct, k: int) -> None:
    """Keep so little of a feature's past that the new row is no surprise."""
    lead, rows = leader(fit), 1.0
    for j in range(TERMS * k, TERMS * (k + 1)):
        rows = max(rows, fit.products[j, j] / (fit.widths[j] ** 2 or math.inf))
    kept = fit.noises[lead] / (fit.noises[lead] + fit.errors[lead] ** 2)
    fill(fit.keeps, 1.0)
    fill(fit.keeps[TERMS * k : TERMS * (k + 1)], math.sqrt(kept / rows))
    _forget(fit)
    fit.failures[k] = fit.drifts[k] = 0.0


@kernel_with()
def _review(fit: Struct, effect: float, y: float, noise: float) -> None:
    """Judge the leader, each feature, and how much effects vary, by a new row."""
    error, adds, multiplies = fit.errors[leader(fit)], fit.errors[ADDS], fit.errors[MULTIPLIES]
    ratio = TAILS + multiplies * multiplies / (fit.noises[MULTIPLIES] + TINY)
    ratio /= TAILS + adds * adds / (fit.noises[ADDS] + TINY)
    odds = 0.5 * math.log(
        ratio**5 * fit.noises[MULTIPLIES] * y * y / (fit.noises[ADDS] + TINY) + TINY
    )
    if odds == odds:
        fit.odds = clip(fit.odds + worth(fit) * clip(odds, -TAILS, TAILS), -CERTAIN, CERTAIN)
    for k, part in enumerate(fit.parts):
        mine, without = error * error, (error + part) ** 2  # about the log odds, by Student's t
        odds = (TAILS + 1.0) * (mine - without) / (mine + without + 2.0 * TAILS * noise)
        fit.failures[k] = max(fit.failures[k] + worth(fit) * odds, 0.0)
    square = effect * effect
    if square > REAL * REAL * noise:  # a mean of the excess errors, each weighed by its precision
        varies = variation(fit)
        variance = noise + varies * square
        evidence = min(square / variance, 1e6) ** 2
        excess = (min(error * error, REAL * REAL * variance) - variance) / square
        fit.evidence = (1.0 - FAST) * (fit.evidence or VARIES**-2) + evidence
        fit.varies = clip(varies + evidence / fit.evidence * excess, 0.0, 1.0)


@kernel
def variation(fit: Struct) -> float:
    return fit.varies if fit.evidence else VARIES


@kernel
def _add(fit: Struct, row: Vector, weight: float, chance: float) -> None:
    """The means start with some rows' worth of belief that nothing drifts."""
    fit.count += 1
    fit.waited += 1
    fit.weight += weight
    rate, means, terms = weight / (fit.weight + REAL), fit.means, row[TARGETS:]
    weight *= 1.0 - rate
    for j in range(len(row)):
        means[j] += rate * row[j]
    for target in range(2):
        error, gradients = fit.errors[target], fit.gradients[target]
        fit.spreads[target] += weight * row[target] * row[target]
        fit.misfits[target] += weight * error * error
        for j in range(len(terms)):
            gradients[j] += weight * error * terms[j]
    chances, trails, echo = fit.chances, fit.trails, _echo(fit)
    for j in range(len(terms)):
        term = chance * terms[j]
        chances[j] += term * (term + 2.0 * trails[j])
        trails[j] = echo * (trails[j] + term)
    for i in range(len(terms)):
        term, products = weight * terms[i], fit.products[i]
        for j in range((i | (TERMS - 1)) + 1 if term else 0):  # whole blocks are quicker
            products[j] += term * terms[j]


@kernel
def fade(fit: Struct) -> None:
    """A term keeps a few rows' worth, so that a rare effect is known until it comes again."""
    keeps, keep = fit.keeps, max(1.0 - fit.waited / fit.memory, 0.5)
    fit.weight, fit.waited, root = keep * fit.weight, 0, math.sqrt(keep)
    for j in range(len(keeps)):
        i = j - j % TERMS if LOG <= j % TERMS <= BEND else j  # a curve must keep its tilt
        keeps[j] = root if fit.products[i, i] > REAL * fit.widths[i] ** 2 else 1.0
        fit.chances[j] *= keeps[j] ** 2  # it holds the squares of weights, so it fades twice
    for target in range(2):
        fit.spreads[target] *= keep
        fit.misfits[target] *= keep
    _forget(fit)


@kernel_with()
def _forget(fit: Struct) -> None:
    """Keep the square of `keeps` of each term's sums."""
    keeps = fit.keeps
    for i in range(len(keeps)):
        fit.chances[i] *= keeps[i] * keeps[i]
        for target in range(2):
            fit.gradients[target, i] *= keeps[i] * keeps[i]
        products, factor = fit.products[i], keeps[i]
        for j in range((i | (TERMS - 1)) + 1):
            products[j] *= factor * keeps[j]


@rare_kernel
def release(fit: Struct, k: int) -> None:
    """Forget all that was learned of feature `k`."""
    fit.trusts[k] = fit.failures[k] = fit.drifts[k] = 0.0
    for i in range(TERMS * k, TERMS * (k + 1)):
        fit.chances[i] = fit.trails[i] = fit.means[TARGETS + i] = 0.0
        for target in range(2):
            fit.slopes[target, i] = fit.gradients[target, i] = 0.0
        for j in range(len(fit.chances)):
            fit.products[i, j] = fit.products[j, i] = 0.0
