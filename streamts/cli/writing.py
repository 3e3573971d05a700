"""Writes results as CSV, JSON lines or an aligned table."""

from __future__ import annotations

import argparse
import contextlib
import csv
import io
import json
import math
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO

from streamts.cli.messages import CommandError, printable, quote

Columns = Mapping[str, Sequence[Any]]  # of text, ints, or floats with NaN where one is missing

_SUFFIXES = {".csv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl"}
_UNWRITTEN = (".parquet", ".pq", ".feather", ".arrow", ".xlsx", ".xls", ".ods", ".gz", ".zip")
_FORMULA = re.compile(r"\s*[-=+@\uff1d\uff0b\uff0d\uff20]|[\t\r\n]")
_SIGNED_NUMBER = re.compile(r"-\d+(\.\d+)?")
_FORMULA_AFTER_BREAK = re.compile(r"([;\t\r\n])(?=[\s\"]*[-=+@])")  # where cells may be split


def add_output_arguments(parser: argparse.ArgumentParser, formats: Sequence[str]) -> Any:
    group = parser.add_argument_group("output")
    group.add_argument("-o", "--output", metavar="FILE", help="write here, not to standard output")
    group.add_argument(
        "--format", choices=formats, help=f"default: what --output ends in, or {formats[0]}"
    )
    return group


def check_destinations(source: str | None, **flags: str | None) -> None:
    """Before any work is done, see that each file can be written and would replace no other."""
    taken = {Path(source or "-").resolve(): "the input"}
    for flag, name in flags.items():
        if name is None or name == "-":
            continue
        path = Path(name).resolve()
        if path in taken:
            raise CommandError(f"--{flag} would overwrite {taken[path]}. Choose another file.")
        if flag in ("output", "scores") and path.suffix.lower() in _UNWRITTEN:
            raise CommandError(f"--{flag} cannot write {path.suffix}. Name a .csv or .jsonl file.")
        if path.is_dir() or not path.parent.is_dir():
            raise CommandError(f"--{flag} {quote(name)} must name a file in a folder that exists.")
        taken[path] = f"--{flag}"


def chosen_format(output: str | None, form: str | None, default: str) -> str:
    return form or _SUFFIXES.get(Path(output or "").suffix.lower(), default)


def write(
    columns: Columns, output: str | None, form: str | None = None, default: str = "csv"
) -> None:
    writers = {"csv": write_csv, "jsonl": _write_json_lines, "table": _write_table}
    with _destination(output) as out:
        writers[chosen_format(output, form, default)](columns, out)


def write_tables(tables: Sequence[Columns], output: str | None) -> None:
    with _destination(output) as out:
        for i, columns in enumerate(tables):
            out.write("\n" if i else "")
            _write_table(columns, out)


@contextlib.contextmanager
def _destination(name: str | None) -> Iterator[TextIO]:
    if name is None or name == "-":
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")
        yield sys.stdout
        sys.stdout.flush()
    else:
        with open(name, "w", encoding="utf-8", newline="") as out:
            yield out


def as_text(text: str) -> str:
    """Text that a spreadsheet will not run as a formula.

    >>> print(as_text("=1+1"), as_text("north"), as_text("-5"), as_text("a;=b"))
    '=1+1 north -5 a;'=b
    """
    is_formula = _FORMULA.match(text) and not _SIGNED_NUMBER.fullmatch(text)
    return "'" * bool(is_formula) + _FORMULA_AFTER_BREAK.sub(r"\1'", text)


def write_csv(columns: Columns, out: TextIO) -> None:
    spell = _on_screen if out.isatty() else as_text
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(map(spell, columns))
    writer.writerows(zip(*(_csv_cells(values, spell) for values in columns.values()), strict=True))


def _on_screen(text: str) -> str:
    """Text that cannot steer a terminal either."""
    return printable(as_text(text))


def _csv_cells(values: Sequence[Any], spell: Callable[[str], str]) -> Iterable[Any]:
    if isinstance(next(filter(None, values), None), str):
        return map({value: spell(str(value)) for value in set(values) - {None}}.get, values)
    return _with_none(values)


def _write_json_lines(columns: Columns, out: TextIO) -> None:
    encode = json.JSONEncoder(ensure_ascii=out.isatty(), allow_nan=False).encode
    for row in zip(*map(_with_none, columns.values()), strict=True):
        out.write(encode(dict(zip(columns, row, strict=True))) + "\n")


def _with_none(values: Sequence[Any]) -> Iterator[Any]:
    return (None if type(v) is float and not math.isfinite(v) else v for v in values)


def _write_table(columns: Columns, out: TextIO) -> None:
    from tabulate import tabulate

    cells = {name: map(_table_cell, _with_none(values)) for name, values in columns.items()}
    sides = ["left" if isinstance(v[0], str) else "right" for v in columns.values() if v]
    print(tabulate(cells, "keys", "plain", disable_numparse=True, colalign=sides), file=out)


def _table_cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:#.4g}"
    return "-" if value is None else _on_screen(str(value))
