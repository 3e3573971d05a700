"""Migrations of the pool, the ledger and intervals, from format version 2 on."""

from __future__ import annotations

from streamts.state.migrations.steps import Migration

MIGRATIONS: list[Migration] = []
