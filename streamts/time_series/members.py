"""The members of AutoForecaster's pool.

They were picked from some seventy candidates for their accuracy together on many real series,
less a charge for their time. docs/benchmarks.md says which series had no part in that.
"""

from __future__ import annotations

import itertools

from streamts.kernels.pool import pool
from streamts.kernels.runtime.layout import Layout
from streamts.kernels.smoothing import smoother
from streamts.kernels.smoothing.smoother import Smoothing
from streamts.regression.rls import RLSRegressor
from streamts.time_series.orders import Lags

Member = Lags | Smoothing

SEASONAL_FORGETTING = 0.998  # seasons change their shape sooner than short-run dynamics do


def _lags(*lags: int) -> tuple[int, ...]:
    return tuple(sorted({lag for lag in lags if lag > 0}))


def _of_values(periods: tuple[int, ...]) -> list[Member]:
    members: list[Member] = [
        Lags((1, 2, 3, 4, 6, 9, 14, 22)),
        Smoothing(1.0),
        Smoothing(0.5, drift=0.5),
        Smoothing(0.5, 0.1, damping=0.95),
    ]
    if not periods:
        drift = Smoothing(1.0, drift=1.0)
        return [*members, Lags((1, 2, 3), (1, 2)), Lags((1, 2, 3, 4, 5, 6), (1, 2), d=1), drift]
    m, *longer = periods
    members += [
        Lags((1, 2), _lags(1, m, m + 1), sd=1, m=m),
        Smoothing(0.01, 0, 0.05, m, carry=0.6),
        Smoothing(0.1, 0.01, 0.8, m, carry=0.5),
        Smoothing(0.01, 0.02, 1.0, m, damping=0.995, carry=0.8),
        Smoothing(0.1, 0.1, 0.3, m, damping=0.98, carry=0.3),
        Smoothing(0.3, 0, 0.3, m, drift=1.0),
    ]
    for n in longer:
        members += [
            Lags(_lags(1, 2, m, m + 1), (1, n, n + 1), sd=1, m=n),
            Smoothing(0.005, 0, 0.4, n, carry=0.98),
        ]
    return members


def _of_logarithms(periods: tuple[int, ...]) -> list[Member]:
    members: list[Member] = [Lags(tuple(range(1, 11)), (1, 2), d=1), Smoothing(0.1, drift=0.5)]
    if not periods:
        return [*members, Smoothing(0.5, 0.1, damping=0.95)]
    m, *longer = periods
    members += [
        Lags(_lags(1, 2, m - 1, m, m + 1, 2 * m), (1, m), d=1, m=m),
        # Lags beside the season's follow a phase that drifts.
        Lags(_lags(1, 2, 3, m - 2, m - 1, m, m + 1, m + 2), m=m),
        Lags(_lags(m - 1, m, m + 1, 2 * m - 2, 2 * m - 1, 2 * m, 2 * m + 1, 3 * m, 7 * m), m=m),
        Smoothing(0.01, 0, 0.05, m, carry=0.9),
        Smoothing(0.02, 0, 0.6, m, carry=0.9, drift=1.0),
        Smoothing(0.1, 0, 0.03, m, drift=0.5),
        Smoothing(0.2, 0, 0.1, m, carry=0.5, drift=0.5),
        Smoothing(0.3, 0, 0.3, m, drift=1.0),
    ]
    for n in longer:
        members += [
            Lags(_lags(1, 2, m, 2 * m), (1, n, n + 1), d=1, sd=1, m=n),
            Lags(_lags(m, n, n + m, 2 * n), (n,), sd=1, m=n),
            Smoothing(0.01, 0, 0.05, n, carry=0.6),
        ]
    return members


def _wings(periods: tuple[int, ...]) -> list[tuple[list[Lags], list[Smoothing]]]:
    return [
        ([m for m in wing if isinstance(m, Lags)], [m for m in wing if isinstance(m, Smoothing)])
        for wing in (_of_values(periods), _of_logarithms(periods))
    ]


def layout(periods: tuple[int, ...], horizon: int) -> Layout:
    """The pool for these seasons, shortest first."""
    plain, seasonal = RLSRegressor(), RLSRegressor(SEASONAL_FORGETTING)
    values, logarithms = (
        pool.wing_layout(
            [lags.core_layout(seasonal if lags.m > 1 else plain) for lags in arimas],
            [smoother.layout(settings) for settings in smoothers],
            max(periods, default=1),
        )
        for arimas, smoothers in _wings(periods)
    )
    return pool.layout(values, logarithms, horizon)


def names(periods: tuple[int, ...]) -> list[str]:
    """A name for each member, in the order of the pool's weights."""
    return [
        prefix + _name(member)
        for prefix, (arimas, smoothers) in zip(("", "log "), _wings(periods), strict=True)
        for member in itertools.chain[Member](arimas, smoothers)
    ]


def _name(member: Member) -> str:
    settings = ", ".join(
        f"{name}={value}"
        for name, value in member._asdict().items()
        if value != member._field_defaults.get(name)
    )
    return f"{'ARIMA' if isinstance(member, Lags) else 'Smoother'}({settings})"
