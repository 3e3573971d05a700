from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from river.base import unwrap_estimator

from streamts.base import wrapped
from streamts.base.checks import (
    MAX_SCORED_HORIZON,
    check_count,
    check_target,
)
from streamts.base.features import Names, rows_as_dicts
from streamts.base.forecaster import Forecaster
from streamts.kernels.intervals import conformal, intervals
from streamts.kernels.ledger import calibration
from streamts.kernels.runtime.layout import Layout, Matrix, Vector
from streamts.kernels.runtime.structs import state_of
from streamts.time_series.naive import SeasonalNaive
from streamts.time_series.quantiles import QuantileForecaster, check_levels, columns
from streamts.time_series.scored import ScoredModels, forecasts_of


class Conformal(QuantileForecaster):
    """Adaptive conformal intervals, and anomaly scores, around any forecaster or pipeline.

    It scores the model's own forecasts as their values arrive, so it needs no calibration set,
    and keeps its coverage when the noise changes. Each tail is calibrated by itself, starting from
    the model's quantiles if it has any. Around a streamts forecaster it runs compiled. An update
    costs one forecast, and memory grows in proportion to `horizon`.

    Parameters
    ----------
    model
        The forecaster. Conformal learns on its own copy, which is `conformal.model`.
    horizon
        How many steps ahead have intervals.
    levels
        The coverage of each interval, in percent.

    Examples
    --------
    >>> noise = np.random.default_rng(0).normal(size=2000)
    >>> model = Conformal(SeasonalNaive(), horizon=4, levels=(90,))
    >>> model.forecast_interval(1)
    [{'step': 1, 'forecast': 0.0, 'lo_90': None, 'hi_90': None}]
    >>> model.learn_many(noise.cumsum())
    >>> first, *_, fourth = model.forecast_interval(4)
    >>> first["lo_90"] < first["forecast"] < first["hi_90"] < fourth["hi_90"]
    True
    >>> model.score_one(first["forecast"] + 10) > 0.99
    True
    """

    _adapter: Any

    def __init__(self, model: Any, horizon: int = 1, levels: Sequence[float] = (90,)) -> None:
        wrapped.check_forecaster("model", model)
        last = unwrap_estimator(model)
        if isinstance(last, Conformal):
            raise ValueError("model already has intervals. Give all the levels to one Conformal.")
        self.horizon = check_count("horizon", horizon, 1, MAX_SCORED_HORIZON)
        self.levels = check_levels(levels)
        self._grid = _grid(self.levels)
        self._asked = self._grid[: None if isinstance(last, QuantileForecaster) else 0]
        self._template: Any = None  # a compiled model's settings; its state is part of ours
        if isinstance(model, Forecaster) and model._adapter is None:
            self._template = model._twin()
            self._reads_features = model._reads_features
            self._start(model._features.names)
            if model._state.any():
                state_of(self._fields.model)[:] = model._state
        else:
            self._adapter = ScoredModels([model], self._scored)
            self._start()

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"model": SeasonalNaive()}

    @property
    def model(self) -> Any:
        """The forecaster, with what it has learned. A compiled one is a snapshot."""
        if self._template is None:
            return self._adapter.models[0]
        with self._lock:
            return self._template._twin(self._features.names, state_of(self._fields.model).copy())

    @property
    def _periods(self) -> tuple[int, ...]:
        return wrapped.periods_of(self._settings()["model"])

    def _settings(self) -> dict[str, Any]:
        model = self._adapter.models[0] if self._template is None else self._template
        return {"model": model, "horizon": self.horizon, "levels": self.levels}

    def _dated(self, freq: Any, tz: str | None, holidays: str | None) -> Forecaster:
        if self._template is None:
            return super()._dated(freq, tz, holidays)
        dated = self._template._dated(freq, tz, holidays)
        return self if dated is self._template else type(self)(dated, self.horizon, self.levels)

    def _key(self) -> Any:
        return super()._key(), self._limits, self._periods, len(self._asked)

    @property
    def _limits(self) -> tuple[float, float]:
        last = unwrap_estimator(self._settings()["model"])
        return last._limits if isinstance(last, Forecaster) else (-math.inf, math.inf)

    def _build_layout(self, n_features: int) -> Layout:
        period, has_base = min(self._periods), len(self._asked) > 0
        scores = intervals.layout(self.horizon, self._grid, self._limits, period, has_base)
        if self._template is None:
            return Layout("delegated", intervals=scores)
        model = self._template._layout(n_features)
        return conformal.layout(model, scores, self._scored, n_features, self._asked)

    def _check_names(self, names: Names) -> None:
        if self._template is not None:
            self._template._check_names(names)

    def _combine(self, forecasts: Matrix) -> list[float]:
        return [y if y == y else self._adapter.last for y in forecasts[0].tolist()]

    @property
    def _reach(self) -> int:
        return self.horizon

    @property
    def _scored(self) -> int:
        return intervals.reach(self.horizon)

    def _ask(self, model: Any, horizon: int, xs: Any) -> tuple[Vector, Matrix]:
        """The forecast and the quantiles of a model that runs in Python."""
        xs = None if xs is None else rows_as_dicts(xs)
        base = np.empty((horizon, len(self._asked)))
        if not len(self._asked):
            return forecasts_of([model], horizon, xs)[0], base
        (last, xs), out = wrapped.unwrap(model, xs), np.empty(horizon)
        last._tabulate(xs, self._asked, out, base)
        return out, base

    def _note(self, y: float, models: Sequence[Any], xs: Sequence[Any] | None) -> None:
        conformal.note(self._plan, self._state, y, *self._ask(models[0], self._scored, xs))

    def _see(self, y: float, behind: int) -> None:
        conformal.see(self._plan, self._state, y, behind)

    def _tabulate(self, xs: Any, shares: Vector, out: Vector, table: Matrix) -> bool:
        if self._template is not None:
            return super()._tabulate(xs, shares, out, table)
        forecasts, base = self._ask(self.model, len(out), xs)
        out[:] = np.where(forecasts == forecasts, forecasts, self._adapter.last)
        return conformal.quantiles_of(self._plan, self._state, forecasts, base, shares, table)

    def score_one(self, y: float | None, x: dict[Any, Any] | None = None) -> float:
        """How unusual `y` would be as the next value: the level, from 0 to 1, of the narrowest
        interval that holds it.

        It changes nothing, so call it before `learn_one`. A missing value, and any value before
        there are errors enough, scores 0.
        """
        y, xs = check_target(y), [x] if x else None
        with self._lock:
            if self._template is None:
                return conformal.score_of(self._plan, self._state, *self._ask(self.model, 1, xs), y)
            return self._score(self._read_future(xs, 1), y)

    @functools.cached_property
    def _score(self) -> Callable[[Matrix, float], float]:
        return self._bind(conformal.score)


@functools.lru_cache(64)
def _grid(levels: tuple[float, ...]) -> Vector:
    return calibration.grid(columns(levels).shares)
