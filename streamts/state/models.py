"""What a class needs in order to be stored or pickled, and which classes a file may name."""

from __future__ import annotations

import abc
import contextlib
import functools
import inspect
from collections.abc import Hashable
from typing import Any

import streamts
from streamts.state import migrations
from streamts.state.container import VERSION, StateError, check_version

_CLASSES: dict[str, type[Storable]] = {}


class Storable(abc.ABC):
    """An object that is stored as named parts. Files and pickles hold the same parts."""

    # Its constructor ends by making this an RLock. Its settings are fixed from then on.
    _lock: Any = contextlib.nullcontext()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__.startswith("streamts."):
            _CLASSES[cls.__name__] = cls

    def __setattr__(self, name: str, value: Any) -> None:
        if (
            name in _settings_of(type(self))
            and "_lock" in vars(self)
            and value != vars(self).get(name, value)
        ):
            raise AttributeError(
                f"{name} cannot change once the {type(self).__name__} is built. "
                f"For a new one, call clone({{{name!r}: {value!r}}})."
            )
        super().__setattr__(name, value)

    def _outline(self) -> Hashable | None:
        """Equal for models that differ only in their values, or None if more can differ."""
        return None

    @abc.abstractmethod
    def _parts(self) -> dict[str, Any]:
        """Plain data and other models, ending with `fields` and `values`."""

    @abc.abstractmethod
    def _assemble(self, parts: dict[str, Any]) -> None:
        """Become what `parts` describe. Read their values with `fields.arrange`."""

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            return {"version": VERSION} | self._parts()

    def __setstate__(self, stored: dict[str, Any]) -> None:
        parts = {"version": 1} | stored  # the first pickles had no number
        if check_version(parts["version"]) < VERSION:
            migrations.upgrade_parts(type(self), parts)
        vars(self).pop("_lock", None)
        self._assemble(parts)


@functools.cache
def _settings_of(cls: type) -> frozenset[str]:
    ours = (base for base in cls.__mro__ if _CLASSES.get(base.__name__) is base)
    return frozenset(name for base in ours for name in inspect.signature(base).parameters)


def is_ours(value: Any) -> bool:
    return _CLASSES.get(type(value).__name__) is type(value)


def class_named(name: str) -> type[Storable]:
    """The only classes that loading builds are our own."""
    if name not in _CLASSES and name in streamts.__all__:
        getattr(streamts, name)  # public names are imported on first use
    if name not in _CLASSES:
        raise StateError(f"The state holds a {name}, which this release lacks. Upgrade streamts.")
    return _CLASSES[name]
