"""A Panel inside a stream processor. Each module needs the extra of the same name."""

from __future__ import annotations

import importlib
from typing import Any


def __getattr__(name: str) -> Any:
    if name not in ("quix", "spark"):
        raise AttributeError(f"module 'streamts.engines' has no attribute {name!r}")
    return importlib.import_module(f"streamts.engines.{name}")
