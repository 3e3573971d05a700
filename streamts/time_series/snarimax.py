from __future__ import annotations

import collections
import types
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from streamts.base.checks import MAX_PERIOD, check_count
from streamts.base.features import Names
from streamts.base.forecaster import GuardedForecaster
from streamts.base.foreign import own_copy
from streamts.base.regressor import Regressor
from streamts.kernels import ring
from streamts.kernels.adjust import features as effects_kernel
from streamts.kernels.runtime.layout import Layout, Struct
from streamts.regression.rls import RLSRegressor
from streamts.time_series import effects
from streamts.time_series.differencer import Differencer
from streamts.time_series.orders import Orders
from streamts.time_series.river_arima import RiverArima, lag_name_error

MAX_ORDER = 1_000
MAX_SEASONAL_ORDER = 100
MAX_DIFFERENCES = 10
MAX_REACH = 10_000_000  # steps back to the oldest lag


class SNARIMAX(GuardedForecaster):
    """Seasonal, non-linear, autoregressive, integrated, moving-average model with exogenous inputs.

    The effect of any features is taken out first. A regressor then predicts the differenced series
    from its own lags and its past errors. An order of zero switches that part off. Steps are
    evenly spaced; None or NaN is a missing one. Until there is history enough to difference, the
    forecast is the last value.

    With the default regressor, an update takes O(n²) time for n weights, and the model cannot
    diverge: glitches are held back, level shifts are followed, and forecasts stay near the range
    that the series has covered, widened by its trend and by unusual features.

    Parameters
    ----------
    p, d, q
        How many past values, differences and past errors to use.
    m
        The length of a season, for the seasonal orders and for the guard.
    sp, sd, sq
        The same three orders, in whole seasons.
    regressor
        None for an `RLSRegressor`. A streamts regressor lends its settings, and runs compiled.
        Any other River regressor or pipeline sees what River's SNARIMAX would show it, with no
        guard and no bounds. The model learns on its own copy, which is `model.regressor`.
    guard
        Whether to hold back glitches and detect level shifts.

    Examples
    --------
    >>> model = SNARIMAX(p=1, d=0, q=0, m=4, sd=1)
    >>> model.learn_many([0, 10, 20, 30] * 25)
    >>> model.learn_one(None)
    >>> [round(y) for y in model.forecast(horizon=5)]
    [10, 20, 30, 0, 10]
    """

    _adapter: RiverArima | None

    def __init__(
        self,
        p: int,
        d: int,
        q: int,
        m: int = 1,
        sp: int = 0,
        sd: int = 0,
        sq: int = 0,
        regressor: Any = None,
        *,
        guard: bool = True,
    ) -> None:
        self.p = check_count("p", p, 0, MAX_ORDER)
        self.d = check_count("d", d, 0, MAX_DIFFERENCES)
        self.q = check_count("q", q, 0, MAX_ORDER)
        self.m = check_count("m", m, 1, MAX_PERIOD)
        most = MAX_REACH // self.m
        self.sp = check_count("sp", sp, 0, min(most, MAX_SEASONAL_ORDER))
        self.sd = check_count("sd", sd, 0, min(most, MAX_DIFFERENCES))
        self.sq = check_count("sq", sq, 0, min(most, MAX_SEASONAL_ORDER))
        self.guard = bool(guard)
        self._orders = Orders(self.p, self.d, self.q, self.m, self.sp, self.sd, self.sq)
        self._regressor: Any = None
        if regressor is None:
            self._regressor = _DEFAULT
        elif isinstance(regressor, Regressor):
            self._regressor = regressor._twin()
        elif hasattr(regressor, "predict_one") and not isinstance(regressor, type):
            self._adapter = RiverArima(self._orders, own_copy(regressor))
        else:
            raise ValueError(f"regressor must be a River regressor, but is {regressor!r}.")
        self._start()

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"p": 2, "d": 1, "q": 1}

    def _settings(self) -> dict[str, Any]:
        regressor = self._adapter.regressor if self._adapter else self._regressor
        return self._orders._asdict() | {"regressor": regressor, "guard": self.guard}

    def _build_layout(self, n_features: int) -> Layout:
        if self._adapter:
            return Layout("delegated")
        n_shown = 0 if self._is_linear else n_features
        core = self._orders.model().core_layout(self._regressor, n_shown, keep=self.p)
        inner, memory = self._guarded(core, n_shown), 1 / max(1 - self._regressor.forgetting, 1e-9)
        inner = effects_kernel.layout(inner, n_features, self._periods, 1, memory, n_shown > 0)
        return self._enveloped(inner)

    @property
    def _is_linear(self) -> bool:
        """If so, the regression on features leaves nothing for it to learn from them."""
        return isinstance(self._regressor, RLSRegressor)

    @property
    def _guard(self) -> Struct:
        return self._fields.inner.inner

    def _check_names(self, names: Names) -> None:
        for name in set(names).intersection(self._lag_names() if names else ()):
            raise lag_name_error(name)

    def _lag_names(self) -> list[str]:
        return [name for lags in self._orders.lags(cross=True) for name in lags]

    @property
    def _periods(self) -> tuple[int, ...]:
        return (self.m,)

    @property
    def _history(self) -> Struct:
        return self._adapter._fields if self._adapter else self._guard.core.history

    @property
    def differencer(self) -> Differencer:
        return self._orders.model().differencer

    @property
    def regressor(self) -> Any:
        """The regressor. A compiled one is a snapshot, whose inputs are centred and differenced."""
        if self._adapter:
            return self._adapter.regressor
        constant = [None] * self._orders.model().has_constant
        names = (*self._lag_names(), *constant, *self._features.names)
        learner = self._guard.core.learner
        if self._is_linear and self._features.names:
            slopes = [effect.per_unit for effect in effects.read(self._fields.inner)]
            learner = types.SimpleNamespace(weights=np.r_[learner.weights, slopes])
        return self._regressor._from_learner(learner, names)

    @property
    def weights(self) -> dict[Hashable, float]:
        """The weights of a linear regressor: `y-1`, `sy-12`, `e-1`, `se-12` and each feature's."""
        regressor = self.regressor
        return dict(getattr(regressor, "_last_step", regressor).weights)

    @property
    def y_trues(self) -> collections.deque[float]:
        """The last targets less the features' effect, newest first, with stand-ins for gaps."""
        history = self._history
        return collections.deque(ring.newest_first(history.levels, history.count))

    @property
    def errors(self) -> collections.deque[float]:
        """A copy of the errors that the moving average still uses, newest first."""
        history = self._history
        count = max(history.count - history.needed, 0) if len(history.ma_lags) else 0
        return collections.deque(ring.newest_first(history.errors, count))


_DEFAULT = RLSRegressor()  # lends its settings, and never learns
