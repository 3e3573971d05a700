from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from streamts.base.checks import MAX_PERIOD, check_between, check_count
from streamts.base.forecaster import GuardedForecaster
from streamts.kernels.runtime.layout import Layout
from streamts.kernels.smoothing import smoother


class HoltWinters(GuardedForecaster):
    """Exponential smoothing of a level, and optionally of a damped trend and a season.

    It has SNARIMAX's handling of missing steps and glitches, and its bounds on forecasts. It
    ignores features. An update takes O(1) time.

    The first season sets the level and the seasonal terms, and the trend starts at zero; until
    then the forecast is the last value. The level and each seasonal term are plain averages
    while that moves them faster than `alpha` and `gamma` would.

    Parameters
    ----------
    alpha
        How quickly the level follows the series, from 0 to 1.
    beta
        How quickly the trend follows the level's changes. None for no trend.
    gamma
        How quickly the seasonal terms change. It goes with `seasonality`.
    seasonality
        The length of a season, or 0 for none.
    multiplicative
        Whether the season scales the level, or adds to it. It suits series that keep one sign.
    damping
        The share of the trend that lasts each further step. Below 1, forecasts level off.
    guard
        Whether to hold back glitches and detect level shifts.

    Examples
    --------
    >>> model = HoltWinters(alpha=0.3, beta=0.1, gamma=0.3, seasonality=4)
    >>> model.learn_many([t + 10 * (t % 4 == 0) for t in range(200)])
    >>> [round(y, 1) for y in model.forecast(5)]
    [210.0, 201.0, 202.0, 203.0, 214.0]
    """

    _reads_features = False

    def __init__(
        self,
        alpha: float,
        beta: float | None = None,
        gamma: float | None = None,
        seasonality: int = 0,
        multiplicative: bool = False,
        damping: float = 1.0,
        *,
        guard: bool = True,
    ) -> None:
        self.alpha = check_between("alpha", alpha, 0, 1)
        self.beta = None if beta is None else check_between("beta", beta, 0, 1)
        self.gamma = None if gamma is None else check_between("gamma", gamma, 0, 1)
        self.seasonality = check_count("seasonality", seasonality, 0, MAX_PERIOD)
        self.multiplicative = bool(multiplicative)
        self.damping = check_between("damping", damping, 0, 1, above=True)
        self.guard = bool(guard)
        if self.seasonality and gamma is None:
            raise ValueError("gamma must be given with seasonality. Try gamma=0.1.")
        if self.gamma and not self.seasonality:
            raise ValueError("seasonality, the length of a season, must be given with gamma.")
        self._start()

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"alpha": 0.3}

    @property
    def _periods(self) -> tuple[int, ...]:
        return (max(self.seasonality, 1),)

    def _build_layout(self, n_features: int) -> Layout:
        rates = self.alpha, self.beta or 0.0, self.gamma or 0.0
        settings = smoother.Smoothing(*rates, self.seasonality, self.multiplicative, self.damping)
        return self._enveloped(self._guarded(smoother.layout(settings), 0))
