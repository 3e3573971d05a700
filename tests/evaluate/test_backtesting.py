import numpy as np
import pandas as pd
import polars as pl
import pytest
from river import linear_model, preprocessing, time_series

import streamts as st
from streamts.evaluate import backtest
from tests.series import load

MODELS = {
    "compiled": lambda: st.SNARIMAX(2, 1, 1),
    "delegated": lambda: st.SNARIMAX(1, 0, 0, regressor=linear_model.PARegressor()),
    "pipeline": lambda: preprocessing.StandardScaler() | st.SNARIMAX(2, 0, 1),
    "auto": lambda: st.AutoForecaster(m=24, horizon=3),
    "conformal": lambda: st.Conformal(st.SNARIMAX(2, 1, 1), horizon=3),
    "river": lambda: time_series.SNARIMAX(2, 0, 1),
}


def by_loop(model, ys, horizon, xs=None):
    rows = []
    for t, y in enumerate(ys):
        model.learn_one(y=y, x=xs[t] if xs else {})
        rows.append(model.forecast(horizon, xs[t + 1 : t + 1 + horizon] if xs else None))
    return rows


@pytest.mark.parametrize("table", [list, pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
def test_rows_equal_a_plain_loop(make, table):
    ys = load(150).tolist()
    xs = [{"temp": temp} for temp in np.random.default_rng(1).normal(size=153).tolist()]
    model, twin = make(), make()
    assert backtest(model, ys, 3, table(xs)).tolist() == by_loop(twin, ys, 3, xs)
    assert model.forecast(3, xs[-3:]) == twin.forecast(3, xs[-3:])


@pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
def test_no_row_depends_on_later_values(make):
    ys = load(200)
    changed = np.concatenate([ys[:120], -ys[120:]])
    before, after = backtest(make(), ys, 4), backtest(make(), changed, 4)
    np.testing.assert_array_equal(before[:120], after[:120])
    assert (before[-1] != after[-1]).all()


@pytest.mark.filterwarnings("ignore:xs lacks")
def test_gaps_late_features_and_an_unknown_future():
    ys = [None if t % 17 == 5 else y for t, y in enumerate(load(200).tolist())]
    xs = [{"late": float(t % 5)} if t > 80 else {} for t in range(200)]
    expected = by_loop(st.SNARIMAX(2, 1, 1), ys, 3, xs + [{}] * 3)
    np.testing.assert_allclose(backtest(st.SNARIMAX(2, 1, 1), ys, 3, xs), expected, rtol=1e-12)


def test_rows_are_nan_until_a_model_can_forecast():
    model = time_series.HoltWinters(0.5, 0.1, 0.1, seasonality=4)
    rows = backtest(model, [1, 2, 3, 4] * 3, 2)
    assert np.isnan(rows[:3]).all() and np.isfinite(rows[3:]).all()


def test_an_empty_series_has_no_rows():
    assert backtest(st.SeasonalNaive(), [], 3).shape == (0, 3)


@pytest.mark.parametrize(
    ("y", "horizon", "X", "cause"),
    [
        ([1, 2, float("inf")], 1, None, "infinite"),
        ([1, 2, 3], -1, None, "horizon"),
        ([1, 2, 3], 1, [{"a": 1}] * 2, "X has 2 rows"),
        ([1, 2, 3], 1, [{"a": 1}, {"a": 1}, {"a": "high"}], "'a'"),
        (np.zeros(2000), 1_000_000, None, "in parts"),
    ],
)
def test_a_refused_input_changes_nothing(y, horizon, X, cause):
    model = st.SNARIMAX(1, 0, 0)
    with pytest.raises((TypeError, ValueError), match=cause):
        backtest(model, y, horizon, X)
    assert model.forecast(1) == [0]
