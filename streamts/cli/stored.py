"""The Panel that `--state` carries on from."""

from __future__ import annotations

import argparse
import os
from typing import TYPE_CHECKING

import streamts
from streamts.cli import models
from streamts.cli.messages import CommandError, quote

if TYPE_CHECKING:
    from streamts.keyed import Panel


def load(args: argparse.Namespace) -> Panel | None:
    """None if there is no state yet. Any flags for its model and frequency have to agree."""
    if not args.state or not os.path.exists(args.state):
        return None
    panel = streamts.load(args.state)
    if not isinstance(panel, streamts.Panel):
        raise misfit(args.state, f"holds a {type(panel).__name__}, not a Panel")
    if flag := models.disagreement(args, panel.model, panel.horizon):
        raise misfit(args.state, f"holds {models.describe(panel.model)}, unlike {flag}")
    if args.freq not in (None, panel.freq):
        raise misfit(args.state, f"has the frequency {panel.freq}, unlike --freq")
    return panel


def misfit(path: str, problem: str) -> CommandError:
    return CommandError(
        f"The state in {quote(path)} {problem}. Match it, or start afresh with another --state."
    )
