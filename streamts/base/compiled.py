"""An estimator whose state is one vector that kernels update."""

from __future__ import annotations

import abc
import contextlib
import copy
import functools
import inspect
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from typing import Any, Self

from river import base

from streamts.base.adapter import Adapter
from streamts.base.features import Features, Names
from streamts.kernels.runtime.compiler import Entry
from streamts.kernels.runtime.layout import Layout, Matrix, Plan, Struct, Vector
from streamts.state import fields
from streamts.state.container import StateError
from streamts.state.models import Storable, is_ours

_LAYOUTS: dict[Hashable, Layout] = {}
_MAX_LAYOUTS, _MAX_WORDS = 256, 2**22
SLACK = 1_000_000  # words by which a layout may outgrow its stored values before it is refused


class Compiled(Storable, base.Estimator):
    """Owns the plan, the state and the feature names. A subclass says how they are laid out.

    Its constructor checks and keeps its arguments, then calls `_start`. From then on only its
    state, features, `_attributes` and adapter may change.

    Threads take turns by `_lock`. The usual event skips it: it calls a shortcut, one kernel that
    keeps the GIL. Whoever replaces the state or releases the GIL first takes the shortcuts away,
    which sends other threads to the lock.
    """

    _plan: Plan
    _state: Vector
    _features: Features
    _adapter: Adapter | None = None
    _design: tuple[str, ...] = ()  # what shapes the layout, but a later release may choose anew
    _shortcuts: tuple[str, ...] = ()  # attributes that, once removed, fall back to the class's

    @abc.abstractmethod
    def _build_layout(self, n_features: int) -> Layout:
        """The fields for this many features. Each array may only grow at its end with more."""

    def _settings(self) -> dict[str, Any]:
        """The constructor's arguments."""
        return {name: getattr(self, name) for name in _parameters(type(self))}

    def _key(self) -> Hashable:
        """Equal for models that have the same layout."""
        return type(self), self._design, *map(_key, self._settings().values())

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
        state = layout.new_state() if state is None else state
        self._unbind()
        vars(self).update(_state=state, _features=features, _plan=layout.new_plan())
        vars(self).setdefault("_lock", threading.RLock())

    def _unbind(self) -> None:
        for name in self._shortcuts + _bound_entries(type(self)):
            vars(self).pop(name, None)

    @contextlib.contextmanager
    def _in_bulk(self) -> Iterator[None]:
        """Keep other threads waiting. After an error or Ctrl-C, all is as it was."""
        with self._lock:
            self._unbind()
            before = self._features.names, self._state.copy()
            try:
                yield
            except BaseException:
                self._start(*before)
                raise

    def _twin(self, names: Names = (), state: Vector | None = None) -> Self:
        """A model with the same settings and design, and these features and state."""
        twin = type(self)(**self._settings())
        twin._design = self._design
        twin._start(names, state)
        return twin

    def _grow(self, new: Names) -> None:
        names = Features(self._features.names + new).names  # refuses too many before allocating
        self._unbind()  # or what another thread learns during the copy would be lost
        self._start(names, self._layout(len(names)).adopt(self._plan.layout, self._state))

    def _take_row(self, x: Any) -> Vector:
        """Read features to learn from, and grow to take any new ones."""
        row, new = self._features.read(x)
        if new:
            self._grow(new)
        return row

    def _take_table(self, X: Any, n_rows: int | None = None) -> Matrix:
        """As `_take_row`, for the features of `n_rows` values."""
        table, new = self._features.read_table(X)
        if n_rows not in (None, len(table)):
            raise ValueError(f"X has {len(table)} rows, but y has {n_rows} values.")
        if new:
            self._grow(new)
        return table

    def _bind(self, entry: Entry, *args: Any) -> Callable[..., Any]:
        """The machine code of an entry, with our plan and state. Keep it in a cached property."""
        return functools.partial(entry.unchecked(self._plan), self._plan, self._state, *args)

    @property
    def _fields(self) -> Struct:
        with self._lock:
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
        elif not new_params and clone._design != self._design:
            return self._twin()
        return clone

    def _parts(self) -> dict[str, Any]:
        return {
            "settings": self._settings(),
            "attributes": self._attributes(),
            **({"design": self._design} if self._design else {}),
            **({"adapter": self._adapter._parts()} if self._adapter else {}),
            "features": self._features.names,
            "fields": fields.describe(self._plan.layout),
            "values": self._state.copy(),
        }

    def _assemble(self, parts: dict[str, Any]) -> None:
        self.__init__(**parts["settings"])  # type: ignore[misc]
        self._restore(parts)

    def _restore(self, parts: dict[str, Any]) -> None:
        names, offered = tuple(parts["features"]), self._attributes()
        self._design, state = tuple(parts.get("design", ())), None
        if "values" in parts:
            self._check_room(len(names), parts["values"].size)
            state = fields.arrange(self._layout(len(names)), parts, ndim=1)
        self._start(names, state)
        if self._adapter:
            self._adapter._restore({"version": parts["version"]} | parts["adapter"])
        for name, value in parts["attributes"].items():
            # Kernels rely on private attributes, so only those that we offer can be replaced.
            if name not in offered and (name[0] == "_" or hasattr(self, name)) and is_ours(self):
                raise StateError(f"The state was altered: it sets {type(self).__name__}.{name}.")
            setattr(self, name, value)

    def _outline(self) -> Hashable | None:
        return None if self._adapter or self._attributes() else (self._key(), self._features.names)

    def _with_values(self, values: Vector) -> Self:
        """As `_twin`, for a model with an outline, and without running the constructor again."""
        layout, model = self._plan.layout, object.__new__(type(self))
        fields.checker(layout)(values)
        features = Features(self._features.names)
        own = {"_state": values, "_features": features, "_plan": layout.new_plan()}
        vars(model).update(vars(self) | own, _lock=threading.RLock())
        return model

    def _check_room(self, n_features: int, n_words: int) -> None:
        """Work up to a layout by doubling, so that a few bytes cannot ask for a huge one."""
        for shift in reversed(range(1, n_features.bit_length())):
            if self._layout(n_features >> shift).size > n_words + SLACK:
                raise StateError("The state was altered: it has too few values for its settings.")

    def _attributes(self) -> dict[str, Any]:
        """What is worth keeping besides the settings and the state: other public attributes."""
        settings = _parameters(type(self))
        return {k: v for k, v in vars(self).items() if k[0] != "_" and k not in settings}


def spans(n_rows: int) -> Iterator[slice]:
    """Cut a long job into spans of a fraction of a second, since a kernel cannot be interrupted."""
    start, size = 0, 64
    while start < n_rows:
        began = time.monotonic()
        yield slice(start, start + size)
        start += size
        size *= 8 if time.monotonic() - began < 0.02 else 1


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
