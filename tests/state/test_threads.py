"""Threads that share a model take turns, and an interrupted call leaves it whole."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from river import linear_model

import streamts as st
from streamts.base import compiled
from streamts.kernels.runtime.layout import Layout
from tests.series import load

X = np.random.default_rng(0).normal(size=(5_000, 3))
Y = np.abs(X[:, 0]) + X[:, 1]


@pytest.fixture(autouse=True)
def restless():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(interval)


def together(*jobs):
    with ThreadPoolExecutor(len(jobs)) as pool:
        return [future.result() for future in [*map(pool.submit, jobs)]]


@pytest.mark.parametrize("make", [st.ANFISRegressor, lambda: st.SNARIMAX(2, 1, 1)])
def test_batches_from_two_threads_are_learned_one_after_the_other(make):
    shared, alone = make(), make()
    together(*[lambda: shared.learn_many(X=X, y=Y)] * 2)
    for _ in range(2):
        alone.learn_many(X=X, y=Y)
    assert st.dumps(shared) == st.dumps(alone)


def test_no_event_is_lost_to_a_batch_or_to_a_new_feature():
    model = st.SNARIMAX(2, 1, 1)

    def events():
        for t in range(3_000):
            model.learn_one(1.0, {f"x{t // 300}": 1.0} if t % 2 else None)

    together(events, events, lambda: [model.learn_many(Y[:500]) for _ in range(20)])
    assert model._guard.core.history.count == 16_000


@pytest.mark.parametrize("make", [st.RLSRegressor, lambda: st.SNARIMAX(2, 1, 1)])
def test_an_event_waits_while_the_state_is_copied_for_a_new_feature(make, monkeypatch):
    shared, alone, adopt = make(), make(), Layout.adopt
    events = [{"x": {"a": a}, "y": 2 * a} for a in (1.0, 2.0, 4.0)]
    events += [{"x": {"a": 3.0, "new": 1.0}, "y": 7.0}, {"x": {"a": 5.0}, "y": 9.0}]
    for event in events:
        alone.learn_one(**event)
    for event in events[:3]:
        shared.learn_one(**event)
    other = threading.Thread(target=shared.learn_one, kwargs=events[4])

    def adopt_and_pause(*args):
        grown = adopt(*args)
        other.start()
        other.join(0.2)
        return grown

    monkeypatch.setattr(Layout, "adopt", adopt_and_pause)
    shared.learn_one(**events[3])
    other.join()
    assert st.dumps(shared) == st.dumps(alone)


def test_a_row_is_never_learned_with_another_threads_features():
    model = st.RLSRegressor()

    def teach(sign):
        for a in np.linspace(1, 2, 5_000).tolist():
            model.learn_one({"a": sign * a}, 3 * sign * a)
            assert abs(model.predict_one({"a": -sign}) + 3 * sign) < 0.1

    for a in X[:, 0].tolist():
        model.learn_one({"a": a}, 3 * a)
    together(lambda: teach(1), lambda: teach(-1))


def test_saving_while_another_thread_learns_gives_a_whole_state(tmp_path):
    model, alone, done = st.SNARIMAX(2, 1, 1), st.SNARIMAX(2, 1, 1), threading.Event()
    whole = {st.dumps(alone)}
    for _ in range(50):
        alone.learn_many(Y)
        whole.add(st.dumps(alone))

    def learn():
        for _ in range(50):
            model.learn_many(Y)
        done.set()

    def save():
        while not done.is_set():
            st.save(model, tmp_path / "model")
            assert (tmp_path / "model").read_bytes() in whole

    together(learn, save)


def test_ctrl_c_in_a_batch_leaves_the_model_as_it_was(monkeypatch):
    model, calls = st.SNARIMAX(2, 1, 1), iter(range(3))
    model.learn_many(load(100))
    before = st.dumps(model)

    def clock():  # read between spans, which is when Python can act on a signal
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return 0.0

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(compiled.time, "monotonic", clock)
        model.learn_many(Y, X)
    assert st.dumps(model) == before


def test_ctrl_c_in_a_river_regressor_leaves_the_model_as_it_was(monkeypatch):
    model = st.SNARIMAX(1, 0, 0, regressor=linear_model.LinearRegression())
    model.learn_many(Y[:50])
    before, learn, calls = model.forecast(3), linear_model.LinearRegression.learn_one, [1] * 9

    def interrupted(*args):
        learn(*args)
        if not calls:
            raise KeyboardInterrupt
        calls.pop()

    monkeypatch.setattr(linear_model.LinearRegression, "learn_one", interrupted)
    with pytest.raises(KeyboardInterrupt):
        model.learn_many(Y[50:100])
    assert model.forecast(3) == before
