"""What engines share: the Panel that they are given, and the result of a replayed event."""

from __future__ import annotations

from typing import Any

from streamts.keyed import Panel
from streamts.keyed.groups.lending import Groups


def snapshot(panel: Any) -> Panel:
    """A copy of `panel` that is the engine's own, with the history that it has learned."""
    if not isinstance(panel, Panel):
        raise TypeError(
            f"panel must be a Panel, but is a {type(panel).__name__}. "
            "Wrap the model: Panel(model, freq, horizon)."
        )
    if panel.alerts and panel.alert_by is not None:
        raise ValueError(
            "An engine keeps each key apart, so it cannot take alert_by. Group its alerts "
            "further down the stream."
        )
    return confined(panel.clone(include_attributes=True))


def shared_field(panel: Panel) -> str | None:
    """The field by which an engine must keep keys together, if the panel has groups."""
    if panel.groups is None:
        return None
    for name in panel.key_fields if panel.groups else ():
        if all(name in grouping for grouping in panel.groups):
            return name
    raise ValueError(
        "An engine spreads keys over machines, and can keep together only those that share one "
        f"field. So every item of groups must have that field, but groups is "
        f"{[list(item) for item in panel.groups]}. Name one field of a key that has "
        "several, or use the Panel without an engine."
    )


def confined(panel: Panel) -> Panel:
    """Keep a panel from looking across keys that may be on different machines."""
    if (field := shared_field(panel)) is not None:
        panel._groups, panel._waves = Groups(panel, field), None
    return panel


def as_duplicate(result: dict[str, Any]) -> dict[str, Any]:
    """The result of an event that is known by its position to have been counted already."""
    if result["status"] in ("late", "invalid"):
        return result
    return result | {"status": "duplicate"} | ({"alert": False} if "alert" in result else {})
