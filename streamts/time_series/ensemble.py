from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from streamts.base.checks import MAX_SCORED_HORIZON, check_count
from streamts.base.forecaster import Forecaster
from streamts.base.wrapped import check_forecaster
from streamts.kernels.pool import ensemble, weighting
from streamts.kernels.runtime.layout import Layout, Matrix
from streamts.time_series.naive import SeasonalNaive
from streamts.time_series.scored import ScoredModels, forecasts_of

MAX_MODELS = 1_000


class Ensemble(Forecaster):
    """Combines forecasters, or picks the best, by their recent errors at each step ahead.

    This is AutoForecaster's weighting over models of your choice: ours, River's or pipelines.
    A model that cannot forecast yet counts as the last value, and one that diverges is reined in.

    Parameters
    ----------
    models
        The forecasters. The ensemble learns on its own copies, which are `ensemble.models`.
    horizon
        How many steps ahead are scored. Later steps use the weights of the last.
    pick_best
        Whether to follow only the model with the least recent error at each step ahead.

    Examples
    --------
    >>> model = Ensemble([SeasonalNaive(1), SeasonalNaive(4)], horizon=2, pick_best=True)
    >>> model.learn_many([0, 10, 20, 30] * 10)
    >>> model.forecast(2), model.member_weights(step=1)
    ([0.0, 10.0], [0.0, 1.0])
    """

    _adapter: ScoredModels

    def __init__(self, models: Sequence[Any], horizon: int = 1, *, pick_best: bool = False) -> None:
        if not isinstance(models, list | tuple) or not 1 <= len(models) <= MAX_MODELS:
            raise ValueError(f"models must be a list of 1 to {MAX_MODELS:,} forecasters.")
        self.horizon = check_count("horizon", horizon, 1, MAX_SCORED_HORIZON)
        self.pick_best = bool(pick_best)
        checked = [check_forecaster(f"models[{i}]", model) for i, model in enumerate(models)]
        self._adapter = ScoredModels(checked, self.horizon)
        self._start()

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"models": [SeasonalNaive(1), SeasonalNaive(4)]}

    @property
    def models(self) -> list[Any]:
        """The ensemble's own copies, with what they have learned."""
        return list(self._adapter.models)

    def _build_layout(self, n_features: int) -> Layout:
        return ensemble.layout(len(self.models), self.horizon, self.pick_best)

    def _see(self, y: float, behind: int) -> None:
        pass

    def _note(self, y: float, models: Sequence[Any], xs: Sequence[Any] | None) -> None:
        ensemble.note(self._plan, self._state, y, forecasts_of(models, self.horizon, xs))

    def _combine(self, forecasts: Matrix) -> list[float]:
        out = np.zeros(forecasts.shape[1])
        ensemble.combine(self._plan, self._state, forecasts, out)
        return out.tolist()

    def member_weights(self, step: int = 1) -> list[float]:
        """The weight of each of `models` in the forecast for `step` steps ahead."""
        step = check_count("step", step, 1)
        return weighting.weights_at(self._fields.weighting, step, len(self.models))
