import numpy as np
import pandas as pd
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


def test_a_forecast_of_zero_does_not_win_on_sparse_sales(command, saved, tmp_path):
    sales = np.random.default_rng(0).poisson(0.4, (3, 200))
    sales[1, :90] = sales[2] = 0
    text = "unique_id,ds,y\n"
    text += "".join(
        table("", key + ",{i},{y}", HOURS, y) for key, y in zip("abc", sales, strict=True)
    )
    zero, rate = "auto(bounds=(0, 1e-9))", "auto"
    flags = "--model", zero, "--model", rate, "--horizon", 2, "--period", 1
    result = command("evaluate", saved(text), *flags, "--scores", tmp_path / "scores.csv")
    assert f"The best by rmsse is {rate}." in result.err and "bias" in result.out

    scores = pd.read_csv(tmp_path / "scores.csv").set_index(["model", "unique_id"])
    assert scores.loc[zero].mase.mean() < scores.loc[rate].mase.mean()
    assert scores.rmsse.isna().tolist() == [False, False, True] * 3
    for key, y in zip("abc", sales, strict=True):
        targets = np.concatenate([y[66:-1], y[67:]])
        assert scores.bias[zero, key] == pytest.approx(-targets.mean(), abs=1e-6)


def test_quantiles_are_scored_by_their_pinball_loss(command, saved):
    y = np.random.default_rng(0).normal(size=150)
    flags = "--model", "naive", "--horizon", 1, "--quantiles", "0.5,0.9"
    result = command("evaluate", saved(table("y", "{y}", HOURS, y)), *flags, *CSV)
    model = st.Conformal(st.SeasonalNaive(), 1)
    expected = st.evaluate.report(y, model, 1, warmup=50, quantiles=[0.5, 0.9]).overall["pinball"]
    assert result.column("pinball", float)[1] == pytest.approx(expected)
    assert "best by pinball" in result.err and "coverage" not in result.out
