"""The forecast from every origin of a series."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamts.base import wrapped
from streamts.base.checks import check_horizon, check_numbers
from streamts.base.compiled import spans
from streamts.base.features import rows_as_dicts
from streamts.base.forecaster import Forecaster
from streamts.kernels import drivers
from streamts.kernels.intervals import drivers as quantile_drivers
from streamts.kernels.runtime.layout import Matrix, Vector
from streamts.time_series.quantiles import QuantileForecaster, columns

MAX_CELLS = 2**30  # 8 GiB of forecasts


class Forecasts(NamedTuple):
    """Each array has a row for each origin. NaN is a forecast or a bound that was not given."""

    points: Matrix
    made: NDArray[np.bool_]  # False where the model could not forecast yet
    bounds: dict[str, Matrix]  # by names such as lo_90 and hi_90


def backtest(model: Any, y: Any, horizon: int, X: Any = None) -> Matrix:
    """Learn `y` in order, and return an array whose row `t` is the forecast after learning `y[t]`.

    So `result[t, 0]` forecasts `y[t + 1]`. A streamts forecaster runs in one compiled loop. Any
    other forecaster or pipeline runs in Python, and its row is NaN while it cannot yet forecast.

    Parameters
    ----------
    model
        It goes on from what it has learned, and ends having learned all of `y`.
    y
        The values, with None or NaN for a missing step.
    horizon
        How many steps to forecast from each origin.
    X
        The features of each step: a data frame, a 2-D array or a list of dicts. It may run up to
        `horizon` rows past `y`. Beyond its end, features are unknown.

    Examples
    --------
    >>> from streamts import SeasonalNaive
    >>> backtest(SeasonalNaive(m=2), [1, 2, 3], horizon=2).tolist()
    [[1.0, 1.0], [1.0, 2.0], [2.0, 3.0]]
    """
    wrapped.check_forecaster("model", model)
    ys, horizon = check_numbers("y", y), check_horizon(horizon)
    if X is not None and not len(ys) <= len(X) <= len(ys) + horizon:
        raise ValueError(
            f"X has {len(X)} rows, but y has {len(ys)} values. Pass a row for each value, and up "
            f"to {horizon} more for the steps after the last."
        )
    if len(ys) * horizon > MAX_CELLS:
        raise ValueError(
            f"{len(ys):,} values at horizon {horizon:,} make more than {MAX_CELLS:,} forecasts. "
            "Backtest y in parts, or use evaluate, which keeps no forecasts."
        )
    return walk(model, ys, X, horizon).points


def walk(model: Any, ys: Vector, X: Any, horizon: int, intervals: bool = False) -> Forecasts:
    """Learn each of `ys`, and forecast after it. `X` has up to `horizon` more rows than `ys`."""
    compiled = isinstance(model, Forecaster) and model._adapter is None
    banded = isinstance(model, QuantileForecaster) and horizon <= model._reach
    if not compiled or (intervals and not banded):
        return _walk_in_python(model, ys, X, horizon, intervals)
    points, bounds = np.empty((len(ys), horizon)), {}
    if intervals:
        wanted = columns(model.levels)
        tables = np.empty((len(ys), horizon, len(wanted.shares)))
        bounds = {name: tables[..., i] for name, i in zip(wanted.names, wanted.places, strict=True)}
    with model._in_bulk():
        table = model._take_steps(X, len(ys))
        unknown = np.full((len(ys) + horizon - len(table), table.shape[1]), np.nan)
        table = np.concatenate([table, unknown])
        for span in spans(len(ys)):
            given = model._plan, model._state, ys[span], table[span.start :]
            if intervals:
                quantile_drivers.backtest(*given, wanted.shares, points[span], tables[span])
            else:
                drivers.backtest(*given, points[span])
    return Forecasts(points, np.ones(len(ys), bool), bounds)


def _walk_in_python(model: Any, ys: Vector, X: Any, horizon: int, intervals: bool) -> Forecasts:
    xs = [] if X is None else list(rows_as_dicts(X))
    xs += [None] * (len(ys) + horizon - len(xs))
    points, made, bounds = np.full((len(ys), horizon), np.nan), np.ones(len(ys), bool), {}
    for t, y in enumerate(ys.tolist()):
        wrapped.learn(model, y, xs[t])
        future = xs[t + 1 : t + 1 + horizon]
        if intervals:
            steps = model.forecast_interval(horizon, xs=future if any(future) else None)
            points[t] = [step["forecast"] for step in steps]
            for name in steps[0]:
                if name.startswith(("lo_", "hi_")):
                    if name not in bounds:
                        bounds[name] = np.full_like(points, np.nan)
                    bounds[name][t] = [step[name] for step in steps]
        elif (forecast := forecast_from(model, future)) is None:
            made[t] = False
        else:
            points[t] = forecast
    return Forecasts(points, made, bounds)


def forecast_from(model: Any, future: Sequence[Any]) -> list[float] | None:
    """Forecast a step for each `x` in `future`, or return None if the model cannot yet."""
    forecast = wrapped.forecast(model, len(future), future if any(future) else None)
    if forecast is not None and len(forecast) != len(future):
        raise ValueError(f"model was asked for {len(future)} steps, but gave {len(forecast)}.")
    return forecast
