from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

from river.base import unwrap_estimator

from streamts.base.checks import (
    MAX_SCORED_HORIZON,
    check_count,
    check_target,
)
from streamts.base.features import Names
from streamts.base.forecaster import Forecaster
from streamts.base.wrapped import check_forecaster
from streamts.kernels.intervals import conformal, intervals
from streamts.kernels.runtime.layout import Layout, Matrix, Vector
from streamts.kernels.runtime.structs import state_of
from streamts.time_series.naive import SeasonalNaive
from streamts.time_series.quantiles import QuantileForecaster, check_levels
from streamts.time_series.scored import ScoredModels

MAX_PENDING = 10**8  # twice the words that forecasts awaiting their values may take


class Conformal(QuantileForecaster):
    """Adaptive conformal intervals, and anomaly scores, around any forecaster or pipeline.

    It scores the model's own forecasts as their values arrive, so it needs no calibration set,
    and keeps its coverage when the noise changes. Intervals are centred on the forecast, and
    nested. Around a streamts forecaster it runs compiled. An update costs one forecast.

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
    >>> import numpy as np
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
        check_forecaster("model", model)
        if isinstance(unwrap_estimator(model), Conformal):
            raise ValueError("model already has intervals. Give all the levels to one Conformal.")
        self.horizon = check_count("horizon", horizon, 1, MAX_SCORED_HORIZON)
        self.levels = check_levels(levels)
        if self.horizon**2 * (1 + len(self.levels)) > MAX_PENDING:
            raise ValueError(f"horizon {horizon:,} is too long for {len(self.levels)} levels.")
        self._template: Any = None  # a compiled model's settings; its state is part of ours
        if isinstance(model, Forecaster) and model._adapter is None:
            self._template = model._twin()
            self._reads_features = model._reads_features
            self._start(model._features.names)
            if model._state.any():
                state_of(self._fields.model)[:] = model._state
        else:
            self._adapter = ScoredModels([model], self.horizon)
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
        return getattr(unwrap_estimator(self._settings()["model"]), "_periods", (1,))

    def _settings(self) -> dict[str, Any]:
        model = self._adapter.models[0] if self._template is None else self._template
        return {"model": model, "horizon": self.horizon, "levels": self.levels}

    def _key(self) -> Any:
        return super()._key(), self._limits

    @property
    def _limits(self) -> tuple[float, float]:
        last = unwrap_estimator(self._settings()["model"])
        return last._limits if isinstance(last, Forecaster) else (-math.inf, math.inf)

    def _build_layout(self, n_features: int) -> Layout:
        scores = intervals.layout(self.horizon, self.levels, self._limits)
        if self._template is None:
            return Layout("delegated", intervals=scores)
        return conformal.layout(
            self._template._layout(n_features), scores, self.horizon, n_features
        )

    def _check_names(self, names: Names) -> None:
        if self._template is not None:
            self._template._check_names(names)

    def _note(self, y: float, forecasts: Matrix) -> None:
        conformal.note(self._plan, self._state, y, forecasts)

    def _combine(self, forecasts: Matrix) -> list[float]:
        return [y if y == y else self._adapter.last for y in forecasts[0].tolist()]

    @property
    def _reach(self) -> int:
        return self.horizon

    def _tabulate(self, xs: Any, shares: Vector, out: Vector, table: Matrix) -> bool:
        if len(out) > self.horizon:
            raise ValueError(
                f"horizon is {len(out)}, but intervals are kept for {self.horizon} steps. "
                f"Build the model as Conformal(model, horizon={len(out)})."
            )
        if self._template is not None:
            return super()._tabulate(xs, shares, out, table)
        out[:] = self.forecast(len(out), xs)
        return conformal.around(self._plan, self._state, shares, out, table)

    def score_one(self, y: float | None, x: dict[Any, Any] | None = None) -> float:
        """How unusual `y` would be as the next value: the share of recent errors that were smaller.

        It changes nothing, so call it before `learn_one`. A missing value, and any value before
        there are errors enough, scores 0.
        """
        with self._lock:
            error = abs(check_target(y) - self.forecast(1, [x] if x else None)[0])
            return conformal.score_of(self._plan, self._state, error)
