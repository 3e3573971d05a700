"""The rules that people read are the rules that predict."""

import numpy as np
import pytest
from anfis_toolbox import membership
from anfis_toolbox.model import TSKANFIS

import streamts as st
from streamts.kernels.learners.anfis.families import FAMILIES
from tests.regression.anfis.tasks import BASES, as_dicts, by_hand, surface, trained

THEIRS = {
    "gaussian": membership.GaussianMF,
    "bell": membership.BellMF,
    "triangular": membership.TriangularMF,
    "trapezoidal": membership.TrapezoidalMF,
    "sigmoidal": membership.SigmoidalMF,
}


@pytest.mark.parametrize("mf_type", THEIRS)
def test_the_forward_pass_equals_the_toolbox(mf_type):
    model = trained(init="grid", mf_type=mf_type, n_mfs=3)
    rules, names = model.rules, model.feature_names_in_
    sets = {name: list({rule.conditions[name]: 0 for rule in rules}) for name in names}
    theirs = TSKANFIS(
        {name: [THEIRS[mf_type](**one.parameters) for one in sets[name]] for name in names},
        rules=[[sets[name].index(rule.conditions[name]) for name in names] for rule in rules],
    )
    theirs.consequent_layer.parameters = np.array(
        [[*rule.slopes.values(), rule.intercept] for rule in rules]
    )
    X = np.random.default_rng(1).uniform([5, -1500], [35, 1500], (300, 2))
    expected = theirs.forward(X).ravel()
    fired = theirs.normalization_layer.last["sum_w"].ravel() > 0.01  # it adds 1e-8 to that sum
    assert fired.sum() > 200
    assert model.predict(X)[fired] == pytest.approx(expected[fired], rel=2e-6, abs=1e-9)


@pytest.mark.parametrize("init", BASES)
@pytest.mark.parametrize("mf_type", FAMILIES)
@pytest.mark.parametrize("n", [5, 40, 600])
def test_the_rules_give_the_prediction(init, mf_type, n):
    model = trained(n, init=init, mf_type=mf_type)
    for x in as_dicts(surface(n)[0][:5]):
        strengths, outputs = by_hand(model.rules, x)
        assert strengths @ outputs == pytest.approx(model.predict_one(x), abs=1e-7)


def test_a_rule_reads_in_the_units_of_the_data():
    X = np.array([[temp, load] for temp in range(10, 31) for load in range(1000, 2001, 100)])
    model = st.ANFISRegressor(init="grid", margin=0).fit(as_dicts(X), 5 + X @ [2, -0.01])
    assert str(model.rules[1]) == (
        "if temp is high (30 ± 10) and load is low (1000 ± 500) then y = 5 + 2 * temp - 0.01 * load"
    )


@pytest.mark.parametrize("init", BASES)
def test_debug_one_shows_what_each_rule_adds(init):
    model, x = trained(init=init), {"temp": 25.0, "load": -300.0}
    _, *lines, last = model.debug_one(x).splitlines()
    strengths, outputs = by_hand(model.rules, x)
    number, _, output, added = lines[0].split()[:4]
    assert int(number) == strengths.argmax()
    assert float(output) == pytest.approx(outputs[int(number)], rel=1e-4)
    assert float(added) == pytest.approx(outputs[int(number)] * strengths.max(), rel=1e-4)
    assert lines[0].endswith(str(model.rules[int(number)]))
    assert last == f"Prediction: {model.predict_one(x):.6g}"


def test_debug_one_says_when_the_linear_model_answers_alone():
    assert st.ANFISRegressor().debug_one({}) == "No rule applies, so y = 0\nPrediction: 0"
    model = trained()
    model.learn_one({"temp": 20.0, "load": 0.0, "new": 2.0}, 0.0)
    model.learn_one({"temp": 21.0, "load": 0.0}, 0.0)
    assert model.debug_one({"temp": 20.0, "load": 0.0, "new": 3.0}).startswith("No rule applies")


def test_membership_curves():
    values, curves = trained(init="grid", n_mfs=3).membership_curves("temp", points=500)
    assert list(curves) == ["low", "medium", "high"]
    peaks = [values[degrees.argmax()] for degrees in curves.values()]
    assert peaks == pytest.approx([8, 20, 32], abs=2)

    model = trained(max_rules=7)
    assert len(model.membership_curves("load")[1]) == 7
    assert trained(3).membership_curves("load")[1] == {}
    with pytest.raises(ValueError, match="no feature 'tmep'"):
        model.membership_curves("tmep")


def test_rules_test_only_the_inputs_that_bend_the_target():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (1500, 6))
    xs, y = as_dicts(X, "abcdef"), np.sin(3 * X[:, 1]) * X[:, 4] + 2 * X[:, 2]
    model = st.ANFISRegressor()
    model.learn_many(xs, y + rng.normal(0, 0.05, 1500))
    assert {tuple(rule.conditions) for rule in model.rules} == {("b", "e")}
    assert model.rules[0].slopes["c"] == pytest.approx(2, abs=0.02)
    assert model.membership_curves("a")[1] == {}
    assert np.dot(*by_hand(model.rules, xs[0])) == pytest.approx(model.predict_one(xs[0]))


@pytest.mark.parametrize("init", BASES)
def test_a_flag_is_0_or_1(init):
    X, y = surface(400)
    X[:, 1] = X[:, 1] > 300
    model = st.ANFISRegressor(init=init)
    model.learn_many(as_dicts(X, ["temp", "open"]), y + X[:, 1] * (X[:, 0] - 20) ** 2)
    assert {str(rule.conditions["open"]) for rule in model.rules} == {"0", "1"}


def test_the_rules_give_the_prediction_after_gaps():
    X, y = surface(600)
    y[::3], X[::3, 0] = y[::3] + 1, np.nan
    model, x = st.ANFISRegressor(), {"temp": 22.0, "load": 100.0}
    model.learn_many(as_dicts(X), y)
    assert np.dot(*by_hand(model.rules, x)) == pytest.approx(model.predict_one(x))
