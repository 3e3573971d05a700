"""Keys, and the fields that hold them.

A key of one field is text or a whole number. A key of several is a tuple of those, and its `Name`
is a tuple too.
"""

from __future__ import annotations

import numbers
import re
import reprlib
from collections.abc import Sequence
from typing import Any

import numpy as np

MAX_KEY_LENGTH = 1_024

_SURROGATE = re.compile("[\ud800-\udfff]")

Key = str | int | tuple[str | int, ...]
Name = str | tuple[str, ...]


def check_name(key: Any) -> Name:
    if isinstance(key, str):
        return key
    if not (isinstance(key, list | tuple) and key and all(isinstance(x, str) for x in key)):
        raise ValueError(f"key must be the name of a field, or a list of names, but is {key!r}.")
    return tuple(key)


def fields_of(name: Name) -> tuple[str, ...]:
    return (name,) if isinstance(name, str) else name


def parts_of(key: Any) -> tuple[Any, ...]:
    return key if type(key) is tuple else (key,)


def check_key(name: Name, key: Any) -> Key:
    """`key` as a built-in str or int, or as a tuple of those if `name` is one."""
    if isinstance(name, str):
        return _check_part(name, key)
    if not isinstance(key, tuple | list) or len(key) != len(name):
        raise ValueError(f"A key must be a tuple of {', '.join(name)}, not {reprlib.repr(key)}.")
    return tuple(map(_check_part, name, key))


def _check_part(name: str, key: Any) -> str | int:
    if isinstance(key, str):
        if len(key) > MAX_KEY_LENGTH:
            raise ValueError(
                f"{name} has {len(key):,} characters; the limit is {MAX_KEY_LENGTH:,}."
            )
        if not key.isascii() and _SURROGATE.search(key):
            raise ValueError(f"{name} is not valid Unicode: {reprlib.repr(key)}.")
        return str.__str__(key)
    if type(key) is np.int64 or (type(key) is int and -(2**63) <= key < 2**64):
        return int(key)
    # A column of whole numbers turns into floats when one is missing.
    exact = isinstance(key, float) and key.is_integer() and abs(key) < 2**53
    whole = exact or isinstance(key, numbers.Integral)
    if not whole or isinstance(key, bool) or not -(2**63) <= key < 2**64:
        shown = "larger" if type(key) is int else reprlib.repr(key)
        raise ValueError(f"{name} must be text or a 64-bit whole number, but is {shown}.")
    return int(key)


def are_plain(keys: list[Any]) -> bool:
    """A quick test that the usual kinds of key pass, and `check_key` would leave as they are."""
    kinds = set(map(type, keys))
    if kinds == {str}:
        return max(map(len, keys)) <= MAX_KEY_LENGTH and all(map(str.isascii, keys))
    return kinds == {int} and min(keys) >= -(2**63) and max(keys) < 2**64


def fit(name: Name, keys: Sequence[Any]) -> bool:
    """Whether stored keys have the fields of `name`."""
    if isinstance(name, str):
        return set(map(type, keys)) <= {str, int}
    return all(type(k) is tuple and len(k) == len(name) and fit("", k) for k in keys)


def key_in(name: Name, event: Any) -> Key:
    return check_key(name, event[name] if isinstance(name, str) else [event[x] for x in name])


def as_fields(name: Name, key: Key) -> dict[str, Any]:
    """
    >>> as_fields(("store", "dept"), (7, "toys"))
    {'store': 7, 'dept': 'toys'}
    """
    return dict(zip(fields_of(name), parts_of(key), strict=True))


def as_columns(name: Name, keys: Sequence[Any]) -> dict[str, Any]:
    """A NumPy column for each field."""
    if isinstance(name, str):
        return {name: _column(keys)}
    return {field: _column([key[i] for key in keys]) for i, field in enumerate(name)}


def _column(parts: Sequence[Any]) -> Any:
    whole = bool(parts) and all(type(part) is int and part < 2**63 for part in parts)
    return np.array(parts, np.int64 if whole else object)
