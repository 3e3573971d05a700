"""Migrations of the incident detector, from format version 2 on."""

from __future__ import annotations

from streamts.state.migrations.steps import Migration, rename

MIGRATIONS: list[Migration] = [
    # A stored limit has its margin in it, and serves as it is until its block closes.
    (3, "records", rename("limits", "marks")),
]
