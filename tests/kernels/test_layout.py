import numpy as np

from streamts.kernels.runtime.layout import Array, Fixed, Layout, many


def family(n):
    child = Layout("child", values=Array(n, n), count=int)
    return Layout("parent", rate=Fixed(0.5), children=many([child, child]), level=float)


def test_fields_cover_the_state_once():
    state = family(3).new_state()
    for field in family(3).fields.values():
        field.of(state)[...] += 1
    assert state.tolist() == [1] * 21


def test_sizes_are_not_part_of_the_kind():
    assert family(2).kind == family(5).kind


def test_growing_keeps_each_field_in_its_corner():
    small, large = family(1), family(2)
    state = np.arange(1.0, small.size + 1)
    grown = large.adopt(small, state)
    name = "children.1.values"
    assert large.fields[name].of(grown).tolist() == [
        [small.fields[name].of(state).item(), 0],
        [0, 0],
    ]
    assert grown.sum() == state.sum()
