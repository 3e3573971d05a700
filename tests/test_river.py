"""Our models inside River's own tools."""

import numpy as np
import pandas as pd
import pytest
from river import anomaly, compose, evaluate, metrics, preprocessing

import streamts as st
from tests.series import load

FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 2)), columns=["a", "b"])
TARGET = 10 * FRAME["a"] - FRAME["b"]


@pytest.mark.parametrize(
    "last", [st.SNARIMAX(1, 0, 0), st.AutoForecaster(), st.Conformal(st.SNARIMAX(1, 0, 0))], ids=str
)
def test_a_pipeline_learns_by_row_and_in_bulk(last):
    looped = (compose.Select("a") + compose.Select("b")) | last.clone()
    bulk = looped.clone()
    for x, y in zip(FRAME.to_dict("records"), TARGET, strict=True):
        looped.learn_one(x, y)
    bulk.learn_many(FRAME, TARGET)
    future = [{"a": 1.0, "b": 2.0}]
    assert looped.forecast(1, future) == pytest.approx([8], abs=0.2)
    assert bulk.forecast(1, future) == pytest.approx(looped.forecast(1, future))


def test_rivers_forecast_evaluator():
    model = st.SNARIMAX(1, 1, 1, m=12, sd=1, sq=1)
    ours = evaluate.evaluate(st.datasets.AirlinePassengers(), model, metrics.MAE(), 12)
    naive = evaluate.evaluate(
        st.datasets.AirlinePassengers(), st.SeasonalNaive(), metrics.MAE(), 12
    )
    assert np.mean(ours.get()) < np.mean(naive.get())


def test_rivers_progressive_validation():
    rows = zip(FRAME.to_dict("records"), TARGET, strict=True)
    model = preprocessing.MaxAbsScaler() | st.RLSRegressor()
    assert evaluate.progressive_val_score(rows, model, metrics.R2()).get() > 0.9


def test_rivers_anomaly_detector():
    detector = anomaly.PredictiveAnomalyDetection(st.SNARIMAX(2, 0, 1, 24, 1), warmup_period=200)
    scores = []
    for y in [*load(1000).tolist(), 200.0]:
        scores.append(detector.score_one(None, y))
        detector.learn_one(None, y)
    assert scores[-1] == 1
    assert np.mean(scores[300:]) < 0.3


def test_clone_takes_new_parameters():
    model = st.SNARIMAX(1, 0, 0, regressor=st.RLSRegressor(0.99)).clone({"p": 3})
    assert (model.p, model.regressor.forgetting) == (3, 0.99)
    changed = model.clone({"regressor": (st.RLSRegressor, {"forgetting": 0.9})})
    assert changed.regressor.forgetting == 0.9
    assert "p=3" in repr(model)
