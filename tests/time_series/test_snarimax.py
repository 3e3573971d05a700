import calendar
import collections
import itertools
import math
import warnings

import numpy as np
import pytest
from river import compose, linear_model, optim, preprocessing, time_series, tree
from scipy import signal
from statsmodels.tsa.statespace.sarimax import SARIMAX

import streamts as st
from tests.series import load


def test_rivers_first_documented_forecast():
    regressor = preprocessing.StandardScaler() | linear_model.LinearRegression()
    model = st.SNARIMAX(p=12, d=1, q=12, m=12, sd=1, regressor=regressor)
    with compose.learn_during_predict():
        for _, y in st.datasets.AirlinePassengers():
            model.learn_one(y)
        forecast = model.forecast(12)
    assert " ".join(f"{y:.3f}" for y in forecast) == (
        "491.988 447.593 481.405 566.278 551.561 605.414 "
        "711.140 668.204 570.517 549.589 466.344 506.945"
    )


def test_rivers_second_documented_forecast():
    def closeness(x):
        month = x["month"].month
        return {calendar.month_name[i]: math.exp(-((month - i) ** 2)) for i in range(1, 13)}

    def day_number(x):
        return {"day": x["month"].toordinal()}

    linear = linear_model.LinearRegression(optim.SGD(0.01), intercept_init=110, intercept_lr=0.3)
    model = compose.TransformerUnion(day_number, closeness) | st.SNARIMAX(
        1, 0, 0, m=12, sp=3, sq=6, regressor=preprocessing.StandardScaler() | linear
    )
    with compose.learn_during_predict():
        for x, y in st.datasets.AirlinePassengers():
            model.learn_one(x, y)
        with pytest.warns(UserWarning, match="'day'"):
            forecast = model.forecast(12)
    assert " ".join(f"{y:.3f}" for y in forecast) == (
        "446.874 423.998 439.957 457.958 457.303 496.554 "
        "553.798 551.388 479.620 440.613 409.914 433.774"
    )


ORDERS = [
    (0, 0, 0),
    (3, 0, 2),
    (1, 2, 1),
    (2, 1, 1, 4, 2, 1, 2),
    (5, 0, 5, 3, 1, 0, 1),
    (1, 0, 0, 1, 2, 1, 1),
]


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize(
    "regressor",
    [
        preprocessing.StandardScaler() | linear_model.LinearRegression(),
        tree.HoeffdingTreeRegressor(20),
    ],
    ids=str,
)
def test_equals_river_given_its_regressor(order, regressor):
    ours = st.SNARIMAX(*order, regressor=regressor)
    theirs = time_series.SNARIMAX(*order, regressor=regressor.clone())
    xs = [{"a": math.cos(t)} for t in range(130)]
    for t, y in enumerate(load(120).tolist()):
        if t >= theirs.differencer.n_required_past_values:
            future = xs[t : t + 10]
            assert ours.forecast(10, future) == pytest.approx(theirs.forecast(10, future), rel=1e-9)
        ours.learn_one(y, xs[t])
        theirs.learn_one(y, xs[t])
    assert ours.errors == theirs.errors


PROCESSES = {
    "arma": ((2, 0, 1, 1, 0, 0, 0), [1, -0.8, 0.3], [1, 0.5]),
    "ma": ((0, 0, 2, 1, 0, 0, 0), [1], [1, -0.7, 0.2]),
    "arima": ((1, 1, 1, 1, 0, 0, 0), np.convolve([1, -1], [1, -0.6]), [1, 0.4]),
    "airline": (
        (0, 1, 1, 12, 0, 1, 1),
        np.convolve([1, -1], [1, *[0] * 11, -1]),
        np.convolve([1, -0.6], [1, *[0] * 11, -0.7]),
    ),
}


@pytest.mark.parametrize(("order", "ar", "ma"), PROCESSES.values(), ids=PROCESSES)
def test_is_as_accurate_as_a_batch_fit(order, ar, ma):
    ys = signal.lfilter(ma, ar, np.random.default_rng(0).normal(size=3000))
    p, d, q, m, sp, sd, sq = order
    with warnings.catch_warnings(action="ignore"):
        batch = SARIMAX(ys[:1500], order=(p, d, q), seasonal_order=(sp, sd, sq, m if m > 1 else 0))
        theirs = batch.fit(disp=False).apply(ys).resid[1500:]
    ours = ys[1500:] - st.evaluate.backtest(st.SNARIMAX(*order), ys, 1)[1499:-1, 0]
    assert np.sqrt(np.mean(ours**2)) <= 1.05 * np.sqrt(np.mean(theirs**2))


def test_weights_are_named():
    noise = np.random.default_rng(0).normal(size=5000)
    model = st.SNARIMAX(1, 0, 0, m=4, sp=1)
    model.learn_many(signal.lfilter([1], np.convolve([1, -0.5], [1, 0, 0, 0, -0.6]), noise))
    assert model.weights == pytest.approx({"y-1": 0.5, "sy-4": 0.6, "sy-5": -0.3}, abs=0.05)
    assert model.regressor.weights == model.weights


@pytest.mark.parametrize("regressor", [None, linear_model.LinearRegression(optim.SGD(0))])
def test_histories_are_newest_first(regressor):
    model = st.SNARIMAX(3, 1, 2, regressor=regressor)
    assert (model.y_trues, model.errors) == (collections.deque(), collections.deque())
    model.learn_many([1, 2, 4, 7, 11])
    model.learn_one(None)
    assert list(model.y_trues)[1:] == [11, 7]
    assert len(model.errors) == 2
    assert model.errors[0] == 0 != model.errors[1]
    assert model.differencer.coeffs == {0: 1, 1: -1}


@pytest.mark.parametrize("regressor", [None, linear_model.LinearRegression()])
def test_repeats_the_last_value_until_it_can_difference(regressor):
    model = st.SNARIMAX(1, 1, 1, m=12, sd=1, regressor=regressor)
    assert model.forecast(2) == [0, 0]
    model.learn_many([None, 98, 99, None, 100])
    assert model.forecast(20) == [100] * 20


def test_every_part_can_be_switched_off():
    for order in itertools.product([0, 1], repeat=6):
        model = st.SNARIMAX(*order[:3], 24, *order[3:])
        model.learn_many(load(500))
        assert np.all(np.abs(np.array(model.forecast(24)) - 100) < 50)
        assert bool(model.weights) == any(order[i] for i in (0, 2, 3, 5))


@pytest.mark.parametrize("regressor", [st.RLSRegressor(), linear_model.LinearRegression()], ids=str)
def test_models_given_one_regressor_learn_alone(regressor):
    first, second = (st.SNARIMAX(1, 0, 0, regressor=regressor) for _ in range(2))
    first.learn_many([0.1, 0.2, 0.3] * 10)
    assert first.forecast(1) != second.forecast(1) == [0]
    assert not regressor.weights


@pytest.mark.parametrize(
    "argument",
    [{"m": 0}, {"p": -1}, {"d": 1.5}, {"q": "1"}, {"sp": 10**6}, {"d": 500}, {"regressor": "rls"}],
    ids=str,
)
def test_a_bad_argument_is_named(argument):
    with pytest.raises(ValueError, match=f"^{next(iter(argument))} must"):
        st.SNARIMAX(**{"p": 1, "d": 0, "q": 0} | argument)


def test_the_regressors_argument_order_is_explained():
    with pytest.raises(TypeError, match=r"learn_one\(y, x\)"):
        st.SNARIMAX(1, 0, 0).learn_one({"a": 1}, 3.0)


def test_values_near_the_limit_are_learned_as_small_ones_are():
    ys = (
        10
        + 3 * np.sin(np.arange(1000) * 2 * np.pi / 7)
        + np.random.default_rng(0).normal(size=1000)
    )
    small, large = (st.SNARIMAX(2, 0, 1, m=7, sd=1, sq=1) for _ in range(2))
    small.learn_many(ys)
    large.learn_many(1e80 * ys)
    assert np.array(large.forecast(7)) / 1e80 == pytest.approx(small.forecast(7), rel=1e-4)
