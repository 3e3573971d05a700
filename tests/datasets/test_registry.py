import pytest

from streamts import datasets
from streamts.datasets import registry


class Shifts(datasets.Dataset):
    periods = (3,)

    def __iter__(self):
        return iter([({}, 120), ({}, None), ({}, 30)])


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_MAKERS", dict(registry._MAKERS))


@pytest.mark.parametrize("name", ["water_flow", "WaterFlow", "water-flow"])
def test_any_usual_spelling_loads(name):
    assert isinstance(datasets.load(name), datasets.WaterFlow)


def test_an_unknown_name_gets_the_list():
    with pytest.raises(ValueError, match=r"'airlines'.*airline_passengers"):
        datasets.load("airlines")


def test_a_registered_dataset_is_listed_and_loads():
    datasets.register("shifts", Shifts)
    assert "shifts" in datasets.names()
    assert datasets.load("shifts").to_columns() == {"ds": [0, 1, 2], "y": [120, None, 30]}


def test_a_name_is_replaced_only_on_request():
    with pytest.raises(ValueError, match="replace=True"):
        datasets.register("Nile", Shifts)
    assert isinstance(datasets.load("nile"), datasets.Nile)
    datasets.register("Nile", Shifts, replace=True)
    assert isinstance(datasets.load("nile"), Shifts)


def test_a_maker_must_be_callable():
    with pytest.raises(TypeError, match="maker"):
        datasets.register("shifts", [1, 2, 3])
