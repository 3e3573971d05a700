"""A forecast, split into parts that add up to it."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from streamts.kernels import drivers
from streamts.kernels.runtime.layout import Matrix, Struct, Vector
from streamts.kernels.runtime.structs import state_of
from streamts.time_series import effects


class Explanation(NamedTuple):
    """A forecast and its parts. Each list has a number for each step ahead, in the series' unit.

    Attributes
    ----------
    forecast
        What `forecast` returns, and the sum of all the rest.
    level
        The forecast with no season or calendar, and every feature as usual. It holds the trend.
    seasons
        What each season adds, by its period.
    features
        What each feature adds by not being at its `usual` value: see `Effect`. Features that
        multiply give more together than apart, and share the excess by the size of their effects.
    calendar
        What the date adds, for a model that knows the dates. Otherwise zeros.
    """

    forecast: list[float]
    level: list[float]
    seasons: dict[int, list[float]]
    features: dict[Hashable, list[float]]
    calendar: list[float]


def split(
    forecast: Vector, model: Struct, periods: Sequence[int], names: Sequence[Hashable], xs: Matrix
) -> Explanation:
    """`model` is the envelope that made `forecast`. `periods` ascend."""
    horizon, longest, layer = len(forecast), max(periods, default=0), model.inner
    plan, state = model._layout.new_plan(), state_of(model).copy()
    if layer.inner._layout.kind.name in ("calendar", "weeks"):
        model._layout.view(plan, state).inner.inner.started = 0  # and so it adds nothing

    def ahead(features: Matrix) -> Vector:
        out = np.empty(len(features))
        drivers.forecast(plan, state, features, out)
        return out

    usual = effects.usual_values(layer) if names else np.empty(0)
    path = ahead(np.tile(usual, (max(horizon, longest) + longest, 1)))
    undated, ordinary = ahead(xs), path[:horizon]

    alone = np.empty((len(names), horizon))
    for k in range(len(names)):
        alone[k] = ahead(np.where(np.arange(len(names)) == k, xs, usual)) - ordinary
    sizes = np.abs(alone).sum(axis=0)
    alone += (undated - ordinary - alone.sum(axis=0)) * (np.abs(alone) / np.where(sizes, sizes, 1))

    seasons = {}
    for period in periods:
        smooth = _moving_mean(path, period)
        seasons[period], path = (path - smooth)[:horizon], smooth
    return Explanation(
        forecast.tolist(),
        (undated - alone.sum(axis=0) - sum(seasons.values())).tolist(),
        {period: season.tolist() for period, season in seasons.items()},
        dict(zip(names, alone.tolist(), strict=True)),
        (forecast - undated).tolist(),
    )


def _moving_mean(path: Vector, period: int) -> Vector:
    """The centred mean over one period. Past each end, the season and the trend are carried on."""
    first, last = path[:period], path[-period:]
    before = first - (path[period : 2 * period] - first).mean()
    after = last + (last - path[-2 * period : -period]).mean()
    sums = np.cumsum(np.concatenate([[0.0], before - path[0], path - path[0], after - path[0]]))
    means = (sums[period:] - sums[:-period]) / period
    early, late = period - period // 2, period - (period - 1) // 2  # these differ if it is even
    return path[0] + (means[early:][: len(path)] + means[late:][: len(path)]) / 2
