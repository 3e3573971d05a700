"""On series whose values are all real, the guard costs little and forecasts stay plausible."""

import numpy as np
import pytest

import streamts as st
from tests.time_series.families import FAMILIES, draw

MODELS = {
    "plain": lambda m, **guard: st.SNARIMAX(2, 1, 1, **guard),
    "steady": lambda m, **guard: st.SNARIMAX(2, 0, 1, m, sp=1, **guard),
    "seasonal": lambda m, **guard: st.SNARIMAX(2, 0, 1, m, sd=1, sq=1, **guard),
    "smoother": lambda m, **guard: st.HoltWinters(0.3, 0.02, 0.2, m, **guard),
    "auto": lambda m, **guard: st.AutoForecaster(m, 6, **guard),
}
HORIZON = 6


def junk(n, seed):
    """Features that say nothing of any series: noise, a random walk, a rare flag and a counter."""
    rng = np.random.default_rng(seed + 1000)
    noise = rng.normal(size=(2, n))
    return np.c_[noise[0], noise[1].cumsum(), rng.random(n) < 0.005, np.arange(n)]


def compare(make, series, X=None):
    """The guarded one-step MAE over the unguarded, and how many ranges a forecast lay outside.

    The first two seasons do not count, nor does a shift or the two steps after it.
    """
    ys, first = series.ys, 2 * series.period + 10
    counted = np.arange(len(ys)) >= first
    counted[np.minimum(np.add.outer(series.shifts, range(3)), len(ys) - 1)] = False
    guarded, plain = (
        st.evaluate.backtest(make(series.period, guard=guard), ys, HORIZON, X)
        for guard in (True, False)
    )
    errors = [np.abs(ys[1:] - f[:-1, 0])[counted[1:]].mean() + 1e-9 for f in (guarded, plain)]
    outside = max(guarded[first:].max() - ys.max(), ys.min() - guarded[first:].min())
    return errors[0] / errors[1], outside / (np.ptp(ys) + 1e-9)


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.__name__)
@pytest.mark.parametrize("with_junk", [False, True])
@pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
def test_the_guard_costs_little_and_forecasts_stay_plausible(make, with_junk, family):
    drawn = [draw(family, seed) for seed in range(4)]
    costs, outside = np.transpose(
        [compare(make, s, junk(len(s.ys), i) if with_junk else None) for i, s in enumerate(drawn)]
    )
    # About one draw in a hundred costs over 10%, when one event makes up most of its error.
    assert np.sum(costs > 1.1) <= 1
    assert costs.mean() <= 1.05
    assert outside.max() <= 1
