"""The forecasts of an ARIMA member, which is linear and has no features.

They are those of `verbs.project` up to rounding, but are summed lag by lag, which takes less time
than a row of lags for each step.
"""

from __future__ import annotations

import numpy as np

from streamts.kernels import ring
from streamts.kernels.arima import history as hist
from streamts.kernels.arima import stability
from streamts.kernels.running import fill
from streamts.kernels.runtime.compiler import kernel, kernel_with
from streamts.kernels.runtime.layout import Ints, Struct, Vector


@kernel
def _add_past(
    past: Struct, seen: int, centre: float, lags: Ints, weights: Vector, out: Vector
) -> None:
    """Add what the `seen` values of a ring, less `centre`, bring to each step ahead."""
    values, newest = past.values, past.newest
    for i in range(len(lags)):
        lag, weight = lags[i], weights[i]
        for step in range(max(lag - seen, 0), min(lag, len(out))):
            value = values[ring.slot(newest, len(values), lag - step)]
            out[np.uint64(step)] += weight * (value - centre)


@kernel_with("optsize")
def of_arima(core: Struct, excess: float, out: Vector) -> None:
    history, weights, centre = core.history, core.learner.weights, core.centre
    lags, errors, seen = history.ar_lags, history.errors, history.count - history.needed
    if seen < 0:
        fill(out, hist.last_level(history))
        return
    fill(out, weights[len(weights) - 1] * core.mean_step if core.constant else 0.0)
    stability.damp(core, excess)
    damped = core.damping
    for i in range(len(lags)):
        damped[i] *= weights[i]
    _add_past(history.changes, seen, centre, lags, damped, out)
    _add_past(errors, len(errors.values), 0.0, history.ma_lags, weights[len(lags) :], out)
    for step in range(len(out)):  # each change is now whole, and passes on to later ones
        change = out[step]
        for i in range(len(lags)):
            if step + lags[i] >= len(out):  # lags ascend
                break
            out[np.uint64(step + lags[i])] += damped[i] * change
        out[step] = centre + change
    hist.integrate(history, out)
