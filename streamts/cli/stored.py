"""The Panel that `--state` carries on from."""

from __future__ import annotations

import argparse
import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import streamts
from streamts.cli import models
from streamts.cli.messages import CommandError, quote

if TYPE_CHECKING:
    from streamts.keyed import Panel


def exclusive(run: Callable[[argparse.Namespace], Any]) -> Callable[[argparse.Namespace], Any]:
    """Refuse a command whose `--state` another has. The lock ends with the process, if killed."""

    @functools.wraps(run)
    def locked(args: argparse.Namespace) -> Any:
        import filelock

        path = Path(args.state or "").resolve()
        if not args.state or not path.parent.is_dir():  # filelock would make the folder
            return run(args)
        try:
            with filelock.FileLock(path.parent / f".{path.name[:200]}.lock", timeout=0):
                return run(args)
        except filelock.Timeout:
            raise CommandError(
                f"Another command is using {quote(args.state)}. Wait for it, or give this one a "
                "--state of its own."
            ) from None

    return locked


def load(args: argparse.Namespace) -> Panel | None:
    """None if there is no state yet. Any flags for its model and frequency have to agree."""
    from streamts.timegrid.frequency import parse, plain

    if not args.state or not os.path.exists(args.state):
        return None
    panel = streamts.load(args.state)
    if not isinstance(panel, streamts.Panel):
        raise misfit(args.state, f"holds a {type(panel).__name__}, not a Panel")
    if flag := models.disagreement(args, panel.model, panel.horizon):
        raise misfit(args.state, f"holds {models.describe(panel.model)}, unlike {flag}")
    if args.freq is not None and parse(plain(args.freq)) != parse(panel.freq):
        raise misfit(args.state, f"has the frequency {panel.freq}, unlike --freq")
    return panel


def misfit(path: str, problem: str) -> CommandError:
    return CommandError(
        f"The state in {quote(path)} {problem}. Match it, or start afresh with another --state."
    )
