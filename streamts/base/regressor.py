"""A compiled regressor, which can also be the learner inside SNARIMAX."""

from __future__ import annotations

import abc
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from river import base

from streamts.base.checks import LARGEST, check_number, check_numbers
from streamts.base.compiled import Compiled, spans
from streamts.base.features import Names, is_frame
from streamts.kernels import drivers
from streamts.kernels.runtime.layout import Layout, Matrix, Struct, Vector


class Regressor(Compiled, base.Regressor):
    """Its layout registers the verbs `learn` and `estimate`."""

    _shortcuts = "_learn", "_predict"
    _learn: Callable[..., bool] | None = None
    _predict: Callable[..., float] | None = None

    @abc.abstractmethod
    def _learner_layout(self, priors: Sequence[float], constant: bool, n_free: int) -> Layout:
        """A layout that registers the verbs `predict`, `update` and `slope`.

        Its row has an input in the target's unit for each prior standard deviation in `priors`,
        then `n_free` inputs in any unit. With `constant`, the last of the former is there only to
        carry an intercept.
        """

    @abc.abstractmethod
    def _from_learner(self, learner: Struct, names: Names) -> Self:
        """A new regressor that holds a copy of what `learner` knows, with its inputs named."""

    def learn_one(self, x: dict[Any, Any], y: Any) -> None:
        """Learn one row. Without a target, it is skipped."""
        if type(y) is not float or abs(y) > LARGEST:
            y = check_number("y", y)
        if (  # No call comes between the last tests and the kernel, so no other thread can.
            self._features.read_usual(x) is self._features.row
            and self._features.source is x
            and self._learn is not None
        ):
            self._learn(y, self._features.row)
            return
        with self._lock:
            row = self._take_row(x)
            if self._learn is None:
                self._learn = self._bind(drivers.learn_one)
            self._learn(y, row)

    def predict_one(self, x: dict[Any, Any]) -> float:
        if (
            self._features.read_usual(x) is self._features.row
            and self._features.source is x
            and self._predict is not None
        ):
            return self._predict(self._features.row)
        with self._lock:
            if self._predict is None:
                self._predict = self._bind(drivers.predict_one)
            return self._predict(self._features.read_known(x))

    def learn_many(self, X: Any, y: Any) -> None:
        """Learn each row of a data frame, a 2-D array or a list of dicts, in order."""
        ys = check_numbers("y", y)
        with self._in_bulk():
            table = self._take_table(X, len(ys))
            for span in spans(len(ys)):
                drivers.learn_many(self._plan, self._state, ys[span], table[span])

    def predict_many(self, X: Any) -> Any:
        """Predict each row: a series for a data frame, otherwise an array."""
        with self._lock:
            return series_like(X, self._predict_table(self._features.read_known_table(X)))

    def _predict_table(self, table: Matrix) -> Vector:
        out = np.empty(len(table))
        for span in spans(len(out)):
            drivers.predict_many(self._plan, self._state, table[span], out[span])
        return out


def series_like(X: Any, values: Vector) -> Any:
    """`values` as a series of the same library and index as the frame `X`; else as they are."""
    if not is_frame(X):
        return values
    import narwhals as nw

    frame = nw.from_native(X, eager_only=True)
    series = nw.new_series("y", values, backend=frame.implementation).to_native()
    if frame.implementation.is_pandas_like():
        series.index = X.index
    return series
