"""A short cut for models that differ only in what they have learned.

Their files are the same up to the values, so one model of each configuration goes the long way, and
leaves a mould for the rest.
"""

from __future__ import annotations

import sys
import types
from collections.abc import Hashable
from typing import Any

import numpy as np

from streamts.base.compiled import Compiled
from streamts.base.features import Features
from streamts.state import fields, models
from streamts.state.container import PREAMBLE, Envelope

MAX_MOULDS = 256
MAX_BYTES = 1_000_000  # above this, copying the values is most of the work anyway
_OWN = ("_state", "_plan", "_features")
_CONSTANT = (type(None), bool, int, float, str, types.BuiltinFunctionType)


class Mould:
    def __init__(self, model: Compiled, data: bytes) -> None:
        self.cls, self.layout, self.names = type(model), model._plan.layout, model._features.names
        self.envelope = Envelope(data, self.layout.size)
        self.check = fields.checker(self.layout)
        shared = {name: value for name, value in vars(model).items() if name not in _OWN}
        self.lists = [name for name, value in shared.items() if type(value) is list]
        shared |= {name: shared[name].copy() for name in self.lists}
        self.shared: dict[str, Any] = shared | {
            "_features": Features()
        }  # with no names, it never changes
        self.constants = {
            name: value
            for name, value in shared.items()
            if not isinstance(value, Compiled | types.BuiltinFunctionType)
        }.items()
        self.known = {*vars(model), *dir(self.cls)}

    def dumps(self, model: Compiled) -> bytes | None:
        held = model.__dict__
        if self.constants <= held.items() and self.known.issuperset(held):
            return self.envelope.seal(model._state.tobytes())
        return None

    def loads(self, data: bytes) -> Compiled | None:
        words = self.envelope.open(data)
        if words is None:
            return None
        state = np.frombuffer(words)
        self.check(state)
        model = object.__new__(self.cls)
        model.__dict__ = self.shared.copy()
        model._state, model._plan = state, self.layout.new_plan()
        for name in self.lists:
            setattr(model, name, self.shared[name].copy())
        if self.names:
            model._features = Features(self.names)
        return model


_BY_LAYOUT: dict[Hashable, Mould] = {}
_BY_PREAMBLE: dict[Hashable, Mould] = {}


def dumps(model: Any) -> bytes | None:
    if isinstance(model, Compiled):
        mould = _BY_LAYOUT.get((model._plan.layout, model._features.names))
        if mould is not None and type(model) is mould.cls:
            return mould.dumps(model)
    return None


def loads(data: bytes) -> Compiled | None:
    mould = _BY_PREAMBLE.get(data[: PREAMBLE.size])
    return None if mould is None else mould.loads(data)


def remember(model: Any, data: bytes, *, written: bool) -> None:
    """Make a mould of a model that was just `written` to `data`, or else read from it."""
    if len(data) > MAX_BYTES or sys.byteorder != "little" or not _is_simple(model):
        return
    if not data[:-4].endswith(model._state.tobytes()):  # stored with its fields in another order
        return
    moulds = _BY_LAYOUT if written else _BY_PREAMBLE
    if len(moulds) >= MAX_MOULDS:
        moulds.clear()
    key = (model._plan.layout, model._features.names) if written else data[: PREAMBLE.size]
    moulds[key] = Mould(model, data)


def _is_simple(model: Any) -> bool:
    """Whether all that can change in `model` is its state vector."""
    return (
        isinstance(model, Compiled)
        and models.is_ours(model)
        and getattr(model, "_delegate", None) is None
        and all(_is_constant(k, value) for k, value in vars(model).items() if k not in _OWN)
    )


def _is_constant(name: str, value: Any) -> bool:
    if isinstance(value, tuple):
        return all(type(item) is not list and _is_constant("", item) for item in value)
    if type(value) is list:  # each model gets a copy
        return all(isinstance(item, _CONSTANT) for item in value)
    if isinstance(value, Compiled):  # a private one only lends its settings
        return name.startswith("_") and _is_simple(value) and not value._state.any()
    return isinstance(value, _CONSTANT)
