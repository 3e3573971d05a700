"""Parses a column of numbers, however they are spelled."""

from __future__ import annotations

import collections
import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from streamts.tables import units, vocabulary
from streamts.tables.cells import literal
from streamts.tables.messages import TableError, count, quote, warn
from streamts.tables.sheet import Column, Kind, Sheet

Floats = NDArray[np.float64]

_MOST_UNREADABLE = 0.05  # the share of cells that may be taken as missing, with a warning
_LARGEST = 1e100  # as for the models
_SPACES = "[ '\u2019\u00a0\u202f\u2009]"
_TYPED = "--0123456789.,+"
_TYPESET = "\u2212" + "".join(chr(ord(c) + 0xFEE0) for c in _TYPED[1:])  # minus, and full width
_EITHER = re.compile(r"\D*[1-9]\d{0,2}[.,]\d{3}\D*")  # 1.234: a fraction, or a thousand and more
_ENDING = rf"(\d)\pZ?({vocabulary.NAMED_UNIT})$"
_LIKE_MARKER = re.compile(r"-9[9.]*9\d?|99[9.]*9|-[1-9]00+|-?3276[78]|65535")


def _spelling(point: str) -> str:
    """The pattern of an unsigned number whose decimal mark is `point`."""
    group = f"(?:[{'.' if point == ',' else ','}]|{_SPACES})"
    whole = rf"(?:[1-9]\d{{0,2}}(?:{group}\d{{2,3}})*{group}\d{{3}}|\d+)"
    return rf"(?:{whole}(?:[{point}]\d*)?|[{point}]\d+)(?:[eE][-+]?\d+)?"


def usual_unit(column: Column) -> str:
    """That of most cells, which is empty if they have none."""
    found = collections.Counter(
        re.sub(r".*\d\s?", "", cell) if vocabulary.LIKE_QUANTITY.fullmatch(cell) else ""
        for cell in column.sample
        if cell.lower() not in vocabulary.MISSING
    )
    return max(found, key=found.__getitem__, default="")


def read_numbers(
    sheet: Sheet,
    column: Column,
    markers: Sequence[str] | None,
    decimal: str | None,
    unit: str = "",
) -> Floats:
    """The column's values in `unit`, with NaN for missing ones.

    `markers` is None unless the user chose.
    """
    is_text = column.type == "VARCHAR"
    point = decimal or (_decimal_mark(sheet, column) if is_text else ".")
    plain = f"try_cast({column.raw} AS DOUBLE)"
    if is_text:
        misread = "_" if point == "." else "_."  # DuckDB takes 1_0 for 10, and 1.000 for 1
        cell = column.raw if point == "." else f"replace({column.raw}, ',', '.')"
        usable = " AND ".join(f"NOT contains({column.raw}, '{mark}')" for mark in misread)
        plain = f"CASE WHEN {usable} THEN try_cast({cell} AS DOUBLE) END"
    rows, values, is_null = sheet.select(
        "row", f"coalesce({plain}, 'nan')", f"{column.raw} IS NULL"
    )
    values[~(np.abs(values) <= _LARGEST)] = np.nan
    values *= units.factor("", unit) or 1.0  # 950, beside 1.2 K
    if (np.isnan(values) & ~is_null).any():
        _read_the_rest(sheet, column, plain, point, markers or (), unit, rows, values)
    if markers is None:
        _check_markers(column, values)
    for marker in markers or ():
        if re.fullmatch(r"[-+]?\d*[.,]?\d+(?:[eE][-+]?\d+)?", marker):
            number = float(marker.replace(",", "."))
            values[values == (np.float32(number) if column.type == "FLOAT" else number)] = np.nan
    return values


def _read_the_rest(
    sheet: Sheet,
    column: Column,
    plain: str,
    point: str,
    markers: Sequence[str],
    unit: str,
    rows: NDArray[np.int64],
    values: Floats,
) -> None:
    """Fill in `values` where a plain cast fails: 1.234,5 and (12) and $3 and 2 GiB, say."""
    missing = ", ".join(literal(text.strip().lower()) for text in {*vocabulary.MISSING, *markers})
    number, sign = _spelling(point), vocabulary.UNIT
    signed = rf"[-+]?{number}|{number}-|\({number}\)"
    sheet.cells.db.execute(
        f"""CREATE OR REPLACE TABLE rest AS SELECT row, {column.text} AS cell,
            regexp_extract(cell, '{sign}') AS sign,
            regexp_extract(cell, '{_ENDING}', 2) AS unit,
            translate(regexp_replace(cell, '{_ENDING}', '\\1'), '{_TYPESET}', '{_TYPED}') AS typed,
            regexp_replace(typed, '\\pZ*{sign}\\pZ*', '') AS bare,
            regexp_replace(trim(bare, '-+()'), '[^-0-9eE{point}]', '', 'g') AS digits,
            CASE WHEN lower(cell) IN ('true', 'false') THEN (lower(cell) = 'true')::DOUBLE
                WHEN regexp_full_match(bare, {literal(signed)})
                THEN CASE WHEN regexp_matches(bare, '^[-(]|-$') THEN -1 ELSE 1 END
                    * try_cast(replace(digits, ',', '.') AS DOUBLE)
            END AS value
        FROM body WHERE NOT coalesce(abs({plain}) <= {_LARGEST}, false)
            AND lower({column.text}) NOT IN ({missing})"""
    )
    found = sheet.cells.rows("SELECT DISTINCT unit FROM rest WHERE unit <> ''")
    if written := [each for (each,) in found]:
        sheet.cells.db.execute(
            "UPDATE rest SET value = value * factor FROM (SELECT unnest(?) AS written,"
            " unnest(?::DOUBLE[]) AS factor) WHERE unit = written",
            [written, [units.factor(each, unit) for each in written]],
        )
    is_read = f"coalesce(abs(value) <= {_LARGEST}, false)"
    places, numbers = sheet.cells.arrays(f"SELECT row, value FROM rest WHERE {is_read}")
    values[np.searchsorted(rows, places)] = numbers
    signs = sheet.cells.rows(f"SELECT DISTINCT sign FROM rest WHERE {is_read} AND sign <> ''")
    if len(signs) > 1:
        raise TableError(
            f"Column {quote(column.name)} mixes {' and '.join(sorted(s for (s,) in signs))}. "
            "Convert it to one unit."
        )
    [(n_bad, first, cell)] = sheet.cells.rows(
        f"SELECT count(*), min(row), arg_min(cell, row) FROM rest WHERE NOT {is_read}"
    )
    if not n_bad:
        return
    problem = (
        f"Column {quote(column.name)} has {count(n_bad, 'cell')} with no finite number, "
        f"{'namely' if n_bad == 1 else 'such as'} {quote(cell)} on {sheet.cells.where(first)}"
    )
    if n_bad == len(values) and re.fullmatch(r"(\S*\d\s+)+\S*\d", cell):
        raise TableError(f"{problem}. If spaces divide the columns, pass --separator space.")
    if n_bad > max(_MOST_UNREADABLE * len(values), 1):
        if vocabulary.LIKE_QUANTITY.fullmatch(cell):
            raise TableError(f"{problem}. Convert the column to one unit.")
        remedy = "--missing if that marks a missing value"
        if vocabulary.LIKE_NUMBER.fullmatch(cell):
            remedy = f"--decimal for the decimal mark, or {remedy}"
        raise TableError(
            f"{problem}. Correct those cells, choose another column, or pass {remedy}."
        )
    warn(f"{problem}. Taken as missing: correct the file, or accept it with --missing.")


def _decimal_mark(sheet: Sheet, column: Column) -> str:
    """Go by the column's own cells, then by the other numbers in the table."""
    marked = [cell for cell in column.sample if "." in cell or "," in cell]
    if mark := _evident_mark(marked):
        return mark
    marked = [
        cell
        for (cell,) in sheet.cells.rows(
            f"SELECT {column.text} FROM body WHERE regexp_matches({column.raw}, '[.,][0-9]') ORDER"
            f" BY regexp_full_match({column.raw}, {literal(_EITHER.pattern)}), row LIMIT 1000"
        )
    ]
    if not (unclear := [cell for cell in marked if _EITHER.fullmatch(cell)]):
        return _evident_mark(marked) or "."
    others = [cell for c in sheet.columns if c.kind is Kind.NUMBER for cell in c.sample]
    if mark := _evident_mark(marked) or _evident_mark(others):
        return mark
    example, separator = unclear[0], sheet.cells.separator
    if "." in example and separator != ";":
        return "."
    if separator == ",":
        warn(
            f"The comma in {quote(example)} was taken to group thousands. If it is a decimal "
            "mark, pass --decimal comma."
        )
        return "."
    raise TableError(
        f"In column {quote(column.name)}, the mark in {quote(example)} could start a fraction or "
        "group thousands. Pass --decimal point or --decimal comma."
    )


def _evident_mark(cells: Sequence[str]) -> str | None:
    """The decimal mark that more cells make sense with.

    >>> _evident_mark(["1.234", "12,5"]), _evident_mark(["1.234", "12"])
    (',', None)
    """
    bare = [re.sub(r"^[^\d.,]+|\D+$", "", cell) for cell in cells]
    points, commas = (sum(map(bool, map(re.compile(_spelling(m)).fullmatch, bare))) for m in ".,")
    return None if points == commas else "." if points > commas else ","


def _check_markers(column: Column, values: Floats) -> None:
    """Stop at a value like -999 that keeps coming, far from all the others."""
    known = values[~np.isnan(values)]
    for end, quartile in ((np.min, 25), (np.max, 75)) if len(known) else ():
        extreme = end(known)
        text = f"{extreme:g}"
        if not (_LIKE_MARKER.fullmatch(text) or extreme == -1):
            continue
        rest = known[known != extreme]
        n_times = len(known) - len(rest)
        if len(np.unique(rest)) < 3:
            continue
        problem = f"Column {quote(column.name)} holds {text} in {count(n_times, 'row')}"
        is_apart = abs(end(rest) - extreme) > abs(np.percentile(rest, quartile) - end(rest))
        if is_apart and n_times > 1 and extreme != -1:
            raise TableError(
                f"{problem}, far from its other values. Pass --missing {text} if that marks a "
                "missing value, or --missing none if it is real."
            )
        if (is_apart and extreme != -1) or (extreme < 0 <= rest.min() and n_times > 1):
            warn(f"{problem}. If that marks a missing value, pass --missing {text}.")
