"""Store a model or a Panel in a versioned, checksummed format that holds no code.

>>> import streamts as st
>>> model = st.SeasonalNaive(m=2)
>>> model.learn_many([1, 2, 3])
>>> st.loads(st.dumps(model)).forecast(2)
[2.0, 3.0]
"""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from streamts.state import container, models
from streamts.state.container import StateError
from streamts.state.files import write_atomically
from streamts.state.values import Decoder, Encoder

__all__ = ["StateError", "dumps", "load", "loads", "save"]

# Most of the work is the header, which models with one outline share. This leads from an outline
# to its header, and from that header to a model to copy.
_KNOWN: dict[Any, Any] = {}
_MAX_KNOWN, _MAX_KNOWN_BYTES = 128, 1_000_000


def dumps(model: Any, *, allow_pickle: bool = False) -> bytes:
    """Return the state of `model` as bytes.

    A part that is not from streamts, such as a River pipeline, is refused without `allow_pickle`.
    """
    with _lock_of(model):
        return b"".join(container.pack(*_encode(model, allow_pickle)))


def loads(data: bytes, *, allow_pickle: bool = False) -> Any:
    """Rebuild what `dumps` stored. Truncated, altered or newer state raises `StateError`.

    No code from `data` runs, unless you `allow_pickle`: do that only for a source that you trust.
    """
    if type(data) is not bytes:
        if not isinstance(data, bytes | bytearray | memoryview):
            raise TypeError(f"loads takes bytes, not {type(data).__name__}. For a path, use load.")
        data = bytes(data)
    version, header, payload = container.unpack(data)
    try:
        if version == container.VERSION and (known := _KNOWN.get(header)) is not None:
            return known._with_values(np.frombuffer(payload, "<f8").astype(np.float64))
        model = Decoder(version, payload, allow_pickle).decode(container.read_header(header))
        if _outline_of(model) is not None:
            _encode(model, allow_pickle)  # for a process that only loads
        return model
    except StateError:
        raise
    except Exception as error:  # whatever a constructor makes of the file's contents
        raise StateError(f"The state cannot be loaded by this release: {error}") from error


def save(model: Any, path: str | os.PathLike[str], *, allow_pickle: bool = False) -> None:
    """As `dumps`, to a file. After a crash, the file holds the old state or the new, whole."""
    with _lock_of(model):
        write_atomically(path, container.pack(*_encode(model, allow_pickle)))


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
    return model._outline() if models.is_ours(model) else None


def _encode(model: Any, allow_pickle: bool) -> tuple[bytes, list[Any]]:
    outline = _outline_of(model)
    if (header := _KNOWN.get(outline)) is not None:
        return header, [model._state.astype("<f8", copy=False).tobytes()]
    encoder = Encoder(model, allow_pickle)
    header = container.write_header(encoder.encode(model))
    if (
        outline is not None
        and len(encoder.payload) == 1
        and len(encoder.payload[0]) < _MAX_KNOWN_BYTES
    ):
        if len(_KNOWN) >= _MAX_KNOWN:
            _KNOWN.clear()
        _KNOWN[outline], _KNOWN[header] = header, model._twin(model._features.names)
    return header, encoder.payload
