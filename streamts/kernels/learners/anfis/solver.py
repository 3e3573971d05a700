"""Fits a placed rule base to a standardised table by penalised least squares, in stages.

The normal equations, their factor and at last the posterior covariance take turns in one matrix.
`building` says how stages are run.
"""

from __future__ import annotations

import math

from streamts.kernels.learners.anfis import algebra
from streamts.kernels.learners.anfis.layers import differentiate, infer
from streamts.kernels.learners.anfis.rules import (
    EXACT,
    LEAST_NOISE,
    n_consequents,
    n_outputs,
    standard_target,
)
from streamts.kernels.learners.anfis.survey import INPUTS, TARGET, WEIGHT
from streamts.kernels.running import clip, fill
from streamts.kernels.runtime.compiler import kernel, kernel_with, rare_kernel
from streamts.kernels.runtime.layout import Array, Layout, Matrix, Struct, Vector, scratch

BLOCK = 32
LEAST_RIDGE, MOST_RIDGE, RIDGE_STEP = 1e-8, 1e3, math.sqrt(10.0)
FIRST_RIDGE, LEAST_RIDGE_IF_FEW = 0.1, 3e-3
ROWS_PER_SLOPE = 4
FREEDOM = 0.2  # prior standard deviation of a premise, in widths
INFER = 50  # the cost of inference for each weight, in multiplications of a long loop


def layout(n: int, n_outputs: int) -> Layout:
    """For up to `n` weights. Each output has a right-hand side, and they lie end to end."""
    return Layout(
        "equations",
        square=float,  # the targets' sum of squares
        best=float,  # the best ridge so far, its score, and the factor that leads to the next
        least=float,
        step=float,
        sums=Array(n_outputs * n),  # the right-hand side
        ridges=Array(n),
        roots=Array(n),
        halfway=Array(n_outputs * n),  # the right-hand side after forward substitution
        block=scratch(BLOCK * n),
    )


@kernel
def filter_freedom(rules: Struct) -> float:
    """A filter cannot take back a step, so the more rules differ, the less a premise may move."""
    return FREEDOM / max(0.5 * math.sqrt(rules.noise / rules.ridge), 1.0)


@kernel
def _n_free(rules: Struct) -> int:
    """The weights with a flat prior: the shared model's, unless its slopes could fit the noise."""
    return 1 + rules.n_inputs * (rules.n_rows > ROWS_PER_SLOPE * rules.n_inputs)


@rare_kernel
def write_ridges(rules: Struct, ridges: Vector, freedom: float) -> None:
    """Each weight's penalty: the noise over its prior variance, `freedom`² for a premise."""
    first, consequents = _n_free(rules), n_consequents(rules)
    fill(ridges[:first], min(rules.noise, 0.01 * rules.ridge))
    fill(ridges[first:consequents], rules.ridge)
    fill(ridges[consequents:], rules.noise / (freedom * freedom))


@kernel
def _error(rules: Struct, row: Vector) -> float:
    return standard_target(rules, row[TARGET], rules.shown) - infer(rules, row[INPUTS:])


@kernel_with()
def linearise(rules: Struct, row: Vector, gradient: Vector) -> float:
    """Fill `gradient`, and return the row's error, both times the root of its weight."""
    root = math.sqrt(row[WEIGHT])
    error = _error(rules, row)
    differentiate(rules, row[INPUTS:], gradient)
    for i in range(len(gradient)):
        gradient[i] *= root
    return error * root


@kernel_with()
def gather(draft: Struct, table: Matrix, n: int) -> tuple[bool, int]:
    """Add a block of rows to the equations for the first `n` weights, linearised where they are."""
    rules, equations, gram = draft.rules, draft.equations, draft.covariance[: n * n].reshape(n, n)
    if draft.at < n:
        fill(gram[draft.at], 0.0)
        equations.square = 0.0
        for c in range(n_outputs(rules)):
            equations.sums[c * n + draft.at] = 0.0
        return False, 10 * n
    start = min(draft.at - n, len(table)) * BLOCK
    rows = table[start : start + BLOCK]
    block = equations.block[: len(rows) * n].reshape(len(rows), n)
    for t in range(len(rows)):
        gradient = block[t]
        target = linearise(rules, rows[t], gradient) + algebra.dot(gradient, rules.weights)
        sums = equations.sums[:n]
        if rules.n_classes:  # every other class has a target of 0
            c = int(clip(rows[t, TARGET], 0.0, rules.n_classes - 1.0))
            target, sums = math.sqrt(rows[t, WEIGHT]) / rules.scales[0], equations.sums[c * n :]
        equations.square += target * target
        for i in range(n):
            sums[i] += target * gradient[i]
    algebra.add_gram(gram, block)
    return start + BLOCK >= len(table), len(rows) * n * (n // 3 + INFER)


@kernel_with()
def factor(draft: Struct, n: int) -> tuple[bool, int]:
    """Factor a row of the equations, with the rules' ridge."""
    equations, matrix, i = (
        draft.equations,
        draft.covariance[: n * n].reshape(n, n),
        min(draft.at, n - 1),
    )
    if i == 0:
        write_ridges(draft.rules, equations.ridges[:n], filter_freedom(draft.rules))
        algebra.copy(equations.sums[: n_outputs(draft.rules) * n], equations.halfway)
    algebra.factor_row(matrix, i, equations.ridges[i], equations.roots)
    for c in range(n_outputs(draft.rules)):
        halfway, row = equations.halfway[c * n :], matrix[i]
        value = halfway[i] = halfway[i] / equations.roots[i]
        for j in range(i + 1, n):
            halfway[j] -= value * row[j]
    return i == n - 1, 2 * i * (n - i) + 20 * n


@rare_kernel
def substitute(draft: Struct, n: int) -> tuple[bool, int]:
    """After `factor`, solve for a weight, from the last to the first."""
    equations, i = draft.equations, max(n - 1 - draft.at, 0)
    for c in range(n_outputs(draft.rules)):
        weights = draft.rules.heads[c * n :] if draft.rules.n_classes else draft.rules.weights
        known = algebra.dot(draft.covariance[: n * n].reshape(n, n)[i, i + 1 :], weights[i + 1 :])
        weights[i] = (equations.halfway[c * n + i] - known) / equations.roots[i]
    return i == 0, 10 * n


@rare_kernel
def invert(draft: Struct, n: int) -> tuple[bool, int]:
    """After `factor`, write a row of the weights' posterior covariance."""
    equations, matrix, i = (
        draft.equations,
        draft.covariance[: n * n].reshape(n, n),
        max(n - 1 - draft.at, 0),
    )
    algebra.invert_row(matrix, i, equations.roots, draft.rules.noise, equations.block)
    return i == 0, 2 * (n - i) * (n - i + 20)


@kernel
def _least_ridge(rules: Struct, n: int, n_rows: int) -> float:
    """With about as many weights as rows, a few repeated rows would make an exact fit look true.

    So would classes that lie apart, and the scores would swing wildly between their rows.
    """
    if rules.n_classes:
        return FIRST_RIDGE
    return LEAST_RIDGE if n_rows > 1.5 * n else LEAST_RIDGE_IF_FEW


@kernel
def begin_search(draft: Struct, n: int, n_rows: int) -> None:
    """The search for a ridge walks from the last one, but not from where rules do nothing."""
    rules, equations = draft.rules, draft.equations
    last = rules.ridge if rules.ridge > 0.0 else FIRST_RIDGE
    rules.ridge = clip(last, _least_ridge(rules, n, n_rows), FIRST_RIDGE)
    equations.best, equations.least, equations.step = rules.ridge, math.inf, 0.0


@rare_kernel
def judge_ridge(draft: Struct, n: int, n_rows: int) -> bool:
    """After `factor`, score the ridge and take the next. Return whether that one is the best.

    The score is -2 log of the probability of the targets, with the weights integrated out.
    """
    rules, equations = draft.rules, draft.equations
    score = _spare_rows(rules, n_rows) * math.log(noise(draft, n, n_rows))
    score -= (n - _n_free(rules)) * math.log(rules.ridge)
    for i in range(n):
        score += 2.0 * math.log(equations.roots[i])
    if score < equations.least:
        equations.step = rules.ridge / equations.best if equations.least < math.inf else 0.0
        equations.best, equations.least = rules.ridge, score
        rules.ridge *= equations.step if equations.step else RIDGE_STEP
    elif equations.step == 0.0:  # the first step up failed
        equations.step = 1.0 / RIDGE_STEP
        rules.ridge = equations.best / RIDGE_STEP
    else:
        rules.ridge = 0.0
    least = _least_ridge(rules, n, n_rows)
    if 0.5 * least < rules.ridge < 5.0 * MOST_RIDGE:
        return False
    # The score takes misfit for noise, and so holds back a nearly exact fit.
    rules.ridge = max(equations.best * clip(noise(draft, n, n_rows) / EXACT, 0.1, 1.0), least)
    return True


@kernel
def _spare_rows(rules: Struct, n_rows: int) -> int:
    """The rows left once each free weight has taken one."""
    return max(n_rows - _n_free(rules), 1)


@kernel
def noise(draft: Struct, n: int, n_rows: int) -> float:
    """After `factor`, the likeliest variance of the noise."""
    outputs = n_outputs(draft.rules)
    halfway, spare = draft.equations.halfway[: outputs * n], _spare_rows(draft.rules, n_rows)
    left = (draft.equations.square - algebra.dot(halfway, halfway)) / (outputs * spare)
    return clip(left, LEAST_NOISE, 1.0) if left == left else 1.0


@kernel_with()
def squared_error(rules: Struct, table: Matrix) -> float:
    total = 0.0
    for t in range(len(table)):
        total += table[t, WEIGHT] * _error(rules, table[t]) ** 2
    return total
