"""Small tables, written in whatever way a test needs."""

import datetime as dt

import numpy as np

START = dt.datetime(2024, 1, 1)
DAYS = [START + dt.timedelta(days=i) for i in range(40)]
HOURS = [START + dt.timedelta(hours=i) for i in range(400)]
MONTHS = [dt.datetime(2019 + i // 12, i % 12 + 1, 1) for i in range(40)]
VALUES = [(-1) ** (i % 5 == 3) * (900.25 + 37.5 * i) for i in range(400)]


def table(header="ds,y", row="{t:%Y-%m-%d},{y}", times=DAYS, values=VALUES):
    """`row` is a template, or a function, of the time `t`, the value `y` and the position `i`."""
    write = row if callable(row) else row.format
    rows = [write(t=t, y=y, i=i) for i, (t, y) in enumerate(zip(times, values, strict=False))]
    return "".join(line + "\n" for line in [header] * bool(header) + rows)


def assert_holds(series, times=DAYS, values=VALUES):
    assert series.past.times.view("M8[us]").tolist() == times
    np.testing.assert_array_equal(series.past.y, values[: len(times)])
