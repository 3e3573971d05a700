import datetime as dt

import pytest

from tests.cli.tables import DAYS, HOURS, VALUES, assert_holds, table


@pytest.mark.parametrize(
    ("header", "row"),
    [
        (" DS , Y ", "{t:%F},{y}"),
        ("sales,day", "{y},{t:%F}"),
        (",day,sales", "{i},{t:%F},{y}"),
        ("station,height,day,weekday,sales", "Oslo,12.5,{t:%F},{t:%A},{y}"),
        ("day,month,sensor_id,sales", "{t:%F},{t.month},7,{y}"),
        ("ds,temp,y", "{t:%F},{i},{y}"),
        ("updated,date,sales", "2025-01-01,{t:%F},{y}"),
    ],
)
def test_an_ordinary_table_needs_no_flags(read, header, row):
    series = read(table(header, row))
    assert_holds(series)
    assert series.past.keys is None and not series.past.features


def test_two_candidates_need_a_flag(read, refusal):
    text = table('day,"Sales, net",cost', "{t:%F},{y},{i}")
    assert "Choose one with --value: 'Sales, net', 'cost'" in refusal(text)
    assert_holds(read(text, "--value", "sales, NET"))
    assert_holds(read(text, "--exog", "cost"))
    assert "--time" in refusal(table("sent,paid,y", "{t:%F},{t:%F},{y}"))


def test_wrong_names_are_refused(refusal):
    assert "one of 'ds', 'y'" in refusal(table(), "--value", "z")
    assert "two roles" in refusal(table(), "--value", "y", "--exog", "y")
    assert "'#1', '#2'" in refusal(table("ds,a,a", "{t:%F},1,2"), "--value", "a")


def test_several_value_columns_make_a_series_each(read):
    past = read(table("ds,a,b", "{t:%F},{y},{i}"), "--value", "a,b").past
    assert past.keys == ["a", "b"]
    assert past.y.tolist() == VALUES[:40] + list(range(40))


def keyed(header, keys):
    rows = [f"{key},{day:%F},{i}\n" for day in DAYS for i, key in enumerate(keys)]
    return f"{header},day,sales\n" + "".join(rows)


@pytest.mark.parametrize(
    ("header", "cells", "keys"),
    [
        ("city", ["Bern", "Oslo"], ["Bern", "Oslo"]),
        ("Unique ID", ["007", "7"], ["007", "7"]),
        ("store", ["9", "10"], ["9", "10"]),
        ("city,code", ["Bern,BE", "Oslo,OS"], ["Bern", "Oslo"]),
        ("store,item", ["1,a/b", "1,c", "2,c"], ["1/a\\/b", "1/c", "2/c"]),
    ],
)
def test_keys_are_found(read, header, cells, keys):
    past = read(keyed(header, cells)).past
    assert past.keys == keys
    assert [set(series.y) for series in past.series()] == [{i} for i in range(len(keys))]


def test_spellings_of_one_key_are_one_series(read):
    text = keyed("city", ["São Paulo", "Oslo"])
    for other in ["Sa\u0303o Paulo", " São Paulo ", "São\u00a0Paulo"]:
        assert read(text.replace("São Paulo", other, 3)).past.keys == ["Oslo", "São Paulo"]


def test_doubtful_keys_are_reported(read, refusal, capsys):
    text = keyed("city", ["Bern", "Oslo"])
    assert "empty on line 3" in refusal(text.replace("Oslo", "", 1))
    read(text.replace("Oslo", "oslo", 1))
    assert "letter case" in capsys.readouterr().err


def test_keys_without_times(read):
    past = read("unique_id,y\na,1\nb,5\na,2\nb,6\n").past
    assert (past.times.tolist(), past.y.tolist()) == ([0, 1, 0, 1], [1, 2, 5, 6])


def test_the_value_is_what_future_rows_lack(read):
    series = read(table("time,temp,load", "{t:%F},{i},{y}", values=[*VALUES[:38], "", ""]))
    assert_holds(series, DAYS[:38])
    assert series.future.features["temp"].tolist() == [38, 39]


@pytest.mark.parametrize("flags", [[], ["--exog", "promo"]])
def test_each_category_is_a_feature(read, flags):
    kinds = ["none", "tv", "flyer", "TV"]
    values = [*VALUES[:36], *[""] * 4]
    text = table(
        "ds,y,promo,status",
        lambda t, y, i: f"{t},{y},{kinds[i % 4]},{'ok' if y else 'due'}",
        DAYS,
        values,
    )
    features = {name: x.tolist() for name, x in read(text, *flags).future.features.items()}
    assert features == {"promo=flyer": [0, 0, 1, 0], "promo=tv": [0, 1, 0, 1]}


def test_too_many_categories_are_refused(refusal):
    assert "40 categories" in refusal(table("ds,y,x", "{t},{y},note {i}"), "--exog", "x")


def test_the_remedy_comes_before_a_long_list_of_columns(refusal):
    names = [f"The {'very ' * 9}long name of sensor {chr(65 + i)}" for i in range(20)]
    text = table(f"ds,{','.join(names)}", "{t:%F}" + ",{y}" * 20)
    assert refusal(text).index("--value") < 100
    assert refusal(text + text.partition("\n")[2], "--value", "1").index("--repeats") < 200


def registers():
    def row(t, y, i):
        end, register = t + dt.timedelta(hours=1), "Day" if 7 <= t.hour < 22 else "Night"
        return f"{t:%F;%T};{end:%F;%T};{register};{len(register)}"

    return table("From (date);From (time);To (date);To (time);Register;y", row, HOURS[:240])


def test_a_date_that_is_named_keeps_its_time_of_day(read, command, saved, tmp_path):
    flags = "--time", "From (date)"
    assert read(registers(), *flags).past.freq == "h"
    assert read(registers(), *flags, "--key=none", "--repeats=sum").past.freq == "D"
    flags += "--model=naive", "--levels=none", "--state", tmp_path / "state"
    first, again = (command("forecast", saved(registers()), *flags).rows for _ in range(2))
    assert first == again
