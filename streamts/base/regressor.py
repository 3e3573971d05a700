"""A compiled regressor, which can also be the learner inside SNARIMAX."""

from __future__ import annotations

import abc
import sys
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Self

import numpy as np
from river import base, proba

from streamts.base.categories import Tabular
from streamts.base.checks import LARGEST, check_between, check_number, check_numbers
from streamts.base.compiled import spans
from streamts.base.features import Names, is_frame
from streamts.kernels.learners import regressor
from streamts.kernels.runtime.layout import Layout, Matrix, Struct, Vector


class Regressor(Tabular, base.Regressor):
    """Its layout comes from `regressor.layout`."""

    _shortcuts = "_learn", "_predict"
    _learn: Callable[..., None] | None = None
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

    def learn_one(
        self, x: dict[Any, Any], y: Any, w: float = 1.0, *, sample_weight: float | None = None
    ) -> None:
        """Learn one row. Without a target, it is skipped.

        `w`, or `sample_weight`, is how much the row counts beside the others.
        """
        if type(y) is not float or abs(y) > LARGEST:
            y = check_number("y", y)
        if type(w) is not float or w != 1.0 or sample_weight is not None:
            w = check_weight(w, sample_weight)
        if (  # No call comes between the last tests and the kernel, so no other thread can.
            self._features.read_usual(x) is self._features.row
            and self._features.source is x
            and self._learn is not None
        ):
            self._learn(y, self._features.row, w)
            return
        with self._lock:
            row = self._take_row(x)
            if self._learn is None:
                self._learn = self._bind(regressor.learn_one)
            self._learn(y, row, w)

    def predict_one(self, x: dict[Any, Any], with_dist: bool = False) -> Any:
        """The expected value of the target; with `with_dist`, as `predict_dist_one`."""
        if with_dist:
            return self.predict_dist_one(x)
        if (
            self._features.read_usual(x) is self._features.row
            and self._features.source is x
            and self._predict is not None
        ):
            return self._predict(self._features.row)
        with self._lock:
            if self._predict is None:
                self._predict = self._bind(regressor.predict_one)
            return self._predict(self._read_row(x))

    def predict_dist_one(self, x: dict[Any, Any]) -> proba.Gaussian:
        """A Gaussian around the prediction, wider where errors are larger or rows were few."""
        with self._lock:
            mean, variance = regressor.distribution(self._plan, self._state, self._read_row(x))
        # Without any variance, River gives 0 for `cdf` everywhere.
        return proba.Gaussian._from_state(1, mean, max(variance, sys.float_info.min), 0)

    def learn_many(self, X: Any, y: Any, w: Any = None, *, sample_weight: Any = None) -> None:
        """Learn each row of a data frame, a 2-D array or a list of dicts, in order.

        `w`, or `sample_weight`, has a weight for each row.
        """
        ys = check_numbers("y", y)
        ws = check_weights(w, sample_weight, len(ys))
        with self._in_bulk():
            table = self._take_table(X, len(ys))
            for span in spans(len(ys)):
                regressor.learn_many(
                    self._plan, self._state, ys[span], table[span], ws[span], False
                )

    def predict_many(self, X: Any) -> Any:
        """Predict each row: a series for a data frame, otherwise an array."""
        with self._lock:
            return series_like(X, self._predict_table(self._read_table(X)[0]))

    def _predict_table(self, table: Matrix) -> Vector:
        out = np.empty(len(table))
        for span in spans(len(out)):
            regressor.predict_many(self._plan, self._state, table[span], out[span])
        return out

    def _line(self) -> tuple[float, dict[Hashable, float]]:
        """The linear model's intercept and slopes, for a row that has every feature."""
        with self._lock:
            line = self._fields.baseline
            slopes = line.learner.weights[1:]
            intercept = line.level - slopes @ line.moments.means[1:] + self._presence()
            return float(intercept), dict(zip(self._features.names, slopes.tolist(), strict=True))

    def _presence(self) -> float:
        """What it adds to a prediction that no feature is absent."""
        absence = self._fields.absence
        return float(-absence.effects @ absence.shares)


def check_weight(w: Any, sample_weight: Any) -> float:
    """The weight of one row, under either name."""
    if sample_weight is not None and w != 1.0:
        raise TypeError("Pass w or sample_weight, but not both.")
    name, given = ("w", w) if sample_weight is None else ("sample_weight", sample_weight)
    return check_between(name, check_number(name, given), 0, LARGEST)


def check_weights(w: Any, sample_weight: Any, n_rows: int) -> Vector:
    """A weight for each row, under either name. One number stands for all."""
    if sample_weight is not None and w is not None:
        raise TypeError("Pass w or sample_weight, but not both.")
    name, given = ("w", w) if sample_weight is None else ("sample_weight", sample_weight)
    if given is None or np.isscalar(given):
        return np.full(n_rows, 1.0 if given is None else check_weight(given, None))
    weights = check_numbers(name, given)
    if len(weights) != n_rows:
        raise ValueError(f"{name} has {len(weights)} values, but y has {n_rows}.")
    for i in np.flatnonzero(~(weights >= 0))[:1]:
        check_between(f"{name}[{i}]", float(weights[i]), 0, LARGEST)
    return weights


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
