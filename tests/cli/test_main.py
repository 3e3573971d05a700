import io
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from streamts.cli import COMMANDS
from streamts.cli.messages import ERASE_LINE, progress
from tests.cli.tables import table

ROOT = Path(__file__).parents[2]


def python(code, **options):
    return subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, **options)


def test_help_imports_nothing_heavy():
    result = python(
        "import sys; from streamts.cli import build_parser; build_parser().format_help();"
        "print(sorted({'numpy', 'numba', 'river', 'duckdb'} & set(sys.modules)))"
    )
    assert result.stdout.strip() == b"[]"


def test_reading_waits_for_neither_the_command_nor_numba():
    result = python(
        "import sys, streamts.tables.table, streamts.tables.placing;"
        "print(sorted({'streamts.cli', 'numba', 'river'} & set(sys.modules)))"
    )
    assert result.stdout.strip() == b"[]"


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_help(command, name):
    result = command(name, "--help")
    assert result.status == 0 and result.out.startswith(f"usage: streamts {name}")


def test_a_pipe_with_the_core_dependencies_alone():
    code = (
        "import sys; sys.modules.update(dict.fromkeys(['pandas', 'polars', 'pyarrow', 'pytz']));"
        "from streamts.cli import main;"
        "sys.exit(main('forecast --model naive --levels none --horizon 1'.split()))"
    )
    result = python(code, input=table(row="{t:%d.%m.%Y},{i}").encode())
    assert result.stdout == b"ds,forecast\n2024-02-10,39.0\n", result.stderr


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ([], "COMMAND"),
        (["forecast", "nile", "--horizon", "0"], "--horizon"),
        (["forecast", "nile", "--levels", "0.9"], "--levels"),
        (["forecast", "nile", "--horizon", "99999999"], "horizon"),
        (["forecast", "nile", "--encoding", "runes"], "--encoding"),
        (["forecast", "absent.csv"], "absent.csv"),
        (["forecast", "."], "directory"),
    ],
)
def test_an_error_is_one_line(command, args, cause):
    assert cause in command(*args).error


def test_a_file_cannot_steer_the_terminal(command, saved):
    result = command("forecast", saved(table('ds,"\x1b[2J\na",b', "{t:%F},{y},{i}")))
    assert "\x1b" not in result.err and "--value" in result.error


class Terminal(io.StringIO):
    def __init__(self):
        super().__init__()
        self.drawn = threading.Event()

    def isatty(self):
        return True

    def flush(self):
        if self.getvalue():
            self.drawn.set()


def test_progress_is_drawn_on_a_terminal_and_erased(monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    with progress("Learning", 4) as bar:
        bar.update()
        terminal.drawn.wait(60)
    *_, drawn, blank, rest = terminal.getvalue().split("\r")
    assert drawn.startswith("Learning:  25%") and blank.isspace() and not rest


def test_a_terminal_changes_no_forecast(command, saved, monkeypatch):
    path = saved("y\n" + "".join(f"{i % 13}\n" for i in range(25_000)))
    args = "forecast", path, "--model", "snarimax(2, 1, 1)", "--levels", "none"
    plain = command(*args)
    assert ERASE_LINE not in plain.err
    monkeypatch.setattr(sys, "stderr", Terminal())
    assert command(*args).rows == plain.rows
