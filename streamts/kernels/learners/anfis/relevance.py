"""How much the rules need each input: how much the fitted slope along it varies over the rows.

An input whose slope is the same everywhere, or nothing, is left to the shared linear model.
"""

from __future__ import annotations

import math

from streamts.kernels.learners.anfis import algebra
from streamts.kernels.learners.anfis.layers import infer
from streamts.kernels.learners.anfis.rules import IGNORED, n_consequents, n_outputs, show
from streamts.kernels.learners.anfis.solver import INFER
from streamts.kernels.learners.anfis.survey import INPUTS
from streamts.kernels.running import fill
from streamts.kernels.runtime.compiler import kernel, rare_kernel
from streamts.kernels.runtime.layout import Array, Fixed, Layout, Matrix, Struct

PROBES, FEWEST_PROBES = 128, 8  # rows at which the slopes are taken, and that for each class
STEP = 0.5  # in standard deviations
SLIGHT, FULL = 0.1, 0.75  # shares of the largest spread at which an input counts at all, and fully
GOLDEN = 0.5 * (math.sqrt(5.0) - 1.0)  # its multiples spread evenly, and follow no period


def layout(n: int, flips: bool) -> Layout:
    """With `flips`, a flag's slope is taken between its two values: near each it may be flat."""
    return Layout(
        "relevance",
        flips=Fixed(int(flips)),
        of=Array(n),  # each input: 1 for the most relevant, 0 for one that is ignored
        slopes=Array(n, 3),  # their count, sum and sum of squares
        gaps=Array(n),  # between an input's two values, or 0 if it has more
        variances=Array(n),  # of the slopes, summed over the outputs so far
    )


@rare_kernel
def probe(draft: Struct, table: Matrix) -> tuple[bool, int]:
    """Take the slopes at one row."""
    rules, slopes, z = draft.rules, draft.relevance.slopes, draft.rules.z
    n, row = rules.n_inputs, table[int(draft.at * GOLDEN % 1.0 * len(table)), INPUTS:]
    outputs, variances = n_outputs(rules), draft.relevance.variances[:n]
    each = min(max(4 * PROBES // outputs**2, FEWEST_PROBES), PROBES, len(table))
    if draft.at == 0:
        fill(variances, 0.0)
        for j in range(n if draft.relevance.flips else 0):
            draft.relevance.gaps[j] = _gap(table, INPUTS + j)
    if draft.at % each == 0:
        show(rules, min(draft.at // each, outputs - 1))
        for j in range(n):
            fill(slopes[j], 0.0)
    algebra.copy(row[:n], z)
    output, count = infer(rules, z), 1
    for j in range(n):
        if rules.roles[j] != IGNORED and row[j] == row[j]:
            step = draft.relevance.gaps[j] if draft.relevance.gaps[j] else STEP
            step = -step if row[j] > 0.0 else step
            z[j] = row[j] + step
            slope = (infer(rules, z) - output) / step
            z[j], count = row[j], count + 1
            slopes[j, 0] += 1.0
            slopes[j, 1] += slope
            slopes[j, 2] += slope * slope
    for j in range(n if (draft.at + 1) % each == 0 else 0):
        taken = max(slopes[j, 0], 1.0)
        variances[j] += max(slopes[j, 2] / taken - (slopes[j, 1] / taken) ** 2, 0.0)
    done = draft.at + 1 >= each * outputs
    if done:
        _conclude(draft.relevance, n)
    return done, count * INFER * n_consequents(rules)


@kernel
def _gap(table: Matrix, column: int) -> float:
    """The distance between a column's two values, or else 0. They lie on either side of 0."""
    low = high = 0.0
    for t in range(len(table)):
        value = table[t, column]
        if (value < 0.0 and low and value != low) or (value > 0.0 and high and value != high):
            return 0.0
        low, high = value if value < 0.0 else low, value if value > 0.0 else high
    return high - low


@kernel
def _conclude(relevance: Struct, n: int) -> None:
    most = 0.0
    for j in range(n):
        most = max(most, math.sqrt(relevance.variances[j]))
    for j in range(n if most > 1e-4 else 0):  # below that, the slopes differ by rounding
        share = math.sqrt(relevance.variances[j]) / most
        relevance.of[j] = min(share / FULL, 1.0) if share >= SLIGHT else 0.0
