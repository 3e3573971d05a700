"""Python values as a JSON tree, with the bytes of arrays in a payload beside it.

None, booleans, numbers, text and lists stand for themselves. Any other value is an object with one
member, whose name says what it is.
"""

from __future__ import annotations

import datetime as dt
import math
import pickle
from typing import Any

import numpy as np
from river import compose

from streamts.state import models
from streamts.state.container import StateError

PLAIN = frozenset({type(None), bool, int, str})
DTYPES = {"<f8": np.float64, "<i8": np.int64, "|b1": np.bool_}
COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset}
TIMES: dict[str, Any] = {"date": dt.date, "datetime": dt.datetime, "time": dt.time}
MAX_EXPANSION = 64  # constructors copy what they are given, so references could multiply it


class Encoder:
    def __init__(self, root: Any, allow_pickle: bool) -> None:
        self.root, self.allow_pickle = root, allow_pickle
        self.payload: list[memoryview] = []
        self._size = 0
        self._seen: dict[int, tuple[int, Any]] = {}  # holds each object, so that ids stay unique

    def encode(self, value: Any) -> Any:
        kind = type(value)
        if kind in PLAIN:
            return value
        if kind is float:
            return value if math.isfinite(value) else {"float": repr(value)}
        if kind is list:
            return value if PLAIN.issuperset(map(type, value)) else [*map(self.encode, value)]
        if kind is dict:
            if all(type(key) is str for key in value):
                return {"dict": self._members(value)}
            return {"pairs": [self.encode(list(pair)) for pair in value.items()]}
        if kind in COLLECTIONS.values():
            return {kind.__name__: self.encode(list(value))}
        if kind in TIMES.values():
            return {kind.__name__: value.isoformat()}
        if kind is dt.timedelta:
            return {"timedelta": value // dt.timedelta(microseconds=1)}
        if kind is np.ndarray and value.dtype in DTYPES.values():
            flat = np.ascontiguousarray(value, value.dtype.newbyteorder("<")).reshape(-1)
            return {"array": [flat.dtype.str, list(value.shape), self._add(flat.view(np.uint8))]}
        if isinstance(value, np.number | np.bool_ | np.str_):
            return self.encode(value.item())
        if isinstance(value, tuple) and kind.__module__.startswith("streamts."):
            return self.encode(tuple(value))
        if id(value) not in self._seen:
            node = self._object(value)
            self._seen[id(value)] = len(self._seen), value
            return node
        return {"same": self._seen[id(value)][0]}

    def _members(self, members: dict[str, Any]) -> dict[str, Any]:
        return {name: self.encode(value) for name, value in members.items()}

    def _object(self, value: Any) -> Any:
        if models.is_ours(value):
            with value._lock:
                parts = value._parts()
                values = parts["values"]
                is_fresh = values.ndim == 1 and not (parts.get("features") or values.any())
                if is_fresh and value is not self.root:
                    del parts["fields"], parts["values"]  # it only lends its settings
                return {"model": [type(value).__name__, self._members(parts)]}
        name = _name(value)
        if not self.allow_pickle:
            raise StateError(
                f"{name} is not part of streamts, so storing it needs pickle. Pass "
                "allow_pickle=True when you save and when you load, and load only files you trust."
            )
        try:
            data = pickle.dumps(value, protocol=5)
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise StateError(f"{name} cannot be pickled: {error}") from error
        return {"pickle": [name, self._add(data), len(data)]}

    def _add(self, data: Any) -> int:
        start = self._size
        self.payload.append(memoryview(data))
        self._size += len(data)
        return start


def _name(value: Any) -> str:
    name = f"{type(value).__module__}.{type(value).__qualname__}"
    if isinstance(value, compose.Pipeline):
        name += f" ({' | '.join(type(step).__name__ for step in value.steps.values())})"
    return name


class Decoder:
    def __init__(self, version: int, payload: memoryview, allow_pickle: bool) -> None:
        self.version = version
        self.allow_pickle = allow_pickle
        self._payload = payload
        self._read = 0
        self._weight = 0  # bytes read, counting those of an object again at each reference to it
        self._objects: list[tuple[Any, int]] = []

    def decode(self, node: Any) -> Any:
        if type(node) is list:
            return node if PLAIN.issuperset(map(type, node)) else [*map(self.decode, node)]
        if type(node) is not dict:
            return node
        ((tag, body),) = node.items()
        if tag in COLLECTIONS:
            return COLLECTIONS[tag](self.decode(body))
        if tag in TIMES:
            return TIMES[tag].fromisoformat(body)
        match tag:
            case "float":
                return float(body)
            case "dict":
                return self._members(body)
            case "pairs":
                return dict(self.decode(body))
            case "timedelta":
                return dt.timedelta(microseconds=body)
            case "features":  # in version 1
                return tuple(self.decode(body))
            case "array":
                return self._array(*body)
            case "same":
                return self._same(body)
            case "model" | "pickle":
                before = self._weight
                value = self._model(*body) if tag == "model" else self._unpickle(*body)
                self._objects.append((value, self._weight - before))
                return value
        raise StateError(f"The state holds a value of an unknown kind, {tag!r}. Upgrade streamts.")

    def _members(self, members: dict[str, Any]) -> dict[str, Any]:
        return {name: self.decode(node) for name, node in members.items()}

    def _model(self, name: str, parts: dict[str, Any]) -> Any:
        self._weight += 1
        model = object.__new__(models.class_named(name))
        model.__setstate__(self._members(parts) | {"version": self.version})
        return model

    def _same(self, number: int) -> Any:
        value, weight = self._objects[number]
        self._weight += weight
        if self._weight > MAX_EXPANSION * (len(self._payload) + len(self._objects)):
            raise StateError("The state was altered: it repeats its own parts too often.")
        return value

    def _array(self, dtype: str, shape: list[int], start: int) -> Any:
        native = np.dtype(DTYPES[dtype])
        if not all(type(length) is int and length >= 0 for length in shape):
            raise StateError(f"The state was altered: an array has the shape {shape}.")
        data = self._take(start, math.prod(shape) * native.itemsize)
        return np.frombuffer(data, dtype).astype(native).reshape(shape)

    def _unpickle(self, name: str, start: int, size: int) -> Any:
        if not self.allow_pickle:
            raise StateError(
                f"The state holds a pickled {name}, and loading that can run any code. "
                "Pass allow_pickle=True if you trust its source."
            )
        return pickle.loads(self._take(start, size))

    def _take(self, start: int, size: int) -> memoryview:
        """Each byte is read once, so what is loaded is no larger than the file."""
        if start != self._read or not 0 <= size <= len(self._payload) - start:
            raise StateError("The state was altered: its header does not match its payload.")
        self._read += size
        self._weight += size
        return self._payload[start : self._read]
