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
from streamts.base.compiled import Compiled, spans
from streamts.base.features import is_frame, rows_as_dicts
from streamts.kernels import drivers
from streamts.kernels.adjust import terms
from streamts.kernels.robust import envelope, guard
from streamts.kernels.runtime.layout import Layout, Matrix, Plan, Struct, Vector

MARGIN = 0.1  # of the series' range, by which a single recurrence may leave it
_NO_FEATURES = np.empty((0, 0))
_NUMBERS = frozenset({float, int, np.float64, np.float32, np.int64, np.int32})


class Forecaster(Compiled, time_series.base.Forecaster):
    """A forecaster whose layout registers the verbs `learn` and `forecast`."""

    _reads_features = True  # if not, `x` and `xs` are ignored
    _shortcuts = "_learn", "_forecast"
    # The kernel, its plan and state, and a row of unknown features. A partial is slower to call.
    _learn: tuple[Callable[..., bool], Plan, Vector, Vector] | None = None
    _forecast: Callable[..., None] | None = None  # for a model without features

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

    def learn_one(self, y: float | None, x: dict[Any, Any] | None = None) -> None:
        """Take one step. None or NaN for `y` is a missing step."""
        try:  # No call comes between reading the shortcut and its kernel, so no other thread can.
            if type(y) is float or type(y) in _NUMBERS:
                if x is None or not self._reads_features:
                    if (shortcut := self._learn) is not None:
                        learn, plan, state, unknown = shortcut
                        if learn(plan, state, y, unknown):
                            return
                elif self._learn is not None:
                    row = self._features.read_usual(x)
                    if row is self._features.row and self._features.source is x and self._learn:
                        learn, plan, state, _ = self._learn
                        if learn(plan, state, y, row):
                            return
        except (TypeError, OverflowError):  # an int too large for a float: named below
            pass
        self._learn_in_turn(y, x)

    def _learn_in_turn(self, y: Any, x: Any) -> None:
        y = y if type(y) is float and -LARGEST <= y <= LARGEST else check_target(y)
        with self._lock:
            if self._adapter is not None:
                return self._adapter.learn(self, y, x)
            row = self._take_row(x) if x is not None and self._reads_features else None
            learn = self._learn[0] if self._learn else drivers.learn_one.unchecked(self._plan)
            self._learn = learn, self._plan, self._state, self._features.unknown
            learn(self._plan, self._state, y, self._features.unknown if row is None else row)

    def forecast(self, horizon: int, xs: Sequence[Any] | None = None) -> list[float]:
        """Forecast the next `horizon` steps. `xs` holds the features of each."""
        is_usual = xs is None or (type(xs) is list and len(xs) == horizon)
        if not (is_usual and type(horizon) is int and 0 <= horizon <= MAX_HORIZON):
            horizon = check_horizon(horizon, xs)
        out = np.empty(horizon)
        if self._forecast is not None and xs is None:
            self._forecast(out)
            return out.tolist()
        with self._lock:
            if self._adapter is not None:
                rows = None if xs is None else rows_as_dicts(xs)
                return self._adapter.forecast(self, horizon, rows)
            self._forecast_from(self._read_future(xs, horizon), out)
            if self._forecast is None and not self._features.names:
                self._forecast = self._bind(drivers.forecast, _NO_FEATURES)
        return out.tolist()

    @functools.cached_property
    def _forecast_from(self) -> Callable[[Matrix, Vector], None]:
        return self._bind(drivers.forecast)

    def _read_future(self, xs: Any, horizon: int) -> Matrix:
        if self._features.names or (xs is not None and self._reads_features):
            return self._features.read_future(xs, horizon, self._sparse)
        return _NO_FEATURES

    def _sparse(self) -> Any:
        """For each feature, whether the model has learned the meaning of its absence."""
        return terms.sparse(self._plan.layout, self._state)

    def learn_many(self, y: Any, X: Any = None) -> None:
        """Take a step for each value of `y`, as a loop over `learn_one` would.

        `X` is a data frame, a 2-D array or a list of dicts. Pipelines pass the frame first, and
        that order works too. After an error or Ctrl-C, the model is as it was before the call.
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
        if self._adapter is not None:
            return self._learn_in_python(ys.tolist(), None if X is None else rows_as_dicts(X))
        with self._in_bulk():
            table = self._take_steps(X, len(ys))
            for span in spans(len(ys)):
                drivers.learn_many(self._plan, self._state, ys[span], table[span])

    def _learn_in_python(self, ys: list[float], xs: Sequence[Any] | None) -> None:
        with self._lock:
            before = copy.deepcopy(self) if len(ys) > 1 else self
            try:
                for y, x in zip(ys, xs or [None] * len(ys), strict=True):
                    Forecaster.learn_one(self, y, x)
            except BaseException:
                self._unbind()
                vars(self).update(vars(before), _lock=self._lock)
                raise

    def _take_steps(self, X: Any, n_steps: int) -> Matrix:
        """As `_take_table`, where there may be no features. `X` may run past the last step."""
        if X is None or not self._reads_features:
            return np.full((n_steps, len(self._features.names)), np.nan)
        return self._take_table(X)


class GuardedForecaster(Forecaster):
    """A forecaster whose layout is the envelope's, around the guard's, around a core."""

    guard: bool

    def _guarded(self, core: Layout, n_features: int) -> Layout:
        return guard.layout(core, self._periods, self.guard, n_features)

    def _enveloped(self, inner: Layout) -> Layout:
        marks = envelope.marks_layout(self._periods, MARGIN, self._limits, crosses_zero=True)
        return envelope.layout(inner, marks)

    @property
    def _guard(self) -> Struct:
        return self._fields.inner

    @property
    def n_glitches(self) -> int:
        """How many values were held back as glitches. A run that proves real is not counted."""
        return 0 if self._adapter else self._guard.n_glitches
