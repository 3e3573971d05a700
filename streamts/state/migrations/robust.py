"""Migrations of the guard and the last check, from format version 2 on."""

from __future__ import annotations

from streamts.state.migrations.steps import Migration

MIGRATIONS: list[Migration] = []
