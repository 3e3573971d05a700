import numpy as np
import pandas as pd
import pytest

from tests.cli.tables import table

HOURS = pd.date_range("2024-01-01", periods=1_500, freq="h")
CSV = "--format", "csv"


def load(seed):
    noise = np.random.default_rng(seed).normal(size=len(HOURS))
    return 100 + 10 * np.sin(np.arange(len(HOURS)) * np.pi / 12) + noise


@pytest.fixture
def hosts(saved):
    troubled = load(0)
    troubled[700], troubled[1_000:1_030], troubled[-2:] = 500, 0, 900
    keep = np.arange(len(HOURS)) // 10 != 60
    text = table("host,ds,y", "calm,{t},{y}", HOURS, load(1))
    return saved(text + table("", "$web$,{t},{y}", HOURS[keep], troubled[keep]))


def test_each_incident_has_a_row(command, hosts, tmp_path):
    result = command("detect", hosts, *CSV, "--min-change", 30, "--plot", tmp_path / "plot.svg")
    assert result.column("unique_id") == ["$web$"] * 3
    assert result.column("start") == [HOURS[i].isoformat() for i in (700, 1_000, -2)]
    assert abs(pd.Timestamp(result.column("end")[1]) - HOURS[1_029]) <= pd.Timedelta("3h")
    assert result.column("heading") == ["up", "down", "up"]
    assert result.column("state") == ["closed", "closed", "open"]
    assert result.column("y", float) == [500, 0, 900]
    assert "$web$" in (tmp_path / "plot.svg").read_text()


def test_flags_choose_the_incidents(command, hosts):
    assert command("detect", hosts, *CSV, "--direction", "up").column("y", float) == [500, 900]
    assert command("detect", hosts, *CSV, "--min-change", 600).column("y", float) == [900]
    assert "sensitivity" in command("detect", hosts, "--sensitivity", 0).error


@pytest.mark.parametrize("form", ["table", "csv", "jsonl"])
def test_a_calm_file(command, saved, form):
    result = command("detect", saved(table("y", "{y}", HOURS[:99], load(1))), "--format", form)
    assert result.status == 0 and len(result.out.splitlines()) == (form != "jsonl")
    assert "Found 0 incidents" in result.err and "warning" in result.err


def test_the_week_comes_from_the_times(command, saved):
    y = load(0) - 40 * (HOURS.dayofweek >= 5)
    y[24 * 44 + 6 : 24 * 44 + 9] -= 12  # a Wednesday's peak falls to the level of its nights
    result = command("detect", saved(table("ds,y", "{t},{y}", HOURS, y)), *CSV, "--min-steps", 2)
    late = [start for start in result.column("start") if start > "2024-01-15"]
    assert late == ["2024-02-14T07:00:00"]
