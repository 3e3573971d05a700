"""The adapter of SNARIMAX, for a regressor that is not compiled."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from streamts.base.compiled import Compiled
from streamts.base.features import Features
from streamts.base.foreign import screened
from streamts.kernels.arima import history
from streamts.kernels.runtime.layout import Layout
from streamts.time_series.orders import Orders

MAX_WATCHED = 200  # names kept for the warning; sparse features could bring any number


class RiverArima(Compiled):
    """Shows a River regressor the feature dicts and targets that River's own SNARIMAX would."""

    def __init__(self, orders: Sequence[int], regressor: Any) -> None:
        self.orders = Orders(*orders)
        self.regressor = regressor
        ar, ma = self.orders.lags(cross=False)
        self._lags = ar | ma
        self._longest = max(self._lags.values(), default=0)
        self._row: Any = np.empty(len(self._lags))
        self._cells = tuple(zip(self._lags, range(len(self._lags)), strict=True))
        self._values = self._row.data
        self._learned = Features()
        self._start()

    def _build_layout(self, n_features: int) -> Layout:
        return self.orders.model(cross=False).history_layout(keep=self.orders.p)

    def _attributes(self) -> dict[str, Any]:
        return {"_learned": self._learned.names}

    def _restore(self, parts: dict[str, Any]) -> None:
        super()._restore(parts)
        self._learned = Features(parts["attributes"]["_learned"])

    @functools.cached_property
    def _entries(self) -> list[Callable[..., Any]]:
        entries = history.read_step, history.record_step, history.read_lags
        return [self._bind(entry) for entry in entries]

    def _exogenous(self, x: Any) -> dict[Any, Any]:
        """A copy of `x` without the values that would ruin the regressor."""
        features = dict(screened(self.regressor, x))
        if not self._lags.keys().isdisjoint(features):
            raise lag_name_error(next(name for name in features if name in self._lags))
        return features

    def learn(self, owner: Any, y: float, x: Any) -> None:
        read_step, record_step, _ = self._entries
        features, new = {}, None
        if x is not None and self._learned.read_usual(x) is not None:
            features = x.copy()
        elif x is not None:
            features = self._exogenous(x)
            if not features.keys() <= self._learned.positions.keys():
                new = [name for name in features if name not in self._learned.positions]
        seen, change = read_step(self._row, y)
        prediction = 0.0
        if seen >= 0:
            values = self._values
            for name, i in self._cells if seen >= self._longest else self._cells_within(seen):
                features[name] = values[i]
            prediction = self.regressor.predict_one(features) or 0.0
            if y == y:
                self.regressor.learn_one(features, change)
        record_step(self._row, y, change, prediction)
        if new and len(self._learned.names) + len(new) <= MAX_WATCHED:
            self._learned = Features((*self._learned.names, *new))

    def _cells_within(self, seen: int) -> list[tuple[str, int]]:
        return [cell for cell in self._cells if self._lags[cell[0]] <= seen]

    def forecast(self, owner: Any, horizon: int, xs: Sequence[Any] | None) -> list[float]:
        read_step, _, read_lags = self._entries
        row: Any = np.empty(len(self._row))  # its own, since threads may forecast at once
        seen, _ = read_step(row, 0.0)
        if seen < 0:
            return [history.last_level(self._fields)] * horizon
        if names := self._learned.names:
            rows = [{}] if xs is None else [x or {} for x in xs]
            self._learned.warn_absent(n for n in names if any(n not in x for x in rows))

        ahead, values, predict = np.empty(2 * horizon), row.data, self.regressor.predict_one
        for step in range(horizon):
            features = {} if xs is None or xs[step] is None else self._exogenous(xs[step])
            for name, i in (
                self._cells if seen >= self._longest else self._cells_within(seen + step)
            ):
                features[name] = values[i]
            read_lags(row, ahead, step, predict(features) or 0.0)
        return ahead[horizon:].tolist()


def lag_name_error(name: Any) -> ValueError:
    return ValueError(f"The feature {name!r} has the name of one of the model's lags. Rename it.")
