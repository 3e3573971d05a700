"""Write reference.md from the docstrings: `python docs/make_reference.py`."""

import importlib
import inspect
import re
from pathlib import Path

import streamts

PAGE = Path(__file__).with_name("reference.md")
MODULES = ["", ".evaluate", ".datasets", ".stream", ".plot", ".engines.quix", ".engines.spark"]
INTRODUCTION = """# Reference

Every public name, after `import streamts as st`. This page is built from the docstrings by
`python docs/make_reference.py`, and `help(name)` also shows their examples."""


def is_ours(value):
    return getattr(value, "__module__", "").startswith("streamts")


def arguments(value):
    """A signature, without its annotations."""
    if not callable(value) or (inspect.isclass(value) and issubclass(value, Exception)):
        return ""
    given = inspect.signature(value).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in given if each.name != "self"]
    return str(inspect.Signature(bare))


def prose(value):
    """A docstring as Markdown: the items of each section become a list, and examples go."""
    text = inspect.cleandoc(value.__doc__ or "")
    text = re.split(r"^(?:Examples\n-+|>>> )", text, flags=re.MULTILINE)[0]
    text, *sections = re.split(r"^(\w+)\n-+\n", text, flags=re.MULTILINE)
    for title, items in zip(sections[::2], sections[1::2], strict=True):
        items = re.sub(r"^(\S.*)\n    ", r"- `\1`: ", items, flags=re.MULTILINE)
        text += f"{title}:\n\n{items.replace('    ', '  ')}"
    return text.strip()


def members(cls, name, homes):
    """An item for each method and property. `homes` says where a shared one was described."""
    shared = {}
    for member_name, member in inspect.getmembers(cls):
        function = getattr(member, "fget", None) or getattr(member, "func", member)
        if member_name.startswith("_") or not (inspect.isfunction(function) and is_ours(function)):
            continue
        if (home := homes.setdefault(function, name)) != name:
            shared.setdefault(home, []).append(f"`{member_name}`")
        else:
            about = " ".join(prose(member).split())
            yield f"- `{member_name}{arguments(member)}`" + (f": {about}" if about else "")
    for home, names in shared.items():
        yield f"- {', '.join(names)}: as in `{home}`."


def public_names():
    """Each module's path after `st`, with its names and their values."""
    for path in MODULES:
        module = importlib.import_module(streamts.__name__ + path)
        values = {name: getattr(module, name) for name in module.__all__}
        yield path, module, {n: v for n, v in values.items() if not inspect.ismodule(v)}


def build():
    parts, homes = [INTRODUCTION], {}
    for path, module, values in public_names():
        parts += [f"## st{path}", prose(module)]
        for name, value in values.items():
            parts += [f"### {name}", f"`st{path}.{name}{arguments(value)}`", prose(value)]
            if inspect.isclass(value) and (items := [*members(value, name, homes)]):
                parts += ["Methods and properties:", "\n".join(items)]
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(build(), encoding="utf-8")
