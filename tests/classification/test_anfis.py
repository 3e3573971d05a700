"""The fuzzy classifier."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
from river import datasets, evaluate, metrics

import streamts as st
from tests.regression.anfis.tasks import as_dicts, by_hand


def rings(n, seed=0):
    """Three classes that no straight line parts."""
    X = np.random.default_rng(seed).uniform(-1, 1, (n, 2))
    return X, np.array(["inner", "middle", "outer"])[np.digitize(np.hypot(*X.T), [0.55, 0.9])]


def small(**settings):
    return st.ANFISClassifier(max_rules=16, **settings)


def test_it_learns_phishing_as_well_as_rivers_best():
    model = st.ANFISClassifier()
    assert (
        evaluate.progressive_val_score(datasets.Phishing(), model, metrics.Accuracy()).get() > 0.904
    )


@pytest.mark.parametrize("method", ["learn_many", "fit"])
def test_three_curved_classes(method):
    model, (X, y) = small(epochs=2), rings(300, seed=1)
    getattr(model, method)(*rings(800))
    assert model.score(X, y) > 0.92
    assert list(model.classes_) == ["inner", "middle", "outer"]
    one = model.predict_proba_one({"x1": X[0, 0], "x2": X[0, 1]})
    assert model.predict_proba(X)[0] == pytest.approx([one[label] for label in model.classes_])


def test_probabilities_are_near_the_truth():
    rng = np.random.default_rng(0)
    x = rng.uniform(-3, 3, (4000, 1))
    truth = 1 / (1 + np.exp(-2 * np.sin(x[:, 0])))
    model = small()
    model.learn_many(x, rng.random(4000) < truth)
    assert np.abs(model.predict_proba(x)[:, 1] - truth).mean() < 0.05


def test_a_class_that_appears_late_takes_only_its_own_ground():
    X, y = rings(1500)
    kept = (y != "inner") | (np.arange(1500) >= 800)
    model = small()
    model.learn_many(X[kept], y[kept])
    assert model.score(*rings(300, seed=1)) > 0.9


def test_its_rules_give_its_scores():
    X, y = rings(400)
    model, x = small(), {"temp": 0.1, "load": -0.2}
    model.learn_many(as_dicts(X), y)
    scores = {label: np.dot(*by_hand(rules, x)) for label, rules in model.rules.items()}
    shares = model.predict_proba_one(x)
    odds = [
        math.log(shares["inner"] / shares[c]) / (scores["inner"] - scores[c])
        for c in ("middle", "outer")
    ]
    assert odds[0] == pytest.approx(odds[1])
    assert "then score of outer = " in str(model.rules["outer"][0])
    assert model.debug_one(x).startswith(f"inner: {shares['inner']:.1%}\n")


def test_frames_keep_their_index():
    X, y = rings(100)
    frame, model = pd.DataFrame(X, columns=["a", "b"], index=range(5, 105)), small()
    model.learn_many(frame, pd.Series(y))
    shares = model.predict_proba_many(frame[["b", "a"]])
    assert shares.idxmax(axis=1).to_dict() == model.predict_many(frame).to_dict()


def test_before_any_label():
    model = small()
    model.learn_one({"a": 1.0}, math.nan)
    assert (model.predict_one({"a": 1.0}), model.predict_proba_one({"a": 1.0})) == (None, {})
    with pytest.raises(ValueError, match="learned nothing"):
        model.predict([{"a": 1.0}])


def test_labels_of_any_kind_are_stored():
    model = small()
    for t in range(90):
        model.learn_one({"a": float(t % 3)}, [np.int64(7), "seven", (7, 0)][t % 3])
    assert st.loads(st.dumps(model)).predict([[0], [1], [2]]).tolist() == [7, "seven", (7, 0)]


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [({"a": "hot"}, "new", "'a'"), ({"a": 1}, 0.37, "continuous"), ({"a": 1}, [1], "label")],
)
def test_a_refused_row_changes_nothing(x, y, message):
    model = small()
    model.learn_one({"a": 0.0}, "old")
    before = pickle.dumps(model)
    with pytest.raises((TypeError, ValueError), match=message):
        model.learn_one(x, y)
    with pytest.raises((TypeError, ValueError), match=message):
        model.learn_many([{"a": 2.0}, x], ["other", y])
    assert pickle.dumps(model) == before


def test_too_many_classes_are_refused():
    with pytest.raises(ValueError, match="at most 100 classes"):
        small().fit(np.zeros((101, 1)), range(101))
