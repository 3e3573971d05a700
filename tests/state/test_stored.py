"""What each release stored still opens, and has kept what it had learned.

A later release may forecast differently, so a model is judged by the error that it goes on to
score, against what the release that stored it scored.
"""

import json

import pytest

import streamts as st
from streamts.state.models import Storable
from tests.series import load
from tests.state import trained
from tests.state.make_stored import STORED, examples, outputs


@pytest.mark.parametrize(
    "path", sorted(STORED.glob("*/*.state")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_a_stored_file_opens(path):
    expected = json.loads((path.parent / "expected.json").read_text())[path.stem]
    assert outputs(st.load(path)) == pytest.approx(expected, rel=0.05)


TRAINED = sorted(path for path in STORED.glob("*/trained/*") if path.suffix != ".json")


@pytest.mark.parametrize("path", TRAINED, ids=lambda path: f"{path.parts[-3]}-{path.name}")
def test_a_trained_model_goes_on_as_well_as_it_did(path):
    then = json.loads((path.parent / "scores.json").read_text())[path.stem]
    now = trained.score(path.stem, trained.read(path))
    assert now["soon"] <= 1.25 * then["soon"]
    assert now["overall"] <= 1.1 * then["overall"]


def test_the_next_release_stores_every_public_model():
    public = {name: getattr(st, name) for name in st.__all__}
    models = {n for n, c in public.items() if isinstance(c, type) and issubclass(c, Storable)}
    assert models <= set(examples())


@pytest.mark.filterwarnings("ignore:xs lacks")
def test_a_key_of_the_first_release_joins_a_panel_that_has_keys():
    panel = trained.panels()["Quix"]
    panel.process({"unique_id": "new", "ds": "2025-02-04", "y": 1.0})
    panel.load_key("old", (STORED / "0.1.0/trained/Quix.key").read_bytes())
    assert list(panel) == ["new", "old"]


BANDED = [
    path
    for path in TRAINED
    if path.name.startswith(("Auto", "Conformal", "Panel.", "Quix", "Spark"))
]


@pytest.mark.parametrize("path", BANDED, ids=lambda path: f"{path.parts[-3]}-{path.name}")
def test_quantiles_and_intervals_are_there_at_once(path):
    model, (ys, xs) = trained.read(path), trained.series(0)
    model = model["north"] if isinstance(model, st.Panel) else model
    future = None if path.stem.endswith(("periods", "Spark")) else [xs[trained.STORED_AT]]
    (step,) = model.forecast_interval(1, future)
    ((low, high),) = model.forecast_quantiles(1, [0.25, 0.75], future)
    assert step["lo_90"] < low < high < step["hi_90"] < step["lo_90"] + 25
    assert step["lo_90"] < ys[trained.STORED_AT] < step["hi_90"]


@pytest.mark.parametrize("path", sorted(STORED.glob("*/Panel-sums.state")))
def test_an_open_step_is_still_open(path):
    """Those that release 0.2.0 left open are in test_unfinished.py. Release 0.1.0 had none."""
    panel = st.load(path)
    assert panel.process({"unique_id": "A", "ds": 29, "y": 1000.0})["status"] == "ok"
    assert panel.advance(30)[0]["forecast"] == pytest.approx([1000 + load(60)[-2:].sum()])


def test_a_holiday_is_known_after_the_package_has_renamed_it():
    """Days at 100 and Diwali at 200, up to 20 October 2024, stored with `holidays` 0.105."""
    model = st.load(STORED / "0.2.0/calendar/Diwali.state")
    assert model.forecast(14) == pytest.approx([*[100] * 10, 200, *[100] * 3], rel=0.1)


def test_a_calendar_forgets_the_peaks_that_it_saw_in_rare_sales():
    """1,200 days of Poisson(0.1), for one of which release 0.2.0 went on to forecast over 20."""
    forecasts = st.load(STORED / "0.2.0/calendar/slow_seller.state").forecast(365)
    assert 0 < min(forecasts) <= max(forecasts) < 0.5
