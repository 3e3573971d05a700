"""SNARIMAX around a regressor that is not compiled."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from river import compose

from streamts.base.checks import LARGEST, check_number
from streamts.base.compiled import Compiled
from streamts.base.features import TIMES, Features
from streamts.kernels import history
from streamts.kernels.layout import Layout
from streamts.time_series.orders import Orders


class RiverArima(Compiled):
    """Shows a River regressor the feature dicts and targets that River's own SNARIMAX would."""

    def __init__(self, orders: Sequence[int], regressor: Any) -> None:
        self.orders = Orders(*orders)
        self.regressor = regressor
        ar, ma = self.orders.lags(cross=False)
        self._lags = ar | ma
        self._longest = max(self._lags.values(), default=0)
        self._row = np.empty(len(self._lags))
        self._entries: tuple[Any, ...] = ()
        self._learned = Features()
        # Other transformers may be there to handle dates and None; scalers only fail on them.
        steps = list(regressor.steps.values()) if isinstance(regressor, compose.Pipeline) else []
        self._numbers_only = all(type(step).__name__.endswith("Scaler") for step in steps[:-1])
        self._start()

    def _build_layout(self, n_features: int) -> Layout:
        return self.orders.history_layout(cross=False)

    def _attributes(self) -> dict[str, Any]:
        return {"_learned": self._learned}

    def _bind(self) -> tuple[Any, ...]:
        entries = history.read_step, history.record_step, history.read_lags
        self._entries = tuple(entry.unchecked(self._plan) for entry in entries)
        return self._entries

    def _exogenous(self, x: Any) -> dict[Any, Any]:
        """A copy of `x` without the values that would ruin the regressor."""
        if type(x) is not dict and not isinstance(x, Mapping):
            raise TypeError(f"x must be a dict of features, but is {x!r}.")
        if not self._lags.keys().isdisjoint(x):
            raise lag_name_error(next(name for name in x if name in self._lags))
        kept = dict(x)
        for name, value in x.items():
            if isinstance(value, float):
                if not -LARGEST <= value <= LARGEST:
                    check_number(f"Feature {name!r}", value)
                    del kept[name]
            elif self._numbers_only and (value is None or isinstance(value, TIMES)):
                del kept[name]
        return kept

    def _with_lags(self, x: dict[Any, Any], seen: int) -> dict[Any, Any]:
        values = zip(self._lags, self._row.tolist(), strict=False)
        x.update(
            values if seen >= self._longest else (v for v in values if self._lags[v[0]] <= seen)
        )
        return x

    def _step(self, y: float, x: Any) -> None:
        read_step, record_step, _ = self._entries or self._bind()
        x = {} if x is None else self._exogenous(x)
        names = None if x.keys() <= self._learned.positions.keys() else tuple(x)
        seen, change = read_step(self._plan, self._state, y, self._row)
        prediction = 0.0
        if seen >= 0:
            self._with_lags(x, seen)
            prediction = self.regressor.predict_one(x)
            if y == y:
                self.regressor.learn_one(x, change)
        record_step(self._plan, self._state, y, change, prediction or 0.0)
        if names and len(self._learned.names) + len(names) <= MAX_WATCHED:
            self._learned = Features(dict.fromkeys(self._learned.names + names))

    def _ahead(self, horizon: int, xs: Sequence[Any] | None) -> list[float]:
        read_step, _, read_lags = self._entries or self._bind()
        seen, _ = read_step(self._plan, self._state, 0.0, self._row)
        if seen < 0:
            return [history.last_level(self._fields)] * horizon
        if self._learned.names:
            rows = [{}] if xs is None else [x or {} for x in xs]
            self._learned.warn_absent(
                n for n in self._learned.names if any(n not in x for x in rows)
            )
        ahead = np.empty(horizon)
        for step in range(horizon):
            x = {} if xs is None or xs[step] is None else self._exogenous(xs[step])
            read_lags(self._plan, self._state, ahead, step, self._row)
            ahead[step] = self.regressor.predict_one(self._with_lags(x, seen + step)) or 0.0
        history.integrate_changes(self._plan, self._state, ahead)
        return ahead.tolist()


MAX_WATCHED = 200  # names kept for the warning; sparse features could bring any number


def lag_name_error(name: Any) -> ValueError:
    return ValueError(f"The feature {name!r} has the name of one of the model's lags. Rename it.")
