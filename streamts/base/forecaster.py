"""The verbs of a forecaster, over the compiled drivers."""

from __future__ import annotations

import copy
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from river import time_series

from streamts.base.checks import LARGEST, MAX_HORIZON, check_horizon, check_numbers, check_target
from streamts.base.compiled import Compiled
from streamts.base.features import is_frame, rows_as_dicts
from streamts.kernels import drivers
from streamts.kernels.runtime.layout import Matrix, Vector

_NO_FEATURES = np.empty((0, 0))
_NUMBERS = frozenset({float, int, np.float64, np.float32, np.int64, np.int32})


class Forecaster(Compiled, time_series.base.Forecaster):
    """A forecaster whose layout registers the verbs `learn` and `forecast`."""

    _reads_features = True  # if not, `x` and `xs` are ignored
    # Where a part is not compiled: what runs the model, by `_step(y, x)` and `_ahead(horizon, xs)`
    _delegate: Any = None

    @property
    def _limits(self) -> tuple[float, float]:
        """The lowest and the highest possible forecast."""
        return -math.inf, math.inf

    @property
    def _periods(self) -> tuple[int, ...]:
        """The seasons whose phase a gap must keep."""
        return (1,)

    def _dated(self, freq: Any, tz: str | None, holidays: str | None) -> Forecaster:
        """A model like this one whose steps lie on a calendar, if it can use one."""
        if holidays is not None:
            raise ValueError(f"holidays needs an AutoForecaster, but the model is {self}.")
        return self

    @functools.cached_property
    def _learn(self) -> Callable[[Any, Any], bool]:
        """Takes `y` and a row, and returns whether it learned them."""
        return self._bind(drivers.learn_one)

    @functools.cached_property
    def _forecast(self) -> Callable[[Matrix, Vector], None]:
        return self._bind(drivers.forecast)

    def learn_one(self, y: float | None, x: dict[Any, Any] | None = None) -> None:
        """Take one step. None or NaN for `y` is a missing step."""
        if self._delegate is not None:
            checked = y if type(y) is float and -LARGEST <= y <= LARGEST else check_target(y)
            self._delegate._step(checked, x)
            return
        if type(y) in _NUMBERS:  # the usual event, in as few operations as can be
            row = self._features.unknown if x is None else self._features.read_usual(x)
            try:
                if row is not None and self._learn(y, row):
                    return
            except (TypeError, OverflowError):  # an int too large for a float: named below
                pass
        y = check_target(y)
        row = self._take_row(x) if x is not None and self._reads_features else None
        self._learn(y, self._features.unknown if row is None else row)

    def forecast(self, horizon: int, xs: Sequence[Any] | None = None) -> list[float]:
        """Forecast the next `horizon` steps. `xs` holds the features of each."""
        if not (xs is None and type(horizon) is int and 0 <= horizon <= MAX_HORIZON):
            horizon = check_horizon(horizon, xs)
        if self._delegate is not None:
            return self._delegate._ahead(horizon, None if xs is None else rows_as_dicts(xs))
        future = _NO_FEATURES
        if self._features.names or (xs is not None and self._reads_features):
            future = self._features.read_future(xs, horizon)
        out = np.empty(horizon)
        self._forecast(future, out)
        return out.tolist()

    def learn_many(self, y: Any, X: Any = None) -> None:
        """Take a step for each value of `y`, as a loop over `learn_one` would.

        `X` is a data frame, a 2-D array or a list of dicts. Pipelines pass the frame first, and
        that order works too.
        """
        if X is not None and (is_frame(y) or np.ndim(X) == 1 < np.ndim(y)) and not is_frame(X):
            y, X = X, y
        if isinstance(X, Mapping):
            raise TypeError(
                "X must be a data frame, a 2-D array or a list of dicts, but is a dict."
            )
        ys = check_numbers("y", y)
        if X is not None and len(X) != len(ys):
            raise ValueError(f"X has {len(X)} rows, but y has {len(ys)} values.")
        if self._delegate is not None:
            self._learn_in_python(ys.tolist(), None if X is None else rows_as_dicts(X))
            return
        table = self._take_table(X, len(ys))
        drivers.learn_many(self._plan, self._state, ys, table)

    def _learn_in_python(self, ys: list[float], xs: Sequence[Any] | None) -> None:
        before = copy.deepcopy(self) if xs and len(xs) > 1 else None  # any row may be refused
        try:
            for y, x in zip(ys, xs or [None] * len(ys), strict=True):
                self._delegate._step(y, x)
        except Exception:
            if before is not None:
                self.__dict__ = before.__dict__
            raise

    def _take_table(self, X: Any, n_rows: int) -> Matrix:
        """Read the features of many steps, and grow to take any new ones."""
        if X is None or not self._reads_features:
            return np.full((n_rows, len(self._features.names)), np.nan)
        table, new = self._features.read_table(X)
        if new:
            self._grow(new)
        return table


class GuardedForecaster(Forecaster):
    """A forecaster whose layout is the guard's, around a core."""

    @property
    def n_glitches(self) -> int:
        """How many values were held back as glitches. A run that proves real is not counted."""
        return 0 if self._delegate else self._fields.n_glitches
