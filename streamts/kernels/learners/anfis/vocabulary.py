"""The fuzzy sets that a user has named, in the features' own units."""

from __future__ import annotations

from streamts.kernels.learners.anfis.rules import NAMED, count_sets
from streamts.kernels.runtime.compiler import rare_kernel
from streamts.kernels.runtime.layout import Array, Layout, Struct


def layout(n_features: int, most: int) -> Layout:
    """A feature's sets end at the first whose width is zero."""
    return Layout("vocabulary", centres=Array(n_features, most), widths=Array(n_features, most))


@rare_kernel
def lend(vocabulary: Struct, rules: Struct, k: int, j: int) -> int:
    """Place feature `k`'s named sets on input `j`. Return how many there are."""
    count, mean, scale = 0, rules.means[1 + k], rules.scales[1 + k]
    while count < vocabulary.widths.shape[1] and vocabulary.widths[k, count] != 0.0:
        rules.origins[j, count] = (vocabulary.centres[k, count] - mean) / scale
        rules.spans[j, count] = vocabulary.widths[k, count] / scale
        count += 1
    return count


@rare_kernel
def take_back(vocabulary: Struct, rules: Struct) -> None:
    """Keep what the named sets have learned, for the next rules to start from."""
    j = 0
    for k in range(len(vocabulary.widths) if rules.named_move and rules.n_rules else 0):
        mean, scale = rules.means[1 + k], rules.scales[1 + k]
        if scale > 0.0:
            count = count_sets(rules, j, 0) if rules.roles[j] == NAMED else 0
            for s in range(min(count, vocabulary.widths.shape[1])):
                vocabulary.centres[k, s] = mean + scale * rules.centres[j, s]
                vocabulary.widths[k, s] = scale / rules.sharpness[j, s]
            j += 1
