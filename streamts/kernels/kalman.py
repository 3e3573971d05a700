"""A Kalman filter over regression weights, with noise estimated as it goes."""

from __future__ import annotations

import math

from streamts.kernels.compiler import kernel
from streamts.kernels.layout import Layout, Matrix, Struct, Vector
from streamts.kernels.running import mean_square, rate_after

FAST, SLOW = 0.01, 0.002
HUBER = 3.0  # in standard deviations

NOISE = Layout("noise", count=int, fast=float, slow=float)


@kernel
def weigh(noise: Struct, error: float) -> float:
    """Track the noise, and return the variance to learn this error with."""
    square = error * error
    # After a calm spell, the slow estimate keeps the filter from trusting a few rows too much.
    variance = max(noise.fast, 0.1 * noise.slow)
    if variance == 0.0:
        variance = square
    elif square > HUBER * HUBER * variance:
        variance = math.sqrt(square * variance) / HUBER
    noise.count += 1
    noise.fast = mean_square(noise.fast, square, rate_after(noise.count, FAST))
    noise.slow = mean_square(noise.slow, square, rate_after(noise.count, SLOW))
    return variance


@kernel
def spread(covariance: Matrix, row: Vector, gain: Vector) -> float:
    """Write P x to `gain`, and return x' P x."""
    n = len(gain)
    for j in range(n):
        gain[j] = 0.0
    for i in range(n):
        value = row[i]
        for j in range(n):
            gain[j] += covariance[i, j] * value
    total = 0.0
    for j in range(n):
        total += gain[j] * row[j]
    return total


@kernel
def correct(weights: Vector, covariance: Matrix, gain: Vector, error: float, total: float) -> None:
    """Update `weights` and `covariance` in place. `gain` holds P x, and is overwritten."""
    # w <- w + P x e / S,  P <- P - P x x' P / S,  with S = total
    n = len(gain)
    root = 1.0 / math.sqrt(total)  # scaling both factors alike keeps P exactly symmetric
    for i in range(n):
        gain[i] *= root
        weights[i] += gain[i] * (error * root)
    for i in range(n):
        value = gain[i]
        for j in range(n):
            covariance[i, j] -= value * gain[j]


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
