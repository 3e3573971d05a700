"""A compiled regressor, which can also be the learner inside SNARIMAX."""

from __future__ import annotations

import abc
import functools
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from river import base

from streamts.base.checks import LARGEST, check_number, check_numbers
from streamts.base.compiled import Compiled
from streamts.base.features import Names, is_frame
from streamts.kernels.runtime.layout import Layout, Matrix, Struct, Vector


class Regressor(Compiled, base.Regressor):
    # A module with the entries `learn_one`, `predict_one`, `learn_many` and `predict_many`
    _kernels: Any
    _needs_constant = False  # whether, as a learner, it wants an input to hang an intercept on

    @abc.abstractmethod
    def _learner_layout(self, priors: Sequence[float], n_free: int) -> Layout:
        """A layout that registers the verbs `predict`, `update` and `slope`.

        Its row has an input in the target's unit for each prior standard deviation in `priors`,
        then `n_free` inputs in any unit.
        """

    @abc.abstractmethod
    def _from_learner(self, learner: Struct, names: Names) -> Self:
        """A new regressor that holds a copy of what `learner` knows, with its inputs named."""

    @functools.cached_property
    def _learn(self) -> Callable[[Vector, float], None]:
        return self._bind(self._kernels.learn_one)

    @functools.cached_property
    def _predict(self) -> Callable[[Vector], float]:
        return self._bind(self._kernels.predict_one)

    def learn_one(self, x: dict[Any, Any], y: Any) -> None:
        """Learn one row. Without a target, it is skipped."""
        if type(y) is not float or abs(y) > LARGEST:
            y = check_number("y", y)
        row = self._features.read_usual(x)
        if row is None:
            row = self._take_row(x)
        self._learn(row, y)

    def predict_one(self, x: dict[Any, Any]) -> float:
        return self._predict(self._features.read_known(x))

    def learn_many(self, X: Any, y: Any) -> None:
        """Learn each row of a data frame, a 2-D array or a list of dicts, in order."""
        table, ys = self._take_table(X, y)
        self._kernels.learn_many(self._plan, self._state, table, ys)

    def predict_many(self, X: Any) -> Any:
        """Predict each row: a series for a data frame, otherwise an array."""
        return series_like(X, self._predict_table(self._features.read_known_table(X)))

    def _predict_table(self, table: Matrix) -> Vector:
        out = np.empty(len(table))
        self._kernels.predict_many(self._plan, self._state, table, out)
        return out

    def _take_table(self, X: Any, y: Any) -> tuple[Matrix, Vector]:
        """Read many rows and their targets, and grow to take any new features."""
        ys = check_numbers("y", y)
        table, new = self._features.read_table(X)
        if len(table) != len(ys):
            raise ValueError(f"X has {len(table)} rows, but y has {len(ys)} values.")
        if new:
            self._grow(new)
        return table, ys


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
