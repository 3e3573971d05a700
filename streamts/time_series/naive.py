from __future__ import annotations

from streamts.base.checks import MAX_PERIOD, check_count
from streamts.base.forecaster import Forecaster
from streamts.kernels.runtime.layout import Layout
from streamts.kernels.smoothing import naive


class SeasonalNaive(Forecaster):
    """Repeats the last season: the baseline that other forecasters have to beat.

    Until it has seen a whole season it repeats the last value. A missing step keeps the value from
    the season before. It ignores features, and has no guard against glitches.

    Parameters
    ----------
    m
        The length of a season. With 1, it repeats the last value.

    Examples
    --------
    >>> model = SeasonalNaive(m=3)
    >>> model.learn_many([1, 2, 3, 4, None, 6])
    >>> model.forecast(4)
    [4.0, 2.0, 6.0, 4.0]
    """

    _reads_features = False

    def __init__(self, m: int = 1) -> None:
        self.m = check_count("m", m, 1, MAX_PERIOD)
        self._start()

    def _build_layout(self, n_features: int) -> Layout:
        return naive.layout(self.m)

    @property
    def _periods(self) -> tuple[int, ...]:
        return (self.m,)
