"""A rule base over standardised inputs `z`: its output, and the gradient of that output.

    output = shared . (1, z) + sum over rules of strength * deviation . (1, z in the rule's frame)

Only the features that varied when the rules were placed are inputs. The shared model takes all `n`
of them. Premises and deviations take the `m` that the rules test.

All that is fitted lies in one vector, `weights`, whose prior mean is zero:

1. the shared linear model, `1 + n` values;
2. the deviations, `1 + m` rows with a value for each rule;
3. for each set that may move, how far its centre, width and shape have moved since it was placed.
   Sets that rules have in common come first, since the filter learns those too.

Arrays are filled from their start, so a state means the same after it has grown to take more
features.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from streamts.kernels.learners.anfis.families import FAMILIES, profile
from streamts.kernels.running import clip
from streamts.kernels.runtime.compiler import kernel, kernel_with
from streamts.kernels.runtime.layout import Array, Fixed, Index, Layout, Struct, Vector, scratch

FARTHEST = 1e30  # in standard deviations; squares of it are still finite
LEAST_NOISE = 1e-12
EXACT = 3e-3  # the share of the target's variance below which errors are misfit, not noise
MOST_STRETCH = 2.0  # of a width's logarithm
MOST_SHAPE = 0.95
FAINT = -40.0  # logarithm of a relative strength that counts as none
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
        z=scratch(n),
        per_set=scratch(n_sets),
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
def _moving_sets(rules: Struct, j: int, n_rules: int, own: bool) -> int:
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
        count += _moving_sets(rules, j, n_rules, False)
        count += _moving_sets(rules, j, n_rules, True) if own_sets else 0
    return min(n_consequents(rules) + count * rules.n_parameters, len(rules.weights))


@kernel
def standardise(rules: Struct, x: Vector, z: Vector) -> float:
    """Write the inputs to the start of `z`, which may be `x`. Return the share that is unknown."""
    j = unknown = 0
    for k in range(len(x)):
        if rules.scales[1 + k] > 0.0:
            z[j] = clip((x[k] - rules.means[1 + k]) / rules.scales[1 + k], -FARTHEST, FARTHEST)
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
            for s in range(min(_moving_sets(rules, j, n_rules, own), (len(weights) - at) // each)):
                weights[at + 1] = clip(weights[at + 1], -MOST_STRETCH, MOST_STRETCH)
                rules.centres[j, s] = rules.origins[j, s] + weights[at] * rules.spans[j, s]
                rules.sharpness[j, s] = math.exp(weights[at + 1]) / rules.spans[j, s]
                if each == 3:
                    weights[at + 2] = clip(weights[at + 2], -MOST_SHAPE, MOST_SHAPE)
                    rules.shapes[j, s] = weights[at + 2]
                at += each


@kernel_with()
def infer(rules: Struct, z: Vector) -> float:
    """The output. Writes each rule's `strengths`, `local` inputs and deviation in `outputs`.

    An unknown input drops out of the premises, and takes its mean in the consequents.
    """
    n, _, n_rules = sizes(rules)
    strengths, outputs, per_set = rules.strengths, rules.outputs, rules.per_set
    family, shared, slopes = rules.family, rules.weights[0], rules.weights[1 + n :]
    for r in range(n_rules):
        strengths[r], outputs[r] = 0.0, slopes[r]
    for j in range(n):
        known, local, n_sets = z[j] == z[j], rules.local[j], count_sets(rules, j, n_rules)
        value = z[j] if known else 0.0
        shared += rules.weights[1 + j] * value
        if rules.roles[j] == IGNORED:
            continue
        if known:
            centres, sharpness, shapes = rules.centres[j], rules.sharpness[j], rules.shapes[j]
            for s in range(n_sets):
                per_set[s] = profile(family, (value - centres[s]) * sharpness[s], shapes[s])[0]
            for r in range(n_rules):
                strengths[r] += per_set[set_of(rules, j, r)]
        value = clip(value, rules.box[j, 0], rules.box[j, 1])
        origins, spans, slopes = rules.origins[j], rules.spans[j], slopes[n_rules:]
        for s in range(n_sets):
            per_set[s] = (value - origins[s]) / spans[s]
        for r in range(n_rules):
            local[r] = per_set[set_of(rules, j, r)]
            outputs[r] += slopes[r] * local[r]

    strongest, total, deviation = -math.inf, 0.0, 0.0
    for r in range(n_rules):
        strongest = max(strongest, strengths[r])
    for r in range(n_rules):
        relative = strengths[r] - strongest
        strengths[r] = math.exp(relative) if relative > FAINT else 0.0
        total += strengths[r]
    for r in range(n_rules):
        strengths[r] /= total
        deviation += strengths[r] * outputs[r]
    return shared + deviation


@kernel
def output(rules: Struct) -> float:
    """The output for `rules.z`, in the target's unit."""
    return rules.means[0] + rules.scales[0] * infer(rules, rules.z)


@kernel_with()
def differentiate(rules: Struct, z: Vector, gradient: Vector) -> None:
    """After `infer`, fill `gradient`: by the consequents, and by as many premises as it holds."""
    n, _, n_rules = sizes(rules)
    strengths, outputs, pulls = rules.strengths, rules.outputs, rules.per_set
    gradient[0], deviation, at = 1.0, 0.0, 1 + n + n_rules
    for r in range(n_rules):
        gradient[1 + n + r] = strengths[r]
        deviation += strengths[r] * outputs[r]
    for j in range(n):
        gradient[1 + j] = z[j] if z[j] == z[j] else 0.0
        if rules.roles[j] != IGNORED:
            part, local = gradient[at:], rules.local[j]
            for r in range(n_rules):
                part[r] = strengths[r] * local[r]
            at += n_rules

    for own in (False, True):
        for j in range(n):
            room = (len(gradient) - at) // rules.n_parameters
            n_sets = min(_moving_sets(rules, j, n_rules, own), room) if room else 0
            # d output / d log degree = sum over the set's rules of strength * (own output - output)
            for s in range(n_sets):
                pulls[s] = 0.0
            for r in range(n_rules if n_sets and z[j] == z[j] else 0):
                pulls[set_of(rules, j, r)] += strengths[r] * (outputs[r] - deviation)
            for s in range(n_sets):
                u = (z[j] - rules.centres[j, s]) * rules.sharpness[j, s] if z[j] == z[j] else 0.0
                _, by_u, by_shape = profile(rules.family, u, rules.shapes[j, s])
                gradient[at] = -pulls[s] * by_u * rules.sharpness[j, s] * rules.spans[j, s]
                gradient[at + 1] = pulls[s] * by_u * u
                if rules.n_parameters == 3:
                    gradient[at + 2] = pulls[s] * by_shape
                at += rules.n_parameters
