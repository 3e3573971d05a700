from tests.cli.conftest import command, read, refusal, saved  # noqa: F401
