"""Progressive validation with River's metrics, under River's signature."""

from __future__ import annotations

import collections
import copy
import dataclasses
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from river import base, metrics, time_series

from streamts.base.forecaster import Forecaster
from streamts.evaluate.backtesting import forecast_from, has_quantiles, quantiles_from
from streamts.evaluate.metrics import Pinball, ScaledMetric
from streamts.evaluate.origins import Origins, check_scored
from streamts.kernels.runtime.layout import Vector
from streamts.time_series.quantiles import columns

Aggregate = Callable[[list[float]], float]

# These metrics keep the mean of a loss, which we work out faster than they do.
_LOSSES: dict[type, Callable[[Any], Any]] = {
    metrics.MAE: abs,
    metrics.MSE: lambda error: error * error,
    metrics.RMSE: lambda error: error * error,
}


@dataclasses.dataclass(slots=True)
class Scores:
    """A metric's value at each step ahead, or their aggregate, as it stood at one origin."""

    value: Any

    def get(self) -> Any:
        return self.value


@dataclasses.dataclass(slots=True)
class Record:
    """What happened at one origin. It unpacks as River's tuple: `x, y, forecast, metric`.

    Attributes
    ----------
    origin
        The position, from 0, of the last row that the model had learned.
    x, y
        That row.
    truth
        The `horizon` values after it, with NaN for a missing one.
    forecast
        The forecast of those values.
    metric
        The scores up to and including this origin; `metric.get()` returns them.
    """

    origin: int
    x: Any
    y: float
    truth: list[float]
    forecast: list[float]
    metric: Scores

    def __iter__(self) -> Iterator[Any]:
        return iter((self.x, self.y, self.forecast, self.metric))

    def __getitem__(self, index: Any) -> Any:
        return tuple(self)[index]


def evaluate(
    dataset: Iterable[Any],
    model: Any,
    metric: Any,
    horizon: int,
    agg_func: Aggregate | None = None,
    *,
    warmup: int | None = None,
) -> time_series.HorizonMetric:
    """Score a forecaster at each step ahead, on values that it has not yet learned.

    After it learns row `t`, its forecast is scored against rows `t + 1` to `t + horizon`. A missing
    target is not scored. Memory does not grow with the dataset.

    Parameters
    ----------
    dataset
        `(x, y)` pairs or bare numbers, oldest first. Each `x` counts as known ahead.
    model
        Any forecaster, or a pipeline that ends in one. It ends having learned every row.
    metric
        A River regression metric, several joined with `+`, or one of `MASE`, `RMSSE`, `Bias` and
        `Pinball`. Each step gets a fresh copy.
    horizon
        How many steps to forecast from each origin.
    agg_func
        Turns the list of each step's scores into one number.
    warmup
        How many rows to learn before the first forecast; by default, `horizon`.

    Examples
    --------
    >>> from streamts import SeasonalNaive
    >>> evaluate(range(20), SeasonalNaive(), metrics.MAE(), horizon=3).get()
    [1.0, 2.0, 3.0]
    """
    origins = Origins(dataset, model, horizon, warmup)
    result = _horizon_metric(metric, origins.horizon, agg_func)
    asked = _asked(metric, model)
    counts = np.zeros(origins.horizon, int)
    for block in origins.blocks(lambda: columns((), asked.values()) if asked else None):
        points, made, quantiles = block.forecasts
        truths = np.where(made[:, None], block.truths, np.nan)
        counts += (truths == truths).sum(axis=0)
        for step, step_metric in enumerate(result.metrics):
            for i, member in enumerate(_members(step_metric)):
                if i in asked:
                    given = quantiles[:, step, list(asked).index(i)]
                    _update_many(member, np.where(given == given, truths[:, step], np.nan), given)
                else:
                    _update_many(member, truths[:, step], points[:, step])
    check_scored(counts)
    return result


def iter_evaluate(
    dataset: Iterable[Any],
    model: Any,
    metric: Any,
    horizon: int,
    agg_func: Aggregate | None = None,
    *,
    warmup: int | None = None,
) -> Iterator[Record]:
    """As `evaluate`, but yield a `Record` for each origin as soon as its targets have been read.

    Examples
    --------
    >>> from streamts import SeasonalNaive
    >>> for record in iter_evaluate([5, 6, 8, 11, 15], SeasonalNaive(), metrics.MAE(), horizon=2):
    ...     print(record.origin, record.truth, record.forecast, record.metric.get())
    1 [8.0, 11.0] [6.0, 6.0] [2.0, 5.0]
    2 [11.0, 15.0] [8.0, 8.0] [2.5, 6.0]
    """
    origins = Origins(dataset, model, horizon, warmup)
    return _records(origins, _horizon_metric(metric, origins.horizon, agg_func))


def _records(origins: Origins, result: time_series.HorizonMetric) -> Iterator[Record]:
    model, horizon, asked = origins.model, origins.horizon, _asked(result.metric, origins.model)
    shares, ours = list(asked.values()), isinstance(model, Forecaster)
    of_forecasts, of_quantiles = [], []
    for step, step_metric in enumerate(result.metrics):
        for i, member in enumerate(_members(step_metric)):
            if i in asked:
                of_quantiles.append((step, member.update, list(asked).index(i)))
            else:
                of_forecasts.append((step, _updater(member), _takes_gaps(member)))
    getters, aggregate = [*map(_getter, result.metrics)], getattr(result, "agg_func", None)
    for origin, (x, y, future, truth) in enumerate(origins.windows(), origins.warmup - 1):
        if ours and not any(future):
            forecast = model.forecast(horizon)
        elif (forecast := forecast_from(model, future)) is None:
            continue
        for step, update, takes_gaps in of_forecasts:
            if truth[step] == truth[step] or takes_gaps:
                update(truth[step], forecast[step])
        if shares:
            table = quantiles_from(model, future, shares)
            for step, update, i in of_quantiles:
                if truth[step] == truth[step] and table[step][i] is not None:
                    update(truth[step], table[step][i])
        scores = [*map(operator.call, getters)]
        yield Record(
            origin, x, y, truth, forecast, Scores(aggregate(scores) if aggregate else scores)
        )


def _asked(metric: Any, model: Any) -> dict[int, float]:
    """The members of `metric` that score a quantile of the model, by their place."""
    members = enumerate(map(_bare, _members(metric))) if has_quantiles(model) else ()
    return {i: member.quantile for i, member in members if isinstance(member, Pinball)}


def _updater(metric: Any) -> Callable[[float, float], None]:
    if loss := _LOSSES.get(type(metric)):
        add = _mean_of(metric).update
        return lambda truth, forecast: add(loss(truth - forecast), 1.0)
    return metric.update


def _getter(metric: Any) -> Callable[[], Any]:
    return _mean_of(metric).get if type(metric) in (metrics.MAE, metrics.MSE) else metric.get


def _mean_of(metric: Any) -> Any:
    """River's running mean, without its wrapper in Python if it has one."""
    return getattr(metric._mean, "_stat", metric._mean)


def _horizon_metric(
    metric: Any, horizon: int, agg_func: Aggregate | None
) -> time_series.HorizonMetric:
    if not all(isinstance(_bare(m), metrics.base.RegressionMetric) for m in _members(metric)):
        raise TypeError(
            f"metric must be a regression metric such as metrics.MAE(), but is {metric!r}."
        )
    if agg_func is None:
        result = time_series.HorizonMetric(metric)
    elif callable(agg_func):
        result = time_series.HorizonAggMetric(metric, agg_func)
    else:
        raise TypeError(f"agg_func must be a function such as max, but is {agg_func!r}.")
    result.metrics = [_fresh(metric) for _ in range(horizon)]
    return result


def _fresh(metric: Any) -> Any:
    if type(metric) in _LOSSES:
        return type(metric)()  # `clone` inspects the signature, which is slow beside a short series
    # Rolling's `clone` is that of the metric inside it, which would lose the window.
    return metric.clone() if isinstance(metric, base.Base) else copy.deepcopy(metric)


def _members(metric: Any) -> Iterable[Any]:
    return metric if isinstance(metric, metrics.base.Metrics) else [metric]


def _bare(metric: Any) -> Any:
    """The metric inside a `river.utils.Rolling`."""
    return getattr(metric, "obj", metric)


def _takes_gaps(metric: Any) -> bool:
    return isinstance(_bare(metric), ScaledMetric)  # which needs them to keep its season


def _update_many(metric: Any, truths: Vector, forecasts: Vector) -> None:
    if not _takes_gaps(metric):
        known = truths == truths
        truths, forecasts = truths[known], forecasts[known]
    if loss := _LOSSES.get(type(metric)):
        updates = map(metric._mean.update, loss(truths - forecasts).tolist())
    else:
        updates = map(metric.update, truths.tolist(), forecasts.tolist())
    collections.deque(updates, maxlen=0)
