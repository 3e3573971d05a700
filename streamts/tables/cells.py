"""A file as a DuckDB table of cells, with columns `c0`, `c1` and so on."""

from __future__ import annotations

import contextlib
import csv
import datetime as dt
import glob
import gzip
import io
import itertools
import json
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import duckdb
import python_calamine as calamine

from streamts.tables.messages import TableError, listing, note, quote
from streamts.timegrid.frequency import Ints
from streamts.timegrid.zones import Zone, is_zone

Source = str | io.BufferedReader

MAX_COLUMNS = 2_000
MAX_LINE = 2_000_000  # bytes
_HEAD = 1_000  # lines that show the separator and the number of columns
_PARQUET_MAGIC = b"PAR1\x15"  # and the first byte of its first page or of its footer
_WORKBOOK_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # .xlsx and .ods, and .xls
_PERIODS = {"Y": "1 year", "A": "1 year", "Q": "3 months", "M": "1 month", "W": "7 days"}
_PERIODS |= {"D": "1 day", "h": "1 hour", "H": "1 hour", "min": "1 minute", "s": "1 second"}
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
        if self.separator is None:
            return f"row {row + 1}"
        with self._copy.open(encoding="utf-8") as lines, contextlib.suppress(csv.Error):
            records = csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
            line, n_rows = 1, 0
            for record in records:
                n_rows += bool(record)
                if n_rows > row:
                    break
                line = records.line_num + 1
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
        self.names = [column[0] for column in described]
        self.types = [str(column[1]) for column in described]
        query = f"SELECT value FROM parquet_kv_metadata({self._path}) WHERE key = 'pandas'"
        for (text,) in self.rows(query):
            with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
                for column in json.loads(text)["columns"]:
                    self._read_pandas_notes(column)

    def _read_pandas_notes(self, column: dict[str, Any]) -> None:
        """Parquet keeps times in UTC, and periods as counts from 1970. pandas notes the rest."""
        name = column["field_name"]
        if zone := (column["metadata"] or {}).get("timezone"):
            self.zones[name] = zone if is_zone(zone) else _seconds_east(zone)
        elif period := re.fullmatch(r"period\[\d*([A-Za-z]+)-?(\w*)\]", column["numpy_type"]):
            i, (unit, anchor) = (self.names or []).index(name), period.groups()
            time = f"TIMESTAMP '1970-01-01' + c{i} * INTERVAL '{_PERIODS.get(unit)}'"
            if unit == "W":  # week 1 is the first to end on or after Sunday, 4 January 1970
                time += f" - to_days({10 - 'SUNMONTUEWEDTHUFRISAT'.index(anchor) // 3})"
            elif unit == "B":
                time = f"TIMESTAMP '1970-01-01' + to_days((c{i} + 2 * floor((c{i} + 3) / 5))::INT)"
            try:
                self.db.execute(f"ALTER TABLE cells ALTER c{i} TYPE TIMESTAMP USING {time}")
            except duckdb.Error:
                self.db.execute(f"ALTER TABLE cells ALTER c{i} TYPE TIMESTAMP USING NULL")
            self.types[i] = "TIMESTAMP"

    def load_text(
        self, source: io.BufferedIOBase, encoding: str, separator: str | None, skip: int
    ) -> None:
        self._copy_text(source, encoding, skip, squeeze=separator == " ")
        with self._copy.open(encoding="utf-8") as lines:
            head = list(itertools.islice(filter(str.strip, lines), _HEAD))
        if not head:
            raise TableError("The input is empty. Give a table with times and values.")
        if head[0].startswith(('{"', "[{")):
            raise TableError("The input is JSON. Give CSV or Parquet, or use `streamts run`.")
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
                f"Cannot split it at {quote(self.separator)}: {self._cause(error)} "
                "Correct that line, or pass --separator."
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


def _seconds_east(offset: str) -> int:
    return round(-dt.datetime.strptime(f"1970 {offset}", "%Y %z").timestamp())


def _sheet_as_csv(source: io.BufferedIOBase, name: str | None) -> io.BytesIO:
    """One sheet of a workbook: by default the largest, since others are covers and notes."""
    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(source.read()))
        names = [each for each in book.sheet_names if name in (None, each)]
        if not names:
            raise TableError(
                f"No sheet is called {quote(name)}. Give --sheet one of "
                f"{listing(book.sheet_names)}."
            )
        sheets = (book.get_sheet_by_name(each, load_merged_cells=False) for each in names)
        sheet = max(sheets, key=lambda sheet: sheet.height * sheet.width)
    except calamine.CalamineError as error:
        raise TableError(
            f"Cannot read it as a workbook: {str(error).rstrip('.')}. Save it again with no "
            "password, or unpack it if it is an archive."
        ) from None
    if others := [each for each in names if each != sheet.name]:
        note(f"Read the sheet {quote(sheet.name)}. For {listing(others)}, pass --sheet.")
    text = io.StringIO()
    csv.writer(text).writerows(
        [repr(cell).removesuffix(".0") if type(cell) is float else cell for cell in row]
        for row in sheet.to_python(skip_empty_area=False)
    )
    return io.BytesIO(text.getvalue().encode())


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
                cells.load_text(_sheet_as_csv(stream, sheet), "utf-8", ",", skip)
            else:
                cells.load_text(stream, encoding, separator, skip)
        except (EOFError, gzip.BadGzipFile, zlib.error):
            raise TableError(f"{quote(source)} is not whole gzip data. Write it again.") from None
        yield cells
