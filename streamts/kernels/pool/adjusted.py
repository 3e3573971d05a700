"""A core that takes the features' effect out of a series, and forecasts the rest with another.

The inner core never sees a feature, so it can score its own forecasts without knowing their
future values. The effect is linear in each feature and in its excess over its mean, which lets
demand rise with both heat and cold. An ARIMA core with no lags estimates it, by regressing the
change in the series since a season ago on the same change in those terms.
"""

from __future__ import annotations

from streamts.kernels import ring
from streamts.kernels.arima import exogenous
from streamts.kernels.runtime import verbs
from streamts.kernels.runtime.compiler import kernel, rare_kernel
from streamts.kernels.runtime.layout import Layout, Matrix, Struct, Vector, scratch

FRESH = 0.05  # share of a feature's variance that, if new each season, makes it count for half
CAUTION = 20.0  # the same, in rows' worth of new variance
TINY = 1e-280
TERMS = 2  # for each feature


def layout(estimator: Layout, inner: Layout, n_features: int) -> Layout:
    return Layout(
        "adjusted",
        started=int,  # whether any feature has had a value
        estimator=estimator,
        inner=inner,
        terms=scratch(TERMS * n_features),
        expected=scratch(3),  # the inner core's forecast; the estimator's forecast and doubt
    )


@rare_kernel
def _expand(core: Struct, x: Vector) -> None:
    features, terms = core.estimator.features, core.terms
    for k in range(len(x)):
        excess = (
            x[k] - features.moments.means[2 * k] if features.moments.counts[2 * k] else 0.0 * x[k]
        )
        terms[2 * k], terms[2 * k + 1] = x[k], 0.0 if excess < 0.0 else excess


@kernel
def _move_knots(core: Struct) -> None:
    """Measure last season's excess from today's mean, or the mean's drift would pass for change."""
    features = core.estimator.features
    past, means = features.past, features.moments.means
    oldest = ring.advance(features.newest, past.shape[1])
    for j in range(0, len(past), TERMS):
        past[j + 1, oldest] = max(past[j, oldest] - means[j], 0.0)


@rare_kernel
def _effect(core: Struct) -> float:
    """The effect of the terms that the estimator last read, or stood in for."""
    estimator, total = core.estimator, 0.0
    features, stats = estimator.features, estimator.features.moments
    for j in range(len(core.terms)):
        slope = verbs.slope(estimator.learner, j)
        plain = j - j % TERMS
        fresh = features.input_squares[plain]
        if not (fresh and slope):
            continue
        # A feature that nearly repeats each season has slopes that are mostly noise, and the
        # inner core follows its effect anyway. Fade it out, unless it dwarfs the noise.
        signal = slope * slope * min(fresh, features.input_squares[j])
        noise = estimator.error_square / (signal + estimator.error_square + TINY)
        odds = max(FRESH, CAUTION / stats.counts[plain]) * stats.variances[plain] / fresh
        slope /= 1.0 + (odds * noise * noise) ** 2
        total += slope * (features.values[j] - stats.means[j])
    return total


@verbs.expect.register("adjusted")
@rare_kernel
def expect(core: Struct, x: Vector) -> tuple[float, float]:
    expected = core.expected
    expected[0] = verbs.expect(core.inner, x[:0])[0]
    for k in range(len(x)):
        core.started |= x[k] == x[k]
    if not core.started:
        return expected[0], 0.0
    _expand(core, x)
    _move_knots(core)
    expected[1], expected[2] = verbs.expect(core.estimator, core.terms)
    return expected[0] + _effect(core), expected[2]


@verbs.absorb.register("adjusted")
@rare_kernel
def absorb(core: Struct, y: float, x: Vector, expected: float, doubt: float, real: bool) -> None:
    if core.started:
        verbs.absorb(core.estimator, y, core.terms, core.expected[1], core.expected[2], real)
        y = y - _effect(core) if real else core.expected[0]
    verbs.absorb(core.inner, y, x[:0], core.expected[0], 0.0, real)


@verbs.shift.register("adjusted")
@rare_kernel
def shift(core: Struct, amount: float) -> None:
    verbs.shift(core.inner, amount)
    core.expected[0] += amount
    if core.started:
        verbs.shift(core.estimator, amount)
        core.expected[1] += amount


@verbs.project.register("adjusted")
@rare_kernel
def project(core: Struct, xs: Matrix, out: Vector) -> float:
    verbs.project(core.inner, xs, out)
    unusual = 0.0
    if core.started:
        for step in range(len(out)):
            _expand(core, xs[step])
            unusual = max(unusual, exogenous.prepare_ahead(core.estimator, core.terms, step))
            out[step] += _effect(core)
    return unusual
