import datetime as dt
import io

import openpyxl
import pandas as pd
import pytest

from tests.cli.tables import DAYS, HOURS, MONTHS, VALUES, assert_holds


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows or [["date", "sales"], *zip(DAYS, VALUES, strict=False)]:
        book.active.append(row)
    return book


def saved_as(book):
    book.save(data := io.BytesIO())
    return data.getvalue()


@pytest.mark.parametrize("times", [DAYS, HOURS[:50], MONTHS], ids=len)
def test_a_workbook(read, refusal, capsys, times):
    data = io.BytesIO()
    with pd.ExcelWriter(data) as book:
        pd.DataFrame({"y": [1, 2, 3]}).to_excel(book, sheet_name="Cover", index=False)
        frame = pd.DataFrame({"when": times, "store": 7, "sales": VALUES[: len(times)]})
        frame.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
    assert_holds(read(data.getvalue()), times)
    assert "'Cover', pass --sheet" in capsys.readouterr().err
    assert read(data.getvalue(), "--sheet", "Cover").past.y.tolist() == [1, 2, 3]
    assert "'Cover', 'Data'" in refusal(data.getvalue(), "--sheet", "x")
    assert "workbook" in refusal(data.getvalue()[:-99])


def test_an_error_in_a_cell_is_named(refusal):
    book = workbook()
    for row in range(5, 40, 4):
        book.active.cell(row, 2, "#DIV/0!")
    assert "'#DIV/0!' on line 5" in refusal(saved_as(book), "--freq=W", "--repeats=sum")


def test_the_sheet_is_the_visible_one_with_most_in_it(read):
    book = workbook()
    hidden, notes = book.create_sheet("Lookup", 0), book.create_sheet("Notes", 0)
    hidden.sheet_state = "hidden"
    for day in DAYS:
        hidden.append([day, 1, 2, 3])
    notes["A1"], notes["XFD90000"] = "Draft", "Checked"
    book.create_sheet("Empty")
    assert_holds(read(saved_as(book)))


@pytest.mark.parametrize("keys", [["north", "south"], [7, 12]])
def test_a_merged_key_stands_for_its_rows(read, keys):
    book = workbook(["store", "date", "sales"], *([k, day, 5] for k in keys for day in DAYS[:9]))
    for cells in ["A2:A10", "A11:A19", "C2:C3"]:
        book.active.merge_cells(cells)
    past = read(saved_as(book)).past
    assert past.keys == [*map(str, keys)]
    assert [pd.Series(series.y).sum() for series in past.series()] == [40, 45]


def test_hours_and_percentages_are_read_as_they_are_shown(read):
    rows = [[day, dt.timedelta(hours=h), 0.07] for day in DAYS[:3] for h in range(1, 25)]
    book = workbook(["date", "time", "share"], *rows)
    for i, (_, time, share) in enumerate(book.active.iter_rows(min_row=2)):
        time.number_format, share.number_format = "[h]:mm", ["0%", "0.0%", '0.00"%"'][i % 3]
    assert_holds(read(saved_as(book)), HOURS[1:73], [7, 7, 0.07] * 24)


@pytest.mark.parametrize(
    ("cell", "place"), [("XFD5000", "5000 and column XFD"), ("Z1048576", "1048576 and column Z")]
)
def test_a_far_stray_cell_is_refused_before_the_sheet_is_loaded(read, refusal, cell, place):
    book = workbook()
    book.active[cell].number_format = "0.0"
    assert_holds(read(saved_as(book)))
    book.active[cell] = "x"
    assert place in refusal(saved_as(book))
