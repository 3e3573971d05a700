"""A detector that is told the steps in a day and in a week. Each series begins on a Monday."""

import numpy as np
import pytest

import streamts as st

DAY, WEEK = 24, 168  # hours


def clock(weeks, seconds=60):
    return np.arange(weeks * WEEK * 3600 // seconds) * seconds / 3600


def load(hours):
    return (0.15 + np.exp(-(((hours % DAY - 13) / 4) ** 2))) * np.where(hours % WEEK < 120, 1, 0.45)


def counts(rates, seed=0):
    return np.random.default_rng(seed).poisson(rates).astype(float)


def during(hours, start, length):
    return (start <= hours) & (hours < start + length)


def detect(hours, y, **settings):
    day = DAY / hours[1]
    return st.IncidentDetector(m=(day, 7 * day), **settings).detect_many(y)


def alerts(hours, y, after=2 * WEEK, **settings):
    raised = hours[detect(hours, y, **settings)["alert"]]
    return raised[raised >= after].tolist()


def soon_after(*starts):
    return pytest.approx([start + 0.125 for start in starts], abs=0.126)


@pytest.mark.parametrize("seconds", [15, 60, 300, 660, 3600])
def test_quiet_weekends_are_learned_at_any_rate(seconds):
    hours = clock(5, seconds)
    assert alerts(hours, counts(20 * seconds * load(hours))) == []


@pytest.mark.parametrize("factor", [0, 0.45, 2])
def test_a_monday_noon_is_held_against_other_mondays(factor):
    hours, start = clock(3), 2 * WEEK + 12
    y = counts(1000 * load(hours) * np.where(during(hours, start, 0.5), factor, 1))
    assert alerts(hours, y) == soon_after(start)
    steps, at = detect(hours, y), start * 60 + 20
    assert steps["expected"][at] == pytest.approx(1000 * load(hours)[at], rel=0.05)
    assert steps["lower"][at] < steps["expected"][at] < steps["upper"][at]
    assert steps["incident"][at] and not steps["incident"][at + 60]


@pytest.mark.parametrize("minutes", [1, 60])
@pytest.mark.parametrize("first_week", [0, 3])
def test_a_weekly_backup_is_silent_from_its_third_time(first_week, minutes):
    hours = clock(first_week + 6)
    runs = during(hours % WEEK, 146, (minutes - 0.5) / 60) & (hours > first_week * WEEK)
    y = (10 + 500 * runs) * np.random.default_rng(0).lognormal(0, 0.05, len(hours))
    expected = [week * WEEK + 146 for week in (first_week, first_week + 1)]
    assert [at for at in alerts(hours, y, after=0) if 145 < at % WEEK < 150] == soon_after(
        *expected
    )


def test_a_weekly_backup_that_does_not_run_is_found():
    hours = clock(5)
    y = counts(100 + 500 * (during(hours % WEEK, 146, 1) & (hours < 4 * WEEK)))
    assert alerts(hours, y) == pytest.approx([4 * WEEK + 146.2], abs=0.2)


def test_a_new_nightly_job_is_silent_from_its_third_night():
    hours = clock(7)
    y = counts(100 + 500 * (during(hours % DAY, 3, 0.5) & (hours > 3 * WEEK)))
    assert alerts(hours, y) == soon_after(3 * WEEK + 3, 3 * WEEK + DAY + 3)


@pytest.mark.parametrize("week", [1, 3])
def test_two_bursts_do_not_hide_a_third_at_another_hour(week):
    hours = clock(week + 2)
    starts = [week * WEEK + hour for hour in (10, DAY + 10, WEEK + DAY + 16)]
    y = counts(0.3 + 100 * sum(during(hours, start, 0.5) for start in starts))
    assert alerts(hours, y, after=starts[0]) == soon_after(*starts)


def test_a_few_spikes_do_not_blind_it():
    hours, start = clock(5), 4 * WEEK + 12
    y = counts(1000 * load(hours) * np.where(during(hours, start, 1), 0.45, 1))
    y[[22_000, 26_000, 29_000, 35_000]] = 1e6
    assert alerts(hours, y, after=4 * WEEK) == soon_after(start)


def test_a_shop_may_shut_but_not_while_it_should_be_open():
    hours, start = clock(5), 4 * WEEK + 9
    is_open = during(hours % DAY, 9, 9) & (hours % WEEK < 144) & ~during(hours, start, 2)
    assert alerts(hours, counts(30 * is_open)) == pytest.approx([start + 0.2], abs=0.2)


def test_memory_with_garbage_collection_alerts_only_when_that_stops():
    hours, start = clock(5), 4 * WEEK + 10
    allocated = np.cumsum(np.random.default_rng(0).gamma(8, 3 * load(hours)))
    leaked = allocated - allocated[start * 60]
    y = 300 + np.where(
        during(hours, start, 2), allocated[start * 60] % 600 + leaked, allocated % 600
    )
    (at,) = alerts(hours, y)
    assert start < at < start + 1


@pytest.mark.parametrize("shift", [1, -1])
def test_a_change_of_the_clocks_is_followed(shift):
    hours = clock(8)
    local = hours + shift * (hours > 4 * WEEK - 22)
    assert len(alerts(hours, counts(1000 * load(local)))) <= 1
    assert len(alerts(hours, counts(30 * during(local % DAY, 9, 9)))) <= 1


@pytest.mark.parametrize("factor", [0.4, 3])
def test_a_lasting_change_alerts_once_and_becomes_usual(factor):
    hours, start = clock(8), 3 * WEEK + 10
    y = counts(1000 * load(hours) * np.where(hours < start, 1, factor))
    assert alerts(hours, y) == soon_after(start)
    assert not detect(hours, y)["incident"][hours > start + 2 * DAY].any()


@pytest.mark.parametrize("seconds", [60, 300])
@pytest.mark.parametrize("was", [0, 1])
def test_a_launch_or_more_noise_becomes_usual(was, seconds):
    hours, start = clock(7, seconds), 3 * WEEK + 10
    noise = np.random.default_rng(0).normal(size=len(hours))
    y = np.where(hours < start, was * (100 + noise), 100 + 5 * noise)
    first, *later = alerts(hours, y)
    assert first == pytest.approx(start, abs=1) and len(later) <= 3
    assert detect(hours, y)["incident"][hours > start + 2.5 * DAY].mean() < 0.01


def test_gaps_keep_the_week_in_phase():
    hours = clock(9)
    y = counts(1000 * load(hours))
    y[during(hours, 100, 31) | during(hours, 3 * WEEK + 5, 200)] = np.nan
    y[np.random.default_rng(1).random(len(y)) < 0.1] = np.nan
    assert alerts(hours, y) == []


def test_days_of_the_week_are_learned_from_daily_steps():
    days = np.arange(200)
    y = counts(np.where((days % 7 >= 5) | (days == 142), 400, 1000))
    assert st.IncidentDetector(m=7).detect_many(y)["alert"][60:].nonzero()[0].tolist() == [82]


@pytest.mark.parametrize(("factor", "offset"), [(1e-9, 0), (1e12, 0), (1, -600)])
def test_units_do_not_matter(factor, offset):
    hours, start = clock(4, 300), 3 * WEEK + 12
    y = counts(1000 * load(hours) * np.where(during(hours, start, 1), 0.45, 1))
    assert alerts(hours, factor * y + offset) == soon_after(start)


def test_score_one_and_a_stored_copy_agree_with_learning():
    hours = clock(3, 300)
    y = counts(1000 * load(hours) * np.where(during(hours, 3 * WEEK - 60, 1), 0.45, 1))
    detector = st.IncidentDetector(m=(288, 2016))
    detector.learn_many(y[:-800])
    copy, scores = st.loads(st.dumps(detector)), []
    for value in y[-800:]:
        scores.append(detector.score_one(value))
        detector.learn_one(value)
    assert scores == copy.detect_many(y[-800:])["score"].tolist()
    assert max(scores) > 0.5
