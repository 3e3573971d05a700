"""A rule base over standardised inputs `z`: its fields and their sizes. `layers` runs it.

Only the features that varied when the rules were placed are inputs. The shared model takes all `n`
of them. Premises and deviations take the `m` that the rules test.

All that is fitted lies in one vector, `weights`, whose prior mean is zero:

1. the shared linear model, `1 + n` values;
2. the deviations, `1 + m` rows with a value for each rule;
3. for each set that may move, how far its centre, width and shape have moved since it was placed.
   Sets that rules have in common come first, since the filter learns those too.

A classifier has parts 1 and 2 for each class, end to end in `heads`. `weights` then holds a copy of
the class that `show` has chosen.

Arrays are filled from their start, so a state means the same after it has grown to take more
features.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from streamts.kernels.learners.anfis.families import FAMILIES
from streamts.kernels.running import clip
from streamts.kernels.runtime.compiler import kernel, kernel_with
from streamts.kernels.runtime.layout import Array, Fixed, Index, Layout, Struct, Vector, scratch

FARTHEST = 1e30  # in standard deviations; squares of it are still finite
LEAST_NOISE = 1e-12
EXACT = 3e-3  # the share of the target's variance below which errors are misfit, not noise
MOST_STRETCH = 2.0  # of a width's logarithm
MOST_SHAPE = 0.95
TESTED, IGNORED, NAMED = 0.0, 1.0, 2.0  # an input's role; a named one has the user's sets


class Design(NamedTuple):
    """What a user chooses about a rule base."""

    family: str
    n_mfs: int  # sets for each input of a grid; 0 for rules that have their own sets
    limits: tuple[int, ...]  # the most rules for 0, 1, 2, ... inputs, up to the number of features
    overlap: float
    margin: float
    named: tuple[int, ...] = ()  # how many sets the user has named, for each input that has any
    named_move: bool = False
    classes: int = 0  # the most that a classifier takes

    def capacity(self, own_sets: bool) -> int:
        """The most weights that any number of inputs can need, with or without rules' own sets."""
        each, named = FAMILIES[self.family].n_parameters, sum(self.named) * self.named_move
        return max(
            (1 + n) * (1 + rules) + (n * (self.n_mfs or rules * own_sets) + named) * each
            for n, rules in enumerate(self.limits)
        )


def layout(design: Design) -> Layout:
    n, n_rules = len(design.limits) - 1, max(design.limits)
    n_sets = max((design.n_mfs or n_rules, *design.named))
    choices = np.tile(np.arange(n_rules), (n, 1))
    if design.n_mfs:  # a rule's number, written in base n_mfs, lists its sets
        choices = choices // design.n_mfs ** np.arange(n)[:, None] % design.n_mfs
    return Layout(
        "rules",
        family=Fixed(list(FAMILIES).index(design.family)),
        n_parameters=Fixed(FAMILIES[design.family].n_parameters),
        n_mfs=Fixed(design.n_mfs),
        overlap=Fixed(design.overlap),
        margin=Fixed(design.margin),
        named_move=Fixed(int(design.named_move)),
        limits=Fixed(design.limits),
        choices=Fixed(choices),
        n_inputs=Index(n + 1),
        n_rules=Index(n_rules + 1),
        n_classes=Index(design.classes + 1),
        shown=int,
        n_rows=int,  # that the rules were placed on
        noise=float,  # the variance of the standardised target about the model
        ridge=float,  # the noise over the prior variance of a deviation
        means=Array(1 + n),  # the target's, then each feature's
        scales=Array(1 + n),  # zero for a feature that is not an input
        fences=Array(1 + n, 2),  # beyond which a value may be a glitch
        box=Array(n, 2),  # beyond which only the shared model extrapolates
        roles=Array(n),
        counts=Array(n),  # where not zero, an input has this many sets, and `picks` for `choices`
        picks=Array(n, n_rules if design.named else 0),
        origins=Array(n, n_sets),  # each set's centre and width when it was placed
        spans=Array(n, n_sets),
        centres=Array(n, n_sets),
        sharpness=Array(n, n_sets),  # one over the width
        shapes=Array(n, n_sets),
        weights=Array(design.capacity(own_sets=True)),
        heads=Array(design.classes * design.capacity(own_sets=False)),
        z=scratch(n),
        per_set=scratch(n_sets),
        degrees=scratch(n, n_sets),
        local=scratch(n, n_rules),
        strengths=scratch(n_rules),
        outputs=scratch(n_rules),
    )


# A state may come from a file, so each size is held within what the arrays have room for.


@kernel
def most_rules(rules: Struct, m: int) -> int:
    """The weights that ignored inputs leave free go to more rules."""
    n = rules.n_inputs
    return min(rules.limits[m], (1 + n) * rules.limits[n] // (1 + m))


@kernel_with()
def sizes(rules: Struct) -> tuple[int, int, int]:
    """The numbers of inputs, of inputs that the rules test, and of rules."""
    m = 0
    for j in range(rules.n_inputs):
        m += rules.roles[j] != IGNORED
    return rules.n_inputs, m, min(rules.n_rules, most_rules(rules, m))


@kernel
def _has_picks(rules: Struct, j: int) -> bool:
    return rules.picks.size > 0 and rules.counts[j] >= 1.0


@kernel
def count_sets(rules: Struct, j: int, n_rules: int) -> int:
    if _has_picks(rules, j):
        return int(min(rules.counts[j], len(rules.per_set)))
    return rules.n_mfs if rules.n_mfs else n_rules


@kernel
def set_of(rules: Struct, j: int, r: int) -> np.uint64:
    """Which of input `j`'s sets rule `r` tests."""
    if _has_picks(rules, j):
        return np.uint64(min(np.uint64(rules.picks[j, r]), np.uint64(len(rules.per_set) - 1)))
    return np.uint64(rules.choices[j, r])


@kernel_with()
def moving_sets(rules: Struct, j: int, n_rules: int, own: bool) -> int:
    """How many of input `j`'s sets may move: of the rules' `own`, or else of the common ones."""
    role = rules.roles[j]
    if role == IGNORED or (role == NAMED and not rules.named_move):
        return 0
    return count_sets(rules, j, n_rules) if own == (role != NAMED and not rules.n_mfs) else 0


@kernel
def n_consequents(rules: Struct) -> int:
    n, m, n_rules = sizes(rules)
    return 1 + n + (1 + m) * n_rules


@kernel_with()
def n_weights(rules: Struct, own_sets: bool) -> int:
    """The number of all weights. Without `own_sets`, those that the filter learns."""
    n, _, n_rules = sizes(rules)
    count = 0
    for j in range(n):
        count += moving_sets(rules, j, n_rules, False)
        count += moving_sets(rules, j, n_rules, True) if own_sets else 0
    return min(n_consequents(rules) + count * rules.n_parameters, len(rules.weights))


@kernel
def n_outputs(rules: Struct) -> int:
    return max(rules.n_classes, 1)


@kernel_with()
def show(rules: Struct, c: int) -> None:
    """Let the layers compute output `c`."""
    n, rules.shown = n_consequents(rules), c
    head = rules.heads[c * n : (c + 1) * n]
    for i in range(len(head)):
        rules.weights[i] = head[i]


@kernel
def standard_target(rules: Struct, target: float, c: int) -> float:
    """What output `c` should be for a table's `target`, which is standardised or else a class."""
    return (target == c) / rules.scales[0] if rules.n_classes else target


@kernel
def standardise(rules: Struct, x: Vector, z: Vector) -> float:
    """Write the inputs to the start of `z`, which may be `x`. Return the share that is unknown."""
    j = unknown = 0
    for k in range(len(x)):
        if rules.scales[1 + k] > 0.0:
            value, low, high = x[k], rules.fences[1 + k, 0], rules.fences[1 + k, 1]
            if rules.n_classes and low < high:
                value = clip(value, low, high)
            z[j] = clip((value - rules.means[1 + k]) / rules.scales[1 + k], -FARTHEST, FARTHEST)
            if rules.n_classes and rules.n_rules:  # a score has no trend to follow
                z[j] = clip(z[j], rules.box[j, 0], rules.box[j, 1])
            unknown += z[j] != z[j]
            j += 1
    return unknown / max(j, 1)


@kernel_with()
def move_sets(rules: Struct) -> None:
    """Bring the sets into line with `weights`, after holding those within their limits."""
    n, _, n_rules = sizes(rules)
    weights, at, each = rules.weights, n_consequents(rules), rules.n_parameters
    for own in (False, True):
        for j in range(n):
            for s in range(min(moving_sets(rules, j, n_rules, own), (len(weights) - at) // each)):
                weights[at + 1] = clip(weights[at + 1], -MOST_STRETCH, MOST_STRETCH)
                rules.centres[j, s] = rules.origins[j, s] + weights[at] * rules.spans[j, s]
                rules.sharpness[j, s] = math.exp(weights[at + 1]) / rules.spans[j, s]
                if each == 3:
                    weights[at + 2] = clip(weights[at + 2], -MOST_SHAPE, MOST_SHAPE)
                    rules.shapes[j, s] = weights[at + 2]
                at += each
