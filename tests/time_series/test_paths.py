"""Sums, paths and crossings, against processes whose answers are known."""

import numpy as np
import pytest
from scipy import signal, stats

import streamts as st

H = 12
MODELS = {
    "auto": lambda: st.AutoForecaster(horizon=H),
    "conformal": lambda: st.Conformal(st.SNARIMAX(2, 0, 0), H),
}


def learned(make, ys, X=None):
    model = make()
    model.learn_many(ys, X)
    return model


def autoregression(carry, seed, n=2500):
    return 500 + signal.lfilter([1], [1, -carry], np.random.default_rng(seed).normal(size=n))


@pytest.mark.parametrize("carry", [0, 0.7, 1])
@pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
def test_a_sum_is_as_wide_as_the_process_makes_it(make, carry):
    models = [learned(make, autoregression(carry, seed)) for seed in range(8)]
    bounds = np.array([m.forecast_quantiles(H, [0.1, 0.9], cumulative=True) for m in models])
    exact = 2 * stats.norm.ppf(0.9) * np.sqrt(np.cumsum(np.cumsum(carry ** np.arange(H)) ** 2))
    # A model's own error in the level adds to that, and so do AutoForecaster's longer tails.
    ratios = np.diff(bounds)[..., 0].mean(0) / exact
    assert ratios.min() > 0.85 and ratios.max() < (1.32 if make is MODELS["auto"] else 1.1)


@pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
def test_stock_for_a_lead_time_is_enough_and_well_below_the_sum_of_daily_quantiles(make):
    sales = np.random.default_rng(0).poisson(3, (8, 900)).astype(float)
    models = [learned(make, ys) for ys in sales]
    stock = np.mean([m.forecast_quantiles(H, [0.95], cumulative=True)[-1] for m in models])
    daily = np.mean([np.sum(m.forecast_quantiles(H, [0.95])) for m in models])
    assert stock == pytest.approx(stats.poisson(3 * H).ppf(0.95), rel=0.1)
    assert stock < 0.75 * daily


@pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
def test_paths_follow_each_steps_quantiles_and_their_seed(make):
    model, shares = learned(make, autoregression(0.7, 0)), [0.1, 0.5, 0.9]
    paths = np.array(model.forecast_paths(H, 4000))
    quantiles = np.transpose(model.forecast_quantiles(H, shares))
    assert np.quantile(paths, shares, axis=0) == pytest.approx(quantiles, abs=0.12)
    assert np.corrcoef(paths[:, -2:].T)[0, 1] == pytest.approx(0.7, abs=0.12)
    assert model.forecast_paths(3, 4000) == paths[:, :3].tolist()
    assert model.forecast_paths(3, 5, seed=1) != model.forecast_paths(3, 5)


def test_paths_and_sums_of_counts_are_counts():
    model = learned(MODELS["auto"], np.random.default_rng(0).poisson(0.4, 300).astype(float))
    sums = np.array(model.forecast_quantiles(40, [0.95, 0.05], cumulative=True))
    for values in np.array(model.forecast_paths(40, 50)), sums:
        assert (values == np.rint(values)).all() and values.min() == 0
    assert (np.diff(sums, axis=0) >= 0).all() and sums[-1, 0] > 16 > sums[-1, 1]


@pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
def test_sums_take_in_features(make):
    random = np.random.default_rng(0)
    promo = 1.0 * (random.random(600) < 0.2)
    model = learned(make, 50 + 30 * promo + random.normal(size=600), [{"p": p} for p in promo])
    sums = model.forecast_quantiles(3, [0.5], [{"p": 0}, {"p": 1}, {"p": 0}], cumulative=True)
    assert np.ravel(sums) == pytest.approx([50, 130, 180], abs=3)


def test_noise_touches_a_threshold_that_no_single_step_is_likely_to_reach():
    """A step is over it 8% of the time, so half of all paths have been by step 9."""
    models = [learned(MODELS["auto"], autoregression(0, seed)) for seed in range(8)]
    found = [model.forecast_crossing(200, above=500 + stats.norm.ppf(0.92)) for model in models]
    earliest, likely, _ = np.median(found, axis=0)
    assert earliest <= 2 and 6 <= likely <= 13
    assert models[0].forecast_crossing(200, below=400) == (None, None, None)


@pytest.mark.parametrize(("side", "threshold"), [("above", 7), ("above", 6.2), ("below", 0)])
def test_a_crossing_is_that_of_the_paths(side, threshold):
    model = learned(MODELS["auto"], np.random.default_rng(0).poisson(3, 300).astype(float))
    paths = np.array(model.forecast_paths(150, 2000))
    there = paths >= threshold if side == "above" else paths <= threshold
    shares = np.logical_or.accumulate(there, axis=1).mean(axis=0)
    expected = [np.argmax(shares >= x) + 1 if shares[-1] >= x else None for x in (0.1, 0.5, 0.9)]
    assert list(model.forecast_crossing(150, **{side: threshold})) == expected


def test_a_path_drawn_alone_is_as_rough_as_one_of_many():
    model = learned(MODELS["conformal"], autoregression(0, 0))
    alone = [model.forecast_paths(H, 1, seed=seed)[0] for seed in range(50)]
    many = model.forecast_paths(H, 2000)
    assert np.diff(alone).std() == pytest.approx(np.diff(many).std(), rel=0.2)
    assert np.sum(alone, 1).std() == pytest.approx(np.sum(many, 1).std(), rel=0.4)


def test_doubt_about_a_trend_is_not_taken_for_noise():
    """The line reaches 535 after 2,000 more steps, and its noise some 200 sooner."""
    for seed in range(3):
        ys, model = (
            0.01 * np.arange(4500) + autoregression(0, seed, 4500),
            st.AutoForecaster(horizon=3000),
        )
        model.learn_many(ys[:1500])
        earliest, likely, latest = model.forecast_crossing(3000, above=535)
        assert earliest < np.argmax(ys[1500:] >= 535) < (latest or 3000) and likely > 1400


def test_a_spell_out_of_stock_does_not_widen_later_sums():
    sales = np.random.default_rng(0).poisson(3, (8, 1200)).astype(float)
    sales[:, 200:700] = 0
    models = [learned(MODELS["auto"], ys) for ys in sales]
    bounds = [m.forecast_quantiles(H, [0.1, 0.9], cumulative=True)[-1] for m in models]
    assert np.diff(bounds).mean() < 1.75 * np.diff(stats.poisson(3 * H).ppf([0.1, 0.9]))


@pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
def test_nothing_is_given_before_anything_is_learned(make):
    assert make().forecast_quantiles(2, [0.5], cumulative=True) == [[None]] * 2
    assert make().forecast_paths(2, 1) == [[None] * 2]
    assert make().forecast_crossing(2, above=0) == (None, None, None)
    assert make().forecast_paths(0, 2) == [[], []] and make().forecast_paths(2, 0) == []


def test_a_young_conformal_gives_sums_once_it_has_deciles():
    model = learned(MODELS["conformal"], autoregression(0, 0, 30))
    ((low, high),) = model.forecast_quantiles(3, [0.1, 0.9], cumulative=True)[-1:]
    assert 1480 < low < 1500 < high < 1520


def test_too_many_paths_are_refused():
    with pytest.raises(ValueError, match="too long for 1,000,000 paths"):
        st.AutoForecaster().forecast_paths(1000, 10**6)
    with pytest.raises(ValueError, match=r"^n must"):
        st.AutoForecaster().forecast_paths(3, -1)
