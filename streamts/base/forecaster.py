"""The verbs of a forecaster, over the compiled drivers."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from river import time_series

from streamts.base.checks import LARGEST, MAX_HORIZON, check_horizon, check_numbers, check_target
from streamts.base.compiled import Compiled
from streamts.base.features import is_frame, rows_as_dicts
from streamts.kernels import drivers
from streamts.kernels.layout import Matrix, Vector

_NO_FEATURES = np.empty((0, 0))


class Forecaster(Compiled, time_series.base.Forecaster):
    """A forecaster whose layout registers the verbs `learn` and `forecast`."""

    _reads_features = True  # if not, `x` and `xs` are ignored
    # Runs the model from Python when one of its parts is not compiled.
    _delegate: Any = None

    @property
    def _periods(self) -> tuple[int, ...]:
        """The seasons whose phase a gap must keep."""
        return (1,)

    @functools.cached_property
    def _learn(self) -> Callable[..., None]:
        return drivers.learn_one.unchecked(self._plan)

    @functools.cached_property
    def _forecast(self) -> Callable[..., None]:
        return drivers.forecast.unchecked(self._plan)

    def learn_one(self, y: float | None, x: dict[Any, Any] | None = None) -> None:
        """Take one step. None or NaN for `y` is a missing step."""
        if not (isinstance(y, float) and -LARGEST <= y <= LARGEST):
            y = check_target(y)
        if self._delegate is not None:
            self._delegate.learn_one(y, x)
            return
        if x is None or not self._reads_features:
            row: Vector | None = self._features.unknown
        elif (row := self._features.read_usual(x)) is None:
            row, new = self._features.read(x)
            if new:
                self._grow(new)
        self._learn(self._plan, self._state, y, row)

    def forecast(self, horizon: int, xs: Sequence[Any] | None = None) -> list[float]:
        """Forecast the next `horizon` steps. `xs` holds the features of each."""
        if not (xs is None and type(horizon) is int and 0 <= horizon <= MAX_HORIZON):
            horizon = check_horizon(horizon, xs)
        if self._delegate is not None:
            return self._delegate.forecast(horizon, None if xs is None else rows_as_dicts(xs))
        future = self._features.read_future(xs, horizon) if self._features.names else _NO_FEATURES
        out = np.empty(horizon)
        self._forecast(self._plan, self._state, future, out)
        return out.tolist()

    def learn_many(self, y: Any, X: Any = None) -> None:
        """Take a step for each value of `y`, as a loop over `learn_one` would.

        `X` is a data frame, a 2-D array or a list of dicts. Pipelines pass the frame first, and
        that order works too.
        """
        if X is not None and (is_frame(y) or np.ndim(X) == 1 < np.ndim(y)) and not is_frame(X):
            y, X = X, y
        ys = check_numbers("y", y)
        if X is not None and len(X) != len(ys):
            raise ValueError(f"X has {len(X)} rows, but y has {len(ys)} values.")
        if self._delegate is not None:
            self._delegate.learn_many(ys, [None] * len(ys) if X is None else rows_as_dicts(X))
            return
        table = self._take_table(X, len(ys))
        drivers.learn_many(self._plan, self._state, ys, table)

    def _take_table(self, X: Any, n_rows: int) -> Matrix:
        """Read the features of many steps, and grow to take any new ones."""
        if X is None or not self._reads_features:
            return np.full((n_rows, len(self._features.names)), np.nan)
        table, new = self._features.read_table(X)
        if new:
            self._grow(new)
        return table

    def _attributes(self) -> dict[str, Any]:
        return super()._attributes() | {"_delegate": self._delegate}
