"""From a raw request log to alerts: count each host's requests by the minute, and watch the counts.

Run `python examples/monitoring.py`.
"""

import datetime as dt

import numpy as np

import streamts as st

MIDNIGHT = dt.datetime(2025, 3, 3)
MINUTES = 1_000


def requests():
    """Yield each minute's requests, a little out of order. Two hosts have trouble."""
    rng = np.random.default_rng(0)
    for minute in range(MINUTES):
        rates = {
            "web-1": 40,
            "web-2": 0 if 600 <= minute < 640 else 40,  # an outage
            "web-3": 200 if 800 <= minute < 803 else 40,  # a crawler
        }
        events = [
            {"host": host, "time": MIDNIGHT + dt.timedelta(seconds=60 * minute + second)}
            for host, rate in rates.items()
            for second in rng.uniform(-8, 52, rng.poisson(rate))
        ]
        yield MIDNIGHT + dt.timedelta(minutes=minute), events


panel = st.Panel(
    st.HoltWinters(0.1),
    freq="min",
    key="host",
    time="time",
    aggregate="count",
    lateness=1,
    alerts=st.IncidentDetector(min_change=20),
)

alerts = []
for now, events in requests():
    results = [panel.process(event) for event in events]
    # A host that is down sends nothing, so only the clock can close its minutes.
    results += panel.advance(now - dt.timedelta(minutes=1))
    alerts += [result for result in results if result.get("alert")]

for alert in alerts:
    print(
        f"{alert['time']} {alert['host']}: {alert['cause']}, {alert['heading']}. "
        f"{alert['observed']:.0f} requests, where {alert['expected']:.0f} were expected."
    )
