"""`describe` gives a few rules that are each true where they fire."""

import re

import numpy as np
import pandas as pd
import pytest

import streamts as st


def test_each_rule_holds_by_itself():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(0, 35, (1000, 6)), columns=["temp", *"bcdef"])
    truth = 3 * (X.temp - 18).abs() - 1.3 * X.b
    model = st.ANFISRegressor()
    model.learn_many(X, truth + rng.normal(size=1000))
    *rules, last = model.describe(n_rules=4).splitlines()
    assert 2 <= len(rules) <= 4
    covered, stated = np.zeros(1000), np.zeros(1000)
    for rule in rules:
        premise, line = re.fullmatch(r"if (.*) then y = (.*)  \(\d+% of rows\)", rule).groups()
        fires = X.eval(premise).to_numpy()
        covered, stated = covered + fires, stated + fires * X.eval(line)
        assert float(re.search(r"- (\S+) \* b", line)[1]) == pytest.approx(1.3, abs=0.1)
        assert not set(line.split()) & set("cdef")
    assert (covered == 1).all()
    assert np.abs(stated - truth).mean() < 0.5
    predicted = model.predict(X)
    explained = 1 - np.mean((stated - predicted) ** 2) / predicted.var()
    assert float(re.search(r"(\S+)%", last)[1]) == pytest.approx(100 * explained, abs=0.1)


def test_a_line_takes_one_rule():
    model, a = st.ANFISRegressor(), np.random.default_rng(0).normal(size=(300, 1))
    assert model.describe() == "The model has learned nothing yet."
    model.learn_many(a, 5 + 2 * a[:, 0])
    assert model.describe().splitlines()[0] == "y = 5 + 2 * x1"
    with pytest.raises(ValueError, match="n_rules"):
        model.describe(0)


def test_classes_and_categories():
    model = st.ANFISClassifier(max_rules=8)
    for colour in np.random.default_rng(0).choice(["red", "green", "blue"], 300).tolist():
        model.learn_one({"colour": colour}, "stop" if colour == "red" else "go")
    first, second, _ = model.describe().splitlines()
    assert first.startswith("if colour=red is 0 then go")
    assert second.startswith("if colour=red is 1 then stop")


@pytest.mark.parametrize("make", [st.ANFISRegressor, st.ANFISClassifier])
@pytest.mark.parametrize("xs", [[{}] * 40, [{"a": 1.0, "b": None}], [{"a": t} for t in range(5)]])
def test_a_model_that_knows_little(make, xs):
    model = make()
    model.learn_many(xs, np.arange(len(xs)) % 2)
    assert "This rule explains" in model.describe()


def test_a_constant_prediction_is_explained_in_full():
    model = st.ANFISClassifier()
    model.learn_many([{}] * 40, np.random.default_rng(0).choice(["a", "b"], 40))
    assert "This rule explains 100.0%" in model.describe()
