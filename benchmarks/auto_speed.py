"""What HoltWinters, AutoForecaster, Conformal, Ensemble and pipelines cost, beside River."""

from __future__ import annotations

from collections.abc import Iterator

from river import compose, linear_model, preprocessing, time_series

import streamts as st
from benchmarks.accuracy import DECILES
from benchmarks.harness import Row, at_most, duration, race
from benchmarks.snarimax_speed import (
    compare,
    daily_load,
    forecasting,
    learning,
    steady_regressor,
    stepping,
)

N = 4032  # whole days, so that each turn carries on from the last


def river_snarimax(*order: int) -> time_series.SNARIMAX:
    return time_series.SNARIMAX(*order, regressor=steady_regressor())


def over(call, *columns):
    def run():
        for row in zip(*columns, strict=True):
            call(*row)

    return run


def stepping_deciles(model, ys, horizon):
    def run():
        for y in ys:
            model.learn_one(y)
            model.forecast_quantiles(horizon, DECILES)

    return run


def auto_rows() -> Iterator[Row]:
    ys = daily_load(N).tolist()
    auto, peer = st.AutoForecaster(24, 24), river_snarimax(2, 1, 1, 24, 1, 0, 1)
    theirs = stepping(peer, ys[:480], 24)
    name = "`AutoForecaster(24, 24)`, learn and forecast, against one SNARIMAX"
    yield compare(name, stepping(auto, ys, 24), theirs, N, 5, 480)
    yield compare("The same with nine quantiles", stepping_deciles(auto, ys, 24), theirs, N, 2, 480)
    yield at_most("Its stored size", len(st.dumps(auto)) / 1000, 64, unit=" kB")
    size = len(st.dumps(st.AutoForecaster((1440, 10080), 60))) / 1000
    yield at_most("The same for `m=(1440, 10080)` and horizon 60", size, 900, unit=" kB")

    def afresh(values, horizon):
        return lambda: stepping_deciles(st.AutoForecaster(24, horizon), values, horizon)()

    longer = daily_load(10 * N).tolist()
    usual, far, long = race(afresh(ys, 24), afresh(ys, 240), afresh(longer, 24), repeats=2)
    name = "Learn and `forecast_quantiles`, time for ten times the"
    yield at_most(f"{name} horizon", far / usual, 12, unit="x")
    yield at_most(f"{name} rows", long / usual, 12, unit="x")


def other_rows() -> Iterator[Row]:
    ys = daily_load(N).tolist()
    smoothers = (kind(0.3, 0.01, 0.1, 24) for kind in (st.HoltWinters, time_series.HoltWinters))
    yield compare("`HoltWinters.learn_one`", *(learning(model, ys) for model in smoothers), N, 2)

    xs = [{"a": y % 1, "b": y % 3, "c": y % 7} for y in ys[::-1]]
    featured, bare = race(
        *(over(st.AutoForecaster(24, 24).learn_one, ys, given) for given in (xs, [None] * N))
    )
    yield at_most("`AutoForecaster.learn_one`, three features over none", featured / bare, 3)

    plain = st.SNARIMAX(2, 1, 1)
    wrapped = st.Conformal(plain, 12)
    runners = learning(wrapped, ys), learning(plain, ys), forecasting(plain, N)
    with_intervals, without, forecast = race(*runners)
    name = "What `Conformal` adds to `learn_one` at horizon 12, in `forecast(12)` calls"
    yield at_most(name, (with_intervals - without) / forecast, 2)
    far = st.Conformal(plain, 5000)
    size = (far._state.nbytes + far._plan.nbytes) / 1e6
    yield at_most("The size of `Conformal` at horizon 5,000", size, 2, unit=" MB")
    (seconds,) = race(over(wrapped.forecast_interval, [12] * N))
    yield Row("`forecast_interval(12)`", duration(seconds / N), "", "")
    (seconds,) = race(over(wrapped.score_one, ys))
    yield Row("`score_one`", duration(seconds / N), "", "")
    ensemble = st.Ensemble([plain, st.HoltWinters(0.3), st.SeasonalNaive(24)], 12)
    (seconds,) = race(stepping(ensemble, ys))
    yield Row("`Ensemble` of three, learn and forecast 12", duration(seconds / N), "", "")

    pipelines = (
        compose.Select("a", "b") | model for model in (plain.clone(), river_snarimax(2, 1, 1))
    )
    yield compare("Pipeline `learn_one`", *(over(p.learn_one, xs, ys) for p in pipelines), N, None)
    regressors = st.RLSRegressor(), preprocessing.StandardScaler() | linear_model.LinearRegression()
    name = "`RLSRegressor.learn_one`, against scaled SGD"
    yield compare(name, *(over(model.learn_one, xs, ys) for model in regressors), N, None)


def run() -> Iterator[Row]:
    yield from auto_rows()
    yield from other_rows()
