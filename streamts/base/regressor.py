"""A compiled regressor, which can also be the learner inside SNARIMAX."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from typing import Any, Self

from river import base

from streamts.base.checks import check_numbers
from streamts.base.compiled import Compiled
from streamts.base.features import Names, is_frame
from streamts.kernels.layout import Layout, Matrix, Struct, Vector


class Regressor(Compiled, base.Regressor):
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

    def _take_row(self, x: Any) -> Vector:
        """Read features to learn from, and grow to take any new ones."""
        row = self._features.read_usual(x)
        if row is None:
            row, new = self._features.read(x)
            if new:
                self._grow(new)
        return row

    def _take_table(self, X: Any, y: Any) -> tuple[Matrix, Vector]:
        """As `_take_row`, for many rows and their targets."""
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
