"""The flags of an incident detector, for each command that has one."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from typing import Any

import streamts
from streamts.cli import models

_SETTINGS = "sensitivity", "direction", "min_change", "min_steps"


def add_arguments(add: Callable[..., Any]) -> None:
    """Each flag is None unless it is given."""
    add("--sensitivity", type=float, metavar="X", help="2 finds more incidents, and 0.5 fewer")
    add("--direction", choices=["up", "down", "both"], help="of the incidents (default: both)")
    add("--min-change", type=float, metavar="X", help="the least change that matters")
    add("--min-steps", type=models.positive, metavar="N", help="steps that an incident must last")


def settings(args: argparse.Namespace) -> dict[str, Any]:
    """The detector's arguments that the flags give."""
    return {name: value for name in _SETTINGS if (value := getattr(args, name)) is not None}


def alerts(args: argparse.Namespace, current: Any = False) -> Any:
    """A Panel's `alerts`: the `current` setting, as `--alerts` and these flags change it."""
    if not (changes := settings(args)):
        return current or bool(getattr(args, "alerts", False))
    return (streamts.IncidentDetector() if isinstance(current, bool) else current).clone(changes)
