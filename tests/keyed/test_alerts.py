import json

import numpy as np
import pandas as pd
import pytest

import streamts as st
from tests.keyed.events import event, feed, recorder

each_kind = pytest.mark.parametrize("compiled", [True, False], ids=["compiled", "python"])
SIXES = (6 + np.random.default_rng(0).normal(0, 0.3, 400)).tolist()


@each_kind
@pytest.mark.parametrize("gap", [0, 3])
def test_a_spike_gives_one_alert_with_what_was_expected(compiled, gap):
    panel = st.Panel(recorder(compiled, 1), 1, alerts=True)
    steps = [t + gap * (t >= 300) for t in range(400)]
    results = feed(panel, steps, [*SIXES[:300], 500, *SIXES[301:]])
    assert [t for t, result in enumerate(results) if result["alert"]] == [300]
    spike = results[300]
    assert (spike["observed"], spike["heading"], spike["cause"]) == (500, "up", "spike")
    assert spike["expected"] == pytest.approx(SIXES[299])
    assert spike["score"] > 0.5 > results[299]["score"]
    assert (spike["incident"], results[-1]["incident"]) == (True, False)
    json.dumps(results, allow_nan=False)


def test_scores_are_those_of_a_detector_with_the_same_model():
    settings = {"sensitivity": 2, "direction": "up"}
    panel = st.Panel(st.SeasonalNaive(), 1, alerts=st.IncidentDetector(**settings))
    own = st.IncidentDetector(st.SeasonalNaive(), **settings).detect_many(SIXES)
    rows = {"unique_id": ["A"] * 400, "ds": range(400), "y": SIXES}
    assert panel.process_many(rows)["score"][50:] == pytest.approx(own["score"][50:])


@each_kind
def test_a_silent_key_raises_an_incident_through_advance(compiled):
    panel = st.Panel(recorder(compiled, 1), 1, alerts=True, keep="host")
    feed(panel, range(400), SIXES)
    results = [result for now in range(401, 460) for result in panel.advance(now)]
    (alert,) = (result for result in results if result["alert"])
    assert (alert["cause"], alert["observed"], results[-1]["incident"]) == ("silence", None, True)
    back = panel.process(event(459, 6.0, host="db-1"))
    assert (back["incident"], back["alert"], back["host"]) == (False, False, "db-1")


def test_counts_that_fall_to_zero_alert_once_whichever_call_closes_them():
    rng = np.random.default_rng(0)
    times = np.repeat(np.arange(300), rng.poisson(60, 300))
    panel = st.Panel(st.SeasonalNaive(), 1, aggregate="count", alerts=True)
    panel.learn_many({"unique_id": np.zeros(len(times), int), "ds": times})
    twin = panel.clone(include_attributes=True)
    (advanced,) = panel.advance(320)
    results = [twin.process({"unique_id": 0, "ds": time}) for time in [320] * 20]
    assert [i for i, result in enumerate(results) if result["alert"]] == [15]  # the clock agrees
    for result in advanced, results[15]:
        assert (result["alert"], result["observed"], result["heading"]) == (True, 0, "down")


@pytest.mark.parametrize("ahead", [1, 50])
def test_a_wrong_time_among_counts_is_no_outage(ahead):
    times = np.arange(0, 18_000, 2) + 60 * ahead * (np.arange(9_000) == 8_012)
    panel = st.Panel(
        st.SeasonalNaive(), 60, aggregate="count", alerts=st.IncidentDetector(min_change=2)
    )
    results = panel.process_many({"unique_id": np.zeros(9_000, int), "ds": times}, sort=False)
    assert not results["alert"].any()


@each_kind
def test_frames_and_replays_raise_no_alert_twice(compiled):
    events = [event(t, y) for t, y in enumerate([*SIXES[:300], 500, 6])]
    loop = st.Panel(recorder(compiled, 1), 1, alerts=True)
    bulk, quiet = loop.clone(), loop.clone()
    results = pd.DataFrame(map(loop.process, events))
    columns = bulk.process_many(pd.DataFrame(events))
    for name in ("score", "alert", "incident", "expected"):
        np.testing.assert_array_equal(columns[name], results[name])
    quiet.learn_many(pd.DataFrame(events))
    for panel in st.loads(st.dumps(loop)), quiet:
        assert not any(panel.process(item)["alert"] for item in events[295:])


@each_kind
def test_an_outage_is_found_though_the_model_follows_it(compiled):
    hours = np.arange(1_000)
    y = np.random.default_rng(0).poisson(20 * (hours % 24 >= 8)).astype(float)
    y[24 * 40 + 12 :] = 0  # as quiet as any night
    model = st.HoltWinters(0.7, gamma=0.1, seasonality=24)
    panel = st.Panel(model if compiled else st.Ensemble([model]), 1, alerts=True)
    results = panel.process_many({"unique_id": 0 * hours, "ds": hours, "y": y})
    (at,) = np.flatnonzero(results["alert"])
    assert 0 <= at - (24 * 40 + 12) <= 5
    assert results["heading"][at] == "down"
    assert np.flatnonzero(st.IncidentDetector(model).detect_many(y)["alert"]).tolist() == [at]
