import pickle

import numpy as np
import pytest
from river import compose, time_series
from scipy import signal

import streamts as st
from tests.series import load


def walk(model, ys, horizon, xs=None, level=90):
    """Whether each origin's intervals cover the truth, and how wide they are."""
    covered, widths = np.full((2, len(ys) - horizon, horizon), np.nan)
    for t in range(len(ys) - horizon):
        for h, step in enumerate(model.forecast_interval(horizon, xs and xs[t : t + horizon])):
            low, high = step[f"lo_{level}"], step[f"hi_{level}"]
            if low is not None:
                covered[t, h], widths[t, h] = low <= ys[t + h] <= high, high - low
        model.learn_one(ys[t], xs and xs[t])
    return covered, widths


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
    assert widths[1000:].mean(0) == pytest.approx([3.3] * 3, rel=0.1)
    assert covered[1000:].mean(0) == pytest.approx([0.9] * 3, abs=0.03)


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
    order = ["lo_95", "lo_80", "lo_50", "forecast", "hi_50", "hi_80", "hi_95"]
    assert model.forecast_interval(1) == [dict.fromkeys(order) | {"step": 1, "forecast": 0.0}]
    for t, y in enumerate(load(300)):
        model.learn_one(y)
        for step in model.forecast_interval(3):
            known = [step[name] for name in order if step[name] is not None]
            assert known == sorted(known)
            assert len(known) == 7 if t > 25 else t > 19 or len(known) < 7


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
