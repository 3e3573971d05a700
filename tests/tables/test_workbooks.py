import datetime as dt
import io
import struct
import zipfile

import openpyxl
import pandas as pd
import pytest
import xlwt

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


def xls(cells):
    """`cells` has a row, a column, a value and a number format for each."""
    book = xlwt.Workbook()
    sheet = book.add_sheet("Data")
    for i, j, value, form in cells:
        sheet.write(i, j, value, xlwt.easyxf(num_format_str=form))
    return saved_as(book)


def zipped(parts):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, part in parts.items():
            archive.writestr(name, part)
    return data.getvalue()


def ods(cells, spans=()):
    def skip(what, n):
        return f'<table:table-{what[0]} table:number-{what[1]}-repeated="{n}"/>' * (n > 0)

    rows, last = "", -1
    for i in sorted({cell[0] for cell in cells}):
        rows, left = rows + skip(("row", "rows"), i - last - 1) + "<table:table-row>", -1
        for _, j, value, form in sorted(cell for cell in cells if cell[0] == i):
            kind = "string" if type(value) is str else "percentage" if "%" in form else "float"
            rows += skip(("cell", "columns"), j - left - 1) + (
                f'<table:table-cell office:value-type="{kind}" '
                f'office:{"string-" * (kind == "string")}value="{value}" '
                f'table:number-rows-spanned="{dict(spans).get((i, j), 1)}"></table:table-cell>'
            )
            left = j
        rows, last = rows + "</table:table-row>", i
    urn = "urn:oasis:names:tc:opendocument:xmlns"
    content = (
        f'<office:document-content xmlns:office="{urn}:office:1.0" xmlns:table="{urn}:table:1.0">'
        f'<table:table table:name="Data">{rows}</table:table></office:document-content>'
    )
    kind = "application/vnd.oasis.opendocument.spreadsheet"
    return zipped({"mimetype": kind, "META-INF/manifest.xml": "<a/>", "content.xml": content})


def xlsb(cells):
    def record(kind, body=b""):
        return (
            bytes([kind] if kind < 128 else [kind & 127 | 128, kind >> 7])
            + bytes([len(body)])
            + body
        )

    def text(string):
        return struct.pack("<I", len(string)) + string.encode("utf-16-le")

    sheet = record(148, bytes(16)) + record(145)
    for i, j, value, form in sorted(cells):
        sheet += record(0, struct.pack("<I13x", i))
        place = struct.pack("<II", j, "%" in form)
        is_text = type(value) is str
        sheet += record(5 + is_text, place + (text(value) if is_text else struct.pack("<d", value)))
    sheet += record(146) + record(130)
    styles = record(615, struct.pack("<I", 1)) + record(44, struct.pack("<H", 164) + text("0.0%"))
    styles += record(617, struct.pack("<I", 2))
    styles += b"".join(record(47, struct.pack("<2xH12x", form)) for form in (0, 164))
    book = record(156, bytes(8) + text("r1") + text("Data")) + record(144) + record(132)
    link = '<Relationships><Relationship Id="r1" Target="worksheets/s.bin"/></Relationships>'
    parts = {"workbook.bin": book, "styles.bin": styles, "worksheets/s.bin": sheet}
    return zipped({f"xl/{k}": v for k, v in (parts | {"_rels/workbook.bin.rels": link}).items()})


def cells_of(rows):
    return [
        (i, j, value, "0.0%" if type(value) is float else "General")
        for i, row in enumerate(rows)
        for j, value in enumerate(row)
        if value is not None
    ]


@pytest.mark.parametrize("write", [xls, ods, xlsb])
def test_other_formats_have_percentages_and_stray_cells_too(read, refusal, write):
    cells = cells_of([["date", "share"], *([f"{day:%F}", 0.15] for day in DAYS)])
    assert_holds(read(write(cells)), DAYS, [15] * 40)
    assert "row 60001 and column IV" in refusal(write([*cells, (60_000, 255, "x", "General")]))
    assert "Cannot read it as a workbook" in refusal(write(cells)[:700])


def test_a_merged_key_in_ods(read):
    rows = [[key if day == DAYS[0] else None, f"{day:%F}", 5] for key in "ab" for day in DAYS[:9]]
    past = read(ods(cells_of([["store", "date", "sales"], *rows]), {(1, 0): 9, (10, 0): 9})).past
    assert past.keys == ["a", "b"] and past.lengths().tolist() == [9, 9]
