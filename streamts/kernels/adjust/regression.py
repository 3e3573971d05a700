"""One robust regression with two targets: the series, and its logarithm.

A term's slope is its least-squares slope `b`, shrunk by how little that stands out from chance:

    slope = b * trust,  trust = max(1 - threshold / t**2, 0),  t = b / its standard error

That is the non-negative garrote. One large effect is believed at first sight, and most useless
terms have a slope of exactly 0. The sums are kept about the present slopes, which greedy coordinate
descent moves. The target that has made the rows likelier is the *leader*.
"""

from __future__ import annotations

import math

from streamts.kernels.adjust.terms import BEND, TERMS
from streamts.kernels.robust.runs import AGREEMENT, REAL, SETTLED
from streamts.kernels.running import CLIP, FAST, LARGEST, ROUNDING, clip, fill, rate_after
from streamts.kernels.runtime.compiler import kernel, kernel_with, rare_kernel
from streamts.kernels.runtime.layout import Array, Fixed, Layout, Struct, Vector, scratch

ADDS, MULTIPLIES = 0, 1
TARGETS = 2  # the columns of a row that come before its terms
MEMORY = 500  # steps
TAILS = 4.0  # degrees of freedom of the errors
SURE, CERTAIN = 6.0, 16.0  # log odds: from which effects only add; at which an effect has stopped
# Thresholds, over the log of rows times features. OTHER is that of bends and lags.
MAIN, OTHER = 0.9, 1.3
YOUNG = 150  # rows
RIDGE = 0.4  # rows' worth of belief in no effect, while nothing is explained
VARIES = 0.1  # the first idea of `varies`
MOVES = 12  # of slopes, at one time
TINY = 1e-280


def layout(n_features: int, memory: float) -> Layout:
    n = TERMS * n_features
    return Layout(
        "regression",
        memory=Fixed(float(memory)),
        count=int,  # rows
        waited=int,  # rows since the slopes last moved
        wild=int,  # whether the last target was cut back
        weight=float,  # of all rows
        odds=float,  # the log odds that effects add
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
        slopes=Array(2, n),
        trusts=Array(n_features),  # the most of its terms'; 0 only if they have no slope
        failures=Array(n_features),  # the log odds that its effect has stopped
        errors=scratch(2),
        parts=scratch(n_features),  # each feature's effect on the leader, which the caller writes
        widths=scratch(n),
        keeps=scratch(n),
        thresholds=scratch(n),
    )


@kernel
def leader(fit: Struct) -> int:
    return int(fit.odds <= 0.5 * SURE)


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
def learn(fit: Struct, row: Vector, y: float, effect: float, doubt: float, density: float) -> bool:
    """Learn the row that `predict` has centred, and return whether the slopes are due to move.

    A wild target is cut back in `row`. `effect` is the sum of `fit.parts`, and `doubt` the variance
    that unknown features add to it. `density` is the share of values that are not zero, which carry
    all the noise.
    """
    lead, errors, terms = leader(fit), fit.errors, row[TARGETS:]
    error, noise = errors[lead], fit.noises[lead] / density
    surprise, settled = error * error > REAL * REAL * noise, fit.count >= REAL and noise > 0.0
    weight = certain = room = 1.0  # room is the variance of this row's error, over the noise
    if settled:
        for j in range(len(terms) if surprise or fit.count < SETTLED else 0):
            room += terms[j] * terms[j] / (fit.products[j, j] + TINY)  # its leverage
        room = min(room + (fit.varies * effect * effect + doubt) / noise, LARGEST)
        weight, certain = TAILS / (TAILS + error * error / noise / room), noise / (noise + doubt)
        size = clip(error / math.sqrt(noise + doubt), -CLIP, CLIP)
        fit.roughness += FAST * ((size - fit.last_error) ** 2 - 2.0 - fit.roughness)
        fit.last_error = size
        if errors[ADDS] != row[ADDS] or errors[MULTIPLIES] != row[MULTIPLIES]:
            _review(fit, effect, y, noise + doubt)

    # The first errors are those of an untrained fit, so they fade faster than in a mean.
    rate, wild = rate_after(max(1 + fit.count // REAL, min(fit.count + 1, REAL)), FAST), False
    for target in range(2):
        error, noise = errors[target], fit.noises[target]
        most = CLIP * CLIP * noise / density if settled and noise else math.inf
        square = min(error * error * certain, most) / (min(room, CLIP * CLIP) if surprise else 1.0)
        if error * error > most * room:
            errors[target] = math.copysign(math.sqrt(most * room), error)
            row[target] += errors[target] - error
            noise *= AGREEMENT if fit.wild else 1.0  # large errors in a row are the new noise
            wild |= target == lead
        fit.noises[target] = noise + rate * (square - noise)
    fit.wild = wild
    _add(fit, row, weight * certain, weight * math.sqrt(certain))
    for target in range(2):  # the rest of the error belongs to the unknown features
        row[target] -= (1.0 - certain) * errors[target]
    return fit.count >= REAL and (surprise or fit.waited > min(fit.count >> 6, SETTLED))


@kernel
def _echo(fit: Struct) -> float:
    """The correlation of one error with the next."""
    return clip(-0.5 * fit.roughness, 0.0, 0.98)


@kernel_with()
def _review(fit: Struct, effect: float, y: float, noise: float) -> None:
    """Judge the leader, each feature, and how much effects vary, by a new row."""
    error, adds, multiplies = fit.errors[leader(fit)], fit.errors[ADDS], fit.errors[MULTIPLIES]
    rows = (1.0 - _echo(fit)) / (1.0 + _echo(fit))  # errors that persist are one piece of evidence
    ratio = TAILS + multiplies * multiplies / (fit.noises[MULTIPLIES] + TINY)
    ratio /= TAILS + adds * adds / (fit.noises[ADDS] + TINY)
    odds = 0.5 * math.log(
        ratio**5 * fit.noises[MULTIPLIES] * y * y / (fit.noises[ADDS] + TINY) + TINY
    )
    if odds == odds:
        fit.odds = clip(fit.odds + rows * clip(odds, -TAILS, TAILS), -CERTAIN, CERTAIN)
    for k, part in enumerate(fit.parts):
        mine, without = error * error, (error + part) ** 2  # about the log odds, by Student's t
        odds = (TAILS + 1.0) * (mine - without) / (mine + without + 2.0 * TAILS * noise)
        fit.failures[k] = max(fit.failures[k] + rows * odds, 0.0)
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
    rate, means, terms = weight / (fit.weight + SETTLED), fit.means, row[TARGETS:]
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


@kernel_with()
def solve(fit: Struct) -> None:
    """Forget a little, and move the slopes. The caller has written each term's `widths`."""
    _fade(fit, max(1.0 - fit.waited / fit.memory, 0.5))
    fit.waited = 0
    fill(fit.trusts, 0.0)
    chances = math.log((1.0 + fit.weight) * len(fit.trusts))  # of a false find
    grown = fit.weight / (fit.weight + YOUNG * min(REAL / len(fit.trusts), 1.0))
    for target in range(2):
        # While rows are few, a few features get the benefit of the doubt, more if some matter.
        main = chances * MAIN * grown * max(unexplained(fit, target), grown)
        for j in range(len(fit.thresholds)):
            fit.thresholds[j] = main if j % TERMS < BEND else chances * OTHER
        for _ in range(MOVES):
            if not _descend(fit, target):
                break
        for j, slope in enumerate(fit.slopes[target]):
            if slope:
                trust = _trust(fit, target, j) if target == leader(fit) else 0.0
                fit.trusts[j // TERMS] = max(fit.trusts[j // TERMS], trust, TINY)


@kernel
def _fade(fit: Struct, keep: float) -> None:
    """A term keeps a few rows' worth, so that a rare effect is known until it comes again."""
    keeps, root = fit.keeps, math.sqrt(keep)
    fit.weight *= keep
    for j in range(len(keeps)):
        keeps[j] = root if fit.products[j, j] > REAL * fit.widths[j] ** 2 else 1.0
        fit.chances[j] *= keeps[j] ** 4
    for target in range(2):
        fit.spreads[target] *= keep
        fit.misfits[target] *= keep
        for j in range(len(keeps)):
            fit.gradients[target, j] *= keeps[j] * keeps[j]
    for i in range(len(keeps)):
        products, factor = fit.products[i], keeps[i]
        for j in range((i | (TERMS - 1)) + 1):
            products[j] *= factor * keeps[j]


@kernel
def _pull(fit: Struct, target: int, j: int) -> float:
    """The gradient, were the term's slope zero."""
    return fit.gradients[target, j] + fit.products[j, j] * fit.slopes[target, j]


@kernel_with()
def _trust(fit: Struct, target: int, j: int) -> float:
    t = _pull(fit, target, j) / math.sqrt(abs(fit.chances[j]) + TINY)
    return max(1.0 - fit.thresholds[j] * scatter(fit, target) / (t * t + TINY), 0.0)


@kernel_with()
def _descend(fit: Struct, target: int) -> bool:
    """Move the slope that is furthest from where it should be. Return whether any was far."""
    slopes, gradients, products = fit.slopes[target], fit.gradients[target], fit.products
    noise, loose = scatter(fit, target), unexplained(fit, target)
    best, move, most = -1, 0.0, 0.01 * noise
    for j in range(len(slopes)):
        if slopes[j] or gradients[j] * gradients[j] > noise * fit.thresholds[j] * fit.chances[j]:
            ridge = RIDGE * loose * fit.widths[j] ** 2
            slope = _pull(fit, target, j) / (products[j, j] + ridge + TINY)
            step = slope * _trust(fit, target, j) - slopes[j]
            size = step * products[j, j] * step
            if size > most or (best < 0 and step and step == -slopes[j]):
                best, move, most = j, step, size
    if best >= 0:
        fit.misfits[target] = max(fit.misfits[target] + most - 2.0 * move * gradients[best], 0.0)
        slopes[best] += move
        for j in range(len(slopes)):
            gradients[j] -= move * products[max(best, j), min(best, j)]
    return best >= 0


@rare_kernel
def release(fit: Struct, k: int) -> None:
    """Forget all that was learned of feature `k`."""
    fit.trusts[k] = fit.failures[k] = 0.0
    for i in range(TERMS * k, TERMS * (k + 1)):
        fit.chances[i] = fit.trails[i] = fit.means[TARGETS + i] = 0.0
        for target in range(2):
            fit.slopes[target, i] = fit.gradients[target, i] = 0.0
        for j in range(len(fit.chances)):
            fit.products[i, j] = fit.products[j, i] = 0.0
