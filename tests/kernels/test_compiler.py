"""Compilation and its cache, in real processes on a copy of the package."""

import json
import multiprocessing
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import streamts as st
from streamts.kernels import drivers
from tests.series import load

NAIVE = "import streamts as st; m = st.SeasonalNaive(); m.learn_one(3.0); print(m.forecast(1))"


@pytest.fixture
def python(tmp_path):
    """Runs a program against a fresh copy of the package, and returns what it printed."""
    source, ignore = Path(st.__file__).parent, shutil.ignore_patterns("__pycache__")
    shutil.copytree(source, tmp_path / "streamts", ignore=ignore)

    def run(program, **variables):
        environment = {k: v for k, v in os.environ.items() if not k.startswith("NUMBA")} | variables
        command = [sys.executable, "-c", program]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run


TERMINAL = """
import io, sys
sys.stderr = type("Terminal", (io.StringIO,), {"isatty": lambda self: True})()
"""
WATCHED = f"{TERMINAL}{NAIVE}; print('is compiling' in sys.stderr.getvalue())"
COMPILED, LOADED = "[3.0]\nTrue", "[3.0]\nFalse"


def test_code_is_compiled_once_and_again_if_its_file_is_damaged(python, tmp_path):
    assert python(WATCHED) == COMPILED
    assert python(WATCHED) == LOADED
    emptied, blocked = tmp_path.rglob("*.nbc")
    emptied.write_bytes(b"")
    blocked.unlink()
    blocked.mkdir()  # root may write to any file, but not to this
    elsewhere = {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    assert python(WATCHED, **elsewhere) == COMPILED
    assert python(WATCHED, **elsewhere) == LOADED


@pytest.mark.parametrize("zipped", [False, True])
def test_an_upgrade_never_runs_stale_code(python, tmp_path, zipped):
    def forecast():
        if zipped:
            shutil.make_archive(tmp_path / "app", "zip", tmp_path, "streamts")
        path = "import sys; sys.path.insert(0, 'app.zip'); "
        return python(path + NAIVE, HOME=str(tmp_path), XDG_CACHE_HOME=str(tmp_path))

    assert forecast() == "[3.0]"
    callee = tmp_path / "streamts/kernels/ring.py"  # not the entry's own file
    callee.write_text(callee.read_text().replace("] = value\n", "] = 2 * value\n"))
    assert forecast() == "[6.0]"


def test_works_with_nowhere_to_write(python, tmp_path):
    # Root may write anywhere, so put files where the cache would need folders.
    blocked = tmp_path / "streamts/kernels/__pycache__"
    blocked.touch()
    assert python(NAIVE, HOME=str(blocked), XDG_CACHE_HOME=str(blocked)) == "[3.0]"
    assert not list(tmp_path.rglob("*.nbc"))


def test_processes_that_start_together_keep_their_own_code(python):
    smoother = NAIVE.replace("SeasonalNaive()", "HoltWinters(0.5); m.learn_one(1.0)")
    with ThreadPoolExecutor(4) as pool:
        for _ in range(2):  # first they write the cache, then they read it
            assert list(pool.map(python, [NAIVE, smoother] * 2)) == ["[3.0]", "[2.0]"] * 2


def test_plain_python_gives_the_same_forecasts(python):
    program = """
import math, streamts as st
for inner in st.SNARIMAX(5, 1, 1, m=4, sq=1), st.AutoForecaster(4, 3):
    model = st.Conformal(inner, 3)
    for t in range(40):
        model.learn_one(1e6 if t == 30 else 9 + t % 4 + math.sin(t * t), {"a": math.cos(t)})
    print([round(y, 6) for y in model.forecast_interval(3, [{"a": 0}] * 3)[-1].values()])
"""
    plain, compiled = python(program, NUMBA_DISABLE_JIT="1"), python(program)
    plain, compiled = ([*map(json.loads, text.splitlines())] for text in (plain, compiled))
    assert plain[0] == compiled[0]
    assert plain[1] == pytest.approx(compiled[1], rel=1e-5)  # its network has single precision


def forecast_load():
    model = st.SNARIMAX(2, 1, 1)
    model.learn_many(load(200))
    return model.forecast(3)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_works_after_a_fork():
    expected = forecast_load()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(forecast_load).get(timeout=120) == expected


def test_kernels_count_no_references(python):
    """`_nrt=False` is private to Numba. Were it ignored, bulk learning would be far slower."""
    program = """
import numpy as np
from streamts.kernels.runtime.compiler import entry
@entry
def allocate(n: "int"):
    return len(np.empty(n))
try:
    print(allocate(3))
except Exception as error:
    print(type(error).__name__)
"""
    assert python(program) == "TypingError"


def test_an_entry_refuses_arrays_that_it_would_misread():
    model, table = st.SeasonalNaive(), np.empty((2, 0))
    for ys in (np.zeros(2, np.float32), np.zeros(4)[::2], np.zeros((2, 1))):
        with pytest.raises(TypeError, match="contiguous Vector"):
            drivers.learn_many(model._plan, model._state, ys, table)


def test_a_kernel_with_a_large_global_array_runs_twice(python):
    program = """
import numpy as np
from streamts.kernels.runtime.compiler import entry, kernel
TABLE = np.arange(300_000.0)
@kernel
def read(i):
    return TABLE[i]
@entry
def look_up(i: "int"):
    return read(i)
print(look_up(299_999))
"""
    assert [python(program), python(program)] == ["299999.0"] * 2
