import pytest

from tests.cli.tables import DAYS, VALUES, assert_holds, table

CLEAN = table("date,sales")
HEADER, *ROWS = CLEAN.splitlines(keepends=True)
TOP, BOTTOM = "".join(ROWS[:20]), "".join(ROWS[20:])


@pytest.mark.parametrize(
    ("text", "reported"),
    [
        ("Monthly report\n\n" + CLEAN, "1 line above"),
        ("# made by us, for you\n" * 70 + CLEAN, "70 lines above"),
        ("Station,12\nExported,2024-03-01\n\n" + CLEAN, "2 lines above"),
        ("2024-03-01\n" + CLEAN, "1 line above"),
        ("lat,lon,height\n52.5,13.4,38\n\n" + CLEAN, "2 lines above"),
        ("Details,Values\n" + CLEAN, "Details"),
        (HEADER + "UTC,EUR\n" + TOP + BOTTOM, "UTC EUR"),
        ("# " + CLEAN, ""),
        (CLEAN + "Total,12345\n", "Total 12345"),
        (CLEAN + "\nSource: us\n" * 30, "30 lines below"),
        (CLEAN + ",\n" * 2_000, ""),
        (HEADER + TOP + "\n  \n,\n" + BOTTOM, "2 lines inside"),
        (HEADER + TOP + "# moved the sensor\n" + BOTTOM, "1 line inside"),
        (HEADER + TOP + HEADER + BOTTOM, "1 line inside"),
        (HEADER + ROWS[0] + HEADER + "".join(ROWS[1:]), "1 line inside"),
        (HEADER + "".join(reversed(ROWS)), ""),
        (CLEAN.replace("\n", ",,\n"), ""),
    ],
    ids=lambda text: text[:30],
)
def test_lines_around_the_table_are_skipped_and_reported(read, capsys, text, reported):
    series = read(text)
    assert_holds(series)
    assert series.past.name == "sales"
    assert reported in capsys.readouterr().err


def test_a_table_with_no_header_keeps_its_first_row(read):
    assert_holds(read(table("")))
    assert_holds(read("A title\n" + table("")))
    assert read(table("", "{y}")).past.y.tolist() == VALUES[:40]


def test_a_header_of_numbers(read):
    assert_holds(read(table("date,0,1", "{t:%Y-%m-%d},{i},{y}"), "--value", "1"))
    assert_holds(read(table(",0")))


def test_a_header_over_three_lines(read):
    text = table("Price,Close,Volume\nTicker,ACME,ACME\nDate,,", "{t:%Y-%m-%d},{y},{i}")
    assert_holds(read(text, "--value", "close"))


@pytest.mark.parametrize(("time", "flags"), [("TIMESTAMP", []), ("Taken", ["--value", "air"])])
def test_names_above_lines_of_units(read, time, flags):
    header = f"TOA5,Shed,CR1000,1,Table1\n{time},{'RECORD' if not flags else 'n'},Air"
    series = read(table(f"{header}\nTS,RN,Deg C\n,,Avg", "{t},{i},{y}"), *flags)
    assert_holds(series)
    assert series.past.name == "Air"


def test_a_header_that_numbers_its_rows(read):
    series = read(table('Plot Title: shed\n"#",Date Time,Temp,End Of File', "{i},{t},{y},"))
    assert_holds(series)
    assert series.past.name == "Temp"


def test_a_short_header_is_reported(read, refusal, capsys):
    text = table("ds,y", "{t:%Y-%m-%d},{y},{i}")
    assert "--value" in refusal(text)
    assert_holds(read(text, "--value", "y"))
    assert "2 names, but the rows have 3 cells" in capsys.readouterr().err


def test_a_remark_under_no_name_does_no_harm(read):
    assert_holds(read(CLEAN.replace("937.75", "937.75,a holiday")))


def test_rows_with_no_value_and_no_time_are_kept(read):
    series = read(table("y,x", "{y},{i}", values=["", "NaN", 1, 2, 3, 4, "", ""]))
    assert (len(series.past.y), series.future.features["x"].tolist()) == (6, [6, 7])


def test_a_key_may_look_like_a_comment(read):
    assert read(table("unique_id,ds,y", "#1,{t:%Y-%m-%d},{y}")).past.keys == ["#1"]
    assert_holds(read(table("unique_id,ds,y", "#1,{t:%Y-%m-%d},{y}")))


def test_a_value_split_by_the_separator_is_refused(refusal):
    assert "line 5" in refusal(CLEAN.replace("-1012.75", "-1,012.75"))
    assert "comma" in refusal(table("ds,y", "{t:%Y-%m-%d},{y:,}", values=[1, 2, 3] + [5000] * 30))


@pytest.mark.parametrize(
    ("i", "typo"),
    [(0, ""), (17, ""), *((i, typo) for i in (0, 17, 39) for typo in ("2024-13-45", "20x4-01-01"))],
)
def test_a_row_with_a_bad_time_is_never_dropped(refusal, i, typo):
    error = refusal("Title\n\n" + CLEAN.replace(f"{DAYS[i]:%Y-%m-%d}", typo))
    assert f"{typo!r} on line {i + 4}" in error
