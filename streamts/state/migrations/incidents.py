"""Migrations of the incident detector, from format version 2 on."""

from __future__ import annotations

from typing import Any

import numpy as np

from streamts.state.migrations.steps import Migration, derive, rename


def _with_bounds(figures: Any) -> Any:
    return np.pad(figures, [(0, 0), (0, 2)], constant_values=np.nan)


MIGRATIONS: list[Migration] = [
    # A stored limit has its margin in it, and serves as it is until its block closes.
    (3, "records", rename("limits", "marks")),
    (3, "watched", *(derive(name, _with_bounds, name) for name in ("latest", "opening"))),
]
