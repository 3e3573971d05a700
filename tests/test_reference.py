import inspect
import runpy
from pathlib import Path

import streamts as st

SCRIPT = runpy.run_path(str(Path(__file__).parents[1] / "docs" / "make_reference.py"))


def test_the_reference_is_up_to_date():
    page = SCRIPT["PAGE"].read_text(encoding="utf-8")
    assert page == SCRIPT["build"](), "Run python docs/make_reference.py"


def test_every_public_name_is_in_it_and_says_what_it_is():
    listed = [value for *_, values in SCRIPT["public_names"]() for value in values.values()]
    assert [value for value in listed if not value.__doc__] == []
    for module in filter(inspect.ismodule, (getattr(st, name) for name in st.__all__)):
        assert [name for name in module.__all__ if getattr(module, name) not in listed] == []
