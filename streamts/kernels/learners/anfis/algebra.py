"""Dense linear algebra in place and a row at a time, so that the work can stop and go on later."""

from __future__ import annotations

import math
from typing import Any

from streamts.kernels.running import fill
from streamts.kernels.runtime.compiler import kernel, kernel_with, rare_kernel
from streamts.kernels.runtime.layout import Matrix, Vector
from streamts.kernels.runtime.simd import load, repeat, store


@kernel_with()
def copy(source: Vector, target: Vector) -> None:
    for i in range(min(len(source), len(target))):
        target[i] = source[i]


@kernel_with(fastmath={"contract", "reassoc"})
def dot(first: Vector, second: Vector) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@kernel_with(fastmath={"contract"})
def _add_rows(target: Vector, rows: Matrix, start: int, by: Matrix, i: int, sign: float) -> None:
    """target += sign * sum over k of by[k, i] * rows[k, start:]."""
    whole = len(rows) - len(rows) % 4
    for k in range(0, whole, 4):  # four rows for each pass over the target
        a, b = sign * by[k, i], sign * by[k + 1, i]
        c, d = sign * by[k + 2, i], sign * by[k + 3, i]
        p, q, r, s = rows[k, start:], rows[k + 1, start:], rows[k + 2, start:], rows[k + 3, start:]
        for j in range(len(target)):
            target[j] = target[j] + a * p[j] + b * q[j] + c * r[j] + d * s[j]
    for k in range(whole, len(rows)):
        a, p = sign * by[k, i], rows[k, start:]
        for j in range(len(target)):
            target[j] += a * p[j]


@kernel_with(fastmath={"contract"})
def add_gram(gram: Matrix, rows: Matrix) -> None:
    """Add rows' @ rows to the lower triangle of `gram`, and to a little of the upper."""
    tiled = max(len(gram) - 4, 0) // 4 * 4
    for i in range(0, tiled, 4):
        p, q, r, s = gram[i], gram[i + 1], gram[i + 2], gram[i + 3]
        for j in range(0, i + 4, 8):  # a tile of four rows by eight columns stays in registers
            p0, q0, r0, s0 = load(p, j), load(q, j), load(r, j), load(s, j)
            p1, q1, r1, s1 = load(p, j + 4), load(q, j + 4), load(r, j + 4), load(s, j + 4)
            for k in range(len(rows)):
                left, right, by = load(rows[k], j), load(rows[k], j + 4), rows[k, i:]
                a, b, c, d = repeat(by[0]), repeat(by[1]), repeat(by[2]), repeat(by[3])
                p0, q0, r0, s0 = p0 + a * left, q0 + b * left, r0 + c * left, s0 + d * left
                p1, q1, r1, s1 = p1 + a * right, q1 + b * right, r1 + c * right, s1 + d * right
            _store_eight(p, j, p0, p1)
            _store_eight(q, j, q0, q1)
            _store_eight(r, j, r0, r1)
            _store_eight(s, j, s0, s1)
    for i in range(tiled, len(gram)):
        _add_rows(gram[i, : i + 1], rows, 0, rows, i, 1.0)


@kernel
def _store_eight(row: Vector, j: int, left: Any, right: Any) -> None:
    store(row, j, left)
    store(row, j + 4, right)


# A covariance is symmetric, and too large for the cache, so these two use its lower triangle alone.


@kernel_with(fastmath={"contract", "reassoc"})
def multiply(lower: Matrix, x: Vector, out: Vector) -> None:
    """out = P x."""
    n, whole = len(x), len(x) - len(x) % 4
    for i in range(0, whole, 4):
        p, q, r, s = lower[i], lower[i + 1], lower[i + 2], lower[i + 3]
        a, b, c, d = x[i], x[i + 1], x[i + 2], x[i + 3]
        by_p = by_q = by_r = by_s = 0.0
        for j in range(i):
            value, u, v, w, z = x[j], p[j], q[j], r[j], s[j]
            by_p, by_q = by_p + u * value, by_q + v * value
            by_r, by_s = by_r + w * value, by_s + z * value
            out[j] += a * u + b * v + c * w + d * z
        out[i] = by_p + a * p[i] + b * q[i] + c * r[i] + d * s[i]
        out[i + 1] = by_q + a * q[i] + b * q[i + 1] + c * r[i + 1] + d * s[i + 1]
        out[i + 2] = by_r + a * r[i] + b * r[i + 1] + c * r[i + 2] + d * s[i + 2]
        out[i + 3] = by_s + a * s[i] + b * s[i + 1] + c * s[i + 2] + d * s[i + 3]
    for i in range(whole, n):
        p, a = lower[i], x[i]
        for j in range(i):
            out[j] += a * p[j]
        out[i] = dot(p[: i + 1], x)


@kernel_with(fastmath={"contract"})
def subtract_outer(lower: Matrix, x: Vector, scale: float) -> None:
    """P -= scale * x x'. It goes up from the last row, where `multiply` left the cache."""
    whole = len(x) - len(x) % 4
    for i in range(whole, len(x)):
        p, a = lower[i], scale * x[i]
        for j in range(i + 1):
            p[j] -= a * x[j]
    for i in range(whole - 4, -1, -4):
        p, q, r, s = lower[i], lower[i + 1], lower[i + 2], lower[i + 3]
        a, b = repeat(scale * x[i]), repeat(scale * x[i + 1])
        c, d = repeat(scale * x[i + 2]), repeat(scale * x[i + 3])
        for j in range(0, i + 4, 4):
            part = load(x, j)
            store(p, j, load(p, j) - a * part)
            store(q, j, load(q, j) - b * part)
            store(r, j, load(r, j) - c * part)
            store(s, j, load(s, j) - d * part)


@kernel_with()
def factor_row(matrix: Matrix, i: int, ridge: float, roots: Vector) -> None:
    """Row `i` of Cholesky's U, with U' U = G + diag(ridges), after the rows before it.

    G stays in the lower triangle of `matrix`. U goes above it, and its diagonal to `roots`.
    """
    row, square = matrix[i, i + 1 :], matrix[i, i]
    for j in range(len(row)):
        row[j] = matrix[i + 1 + j, i]
    _add_rows(row, matrix[:i], i + 1, matrix, i, -1.0)
    for k in range(i):
        square -= matrix[k, i] * matrix[k, i]
    root = roots[i] = math.sqrt(max(square, 0.0) + ridge)  # only rounding makes it negative
    for j in range(len(row)):
        row[j] /= root


@kernel_with()
def invert_row(matrix: Matrix, i: int, roots: Vector, scale: float, spare: Vector) -> None:
    """Row and column `i` of `scale` times the inverse of U' U, after those that follow them."""
    # U P = scale * inverse(U'), which is lower triangular, with scale / roots on its diagonal
    upper, row = matrix[i, i + 1 :], spare[: len(matrix) - i - 1]
    fill(row, 0.0)
    _add_rows(row, matrix[i + 1 :], i + 1, upper.reshape(len(upper), 1), 0, -1.0 / roots[i])
    matrix[i, i] = (scale / roots[i] - dot(upper, row)) / roots[i]
    for j in range(len(row)):
        matrix[i, i + 1 + j] = matrix[i + 1 + j, i] = row[j]


@rare_kernel
def select(values: Vector, rank: int) -> float:
    """The value that sorting would put at `rank` (Hoare's method). Reorders `values`."""
    first, last = 0, len(values) - 1
    while first < last:
        pivot, i, j = values[(first + last) // 2], first, last
        while i <= j:
            while values[i] < pivot:
                i += 1
            while pivot < values[j]:
                j -= 1
            if i <= j:
                values[i], values[j] = values[j], values[i]
                i, j = i + 1, j - 1
        if j < rank:
            first = i
        if rank < i:
            last = j
    return values[rank]
