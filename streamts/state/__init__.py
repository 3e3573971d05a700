"""Store a model or a Panel in a versioned, checksummed format that holds no code.

>>> import streamts as st
>>> model = st.SeasonalNaive(m=2)
>>> model.learn_many([1, 2, 3])
>>> st.loads(st.dumps(model)).forecast(2)
[2.0, 3.0]
"""

from __future__ import annotations

import os
import threading
import weakref
from typing import Any

from streamts.state import container, models
from streamts.state.container import StateError
from streamts.state.files import write_atomically
from streamts.state.values import Decoder, Encoder

__all__ = ["StateError", "dumps", "load", "loads", "save"]

_ENVELOPES = container.Envelopes()  # each leads to a model to copy
_MAX_ENVELOPED = 125_000  # words
_WRITERS = weakref.WeakValueDictionary[str, Any]()  # a lock for each file that is being saved
_WRITERS_LOCK = threading.Lock()


def dumps(model: Any, *, allow_pickle: bool = False) -> bytes:
    """Return the state of `model` as bytes.

    A part that is not from streamts, such as a River pipeline, is refused without `allow_pickle`.
    """
    with _lock_of(model):
        outline = _outline_of(model)
        if outline is not None and (data := _ENVELOPES.seal(outline, model._state)):
            return data
        twin = None if outline is None else model._twin(model._features.names)
        header, payload = _snapshot(model, allow_pickle)
    data = b"".join(container.pack(header, payload))
    if twin is not None and len(payload) == 1:  # so the state is the whole payload
        _ENVELOPES.remember(outline, data, len(twin._state), twin)
    return data


def loads(data: bytes, *, allow_pickle: bool = False) -> Any:
    """Rebuild what `dumps` stored. Truncated, altered or newer state raises `StateError`.

    No code from `data` runs, unless you `allow_pickle`: do that only for a source that you trust.
    """
    if type(data) is not bytes:
        if not isinstance(data, bytes | bytearray | memoryview):
            raise TypeError(f"loads takes bytes, not {type(data).__name__}. For a path, use load.")
        data = bytes(data)
    known, words = _ENVELOPES.open(data)
    if known is not None:
        return known._with_values(words)
    try:
        version, header, payload = container.unpack(data)
        model = Decoder(version, payload, allow_pickle).decode(header)
        if _outline_of(model) is not None:
            dumps(model, allow_pickle=allow_pickle)  # for a process that only loads
        return model
    except StateError:
        raise
    except Exception as error:  # whatever a constructor makes of the file's contents
        raise StateError(f"The state cannot be loaded by this release: {error}") from error


def save(model: Any, path: str | os.PathLike[str], *, allow_pickle: bool = False) -> None:
    """As `dumps`, to a file. After a crash, the file holds the old state or the new, whole."""
    with _WRITERS_LOCK:
        turn = _WRITERS.setdefault(os.path.realpath(path), threading.RLock())
    with turn:  # so that an older state cannot overtake a newer one
        write_atomically(path, container.pack(*_snapshot(model, allow_pickle)))


def load(path: str | os.PathLike[str], *, allow_pickle: bool = False) -> Any:
    """As `loads`, from a file."""
    try:
        with open(path, "rb") as file:
            container.stated_size(file.peek())  # refuses another kind of file before reading it
            return loads(file.read(), allow_pickle=allow_pickle)
    except StateError as error:
        raise StateError(f"{os.fspath(path)}: {error}") from error.__cause__


def _lock_of(model: Any) -> Any:
    return (model if isinstance(model, models.Storable) else models.Storable)._lock


def _outline_of(model: Any) -> Any:
    outline = model._outline() if models.is_ours(model) else None
    return outline if outline is not None and len(model._state) < _MAX_ENVELOPED else None


def _snapshot(model: Any, allow_pickle: bool) -> tuple[Any, list[Any]]:
    """A header and a payload that are copies. Other threads wait only while those are made."""
    encoder = Encoder(model, allow_pickle)
    with _lock_of(model):
        return encoder.encode(model), encoder.payload
