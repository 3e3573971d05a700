"""What River's users pass to a regressor: sparse rows, text and weights."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from river import preprocessing

import streamts as st
from tests.regression.anfis.tasks import errors, rms

pytestmark = pytest.mark.parametrize("make", [st.RLSRegressor, st.ANFISRegressor])

MEANS = {"north": 10, "south": 20, "east": 50, "west": 5}


def shops(n=600):
    rng = np.random.default_rng(0)
    xs = [{"shop": shop} for shop in rng.choice([*MEANS], n).tolist()]
    return xs, [MEANS[x["shop"]] + rng.normal() for x in xs]


@pytest.mark.parametrize(
    "encoder",
    [None, preprocessing.OneHotEncoder(drop_zeros=True), preprocessing.FeatureHasher(seed=1)],
    ids=["text", "one-hot", "hashed"],
)
def test_each_category_gets_its_mean(make, encoder):
    model = encoder.clone() | make() if encoder else make()
    errors(model, *shops())
    assert {s: model.predict_one({"shop": s}) for s in MEANS} == pytest.approx(MEANS, abs=0.5)
    assert 5 < model.predict_one({"shop": "new"}) < 50


def test_rows_that_are_sorted_by_category(make):
    model = make()
    errors(
        model,
        *zip(*sorted(zip(*shops(2000), strict=True), key=lambda row: row[0]["shop"]), strict=True),
    )
    assert {s: model.predict_one({"shop": s}) for s in MEANS} == pytest.approx(MEANS, abs=3)


@pytest.mark.parametrize(
    "table", [list, pd.DataFrame, pl.DataFrame, lambda xs: pd.DataFrame(xs, dtype="category")]
)
def test_text_in_a_table_equals_the_loop(make, table):
    (xs, ys), one, many = shops(200), make(), make()
    xs[50] = {"shop": None}
    errors(one, xs, ys)
    many.learn_many(table(xs), ys)
    assert list(st.loads(st.dumps(many)).predict_many(table(xs))) == [*map(one.predict_one, xs)]


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ({"price": "n/a"}, "'price' must be a number"),
        ({"size": "2.5"}, "'size' must be a number"),
        ({"id": "one more"}, "at most 100 categories"),
    ],
)
def test_text_that_is_no_category_is_refused(make, x, message):
    model = make()
    model.learn_many([{"price": 1.5, "id": f"u{i}"} for i in range(100)], np.ones(100))
    before = pickle.dumps(model)
    with pytest.raises((TypeError, ValueError), match=message):
        model.learn_one(x, 1.0)
    with pytest.raises((TypeError, ValueError), match=message):
        model.learn_many([{"new": 1.0}, x], [1.0, 2.0])
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("meaning", ["zero", "unknown"])
def test_an_absent_number_means_what_the_rows_show(make, meaning):
    rng = np.random.default_rng(0)
    discounts, given = rng.uniform(5, 20, 2000), rng.random(2000) < 0.4
    xs = [{"discount": d} if known else {} for d, known in zip(discounts, given, strict=True)]
    y = 50 + 2 * discounts * (given | (meaning == "unknown")) + rng.normal(size=2000)
    model = make()
    assert rms(errors(model, xs, y)[1000:][given[1000:]]) < 1.4
    assert model.predict_one({}) == pytest.approx(50 if meaning == "zero" else 75, abs=1.5)


@pytest.mark.parametrize("unit", [1, 1e6])
def test_weights_give_a_weighted_fit(make, unit):
    rng = np.random.default_rng(0)
    a, heavy = rng.normal(size=2000), rng.random(2000) < 0.5
    y, w = a + 10 * heavy + rng.normal(size=2000), unit * np.where(heavy, 4.0, 1.0)
    one, many = make(), make()
    for t in range(2000):
        one.learn_one({"x1": a[t]}, y[t], **{["w", "sample_weight"][t % 2]: w[t]})
    many.learn_many(a[:, None], y, w)
    assert many.predict_one({"x1": 1}) == one.predict_one({"x1": 1}) == pytest.approx(9, abs=0.5)


def test_a_row_without_weight_changes_nothing(make):
    model = make()
    errors(model, *shops(50))
    before = pickle.dumps(model)
    model.learn_one({"shop": "east"}, 1e6, w=0)
    for w in -1, np.nan, np.inf, "2":
        with pytest.raises((TypeError, ValueError), match=r"^w"):
            model.learn_one({"shop": "new"}, 1.0, w=w)
        with pytest.raises((TypeError, ValueError), match=r"^w\[1\]"):
            model.learn_many([{"shop": "new"}] * 2, [1.0, 2.0], [1, w])
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("text", ["1e-05", "2.5e3", "-1.5E+10"])
def test_a_number_with_an_exponent_is_no_category(make, text):
    with pytest.raises(TypeError, match="must be a number"):
        make().learn_one({"dose": text}, 1.0)
