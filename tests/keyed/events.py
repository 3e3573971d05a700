"""Events that the tests of keyed streams share."""

import datetime as dt

import numpy as np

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
