import csv
import datetime as dt
import io
import itertools
import json

import holidays
import numpy as np
import pytest

import streamts as st
from tests.cli.tables import DAYS, HOURS, MONTHS, VALUES, table

NAIVE = "--model", "naive", "--levels", "none"
ARIMA = "--model", "SNARIMAX(2, 1, 1)", "--levels", "none"
ROW = "{t},{y}"


def keyed(keys, days=DAYS):
    out = io.StringIO()
    rows = [(key, f"{t:%F}", VALUES[t.day] + i) for t in days for i, key in enumerate(keys)]
    csv.writer(out, quoting=csv.QUOTE_ALL).writerows([("shop", "day", "sales"), *rows])
    return out.getvalue()


def test_the_default_is_the_automatic_model_with_intervals(command):
    model = st.AutoForecaster(12, 12, levels=[90])
    model.learn_many(st.datasets.AirlinePassengers().to_numpy())
    result = command("forecast", "airline_passengers")
    assert result.out.startswith("ds,forecast,lo_90,hi_90\n1961-01-01,")
    for name in ["forecast", "lo_90", "hi_90"]:
        assert result.column(name, float) == [step[name] for step in model.forecast_interval(12)]
    for fact in ["144 rows", "time 'ds'", "value 'y'", "40363", "frequency MS", "m=12"]:
        assert fact in result.err


@pytest.mark.parametrize("name", st.datasets.names())
def test_every_dataset(command, name):
    last = st.datasets.load(name).to_numpy()[-1]
    assert command("forecast", name, *NAIVE, "--horizon", 2).column("forecast", float) == [last] * 2


def test_absent_rows_are_missing_steps(command, saved):
    model = st.SNARIMAX(2, 1, 1, m=7)  # the command fills in the season
    model.learn_many([*VALUES[:20], None, None, *VALUES[20:38]])
    result = command("forecast", saved(table(times=DAYS[:20] + DAYS[22:])), *ARIMA)
    assert result.column("forecast", float) == model.forecast(7)


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        (MONTHS, "2022-05-01"),
        ([t.replace(day=15) for t in MONTHS], "2022-05-15"),
        ([t - dt.timedelta(1) for t in MONTHS], "2022-04-30"),
        ([t for t in DAYS if t.weekday() < 5], "2024-02-12"),
        (HOURS[:24], "2024-01-02T00:00:00"),
        ([t.replace(minute=20) for t in HOURS[:24]], "2024-01-02T00:20:00"),
        ([f"{t}+05:30" for t in HOURS[:24]], "2024-01-02T00:00:00+05:30"),
        (range(5, 100, 5), "100"),
    ],
)
def test_the_times_carry_on(command, saved, times, expected):
    for text in [table(row=ROW, times=times), table("unique_id,ds,y", "a," + ROW, times)]:
        assert command("forecast", saved(text), *NAIVE, "--horizon", 1).column("ds") == [expected]


def test_each_key_is_forecast_alone(command, saved):
    result = command("forecast", saved(keyed(["b", "a"])), *ARIMA, "--horizon", 3)
    assert result.column("unique_id") == ["a"] * 3 + ["b"] * 3
    alone = command("forecast", saved(keyed(["b"])), *ARIMA, "--horizon", 3)
    assert result.column("forecast")[3:] == alone.column("forecast")


def test_a_series_with_no_values_is_named(command, saved):
    text = keyed("ab") + "".join(f"c,{day:%F},\n" for day in DAYS)
    result = command("forecast", saved(text), *NAIVE)
    assert set(result.column("unique_id")) == {"a", "b"} and "no values: 'c'" in result.err


def test_keys_stay_text(command, saved):
    keys = ["=1+1", "+A1", "-A1", "@SUM(A1)", "a;=B2", "-5", "007", 'say "x", y', "東京"]
    path = saved(keyed(keys))
    written = command("forecast", path, *NAIVE, "--horizon", 1).column("unique_id")
    assert set(written) == {"'=1+1", "'+A1", "'-A1", "'@SUM(A1)", "a;'=B2", *keys[5:]}
    lines = command("forecast", path, *NAIVE, "--format", "jsonl").out.splitlines()
    assert {json.loads(line)["unique_id"] for line in lines} == set(keys)


@pytest.mark.parametrize("flags", [["--exog", "y"], ["--value", "load"]])
def test_trailing_rows_supply_features(command, saved, flags):
    temps = np.random.default_rng(0).uniform(0, 30, 200).round(1)
    row = lambda t, y, i: f"{t},{10 * y if i < 197 else ''},{y}"  # noqa: E731
    path = saved(table("time,load,y", row, HOURS, temps))
    result = command("forecast", path, "--model", "snarimax(1, 0, 0)", "--levels", "none", *flags)
    assert result.column("ds") == [t.isoformat() for t in HOURS[197:200]]
    assert result.column("forecast", float) == pytest.approx(10 * temps[197:], abs=2)


def test_unknown_future_features_are_reported(command, saved):
    result = command("forecast", saved(table("ds,y,x", "{t:%F},{y},{i}")), *ARIMA, "--exog", "x")
    assert len(result.rows) == 7 and "unknown for the steps ahead" in result.err


def test_intervals_that_cannot_be_given_are_empty(command, saved, tmp_path):
    flags = saved(table(times=DAYS[:4])), "--model", "naive", "--levels", "95,80"
    result = command("forecast", *flags)
    assert list(result.rows[0]) == ["ds", "forecast", "lo_80", "hi_80", "lo_95", "hi_95"]
    assert set(result.column("lo_95")) == {""} and "too short" in result.err
    command("forecast", *flags, "-o", tmp_path / "out.jsonl")
    assert json.loads((tmp_path / "out.jsonl").read_text().splitlines()[0])["lo_95"] is None


@pytest.mark.parametrize("start", [0, 25, 39])
def test_state_carries_on(command, saved, tmp_path, start):
    state = "--state", tmp_path / "state"
    whole = command("forecast", saved(keyed("ab")), *ARIMA, "--key", "shop")
    assert command("forecast", saved(keyed("ab", DAYS[:39])), *ARIMA, *state).rows
    rest = saved(keyed("ab", DAYS[start:]))
    assert command("forecast", rest, "--key", "shop", *state).rows == whole.rows
    again = command("forecast", rest, "--key", "shop", *ARIMA, *state)
    assert again.rows == whole.rows and "Learned 0 new rows" in again.err


def test_state_takes_the_same_flags_again(command, saved, tmp_path):
    model = "ensemble([naive, seasonalnaive(3), seasonalnaive])"
    flags = saved(table()), "--model", model, "--state", tmp_path / "state"
    assert command("forecast", *flags).rows == command("forecast", *flags).rows


def test_state_takes_future_rows_alone(command, saved, tmp_path):
    flags = *ARIMA, "--exog", "x", "--horizon", 2
    text = table("ds,y,x", "{t}+02:00,{y},{i}", HOURS, [*VALUES[:38], "", ""])
    header, *rows = text.splitlines(keepends=True)
    state = "--state", tmp_path / "state"
    assert command("forecast", saved(header + "".join(rows[:38])), *flags, *state).rows
    resumed = command("forecast", saved(header + "".join(rows[38:])), *state)
    assert resumed.rows == command("forecast", saved(text), *flags).rows


@pytest.mark.parametrize(
    ("text", "flags", "cause"),
    [
        (table(), ["--model", "snarimax"], "--model"),
        (table(), ["--levels", "80"], "--levels"),
        (table(), ["--period", "3"], "--period"),
        (table(), ["--freq", "h"], "--freq"),
        (table(), ["--horizon", "30"], "--horizon"),
        (table("ds,y,x", "{t:%F},{y},1"), ["--exog", "x"], "--exog"),
        (keyed("ab"), [], "--key"),
        (table(row="{i},{y}"), [], "step numbers"),
    ],
    ids=lambda item: item[-12:],
)
def test_a_state_that_does_not_fit_is_left_alone(command, saved, tmp_path, text, flags, cause):
    state = tmp_path / "state"
    assert command("forecast", saved(table()), "--model", "naive", "--state", state).rows
    before = state.read_bytes()
    assert cause in command("forecast", saved(text), "--state", state, *flags).error
    assert state.read_bytes() == before


@pytest.mark.parametrize("flag", ["--output", "--state", "--plot"])
def test_destinations_are_checked_first(command, saved, tmp_path, flag):
    path = saved(table())
    assert "overwrite the input" in command("forecast", path, flag, path).error
    assert "folder" in command("forecast", path, flag, tmp_path / "absent" / "a.png").error
    assert path.read_text() == table()


def test_plot(command, saved, tmp_path):
    path = tmp_path / "plot.svg"
    assert command("forecast", saved(keyed(["$a^$", "b"])), "--model", "naive", "--plot", path).rows
    assert "$a^$" in path.read_text()
    assert ".png" in command("forecast", "nile", "--plot", tmp_path / "plot.txt").error


@pytest.mark.parametrize("header", ["date,store,item,cost,sales", "ds,status,error,y,forecast"])
@pytest.mark.parametrize("n_new", [1, 4])
def test_state_finds_its_columns_in_a_few_new_rows(command, saved, tmp_path, header, n_new):
    rows = [
        f"{day:%F},{'ab'[k // 2]},{'cd'[k % 2]},{i},{VALUES[i] + k}\n"
        for i, day in enumerate(DAYS[:30])
        for k in range(4)
    ]
    flags, state = (*ARIMA, "--value", header.split(",")[-1]), ("--state", tmp_path / "state")
    whole = command("forecast", saved(header + "\n" + "".join(rows)), *flags)
    assert command("forecast", saved(header + "\n" + "".join(rows[:-n_new])), *flags, *state).rows
    resumed = command("forecast", saved(header + "\n" + "".join(rows[-n_new:])), *state)
    assert resumed.rows == whole.rows


@pytest.mark.parametrize("blank", ["NA", "NaN"])
def test_future_rows_as_programs_write_them(read, blank):
    text = table("ds,y,x,z", "{t:%F},{y},{i},{y}", DAYS, [*VALUES[:38], blank, blank])
    assert list(read(text).future.features) == ["x"]


def test_a_model_that_ignores_features_says_so(command, saved):
    path = saved(table("ds,y,x", "{t:%F},{y},{i}", DAYS, [*VALUES[:38], "", ""]))
    assert "takes no features" in command("forecast", path, "--model", "naive").err
    assert "takes no features" not in command("forecast", path, *ARIMA).err


def test_text_is_not_written_under_the_name_of_another_format(command, tmp_path):
    assert ".csv" in command("forecast", "nile", "-o", tmp_path / "out.parquet").error
    assert not list(tmp_path.iterdir())


def hourly_ones(n_hours, start=0):
    return table(
        row=ROW, times=HOURS[start:n_hours], values=[1 + i // 24 for i in range(start, 400)]
    )


def test_a_step_that_is_not_over_is_forecast(command, saved):
    flags = *NAIVE, "--freq", "D", "--repeats", "sum", "--horizon", 1
    [row] = command("forecast", saved(hourly_ones(24 * 9 + 6)), *flags).rows
    assert row == {"ds": "2024-01-10", "forecast": str(24 * 9.0)}
    [row] = command("forecast", saved(hourly_ones(24 * 10)), *flags).rows
    assert row == {"ds": "2024-01-11", "forecast": str(24 * 10.0)}


@pytest.mark.parametrize("overlap", [0, 3, 999])
def test_the_next_run_finishes_an_open_step(command, saved, tmp_path, overlap):
    flags = *NAIVE, "--freq", "D", "--repeats", "sum", "--horizon", 1
    ends = [0, 222, 222, 230, 240, 250, 300]
    for start, stop in itertools.pairwise(ends):
        new = saved(hourly_ones(stop, max(min(start - overlap, stop - 2), 0)))
        resumed = command("forecast", new, *flags, "--state", tmp_path / "state")
        assert resumed.rows == command("forecast", saved(hourly_ones(stop)), *flags).rows


def test_days_with_no_row_can_be_zeros(command, saved):
    sales = np.random.default_rng(0).poisson(0.8, 40)
    sales[0], sales[-1] = 1, 2
    days = [day for day, n in zip(DAYS, sales, strict=True) if n]
    whole = command("forecast", saved(table(values=sales)), *ARIMA)
    sparse = saved(table(times=days, values=sales[sales > 0]))
    assert "--absent zero" in command("forecast", sparse, *ARIMA).err
    assert command("forecast", sparse, *ARIMA, "--absent", "zero").rows == whole.rows
    scores = command("evaluate", sparse, "--model", "naive", "--absent", "zero").out
    assert scores == command("evaluate", saved(table(values=sales)), "--model", "naive").out


def test_ragged_ends(command, saved):
    text = table("unique_id,ds,y", "a,{t:%F},{i}") + table("", "b,{t:%F},{i}", DAYS[:30])
    flags = saved(text), *NAIVE, "--horizon", 1
    result = command("forecast", *flags)
    assert result.column("ds") == ["2024-02-10"] * 2 and "ended early: 'b'" in result.err
    assert command("forecast", *flags, "--absent", "zero").column("forecast", float) == [39, 0]
    for absent in ("missing", "zero"):
        own = command("forecast", *flags, "--start", "series", "--absent", absent)
        assert own.column("ds") == ["2024-02-10", "2024-01-31"]


def test_a_mistyped_year_costs_one_row(command, saved, tmp_path):
    flags = *NAIVE, "--horizon", 1, "--state", tmp_path / "state"
    first = command(
        "forecast", saved(table(times=DAYS[:30]).replace("2024-01-20", "2025-01-20")), *flags
    )
    assert first.column("ds") == ["2024-01-31"] and "2025-01-20" in first.err
    rest = command("forecast", saved(table(times=DAYS[30:])), *flags)
    assert rest.rows == [{"ds": "2024-02-10", "forecast": str(VALUES[9])}]


def test_values_that_were_held_back_are_reported(command, saved):
    y = 50 + np.random.default_rng(0).normal(size=200)
    assert (
        "Held back"
        not in command("forecast", saved(table(row=ROW, times=HOURS, values=y)), *ARIMA).err
    )
    y[[120, 171]] = 9e5
    assert (
        "Held back 2 values"
        in command("forecast", saved(table(row=ROW, times=HOURS, values=y)), *ARIMA).err
    )


def test_a_season_that_was_seen_less_than_twice(command, saved):
    year = [60, 60, 80, 100, 120, 150, 170, 160, 110, 80, 60, 50]
    result = command("forecast", saved(table(times=MONTHS[:23], values=year * 2)))
    assert result.column("forecast", float)[7] == pytest.approx(170, rel=0.1)


def test_categories_have_their_effects_and_carry_on(command, saved, tmp_path):
    rng, effects = np.random.default_rng(0), {"none": 0, "flyer": 20, "tv": 50}
    kinds = [*rng.choice([*effects], 197), "none", "tv", "flyer"]
    y = [*(100 + effects[kind] + rng.normal() for kind in kinds[:197]), "", "", ""]
    header, *rows = table("ds,y,promo", lambda t, y, i: f"{t},{y},{kinds[i]}", HOURS, y).splitlines(
        True
    )
    flags = "--model", "snarimax(1, 0, 0)", "--levels", "none", "--state", tmp_path / "state"
    assert command("forecast", saved(header + "".join(rows[:196])), *flags, "--exog", "promo").rows
    result = command("forecast", saved(header + "".join(rows[196:-1])), *flags)
    assert result.column("forecast", float) == pytest.approx([100, 150], abs=3)


def test_quantiles(command, saved, tmp_path):
    model = st.Conformal(st.SeasonalNaive(), 2)
    model.learn_many(VALUES[:40])
    flags = saved(table()), *NAIVE, "--horizon", 2, "--state", tmp_path / "state"
    for shares, names in [([0.5, 0.95], ["q_50", "q_95"]), ([0.25], ["q_25"])]:
        result = command("forecast", *flags, "--quantiles", ",".join(map(str, shares)))
        assert list(result.rows[0]) == ["ds", "forecast", *names]
        found = [[float(row[name]) for name in names] for row in result.rows]
        assert found == model.forecast_quantiles(2, shares)


def test_holidays_lower_the_forecast_and_its_quantiles(command, saved):
    days = np.arange("2023-06-01", "2024-05-25", dtype="datetime64[D]").tolist()
    closed = holidays.country_holidays("US")
    sales = [80 if day in closed else 200 for day in days]
    path = saved(table(times=days, values=np.random.default_rng(0).normal(sales, 4)))
    flags = "forecast", path, "--horizon", 4, "--quantiles", "0.1,0.9"
    told, untold = command(*flags, "--holidays", "US"), command(*flags)
    assert told.column("ds")[2] == "2024-05-27"  # Memorial Day, which the history does not hold
    for name in ["forecast", "q_10", "q_90"]:
        assert told.column(name, float) == pytest.approx([200, 200, 80, 200], abs=25)
        assert untold.column(name, float) == pytest.approx([200] * 4, abs=25)


def test_holidays_need_a_known_country_and_the_automatic_model(refusal):
    assert "is 'XX'" in refusal(table(), "--holidays", "XX")
    assert "needs an AutoForecaster" in refusal(table(), "--holidays", "US", *NAIVE)


@pytest.mark.parametrize(("flag", "sign"), [("--above", 1), ("--below", -1)])
def test_when_a_threshold_is_crossed(command, saved, tmp_path, flag, sign):
    used = sign * (20 + 0.25 * np.arange(200) + np.random.default_rng(0).normal(0, 0.3, 200))
    text = table("unique_id,ds,y", "disk,{i},{y}", HOURS, used)
    text += table("", "idle,{i},{y}", HOURS, [sign] * 200)
    disk, idle = command(
        "forecast", saved(text), flag, sign * 80, "--plot", tmp_path / "a.png"
    ).rows
    assert int(disk["earliest"]) <= int(disk["likely"]) == pytest.approx(240, abs=8)
    assert idle == {"unique_id": "idle", "earliest": "", "likely": "", "latest": ""}


def test_noise_crosses_a_threshold_when_the_model_says(command, saved, tmp_path):
    noise, state = np.random.default_rng(0).normal(50, 1, (2, 200)), tmp_path / "noise.state"
    text = table("unique_id,ds,y", "a,{i},{y}", HOURS, noise[0])
    text += table("", "b,{i},{y}", HOURS, noise[1])
    flags = "forecast", saved(text), "--horizon", 100, "--state", state, "--above"
    rows, panel = command(*flags, 51.5).rows, st.load(state)
    for row in rows:
        steps = [int(row[name]) - 199 for name in ("earliest", "likely", "latest")]
        assert steps == list(panel[row["unique_id"]].forecast_crossing(100, above=51.5))
    whole = command(*flags, 102, "--totals").rows[-1]  # which one step in 13 reaches
    assert 203 < int(whole["likely"]) < 240
