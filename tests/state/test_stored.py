"""Files that each release wrote still open, and say what they said."""

import json

import pytest

import streamts as st
from streamts.base.compiled import Compiled
from tests.state.make_stored import STORED, outputs


@pytest.mark.parametrize(
    "path", sorted(STORED.glob("*/*.state")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_a_stored_file_opens(path):
    expected = json.loads((path.parent / "expected.json").read_text())[path.stem]
    assert outputs(st.load(path)) == pytest.approx(expected, rel=1e-9)


def test_every_public_model_has_a_stored_file():
    public = {name: getattr(st, name) for name in st.__all__}
    models = {n for n, c in public.items() if isinstance(c, type) and issubclass(c, Compiled)}
    assert models | {"Panel"} <= {path.stem for path in STORED.glob("*/*.state")}
