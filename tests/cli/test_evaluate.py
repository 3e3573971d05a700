import numpy as np
import pytest

import streamts as st
from tests.cli.tables import DAYS, HOURS, table

CSV = "--format", "csv"


def test_errors_of_a_straight_line(command, saved):
    path = saved(table(values=range(40)))
    result = command("evaluate", path, "--model", "naive", "--horizon", 3, *CSV)
    assert result.column("model") == ["seasonal-naive"] * 3 + ["naive"] * 3
    assert result.column("mae", float) == [7, 7, 7, 1, 2, 3]
    assert result.column("vs_naive", float) == pytest.approx([1, 1, 1, 1 / 7, 2 / 7, 3 / 7])


def test_the_table_and_the_plot(command, tmp_path):
    result = command("evaluate", "airline_passengers", "--plot", tmp_path / "errors.png")
    by_step, overall = (text.splitlines() for text in result.out.split("\n\n"))
    y = st.datasets.AirlinePassengers().to_numpy()
    expected = st.evaluate.report(y, st.AutoForecaster(12, 12), 12, warmup=48).columns["mae"]
    assert [float(line.split()[2]) for line in by_step[1:]] == pytest.approx(expected, rel=1e-3)
    names = [line.split()[0] for line in overall[1:]]
    assert names == ["seasonal-naive", "auto", "snarimax", "holtwinters"]
    assert (tmp_path / "errors.png").read_bytes().startswith(b"\x89PNG")


def test_keys_are_pooled_and_short_ones_reported(command, saved):
    text = table("unique_id,ds,y", "a,{t:%F},{i}") + table("", "b,{t:%F},{i}00")
    text += table("", "c,{t:%F},{i}", DAYS[:3])
    result = command("evaluate", saved(text), "--model", "naive", "--warmup", 10, *CSV)
    assert result.column("n", int)[0] == 2 * (40 - 10 - 7 + 1)
    assert result.column("mase", float)[7] == pytest.approx(1 / 7)
    assert "Left out 1 series" in result.err


def test_features_and_intervals(command, saved):
    rng = np.random.default_rng(0)
    temps, noise = rng.uniform(0, 30, 400), rng.normal(size=400)
    path = saved(table("ds,y,temp", lambda t, y, i: f"{t},{10 * y + noise[i]},{y}", HOURS, temps))
    flags = "--model", "snarimax(1, 0, 0)", "--horizon", 1, "--levels", 80, "--exog", "temp"
    _, scores = command("evaluate", path, *flags, *CSV).rows
    assert float(scores["mae"]) < 1.2
    pairs = [({"temp": temp}, 10 * temp + error) for temp, error in zip(temps, noise, strict=True)]
    expected = st.evaluate.report(
        pairs, st.Conformal(st.SNARIMAX(1, 0, 0, 24), 1, [80]), 1, warmup=133
    )
    for name in ["coverage_80", "width_80"]:
        assert float(scores[name]) == pytest.approx(expected.overall[name])


def test_too_short_a_series_is_refused(command, saved):
    assert "--horizon" in command("evaluate", saved(table()), "--horizon", 30).error
