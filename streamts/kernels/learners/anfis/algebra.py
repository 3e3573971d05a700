"""Dense linear algebra in place, since kernels cannot allocate and NumPy's routines do."""

from __future__ import annotations

import math

from streamts.kernels.runtime.compiler import kernel_with, rare_kernel
from streamts.kernels.runtime.layout import Matrix, Vector


@kernel_with()
def fill(words: Vector, value: float) -> None:
    for i in range(len(words)):
        words[i] = value


@kernel_with()
def copy(source: Vector, target: Vector) -> None:
    for i in range(min(len(source), len(target))):
        target[i] = source[i]


@kernel_with(fastmath={"contract"})
def _add_rows(target: Vector, rows: Matrix, start: int, by: Matrix, i: int, sign: float) -> None:
    """target += sign * sum over k of by[k, i] * rows[k, start:]. Nearly all the work is here."""
    whole = len(rows) - len(rows) % 4
    for k in range(0, whole, 4):  # four rows for each pass over the target
        a, b, c, d = by[k, i], by[k + 1, i], by[k + 2, i], by[k + 3, i]
        p, q, r, s = rows[k, start:], rows[k + 1, start:], rows[k + 2, start:], rows[k + 3, start:]
        for j in range(len(target)):
            target[j] += sign * (a * p[j] + b * q[j] + c * r[j] + d * s[j])
    for k in range(whole, len(rows)):
        a, p = sign * by[k, i], rows[k, start:]
        for j in range(len(target)):
            target[j] += a * p[j]


@kernel_with()
def add_gram(gram: Matrix, rows: Matrix) -> None:
    """Add rows' @ rows to the upper triangle of `gram`, and to a little of the lower."""
    for i in range(len(gram)):
        start = max(len(gram) - (len(gram) - i + 15) // 16 * 16, 0)  # whole vectors are quicker
        _add_rows(gram[i, start:], rows, start, rows, i, 1.0)


@kernel_with()
def factor(gram: Matrix, ridges: Vector, upper: Matrix) -> None:
    """Cholesky: upper' upper = gram + diag(ridges). A last column is a right-hand side."""
    for i in range(len(ridges)):
        row = upper[i, i:]
        copy(gram[i, i:], row)
        _add_rows(row, upper[:i], i, upper, i, -1.0)
        root = math.sqrt(max(row[0], 0.0) + ridges[i])  # only rounding makes row[0] negative
        for j in range(len(row)):
            row[j] /= root
        row[0] = root


@kernel_with()
def solve_forward(upper: Matrix, columns: Matrix) -> None:
    """Replace `columns` by the solution of upper' x = columns."""
    for i in range(len(columns)):
        row, scale = columns[i], 1.0 / upper[i, i]
        _add_rows(row, columns[:i], 0, upper, i, -1.0)
        for j in range(len(row)):
            row[j] *= scale


@kernel_with()
def solve_back(upper: Matrix, solution: Vector) -> None:
    """Solve for the right-hand side that `factor` carried in the last column."""
    n = len(solution)
    for i in range(n - 1, -1, -1):
        total = upper[i, n]
        for j in range(i + 1, n):
            total -= upper[i, j] * solution[j]
        solution[i] = total / upper[i, i]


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
