"""Parses the time of each row, from one column or from several that hold its parts."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

import duckdb
import numpy as np

from streamts.tables import formats, vocabulary
from streamts.tables.cells import literal
from streamts.tables.messages import TableError, note, quote
from streamts.tables.numbers import Floats, read_numbers
from streamts.tables.sheet import Column, Kind, Sheet
from streamts.timegrid.frequency import DAY, SECOND, Ints
from streamts.timegrid.inference import is_even
from streamts.timegrid.zones import Zone

_UNREAD = np.iinfo(np.int64).min
_UNITS = {"s": SECOND, "ms": 1e3, "us": 1.0, "ns": 1e-3}  # in microseconds
_CLOCK_PARTS = {"hour": 3_600, "minute": 60, "second": 1}
_DATE_PARTS = {"quarter": "'Q' || ltrim({}, 'Qq')", "week": "'W' || ltrim({}, 'Ww')"}
_SPAN = f"^{vocabulary.CLOCK_SPAN}$"  # which has no UTC offset
_MIDNIGHT = r"([ T])24(:00(?::00)?)$"  # that ends a day
_WITH_YEAR = {"quarter": r"([12]\d{3})\D?([1-4])", "week": r"([12]\d{3})\D?([0-5]?\d)(?:\.0)?"}
_FISCAL = vocabulary.FISCAL.pattern
_NAME = rf"(?:{vocabulary.MONTH_NAME})[a-z]*"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_YEARLESS = (  # a month's name and a number, or any two fields and a time of day
    rf"(?i)(?:{vocabulary.DAY_NAME})?(?:(?:{_DAY}\W*{_NAME}|{_NAME}\W*{_DAY})(?:,? +\d+:\d.*)?"
    r"|\d\d?[-/.]\d\d?\.?,? +\d+:\d.*)"
)
_SERIAL_OF_1970 = 25_569  # spreadsheets count days from 1899-12-30
_FIRST, _LAST = (int(np.datetime64(day, "us").astype(np.int64)) for day in ("1000", "10000"))


class Times(NamedTuple):
    values: Ints  # step numbers, or microseconds from 1970 on the wall clock
    dated: bool
    offsets: Ints | None = None  # microseconds east of UTC, if the table gives them
    zone: Zone = None  # theirs, if that is known too


def read_times(sheet: Sheet, columns: Sequence[Column], form: str | None) -> Times:
    """`form` is `--time-format`."""
    if not columns:
        return Times(np.arange(len(sheet.select("row")[0])), dated=False)
    first = columns[0]
    if len(columns) == 1 and first.type.startswith(("DATE", "TIMESTAMP")):
        is_zoned = "ZONE" in first.type or "TZ" in first.type
        micros = f"epoch_us({first.raw}::{'TIMESTAMPTZ' if is_zoned else 'TIMESTAMP'})"
        [values] = sheet.select(f"coalesce({micros}, {_UNREAD})")
        _check_read(sheet, first.text, _is_read(values))
        return Times(values, True, np.zeros_like(values) if is_zoned else None)
    part = vocabulary.part(first.word) or ""
    pattern = _WITH_YEAR.get(part) if len(columns) == 1 and not form else None
    if pattern and all(re.fullmatch(pattern, cell) for cell in first.sample):  # 202405 is no month
        spelled = f"regexp_replace({first.text}, '^{pattern}$', '\\1 {part[0]}\\2')"
        return _from_text(sheet, [spelled], None)
    if len(columns) == 1 and first.kind is Kind.NUMBER and "%" not in (form or ""):
        if times := _from_numbers(sheet, first, form):
            return times
    elif form in (*_UNITS, "steps", "excel"):
        raise TableError(f"--time-format {form} needs one column of numbers as the time.")
    if form and "%" in form:
        return _from_text(sheet, [column.text for column in columns], form)
    return _from_parts(sheet, columns, form)


def _from_parts(sheet: Sheet, columns: Sequence[Column], form: str | None) -> Times:
    """Hours are added to the date, and not parsed with it, since some tables count them to 24."""
    texts: list[str] = []
    clock = []
    for column in columns:
        part = vocabulary.part(column.word) if len(columns) > 1 else None
        if part in _CLOCK_PARTS and column.kind is Kind.NUMBER:
            clock.append((column, _CLOCK_PARTS[part]))
            continue
        text = f"regexp_replace({column.text}, '{_SPAN}', '\\1')" if texts else column.text
        if part or (column.kind is Kind.NUMBER and column is columns[0]):
            text = f"regexp_replace({text}, '\\.0$', '')"
        if part == "year" and column is columns[0] and columns[1].kind is not Kind.TIME:
            text = _calendar_year(sheet, text, *columns[:2])
        texts.append(_DATE_PARTS.get(part or "", "{}").format(text))
        if part == "doy":
            form = "%Y %j"
    times = _from_text(sheet, texts or ["''"], form)
    for column, seconds in clock:
        amounts = read_numbers(sheet, column, (), None)
        most = 24 if seconds == _CLOCK_PARTS["hour"] else 60
        _check_read(sheet, column.text, (amounts >= 0) & (amounts <= most))
        times.values[:] += np.rint(amounts * seconds * SECOND).astype(np.int64)
    return times


def _calendar_year(sheet: Sheet, text: str, year: Column, part: Column) -> str:
    """SQL for it. If each year lists April to March, say, then January to March are in the next."""
    start = f"regexp_replace({text}, '^{_FISCAL}$', '\\1')"
    [years] = sheet.cells.arrays(
        f"SELECT list(label ORDER BY first) FROM (SELECT {start} AS year, {part.text} AS label,"
        " min(row) AS first FROM body GROUP BY ALL) GROUP BY year"
    )
    lists = [[(_place_in_year(label), label) for label in labels] for labels in years]
    late = {each for listed in lists for each in listed if each < listed[0]}
    n_turns = sum(len(listed) > 3 and listed[-1] < listed[0] for listed in lists)
    if n_turns > 1 and all(x == sorted(x, key=lambda each: (each in late, each)) for x in lists):
        note(f"Took the years as fiscal ones, which pass New Year at {part.name} {min(late)[1]}.")
        labels = ", ".join(literal(label) for _, label in late)
        return f"concat(try_cast({start} AS INT) + ({part.text} IN ({labels}))::INT)"
    if year.kind is Kind.TIME and part.sample[0].isalpha():
        raise TableError(
            f"Nothing shows when a year such as {quote(year.sample[0])} begins. List each one's "
            "months in their order, or give calendar years."
        )
    return start


def _place_in_year(label: str) -> int:
    """Grows with the month, quarter or week, be it a number or a name."""
    number = re.search(r"\d+", label)
    return int(number[0]) if number else vocabulary.MONTH_NAME.find(label[:3].lower())


def _from_numbers(sheet: Sheet, column: Column, form: str | None) -> Times | None:
    """None if the numbers are the digits of dates, as in 20240131."""
    numbers = read_numbers(sheet, column, (), None)
    _check_read(sheet, column.text, ~np.isnan(numbers))
    if form not in (*_UNITS, "steps", "excel"):
        form = _meaning(column, numbers)
        if form == "digits":
            return None
        if form != "steps" and column.word not in vocabulary.PARTS["year"]:
            meaning = {"excel": "a spreadsheet's days", "years": "years"}.get(form)
            note(
                f"Took {quote(column.name)} as {meaning or f'Unix time in {form}'}. "
                "If it counts steps, pass --time-format steps."
            )
    if form == "steps":
        is_step = (numbers == np.rint(numbers)) & (np.abs(numbers) < 2**53)
        _check_read(sheet, column.text, is_step, "--time none to take the rows in order")
        return Times(numbers.astype(np.int64), dated=False)
    if form == "years":
        months = np.floor((numbers - 1970) * 12 + 0.1).astype(np.int64)  # 1949.08 is February
        micros = months.astype("M8[M]").astype("M8[us]").astype(np.int64)
    elif form == "excel":
        micros = np.rint((numbers - _SERIAL_OF_1970) * (DAY / SECOND)) * SECOND
    else:
        micros = np.rint(numbers * _UNITS[form])
    _check_read(sheet, column.text, _is_read(micros))
    values = micros.astype(np.int64)
    return Times(values, True, np.zeros_like(values) if form in _UNITS else None)


def _meaning(column: Column, numbers: Floats) -> str:
    low, high = numbers.min(), numbers.max()
    is_whole = bool((numbers == np.rint(numbers)).all())
    is_counter = column.word in ("t", "step", "timeidx")
    if not is_counter and low >= 1000 and high < 2200:
        is_named = column.word in vocabulary.PARTS["year"] or "date" in column.word
        gaps = np.diff(np.unique(numbers))
        if (is_named or (low > 1600 and high < 2100)) and gaps.min(initial=1) > 1 / 14:
            return "years"
    if is_whole and not is_counter and all(map(formats.DIGITS.fullmatch, column.sample)):
        return "digits"
    for unit, size in _UNITS.items():
        if not is_counter and low * size >= 1e14 and high * size < 1e16:  # 1973 to 2286
            return unit
    if not is_counter and low > 20_000 and high < 60_000:  # 1954 to 2064
        return "excel"
    return "steps"


def _from_text(sheet: Sheet, texts: Sequence[str], form: str | None) -> Times:
    """Parse each distinct spelling once, in every way that fits, and see if they agree."""
    cells, text = sheet.cells, " || ' ' || ".join(texts)
    cells.db.execute(
        f"""CREATE OR REPLACE TABLE spelled AS SELECT row, {text} AS text FROM body;
        CREATE OR REPLACE TABLE stamps AS SELECT text,
            CASE WHEN length(text) > 16 THEN {formats.start_of("text")} ELSE text END AS start,
            regexp_extract(start, {literal(formats.ZONE)}, 2) AS zone,
            CASE WHEN zone = '' THEN start
                ELSE regexp_replace(start, {literal(formats.ZONE)}, '\\1') END AS written,
            CASE WHEN contains(written, '24:00')
                THEN regexp_replace(written, '{_MIDNIGHT}', '\\100\\2') ELSE written END AS wall
        FROM (SELECT DISTINCT text FROM spelled)"""
    )
    [which] = cells.arrays("SELECT stamps.rowid FROM spelled JOIN stamps USING (text) ORDER BY row")
    [ends_day] = cells.arrays("SELECT wall <> written FROM stamps ORDER BY rowid")
    if "%" not in (form or ""):
        _read_fiscal_years(sheet)
        _check_years(sheet, which)
    try:
        readings = {
            name: cells.arrays(
                f"SELECT coalesce(epoch_us({parse}), {_UNREAD}) FROM stamps ORDER BY rowid"
            )[0]
            for name, parse in formats.candidates(cells, form).items()
        }
    except duckdb.Error:
        raise TableError(
            f"Cannot use --time-format {quote(form)}. Write it with strftime's codes, such as "
            "'%d/%m/%Y %H:%M'."
        ) from None
    best = max(map(_is_read, readings.values()), key=lambda is_read: is_read[which].sum())
    _check_read(sheet, text, best[which])
    whole = {name: values for name, values in readings.items() if _is_read(values).all()}
    times = _choose(sheet, whole) + DAY * ends_day
    return Times(times[which], True, _offsets(sheet, text, which))


def _read_fiscal_years(sheet: Sheet) -> None:
    """2000-01 is a month, unless every row names a year and the next."""
    year, end = (f"regexp_extract(wall, '{_FISCAL}', {i})" for i in (1, 2))
    follows = f"{end} = '' OR try_cast({end} AS INT) = (try_cast({year} AS INT) + 1) % 100"
    if sheet.cells.rows(
        f"FROM stamps WHERE NOT regexp_full_match(wall, '{_FISCAL}') OR NOT ({follows}) LIMIT 1"
    ):
        return
    [(n, example, first)] = sheet.cells.rows(f"SELECT count(*), min(wall), min({year}) FROM stamps")
    if example != first and (n > 1 or not "-01" <= example[4:] <= "-12"):
        sheet.cells.db.execute(f"UPDATE stamps SET wall = {year}")
        note(f"Took times such as {quote(example)} as years, and dated that one {first}-01-01.")


def _check_years(sheet: Sheet, which: Ints) -> None:
    """`March 12` names a month of 2012 only if the number changes no more than a year would."""
    if sheet.cells.rows(f"FROM stamps WHERE NOT regexp_full_match(wall, '{_YEARLESS}') LIMIT 1"):
        return
    walls = [wall for (wall,) in sheet.cells.rows("SELECT wall FROM stamps ORDER BY rowid")]
    walls = [walls[i] for i in which[np.sort(np.unique(which, return_index=True)[1])]]
    numbers = [re.findall(r"\d+", wall)[0] for wall in walls]
    remedy = "Add it to them, or join its column to theirs with --time"
    if not any(":" in wall for wall in walls):
        if max(map(int, numbers)) > 31:
            return
        pairs = itertools.pairwise(zip(walls, numbers, strict=True))
        turns = sum(a != b and not re.search("(?i)dec.*jan", x + y) for (x, a), (y, b) in pairs)
        if 2 * turns < len(walls):
            return
        form = re.sub("(?i)[a-z]+", lambda name: "%b" if len(name[0]) == 3 else "%B", walls[0])
        form = form.replace(numbers[0], "%y")
        remedy += f". If {numbers[0]} is the year, pass --time-format {quote(form)}"
    raise TableError(f"Dates such as {quote(walls[0])} have no year. {remedy}.")


def _choose(sheet: Sheet, readings: dict[str, Ints]) -> Ints:
    """Choose between day first and month first, if only one of them spaces the times evenly."""
    first, *others = readings.values()
    differs = np.any([values != first for values in others], axis=0)
    if not differs.any():
        return first
    [(example,)] = sheet.cells.rows(
        f"SELECT min(text) FROM stamps WHERE rowid = {np.argmax(differs)}"
    )
    even = [name for name, values in readings.items() if is_even(values)]
    flags = " or ".join(f"--time-format {name}" for name in readings if [name] != even)
    if len(even) != 1:
        raise TableError(
            f"Dates such as {quote(example)} could be {' or '.join(readings).replace('-', ' ')}. "
            f"Pass {flags}."
        )
    note(
        f"Read dates such as {quote(example)} {even[0].replace('-', ' ')}, since only that spaces "
        f"them evenly. If that is wrong, pass {flags}."
    )
    return readings[even[0]]


def _offsets(sheet: Sheet, text: str, which: Ints) -> Ints | None:
    if not sheet.cells.rows("SELECT 1 FROM stamps WHERE zone <> '' LIMIT 1"):
        return None
    epoch = "try_cast('1970-01-01 00:00:00' || regexp_extract(zone, '[-+][0-9:]+') AS TIMESTAMPTZ)"
    [offsets] = sheet.cells.arrays(
        f"SELECT if(zone = '', {_UNREAD}, -epoch_us({epoch})) FROM stamps ORDER BY rowid"
    )
    _check_read(sheet, text, offsets[which] != _UNREAD, "every time a UTC offset, or none", "Give")
    return offsets[which]


def _is_read(micros: np.ndarray) -> np.ndarray:
    return (micros >= _FIRST) & (micros < _LAST)


def _check_read(
    sheet: Sheet,
    text: str,
    is_read: np.ndarray,
    remedy: str = "--time-format for its spelling, or --time with another column",
    verb: str = "Correct it, or pass",
) -> None:
    if is_read.all():
        return
    [(row, cell)] = sheet.cells.rows(
        f"SELECT row, {text} FROM body ORDER BY row LIMIT 1 OFFSET {np.argmin(is_read)}"
    )
    raise TableError(
        f"Cannot read the time {quote(cell)} on {sheet.cells.where(row)}. {verb} {remedy}."
    )
