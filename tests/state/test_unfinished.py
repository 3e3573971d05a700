from pathlib import Path

import pytest

import streamts as st
from tests.state import unfinished


def forecasts(panel):
    """Of an ensemble, its member's: the old release did not note that a series only rises."""
    frame = panel.forecast_many().fillna(-1)
    if not isinstance(panel.model, st.Ensemble):
        return frame.to_dict()
    members = [panel[key].models[0] for key in frame["unique_id"][frame["forecast"] >= 0]]
    return frame["ds"].tolist(), [member.forecast(6) for member in members]


@pytest.mark.filterwarnings("ignore:xs lacks")
@pytest.mark.parametrize("name", unfinished.SETTINGS)
def test_what_release_two_had_not_learned_yet_is_kept(name):
    old = st.load(Path(unfinished.__file__).with_name(f"{name}.state"))
    fresh = unfinished.panel(name)
    for item in unfinished.events(0):
        fresh.process(item)
    assert forecasts(old) == forecasts(fresh)
    for item in unfinished.events(1):
        assert old.process(item)["status"] == fresh.process(item)["status"]
        assert forecasts(old) == forecasts(fresh)
