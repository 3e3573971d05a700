import hashlib
import pickle

import pytest
from river import linear_model, optim, preprocessing

import streamts as st
from streamts.state.settings import check_same
from streamts.time_series import members
from tests.series import load


def scaled(rate):
    regressor = preprocessing.StandardScaler() | linear_model.LinearRegression(optim.SGD(rate))
    return st.SNARIMAX(1, 0, 0, regressor=regressor)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda x: st.Conformal(st.HoltWinters(x)), r"model\.model\.alpha=0\.1, not 0\.9"),
        (lambda x: st.Ensemble([st.SeasonalNaive(), st.HoltWinters(x)]), r"models\[1\]\.alpha"),
        (lambda x: st.Ensemble([st.SeasonalNaive()] * int(10 * x)), r"len\(model\.models\)=1,"),
        (lambda x: preprocessing.StandardScaler() | st.HoltWinters(x), r"HoltWinters\.alpha=0\.1"),
        (lambda x: st.SeasonalNaive() if x < 0.5 else st.HoltWinters(x), "SeasonalNaive, not"),
        (scaled, r"LinearRegression\.optimizer\.lr.*=0\.1, not 0\.9"),
    ],
)
def test_a_changed_setting_is_named_at_any_depth(make, cause):
    trained = make(0.1)
    for y in range(5):
        trained.learn_one(x={"a": 1.0}, y=y)
    check_same({"model": make(0.1)}, {"model": pickle.loads(pickle.dumps(trained))})
    with pytest.raises(st.StateError, match=cause):
        check_same({"model": make(0.9)}, {"model": trained})


def test_a_setting_cannot_change_once_the_model_is_built():
    model = st.loads(st.dumps(st.HoltWinters(0.1)))
    with pytest.raises(AttributeError, match=r"clone\(\{'alpha': 0\.9\}\)"):
        model.alpha = 0.9
    model.alpha, model.note = 0.1, "kept"
    assert (model.alpha, model.clone({"alpha": 0.9}).alpha) == (0.1, 0.9)


@pytest.mark.parametrize("wrap", [lambda model: model, st.Conformal])
def test_a_stored_pool_keeps_its_members_when_a_release_changes_them(wrap, monkeypatch):
    model, ys = wrap(st.AutoForecaster(24)), load(300)
    model.learn_many(ys[:200])
    stored = st.dumps(model), pickle.dumps(model)
    changed = [name.replace("alpha=0.1", "alpha=0.7") for name in members.chosen((24,))]
    monkeypatch.setattr(members, "chosen", lambda periods: tuple(changed[1:]))
    monkeypatch.setattr(st.state, "_ENVELOPES", st.state.container.Envelopes())
    assert set(st.AutoForecaster(24).member_weights()) == set(changed[1:])
    loaded = st.loads(stored[0]), pickle.loads(stored[1])
    for each in model, *loaded:
        each.learn_many(ys[200:])
    assert loaded[0].forecast(5) == loaded[1].forecast(5) == model.forecast(5)


def test_the_pool_of_the_first_format_is_unchanged():
    names = "".join(name for m in [(), (24,), (24, 168)] for name in members.first(m))
    assert hashlib.sha256(names.encode()).hexdigest()[:12] == "9d0f9169890b"
