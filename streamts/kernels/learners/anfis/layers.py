"""The five layers of ANFIS (Jang, 1993), and the gradient of their output.

For inputs z[j] and rules r:

    1. fuzzify      mu[j, r] = profile((z[j] - centre[j, r]) / width[j, r])
    2. fire         w[r]     = product over j of mu[j, r]
    3. normalise    wbar[r]  = w[r] / sum of w
    4. consequents  f[r]     = shared . (1, z) + deviation[r] . (1, local[:, r])
    5. aggregate    output   = sum over r of wbar[r] * f[r]

- `mu` is the degree to which an input belongs to the set that the rule tests. An unknown input has
  a degree of 1 in every set, and takes its mean in the consequents.
- `w` is the rule's firing strength. Both are kept as logarithms, which cannot underflow.
- `f` is the rule's linear model. Jang gives each rule its own. Here it is a model that all rules
  share plus the rule's deviation, so that a rule with few rows falls back on the shared one.
- `local` is the input measured from where the rule was placed, in that set's widths.
"""

from __future__ import annotations

import math

from streamts.kernels.learners.anfis.families import profile
from streamts.kernels.learners.anfis.rules import IGNORED, count_sets, moving_sets, set_of, sizes
from streamts.kernels.running import clip
from streamts.kernels.runtime.compiler import kernel, kernel_with
from streamts.kernels.runtime.layout import Struct, Vector

FAINT = -40.0  # logarithm of a relative strength that counts as none


@kernel_with()
def infer(rules: Struct, z: Vector) -> float:
    """The standardised output. Overwrites the scratch fields that each layer names."""
    n_rules = sizes(rules)[2]
    fuzzify(rules, z, n_rules)
    fire(rules, z, n_rules)
    normalise(rules, n_rules)
    shared = consequents(rules, z, n_rules)
    return aggregate(rules, shared, n_rules)


@kernel
def output(rules: Struct) -> float:
    """The output for `rules.z`, in the target's unit."""
    return rules.means[0] + rules.scales[0] * infer(rules, rules.z)


@kernel
def _is_tested(rules: Struct, z: Vector, j: int) -> bool:
    return rules.roles[j] != IGNORED and z[j] == z[j]


@kernel
def fuzzify(rules: Struct, z: Vector, n_rules: int) -> None:
    """Layer 1: write log mu to `degrees`, for each set of each input."""
    family = rules.family
    for j in range(rules.n_inputs):
        if _is_tested(rules, z, j):
            centres, sharpness, shapes = rules.centres[j], rules.sharpness[j], rules.shapes[j]
            value, degrees = z[j], rules.degrees[j]
            for s in range(count_sets(rules, j, n_rules)):
                degrees[s] = profile(family, (value - centres[s]) * sharpness[s], shapes[s])[0]


@kernel
def fire(rules: Struct, z: Vector, n_rules: int) -> None:
    """Layer 2: write log w to `strengths`."""
    strengths = rules.strengths
    for r in range(n_rules):
        strengths[r] = 0.0
    for j in range(rules.n_inputs):
        if _is_tested(rules, z, j):
            degrees = rules.degrees[j]
            for r in range(n_rules):
                strengths[r] += degrees[set_of(rules, j, r)]


@kernel
def normalise(rules: Struct, n_rules: int) -> None:
    """Layer 3: turn `strengths` into wbar."""
    strengths, strongest, total = rules.strengths, -math.inf, 0.0
    for r in range(n_rules):
        strongest = max(strongest, strengths[r])
    for r in range(n_rules):
        relative = strengths[r] - strongest
        strengths[r] = math.exp(relative) if relative > FAINT else 0.0
        total += strengths[r]
    for r in range(n_rules):
        strengths[r] /= total


@kernel
def consequents(rules: Struct, z: Vector, n_rules: int) -> float:
    """Layer 4: return the shared part of f. Write `local`, and the deviations to `outputs`."""
    outputs, per_set = rules.outputs, rules.per_set
    shared, slopes = rules.weights[0], rules.weights[1 + rules.n_inputs :]
    for r in range(n_rules):
        outputs[r] = slopes[r]
    for j in range(rules.n_inputs):
        value = z[j] if z[j] == z[j] else 0.0
        shared += rules.weights[1 + j] * value
        if rules.roles[j] == IGNORED:
            continue
        value, local = clip(value, rules.box[j, 0], rules.box[j, 1]), rules.local[j]
        origins, spans, slopes = rules.origins[j], rules.spans[j], slopes[n_rules:]
        for s in range(count_sets(rules, j, n_rules)):
            per_set[s] = (value - origins[s]) / spans[s]
        for r in range(n_rules):
            local[r] = per_set[set_of(rules, j, r)]
            outputs[r] += slopes[r] * local[r]
    return shared


@kernel
def aggregate(rules: Struct, shared: float, n_rules: int) -> float:
    """Layer 5: the output. The strengths add up to 1, so the shared part is added once."""
    strengths, outputs, deviation = rules.strengths, rules.outputs, 0.0
    for r in range(n_rules):
        deviation += strengths[r] * outputs[r]
    return shared + deviation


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
            n_sets = min(moving_sets(rules, j, n_rules, own), room) if room else 0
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
