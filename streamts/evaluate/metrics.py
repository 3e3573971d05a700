"""The usual forecasting metrics that River lacks."""

from __future__ import annotations

import collections
import math
from typing import Any

import numpy as np
from river import metrics, stats

from streamts.base.checks import LARGEST, MAX_PERIOD, check_between, check_count
from streamts.time_series.quantiles import check_quantiles


class Bias(metrics.base.MeanMetric, metrics.base.RegressionMetric):
    """The mean of forecast less truth. Above 0, a model forecasts too much.

    Examples
    --------
    >>> metric = Bias()
    >>> for y_true, y_pred in [(10, 11), (14, 10)]:
    ...     metric.update(y_true, y_pred)
    >>> metric.get()
    -1.5
    """

    def _eval(self, y_true: Any, y_pred: Any) -> float:
        return y_pred - y_true

    def is_better_than(self, other: Any) -> bool:
        return abs(self.get()) < abs(other.get())


class Pinball(metrics.base.MeanMetric, metrics.base.RegressionMetric):
    """The mean loss of a forecast of a quantile, which the true quantile makes least.

    Each unit too low costs `quantile`, and each unit too high costs `1 - quantile`. `evaluate` and
    `iter_evaluate` give it that quantile of a model that has quantiles, and otherwise the forecast.

    Examples
    --------
    >>> metric = Pinball(0.75)
    >>> for y_true, y_pred in [(10, 14), (14, 10)]:
    ...     metric.update(y_true, y_pred)
    >>> metric.get()
    2.0
    """

    def __init__(self, quantile: float = 0.5) -> None:
        super().__init__()
        (self.quantile,) = check_quantiles([quantile])

    def _eval(self, y_true: Any, y_pred: Any) -> float:
        return float(pinball(y_true - y_pred, self.quantile))


class ScaledMetric(metrics.base.RegressionMetric):
    """A power mean of the errors, over that of the changes between targets `m` steps apart."""

    _power: int

    def __init__(self, m: int = 1, scale: float | None = None) -> None:
        self.m = check_count("m", m, 1, MAX_PERIOD)
        self.scale = scale
        if scale is not None:
            check_between("scale", scale, 0, LARGEST, above=True)
        self._error, self._change = stats.Mean(), stats.Mean()
        self._updated: collections.deque[float] = collections.deque()
        self._reverted: collections.deque[float] = collections.deque()

    def update(self, y_true: float | None, y_pred: float, w: float = 1.0) -> None:
        self._add(self._updated, y_true, y_pred, w)

    def revert(self, y_true: float | None, y_pred: float, w: float = 1.0) -> None:
        """Take back the oldest update, as `river.utils.Rolling` does."""
        self._add(self._reverted, y_true, y_pred, -w)

    def _add(
        self, past: collections.deque[float], y_true: float | None, y_pred: float, w: float
    ) -> None:
        y_true = math.nan if y_true is None else y_true
        past.append(y_true)
        change = abs(y_true - past.popleft()) if len(past) > self.m else math.nan
        if change == change:
            self._change.update(change**self._power, w)
        if y_true == y_true:
            self._error.update(abs(y_true - y_pred) ** self._power, w)

    def get(self) -> float:
        error, change = (
            max(mean.get(), 0.0) ** (1 / self._power) for mean in (self._error, self._change)
        )
        scale = self.scale or (change if self._change.n else math.nan)
        return error / scale if scale else error * math.inf if error else 0.0


class MASE(ScaledMetric):
    """Mean absolute error, divided by that of repeating the value `m` steps before.

    Below 1, a model beats seasonal naive. Both errors are taken over the targets that the metric
    is shown, which must be consecutive steps; None or NaN stands for a missing one. The value is
    NaN until two targets a season apart have come.

    Parameters
    ----------
    m
        The length of a season.
    scale
        A fixed divisor to use instead. Forecasting competitions use seasonal naive's mean absolute
        error on the training data.

    Examples
    --------
    >>> metric = MASE()
    >>> for y_true, y_pred in [(10, 11), (14, 13), (18, 19)]:
    ...     metric.update(y_true, y_pred)
    >>> metric.get()
    0.25
    """

    _power = 1


class RMSSE(ScaledMetric):
    """Root mean squared error, divided by that of repeating the value `m` steps before.

    It takes the arguments of `MASE`. Prefer it for sparse sales: where most values are zero,
    absolute errors are least for a forecast of zero, and squared ones for the expected value.

    Examples
    --------
    >>> metric = RMSSE()
    >>> for y_true, y_pred in [(10, 12), (14, 12), (18, 20)]:
    ...     metric.update(y_true, y_pred)
    >>> metric.get()
    0.5
    """

    _power = 2


def pinball(errors: Any, quantile: Any) -> Any:
    """The loss of each error, which is truth less forecast."""
    return np.maximum(quantile * errors, (quantile - 1) * errors)
