"""Keys that borrow from their groups, on made-up sales whose true means are known."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from river import time_series

import streamts as st
from streamts.keyed import compiled

KEY, M, N = ["store", "dept"], 12, 48
PHASES = {"toys": 0, "garden": 6}


def truth(store, dept, steps):
    return 50.0 * store * np.exp(np.cos(2 * np.pi * (np.asarray(steps) - PHASES[dept]) / M))


def make_sales(n_stores=6, n=N, young=3):
    """The toys of store 2 have only the last few steps."""
    rng, parts = np.random.default_rng(0), []
    for store in range(1, n_stores + 1):
        for dept in PHASES:
            steps = np.arange(n - young if (store, dept) == (2, "toys") else 0, n)
            y = truth(store, dept, steps) * rng.lognormal(0, 0.05, len(steps))
            parts.append(pd.DataFrame({"store": store, "dept": dept, "ds": steps, "y": y}))
    return pd.concat(parts).sort_values("ds", kind="stable").reset_index(drop=True)


def make_panel(frame=None, model=None, **settings):
    model = model or st.Conformal(st.SeasonalNaive(M), M, levels=())
    settings = {"key": KEY, "groups": ["dept", "store"], "quantiles": (0.1, 0.9)} | settings
    panel = st.Panel(model, 1, M, **settings)
    if frame is not None:
        panel.learn_many(frame)
    return panel


def auto_panel(frame, **settings):
    return make_panel(frame, st.AutoForecaster(m=M, horizon=M), **settings)


def of(forecasts, store, dept):
    return forecasts[(forecasts["store"] == store) & (forecasts["dept"] == dept)]


def miss(rows, expected):
    return np.abs(np.asarray(rows) / expected - 1).mean()


def table_of(panel, **options):
    forecasts = panel.forecast_many(backend="pandas", totals=True, **options)
    return forecasts.astype(dict.fromkeys(KEY, str)).sort_values([*KEY, "ds"], ignore_index=True)


@pytest.fixture(scope="module")
def sales():
    return make_sales()


def test_a_young_key_gets_the_season_of_the_group_that_it_moves_with(sales):
    expected = truth(2, "toys", range(N, N + M))
    alone, grouped = (
        of(auto_panel(sales, groups=groups).forecast_many(), 2, "toys")
        for groups in (None, ["dept", "store"])
    )
    assert miss(grouped["forecast"], expected) < 0.08 < 0.5 < miss(alone["forecast"], expected)
    assert ((grouped["q_10"] < expected) & (expected < grouped["q_90"])).mean() > 0.7


def test_a_young_key_that_goes_against_its_group_stops_borrowing(sales):
    steps = np.arange(N - 11, N)
    rebel = pd.DataFrame({"store": 9, "dept": "toys", "ds": steps, "y": 100.0 + steps % 2})
    found = of(auto_panel(pd.concat([sales, rebel])).forecast_many(), 9, "toys")
    assert miss(found["forecast"], 100) < 0.05


def test_a_key_that_only_the_future_has_gets_its_groups_level_and_shape(sales):
    future = pd.DataFrame({"store": [6, 7], "dept": "toys", "ds": [N + 2, N]})
    unsold = sales.drop(of(sales, 6, "toys").index)
    forecasts = auto_panel(unsold).forecast_many(future=future)
    launch, unknown = of(forecasts, 6, "toys"), of(forecasts, 7, "toys")
    assert launch["ds"].tolist() == list(range(N + 2, N + 2 + M))
    assert miss(launch["forecast"], truth(6, "toys", launch["ds"])) < 0.25
    assert miss(unknown["forecast"], truth(3.5, "toys", unknown["ds"])) < 0.25
    assert ((launch["q_10"] < launch["forecast"]) & (launch["forecast"] < launch["q_90"])).all()


@pytest.mark.parametrize("store", [1, 2])
def test_a_glitch_in_a_young_key_or_its_group_is_not_its_level(store):
    sales = make_sales(young=8)
    sales.loc[of(sales, store, "toys").index[-4], "y"] = 999_999
    found = of(auto_panel(sales).forecast_many(), 2, "toys")
    assert miss(found["forecast"], truth(2, "toys", found["ds"])) < 0.15


def test_a_run_of_glitches_that_an_old_key_ignores_is_not_borrowed_back():
    keys, days = np.indices((4, 400)).reshape(2, -1)
    y = np.random.default_rng(0).poisson(100 + 50 * (days % 7 == 5)).astype(float)
    y[395:398] = 2**32 - 1
    panel = st.Panel(st.AutoForecaster(m=7, horizon=7), "D", 7, groups=[])
    panel.learn_many({"unique_id": keys, "ds": np.datetime64("2023-01-01") + days, "y": y})
    assert panel.forecast_many(backend="numpy")["forecast"].max() < 200


def test_a_glitch_stays_out_of_its_group_and_a_shared_peak_does_not(sales):
    future, model = pd.DataFrame({"store": [7], "dept": "toys", "ds": N}), st.SeasonalNaive(M)
    peaks = sales["ds"].eq(N - 6) & sales["dept"].eq("toys")

    def launch(factors):
        panel = make_panel(sales.assign(y=sales["y"] * factors), model, quantiles=())
        return of(panel.forecast_many(future=future), 7, "toys")["forecast"].to_numpy()

    assert launch(1 + 9999 * (peaks & sales["store"].eq(1))) == pytest.approx(launch(1), rel=0.1)
    assert launch(1 + 99 * peaks).argmax() == M - 6


@pytest.mark.parametrize("n_stores", [2, 12])
def test_a_new_product_may_be_as_unlike_the_others_as_they_are(n_stores):
    rng, inside = np.random.default_rng(0), []
    stores, depts, steps = np.indices((n_stores, 4, 12)).reshape(3, -1)
    for appeals in rng.lognormal(0, 0.7, (40, 4)):
        y = 100 * appeals[depts] * rng.lognormal(0, 0.05, len(steps))
        frame = pd.DataFrame({"store": stores, "dept": depts, "ds": steps, "y": y})
        panel = make_panel(frame[depts > 0])
        first = of(panel.forecast_many(1, frame[:1].assign(ds=12)), 0, 0).iloc[0]
        inside.append(first["q_10"] < 100 * appeals[0] < first["q_90"])
    assert 0.65 <= np.mean(inside) <= 0.95


def test_unrelated_series_cost_nothing():
    rng, steps = np.random.default_rng(1), np.arange(N + M)
    waves = np.sin(2 * np.pi * (steps * rng.integers(1, 4, (40, 1)) / M + rng.random((40, 1))))
    ys = rng.lognormal(3, 1, (40, 1)) * np.exp(
        0.3 * waves + rng.normal(0, 0.05, waves.shape).cumsum(axis=1)
    )
    frame = pd.DataFrame({"unique_id": np.repeat(range(40), N + M), "ds": np.tile(steps, 40)})
    frame["y"] = ys.ravel()
    panels = (auto_panel(frame[frame["ds"] < N], key="unique_id", groups=g) for g in (None, []))
    alone, grouped = (miss(p.forecast_many()["forecast"], ys[:, N:].ravel()) for p in panels)
    assert grouped < 1.01 * alone


def test_keys_that_never_had_a_promotion_borrow_its_effect():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"unique_id": np.repeat(range(12), N), "ds": np.tile(range(N), 12)})
    frame["promo"] = 1.0 * (rng.random(len(frame)) < 0.15) * (frame["unique_id"] > 1)
    frame["y"] = 100 * 3 ** frame["promo"] * rng.lognormal(0, 0.05, len(frame))
    frame = frame[(frame["unique_id"] > 0) | (frame["ds"] >= N - 3)]
    future = pd.DataFrame({"unique_id": np.repeat(range(13), 2), "ds": [N, N + 1] * 13})
    future["promo"] = [0.0, 1.0] * 13
    panel = st.Panel(st.SNARIMAX(1, 0, 0), 1, 2, features=["promo"], groups=[])
    panel.learn_many(frame)
    found = panel.forecast_many(future=future).set_index("unique_id")["forecast"]
    for key in 0, 1, 12:  # young, old and new
        assert found[key].tolist() == pytest.approx([100, 300], rel=0.2)


@pytest.mark.parametrize("kind", ["signed", "running total"])
def test_series_that_have_no_shares_keep_their_own_forecasts(sales, kind):
    by_key = sales.groupby(KEY)["y"]
    frame = sales.assign(
        y=sales["y"] - by_key.transform("mean") if kind == "signed" else by_key.cumsum()
    )
    assert make_panel(frame).forecast_many().equals(make_panel(frame, groups=None).forecast_many())


def test_crossed_totals_add_up(sales):
    future = pd.DataFrame({"store": [7], "dept": "toys", "ds": N + 2})
    behind = sales.drop(of(sales, 1, "garden").index[-2:])
    found = auto_panel(behind).forecast_many(future=future, totals=True)
    keys = found.dropna(subset=KEY).query(f"ds < {N + M}")
    for fields in ["store"], ["dept"], []:
        rows = found[(found[KEY].notna() == [name in fields for name in KEY]).all(axis=1)]
        sums = keys.groupby([*fields, "ds"])["forecast"].sum()
        totals = rows.set_index([*fields, "ds"])["forecast"]
        assert totals[sums.index].tolist() == pytest.approx(sums.tolist())
        assert (rows["q_10"] <= rows["q_90"]).all()
    widths = (keys["q_90"] - keys["q_10"]).groupby(keys["ds"]).sum().to_numpy()
    assert ((rows["q_90"] - rows["q_10"]).between(0.1 * widths, 0.9 * widths)).all()


def test_a_key_that_has_ended_leaves_the_totals():
    steps = {"open": range(30), "late": range(27), "rare": [0, 10, 20], "ended": range(20)}
    frame = pd.DataFrame({"unique_id": key, "ds": t, "y": 1.0} for key in steps for t in steps[key])
    panel = st.Panel(st.SeasonalNaive(), 1)
    panel.learn_many(frame)
    with pytest.warns(UserWarning, match="1 of 4 series seem to have ended, such as 'ended'"):
        assert panel.forecast_many(totals=True)["forecast"].tolist() == [1, 1, 1, 0, 3]
    reopening = pd.DataFrame({"unique_id": ["ended"], "ds": 30})
    assert panel.forecast_many(future=reopening, totals=True)["forecast"].iloc[-1] == 4


def test_keys_that_have_ended_do_not_widen_the_total():
    keys, steps = np.indices((20, 120)).reshape(2, -1)
    y = np.random.default_rng(0).normal(100, 5, len(keys))
    frame = pd.DataFrame({"store": keys, "dept": "toys", "ds": steps, "y": y})
    with pytest.warns(UserWarning, match="10 of 20 series"):
        found = make_panel(frame[(keys < 10) | (steps < 60)]).forecast_many(totals=True)
    expected = make_panel(frame[keys < 10]).forecast_many(totals=True)
    widths = [x[x["store"].isna()].eval("q_90 - q_10").mean() for x in (found, expected)]
    assert widths[0] == pytest.approx(widths[1], rel=0.15)


def test_a_young_key_borrows_a_season_of_over_a_thousand_steps():
    keys, steps = np.indices((3, 2500)).reshape(2, -1)
    frame = pd.DataFrame({"unique_id": keys, "ds": steps, "y": 2 + np.sin(steps * np.pi / 550)})
    panel = st.Panel(st.SeasonalNaive(1100), 1, 500, groups=[])
    panel.learn_many(frame[(keys > 0) | (steps > 2480)])
    expected = 2 + np.sin(np.arange(2500, 3000) * np.pi / 550)
    assert miss(panel.forecast_many().query("unique_id == 0")["forecast"], expected) < 0.1


def test_a_panel_without_groups_has_a_total_with_a_null_key():
    panel = st.Panel(st.SeasonalNaive(), 1)
    assert len(panel.forecast_many(totals=True)) == 0
    panel.learn_many(pl.DataFrame({"unique_id": [1, 2], "ds": 0, "y": [3.0, -5.0]}))
    assert panel.forecast_many(totals=True).rows() == [(1, 1, 3), (2, 1, -5), (None, 1, -2)]


@pytest.mark.parametrize("history", [None, 32])
def test_the_way_that_the_rows_came_changes_nothing(sales, history, monkeypatch):
    expected = table_of(make_panel(sales, history=history))

    singly = make_panel(history=history)
    for event in sales.sample(frac=1, random_state=0).sort_values("ds").to_dict("records"):
        singly.process(event)

    wrong = sales.assign(y=sales["y"] * np.where(sales["ds"] == N - 5, 0.6, 1))
    corrected = make_panel(wrong[wrong["ds"] < 30], history=history)
    corrected.forecast_many()
    corrected = st.loads(st.dumps(corrected))
    corrected.learn_many(wrong[wrong["ds"] >= 30])
    assert not table_of(corrected).equals(expected)
    corrected.learn_many(sales[sales["ds"] == N - 5])

    nightly = make_panel(history=history)
    for step, rows in wrong.groupby("ds"):
        nightly.learn_many(pd.concat([sales[sales["ds"] == step - 2], rows]))
        nightly.forecast_many()

    monkeypatch.setattr(compiled, "WORDS_PER_THREAD", 1)
    monkeypatch.setattr(compiled, "_cores", lambda: 3)
    for panel in singly, corrected, nightly, make_panel(sales[::-1], history=history):
        pd.testing.assert_frame_equal(table_of(panel), expected, check_exact=True)


def test_an_event_hears_of_earlier_steps_only(sales):
    def run(frame, saves=()):
        panel, results = make_panel(), {}
        for i, event in zip(frame.index, frame.to_dict("records"), strict=True):
            panel = st.loads(st.dumps(panel)) if i in saves else panel
            results[i] = panel.process(event)
        return [results[i] for i in sales.index]

    results = run(sales)
    assert run(sales[::-1].sort_values("ds", kind="stable"), saves=[len(sales) - 6]) == results
    in_bulk = make_panel().process_many(sales[::-1])
    for name in "forecast", "q_90":
        expected = np.array([result[name] for result in results], float)
        np.testing.assert_array_equal(in_bulk[name][::-1], expected)
    first = results[of(sales, 2, "toys").index[0]]
    assert miss(first["forecast"], truth(2, "toys", first["forecast_ds"])) < 0.1


def test_a_wrong_time_does_not_upset_the_groups(sales):
    panel, last = make_panel(sales[sales["ds"] < N - 1]), sales[sales["ds"] == N - 1]
    for event in last.to_dict("records"):
        panel.process({"store": 9, "dept": "toys", "ds": 900, "y": 1.0})
        if (result := panel.process(event))["store"] == 2 and event["dept"] == "toys":
            assert miss(result["forecast"], truth(2, "toys", range(N, N + M))) < 0.1
    found = of(panel.forecast_many(), 2, "toys")
    assert miss(found["forecast"], truth(2, "toys", found["ds"])) < 0.1


def test_summed_events_borrow_when_their_step_closes(sales):
    panel = make_panel(pd.concat([sales, sales]), aggregate="sum")
    [result] = (r for r in panel.advance(N) if (r["store"], r["dept"]) == (2, "toys"))
    assert miss(result["forecast"], 2 * truth(2, "toys", range(N, N + M))) < 0.1


def test_a_river_model_borrows_too(sales):
    model = time_series.HoltWinters(alpha=0.1, beta=0.01, gamma=0.5, seasonality=M)
    forecasts = make_panel(sales, model, quantiles=()).forecast_many()
    assert np.isfinite(of(forecasts, 1, "toys")["forecast"]).all()


@pytest.mark.parametrize(
    ("groups", "cause"),
    [(["brand"], "'brand', which is not a field"), ([KEY], "a group of its own"), (3, "names 3")],
)
def test_unsound_groups_are_refused(groups, cause):
    with pytest.raises(ValueError, match=cause):
        make_panel(groups=groups)


@pytest.mark.parametrize("groups", [None, ["dept"]])
def test_sums_over_steps_are_narrower_than_sums_of_quantiles(sales, groups):
    panel = auto_panel(sales, groups=groups)
    steps, sums = (
        panel.forecast_many(totals=True, cumulative=each, backend="numpy") for each in (False, True)
    )
    added = {name: steps[name].reshape(-1, M).cumsum(axis=1) for name in panel.lists}
    np.testing.assert_allclose(sums["forecast"].reshape(-1, M), added["forecast"])
    widths = (sums["q_90"] - sums["q_10"]).reshape(-1, M)[:, -1]
    assert (widths > 0).all() and (widths < (added["q_90"] - added["q_10"])[:, -1]).all()
    if groups is None:
        expected = panel[1, "toys"].forecast_quantiles(M, [0.9], cumulative=True)
        assert sums["q_90"][:M].tolist() == pytest.approx(np.ravel(expected))


@pytest.mark.parametrize("cumulative", [False, True])
def test_a_backtest_has_the_forecasts_that_were_possible_then(cumulative):
    sales, options = make_sales(3, young=M + 4), {"totals": True, "cumulative": cumulative}
    forecasts, scores = auto_panel(None).backtest(sales, warmup=2, **options)
    cutoff = N - M - 2
    then = auto_panel(sales[sales["ds"] <= cutoff])
    expected = table_of(then, cumulative=cumulative)
    found = forecasts[forecasts["cutoff"] == cutoff].astype(dict.fromkeys(KEY, str))
    found = found.sort_values([*KEY, "ds"], ignore_index=True)
    pd.testing.assert_frame_equal(found[expected.columns], expected)

    whole = forecasts[forecasts[KEY].isna().all(axis=1)]
    ys = sales.groupby("ds")["y"].sum()[cutoff + 1 :][:M]
    assert whole["y"][whole["cutoff"] == cutoff].tolist() == pytest.approx(
        (ys.cumsum() if cumulative else ys).tolist()
    )
    [mae] = scores["mae"][scores[KEY].isna().all(axis=1)]
    assert mae == pytest.approx((whole["forecast"] - whole["y"]).abs().mean())


def test_hosts_of_a_group_that_fail_together_give_one_alert():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"rack": "a", "host": np.tile(range(20), 200), "ds": np.repeat(range(200), 20)}
    )
    frame["y"] = rng.normal(100, 1, len(frame)) * (frame["ds"] < 195)
    panel = st.Panel(st.SeasonalNaive(), 1, key=["rack", "host"], groups=["rack"], alerts=True)
    panel.learn_many(frame[frame["ds"] < 195])
    results = panel.process_many(frame[frame["ds"] >= 195])
    assert results["affected"][results["alert"]].tolist() == [20]


def test_what_cannot_be_known_is_left_empty(sales):
    still_open = make_panel(sales[:3], aggregate="sum").forecast_many(totals=True)
    assert still_open["forecast"].isna().all()
    future = pd.DataFrame({"store": [8], "dept": "toys", "ds": 1})
    new = of(make_panel(sales[:1]).forecast_many(future=future), 8, "toys")
    assert new["forecast"].notna().all() and new["q_90"].isna().all()
