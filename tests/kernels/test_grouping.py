import numpy as np
import pytest

from streamts.keyed.batches import schedule

RNG = np.random.default_rng(0)
TIMES = {
    "a grid": RNG.integers(0, 90, 3_000) * 3_600_000_000,
    "any": RNG.integers(-(2**58), 2**58, 3_000),
    "crowded near zero": 2 ** RNG.integers(0, 58, 3_000) + RNG.integers(0, 3, 3_000),
    "all equal": np.full(3_000, 7),
}


@pytest.mark.parametrize("n_rows", [1, 30, 1_500])
@pytest.mark.parametrize("kind", TIMES)
def test_events_are_put_in_the_order_of_a_stable_sort(kind, n_rows):
    times, rows = TIMES[kind], np.random.default_rng(1).integers(-1, n_rows, 3_000)
    for grouped, expected in (True, np.lexsort([times, rows])), (False, np.lexsort([times])):
        order = schedule(rows, times, n_rows, sort=True, grouped=grouped)
        assert order.tolist() == expected[rows[expected] >= 0].tolist()
