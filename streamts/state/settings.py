"""Settings compared as data, all the way down."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from streamts.state.container import StateError


def check_same(ours: dict[str, Any], stored: dict[str, Any]) -> None:
    """Refuse stored settings that differ from ours, and name the first that does."""
    for name in ours:
        for (path, mine), (_, theirs) in zip(
            _flatten(name, ours[name]), _flatten(name, stored[name]), strict=False
        ):
            if mine != theirs:
                raise StateError(f"The state was stored with {path}={theirs}, not {mine}.")


def _flatten(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Each container comes before its contents, so two walks agree until they first differ."""
    if hasattr(value, "_get_params"):  # River's, which gives a nested model as (class, settings)
        value = type(value), getattr(value, "_settings", value._get_params)()
    match value:
        case (type() as cls, dict(settings)):
            yield path, f"{cls.__module__.partition('.')[0]}.{cls.__name__}"
            yield from _flatten(path, settings)
        case dict():
            yield path, list(value)
            for name, item in value.items():
                yield from _flatten(f"{path}.{name}", item)
        case list() | tuple() if not all(isinstance(item, str | int | float) for item in value):
            yield f"len({path})", len(value)
            for i, item in enumerate(value):
                yield from _flatten(f"{path}[{i}]", item)
        case int() | float() | set() | frozenset() if value == value:
            yield path, value
        case _:
            yield path, re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))
