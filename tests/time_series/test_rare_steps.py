"""Promotions, closures and holidays: believed as soon as they stand out, and counted once."""

import numpy as np
import pandas as pd
import pytest
from dateutil.easter import easter

import streamts as st

MODELS = {
    "auto": lambda m: st.AutoForecaster(m, horizon=6),
    "snarimax": lambda m: st.SNARIMAX(1, 0, 1),
}


@pytest.fixture(params=MODELS)
def make(request):
    return MODELS[request.param]


def noisy(clean, share=0.04, seed=0):
    return clean * np.random.default_rng(seed).normal(1, share, len(clean))


def forecast(model, clean, xs, horizon, share=0.04):
    model.learn_many(noisy(clean, share)[:-horizon], xs[:-horizon])
    return model.forecast(horizon, xs[-horizon:])


def rows(**columns):
    return pd.DataFrame(columns).astype(float).to_dict("records")


@pytest.mark.parametrize("years", [1, 2, 3])
@pytest.mark.parametrize("seasonal", [False, True])
def test_a_flagged_yearly_peak_is_counted_once(make, years, seasonal):
    event = np.arange(52 * years + 33) % 52 == 30
    model = make(52) if not seasonal else st.SNARIMAX(1, 0, 0, m=52, sd=1)
    clean = 100 + 300.0 * event
    assert forecast(model, clean, rows(event=event), 6) == pytest.approx(clean[-6:], rel=0.2)


def test_a_flag_and_the_calendar_count_a_peak_once():
    days = pd.date_range("2021-01-01", "2024-12-27")
    eve = (days.month == 12) & (days.day == 24)
    model, clean = st.AutoForecaster(7, 7, freq="D", start=days[0]), 100 + 300.0 * eve
    assert forecast(model, clean, rows(eve=eve), 7) == pytest.approx(clean[-7:], rel=0.12)


def test_a_young_series_knows_its_third_promotion(make):
    promo = np.isin(np.arange(18), [5, 11, 17])
    clean = 100 * 3.0**promo
    assert forecast(make(52), clean, rows(promo=promo), 2) == pytest.approx([100, 300], rel=0.12)


@pytest.mark.parametrize("delay", [1, 2, 3])
def test_an_effect_may_come_late(make, delay):
    spend = np.random.default_rng(1).exponential(1, 400)
    clean = 100 + 20 * np.roll(spend, delay)
    found = forecast(make(7), clean, rows(spend=spend), 6, share=0.01)
    assert found == pytest.approx(clean[-6:], rel=0.03)


def test_an_effect_may_fade_slowly(make):
    spend = 10.0 * (np.arange(606) % 37 == 7)
    clean = 100 + 8 * np.convolve(spend, 0.8 ** np.arange(40))[:606]
    found = forecast(make(7), clean, rows(spend=spend), 10, share=0.01)
    assert found == pytest.approx(clean[-10:], rel=0.05)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("first", [0, 30])
@pytest.mark.parametrize("sizes", [[1.0], [0.1, 0.2, 0.4]], ids=["flag", "discount"])
def test_a_feature_may_be_sent_only_when_it_is_not_zero(make, first, sizes):
    rng, model = np.random.default_rng(2), make(7)
    values = (rng.random(300) < 0.15) * rng.choice(sizes, 300) * (np.arange(300) >= first)
    values[first] = sizes[0]
    for y, value in zip(noisy(100 + 200 * values).tolist(), values.tolist(), strict=True):
        model.learn_one(y, {"promo": value} if value else {})
    found = model.forecast(3, [{}, {"promo": sizes[-1]}, {}])
    assert found == pytest.approx([100, 100 + 200 * sizes[-1], 100], rel=0.06)


def test_a_flag_that_is_absent_until_raised_is_believed_at_first_sight(make):
    model = make(7)
    for t, y in enumerate(noisy(100 + 200.0 * (np.arange(60) == 40)).tolist()):
        model.learn_one(y, {"promo": 1} if t == 40 else {})
    assert model.forecast(2, [{}, {"promo": 1}]) == pytest.approx([100, 300], rel=0.12)
    if hasattr(model, "weights"):
        assert model.weights["promo"] == pytest.approx(200, rel=0.15)
    else:
        assert model.feature_effects()["promo"][2:5] == (0, 0, 1)


def test_a_flag_explains_a_closure(make):
    is_open = np.r_[np.ones(80), np.zeros(11), np.ones(4)]
    found = forecast(make(52), 100 * is_open, rows(is_open=is_open), 6)
    assert found == pytest.approx([0, 0, 100, 100, 100, 100], abs=6)


def test_quantiles_are_wider_on_a_promotion_whose_effect_varies():
    rng, model = np.random.default_rng(3), st.AutoForecaster(7, 6)
    promo = rng.random(1500) < 0.1
    ys, covered = noisy(100 * np.exp(promo * rng.normal(1, 0.3, 1500))), []
    for t, (y, x) in enumerate(zip(ys.tolist(), rows(promo=promo), strict=True)):
        if t > 300:
            [(low, high)] = model.forecast_quantiles(1, [0.1, 0.9], [x])
            covered.append(low <= y <= high)
        model.learn_one(y, x)
    assert 0.7 < np.mean(covered, where=promo[301:]) < 0.9
    assert 0.7 < np.mean(covered, where=~promo[301:]) < 0.9


def test_snarimax_keeps_each_weight_in_the_users_units():
    X, model = np.random.default_rng(4).normal(20, 5, (600, 2)), st.SNARIMAX(1, 1, 0)
    model.learn_many(noisy(100 + 3 * X[:, 0], 0.01), X)
    assert model.weights == model.regressor.weights
    assert [*model.weights.values()] == pytest.approx([-0.5, 3, 0], abs=0.1)


def test_a_curved_regressor_learns_what_features_do_together():
    X = np.random.default_rng(5).uniform(-1, 1, (3000, 2))
    ys, model = 10 * X[:, 0] * X[:, 1], st.SNARIMAX(1, 0, 0, regressor=st.ANFISRegressor())
    model.learn_many(ys + 5 * X[:, 0], X)
    assert model.forecast(2, np.array([[0.7, 0.7], [0.7, -0.7]])) == pytest.approx(
        [8.4, -1.4], abs=1
    )


def dated(times, clean, freq, m, horizon, **options):
    model = st.AutoForecaster(m, horizon, freq=freq, start=times[0], **options)
    model.learn_many(noisy(clean, 0.03)[:-horizon])
    return model


@pytest.mark.parametrize("label", [0, 6], ids=["first day", "last day"])
@pytest.mark.parametrize("year", [2023, 2024, 2025])
def test_easter_and_thanksgiving_move_with_their_weeks(label, year):
    mondays = pd.date_range("2019-01-07", f"{year}-12-31", freq="W-MON")
    clean = np.full(len(mondays), 100.0)
    for past in range(2019, year + 1):
        thanksgiving = pd.date_range(f"{past}-11-22", periods=1, freq="W-THU")[0]
        for day, value in (pd.Timestamp(easter(past)), 200), (thanksgiving, 300):
            clean[mondays.searchsorted(day, "right") - 1] = value
    model = dated(mondays + pd.Timedelta(days=label), clean, "7D", 52, 48, holidays="US")
    assert model.forecast(48) == pytest.approx(clean[-48:], rel=0.12)
    assert model.explain(48).calendar == pytest.approx(clean[-48:] - 100, abs=25)
    peaks = {week.reason: week for week in model.calendar_effects(7 * 48) if week.effect > 50}
    assert [week.effect for week in peaks.values()] == pytest.approx([100, 200], rel=0.15)
    assert [reason.removesuffix(" Day") for reason in peaks] == ["Easter", "Thanksgiving"]
    assert 0 <= (peaks["Easter"].day - easter(year)).days + 6 <= 6


@pytest.mark.parametrize("end", ["first", "last"])
def test_the_first_and_the_last_working_day_of_a_month(end):
    days = pd.date_range("2021-06-01", "2024-09-06")  # with Labor Day, and a weekend before it
    work = pd.Series(days, days)[days.dayofweek < 5].drop(
        pd.to_datetime(["2021-05-31", "2023-01-02", "2024-01-01", "2024-09-02"]), errors="ignore"
    )
    peaks = work.groupby(work.dt.to_period("M")).agg(end)[: None if end == "first" else -1]
    clean = 100 + 150.0 * days.isin(peaks)
    model = dated(days, clean, "D", 7, 14, holidays="US")
    assert model.forecast(14) == pytest.approx(clean[-14:], rel=0.15)
    assert f"{end} working day of the month" in [day.reason for day in model.calendar_effects(14)]


def test_substituted_days_off_are_holidays():
    import holidays

    days = pd.date_range("2019-01-01", "2024-02-20")
    off = holidays.country_holidays("CN", years=range(2019, 2025))
    clean = np.array([300.0 if day in off else 1000.0 for day in days])
    model = dated(days, clean, "D", 7, 14, holidays="CN")
    assert (clean[-14:] == 300).sum() >= 6
    assert model.forecast(14) == pytest.approx(clean[-14:], rel=0.15)


def test_a_peak_of_the_calendar_grows_with_the_level():
    days = pd.date_range("2020-01-01", "2024-12-27")
    level = np.interp(np.arange(len(days)), [len(days) - 300, len(days) - 100], [100, 250])
    clean = level * 4.0 ** ((days.month == 12) & (days.day == 24))
    assert dated(days, clean, "D", 7, 7).forecast(7) == pytest.approx(clean[-7:], rel=0.15)


@pytest.mark.parametrize("at", [3, 5, 60])
def test_a_glitch_is_not_put_down_to_a_flag(make, at):
    promo = np.arange(120) % 9 == 5
    ys = noisy(100 * 2.0**promo)
    ys[[at, 80]] = 1e9
    model = make(7)
    model.learn_many(ys[:82], rows(promo=promo[:82]))
    slope = model.weights["promo"] if hasattr(model, "weights") else None
    assert (slope or model.feature_effects()["promo"].per_unit) == pytest.approx(100, rel=0.15)


def test_a_young_series_with_promotions_follows_a_shift():
    promo = np.arange(74) % 9 == 0
    clean = np.where(np.arange(74) < 60, 100, 400) * 2.0**promo
    found = forecast(MODELS["auto"](7), clean, rows(promo=promo), 6)
    assert found == pytest.approx(clean[-6:], rel=0.2)


@pytest.mark.parametrize(("before", "after"), [(4, 1.5), (1.5, 4), (3, 1)])
def test_a_lift_that_changes_is_relearned_in_four_promotions(make, before, after):
    steps = np.arange(552)
    promo = steps % 14 == 5
    clean = 100 * np.where(steps < 490, before, after) ** promo
    assert forecast(make(7), clean, rows(promo=promo), 2) == pytest.approx(clean[-2:], rel=0.15)


@pytest.mark.parametrize("zeros", [slice(0, 100), slice(70, 100)], ids=["launch", "no stock"])
def test_a_run_of_zeros_says_nothing_of_a_promotion(zeros):
    promo = np.arange(123) % 9 == 5
    clean = 100 * 2.0**promo
    clean[zeros] = 0
    found = forecast(MODELS["auto"](7), clean, rows(promo=promo), 2)
    assert found == pytest.approx([100, 200], rel=0.12)


def test_a_discount_deeper_than_any_before_sells_more(make):
    price = np.where(np.arange(204) % 9 == 5, np.resize([8.0, 9.0], 204), 10)
    price[-1] = 6
    clean = 100 * (price / 10) ** -2
    assert forecast(make(7), clean, rows(price=price), 2) == pytest.approx(clean[-2:], rel=0.15)


@pytest.mark.parametrize("order", [(0, 0, 0), (1, 0, 0)])
def test_an_effect_that_adds_and_multiplies_alike_does_not_drift(order):
    for seed in range(5):
        temps, model = np.random.default_rng(seed).normal(20, 5, (400, 1)), st.SNARIMAX(*order)
        model.learn_many(10 * temps[:, 0], temps)
        assert model.forecast(1, [{"x1": 30}]) == pytest.approx([300], abs=0.5)


@pytest.mark.parametrize("start", [0, np.pi], ids=["summer", "winter"])
def test_demand_rises_with_heat_and_cold_whenever_the_series_starts(make, start):
    temps = 18 + 10 * np.cos(start + np.arange(270) / 58)
    temps += np.random.default_rng(6).normal(0, 3, 270)
    temps[-3:] = 10, 18, 26
    clean = 200 + 0.4 * (temps - 18) ** 2
    found = forecast(make(7), clean, rows(temp=temps), 3, share=0.01)
    assert found == pytest.approx(clean[-3:], rel=0.03)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("taught", [0, 40])
def test_a_panel_takes_an_absent_sparse_feature_without_a_warning(taught):
    promo = np.where(np.arange(80) % 9 == 4, 1, np.nan)
    frame = pd.DataFrame({"unique_id": "a", "ds": range(80), "y": 1.0, "promo": promo})
    panels = [st.Panel(st.SNARIMAX(1, 0, 1), 1, 2, features=["promo"]) for _ in range(2)]
    for panel in panels if taught else ():
        panel.learn_many(frame[:taught])
    panels[0].process(frame.iloc[taught].dropna().to_dict(), xs=[{}, {"promo": 1}])
    panels[1].process_many(frame[taught:])


@pytest.mark.filterwarnings("error")
def test_learning_from_a_step_that_lacks_a_feature_gives_no_warning():
    model = st.Ensemble([st.SNARIMAX(1, 0, 1), st.SeasonalNaive()], horizon=2)
    for t in range(30):
        model.learn_one(1.0, {"price": t} if t == 20 else {"price": t, "temp": t % 5})
    with pytest.warns(UserWarning, match="xs lacks 'temp'"):
        model.forecast(1, [{"price": 1}])


def test_working_days_follow_the_weekend_of_the_country():
    days = pd.date_range("2021-09-01", "2024-09-05")  # August ends on a Friday and a Saturday
    work = pd.Series(days, days)[~days.dayofweek.isin([4, 5])]
    clean = 100 + 150.0 * days.isin(work.groupby(work.dt.to_period("M")).last()[:-1])
    model = dated(days, clean, "D", 7, 14, holidays="SA")
    assert model.forecast(14) == pytest.approx(clean[-14:], rel=0.15)


def test_hours_with_many_short_gaps_still_learn_christmas():
    hours = pd.date_range("2021-11-01", "2023-12-25 23:00", freq="h")
    clean = (100 + 30 * np.sin(hours.hour.to_numpy() * np.pi / 12)) * 0.4 ** (
        (hours.month == 12) & (hours.day == 25)
    )
    gaps = np.where(np.arange(len(hours)) % 5, 1, np.nan)
    model = dated(hours, clean * gaps, "h", 24, 24)
    assert model.forecast(24) == pytest.approx(clean[-24:], rel=0.25)
