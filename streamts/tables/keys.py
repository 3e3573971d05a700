"""Reads the key of each row, and finds the columns that hold it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from streamts.tables import roles
from streamts.tables.messages import TableError, quote, warn
from streamts.tables.sheet import Column, Kind, Sheet
from streamts.tables.times import Times
from streamts.timegrid.frequency import Ints

_FEWEST_ROWS = 3  # for each key, on average; a column with more keys than that holds remarks
_MOST_CANDIDATES = 8


class Keys(NamedTuple):
    codes: Ints  # each row's place in `names`
    names: list[str] | None  # None if the table is one series, with no key

    def ranks(self) -> Ints:
        """Each row's place among the rows of its key."""
        order = np.argsort(self.codes, kind="stable")
        ranks = np.empty_like(order)
        ranks[order] = np.arange(len(order)) - np.searchsorted(self.codes[order], self.codes[order])
        return ranks

    def for_each(self, columns: Sequence[str]) -> Keys:
        """The keys of the table repeated once for each of several value columns."""
        if len(set(columns)) < len(columns):
            raise TableError("Two --value columns have the same name. Rename one in the header.")
        n = len(columns)
        codes = np.concatenate([self.codes * n + i for i in range(n)])
        if self.names is None:
            return Keys(codes, list(columns))
        return Keys(codes, [f"{key}/{_escaped(name)}" for key in self.names for name in columns])


def read_keys(sheet: Sheet, columns: Sequence[Column]) -> Keys:
    """Keys are text, so that `007` is not `7`. Those of several columns are joined by `/`."""
    cells = sheet.cells
    if not columns:
        return Keys(sheet.select("0::BIGINT")[0], None)
    raws = ", ".join(column.raw for column in columns)
    same = " AND ".join(f"body.{c.raw} IS NOT DISTINCT FROM keys.{c.raw}" for c in columns)
    texts = ", ".join(column.label for column in columns)
    cells.db.execute(
        f"CREATE OR REPLACE TABLE keys AS SELECT {raws}, min(row) AS first FROM body GROUP BY ALL"
    )
    spelled = cells.rows(f"SELECT first, {texts} FROM keys ORDER BY rowid")
    if empty := [row for row, *parts in spelled if not any(parts)]:
        raise TableError(
            f"The key {quote(columns[0].name)} is empty on {cells.where(min(empty))}. Fill it in, "
            "or choose another column with --key."
        )
    labels = [parts[0] if len(parts) == 1 else join(parts) for _, *parts in spelled]
    names = sorted(set(labels), key=_natural)
    _check_case(names)
    codes = {name: code for code, name in enumerate(names)}
    [which] = cells.arrays(f"SELECT keys.rowid FROM body JOIN keys ON {same} ORDER BY row")
    return Keys(np.array([codes[label] for label in labels])[which], names)


def _check_case(names: Sequence[str]) -> None:
    spellings = {name.casefold(): name for name in names}
    if len(spellings) < len(names):
        name = next(name for name in names if spellings[name.casefold()] != name)
        warn(
            f"The keys {quote(name)} and {quote(spellings[name.casefold()])} differ only in letter "
            "case, and count as two series. Spell them alike if they are one."
        )


def find_keys(
    sheet: Sheet, columns: Sequence[Column], times: Times | None, *, are_labels: bool
) -> list[Column]:
    """The fewest columns that tell apart the rows of a time; numbers too, if `are_labels`."""
    if conventional := [column for column in columns if column.word == "uniqueid"]:
        return conventional[:1]
    if times is None:
        return []
    found = _telling_apart(sheet, [*filter(_could_be_key, columns)], times)
    return found or _telling_apart(sheet, columns if are_labels else [], times)


def _telling_apart(sheet: Sheet, columns: Sequence[Column], times: Times) -> list[Column]:
    if not (candidates := columns[:_MOST_CANDIDATES]):
        return []
    instants = times.values if times.offsets is None else times.values - times.offsets
    groups = np.unique(instants, return_inverse=True)[1]
    n_rows, n_groups = len(groups), groups.max() + 1
    hashes = zip(candidates, sheet.select(*(f"hash({c.text})" for c in candidates)), strict=True)
    codes = {c.position: np.unique(each, return_inverse=True)[1] for c, each in hashes}
    candidates = [c for c in candidates if codes[c.position].max() < n_rows / _FEWEST_ROWS]
    if 10 * n_groups > 9 * n_rows:  # a few repeats are mistakes, but series need not overlap
        return [c for c in candidates if roles.is_key_name(c) and codes[c.position].any()][:1]
    found: list[Column] = []
    while candidates and n_groups < n_rows:
        splits = [
            np.unique(groups * n_rows + codes[c.position], return_inverse=True) for c in candidates
        ]
        best = max(range(len(splits)), key=lambda i: len(splits[i][0]))
        if len(splits[best][0]) < 1.1 * n_groups:
            break
        n_groups, groups = len(splits[best][0]), splits[best][1]
        found.append(candidates.pop(best))
    # If times still repeat, these are the details of transactions, and not the names of series.
    return sorted(found) if 10 * n_groups > 9 * n_rows else []


def _could_be_key(column: Column) -> bool:
    return column.kind is Kind.TEXT or (roles.is_key_name(column) and not roles.is_measure(column))


def join(parts: Iterable[str]) -> str:
    return "/".join(map(_escaped, parts))


def split(label: str) -> tuple[str, ...]:
    """
    >>> split(join(["a/b", "", "c"]))
    ('a/b', '', 'c')
    """
    parts = re.findall(r"((?:\\.|[^\\/])*)/", label + "/", re.DOTALL)
    return tuple(re.sub(r"\\(.)", r"\1", part) for part in parts)


def _escaped(part: str) -> str:
    return part.replace("\\", "\\\\").replace("/", "\\/")


def _natural(name: str) -> tuple[str, str]:
    """
    >>> sorted(["shop 10", "shop 9"], key=_natural)
    ['shop 9', 'shop 10']
    """
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name
