"""A file as a DuckDB table of cells, with columns `c0`, `c1` and so on."""

from __future__ import annotations

import contextlib
import csv
import glob
import gzip
import io
import itertools
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import duckdb

from streamts.tables import parquet, records, workbooks
from streamts.tables.messages import TableError, quote
from streamts.timegrid.frequency import Ints
from streamts.timegrid.zones import Zone

Source = str | io.BufferedReader

MAX_COLUMNS = 2_000
MAX_LINE = 2_000_000  # bytes
_HEAD = 1_000  # lines that show the separator and the number of columns
_PARQUET_MAGIC = b"PAR1\x15"  # and the first byte of its first page or of its footer
_WORKBOOK_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # .xlsx and .ods, and .xls
_LAST_LINE = "\ue000"  # from the range for private use
_DIALECT = """header = false, quote = '"', escape = '"', comment = ''"""


def literal(text: object) -> str:
    """
    >>> print(literal("o'clock"))
    'o''clock'
    """
    return "'" + str(text).replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


class Cells:
    """The table `cells`, and the database that holds it.

    DuckDB sees only a copy of the input, in a folder that it cannot leave. So no file name is ever
    taken for a pattern or an address, and no extension is fetched.
    """

    def __init__(self, folder: Path) -> None:
        self.separator: str | None = None  # None for Parquet
        self.names: list[str] | None = None  # None for text, whose header is among the cells
        self.types: list[str] = []
        self.zones: dict[str, Zone] = {}  # of those columns for which the file names one
        self.origins: Ints | None = None  # each row's place in the file, once they differ
        self._numbered: tuple[str, int] | None = None  # what rows are, if not lines, and the first
        self._copy = folder / "table"
        self._path = literal(glob.escape(str(self._copy)))
        self.db = duckdb.connect(
            config={
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "temp_directory": str(folder / "spill"),
            }
        )
        self.db.execute(
            f"SET allowed_directories = [{literal(folder)}, {literal(glob.escape(str(folder)))}];"
            "SET enable_external_access = false; SET enable_progress_bar = false;"
            "SET TimeZone = 'UTC'"
        )

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        return self.db.execute(query).fetchall()

    def arrays(self, query: str) -> list[Any]:
        return list(self.db.execute(query).fetchnumpy().values())

    def where(self, row: int) -> str:
        """Where a row stands in the file, in the words of an editor."""
        row = row if self.origins is None else int(self.origins[row])
        if self._numbered:
            return f"{self._numbered[0]} {row + self._numbered[1]}"
        assert self.separator is not None  # only text has lines
        with self._copy.open(encoding="utf-8") as lines, contextlib.suppress(csv.Error):
            reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
            line, n_rows = 1, 0
            for record in reader:
                n_rows += bool(record)
                if n_rows > row:
                    break
                line = reader.line_num + 1
        return f"line {line}"

    def load_parquet(self, source: io.BufferedIOBase) -> None:
        with self._copy.open("wb") as copy:
            shutil.copyfileobj(source, copy)
        scan = f"read_parquet({self._path}, hive_partitioning = false)"
        try:
            described = self.rows(f"DESCRIBE FROM {scan}")
            _check_width(len(described))
            columns = ", ".join(f"c{i}" for i in range(len(described)))
            self.db.execute(f"CREATE TABLE cells AS FROM {scan} AS source({columns})")
        except duckdb.Error as error:
            raise TableError(f"Cannot read it as Parquet: {self._cause(error)}") from None
        self._numbered = "row", 1
        self.names = [column[0] for column in described]
        self.types = [str(column[1]) for column in described]
        notes = dict(self.rows(f"SELECT key, value FROM parquet_kv_metadata({self._path})"))
        self.zones, periods = parquet.zones(notes), parquet.periods(notes)
        for i, name in enumerate(self.names):
            if name in periods:
                alter = f"ALTER TABLE cells ALTER c{i} TYPE TIMESTAMP USING "
                try:
                    self.db.execute(alter + periods[name].format(f"c{i}"))
                except duckdb.Error:
                    self.db.execute(alter + "NULL")
                self.types[i] = "TIMESTAMP"

    def load_rows(self, rows: Iterable[list[Any]], skip: int = 0) -> None:
        with self._copy.open("w", encoding="utf-8", errors="replace", newline="") as copy:
            rows = (row if i >= skip else [] for i, row in enumerate(rows))
            csv.writer(copy, lineterminator="\n").writerows(rows)
        self._split(",")

    def load_text(
        self, source: io.BufferedIOBase, encoding: str, separator: str | None, skip: int
    ) -> None:
        self._copy_text(source, encoding, skip, squeeze=separator == " ")
        with self._copy.open(encoding="utf-8") as copy:
            text = copy.read(_HEAD)
            rows = records.rows_of(text + copy.read()) if records.LIKE_JSON.match(text) else None
        if rows is None:
            self._split(separator)
        else:
            self.load_rows(rows)
            self._numbered = "record", 0

    def _split(self, separator: str | None) -> None:
        with self._copy.open(encoding="utf-8") as lines:
            head = list(itertools.islice(filter(str.strip, lines), _HEAD))
        if not head:
            raise TableError("The input is empty. Give a table with times and values.")
        self.separator = "\t" if separator == " " else separator or self._sniff(head)
        # One column to spare shows up a row that has more cells than the others.
        width = max(line.count(self.separator) for line in head) + 2
        _check_width(width - 1)
        self.types = ["VARCHAR"] * width
        columns = ", ".join(f"c{i}: 'VARCHAR'" for i in range(width))
        # DuckDB lets an open quote run on to the end. It then swallows this line too.
        with self._copy.open("a", encoding="utf-8", newline="\n") as copy:
            copy.write(f"\n{_LAST_LINE}\n")
        try:
            self.db.execute(
                f"CREATE TABLE cells AS FROM read_csv({self._path}, {_DIALECT},"
                f" delim = {literal(self.separator)}, columns = {{{columns}}}, auto_detect = false,"
                f" null_padding = true, parallel = false, max_line_size = {MAX_LINE},"
                " hive_partitioning = false)"
            )
        except duckdb.Error as error:
            raise TableError(
                f"Cannot split a line at {quote(self.separator)}. Correct it, or pass "
                f"--separator. {self._cause(error)}"
            ) from None
        [(last, text)] = self.rows("SELECT coalesce(max(rowid), 0), arg_max(c0, rowid) FROM cells")
        if text != _LAST_LINE:
            raise TableError(f"A quote opens on {self.where(last)} and never closes. Correct it.")
        self.db.execute(f"DELETE FROM cells WHERE rowid = {last}")

    def _copy_text(self, source: Any, encoding: str, skip: int, *, squeeze: bool) -> None:
        """Copy as UTF-8 with one kind of line end. `squeeze` turns each run of spaces to a tab."""
        try:
            text = io.TextIOWrapper(source, encoding)
            with self._copy.open("w", encoding="utf-8", newline="\n") as copy:
                copy.writelines("\n" for _ in itertools.islice(text, skip))  # keeps line numbers
                if squeeze:
                    rows = (re.sub(r"^#\s+", "#", line).split() for line in text)
                    copy.writelines("\t".join(row) + "\n" for row in rows)
                else:
                    shutil.copyfileobj(text, copy)
        except LookupError:
            raise TableError(
                f"No --encoding is called {quote(encoding)}. Try cp1252 or utf-16."
            ) from None
        except UnicodeError:
            raise TableError(
                f"The input is not Parquet, a workbook or {encoding.removesuffix('-sig')} text. "
                "Pass --encoding, such as cp1252 or utf-16."
            ) from None

    def _sniff(self, head: list[str]) -> str:
        """Ask DuckDB for the separator. Titles, footers and decimal commas would mislead it."""
        lines = [line for line in head if not line.startswith("#")] or head
        middle = "".join(lines[len(lines) // 2 : len(lines) - len(lines) // 5][:100])
        sample = self._copy.with_name("sample")
        sample.write_text(re.sub(r"(?<=\d),(?=\d)", ".", middle), encoding="utf-8", newline="\n")
        path = literal(glob.escape(str(sample)))
        with contextlib.suppress(duckdb.Error):
            [(separator, width)] = self.rows(
                f"SELECT Delimiter, len(Columns) FROM sniff_csv({path},"
                f" {_DIALECT}, all_varchar = true, ignore_errors = true)"
            )
            if width > 1:
                return separator
        return ","

    def _cause(self, error: duckdb.Error) -> str:
        """DuckDB's message, without its echo of the input and its advice on SQL options."""
        text = re.split(r"\n\s*Possible|\n\s*LINE", str(error))[0].partition("Error: ")[2]
        lines = [line for line in text.replace(str(self._copy), "input").splitlines() if line]
        return ". ".join(line.rstrip(".")[:200] for line in lines[:1] + lines[1:][-1:]) + "."


def _check_width(width: int) -> None:
    if width > MAX_COLUMNS:
        raise TableError(
            f"The table has {width:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Give one row for each series and time, with a column for the key."
        )


@contextlib.contextmanager
def open_cells(
    source: Source, encoding: str, separator: str | None, skip: int, sheet: str | None = None
) -> Iterator[Cells]:
    """Load a file, or standard input if it is named `-`."""
    with contextlib.ExitStack() as stack:
        cells = Cells(Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="streamts-"))))
        stack.callback(cells.db.close)
        stream: Any = sys.stdin.buffer if source == "-" else source
        if isinstance(stream, str):
            opener: Any = gzip.open if stream.lower().endswith(".gz") else open
            stream = stack.enter_context(opener(stream, "rb"))
        try:
            start = stream.peek(len(_PARQUET_MAGIC))
            if start.startswith(_PARQUET_MAGIC):
                cells.load_parquet(stream)
            elif start.startswith(_WORKBOOK_MAGIC):
                cells.load_rows(workbooks.rows_of(stream.read(), sheet), skip)
            else:
                cells.load_text(stream, encoding, separator, skip)
        except (EOFError, gzip.BadGzipFile, zlib.error):
            raise TableError(f"{quote(source)} is not whole gzip data. Write it again.") from None
        yield cells
