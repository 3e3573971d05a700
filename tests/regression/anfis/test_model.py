"""Settings, limits and state."""

import pickle

import numpy as np
import pandas as pd
import pytest
from river import checks

import streamts as st
from tests.regression.anfis.tasks import BASES, as_dicts, errors, surface, trained

each_base = pytest.mark.parametrize("init", BASES)


@each_base
def test_rivers_checks(init):
    checks.check_estimator(st.ANFISRegressor(init=init))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_mfs", 0),
        ("mf_type", "square"),
        ("init", None),
        ("max_rules", 0),
        ("optimizer", "sgd"),
        ("learning_rate", 0),
        ("epochs", 0),
        ("batch_size", 1.5),
        ("overlap", 0),
        ("margin", -1),
        ("window", 10**9),
        ("forgetting", 2),
    ],
)
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        st.ANFISRegressor(**{name: value})


@pytest.mark.parametrize(("settings", "n_inputs"), [({}, 24), ({"max_rules": 4}, 3)])
def test_a_grid_that_is_too_large_is_refused(settings, n_inputs):
    model = trained(50, init="grid", **settings)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match='init="evolving"'):
        model.learn_one(dict.fromkeys(range(n_inputs), 1.0), 1.0)
    assert pickle.dumps(model) == before


@each_base
def test_learn_many_equals_the_loop_when_inputs_come_and_go(init):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(700, 6))
    y = np.sin(X[:, 0]) + X[:, 5]
    X[:200, 3:], X[:400, 5], X[500:, 1], y[100] = np.nan, np.nan, np.nan, np.nan
    one, many = (st.ANFISRegressor(init=init, window=128) for _ in range(2))
    errors(one, as_dicts(X, "abcdef"), y)
    many.learn_many(pd.DataFrame(X, columns=list("abcdef")), y)
    np.testing.assert_array_equal(one._state, many._state)


@each_base
def test_reading_changes_nothing(init):
    model, x = trained(init=init), {"temp": 22.0, "load": None, "new": 1.0}
    before = pickle.dumps(model)
    model.predict_one(x), model.debug_one(x), model.rules, model.membership_curves("temp")
    model.evaluate(*surface(10))
    assert pickle.dumps(model) == before


@each_base
def test_a_restored_model_carries_on_identically_in_the_same_memory(init):
    model = trained(init=init)
    copies, size = [pickle.loads(pickle.dumps(model)), st.loads(st.dumps(model))], model._state.size
    X, y = surface(1500, seed=1)
    expected = errors(model, as_dicts(X), y)
    for copy in copies:
        assert (errors(copy, as_dicts(X), y) == expected).all()
    assert model._state.size == size


@each_base
def test_a_model_saved_at_any_point_of_a_rebuild_carries_on_exactly(init):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 5))
    xs, y = as_dicts(X, "abcde"), np.sin(X.sum(axis=1))
    model, saved = st.ANFISRegressor(init=init), {}
    model.learn_many(xs[:250], y[:250])
    for t in range(250, 400):
        if t == 262:
            xs[t:] = [x | {"late": x["a"] ** 2} for x in xs[t:]]
        saved.setdefault(model._fields.fuzzy.draft.stage, (t, st.dumps(model)))
        model.learn_one(xs[t], y[t])
    assert len(saved) > 4
    for t, data in saved.values():
        copy = st.loads(data)
        copy.learn_many(xs[t:], y[t:])
        assert (copy.predict(xs) == model.predict(xs)).all()


def test_inputs_are_not_changed():
    X, y = surface(100)
    st.ANFISRegressor().fit(X, y, (X, y)).learn_many(X, y)
    assert all((new == old).all() for new, old in zip((X, y), surface(100), strict=True))
