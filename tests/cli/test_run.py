import json
import os
import random
import signal
import subprocess
import sys
import time
import zlib

import pytest

import streamts as st
from streamts.cli import checksums, main
from streamts.cli.lines import MAX_LINE
from tests.keyed.events import event, hour, messy_events

FLAGS = ["--freq=h", "--horizon=3", "--model=SNARIMAX(2, 1, 1)", "--levels=80"]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals")


def as_lines(events):
    return b"".join(json.dumps(item, default=str).encode() + b"\n" for item in events)


def new_panel(**settings):
    return st.Panel(st.Conformal(st.SNARIMAX(2, 1, 1), 3, (80,)), "h", 3, **settings)


@pytest.fixture
def run(tmp_path, capsys):
    def run(data, *flags):
        (tmp_path / "events.jsonl").write_bytes(data)
        status = main(["run", str(tmp_path / "events.jsonl"), *map(str, flags)])
        out, err = capsys.readouterr()
        return status, [json.loads(line) for line in out.splitlines()], err

    return run


def heed_signals():
    """Tests that run under nohup, or in the background, would pass on ignoring these."""
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@pytest.fixture
def start(tmp_path):
    """Start the command on a pipe, with its state and its output in files."""
    processes = []

    def start(*flags):
        command = [sys.executable, "-m", "streamts", "run", f"--state={tmp_path / 'state'}", *flags]
        prepare = heed_signals if hasattr(signal, "SIGHUP") else None
        with open(tmp_path / "out", "wb") as out:
            pipes = {"stdin": subprocess.PIPE, "stdout": out, "bufsize": 0}
            processes.append(subprocess.Popen(command, **pipes, preexec_fn=prepare))
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_each_line_gets_the_result_of_process(run):
    xs = [{"temp": 0.5}] * 3
    events, panel = messy_events(), new_panel(features=["temp"])
    status, results, err = run(as_lines(e | {"xs": xs} for e in events), *FLAGS, "--exog=temp")
    assert (status, results) == (0, [panel.process(item, xs) for item in events])
    assert f"Read {len(events)} lines" in err


def test_flags_set_the_detector(run, tmp_path):
    flags = "--sensitivity=2", "--direction=up", "--state", tmp_path / "state"
    _, (result,), _ = run(as_lines([event(0)]), *FLAGS, *flags)
    detector = st.load(tmp_path / "state").alerts
    assert (detector.sensitivity, detector.direction, result["alert"]) == (2, "up", False)
    assert run(as_lines([event(1)]), *flags)[0] == 0


def test_flags_name_the_fields_and_the_clock(run):
    flags = "--key=id --time=at --value=v --time-unit=ms --tz=Asia/Tokyo --freq=D --model=naive"
    _, (result,), _ = run(b'{"id": 5, "at": 1735657200000, "v": 2}', *flags.split())
    assert (result["id"], result["forecast_at"]) == (5, ["2025-01-02T00:00:00+09:00"])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"unique_id": "A", "ds"', "not JSON"),
        (b"\xff\xfe", "not UTF-8"),
        (b"[1, 2]", "must be a dict"),
        (b"[" * 100_000, "nests too deeply"),
        (b'{"unique_id": "A", "y": 1}', "no field 'ds'"),
        (b'{"unique_id": "A", "ds": 1, "y": Infinity}', "infinite"),
        (b'{"unique_id": "\\ud800", "ds": 1, "y": 1}', "Unicode"),
        (b" " * MAX_LINE + b"1", "longer than the limit"),
        (b"x" * 5 * MAX_LINE, "longer than the limit"),
    ],
    ids=range(9),
)
def test_a_bad_line_is_reported_and_skipped(run, line, cause):
    status, results, err = run(as_lines([event(0)]) + line + b"\n" + as_lines([event(1)]), *FLAGS)
    assert (status, [result["ds"] for result in results]) == (0, [0, 1])
    _, warning, summary = err.splitlines()
    assert "line 2 is skipped" in warning and cause in warning
    assert "Read 3 lines" in summary


def test_the_default_model_takes_its_seasons_from_the_frequency(run):
    _, (result,), err = run(as_lines([event(hour(0), 5)]), "--freq=h")
    assert "AutoForecaster(m=(24, 168), levels=(90,))" in err
    assert result["forecast"] == [5]
    # Rough bounds. Even for Poisson counts, one value of 5 leaves 1 to 12.
    assert 0 <= result["lo_90"][0] < 5 < result["hi_90"][0] <= 15


def test_lines_as_other_programs_write_them(run):
    clean = as_lines([event(0, 5), event(1, None), event(2, 7)])
    odd = b"\xef\xbb\xbf" + clean.replace(b"\n", b"\r\n\r\n").replace(b"null", b"NaN").rstrip()
    assert run(odd, *FLAGS)[:2] == run(clean, *FLAGS)[:2]


@pytest.mark.parametrize(
    ("data", "flags", "cause"),
    [
        (b"", [], "--freq"),
        (b"", ["--freq=often"], "not a known frequency"),
        (b"", [*FLAGS, "--state=no/such/folder"], "no/such/folder: No such file"),
        (b"ds,y\n1,2\n", FLAGS, "No line held an event"),
    ],
)
def test_refusals_name_their_cause(run, data, flags, cause):
    status, _, err = run(data, *flags)
    assert status == 1 and cause in err.splitlines()[-1]


def test_a_run_carries_on_from_its_state(run, tmp_path):
    events, state = messy_events(), f"--state={tmp_path / 'state'}"
    whole = run(as_lines(events), *FLAGS)[1]
    results = run(as_lines(events[:100]), *FLAGS, state)[1]
    results += run(as_lines(events[100:200]), state, "--max-keys=9")[1]
    results += run(as_lines(events[200:]), *FLAGS, state)[1]
    assert results == whole


@pytest.mark.parametrize("flag", ["--freq=D", "--model=naive", "--horizon=9", "--exog=temp"])
def test_flags_that_do_not_fit_the_state_leave_it_alone(run, tmp_path, flag):
    state = tmp_path / "state"
    run(as_lines([event(0)]), *FLAGS, "--state", state)
    before = state.read_bytes()
    status, _, err = run(as_lines([event(1)]), flag, "--state", state)
    assert status == 1 and "start afresh with another --state" in err
    assert state.read_bytes() == before


def test_a_damaged_state_is_not_overwritten(run, tmp_path):
    (tmp_path / "state").write_bytes(b"STREAMTS")
    status, _, err = run(as_lines([event(0)]), *FLAGS, "--state", tmp_path / "state")
    assert status == 1 and "truncated" in err
    assert (tmp_path / "state").read_bytes() == b"STREAMTS"


@posix_only
def test_after_sigkill_a_replay_ends_as_an_uninterrupted_run(start, tmp_path):
    events, panel = messy_events(20, 200), new_panel()
    expected = {result["unique_id"]: result for result in map(panel.process, events)}

    process = start(*FLAGS, "--checkpoint-every=1500", "--checkpoint-seconds=9999")
    process.stdin.write(as_lines(events[:1500]))
    wait_until(lambda: (tmp_path / "state").exists() and len(st.load(tmp_path / "state")))
    process.stdin.write(as_lines(events[1500:2500]))
    wait_until(lambda: (tmp_path / "out").read_bytes().count(b"\n") == 2500)
    process.kill()
    assert process.wait() == -signal.SIGKILL

    process = start()
    process.communicate(as_lines(events[700:]))
    results = [json.loads(line) for line in (tmp_path / "out").read_bytes().splitlines()]
    assert "ok" not in {result["status"] for result in results[:800]}
    assert {result["unique_id"]: result for result in results} == expected
    assert (tmp_path / "state").read_bytes() == st.dumps(panel)


@posix_only
@pytest.mark.parametrize(("number", "status"), [("SIGTERM", 0), ("SIGHUP", 0), ("SIGINT", 130)])
def test_a_signal_saves_and_stops_while_the_pipe_is_open(start, tmp_path, number, status):
    process = start(*FLAGS, "--checkpoint-seconds=9999")
    process.stdin.write(as_lines([event(hour(0), 42)]))
    wait_until((tmp_path / "out").read_bytes)
    process.send_signal(signal.Signals[number])
    assert process.wait(60) == status
    assert st.load(tmp_path / "state")["A"].forecast(1) == [42]


@posix_only
def test_a_quiet_stream_still_gets_its_checkpoint(start, tmp_path):
    start(*FLAGS, "--checkpoint-seconds=1").stdin.write(as_lines([event(0)]))
    wait_until(lambda: (tmp_path / "state").exists() and "A" in st.load(tmp_path / "state"))


def test_closed_output_saves_and_stops(tmp_path):
    command = [sys.executable, "-m", "streamts", "run", f"--state={tmp_path / 'state'}", *FLAGS]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.close()
        process.stdin.write(as_lines([event(hour(0), 42)]))
    assert st.load(tmp_path / "state")["A"].forecast(1) == [42]


def test_a_second_command_on_one_state_is_refused(start, run, tmp_path):
    first, state = start(*FLAGS), tmp_path / "state"
    wait_until(state.exists)
    status, _, err = run(as_lines([event(0)]), "--state", state)
    assert status == 1 and "Another command is using" in err
    assert main(["forecast", "airline_passengers", f"--state={state}"]) == 1
    first.kill()
    first.wait()
    assert run(as_lines([event(0)]), "--state", state, "--freq=60min")[0] == 0


SUMS = ["--freq=10", "--model=SeasonalNaive(m=4)", "--levels=none", "--horizon=4"]
SUMS += ["--aggregate=sum", "--lateness=1"]
SALES = [event(t // 4 + t % 7, t % 5, "AB"[t % 2]) for t in range(400)]
CLOSE = {"advance": 110}


@pytest.mark.parametrize("restart", [0, 1, 150, 230, 250, 251])
def test_a_replay_adds_nothing_to_an_open_sum(run, tmp_path, restart):
    state = f"--state={tmp_path / 'state'}"
    whole = run(as_lines([*SALES, CLOSE]), *SUMS)[1]
    assert whole[-1]["forecast"][-1] == sum(e["y"] for e in SALES[1::2] if e["ds"] >= 100)
    run(as_lines(SALES[:251]), *SUMS, state)
    assert run(as_lines([*SALES[restart:], CLOSE]), state)[1][-150:] == whole[-150:]


@posix_only
def test_after_sigkill_open_steps_end_as_in_an_unbroken_run(start, run, tmp_path):
    process = start(*SUMS, "--checkpoint-every=200", "--checkpoint-seconds=9999")
    process.stdin.write(as_lines(SALES[:200]))
    wait_until(lambda: (tmp_path / "state").exists() and len(st.load(tmp_path / "state")))
    process.stdin.write(as_lines(SALES[200:300]))
    wait_until(lambda: (tmp_path / "out").read_bytes().count(b"\n") == 300)
    process.kill()
    process.wait()
    state = f"--state={tmp_path / 'state'}"
    run(as_lines(SALES[:190]), state)  # a replay that is itself cut short
    assert run(as_lines(SALES), state)[1][200:] == run(as_lines(SALES), *SUMS)[1][200:]


def test_a_replayed_wrong_time_is_not_learned(run, tmp_path):
    events = [event(hour(t), t % 24) for t in range(900)]
    events.insert(50, event(hour(1_200), 1e6))
    flags = "--freq=h", "--model=SeasonalNaive(m=4)", "--levels=none"
    run(as_lines(events[:800]), *flags, "--state", tmp_path / "state")
    again = run(as_lines(events), "--state", tmp_path / "state")[1]
    assert again[800:] == run(as_lines(events), *flags)[1][800:]


DAILY = ["--freq=D", "--model=naive", "--levels=none", "--aggregate=sum"]


def receipts(n=100, day=3, first=0, timed=True):
    """Lines of 10 each. Without a time of day, they are all alike."""
    times = [f"T09:{i // 60:02}:{i % 60:02}" * timed for i in range(first, first + n)]
    return as_lines(event(f"2025-01-{day:02}{time}", 10) for time in times)


def lines_of(data, start, stop=None):
    return b"".join(data.splitlines(keepends=True)[start:stop])


@pytest.fixture
def total(run, tmp_path):
    """The last day's sum after a run for each input, or the message of a run that stops."""
    state = tmp_path / "state"

    def total(*inputs, flags=()):
        for data in inputs:
            before = state.exists() and state.read_bytes()
            status, _, err = run(data, *DAILY, "--state", state, *flags)
            if status:
                assert state.read_bytes() == before
                return err.splitlines()[-1]
        return st.load(state).advance("2025-01-04")[0]["forecast"][0]

    return total


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize("days", [[3], [1, 2, 3]])
def test_a_growing_log_may_end_in_half_a_line(total, timed, days):
    log = b"".join(receipts(day=day, timed=timed) for day in days)
    assert total(lines_of(log, 0, -39)[:-9], lines_of(log, 0, -20)[:-9], log) == 1000


@posix_only
def test_a_replay_from_an_earlier_offset_may_be_killed(start, total, tmp_path):
    log = receipts(day=2) + receipts()
    total(lines_of(log, 0, 160))
    state = tmp_path / "state"
    saved = state.stat().st_mtime_ns
    process = start("--checkpoint-every=10")
    process.stdin.write(lines_of(log, 95, 150))
    wait_until(lambda: state.stat().st_mtime_ns != saved)
    process.kill()
    process.wait()
    assert total(lines_of(log, 95)) == 1000


def test_old_lines_change_nothing_wherever_they_end(total, run, tmp_path):
    first, second = receipts(50), receipts(50, first=50)
    assert total(first, second, lines_of(first, 10), first, lines_of(second, 3, 7)) == 1000
    _, results, err = run(second + first, "--state", tmp_path / "state")
    assert [result["status"] for result in results] == ["duplicate"] * 100
    assert "50 lines from line 51 had been read" in err


def test_two_logs_may_grow_in_turn(total):
    logs = receipts(50), receipts(50, first=50)
    assert total(*(lines_of(log, 0, n) for n in (20, 40, 50) for log in logs)) == 1000


@pytest.mark.parametrize(
    "openings",
    [
        (b"", b""),
        (b"", receipts(16, day=1, timed=False)),
        (b"", receipts(16, day=2, timed=False)),
        [as_lines([{"advance": "2025-01-03"}])] * 2,
    ],
    ids=["plain", "stragglers", "stragglers like the last lines", "advance"],
)
@pytest.mark.parametrize("n", [40, 60])
def test_receipts_with_only_a_date_are_counted_or_refused(total, openings, n):
    first = openings[0] + receipts(n, timed=False)
    second = openings[1] + receipts(100 - n, timed=False)
    history = receipts(day=2, timed=False)
    outcome = total(history, first, second)
    if outcome != 1000:
        assert "--all-new" in outcome
        assert total(second, flags=["--all-new"]) == 1000


def test_a_line_that_matches_by_chance_is_new(total):
    amounts = random.Random(0).choices([5, 10, 20], k=120)
    log = as_lines(event("2025-01-03", y) for y in [*amounts[:59], 7, *amounts[60:]])
    assert total(lines_of(log, 0, 60), lines_of(log, 60), log) == sum(amounts) - amounts[59] + 7


@pytest.mark.parametrize(
    "again",
    [
        receipts(5, first=200) + receipts(),
        receipts(98) + receipts(2, first=98).replace(b"10}", b"11}"),
        b"".join(reversed(receipts().splitlines(keepends=True))),
    ],
    ids=["after new lines", "edited", "in another order"],
)
def test_old_lines_out_of_place_stop_the_run(total, again):
    assert "match lines that were read before" in total(receipts(), again)


@pytest.mark.parametrize("restart", [0, 333, 2_001, 2_990])
def test_a_long_stream_is_known_by_a_sample(total, tmp_path, monkeypatch, restart):
    monkeypatch.setattr(checksums, "RECENT", 64)
    log = receipts(3_500)
    assert total(lines_of(log, 0, 3_000), lines_of(log, restart)) == 35_000
    assert len(st.load(tmp_path / "state").bookmark["checksums"]) <= 2 * 64 + 32


def test_lines_too_old_to_place_stop_the_run(total, monkeypatch):
    monkeypatch.setattr(checksums, "RECENT", 64)
    log = receipts(day=2, timed=False) + receipts(200, timed=False)
    assert "--all-new" in total(log, lines_of(log, 50))


def test_the_place_that_an_earlier_release_stored_is_known(total, tmp_path):
    total(receipts(60))
    panel, sums = st.load(tmp_path / "state"), [*map(zlib.crc32, receipts(60).splitlines())]
    panel.bookmark = {"first": sums[0], "n_lines": 60, "tail": sums[-16:]}
    st.save(panel, tmp_path / "state")
    assert total(receipts()) == 1000
