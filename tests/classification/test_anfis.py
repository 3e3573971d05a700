"""The fuzzy classifier."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
from river import datasets, evaluate, metrics
from river.datasets import synth
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score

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


@pytest.mark.parametrize("kind", ["far", "edge", "very far"])
def test_a_rare_class_is_found(kind):
    rng = np.random.default_rng(1)
    X, y = rng.normal(size=(3000, 3)), rng.random(3000) < 0.02
    if kind == "edge":
        X = rng.random((3000, 3))
        y = X[:, 0] > 0.98
    else:
        y &= (kind == "far") | (rng.random(3000) < 0.5)
        X[:, 0] += y * (4 if kind == "far" else 1000)
    model, shares = st.ANFISClassifier(), []
    for x, label in zip(as_dicts(X, "abc"), y.tolist(), strict=True):
        shares.append(model.predict_proba_one(x).get(True, 0.0))
        model.learn_one(x, label)
    shares, y = np.array(shares[500:]), y[500:]
    assert roc_auc_score(y, shares) > 0.98
    assert np.mean(shares[y] > 0.5) > 0.7
    assert shares.sum() == pytest.approx(y.sum(), rel=0.25)


def test_it_follows_a_concept_that_changes():
    concepts = (synth.STAGGER(classification_function=i % 3, seed=i) for i in range(6))
    rows = [row for concept in concepts for row in concept.take(600)]
    score = evaluate.progressive_val_score(rows, st.ANFISClassifier(), metrics.Accuracy())
    assert score.get() > 0.95


def test_many_classes_and_inputs_take_little_memory():
    X, y = load_digits(return_X_y=True)
    model, rows = st.ANFISClassifier(), zip(as_dicts(X, range(64)), y, strict=True)
    assert evaluate.progressive_val_score(rows, model, metrics.Accuracy()).get() > 0.94
    assert len(st.dumps(model)) < 10e6


def test_text_and_weights():
    model, rng = small(), np.random.default_rng(0)
    for colour in rng.choice(["red", "green", "blue"], 900).tolist():
        label = colour == "red" or (colour == "green" and rng.random() < 0.5)
        model.learn_one({"colour": colour}, label, w=3.0 if label else 1.0)
    model.learn_one({"colour": "red"}, "unweighted", sample_weight=0)
    shares = [model.predict_proba_one({"colour": c}) for c in ("red", "green", "blue")]
    assert [share[True] for share in shares] == pytest.approx([1, 0.75, 0], abs=0.12)
    assert len(model.classes_) == 2


@pytest.mark.parametrize("optimizer", ["lm", "hybrid_adam"])
def test_fit_moves_the_sets_for_all_classes(optimizer):
    model = st.ANFISClassifier(init="grid", n_mfs=3, optimizer=optimizer, learning_rate=0.03)
    losses = model.fit(*rings(400)).training_history_["train"]
    assert losses[-1] < 0.95 * losses[0]


def test_a_wild_feature_does_no_lasting_harm():
    (X, y), model = rings(800), small()
    X[[3, 700], 0] = 1e90
    model.learn_many(X, y)
    assert model.score(*rings(300, seed=1)) > 0.9


def test_a_classifier_with_a_regressor_for_each_class_is_taken_over():
    (X, y), members = rings(500), {}
    for label in None, "outer", "middle", "inner":
        members[label] = st.ANFISRegressor(max_rules=16)
        members[label].learn_many(X, y == label)
    model, stored = small(), small().__getstate__() | {"version": 2}
    stored |= {"fields": {"gained": [], "curvature": []}, "values": np.array([3.0, 50.0])}
    model.__setstate__(stored | {"attributes": {"_members": members}})
    X, y = rings(300, seed=1)
    odds = np.exp(5 * np.column_stack([members[label].predict(X) for label in model.classes_]))
    assert np.abs(model.predict_proba(X) - odds / odds.sum(axis=1)[:, None]).mean() < 0.03
    model.learn_many(*rings(200, seed=2))
    assert model.score(X, y) > 0.9
