import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as some

import streamts as st

orders = some.tuples(some.integers(0, 3), some.integers(0, 2), some.integers(1, 5))
series = some.lists(some.integers(-(10**6), 10**6), min_size=14, max_size=30)
quick = settings(deadline=None, derandomize=True, database=None)


@quick
@given(orders, series)
def test_equals_repeated_subtraction(order, ys):
    d, sd, m = order
    expected = np.diff(np.array(ys), d)
    for _ in range(sd):
        expected = expected[m:] - expected[:-m]
    differencer = st.Differencer(d) * st.Differencer(sd, m)
    assert differencer.diff(ys[-1], ys[-2::-1]) == expected[-1]
    assert differencer.n_required_past_values == d + sd * m


@quick
@given(orders, series, some.integers(0, 14))
def test_undiff_inverts_diff_with_any_history(order, ys, known):
    differencer = st.Differencer(order[0]) * st.Differencer(*order[1:])
    past = ys[1:known]
    assert differencer.undiff(differencer.diff(ys[0], past), past) == ys[0]
