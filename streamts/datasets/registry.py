"""Datasets by name."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from streamts.datasets import real, synthetic
from streamts.datasets.base import Dataset

_MAKERS: dict[str, Callable[..., Dataset]] = {
    "airline_passengers": real.AirlinePassengers,
    "el_nino": real.ElNino,
    "mackey_glass": synthetic.MackeyGlass,
    "nile": real.Nile,
    "seattle_weather": real.SeattleWeather,
    "sinusoid": synthetic.Sinusoid,
    "sunspots": real.Sunspots,
    "us_consumption": real.USConsumption,
    "us_meat": real.USMeat,
    "water_flow": real.WaterFlow,
}


def names() -> list[str]:
    """The names that `load` takes, in alphabetical order."""
    return sorted(_MAKERS)


def load(name: str, **settings: Any) -> Dataset:
    """Make the dataset of this name. Letter case, hyphens and underscores do not matter.

    Examples
    --------
    >>> load("AirlinePassengers").period
    12
    >>> load("sinusoid", n_samples=50).n_samples
    50
    """
    known = _find(name)
    if known is None:
        raise ValueError(f"No dataset is called {name!r}. Choose from: {', '.join(names())}.")
    return _MAKERS[known](**settings)


def register(name: str, maker: Callable[..., Dataset], *, replace: bool = False) -> None:
    """Let `load` make a dataset of your own. `maker` is its class, or a function returning it."""
    if not callable(maker):
        raise TypeError(
            f"maker must be a Dataset class or a function that returns a dataset, "
            f"but is a {type(maker).__name__}."
        )
    known = _find(name)
    if known is not None and not replace:
        raise ValueError(f"The name {known!r} is taken. Choose another, or pass replace=True.")
    _MAKERS[known or name] = maker


def _find(name: str) -> str | None:
    if not isinstance(name, str) or not name:
        raise ValueError(f"name must be a dataset's name, but is {name!r}.")
    return next((known for known in _MAKERS if _plain(known) == _plain(name)), None)


def _plain(name: str) -> str:
    return name.casefold().replace("_", "").replace("-", "")
