import numpy as np
import pytest

import streamts as st
from streamts.kernels.runtime.layout import Array, Index, Layout, many
from streamts.state import fields, migrations
from streamts.state.migrations.steps import derive, drop, rename, resize

OLD = {"count": [], "held": [2], "pair.0.low": [], "pair.1.low": [], "spare": []}
ROWS = np.array([[1.0, 2, 3, 4, 5, 6], [0, 20, 30, 40, 50, 60]])
CHILD = Layout("child", floor=float, twice=float, added=float)
INNER = Layout("middle", count=Index(2), held=Array(3), pair=many([CHILD, CHILD]))
NEW = Layout("outer", inner=INNER, beside=INNER)
STEPS = [
    (2, "child", rename("low", "floor"), derive("twice", lambda floor: 2 * floor, "floor")),
    (2, "middle", drop("spare"), resize("held")),
    (2, "outer", rename("", "inner")),
    (1, "outer", drop("")),
]


def migrated(monkeypatch, steps, version=1):
    monkeypatch.setattr(migrations, "MIGRATIONS", steps)
    states = fields.arrange(NEW, {"version": version, "fields": OLD, "values": ROWS}, ndim=2)
    return {name: field.of(states).tolist() for name, field in NEW.fields.items()}


def test_steps_apply_to_each_row_at_any_depth(monkeypatch):
    got = migrated(monkeypatch, STEPS)
    assert {name: values for name, values in got.items() if np.any(values)} == {
        "inner.count": [1, 0],
        "inner.held": [[2, 3, 0], [20, 30, 0]],
        "inner.pair.0.floor": [4, 40],
        "inner.pair.0.twice": [8, 80],
        "inner.pair.1.floor": [5, 50],
        "inner.pair.1.twice": [10, 100],
    }


def test_a_forgotten_step_is_an_error(monkeypatch):
    with pytest.raises(st.StateError, match=r"do not fit.*inner\.held, inner\.spare"):
        migrated(monkeypatch, STEPS[::2])
    with pytest.raises(st.StateError, match="do not fit"):
        migrated(monkeypatch, STEPS, version=2)


def test_migrated_indices_are_checked(monkeypatch):
    with pytest.raises(st.StateError, match=r"inner\.count is out of range"):
        migrated(monkeypatch, [*STEPS, (2, "middle", derive("count", lambda n: n + 1, "count"))])


def test_settings_are_migrated(monkeypatch):
    monkeypatch.setattr(
        migrations, "MIGRATIONS", [(2, "SeasonalNaive.settings", rename("period", "m"))]
    )
    model = st.SeasonalNaive()
    stored = st.SeasonalNaive(3).__getstate__()
    model.__setstate__(stored | {"version": 1, "settings": {"period": 3}})
    assert model.m == 3
    with pytest.raises(st.StateError, match="newer"):
        model.__setstate__(stored | {"version": 99})
