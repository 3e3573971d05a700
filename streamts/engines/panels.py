"""What engines share: the Panel that they are given, and the result of a replayed event."""

from __future__ import annotations

from typing import Any

from streamts.keyed import Panel


def snapshot(panel: Any) -> Panel:
    """A copy of `panel` that is the engine's own, with the history that it has learned."""
    if not isinstance(panel, Panel):
        raise TypeError(
            f"panel must be a Panel, but is a {type(panel).__name__}. "
            "Wrap the model: Panel(model, freq, horizon)."
        )
    if "affected" in panel.scalars:
        raise ValueError(
            "An engine keeps each key apart, so it cannot take alert_by. Group its alerts "
            "further down the stream."
        )
    return panel.clone(include_attributes=True)


def as_duplicate(result: dict[str, Any]) -> dict[str, Any]:
    """The result of an event that is known by its position to have been counted already."""
    if result["status"] in ("late", "invalid"):
        return result
    return result | {"status": "duplicate"} | ({"alert": False} if "alert" in result else {})
