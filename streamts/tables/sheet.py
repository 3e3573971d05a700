"""Finds the table among the cells: its header, its rows, and what each column holds."""

from __future__ import annotations

import collections
import enum
import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from streamts.tables import vocabulary
from streamts.tables.cells import Cells, literal
from streamts.tables.messages import NoRows, TableError, count, note, quote

_EDGE = 1_000  # rows at each end that may be titles or footers
_SAMPLE = 300
_SHORT_RUN = 3  # this few rows of data above a header are details of the export


class Kind(enum.Enum):
    EMPTY = enum.auto()  # or a marker for a missing value
    NUMBER = enum.auto()
    TIME = enum.auto()
    TEXT = enum.auto()


class Column(NamedTuple):
    position: int
    name: str  # `#3` if the header gives none
    kind: Kind
    sample: list[str]  # cells from all over the table, in order
    type: str  # DuckDB's

    @property
    def is_named(self) -> bool:
        return self.name != f"#{self.position}"

    @property
    def raw(self) -> str:
        return f"c{self.position}"

    @property
    def text(self) -> str:
        """SQL for the cell as trimmed text, which is never NULL."""
        return trimmed(self.position)

    @property
    def label(self) -> str:
        """SQL for the cell as a name, whose accents and spaces are spelled in one way."""
        return f"nfc_normalize(replace({self.text}, chr(160), ' '))"

    @property
    def word(self) -> str:
        return vocabulary.word(self.name)


class Sheet(NamedTuple):
    """The table's rows are the view `body`, whose column `row` is their place among the cells."""

    cells: Cells
    columns: list[Column]

    def select(self, *sql: str) -> list[Any]:
        """An array for each expression, with a value for each row."""
        return self.cells.arrays(f"SELECT {', '.join(sql)} FROM body ORDER BY row")


class _Row(NamedTuple):
    place: int
    cells: list[str]

    @property
    def is_comment(self) -> bool:
        return self.cells[0].startswith("#")

    def __str__(self) -> str:
        return quote(" ".join(filter(None, self.cells)))


def kind_of(cell: str) -> Kind:
    """
    >>> [kind_of(cell).name for cell in ["n/a", "1.234,5", "31 Jan 2024", "PM2.5"]]
    ['EMPTY', 'NUMBER', 'TIME', 'TEXT']
    """
    if cell.lower() in vocabulary.MISSING:
        return Kind.EMPTY
    if vocabulary.LIKE_TIME.match(cell):
        return Kind.TIME
    return Kind.NUMBER if vocabulary.LIKE_NUMBER.fullmatch(cell) else Kind.TEXT


def find_sheet(cells: Cells, wanted: Collection[str] = ()) -> Sheet:
    """`wanted` are names, in lower case, that the user expects in the header."""
    [(n_rows,)] = cells.rows("SELECT coalesce(max(rowid) + 1, 0) FROM cells")
    if cells.names is None:
        names, start, stop, is_data = _Layout(cells, n_rows, wanted).find()
    else:
        names, start, stop, is_data = cells.names, 0, n_rows, "true"
    cells.db.execute(
        "CREATE VIEW body AS SELECT rowid AS row, * FROM cells"
        f" WHERE rowid >= {start} AND rowid < {stop} AND ({is_data})"
    )
    sample = fetch(cells, "body", _spread("row", start, stop))
    if not sample:
        raise _no_data()
    columns = []
    for i, (name, sql_type) in enumerate(zip(names, cells.types, strict=True)):
        texts = [row.cells[i] for row in sample]
        kind = usual_kind(texts)
        if not name and not _is_usual(texts) and cells.separator:
            _check_unused(cells, i)
        elif name or kind is not Kind.EMPTY:
            columns.append(Column(i, name.strip() or f"#{i}", kind, texts, sql_type))
    return Sheet(cells, columns)


class _Layout:
    """Tells rows of data from the lines around them, by what most rows hold in each column."""

    def __init__(self, cells: Cells, n_rows: int, wanted: Collection[str]) -> None:
        self.cells, self.wanted = cells, wanted
        self.head = fetch(cells, "cells")
        self.tail = fetch(cells, "cells", order="DESC")
        sample = fetch(cells, "cells", _spread("rowid", 0, n_rows)) or self.head
        sample = [row for row in sample if {Kind.NUMBER, Kind.TIME} & set(map(kind_of, row.cells))]
        sample = [row for row in sample if not row.is_comment] or sample
        if not sample:
            raise _no_data() if n_rows > 1 else NoRows("The table has a header, but no rows.")
        columns = list(zip(*(row.cells for row in sample), strict=True))
        kinds = {i: usual_kind(texts) for i, texts in enumerate(columns) if _is_usual(texts)}
        self.used = list(kinds)
        self.typed = {i: kind for i, kind in kinds.items() if kind in (Kind.NUMBER, Kind.TIME)}
        if not self.typed:
            raise _no_data()
        # The column that marks a row as data: the fullest of times, or else the first of numbers.
        times = [i for i, kind in self.typed.items() if kind is Kind.TIME]
        self.anchor = min(times, key=lambda i: columns[i].count(""), default=min(self.typed))

    def find(self) -> tuple[list[str], int, int, str]:
        """The names, the range of rows, and SQL that rules out the lines between rows of data."""
        first = self._first_row()
        above = self.head[:first]
        header = self._header(above)
        last = next((i for i, row in enumerate(self.tail) if self._could_be_last(row)), None)
        if last is None:
            raise _no_data()
        self._report([row for row in above if row is not header], "above the table")
        self._report(self.tail[:last][::-1], "below the table")
        start, stop = self.head[first].place, self.tail[last].place + 1
        names = header.cells if header else [""] * len(self.cells.types)
        return names, start, stop, self._between(header, start, stop)

    def _is_data(self, row: _Row) -> bool:
        kind = kind_of(row.cells[self.anchor])
        if len(self.used) == 1 and kind is Kind.EMPTY:
            return True
        return kind is self.typed[self.anchor]

    def _could_be_last(self, row: _Row) -> bool:
        is_total = self.typed[self.anchor] is Kind.TIME and not row.cells[self.anchor]
        return self._is_data(row) or (self._is_mistyped(row) and not is_total)

    def _is_labels(self, row: _Row) -> bool:
        kinds = [kind_of(row.cells[i]) for i in self.typed]
        return not row.is_comment and all(kind is Kind.TEXT for kind in kinds)

    def _first_row(self) -> int:
        data = [i for i, row in enumerate(self.head) if self._is_data(row)]
        if not data:
            raise _no_data()
        for n_above, i in enumerate(data[1 : _SHORT_RUN + 1], 1):
            row = self.head[i - 1]
            is_new = all(row.cells != other.cells for other in self.head[: i - 1])
            if self._is_labels(row) and is_new and len(data) > 2 * n_above:
                return i
        first = data[0]
        while first and self._is_mistyped(self.head[first - 1]):
            first -= 1
        has_header = first and self._is_labels(self.head[first - 1])
        return first if has_header else data[0]

    def _is_mistyped(self, row: _Row) -> bool:
        """Whether this is data but for its time. It is then no title, and deserves an error."""
        others = [i for i in self.typed if i != self.anchor]
        fits = all(kind_of(row.cells[i]) is self.typed[i] for i in others)
        cell = row.cells[self.anchor]
        has_word = kind_of(cell) is Kind.TEXT and re.search(r"[^\W\d]{3}", cell)
        return bool(others) and fits and not has_word and not row.is_comment

    def _header(self, above: list[_Row]) -> _Row | None:
        """The likeliest of the last few lines, among which may be group names and units."""
        lines = [row for row in above if not row.is_comment][-3:]
        if above and above[-1].is_comment:
            named, used = _filled(above[-1]) - {0}, set(self.used) - {0}
            if len(self.used) > 1 and (named <= used or above[-1].cells[0] == "#"):
                lines.append(above[-1])

        def merit(row: _Row) -> tuple[int, ...]:
            names = [row.cells[i] for i in self.used]
            labels = {name for name in names if name and not vocabulary.LIKE_UNIT.fullmatch(name)}
            labels -= {name for name in labels if vocabulary.LIKE_TIME.match(name)}
            is_full = len(labels) >= max(len(names) - 1, min(len(names), 2))
            n_wanted = sum(name.casefold() in self.wanted for name in labels)
            n_known = sum(vocabulary.word(name) in vocabulary.KNOWN for name in labels)
            return is_full, n_wanted, n_known, len(labels), row.place

        best = max(lines, key=merit, default=None)
        if best is None or (len(_filled(best)) == 1 < len(self.used) and best.cells[0]):
            return None  # a title
        best.cells[0] = best.cells[0].removeprefix("#").strip() or best.cells[0]
        return best

    def _between(self, header: _Row | None, start: int, stop: int) -> str:
        """Empty rows, comments and repeats of the header are skipped. Other rows have to parse."""
        anchor = f"c{self.anchor}"
        everything = ", ".join(f"c{i}" for i in range(len(self.cells.types)))
        skipped = [
            f"regexp_full_match(concat({everything}), '[\\s\\pZ]*')",
            "coalesce(ltrim(c0), '') LIKE '#%' AND lower(trim(c0)) NOT IN"
            f" ({', '.join(map(literal, vocabulary.MISSING))})",
        ]
        if self.anchor:  # a key may start with # too
            skipped[-1] += f" AND NOT regexp_matches(coalesce({anchor}, ''), '\\d')"
        if header and header.cells[self.anchor]:
            named = [i for i in self.used if header.cells[i]]  # other names head another table
            skipped.append(
                " AND ".join(f"{trimmed(i)} = {literal(header.cells[i])}" for i in named)
            )
        self.cells.db.execute(
            f"CREATE TABLE skipped AS SELECT rowid AS row, * FROM cells WHERE rowid >= {start}"
            f" AND rowid < {stop} AND CASE WHEN {anchor} >= '0' AND {anchor} < ':' THEN false"
            f" ELSE {' OR '.join(f'({rule})' for rule in skipped)} END"
        )
        [(n_skipped,)] = self.cells.rows("SELECT count(*) FROM skipped")
        if not n_skipped:
            return "true"
        note(
            f"Skipped {count(n_skipped, 'line')} inside the table: empty, a comment or the header."
        )
        return "rowid NOT IN (SELECT row FROM skipped)"

    def _report(self, rows: list[_Row], place: str) -> None:
        if rows:
            which = ":" if len(rows) == 1 else ", from"
            note(f"Skipped {count(len(rows), 'line')} {place}{which} {rows[0]}.")


def trimmed(position: int) -> str:
    spaces = "' ' || chr(9) || chr(160) || chr(65279)"
    return f"trim(coalesce(c{position}::VARCHAR, ''), {spaces})"


def _spread(row: str, start: int, stop: int) -> str:
    """SQL that keeps about `_SAMPLE` rows from all over a range. Hashing keeps clear of seasons."""
    return f"{row} >= {start} AND hash({row}) % {max((stop - start) // _SAMPLE, 1)} = 0"


def fetch(
    cells: Cells, table: str, condition: str = "true", order: str = "ASC", limit: int = _EDGE
) -> list[_Row]:
    """The first rows of `cells` or `body` that are not empty."""
    row = "rowid" if table == "cells" else "row"
    columns = ", ".join(f"c{i}::VARCHAR" for i in range(len(cells.types)))
    found = cells.rows(
        f"SELECT {row}, {columns} FROM {table} WHERE {condition} AND concat({columns}) <> ''"
        f" ORDER BY {row} {order} LIMIT {limit}"
    )
    rows = (_Row(place, [(text or "").strip() for text in texts]) for place, *texts in found)
    return [row for row in rows if any(row.cells)]


def _filled(row: _Row) -> set[int]:
    return {i for i, cell in enumerate(row.cells) if cell}


def _is_usual(texts: Sequence[str]) -> bool:
    return 2 * texts.count("") < len(texts)


def usual_kind(texts: Sequence[str]) -> Kind:
    kinds: collections.Counter[Kind] = collections.Counter()
    for text, n in collections.Counter(texts).items():
        kinds[kind_of(text)] += n
    del kinds[Kind.EMPTY]
    return max(Kind, key=kinds.__getitem__)


def _check_unused(cells: Cells, position: int) -> None:
    """Stray digits under no name mean that a separator has split a number."""
    for row, text in cells.rows(
        f"SELECT row, c{position} FROM body WHERE regexp_matches(c{position}, '^\\d')"
        " ORDER BY row LIMIT 1"
    ):
        raise TableError(
            f"There are more cells on {cells.where(row)} than on the others: {quote(text)} is "
            f"under no name. Put quotes around a value that holds {quote(cells.separator)}, or "
            "name that column in the header."
        )


def _no_data() -> TableError:
    return TableError(
        "Found no rows with times or numbers. If the table has some, pass --separator."
    )
