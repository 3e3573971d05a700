"""Panels that release 0.2.0 stored with steps still open, and events that it had put by.

Each file holds `panel(name)` after `events(0)`, as that release saved it.
"""

import streamts as st

SETTINGS = {
    "plain": {},
    "lateness": {"lateness": 2},
    "sum": {"aggregate": "sum", "lateness": 1},
    "max": {"aggregate": "max"},
    "rate": {"aggregate": "rate"},
    "python": {"model": st.Ensemble([st.SeasonalNaive(6)]), "features": "x"},
    "python-mean": {"model": st.Ensemble([st.SeasonalNaive(6)]), "aggregate": "mean"},
}
# The steps of each key before the panel was stored, and after.
STEPS = {
    "steady": (range(12), [12, 13]),
    "pending": ([*range(8), 11], [12, 13]),
    "held": ([*range(8), 5_000], [5_001, 5_002]),
    "new": ([11], [12, 13]),
}


def panel(name):
    return st.Panel(**{"model": st.SeasonalNaive(6), "freq": 1, "horizon": 6} | SETTINGS[name])


def events(part):
    steps = [(key, t) for key, parts in STEPS.items() for t in parts[part]]
    return [{"unique_id": key, "ds": t, "y": float(t * t), "x": 1.0} for key, t in steps]
