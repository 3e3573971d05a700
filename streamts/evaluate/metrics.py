"""The one usual forecasting metric that River lacks."""

from __future__ import annotations

import collections
import math

from river import metrics, stats

from streamts.base.checks import LARGEST, MAX_PERIOD, check_between, check_count


class MASE(metrics.base.RegressionMetric):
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
            self._change.update(change, w)
        if y_true == y_true:
            self._error.update(abs(y_true - y_pred), w)

    def get(self) -> float:
        scale = self.scale or (self._change.get() if self._change.n else math.nan)
        return scaled(self._error.get(), scale)


def scaled(error: float, scale: float) -> float:
    """`error / scale`. Where the scale is 0, no error scores 0 and any other is infinite."""
    if scale == 0:
        return error * math.inf if error else 0.0
    return error / scale
