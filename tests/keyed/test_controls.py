"""What an operator does with a Panel's alerts: the week, muting, new settings and groups."""

import numpy as np
import pandas as pd
import pytest

import streamts as st
from streamts.engines.panels import snapshot
from tests.anomaly.test_week import WEEK, clock, counts, during, load
from tests.keyed.events import event, feed, recorder

each_kind = pytest.mark.parametrize("compiled", [True, False], ids=["compiled", "python"])
MONDAY = np.datetime64("2025-01-06", "s")


def sixes(n=600, seed=0):
    return 6 + np.random.default_rng(seed).normal(0, 0.3, n)


def alerted(results):
    return [result["ds"] for result in results if result["alert"]]


def weekly(hours, y, **settings):
    frame = {"unique_id": 0 * hours, "ds": MONDAY + np.round(3600 * hours).astype(int), "y": y}
    raised = hours[st.Panel(st.SeasonalNaive(), "min", **settings).process_many(frame)["alert"]]
    return raised[raised > 2 * WEEK].tolist()


def test_the_week_comes_from_the_frequency():
    hours, start = clock(4), 3 * WEEK + 12
    y = counts(1000 * load(hours) * ~during(hours, start, 0.5))
    assert weekly(hours, y, alerts=True) == [start]
    assert weekly(hours, y, alerts=st.IncidentDetector(min_steps=4)) == [start + 3 / 60]
    assert len(weekly(hours, y, alerts=st.IncidentDetector(m=1))) > 2


@pytest.mark.parametrize("gap", [31, 2 * WEEK + 31])
def test_a_gap_beyond_max_gap_keeps_the_week_in_phase(gap):
    hours, start = clock(7), 6 * WEEK + 12
    hours = hours[~during(hours, 3 * WEEK + 5, gap)]
    y = counts(1000 * load(hours) * np.where(during(hours, start, 1), 0.45, 1))
    assert weekly(hours, y, alerts=True) == pytest.approx([start], abs=0.2)


@each_kind
def test_a_muted_window_raises_nothing_and_teaches_nothing(compiled):
    y, panel, results = sixes(), st.Panel(recorder(compiled, 1), 1, alerts=True), []
    windows = 300, 350, 400
    for start in [*windows, 500]:
        y[start : start + 10] = 500
    for step, value in enumerate(y):
        if step in windows:
            panel.mute(step + 10)
            panel = st.loads(st.dumps(panel))
        results.append(panel.process(event(step, value)))
    assert alerted(results) == [500]
    assert (results[305]["observed"], results[305]["incident"]) == (500, False)
    assert results[305]["forecast"] == pytest.approx([y[299]])


def test_a_mute_is_for_one_key_and_can_end_early():
    panel = st.Panel(st.SeasonalNaive(), 1, alerts=True)
    for key in "AB":
        panel.learn_many({"unique_id": [key] * 400, "ds": range(400), "y": sixes(400)})
    panel.mute(1000, "A")
    assert [r["unique_id"] for r in panel.advance(450) if r["alert"]] == ["B"]
    panel.mute(0, "A")
    assert [(r["unique_id"], r["cause"]) for r in panel.advance(470) if r["alert"]] == [
        ("A", "silence")
    ]
    with pytest.raises(KeyError):
        panel.mute(1000, "C")
    dated = panel.clone({"freq": "h"})
    dated.process(event("2025-01-01T09:00", 6))
    with pytest.raises(ValueError, match="until"):
        dated.mute(1000)
    with pytest.raises(ValueError, match="alerts"):
        st.Panel(st.SeasonalNaive(), 1).mute(5)


@pytest.mark.parametrize("aggregate", [None, "max"])
@pytest.mark.parametrize("in_bulk", [False, True])
def test_a_mute_without_a_key_covers_keys_that_come_later(aggregate, in_bulk):
    y, times = sixes(500), MONDAY + 60 * np.arange(500)
    y[310:320] = y[450:] = 500
    panel = st.Panel(st.SeasonalNaive(), "min", aggregate=aggregate, alerts=True)
    panel.learn_many({"unique_id": ["A"] * 300, "ds": times[:300], "y": y[:300]})
    panel.mute(times[499])
    panel.mute(times[320])
    panel = st.loads(st.dumps(panel))
    panel.alerts = st.IncidentDetector(min_change=100)
    if in_bulk:  # with a history from before the window, which it needs in order to alert
        y[330:] = 500
        columns = panel.process_many({"unique_id": ["B"] * 340, "ds": times[:340], "y": y[:340]})
        assert np.flatnonzero(columns["alert"]).tolist() == [330 + bool(aggregate)]
    else:
        results = [panel.process(event(times[i], y[i], "B")) for i in range(250, 500)]
        assert alerted(results) == [str(times[450 + bool(aggregate)])]


def test_an_incident_that_outlasts_its_mute_alerts_again():
    y, panel = sixes(400), st.Panel(st.SeasonalNaive(), 1, alerts=True)
    y[300:] += 50
    results = feed(panel, range(305), y[:305].tolist())
    panel.mute(320)
    assert alerted(results + feed(panel, range(305, 400), y[305:].tolist())) == [300, 320]


@each_kind
@pytest.mark.parametrize("how", ["assigned", "cloned", "by key"])
@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (True, {"min_change": 30}, [520]),
        (True, {"sensitivity": 0.05}, [520]),
        ({"sensitivity": 0.05}, True, [401, 520]),
        (True, {"m": 24}, [401, 520]),
        (False, True, [401, 520]),
    ],
)
def test_settings_change_and_what_was_learned_stays(compiled, how, before, after, expected):
    before, after = (st.IncidentDetector(**x) if type(x) is dict else x for x in (before, after))
    y = sixes()
    y[200], y[401], y[520] = 1, 9, 500
    panel = st.Panel(recorder(compiled, 1), 1, alerts=before, history=32 if before else 256)
    last = feed(panel, range(400), y[:400].tolist())[-1]
    panel = st.loads(st.dumps(panel))
    if how == "assigned":
        panel.alerts = after
    elif how == "cloned":
        panel = panel.clone({"alerts": after}, include_attributes=True)
    else:
        data, panel = panel.dump_key("A"), panel.clone({"alerts": after})
        panel.load_key("A", data)
    assert panel["A"].forecast(1) == last["forecast"]
    assert alerted(feed(st.loads(st.dumps(panel)), range(400, 600), y[400:].tolist())) == expected


def test_alerts_can_be_turned_off_and_a_bad_setting_changes_nothing():
    panel = st.Panel(st.SeasonalNaive(), 1, alerts=True)
    feed(panel, range(100), sixes(100).tolist())
    with pytest.raises(ValueError, match="alerts"):
        panel.alerts = "on"
    assert panel.process(event(100, 500))["alert"]
    panel.alerts = False
    assert "alert" not in panel.process(event(101, 6))


def fleet(starts):
    """Twenty hosts, each of which fails from its step in `starts`."""
    steps, hosts = np.divmod(np.arange(20 * 360), 20)
    y = sixes(len(steps)) + 50 * (steps >= np.array(starts)[hosts])
    return pd.DataFrame({"unique_id": hosts, "ds": steps, "y": y})


@pytest.mark.parametrize(
    ("starts", "expected"),
    [
        ([300] * 20, [(300, 20)]),
        ([300] * 15 + [302] * 5, [(300, 15)]),
        ([300] + [305] * 19, [(300, 1), (305, 20)]),
        ([999] * 18 + [300, 340], [(300, 1), (340, 1)]),
    ],
)
def test_keys_that_fail_together_give_one_alert_that_counts_them(starts, expected):
    frame = fleet(starts)
    detector = st.IncidentDetector(min_change=10)
    bulk = st.Panel(st.SeasonalNaive(), 1, alerts=detector, alert_by=[])
    loop, timed = bulk.clone(), bulk.clone({"aggregate": "max"})
    columns = bulk.process_many(frame.sample(frac=1, random_state=0))
    told = sorted(
        zip(*(columns[name][columns["alert"]] for name in ("ds", "affected")), strict=True)
    )
    assert told == expected

    results, advanced = [], []
    for step, rows in frame.groupby("ds"):
        events = rows.to_dict("records")
        results += map(loop.process, events)
        timed.process_many(rows)
        advanced += timed.advance(step + 1)
        loop = st.loads(st.dumps(loop)) if step == 300 else loop
    assert [(r["ds"], r["affected"]) for r in advanced if r["alert"]] == expected
    raised = [result for result in results if result["alert"]]
    assert [(r["ds"] - 1, r["affected"]) for r in raised] == expected  # once the step is complete
    assert all(r["observed"] > 50 > r["expected"] for r in raised)
    assert sum(r["incident"] for r in results if r["ds"] == 310) == sum(s < 310 for s in starts)


def test_alert_by_names_fields_of_the_key():
    with pytest.raises(ValueError, match="alert_by"):
        st.Panel(st.SeasonalNaive(), 1, alerts=True, alert_by="team")


@pytest.mark.parametrize("setting", ["alert_by", "groups"])
def test_each_group_has_an_alert_of_its_own(setting):
    frame = fleet([300] * 19 + [999]).assign(zone=lambda rows: rows.unique_id // 15)
    options = {"key": ["zone", "unique_id"], "alerts": st.IncidentDetector(min_change=10)}
    panel = st.Panel(st.SeasonalNaive(), 1, **{setting: ["zone"]}, **options)
    columns = panel.process_many(frame)
    raised = columns["alert"]
    assert (frame.zone[raised].tolist(), columns["affected"][raised].tolist()) == ([0, 1], [15, 4])
    assert st.loads(st.dumps(panel))._waves.dump() == panel._waves.dump()


@pytest.mark.parametrize(("every", "jitter", "lost"), [(15, 0, 2000), (45, 0, -1), (60, 0.05, -1)])
def test_the_timing_of_a_counters_scrapes_is_no_incident(every, jitter, lost):
    random = np.random.default_rng(0)
    seconds = np.arange(60.0, 36_000, every)
    seconds += random.uniform(-jitter, jitter, len(seconds))
    readings = np.cumsum(random.poisson(100 * np.diff(seconds, prepend=0)))
    frame = pd.DataFrame({"unique_id": 0, "ds": pd.to_datetime(seconds, unit="s"), "y": readings})
    panel = st.Panel(st.SeasonalNaive(), "min", aggregate="rate", alerts=True)
    results = panel.process_many(frame[frame.index != lost])
    assert not results["alert"].any()
    assert results["observed"][20:][~np.isnan(results["observed"][20:])] == pytest.approx(
        6000, rel=0.1
    )


def test_an_engine_refuses_alert_by():
    with pytest.raises(ValueError, match="alert_by"):
        snapshot(st.Panel(st.SeasonalNaive(), 1, alerts=True, alert_by=[]))
