"""An estimator whose state is one vector that kernels update."""

from __future__ import annotations

import abc
import copy
import functools
import inspect
from collections.abc import Callable, Hashable
from typing import Any, Self

from river import base

from streamts.base.features import Features, Names
from streamts.kernels.runtime.compiler import Entry
from streamts.kernels.runtime.layout import Layout, Struct, Vector
from streamts.state import fields
from streamts.state.container import StateError
from streamts.state.models import Storable, is_ours

_LAYOUTS: dict[Hashable, Layout] = {}
_MAX_LAYOUTS, _MAX_WORDS = 256, 2**22
SLACK = 1_000_000  # words by which a layout may outgrow its stored values before it is refused


class Compiled(Storable, base.Estimator):
    """Owns the plan, the state and the feature names. A subclass says how they are laid out.

    Its constructor checks and keeps its arguments, then calls `_start`.
    """

    @abc.abstractmethod
    def _build_layout(self, n_features: int) -> Layout:
        """The fields for this many features. Each array may only grow at its end with more."""

    def _settings(self) -> dict[str, Any]:
        """The constructor's arguments."""
        return {name: getattr(self, name) for name in _parameters(type(self))}

    def _key(self) -> Hashable:
        """Equal for models that have the same layout."""
        return type(self), *map(_key, self._settings().values())

    def _layout(self, n_features: int) -> Layout:
        key = self._key(), n_features
        layout = _LAYOUTS.get(key)
        if layout is None:
            kept = list(_LAYOUTS.values())
            if len(kept) >= _MAX_LAYOUTS or sum(old.plan_size for old in kept) > _MAX_WORDS:
                _LAYOUTS.clear()
            layout = _LAYOUTS[key] = self._build_layout(n_features)
        return layout

    def _check_names(self, names: Names) -> None:
        """Refuse feature names that this model cannot take."""

    def _start(self, names: Names = (), state: Vector | None = None) -> None:
        """Take on these features and this state, or a fresh one. The state is not copied."""
        self._check_names(names)
        features = Features(names)
        layout = self._layout(len(names))
        self._state = layout.new_state() if state is None else state
        self._features, self._plan = features, layout.new_plan()
        for name in _bound_entries(type(self)):  # they hold the old plan and state
            vars(self).pop(name, None)

    def _grow(self, new: Names) -> None:
        names = Features(self._features.names + new).names  # refuses too many before allocating
        self._start(names, self._layout(len(names)).adopt(self._plan.layout, self._state))

    def _take_row(self, x: Any) -> Vector:
        """Read features to learn from, and grow to take any new ones."""
        row, new = self._features.read(x)
        if new:
            self._grow(new)
        return row

    def _bind(self, entry: Entry, *args: Any) -> Callable[..., Any]:
        """The machine code of an entry, with our plan and state. Keep it in a cached property."""
        return functools.partial(entry.unchecked(self._plan), self._plan, self._state, *args)

    @property
    def _fields(self) -> Struct:
        return self._plan.layout.view(self._plan, self._state)

    def clone(
        self, new_params: dict[str, Any] | None = None, include_attributes: bool = False
    ) -> Self:
        """A fresh model with the same settings; with `include_attributes`, one that has learned."""
        settings = self._settings() | (new_params or {})
        for name, setting in self._settings().items():
            if (
                isinstance(changes := settings[name], tuple)
                and changes
                and inspect.isclass(changes[0])
            ):
                settings[name] = changes[0](**changes[1])  # River's way to name a class
            elif isinstance(setting, base.Base) and isinstance(changes, dict):
                settings[name] = setting.clone(changes, include_attributes)
            elif name not in (new_params or {}):
                settings[name] = _cloned(setting, include_attributes)
        clone = type(self)(**settings)
        if include_attributes:
            clone._restore(copy.deepcopy(self.__getstate__()))
        return clone

    def _parts(self) -> dict[str, Any]:
        return {
            "settings": self._settings(),
            "attributes": self._attributes(),
            "features": self._features.names,
            "fields": fields.describe(self._plan.layout),
            "values": self._state.copy(),
        }

    def _assemble(self, parts: dict[str, Any]) -> None:
        self.__init__(**parts["settings"])  # type: ignore[misc]
        self._restore(parts)

    def _restore(self, parts: dict[str, Any]) -> None:
        names, offered = tuple(parts["features"]), self._attributes()
        self._check_room(len(names), parts["values"].size)
        self._start(names, fields.arrange(self._layout(len(names)), parts, ndim=1))
        for name, value in parts["attributes"].items():
            # Kernels rely on private attributes, so only those that we offer can be replaced.
            if name in offered:
                allowed = name != "_delegate" or type(value) is type(offered[name])
            else:
                allowed = not name.startswith("_") and not hasattr(self, name)
            if not allowed and is_ours(self):
                raise StateError(f"The state was altered: it sets {type(self).__name__}.{name}.")
            setattr(self, name, value)

    def _check_room(self, n_features: int, n_words: int) -> None:
        """Work up to a layout by doubling, so that a few bytes cannot ask for a huge one."""
        for shift in reversed(range(1, n_features.bit_length())):
            if self._layout(n_features >> shift).size > n_words + SLACK:
                raise StateError("The state was altered: it has too few values for its settings.")

    def _attributes(self) -> dict[str, Any]:
        """What is worth keeping besides the settings and the state: other public attributes."""
        settings = _parameters(type(self))
        return {k: v for k, v in vars(self).items() if k[0] != "_" and k not in settings}


@functools.cache
def _parameters(cls: type) -> tuple[str, ...]:
    return tuple(inspect.signature(cls).parameters)


@functools.cache
def _bound_entries(cls: type) -> tuple[str, ...]:
    members = inspect.getmembers(cls, lambda member: isinstance(member, functools.cached_property))
    return tuple(name for name, _ in members)


def _cloned(setting: Any, include_attributes: bool) -> Any:
    if isinstance(setting, list):
        return [_cloned(item, include_attributes) for item in setting]
    if isinstance(setting, base.Base):
        return setting.clone(include_attributes=include_attributes)
    return copy.deepcopy(setting)


def _key(setting: Any) -> Hashable:
    if isinstance(setting, base.Base):
        return setting._key() if isinstance(setting, Compiled) else None
    return tuple(map(_key, setting)) if isinstance(setting, list | tuple) else setting
