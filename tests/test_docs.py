"""Every example in the README and the manual runs, and every link between pages leads somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import matplotlib
import pytest

from streamts.datasets import registry

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(<!-- run by tests/engines -->\n)?```(python|sh)\n(.*?)```", re.DOTALL)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def run_commands(script):
    """Run a script's lines that use streamts, less those parts that install it."""
    lines = [line for line in script.replace("\\\n", " ").splitlines() if "streamts " in line]
    commands = "\n".join(line.split("&& .venv/bin/")[-1] for line in lines)
    alias = f'streamts() {{ "{sys.executable}" -m streamts "$@"; }}\n'
    environment = os.environ | {"PYTHONPATH": str(ROOT), "MPLBACKEND": "agg"}
    command = ["bash", "-e", "-o", "pipefail", "-c", alias + commands]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@each_page
def test_examples_run(page, tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "_MAKERS", dict(registry._MAKERS))  # a page registers a dataset
    names = {"__name__": "example"}
    for run_elsewhere, language, code in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "sh":
            run_commands(code)
        elif not run_elsewhere:
            exec(compile(code, page.name, "exec"), names)


@each_page
def test_links_lead_somewhere(page):
    text = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
