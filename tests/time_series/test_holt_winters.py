import numpy as np
import pytest

import streamts as st
from tests.series import load


def textbook(ys, alpha, beta, gamma, m, multiplicative, damping, horizon):
    """Hyndman and Athanasopoulos' component form, from a start that a long series forgets."""
    level, trend, season = np.mean(ys[:m]), 0.0, [float(multiplicative)] * m
    for y in ys:
        base, old = level + damping * trend, season.pop(0)
        new = alpha * (y / old if multiplicative else y - old) + (1 - alpha) * base
        trend = beta * (new - level) + (1 - beta) * damping * trend
        season.append(gamma * (y / base if multiplicative else y - base) + (1 - gamma) * old)
        level = new
    bases = level + trend * np.cumsum(damping ** np.arange(1, horizon + 1))
    factors = np.resize(season, horizon)
    return bases * factors if multiplicative else bases + factors


@pytest.mark.parametrize("multiplicative", [False, True])
@pytest.mark.parametrize(("beta", "damping"), [(None, 1.0), (0.02, 1.0), (0.1, 0.8)])
def test_equals_the_textbook_recurrence(multiplicative, beta, damping):
    ys = load(20_000)
    model = st.HoltWinters(0.2, beta, 0.3, 24, multiplicative, damping)
    model.learn_many(ys)
    expected = textbook(ys, 0.2, beta or 0, 0.3, 24, multiplicative, damping, 12)
    assert model.forecast(12) == pytest.approx(expected, rel=1e-7)


def test_simple_smoothing_by_hand():
    model = st.HoltWinters(alpha=0.5)
    model.learn_many([10, 20, 30])
    assert model.forecast(2) == [22.5, 22.5]


def test_a_line_is_continued():
    model = st.HoltWinters(0.5, 0.3)
    model.learn_many(range(100))
    assert model.forecast(50) == pytest.approx(range(100, 150))


@pytest.mark.parametrize("multiplicative", [False, True])
@pytest.mark.parametrize("rates", [(0.3, 0.5, 0.6), (0.1, 1, 1), (1, 1, 1)])
def test_unstable_settings_stay_near_the_series(rates, multiplicative):
    ys = load(50_000)
    model = st.HoltWinters(*rates, 24, multiplicative)
    forecasts = st.evaluate.backtest(model, ys, 24)[1000:]
    assert 0 < forecasts.min() < forecasts.max() < 200


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        ({"alpha": 5}, "alpha"),
        ({"beta": -1}, "beta"),
        ({"seasonality": 4}, "gamma"),
        ({"gamma": 0.1}, "seasonality"),
        ({"damping": 0}, "damping"),
        ({"alpha": float("nan")}, "alpha"),
    ],
)
def test_a_bad_argument_is_named(arguments, name):
    with pytest.raises(ValueError, match=f"^{name}"):
        st.HoltWinters(**{"alpha": 0.5} | arguments)
