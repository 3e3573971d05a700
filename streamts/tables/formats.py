"""The spellings of dates, as SQL that parses the column `wall` of the table `stamps`.

Any spelling but ISO 8601 is first reduced to words with one space between them, so that
`31/01/2024 18.00` and `31-01-2024, 18:00` need one format and not two.
"""

from __future__ import annotations

import datetime as dt
import functools
import re

from streamts.tables import vocabulary
from streamts.tables.cells import Cells, literal

ZONE = (
    r"(\d:\d\d(?:[.,]\d+)?(?: ?[AP]M)?|T\d{4,6}) ?"
    r"((?:UTC|GMT)?[-+][01]\d(?::?[0-5]\d)?(?: UTC)?|[Zz]|UTC|GMT)$"
)
DIGITS = re.compile(r"(1[6-9]|2[01])\d\d(0[1-9]|1[0-2])([0-3]\d([0-2]\d([0-5]\d){0,2})?)?")

_DATE = r"\d{1,4}[-./]\d\d?[-./]\d{1,4}"
_TO = "(?:[-\u2013]|to)"
# Spans of time, whose first group is the start: two dates, or two times of day after one date.
_SPANS = [
    rf"^({_DATE}.*?)(?: \(\w+\))? ?(?:{_TO}|/) ?{_DATE}.*$",
    rf"^(.*\d:\d\d(?: ?[AP]M)?) {_TO} .*\d:\d\d.*$",
]
_ISO = r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?)?)?"
_REWRITES = [
    (f"^{vocabulary.DAY_NAME}", ""),
    (r"(\d)(st|nd|rd|th)\b", r"\1"),
    (r"^(\d{4})(\d\d)(\d\d)?(?:[t :]?(\d\d)(\d\d)?(\d\d)?)?( |$)", r"\1 \2 \3 \4 \5 \6 "),
    (r"(\d)(?:[tm]|h)(\d)", r"\1 \2"),
    (f"({vocabulary.MONTH_NAME})[a-z]*", r" \1 "),
    (r"([ap])\.?m\.?$", r" \1m"),
    (r"^(q[1-4])[-/ ]*(\d{4})$", r"\2\1"),
    *((rf"^(\d{{4}})[-/ ]*q{q + 1}$", rf"\1 {3 * q + 1}") for q in range(4)),
    (r"(\d)[- ]?([wm])", r"\1 \2"),
    (r" m(\d)", r" \1"),
    (r"[-/.,:_\s\pZ]+", " "),
]
_CLOCKS = ["", " %H %M", " %H %M %S", " %H %M %S %n", " %H", " %I %M %p", " %I %M %S %p", " %I %p"]
_ORDERS = {
    "day-first": ["%d %m %Y", "%d %m %y", "%d %b %y"],
    "month-first": ["%m %d %Y", "%m %d %y"],
    "year-first": ["%y %m %d", "%y %b %d"],
}
_PLAIN_DAYS = ["%Y %m %d", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%b %d %y"]
_PLAIN_MONTHS = ["%Y %m", "%m %Y", "%b %Y", "%Y %b", "%b %y", "%y %b", "%Y", "%G w%V", "%G w%V %u"]
_YEARS_AHEAD = 10  # a year of two digits that is further off belongs to the last century


def start_of(text: str) -> str:
    """SQL for the start of a span of time, or else for the text as it is."""
    for span in _SPANS:
        text = f"regexp_replace({text}, {literal(span)}, '\\1')"
    return text


def candidates(cells: Cells, form: str | None) -> dict[str, str]:
    """SQL for each way of reading the times that fits some of them."""
    if form and "%" in form:
        start = re.sub(r"^((%.).*?)\W*(?:to )?\2.*", r"\1", form)  # if it spells out a span
        return {form: _parse("wall", [re.sub(r" ?(%z|%Z|Z)$", "", start)])}
    [(is_iso,)] = cells.rows(f"SELECT bool_and(regexp_full_match(wall, '{_ISO}')) FROM stamps")
    if is_iso:
        return {"ISO": "try_cast(wall AS TIMESTAMP)"}
    words = functools.reduce(
        lambda sql, rule: f"regexp_replace({sql}, {literal(rule[0])}, {literal(rule[1])}, 'g')",
        _REWRITES,
        "lower(wall)",
    )
    cells.db.execute(
        f"ALTER TABLE stamps ADD words VARCHAR; UPDATE stamps SET words = trim({words})"
    )
    # One example of each shape, such as `9 a 9999`, shows which formats are worth a full pass.
    shapes = [
        shape
        for (shape,) in cells.rows(
            "SELECT DISTINCT translate(words, '012345678', '999999999') FROM stamps LIMIT 1000"
        )
    ]
    plain = _fitting([day + clock for day in _PLAIN_DAYS for clock in _CLOCKS], shapes)
    found = {
        name: _fitting([day + clock for day in days for clock in _CLOCKS], shapes)
        for name, days in _ORDERS.items()
        if form in (name, None)
    }
    # Nobody writes 31/01/24 or 31-Jan-24 with the year first, but some do write 24-01-31.
    if form is None and not cells.rows(
        r"FROM stamps WHERE regexp_full_match(wall, '\d\d-\d\d-.*') LIMIT 1"
    ):
        del found["year-first"]
    found = {name: forms for name, forms in found.items() if forms} or {"plain": []}
    days = {name: _parse("words", plain + forms) for name, forms in found.items()}
    # Among days, a month or a year is a total, and must not pass for its first day.
    return days | {"months": _parse("words", _fitting(_PLAIN_MONTHS, shapes))}


def _fitting(forms: list[str], shapes: list[str]) -> list[str]:
    codes = {"%Y": "9999", "%G": "9999", "%y": "99", "%b": "[a-z]{3}", "%p": "[ap]m", "%n": "9+"}

    def fits(form: str) -> bool:
        pattern = re.sub("%.", lambda code: codes.get(code[0], "99?"), form)
        return any(re.fullmatch(pattern, shape) for shape in shapes)

    return list(filter(fits, forms))


def _parse(text: str, forms: list[str]) -> str:
    """SQL that tries each format. DuckDB would take `24` for `%Y`, as a year in antiquity."""
    latest = dt.date.today().year + _YEARS_AHEAD
    tries = ["NULL::TIMESTAMP"]
    for form in forms:
        time = f"try_strptime({text}, {literal(form)})::TIMESTAMP"
        if "%y" in form:
            time = f"{time} - to_years(100 * (year({time}) > {latest})::INT)"
        is_real = f"year({time}) >= 1000"
        if form.startswith("%G"):  # and a week 53 that the year lacks for the next one's first
            is_real += f" AND starts_with({text}, isoyear({time})::VARCHAR)"
        tries.append(f"CASE WHEN {is_real} THEN {time} END")
    return f"coalesce({', '.join(tries)})"
