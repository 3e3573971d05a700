"""Training in epochs, its metrics, and scikit-learn."""

import pickle

import anfis_toolbox
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import base, model_selection, pipeline, preprocessing

import streamts as st
from streamts.kernels.learners.anfis.families import FAMILIES
from streamts.regression.anfis import optimizers
from tests.regression.anfis.tasks import (
    BASES,
    as_dicts,
    errors,
    mackey_glass,
    ndei,
    rms,
    surface,
    trained,
)


def test_noisy_sine_is_not_overfitted():
    def error(seed):
        series = st.datasets.Sinusoid(noise=0.1, seed=seed).to_numpy()
        train, val, (X, y) = st.stream.temporal_split(st.stream.lagged_arrays(series, 5))
        model = st.ANFISRegressor(init="grid", optimizer="hybrid_adam")
        return rms(model.fit(*train, validation_data=val).predict(X) - y)

    assert np.mean([error(seed) for seed in range(10)]) <= 0.136


def test_mackey_glass():
    model = st.ANFISRegressor(init="grid", epochs=100).fit(*mackey_glass(118, 617, 6))
    assert ndei(model, *mackey_glass(618, 1117, 6)) <= 0.012


def cliff(seed):
    X = np.random.default_rng(seed).uniform(-1, 1, (500, 2))
    return X, np.tanh(12 * X[:, 0]) * X[:, 1] + np.random.default_rng(seed + 9).normal(0, 0.05, 500)


@pytest.mark.parametrize("optimizer", optimizers.OPTIMIZERS)
@pytest.mark.parametrize("mf_type", FAMILIES)
def test_tuning_the_premises_lowers_the_error(optimizer, mf_type):
    model = st.ANFISRegressor(init="grid", mf_type=mf_type, optimizer=optimizer, epochs=50)
    losses = model.fit(*cliff(0)).training_history_["train"]
    assert len(losses) == 50
    assert losses[-1] < losses[0]


def test_the_default_optimizer_sharpens_a_grid_in_few_epochs():
    X, y = cliff(1)
    assert rms(st.ANFISRegressor(init="grid").fit(*cliff(0)).predict(X) - y) < 0.06


def test_too_many_weights_for_a_joint_step_fall_to_adam(monkeypatch):
    monkeypatch.setattr(optimizers, "MOST_JOINT_WEIGHTS", 10)
    fits = [st.ANFISRegressor(optimizer=name).fit(*surface(200)) for name in ("lm", "hybrid_adam")]
    assert fits[0].training_history_ == fits[1].training_history_


def test_history_holds_and_prints_the_true_errors(capsys):
    (X, y), (X_val, y_val) = surface(300), surface(100, seed=1)
    model = st.ANFISRegressor(epochs=3).fit(X, y, validation_data=(X_val, y_val), verbose=True)
    train, val = model.training_history_["train"][-1], model.training_history_["val"][-1]
    assert train == pytest.approx(rms(model.predict(X) - y) ** 2)
    assert val == pytest.approx(rms(model.predict(X_val) - y_val) ** 2)
    last_line = f"Epoch 3 - train_loss: {train:.6g} - val_loss: {val:.6g}"
    assert capsys.readouterr().out.splitlines()[2:] == [last_line]
    assert pickle.loads(pickle.dumps(model)).training_history_ == model.training_history_


def test_validation_data_is_only_scored():
    X, y = surface(300)
    watched = st.ANFISRegressor().fit(X, y, validation_data=surface(100, seed=1))
    assert (watched.predict(X) == st.ANFISRegressor().fit(X, y).predict(X)).all()


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_fit_starts_afresh_and_takes_frames(frame):
    X, y = surface(300, seed=1)
    table = frame({"u": X[:, 0], "v": X[:, 1]})
    model = trained().fit(table, y)
    assert model.feature_names_in_ == ["u", "v"]
    assert (model.predict(table) == st.ANFISRegressor().fit(X, y).predict(X)).all()
    with pytest.raises(ValueError, match="has learned from"):
        model.predict(frame({"U": X[:, 0]}))


@pytest.mark.parametrize("init", BASES)
@pytest.mark.parametrize("n", [1, 5, 300, 3000])
def test_learn_one_carries_on_after_fit(init, n):
    X, y = surface(n + 1500)
    xs = as_dicts(X)
    model = st.ANFISRegressor(init=init, n_mfs=3, epochs=3).fit(xs[:n], y[:n])
    missed = errors(model, xs[n:], y[n:])
    assert rms(missed[0 if n >= 300 else 500 :]) < 0.065


def test_fit_survives_gaps_and_glitches():
    X, y = surface(500)
    X[0, 0], X[5, 1], y[7], y[9] = np.nan, 1e9, np.nan, 1e4
    X_test, y_test = surface(200, seed=1)
    assert rms(st.ANFISRegressor().fit(X, y).predict(X_test) - y_test) < 0.065


def test_rare_extremes_that_the_inputs_explain_are_fitted():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(4000, 2))
    corner = (X[:, 0] > 0.9) & (X[:, 1] > 0.85)
    y = 100 * corner + rng.normal(0, 0.1, 4000)
    y[5] = 1e4
    model = st.ANFISRegressor().fit(X[:2000], y[:2000])
    assert np.abs(model.predict(X[2000:]) - y[2000:])[corner[2000:]].mean() < 30


@pytest.mark.parametrize("spoiled", [slice(5, None, 70), slice(300, 312)])
def test_a_marker_that_recurs_anywhere_or_in_a_burst_is_still_a_glitch(spoiled):
    X, y = surface(1000)
    X = np.column_stack([X, np.arange(1000)])
    marked = y.copy()
    marked[spoiled] = -9999
    clean, fitted = (st.ANFISRegressor().fit(X, ys).predict(X) for ys in (y, marked))
    assert rms(fitted - y) < 1.25 * rms(clean - y)


def test_fit_on_a_constant_target():
    X, _ = surface(50)
    assert st.ANFISRegressor().fit(X, [7.0] * 50).predict(X) == pytest.approx(7.0)


@pytest.mark.parametrize(
    ("y", "validation_data", "message"),
    [
        ([np.nan] * 20, None, "y has no values"),
        ([1.0] * 19, None, "20 rows"),
        ([1.0] * 20, np.ones((5, 2)), "must be a pair"),
        ([1.0] * 20, (np.ones((5, 2)), [1.0]), "5 rows"),
    ],
)
def test_a_refused_fit_changes_nothing(y, validation_data, message):
    model = trained(50)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        model.fit(surface(20)[0], y, validation_data)
    assert pickle.dumps(model) == before


def test_the_twelve_metrics_equal_the_toolbox(capsys):
    model, (X, y) = trained(), surface(100, seed=1)
    y[0] = 0.0
    results = model.evaluate(X, y)
    expected = anfis_toolbox.metrics.ANFISMetrics.regression_metrics(y, model.predict(X))
    assert len(results) == 12
    assert results == pytest.approx({name: expected[name] for name in results})
    assert f"  rmse: {results['rmse']:.6g}\n" in capsys.readouterr().out


def test_a_missing_target_is_not_scored():
    model, (X, y) = trained(), surface(100, seed=1)
    y[0] = np.nan
    assert model.score(X, y) == model.score(X[1:], y[1:])


def test_scikit_learn_accepts_it():
    X, y = surface(300)
    model = trained(50, init="grid", overlap=1)
    assert base.clone(model).get_params() == model.get_params()
    assert base.clone(model).rules == []
    assert model_selection.cross_val_score(model, X, y, cv=3).min() > 0.9
    assert pipeline.make_pipeline(preprocessing.StandardScaler(), model).fit(X, y).score(X, y) > 0.9
    search = model_selection.GridSearchCV(model, {"n_mfs": [1, 3]}, cv=2).fit(X, y)
    assert search.best_params_ == {"n_mfs": 3}


@pytest.mark.parametrize("n_rows", [10, 12, 20])
def test_about_as_many_rows_as_features_do_not_fit_the_noise(n_rows):
    errors = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(n_rows + 200, 10))
        y = X[:, 0] + rng.normal(size=len(X))
        model = st.ANFISRegressor().fit(X[:n_rows], y[:n_rows])
        errors.append(np.mean((model.predict(X[n_rows:]) - y[n_rows:]) ** 2) / y.var())
    assert np.mean(errors) < 1.25  # the true mean of y scores 1
