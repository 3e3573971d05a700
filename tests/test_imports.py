"""No module imports itself by way of others, be it in a function or only for a type."""

import ast
import graphlib
from pathlib import Path

import pytest

import streamts

ROOT = Path(streamts.__file__).parent


def name_of(path):
    return ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__")


def imports(path, modules):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            above = path.relative_to(ROOT.parent).parts[: -node.level]
            source = ".".join([*above, *filter(None, [node.module])])
            for alias in node.names:
                yield name if (name := f"{source}.{alias.name}") in modules else source


@pytest.mark.parametrize("package", ["keyed", "cli"])
def test_there_are_no_import_circles(package):
    paths = {name_of(path): path for path in (ROOT / package).rglob("*.py")}
    graph = {name: paths.keys() & set(imports(path, paths)) for name, path in paths.items()}
    assert any(graph.values())
    graphlib.TopologicalSorter(graph).prepare()  # its error names the circle
