"""The members of AutoForecaster's pool."""

from __future__ import annotations

from streamts.kernels import pool, smoother
from streamts.kernels.layout import Layout
from streamts.kernels.smoother import Smoothing
from streamts.regression.rls import RLSRegressor
from streamts.time_series.orders import Orders


def members(periods: tuple[int, ...], logged: bool) -> tuple[list[Orders], list[Smoothing]]:
    arimas = [Orders(8, 0, 0), Orders(3, 1, 2)]
    smoothers = [
        Smoothing(1.0),
        Smoothing(0.5, drift=0.5),
        Smoothing(0.1, drift=0.5),
        Smoothing(0.5, 0.1, damping=0.95),
    ]
    for m in periods:
        arimas += [
            Orders(2, 0, 0, m, sp=2),
            Orders(2, 0, 1, m, sd=1, sq=1),
            Orders(1, 1, 1, m, sd=1, sq=1),
        ]
        smoothers += [
            Smoothing(0.01, 0, 0.05, m, carry=0.9),
            Smoothing(0.05, 0, 0.3, m, carry=0.9, drift=0.5),
            Smoothing(0.2, 0, 0.1, m, carry=0.5, drift=0.5),
            Smoothing(0.6, 0, 0.1, m, drift=0.5),
        ]
    return arimas, smoothers


def wing(periods: tuple[int, ...], logged: bool) -> Layout:
    arimas, smoothers = members(periods, logged)
    return pool.wing_layout(
        [orders.core_layout(RLSRegressor(T["forgetting"]), 0) for orders in arimas],
        [smoother.layout(settings) for settings in smoothers],
        max(periods, default=1),
    )


def names(periods: tuple[int, ...]) -> list[str]:
    """A name for each member, in the order of the pool's weights."""
    return [
        f"{'log ' * logged}{member}"
        for logged in (False, True)
        for group in members(periods, logged)
        for member in group
    ]


T = {"forgetting": 0.9995}
