import runpy
from pathlib import Path

import pandas as pd
import pytest
from river import datasets as river_datasets

from streamts import datasets

REBUILD = Path(__file__).parents[2] / "datasets" / "rebuild.py"


@pytest.mark.parametrize("name", datasets.names())
def test_a_dataset_is_what_it_says(name):
    dataset = datasets.load(name)
    samples = list(dataset)
    assert len(samples) == dataset.n_samples
    assert samples == list(dataset)
    assert all(x.keys() == {*dataset.features, dataset.time} - {None} for x, _ in samples)
    assert dataset.to_numpy().tolist() == [y for _, y in samples]
    assert list(dataset.to_columns()) == ["ds", "y", *dataset.features]
    assert "unstated" not in (dataset.source, dataset.licence)
    assert dataset.source in repr(dataset)


@pytest.mark.parametrize("name", [n for n in datasets.names() if datasets.load(n).freq])
def test_timestamps_follow_the_stated_frequency(name):
    dataset = datasets.WaterFlow(gaps=True) if name == "water_flow" else datasets.load(name)
    times = pd.to_datetime(dataset.to_columns()["ds"], utc=True)
    assert list(times) == list(pd.date_range(times[0], times[-1], freq=dataset.freq))
    assert len(times) == dataset.n_samples


@pytest.mark.parametrize("name", ["AirlinePassengers", "WaterFlow"])
def test_rivers_datasets_yield_what_rivers_do(name):
    assert list(getattr(datasets, name)()) == list(getattr(river_datasets, name)())


def test_gaps_add_only_missing_steps():
    readings = [(x, y) for x, y in datasets.WaterFlow(gaps=True) if y is not None]
    assert readings == list(datasets.WaterFlow())


@pytest.mark.parametrize("name", ["el_nino", "nile", "sunspots", "us_consumption"])
def test_files_equal_their_source_in_statsmodels(name):
    source = runpy.run_path(str(REBUILD))["BUILDERS"][f"{name}.csv"]()
    assert datasets.load(name).to_columns() == source.to_dict("list")
