"""A sum that lacks some of its values is neither too low, nor raised by cells that mean nothing."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest

from tests.cli.tables import DAYS, HOURS, table

ROW = "{t},{y}"
DAILY = "--freq=D", "--repeats=sum"
TIMES = HOURS[: 16 * 24]
LOAD = [0.25 + 3 * (17 <= t.hour < 22) for t in TIMES]  # 21 a day
EVENING = range(3 * 24 + 16, 3 * 24 + 23)


def sums(read, values, *flags, times=TIMES):
    rows = [(t, y) for t, y in zip(times, values, strict=False) if y is not None]
    return read(table("ds,y", ROW, *zip(*rows, strict=True)), *flags).past.y


@pytest.mark.parametrize("cell", ["", "NA", "-999", "#DIV/0!", None])
def test_an_evening_without_readings_is_like_other_evenings(read, capsys, cell):
    values = [cell if i in EVENING else y for i, y in enumerate(LOAD)]
    assert sums(read, values, *DAILY, "--missing=-999").tolist() == [21] * 16
    assert "Estimated 7 missing values" in capsys.readouterr().err


@pytest.mark.parametrize(("cell", "flag"), [("", "--empty"), (None, "--absent")])
def test_they_may_be_zeros(read, capsys, cell, flag):
    values = [cell if i in EVENING else y for i, y in enumerate(LOAD)]
    sums(read, values, *DAILY)
    assert f"pass {flag} zero" in capsys.readouterr().err
    assert sums(read, values, *DAILY, flag, "zero")[3] == 17 * 0.25


def test_an_estimate_draws_on_no_later_step(read):
    values = ["NA" if i % 50 == 7 else y for i, y in enumerate(LOAD)]
    grown = [y * 9 if i >= 9 * 24 and y != "NA" else y for i, y in enumerate(values)]
    assert sums(read, grown, *DAILY)[:9].tolist() == sums(read, values, *DAILY)[:9].tolist()


def test_a_quarter_of_the_cells_are_errors(read):
    values = [100, 100, 100, "#DIV/0!"] * 9
    flags = "--freq=W", "--repeats=sum", "--missing=#DIV/0!"
    assert sums(read, values, *flags, times=DAYS[:35]).tolist() == [700] * 5


def test_receipts_with_only_a_date(read):
    times = [day for day in DAYS[:9] for _ in range(4)]
    assert sums(read, [5, "NA", 5, 5] * 9, "--repeats=sum", times=times).tolist() == [20] * 9


def test_a_ledger_with_many_empty_cells_is_asked_about(read, refusal):
    text = table(times=[day for day in DAYS[:9] for _ in range(4)], values=[5, "", 5, 5] * 9)
    assert "--empty zero" in refusal(text, *DAILY)
    assert read(text, *DAILY, "--empty=zero").past.y.tolist() == [15] * 9
    assert read(text, *DAILY, "--empty=missing").past.y.tolist() == [20] * 9


def test_times_that_never_have_a_value_add_nothing(read):
    assert sums(read, [2 if 7 <= t.hour < 22 else "" for t in TIMES], *DAILY).tolist() == [30] * 16
    note = TIMES[30] + dt.timedelta(minutes=20)
    assert sums(read, ["", *LOAD], *DAILY, times=[note, *TIMES]).tolist() == [21] * 16


def test_an_outage_of_days_stays_missing_and_its_edges_are_whole(read):
    values = [None if 60 <= i < 130 else y for i, y in enumerate(LOAD)]
    assert sums(read, values, *DAILY, "--absent=missing").tolist() == [21] * 14


def test_hours_with_no_sale_stay_zeros(read):
    sales = np.random.default_rng(0).poisson(4, len(TIMES))
    found = sums(read, [y or None for y in sales], *DAILY)
    assert found.tolist() == sales.reshape(-1, 24).sum(axis=1).tolist()


def test_empty_cells_after_the_last_value_are_steps_ahead(read):
    series = read(table(values=[3, "", 4, "", ""]), "--empty=zero")
    assert series.past.y.tolist() == [3, 0, 4] and len(series.future.y) == 2


@pytest.mark.parametrize("n_days", [2, 3, 10])
def test_a_shop_gets_nothing_for_its_nights_or_its_lunch(read, n_days):
    times = [DAYS[0] + dt.timedelta(minutes=5 * i) for i in range(288 * n_days)]
    sales = [50 if 9 <= t.hour < 18 and t.hour != 13 else None for t in times]
    assert sums(read, sales, *DAILY, times=times).tolist() == [50 * 96] * n_days


def test_a_fifth_of_the_readings_are_absent(read, capsys):
    def skipping(values):
        return [None if i % 5 == 2 else y for i, y in enumerate(values)]

    assert set(sums(read, skipping([50] * len(TIMES)), *DAILY)[1:]) == {1200}
    sums(read, skipping(LOAD), *DAILY)
    assert "pass --absent missing" in capsys.readouterr().err
    assert set(sums(read, skipping(LOAD), *DAILY, "--absent=missing")[1:]) == {21}


@pytest.mark.parametrize("cell", ["", None])
def test_the_hour_that_the_clocks_skip_is_not_missing(read, cell):
    times = pd.date_range("2025-03-25", "2025-03-31 23:00", freq="h")
    values = [cell if (t.day, t.hour) == (30, 2) else 2 for t in times]
    found = sums(read, values, *DAILY, "--tz=Europe/Berlin", times=times)
    assert found.tolist() == [48] * 5 + [46, 48]


def test_a_slow_item_beside_busy_ones_is_no_meter(read):
    text = table("unique_id,ds,y", "slow,{t},9.5", [t for t in TIMES if t.hour in (0, 9, 23)])
    text += "".join(table("", key + ",{t},{y}", TIMES, LOAD) for key in "abcdefghijklmnopqrst")
    past = read(text, *DAILY).past
    assert past.y[past.codes == past.keys.index("slow")].tolist() == [28.5] * 16


@pytest.mark.parametrize(
    ("is_open", "flags"),
    [
        (lambda t: t.hour >= 5 and (t.day, t.hour // 6) != (10, 2), []),  # shut for one afternoon
        (lambda t: (t.weekday(), t.hour // 6) != (6, 2), []),
        (lambda t: 9 <= t.hour < (13 if t.weekday() == 5 else 18), ["--absent=missing"]),
    ],
)
def test_a_shop_sells_nothing_while_it_is_closed(read, is_open, flags):
    found = sums(read, [50 if is_open(t) else None for t in TIMES], *DAILY, *flags)
    assert found.tolist() == [50 * sum(map(is_open, day)) for day in np.reshape(TIMES, (-1, 24))]
