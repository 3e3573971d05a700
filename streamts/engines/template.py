"""The empty Panel that tells an engine what to run."""

from __future__ import annotations

from typing import Any

from streamts.keyed import Panel


def check_template(panel: Any) -> Panel:
    """Return a copy of `panel` that is the engine's own."""
    if not isinstance(panel, Panel):
        raise TypeError(
            f"panel must be a Panel, but is a {type(panel).__name__}. "
            "Wrap the model: Panel(model, freq, horizon)."
        )
    if len(panel):
        raise ValueError(
            f"panel has learned {len(panel):,} keys, but an engine starts from its own store. "
            "Pass panel.clone(), and send that history as events."
        )
    return panel.clone()
