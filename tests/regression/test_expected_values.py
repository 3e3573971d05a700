"""Both regressors on skewed targets, on new ground, and in their intervals."""

import numpy as np
import pandas as pd
import pytest
from river import datasets, ensemble, preprocessing

import streamts as st
from tests.regression.anfis.tasks import as_dicts, errors, rms

pytestmark = pytest.mark.parametrize("make", [st.RLSRegressor, st.ANFISRegressor])


def predictions(model, xs, ys):
    return errors(model, xs, ys) + ys


@pytest.mark.parametrize(("share", "sigma"), [(0.03, 0.5), (0.1, 0.5), (1, 1.2)])
def test_predictions_add_up_to_the_total(make, share, sigma):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 2))
    y = (rng.random(6000) < share) * rng.lognormal(4 + 0.3 * X[:, 0], sigma)
    assert predictions(make(), as_dicts(X), y).sum() == pytest.approx(y.sum(), rel=0.1)


@pytest.mark.parametrize("spoiled", [[900], [500, 900], slice(50, None, 100)])
def test_a_wild_target_or_a_marker_costs_little(make, spoiled):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 2))
    y = X @ [2, -1] + rng.normal(0, 0.5, 1500)
    marked, model = y.copy(), make()
    marked[spoiled] = 9999
    model.learn_many(X, marked)
    assert rms(model.predict_many(X) - y) < 0.55


def test_a_month_that_wraps(make):
    times = pd.date_range("2024-11-30", periods=1000, freq="h")
    usual = 100 + 60 * np.sin(times.hour.to_numpy() * np.pi / 12)
    y = np.random.default_rng(0).poisson(usual * np.where(times.month == 11, 1.5, 1))
    xs = as_dicts(np.c_[times.month, times.hour], ["month", "hour"])
    assert predictions(make(), xs, y).max() < 1.25 * y.max()


@pytest.mark.parametrize("noise", [0, 0.5])
def test_a_line_that_fails_far_out_is_dropped(make, noise):
    rng = np.random.default_rng(0)
    a = np.r_[rng.normal(20, 5, 1000), rng.normal(250, 10, 10)]
    y = np.minimum(0.6 * a, 35) + rng.normal(0, noise, 1010)
    assert predictions(make(), as_dicts(a[:, None], "a"), y)[-8:] == pytest.approx(35, abs=2)


def test_a_line_that_holds_is_followed(make):
    t = np.arange(600.0)
    model, y = make(), 5 + 2 * t + np.random.default_rng(0).normal(0, 1, 600)
    assert rms(errors(model, as_dicts(t[:, None], "t"), y)[50:]) < 1.2
    assert model.predict_one({"t": 3000}) == pytest.approx(6005, rel=0.01)


def test_an_exact_line_is_followed_after_few_rows(make):
    a, model = np.random.default_rng(0).random((40, 1)), make()
    model.learn_many(a, 1 + 2 * a[:, 0])
    assert model.predict_many([[-10], [10]]) == pytest.approx([-19, 21], rel=0.01)


def test_bursts_count_as_much_as_the_calm_between_them(make):
    rng = np.random.default_rng(0)
    y = rng.poisson(2, 6000) + (np.arange(6000) % 300 < 4) * rng.lognormal(8, 0.2, 6000)
    predicted = predictions(make(), as_dicts(rng.normal(size=(6000, 2))), y)
    assert predicted[3000:].sum() == pytest.approx(y[3000:].sum(), rel=0.2)


def test_a_count_is_not_predicted_below_zero(make):
    a = np.random.default_rng(0).normal(size=(1000, 1))
    y = np.random.default_rng(1).poisson(np.exp(a[:, 0]))
    assert predictions(make(), as_dicts(a, "a"), y)[20:].min() >= 0


def test_behind_a_scaler_and_inside_an_ensemble(make):
    xs, y = zip(*datasets.TrumpApproval(), strict=True)
    y = np.array(y)
    scaled = np.abs(errors(preprocessing.StandardScaler() | make(), xs, y)).mean()
    assert scaled < (0.45 if make is st.ANFISRegressor else 0.85)
    patches = predictions(ensemble.SRPRegressor(make(), n_models=3, seed=1), xs[:200], y[:200])
    assert 35 < patches[1:].min() < patches.max() < 46


@pytest.mark.parametrize("shape", ["step", "slope"])
def test_intervals_hold_in_quiet_and_noisy_regions(make, shape):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (5000, 3))
    noise = np.where(X[:, 1] > 0, 2, 0.2) if shape == "step" else 1.1 + X[:, 1]
    model, inside = make(), []
    for x, y in zip(as_dicts(X, "abc"), 3 * X[:, 0] + rng.normal(0, noise), strict=True):
        guess = model.predict_one(x, with_dist=True)
        assert guess.mu == model.predict_one(x)
        inside.append(abs(y - guess.mu) < 1.645 * guess.sigma)
        model.learn_one(x, y)
    for region in X[500:, 1] > 0, X[500:, 1] < 0:
        assert 0.86 < np.mean(np.array(inside[500:])[region]) < 0.94


def test_intervals_are_wider_where_it_has_seen_little(make):
    rng = np.random.default_rng(0)
    a, model = rng.uniform(0, 1, (600, 1)), make()
    assert model.predict_dist_one({"x1": 0.5}).sigma > 1e99
    model.learn_many(a, 2 * a[:, 0] + rng.normal(0, 0.3, 600))
    near, far = (model.predict_dist_one({"x1": value}).sigma for value in (0.5, 5))
    assert near == pytest.approx(0.3, rel=0.25)
    assert far > 3 * near


def test_the_distribution_of_a_constant_target_is_a_step(make):
    model = make()
    model.learn_many([{"a": 1.0}] * 50, [5.0] * 50)
    guess = model.predict_dist_one({"a": 1.0})
    assert (guess.cdf(4.9), guess.cdf(5.1)) == (0, 1)
