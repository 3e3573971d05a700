"""The forecast from every origin of a series."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from river.base import unwrap_estimator

from streamts.base import wrapped
from streamts.base.checks import check_horizon, check_numbers
from streamts.base.compiled import spans
from streamts.base.features import rows_as_dicts
from streamts.base.forecaster import Forecaster
from streamts.kernels import drivers
from streamts.kernels.intervals import drivers as quantile_drivers
from streamts.kernels.runtime.layout import Cube, Matrix, Vector
from streamts.time_series.quantiles import Columns, QuantileForecaster, columns

MAX_CELLS = 2**30  # 8 GiB of forecasts


class Forecasts(NamedTuple):
    """Each array has a row for each origin. NaN is a forecast or a bound that was not given."""

    points: Matrix
    made: NDArray[np.bool_]  # False where the model could not forecast yet
    table: Cube  # for each step, the bounds and quantiles that were asked for


def backtest(
    model: Any, y: Any, horizon: int, X: Any = None, *, quantiles: Iterable[float] | None = None
) -> NDArray[np.float64]:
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
    quantiles
        Return these in place of the forecast, along a third axis. One not yet known is NaN.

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
    wanted = None if quantiles is None else columns((), quantiles)
    if len(ys) * horizon * (1 + len(wanted.names if wanted else ())) > MAX_CELLS:
        raise ValueError(
            f"{len(ys):,} values at horizon {horizon:,} make more than {MAX_CELLS:,} forecasts. "
            "Backtest y in parts, or use evaluate, which keeps no forecasts."
        )
    forecasts = walk(model, ys, X, horizon, wanted)
    return forecasts.table if wanted else forecasts.points


def walk(model: Any, ys: Vector, X: Any, horizon: int, wanted: Columns | None = None) -> Forecasts:
    """Learn each of `ys`, and forecast after it. `X` has up to `horizon` more rows than `ys`."""
    last = unwrap_estimator(model)
    if wanted and isinstance(last, QuantileForecaster):
        last._check_reach(horizon)
    elif wanted and any(name.startswith("q_") for name in wanted.names) and not has_quantiles(last):
        raise ValueError(
            f"{type(last).__name__} has no quantiles. Wrap it: Conformal(model, {horizon})."
        )
    ours = isinstance(model, QuantileForecaster if wanted else Forecaster)
    if not ours or model._adapter is not None:
        return _walk_in_python(model, ys, X, horizon, wanted)
    points = np.empty((len(ys), horizon))
    tables = np.empty((len(ys), horizon, len(wanted.shares) if wanted else 0))
    with model._in_bulk():
        xs = model._take_steps(X, len(ys))
        xs = np.concatenate([xs, np.full((len(ys) + horizon - len(xs), xs.shape[1]), np.nan)])
        for span in spans(len(ys)):
            given = model._plan, model._state, ys[span], xs[span.start :]
            if wanted:
                quantile_drivers.backtest(*given, wanted.shares, points[span], tables[span])
            else:
                drivers.backtest(*given, points[span])
    return Forecasts(
        points, np.ones(len(ys), bool), tables[..., wanted.places] if wanted else tables
    )


def _walk_in_python(
    model: Any, ys: Vector, X: Any, horizon: int, wanted: Columns | None
) -> Forecasts:
    xs = [] if X is None else list(rows_as_dicts(X))
    xs += [None] * (len(ys) + horizon - len(xs))
    names, shares = (wanted.names, wanted.shares[wanted.places].tolist()) if wanted else ((), [])
    points, made = np.full((len(ys), horizon), np.nan), np.ones(len(ys), bool)
    tables = np.full((len(ys), horizon, len(names)), np.nan)
    for t, y in enumerate(ys.tolist()):
        wrapped.learn(model, y, xs[t])
        future = xs[t + 1 : t + 1 + horizon]
        if (forecast := forecast_from(model, future)) is None:
            made[t] = False
            continue
        points[t] = forecast
        if names and horizon and has_quantiles(model):
            tables[t] = quantiles_from(model, future, shares)
        elif names and horizon:  # a model of the user's, with intervals alone
            last, future_xs = wrapped.unwrap(model, future if any(future) else None)
            steps = last.forecast_interval(horizon, xs=future_xs)
            tables[t] = [[step[name] for name in names] for step in steps]
    return Forecasts(points, made, tables)


def has_quantiles(model: Any) -> bool:
    return hasattr(unwrap_estimator(model), "forecast_quantiles")


def levels_of(model: Any) -> tuple[float, ...]:
    """The levels of a model's intervals, if it has any."""
    last = unwrap_estimator(model)
    if isinstance(last, QuantileForecaster):
        return last.levels
    names = last.forecast_interval(1, xs=None)[0] if hasattr(last, "forecast_interval") else ()
    return tuple(float(name[3:]) for name in names if name.startswith("lo_"))


def quantiles_from(model: Any, future: Sequence[Any], shares: list[float]) -> list[list[Any]]:
    """The quantiles of a step for each `x` in `future`."""
    last, xs = wrapped.unwrap(model, future if any(future) else None)
    return last.forecast_quantiles(len(future), shares, xs=xs)


def forecast_from(model: Any, future: Sequence[Any]) -> list[float] | None:
    """Forecast a step for each `x` in `future`, or return None if the model cannot yet."""
    forecast = wrapped.forecast(model, len(future), future if any(future) else None)
    if forecast is not None and len(forecast) != len(future):
        raise ValueError(f"model was asked for {len(future)} steps, but gave {len(forecast)}.")
    return forecast
