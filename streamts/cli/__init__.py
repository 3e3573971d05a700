"""The `streamts` command.

A subcommand is a module with `add_arguments(parser)` and `run(args)`, which may return an exit
status. Its docstring is its help. It imports River, Numba and DuckDB only inside `run`, so that
`--help` answers at once. To refuse something it raises `CommandError`.
"""

from __future__ import annotations

import argparse
import atexit
import gc
import importlib
import os
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from streamts import __version__
from streamts.cli.messages import CommandError, report_error, report_warning

COMMANDS = ("forecast", "evaluate", "detect", "datasets", "run", "watch", "inspect", "compile")
_INTERRUPTED = 130  # what shells report for SIGINT and SIGPIPE
_PIPE_CLOSED = 141


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        report_error(f"{message.rstrip('.')}. See `{self.prog} --help`.")
        sys.exit(2)


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="streamts", description="Stable, fast online forecasting.")
    parser.add_argument("--version", action="version", version=f"streamts {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name in COMMANDS:
        module = importlib.import_module(f"streamts.cli.{name}")
        about = module.__doc__ or ""
        command = commands.add_parser(
            name,
            help=about.partition("\n")[0],
            description=about,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    if argv is None:  # our own process: collecting what imports made would take a fifth of a run
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
    args = build_parser().parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = report_warning
            status = args.run(args)
        sys.stdout.flush()
        return status or 0
    except BrokenPipeError:
        # The reader has gone, as `head` does. Python would flush again on exit, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    except KeyboardInterrupt:
        return _INTERRUPTED
    except OSError as error:
        report_error(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    except MemoryError:
        report_error("Out of memory. Try fewer series, a shorter horizon or a smaller model.")
    except (CommandError, ValueError, TypeError, ImportError) as error:
        report_error(str(error))  # the library's own refusals name their cause
    return 1
