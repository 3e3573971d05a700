"""Migrations of the incident detector, from format version 2 on."""

from __future__ import annotations

from streamts.state.migrations.steps import Migration

MIGRATIONS: list[Migration] = []
