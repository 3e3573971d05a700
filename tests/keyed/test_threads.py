import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import streamts as st
from streamts.kernels.panel import keyed
from streamts.keyed import compiled
from tests.keyed.events import event


@pytest.fixture
def pool():
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(3) as pool:
        yield pool
    sys.setswitchinterval(usual)


def frame(keys, n_steps):
    steps = np.tile(np.arange(n_steps), len(keys))
    return {"unique_id": np.repeat(keys, n_steps), "ds": steps, "y": np.sin(steps)}


def test_writers_and_a_saver_take_turns(pool):
    panel = st.Panel(st.SNARIMAX(2, 1, 1), 1)
    jobs = [
        pool.submit(
            lambda: [panel.learn_many(frame(np.arange(20) + 20 * i, 9)) for i in range(30)]
        ),
        pool.submit(lambda: [panel.process(event(0, 1.0, f"k{i}")) for i in range(600)]),
        pool.submit(lambda: [st.dumps(panel) for _ in range(20)]),
    ]
    *_, saved = (job.result() for job in jobs)
    assert len(panel) == 1_200
    for copy in map(st.loads, saved):
        assert all(copy[key].forecast(1) == panel[key].forecast(1) for key in list(copy)[-3:])


def test_readers_get_their_own_forecasts(pool):
    panel = st.Panel(st.SNARIMAX(2, 1, 1), 1)
    for key in range(50):
        panel.learn_many(frame([key], 10 + key))
    expected = panel.forecast_many(20, backend="numpy")["forecast"]
    for columns in pool.map(lambda _: panel.forecast_many(20, backend="numpy"), range(30)):
        assert np.array_equal(columns["forecast"], expected)


def test_an_interrupt_stops_learn_many_with_a_state_that_can_carry_on(monkeypatch):
    panel, whole = (st.Panel(st.SNARIMAX(2, 1, 1), 1) for _ in range(2))
    rows, run_many = frame(np.arange(4), 100), keyed.run_many
    whole.learn_many(rows)

    def interrupted(*args):
        run_many(*args)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(compiled, "WORDS_PER_CALL", 1_000)
        patch.setattr(keyed, "run_many", interrupted)
        panel.learn_many(rows)
    assert 300 < panel.learn_many(rows)["ok"] < 400
    assert st.dumps(panel) == st.dumps(whole)
