"""How much the rules need each input: how much the fitted slope along it varies over the rows.

An input whose slope is the same everywhere, or nothing, is left to the shared linear model.
"""

from __future__ import annotations

import math

from streamts.kernels.learners.anfis import algebra
from streamts.kernels.learners.anfis.layers import infer
from streamts.kernels.learners.anfis.rules import IGNORED, n_consequents
from streamts.kernels.learners.anfis.solver import INFER
from streamts.kernels.learners.anfis.survey import INPUTS
from streamts.kernels.running import fill
from streamts.kernels.runtime.compiler import kernel, rare_kernel
from streamts.kernels.runtime.layout import Array, Layout, Matrix, Struct

PROBES = 128  # rows at which the slopes are taken
STEP = 0.5  # in standard deviations
SLIGHT, FULL = 0.1, 0.75  # shares of the largest spread at which an input counts at all, and fully
GOLDEN = 0.5 * (math.sqrt(5.0) - 1.0)  # its multiples spread evenly, and follow no period


def layout(n: int) -> Layout:
    return Layout(
        "relevance",
        of=Array(n),  # each input: 1 for the most relevant, 0 for one that is ignored
        slopes=Array(n, 3),  # their count, sum and sum of squares
    )


@rare_kernel
def probe(draft: Struct, table: Matrix) -> tuple[bool, int]:
    """Take the slopes at one row."""
    rules, slopes, z = draft.rules, draft.relevance.slopes, draft.rules.z
    n, row = rules.n_inputs, table[int(draft.at * GOLDEN % 1.0 * len(table)), INPUTS:]
    for j in range(n if draft.at == 0 else 0):
        fill(slopes[j], 0.0)
    algebra.copy(row[:n], z)
    output, count = infer(rules, z), 1
    for j in range(n):
        if rules.roles[j] != IGNORED and row[j] == row[j]:
            step = -STEP if row[j] > 0.0 else STEP
            z[j] = row[j] + step
            slope = (infer(rules, z) - output) / step
            z[j], count = row[j], count + 1
            slopes[j, 0] += 1.0
            slopes[j, 1] += slope
            slopes[j, 2] += slope * slope
    done = draft.at + 1 >= min(PROBES, len(table))
    if done:
        _conclude(draft.relevance, n)
    return done, count * INFER * n_consequents(rules)


@kernel
def _conclude(relevance: Struct, n: int) -> None:
    slopes, most = relevance.slopes, 0.0
    for j in range(n):
        count = max(slopes[j, 0], 1.0)
        slopes[j, 0] = math.sqrt(max(slopes[j, 2] / count - (slopes[j, 1] / count) ** 2, 0.0))
        most = max(most, slopes[j, 0])
    for j in range(n if most > 1e-4 else 0):  # below that, the slopes differ by rounding
        share = slopes[j, 0] / most
        relevance.of[j] = min(share / FULL, 1.0) if share >= SLIGHT else 0.0
