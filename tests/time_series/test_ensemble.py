import numpy as np
import pytest
from river import compose, time_series

import streamts as st
from tests.series import load, one_step_errors


class Offset(time_series.base.Forecaster):
    """Forecasts a constant."""

    def __init__(self, value):
        self.value = value

    def learn_one(self, y, x=None):
        pass

    def forecast(self, horizon, xs=None):
        return [self.value] * horizon


def test_picks_the_best_at_each_step_ahead():
    model = st.Ensemble([st.SeasonalNaive(1), st.SeasonalNaive(24)], 12, pick_best=True)
    model.learn_many(load(1000) + np.random.default_rng(1).normal(0, 2, 1000).cumsum())
    assert (model.member_weights(1), model.member_weights(12)) == ([1, 0], [0, 1])
    assert model.forecast(12)[-1] == model.models[1].forecast(12)[-1]


def test_combines_members_whose_errors_cancel():
    model = st.Ensemble([Offset(-3), Offset(3)])
    model.learn_many(np.random.default_rng(0).normal(size=1000))
    assert abs(model.forecast(1)[0]) < 0.5


@pytest.mark.parametrize(
    "broken", [Offset(float("nan")), Offset(1e300), time_series.SNARIMAX(12, 0, 12)]
)
def test_a_broken_member_does_little_harm(broken):
    good = st.SNARIMAX(2, 0, 1, m=24, sd=1, sq=1)
    errors = one_step_errors(st.Ensemble([broken, good]), load(800))
    assert errors[400:].mean() < 1.1 * one_step_errors(good, load(800))[400:].mean()


def test_rivers_models_survive_gaps_and_a_cold_start():
    alone = time_series.HoltWinters(0.3, 0.01, 0.3, 4)
    model = st.Ensemble([alone], horizon=2)
    assert model.forecast(2) == [0, 0]
    model.learn_many([None, *load(50), None])
    for y in load(50):
        alone.learn_one(y)
    alone.learn_one(alone.forecast(1)[0])
    assert model.forecast(2) == pytest.approx(alone.forecast(2))


def test_scores_members_with_the_features_that_came():
    temps = np.random.default_rng(0).normal(20, 5, 400)
    model = st.Ensemble([st.HoltWinters(0.01), compose.Select("temp") | st.SNARIMAX(0, 0, 0)], 3)
    model.learn_many(10 * temps, [{"temp": temp} for temp in temps])
    assert model.forecast(3, [{"temp": 30}] * 3) == pytest.approx([300] * 3, abs=1)


def test_refuses_what_is_not_a_forecaster():
    with pytest.raises(ValueError, match=r"models\[1\]"):
        st.Ensemble([st.SeasonalNaive(), st.RLSRegressor()])


def test_a_running_total_does_not_fall():
    total = np.random.default_rng(0).poisson(20, 60).cumsum()
    model = st.Ensemble([st.SeasonalNaive(7), st.SeasonalNaive(1)], 7)
    model.learn_many(total)
    assert (np.diff([total[-1], *model.forecast(7)]) >= 0).all()
