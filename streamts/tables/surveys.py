"""What Calamine does not tell of a workbook: a sheet's size before it loads, and its formats."""

from __future__ import annotations

import functools
import io
import itertools
import posixpath
import re
import struct
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, NamedTuple
from xml.etree import ElementTree

DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, ElementTree.ParseError, struct.error),
    *(LookupError, EOFError, OSError, ValueError),
)

_BOOK, _BINARY_BOOK = "xl/workbook.xml", "xl/workbook.bin"
_ROOM = 5_000_000  # cells that a sheet may span however few are filled
_SPARSEST = 50  # and beyond that, for each one that is
_CHUNK = 1 << 22  # bytes
_FILLED = rb'<(?:\w+:)?c %b(?:[^<>]*? )?r="([A-Z]{1,3})(\d{1,9})"[^<>]*(?<!/)>(?!</)'
_TABLE, _OFFICE = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}" for name in ("table", "office")
)
# Kinds of record in .xlsb
_ROW, _FORMAT, _STYLE, _LAST_ROW, _SHEET, _CELL_STYLES = 0, 44, 47, 146, 156, 617
_VALUES = range(2, 12)
_BUILT_IN = {"9": "0%", "10": "0.00%"}
_LITERAL = re.compile(r'"[^"]*"|[\\_*].')  # in a number format


class Survey(NamedTuple):
    n_cells: int  # that hold something
    height: int
    width: int
    percentages: list[tuple[int, int]]  # the rows and columns, from 0, of cells shown as such
    merged: Sequence[tuple[tuple[int, int], tuple[int, int]]] = ()  # if Calamine cannot tell


def before_opening(data: bytes) -> dict[str, Survey]:
    """The sheets of .xls and .ods, all of which Calamine loads at once. Empty for the others."""
    if not data.startswith(b"PK"):
        return dict(_xls(data))
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        is_ods = "content.xml" in archive.namelist()
        return dict(_ods(archive.open("content.xml"))) if is_ods else {}


def before_loading(data: bytes, names: Sequence[str]) -> dict[str, Survey]:
    """Some sheets of .xlsx or .xlsb."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if _BINARY_BOOK in archive.namelist():
            return _xlsb(archive, names)
        targets, styles = _targets(archive, _BOOK), _percent_styles(archive)
        paths = {s["name"]: targets[s["id"]] for s in _elements(archive, _BOOK, "{*}sheets/*")}
        return {name: _xlsx(archive.open(paths[name]), styles) for name in names}


def _is_percent(code: str) -> bool:
    return "%" in _LITERAL.sub("", code)


def _of_cells(cells: Iterable[tuple[int, int, bool]]) -> Survey:
    """From the row and the column of each filled cell, and whether it is a percentage."""
    n_cells, height, width, percentages = 0, 0, 0, []
    for i, j, is_percent in cells:
        n_cells, height, width = n_cells + 1, max(height, i + 1), max(width, j + 1)
        percentages += [(i, j)] * is_percent
    return Survey(n_cells, height, width, percentages)


def _elements(archive: zipfile.ZipFile, path: str, pattern: str) -> Iterator[dict[str, str]]:
    """The attributes of each, without their namespaces."""
    if path in archive.namelist():
        for element in ElementTree.parse(archive.open(path)).iterfind(pattern):
            yield {name.rpartition("}")[2]: value for name, value in element.items()}


def _targets(archive: zipfile.ZipFile, book: str) -> dict[str, str]:
    links = _elements(archive, f"xl/_rels/{posixpath.basename(book)}.rels", "*")
    return {link["Id"]: posixpath.join("/xl", link["Target"])[1:] for link in links}


def _percent_styles(archive: zipfile.ZipFile) -> list[bytes]:
    find = functools.partial(_elements, archive, "xl/styles.xml")
    codes = _BUILT_IN | {form["numFmtId"]: form["formatCode"] for form in find("{*}numFmts/*")}
    used = (codes.get(style.get("numFmtId", ""), "") for style in find("{*}cellXfs/*"))
    return [b"%d" % i for i, code in enumerate(used) if _is_percent(code)]


def _xlsx(sheet: IO[bytes], styles: list[bytes]) -> Survey:
    """A pattern finds the cells in a tenth of the time that parsing their XML takes."""
    filled = re.compile(_FILLED % b"")
    percent = re.compile(_FILLED % (rb'(?=[^<>]*\bs="(?:%b)")' % b"|".join(styles)))
    n_cells, height, width, percentages, rest = 0, 0, 0, [], b""
    while chunk := sheet.read(_CHUNK):
        text, _, rest = (rest[-_CHUNK:] + chunk).rpartition(b"row>")
        n_cells += text.count(b"v>") // 2 + text.count(b"is>") // 2  # a cell need not say where
        if cells := filled.findall(text):
            columns, rows = map(set, zip(*cells, strict=True))
            height, width = max(height, *map(int, rows)), max(width, *map(_number, columns))
        if styles:
            percentages += [(int(i) - 1, _number(j) - 1) for j, i in percent.findall(text)]
    return Survey(n_cells, height, width, percentages)


def _xlsb(archive: zipfile.ZipFile, names: Sequence[str]) -> dict[str, Survey]:
    def records(path: str) -> Iterator[tuple[int, bytes]]:
        part = io.BytesIO(archive.read(path) if path in archive.namelist() else b"")
        while (kind := _varying(part)) >= 0:
            yield kind, part.read(_varying(part))

    def cells(path: str) -> Iterator[tuple[int, int, bool]]:
        row = 0
        for kind, body in records(path):
            if kind == _LAST_ROW:
                return
            if kind == _ROW:
                (row,) = struct.unpack_from("<I", body)
            elif kind in _VALUES:
                column, style = struct.unpack_from("<IH", body)
                yield row, column, style < len(styles) and styles[style]

    codes, paths, targets = dict(_BUILT_IN), {}, _targets(archive, _BINARY_BOOK)
    styles: list[bool] = []
    for kind, body in records("xl/styles.bin"):
        if kind == _FORMAT:
            codes[str(*struct.unpack_from("<H", body))] = _text(body[2:])
        elif kind == _CELL_STYLES:  # those before it were named styles
            styles.clear()
        elif kind == _STYLE:
            styles.append(_is_percent(codes.get(str(*struct.unpack_from("<2xH", body)), "")))
    for kind, body in records(_BINARY_BOOK):
        if kind == _SHEET:
            link = _text(body[8:])
            paths[_text(body[12 + 2 * len(link) :])] = targets.get(link, "")
    return {name: _of_cells(cells(paths[name])) for name in names}


def _varying(part: IO[bytes]) -> int:
    """A number of seven bits a byte, or -1 at the end."""
    number = 0
    for shift in range(0, 28, 7):
        if not (byte := part.read(1)):
            return -1
        number |= (byte[0] & 127) << shift
        if byte[0] < 128:
            break
    return number


def _text(body: bytes) -> str:
    return body[4 : 4 + 2 * struct.unpack_from("<I", body)[0]].decode("utf-16-le")


def _xls(data: bytes) -> Iterator[tuple[str, Survey]]:
    import xlrd

    options = {"formatting_info": True, "ragged_rows": True, "ignore_workbook_corruption": True}
    try:
        book = xlrd.open_workbook(file_contents=data, logfile=io.StringIO(), **options)
    except Exception as error:  # damage raises errors of many kinds
        raise ValueError(error) from None
    styles = [_is_percent(book.format_map[s.format_key].format_str or "") for s in book.xf_list]
    for sheet in book.sheets():
        cells = (
            (i, j, styles[sheet.cell_xf_index(i, j)])
            for i in range(sheet.nrows)
            for j, kind in enumerate(sheet.row_types(i))
            if kind not in (xlrd.XL_CELL_EMPTY, xlrd.XL_CELL_BLANK)
        )
        yield sheet.name, _of_cells(cells)


def _ods(content: IO[bytes]) -> Iterator[tuple[str, Survey]]:
    """A row or a cell may stand for many like it, and counts as one."""
    i, cells, merged = 0, [], []
    for _, element in ElementTree.iterparse(content):
        if element.tag == _TABLE + "table-row":
            j, n_rows = 0, _times(element, "rows-repeated")
            for cell in element:
                n_columns = _times(cell, "columns-repeated")
                if kind := cell.get(_OFFICE + "value-type"):
                    cells.append((i, j, n_rows, n_columns, kind == "percentage"))
                    if (n_merged := _times(cell, "rows-spanned")) > 1:
                        merged.append(((i, j), (i + n_merged - 1, j)))
                j += n_columns
            i += n_rows
            element.clear()
        elif element.tag == _TABLE + "table":
            found = _of_cells((r + m - 1, c + n - 1, False) for r, c, m, n, _ in cells)
            if not is_too_sparse(found):
                blocks = ((range(r, r + m), range(c, c + n)) for r, c, m, n, p in cells if p)
                found.percentages.extend(x for b in blocks for x in itertools.product(*b))
            yield element.get(_TABLE + "name", ""), found._replace(merged=merged)
            i, cells, merged = 0, [], []


def _times(element: ElementTree.Element, what: str) -> int:
    return int(element.get(f"{_TABLE}number-{what}", 1))


def is_too_sparse(survey: Survey) -> bool:
    """Calamine gives memory to every cell up to the furthest."""
    return survey.height * survey.width > max(_ROOM, _SPARSEST * survey.n_cells)


def _number(column: bytes) -> int:
    return functools.reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, column, 0)


def letters(number: int) -> str:
    """
    >>> letters(26), letters(16_384)
    ('Z', 'XFD')
    """
    return letters((number - 1) // 26) + chr(ord("A") + (number - 1) % 26) if number else ""
