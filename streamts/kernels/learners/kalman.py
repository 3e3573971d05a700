"""A Kalman filter over regression weights, with noise estimated as it goes."""

from __future__ import annotations

import math

import numpy as np

from streamts.kernels.running import CLIP, rate_after
from streamts.kernels.runtime.compiler import kernel, kernel_with
from streamts.kernels.runtime.layout import Layout, Matrix, Struct, Vector
from streamts.kernels.runtime.simd import load, repeat, store

FAST, SLOW = 0.01, 0.002
# Up to this many weights, starting a loop costs more than running it, so the covariance is walked
# by columns, four at a time. Beyond it, walking by rows suits the cache.
FEW = 56
HUBER, WILD = 3.0, 8.0  # in standard deviations
RECURRING = 4.0  # an error counts in full up to this many times one that recurs

NOISE = Layout("noise", count=int, fast=float, slow=float)


@kernel
def weigh(noise: Struct, error: float, recurring: float) -> float:
    """Track the noise, and return the variance to learn this error with.

    `recurring` is a size of error that is known to be no glitch, or 0.
    """
    # Where large errors come in spikes, rows count alike, or the calm ones would outweigh them.
    spiky = recurring * recurring > CLIP * CLIP * noise.slow
    square, variance = error * error, noise.slow if spiky else noise.fast
    ordinary = (RECURRING * recurring) ** 2
    if variance == 0.0:
        variance = square
    elif square > HUBER * HUBER * variance and square > ordinary:
        # Far beyond Huber's threshold the row itself may be wrong, and it counts ever less.
        scale = max(variance, ordinary / (HUBER * HUBER))
        variance = max(abs(error) * math.sqrt(scale) / HUBER, square / (WILD * WILD)) * (
            variance / scale
        )
    noise.count += 1
    noise.fast = fold(noise.fast, square, rate_after(noise.count, FAST), ordinary)
    noise.slow = fold(noise.slow, square, rate_after(noise.count, SLOW), ordinary)
    return variance


@kernel
def fold(mean: float, square: float, rate: float, ordinary: float) -> float:
    """As `mean_square`, but a square up to `ordinary` is never clipped."""
    limit = max(CLIP * CLIP * mean, ordinary)
    return mean + rate * ((limit if 0.0 < limit < square else square) - mean)


@kernel
def spread(covariance: Matrix, row: Vector, gain: Vector) -> float:
    """Write P x to `gain`, and return x' P x."""
    n, j = len(gain), 0
    if n > FEW:
        _multiply_by_rows(covariance, row, gain)
        j = n
    while j + 12 <= n:  # three sums at once hide the time that each addition takes
        a = b = c = repeat(0.0)
        for i in range(n):
            line, value = covariance[i], repeat(row[i])
            a = a + load(line, j) * value
            b = b + load(line, j + 4) * value
            c = c + load(line, j + 8) * value
        store(gain, j, a)
        store(gain, j + 4, b)
        store(gain, j + 8, c)
        j += 12
    while j + 4 <= n:
        a = repeat(0.0)
        for i in range(n):
            a = a + load(covariance[i], j) * repeat(row[i])
        store(gain, j, a)
        j += 4
    if j < n:  # up to three columns are left; with fewer, the last is done again
        u, v, w = np.uint64(j), np.uint64(min(j + 1, n - 1)), np.uint64(n - 1)
        first = second = third = 0.0
        for i in range(n):
            first += covariance[i, u] * row[i]
            second += covariance[i, v] * row[i]
            third += covariance[i, w] * row[i]
        gain[u], gain[v], gain[w] = first, second, third
    total = 0.0
    for i in range(n):
        total += gain[i] * row[i]
    return total


@kernel
def correct(weights: Vector, covariance: Matrix, gain: Vector, error: float, total: float) -> None:
    """Update `weights` and `covariance` in place. `gain` holds P x."""
    # w <- w + P x e / S,  P <- P - (P x x' P) / S,  with S = total. P stays exactly symmetric.
    n, inverse = len(gain), 1.0 / total
    if n > FEW:
        _correct_by_rows(weights, covariance, gain, error, inverse)
        return
    scale, whole = repeat(inverse), n - (n & 3)
    for block in range(n >> 2):
        j = 4 * block
        part = load(gain, j)
        store(weights, j, load(weights, j) + part * repeat(error * inverse))
        for i in range(n):
            store(covariance[i], j, load(covariance[i], j) - (part * repeat(gain[i])) * scale)
    if whole < n:
        u, v, w = np.uint64(whole), np.uint64(min(whole + 1, n - 1)), np.uint64(n - 1)
        first, second, third, step = gain[u], gain[v], gain[w], error * inverse
        weights[u], weights[v], weights[w] = (
            weights[u] + first * step,
            weights[v] + second * step,
            weights[w] + third * step,
        )
        for i in range(n):
            line, value = covariance[i], gain[i]
            line[u], line[v], line[w] = (
                line[u] - (first * value) * inverse,
                line[v] - (second * value) * inverse,
                line[w] - (third * value) * inverse,
            )


@kernel_with()
def _multiply_by_rows(covariance: Matrix, row: Vector, gain: Vector) -> None:
    for j in range(len(gain)):
        gain[j] = 0.0
    for i in range(len(gain)):
        value = row[i]
        for j in range(len(gain)):
            gain[j] += covariance[i, j] * value


@kernel_with()
def _correct_by_rows(
    weights: Vector, covariance: Matrix, gain: Vector, error: float, inverse: float
) -> None:
    for i in range(len(gain)):
        value = gain[i]
        weights[i] += value * (error * inverse)
        for j in range(len(gain)):
            covariance[i, j] -= (value * gain[j]) * inverse


@kernel
def carry(covariance: Matrix, source: int, target: int, share: float) -> None:
    """Note that a `share` of one weight has been added to another, with its uncertainty.

    Moving an input's origin does that to the constant. Without it, a rare flag would pass for a
    second constant on the rows where it is off, and its weight would be fitted to their noise.
    """
    for j in range(len(covariance)):
        covariance[target, j] += share * covariance[source, j]
    for j in range(len(covariance)):
        covariance[j, target] += share * covariance[j, source]


@kernel
def forget(covariance: Matrix, priors: Vector, growth: float, factors: Vector) -> None:
    """Multiply each variance by `growth`, but not past its prior. Overwrites `factors`."""
    n = len(factors)
    for i in range(n):
        room = priors[i] / covariance[i, i] if covariance[i, i] > 0.0 else 1.0
        factors[i] = math.sqrt(max(1.0, min(growth, room)))
    for i in range(n):
        for j in range(n):
            covariance[i, j] *= factors[i] * factors[j]
