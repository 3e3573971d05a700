import os
import subprocess
import sys

import streamts as st

JOB = """
import streamts as st
model, panel = st.load("model.state"), st.load("panel.state")
model.learn_one(1.0), model.learn_many(range(9)), model.forecast(3)
panel.process({"unique_id": "A", "ds": "2030-01-01", "y": 1})
panel.load_key("B", panel.dump_key("A"))
panel.learn_many({"unique_id": ["A", "C"], "ds": ["2030-01-02"] * 2, "y": [1, 2]})
panel.advance("2030-01-09"), panel.forecast_many(backend="numpy")
"""


def test_a_job_compiles_nothing_after_compiling_ahead(tmp_path):
    def python(*arguments):
        home = os.path.dirname(st.__path__[0])
        variables = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONPATH": home}
        subprocess.run([sys.executable, *arguments], cwd=tmp_path, env=variables, check=True)
        return sorted((tmp_path / "cache").iterdir())

    st.save(st.SeasonalNaive(7), tmp_path / "model.state")
    st.save(st.Panel(st.SeasonalNaive(7), "D", 2), tmp_path / "panel.state")
    compiled = python("-m", "streamts", "compile", "model.state", "panel.state")
    assert compiled == python("-c", JOB) != []
