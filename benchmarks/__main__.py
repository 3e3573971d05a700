"""Print the table: `python -m benchmarks [TOPIC ...]`, where a topic is a module with `run()`."""

from __future__ import annotations

import importlib
import subprocess
import sys
from pathlib import Path

TOPICS = sorted(
    path.stem for path in Path(__file__).parent.glob("[!_]*.py") if "\ndef run(" in path.read_text()
)


def main(topics: list[str]) -> None:
    if unknown := set(topics) - set(TOPICS):
        sys.exit(f"No topic {', '.join(sorted(unknown))}. Choose from: {', '.join(TOPICS)}.")
    if len(topics) != 1:  # a process each, so that no topic is timed on another's heap
        for topic in topics or TOPICS:
            subprocess.run([sys.executable, "-m", "benchmarks", topic], check=True)
        return
    print(f"\n### {topics[0]}\n\n| Measure | streamts | Peer | Result | Target | Met |")
    print("| --- | --- | --- | --- | --- | --- |")
    for row in importlib.import_module(f"benchmarks.{topics[0]}").run():
        print(row, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
