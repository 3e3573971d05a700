"""Driving a forecaster that may be anyone's: ours, River's, or a pipeline that ends in either."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from river import compose
from river.base import unwrap_estimator

from streamts.base.features import unasked
from streamts.base.forecaster import Forecaster
from streamts.base.foreign import screened


def check_forecaster(name: str, model: Any) -> Any:
    last = unwrap_estimator(model) if isinstance(model, compose.Pipeline) else model
    if isinstance(last, type) or not (hasattr(last, "forecast") and hasattr(last, "learn_one")):
        raise ValueError(
            f"{name} must be a forecaster or a pipeline that ends in one, but is {model!s}."
        )
    return model


@unasked()
def check_features(model: Any, x: Any) -> None:
    """Raise now what learning from `x` would raise, as far as that can be told."""
    if isinstance(model, Forecaster) and model._adapter is None:
        if model._reads_features:
            model._check_names(model._features.read(x)[1])
    else:
        forecast(model, 1, [x])


def learn(model: Any, y: float, x: Any) -> None:
    """Take one step, which is missing if `y` is NaN."""
    last = model
    if x and not isinstance(model, Forecaster):
        x = screened(model, x)
    if isinstance(model, compose.Pipeline):
        last = unwrap_estimator(model)
        if not x:  # transformers fail without features
            model = last
        elif y != y:  # and supervised ones are ruined by NaN
            model, x = last, model._transform_one(x)[0]
    if y != y and not isinstance(last, Forecaster):
        # River's forecasters never recover from NaN. Their own forecast keeps the season's phase.
        stand_in = forecast(model, 1, [x] if x else None)
        if stand_in is None:
            return
        y = stand_in[0]
    model.learn_one(y=y, x=x)


def unwrap(model: Any, xs: Sequence[Any] | None) -> tuple[Any, Sequence[Any] | None]:
    """The forecaster that ends a pipeline, and the future features as they reach it."""
    if xs is not None and not isinstance(model, Forecaster):
        xs = [x and screened(model, x) for x in xs]
    if isinstance(model, compose.Pipeline):
        if xs is not None:
            xs = [model._transform_one(x)[0] if x else {} for x in xs]
        model = unwrap_estimator(model)
    return model, xs


def forecast(model: Any, horizon: int, xs: Sequence[Any] | None = None) -> list[float] | None:
    """Forecast, or return None if the model cannot yet. `xs` may have None for a step."""
    model, xs = unwrap(model, xs)
    try:
        return model.forecast(horizon=horizon, xs=xs)
    except IndexError:  # River's HoltWinters, until it has seen a season
        if isinstance(model, Forecaster):
            raise
        return None


def periods_of(model: Any) -> tuple[int, ...]:
    """The lengths of a forecaster's seasons, as far as they can be told."""
    last = unwrap_estimator(model)
    if isinstance(last, Forecaster):
        return last._periods
    period = getattr(last, "m", None) or getattr(last, "seasonality", None)
    return (period if type(period) is int and period > 0 else 1,)
