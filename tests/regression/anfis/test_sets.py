"""Fuzzy sets that the user names."""

import numpy as np
import pytest

import streamts as st
from tests.regression.anfis.tasks import BASES, as_dicts, by_hand, rms

WEATHER = {"temp": {"cold": (0, 6), "mild": (15, 4), "hot": 30}}
each_base = pytest.mark.parametrize("init", BASES)
each_way = pytest.mark.parametrize("method", ["learn_many", "fit"])


def demand(n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform([0, -5], [200, 35], (n, 2))
    y = 3 * np.abs(X[:, 1] - 18) + 0.1 * X[:, 0] + rng.normal(0, 0.5, n)
    return as_dicts(X, ("people", "temp")), y


def places(model):
    sets = {rule.conditions["temp"] for rule in model.rules}
    return {one.label: (one.centre, abs(one.width)) for one in sets}


@each_base
@each_way
def test_fixed_sets_stay_and_the_rules_speak_of_them(init, method):
    model, (xs, y) = st.ANFISRegressor(init=init, sets=WEATHER), demand(200, seed=1)
    getattr(model, method)(*demand(1500))
    model = st.loads(st.dumps(model))
    expected = {"cold": (0, 6), "mild": (15, 4), "hot": (30, 7.5)}
    assert places(model) == {word: pytest.approx(at, abs=1e-9) for word, at in expected.items()}
    assert list(model.membership_curves("temp")[1]) == ["cold", "mild", "hot"]
    assert rms(model.predict(xs) - y) < 0.1 * y.std()
    assert np.dot(*by_hand(model.rules, xs[0])) == pytest.approx(model.predict_one(xs[0]))


@each_base
@each_way
def test_sets_that_learn_move_to_where_the_change_is(init, method):
    def error(learn_sets):
        sets = {"temp": {"cold": (0, 10), "hot": (20, 10)}}
        model = st.ANFISRegressor(init=init, sets=sets, learn_sets=learn_sets)
        getattr(model, method)(xs, y + np.random.default_rng(1).normal(0, 0.1, len(y)))
        assert len(model.rules) == 2
        assert places(model)["cold"][0] < places(model)["hot"][0]
        return rms(model.predict(xs) - y)

    temps = np.random.default_rng(0).uniform(-5, 35, 3000)
    xs, y = as_dicts(temps[:, None], ["temp"]), np.tanh((temps - 18) / 3)
    assert error(True) < 0.5 * error(False)


def test_a_named_feature_may_appear_late():
    xs, y = demand(900)
    model = st.ANFISRegressor(sets=WEATHER)
    model.learn_many([{"people": x["people"]} for x in xs[:300]], y[:300])
    model.learn_many(xs[300:], y[300:])
    assert set(places(model)) == {"cold", "mild", "hot"}


@pytest.mark.parametrize(
    "words",
    [["cold"], {}, {"cold": 0}, {"a": 1, "b": 1}, {"a": (0, -1)}, {"a": (0, 1, 2)}, {"a": None}],
)
def test_bad_sets_are_refused(words):
    with pytest.raises(ValueError, match="sets"):
        st.ANFISRegressor(sets={"temp": words})


def test_sets_that_cannot_apply_are_refused():
    with pytest.raises(ValueError, match="sets names 'tmep'"):
        st.ANFISRegressor(sets={"tmep": WEATHER["temp"]}).fit(*demand(50))
    with pytest.raises(ValueError, match="named sets"):
        st.SNARIMAX(1, 0, 0, regressor=st.ANFISRegressor(sets=WEATHER))
