"""Finds and reads the features: columns of numbers, and of categories."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from streamts.tables import roles, vocabulary
from streamts.tables.cells import literal
from streamts.tables.messages import TableError, listing, note, quote, warn
from streamts.tables.numbers import Floats
from streamts.tables.sheet import Column, Kind, Sheet, kind_of
from streamts.tables.times import Times

MAX_CATEGORIES = 30


def _filled(sheet: Sheet, columns: Sequence[Column]) -> list[NDArray[np.bool_]]:
    blanks = ", ".join(map(literal, vocabulary.BLANKS))
    return sheet.select(*(f"lower({column.text}) NOT IN ({blanks})" for column in columns))


def left_blank(sheet: Sheet, columns: Sequence[Column], times: Times) -> list[Column]:
    """The usually filled columns that the rows of the last time leave empty."""
    is_last = times.values == times.values.max()
    pairs = zip(columns, _filled(sheet, columns), strict=True)
    return [column for column, has in pairs if not has[is_last].any() and has.mean() > 0.5]


def known_ahead(
    sheet: Sheet, value: Column, others: Sequence[Column], times: Times, y: Floats
) -> list[Column]:
    """The columns that go on after the last value, in rows that leave it empty."""
    is_ahead = times.values > times.values[~np.isnan(y)].max(initial=np.iinfo(np.int64).min)
    if is_ahead.all() or not is_ahead.any():
        return []

    def recurs(column: Column) -> bool:
        """A remark on why a value is absent is no feature."""
        codes, names = _categories(sheet, column)
        is_seen = np.isin(codes[is_ahead], codes[~np.isnan(y)]).all()
        return bool(is_seen and len(names) <= MAX_CATEGORIES and np.ptp(codes))

    others = [c for c in others if (recurs(c) if c.kind is Kind.TEXT else roles.is_measure(c))]
    has_value, *filled = _filled(sheet, [value, *others])
    if has_value[is_ahead].any():
        return []
    found = [column for column, has in zip(others, filled, strict=True) if has[is_ahead].all()]
    if found:
        note(
            f"The last rows have no value but do have {roles.names_of(found)}, taken as features "
            "known ahead. To do without, pass --exog none."
        )
    return found


def as_before(columns: Sequence[Column], earlier: Sequence[str]) -> list[Column]:
    """The columns that the `earlier` features were read from, in their order."""
    found = [c for name in earlier for c in columns if _own(c, [name]) is not None]
    return [column for i, column in enumerate(found) if column not in found[:i]]


def _own(column: Column, features: Sequence[str]) -> list[str] | None:
    """The column's categories among `features`: none if it is there as numbers, None if absent."""
    name, features = column.name.casefold(), [feature.casefold() for feature in features]
    names = [f.removeprefix(name + "=") for f in features if f.startswith(name + "=")]
    return [] if name in features else names or None


def read_features(
    sheet: Sheet,
    columns: Sequence[Column],
    numbers: Callable[[Column], Floats],
    earlier: Sequence[str],
) -> dict[str, Floats]:
    """A column of text gives a feature of 0 or 1 for each category, such as `promo=tv`."""
    if len({column.name for column in columns}) < len(columns):
        raise TableError("Two --exog columns have the same name. Rename one in the header.")
    features = {}
    for column in columns:
        known = _own(column, earlier)
        if not (known if known is not None else _is_categorical(column)):
            features[column.name] = numbers(column)
            continue
        codes, names = _categories(sheet, column)
        if len(names) > MAX_CATEGORIES:
            raise TableError(
                f"Column {quote(column.name)} has {len(names):,} categories, and the limit for a "
                f"feature is {MAX_CATEGORIES}. Group the rare ones, or leave it out of --exog."
            )
        if known and (new := [name for name in names if name not in known]):
            warn(f"The state has no effect for {listing(new)} in {quote(column.name)}.")
        for name in known or names:
            code = names.index(name) if name in names else -2
            features[f"{column.name}={name}"] = (codes == code).astype(float)
    return features


def _is_categorical(column: Column) -> bool:
    """Some tables write 0 for no category. Among many numbers, text is a mistake."""
    kinds = [kind_of(cell) for cell in set(column.sample)]
    return kinds.count(Kind.TEXT) >= max(kinds.count(Kind.NUMBER), 1) or column.kind is Kind.TIME


def _categories(sheet: Sheet, column: Column) -> tuple[NDArray[np.int64], list[str]]:
    """Each row's place among the names. It is -1 for a cell such as `none` or an empty one."""
    [cells] = sheet.select(column.label)
    spelled = {cell: cell.casefold() for cell in set(cells)}
    names = sorted(set(spelled.values()) - vocabulary.MISSING)
    codes = {name: code for code, name in enumerate(names)}
    return np.array([codes.get(spelled[cell], -1) for cell in cells]), names
