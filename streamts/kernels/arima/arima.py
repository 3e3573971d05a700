"""The ARIMA core: a learner predicts the differenced series from its lags, errors and features.

With B the step back, m the season and f the learner, the change at each step is

    w[t] = (1 - B)^d (1 - B^m)^sd y[t]

and its forecast is

    c + f(w[t-i] - c for each AR lag i,  e[t-j] for each MA lag j,  a constant,  features)

Those arguments are the learner's row, in that order. A linear f is a weighted sum of them. The
centre c is the mean of y with no differences, the drift with one, and zero with more. Only a model
with no differences may have the constant. e[t] is what is left of the error once f has learned it.

Further ahead, forecasts stand in for w and zeros for e. Undoing the differences then gives y.
"""

from __future__ import annotations

import math

from streamts.kernels import ring
from streamts.kernels.arima import exogenous, stability
from streamts.kernels.arima import history as hist
from streamts.kernels.robust.runs import FAR, REAL
from streamts.kernels.running import FAST, ROUNDING, mean_square, rate_after
from streamts.kernels.runtime import verbs
from streamts.kernels.runtime.compiler import generic, kernel, rare_kernel
from streamts.kernels.runtime.layout import Fixed, Layout, Matrix, Struct, Vector, scratch

CENTRE_RATE = 0.0005
SCALE_RATE = 0.002
SIGNIFICANT = 9.0  # squared t statistic at which half of the mean step counts as drift


def layout(history: Layout, learner: Layout, order: int, constant: bool, n_features: int) -> Layout:
    """`order` is the number of differences, plain and seasonal together."""
    fields = history.declared
    lags = [*fields["ar_lags"].value, *fields["ma_lags"].value]
    return Layout(
        "arima",
        order=Fixed(order),
        constant=Fixed(int(constant)),
        count=int,  # changes learned from
        mean=float,
        centre=float,
        change_square=float,
        mean_step=float,
        zeros=float,  # their share of the values
        error_square=float,
        storm=float,  # the mean square of the last few errors, which a lone jump moves little
        history=history,
        learner=learner,
        features=exogenous.layout(n_features, fields["needed"].value),
        damping=scratch(len(fields["ar_lags"].value)),
        row=scratch(len(lags) + constant + n_features),
    )


@kernel
def _predict(core: Struct, x: Vector) -> float:
    """The next change, once the features' part of the row is written."""
    hist.look_up(core.history, x, 0, core.centre, core.row)
    return _change(core, False)


@kernel
def _change(core: Struct, curved: bool) -> float:
    history, row = core.history, core.row
    if core.constant:  # in the target's unit, so that its weight has none
        row[len(history.ar_lags) + len(history.ma_lags)] = core.mean_step
    change = core.centre + verbs.predict(core.learner, row)
    return change + verbs.bend(core.learner, row) if curved else change


@verbs.expect.register("arima")
def expect(core: Struct, x: Vector) -> float:
    history = core.history
    exogenous.prepare(core, x, 0)
    if history.count < history.needed:
        return hist.last_level(history)
    return hist.undifference(history, _predict(core, x), x, 0)


@verbs.absorb.register("arima")
def absorb(core: Struct, y: float, x: Vector, expected: float, real: bool) -> None:
    history = core.history
    error = y - expected if real and abs(y - expected) > ROUNDING * abs(y) else 0.0
    change = hist.difference(history, history.levels.values, history.levels.newest, y)
    residual = 0.0
    if real and history.count >= history.needed:
        if history.count == 0:
            core.count, core.mean, core.centre = 1, y, y
        else:
            target = change - core.centre
            review(core.learner, core, change)
            residual = verbs.update(
                core.learner, core.row, target, target - error, _hidden_noise(core)
            )
            centre = core.centre
            _track(core, change, abs(y - hist.last_level(history)), error)
            for column in range(1 + len(history.ar_lags)):
                verbs.move_origin(core.learner, column, core.centre - centre)
    change -= exogenous.passing_effect(core)
    exogenous.remember(core, x)
    hist.record(history, y, change, residual)


@kernel
def _hidden_noise(core: Struct) -> float:
    """The variance that the learner's own average misses, through zeros or a sudden rise.

    Without it, each rare sale would be an outlier, and a storm's first rows would be overfitted.
    """
    step = core.mean_step / (1.0 - core.zeros) if core.zeros < 1.0 else 0.0
    return max(core.zeros * step * step, core.storm - FAR * core.error_square)


@kernel
def _track(core: Struct, change: float, step: float, error: float) -> None:
    """Follow the centre and the scales."""
    core.count += 1
    storm = core.storm if core.storm > ROUNDING * error * error else 0.0  # or it is no scale
    core.storm = mean_square(storm, error * error, 1.0 / REAL)
    core.error_square = mean_square(core.error_square, error * error, rate_after(core.count, FAST))
    rate = rate_after(core.count, CENTRE_RATE)
    deviation = change - core.mean
    core.mean += rate * deviation
    core.change_square += rate * (change * change - core.change_square) if core.order else 0.0
    if core.order == 0:
        core.centre = core.mean
        rate = rate_after(core.count - 1, SCALE_RATE)
        core.mean_step += rate * (step - core.mean_step)
        core.zeros += rate * ((change == 0.0) - core.zeros)
    elif core.order == 1:
        # Drift is the mean step, shrunk toward zero by how little it stands out from chance.
        signal = core.mean * core.mean
        chance = SIGNIFICANT * rate * max(core.change_square - signal, 0.0)
        odds = chance / signal if signal > 0.0 else math.inf
        core.centre = core.mean / (1.0 + odds * odds)


@verbs.shift.register("arima")
@rare_kernel
def shift(core: Struct, old: float, new: float, factor: float) -> None:
    history = core.history
    ring.remap(history.levels.values, old, new, factor)
    if core.order:  # differences have no level
        old = new = 0.0
    ring.remap(history.changes.values, old, new, factor)
    ring.remap(history.errors.values, 0.0, 0.0, factor)
    core.mean, core.centre = new + factor * (core.mean - old), new + factor * (core.centre - old)
    core.mean_step *= factor
    core.change_square = core.change_square * factor * factor


@verbs.restore.register("arima")
@rare_kernel
def restore(core: Struct, period: int, lag: int, amount: float) -> None:
    history = core.history
    ring.add_periodic(history.levels, period, lag, amount)
    ring.add_periodic(history.changes, period, lag, amount)
    for i in range(len(history.diff_lags)):
        later = lag - history.diff_lags[i]
        ring.add_periodic(history.changes, period, later, history.diff_coeffs[i] * amount)


@verbs.project.register("arima")
def project(core: Struct, xs: Matrix, out: Vector) -> float:
    return project_with(core.learner, core, xs, out)


@kernel
def follow(core: Struct, xs: Matrix, out: Vector, curved: bool) -> float:
    """Project with the learner's bend, or without."""
    history = core.history
    if history.count < history.needed:
        for step in range(len(out)):
            out[step] = hist.last_level(history)
        return 0.0
    unusual = 0.0
    stability.damp(core, stability.excess(core))
    for step in range(len(out)):
        hist.look_up(history, out, step, core.centre, core.row)
        for i in range(len(core.damping)):
            core.row[i] *= core.damping[i]
        if len(core.features.values):
            unusual = max(unusual, exogenous.prepare(core, xs[step], step))
            out[step] = _change(core, curved) - exogenous.passing_effect(core)
        else:
            out[step] = _change(core, curved)
    for step in range(len(out) if len(core.features.values) else 0):
        exogenous.prepare(core, xs[step], step)
        out[step] += exogenous.passing_effect(core)
    hist.integrate(history, out)
    return unusual


# A linear learner's forecast is taken as it comes. `hedging` has the rules for a curved one.


@generic
def review(learner: Struct, core: Struct, change: float) -> None:
    """Judge earlier forecasts by `change`, which `learner` is about to learn."""


@generic
def project_with(learner: Struct, core: Struct, xs: Matrix, out: Vector) -> float:
    raise NotImplementedError


@review.register("rls")
def _review_linear(learner: Struct, core: Struct, change: float) -> None:
    pass


@project_with.register("rls")
def _project_linear(learner: Struct, core: Struct, xs: Matrix, out: Vector) -> float:
    return follow(core, xs, out, False)
