from __future__ import annotations

import math
import numbers
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from streamts.base.checks import MAX_PERIOD, MAX_SCORED_HORIZON, check_count, check_horizon
from streamts.base.forecaster import GuardedForecaster
from streamts.kernels.adjust import features as effects_kernel
from streamts.kernels.combine import combiner, history
from streamts.kernels.pool import pool, weighting
from streamts.kernels.robust import envelope
from streamts.kernels.robust import guard as guard_kernel
from streamts.kernels.runtime.layout import Layout, Struct
from streamts.time_series import effects, explanation, members
from streamts.time_series.calendar import EVENTS, LAYERS, CalendarEffect, Dates, within
from streamts.time_series.effects import Effect
from streamts.time_series.explanation import Explanation
from streamts.time_series.quantiles import QuantileForecaster, check_levels

MAX_PERIODS = 8
FREE_REACH = 24
MARGIN = 0.5  # of the series' range: a season and a holiday may meet for the first time


class AutoForecaster(GuardedForecaster, QuantileForecaster):
    """A forecaster with nothing to choose, which gives the expected value and the distribution.

    A pool of ARIMA models and exponential smoothers learns side by side, and handles missing
    steps, glitches and level shifts as SNARIMAX does. A small network, trained on simulated series,
    combines the pool's forecast with cheap ones from the raw history, by their recent errors.
    Features have their effect taken out first, as far as it stands out from the noise.

    Parameters
    ----------
    m
        The length of a season, or several: `(24, 168)` for hourly data. Without it, the
        model finds its `periods`, which takes longer and is a little less accurate.
    horizon
        How far ahead it keeps a record of its errors. It forecasts further too.
    bounds
        The lowest and the highest possible value. Either may be None. With no lowest, a series
        that has never been negative gets no negative forecast.
    guard
        Whether to hold back glitches and detect level shifts.
    levels
        The coverage, in percent, of the intervals that a Panel or a report is to give.
        `forecast_interval` gives these, or 90 if there are none.
    freq, start
        The steps' frequency, as for a Panel, and the time of the first value. With them it learns
        the calendar: see `calendar_effects`. A Panel sets both.
    tz
        The zone whose clock the seasons follow, for steps shorter than a day.
    holidays
        Whose holidays to learn: a country, or a country and a region, as in "US" or "ES-MD".

    Examples
    --------
    >>> model = AutoForecaster(m=4, horizon=4, bounds=(0, None))
    >>> model.learn_many([0, 10, 20, 30] * 25)
    >>> [round(y) for y in model.forecast(6)]
    [0, 10, 20, 30, 0, 10]
    """

    _is_stochastic = False  # River's own test of this fails on a setting that is an empty tuple

    def __init__(
        self,
        m: int | Sequence[int] = 1,
        horizon: int = 1,
        bounds: tuple[float | None, float | None] | None = None,
        *,
        guard: bool = True,
        levels: Sequence[float] = (),
        freq: Any = None,
        start: Any = None,
        tz: str | None = None,
        holidays: str | None = None,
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
        self.levels = check_levels(levels)
        self._dates = dates = Dates(freq, start, tz, holidays)
        self.freq, self.start, self.tz = dates.freq, dates.start, dates.tz
        self.holidays = dates.holidays
        self._seasons = tuple(sorted(set(periods) - {1}))
        self._design = members.chosen(self._seasons)
        self._start()

    @property
    def _periods(self) -> tuple[int, ...]:
        return self._seasons or (1,)

    def _restore(self, parts: dict[str, Any]) -> None:
        cut_down = {"design": members.chosen(self._seasons)} if parts["version"] < 3 else {}
        super()._restore(parts | cut_down)

    @property
    def _limits(self) -> tuple[float, float]:
        low, high = self.bounds or (None, None)
        return -math.inf if low is None else low, math.inf if high is None else high

    def _build_layout(self, n_features: int) -> Layout:
        own = (-math.inf, math.inf) if n_features else self._limits
        inner = self._dates.keep_phase(self._combiner_layout(own), self._seasons)
        # The calendar is inside the features, so that it sees no peak that a flag has.
        inner = self._dates.learn_days(inner, self._seasons)
        inner = effects_kernel.layout(inner, n_features, self._periods, self.horizon)
        marks = envelope.marks_layout(self._periods, MARGIN, self._limits)
        return envelope.layout(inner, marks)

    def _dated(self, freq: Any, tz: str | None, holidays: str | None) -> AutoForecaster:
        dates = {"freq": freq, "start": EVENTS, "tz": tz or self.tz}
        dated = self.clone(dates | {"holidays": holidays or self.holidays})
        dated._design = self._design
        dated._start()
        return dated

    def _combiner_layout(self, limits: tuple[float, float] = (-math.inf, math.inf)) -> Layout:
        # Scoring a season ahead costs little, and serves those who forecast past `horizon`.
        reach = max(self.horizon, min(self._periods[0], FREE_REACH))
        core = members.layout(self._design, self._seasons, reach)
        guard = guard_kernel.layout(core, self._periods, self.guard, 0)
        return combiner.layout(guard, self._seasons, self.horizon, limits)

    @property
    def _effects(self) -> Struct:
        return self._fields.inner

    @property
    def _guard(self) -> Struct:
        return within(self._effects.inner, *LAYERS).inner

    @property
    def periods(self) -> tuple[int, ...]:
        """The seasons in use, shortest first: those in `m`, and those that it has found."""
        past = within(self._effects.inner, *LAYERS).history
        found = history.short_period(past), history.long_period(past)
        return tuple(sorted({*self._seasons, *found} - {1}))

    def explain(self, horizon: int, xs: Sequence[Any] | None = None) -> Explanation:
        """The forecast, split into its level and what each season, feature and date adds."""
        horizon, names = check_horizon(horizon, xs), self._features.names
        with self._lock:
            future, out = self._features.read_future(xs, horizon, self._sparse), np.empty(horizon)
            self._forecast_from(future, out)
            return explanation.split(out, self._fields, self.periods, names, future)

    def feature_effects(self) -> dict[Hashable, Effect]:
        """What each feature does to the series at its recent level, and how far it is trusted."""
        names = self._features.names
        return dict(zip(names, effects.read(self._effects) if names else [], strict=True))

    def calendar_effects(self, days: int = 366) -> list[CalendarEffect]:
        """What the calendar adds on each of the next `days`, or in each week of them, and why."""
        return self._dates.effects(self._effects.inner, check_count("days", days, 0, 100 * 366))

    def member_weights(self, step: int = 1) -> dict[str, float]:
        """Each member's weight in the pool's forecast for `step` steps ahead, heaviest first."""
        step, fields = check_count("step", step, 1), self._guard.core
        weights = weighting.weights_at(fields.weighting, step, pool.active(fields))
        named = zip(self._design, weights, strict=True)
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
