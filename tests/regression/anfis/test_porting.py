"""Scripts written for anfis-toolbox and scikit-learn."""

import pytest
from sklearn.utils import estimator_checks

import streamts as st
from tests.regression.anfis.tasks import surface

each_model = pytest.mark.parametrize("kind", [st.ANFISRegressor, st.ANFISClassifier])
CONFLICTS = {
    "check_estimator_tags_renamed",  # River's base class defines `_more_tags`
    "check_do_not_raise_errors_in_init_or_set_params",  # there may be no `fit` to wait for
}


@each_model
def test_the_toolbox_arguments(kind, capsys):
    X, y = surface(100)
    plain = kind(epochs=2).fit(X, y > 0)
    assert capsys.readouterr().out == ""
    ported = kind(epochs=2, random_state=42, verbose=True, shuffle=False).fit(X, y > 0)
    assert capsys.readouterr().out.count("train_loss") == 2
    assert (ported.predict(X) == plain.predict(X)).all()


@each_model
@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks(kind):
    results = estimator_checks.check_estimator(kind(max_rules=6, epochs=1), on_fail=None)
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert failed.keys() == CONFLICTS, failed
