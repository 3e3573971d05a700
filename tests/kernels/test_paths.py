"""The pool's way to an ARIMA member's forecasts, against the member's own."""

from __future__ import annotations

import numpy as np
import pytest

from streamts import RLSRegressor
from streamts.kernels.arima import stability
from streamts.kernels.pool import paths
from streamts.kernels.runtime import verbs
from streamts.kernels.runtime.compiler import entry
from streamts.kernels.runtime.layout import Matrix, Plan, Vector
from streamts.kernels.runtime.structs import view
from streamts.time_series.orders import Lags


@entry
def step(plan: Plan, state: Vector, y: float, xs: Matrix, own: Vector, pools: Vector) -> None:
    core, x = view(plan, state), own[:0]
    verbs.absorb(core, y, x, verbs.expect(core, x), True)
    verbs.project(core, xs, own)
    paths.of_arima(core, stability.excess(core), pools)


@pytest.mark.parametrize("horizon", [1, 30])
@pytest.mark.parametrize(
    "lags", [Lags((1, 2, 9, 40)), Lags((1, 2), (1, 7, 8), d=1, sd=1, m=7), Lags((), (1,), d=1)]
)
def test_they_agree_from_the_first_value(lags, horizon):
    layout = lags.core_layout(RLSRegressor())
    plan, state = layout.new_plan(), layout.new_state()
    own, pools = np.empty((2, horizon))
    for y in 50 + np.random.default_rng(0).normal(size=100).cumsum():
        step(plan, state, y, np.empty((0, 0)), own, pools)
        np.testing.assert_allclose(pools, own, rtol=1e-9)
