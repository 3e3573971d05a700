"""The words and spellings that tables use."""

from __future__ import annotations

import re


def word(name: str) -> str:
    """A column's name without its case, punctuation or unit.

    >>> word("Unique ID"), word("Time (UTC)")
    ('uniqueid', 'time')
    """
    return re.sub(r"(?<=.)\s*[(\[].*|[\W_]", "", name.casefold())


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


BLANKS = _words("na nan null") | {""}  # how programs write an empty cell
MISSING = BLANKS | _words("n/a #n/a <na> n.a. nat none nil missing . .. ... - -- ? : \\n")

DATES = _words("ds yyyymmdd yyyymm date datetime timestamp dt datum fecha observationdate")
TIMES = DATES | _words("time ts t period step zeit epoch unixtime timeidx")
VALUES = ("y", "target", "value", "obsvalue")  # in order of preference
KEYS = _words(
    "uniqueid id key series store shop item sku product sensor device meter station site region"
    " dept department customer"
)
COUNTERS = _words("index idx no row record rownames unnamed0 instant indexlevel0")
# The parts of a time that may each have a column, largest first.
PARTS = {
    "year": _words("year yr yyyy yy jahr fy fiscalyear financialyear"),
    "quarter": _words("quarter qtr yearquarter"),
    "month": _words("month mon mo mm monat"),
    "week": _words("week wk yearweek yyyyww"),
    "doy": _words("doy dayofyear"),
    "day": _words("day dy dd tag"),
    "hour": _words("hour hr hh hourending stunde"),
    "minute": _words("minute"),
    "second": _words("second"),
}
KNOWN = TIMES.union(VALUES, KEYS, COUNTERS, *PARTS.values())

MONTH_NAME = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
DAY_NAME = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +"
FISCAL = re.compile("(?i)(?:fy ?)?([12]\\d{3})(?:[-/\u2013](?:\\d\\d)?(\\d\\d))?")  # 2019-20
UNIT = "[$€£¥₹%]"
NAMED_UNIT = "[A-Za-z°µμΩ][A-Za-z°µμΩ²³/ ]{0,11}"  # after a number: MiB, °C, req/s
CLOCK_SPAN = "(\\d\\d?:\\d\\d)(?::00)? ?[-\u2013] ?\\d\\d?:\\d\\d(?::\\d\\d)?"  # 09:00-10:00

# These two only sort cells into kinds. Parsing is stricter.
LIKE_TIME = re.compile(
    rf"""(?:{DAY_NAME.replace(" ", "[ ]")})?(?:
        \d{{1,4}}[-/]\d{{1,2}}(?!\d)                      # 2024-01-31, 1/31/24
      | fy\ ?\d{{4}} | \d{{4}}[-/\u2013](?:19|20)?\d\d$     # FY2020, 2019/2020
      | \d{{1,2}}[-/]\d{{4}}                              # 01/2024
      | \d{{1,4}}\.\ ?\d{{1,2}}\.\ ?\d{{1,4}}             # 31.01.2024
      | \d{{1,2}}:\d\d | \d{{8}}[ T:]\d\d                 # 18:00, 20240131T1800
      | (?:\d{{1,4}}(?:st|nd|rd|th)?[-/. ]*)?(?:{MONTH_NAME})[a-z]*[-/., ]*\d
      | \d{{2,4}}[-/ ]*(?:{MONTH_NAME})
      | \d{{4}}[- ]?[qmw]\d | q[1-4][-/ ]?\d{{4}}         # 2024Q1, Q1 2024
    )""",
    re.VERBOSE | re.IGNORECASE,
)
LIKE_NUMBER = re.compile(
    rf"(?:[-+\u2212( ]|{UNIT})*[.,]?\d[\d.,'\u2019\s]*(?:e[-+]?\d+)?(?:[-)\s]|{UNIT})*"
    r"|[-+]?inf(?:inity)?|true|false",
    re.IGNORECASE,
)
LIKE_QUANTITY = re.compile(rf"[-+\u2212]?\d[\d.,]*\s?{NAMED_UNIT}")
LIKE_UNIT = re.compile(r"[(\[].*[)\]]|[%°].*")


def part(name: str) -> str | None:
    """The part of a time that a `word` names.

    >>> part("yr"), part("sales")
    ('year', None)
    """
    return next((part for part, words in PARTS.items() if name in words), None)
