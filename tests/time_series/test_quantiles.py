import numpy as np
import pytest

import streamts as st


@pytest.fixture(scope="module")
def rising():
    model = st.Conformal(st.HoltWinters(0.2, 0.02), 60, levels=(80,))
    model.learn_many(0.5 * np.arange(1000) + np.random.default_rng(0).normal(size=1000))
    return model


def test_quantiles_come_in_the_order_asked_and_agree_with_the_interval(rising):
    table = rising.forecast_quantiles(3, [0.9, 0.5, 0.1, 0.9])
    for (high, median, low, again), step in zip(table, rising.forecast_interval(3), strict=True):
        assert step["lo_80"] == low < median < high == again == step["hi_80"]
    assert rising.forecast_quantiles(3, 0.9) == [row[:1] for row in table]
    assert rising.forecast_quantiles(3, np.array([0.9, 0.5])) == [row[:2] for row in table]
    assert rising.forecast_quantiles(0, [0.5]) == []


@pytest.mark.parametrize("quantiles", [[95], [0], [1.0], [np.nan], "0.5", [[0.5]], [None]])
def test_bad_quantiles_are_named(rising, quantiles):
    with pytest.raises(ValueError, match="quantiles must be numbers above 0 and below 1"):
        rising.forecast_quantiles(1, quantiles)


def test_a_rise_is_timed(rising):
    earliest, likely, latest = rising.forecast_crossing(60, above=515)  # reached at step 31
    assert 15 < earliest < likely < latest < 50
    assert likely == pytest.approx(31, abs=3)
    assert rising.forecast_crossing(likely, above=515) == (earliest, likely, None)
    assert rising.forecast_crossing(60, above=100) == (1, 1, 1)
    assert rising.forecast_crossing(60, below=100) == (None, None, None)


def test_a_fall_is_timed():
    model = st.Conformal(st.HoltWinters(0.2, 0.02), 60)
    model.learn_many(-0.5 * np.arange(1000) + np.random.default_rng(0).normal(size=1000))
    earliest, likely, latest = model.forecast_crossing(60, below=-515)
    assert earliest < likely < latest
    assert likely == pytest.approx(31, abs=3)


@pytest.mark.parametrize("given", [{}, {"above": 1, "below": 0}, {"above": "high"}])
def test_a_crossing_needs_one_threshold(rising, given):
    with pytest.raises(ValueError, match="above"):
        rising.forecast_crossing(5, **given)


@pytest.mark.parametrize(
    ("horizon", "cleaned"), [(1, 0), (200, 0), (1, 10), (200, 10), (1, 60), (100, 60), (200, 60)]
)
def test_a_disk_in_whole_percents_is_timed(horizon, cleaned):
    """It grows half a percent a day, and `cleaned` days, if any, follow a cleanup."""
    used = np.r_[40 + 0.5 * np.arange(90), 30 + 0.5 * np.arange(cleaned)]
    model = st.AutoForecaster(horizon=horizon)
    model.learn_many(np.floor(used))
    likely = model.forecast_crossing(200, above=90).likely
    assert likely == pytest.approx((90 - used[-1]) / 0.5, rel=0.2)
