import pickle

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from river import compose, time_series
from scipy import signal, stats

import streamts as st
from tests.series import load


def bounds(model, ys, horizon, xs=None, level=90):
    """From each origin: the low bounds, the truths and the high bounds."""
    tail = (100 - level) / 200
    table = st.evaluate.backtest(model, ys[:-horizon], horizon, xs, quantiles=(tail, 1 - tail))
    return table[..., 0], sliding_window_view(np.array(ys, float)[1:], horizon), table[..., 1]


def walk(*args, **options):
    """Whether each origin's intervals cover the truth, and how wide they are."""
    low, truth, high = bounds(*args, **options)
    return (low <= truth) & (truth <= high), high - low


def width(step):
    return step["hi_90"] - step["lo_90"]


def seasonal():
    return st.SNARIMAX(2, 0, 1, m=24, sd=1, sq=1)


@pytest.mark.parametrize("seed", range(3))
def test_widths_are_near_the_exact_ones(seed):
    ys = signal.lfilter([1], [1, -0.8, 0.5], np.random.default_rng(seed).normal(size=5000))
    covered, widths = walk(st.Conformal(st.SNARIMAX(2, 0, 0), 3), ys, 3)
    assert np.all(covered[1000:].mean(0) >= 0.89)
    assert np.all(widths[1000:].mean(0) <= [3.5, 4.5, 4.5])  # exactly, 3.29, 4.21 and 4.24


@pytest.mark.parametrize("factor", [4, 0.25])
def test_coverage_survives_a_change_in_the_noise(factor):
    ys = load(sigma=np.where(np.arange(6000) < 3000, 2, 2 * factor))
    coverage = walk(st.Conformal(seasonal(), 12), ys, 12)[0][3000:].mean(0)
    assert np.all((coverage >= 0.87) & (coverage <= 0.93))


@pytest.mark.parametrize(("level", "tolerance"), [(50, 0.02), (80, 0.015), (99, 0.005)])
def test_each_level_covers_its_share_of_heavy_tails(level, tolerance):
    ys = np.random.default_rng(0).standard_t(2, 6000)
    covered, _ = walk(st.Conformal(st.HoltWinters(0.01), 1, (50, 80, 99)), ys, 1, level=level)
    assert covered[1000:].mean() == pytest.approx(level / 100, abs=tolerance)


def test_coverage_returns_after_a_long_flat_spell():
    model = st.Conformal(seasonal(), 1)
    model.learn_many([*load(500), *[100.0] * 100_000])
    assert walk(model, load(2000), 1)[0][500:].mean() == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize(
    "inner",
    [
        st.SNARIMAX(1, 0, 0),
        st.AutoForecaster(horizon=3),
        compose.Select("t") | st.SNARIMAX(1, 0, 0),
    ],
    ids=str,
)
def test_known_features_narrow_the_intervals(inner):
    rng = np.random.default_rng(0)
    temps = rng.normal(20, 5, 2000)
    ys, xs = 10 * temps + rng.normal(size=2000), [{"t": temp} for temp in temps]
    covered, widths = walk(st.Conformal(inner, 3), ys, 3, xs)
    assert covered[1000:].mean(0) == pytest.approx([0.9] * 3, abs=0.03)
    assert widths[1000:].mean(0) == pytest.approx([3.3] * 3, rel=0.1)


@pytest.mark.parametrize("with_features", [False, True])
def test_the_compiled_path_equals_the_python_one(with_features):
    ys = load(400)
    ys[:3] = ys[100:103] = np.nan
    xs = [{"a": np.sin(t)} if with_features and t > 50 else None for t in range(400)]
    models = st.Conformal(seasonal(), 4), st.Conformal(compose.Discard() | seasonal(), 4)
    for model in models:
        model.learn_many(ys, xs)
    assert models[0].forecast_interval(4, xs[-4:]) == models[1].forecast_interval(4, xs[-4:])


def test_bounds_are_none_at_first_then_nested():
    model = st.Conformal(time_series.HoltWinters(0.3, 0.1, 0.1, 4), 3, levels=(95, 50, 80))
    order = ["lo_95", "lo_80", "lo_50", "hi_50", "hi_80", "hi_95"]
    assert model.forecast_interval(1) == [dict.fromkeys(order) | {"step": 1, "forecast": 0.0}]
    for t, y in enumerate(load(300)):
        model.learn_one(y)
        for step in model.forecast_interval(3):
            known = [step[name] for name in order if step[name] is not None]
            assert known == sorted(known)
            assert len(known) == 6 if t > 25 else t > 19 or len(known) < 6


def skewed(kind, n=4000):
    rng = np.random.default_rng(0)
    return {
        "right": rng.lognormal(0, 1, n),
        "left": 100 - rng.exponential(5, n),
        "sparse": (rng.random(n) < 0.1) * (1 + rng.poisson(3, n)),
        "rare": (rng.random(n) < 0.02) * (1 + rng.poisson(3, n)),
    }[kind]


@pytest.mark.parametrize("kind", ["right", "left"])
def test_each_tail_is_missed_its_own_share(kind):
    low, truth, high = bounds(st.Conformal(st.SNARIMAX(1, 0, 0), 7), skewed(kind), 7)
    for missed in (truth < low, truth > high):
        assert missed[500:].mean(0) == pytest.approx([0.05] * 7, abs=0.012)


@pytest.mark.parametrize("kind", ["sparse", "rare"])
def test_stock_for_sparse_sales_is_enough_and_never_negative(kind):
    ys = skewed(kind)
    low, truth, high = bounds(st.Conformal(st.SNARIMAX(1, 0, 0), 7), ys, 7)
    assert np.all((truth <= high)[500:].mean(0) >= 0.94)
    assert high[500:].mean() <= np.quantile(ys, 0.95) + 0.5
    assert np.nanmin(low) == 0


def test_one_negative_value_allows_negative_bounds():
    model = st.Conformal(st.SNARIMAX(1, 0, 0), 1, levels=(99,))
    model.learn_many(np.abs(np.random.default_rng(0).normal(size=100)))
    assert model.forecast_quantiles(1, [0.005])[0][0] >= 0
    model.learn_many(np.random.default_rng(1).normal(size=100))
    assert model.forecast_quantiles(1, [0.005])[0][0] < -1


def test_intervals_follow_the_noise_of_the_time_of_day():
    day = np.arange(6000) % 24 < 12
    covered, _ = walk(st.Conformal(seasonal(), 24), load(sigma=np.where(day, 5, 1)), 24)
    by_day = sliding_window_view(day[1:], 24)[1000:]
    for when in (by_day, ~by_day):
        assert covered[1000:].mean(0, where=when) == pytest.approx([0.9] * 24, abs=0.05)


@pytest.mark.parametrize(("horizon", "tolerance"), [(49, 1e-9), (24, 0.5), (1, 0.5)])
def test_a_gap_widens_intervals_as_a_longer_horizon_does(horizon, tolerance):
    ys = 1000 + np.random.default_rng(1).normal(size=3000).cumsum()
    far, model = (st.Conformal(st.SNARIMAX(1, 1, 0), h) for h in (49, horizon))
    far.learn_many(ys)
    model.learn_many([*ys, *[None] * 48])
    expected = width(far.forecast_interval(49)[-1])
    assert width(model.forecast_interval(1)[0]) == pytest.approx(expected, rel=tolerance)


def test_a_series_that_is_mostly_missing_is_covered():
    ys = 1000 + np.random.default_rng(0).normal(size=20_000).cumsum()
    ys[np.arange(20_000) % 10 > 0] = np.nan
    low, truth, high = (part[9999::10] for part in bounds(st.Conformal(seasonal(), 1), ys, 1))
    assert ((low <= truth) & (truth <= high)).mean() == pytest.approx(0.9, abs=0.03)


def test_a_launch_is_not_judged_by_the_zeros_before_it():
    model = st.Conformal(st.HoltWinters(0.3), 14)
    model.learn_many([0] * 400 + np.random.default_rng(0).poisson(80, 28).tolist())
    assert all(50 < s["lo_90"] < 80 < s["hi_90"] < 110 for s in model.forecast_interval(14))


@pytest.mark.parametrize("orders", [(2, 1, 1), (2, 0, 1, 7, 0, 1, 1), (1, 1, 1, 7, 0, 1, 1)])
def test_forecasts_after_a_launch_are_not_overfitted(orders):
    for seed in range(10):
        ys = np.r_[np.zeros(300), np.random.default_rng(seed).poisson(80, 28)]
        forecasts = st.evaluate.backtest(st.SNARIMAX(*orders), ys, 7)[-10:]
        assert 25 < forecasts.min() < forecasts.max() < 135


def test_it_does_no_harm_to_a_model_that_has_quantiles():
    ys, model = (
        load(3000) + np.random.default_rng(1).normal(size=3000).cumsum(),
        st.AutoForecaster(24, 6),
    )
    scores, after_gap = [], []
    for each in st.Conformal(model, 6), model:
        low, truth, high = (part[500:] for part in bounds(each.clone(), ys, 6))
        scores.append(np.mean(high - low + 20 * abs(truth - truth.clip(low, high))))
        each.learn_many([*ys, *[None] * 48])
        after_gap.append(width(each.forecast_interval(1)[0]))
    assert scores[0] <= 1.01 * scores[1]
    assert after_gap[0] == pytest.approx(after_gap[1], rel=0.15)


def test_quantiles_off_the_grid_are_near_the_exact_ones():
    shares = [0.002, 0.025, 0.25, 0.67, 0.975]
    ys = np.random.default_rng(0).normal(size=8000)
    table = st.evaluate.backtest(st.Conformal(st.SNARIMAX(1, 0, 0)), ys, 1, quantiles=shares)
    assert table[2000:, 0].mean(0) == pytest.approx(stats.norm.ppf(shares), rel=0.12)


def test_memory_grows_no_faster_than_the_horizon():
    models = [st.Conformal(seasonal(), horizon) for horizon in (5, 50, 500, 5000)]
    sizes = np.array([model._state.nbytes + model._plan.nbytes for model in models])
    assert np.all(sizes[1:] <= 10 * sizes[:-1])
    assert sizes[-1] <= 2e6


def test_keeps_what_a_model_had_learned_and_leaves_it_alone():
    inner = seasonal()
    inner.learn_many(load(200))
    before = inner.forecast(3)
    model = st.Conformal(inner, 3)
    assert model.forecast(3) == before
    model.learn_many(load(50))
    assert model.model.forecast(3) == model.forecast(3) != before == inner.forecast(3)


def test_scores_are_repeatable_and_uniform():
    model, scores = st.Conformal(seasonal(), 1), []
    for y in load(3000):
        scores.append(model.score_one(y))
        model.learn_one(y)
    assert np.quantile(scores[500:], [0.2, 0.5, 0.9]) == pytest.approx([0.2, 0.5, 0.9], abs=0.05)
    before = pickle.dumps(model)
    assert model.score_one(130) == model.score_one(130) == model.score_one(130)
    assert pickle.dumps(model) == before
    assert model.score_one(None) == 0


@pytest.mark.parametrize("at", [1, 20, 3000])
def test_a_glitch_does_not_blind_the_score(at):
    ys, model = load(), st.Conformal(seasonal(), 1)
    ys[at] = 1e6
    model.learn_many(ys[: at + 1000])
    assert model.score_one(ys[at + 1000] + 60) > 0.99


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="levels"):
        st.Conformal(seasonal(), 1, levels=(0.9,))
    with pytest.raises(ValueError, match="model"):
        st.Conformal(st.RLSRegressor(), 1)
    with pytest.raises(ValueError, match="horizon=5"):
        st.Conformal(seasonal(), 2).forecast_interval(5)


def test_intervals_follow_a_forecast_that_counts_down_past_zero():
    model = st.Conformal(st.HoltWinters(0.5, 0.5), 20)
    model.learn_many(np.arange(100, 9, -1) + np.random.default_rng(0).normal(0, 0.01, 91))
    last = model.forecast_interval(20)[-1]
    assert last["lo_90"] < last["forecast"] < last["hi_90"] < 0
