"""Brings the cells of a published table to one row for each time, with periods of one length."""

from __future__ import annotations

import collections
import re
from collections.abc import Sequence

import numpy as np

from streamts.tables import formats, vocabulary
from streamts.tables.cells import Cells
from streamts.tables.messages import count, note, quote
from streamts.tables.sheet import Kind, fetch, kind_of, trimmed, usual_kind

_TOP = 60  # rows that show a header of times, or periods of several lengths
_FEWEST = 3  # times that make a header
_FEW = 10  # rows that show what lies under it
_PERIODS = ("month", "quarter", "year")
_LEADING = 8  # columns that may name a row's period
_NUMBERED = {"serial": 31, "year": 10}  # headings that could be data, and their longest gaps
_YEAR = r"(?:1[6-9]|2[01])\d\d"
_DATED = rf"(?:{_YEAR}\W*)?(?:{{}})(?:\W*(?:{_YEAR}|\d\d))?"
_MONTH = rf"(?:{vocabulary.MONTH_NAME})(?:[ety]|il|r?uary|ch|ust|t?ember|ober)?\.?|m(?:0\d|1[0-2])"
# The lengths of period that a label may name, shortest first.
_GRAINS = {
    grain: re.compile(pattern, re.IGNORECASE)
    for grain, pattern in {
        "hour": rf"\d\d?:\d\d(?::\d\d)?|{vocabulary.CLOCK_SPAN}",
        "serial": r"[34]\d{4}",  # a spreadsheet's days
        "month": _DATED.format(_MONTH) + rf"|{_YEAR}[-/](?:0\d|1[0-2])",
        "quarter": _DATED.format("q0?[1-4]"),
        "year": rf"(?:[xy]|fy ?|yr)?{_YEAR}(?: ?[\[(].*[)\]]|\*+)?|m13|q05|annual|total",
    }.items()
}


def _grain(label: str) -> str | None:
    """
    >>> [_grain(label) for label in ["2019 JAN", "Q1", "2019", "1/22/20", "Market"]]
    ['month', 'quarter', 'year', 'date', None]
    """
    named = next((grain for grain, pattern in _GRAINS.items() if pattern.fullmatch(label)), None)
    is_date = vocabulary.LIKE_TIME.match(label) or formats.DIGITS.fullmatch(label)
    return named or ("date" if is_date else None)


def keep_one_period(cells: Cells) -> None:
    """Where months, quarters and years share a column, keep the length that has most rows."""
    rows = fetch(cells, "cells", limit=_TOP) + fetch(cells, "cells", order="DESC", limit=_TOP)
    columns = [{row.cells[i] for row in rows} for i in range(min(len(cells.types), _LEADING))]
    has_years = any(2 * len([*filter(vocabulary.FISCAL.fullmatch, c)]) >= len(c) for c in columns)
    for i, column in enumerate(columns):
        if not (has_years or re.search(_YEAR, " ".join(column))):  # M01 to M13 may be machines
            continue
        grains = [*map(_grain, column)]
        periods = [grain for grain in grains if grain in _PERIODS]
        if not periods or 2 * len(periods) < len(grains) or set(periods) == {"year"}:
            continue
        sizes = collections.Counter(dict.fromkeys(_PERIODS, 0))
        labels = cells.rows(f"SELECT {trimmed(i)}, count(*) FROM cells GROUP BY 1 ORDER BY 1")
        labels = [(label, grain, n) for label, n in labels if (grain := _grain(label)) in _PERIODS]
        for _, grain, n in labels:
            sizes[grain] += n
        [(kept, n_kept)] = sizes.most_common(1)
        if not (others := [label for label, grain, _ in labels if grain != kept]):
            continue
        cells.db.execute(f"DELETE FROM cells WHERE {trimmed(i)} IN (SELECT unnest(?))", [others])
        note(
            f"Kept the {n_kept:,} {kept}ly rows, and left out "
            f"{count(sizes.total() - n_kept, 'row')} of other periods, such as {quote(others[0])}."
        )


def unpivot(cells: Cells, wanted: Sequence[str]) -> bool:
    """If times run across the top, give each of their cells a row, with its value last.

    A month or an hour that is `wanted` as the value stays a column. Return whether anything moved.
    """
    top = fetch(cells, "cells", limit=_TOP)
    rows = [cells.names or [], *(row.cells for row in top)]
    headers = (i for i in range(1 if cells.names else len(rows)) if _headings(rows[i]))
    if (i := next(headers, None)) is None or not _heads_numbers(rows, i):
        return False
    names, below, headings = list(rows[i]), rows[i + 1 :], _headings(rows[i])
    first, *_, last = headings.values()
    name = _grain(first)
    is_part = name == "hour" or bool(re.fullmatch(rf"{_MONTH}|q0?[1-4]", first, re.IGNORECASE))
    if is_part and {heading.casefold() for heading in headings.values()} & set(wanted):
        return False
    down = _grain(below[0][0])
    if not names[0] and down in _PERIODS and is_part == (down == "year"):
        names[0] = down
    kinds = [usual_kind(texts) for texts in zip(*below, strict=True)]
    kept = [
        j
        for j, kind in enumerate(kinds)
        if not _grain(names[j]) and kind is not Kind.EMPTY
        if kind is not Kind.TIME or is_part or _grain(below[0][j]) == "hour"
    ]
    header = [names[j] or f"column {j}" for j in kept]
    header += [str(name) if is_part or name == "year" else "date", "value"]
    _melt(cells, top[i - 1].place + 1 if i else 0, kept, headings, header)
    note(f"Took the {len(headings):,} columns from {quote(first)} to {quote(last)} as times.")
    return True


def _headings(row: Sequence[str]) -> dict[int, str]:
    """The cells of a row that name periods, of the shortest length that several do."""
    grains = [*map(_grain, row)]
    for grain in ("date", *_GRAINS):
        found = {j: row[j] for j in range(len(row)) if grains[j] == grain}
        if grain in _NUMBERED:
            numbers = {j: re.search(r"\d{4,}", text) for j, text in found.items()}
            found = {j: number[0] for j, number in numbers.items() if number}
            gaps = np.diff([*map(int, found.values())])
            if not np.isin(gaps * np.sign(gaps[:1]), range(1, _NUMBERED[grain] + 1)).all():
                continue
        if len(set(found.values())) >= _FEWEST:
            return found
    return {}


def _heads_numbers(rows: list[list[str]], i: int) -> bool:
    """Whether the times in row `i` are a header. A row of data may have several too."""
    headings = _headings(rows[i])
    grain = _grain(next(iter(headings.values())))
    below = [row[j] for row in rows[i + 1 :][:_FEW] for j in headings if row[j]]
    if usual_kind(below) is not Kind.NUMBER:
        return False
    if grain not in _NUMBERED:
        return 2 * sum(_grain(cell) == grain for cell in below) < len(below)
    above = [row for row in rows[:i] if row and all(row[j] for j in headings)]
    is_dated = Kind.TIME in (kind_of(rows[i][0]), kind_of(rows[i + 1][0]))
    return not is_dated and (not above or (len(above) == 1 and len(headings) > 2 * _FEWEST))


def _melt(
    cells: Cells, start: int, kept: list[int], headings: dict[int, str], header: list[str]
) -> None:
    values = f"[{', '.join(f'c{j}::VARCHAR' for j in headings)}]"
    long = [f"c{j}::VARCHAR" for j in kept]
    long += ["unnest(?)", f"unnest({values})"]
    has_number = f"rowid >= {start} AND regexp_matches(array_to_string({values}, ''), '\\d')"
    [places] = cells.arrays(f"SELECT rowid FROM cells WHERE {has_number} ORDER BY rowid")
    columns = ", ".join(f"c{j} VARCHAR" for j in range(len(header)))
    cells.db.execute(f"CREATE TABLE long ({columns})")
    cells.db.execute(f"INSERT INTO long VALUES ({', '.join('?' * len(header))})", header)
    cells.db.execute(
        f"INSERT INTO long SELECT {', '.join(long)} FROM cells WHERE {has_number}",
        [list(headings.values())],
    )
    cells.db.execute("DROP TABLE cells; ALTER TABLE long RENAME TO cells")
    cells.names, cells.types = None, ["VARCHAR"] * len(header)
    cells.origins = np.append(start - 1, np.repeat(places, len(headings)))
