from __future__ import annotations

from typing import Any

from river.base import unwrap_estimator

from streamts.base.forecaster import Forecaster
from streamts.base.wrapped import periods_of


def seasons_of(model: Any) -> list[tuple[int, ...]]:
    """The periods of each forecaster inside `model`, as far as they can be told.

    >>> from streamts import AutoForecaster, Ensemble, SeasonalNaive
    >>> seasons_of(Ensemble([SeasonalNaive(12), AutoForecaster((24, 168))], horizon=1))
    [(12,), (24, 168)]
    """
    last = unwrap_estimator(model)
    if not isinstance(last, Forecaster):
        return [periods_of(last)]
    settings = last._settings()
    members = [settings["model"]] if "model" in settings else settings.get("models", ())
    return [periods for member in members for periods in seasons_of(member)] or [last._periods]
