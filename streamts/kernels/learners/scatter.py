"""How large a regressor's errors are, and how that depends on the row.

    log(mean absolute error) = level + curve[0](prediction) + sum over k of curve[k](x[k])

Each curve is a broken line through knots a third of a standard deviation apart, and has a value
for an unknown feature. Each row takes a step on the likelihood, which shrinks as its knots gain
rows. A curve that has shown an effect takes longer steps, and the flat ones stay quiet.
`stretch` makes a standard deviation of it, such that the 90% interval holds nine rows in ten.
"""

from __future__ import annotations

import math

from streamts.kernels.running import clip, rate_after
from streamts.kernels.runtime.compiler import kernel
from streamts.kernels.runtime.layout import Array, Layout, Struct, Vector, scratch

KNOTS, PER_DEVIATION = 19, 3.0
RATE, CURVE_RATE = 0.02, 0.002  # the slowest steps of the level and of a knot
PRIOR = 50.0  # rows that hold a knot at zero
PLAIN, MOST_HASTE = 0.15, 6.0  # the spread of a curve that doubles its steps, and the most factor
SMALL, LARGE = 1e-3, 8.0  # multiples of the expected error
FARTHEST = 50.0
GAUSSIAN = math.sqrt(0.5 * math.pi)  # the standard deviation over the mean absolute error
WIDTH, OUTSIDE = 1.6449, 0.1  # of the 90% interval


def layout(n_features: int) -> Layout:
    n = 1 + n_features
    return Layout(
        "scatter",
        count=int,
        level=float,
        stretch=float,  # a logarithm
        curves=Array(n, KNOTS + 2),  # the last but one is for an unknown value
        counts=Array(n, KNOTS + 2),
        slopes=Array(n),  # the height of a ramp in each curve, which every row teaches
        means=Array(n),  # of each curve over the rows, and its variance
        variances=Array(n),
        heights=scratch(n),
        places=scratch(n),
    )


@kernel
def typical(scatter: Struct) -> float:
    """The mean absolute error, whatever the row. It is 0 until there has been one."""
    return math.exp(scatter.level) if scatter.count else 0.0


@kernel
def locate(scatter: Struct, moments: Struct, prediction: float, row: Vector) -> float:
    """The mean absolute error for a row. Writes its `places` along the curves."""
    total, middle = 0.0, (KNOTS - 1) / 2
    for k in range(len(scatter.places)):
        value, variance = row[k - 1] if k else prediction, moments.variances[k]
        if variance > 0.0:
            offset = PER_DEVIATION * (value - moments.means[k]) / math.sqrt(variance)
            place = middle + clip(offset, -middle, middle) if offset == offset else float(KNOTS)
            knot, curve = int(place), scatter.curves[k]
            scatter.heights[k] = curve[knot] + (place - knot) * (curve[knot + 1] - curve[knot])
            scatter.heights[k] += scatter.slopes[k] * _lever(place)
            total += scatter.heights[k]
            scatter.places[k] = place
        else:
            scatter.places[k] = -1.0
    return typical(scatter) * math.exp(total)


@kernel
def deviation(scatter: Struct, mean_error: float) -> float:
    return GAUSSIAN * math.exp(scatter.stretch) * mean_error


@kernel
def learn(scatter: Struct, size: float, expected: float) -> None:
    """After `locate` has `expected` a size of error, learn the one that came."""
    if not expected > 0.0:
        if size > 0.0:
            scatter.count, scatter.level = 1, math.log(size)
        return
    scatter.count += 1
    ratio = size / expected
    pull, logarithm = min(ratio, LARGE) - 1.0, math.log(ratio) if ratio > 0.0 else 0.0
    # An error on another scale altogether moves the level by its logarithm.
    leap = logarithm - clip(logarithm, math.log(SMALL), math.log(LARGE))
    scatter.level += rate_after(scatter.count + 1, RATE) * (pull + clip(leap, -FARTHEST, FARTHEST))
    scatter.stretch += RATE * ((size > WIDTH * deviation(scatter, expected)) - OUTSIDE)
    scatter.stretch = clip(scatter.stretch, -1.0, 1.0)
    total, slope_rate = 1.0, max(1.0 / (PRIOR + scatter.count), CURVE_RATE)
    for k in range(len(scatter.places)):
        if scatter.places[k] >= 0.0:
            change = scatter.heights[k] - scatter.means[k]
            scatter.means[k] += RATE * change
            scatter.variances[k] += RATE * (change * change - scatter.variances[k])
            total += slope_rate * _lever(scatter.places[k]) ** 2
            total += _rate(scatter, k, int(scatter.places[k] + 0.5))
    for k in range(len(scatter.places)):
        if scatter.places[k] >= 0.0:
            knot = int(scatter.places[k])
            share = scatter.places[k] - knot
            scatter.slopes[k] += slope_rate * _lever(scatter.places[k]) * pull / total
            _move(scatter, k, knot, 1.0 - share, pull / total)
            _move(scatter, k, knot + 1, share, pull / total)


@kernel
def _lever(place: float) -> float:
    """A place in standard deviations, up to one."""
    return clip((place - (KNOTS - 1) / 2) / PER_DEVIATION, -1.0, 1.0) if place < KNOTS else 0.0


@kernel
def _rate(scatter: Struct, k: int, knot: int) -> float:
    haste = min(1.0 + scatter.variances[k] / (PLAIN * PLAIN), MOST_HASTE)
    return haste * max(1.0 / (PRIOR + haste * scatter.counts[k, knot]), CURVE_RATE)


@kernel
def _move(scatter: Struct, k: int, knot: int, share: float, pull: float) -> None:
    scatter.curves[k, knot] += _rate(scatter, k, knot) * share * pull
    scatter.counts[k, knot] += share * share
