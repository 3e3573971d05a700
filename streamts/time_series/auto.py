from __future__ import annotations

import math
import numbers
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from streamts.base.checks import MAX_PERIOD, MAX_SCORED_HORIZON, check_count
from streamts.base.forecaster import GuardedForecaster
from streamts.kernels.effects import layer as effects_kernel
from streamts.kernels.pool import pool, weighting
from streamts.kernels.robust import guard as guard_kernel
from streamts.kernels.runtime.layout import Layout, Struct
from streamts.time_series import effects, members
from streamts.time_series.effects import Effect

MAX_PERIODS = 8
FREE_REACH = 24


class AutoForecaster(GuardedForecaster):
    """A forecaster with no orders to choose.

    A pool of ARIMA models and exponential smoothers learns side by side, on the values and on
    their logarithms. Each step ahead weights them by their recent errors. Missing steps, glitches
    and level shifts are handled as in SNARIMAX. Features have their effect taken out first, as far
    as they have earned trust: see `feature_effects`.

    Parameters
    ----------
    m
        The length of a season, or several: `(24, 168)` for hourly data. 1 for none.
    horizon
        How far ahead the members are scored. Later steps use the weights of the last.
    bounds
        The lowest and the highest possible forecast. Either may be None.
    guard
        Whether to hold back glitches and detect level shifts.

    Examples
    --------
    >>> model = AutoForecaster(m=4, horizon=4, bounds=(0, None))
    >>> model.learn_many([0, 10, 20, 30] * 25)
    >>> [round(y) for y in model.forecast(6)]
    [0, 10, 20, 30, 0, 10]
    """

    def __init__(
        self,
        m: int | Sequence[int] = 1,
        horizon: int = 1,
        bounds: tuple[float | None, float | None] | None = None,
        *,
        guard: bool = True,
    ) -> None:
        several = isinstance(m, Iterable) and not isinstance(m, str)
        given: Any = m if several else [m]
        periods = [check_count("m", period, 1, MAX_PERIOD) for period in given]
        if not 1 <= len(periods) <= MAX_PERIODS:
            raise ValueError(f"m must hold 1 to {MAX_PERIODS} periods, but holds {len(periods)}.")
        self.m = tuple(periods) if several else periods[0]
        self.horizon = check_count("horizon", horizon, 1, MAX_SCORED_HORIZON)
        self.bounds = None if bounds is None else _check_bounds(bounds)
        self.guard = bool(guard)
        self._seasons = tuple(sorted(set(periods) - {1}))
        self._design = members.chosen(self._seasons)
        self._start()

    @property
    def _periods(self) -> tuple[int, ...]:
        return self._seasons or (1,)

    @property
    def _members(self) -> tuple[str, ...]:
        return self._design or members.first(self._seasons)

    @property
    def _limits(self) -> tuple[float, float]:
        low, high = self.bounds or (None, None)
        return -math.inf if low is None else low, math.inf if high is None else high

    def _build_layout(self, n_features: int) -> Layout:
        # Scoring a season ahead costs little, and serves those who forecast past `horizon`.
        reach = max(self.horizon, min(self._periods[0], FREE_REACH))
        limits = (-math.inf, math.inf) if n_features else self._limits
        core = members.layout(self._members, self._seasons, reach)
        inner = guard_kernel.layout(core, self._periods, self.guard, 0, limits)
        return effects_kernel.layout(inner, n_features, self._periods, self.horizon, self._limits)

    @property
    def _effects(self) -> Struct:
        return self._fields

    @property
    def _guard(self) -> Struct:
        return self._effects.inner

    def feature_effects(self) -> dict[Hashable, Effect]:
        """What each feature does to the series at its recent level, and how far it is trusted."""
        names = self._features.names
        return dict(zip(names, effects.read(self._effects) if names else [], strict=True))

    def member_weights(self, step: int = 1) -> dict[str, float]:
        """Each member's weight in the forecast for `step` steps ahead, heaviest first."""
        step, fields = check_count("step", step, 1), self._guard.core
        weights = weighting.weights_at(fields.weighting, step, pool.active(fields))
        named = zip(self._members, weights, strict=True)
        return dict(sorted(named, key=lambda member: -member[1]))


def _check_bounds(bounds: Any) -> tuple[float | None, float | None]:
    if isinstance(bounds, list | tuple) and len(bounds) == 2:
        sides = zip(bounds, (-math.inf, math.inf), strict=True)
        low, high = (open_side if side is None else side for side, open_side in sides)
        if all(isinstance(side, numbers.Real) for side in (low, high)) and low < high:
            return None if math.isinf(low) else float(low), None if math.isinf(high) else float(
                high
            )
    raise ValueError(
        f"bounds must be a pair (low, high) with low below high, but is {bounds!r}. "
        "Pass None for a side that has no bound."
    )
