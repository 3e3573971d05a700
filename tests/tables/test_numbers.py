import numpy as np
import pytest

from tests.cli.tables import DAYS, VALUES, assert_holds, table

EUROPEAN = str.maketrans(",.", ".,")


def with_cells(spell, separator=",", values=VALUES):
    row = lambda t, y, i: f'{t:%Y-%m-%d}{separator}"{spell(y)}"'  # noqa: E731
    return table(f"ds{separator}y", row, values=values)


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize(
    "spell",
    [
        "{:e}".format,
        "  {:+} ".format,
        "{:,}".format,
        lambda y: f"{y:,}".translate(EUROPEAN),
        lambda y: f"{y:_}".translate(EUROPEAN).replace("_", "\u00a0"),
        lambda y: f"{y:_}".replace("_", "'"),
        lambda y: f"{y:e}".translate(EUROPEAN),
        lambda y: f"{y}".replace("-", "\u2212"),
        lambda y: f"{y}".replace("9", "\uff19"),
        lambda y: f"(${-y:,})" if y < 0 else f"${y:,}",
        lambda y: f"{-y}-" if y < 0 else y,
        "{} %".format,
    ],
)
def test_spellings(read, spell, separator):
    assert_holds(read(with_cells(spell, separator)))


@pytest.mark.parametrize(("cell", "fraction"), [("1.234", "point"), ("1,234", "comma")])
def test_a_mark_that_could_be_either_needs_the_flag(read, refusal, cell, fraction):
    text = with_cells(str, ";", [cell, "987"] * 5)
    assert "--decimal" in refusal(text)
    for mark in ["point", "comma"]:
        assert read(text, "--decimal", mark).past.y[0] == (1.234 if mark == fraction else 1234)


def test_another_column_can_settle_the_mark(read):
    assert read(table("ds;y;t", "{t:%F};1.23{y};1,5", values=range(9))).past.y[0] == 1230


def test_thousands_in_a_file_of_commas(read, capsys):
    assert read(with_cells(str, ",", ["1,234", "987"] * 5)).past.y[0] == 1234
    assert "--decimal comma" in capsys.readouterr().err


@pytest.mark.parametrize("marker", ["", "NA", "n/a", "NaN", "null", ".", "-", "#N/A", "?"])
def test_usual_markers_are_missing_values(read, capsys, marker):
    y = read(table(values=[marker, 1, marker, 2, 3])).past.y
    np.testing.assert_array_equal(y, [np.nan, 1, np.nan, 2, 3])
    assert "2 missing values" in capsys.readouterr().err


@pytest.mark.parametrize(
    "cell", ["?0.2", "inf", "1e999", "#DIV/0!", "1_0", "12 kg", "1.2.3", "3,5"]
)
def test_a_stray_cell_is_missing_and_reported(read, capsys, cell):
    y = read(with_cells(str, ";", [*VALUES[:5], cell, *VALUES[6:]])).past.y
    assert np.flatnonzero(np.isnan(y)).tolist() == [5]
    assert f"{cell!r} on line 7" in capsys.readouterr().err


def test_many_stray_cells_need_the_flag(read, refusal):
    text = table(values=[1, "off", 2, 3] * 10)
    assert "--missing" in refusal(text)
    assert np.isnan(read(text, "--missing", "OFF").past.y).sum() == 10


def test_mixed_units_are_refused(refusal):
    assert "mixes $ and €" in refusal(table(values=["$1", "€2"] * 5))


@pytest.mark.parametrize("marker", [-200, -999, -99.99, 9999])
def test_a_number_that_looks_like_a_marker_needs_the_flag(read, refusal, marker):
    text = table(values=[marker, float(marker), *range(20)])
    assert f"--missing {marker}" in refusal(text)
    assert np.nansum(read(text, "--missing", str(marker)).past.y) == sum(range(20))
    assert read(text, "--missing", "none").past.y[0] == marker


def test_a_round_number_among_its_neighbours_is_real(read):
    assert read(table(values=[-200, *range(-200, 200, 10)])).past.y[0] == -200


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["900 MiB", "1000 MiB", "1.5 GiB"], [900, 1000, 1536]),
        (["2.5 kW", "0", "3kW", "800 W"], [2.5, 0, 3, 0.8]),
        (["900 ms", "1.5 s", "2.5 s", "1.5 mins"], [0.9, 1.5, 2.5, 90]),
        (["950", "990", "1.25 K"], [950, 990, 1250]),
        (["950", "1.5 K", "1.25 K"], [0.95, 1.5, 1.25]),
        (["980 req/s", "990 req/s", "1.25K req/s"], [980, 990, 1250]),
        (["-3.5 °C", "4 °C", "n/a", "5 °C"], [-3.5, 4, np.nan, 5]),
    ],
    ids=lambda item: str(item[0]),
)
def test_units_are_put_on_the_usual_scale(read, cells, values):
    past = read(table("time,reading", values=cells * 5)).past
    np.testing.assert_allclose(past.y, values * 5)


def test_units_of_different_things_are_refused(refusal):
    error = refusal(table(values=["5 kg", "6 kg", "7 lb"] * 5))
    assert "one unit" in error and "--" not in error


def test_a_state_keeps_its_unit(command, saved, tmp_path):
    flags = "--model=naive", "--levels=none", "--horizon=1", "--state", tmp_path / "state"
    command("forecast", saved(table("time,used", values=["900 MiB"] * 9)), *flags)
    later = saved(table("time,used", times=DAYS[9:], values=["1 GiB"] * 9))
    assert command("forecast", later, *flags).column("forecast", float) == [1024]


def test_a_size_beside_a_measure_is_a_label(read):
    text = table("ds,pack,sales", "{t:%F},500 g,{y}") + table("", "{t:%F},1 kg,{i}")
    assert read(text).past.keys == ["1 kg", "500 g"]


def test_a_numeric_time_beside_units_is_not_the_value(read):
    assert read(table("time,used", "{i},{y} MiB")).past.name == "used"
