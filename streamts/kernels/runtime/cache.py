"""Machine code on disk, a file for each entry and kind of model.

Numba's own cache watches only an entry's own file, fails on a damaged file, and does not read a
folder that it cannot write, as in an image that another user built.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import pickle
import secrets
import sys
from collections.abc import Iterator
from importlib import resources
from pathlib import Path
from typing import Any

import numba
from numba.core import compiler, serialize
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.misc.appdirs import user_cache_dir

_config: Any = numba.config


def _sources(folder: Any) -> Iterator[bytes]:
    for path in sorted(folder.iterdir(), key=lambda path: path.name):
        if path.name.endswith(".py"):
            yield path.read_bytes()
        elif path.is_dir():
            yield from _sources(path)


@functools.cache
def _sources_digest() -> str:
    return hashlib.sha256(b"".join(_sources(resources.files("streamts.kernels")))).hexdigest()


def name_for(function: Any, signature: Any) -> str:
    """A name that changes with every kernel's source, the compiler and the processor."""
    tools = numba.__version__, sys.implementation.cache_tag, _config.BOUNDSCHECK
    processor = cpu_target.target_context.codegen().magic_tuple()
    kinds = [kind.name for kind in signature]
    identity = f"{_sources_digest()} {function.__module__} {kinds} {tools} {processor}"
    return f"{function.__name__}_{hashlib.sha256(identity.encode()).hexdigest()[:24]}"


def _paths(name: str) -> list[Path]:
    usual = Path(__file__).parents[1] / "__pycache__", user_cache_dir("streamts")
    folders = [_config.CACHE_DIR] if _config.CACHE_DIR else usual
    return [Path(folder, f"{name}.nbc") for folder in folders]


def load(name: str) -> Any:
    """What `save` kept, or None if it is missing or damaged."""
    for path in _paths(name):
        with contextlib.suppress(OSError):
            data = path.read_bytes()
            if hashlib.sha256(data[32:]).digest() == data[:32]:
                rtsys.initialize(cpu_target.target_context)
                parts = pickle.loads(data[32:])
                return compiler.CompileResult._rebuild(cpu_target.target_context, *parts)
    return None


def save(name: str, result: Any) -> None:
    """With nowhere to write, each process compiles for itself."""
    if result.library.has_dynamic_globals:  # it holds addresses, as of a large global array
        return
    data = serialize.dumps(result._reduce())
    for path in _paths(name):
        draft = path.with_suffix(f".{secrets.token_hex(8)}")
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(hashlib.sha256(data).digest() + data)
            os.replace(draft, path)
            return
        with contextlib.suppress(OSError):
            draft.unlink()
