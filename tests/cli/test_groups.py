"""Keys of several columns, groups and totals, through the command."""

import json

import pytest

import streamts as st
from tests.keyed.test_groups import M, N, make_sales, miss, truth

FLAGS = "--key=store,dept", "--model=seasonal-naive", f"--period={M}", "--levels=none"
SALES = make_sales().replace({"dept": {"garden": "=home/garden"}})


def forecasts(outcome, store, dept):
    rows = [row for row in outcome.rows if (row["store"], row["dept"]) == (store, dept)]
    return [float(row["forecast"]) for row in rows]


def test_groups_launch_a_series_and_totals_add_up(command, saved):
    path = saved(SALES.to_csv(index=False) + f"7,toys,{N},\n")
    found = command("forecast", path, *FLAGS, "--groups=Dept,store", "--totals")
    assert list(found.rows[0]) == ["store", "dept", "ds", "forecast"]
    assert miss(forecasts(found, "2", "toys"), truth(2, "toys", range(N, N + M))) < 0.1
    assert miss(forecasts(found, "7", "toys"), truth(3.5, "toys", range(N, N + M))) < 0.3
    depts = zip(forecasts(found, "", "toys"), forecasts(found, "", "'=home/garden"), strict=True)
    assert forecasts(found, "", "") == pytest.approx([*map(sum, depts)])
    assert "Left out" not in found.err


def test_a_state_keeps_its_groups_and_can_be_given_others(command, saved, tmp_path):
    def run(frame, *flags):
        return command("forecast", saved(frame.to_csv(index=False)), *flags).rows

    state, whole = ("--state", tmp_path / "state"), run(SALES, *FLAGS, "--groups=dept")
    assert run(SALES[:-12], *FLAGS, *state)
    assert run(SALES[-12:], *state, "--groups=dept") == whole
    assert run(SALES[:0], *state) == whole
    assert run(SALES[:0], *state, "--groups=none") == run(SALES, *FLAGS) != whole


def test_a_state_with_joined_keys_carries_on(command, saved, tmp_path):
    """Release 0.2.0 stored a key of several columns as one text."""
    sales, state = make_sales(), tmp_path / "state"
    panel = st.Panel(st.SeasonalNaive(M), 1, M, "store+dept")
    joined = sales["store"].astype(str) + "/" + sales["dept"]
    panel.learn_many(sales.assign(**{"store+dept": joined})[:-12])
    st.save(panel, state)
    night = "forecast", saved(sales[-12:].to_csv(index=False)), "--state", state
    assert "in one piece" in command(*night, "--groups=dept").error
    found = command(*night, "--totals").rows
    whole = command("forecast", saved(sales.to_csv(index=False)), *FLAGS, "--totals").rows
    assert sorted(found[:-M], key=str) == sorted(whole[:-M], key=str)
    assert (found[-1]["store"], found[-1]["dept"]) == ("", "")


def test_an_empty_row_for_the_next_step_keeps_a_silent_series_in_the_total(command, saved):
    rows = [f"{key},{t},1\n" for key, n in (("a", 30), ("b", 20)) for t in range(n)]
    text, flags = "unique_id,ds,y\n" + "".join(rows), (*FLAGS[1:], "--totals", "--start=file")
    for more, total in ("", 1), ("b,30,\n", 2):
        assert float(command("forecast", saved(text + more), *flags).rows[-1]["forecast"]) == total


def test_run_takes_several_fields_and_groups(command, saved):
    path = saved(SALES.to_json(orient="records", lines=True), "events.jsonl")
    found = command("run", path, *FLAGS, "--freq=1", f"--horizon={M}", "--groups=dept")
    results = [json.loads(line) for line in found.out.splitlines()]
    *_, last = (r for r in results if (r["store"], r["dept"]) == (2, "toys"))
    assert miss(last["forecast"], truth(2, "toys", last["forecast_ds"])) < 0.1


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        (["--groups=brand"], "Add it to --key"),
        (["--groups=store+dept"], "--groups all"),
        (["--totals", "--start=series"], "Leave out --start"),
    ],
)
def test_unsound_flags_are_refused(refusal, flags, advice):
    assert advice in refusal(SALES.to_csv(index=False), *FLAGS, *flags)


def test_cumulative_rows_are_running_sums(command, saved):
    path, flags = saved(SALES.to_csv(index=False)), (*FLAGS, "--groups=dept", "--totals")
    steps, sums = (command("forecast", path, *flags, *more) for more in ([], ["--cumulative"]))
    assert forecasts(sums, "", "toys")[-1] == pytest.approx(sum(forecasts(steps, "", "toys")))
