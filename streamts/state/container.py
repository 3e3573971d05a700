"""The bytes of stored state: a preamble, a JSON header, a payload and a checksum."""

from __future__ import annotations

import json
import struct
import zlib
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

MAGIC = b"STREAMTS"
VERSION = 3
PREAMBLE = struct.Struct("<8sIQQI")  # magic, version, header size, payload size, header checksum
CHECKSUM = struct.Struct("<I")
LONGEST_PLAIN = 16_384  # bytes of header, beyond which it is deflated
MAX_ENVELOPES = 256


class StateError(ValueError):
    """State that cannot be stored or loaded."""


def pack(tree: Any, payload: Sequence[Any]) -> list[Any]:
    """The pieces of a file, in order. Those of `payload` are flat buffers of bytes."""
    text, size = json.dumps(tree, separators=(",", ":")).encode(), sum(map(len, payload))
    header = text if len(text) <= LONGEST_PLAIN else zlib.compress(text, 1)
    pieces = [PREAMBLE.pack(MAGIC, VERSION, len(header), size, zlib.crc32(header)), header]
    pieces += payload
    checksum = 0
    for piece in pieces:
        checksum = zlib.crc32(piece, checksum)
    return [*pieces, CHECKSUM.pack(checksum)]


def check_version(version: int) -> int:
    if version > VERSION:
        raise StateError(
            f"The state has format version {version}, which is newer than the {VERSION} that this "
            "release reads. Upgrade streamts."
        )
    return version


def stated_size(start: bytes) -> int:
    """The size of the whole, according to its first bytes."""
    if not MAGIC.startswith(start[: len(MAGIC)]):
        raise StateError("This is not streamts state: it does not begin with STREAMTS.")
    if len(start) < PREAMBLE.size:
        raise StateError(f"The state is truncated: it has only {len(start)} bytes.")
    _, version, header_size, payload_size, _ = PREAMBLE.unpack_from(start)
    check_version(version)
    return PREAMBLE.size + header_size + payload_size + CHECKSUM.size


def unpack(data: bytes) -> tuple[int, Any, memoryview]:
    """Check `data`, and return its version, header and payload."""
    size = stated_size(data[: PREAMBLE.size])
    if len(data) != size:
        fault = "is truncated" if len(data) < size else "was altered"
        raise StateError(f"The state {fault}: it has {len(data):,} bytes, not {size:,}.")
    body = memoryview(data)[: -CHECKSUM.size]
    if CHECKSUM.pack(zlib.crc32(body)) != data[-CHECKSUM.size :]:
        raise StateError("The state was altered or damaged: its checksum does not match.")
    _, version, header_size, _, _ = PREAMBLE.unpack_from(data)
    end = PREAMBLE.size + header_size
    header = data[PREAMBLE.size : end]  # zlib's streams begin with an x, as no JSON does
    text = zlib.decompress(header) if header.startswith(b"x") else header
    return version, json.loads(text), body[end:]


class Envelopes:
    """Files less their last words, for the many states that differ only there.

    The header is most of the work of storing and loading, and all states of one `kind` share it.
    """

    def __init__(self) -> None:
        self._known: dict[Hashable, tuple[bytes, int, int, Any]] = {}  # by kind, and by preamble

    def remember(self, kind: Hashable, data: bytes, n_words: int, note: Any) -> None:
        """Keep the envelope of a file, and the `note` that stands for its header on opening."""
        if len(self._known) >= MAX_ENVELOPES:
            self._known.clear()
        start = data[: len(data) - CHECKSUM.size - 8 * n_words]
        envelope = start, zlib.crc32(start), len(data), note
        self._known[kind] = self._known[data[: PREAMBLE.size]] = envelope

    def seal(self, kind: Hashable, words: Any) -> bytes | None:
        if (known := self._known.get(kind)) is None:
            return None
        words = words.astype("<f8", copy=False)
        return b"".join((known[0], words, CHECKSUM.pack(zlib.crc32(words, known[1]))))

    def open(self, data: bytes) -> tuple[Any, Any]:
        """The note and a copy of the words, if `data` is intact and known; otherwise two Nones."""
        start, checksum, size, note = self._known.get(data[: PREAMBLE.size], (b"", 0, -1, None))
        if len(data) == size and data.startswith(start):
            words = memoryview(data)[len(start) : -CHECKSUM.size]
            if data.endswith(CHECKSUM.pack(zlib.crc32(words, checksum))):
                return note, np.frombuffer(words, "<f8").astype(np.float64)
        return None, None
