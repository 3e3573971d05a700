"""The scripts in examples/ run, and get sensible results."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from matplotlib import pyplot

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pyplot.switch_backend("agg")
    yield lambda name: runpy.run_path(str(EXAMPLES / name), run_name="__main__")
    pyplot.close("all")


def test_anfis_sine(run, tmp_path):
    names = run("anfis_sine.py")
    assert len(names["model"].rules) == 32
    assert names["model"].score(names["X_test"], names["y_test"]) > 0.95
    assert len(list(tmp_path.glob("*.png"))) == 3


def test_snarimax_airline(run):
    names = run("snarimax_airline.py")
    last_year = names["history"].to_numpy()[-12:]
    assert len(names["forecasts"]) == 4
    for forecast in names["forecasts"].values():
        assert np.corrcoef(forecast, last_year)[0, 1] > 0.8
        assert np.mean(forecast) == pytest.approx(last_year.mean(), rel=0.15)


def test_monitoring(run):
    alerts = run("monitoring.py")["alerts"]
    assert [(a["host"], a["heading"]) for a in alerts] == [("web-2", "down"), ("web-3", "up")]
    assert "2025-03-03T10:00" <= alerts[0]["time"] <= "2025-03-03T10:03"
