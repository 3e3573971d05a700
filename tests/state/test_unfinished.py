from pathlib import Path

import pytest

import streamts as st
from tests.state import unfinished


@pytest.mark.filterwarnings("ignore:xs lacks")
@pytest.mark.parametrize("name", unfinished.SETTINGS)
def test_what_release_two_had_not_learned_yet_is_kept(name):
    old = st.load(Path(unfinished.__file__).with_name(f"{name}.state"))
    fresh = unfinished.panel(name)
    for item in unfinished.events(0):
        fresh.process(item)
    assert old.forecast_many().equals(fresh.forecast_many())
    for item in unfinished.events(1):
        assert old.process(item) == fresh.process(item)
