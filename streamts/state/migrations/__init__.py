"""How the state of an earlier format version becomes today's. Every way of loading comes here.

A migration names the version that it leads to, what it changes, and its steps. It changes one of:

- the fields of a layout, by the layout's name of today (`"guarded"`), wherever a model nests it;
- a dict among the parts of a class (`"SNARIMAX.settings"`), or the parts themselves (`"Panel"`).

A step is any function of `(stored, layout)` that edits the dict `stored`. For a layout, its keys
are dotted names from there down, and each array has a first axis with a row for each key of a
Panel. Outer layouts go first, and steps go in the order of the list. A step sees only what was
stored, so a layout that is wholly new is skipped.

A new field needs no step, since it starts at zero, and a new setting takes its default. A stored
field that is left over, or has the wrong shape, is an error.
"""

from __future__ import annotations

from streamts.kernels.runtime.layout import Layout
from streamts.state.migrations import (
    adjust,
    combine,
    first_release,
    incidents,
    learners,
    panel,
    robust,
)
from streamts.state.migrations.steps import Stored, put, take

_MODULES = first_release, robust, adjust, combine, learners, incidents, panel
MIGRATIONS = [migration for module in _MODULES for migration in module.MIGRATIONS]


def _run(version: int, target: str, stored: Stored, layout: Layout | None) -> None:
    for leads_to, changed, *steps in MIGRATIONS:
        if leads_to > version and changed == target:
            for step in steps:
                step(stored, layout)


def upgrade_parts(cls: type, parts: Stored) -> None:
    """Migrate all but the fields, which wait until the settings have given a layout."""
    for ancestor in reversed(cls.__mro__):
        _run(parts["version"], ancestor.__name__, parts, None)
        for name, part in parts.items():
            _run(parts["version"], f"{ancestor.__name__}.{name}", part, None)


def upgrade_fields(version: int, layout: Layout, stored: Stored) -> None:
    _run(version, layout.kind.name, stored, layout)
    for name, child in layout.declared.items():
        if isinstance(child, Layout) and (below := take(stored, name)):
            upgrade_fields(version, child, below)
            put(stored, name, below)
