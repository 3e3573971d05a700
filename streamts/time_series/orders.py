"""Which lags an ARIMA order uses, what they are called, and how large their weights may be."""

from __future__ import annotations

from typing import NamedTuple

from streamts.base.regressor import Regressor
from streamts.kernels.arima import arima, history
from streamts.kernels.runtime.layout import Layout
from streamts.time_series.differencer import Differencer

# Prior standard deviations of the weights
FIRST_LAG, OTHER_LAG, CONSTANT = 0.7, 0.3, 1.0
SEASON_LAG = 0.7
CROSS_LAGS = 3


class Orders(NamedTuple):
    p: int
    d: int
    q: int
    m: int = 1
    sp: int = 0
    sd: int = 0
    sq: int = 0

    def lags(self, cross: bool) -> tuple[dict[str, int], dict[str, int]]:
        """The autoregressive and the moving-average lags, by name.

        Without `cross` they are River's. With it, no lag comes twice, and each seasonal lag is
        followed by those that multiplying the plain and seasonal polynomials gives.
        """
        return self._lags("y", self.p, self.sp, cross), self._lags("e", self.q, self.sq, cross)

    def _lags(self, letter: str, plain: int, seasonal: int, cross: bool) -> dict[str, int]:
        lags = {f"{letter}-{lag}": lag for lag in range(1, plain + 1)}
        for season in range(self.m, self.m * seasonal + 1, self.m):
            for lag in range(season, season + 1 + cross * min(plain, CROSS_LAGS)):
                if not cross or lag > plain:
                    lags[f"s{letter}-{lag}"] = lag
        return lags

    def model(self, cross: bool = True) -> Lags:
        ar, ma = self.lags(cross)
        return Lags(tuple(ar.values()), tuple(ma.values()), self.d, self.sd, self.m)


class Lags(NamedTuple):
    """An ARIMA model by its lags, which need not follow from orders."""

    ar: tuple[int, ...]
    ma: tuple[int, ...] = ()
    d: int = 0
    sd: int = 0
    m: int = 1

    @property
    def differencer(self) -> Differencer:
        return Differencer(self.d) * Differencer(self.sd, self.m)

    def history_layout(self, keep: int = 0) -> Layout:
        return history.layout(self.differencer.coeffs, self.ar, self.ma, keep)

    def _prior(self, lag: int) -> float:
        if lag == 1:
            return FIRST_LAG
        return SEASON_LAG if self.m > 1 and lag in (self.m, self.m + 1) else OTHER_LAG

    @property
    def has_constant(self) -> bool:
        return self.d + self.sd == 0

    def core_layout(self, regressor: Regressor, n_features: int = 0, keep: int = 0) -> Layout:
        """At least `keep` past values are remembered."""
        constant = self.has_constant
        priors = [self._prior(lag) for lag in self.ar + self.ma]
        learner = regressor._learner_layout(priors + [CONSTANT] * constant, constant, n_features)
        order = self.d + self.sd
        return arima.layout(self.history_layout(keep), learner, order, constant, n_features)
