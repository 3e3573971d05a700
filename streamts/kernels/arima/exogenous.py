"""Features for an ARIMA core whose learner is curved: centred, or differenced like the target.

`adjust` has taken out what each flag does by itself. The learner finds curves and joint effects.
"""

from __future__ import annotations

import functools

from streamts.kernels import ring
from streamts.kernels.adjust import terms
from streamts.kernels.adjust.terms import TERMS, VALUE, WILD
from streamts.kernels.arima import history as hist
from streamts.kernels.running import fill
from streamts.kernels.runtime import verbs
from streamts.kernels.runtime.compiler import kernel, kernel_with, only_with
from streamts.kernels.runtime.layout import Array, Index, Layout, Struct, Vector, scratch


def layout(n_features: int, depth: int) -> Layout:
    """`depth` is how many past values differencing needs."""
    if not n_features:
        return Layout("no_exogenous", values=scratch(0))
    return Layout(
        "exogenous",
        newest=Index(max(depth, 1)),
        usual=terms.layout(n_features),
        terms=Array(TERMS * n_features),
        past=Array(n_features, depth),
        ahead=scratch(TERMS * n_features),
        future=scratch(n_features, depth),
        values=scratch(n_features),  # those last read, as believed, or their stand-ins
    )


# A core with no features compiles a rule that does nothing in place of each below.
_IF_ANY = functools.partial(only_with, "features", "exogenous")


@_IF_ANY(kernel(lambda core, x, step: 0.0))
@kernel_with()
def prepare(core: Struct, x: Vector, step: int) -> float:
    """Write the features' part of `core.row` for each step in turn. Return their effect's size."""
    features, usual, future = core.features, core.features.usual, core.features.future
    first, depth = len(core.row) - len(x), core.history.needed
    newest, size = (features.newest - step) % max(depth, 1), 0.0
    for k in range(len(x)):
        if step == 0:
            features.ahead[TERMS * k + VALUE] = features.terms[TERMS * k + VALUE]
            for i in range(depth):
                future[k, i] = features.past[k, i]
        terms.advance(usual, k, terms.nearest(usual, k, x[k], 1.0), features.ahead)
        value = features.values[k] = usual.origins[k] + features.ahead[TERMS * k + VALUE]
        given = away = value - usual.means[k]
        if depth:
            given = hist.difference(core.history, future[k], newest, value)
            future[k, ring.advance(newest, depth)] = value
        core.row[first + k] = given
        size += abs(verbs.slope(core.learner, first + k)) * max(abs(given), abs(away))
    return size


@_IF_ANY(kernel(lambda core, x: None))
@kernel_with()
def remember(core: Struct, x: Vector) -> None:
    """Take in a step's features, once its row is learned."""
    features, usual, depth = core.features, core.features.usual, core.history.needed
    features.newest = ring.advance(features.newest, max(depth, 1))
    for k in range(len(x)):
        mean, known = usual.means[k], usual.counts[k]
        wild = terms.is_wild(usual, k, x[k], WILD)
        value = terms.nearest(usual, k, x[k], WILD) if wild else x[k]
        terms.observe(usual, k, value, features.terms)
        terms.advance(usual, k, value, features.terms)
        value = usual.origins[k] + features.terms[TERMS * k + VALUE]
        if not known:
            fill(features.past[k], value)
        if depth:
            features.past[k, features.newest] = value
        elif known:
            verbs.move_origin(core.learner, 1 + len(core.row) - len(x) + k, usual.means[k] - mean)


@_IF_ANY(kernel(lambda core: 0.0))
@kernel_with()
def passing_effect(core: Struct) -> float:
    """The effect of the inputs last read that is to be kept out of the lags.

    A jittery feature would echo through them, and hide the series' own dynamics. A smooth one
    often acts with a delay, and the lags should carry it on.
    """
    usual, total = core.features.usual, 0.0
    first = len(core.row) - len(usual.means)
    for k in range(len(usual.means)):
        share = min(2.0 * (1.0 - terms.persistence(usual, k)), 1.0)
        total += share * verbs.slope(core.learner, first + k) * core.row[first + k]
    return total
