"""Events that the tests of keyed streams share."""

import datetime as dt

import numpy as np

import streamts as st

START = dt.datetime(2025, 1, 1)


def hour(step):
    return START + dt.timedelta(hours=step)


def event(ds, y=1.0, key="A", **features):
    return {"unique_id": key, "ds": ds, "y": y, **features}


def feed(panel, times, ys=None, key="A"):
    """Process a value at each time, and return the results."""
    ys = range(len(times)) if ys is None else ys
    return [panel.process(event(ds, y, key)) for ds, y in zip(times, ys, strict=True)]


def statuses(results):
    return [result["status"] for result in results]


def messy_events(n_keys=5, n_steps=60, seed=0):
    """Interleaved keys with a feature `temp`, and gaps, repeats, late events and wrong clocks."""
    rng, events = np.random.default_rng(seed), []
    for step in range(n_steps):
        for k in range(n_keys):
            temp, luck = float(rng.normal()), rng.random()
            y = 100.0 * k + 10 * (step % 4) + 5 * temp + float(rng.normal())
            at = step + 5_000 * (k == 0 and step > n_steps // 2)  # one key has a long silence
            if luck > 0.08:
                events.append(event(hour(at), None if luck > 0.97 else y, f"k{k}", temp=temp))
            if 0.5 < luck < 0.6:
                wrong = at + int(rng.choice([0, -3, 90_000]))
                events.append(event(hour(wrong), -y, f"k{k}", temp=temp))
    return events


def recorder(compiled, m=1_000):
    """A model whose forecast repeats its last `m` steps. An ensemble runs in Python."""
    return st.SeasonalNaive(m) if compiled else st.Ensemble([st.SeasonalNaive(m)])


def learned(panel, key, n):
    """The last `n` steps that a key's `recorder` took, where a missing one repeats a value."""
    model = panel[key]
    model.learn_many(np.zeros(1_000 - n))
    return model.forecast(n)
