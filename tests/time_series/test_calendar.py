import datetime as dt

import holidays
import numpy as np
import pandas as pd
import pytest
from dateutil.easter import easter

import streamts as st
from streamts.base import compiled
from streamts.kernels.calendar import dates
from streamts.timegrid import calendar

DAYS = pd.date_range("2019-01-01", "2024-12-31")
NOISE = np.random.default_rng(0).normal(size=len(DAYS))
WEEKLY = 100 - 30.0 * (DAYS.weekday >= 5)
THANKSGIVING = (DAYS.month == 11) & (DAYS.weekday == 3) & ((DAYS.day - 1) // 7 == 3)
PEAKS = {
    "24 December": (DAYS.month == 12) & (DAYS.day == 24),
    "fourth Thursday of November": THANKSGIVING,
    "last day of the month": DAYS.is_month_end,
    "Easter -2": np.array([(day - easter(day.year)).days == -2 for day in DAYS.date]),
}


def daily(**settings):
    return st.AutoForecaster(m=7, horizon=28, freq="D", start=DAYS[0], **settings)


def panel_forecast(times, y, horizon, freq="D", m=7, **settings):
    panel = st.Panel(st.AutoForecaster(m=m, horizon=horizon), freq, horizon, **settings)
    panel.learn_many(pd.DataFrame({"unique_id": "a", "ds": times, "y": y}))
    return panel.forecast_many(horizon)["forecast"].to_numpy()


def test_cells_agree_with_pandas_and_dateutil():
    none = np.zeros(0, np.int64)
    for day in pd.date_range("1890-01-01", "2110-01-01", freq="17D"):
        cells = dates.cells_of((day.date() - dt.date(1970, 1, 1)).days, none, dates.WEEKEND)
        assert divmod(cells[dates.YEAR_DAY], 31) == (day.month - 1, day.day - 1)
        assert cells[dates.MONTH_DAY] == (30 if day.is_month_end else day.day - 1)
        assert (cells[dates.LAST_WEEKDAY] >= 0) == (day.day + 7 > day.days_in_month)
        assert dt.date(1970, 1, 1) + dt.timedelta(dates.easter(day.year)) == easter(day.year)


def test_the_clocks_changes_are_those_of_the_zone():
    changes, offsets = calendar.clock_changes("America/St_Johns")
    hours = pd.date_range("2020-01-01", "2026-01-01", freq="30min", tz="UTC", unit="us")
    walls = hours.tz_convert("America/St_Johns").tz_localize(None)
    assert (offsets[np.searchsorted(changes, hours.asi8, "right")] == walls.asi8 - hours.asi8).all()


@pytest.mark.parametrize("reason", PEAKS)
def test_a_peak_is_forecast_and_named(reason):
    clean, model = WEEKLY + 80 * PEAKS[reason], daily()
    cut = np.flatnonzero(PEAKS[reason])[-1] - 10
    model.learn_many((clean + NOISE)[:cut])
    assert model.forecast(11) == pytest.approx(clean[cut : cut + 11], rel=0.12)
    *ordinary, peak = model.calendar_effects(11)
    assert (peak.day, peak.reason) == (DAYS[cut + 10].date(), reason)
    assert peak.effect == pytest.approx(80, rel=0.3)
    assert max(abs(day.effect) for day in ordinary) < 3


@pytest.mark.parametrize("offset", [0, -1000])
def test_the_time_of_year_is_learned(offset):
    clean = offset + WEEKLY + 30 * np.sin(2 * np.pi * DAYS.dayofyear.to_numpy() / 365.25)
    cut = len(DAYS) - 300
    forecast = panel_forecast(DAYS[:cut], (clean + NOISE)[:cut], 180)
    assert np.abs(forecast - clean[cut : cut + 180]).mean() < 6  # the season moves by 60


def test_a_holiday_that_was_never_seen_is_like_the_others():
    closed = holidays.country_holidays("ES", subdiv="MD", years=2019)
    clean = np.where([day in closed for day in DAYS.date], 70, WEEKLY)
    cut = DAYS.get_loc("2019-12-02")
    forecast = panel_forecast(DAYS[:cut], (clean + NOISE)[:cut], 10, holidays="ES-MD")
    assert forecast == pytest.approx(clean[cut : cut + 10], abs=6)
    assert forecast[4] < 80  # Friday the 6th


@pytest.mark.parametrize("freq", ["B", "6h"])
def test_other_steps_have_their_days_effect(freq):
    times = pd.date_range("2022-01-03", "2024-10-03", freq=freq)
    clean = 100 + 100.0 * (times.day == 1)
    y = clean + np.random.default_rng(0).normal(size=len(times))
    forecast = panel_forecast(times[:-12], y[:-12], 12, freq, m=5 if freq == "B" else 4)
    assert forecast == pytest.approx(clean[-12:], rel=0.12) and clean[-12:].max() == 200


def test_a_gap_of_years_keeps_the_date():
    clean = WEEKLY + 80 * PEAKS["24 December"]
    kept = (DAYS.year < 2023) | ((DAYS >= "2024-10-01") & (DAYS < "2024-12-20"))
    forecast = panel_forecast(DAYS[kept], (clean + NOISE)[kept], 7, max_gap=10)
    assert np.argmax(forecast) == 4 and forecast[4] > 160


def test_a_loop_equals_a_panel_and_intervals_follow_the_peak():
    y = (WEEKLY + 80 * PEAKS["24 December"] + NOISE)[:-10]
    model = st.Conformal(daily(holidays="us"), 7)
    for value in y:
        model.learn_one(value)
    panel = st.Panel(st.Conformal(st.AutoForecaster(m=7, horizon=28), 7), "D", 7, holidays="US")
    panel.learn_many(pd.DataFrame({"unique_id": "a", "ds": DAYS[:-10], "y": y}))
    copy = st.loads(st.dumps(panel["a"]))
    assert copy.forecast_interval(7) == model.forecast_interval(7)
    assert copy.model.calendar_effects(7) == model.model.calendar_effects(7)
    before, _, peak, *_ = model.forecast_interval(7)
    assert peak["lo_90"] > before["hi_90"] + 50


@pytest.mark.parametrize("change", ["2025-03-30 01:00Z", "2025-10-26 01:00Z"])
@pytest.mark.parametrize("known", [-30, -1, 0, 1, 2, 30])
def test_seasons_follow_the_local_clock(change, known):
    end = pd.Timestamp(change) + pd.Timedelta(minutes=30 * (known + 71))
    times = pd.date_range(end=end, periods=1000, freq="30min").tz_convert("Europe/London")
    clean = np.where((times.hour >= 8) & (times.hour < 18), 100.0, 20.0)
    y = clean + NOISE[:1000]
    forecast = panel_forecast(times[:-72], y[:-72], 72, "30min", m=48, tz="Europe/London")
    assert forecast == pytest.approx(clean[-72:], abs=8)


def test_each_key_follows_the_zone_of_its_first_event():
    zones = ["Europe/Paris", "America/New_York", dt.timezone(dt.timedelta(hours=9))]
    hours, model = (
        pd.date_range("2025-02-20", "2025-03-29", freq="h", tz="UTC"),
        st.AutoForecaster(24, 48),
    )
    y = 20 + 80.0 * (np.arange(len(hours)) % 24 > 12) + NOISE[: len(hours)]
    loop = st.Panel(model, "h", 48)
    bulk, moved = loop.clone(), loop.clone()
    events = [
        {"unique_id": key, "ds": hour.tz_convert(zone if t < 800 else "UTC"), "y": y[t]}
        for t, hour in enumerate(hours)
        for key, zone in enumerate(zones)
    ]
    results = [loop.process(event)["forecast"] for event in events][-3:]
    bulk.learn_many({name: [event[name] for event in events] for name in events[0]})
    for key in (2, 1, 0):
        moved.load_key(key, loop.dump_key(key))
    for key, name in enumerate([*zones[:2], "Asia/Tokyo"]):
        told = panel_forecast(hours, y, 48, "h", m=24, tz=name).tolist()
        alone = model.clone({"freq": "h", "start": events[key]["ds"]})
        alone.learn_many(y)
        assert results[key] == told == st.loads(st.dumps(alone)).forecast(48)
        for panel in st.loads(st.dumps(bulk)), moved:
            assert panel[key].forecast(48) == told
            assert panel.forecast_many().query(f"unique_id == {key}")["forecast"].tolist() == told
    assert results[0] != results[1] != results[2]


def test_weekly_seasons_follow_the_week_of_the_year():
    weeks = pd.date_range("2013-01-07", "2021-03-29", freq="W-MON")
    clean = 100 + 100.0 * (weeks.isocalendar().week.to_numpy(int) == 5)
    forecast = panel_forecast(weeks[:-20], (clean + NOISE[: len(weeks)])[:-20], 20, "W", m=52)
    assert forecast == pytest.approx(clean[-20:], abs=20)


def test_it_costs_little_where_there_is_no_effect():
    ratios = []
    for seed in range(6):
        noise = np.random.default_rng(seed).standard_t(3 + 30 * (seed % 2), len(DAYS))
        y = WEEKLY + 4 * noise + 0.3 * noise[::-1].cumsum()
        dated, plain = (
            np.abs(st.evaluate.backtest(model, y, 7)[:-7, 6] - y[7:]).mean()
            for model in (daily(), st.AutoForecaster(m=7, horizon=28))
        )
        ratios.append(dated / plain)
    assert np.mean(ratios) < 1.01


def test_sales_stay_at_zero_or_above_and_within_bounds():
    y = np.where(PEAKS["24 December"], 0, WEEKLY + NOISE) + 500 * THANKSGIVING
    forecasts = st.evaluate.backtest(daily(bounds=(None, 400)), y, 28)
    assert (forecasts.min() >= 0) and forecasts.max() == 400


def test_a_weekly_closure_stays_at_zero():
    y = np.where(DAYS.weekday == 6, 0, 100 + 30 * np.sin(np.arange(len(DAYS)) / 58.13) + NOISE)
    forecasts = st.evaluate.backtest(daily(), y, 1)[-366:-1, 0]
    assert forecasts[DAYS[-365:].weekday == 6].max() < 1


def test_without_dates_it_is_the_plain_model():
    y, plain = (WEEKLY + 80 * DAYS.is_month_end + NOISE)[:400], st.AutoForecaster(m=7, horizon=28)
    plain.learn_many(y, [{"day": day} for day in DAYS[:400]])
    assert panel_forecast(np.arange(400), y, 28).tolist() == plain.forecast(28)
    assert panel_forecast(DAYS[:400], y, 28, calendar=False).tolist() == plain.forecast(28)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"freq": "D"}, "both freq and start"),
        ({"holidays": "US"}, "both freq and start"),
        ({"freq": "D", "start": "soon"}, "start must be"),
        ({"freq": "D", "start": 3}, "start must be"),
        ({"freq": "h", "start": "2024-01-01", "tz": "Paris"}, "time zone"),
        ({"freq": "D", "start": "2024-01-01", "holidays": "ES-XX"}, "holidays must be"),
        ({"freq": "MS", "start": "2024-01-01", "holidays": "US"}, "divide a day"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(ValueError, match=message):
        st.AutoForecaster(**settings)


def test_the_quantiles_of_whole_numbers_stay_whole():
    model = daily()
    model.learn_many(np.random.default_rng(0).poisson(3 + 20 * PEAKS["last day of the month"]))
    table = np.array(model.forecast_quantiles(31, (0.05, 0.5, 0.95)))
    assert (table == np.rint(table)).all() and table[30, 1] > 2 * table[29, 2]


def test_a_repeated_week_has_whole_quantiles_and_none_below_zero():
    weeks = pd.date_range("2018-01-01", "2020-12-21", freq="7D")
    model = st.AutoForecaster(m=52, horizon=2, freq="W-MON", start=weeks[0])
    model.learn_many([*np.random.default_rng(0).poisson(5, len(weeks) - 1), 0])
    table = np.array(model.forecast_quantiles(2, (0.05, 0.5, 0.95)))
    assert model.forecast(1) == [0]
    assert (table == np.rint(table)).all() and table.min() == 0 < table[0, 2]


@pytest.fixture
def relabel(monkeypatch):
    """Changes the names that the `holidays` package gives, as a new release of it may."""

    def forget():
        calendar.labelled_holidays.cache_clear()
        calendar.holidays_of.cache_clear()
        compiled._LAYOUTS.clear()

    def change(rename):
        listed = holidays.HolidayBase.get_list
        monkeypatch.setattr(
            holidays.HolidayBase, "get_list", lambda *args: [*map(rename, listed(*args))]
        )
        forget()

    yield change
    forget()


def feast_and_closures(place, feast):
    """Days at 100, the feast at 200, other holidays at 50, and where the last feast begins."""
    listed = holidays.country_holidays(place, years=range(2019, 2025), language="en_US")
    names = [listed.get(day, "") for day in DAYS.date]
    is_feast = np.array([name.startswith(feast) and "observed" not in name for name in names])
    y = np.where(is_feast, 200, np.where(list(map(bool, names)), 50, 100)) + NOISE
    return y, np.flatnonzero(is_feast & (DAYS.year == 2024))[0]


def test_an_estimated_holiday_is_the_same_holiday():
    days, names = calendar.holidays_of("NG", dates.IDS)
    assert not any("estimated" in name for name in names)
    labelled = calendar.labelled_holidays("NG")
    years = [day for day, name in labelled.items() if name == "Eid al-Fitr (estimated)"]
    first = pd.Timestamp(min(day for day in years if day > 20_000), unit="D")
    times = pd.date_range(end=first, periods=2000)
    is_feast = np.isin(
        times.to_numpy("M8[D]").astype(int) * dates.IDS + names.index("Eid al-Fitr"), days
    )
    is_holiday = np.isin(times.to_numpy("M8[D]").astype(int), list(labelled))
    y = np.where(is_feast, 200, np.where(is_holiday, 50, 100)) + NOISE[:2000]
    assert panel_forecast(times[:-1], y[:-1], 1, holidays="NG") == pytest.approx(200, rel=0.1)


def test_a_stored_model_knows_a_renamed_holiday(relabel):
    (y, cut), model = feast_and_closures("IN", "Diwali"), daily(holidays="IN")
    model.learn_many(y[:cut])
    data, before = st.dumps(model), model.forecast(400)
    relabel(lambda name: f"The day of {name}")
    assert st.loads(data).forecast(400) == before
    assert before[0] == pytest.approx(200, rel=0.1)


def test_places_and_their_warnings(recwarn):
    calendar.labelled_holidays.cache_clear()
    assert calendar.labelled_holidays("ES-MADRID") == calendar.labelled_holidays("ES-MD")
    daily(holidays="ES-Barcelona"), daily(holidays="IN")
    assert not recwarn
    with pytest.warns(UserWarning, match="no holidays in UA after 2022"):
        daily(holidays="UA")
