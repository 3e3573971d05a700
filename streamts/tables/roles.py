"""Decides which columns hold the time, the key, the value and the features."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from streamts.tables import formats, vocabulary
from streamts.tables.messages import TableError, listing, quote
from streamts.tables.sheet import Column, Kind

_MONTH_NAME = re.compile(rf"({vocabulary.MONTH_NAME})[a-z]*\.?|m(0[1-9]|1[0-2])", re.IGNORECASE)
_TIME_OF_DAY = re.compile(
    r"\d\d?[:.]\d\d([:.]\d\d([.,]\d+)?)?( ?[ap]m|z| ?[-+\u2013] ?[\d:]+)?", re.IGNORECASE
)
_UNIX_TIME = re.compile(r"1\d{9}(\d{3})*")
_RANGES = {"year": (1000, 2199), "quarter": (1, 4), "month": (1, 12), "week": (1, 53)}
_RANGES |= {"doy": (1, 366), "day": (1, 31), "hour": (0, 24), "minute": (0, 59), "second": (0, 60)}


def named(columns: Sequence[Column], flag: str, names: Sequence[str]) -> list[Column]:
    """The columns that a flag names, by name or as `#position`, alone or joined by `,` or `+`."""
    found = []
    for name in names:
        if name.lower() == "none" and not _matches(columns, name):
            continue
        for part in [name] if _matches(columns, name) else re.split("[,+]", name):
            matches = _matches(columns, part)
            if len(matches) > 1:
                raise TableError(
                    f"Several columns are called {quote(part)}. Give {flag} one of "
                    f"{listing([f'#{column.position}' for column in matches])}."
                )
            if not matches:
                raise TableError(
                    f"No column is called {quote(part)}. Give {flag} one of {names_of(columns)}."
                )
            found += [column for column in matches if column not in found]
    return found


def _matches(columns: Sequence[Column], name: str) -> list[Column]:
    name = name.strip()
    return (
        [column for column in columns if column.name == name]
        or [column for column in columns if column.name.casefold() == name.casefold()]
        or [column for column in columns if str(column.position) == name.removeprefix("#")]
        or [c for c in columns if c.word and c.word == re.sub(r"[\W_]", "", name.casefold())]
    )


def names_of(columns: Sequence[Column]) -> str:
    return listing([column.name for column in columns])


def find_time(columns: Sequence[Column], *, has_value: bool) -> list[Column]:
    """The column of the time, or those of its parts. None at all if rows are just steps."""
    clocks = list(filter(_is_clock, columns))
    dates = [column for column in columns if column.kind is Kind.TIME and column not in clocks]
    numbers = [column for column in columns if column.kind is Kind.NUMBER]
    parts = _named_parts(columns)
    if "year" in parts and len(parts) > 1 and dates in ([], [parts["year"]]):
        return _calendar(parts) + (clocks[:1] if "day" in parts and "hour" not in parts else [])
    dates = dates or list(filter(_is_numeric_date, numbers))
    if dates:
        date = _best_date(dates)
        if _has_clock(date):
            return [date]
        if len(set(date.sample)) == len(date.sample):  # one row a day, with its sunrise, say
            clocks = list(filter(_is_called_time, clocks))
        clock = [parts[part] for part in ("hour", "minute", "second") if part in parts]
        return [date, *([c for c in clocks if c is not date][:1] or clock * ("hour" in parts))]
    if clocks and clocks[0].kind is Kind.TIME:
        raise TableError(
            f"Column {quote(clocks[0].name)} has times of day, but no column has dates. "
            "Pass --time, or --time none to take the rows in order."
        )
    if {"month", "day"} <= parts.keys():
        raise TableError(
            f"Columns {names_of([parts['month'], parts['day']])} have no year beside them. Add "
            "one, or name all the parts with --time."
        )
    has_value = has_value or any(map(has_units, columns))
    return _numbered_time(numbers) if len(numbers) + has_value > 1 else []


def clock_of(date: Column, columns: Sequence[Column]) -> list[Column]:
    """The next column, if it gives the time of day that tells apart the rows of a date."""
    if date.kind is not Kind.TIME or _has_clock(date):
        return []
    beside = [c for c in columns if c.position == date.position + 1]
    return [
        clock
        for clock in beside
        if _is_clock(clock) and _is_called_time(clock)
        if len(set(zip(date.sample, clock.sample, strict=True))) > len(set(date.sample))
    ]


def _is_clock(column: Column) -> bool:
    is_named = column.word in vocabulary.TIMES | vocabulary.PARTS["hour"]
    return _all(column, _TIME_OF_DAY) and (column.kind is Kind.TIME or is_named)


def _is_called_time(column: Column) -> bool:
    return not column.is_named or bool(re.search("(?i)time|hour|zeit|tijd|heure|hora", column.name))


def _has_clock(date: Column) -> bool:
    return any(re.search(r"(?<!0)[1-9]\d?:|0[1-9]:|:0?[1-9]", cell) for cell in date.sample)


def _is_numeric_date(column: Column) -> bool:
    if column.word in vocabulary.DATES or column.word.endswith(("date", "datum")):
        return True
    is_long = all(len(cell) >= 8 for cell in column.sample)
    is_unix = column.position == 0 and _all(column, _UNIX_TIME) and _rises(column)
    return is_unix or (is_long and _all(column, formats.DIGITS))


def _best_date(dates: Sequence[Column]) -> Column:
    """The first of the finest, since the others are then months or notes on it."""
    counts = [len(set(column.sample) - {""}) for column in dates]
    finest = [column for column, n in zip(dates, counts, strict=True) if n >= 0.9 * max(counts)]
    known = [column for column in finest if column.word in vocabulary.TIMES]
    names = [column.word.rstrip("0123456789") for column in finest]
    if len(finest) > 1 and (not known or len(set(names)) < len(names)):  # tables side by side
        raise TableError(
            f"Several columns could be the time. Choose one with --time: {names_of(finest)}."
        )
    return (known or finest)[0]


def _named_parts(columns: Sequence[Column]) -> dict[str, Column]:
    parts: dict[str, Column] = {}
    for column in columns:
        part = "month" if column.word == "period" else vocabulary.part(column.word)
        if part and _holds(column, part) and (column.word != "period" or column.kind is Kind.TEXT):
            parts.setdefault(part, column)
    return parts


def _calendar(parts: dict[str, Column]) -> list[Column]:
    clock = ["hour", "minute", "second"]
    for order in (["month", "day", *clock], ["doy", *clock], ["week"], ["month"], ["quarter"]):
        if all(part in parts for part in order if part not in clock):
            return [parts[part] for part in ("year", *order) if part in parts]
    return [parts["year"]]


def _numbered_time(numbers: Sequence[Column]) -> list[Column]:
    for column in numbers:
        if column.word in vocabulary.TIMES - {"t"} or vocabulary.part(column.word):
            return [column]
    first = numbers[0]
    if first.word == "t" or (not first.is_named and _rises(first)):
        found = []
        for column, part in zip(numbers[:-1], ("year", "month", "day", "hour"), strict=False):
            if column.is_named or not _holds(column, part):
                break
            found.append(column)
        return found or [first]
    return []


def find_values(
    columns: Sequence[Column], left_blank: Callable[[list[Column]], list[Column]]
) -> list[Column]:
    """`left_blank` picks the columns that the last rows lack, as future rows lack the value."""
    numbers = [column for column in columns if column.kind is Kind.NUMBER]
    if not any(map(is_measure, numbers)):  # beside a plain measure, `500 g` is a label
        numbers = [column for column in columns if has_units(column)] or numbers
    for name in vocabulary.VALUES:
        if called := [column for column in columns if column.word == name]:
            if len(called) == 1 and (called[0] in numbers or name == "y"):
                return called
            break
    likely = [column for column in numbers if is_measure(column)] or numbers
    if len(likely) > 1:
        if len(lacking := left_blank(likely)) == 1:
            return lacking
        stems = {re.sub(r"\d+|^(mon|tue|wed|thu|fri|sat|sun).*", "", c.word) for c in likely}
        remedy = "Choose one with --value"
        if len(likely) > 3 * len(stems):
            remedy = (
                "If each is a time, name them as such (2024-01-31, 2024, Jan or 09:00), or give "
                "each a row. If each is a series, choose with --value"
            )
        raise TableError(f"Several columns could be the value. {remedy}: {names_of(likely)}.")
    if not likely and len(columns) == 1 and columns[0].kind is Kind.EMPTY:
        return list(columns)
    if not likely:
        remedy = "Add one, or pass --separator if the columns were split wrongly"
        if columns:
            remedy = f"Otherwise name it with --value: one of {names_of(columns)}"
        raise TableError(
            "Found no column of numbers to forecast. To count the rows of each step, pass "
            f"--repeats count and --freq. {remedy}."
        )
    return likely


def has_units(column: Column) -> bool:
    """Whether most cells are a number and a unit, such as `1.5 GiB`."""
    cells = [cell for cell in column.sample if cell.lower() not in vocabulary.MISSING]
    return 2 * sum(bool(vocabulary.LIKE_QUANTITY.fullmatch(cell)) for cell in cells) > len(cells)


def is_measure(column: Column) -> bool:
    """Whether a column holds numbers that vary, and are neither labels nor parts of the time."""
    is_label = column.word in vocabulary.COUNTERS or is_key_name(column)
    is_index = column.name in ("#0", "#") and _rises(column)
    part = vocabulary.part(column.word)
    return (
        column.kind is Kind.NUMBER
        and len(set(column.sample) - {""}) > 1
        and not ((is_label and not any("." in cell for cell in column.sample)) or is_index)
        and column.word not in ("decimaldate", "decimalyear")
        and not (part and _holds(column, part))
    )


def is_key_name(column: Column) -> bool:
    has_suffix = re.search(r"(?i:[\W_](id|code|nbr|no|key))$|[a-z]I[dD]$", column.name)
    return column.word in vocabulary.KEYS or bool(has_suffix)


def _all(column: Column, pattern: re.Pattern[str]) -> bool:
    cells = list(filter(None, column.sample))
    return bool(cells) and all(map(pattern.fullmatch, cells))


def _holds(column: Column, part: str) -> bool:
    if part == "month" and _all(column, _MONTH_NAME):
        return True
    low, high = _RANGES[part]
    if part == "year" and _all(column, vocabulary.FISCAL):
        return True
    cells = [cell.lstrip("QqWw").removesuffix(".0") for cell in column.sample if cell]
    is_whole = bool(cells) and all(cell.isdecimal() and len(cell) < 5 for cell in cells)
    return is_whole and all(low <= int(cell) <= high for cell in cells)


def _rises(column: Column) -> bool:
    """Whether the column never turns back, be it oldest first or newest first."""
    try:
        numbers = [float(cell) for cell in column.sample]
    except ValueError:
        return False
    return numbers in (sorted(numbers), sorted(numbers, reverse=True))
