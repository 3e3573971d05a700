"""Which classes can be stored, and how each is taken apart and put together again."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import streamts
from streamts.base.compiled import Compiled
from streamts.state import fields
from streamts.state.container import StateError

SLACK = 1_000_000  # words by which a layout may outgrow its stored values before it is refused


@functools.cache
def classes() -> dict[str, type]:
    """The only classes that loading builds: our own estimators, and Panel."""
    for package in ("regression", "time_series"):
        getattr(streamts, package)
    ours = [cls for cls in _subclasses(Compiled) if cls.__module__.startswith("streamts.")]
    return {cls.__name__: cls for cls in [*ours, streamts.Panel]}


def _subclasses(cls: Any) -> Iterator[type]:
    for subclass in cls.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)


def is_ours(value: Any) -> bool:
    return classes().get(type(value).__name__) is type(value)


def take_apart(model: Any) -> dict[str, Any]:
    if not isinstance(model, Compiled):
        return model.__getstate__()
    return {
        "settings": model._settings(),
        "attributes": model._attributes(),
        "features": model._features.names,
        "fields": fields.describe(model._plan.layout),
        "values": model._state,  # last, so that it ends the payload
    }


def put_together(name: str, parts: dict[str, Any]) -> Any:
    cls = classes().get(name)
    if cls is None:
        raise StateError(f"The state holds a {name}, which this release lacks. Upgrade streamts.")
    if not issubclass(cls, Compiled):
        panel: Any = object.__new__(cls)
        panel.__setstate__(parts)
        return panel
    model = cls(**parts["settings"])
    names, values = tuple(parts["features"]), parts["values"]
    check_room(model, len(names), values.size)
    model._start(names, fields.arrange(model._layout(len(names)), parts["fields"], values, ndim=1))
    _set_attributes(model, parts["attributes"])
    return model


def check_room(model: Compiled, n_features: int, n_words: int) -> None:
    """Work up to a layout by doubling, so that a few bytes cannot ask for a huge one."""
    for shift in reversed(range(1, n_features.bit_length())):
        if model._layout(n_features >> shift).size > n_words + SLACK:
            raise StateError("The state was altered: it has too few values for its settings.")


def _set_attributes(model: Compiled, attributes: dict[str, Any]) -> None:
    """Kernels rely on private attributes, so only those that the model offers can be replaced."""
    offered = model._attributes()
    for name, value in attributes.items():
        if name not in offered:
            allowed = not name.startswith("_") and not hasattr(model, name)
        elif name == "_delegate":
            allowed = type(value) is type(offered[name])
        else:
            allowed = True
        if not allowed:
            raise StateError(f"The state was altered: it sets {type(model).__name__}.{name}.")
        setattr(model, name, value)
