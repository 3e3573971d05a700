"""Events, and the results that any engine must give for them."""

import datetime as dt
import os
import re
import shutil
import subprocess
from pathlib import Path

import holidays

import streamts as st
from tests.keyed import test_groups
from tests.series import load

ROOT = Path(__file__).parents[2]
PATIENCE = 300  # seconds; only a failing test waits this long


def make_panel():
    return st.Panel(st.SNARIMAX(2, 1, 1), "h", horizon=3)


def make_events(n_keys, n_steps):
    """Hourly events, one step of all keys after another. Each key lacks one hour in thirteen."""
    series = [(load(n_steps, seed=key) * (1 + key)).tolist() for key in range(n_keys)]
    start = dt.datetime(2025, 1, 1)
    return [
        {"unique_id": f"k{key}", "ds": (start + dt.timedelta(hours=t)).isoformat(), "y": ys[t]}
        for t in range(n_steps)
        for key, ys in enumerate(series)
        if (t + key) % 13 != 12
    ]


def make_counter():
    """A panel that has open steps at every moment, and every kind of field in its results."""
    model = st.Conformal(st.SNARIMAX(2, 1, 1), 3)
    options = {"aggregate": "sum", "lateness": 1, "quantiles": [0.5], "keep": ["host"]}
    return st.Panel(model, "3h", horizon=3, **options, alerts=True)


def make_requests(n_keys, n_steps):
    return [event | {"host": f"h{i % 7}"} for i, event in enumerate(make_events(n_keys, n_steps))]


def make_shop():
    return st.Panel(st.AutoForecaster(m=7, horizon=7), "D", horizon=7, holidays="US")


def make_sales():
    """A shop that is shut on holidays, up to three days before its first Thanksgiving."""
    days = [dt.datetime(2024, 1, 1) + dt.timedelta(t) for t in range(330)]
    shut = holidays.US(years=2024)
    return [
        {"unique_id": "shop", "ds": day.isoformat(), "y": 5.0 if day in shut else 100.0 + t % 3}
        for t, day in enumerate(days)
    ]


def uninterrupted(events, panel=None):
    """The result of each event, from a Panel in this process."""
    panel = make_panel() if panel is None else panel
    return [panel.process(event) for event in events]


def has_java():
    """Whether the Java that Spark would use runs. macOS has a `java` that only gives advice."""
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=Path(home, "bin") if home else None)
    return bool(java) and subprocess.run([java, "-version"], capture_output=True).returncode == 0


def child_path():
    """The PYTHONPATH with which another process finds this checkout and its tests."""
    return os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))


def run_page(name):
    """Run the blocks of a manual page that need an engine, and return their variables."""
    text = (ROOT / "docs" / name).read_text("utf-8")
    blocks = re.findall(r"<!-- run by tests/engines -->\n```python\n(.*?)```", text, re.DOTALL)
    assert blocks
    variables = {}
    for block in blocks:
        exec(block, variables)
    return variables


def make_grouped():
    """A panel with groups, its events, and what a panel for each group alone gives for them."""
    panel = st.Panel(st.SeasonalNaive(12), 1, 3, ["store", "dept"], groups=["dept"])
    events = test_groups.make_sales(n_stores=3, n=16).to_dict("records")
    alone = {dept: panel.clone({"groups": []}) for dept in ("toys", "garden")}
    return panel, events, [alone[event["dept"]].process(event) for event in events]
