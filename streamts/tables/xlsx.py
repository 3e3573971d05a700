"""What Calamine does not tell of an .xlsx file: a sheet's size before it loads, and its formats."""

from __future__ import annotations

import functools
import io
import posixpath
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from typing import IO, NamedTuple
from xml.etree import ElementTree

DAMAGE = (zipfile.BadZipFile, zlib.error, ElementTree.ParseError, KeyError, EOFError)

_BOOK = "xl/workbook.xml"
_CHUNK = 1 << 22  # bytes
_FILLED = rb'<(?:\w+:)?c %b(?:[^<>]*? )?r="([A-Z]{1,3})(\d{1,9})"[^<>]*(?<!/)>(?!</)'
_BUILT_IN = {"9": "0%", "10": "0.00%"}
_LITERAL = re.compile(r'"[^"]*"|[\\_*].')  # in a number format


class Survey(NamedTuple):
    n_cells: int  # that hold something
    height: int
    width: int
    percentages: list[tuple[int, int]]  # the rows and columns, from 0, of cells shown as such


def survey(data: bytes, names: Sequence[str]) -> dict[str, Survey] | None:
    """None if the workbook has another format."""
    if not data.startswith(b"PK"):
        return None
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if _BOOK not in archive.namelist():
            return None
        paths, styles = _paths(archive), _percent_styles(archive)
        return {name: _survey(archive.open(paths[name]), styles) for name in names}


def _elements(archive: zipfile.ZipFile, path: str, pattern: str) -> Iterator[dict[str, str]]:
    """The attributes of each, without their namespaces."""
    if path in archive.namelist():
        for element in ElementTree.parse(archive.open(path)).iterfind(pattern):
            yield {name.rpartition("}")[2]: value for name, value in element.items()}


def _paths(archive: zipfile.ZipFile) -> dict[str, str]:
    links = _elements(archive, "xl/_rels/workbook.xml.rels", "*")
    targets = {link["Id"]: posixpath.join("/xl", link["Target"])[1:] for link in links}
    return {s["name"]: targets[s["id"]] for s in _elements(archive, _BOOK, "{*}sheets/*")}


def _percent_styles(archive: zipfile.ZipFile) -> list[bytes]:
    find = functools.partial(_elements, archive, "xl/styles.xml")
    codes = _BUILT_IN | {form["numFmtId"]: form["formatCode"] for form in find("{*}numFmts/*")}
    used = (codes.get(style.get("numFmtId", ""), "") for style in find("{*}cellXfs/*"))
    return [b"%d" % i for i, code in enumerate(used) if "%" in _LITERAL.sub("", code)]


def _survey(sheet: IO[bytes], styles: list[bytes]) -> Survey:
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


def _number(column: bytes) -> int:
    return functools.reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, column, 0)


def letters(number: int) -> str:
    """
    >>> letters(26), letters(16_384)
    ('Z', 'XFD')
    """
    return letters((number - 1) // 26) + chr(ord("A") + (number - 1) % 26) if number else ""
