"""Print the tables: `python -m benchmarks [TOPIC ...]`.

A topic is a module with `run()`. `TOPIC.FUNCTION`, such as `keyed.bulk`, gives some of its rows.
"""

from __future__ import annotations

import compileall
import importlib
import subprocess
import sys
import time
from pathlib import Path

import streamts

TOPICS = sorted(
    path.stem for path in Path(__file__).parent.glob("[!_]*.py") if "\ndef run(" in path.read_text()
)


def print_table(name: str) -> None:
    topic, _, function = name.partition(".")
    start = time.perf_counter()
    print(f"\n### {name}\n\n| Measure | streamts | Peer | Result | Target | Met |")
    print("| --- | --- | --- | --- | --- | --- |", flush=True)
    for row in getattr(importlib.import_module(f"benchmarks.{topic}"), function or "run")():
        print(row, flush=True)
    print(f"\nThat took {time.perf_counter() - start:.0f} s.", flush=True)


def main(names: list[str]) -> None:
    if unknown := {name.partition(".")[0] for name in names} - set(TOPICS):
        sys.exit(f"No topic {', '.join(sorted(unknown))}. Choose from: {', '.join(TOPICS)}.")
    if len(names) == 1:
        compileall.compile_dir(streamts.__path__[0], quiet=2)  # as pip has done for the peers
        print_table(*names)
        return
    command = sys.executable, "-m", "benchmarks"  # a process each: none is timed on another's heap
    if failed := [name for name in names or TOPICS if subprocess.call([*command, name])]:
        sys.exit(f"Failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main(sys.argv[1:])
