"""The bytes of stored state: a preamble, a JSON header, a payload and a checksum."""

from __future__ import annotations

import json
import struct
import zlib
from collections.abc import Sequence
from typing import Any

MAGIC = b"STREAMTS"
VERSION = 2
PREAMBLE = struct.Struct("<8sIQQI")  # magic, version, header size, payload size, header checksum
CHECKSUM = struct.Struct("<I")
LONGEST_PLAIN = 16_384  # bytes of header, beyond which it is deflated


class StateError(ValueError):
    """State that cannot be stored or loaded."""


def write_header(tree: Any) -> bytes:
    text = json.dumps(tree, separators=(",", ":")).encode()
    return text if len(text) <= LONGEST_PLAIN else zlib.compress(text, 1)


def read_header(header: bytes) -> Any:
    """zlib's streams begin with an x, as no JSON does."""
    return json.loads(zlib.decompress(header) if header.startswith(b"x") else header)


def pack(header: bytes, payload: Sequence[Any]) -> list[Any]:
    """The pieces of a file, in order. Those of `payload` are flat buffers of bytes."""
    size = sum(map(len, payload))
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


def unpack(data: bytes) -> tuple[int, bytes, memoryview]:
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
    return version, data[PREAMBLE.size : end], body[end:]


class Envelope:
    """All of a file but the last words of its payload, for many states that differ only there."""

    def __init__(self, data: bytes, n_words: int) -> None:
        self.size = len(data)
        self._prefix = data[: len(data) - CHECKSUM.size - 8 * n_words]
        self._checksum = zlib.crc32(self._prefix)

    def seal(self, words: bytes) -> bytes:
        return b"".join((self._prefix, words, CHECKSUM.pack(zlib.crc32(words, self._checksum))))

    def open(self, data: bytes) -> bytearray | None:
        """A copy of the last words, if `data` is intact and has this envelope."""
        if len(data) == self.size and data.startswith(self._prefix):
            words = bytearray(data[len(self._prefix) : -4])
            if CHECKSUM.pack(zlib.crc32(words, self._checksum)) == data[-4:]:
                return words
        return None
