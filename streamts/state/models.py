"""What a class needs in order to be stored or pickled, and which classes a file may name."""

from __future__ import annotations

import abc
from typing import Any

import streamts
from streamts.state import migrations
from streamts.state.container import VERSION, StateError, check_version

_CLASSES: dict[str, type[Storable]] = {}


class Storable(abc.ABC):
    """An object that is stored as named parts. Files and pickles hold the same parts."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__.startswith("streamts."):
            _CLASSES[cls.__name__] = cls

    @abc.abstractmethod
    def _parts(self) -> dict[str, Any]:
        """Plain data and other models, ending with `fields` and `values`."""

    @abc.abstractmethod
    def _assemble(self, parts: dict[str, Any]) -> None:
        """Become what `parts` describe. Read their values with `fields.arrange`."""

    def __getstate__(self) -> dict[str, Any]:
        return {"version": VERSION} | self._parts()

    def __setstate__(self, stored: dict[str, Any]) -> None:
        parts = {"version": 1} | stored  # the first pickles had no number
        if check_version(parts["version"]) < VERSION:
            migrations.upgrade_parts(type(self), parts)
        self._assemble(parts)


def is_ours(value: Any) -> bool:
    return _CLASSES.get(type(value).__name__) is type(value)


def class_named(name: str) -> type[Storable]:
    """The only classes that loading builds are our own."""
    if name not in _CLASSES and name in streamts.__all__:
        getattr(streamts, name)  # public names are imported on first use
    if name not in _CLASSES:
        raise StateError(f"The state holds a {name}, which this release lacks. Upgrade streamts.")
    return _CLASSES[name]
