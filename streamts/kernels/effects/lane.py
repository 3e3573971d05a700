"""A lane: a robust ridge regression whose features must each earn their trust.

A row holds two terms for each feature: a change in its value, and the same change in its distance
from its mean, which lets the effect bend. The fit has a constant, so a trend is not put down to a
feature that drifts too.

Evidence is weighed with slopes as old as a forecast's are. With fresh ones, any feature that moves
slowly would seem to help, by following the latest errors.
"""

from __future__ import annotations

from streamts.kernels.effects import evidence, usual
from streamts.kernels.effects.evidence import TINY
from streamts.kernels.robust.runs import REAL, SETTLED
from streamts.kernels.running import FAST, clip, mean_square, rate_after
from streamts.kernels.runtime.compiler import kernel, rare_kernel
from streamts.kernels.runtime.layout import Array, Fixed, Layout, Struct, Vector


def layout(n_features: int, memory: int, horizon: int) -> Layout:
    n = 2 * n_features
    return Layout(
        "lane",
        keep=Fixed(1.0 - 1.0 / memory),
        wait=Fixed(min(2 * horizon, memory)),
        count=int,
        waited=int,
        noise=float,  # the mean square error
        spread=float,  # the mean square target
        last_error=float,
        echo=float,  # the correlation of one error with the next
        weight=float,  # of all rows; below are their weighted sums
        target=float,
        sums=Array(n),
        targets=Array(n),
        products=Array(n, n),
        squares=Array(n_features),  # with no weights
        slopes=Array(n),
        tried=Array(n),  # the slopes of about a horizon ago
        evidence=Array(n_features),
        widths=Array(n_features),  # of each feature's range, when a change in it was last learned
    )


@kernel
def unexplained(lane: Struct) -> float:
    """The share of the target's variance that trusted features leave."""
    return lane.noise / lane.spread if lane.noise < lane.spread else 1.0


@kernel
def _part(lane: Struct, slopes: Vector, row: Vector, k: int) -> float:
    """What feature `k` adds to the prediction, if fully trusted."""
    total = 0.0
    for i in range(2 * k, 2 * k + 2):
        total += slopes[i] * (row[i] - lane.sums[i] / (lane.weight + TINY))
    return total


@rare_kernel
def learn(lane: Struct, features: Struct, row: Vector, target: float, density: float) -> float:
    """Return the prediction that was made for `target`. `features` is what is usual for each.

    `density` is the share of values that are not zero. Those carry the noise, and are no outliers.
    """
    prediction = lane.target / (lane.weight + TINY)
    for k in range(len(lane.evidence)):
        prediction += evidence.trust(lane.evidence[k]) * _part(lane, lane.slopes, row, k)
    error = target - prediction
    square = error * error
    lane.count += square > 0.0
    if square > 0.0 and lane.count <= REAL:  # the least of these is the first idea of the noise
        lane.noise = lane.spread = min(lane.noise, square) if lane.noise else square
    width = evidence.width(lane.noise / density)
    if lane.count > REAL:
        _weigh_evidence(lane, features, row, error, density)
        rate, last = rate_after(lane.count, FAST), lane.last_error
        # The first errors are those of an untrained lane, so they fade faster than in a mean.
        lane.noise = mean_square(lane.noise, square, rate_after(1 + lane.count // REAL, FAST))
        lane.spread = mean_square(lane.spread, target * target, rate)
        lane.echo += rate * (2.0 * error * last / (square + last * last + TINY) - lane.echo)
    lane.last_error = error
    if lane.count >= REAL:
        _add(lane, row, target, width / (width + square))
        _solve(lane, features.variances)
        for k in range(len(lane.widths)):
            lane.widths[k] = usual.width(features, k) if row[2 * k] else lane.widths[k]
    lane.waited += 1
    if lane.waited >= min(lane.wait, lane.count // REAL):
        lane.waited = 0
        for i in range(len(row)):
            lane.tried[i] = lane.slopes[i]
    return prediction


@rare_kernel
def release(lane: Struct, k: int) -> None:
    """Forget all that was learned of feature `k`."""
    lane.evidence[k] = lane.squares[k] = lane.widths[k] = 0.0
    for i in range(2 * k, 2 * k + 2):
        lane.slopes[i] = lane.tried[i] = lane.sums[i] = lane.targets[i] = 0.0
        for j in range(len(lane.slopes)):
            lane.products[i, j] = lane.products[j, i] = 0.0


@kernel
def _weigh_evidence(
    lane: Struct, features: Struct, row: Vector, error: float, density: float
) -> None:
    for k in range(len(lane.evidence)):
        without = error + evidence.trust(lane.evidence[k]) * _part(lane, lane.slopes, row, k)
        part = _part(lane, lane.tried, row, k)
        # Where both the errors and the feature move slowly, many rows are one piece of evidence.
        echo = clip(lane.echo * usual.persistence(features, k), 0.0, 1.0)
        rows = (1.0 - echo) / (1.0 + echo)
        lane.evidence[k] = evidence.weigh(
            lane.evidence[k], without, without - part, lane.noise / density, rows / density
        )


@kernel
def _add(lane: Struct, row: Vector, target: float, weight: float) -> None:
    """The first rows fade sooner, since values that were out of range left them incomplete."""
    keep, products = min(lane.keep, 1.0 - 1.0 / lane.count), lane.products
    lane.weight = keep * lane.weight + weight
    lane.target = keep * lane.target + weight * target
    for k in range(len(lane.squares)):
        lane.squares[k] = keep * lane.squares[k] + row[2 * k] ** 2
    for i in range(len(row)):
        term = weight * row[i]
        lane.sums[i] = keep * lane.sums[i] + term
        lane.targets[i] = keep * lane.targets[i] + term * target
        for j in range(len(row)):
            products[i, j] = keep * products[i, j] + term * row[j]


@kernel
def _next_feature(variances: Vector, last: int) -> int:
    """Features go by their variance, so that the order in which they were given does not matter."""
    found = -1
    for k in range(len(variances)):
        after = last < 0 or (variances[k], k) > (variances[last], last)
        if after and (found < 0 or variances[k] < variances[found]):
            found = k
    return max(found, 0)


@kernel
def _solve(lane: Struct, variances: Vector) -> None:
    """One Gauss-Seidel sweep over the centred normal equations, from the last slopes."""
    products, sums, slopes = lane.products, lane.sums, lane.slopes
    k = -1
    for term in range(len(slopes)):
        k = k if term % 2 else _next_feature(variances, k)
        i = 2 * k + term % 2
        mean = sums[i] / (lane.weight + TINY)
        # The ridge is some rows' worth of belief in no bend, or in no slope. They weigh what the
        # feature's own did, or they would swamp a large, rare effect.
        weight = products[2 * k, 2 * k] / (lane.squares[k] + TINY)
        ridge = (SETTLED if i % 2 else REAL) * unexplained(lane) * weight * variances[k]
        rest = lane.targets[i] - mean * lane.target
        for j in range(len(slopes)):
            rest -= (products[i, j] - mean * sums[j]) * slopes[j]
        size = products[i, i] - mean * sums[i] + ridge
        slopes[i] = slopes[i] + (rest - ridge * slopes[i]) / size if size > TINY else 0.0
