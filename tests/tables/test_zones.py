import pandas as pd
import pytest

PARIS = "Europe/Paris"
NAIVE = "--model", "naive", "--horizon", 1


def frame(times):
    return pd.DataFrame({"time": times, "load": range(len(times))})


@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
@pytest.mark.parametrize("freq", ["h", "D", "B", "MS"])
def test_parquet_from_pandas_keeps_its_zone(command, saved, freq, unit):
    times = pd.date_range("2024-03-01", periods=51, freq=freq, tz=PARIS, unit=unit)
    path = saved(frame(times[:-1]).set_index("time").to_parquet())
    outcome = command("forecast", path, *NAIVE)
    assert f"frequency {freq}," in outcome.err and "absent" not in outcome.err
    assert outcome.column("ds") == [times[-1].isoformat() if freq == "h" else f"{times[-1]:%F}"]


@pytest.mark.parametrize("zone", [PARIS, "Europe/London"])
def test_local_midnights_in_utc(command, saved, zone):
    times = pd.date_range("2024-03-15", periods=50, tz=zone).tz_convert("UTC")
    path = saved(frame(times).to_csv(index=False))
    plain = command("forecast", path, *NAIVE)
    assert "--tz" in plain.err and plain.column("ds")[0].endswith(":00:00+00:00")
    zoned = command("forecast", path, *NAIVE, "--tz", zone)
    assert "warning" not in zoned.err and zoned.column("ds") == ["2024-05-04"]


@pytest.mark.parametrize("start", ["2024-03-30", "2024-10-26"])
@pytest.mark.parametrize("order", [1, -1])
def test_local_hours_cross_daylight_saving(read, start, order):
    one = frame(pd.date_range(start, periods=60, freq="h", tz=PARIS).tz_localize(None))[::order]
    text = pd.concat([one.assign(site="a"), one.assign(site="b")]).to_csv(index=False)
    past = read(text, "--tz", PARIS).past
    assert past.y.tolist() == [*range(60)] * 2
    assert past.lengths().tolist() == [60, 60]


@pytest.mark.parametrize("start", ["2025-03-28", "2025-10-24"])
def test_steps_ahead_follow_the_clocks_of_the_zone(command, saved, tmp_path, start):
    times = pd.date_range(start, periods=60, freq="h", tz=PARIS)
    flags = "--model", "naive", "--levels", "none", "--horizon", 5, "--state", tmp_path / "state"
    for rows, zone in [(slice(0, 48), ["--tz", PARIS]), (slice(48, 55), [])]:
        path = saved(frame(times[rows].tz_localize(None)).to_csv(index=False))
        outcome = command("forecast", path, *flags, *zone)
        assert outcome.column("ds") == [time.isoformat() for time in times[rows.stop :][:5]]
        assert "no newer" not in outcome.err


def test_refusals_name_the_flag(refusal):
    times = pd.date_range("2024-10-26", periods=60, freq="h", tz=PARIS).tz_localize(None)
    text = frame(times).to_csv(index=False)
    assert "--tz" in refusal(text)
    assert "not a time zone" in refusal(text, "--tz", "Paris")
    assert "step numbers" in refusal("ds,y\n1,5\n2,6\n", "--tz", PARIS)
