import itertools
import statistics
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from river import metrics, time_series, utils

import streamts as st
from streamts.evaluate import MASE, backtest, evaluate, iter_evaluate, origins
from tests.evaluate.test_backtesting import MODELS
from tests.series import load


def last_record(*args, **kwargs):
    return list(iter_evaluate(*args, **kwargs))[-1].metric


both = pytest.mark.parametrize("run", [evaluate, last_record])


class LastValue(time_series.base.Forecaster):
    def learn_one(self, y, x=None):
        self.last = y

    def forecast(self, horizon, xs=None):
        return [self.last] * horizon


@both
@pytest.mark.parametrize("make", [st.SeasonalNaive, LastValue])
@pytest.mark.parametrize("wrap", [list, np.array, pd.Series, lambda ys: (({}, y) for y in ys)])
def test_the_last_value_on_a_ramp_errs_by_its_step(run, make, wrap):
    assert run(wrap(range(30)), make(), metrics.MAE(), 3).get() == [1, 2, 3]


def test_the_true_period_wins():
    errors = [evaluate(load(), st.SeasonalNaive(m), metrics.MAE(), 1).get() for m in (24, 23)]
    assert errors[0] < errors[1]


@both
@pytest.mark.parametrize("gap", [None, float("nan")])
def test_a_missing_target_is_skipped_and_the_rest_stay_aligned(run, gap):
    ys = [0, 10, 20, 30] * 10
    ys[21] = gap
    assert run(ys, st.SeasonalNaive(4), metrics.MAE(), 4).get() == [0] * 4


@both
def test_a_gap_does_not_ruin_rivers_models(run):
    ys = [*load(100), None, *load(100)]
    model = time_series.HoltWinters(0.5, 0.1, 0.1, seasonality=24)
    assert np.isfinite(run(ys, model, metrics.MAE(), 2).get()).all()


@pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
@pytest.mark.parametrize(
    "metric",
    [
        metrics.MAE(),
        metrics.RMSE() + metrics.SMAPE() + MASE(24),
        metrics.R2(),
        utils.Rolling(metrics.MSE, window_size=10),
    ],
    ids=["one", "several", "r2", "rolling"],
)
def test_blocks_give_what_single_steps_give(make, metric, monkeypatch):
    monkeypatch.setattr(origins, "_BLOCK_ROWS", 37)
    rows = [({"a": float(t % 7)}, None if t % 31 == 9 else y) for t, y in enumerate(load(200))]
    model, twin = make(), make()
    assert evaluate(rows, model, metric, 5).get() == last_record(rows, twin, metric, 5).get()
    future = [{"a": 1.0}] * 2
    assert model.forecast(2, future) == twin.forecast(2, future)


@both
def test_scores_equal_those_worked_from_a_backtest(run):
    ys = load(300)
    forecasts = backtest(st.SNARIMAX(2, 1, 1), ys, 2)[49:-2]
    errors = [np.abs(forecasts[:, 0] - ys[50:-1]), np.abs(forecasts[:, 1] - ys[51:])]
    result = run(ys, st.SNARIMAX(2, 1, 1), metrics.MAE(), 2, statistics.mean, warmup=50)
    assert result.get() == pytest.approx(np.mean(errors))


@both
def test_the_model_ends_having_learned_every_row(run):
    model = st.SeasonalNaive()
    run(range(30), model, metrics.MAE(), 3)
    assert model.forecast(1) == [29]


def test_features_are_given_for_the_steps_being_forecast():
    rows = [({"temp": t}, 10 * t) for t in np.random.default_rng(0).normal(size=600).tolist()]
    assert max(evaluate(rows, st.SNARIMAX(1, 0, 0), metrics.MAE(), 3, warmup=300).get()) < 0.1


def test_dates_are_ignored_and_text_is_refused_by_name():
    dated = st.datasets.AirlinePassengers()
    results = [
        evaluate(d, st.SNARIMAX(2, 1, 1), metrics.MAE(), 3) for d in (dated, dated.to_numpy())
    ]
    assert isinstance(results[0], time_series.HorizonMetric)
    assert results[0].get() == results[1].get()
    with pytest.raises(TypeError, match="'city'"):
        evaluate([({"city": "Oslo"}, 1.0)] * 9, st.SNARIMAX(1, 0, 0), metrics.MAE(), 1)


def test_records_are_independent_and_unpack_as_rivers_do():
    first, second = iter_evaluate([0, 1, 3, 6, 10], st.SeasonalNaive(), metrics.MAE(), 2)
    assert (first.origin, first.truth, first.forecast) == (1, [3, 6], [1, 1])
    assert (second.origin, second.truth, second.forecast) == (2, [6, 10], [3, 3])
    x, y, forecast, metric = first
    assert (x, y, forecast, metric.get()) == (None, 1, [1, 1], [2, 5])
    assert second[-1].get() == [2.5, 6]


def test_an_endless_dataset_can_be_iterated_but_not_summed_up():
    endless = st.datasets.Sinusoid(n_samples=None)
    records = iter_evaluate(endless, st.SeasonalNaive(), metrics.MAE(), 1)
    assert [record.origin for record in itertools.islice(records, 3)] == [0, 1, 2]
    with pytest.raises(ValueError, match="never ends"):
        evaluate(endless, st.SeasonalNaive(), metrics.MAE(), 1)


@both
def test_too_few_rows_say_how_many_are_needed(run):
    model = st.SeasonalNaive()
    with pytest.raises(ValueError, match="has 7 rows, but at least 8"):
        run(range(1, 8), model, metrics.MAE(), 3, warmup=5)
    assert model.forecast(1) == [0]
    assert run(range(8), model, metrics.MAE(), 3, warmup=5).get() == [1, 2, 3]


def test_nothing_scored_is_an_error_and_not_a_perfect_score():
    with pytest.raises(ValueError, match="Nothing was scored"):
        evaluate([1, None, None], st.SeasonalNaive(), metrics.MAE(), 1)


@both
@pytest.mark.parametrize(
    "change",
    [
        {"horizon": 0},
        {"warmup": 0},
        {"metric": metrics.MAE},
        {"metric": metrics.Accuracy()},
        {"model": st.RLSRegressor()},
        {"agg_func": "mean"},
        {"dataset": pd.DataFrame({"y": range(9)})},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_bad_argument_is_named(run, change):
    usual = {"dataset": range(9), "model": LastValue(), "metric": metrics.MAE(), "horizon": 1}
    with pytest.raises((TypeError, ValueError), match=next(iter(change))):
        run(**usual | change)


def test_memory_does_not_grow_with_the_dataset():
    def peak(n):
        tracemalloc.start()
        evaluate(map(float, range(n)), st.SeasonalNaive(), metrics.MAE(), 1)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    peak(10)  # loads the compiled code
    assert peak(60_000) < 1.2 * peak(15_000)
