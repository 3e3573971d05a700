import numpy as np
import pytest
from river import anomaly, time_series
from scipy.signal import lfilter

import streamts as st

T = np.arange(5000)


def noise(seed=0):
    return np.random.default_rng(seed).normal(size=len(T))


def traffic(seed=0):
    """Half-hourly, with quiet nights and a weekly swell."""
    day = 1.15 - np.cos(2 * np.pi * T / 48)
    return 1000 * day * (1 + 0.15 * np.sin(2 * np.pi * T / 336)) * (1 + 0.04 * noise(seed))


def job(delays):
    return 10 + 80.0 * ((T - 100 - delays) % 288 < 12) + noise()


def detect(y, model=None, X=None, **settings):
    return st.IncidentDetector(model, **settings).detect_many(y, X)


def alerts(y, *args, after=750, **settings):
    return (after + np.flatnonzero(detect(y, *args, **settings)["alert"][after:])).tolist()


@pytest.mark.parametrize("start", range(1100, 4400, 307))
def test_an_outage_is_raised_while_it_lasts_and_again_a_week_later(start):
    y = traffic()
    y[start : start + 48] = y[start + 336 : start + 384] = 0
    steps = detect(y)
    for first in (start, start + 336):
        assert steps["incident"][first + 5 : first + 48].all()
        assert steps["alert"][first : first + 100].sum() == 1
        assert steps["heading"][first + 5] == "down"
        assert not steps["incident"][first + 90]


def test_a_fall_to_a_trickle_does_not_hide_the_next():
    raised = 0
    for start in range(1100, 4400, 83):
        y = traffic()
        y[np.r_[start : start + 48, start + 336 : start + 384]] *= 0.05
        raised += detect(y)["alert"][start + 336 : start + 343].any()
    assert raised >= 36  # of 40


@pytest.mark.parametrize("day", [24, 288, 1440])
def test_a_leak_gives_one_alert(day):
    steps = detect(30 + 60 * np.clip((T - 2000) / day, 0, 1) + noise())
    (at,) = 750 + np.flatnonzero(steps["alert"][750:])
    assert 2000 < at < 2000 + day / 4
    assert steps["incident"][at : 2000 + day].all() and not steps["incident"][-1]
    assert (steps["heading"][at], steps["cause"][at + 50]) == ("up", "shift")


@pytest.mark.parametrize("length", [60, 2500])
def test_a_stuck_sensor_gives_one_alert_and_stays_raised(length):
    y = 50 + 10 * np.sin(T / 46) + noise()
    y[2000 : 2000 + length] = y[2000]
    steps = detect(y)
    assert steps["alert"][750:].sum() == 1
    assert set(steps["cause"][2006 : 2000 + length]) == {"stuck"}
    assert not steps["incident"][2150 + length]


@pytest.mark.parametrize("model", [None, st.SeasonalNaive(288)])
@pytest.mark.parametrize("delays", [T // 288 * 5 % 7 - 3, 4 * (T > 3000), -4 * (T > 3000)])
def test_a_daily_job_may_drift(delays, model):
    assert alerts(job(delays), model) == []


def test_a_daily_job_that_does_not_run_is_found():
    y = job(0)
    y[2980:2992] = 10 + noise(1)[:12]
    alone, informed = alerts(y)[0], alerts(y, st.SeasonalNaive(288))[0]
    assert 2980 < informed < 2990 < alone < 3100


def test_features_tell_what_to_expect_of_each_step():
    temp = np.random.default_rng(1).uniform(0, 10, 1000)
    temp[900] = 2
    y = 10 * temp + noise()[:1000] + 50 * (T[:1000] == 900)
    assert alerts(y) == []
    assert alerts(y, st.SNARIMAX(1, 0, 0), [{"temp": t} for t in temp]) == [900]


def test_a_river_forecaster_gives_the_expected_value():
    model, detector = (
        time_series.HoltWinters(0.5),
        st.IncidentDetector(time_series.HoltWinters(0.5)),
    )
    for y in traffic()[:50]:
        model.learn_one(y)
        detector.learn_one(y)
    detector.learn_one(7.0)
    assert detector.expected == model.forecast(1)[0]


@pytest.mark.parametrize("clean", [50 + 30 * np.sin(T / 46), 0.1 * T])
def test_gaps_and_trends_give_no_alert(clean):
    y = clean + noise()
    y[(T % 1000 > 800) & (T % 1000 < 900 + T // 100)] = np.nan
    assert alerts(y) == []


@pytest.mark.parametrize("length", [1, 10, 300])
def test_a_gap_does_not_make_a_season_look_new(length):
    y = 100 + 10 * np.sin(np.pi * T / 12) + noise()
    y[1600 : 1600 + length] = np.nan
    assert alerts(y[:2500]) == []


def test_a_spike_straight_after_a_gap_is_found():
    y = 6 + noise()
    y[2000:2100], y[2100] = np.nan, 500
    assert alerts(y) == [2100]


NOISES = {
    "gaussian": lambda r, n: r.normal(size=n),
    "ar": lambda r, n: lfilter([1], [1, -0.7], r.normal(size=n)),
    "slow ar": lambda r, n: lfilter([1], [1, -0.95], r.normal(size=n)),
    "exponential": lambda r, n: r.exponential(size=n),
    "t3": lambda r, n: r.standard_t(3, n),
    "poisson": lambda r, n: r.poisson(r.choice([0.2, 3, 20]), n),
}


@pytest.mark.parametrize("draw", NOISES.values(), ids=NOISES)
def test_noise_seldom_alerts(draw):
    raised = np.array([detect(draw(np.random.default_rng(s), 10_750))["alert"] for s in range(10)])
    assert raised[:, :750].sum() <= 10
    assert raised[:, 750:].sum() <= 20


@pytest.mark.parametrize("name", ["ar", "slow ar"])
def test_a_forecast_from_a_passing_peak_seldom_alerts(name):
    panel = st.Panel(st.SeasonalNaive(), 1, alerts=True)
    keys, steps = np.divmod(np.arange(107_500), 10_750)
    y = np.concatenate([NOISES[name](np.random.default_rng(s), 10_750) for s in range(10)])
    raised = panel.process_many({"unique_id": keys, "ds": steps, "y": y})["alert"]
    assert raised[steps >= 750].sum() <= 20


@pytest.mark.parametrize("phase", range(0, 96, 12))
def test_the_first_trough_of_a_cycle_is_no_incident(phase):
    assert alerts((100 + 30 * np.sin(np.pi * (T + phase) / 48) + noise())[:600], after=0) == []


def test_a_spike_gives_one_alert_at_any_age():
    for at in range(99, 700, 12):
        assert alerts((100 + noise() + 1e4 * (at // 3 == T // 3))[:1500], after=0) == [at]


def test_a_quiet_spell_hides_no_spike_but_a_slow_recovery_is_no_news():
    y = 100 + noise()
    y[1000:1050], y[1050] = 0, 20
    y[3000:3100], y[3100] = 100, 500
    first, stuck, spike = alerts(y)
    assert (first, spike) == (1000, 3100) and 3000 < stuck < 3010


def test_a_glitch_does_not_hide_a_later_spike():
    y = 100 + 20 * np.sin(T / 3.82) + 2 * noise() + 1e6 * (T == 3000) + 60 * (T == 4000)
    steps = detect(y)
    assert alerts(y) == [3000, 4000]
    assert steps["cause"][3000] == "spike" and not steps["incident"][3060]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [1000, 2000, 3000]),
        ({"direction": "up"}, [2000, 3000]),  # and not the recovery from the dip
        ({"direction": "down"}, [1000]),
        ({"min_change": 30}, [1000, 3000]),
        ({"sensitivity": 0.1}, [1000, 3000]),
    ],
)
def test_settings_choose_the_incidents(settings, expected):
    y = 100 + noise() - 50 * ((T >= 1000) & (T < 1040)) + 9 * (T == 2000) + 60 * (T == 3000)
    assert alerts(y, **settings) == expected


@pytest.mark.parametrize(("first", "then"), [(130, 400), (50, 5), (110, 0)])
def test_an_open_incident_that_gets_much_worse_alerts_again(first, then):
    y = 100 + noise()
    y[2000:2030] += first - 100
    y[2030:2060] += then - 100
    steps = detect(y)
    assert alerts(y) == [2000, 2030]
    assert steps["incident"][2000:2060].all()
    assert steps["heading"][2030] == ("up" if then > 100 else "down")


@pytest.mark.parametrize("min_steps", [2, 3, 10, 30])
def test_an_incident_is_reported_once_it_has_lasted_min_steps(min_steps):
    y = 100 + noise()
    y[1000] = 1e4
    y[2000 : 2000 + min_steps - 1] -= 50
    y[3000:3060] += 2e4
    assert alerts(y, min_steps=min_steps) == [3000 + min_steps - 1]


def test_a_value_beyond_the_bounds_is_abnormal():
    detector = st.IncidentDetector()
    detector.learn_many(100 + noise()[:1001])
    assert 92 < detector.lower < 97 < 103 < detector.upper < 108
    assert min(map(detector.score_one, [detector.lower - 0.1, detector.upper + 0.1])) > 0.5


@pytest.mark.parametrize(("factor", "offset"), [(1e-9, 0), (1e12, 0), (1, 1e6)])
def test_units_do_not_matter(factor, offset):
    y = noise() + 12 * (T == 1500) + 4 * (T > 3000)
    assert alerts(factor * y + offset) == alerts(y) != []


def test_score_one_is_the_score_that_learning_gives():
    detector = st.IncidentDetector()
    for y in [*traffic()[:500], None, 0.0, 1e5]:
        score, was_open = detector.score_one(y), detector.incident
        detector.learn_one(y)
        assert score == detector.score
        assert detector.alert == (score > 0.5 and not was_open)
    assert detector.incident


def test_rivers_filter_takes_it():
    sieve = anomaly.ThresholdFilter(st.IncidentDetector(), 0.5)
    for y in [5, 6, 7, 6] * 20:
        sieve.learn_one(y)
    assert [sieve.classify(sieve.score_one(y)) for y in (6, 500)] == [False, True]


def test_it_is_small():
    assert len(st.dumps(st.IncidentDetector())) <= 50_000
    assert len(st.dumps(st.IncidentDetector(m=(5760, 40320)))) <= 256_000


@pytest.mark.parametrize(
    "settings",
    [
        *[{"direction": "in"}, {"sensitivity": 0}, {"min_change": -1}, {"model": 3}],
        *[{"min_steps": 0}, {"m": 0}, {"m": "day"}, {"m": (2, 4, 8)}, {"m": (24, 8760)}],
    ],
)
def test_a_bad_setting_is_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        st.IncidentDetector(**settings)
