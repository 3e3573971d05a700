"""Fits a rule base to a standardised table by penalised least squares.

Rows pass through in blocks, so the working space does not grow with the table. For `n` weights,
`work` has at least `work_size(n)` values.
"""

from __future__ import annotations

import math

from streamts.kernels.learners.anfis import algebra
from streamts.kernels.learners.anfis.rules import LEAST_NOISE, differentiate, infer, n_weights
from streamts.kernels.learners.anfis.survey import INPUTS, TARGET, WEIGHT
from streamts.kernels.running import clip
from streamts.kernels.runtime.compiler import kernel, kernel_with, rare_kernel
from streamts.kernels.runtime.layout import Matrix, Struct, Vector

BLOCK = 64
LEAST_RIDGE, MOST_RIDGE, RIDGE_STEP = 1e-8, 1e3, 10.0
FREEDOM = 0.2  # prior standard deviation of a premise, in widths
MOST_SCORED = 2048  # rows of a long table that judge a prior


@kernel
def work_size(n: int) -> int:
    return (2 * (n + 1) + 1) * (n + 1) + BLOCK * (n + 2)


@kernel_with()
def _carve(work: Vector, n: int) -> tuple[Matrix, Matrix, Vector, Vector]:
    """The normal equations, their factor, room for a block of rows, and a vector of `n` values."""
    width, height = n + 1, 2 * (n + 1) + 1
    whole = work[: height * width].reshape(height, width)
    return whole[:width], whole[width : 2 * width], work[height * width :], whole[-1, :n]


@kernel
def filter_freedom(rules: Struct) -> float:
    """A filter cannot take back a step, so the more rules differ, the less a premise may move."""
    return FREEDOM / max(0.5 * math.sqrt(rules.noise / rules.ridge), 1.0)


@rare_kernel
def write_ridges(rules: Struct, ridges: Vector, freedom: float) -> None:
    """Each weight's penalty: the noise over its prior variance, `freedom`² for a premise."""
    first, consequents = 1 + rules.n_inputs, n_weights(rules, False)
    algebra.fill(ridges[:first], min(rules.noise, 0.01 * rules.ridge))
    algebra.fill(ridges[first:consequents], rules.ridge)
    algebra.fill(ridges[consequents:], rules.noise / (freedom * freedom))


@kernel_with()
def linearise(rules: Struct, row: Vector, gradient: Vector) -> float:
    """Fill `gradient`, and return the row's error, both times the root of its weight."""
    root = math.sqrt(row[WEIGHT])
    error = row[TARGET] - infer(rules, row[INPUTS:])
    differentiate(rules, row[INPUTS:], gradient)
    for i in range(len(gradient)):
        gradient[i] *= root
    return error * root


@rare_kernel
def gather(rules: Struct, table: Matrix, work: Vector, n: int) -> None:
    """Form the normal equations for the first `n` weights, linearised where they now stand."""
    gram, _, room, _ = _carve(work, n)
    block = room[: BLOCK * (n + 1)].reshape(BLOCK, n + 1)
    algebra.fill(work[: gram.size], 0.0)
    for start in range(0, len(table), BLOCK):
        rows = block[: min(BLOCK, len(table) - start)]
        for t in range(len(rows)):
            rows[t, n] = linearise(rules, table[start + t], rows[t, :n])
        algebra.add_gram(gram, rows)
    for i in range(n):  # from equations for a step, to equations for the weights themselves
        for j in range(n):
            gram[i, n] += gram[min(i, j), max(i, j)] * rules.weights[j]


@kernel_with()
def solve(rules: Struct, work: Vector, n: int) -> None:
    """Set the first `n` weights from the normal equations."""
    gram, upper, _, ridges = _carve(work, n)
    write_ridges(rules, ridges, filter_freedom(rules))
    algebra.factor(gram, ridges, upper)
    algebra.solve_back(upper, rules.weights[:n])


@kernel_with()
def _held_out_error(rules: Struct, table: Matrix, work: Vector) -> float:
    """After `solve`: the mean squared error on each row, had it been left out of the fit."""
    n = n_weights(rules, False)
    _, upper, room, gradient = _carve(work, n)
    block = room[: (n + 2) * BLOCK].reshape(n + 2, BLOCK)
    columns, errors, leverages = block[:n], block[n], block[n + 1]
    stride = 1 + (len(table) - 1) // MOST_SCORED
    total = weight = 0.0
    for start in range(0, len(table), BLOCK * stride):
        count = min(BLOCK, (len(table) - start + stride - 1) // stride)
        for t in range(BLOCK):
            row = table[start + min(t, count - 1) * stride]
            errors[t], leverages[t] = linearise(rules, row, gradient), 0.0
            weight += row[WEIGHT] * (t < count)
            for i in range(n):
                columns[i, t] = gradient[i]
        algebra.solve_forward(upper, columns)
        for i in range(n):
            for t in range(BLOCK):
                leverages[t] += columns[i, t] * columns[i, t]
        for t in range(count):
            total += (errors[t] / max(1.0 - leverages[t], 1e-6)) ** 2
    return total / weight


@rare_kernel
def choose_prior(rules: Struct, table: Matrix, work: Vector) -> None:
    """Solve the consequents with the ridge that leaves the least error on rows held out.

    The search walks from the last ridge. That error becomes the estimate of the noise.
    """
    n = n_weights(rules, False)
    gather(rules, table, work, n)
    first = best = clip(rules.ridge, LEAST_RIDGE, MOST_RIDGE) if rules.ridge > 0.0 else 1.0
    rules.ridge, step, least = first, RIDGE_STEP, math.inf
    while True:
        error = math.inf
        if 0.5 * LEAST_RIDGE < rules.ridge < 2.0 * MOST_RIDGE:
            solve(rules, work, n)
            error = max(_held_out_error(rules, table, work), LEAST_NOISE)
        if error < least:
            best, least = rules.ridge, error
        elif step > 1.0 and best == first:
            step = 1.0 / step
        else:
            break
        rules.ridge = best * step
    rules.ridge = best
    solve(rules, work, n)
    rules.noise = min(least, 1.0)


@kernel_with()
def squared_error(rules: Struct, table: Matrix) -> float:
    total = 0.0
    for t in range(len(table)):
        total += table[t, WEIGHT] * (table[t, TARGET] - infer(rules, table[t, INPUTS:])) ** 2
    return total


@rare_kernel
def write_covariance(rules: Struct, work: Vector, covariance: Matrix) -> None:
    """The posterior covariance of the weights, from the normal equations, which it overwrites."""
    n = len(covariance)
    gram, upper, _, ridges = _carve(work, n)
    write_ridges(rules, ridges, filter_freedom(rules))
    algebra.factor(gram, ridges, upper)
    inverse = work[: n * n].reshape(n, n)
    for i in range(n):
        algebra.fill(inverse[i], 0.0)
        algebra.fill(covariance[i], 0.0)
        inverse[i, i] = math.sqrt(rules.noise)
    algebra.solve_forward(upper, inverse)
    for start in range(0, n, BLOCK):
        algebra.add_gram(covariance, inverse[start : start + BLOCK])
    for i in range(n):
        for j in range(i):
            covariance[i, j] = covariance[j, i]
