"""The usual steps of a migration.

>>> stored = {"held": 1, "bounds.low": 2, "bounds.high": 3}
>>> for step in drop("held"), rename("bounds", "limits"), rename("", "inner"):
...     step(stored, None)
>>> stored
{'inner.limits.low': 2, 'inner.limits.high': 3}
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from streamts.kernels.runtime.layout import Layout

Stored: TypeAlias = dict[str, Any]
Step: TypeAlias = Callable[[Stored, Any], None]
Migration: TypeAlias = tuple[int, str, *tuple[Step, ...]]


def take(stored: Stored, name: str) -> Stored:
    """Remove a field, or all below a name, and return them by what follows the name."""
    below = [key for key in stored if not name or f"{key}.".startswith(f"{name}.")]
    return {key[len(name) :].lstrip("."): stored.pop(key) for key in below}


def put(stored: Stored, name: str, taken: Stored) -> None:
    stored.update({f"{name}.{key}".strip("."): value for key, value in taken.items()})


def rename(old: str, new: str) -> Step:
    """Move a field, or all below a name. The name "" stands for the layout itself."""
    return lambda stored, layout: put(stored, new, take(stored, old))


def drop(*names: str) -> Step:
    """Forget fields, or all below a name. Any that the layout still has start at zero."""

    def step(stored: Stored, layout: Any) -> None:
        for name in names:
            take(stored, name)

    return step


def derive(name: str, function: Callable[..., Any], *sources: str) -> Step:
    """Set a field to a function of stored fields, which may include itself."""
    return lambda stored, layout: stored.update({name: function(*(stored[s] for s in sources))})


def resize(*names: str) -> Step:
    """Cut arrays to today's shape, or pad them with zeros, at the end of each axis."""

    def step(stored: Stored, layout: Layout) -> None:
        for name in names:
            old, shape = stored[name], layout.fields[name].shape
            corner: Any = (..., *map(slice, np.minimum(old.shape[1:], shape)))
            stored[name] = np.zeros((len(old), *shape))
            stored[name][corner] = old[corner]

    return step
