import csv
import io
from typing import NamedTuple

import pytest

from streamts.cli import build_parser, inputs, main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def rows(self):
        assert self.status == 0, self.err
        return list(csv.DictReader(io.StringIO(self.out)))

    def column(self, name, kind=str):
        return [kind(row[name]) for row in self.rows]

    @property
    def error(self):
        """The one line of a refusal, which comes last and with no output."""
        lines = self.err.splitlines()
        assert self.status != 0 and not self.out
        assert [line for line in lines if line.startswith("streamts: error: ")] == lines[-1:]
        return lines[-1]


@pytest.fixture
def command(capsys):
    def run(*args):
        try:
            status = main(list(map(str, args)))
        except SystemExit as stop:
            status = stop.code
        return Outcome(status, *capsys.readouterr())

    return run


@pytest.fixture
def saved(tmp_path):
    def save(text, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return save


@pytest.fixture
def read(saved):
    """The series that the command would learn from some text."""

    def read(text, *flags):
        args = build_parser().parse_args(["forecast", str(saved(text)), *flags])
        return inputs.read_series(args)

    return read


@pytest.fixture
def refusal(command, saved):
    return lambda text, *flags: command("forecast", saved(text), *flags).error
