import streamts as st


def test_the_list_names_every_dataset_and_its_licence(command):
    lines = command("datasets").out.splitlines()
    assert [line.split()[0] for line in lines[1:]] == st.datasets.names()
    assert all(command("datasets", "--format", "csv").column("licence"))


def test_an_export_is_the_dataset(command):
    columns = st.datasets.load("seattle_weather").to_columns()
    result = command("datasets", "seattle_weather")
    assert list(result.rows[0]) == list(columns)
    assert result.column("y", float) == columns["y"]
    assert "NOAA" in result.err


def test_an_unknown_name_lists_the_known(command):
    assert "airline_passengers" in command("datasets", "trains").error
