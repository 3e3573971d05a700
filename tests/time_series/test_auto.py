import numpy as np
import pytest

import streamts as st
from tests.series import CYCLE, load


def mae(model, ys, horizon, start):
    truths = np.lib.stride_tricks.sliding_window_view(ys[1:], horizon)
    return np.abs(st.evaluate.backtest(model, ys, horizon)[:-horizon] - truths)[start:].mean()


@pytest.mark.parametrize("name", ["AirlinePassengers", "WaterFlow"])
def test_beats_seasonal_naive_on_real_series(name):
    dataset = getattr(st.datasets, name)()
    ys, m = np.array([y for _, y in dataset], float), 12 if name[0] == "A" else 24
    ys = ys[~np.isnan(ys)]
    auto, naive = st.AutoForecaster(m, 6), st.SeasonalNaive(m)
    assert mae(auto, ys, 6, len(ys) // 3) < 0.8 * mae(naive, ys, 6, len(ys) // 3)


def test_a_second_period_helps():
    ys = load(4000) + 30 * (np.arange(4000) // 24 % 7 >= 5)
    assert mae(st.AutoForecaster((24, 168), 24), ys, 24, 2000) < 3


def test_forecasts_past_its_horizon():
    model = st.AutoForecaster(4, horizon=1)
    model.learn_many(CYCLE)
    assert model.forecast(200) == pytest.approx(CYCLE, abs=0.5)
    assert model.forecast(200)[:3] == model.forecast(3)


@pytest.mark.parametrize("n", range(1, 12))
def test_short_histories_give_forecasts_near_the_data(n):
    model = st.AutoForecaster((24, 168), 24)
    model.learn_many(load(n))
    assert np.all(np.abs(np.array(model.forecast(3)) - load(n)[-1]) < 25)


def test_forecasts_and_intervals_stay_within_bounds():
    model = st.Conformal(st.AutoForecaster(horizon=50, bounds=(5, 90)), 50)
    assert model.forecast(1) == [5]
    model.learn_many(np.linspace(100, 6, 200) + np.random.default_rng(0).normal(size=200))
    steps = model.forecast_interval(50)
    assert steps[-1]["forecast"] == steps[-1]["lo_90"] == 5


def test_shows_which_members_carry_the_weight():
    model = st.AutoForecaster(24, 24)
    model.learn_many(load(2000) + np.resize(np.random.default_rng(1).normal(0, 30, 24), 2000))
    weights = model.member_weights(step=12)
    assert sum(weights.values()) == pytest.approx(1)
    assert sum(weight for name, weight in weights.items() if "24" in name) > 0.95
    assert list(weights.values()) == sorted(weights.values(), reverse=True)


def test_is_small():
    model = st.AutoForecaster(24, 24)
    model.learn_many(load(2000))
    assert len(st.dumps(model)) <= 64_000
    assert len(st.dumps(st.AutoForecaster((1440, 10080), 60))) <= 900_000


@pytest.mark.parametrize(
    "argument",
    [{"m": 0}, {"m": (24, 0)}, {"m": ()}, {"horizon": -1}, {"bounds": (3, 1)}, {"bounds": 0}],
    ids=str,
)
def test_a_bad_argument_is_named(argument):
    with pytest.raises(ValueError, match=f"^{next(iter(argument))} must"):
        st.AutoForecaster(**argument)
