import numpy as np
import pytest
from river import metrics, time_series

import streamts as st
from streamts.evaluate import (
    MASE,
    RMSSE,
    Bias,
    Pinball,
    backtest,
    evaluate,
    iter_evaluate,
    origins,
    report,
)
from tests.series import load


class FixedBands(time_series.base.Forecaster):
    """Forecasts 0, within ±1 at level 80, once it has learned two values."""

    seen = 0

    def learn_one(self, y, x=None):
        self.seen += 1

    def forecast(self, horizon, xs=None):
        return [0.0] * horizon

    def forecast_interval(self, horizon, xs=None):
        low, high = (-1.0, 1.0) if self.seen >= 2 else (None, None)
        return [{"step": 1, "forecast": 0.0, "lo_80": low, "hi_80": high}] * horizon


@pytest.mark.parametrize("block_rows", [1, 10, 4096])
@pytest.mark.parametrize(
    "make",
    [lambda: st.SNARIMAX(2, 1, 1), lambda: time_series.HoltWinters(0.5, 0.1, 0.1, seasonality=24)],
)
def test_point_scores_equal_rivers_metrics(make, block_rows, monkeypatch):
    monkeypatch.setattr(origins, "_BLOCK_ROWS", block_rows)
    ys = load(200)
    ys[[60, 61, 130]] = np.nan
    columns = report(ys, make(), 4, m=24).columns
    expected = evaluate(
        ys, make(), metrics.MAE() + metrics.RMSE() + MASE(24) + RMSSE(24) + Bias(), 4
    ).get()
    np.testing.assert_allclose(
        [columns[n] for n in ("mae", "rmse", "mase", "rmsse", "bias")], np.transpose(expected)
    )


def test_interval_scores_worked_by_hand():
    # 9 comes before there are bounds. Of the rest, 3 misses by 2 and -2 by 1, at 2 / 0.2 each.
    scores = report([0, 9, 0.5, 3, None, 1, -2], FixedBands(), 1).overall
    assert scores["n"] == 5
    assert scores["coverage_80"] == 0.5
    assert scores["width_80"] == 2
    assert scores["interval_score_80"] == pytest.approx(2 + 10 * (2 + 1) / 4)


@pytest.mark.parametrize("featured", [False, True])
@pytest.mark.parametrize("kind", [st.SNARIMAX, time_series.SNARIMAX])
def test_conformal_intervals_equal_a_plain_loop(kind, featured, monkeypatch):
    monkeypatch.setattr(origins, "_BLOCK_ROWS", 70)
    ys = load(300).tolist()
    xs = [{"hour": float(t % 24)} if featured else {} for t in range(300)]
    model, intervals = st.Conformal(kind(2, 1, 0), 3, levels=(80, 97.5)), []
    for t in range(298):
        model.learn_one(ys[t], xs[t])
        step = model.forecast_interval(2, xs[t + 1 : t + 3])[1]
        if step["lo_97.5"] is not None:
            intervals.append((step["lo_97.5"], ys[t + 2], step["hi_97.5"]))
    low, truth, high = np.transpose(intervals)

    columns = report(zip(xs, ys, strict=True), model.clone(), 2).columns
    assert columns["coverage_97.5"][1] == np.mean((low <= truth) & (truth <= high))
    assert columns["width_97.5"][1] == pytest.approx(np.mean(high - low))
    assert columns["width_80"][1] < columns["width_97.5"][1]


@pytest.mark.parametrize("kind", [st.SNARIMAX, time_series.SNARIMAX])
def test_every_way_to_quantiles_equals_a_plain_loop(kind):
    ys, model, table = load(120), st.Conformal(kind(2, 1, 0), 2), []
    for y in ys:
        model.learn_one(y)
        table.append(model.forecast_quantiles(2, (0.9, 0.2)))
    table = np.array(table, float)
    np.testing.assert_array_equal(backtest(model.clone(), ys, 2, quantiles=(0.9, 0.2)), table)

    errors = ys[31:, None] - table[29:-2, 1]
    losses = np.where(errors > 0, errors * [0.9, 0.2], errors * [-0.1, -0.8]).mean(0)
    scores = report(ys, model.clone(), 2, warmup=30, quantiles=(0.9, 0.2))
    assert scores.columns["pinball"][1] == pytest.approx(losses.mean())
    metric = metrics.MAE() + Pinball(0.9) + Pinball(0.2)
    assert evaluate(ys, model.clone(), metric, 2, warmup=30).get()[1][1:] == pytest.approx(losses)
    *_, last = iter_evaluate(ys, model.clone(), metric, 2, warmup=30)
    assert last.metric.get()[1][1:] == pytest.approx(losses)


def test_quantiles_of_a_model_without_any_are_refused():
    with pytest.raises(ValueError, match="Conformal"):
        backtest(st.SeasonalNaive(), range(20), 2, quantiles=[0.5])


def test_targets_that_never_change_are_scaled_by_the_warm_up():
    stopped = report([0, 4, 0, 4, 0, 0, 0, 0], st.SeasonalNaive(), 1, warmup=4)
    assert (stopped.overall["mase"], stopped.overall["rmsse"]) == (0.25, 0.5)
    flat = report([0] * 8, st.SeasonalNaive(), 1)
    assert np.isnan(flat.overall["rmsse"])
    assert (stopped + flat).overall["rmsse"] == 0.5


def test_a_horizon_beyond_the_intervals_is_refused():
    with pytest.raises(ValueError, match="kept for 1 step"):
        report(range(20), st.Conformal(st.SeasonalNaive(), 1), 2)


def test_intervals_that_never_had_bounds_score_nan():
    assert np.isnan(report([0, 1], FixedBands(), 1).overall["coverage_80"])


def test_pooling_weighs_forecasts_alike_and_scales_each_series_alone():
    small = report(range(11), st.SeasonalNaive(), 1)
    large = report(range(0, 3100, 100), st.SeasonalNaive(), 1)
    rmse = ((10 + 30 * 100**2) / 40) ** 0.5
    assert (small + large).overall == pytest.approx(
        {"n": 40, "mae": 75.25, "rmse": rmse, "bias": -75.25, "mase": 1, "rmsse": 1}
    )
    with pytest.raises(ValueError, match="horizons"):
        small + report(range(11), st.SeasonalNaive(), 2)


def test_a_model_that_diverges_is_not_let_off():
    model = FixedBands()
    model.forecast = lambda horizon, xs: [float("nan")]
    assert np.isnan(report(range(9), model, 1).overall["mae"])
