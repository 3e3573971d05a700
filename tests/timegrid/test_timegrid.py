import os
import subprocess
import sys
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

from streamts.timegrid import frequency, zones
from streamts.timegrid.clock import Clock
from streamts.timegrid.labels import write_labels
from streamts.timegrid.snapping import containing_steps


def micros(times):
    return times.as_unit("us").asi8


@pytest.mark.parametrize("tz", [None, "Europe/Paris"])
@pytest.mark.parametrize("freq", ["h", "D", "MS"])
def test_a_time_is_read_alike_whatever_was_read_before(freq, tz):
    days, hours = ("1969-01-31T", "2025-07-01 ", "2025-10-26T"), ("02:30:00", "23:00:07", "05")
    endings = "", "Z", "z", "+01:00", "-0530", "+05", ".25", ".000Z", ".5+01:00", ":00"
    texts = [day + hour + ending for day in days for hour in hours for ending in endings]

    def read(clock, text):
        try:
            position, style = clock.read(text)
        except ValueError:
            return None
        return position, clock.styles[style]

    used, *fresh = (Clock("ds", frequency.parse(freq), 1, tz, None) for _ in [0, *texts])
    expected = [*map(read, fresh, texts)]
    assert [read(used, text) for text in texts] == expected
    assert expected.count(None) < len(texts) / 4


def test_it_needs_neither_numba_nor_river_nor_the_systems_zones():
    script = """
import sys
sys.modules.update(numba=None, river=None)
from streamts.timegrid import clock, inference, snapping, zones
print(zones.standard_offset("Europe/Paris"))
"""
    env = os.environ | {"PYTHONTZPATH": ""}
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=env)
    assert done.stdout == "3600000000\n", done.stderr


@pytest.mark.parametrize("spelling", ["1B", "b"])
def test_spellings_of_business_days(spelling):
    assert frequency.parse(spelling) == frequency.parse("B") != frequency.parse("D")
    assert frequency.parse(spelling).periods(1_000) == [5]


def test_numpys_month_is_a_calendar_month():
    assert frequency.parse(frequency.plain(np.timedelta64(1, "M"))) == frequency.parse("MS")


def test_a_day_with_an_offset_is_that_day():
    clock = Clock("ds", frequency.parse("D"), 1, None, None)
    assert clock.labels(*clock.read("2025-01-01+01:00"))[0] == "2025-01-01T00:00:00+01:00"


@pytest.mark.parametrize("zone", ["Europe/Paris", "Australia/Lord_Howe", "America/Sao_Paulo"])
def test_labels_and_offsets_are_those_of_pandas(zone):
    times = pd.date_range("2018-01-01", "2019-01-01", freq="50min", tz=zone)
    labels = write_labels(micros(times), zone, local=False, dates=False)
    assert labels == [time.isoformat() for time in times]
    walls = pd.date_range("2018-01-01", "2019-01-01", freq="30min", tz=zone)
    local = micros(walls.tz_localize(None))
    assert (local - zones.place_walls(local, zone, np.zeros_like(local)) == micros(walls)).all()


@pytest.mark.parametrize(
    "freq", ["15min", "6h", "D", "B", "W", "W-TUE", "MS", "ME", "QS", "QS-FEB", "QE", "YS", "YE"]
)
def test_containing_steps_are_those_of_resample(freq):
    times = pd.date_range("2023-01-02", periods=3_000, freq="311min")
    _, snapped = containing_steps(frequency.parse(freq), micros(times))
    counts = pd.Series(1, times).resample(freq).sum()
    assert np.array_equal(snapped, micros(counts.index).repeat(counts))


@pytest.mark.parametrize("freq", ["h", "D", "MS"])
@pytest.mark.parametrize("tz", [None, "Europe/Paris"])
def test_each_kind_of_time_is_read_alike(freq, tz):
    clock = Clock("ds", frequency.parse(freq), 1, tz, None)
    for time in pd.date_range("2024-10-26", periods=40, freq="97min", tz="America/Nuuk"):
        plain, wall = time.to_pydatetime(), time.tz_localize(None)
        zoned = time, plain, plain.astimezone(ZoneInfo("America/Nuuk")), time.isoformat()
        naive = wall, wall.to_pydatetime(), wall.to_numpy(), np.datetime64(wall, "m"), str(wall)
        for kinds, column, zone in [(zoned, time, "America/Nuuk"), (naive, wall, None)]:
            (expected,), _ = clock.read_column(np.array([column.to_numpy()]), zone)
            assert [clock.read(kind)[0] for kind in kinds] == [expected] * len(kinds)
