"""An estimator whose state is one vector that kernels update."""

from __future__ import annotations

import abc
import functools
import inspect
from collections.abc import Hashable
from typing import Any

import numpy as np
from river import base

from streamts.base.features import Features, Names
from streamts.kernels.layout import Layout, Struct, Vector

_LAYOUTS: dict[Hashable, Layout] = {}
_MAX_LAYOUTS = 256


class Compiled(base.Estimator):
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
            if len(_LAYOUTS) >= _MAX_LAYOUTS:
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
        for name in _bound_entries(type(self)):  # other features may call for other compiled code
            vars(self).pop(name, None)

    def _grow(self, new: Names) -> None:
        names = Features(self._features.names + new).names  # refuses too many before allocating
        self._start(names, self._layout(len(names)).adopt(self._plan.layout, self._state))

    @property
    def _fields(self) -> Struct:
        return self._plan.layout.view(self._plan, self._state)

    # Pickles name their fields, so they do not depend on the order of the state.

    def __getstate__(self) -> dict[str, Any]:
        return {
            "settings": self._settings(),
            "features": self._features.names,
            "schema": self._plan.layout.schema,
            "values": self._state.astype("<f8").tobytes(),
            "attributes": self._attributes(),
        }

    def __setstate__(self, stored: dict[str, Any]) -> None:
        self.__init__(**stored["settings"])  # type: ignore[misc]
        layout = self._layout(len(stored["features"]))
        state = np.frombuffer(stored["values"], "<f8").astype(np.float64)
        if stored["schema"] != layout.schema:
            state = state[layout.order_of(stored["schema"])]
        self._start(stored["features"], state)
        for name, value in stored["attributes"].items():
            setattr(self, name, value)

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


def _key(setting: Any) -> Hashable:
    if isinstance(setting, base.Base):
        return setting._key() if isinstance(setting, Compiled) else None
    return tuple(map(_key, setting)) if isinstance(setting, list | tuple) else setting
