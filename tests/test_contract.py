"""What every estimator promises. A new estimator joins by a line in one of the tables."""

import copy
import datetime as dt
import math
import pickle
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as some
from river import base, checks, compose, linear_model, optim, preprocessing, time_series

import streamts as st
from tests.series import load


def sgd():
    return preprocessing.StandardScaler() | linear_model.LinearRegression(optim.SGD(0.001))


FORECASTERS = {
    "snarimax": lambda: st.SNARIMAX(2, 1, 1, m=24, sp=1, sq=1),
    "snarimax-undifferenced": lambda: st.SNARIMAX(2, 0, 1),
    "snarimax-anfis": lambda: st.SNARIMAX(2, 0, 1, regressor=st.ANFISRegressor()),
    "snarimax-river": lambda: st.SNARIMAX(2, 1, 1, regressor=sgd()),
    "naive": lambda: st.SeasonalNaive(24),
    "holt-winters": lambda: st.HoltWinters(0.3, 0.1, 0.1, 24, damping=0.9),
    "holt-winters-multiplicative": lambda: st.HoltWinters(0.3, 0.1, 0.1, 4, multiplicative=True),
    "auto": lambda: st.AutoForecaster((4, 24), horizon=6),
    "ensemble": lambda: st.Ensemble([time_series.HoltWinters(0.5), st.SNARIMAX(1, 1, 0)], 3),
    "conformal": lambda: st.Conformal(st.SNARIMAX(2, 1, 1), 5, (80, 95)),
    "conformal-pipeline": lambda: st.Conformal(compose.Discard("z") | st.SNARIMAX(2, 1, 1), 5),
}
REGRESSORS = {
    "rls": st.RLSRegressor,
    "anfis": st.ANFISRegressor,
    "anfis-grid": lambda: st.ANFISRegressor(init="grid"),
}
DETECTORS = {
    "detector": st.IncidentDetector,
    "detector-snarimax": lambda: st.IncidentDetector(st.SNARIMAX(2, 0, 1), direction="up"),
}
CLASSIFIERS = {"anfis-classifier": lambda: st.ANFISClassifier(max_rules=8)}
ALL = FORECASTERS | REGRESSORS | DETECTORS | CLASSIFIERS

YS = load(300).tolist()
YS[40], YS[41], YS[150] = None, math.nan, 1e4
XS = [
    {"a": math.sin(t), "day": dt.date(2020, 1, 1)} | ({"late": t % 5} if t > 80 else {})
    for t in range(300)
]
XS[100]["a"] = None
FUTURE = [{"a": 0.5, "late": 1}] * 5


@pytest.fixture(params=ALL)
def model(request):
    return ALL[request.param]()


def targets(model, ys=YS):
    """A classifier learns which side of 100 a value is on."""
    if not isinstance(model, base.Classifier):
        return ys
    return [y if y is None or math.isnan(y) else float(y > 100) for y in ys]


def feed(model, rows=slice(None)):
    for x, y in zip(XS[rows], targets(model)[rows], strict=True):
        model.learn_one(x=x, y=y)
    return model


def answer(model):
    if isinstance(model, st.IncidentDetector):
        return [model.expected, model.score, model.incident, model.score_one(150.0, FUTURE[0])]
    if isinstance(model, base.Classifier):
        return [*model.predict_proba_one(FUTURE[0]).values()]
    if hasattr(model, "forecast_interval"):
        return model.forecast_interval(5, FUTURE)
    return model.forecast(5, FUTURE) if hasattr(model, "forecast") else model.predict_one(FUTURE[0])


@pytest.mark.parametrize("table", [list, pd.DataFrame, lambda xs: pl.DataFrame(pd.DataFrame(xs))])
def test_learn_many_equals_the_loop(model, table):
    looped = feed(model.clone())
    model.learn_many(y=targets(model)[:50], X=table(XS[:50]))
    model.learn_many(y=np.array(targets(model)[50:], float), X=table(XS[50:]))
    assert answer(model) == answer(looped)


def test_asking_changes_nothing(model):
    twin = model.clone()
    for t in range(len(YS)):
        answer(feed(model, slice(t, t + 1)))
    assert answer(model) == answer(feed(twin))
    before = pickle.dumps(model)
    answer(model)
    assert pickle.dumps(model) == before


def test_threads_may_ask_at_once(model):
    def ask(a):
        xs = [{"a": a, "late": 1}] * 5
        if isinstance(model, st.IncidentDetector):
            return model.score_one(100 * a, xs[0])
        return model.forecast(5, xs) if hasattr(model, "forecast") else model.predict_one(xs[0])

    feed(model)
    inputs, interval = np.linspace(-1, 1, 1000).tolist(), sys.getswitchinterval()
    expected = list(map(ask, inputs))
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(ask, inputs)) == expected
    finally:
        sys.setswitchinterval(interval)


def test_a_clone_is_fresh(model):
    fresh = answer(model)
    clone = feed(model).clone()
    assert answer(clone) == fresh
    assert repr(clone) == repr(model)
    assert answer(feed(clone)) == answer(model)


COPIERS = {
    "pickle": lambda model: pickle.loads(pickle.dumps(model)),
    "deepcopy": copy.deepcopy,
    "clone": lambda model: model.clone(include_attributes=True),
    "stored": lambda model: st.loads(st.dumps(model, allow_pickle=True), allow_pickle=True),
}


@pytest.mark.parametrize("copier", COPIERS.values(), ids=COPIERS)
@pytest.mark.parametrize("at", [0, 3, 151])
def test_a_copy_carries_on_identically_and_alone(model, copier, at):
    twin = copier(feed(model, slice(at)))
    then = answer(twin)
    feed(model, slice(at, None))
    assert answer(twin) == then
    assert answer(feed(twin, slice(at, None))) == answer(model)


def test_inputs_are_not_mutated(model):
    xs, ys, frame = copy.deepcopy(XS), np.array(targets(model), float), pd.DataFrame(XS)
    future = copy.deepcopy(FUTURE)
    feed(model).learn_many(y=ys, X=frame)
    answer(model)
    assert (xs, future) == (XS, FUTURE)
    np.testing.assert_array_equal(ys, np.array(targets(model), float))
    pd.testing.assert_frame_equal(frame, pd.DataFrame(XS))


def test_memory_does_not_grow(model):
    early = len(pickle.dumps(feed(model)))
    for _ in range(10):
        feed(model)
    assert len(pickle.dumps(model)) <= early + 64  # a counter may take another byte


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (math.inf, "y.* infinite"),
        (-1e200, "y.* beyond"),
        ("12", "y.* text"),
        ({"a": 1}, "y.* dict"),
    ],
)
@pytest.mark.parametrize("name", [name for name in ALL if name not in CLASSIFIERS])
def test_a_refused_target_changes_nothing(name, y, message):
    model = ALL[name]()
    before = pickle.dumps(feed(model))
    with pytest.raises((TypeError, ValueError), match=message):
        model.learn_one(y=y, x={"a": 1.0, "new": 2.0})
    with pytest.raises((TypeError, ValueError), match=message):
        model.learn_many(y=[1.0, y], X=[{"new": 2.0}] * 2)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    "name", [n for n in ALL if n != "detector" and not n.startswith(("naive", "holt"))]
)
@pytest.mark.parametrize("value", [math.inf, "hot"])
def test_a_refused_feature_changes_nothing(name, value):
    model = feed(ALL[name]())
    before = answer(model)
    with pytest.raises((TypeError, ValueError), match="'a'"):
        model.learn_one(y=1.0, x={"new": 2.0, "a": value})
    with pytest.raises((TypeError, ValueError), match="'a'"):
        model.learn_many(y=[1.0, 2.0], X=[{"new": 2.0}, {"a": value}])
    assert answer(model) == before
    assert answer(feed(model)) == answer(feed(feed(ALL[name]())))


@pytest.mark.parametrize("name", FORECASTERS)
@pytest.mark.parametrize(
    ("horizon", "xs", "message"),
    [(-1, None, "horizon"), (1.5, None, "horizon"), (10**9, None, "horizon"), (2, [{}], "xs")],
)
def test_a_bad_horizon_is_named(name, horizon, xs, message):
    with pytest.raises(ValueError, match=message):
        FORECASTERS[name]().forecast(horizon, xs)


def test_passes_rivers_checks(model):
    with warnings.catch_warnings(action="ignore"):
        checks.check_estimator(model)


values = some.floats(-1e100, 1e100) | some.sampled_from([0.0, 1.0, 1e-300, 1e100, None])
runs = some.lists(some.tuples(values, values, some.integers(1, 12)), max_size=30)


@pytest.mark.parametrize("name", [name for name in ALL if name != "snarimax-river"])
@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(runs)
def test_finite_input_gives_finite_answers(name, runs):
    model = ALL[name]()
    for y, a, repeats in runs:
        for _ in range(repeats):
            model.learn_one(y=targets(model, [y])[0], x={"a": a})
        numbers = answer(model)
        if hasattr(model, "forecast_interval"):
            numbers = [value for step in numbers for value in step.values() if value is not None]
        assert np.isfinite(numbers).all()
