"""`forecast --state` ends as one run over all the rows would, and `inspect` shows what it holds."""

import datetime as dt

import numpy as np
import pytest

import streamts as st
from tests.cli.tables import DAYS, HOURS, VALUES, table
from tests.tables.test_roles import registers

NAIVE = "--model", "naive", "--levels", "none", "--horizon", 1
ARIMA = "--model", "SNARIMAX(2, 1, 1)", "--levels", "none"
WEEKS = [dt.datetime(2023, 1, 6) + dt.timedelta(weeks=i) for i in range(91)]


@pytest.fixture
def state(tmp_path):
    return "--state", tmp_path / "state"


@pytest.mark.parametrize("start", [0, 38])
def test_a_value_that_came_at_sixty_percent_is_corrected(command, saved, state, start):
    short = [*VALUES[:38], 0.6 * VALUES[38]]
    assert command("forecast", saved(table(times=DAYS[:39], values=short)), *ARIMA, *state).rows
    result = command("forecast", saved(table(times=DAYS[start:], values=VALUES[start:])), *state)
    assert result.rows == command("forecast", saved(table()), *ARIMA).rows
    assert "Learned 1 new row; changed 1 stored value" in result.err


def receipts(per_day, first=0):
    days = [day for day, n in zip(DAYS[first:], per_day, strict=False) for _ in range(n)]
    return table(times=days, values=[1] * len(days))


def test_a_day_of_receipts_is_completed_by_the_whole_file(command, saved, state):
    flags = *NAIVE, "--freq", "D", "--repeats", "sum", *state
    assert command("forecast", saved(receipts([90, 95, 10])), *flags).column("forecast") == ["10.0"]
    before = state[1].read_bytes()
    assert "add to it or replace" in command("forecast", saved(receipts([90], 2)), *flags).error
    assert state[1].read_bytes() == before
    whole = command("forecast", saved(receipts([90, 95, 100])), *flags)
    assert whole.column("forecast") == ["100.0"]
    stragglers = command("forecast", saved(receipts([2, 0, 0, 80])), *flags)
    assert "Left out the rows for '2024-01-01'" in stragglers.err
    assert st.load(state[1]).relearn(st.SeasonalNaive(4))[0].forecast(4) == [90, 95, 100, 80]


@pytest.mark.parametrize("period", [[], ["--period", "1"]])
def test_a_season_is_taken_up_once_there_is_history_enough(command, saved, state, period):
    ys = (100 + 30 * np.sin(np.arange(91) * 2 * np.pi / 52)).round(1)
    flags = "--model", "seasonal-naive", "--levels", "none", "--horizon", 4, *period
    for span in slice(39), slice(39, 45), slice(45, 91):
        result = command(
            "forecast", saved(table(times=WEEKS[span], values=ys[span])), *flags, *state
        )
    assert result.rows == command("forecast", saved(table(times=WEEKS, values=ys)), *flags).rows
    assert ("season of 52 steps" in result.err) == (not period)


@pytest.mark.parametrize("resumed", [False, True])
def test_empty_cells_at_the_end_are_not_zeros(command, saved, state, resumed):
    def sales(days):
        text = table("unique_id,ds,y", "a,{t:%F},5", DAYS[days])
        return text + table("", "b,{t:%F},{y}", DAYS[days], ([100] * 33 + [""] * 7)[days])

    flags = *NAIVE, "--absent", "zero", *state
    if resumed:
        assert command("forecast", saved(sales(slice(33))), *flags).rows
    result = command("forecast", saved(sales(slice(33 * resumed, 40))), *flags)
    assert result.column("forecast", float) == [5, 100]


@pytest.mark.parametrize(
    "text",
    [
        table(),
        table(row="{i},{y}"),
        table(row="{t}Z,{y}", times=HOURS[:40]),
        table("unique_id,ds,y", "a,{t:%F},{y}") + table("", "b,{t:%F},{y}", DAYS[:30]),
    ],
    ids=["days", "numbers", "utc", "keys"],
)
def test_a_header_alone_gives_the_forecasts_of_the_state(command, saved, state, text):
    header = text.splitlines(keepends=True)[0]
    assert "no rows" in command("forecast", saved(header), *NAIVE, *state).error
    first = command("forecast", saved(text), *NAIVE, *state)
    assert command("forecast", saved(header), *state).rows == first.rows


@pytest.mark.parametrize("more", ["", "a,2024-02-10,7\n"])
def test_a_key_with_only_future_rows_is_named(command, saved, state, more):
    assert command("forecast", saved(table("unique_id,ds,y", "a,{t:%F},{y}")), *NAIVE, *state).rows
    text = f"unique_id,ds,y\n{more}a,2024-02-11,\nnew,2024-02-11,\n"
    assert "no values: 'new'." in command("forecast", saved(text), *state).err


def test_inspect(command, saved, state):
    text = table("shop,day,sales", "=a,{t:%F},{i}") + table("", "b,{t:%F},3", DAYS[:30])
    assert command("forecast", saved(text), *NAIVE, *state).rows
    shown = " ".join(command("inspect", state[1]).out.split())
    assert "model SeasonalNaive() freq D horizon 1 key shop time day target sales" in shown
    assert [[*row.values()] for row in command("inspect", state[1], "--format", "csv").rows] == [
        ["'=a", "2024-02-09", "40", "1.0"],
        ["b", "2024-01-30", "30", "0.0"],
    ]
    st.save(st.SeasonalNaive(7), state[1])
    assert "SeasonalNaive(m=7)" in command("inspect", state[1]).err


@pytest.mark.parametrize("resumed", [False, True])
@pytest.mark.parametrize(("rule", "usual"), [("sum", 48), ("count", 24)])
def test_a_day_of_only_empty_cells_is_not_zero(command, saved, state, resumed, rule, usual):
    def sales(hours):
        times = [dt.datetime(2024, 1, 1) + dt.timedelta(hours=i) for i in range(96)][hours]
        text = table("unique_id,ds,y", "a,{t:%F %T},1", times, [1] * len(times))
        return text + table("", "b,{t:%F %T},{y}", times, ([2] * 72 + [""] * 24)[hours])

    flags = *NAIVE, "--freq", "D", "--repeats", rule, *state
    if resumed:
        assert command("forecast", saved(sales(slice(72))), *flags).rows
    result = command("forecast", saved(sales(slice(72 * resumed, 96))), *flags)
    assert result.column("forecast", float) == [24, usual]


def test_a_marker_is_still_missing_on_a_later_night(command, saved, state):
    first = table(times=DAYS[:4], values=[5, -999, 6, 7])
    assert command("forecast", saved(first), *NAIVE, "--missing=-999", *state).rows
    later = table(times=DAYS[4:], values=[8, -999])
    assert command("forecast", saved(later), *state).column("forecast", float) == [8]


def test_new_rows_with_no_time_do_not_replace_the_first(command, saved, state):
    assert command("forecast", saved("y\n5\n6\n7\n8\n"), *NAIVE, *state).rows
    assert "all of the rows" in command("forecast", saved("y\n9\n3\n"), *state).error
    whole = command("forecast", saved("y\n5\n6\n7\n4\n9\n3\n"), *state)
    assert whole.column("forecast", float) == [3]


def test_a_day_register_has_no_forecast_by_night_after_a_file_of_one_day(command, saved, state):
    header, *rows = registers().splitlines(keepends=True)
    flags = "--time=0+1", "--key=Register", "--model=naive", "--levels=none", "--horizon=24"
    assert command("forecast", saved("".join([header, *rows[:-24]])), *flags, *state).rows
    resumed = command("forecast", saved("".join([header, *rows[-24:]])), *state)
    assert resumed.rows == command("forecast", saved(registers()), *flags).rows


def test_absent_zero_stops_the_estimates_on_a_later_night(command, saved, state):
    def night(hours, *flags):
        text = table(row="{t},{y}", times=hours, values=[2] * len(hours))
        return command("forecast", saved(text), *flags, *state)

    assert night(HOURS[:72], *NAIVE, "--freq=D", "--repeats=sum").rows
    assert night(HOURS[72:80] + HOURS[81:96]).column("forecast", float) == [48]
    assert night(HOURS[96:100] + HOURS[101:120], "--absent=zero").column("forecast", float) == [46]


def test_a_whole_table_with_no_time_needs_no_stored_value_to_match(command, saved, state):
    panel = st.Panel(st.time_series.SeasonalNaive(), freq=1, horizon=1, history=1)
    panel.learn_many({"unique_id": [0] * 3, "ds": [0, 1, 2], "y": [5.0, 6.0, 7.0]})
    st.save(panel, state[1])
    assert "all of the rows" in command("forecast", saved("y\n9\n3\n"), *state).error
    assert command("forecast", saved("y\n5\n6\nNA\n9\n"), *state).column("forecast", float) == [9]
